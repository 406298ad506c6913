"""A shuffle of the rows that costs nothing until some of it is read.

Place i holds row (start + i * step) mod n, with a step near n over the golden ratio. Any run of
places is then spread evenly over the table, so it is a fair sample even of a sorted file.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.int64]


@dataclass(frozen=True)
class SpreadOrder:
    """Row numbers, read by slices: those in `front`, and then the shuffle after `skipped`."""

    n_rows: int
    start: int
    step: int
    among: Rows | None = None  # the rows that are shuffled, if not all
    skipped: int = 0
    front: Rows = field(default_factory=lambda: np.zeros(0, np.int64))

    def __len__(self) -> int:
        return len(self.front) + self.n_rows - self.skipped

    def __getitem__(self, places: slice) -> Rows:
        first, stop, _ = places.indices(len(self))
        shift = self.skipped - len(self.front)
        rows = np.arange(max(first, len(self.front)) + shift, stop + shift, dtype=np.int64)
        rows = rows * self.step + self.start
        rows -= rows // self.n_rows * self.n_rows  # much faster than %
        if self.among is not None:
            rows = self.among[rows]
        return np.concatenate([self.front[first:stop], rows]) if first < len(self.front) else rows

    def after(self, count: int, front: Rows | None = None) -> "SpreadOrder":
        """Leave out the next `count` rows of the shuffle, and begin with `front` if it is given."""
        front = self.front if front is None else front
        return replace(self, skipped=self.skipped + count, front=front)


def spread_order(n_rows: int, seed: int, among: Rows | None = None) -> SpreadOrder:
    """Shuffle ``range(n_rows)``, or only the rows `among` it."""
    size = n_rows if among is None else len(among)
    step = max(1, round(size * 0.6180339887))
    while math.gcd(step, size) != 1:
        step += 1
    return SpreadOrder(size, (seed * 0x9E3779B97F4A7C15 >> 24) % size, step, among)
