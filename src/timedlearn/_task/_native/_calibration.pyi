import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Floats, Job

def fit(
    job: Job,
    scores: NDArray[np.float32],
    weights: Floats,
    direction: Floats,
    offsets: Floats,
    aims: list[float],
    ridge: list[float],
    start: tuple[float, float],
    proba: NDArray[np.float32],
) -> tuple[float, float]: ...
def fit_pairs(
    job: Job,
    margins: Floats,
    weights: Floats,
    class_starts: NDArray[np.int64],
    pairs: NDArray[np.int64],
    out: Floats,
) -> None: ...
