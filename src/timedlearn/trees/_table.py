"""A table that is binned only as far as a learner reads it.

Nothing here passes over all of X. Edges come from a sample, and each list of rows is binned from
its front, once, however many learners share it.
"""

import math
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from timedlearn._runtime import Cost
from timedlearn._runtime import threads as team
from timedlearn._task import Shuffle, class_shares, shuffled
from timedlearn.trees._binning import BINS, Binning, plan
from timedlearn.trees._native._trees import BLOCK, gather

Rows = NDArray[np.int64]

#: Values that are copied in one step, where X cannot be read in place.
COPIED_VALUES = 2**18

# A first piece of work, which is measured to size the rest under a time limit.
_FIRST_VALUES, _FIRST_ROWS = 2**15, 2048

_EDGES_SHARE = 1 / 20  # of a time limit
_MOST_SAMPLED_VALUES = 2**21
_LEAST_SAMPLED_ROWS = 64
_WIDE = 256  # features
_PRIOR_ROWS = 2**14
_MOST_PRIOR_WEIGHT = 100  # times the outlying one, or all other rows would start out hopeless
_HEAVIEST = 1e6  # times the usual weight; more changes no tree, and could overflow float32


def is_readable(X: Any) -> bool:
    """Tell whether the kernels can read X where it lies."""
    is_array = isinstance(X, np.ndarray)
    return is_array and X.dtype.char in "fdB?" and X.dtype.isnative and X.flags.aligned


def readable(X: Any) -> Any:
    """Return an array or a CSR matrix as the kernels read it."""
    if not sparse.issparse(X):
        return X if is_readable(X) else np.array(X, np.float64)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    parts = (X.data, np.float64), (X.indices, np.int32), (X.indptr, np.int64)
    return tuple(np.ascontiguousarray(part, dtype) for part, dtype in parts)


def values_per_row(X: Any) -> int:
    """Count the values that reading a row costs."""
    return 1 + 4 * X.nnz // max(1, X.shape[0]) if sparse.issparse(X) else X.shape[1]


def first_rows(X: Any, more_values: float = 0) -> int:
    """Count the rows of a small first piece."""
    return max(
        _LEAST_SAMPLED_ROWS,
        min(_FIRST_ROWS, int(_FIRST_VALUES / (values_per_row(X) + more_values))),
    )


class TreeTable:
    """Labelled rows and their binning.

    Parameters
    ----------
    X : 2-D array, CSR matrix, or an object with `shape` that gives one for an array of rows
    labels : array of int
        Each row's class, below `n_classes`.
    weights : array or None
        Unless `weights_are_counts`, they are scaled to a mean of 1, in which the heaviest
        hundredth count only as `outlying_weight`: else one row could make all others weightless.
    n_categories : array of int or None
        For each feature, 0 if it is a number, or else how many codes it has.
    monotonic : array of int or None
        For each feature, the sign that boosting's slope must have, or 0. For two classes.
    unused : sequence of int
        Features to leave out.
    sample : shuffled row numbers or None
        The edges come from the first of these.
    seconds : float or None
        The time limit, if there is one. A short one makes the sample smaller, and leaves out
        some of thousands of features.
    binning : Binning or None
        An earlier model's, to go on with.
    """

    def __init__(
        self,
        X: Any,
        labels: NDArray[np.integer[Any]],
        n_classes: int,
        *,
        weights: NDArray[Any] | None = None,
        weights_are_counts: bool = False,
        n_categories: Any = None,
        monotonic: NDArray[Any] | None = None,
        unused: Sequence[int] = (),
        sample: Rows | Shuffle | None = None,
        seconds: float | None = None,
        binning: Binning | None = None,
    ) -> None:
        self.X, self.labels, self.n_classes = X, labels, n_classes
        self.weights, self.weights_are_counts = weights, weights_are_counts
        self.monotonic, self.weight_unit, self.outlying_weight = monotonic, 1.0, math.inf
        order = shuffled(X.shape[0], 0) if sample is None else sample
        if weights is not None and not weights_are_counts:
            self.weight_unit, self.outlying_weight = weight_scale(weights[order[:_PRIOR_ROWS]])
        counts = np.zeros(X.shape[1], np.int64) if n_categories is None else n_categories
        self.binning, spacing = (
            (binning, 1) if binning else self._planned(order, np.asarray(counts, np.int64), seconds)
        )
        #: Whether features were left out for want of time.
        self.is_partial = spacing > 1
        if len(unused):
            self.binning = self.binning.without(unused)[0]

    def slopes(self) -> NDArray[np.int8] | None:
        """Return `monotonic` for the binned columns."""
        if self.monotonic is None:
            return None
        binning = self.binning
        features = np.flatnonzero(self.monotonic * np.diff(binning.starts))
        slopes = np.zeros(binning.n_columns, np.int8)
        slopes[binning.slots[binning.starts[features]] // BINS] = self.monotonic[features]
        return slopes

    def _planned(
        self, order: Rows | Shuffle, n_categories: NDArray[np.int64], seconds: float | None
    ) -> tuple[Binning, int]:
        X, cost = self.X, Cost()
        is_alone = np.zeros(X.shape[1], bool) if self.monotonic is None else self.monotonic != 0

        def planned(n_rows: int, spacing: int) -> tuple[Binning, int]:
            with cost.measuring(n_rows * values_per_row(X) / spacing):
                rows = X[order[:n_rows]] if spacing == 1 else X[order[:n_rows]][:, ::spacing]
                kinds = (n_categories[::spacing], is_alone[::spacing])
                binning = plan(rows, *kinds, is_whole=n_rows == len(order))
            return binning.spaced(spacing, X.shape[1]), spacing

        best = _sample_shape(X, len(order), math.inf)
        first = (min(best[0], first_rows(X)), _sample_shape(X, len(order), _FIRST_VALUES)[1])
        if seconds is None or (best[0] <= 3 * first[0] and first[1] == 1):
            return planned(*best)
        rough = planned(*first)
        n_rows, spacing = _sample_shape(X, len(order), cost.within(_EDGES_SHARE * seconds, 2**31))
        return planned(n_rows, spacing) if n_rows > 2 * first[0] or spacing < first[1] else rough

    def rows(self, order: Rows | Shuffle) -> "BinnedRows":
        """Return some rows, which should be shuffled if a learner is to start on the first."""
        return BinnedRows(self, order)


class BinnedRows:
    """Rows of a table, of which the first `n_binned` are in `bins`, `labels` and `weights`."""

    def __init__(self, table: TreeTable, order: Rows | Shuffle) -> None:
        self.table, self.order, self.n_binned = table, order, 0
        # An odd width keeps the blocks of one column from falling on the same lines of the cache.
        self.bins = np.empty(
            (-(-len(order) // BLOCK), table.binning.n_columns | 1, BLOCK), np.uint8
        )
        self.labels = np.empty(len(order), np.int32)
        self.weights = None if table.weights is None else np.empty(len(order), np.float32)
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self.order)

    def class_shares(self) -> NDArray[np.float64]:
        """Estimate each class's share from the first rows. None is 0: the others may have it."""
        table, rows = self.table, self.order[:_PRIOR_ROWS]
        most = _MOST_PRIOR_WEIGHT * table.outlying_weight * table.weight_unit
        weights = None if table.weights is None else np.minimum(table.weights[rows], most)
        shares = class_shares(table.labels[rows], weights, table.n_classes)
        shares[shares == 0] = 1 / (4 * len(rows) + 4)
        return shares / shares.sum()

    def ensure(self, count: float, threads: int) -> int:
        """Bin the first `count` rows or so, and return how many: whole blocks, or else all."""
        count = (
            len(self) if count >= len(self) else min(len(self), max(1, int(count) // BLOCK) * BLOCK)
        )
        table = self.table
        with self._lock:
            for start, stop in self._steps(count):
                rows = np.ascontiguousarray(self.order[start:stop], np.int64)
                self._fill(self.bins[start // BLOCK : -(-stop // BLOCK)], rows, start, threads)
                self.labels[start:stop] = table.labels[rows]
                if self.weights is not None and table.weights is not None:
                    most = _HEAVIEST * table.weight_unit
                    self.weights[start:stop] = table.weights[rows].clip(0, most) / table.weight_unit
                self.n_binned = stop
        return count

    def subset(self, places: Rows) -> "BinnedRows":
        """Return some of these rows, whose bins are copied: so folds read each row only once."""
        return _Subset(self, np.ascontiguousarray(places, np.int64))

    def _fill(self, blocks: NDArray[np.uint8], rows: Rows, start: int, threads: int) -> None:
        X, kernel = self.table.X, self.table.binning.native.bin
        source = (X, rows) if is_readable(X) else (readable(X[rows]), None)
        grain = max(1, 2**15 // (BLOCK * values_per_row(X)))
        team.run(kernel, len(blocks), grain, threads, *source, len(rows), blocks)

    def _steps(self, count: int) -> Iterator[tuple[int, int]]:
        X = self.table.X
        size = 2**16 if is_readable(X) else min(2**16, COPIED_VALUES // values_per_row(X))
        size = max(1, size // BLOCK) * BLOCK
        for start in range(self.n_binned, count, size):
            yield start, min(start + size, count)


class _Subset(BinnedRows):
    def __init__(self, whole: BinnedRows, places: Rows) -> None:
        super().__init__(whole.table, whole.order[:][places])
        self._whole, self._places = whole, places

    def _fill(self, blocks: NDArray[np.uint8], rows: Rows, start: int, threads: int) -> None:
        places = self._places[start : start + len(rows)]
        self._whole.ensure(places.max() + BLOCK, threads)
        shape = (self.table.binning.n_columns, 1 + 2**17 // len(rows))
        team.run(gather, *shape, threads, self._whole.bins, places, blocks)


def weight_scale(weights: NDArray[Any]) -> tuple[float, float]:
    """Return the usual weight of a sample, and in that unit the most that is not outlying."""
    weights = np.sort(weights[weights > 0]) if weights.any() else np.ones(1)
    most = weights[(len(weights) - 1) * 99 // 100]
    usual = float(np.mean(np.minimum(weights, most) / most))
    return usual * most, 1 / usual


def _sample_shape(X: Any, n_rows: int, values: float) -> tuple[int, int]:
    """Count the rows that edges come from, and say which features are used: one in how many."""
    width = values_per_row(X)
    if sparse.issparse(X) and X.shape[1] > _WIDE:  # rare features show only in many rows
        affordable = min(4 * _MOST_SAMPLED_VALUES, 4 * values) / width
        return min(n_rows, max(_LEAST_SAMPLED_ROWS, int(affordable))), 1
    least = min(n_rows, _LEAST_SAMPLED_ROWS)
    affordable = max(least, int(min(_MOST_SAMPLED_VALUES, values)) // width)
    spacing = max(1, int(width * least / max(values, _WIDE * least)))
    wanted = max(2048, min(n_rows // 4, 6144), min(n_rows // 16, 2**14))  # more gained nothing
    return min(n_rows, affordable, wanted), spacing
