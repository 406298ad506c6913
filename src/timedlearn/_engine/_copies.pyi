from timedlearn._engine.metrics import Ids, Matrix
from timedlearn._engine.threads import Job

def link(
    job: Job, matrix: Matrix, zeros_differ: bool, first_copy: Ids, next_copy: Ids, distinct: Ids
) -> int: ...
