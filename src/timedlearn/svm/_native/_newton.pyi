from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Job

def solve_classes(
    job: Job,
    rows: Any,
    factors: bool,
    members: NDArray[np.int32],
    guesses: NDArray[np.float64],
    codes: NDArray[np.int32],
    weights: NDArray[np.float64],
    folds: NDArray[np.int8],
    targets: NDArray[np.int32],
    side_weights: NDArray[np.float64],
    stages: NDArray[Any],
    path_starts: NDArray[np.int64],
    solutions: NDArray[np.float64],
    unfinished: NDArray[np.uint8],
) -> None: ...
def scores(
    job: Job, rows: Any, solutions: NDArray[np.float64], out: NDArray[np.float64]
) -> None: ...
