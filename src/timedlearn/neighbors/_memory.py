"""Large arrays, made a piece at a time on all threads, so that a deadline can end the work."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from timedlearn._runtime import Matrix, joined, map_on_threads

_PIECE_BYTES = 2**22  # about a millisecond's work
_PAGE_BYTES = 2**12
_UNMAPPED_BYTES = 2**24


def mapped_empty(shape: tuple[int, int], dtype: DTypeLike, threads: int) -> NDArray[Any]:
    """Return an empty matrix whose pages are mapped, for a kernel that writes all over it.

    Else its first few writes would wait for the system to clear every huge page, with no poll.
    """
    array = np.empty(shape, dtype)
    if array.nbytes > _UNMAPPED_BYTES:
        pages = array.reshape(-1).view(np.uint8)[::_PAGE_BYTES]
        _in_pieces(lambda part: pages[part].fill(0), len(pages), _PAGE_BYTES, threads)
    return array


def copy_of(rows: Matrix, threads: int) -> Matrix:
    """Copy C-ordered rows. Among wide ones, that is much of a fit."""
    if rows.nbytes <= _PIECE_BYTES:
        return joined(rows)
    copy = np.empty_like(rows)
    _in_pieces(lambda part: np.copyto(copy[part], rows[part]), len(rows), rows[0].nbytes, threads)
    return copy


def _in_pieces(work: Callable[[slice], None], count: int, item_bytes: int, threads: int) -> None:
    step = 1 + _PIECE_BYTES // item_bytes
    map_on_threads(work, [slice(start, start + step) for start in range(0, count, step)], threads)
