import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Floats, Ids, Job

def merge(
    job: Job,
    hashes: NDArray[np.uint64],
    labels: Ids,
    weights: Floats | None,
    scratch: Ids,
    member_of: Ids,
    ids: Ids,
    totals: Floats,
    starts: NDArray[np.int64],
) -> None: ...
