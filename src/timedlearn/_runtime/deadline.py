"""The one deadline mechanism.

Work runs in a scope, which ends at a moment or when a `Deadline` around it is cancelled. From
then on every `checkpoint` raises `Cancelled`. Native kernels meet checkpoints too, so engine work
stops wherever it is called from, a Pipeline included. Code that can be cancelled assigns its
results last, which leaves the previous model whole.

`Deadline` is the users' way to open a scope, and `Timer` the library's.
"""

import math
import time
from array import array
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar, Token
from numbers import Real
from types import TracebackType
from typing import Any, NamedTuple, Self, TypeVar

Result = TypeVar("Result")

#: The monotonic clock behind every deadline, in seconds. Tests replace it.
clock: Callable[[], float] = time.perf_counter

#: Counts the calls of `Deadline.cancel`. Kernels watch it without the GIL, and poll when it moves.
cancellations = array("q", [0])

_CTRL_C_SECONDS = 0.04  # between two polls of a kernel, at most
_FIRST_MODEL_SECONDS = 0.1  # for which even a cancelled fit goes on, so that it has a model


class Cancelled(BaseException):
    """The scope of some work has ended.

    Like KeyboardInterrupt it is no `Exception`, so that a wrapper which tolerates failed fits
    (GridSearchCV, for one) cannot swallow it.
    """


class DeadlineExceeded(TimeoutError):
    """A `Deadline` ran out, or was cancelled, during work that has no partial result."""


class DeadlineWarning(UserWarning):
    """A time limit was missed, or was kept only by giving up on a step."""


class _Scope(NamedTuple):
    end: float = math.inf
    deadlines: tuple["Deadline", ...] = ()
    safe_until: float = -math.inf  # a cancellation waits until then


_scope = ContextVar("timedlearn_scope", default=_Scope())  # noqa: B039 - it is immutable


class Deadline:
    """A time limit, and a way to cancel, for all of timedlearn's work inside a ``with`` block.

    A model that improves with time, such as `AutoClassifier` or `TimedLearner`, returns its best
    so far, with ``stop_reason_`` "time_limit" or "cancelled". Other work leaves its model as it
    was, and the block raises `DeadlineExceeded`. Leaving the block cancels whatever still runs
    under it, such as a fit in `asyncio.to_thread`. A deadline serves one block; blocks may nest.

    Parameters
    ----------
    seconds : float or None, default=None
        Counted from entering the block. With None, only `cancel` ends the work.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from timedlearn import Deadline, TimedLearner
    >>> with Deadline(2.0):
    ...     model = TimedLearner(time_limit=None).fit(*load_digits(return_X_y=True))
    """

    def __init__(self, seconds: float | None = None) -> None:
        is_number = isinstance(seconds, Real) and not isinstance(seconds, bool)
        if seconds is not None and not (is_number and seconds >= 0):
            raise ValueError(f"seconds must be a number from 0 up, or None; got {seconds!r}.")
        self._seconds = math.inf if seconds is None else float(seconds)
        self._end: float | None = None
        self._cancelled = False
        self._token: Token[_Scope]

    def cancel(self) -> None:
        """End the work now. Any thread may call this, also before the block is entered."""
        self._cancelled = True
        cancellations[0] += 1

    def remaining(self) -> float:
        """Tell how much time is left.

        Returns
        -------
        float
            Seconds, with any enclosing limit counted; infinity if there is no limit, and 0.0 once
            the time is up or the deadline is cancelled.
        """
        if self._cancelled:
            return 0.0
        return self._seconds if self._end is None else max(0.0, self._end - clock())

    def __enter__(self) -> Self:
        if self._end is not None:
            raise RuntimeError("A Deadline serves one `with` block. Make a new one.")
        outer = _scope.get()
        self._end = min(outer.end, clock() + self._seconds)
        self._token = _scope.set(outer._replace(end=self._end, deadlines=(*outer.deadlines, self)))
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        cause = "was cancelled" if self._cancelled else f"of {self._seconds:g} s ran out"
        self.cancel()
        _scope.reset(self._token)
        # An enclosing scope that has ended too must see the cancellation, so it passes through.
        if isinstance(error, Cancelled) and not has_ended():
            raise DeadlineExceeded(f"The deadline {cause} before the work was done.") from None


class Timer:
    """The moment `limit` seconds from now; never, if `limit` is None."""

    def __init__(self, limit: float | None) -> None:
        self.start = clock()
        self.end = math.inf if limit is None else self.start + limit

    def elapsed(self) -> float:
        return clock() - self.start

    def remaining(self) -> float:
        return self.end - clock()

    def expired(self) -> bool:
        return clock() >= self.end

    def within(self, limit: float | None, *, reserve: float = 0.0) -> "Timer":
        """Start a timer for one step, which ends at least `reserve` seconds before this one."""
        step = Timer(limit)
        step.end = min(step.end, self.end - reserve)
        return step

    def enforced(self) -> AbstractContextManager[None]:
        """Cancel the block's work at the end, or when an enclosing scope ends sooner."""
        outer = _scope.get()
        return _entered(outer._replace(end=min(self.end, outer.end)))


def now() -> float:
    """Read the clock."""
    return clock()


def scope_end() -> float:
    """Return the moment at which the caller's work will be cancelled; infinity if none is set."""
    return _scope.get().end


def is_cancelled() -> bool:
    """Tell whether a `Deadline` around the caller was cancelled before its time was up."""
    return any(deadline._cancelled for deadline in _scope.get().deadlines)


def has_ended() -> bool:
    """Tell whether `checkpoint` would raise."""
    end, deadlines, safe_until = _scope.get()
    if end != math.inf and clock() >= end:
        return True
    return bool(deadlines) and is_cancelled() and clock() >= safe_until


def checkpoint() -> None:
    """Raise `Cancelled` if the caller's scope has ended."""
    if has_ended():
        raise Cancelled


def poll() -> float:
    """Be a kernel's checkpoint, and return the seconds that it may run before the next."""
    checkpoint()
    if clock is not time.perf_counter:  # native code cannot tell when another clock will get there
        return 5e-4
    scope = _scope.get()
    end = scope.safe_until if scope.deadlines and is_cancelled() else scope.end
    return min(_CTRL_C_SECONDS, end - clock())


def attempt(timer: Timer, work: Callable[..., Result], *arguments: Any) -> Result | None:
    """Return ``work(*arguments)``, or None if it was cancelled, by `timer` or from outside.

    A scope that has ended stays so: the caller's next `checkpoint` still raises.
    """
    try:
        with timer.enforced():
            return work(*arguments)
    except Cancelled:
        return None


def unhurried() -> AbstractContextManager[None]:
    """Lift every time limit, for a first small model or for storing the last one.

    Work that proves not to be small can still be cancelled by `Deadline.cancel`.
    """
    return _entered(_Scope(math.inf, _scope.get().deadlines, clock() + _FIRST_MODEL_SECONDS))


def carried(work: Callable[..., Result]) -> Callable[..., Result]:
    """Wrap `work` so that it runs in the caller's scope, on whichever thread calls it."""
    scope = _scope.get()

    def run(*arguments: Any, **keywords: Any) -> Result:
        with _entered(scope):
            return work(*arguments, **keywords)

    return run


@contextmanager
def _entered(scope: _Scope) -> Iterator[None]:
    token = _scope.set(scope)
    try:
        yield
    finally:
        _scope.reset(token)
