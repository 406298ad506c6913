"""The rows that a model may still learn from, in random order.

The order is one uniform permutation, drawn only as far as it is read, so a short run on a large
table does not pay for shuffling it. It depends on the generator alone, never on how it is read.
"""

import numpy as np
from numpy.typing import NDArray

from timedlearn._engine.groups import rank_within_group

Indices = NDArray[np.intp]

_FIRST_BLOCK = 4096


class RandomOrder:
    """A permutation of ``range(size)`` that is drawn on demand."""

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        self.size = size
        self._rng = rng
        self._rows = np.empty(size, np.intp)
        self._is_drawn = np.zeros(size, bool)
        self._drawn = 0

    def read(self, start: int, stop: int) -> Indices:
        while self._drawn < min(stop, self.size):
            block = self._draw()
            self._is_drawn[block] = True
            self._rows[self._drawn : self._drawn + len(block)] = block
            self._drawn += len(block)
        return self._rows[start:stop]

    def _draw(self) -> Indices:
        if 2 * self._drawn + _FIRST_BLOCK >= self.size:  # most draws would be repeats
            return self._rng.permutation(np.flatnonzero(~self._is_drawn))
        block = self._rng.choice(self.size, _FIRST_BLOCK, replace=False).astype(np.intp)
        return block[~self._is_drawn[block]]


class Pool:
    """The rows not yet taken, read round and round from a cursor."""

    def __init__(self, order: RandomOrder) -> None:
        self.order = order
        self.left = order.size
        self._is_taken = np.zeros(order.size, bool)
        self._cursor = 0

    def take(self, rows: Indices) -> None:
        self._is_taken[rows] = True
        self.left -= len(rows)

    def peek(self, count: int) -> Indices:
        """Return the next `count` rows, or all that are left."""
        return self._ahead(count)[1]

    def skip(self, count: int) -> None:
        """Move the cursor past the next `count` rows."""
        places = self._ahead(count)[0]
        if len(places):
            self._cursor = (int(places[-1]) + 1) % self.order.size

    def each_class(self, codes: NDArray[np.int32], wanted: Indices) -> Indices:
        """Return the next ``wanted[c]`` rows of each class c, or as many as it has left.

        Rare classes are looked up in the labels, which is cheaper than drawing until they appear.
        """
        rows = _first_of_each(self.peek(_FIRST_BLOCK // 2), codes, wanted)
        short = wanted - np.bincount(codes[rows], minlength=len(wanted))
        if not short.any():
            return rows
        is_candidate = (short > 0).take(codes) & ~self._is_taken
        is_candidate[rows] = False
        # Seeded by the order, so that the order's own generator is left undisturbed.
        rng = np.random.default_rng(self.order.read(0, 4))
        rare = _first_of_each(rng.permutation(np.flatnonzero(is_candidate)), codes, short)
        return np.concatenate([rows, rare])

    def _ahead(self, count: int) -> tuple[Indices, Indices]:
        """Return the places in the order of the next `count` rows, and those rows."""
        count, size = min(count, self.left), self.order.size
        span = count + 16
        while True:
            stop = self._cursor + min(span, size)
            rows = self.order.read(self._cursor, stop)
            if stop > size:
                rows = np.concatenate([rows, self.order.read(0, stop - size)])
            free = np.flatnonzero(~self._is_taken[rows])[:count]
            if len(free) == count:
                return free + self._cursor, rows[free]
            span *= 2


def _first_of_each(rows: Indices, codes: NDArray[np.int32], wanted: Indices) -> Indices:
    """Keep, in their order, the first ``wanted[c]`` rows of each class c."""
    labels = codes[rows]
    return rows[rank_within_group(labels) < wanted[labels]]
