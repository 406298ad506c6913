from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Job

def group_bytes(
    items: NDArray[np.uint8], codes: NDArray[np.int32], checkpoint: Callable[[], Any]
) -> list[int]: ...
def group_objects(
    labels: NDArray[Any], codes: NDArray[np.int32], checkpoint: Callable[[], Any]
) -> list[int]: ...
def renumber(codes: NDArray[np.int32], numbers: NDArray[np.int32]) -> None: ...
def first_line_not_finite(job: Job | None, X: NDArray[Any]) -> int: ...
