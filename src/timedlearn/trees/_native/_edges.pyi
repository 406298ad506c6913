import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Job

def sort_runs(job: Job, values: NDArray[np.float64], starts: NDArray[np.int64]) -> None: ...
def find_edges(
    job: Job,
    ordered: NDArray[np.floating],
    starts: NDArray[np.int64],
    n_rows: int,
    least_rows: NDArray[np.int64],
    is_whole: bool,
) -> tuple[NDArray[np.float64], NDArray[np.int64], NDArray[np.float64]]: ...
def find_bundles(
    job: Job,
    values: NDArray[np.floating],
    rows: NDArray[np.int32] | None,
    starts: NDArray[np.int64],
    n_rows: int,
    features: NDArray[np.int64],
    usual: NDArray[np.float64],
    n_edges: NDArray[np.int64],
    harmless: int,
) -> NDArray[np.int64]: ...
