import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Ids, Job
from timedlearn.neighbors._forms import Forms
from timedlearn.neighbors._index import Within
from timedlearn.neighbors._native._tree import Tree

class Found:
    total: int
    def __init__(
        self, into: Within, rooted: bool, groups: tuple[Ids, Ids] | None, first_copy: Ids | None
    ) -> None: ...
    def search(self, job: Job, tree: Tree, queries: Forms, order: Ids, bound: float) -> None: ...

def group_copies(distinct: Ids, next_copy: Ids) -> tuple[Ids, Ids]: ...
def gather(
    job: Job,
    starts: NDArray[np.int64],
    new_starts: NDArray[np.int64],
    values: NDArray[np.int8],
    gathered: NDArray[np.int8],
) -> None: ...
