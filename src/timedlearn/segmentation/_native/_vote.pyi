import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Job

BATCH: int

def vote(
    job: Job,
    planes: NDArray[np.uint8],
    roots: NDArray[np.int32],
    features: NDArray[np.int32],
    thresholds: NDArray[np.uint8],
    children: NDArray[np.int32],
    winners: NDArray[np.int32],
    most_splits: int,
    out: NDArray[np.uint8],
) -> None: ...
