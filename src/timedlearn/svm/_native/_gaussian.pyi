import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Job

PANEL: int

def loops(level: str) -> object: ...
def margins(
    job: Job,
    capsule: object,
    queries: NDArray[np.float32],
    support: NDArray[np.float32],
    gamma: float,
    starts: NDArray[np.int64],
    columns: NDArray[np.int32],
    weights: NDArray[np.float64],
    intercepts: NDArray[np.float64],
    out: NDArray[np.float64],
) -> None: ...
def distances(
    job: Job, capsule: object, points: NDArray[np.float32], out: NDArray[np.float32]
) -> None: ...
