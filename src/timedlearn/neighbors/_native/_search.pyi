from timedlearn._runtime import Floats, Ids, Job
from timedlearn.neighbors._forms import Forms
from timedlearn.neighbors._native._tree import Tree

def nearest_foreign(
    job: Job,
    tree: Tree,
    queries: Forms,
    order: Ids,
    row_keys: Ids,
    key_ranges: Ids,
    component: Ids,
    cores: Floats | None,
    caps: Floats,
    distances: Floats,
    indices: Ids,
) -> None: ...
def nearest_of_each(
    job: Job,
    tree: Tree,
    queries: Forms,
    order: Ids,
    row_keys: Ids,
    key_ranges: Ids,
    keys: Ids,
    heights: Floats,
    distances: Floats,
    indices: Ids,
) -> None: ...
def cheapest(
    job: Job,
    tree: Tree,
    queries: Forms,
    order: Ids,
    row_keys: Ids,
    key_ranges: Ids,
    ranks: Ids,
    costs: Floats,
    values: Floats,
    indices: Ids,
) -> None: ...
