from collections.abc import Callable
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Job

class Source(IntEnum):
    POINTS = 0
    DISTANCES = 1
    KERNEL = 2

def solve_pairs(
    job: Job,
    capsule: object,
    table: NDArray[np.floating],
    source: Source,
    share: Callable[[Callable[[Job], None], int, int], None] | None,
    ids: NDArray[np.int32],
    weights: NDArray[np.float64],
    folds: NDArray[np.int8],
    class_starts: NDArray[np.int64],
    pairs: NDArray[np.int64],
    stages: NDArray[Any],
    path_starts: NDArray[np.int64],
    coefficients: NDArray[np.float64],
    intercepts: NDArray[np.float64],
    held_margins: NDArray[np.float64] | None,
    unfinished: NDArray[np.uint8],
) -> None: ...
