"""What joblib's Dask backend lacks for a long, timed study.

- Scattered data is lost with the worker that holds it. A worker plugin reaches each worker once,
  those that join later included.
- A task that Dask gives up on is never reported, so `Parallel` would wait for ever.
- A machine may have more workers than cores. Its trials then take turns, through lock files.
"""

import itertools
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from distributed import KilledWorker, WorkerPlugin, get_worker
from filelock import FileLock, Timeout
from joblib import Parallel, delayed

from timedlearn.comparison._machine import trials_at_once
from timedlearn.comparison._records import Record, Trial
from timedlearn.comparison._study import Study, forget_halves
from timedlearn.comparison._trial import run_trial

_POLL_SECONDS = 0.02


class _Resident(WorkerPlugin):
    def __init__(self, study: Study) -> None:
        self.study = study


@contextmanager
def cluster_for(
    study: Study, backend: Any
) -> Iterator[tuple[int, Callable[[Iterable[Trial]], Iterable[Record | None]]]]:
    """Settle the study on the cluster; yield how many trials run at once, and how to run them."""
    client, name = backend.client, f"timedlearn-{study.token}"
    backend.effective_n_jobs(-1)  # waits for a first worker, or says that there is none
    hosts: dict[str, list[int]] = {}
    for address, most in client.run(trials_at_once, study.plan.n_threads).items():
        hosts.setdefault(address.rpartition(":")[0], []).append(most)

    def attempt(trials: Iterable[Trial]) -> Iterable[Record | None]:
        parallel = Parallel(
            backend=_reporting(backend),
            return_as="generator_unordered",
            batch_size=1,
            pre_dispatch="all",  # so that workers that join later find work
        )
        return parallel(delayed(_run_on_worker)(name, trial) for trial in trials)

    client.register_plugin(_Resident(study), name=name)
    try:
        yield max(1, sum(min(len(most), max(most)) for most in hosts.values())), attempt
    finally:
        with suppress(Exception):  # a cluster that is gone must not hide why the run ended
            client.run(_tidy, name, on_error="ignore")
            client.unregister_worker_plugin(name)


def _reporting(backend: Any) -> Any:
    class Reporting(type(backend)):  # type: ignore[misc]
        def effective_n_jobs(self, n_jobs: int) -> int:
            return 2  # at 1, joblib would run the trials on the client

        def submit(self, func: Any, callback: Any = None) -> Any:
            def report(future: Future[Any]) -> None:
                if (error := future.exception()) is not None:
                    callback([None] if isinstance(error, KilledWorker) else error)

            future = super().submit(func, callback)
            future.add_done_callback(report)
            return future

        def abort_everything(self, ensure_ready: bool = True) -> None:
            waiting = list(self.waiting_futures.futures)
            super().abort_everything(ensure_ready)
            with suppress(Exception):
                self.client.cancel(waiting)

    return Reporting(client=backend.client, **backend.submit_kwargs)


def _run_on_worker(name: str, trial: Trial) -> Record:
    study = get_worker().plugins[name].study  # type: ignore[attr-defined]
    with _own_cores(name, trials_at_once(study.plan.n_threads)):
        return run_trial(study, trial)


def _own_cores(name: str, n_places: int) -> AbstractContextManager[Any]:
    """Wait for one of this machine's places. A worker that dies frees its own."""
    paths = (Path(tempfile.gettempdir(), f"{name}-{place}.lock") for place in range(n_places))
    locks = itertools.cycle(map(FileLock, paths))
    while True:
        with suppress(Timeout):
            return next(locks).acquire(timeout=_POLL_SECONDS, poll_interval=_POLL_SECONDS)


def _tidy(name: str) -> None:
    forget_halves()
    for path in Path(tempfile.gettempdir()).glob(f"{name}-*.lock"):
        path.unlink(missing_ok=True)
