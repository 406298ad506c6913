from timedlearn._runtime import Floats, Ids, Job
from timedlearn.neighbors._forms import Forms
from timedlearn.neighbors._index import Places
from timedlearn.neighbors._native._tree import Tree

def nearest(
    job: Job,
    tree: Tree,
    queries: Forms,
    order: Ids,
    next_copy: Ids | None,
    distances: Floats,
    indices: Ids | Places,
    first_query: int = -1,
    rooted: bool = False,
) -> tuple[int, int, int, int]: ...
