from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Job

def number_cells(
    job: Job, keys: NDArray[np.int64]
) -> tuple[NDArray[np.intp], NDArray[np.int64]]: ...

class Lookup:
    def __init__(
        self,
        columns: NDArray[np.int64],
        lows: NDArray[np.float64],
        sizes: NDArray[np.int64],
        members: NDArray[np.int64],
        radices: NDArray[np.int64],
        starts: NDArray[np.int64],
        keys: NDArray[np.int64],
        features: NDArray[np.float32],
    ) -> None: ...
    def find(self, job: Job, values: NDArray[Any], out: NDArray[np.float32]) -> None: ...
