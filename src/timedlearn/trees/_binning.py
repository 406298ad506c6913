"""How features become columns of bytes. No label is read, so folds may share a binning.

A number gets up to 255 bins of about equal counts in a sample, and bin 0 for gaps. Values that
lie far from the rest are kept apart, however few. A category gets a bin of its own, and a feature
with thousands of them several columns. Features that are seldom set together share a column.
ext/trees/format.h and trees.h give the layout.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from timedlearn._checks import check_stored
from timedlearn._runtime import checkpoint, threads
from timedlearn.trees._native import _edges, _trees

BINS = 256
MOST_CATEGORIES = 32 * (BINS - 1)

# With more mostly-zero features than this, as in word counts, bundles may clash, so that about
# twice this many hold them all.
_CROWD = 256
_HARMLESS_SHARE = 0.02  # of the rows, in which any other bundle may be set without being exclusive
_MOST_UNSEEN = 2048  # features that are constant in the sample and still kept


class Binning:
    """For each feature, a run of `edges` and of `slots` between two `starts`. It is immutable."""

    def __init__(
        self,
        starts: NDArray[np.int64],
        edges: NDArray[np.float64],
        slots: NDArray[np.int32],
        is_category: NDArray[np.bool_],
    ) -> None:
        self.starts, self.edges, self.slots, self.is_category = starts, edges, slots, is_category
        self.n_columns = int(slots.max(initial=0)) // BINS + 1
        self.native = _trees.Binner(starts, edges, slots, is_category.view("B"), self.n_columns)

    def __reduce__(self) -> tuple[Any, ...]:
        return Binning, (self.starts, self.edges, self.slots, self.is_category)

    @classmethod
    def empty(cls) -> Self:
        """Make the binning of a model that has no trees."""
        return cls(np.zeros(1, np.int64), np.zeros(0), np.zeros(0, np.int32), np.zeros(0, bool))

    def spaced(self, spacing: int, n_features: int) -> "Binning":
        """Make these features one in every `spacing` of a wider table, whose others are unused."""
        if spacing == 1:
            return self
        is_category = np.zeros(n_features, bool)
        is_category[::spacing] = self.is_category
        starts = self.starts[-(-np.arange(n_features + 1) // spacing)]
        return Binning(starts, self.edges, self.slots, is_category)

    def writers(self, is_tested: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Mark the features that write to some columns."""
        sizes = np.diff(self.starts)
        features = np.repeat(np.arange(len(sizes)), sizes)
        return np.bincount(features, is_tested[self.slots // BINS], len(sizes)) > 0

    def without(self, features: Any) -> tuple["Binning", NDArray[np.intp]]:
        """Forget some features, and the columns that they leave empty; renumber the others."""
        sizes, columns = np.diff(self.starts), self.slots // BINS
        is_used = np.ones(len(sizes), bool)
        is_used[np.asarray(features, np.intp)] = False
        kept = np.repeat(is_used, sizes)
        is_left = np.bincount(columns[kept], minlength=self.n_columns) > 0
        numbers = np.where(is_left, np.cumsum(is_left) - 1, 0)
        slots = (numbers[columns[kept]] * BINS + self.slots[kept] % BINS).astype(np.int32)
        starts = np.concatenate([[0], np.cumsum(sizes * is_used)])
        return Binning(starts, self.edges[kept], slots, self.is_category & is_used), numbers

    def owners(self) -> NDArray[np.intp]:
        """Return the feature that writes each bin of each column."""
        features = np.repeat(np.arange(len(self.is_category)), np.diff(self.starts))
        owners = np.zeros((self.n_columns, BINS), np.intp)
        owners[self.slots // BINS, 0] = features
        owners[:] = owners[:, :1]
        owners.flat[self.slots] = features
        return owners

    def export(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("starts", "edges", "slots", "is_category")}

    @classmethod
    def restore(cls, state: dict[str, Any], n_features: int) -> Self:
        """Rebuild what `export` gave, once sure that no value can be binned out of bounds."""
        is_category = check_stored(state, "is_category", "b", (n_features,))
        edges = check_stored(state, "edges", "f", (None,))
        slots = check_stored(state, "slots", "i", edges.shape, 0, BINS * max(1, len(edges)) - 1)
        starts = check_stored(state, "starts", "i", (n_features + 1,), 0, len(edges))
        starts = starts.astype(np.int64)
        sizes = np.diff(starts)
        is_number = (sizes > 0) & ~is_category
        ends = starts[1:][is_number]
        if (
            (starts[0], starts[-1]) != (0, len(edges))
            or (sizes < 0).any()
            or (sizes == 1).any()
            or (sizes[is_number] > BINS).any()
            or (edges[np.concatenate([ends - 1, ends - 2])] != np.inf).any()
        ):
            raise ValueError("The stored bin edges are not valid.")
        return cls(starts, edges.astype(np.float64), slots.astype(np.int32), is_category != 0)


class _Sample(NamedTuple):
    """Rows, feature by feature, as ext/trees/edges.pyx takes them."""

    values: NDArray[Any]
    ordered: NDArray[Any]
    rows: NDArray[np.int32] | None
    starts: NDArray[np.int64]
    n_rows: int
    n_set: NDArray[np.int64]  # of each feature's values that are not zero


def plan(
    rows: Any, n_categories: NDArray[np.int64], is_alone: NDArray[np.bool_], *, is_whole: bool
) -> Binning:
    """Choose a binning from some `rows` of a table, dense or CSR; `is_whole` if they are all.

    A feature that `is_alone` shares its column with no other.
    """
    sample = _sparse_sample(rows) if sparse.issparse(rows) else _dense_sample(rows)
    is_category = n_categories > 0
    is_rare = ~is_category & (sample.n_set <= sample.n_rows // 8)
    is_crowded = np.count_nonzero(is_rare & (sample.n_set > 0)) > _CROWD
    least_rows = (~is_category).astype(np.int64)
    if is_crowded:
        least_rows[is_rare] = np.maximum(min(32, sample.n_rows // 2), sample.n_set[is_rare] // 16)
        least_rows[is_rare & (sample.n_set < 2)] = 0
    elif np.count_nonzero(sample.n_set == 0) > _MOST_UNSEEN:
        least_rows[sample.n_set == 0] = 0

    edges, facts, usual = _edges.find_edges(
        threads.solo(), sample.ordered, sample.starts, sample.n_rows, least_rows, is_whole
    )
    n_edges, n_values, has_gaps, usual_rank, commonest_rank = facts
    is_number = (least_rows > 0) & (n_values + has_gaps > int(is_whole))
    edges = edges[np.repeat(is_number, n_edges)]
    may_bundle = (
        is_number & ~is_alone & (has_gaps == 0) & ((n_values <= 2) | (is_rare & is_crowded))
    )
    n_unusual = sample.n_set if is_crowded else _count_unusual(sample, may_bundle, usual)
    bundle, first_bin = _bundles(sample, np.flatnonzero(may_bundle), n_unusual, usual, n_edges)

    # Bundles take the first columns, and the other features follow in their own order.
    n_codes = np.minimum(n_categories, MOST_CATEGORIES)
    widths = -(-n_codes // (BINS - 1)) + (is_number & (bundle < 0))
    column = np.where(bundle < 0, bundle.max() + 1 + np.cumsum(widths) - widths, bundle)
    sizes = is_number * (n_edges + 2) + is_category * (n_codes + 1)
    starts = np.concatenate([[0], np.cumsum(sizes)])

    checkpoint()
    feature = np.repeat(np.arange(len(sizes)), sizes)
    rank = np.arange(starts[-1]) - starts[feature]
    is_gap = rank == sizes[feature] - 1
    bins = np.where(is_gap, 0, 1 + rank + rank // (BINS - 1))
    if (shared := np.flatnonzero(bundle[feature] >= 0)).size:
        own = feature[shared]
        ranks = np.where(is_gap[shared], commonest_rank[own], rank[shared])
        above = ranks - usual_rank[own]
        in_runs = first_bin[own] + np.where(above < 0, ranks, n_edges[own] - above)
        bins[shared] = np.where(above == 0, 0, in_runs)
    checkpoint()
    all_edges = np.full(starts[-1], np.inf)
    all_edges[is_number[feature] & (rank < n_edges[feature])] = edges
    return Binning(starts, all_edges, (column[feature] * BINS + bins).astype(np.int32), is_category)


def _dense_sample(rows: NDArray[Any]) -> _Sample:
    values = np.ascontiguousarray(rows.T, np.float32 if rows.dtype.char in "fB?" else np.float64)
    starts = np.arange(len(values) + 1, dtype=np.int64) * len(rows)
    n_set = (values != 0).sum(axis=1, dtype=np.int32).astype(np.int64)
    return _Sample(values.ravel(), np.sort(values).ravel(), None, starts, len(rows), n_set)


def _sparse_sample(rows: Any) -> _Sample:
    columns = rows.astype(np.float64).tocsc()
    columns.sum_duplicates()
    columns.eliminate_zeros()
    starts = columns.indptr.astype(np.int64)
    ordered = columns.data.copy()
    _edges.sort_runs(threads.solo(), ordered, starts)
    indices = columns.indices.astype(np.int32, copy=False)
    return _Sample(columns.data, ordered, indices, starts, rows.shape[0], np.diff(starts))


def _count_unusual(
    sample: _Sample, features: NDArray[np.bool_], usual: NDArray[np.float64]
) -> NDArray[np.int64]:
    counts = sample.n_set.copy()
    for j in np.flatnonzero(features & (usual != 0)):
        counts[j] = np.count_nonzero(
            sample.values[sample.starts[j] : sample.starts[j + 1]] != usual[j]
        )
    return counts


def _bundles(
    sample: _Sample,
    features: NDArray[np.intp],
    n_unusual: NDArray[np.int64],
    usual: NDArray[np.float64],
    n_edges: NDArray[np.int64],
) -> NDArray[np.int64]:
    """Return each feature's bundle, or -1 if it has a column to itself, and its first bin there."""
    places = np.full((2, len(usual)), -1, np.int64)
    if len(features) < 2:
        return places
    features = features[np.argsort(-n_unusual[features], kind="stable")].astype(np.int64)
    counts = n_unusual[features]
    crowd = counts[counts <= sample.n_rows // 8].sum() / (2 * _CROWD)
    harmless = int(min(max(_HARMLESS_SHARE * sample.n_rows, crowd), sample.n_rows / 4))
    bundle, first_bin = _edges.find_bundles(
        threads.solo(),
        *(sample.values, sample.rows, sample.starts, sample.n_rows),
        *(features, usual, n_edges, harmless),
    )
    is_shared = np.bincount(bundle) > 1
    places[0, features] = np.where(is_shared, np.cumsum(is_shared) - 1, -1)[bundle]
    places[1, features] = first_bin
    return places
