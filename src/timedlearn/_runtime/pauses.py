"""Keep the interpreter's own pauses out of a time limit. No checkpoint can cut them short.

With scikit-learn and pandas loaded, a full garbage collection stops every thread for about 0.1 s.
And beside a thread that runs Python without pause, each return from native code waits a whole
switch interval, 5 ms, for the GIL. Both are settings of the whole process, so each is put back
when the last block that needs it ends, unless the program has changed it meanwhile.
"""

import gc
import math
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from numbers import Real

_SHORT_SECONDS = 10  # a longer limit's tolerance covers a collection, and garbage should not wait
_SWITCH_MICROSECONDS = 20  # at 200, a fit of 0.2 s beside a busy thread still loses much


class _Setting:
    """A whole number that is held at `value` while any block asks for that."""

    def __init__(self, read: Callable[[], int], write: Callable[[int], None], value: int) -> None:
        self._read, self._write, self._value, self._usual = read, write, value, value
        self._lock = threading.RLock()
        self._holders: set[object] = set()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_holders)

    @contextmanager
    def held(self) -> Iterator[None]:
        holder = object()
        try:
            with self._lock:
                if not self._holders or self._read() != self._value:
                    self._usual = self._read()
                self._holders.add(holder)
                self._write(self._value)
            yield
        finally:
            with self._lock:
                self._holders.discard(holder)
                if not self._holders:
                    self._restore()

    def _restore(self) -> None:
        if self._read() == self._value:
            self._write(self._usual)

    def _forget_holders(self) -> None:
        self._lock = threading.RLock()
        if self._holders:
            self._holders.clear()
            self._restore()


_oldest_threshold = _Setting(
    lambda: gc.get_threshold()[2], lambda n: gc.set_threshold(*gc.get_threshold()[:2], n), 2**30
)
_switch_interval = _Setting(
    lambda: round(sys.getswitchinterval() * 1e6),
    lambda n: sys.setswitchinterval((n + 0.5) / 1e6),  # it is rounded down to microseconds
    _SWITCH_MICROSECONDS,
)


@contextmanager
def pauses_shortened(*limits: object) -> Iterator[None]:
    """Shorten them within the block, given its limits in seconds. Blocks may overlap.

    Enter it first, before checking the limit, since a collection put off earlier may be due.
    """
    limit = min((float(each) for each in limits if isinstance(each, Real)), default=math.inf)
    with ExitStack() as settings:
        if limit <= _SHORT_SECONDS:
            settings.enter_context(_oldest_threshold.held())
        if limit < math.inf:
            settings.enter_context(_switch_interval.held())
        yield
