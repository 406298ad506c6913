"""What a fair trial needs from the machine: its cores, a cap on threads, and its name."""

import functools
import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import joblib
import sklearn
from threadpoolctl import threadpool_limits

import timedlearn
from timedlearn._runtime import default_threads


def trials_at_once(n_threads: int) -> int:
    """Count the trials that fit side by side. Two hardware threads of one core are one core."""
    if n_threads > joblib.cpu_count():
        raise ValueError(
            f"n_threads is {n_threads}, but this machine can run only {joblib.cpu_count()}."
        )
    return max(1, joblib.cpu_count(only_physical_cores=True) // n_threads)


@contextmanager
def limited_threads(n_threads: int) -> Iterator[None]:
    """Give BLAS, OpenMP, our engine and nested joblib calls `n_threads`."""
    with (
        threadpool_limits(n_threads),
        default_threads(n_threads),
        joblib.parallel_config("threading", n_jobs=n_threads),
    ):
        yield


def seconds_waited() -> float | None:
    """Return how long this thread has been ready to run but had no core. Only Linux tells."""
    try:
        return int(Path("/proc/thread-self/schedstat").read_text().split()[1]) / 1e9
    except OSError:
        return None


@functools.cache
def describe_machine() -> str:
    """Name the hardware and software, but not the host, since results get passed around."""
    processor = platform.processor() or platform.machine()
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                processor = line.partition(":")[2].strip()
                break
    return (
        f"{processor}, {trials_at_once(1)} cores, {platform.system()}, "
        f"Python {platform.python_version()}, scikit-learn {sklearn.__version__}, "
        f"timedlearn {timedlearn.__version__}"
    )
