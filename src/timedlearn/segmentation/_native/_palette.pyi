import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Job

def split_boxes(
    job: Job,
    rows: NDArray[np.float32],
    stride: int,
    codes: NDArray[np.int32],
    moments: NDArray[np.float64],
    axes: NDArray[np.int32],
    cuts: NDArray[np.float64],
) -> None: ...
