"""Run trials through joblib: here, in worker processes, or on a Dask cluster.

Every trial yields exactly one record. When a worker dies, the trials that were under way run
again, each alone; one that kills its worker then too is recorded as failed.
"""

import os
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from joblib import Parallel, delayed
from joblib.externals.loky.backend.context import get_start_method
from joblib.externals.loky.process_executor import TerminatedWorkerError
from joblib.parallel import LokyBackend, get_active_backend

from timedlearn.comparison._machine import trials_at_once
from timedlearn.comparison._records import Record, Trial
from timedlearn.comparison._study import Study, forget_halves
from timedlearn.comparison._trial import run_trial

#: Runs trials and yields their records as they end. If a worker dies, some are missing or None.
Attempt = Callable[[Iterable[Trial]], Iterable[Record | None]]


class Workers(NamedTuple):
    at_once: int
    attempt: Attempt

    def run(self, trials: Iterable[Trial]) -> Generator[Record, None, None]:
        waiting = deque(trials)
        while waiting:
            for lost in (yield from self._run_until_a_death(waiting)):
                if (yield from self._run_until_a_death(deque([lost]))):
                    message = "The worker process died, twice: a crash, or too little memory."
                    yield Record(*lost, message=message)

    def _run_until_a_death(self, waiting: deque[Trial]) -> Generator[Record, None, list[Trial]]:
        """Take trials from `waiting`; return those taken that gave no record."""
        taken: dict[Trial, None] = {}

        def take() -> Iterator[Trial]:
            while waiting:
                taken[waiting[0]] = None
                yield waiting.popleft()

        with suppress(TerminatedWorkerError), _stopped_on_exit(self.attempt(take())) as records:
            for record in records:
                if record is not None:
                    del taken[record.trial]
                    yield record
        return list(taken)


@contextmanager
def workers_for(study: Study, n_jobs: int | None) -> Iterator[Workers]:
    """Use joblib's active backend, with no more trials at once than have cores of their own."""
    backend, configured_jobs = get_active_backend()
    if hasattr(backend, "client") and hasattr(backend.client, "register_plugin"):  # Dask's
        from timedlearn.comparison._dask import cluster_for

        with cluster_for(study, backend) as (at_once, on_cluster):
            yield Workers(at_once, on_cluster)
        return

    jobs = n_jobs or configured_jobs or backend.default_n_jobs
    options: dict[str, Any] = {"batch_size": 1, "pre_dispatch": "n_jobs"}
    if isinstance(backend, LokyBackend):
        jobs = _local_jobs(jobs, study.plan.n_threads)
        # Elsewhere a worker is not our direct child, or its parent's id outlives the parent.
        if os.name == "posix" and get_start_method() in (None, "loky"):
            options |= {"initializer": _end_with_parent, "initargs": (os.getpid(),)}
    elif getattr(backend, "supports_sharedmem", False):
        jobs = _local_jobs(1, study.plan.n_threads)  # threads would only take turns

    def attempt(trials: Iterable[Trial]) -> Iterable[Record]:
        parallel = Parallel(jobs, return_as="generator_unordered", **options)
        return parallel(delayed(run_trial)(study.narrowed_to(trial), trial) for trial in trials)

    try:
        yield Workers(backend.effective_n_jobs(jobs), attempt)
    finally:
        forget_halves()


@contextmanager
def _stopped_on_exit(records: Any) -> Iterator[Iterable[Record | None]]:
    """Stop the workers if the records are no longer wanted, without joblib's advice on that."""
    try:
        yield records
    finally:
        with suppress(InterruptedError):
            records.throw(InterruptedError())


def _end_with_parent(parent: int) -> None:
    """Keep the workers of a killed run from taking cores from the run that resumes it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _local_jobs(n_jobs: int, n_threads: int) -> int:
    most = trials_at_once(n_threads)
    if n_jobs > most:
        warnings.warn(
            f"Running {most} trials at once, not {n_jobs}, so that none shares a core.",
            stacklevel=2,
        )
    return min(n_jobs, most) if n_jobs > 0 else max(1, most + 1 + n_jobs)
