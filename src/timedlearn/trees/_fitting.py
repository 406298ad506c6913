"""A fit of either tree model, as the driver's learner.

The first step answers the class shares and reads no feature. Everything after it can be cancelled:
reading categories, choosing edges, binning and growing.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from timedlearn._runtime import Finished, Step, Timer
from timedlearn._table import ALL, Columns
from timedlearn.trees._frames import Categories, EncodedFrame
from timedlearn.trees._grower import Grower
from timedlearn.trees._model import TreeModel
from timedlearn.trees._order import SpreadOrder, spread_order
from timedlearn.trees._table import TreeTable, class_shares

#: A table with fewer rows is too small to spare any for early stopping.
FEW_ROWS = 200

_FRAME_CELLS_A_SECOND = 2e6  # of the time limit, that are read to find the categories
_MOST_FRAME_CELLS = 2**22
_MOST_MERGED_VALUES = 2**16
_LONGEST_STEP = 0.25  # seconds, and so the most work that a cancellation can lose


class Fitted(NamedTuple):
    """All that predicting needs."""

    trees: TreeModel
    categories: Categories


class TreeFit:
    """Grow trees on X, which is an array, a CSR matrix or `Columns`.

    ``make(table, order, seconds, earlier)`` returns the grower. A step is one round if
    `every_round`, and else adds about half to the rounds so far. If there is a `shelf`, the
    grower is left on it for the next fit, and one that is found there goes on.
    """

    def __init__(
        self,
        X: Any,
        labels: NDArray[np.int32],
        n_classes: int,
        weights: NDArray[np.float64] | None,
        *,
        seed: int,
        timer: Timer,
        make: Callable[[TreeTable, SpreadOrder, float | None, TreeModel | None], Grower],
        earlier: Fitted | None,
        every_round: bool,
        shelf: list[Grower] | None,
    ) -> None:
        self.X, self.labels, self.n_classes, self.weights = X, labels, n_classes, weights
        self.seed, self.timer, self.make, self.every_round = seed, timer, make, every_round
        self.earlier = earlier if earlier and earlier.trees.trees else None
        among = None if weights is None or weights.all() else np.flatnonzero(weights)
        self.order = spread_order(len(labels), seed, among)
        self.categories = self.earlier.categories if self.earlier else Categories({})
        self.grower: Grower | None = None
        self.n_shown = len(self.earlier.trees.trees) if self.earlier else 0  # trees, in a step
        self.shelf, self.has_answered = shelf, False

    def advance(self, seconds: float) -> Step | Finished:
        if not self.has_answered:
            self.has_answered = True
            shares = class_shares(self.labels, self.weights, self.n_classes, self.order)
            return Step(self.earlier or Fitted(TreeModel.of_shares(shares), self.categories), None)
        if self.grower is None:
            self.grower = self.shelf[0] if self.shelf else self._start()
            left = self._seconds()
            self.grower.seconds = left and left + self.grower.spent
            if self.shelf is not None and not self.grower.train.table.weights_are_counts:
                self.shelf[:] = [self.grower]
        grower = self.grower
        if grower.finished and grower.n_iter == self.n_shown:
            return Finished(grower.finished)
        rounds = 1 if self.every_round else max(2, grower.n_iter // 2)
        grower.work(min(_LONGEST_STEP, self.timer.remaining()), rounds)
        self.n_shown = grower.n_iter
        return Step(Fitted(grower.model(), self.categories), grower.record())

    def attributes(self, model: Fitted) -> Mapping[str, Any]:
        return {"_fitted": model, "n_iter_": len(model.trees.trees)}

    def _seconds(self) -> float | None:
        return None if self.timer.end == math.inf else max(1e-6, self.timer.remaining())

    def _start(self) -> Grower:
        X = self._encoded(self.X) if isinstance(self.X, Columns) else self.X
        labels, weights, order = self.labels, self.weights, self.order
        are_counts = len(order) < FEW_ROWS and len(order) * X.shape[1] <= _MOST_MERGED_VALUES
        if are_counts:
            X, labels, weights = _merged(X, labels, weights, order[:])
            order = spread_order(len(labels), self.seed)
        earlier = self.earlier.trees if self.earlier else None
        table = TreeTable(
            X,
            labels,
            self.n_classes,
            weights=weights,
            weights_are_counts=are_counts,
            n_categories=self.categories.counts(X.shape[1]),
            sample=order,
            seconds=self._seconds(),
            binning=earlier.binning if earlier else None,
        )
        return self.make(table, order, self._seconds(), earlier)

    def _encoded(self, columns: Columns) -> Any:
        """Return a small frame as an array, and a large one as an `EncodedFrame`."""
        cells = min(_MOST_FRAME_CELLS, _FRAME_CELLS_A_SECOND * (self._seconds() or math.inf))
        n_sampled = max(256, int(cells) // columns.n_columns)
        is_small, codes = columns.n_rows <= 2 * n_sampled, None
        if not self.earlier and is_small and len(self.order) == columns.n_rows:
            self.categories, codes = Categories.learn(columns, ALL)
        elif not self.earlier:
            self.categories, _ = Categories.learn(columns, self.order[:n_sampled])
        if is_small:
            return self.categories.encode(columns, ALL, codes)
        return EncodedFrame(columns, self.categories)


def _merged(
    X: Any, labels: NDArray[np.int32], weights: NDArray[np.float64] | None, rows: NDArray[np.int64]
) -> tuple[NDArray[np.float64], NDArray[np.int32], NDArray[np.float64]]:
    """Return each distinct labelled row once, in a fixed order, with its weight as a count.

    On a small table, a weight of 2 and a repeated row thus give the very same model.
    """
    values = X[rows].toarray() if sparse.issparse(X) else X[rows]
    both = np.ascontiguousarray(np.column_stack([values, labels[rows]]), np.float64)
    keys = both.view(f"V{both[0].nbytes}")[:, 0]
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    counts = np.ones(len(rows)) if weights is None else weights[rows]
    if (counts != np.floor(counts)).any() or counts.max() > FEW_ROWS:
        counts = counts / counts.mean()
    return both[firsts, :-1], labels[rows[firsts]], np.bincount(groups, counts).astype(float)
