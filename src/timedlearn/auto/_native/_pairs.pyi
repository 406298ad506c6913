from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Job

def combine(
    job: Job, values: NDArray[Any], pairs: NDArray[np.int64], out: NDArray[np.float32]
) -> None: ...
def find_gains(
    job: Job,
    columns: NDArray[np.float32],
    moments: NDArray[np.float32],
    count: int,
    pairs: NDArray[np.int64],
    out: NDArray[np.float32],
) -> None: ...
