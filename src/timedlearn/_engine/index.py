"""Exact search among fixed rows: the Python face of ext/neighbours/.

Repeated rows enter the tree once. Distances here are the kernel's sums (see metrics.py), and all
matrices come from `Metric.encode`. An index is only read once built, so threads may share it.
"""

from typing import Any, NamedTuple

import numpy as np

from timedlearn._engine import _copies, _forest, _gather, _search, _simd, _tree
from timedlearn._engine.metrics import Floats, Ids, Matrix
from timedlearn._engine.small_arrays import joined, take
from timedlearn._engine.threads import run, solo

MAX_ROWS = 2**31 - 2

# Set by bench/test_neighbours.py and bench/test_shapes.py.
_SMALL_LEAF = 128
_MEDIUM_LEAF = 512
_LARGE_LEAF = 2048  # at most LOOSE_ROWS
_LEAF_VALUES = 2**20  # a leaf's scan cannot be cancelled, so it holds at most this many values
_MANY_LEAVES = 12  # a query that scans more small leaves than this is faster on medium ones
_LEAF_COST = 64  # a query's cost of reaching a leaf, in rows scanned
_WALK_COST = 8e3  # and of walking a tree at all, in features compared
_PROBES = 32
_STALE = 1.1  # the growth in rows after which an index is probed again
_THREAD_WORTH = 8e6  # features compared in the time it takes to wake a thread and wait for it

_BLOCK = 64  # TL_LANES
_STRIP = 64  # TL_STRIP
_BRAY_CURTIS = 4


class _Plan(NamedTuple):
    """What probing found for `size` distinct rows."""

    size: int
    leaf_size: int
    query_cost: float


class Index:
    """The rows of a matrix, ready for search.

    Brute force is a tree that is cut in row order and never pruned. With ``algorithm="auto"`` a
    few rows are looked up in a fine tree; if they scan much of it, its leaves are merged into
    larger ones, up to the size at which the kernel runs at the speed of brute force. An
    `earlier` index of nearly the same rows lends its finding instead.
    """

    def __init__(
        self,
        rows: Matrix,
        kernel: int,
        algorithm: str = "auto",
        threads: int = 1,
        earlier: "Index | None" = None,
    ) -> None:
        if len(rows) > MAX_ROWS:
            raise ValueError(f"X has {len(rows):,} rows, over the limit of {MAX_ROWS:,}.")
        self.rows, self.kernel, self.algorithm = rows, kernel, algorithm
        self.first_copy, self.next_copy, distinct = np.empty((3, len(rows)), np.int32)
        count = _copies.link(solo(), rows, self.first_copy, self.next_copy, distinct)
        #: The first copy of each distinct row: ascending, and in the order of the tree's leaves.
        self.distinct: Ids = distinct[:count]
        self.ids = joined(self.distinct)
        self._plan: _Plan | None = None
        if earlier and earlier._plan and earlier.algorithm == algorithm:
            self._plan = earlier._plan if count <= _STALE * earlier._plan.size else None
        self._build(threads if count * (rows.shape[1] + 8) * 40 > _THREAD_WORTH else 1)
        every_row = (count + _LEAF_COST) * (rows.shape[1] + 8)
        #: The time of one query, roughly, in features compared.
        self.query_cost = self._plan.query_cost if self._plan else float(every_row)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.rows, self.kernel, self.algorithm)

    def _build(self, threads: int) -> None:
        count = len(self.ids)
        prunes = self.algorithm != "brute" and self.kernel != _BRAY_CURTIS
        self.tree = _tree.Tree(solo(), self.rows, self.ids, self.kernel, prunes, _simd.kernels())
        # Without the dot-product filter a value takes about 16 times as long.
        most = _LEAF_VALUES // self.rows.shape[1] // (16 if self.kernel else 1) // _STRIP * _STRIP
        small, medium, large = (
            min(size, max(most, 16)) for size in (_SMALL_LEAF, _MEDIUM_LEAF, _LARGE_LEAF)
        )
        fine = prunes and (self.algorithm == "tree" or count > medium)
        leaf_size = self._plan.leaf_size if self._plan else small if fine else large
        if count > leaf_size:
            self._grow(leaf_size, threads)
        self._pack(threads)
        if fine and not self._plan:
            rows, leaves = self._probe()
            if self.algorithm == "auto" and (leaves > _MANY_LEAVES or rows > count / 2):
                leaf_size = large if rows > count / 2 else medium
                self.tree.cut(leaf_size)
                self._pack(threads)
            cost = _WALK_COST + (rows + leaves * _LEAF_COST) * (self.rows.shape[1] + 8)
            self._plan = _Plan(count, leaf_size, cost)

    def _grow(self, leaf_size: int, threads: int) -> None:
        """One thread splits the top, until there are subtrees for all to share."""
        scratch = np.empty(len(self.ids), np.int32)
        for size in (len(scratch) // (2 * threads), leaf_size) if threads > 1 else (leaf_size,):
            run(self.tree.grow, self.tree.n_leaves, 1, threads, max(size, leaf_size), scratch)
            self.tree.cut(max(size, leaf_size))

    def _pack(self, threads: int) -> None:
        leaves = self.tree.n_leaves
        run(self.tree.pack, leaves, max(1, min(8, leaves // 16)), threads)

    def _probe(self) -> tuple[float, float]:
        """Count the rows and leaves scanned to find a typical row's nearest other row."""
        sample = take(self.rows, self.ids[:: -(-len(self.ids) // _PROBES)])
        size, k = len(sample), min(2, len(self.ids))
        found = np.empty((size, k)), np.empty((size, k), np.int32)
        order = _gather.count_up(size)
        rows, leaves = _search.nearest(solo(size, size), self.tree, sample, order, None, *found)
        return rows / size, leaves / size

    def search(self, kernel: Any, queries: Matrix, which: Ids, threads: int, *args: Any) -> None:
        """Run one of search.pyx's searches for the rows `which` of `queries`.

        Queries should come in leaf order (see `by_leaf`), so that each block walks one path.
        """
        if len(which) * self.query_cost < _THREAD_WORTH:
            threads = 1
        grain = _BLOCK * (1 + int(_THREAD_WORTH / 8 / _BLOCK / self.query_cost))
        grain = max(1, min(grain, -(-len(which) // threads)))
        run(kernel, len(which), grain, threads, self.tree, queries, which, *args)

    def by_leaf(self, queries: Matrix, threads: int) -> Ids:
        """Order the queries by the leaf that they fall in."""
        if len(queries) <= 8 or self.tree.n_leaves == 1:
            return _gather.count_up(len(queries))
        homes = np.empty(len(queries), np.int32)
        run(self.tree.locate, len(queries), 4096, threads, queries, homes)
        return self.tree.group(homes)

    def spread(self, keys: Ids) -> tuple[Ids, Ids]:
        """Lay out one key per row for the searches that skip rows by key."""
        return self.tree.spread(solo(), keys)

    def nearest(self, queries: Matrix, k: int, threads: int) -> tuple[Floats, Ids]:
        """Return the distances and indices of each query's k nearest rows, nearest first."""
        found = np.empty((len(queries), k)), np.empty((len(queries), k), np.int32)
        copies = self.next_copy if k > 1 and len(self.ids) < len(self.rows) else None
        self.search(
            _search.nearest, queries, self.by_leaf(queries, threads), threads, copies, *found
        )
        return found

    def nearest_others(self, k: int, threads: int, first: int = 0) -> tuple[Floats, Ids]:
        """Find the k nearest others of each row from `first` on. A row's copies count."""
        queries, has_copies = self.rows[first:], len(self.ids) < len(self.rows)
        found = np.empty((len(queries), k)), np.empty((len(queries), k), np.int32)
        order = self.by_leaf(queries, threads) if first or has_copies else self.ids
        copies = self.next_copy if has_copies else None
        self.search(_search.nearest, queries, order, threads, copies, *found, first)
        return found

    def subset(self, members: Ids, threads: int) -> "Index":
        """Index the rows `members` alone."""
        return Index(take(self.rows, members), self.kernel, self.algorithm, threads)

    def paths(self, costs: Floats, members: Ids | None = None, threads: int = 1) -> "Paths":
        """Prepare to extend optimum paths from all rows, or from `members` alone."""
        if members is None:
            return Paths(self, costs)
        return Paths(self.subset(members, threads), take(costs, members))


class Paths:
    """An index whose rows have path costs. Copies of a row share its cost."""

    def __init__(self, index: Index, costs: Floats) -> None:
        self.index, self.costs = index, costs
        ranks = _forest.rank(solo(), costs, index.distinct)
        self._tables = (*index.spread(ranks), ranks, costs)

    def __reduce__(self) -> tuple[Any, ...]:
        return Paths, (self.index, self.costs)

    def cheapest(self, queries: Matrix, threads: int) -> tuple[Floats, Ids]:
        """Return the least max(cost, distance) for each query, and the row that offers it."""
        found = np.empty(len(queries)), np.empty(len(queries), np.int32)
        order = self.index.by_leaf(queries, threads)
        self.index.search(_search.cheapest, queries, order, threads, *self._tables, *found)
        return found


def _reopen(rows: Matrix, kernel: int, algorithm: str) -> Index:
    """Unpickle by building anew, so that no stored index ever reaches native code."""
    return Index(np.require(rows, requirements=["C", "A"]), kernel, algorithm)
