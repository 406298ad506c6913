import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Floats, Ids, Job

def best_passes(
    job: Job,
    clusters: Ids,
    is_small: NDArray[np.uint8],
    ends: Ids,
    heights: Floats,
    weights: Floats,
) -> NDArray[np.intp]: ...
