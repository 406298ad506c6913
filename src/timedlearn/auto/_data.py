"""The rows that the candidates share, and the views of them that each kind of model takes.

Only as many rows are encoded as the time can use, and each view is made when first asked for, a
piece at a time under the deadline.
"""

import math
import threading
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from timedlearn._runtime import checkpoint
from timedlearn._table import (
    IGNORED,
    MOST_SPARSE_COLUMNS,
    NUMBER,
    Columns,
    Features,
    Reading,
    Sample,
    Scaler,
    find_giveaways,
    read_kinds,
)
from timedlearn.auto._copies import merge_copies
from timedlearn.auto._screening import SCREENING_ROWS, screen
from timedlearn.auto._split import Labelled, Split, split_rows, widened
from timedlearn.trees import BinnedRows, TreeTable

# A row costs its cells, and as much again as `_ROW_COST` cells and one for each class.
_CELLS_PER_SECOND = 2e7
_ROW_COST = 10
_LEAST_ROWS = 100
_FOLDS_SHARE = 1 / 100  # folds are for tables within this share of the rows that the time allows
_MOST_ROWS_IN_FOLDS = 30_000
_HELD_ANSWERS_PER_SECOND = 5e5  # held-out rows times classes
_COLUMNS_PER_SECOND, _NEVER_SCREENED = {"features": 600, "scaled": 1500}, 256
_PIECE_CELLS = 2**17
_MOST_EXAMPLES = 2000


@dataclass(frozen=True)
class Plan:
    """How the table is read and split. It outlives the fit, for `warm_start`."""

    features: Features
    split: Split
    row_cost: float
    #: The features that were learned from labels, and their out-of-fold values for the first rows.
    learned: tuple[NDArray[Any], NDArray[Any]]
    giveaways: list[int]
    scaler: Scaler | None = None

    def rows_within(self, seconds: float) -> int:
        return _rows_within(seconds, self.row_cost)


class TreeRows(NamedTuple):
    """One fold's binned rows, and the features that they hold, or None for all."""

    train: BinnedRows
    held: BinnedRows
    columns: NDArray[Any] | None


class Data:
    """The features of a plan's rows, in their working order."""

    def __init__(self, plan: Plan, values: NDArray[Any], seconds: float) -> None:
        self.plan, self.split, self.values, self.seconds = plan, plan.split, values, seconds
        self.n_classes = len(self.split.prior)
        self.shares = self.split.learned_shares()
        self._scaler = plan.scaler
        self._screened: dict[str, list[Any]] = {}
        self._lock = threading.RLock()
        self._scaled, self._n_scaled = np.empty((0, 0), np.float32), 0

    @classmethod
    def prepare(
        cls, X: Any, table: Labelled, given: dict[int, str], seconds: float, seed: int
    ) -> "Data":
        """Type the columns, then choose, split and encode the rows that `seconds` can use."""
        readings, cell_cost = _read(X, given)
        row_cost = cell_cost + _ROW_COST + table.n_classes
        most, rows = _rows_within(seconds, row_cost), None
        most_in_folds = min(max(most * _FOLDS_SHARE, _LEAST_ROWS * 3), most, _MOST_ROWS_IN_FOLDS)
        if X.shape[0] <= most_in_folds and not sparse.issparse(X):
            table, rows = merge_copies(X, readings, table)
        elif X.shape[0] <= most_in_folds and X.shape[1] <= MOST_SPARSE_COLUMNS:
            table, rows = merge_copies(X.toarray(), readings, table)
        most_held = max(_LEAST_ROWS, seconds * _HELD_ANSWERS_PER_SECOND / table.n_classes)
        use_folds = X.shape[0] <= min(most_in_folds, most_held)
        split, inner_folds = split_rows(table, rows, most, most_held, use_folds, seed)
        features, values = Features.fit(X, readings, Sample(split.rows, split.labels, inner_folds))
        learned = features.learned()
        giveaways = features.sources[find_giveaways(values, split.labels)]
        suspects = sorted(set(giveaways.tolist()) - {-1})
        return cls(
            Plan(features, split, row_cost, (learned, values[:, learned]), suspects),
            values,
            seconds,
        )

    @classmethod
    def resume(cls, X: Any, table: Labelled, plan: Plan, seconds: float, seed: int) -> "Data":
        """Encode an earlier fit's rows again, with more if `seconds` can use many more."""
        if wants_more_rows(plan, X.shape[0], seconds):
            plan = replace(plan, split=widened(plan.split, table, plan.rows_within(seconds), seed))
        values = plan.features.transform(X, plan.split.rows)
        learned, out_of_fold = plan.learned
        values[: len(out_of_fold), learned] = out_of_fold
        return cls(plan, values, seconds)

    def obstacle(self) -> str:
        """Name what makes learning impossible, if anything does."""
        if np.count_nonzero(self.split.prior) < 2:
            return "all rows are of one class"
        if set(self.plan.features.kinds) == {"ignored"}:
            return "every column is empty, constant or an identifier"
        can_judge = self.split.n_folds and np.count_nonzero(self.shares) > 1
        return "" if can_judge else "there are too few rows, or groups, to hold any out"

    @cached_property
    def examples(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """Some held-out rows for the report: their features, folds and places."""
        most = max(_LEAST_ROWS, min(_MOST_EXAMPLES, _PIECE_CELLS // self.values.shape[1]))
        places = np.arange(0, self.split.n_held, -(-self.split.n_held // most))
        return self.values[places], np.searchsorted(self.split.bounds, places, "right") - 1, places

    def view(self, name: str, stop: int) -> NDArray[Any]:
        """Return at least the first `stop` rows, in the view that a `Model` names."""
        if name == "features":
            return self.values
        return self.scaled(stop)[:, : self.scaler.plain_width if name == "scaled" else None]

    def screened(self, view: str) -> list[Any]:
        """For each fold, the columns of a view that there is time for; None for all of them."""
        split, n_categories = self.split, self.plan.features.n_categories
        if view not in self._screened:
            is_category = (
                n_categories > 0 if view == "features" else np.zeros(self.scaler.plain_width, bool)
            )
            most = math.ceil(
                np.clip(self.seconds * _COLUMNS_PER_SECOND[view] / split.n_folds, 64, 8000)
            )
            if len(is_category) <= max(2 * most, _NEVER_SCREENED):
                return [None] * split.n_folds
            rows = self.view(view, split.n_held + SCREENING_ROWS)
            self._screened[view] = screen(rows, is_category, split, most)
        return self._screened[view]

    @cached_property
    def tree_rows(self) -> list[TreeRows]:
        """Each fold's rows as trees take them. Unless they are screened, the folds share bins."""
        split, n_categories = self.split, self.plan.features.n_categories

        def table_of(columns: NDArray[Any] | None) -> TreeTable:
            checkpoint()
            return TreeTable(
                self.values if columns is None else self.values.take(columns, axis=1),
                split.labels,
                self.n_classes,
                weights=split.weights,
                n_categories=n_categories if columns is None else n_categories[columns],
                seconds=None if self.seconds == math.inf else self.seconds,
            )

        kept = self.screened("features")
        tables = [table_of(None)] * split.n_folds if kept[0] is None else map(table_of, kept)
        places = np.arange(split.n_held)
        return [
            TreeRows(
                table.rows(split.train(fold)), table.rows(places[split.held(fold)]), kept[fold]
            )
            for fold, table in enumerate(tables)
        ]

    @property
    def scaler(self) -> Scaler:
        with self._lock:
            if self._scaler is None:
                self._scaler = Scaler.fit(self.values, self.plan.features.n_categories)
                self.plan = replace(self.plan, scaler=self._scaler)
            return self._scaler

    def scaled(self, stop: int) -> NDArray[np.float32]:
        """Return the scaled view of at least the first `stop` rows."""
        scaler = self.scaler
        step = max(1, _PIECE_CELLS // scaler.width)
        while self._n_scaled < min(stop, len(self.values)):
            checkpoint()
            with self._lock:
                if not self._n_scaled:  # its pages cost nothing until they are written
                    self._scaled = np.empty((len(self.values), scaler.width), np.float32)
                piece = slice(self._n_scaled, min(self._n_scaled + step, len(self.values)))
                self._scaled[piece] = scaler.transform(self.values[piece])
                self._n_scaled = piece.stop
        return self._scaled[: self._n_scaled]


def wants_more_rows(plan: Plan, n_rows: int, seconds: float) -> bool:
    """Tell whether the time is worth starting the candidates again on a larger sample."""
    return min(n_rows, plan.rows_within(seconds)) > 1.5 * len(plan.split.rows)


def _rows_within(seconds: float, row_cost: float) -> int:
    useful = seconds * min(1, seconds**0.25)  # fixed costs take more of a short limit
    return max(_LEAST_ROWS, math.ceil(min(useful * _CELLS_PER_SECOND / row_cost, 2**31)))


def _read(X: Any, given: dict[int, str]) -> tuple[list[Reading], float]:
    """Return how each column is read, and the cost of a row's cells."""
    if not sparse.issparse(X):
        readings = read_kinds(Columns(X), given)
        return readings, sum(reading.cost for reading in readings)
    readings = [NUMBER] * X.shape[1]
    for column in given:
        if given[column] not in ("number", "ignored"):
            raise ValueError("A column of a sparse matrix can only be a 'number' or 'ignored'.")
        readings[column] = NUMBER if given[column] == "number" else IGNORED
    return readings, min(X.shape[1], MOST_SPARSE_COLUMNS) + 20 * X.nnz / X.shape[0]
