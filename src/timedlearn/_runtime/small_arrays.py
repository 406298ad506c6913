"""NumPy's everyday operations, done without releasing the GIL while the arrays are small.

NumPy releases it for nearly anything on more than 500 values. Beside a busy Python thread, taking
it back costs a switch interval of 5 ms: more than a whole fit on a few thousand rows. Large arrays
are copied in pieces instead, so that a deadline can end the copy.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime._native import _gather
from timedlearn._runtime.arrays import Floats, Ids
from timedlearn._runtime.deadline import checkpoint

_SMALL_BYTES = 2**22  # which are copied in about a millisecond
_PIECE_BYTES = 2**22
_NUMPY_KEEPS_THE_GIL = 500  # values in a call of a ufunc
_SMALL_VALUES = 2**14


def take(array: NDArray[Any], ids: Ids) -> NDArray[Any]:
    """Return ``array[ids]``."""
    is_plain = array.flags.c_contiguous and not array.dtype.hasobject
    if is_plain and array.nbytes * len(ids) <= _SMALL_BYTES * len(array):
        return _gather.take(array, ids)
    taken = np.empty((len(ids), *array.shape[1:]), array.dtype)
    for part in _pieces(taken):
        if is_plain:  # "wrap" spares a buffer
            array.take(ids[part], axis=0, out=taken[part], mode="wrap")
        else:
            taken[part] = array[ids[part]]
    return taken


def joined(*arrays: NDArray[Any]) -> NDArray[Any]:
    """Return a new array that holds the rows of C-ordered arrays of numbers, one after another."""
    first = arrays[0]
    if sum(a.nbytes for a in arrays) <= _SMALL_BYTES and all(
        a.dtype == first.dtype for a in arrays
    ):
        content = bytearray().join(array.data for array in arrays)
        return np.frombuffer(content, first.dtype).reshape(-1, *first.shape[1:])
    whole = rest = np.empty((sum(map(len, arrays)), *first.shape[1:]), np.result_type(*arrays))
    for array in arrays:
        own, rest = rest[: len(array)], rest[len(array) :]
        for part in _pieces(own):
            own[part] = array[part]
    return whole


def pieces(n_rows: int, width: int = 1, values: int = 2**18) -> Iterator[slice]:
    """Cut rows of `width` values into pieces of a millisecond or so, each after a checkpoint."""
    step = max(1, values // max(1, width))
    for top in range(0, n_rows, step):
        checkpoint()
        yield slice(top, min(top + step, n_rows))


def _pieces(array: NDArray[Any]) -> Iterator[slice]:
    step = 1 + _PIECE_BYTES * len(array) // max(1, array.nbytes)
    for start in range(0, len(array), step):
        if start:
            checkpoint()
        yield slice(start, start + step)


def mapped(function: Callable[[Floats], Floats], values: Floats) -> Floats:
    """Return a new array of `function`, which works value by value, of a vector."""
    step = _NUMPY_KEEPS_THE_GIL if len(values) <= _SMALL_VALUES else len(values)
    return joined(*(function(values[at : at + step]) for at in range(0, len(values), step)))
