"""The rows that judge boosting's rounds: the user's own, or those most like the rows to come.

Random rows are drawn lazily, so that costs nothing on a long table. Groups, time order and
oversampled copies, if a look at a sample finds them, take the full splitter.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from timedlearn._checks import check_labels
from timedlearn._table import Cells, Encoding, Schema
from timedlearn._task import (
    Shuffle,
    Split,
    Target,
    choose_splitter,
    hold_out,
    shuffled,
    stale_columns,
)
from timedlearn.trees._features import lazy_features
from timedlearn.trees._table import BinnedRows, Rows, TreeTable, weight_scale

#: A table with fewer rows is too small to spare any for early stopping.
FEW_ROWS = 200

_HELD_SHARE, _LEAST_HELD, _MOST_HELD = 0.1, 128, 10_000
_MOST_REFITTED = 50_000  # rows; with more, learning the held-out ones is not worth a second fit
_LEAST_SPLIT = 4096  # rows, however short the time


class Division(NamedTuple):
    """Labelled rows, and which of them to learn from, to judge by, and finally to learn from."""

    X: Any
    labels: NDArray[np.int32]
    weights: NDArray[np.float64] | None
    train: Rows | Shuffle
    held: Rows
    refit: Rows | Shuffle | None = None
    must_refit: bool = False  # and so keep time for that; else it is done only after converging
    unused: tuple[int, ...] = ()  # columns that would mislead on the rows to come
    is_partial: bool = False
    weights_are_counts: bool = False

    @classmethod
    def whole(cls, X: Any, labels: NDArray[np.int32], weights: Any, seed: int) -> Self:
        order = shuffled(len(labels), seed, weights)
        return cls(X, labels, weights, order, order[:0])


class Validation(NamedTuple):
    """The user's X_val and y_val."""

    cells: Cells
    labels: NDArray[np.int32]
    weights: NDArray[np.float64] | None

    @classmethod
    def of(cls, X: Any, y: Any, schema: Schema, target: Target) -> Self:
        if X is None or y is None:
            raise ValueError("X_val and y_val go together: pass both, or neither.")
        try:
            cells = schema.match(X)
            classes, codes = check_labels(y, cells.shape[0])
        except ValueError as error:
            raise ValueError(f"X_val and y_val cannot be used. {error}") from None
        place = {label: number for number, label in enumerate(target.classes.tolist())}
        if strangers := [label for label in classes.tolist() if label not in place]:
            raise ValueError(f"y_val has the label {strangers[0]!r}, which y lacks.")
        labels = np.array([place[label] for label in classes.tolist()], np.int32)[codes]
        factors = target.class_factors
        return cls(cells, labels, None if (factors == 1).all() else factors[labels])


class Judging(NamedTuple):
    """How a fit's rounds are judged: by `given` rows, by `cv` "auto" or "random", or not at all."""

    cv: str | None = None
    given: Validation | None = None

    @property
    def n_given(self) -> int:
        return len(self.given.labels) if self.given else 0

    def given_rows(
        self, table: TreeTable, schema: Schema, calendar: Encoding | None, most: float
    ) -> BinnedRows | None:
        """Return the user's rows, or a sample of `most`, to be binned as the table's are."""
        if not self.given:
            return None
        cells, labels, weights = self.given
        X = lazy_features(cells, schema, calendar)
        own = TreeTable(X, labels, table.n_classes, weights=weights, binning=table.binning)
        return own.rows(shuffled(len(labels), 0)[: int(np.clip(most, _LEAST_HELD, 2**40))])

    def divide(
        self,
        cells: Cells,
        schema: Schema,
        X: Any,
        target: Target,
        order: Shuffle,
        most_rows: float,
        most_held: float,
        seed: int,
    ) -> Division:
        """Divide the rows of X, which are the features of the `cells`."""
        labels, weights = target.labels, target.weights
        if self.given or not self.cv or len(order) < FEW_ROWS or target.n_classes == 1:
            return Division(X, labels, weights, order, order[:0])
        size = min(int(_HELD_SHARE * len(order)), _MOST_HELD)
        n_read = int(min(size, max(_LEAST_HELD, most_held)))
        most_rows = int(min(len(order), max(_LEAST_SPLIT, most_rows)))
        splitter = choose_splitter(self.cv, cells, schema, target, None, most_rows)
        if splitter.kind != "random" or splitter.is_oversampled(X if hasattr(X, "dtype") else None):
            split = splitter.split(most_rows, n_read, False, seed)
            if split.n_folds and len(split.rows) >= FEW_ROWS:  # once any copies are merged
                division = _of_split(X, split, schema, splitter.unused)
                return division._replace(is_partial=most_rows < len(order))

        held, rest = hold_out(labels, order, size)
        if weights is not None:  # one very heavy row would be the only judge, and never be learned
            unit, outlying = weight_scale(weights[order[: 2**14]])
            is_heavy = weights[held] > 2 * unit * outlying
            held, rest = held[~is_heavy], rest.after(0, np.append(rest.front, held[is_heavy]))
        refit = order if self.cv == "auto" and len(order) <= _MOST_REFITTED else None
        return Division(X, labels, weights, rest, held[:n_read], refit)


class _Selection(NamedTuple):
    """Some rows of a matrix, which are read when they are asked for."""

    X: Any
    rows: Rows

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.X.shape[1]

    def __getitem__(self, places: Any) -> Any:
        return self.X[self.rows[places]]


def _of_split(X: Any, split: Split, schema: Schema, unused: tuple[int, ...]) -> Division:
    fold = split.folds()[0]
    weights = np.zeros(X.shape[0])
    weights[split.rows] = split.true_weights()
    labels = np.zeros(X.shape[0], np.int32)
    labels[split.rows] = split.labels
    if not sparse.issparse(X):
        values: Any = _Selection(X, split.rows)
        is_stale = stale_columns(values, schema.n_categories, split)
        unused = (*unused, *np.flatnonzero(is_stale & ~is_stale.all()).tolist())
    refit = split.refit
    if refit is None and split.n_folds > 1:  # a few groups, of which one fold is too much to spare
        refit = np.concatenate([fold.train, fold.held])
    train, held = split.rows[fold.train], split.rows[fold.held]
    refit = None if refit is None else split.rows[refit]
    return Division(X, labels, weights, train, held, refit, refit is not None, unused)
