"""Keep Python's full garbage collection out of a short time limit.

With scikit-learn and pandas loaded it stops every thread for about 0.1 s, and no checkpoint can cut
it short. Young objects are still collected, and the full collection comes after the last such call.
"""

import gc
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real

_SHORT_SECONDS = 10  # a longer limit's tolerance covers a pause, and its garbage should not wait
_NEVER = 2**30

_lock = threading.RLock()
_holders: set[object] = set()
_usual = 0  # the oldest generation's threshold, while there are holders


@contextmanager
def full_collections_deferred(*limits: object) -> Iterator[None]:
    """Defer them within the block, if any limit in seconds is short. Blocks may overlap.

    Enter it first, before checking the limit, since a collection put off earlier may be due.
    """
    global _usual
    if not any(isinstance(limit, Real) and limit <= _SHORT_SECONDS for limit in limits):
        yield
        return
    holder = object()
    try:
        with _lock:
            _holders.add(holder)
            if gc.get_threshold()[2] != _NEVER:
                _usual = gc.get_threshold()[2]
                _set_threshold(_NEVER)
        yield
    finally:
        with _lock:
            _holders.discard(holder)
            _restore_if_free()


def _set_threshold(oldest: int) -> None:
    gc.set_threshold(*gc.get_threshold()[:2], oldest)


def _restore_if_free() -> None:
    if not _holders and gc.get_threshold()[2] == _NEVER:
        _set_threshold(_usual)


def _forget_holders() -> None:
    global _lock
    _lock = threading.RLock()
    _holders.clear()
    _restore_if_free()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_holders)
