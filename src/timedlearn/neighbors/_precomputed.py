"""The searches of _index.py and _spanning.py when the user supplies the distances.

A query is its row of distances to the training rows. There is nothing left to compute or prune,
so NumPy reads each entry once or twice, in slices short enough to be cancelled.
"""

from collections.abc import Iterator

import numpy as np

from timedlearn._runtime import Floats, Ids, Matrix, checkpoint
from timedlearn.neighbors._index import Places, Within

_SLICE_ENTRIES = 2**17


class PrecomputedIndex:
    """The square matrix of distances among the training rows."""

    def __init__(self, rows: Matrix) -> None:
        self.rows = rows

    def nearest(self, queries: Matrix, k: int, threads: int) -> tuple[Floats, Ids]:
        """Return the distances and indices of each query's k nearest rows, nearest first."""
        distances, indices = np.empty((len(queries), k)), np.empty((len(queries), k), np.int32)
        for part in _slices(queries):
            table = queries[part]
            kth = np.partition(table, k - 1, axis=1)[:, k - 1, None]
            row, column = np.nonzero(table <= kth)
            order = np.lexsort((table[row, column], row))  # stable, so ties keep the lower index
            indices[part] = column[order][
                np.searchsorted(row, range(len(table)))[:, None] + range(k)
            ]
            distances[part] = np.take_along_axis(table, indices[part], axis=1)
        return distances, indices

    def nearest_others(self, k: int, threads: int) -> tuple[Floats, Ids]:
        """Find each row's k nearest among the others."""
        distances, indices = self.nearest(self.rows, k + 1, threads)
        own = indices == np.arange(len(indices))[:, None]
        own[:, -1] |= ~own.any(axis=1)  # where earlier rows crowd it out, the last one goes
        return distances[~own].reshape(-1, k), indices[~own].reshape(-1, k)

    def write_nearest(
        self, queries: Matrix | None, rooted: bool, threads: int, distances: Floats, indices: Places
    ) -> None:
        """Write what `nearest` finds, or `nearest_others` without queries."""
        k = distances.shape[1]
        distances[:], indices[:] = (
            self.nearest_others(k, threads)
            if queries is None
            else self.nearest(queries, k, threads)
        )

    def write_within(
        self, queries: Matrix | None, bound: float, rooted: bool, threads: int, into: Within
    ) -> int:
        """Find the rows at most `bound` from each query, or from each row but itself."""
        rows, total = self.rows if queries is None else queries, into.total
        for part in _slices(rows):
            table = rows[part].astype(np.float64, copy=False)
            is_near = table <= bound
            if queries is None:
                np.fill_diagonal(is_near[:, part], False)
            into.counts[part] = counts = is_near.sum(axis=1)
            into.starts[part] = total + counts.cumsum() - counts
            place = slice(total, total := total + int(counts.sum()))
            if total <= len(into.indices):
                row, column = np.nonzero(is_near)
                order = np.lexsort((table[row, column], row))
                into.distances[place], into.indices[place] = (
                    table[row, column][order],
                    column[order],
                )
        return total

    def subset(self, members: Ids, threads: int) -> "PrecomputedIndex":
        """Index the rows `members` alone. Its queries are distances to those rows."""
        return PrecomputedIndex(self.rows[np.ix_(members, members)])

    def paths(
        self, costs: Floats, members: Ids | None = None, threads: int = 1
    ) -> "PrecomputedPaths":
        """Prepare to extend optimum paths from all rows, or from `members` alone."""
        return PrecomputedPaths(costs, slice(None) if members is None else members)

    def spanning_tree(self, min_samples: int = 1) -> tuple[Ids, Floats]:
        """Grow the minimum spanning tree by Prim's algorithm, reading the lower triangle.

        With `min_samples` above 1, by mutual reachability (see `spanning.reachability_tree`).
        """
        n = len(self.rows)
        cores = self.nearest_others(min_samples - 1, 1)[0][:, -1] if min_samples > 1 else None
        ends, lengths = np.empty((n - 1, 2), np.int32), np.empty(n - 1)
        outside = np.arange(1, n)
        shortest, source = np.full(n - 1, np.inf), np.zeros(n - 1, np.intp)
        newest = 0
        for edge in range(n - 1):
            checkpoint()
            offered = self.rows[np.maximum(outside, newest), np.minimum(outside, newest)]
            if cores is not None:
                offered = np.maximum(offered, np.maximum(cores[outside], cores[newest]))
            better = (offered < shortest) | ((offered == shortest) & (newest < source))
            shortest[better], source[better] = offered[better], newest
            tied = np.flatnonzero(shortest == shortest.min())
            pairs = np.sort([source[tied], outside[tied]], axis=0)
            first = np.argmin(pairs[0] * n + pairs[1])
            chosen = tied[first]
            ends[edge], lengths[edge], newest = pairs[:, first], shortest[chosen], outside[chosen]
            for array in outside, shortest, source:
                array[chosen] = array[-1]
            outside, shortest, source = outside[:-1], shortest[:-1], source[:-1]
        return ends, lengths


class PrecomputedPaths:
    """The path costs of some columns."""

    def __init__(self, costs: Floats, members: Ids | slice) -> None:
        self.costs, self.members = costs[members], members

    def cheapest(self, queries: Matrix, threads: int) -> tuple[Floats, Ids]:
        """Return the least max(cost, distance) for each query, and the member that offers it."""
        values, indices = np.empty(len(queries)), np.empty(len(queries), np.int32)
        for part in _slices(queries):
            table = queries[part, self.members]
            offers = np.maximum(table, self.costs)
            values[part] = offers.min(axis=1)
            indices[part] = np.where(offers == values[part, None], table, np.inf).argmin(axis=1)
        return values, indices


def _slices(queries: Matrix) -> Iterator[slice]:
    step = max(1, _SLICE_ENTRIES // queries.shape[1])
    for start in range(0, len(queries), step):
        checkpoint()
        yield slice(start, start + step)
