from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Job

def average(
    job: Job,
    image: NDArray[Any],
    block: tuple[int, ...],
    offset: float,
    gain: float,
    out: NDArray[np.float32],
) -> None: ...
def to_lab(
    job: Job, planes: NDArray[np.float32], curves: NDArray[np.float32], mix: NDArray[np.float32]
) -> None: ...
def blur(
    job: Job,
    planes: NDArray[np.float32],
    taps: NDArray[np.float32],
    axis: int,
    out: NDArray[np.float32],
) -> None: ...
def gradient(job: Job, planes: NDArray[np.float32], out: NDArray[np.float32]) -> None: ...
