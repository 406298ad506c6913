from timedlearn._engine.metrics import Floats, Ids
from timedlearn._engine.threads import Job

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
