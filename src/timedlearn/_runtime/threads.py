"""Run a native kernel on several Python threads, with no OpenMP.

The threads of one job claim ranges from a shared counter (ext/common/job.pxd), so the split follows
their real speed. The calling thread works too, and it alone watches the deadline and Ctrl-C;
when it raises, one stop flag ends the others. No thread touches the arrays after `run` returns.
"""

import os
import threading
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, partial
from numbers import Integral
from queue import SimpleQueue
from typing import Any, NamedTuple

from joblib import cpu_count
from sklearn import config_context, get_config

from timedlearn._runtime._native import _simd
from timedlearn._runtime.deadline import (
    Cancelled,
    Deadline,
    cancellations,
    carried,
    checkpoint,
    poll,
)

_STOP = 1  # position of the stop flag in Job.shared; the next unclaimed item is at 0
_POLL_SECONDS = 1e-3
_RETIRING_SECONDS = 0.1
_MAX_THREADS = 256

#: Until this time on the native clock, a busy Python thread is taken to want the GIL (gil.h).
_contended_until = array("d", [0])
_default_threads: ContextVar[int | None] = ContextVar("timedlearn_threads", default=None)


class Job(NamedTuple):
    """One thread's view of the items ``range(size)``, which are claimed `grain` at a time."""

    shared: "array[int]"
    size: int
    grain: int
    poll: Callable[[], float] | None  # returns the seconds until it must be called again
    first_poll: float  # seconds from the start
    cancellations: tuple["array[int]", int]  # the counter, and its value at the last poll
    contended_until: "array[float]" = _contended_until


def usable_cores() -> int:
    """Count the cores that this process may run on, within its container's quota."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    return _cores_within_quota(allowed)


@cache
def _cores_within_quota(allowed: int | None) -> int:
    """Ask joblib, which reads several files, only when the cores `allowed` have changed."""
    return cpu_count()


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`. None is every core, capped by OMP_NUM_THREADS; -1 is every core."""
    if n_jobs is None:
        if given := _default_threads.get():
            return given
        cap = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        cores = usable_cores()
        return min(cores, int(cap)) if cap.isdecimal() and int(cap) > 0 else cores
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a non-zero integer, got {n_jobs!r}.")
    return int(n_jobs) if n_jobs > 0 else max(1, usable_cores() + 1 + int(n_jobs))


@contextmanager
def default_threads(count: int | None) -> Iterator[None]:
    """Make `n_jobs=None` mean `count` threads, within the block and for this thread alone."""
    token = _default_threads.set(count)
    try:
        yield
    finally:
        _default_threads.reset(token)


def runtime_info() -> dict[str, Any]:
    """Tell how the native code runs on this machine.

    Returns
    -------
    dict
        ``simd`` is the instruction set in use, and ``threads`` what ``n_jobs=None`` stands for.
    """
    return {"simd": _simd.level(), "threads": thread_count(None)}


def solo(size: int = 1, grain: int = 1) -> Job:
    """Make a job for a kernel that the calling thread runs alone."""
    seen = cancellations[0]
    seconds = poll()  # a short kernel ends before its own first poll, and may be one of very many
    return Job(array("q", (0, 0)), size, grain, poll, seconds, (cancellations, seen))


def run(
    kernel: Callable[..., Any],
    size: int,
    grain: int,
    threads: int,
    *args: Any,
    on_stop: Callable[[], Any] = bool,
) -> None:
    """Call ``kernel(job, *args)`` on up to `threads` threads until ``range(size)`` is done.

    A job of one grain runs inline, so a grain should be worth waking a thread for: 50 µs or more.
    `on_stop` is called, before waiting for the other threads, if the job must end early.
    """
    job = solo(size, grain)
    if threads == 1 or size <= grain:
        kernel(job, *args)
        return
    share = partial(kernel, job._replace(poll=None), *args)
    tasks = [_Task(share) for _ in range(min(threads, -(-size // grain), _MAX_THREADS) - 1)]
    try:
        _pool.offer(tasks)
        kernel(job, *args)
        for task in tasks:
            task.finish(checkpoint)
    except BaseException:
        job.shared[_STOP] = 1
        on_stop()
        for task in tasks:
            task.finish(bool)
        raise
    for task in tasks:
        if task.error is not None:
            raise task.error


def map_on_threads(work: Callable[[Any], Any], items: Sequence[Any], threads: int) -> list[Any]:
    """Return ``[work(item) for item in items]``, for Python work that mostly runs native code.

    The caller's deadline and scikit-learn settings follow the work. The first error cancels the
    rest, and is raised once no thread is working.
    """
    results: list[Any] = [None] * len(items)
    errors: list[BaseException] = []
    places, config, default = iter(range(len(items))), get_config(), _default_threads.get()

    def take_turns(_: Job) -> None:
        try:
            with config_context(**config), default_threads(default):
                for place in places:
                    checkpoint()
                    results[place] = work(items[place])
        except BaseException as error:
            errors.append(error)
            all_work.cancel()

    with Deadline() as all_work, suppress(Cancelled):
        run(carried(take_turns), len(items), 1, threads, on_stop=all_work.cancel)
    if errors:
        raise errors[0]
    if next(places, None) is not None:
        raise Cancelled
    return results


class _Task:
    """A helper's part in a job. The caller withdraws it if no helper has come by the end."""

    def __init__(self, work: Callable[[], Any]) -> None:
        self.work: Callable[[], Any] | None = work
        self.error: Exception | None = None
        self.running = False
        self.ended = threading.Lock()  # held until then; it only wakes the caller
        self.ended.acquire()

    def run(self) -> None:
        self.running = True
        work, self.work = self.work, None
        try:
            if work is not None:
                work()
        except Exception as error:
            self.error = error
        finally:
            self.running = False
            self.ended.release()

    def finish(self, poll: Callable[[], Any]) -> None:
        self.work = None
        while self.running and not self.ended.acquire(timeout=_POLL_SECONDS):
            poll()


class _Pool:
    """Helper threads, started when first needed.

    ThreadPoolExecutor would do, but for its futures, which cost as much as a small search.
    """

    def __init__(self) -> None:
        self.tasks: SimpleQueue[_Task | None] = SimpleQueue()
        self.threads: list[threading.Thread] = []

    @property
    def size(self) -> int:
        return len(self.threads)

    def offer(self, tasks: list[_Task]) -> None:
        with suppress(RuntimeError):  # if no thread can start, the caller does the work
            while self.size < len(tasks):
                thread = threading.Thread(target=self._serve, name="timedlearn", daemon=True)
                thread.start()
                self.threads.append(thread)
        for task in tasks[: self.size]:
            self.tasks.put(task)

    def _serve(self) -> None:
        while task := self.tasks.get():
            task.run()


def _retire_pool() -> None:
    """End the helpers, which a forked child would lack, and of which Python warns at a fork."""
    global _pool
    retired, _pool = _pool, _Pool()
    for _ in retired.threads:
        retired.tasks.put(None)
    for thread in retired.threads:
        if thread is not threading.current_thread():
            thread.join(_RETIRING_SECONDS)  # one that is working for another thread ends later


def _forget_pool() -> None:
    global _pool
    _pool = _Pool()


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_retire_pool, after_in_child=_forget_pool)
