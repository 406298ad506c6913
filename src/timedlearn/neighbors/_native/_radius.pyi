import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Floats, Ids, Job
from timedlearn.neighbors._forms import Forms
from timedlearn.neighbors._native._tree import Tree

class Found:
    total: int
    def __init__(self, counts: NDArray[np.int64], limit: int, only_counts: bool) -> None: ...
    def search(
        self,
        job: Job,
        tree: Tree,
        queries: Forms,
        order: Ids,
        next_copy: Ids | None,
        bound: float,
        are_own_rows: bool,
    ) -> None: ...
    def gather(
        self, job: Job, starts: NDArray[np.int64], distances: Floats, indices: NDArray[np.intp]
    ) -> None: ...
