import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Job

_Floats = NDArray[np.float32]
_Ids = NDArray[np.int32]

def choose_partners(
    job: Job, means: _Floats, sizes: _Floats, arcs: _Ids, costs: _Floats, partners: _Ids
) -> None: ...
def merge(
    job: Job,
    means: _Floats,
    sizes: _Floats,
    arcs: _Ids,
    joining: _Ids,
    partners: _Ids,
    groups: _Ids,
) -> tuple[int, int]: ...
def shorten(
    job: Job, starts: _Ids, targets: _Ids, lengths: _Floats, distances: _Floats
) -> None: ...
def diffuse(
    job: Job,
    starts: _Ids,
    targets: _Ids,
    shares: _Floats,
    sources: _Floats,
    values: _Floats,
    n_sweeps: int,
) -> None: ...
