import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Job

WEIGHT_LEVELS: int

def repair(
    job: Job,
    weights: NDArray[np.uint16],
    costs: NDArray[np.uint16],
    roots: NDArray[np.int32],
    links: NDArray[np.uint8],
    fresh: bool,
    erased: NDArray[np.int32],
    added: NDArray[np.int32],
) -> None: ...
