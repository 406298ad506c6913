from timedlearn._engine.metrics import Floats, Ids
from timedlearn._engine.threads import Job

def spread(job: Job, ids: Ids, lengths: Floats, labels: Ids, summed: bool) -> None: ...
