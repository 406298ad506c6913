"""The rows that a model may still learn from, in random order.

The order is one uniform permutation, drawn only as far as it is read, so a short run on a large
table does not pay for shuffling it. It depends on the generator alone, never on how it is read.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import order
from timedlearn._task import rank_within_group

Indices = NDArray[np.int32]
NO_ROWS: Indices = np.empty(0, np.int32)

_FIRST_BLOCK = 4096
_GLANCE = 256  # rows, which usually hold every class


class RandomOrder:
    """A permutation of ``range(size)`` that is drawn on demand."""

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        self.size = size
        self._rng = rng
        self._rows = np.empty(size, np.int32)
        self._is_drawn = bytearray(size)
        self._drawn = 0

    def read(self, start: int, stop: int) -> Indices:
        while self._drawn < min(stop, self.size):
            self._drawn = order.admit(self._draw(), self._is_drawn, self._rows, self._drawn)
        return self._rows[start:stop]

    def _draw(self) -> NDArray[np.int64]:
        if 2 * self._drawn + _FIRST_BLOCK >= self.size:  # most draws would be repeats
            return self._rng.permutation(np.flatnonzero(~np.frombuffer(self._is_drawn, bool)))
        return self._rng.choice(self.size, _FIRST_BLOCK, replace=False)


class Pool:
    """The rows not yet taken, read round and round from a cursor."""

    def __init__(self, order: RandomOrder) -> None:
        self.order = order
        self.left = order.size
        self._is_taken = bytearray(order.size)
        self._cursor = 0

    def take(self, rows: Indices) -> None:
        self.left -= order.mark(self._is_taken, rows)

    def peek(self, count: int) -> Indices:
        """Return the next `count` rows, or all that are left."""
        return self._ahead(count)[1]

    def skip(self, count: int) -> None:
        """Move the cursor past the next `count` rows."""
        self._cursor = self._ahead(count)[0]

    def each_class(self, codes: NDArray[np.int32], wanted: NDArray[np.intp]) -> Indices:
        """Return the next ``wanted[c]`` rows of each class c, or as many as it has left.

        Rare classes are looked up in the labels, which is cheaper than drawing until they appear.
        """
        for count in (_GLANCE, _FIRST_BLOCK // 2):
            rows = _first_of_each(self.peek(count), codes, wanted)
            short = wanted - np.bincount(codes[rows], minlength=len(wanted))
            if not short.any():
                return rows
        is_candidate = (short > 0).take(codes) & ~np.frombuffer(self._is_taken, bool)
        is_candidate[rows] = False
        # Seeded by the order, so that the order's own generator is left undisturbed.
        rng = np.random.default_rng(self.order.read(0, 4))
        rare = _first_of_each(rng.permutation(np.flatnonzero(is_candidate)), codes, short)
        return np.concatenate([rows, rare], dtype=np.int32)

    def _ahead(self, count: int) -> tuple[int, Indices]:
        """Return the place in the order after the next `count` rows, and those rows."""
        rows, place, filled = np.empty(min(count, self.left), np.int32), self._cursor, 0
        while filled < len(rows):
            stretch = self.order.read(place, place + len(rows) - filled + _GLANCE)
            found, read = order.collect(stretch, self._is_taken, rows[filled:])
            place, filled = (place + read) % self.order.size, filled + found
        return place, rows


def _first_of_each(rows: NDArray[Any], codes: Indices, wanted: NDArray[np.intp]) -> NDArray[Any]:
    """Keep, in their order, the first ``wanted[c]`` rows of each class c."""
    labels = codes[rows]
    return rows[rank_within_group(labels) < wanted[labels]]
