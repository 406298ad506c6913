from timedlearn._runtime import Floats, Ids, Job

def elect(
    job: Job,
    neighbours: Ids,
    k: int,
    labels: Ids,
    n_classes: int,
    weights: Floats | None,
    winners: Ids,
    shares: Floats | None,
) -> None: ...
