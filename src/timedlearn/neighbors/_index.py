"""Exact search among fixed rows: the Python face of ext/neighbors/.

Repeated rows enter the tree once. Distances here are the kernel's sums (see _metrics.py), and all
matrices come from `Metric.encode`. An index is only read once built, so threads may share it.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Floats, Ids, Matrix, gather, joined, run, solo, take
from timedlearn._task import copies
from timedlearn.neighbors import _routes as routes
from timedlearn.neighbors._forms import Forms, forms_of
from timedlearn.neighbors._memory import mapped_empty
from timedlearn.neighbors._metrics import COSINE
from timedlearn.neighbors._native import _forest, _nearest, _radius, _search

MAX_ROWS = 2**31 - 2

_STALE = 1.1  # the growth in rows after which a route is chosen again
_THREAD_WORTH = 8e6  # features compared in the time it takes to wake a thread and wait for it
_BLOCK = 64  # TL_LANES
_SAMPLED_VALUES = 2**18  # from here, hashing every row takes a millisecond
_SAMPLE_STEP = 16

Places = NDArray[np.intp]


class Within(NamedTuple):
    """Query i has `counts[i]` entries from `starts[i]` on, nearest first.

    The first `total` entries are taken. Pairs that do not fit are only counted, up to the `limit`.
    """

    starts: NDArray[np.int64]
    counts: NDArray[np.int64]
    distances: Floats
    indices: Places
    total: int
    limit: int


class Index:
    """The rows of a matrix, ready for search.

    _routes.py chooses how to search them, unless an `earlier` index of nearly the same rows can
    lend its choice.
    """

    route: routes.Route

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
        #: `distinct` is the first copy of each row, and `ids` the same in the order of the leaves.
        self.first_copy, self.next_copy, self.distinct = _link_copies(rows, kernel)
        count = len(self.distinct)
        self.ids = joined(self.distinct)
        threads = threads if count * (rows.shape[1] + 8) * 40 > _THREAD_WORTH else 1
        self.forms = forms_of(rows, kernel, None, threads)
        if earlier and earlier.algorithm == algorithm and count <= _STALE * earlier.route.size:
            route = earlier.route
        else:
            route = routes.choose(self.forms, self.ids, kernel, algorithm, threads)
        if route.sketch:
            sketches = route.sketch.of(self.forms.estimated, threads)
            if sketches[:, -1].max() < np.inf:
                self.forms = self.forms._replace(walked=sketches)
            else:  # some row is too large for float32
                route = routes.choose(self.forms, self.ids, kernel, "brute", threads)
        self.tree, self.route = routes.build(
            self.forms, self.ids, kernel, route, algorithm == "auto", threads
        )
        #: The time of one query, roughly, in features compared.
        self.query_cost = float(self.route.query_cost or 1)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.rows, self.kernel, self.algorithm)

    def forms_of(self, queries: Matrix, threads: int) -> Forms:
        """Put queries into the forms that this index searches by."""
        if queries is self.rows:
            return self.forms
        return forms_of(queries, self.kernel, self.route.sketch, threads)

    def search(self, kernel: Any, queries: Forms, which: Ids, threads: int, *args: Any) -> None:
        """Run one of ext/neighbors/'s searches for the rows `which` of `queries`.

        Queries should come in leaf order (see `by_leaf`), so that each block walks one path.
        """
        if len(which) * self.query_cost < _THREAD_WORTH:
            threads = 1
        grain = _BLOCK * (1 + int(_THREAD_WORTH / 2 / _BLOCK / self.query_cost))
        # Equal shares, where a thread has so few that one more would keep the others waiting.
        shares = threads * -(-len(which) // (grain * threads))
        grain = grain if shares > 16 * threads else max(1, -(-len(which) // max(1, shares)))
        run(kernel, len(which), grain, threads, self.tree, queries, which, *args)

    def search_all(self, kernel: Any, queries: Matrix, threads: int, *args: Any) -> None:
        """Run a search for every one of the queries."""
        forms = self.forms_of(queries, threads)
        self.search(kernel, forms, self.by_leaf(forms, threads), threads, *args)

    def by_leaf(self, queries: Forms, threads: int) -> Ids:
        """Order the queries by the leaf that they fall in."""
        count = len(queries.walked)
        if queries is self.forms and count == len(self.ids):
            return self.ids
        if count <= 8 or self.tree.n_leaves == 1 or not self.route.prunes:
            return gather.count_up(count)
        homes = np.empty(count, np.int32)
        run(self.tree.locate, count, 4096, threads, queries.walked, homes)
        return self.tree.group(homes)

    @property
    def copies(self) -> Ids | None:
        """Each row's next copy, or None if no row is repeated."""
        return self.next_copy if len(self.ids) < len(self.rows) else None

    @cached_property
    def _copy_groups(self) -> tuple[Ids, Ids] | None:
        return None if self.copies is None else _radius.group_copies(self.distinct, self.next_copy)

    def spread(self, keys: Ids) -> tuple[Ids, Ids]:
        """Lay out one key per row for the searches that skip rows by key."""
        return self.tree.spread(solo(), keys)

    def nearest(self, queries: Matrix, k: int, threads: int) -> tuple[Floats, Ids]:
        """Return the distances and indices of each query's k nearest rows, nearest first."""
        found = empty_lists(len(queries), k, threads)
        self.search_all(_nearest.nearest, queries, threads, self.copies, *found)
        return found

    def nearest_others(self, k: int, threads: int, first: int = 0) -> tuple[Floats, Ids]:
        """Find the k nearest others of each row from `first` on. A row's copies count."""
        queries = self.rows[first:] if first else self.rows
        found = empty_lists(len(queries), k, threads)
        self.search_all(_nearest.nearest, queries, threads, self.copies, *found, first)
        return found

    def write_nearest(
        self, queries: Matrix | None, rooted: bool, threads: int, distances: Floats, indices: Places
    ) -> None:
        """Write what `nearest` finds, or `nearest_others` without queries; roots if `rooted`."""
        rows, first = (self.rows, 0) if queries is None else (queries, -1)
        self.search_all(
            _nearest.nearest, rows, threads, self.copies, distances, indices, first, rooted
        )

    def write_within(
        self, queries: Matrix | None, bound: float, rooted: bool, threads: int, into: Within
    ) -> int:
        """Find the rows at most `bound` from each query, or from each row but itself.

        Returns the count of pairs, with those from before.
        """
        rows, own = (self.rows, self.first_copy) if queries is None else (queries, None)
        found = _radius.Found(into, rooted, self._copy_groups, own)
        self.search_all(found.search, rows, threads, bound)
        return found.total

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
        self.index.search_all(_search.cheapest, queries, threads, *self._tables, *found)
        return found


def empty_lists(count: int, k: int, threads: int) -> tuple[Floats, Ids]:
    """Make room for the distances and indices of k rows for each of `count` queries."""
    return mapped_empty((count, k), float, threads), mapped_empty((count, k), np.int32, threads)


def _link_copies(rows: Matrix, kernel: int) -> tuple[Ids, Ids, Ids]:
    """Return each row's first copy and its next one, and the first copies.

    Only speed depends on finding them. So many rows count as distinct if a sample has no copies.
    """
    if rows.size >= _SAMPLED_VALUES and len(rows) >= _SAMPLE_STEP**3:
        sample = np.random.default_rng(0).integers(_SAMPLE_STEP, size=len(rows) // _SAMPLE_STEP)
        sample += np.arange(len(sample)) * _SAMPLE_STEP
        if len(_link_copies(take(rows, sample.astype(np.int32)), kernel)[2]) == len(sample):
            every = gather.count_up(len(rows))
            return every, np.empty(0, np.int32), every
    first_copy, next_copy, distinct = np.empty((3, len(rows)), np.int32)
    count = copies.link(solo(), rows, kernel == COSINE, first_copy, next_copy, distinct)
    return first_copy, next_copy, distinct[:count]


def _reopen(rows: Matrix, kernel: int, algorithm: str) -> Index:
    """Unpickle by building anew, so that no stored index ever reaches native code."""
    return Index(np.require(rows, requirements=["C", "A"]), kernel, algorithm)
