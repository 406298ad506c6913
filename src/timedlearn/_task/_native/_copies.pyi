from timedlearn._runtime import Ids, Job, Matrix

def link(
    job: Job, matrix: Matrix, zeros_differ: bool, first_copy: Ids, next_copy: Ids, distinct: Ids
) -> int: ...
