from timedlearn._runtime import Floats, Ids, Job

def among_first_copies(
    parents: Ids, lengths: Floats, distinct: Ids, room: int
) -> tuple[Ids, Floats]: ...
def attach_copies(
    ends: Ids, lengths: Floats, first_copy: Ids, n_distinct: int, cores: Floats | None
) -> None: ...
def order_by_reachability(
    job: Job, distances: Floats, listed: Ids, first_copy: Ids, cores: Floats
) -> None: ...
