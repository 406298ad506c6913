import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Floats, Ids, Job, Matrix

def hash_dense(job: Job, rows: Matrix, out: NDArray[np.uint64]) -> None: ...
def hash_sparse(
    job: Job, values: Floats, columns: Ids, starts: NDArray[np.int64], out: NDArray[np.uint64]
) -> None: ...
def link(
    job: Job, matrix: Matrix, zeros_differ: bool, first_copy: Ids, next_copy: Ids, distinct: Ids
) -> int: ...
