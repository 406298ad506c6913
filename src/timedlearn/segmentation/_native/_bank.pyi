from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Job

_Planes = NDArray[np.float32]
_Bytes = NDArray[np.uint8]
_Ints = Sequence[int]

def differentiate(
    job: Job,
    smooth: _Planes,
    surroundings: _Planes,
    block: _Ints,
    rank: int,
    gains: Sequence[float],
    gain: float,
    corner: _Ints,
    out: _Bytes,
) -> None: ...
def multiply_slopes(
    job: Job, smooth: _Planes, block: _Ints, rank: int, gains: Sequence[float], out: _Planes
) -> None: ...
def root_eigenvalues(job: Job, entries: _Planes, rank: int) -> None: ...
def encode(
    job: Job, planes: _Planes, block: _Ints, gain: float, corner: _Ints, out: _Bytes
) -> None: ...
