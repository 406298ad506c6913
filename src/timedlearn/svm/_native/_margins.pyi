import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Job

def by_pair(
    job: Job,
    coefficients: NDArray[np.float64],
    codes: NDArray[np.int32],
    starts: NDArray[np.int64],
    columns: NDArray[np.int32],
    values: NDArray[np.float64],
) -> None: ...
def tally(
    job: Job, margins: NDArray[np.float64], votes: NDArray[np.float64], sums: NDArray[np.float64]
) -> None: ...
def narrowest(job: Job, margins: NDArray[np.float64], least: NDArray[np.float64]) -> None: ...
