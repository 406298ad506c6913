from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Job

_Planes = NDArray[np.float32]
_Shape = tuple[int, ...]

def average(
    job: Job,
    image: NDArray[Any],
    block: _Shape,
    offsets: NDArray[np.float64],
    gains: NDArray[np.float64],
    out: _Planes,
) -> None: ...
def shrink(job: Job, planes: _Planes, block: _Shape, out: _Planes) -> None: ...
def enlarge(job: Job, planes: _Planes, block: _Shape, out: _Planes) -> None: ...
def to_lab(job: Job, rgb: _Planes) -> None: ...
def blur(
    job: Job, planes: _Planes, taps: _Planes, is_deep: bool, row_taps: _Planes, out: _Planes
) -> None: ...
def gradient(job: Job, planes: _Planes, out: _Planes) -> None: ...
