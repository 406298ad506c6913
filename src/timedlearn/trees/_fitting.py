"""A fit of either tree model, as the driver's learner.

The first step always gives trees. On a large table they come from a pilot fit to a few rows, whose
time sizes the real one under a limit. All that follows can be cancelled: reading categories,
choosing edges, binning and growing.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from timedlearn._runtime import Cost, Finished, Step, Timer, deadline
from timedlearn._table import ALL, Cells, Encoding, Schema, Table
from timedlearn._task import Shuffle, Target, merge_copies, shuffled
from timedlearn.trees._binning import BINS, MOST_CATEGORIES
from timedlearn.trees._features import calendar_of, features_of, lazy_features, unused_features
from timedlearn.trees._grower import Grower
from timedlearn.trees._holding import FEW_ROWS, Division, Judging
from timedlearn.trees._model import TreeModel
from timedlearn.trees._table import (
    BinnedRows,
    TreeTable,
    first_rows,
    values_per_row,
    weight_scale,
)

_PILOT_ROUNDS = 4
_RUSHED_PILOTS = 8  # with less time than so many pilots take, a second start costs too much
_PILOT_FRAME_ROWS = 1024  # fewer than of an array, since text is slow to read
_NO_PILOT_VALUES, _NO_TIMED_PILOT_VALUES = 2**19, 2**16
_MOST_LEARNED_CELLS = 2**22  # that are read to find the categories
_READING_SHARE = 1 / 8  # of a time limit, for those cells, and for the held-out rows
_NEARLY_ALL = 0.97  # of the rows, whose value in a column the sample has not taught
_MOST_MERGED_VALUES = 2**16
_LONGEST_STEP = 0.25  # seconds, and so the most work that Ctrl-C can lose


class Fitted(NamedTuple):
    """All that predicting needs."""

    trees: TreeModel
    schema: Schema
    calendar: Encoding | None

    def proba(self, table: Table, threads: int) -> NDArray[np.float64]:
        return self.trees.predict_proba(features_of(table, self.calendar), threads)

    def pruned(self) -> "Fitted":
        """Forget the edges and the categories of every column that no split reads."""
        trees = self.trees.pruned()
        used = np.flatnonzero(trees.used_features())
        if calendar := self.calendar:
            intervals = enumerate(
                calendar.intervals, len(calendar.sources) - len(calendar.intervals)
            )
            starts = [start for feature, (start, _) in intervals if feature in used]
            used = calendar.sources[[*used, *starts]]
        return Fitted(trees, self.schema.keeping(used), calendar)


class Maker(Protocol):
    def __call__(
        self, train: BinnedRows, held: BinnedRows, earlier: TreeModel | None, is_pilot: bool = False
    ) -> Grower: ...


class Progress(NamedTuple):
    """A grower, how its rows were read, and any more rows that it is to be grown again on."""

    grower: Grower
    schema: Schema
    refit: BinnedRows | None = None
    must_refit: bool = False
    judged: Mapping[str, float] | None = None  # of a refit: the last record of the fit before
    is_partial: bool = False  # rows or features were left out for want of time


@dataclass(kw_only=True, eq=False)
class TreeFit:
    """Grow trees with the growers that `make` gives, after those of any `earlier` fit.

    A step is one round if `every_round`, and else adds about half to the rounds so far. `progress`
    may be given, from an earlier fit to the same rows.
    """

    cells: Cells
    schema: Schema
    target: Target
    judging: Judging
    monotonic: NDArray[np.int8] | None
    make: Maker
    seed: int
    timer: Timer
    every_round: bool
    earlier: Fitted | None
    progress: Progress | None

    def __post_init__(self) -> None:
        self.order = shuffled(self.cells.shape[0], self.seed, self.target.weights)
        self.reading, self.fitting = Cost(), Cost()  # of the pilot, by rows
        self.calendar = self.earlier.calendar if self.earlier else calendar_of(self.schema)
        self.shown = self.earlier  # the model of the last step
        self.n_shown = len(self.earlier.trees.trees) if self.earlier else 0  # rounds, by then
        self.n_steps = 0
        self.n_awaited = 0  # rounds, before which the grower's model is no better than that one

    def advance(self, seconds: float) -> Step | Finished:
        self.n_steps += 1
        if self.n_steps == 1 and (self.earlier or self._is_large()):
            return self._first_step()
        progress = self.progress = self.progress or self._start()
        grower = progress.grower
        if self._is_refit_due(progress):
            self.progress, self.n_shown = self._refitting(progress), 0
            return self.advance(seconds)
        if self.shown and grower.finished and grower.n_iter == self.n_shown and not self.n_awaited:
            is_cut = progress.is_partial and grower.finished == "converged"
            return Finished("time_limit" if is_cut else grower.finished)

        left, share = self._seconds(), 1 / 2 if progress.must_refit else 1
        grower.seconds = left and (left + grower.spent) * share
        rounds = math.inf if progress.judged else 1 if self.every_round else max(4, grower.n_iter)
        try:
            grower.work(min(_LONGEST_STEP, share * self.timer.remaining()), rounds)
        except deadline.Cancelled:  # the driver stops after this step, which keeps the new trees
            if not deadline.is_cancelled() or grower.n_iter <= max(self.n_shown, self.n_awaited):
                raise
        self.n_shown = grower.n_iter
        if grower.interim and not grower.n_iter:
            self.shown = Fitted(grower.interim, progress.schema, self.calendar)
            record = {"n_iter": len(grower.interim.trees), "rows": grower.n_rows}
            return Step(self.shown, record if left and not self.every_round else None)
        if grower.n_iter < self.n_awaited and not grower.finished:
            return Step(self.shown, None)
        self.shown, self.n_awaited = Fitted(grower.model(), progress.schema, self.calendar), 0
        return Step(self.shown, progress.judged or grower.record())

    def attributes(self, model: Fitted) -> Mapping[str, Any]:
        return {"_fitted": model, "n_iter_": len(model.trees.trees)}

    def _seconds(self) -> float | None:
        return None if self.timer.end == math.inf else max(1e-6, self.timer.remaining())

    def _values_per_row(self) -> int:
        return values_per_row(self.cells.X) + self.target.n_classes

    def _is_large(self) -> bool:
        n_values = (len(self.order) + self.judging.n_given) * self._values_per_row()
        return n_values > (_NO_TIMED_PILOT_VALUES if self._seconds() else _NO_PILOT_VALUES)

    def _first_step(self) -> Step:
        if self.progress or not self._is_large():
            return Step(self.earlier, None)
        most = first_rows(self.cells.X, self.target.n_classes)
        rows = self.order[: most if self.cells.is_numeric else min(most, _PILOT_FRAME_ROWS)]
        labels, weights = self.target.labels[rows], self.target.weights
        with self.fitting.measuring(len(rows)):
            with self.reading.measuring(len(rows)):
                schema, values = self._learned(rows)
            own = Division.whole(values, labels, None if weights is None else weights[rows], 0)
            table = self._table(own, schema, seconds=0.0)
            pilot = self.make(table.rows(own.train), table.rows(own.held), None, is_pilot=True)
            pilot.work(math.inf, _PILOT_ROUNDS)
        if self.earlier:
            return Step(self.earlier, None)
        self.shown = Fitted(pilot.model(), schema, self.calendar)
        self.n_awaited = 1 if self.every_round else max(1, pilot.n_iter)
        return Step(
            self.shown, pilot.record() if self._seconds() and not self.every_round else None
        )

    def _affordable(self, cost: Cost, share: float) -> float:
        seconds = self._seconds()
        return cost.within(share * seconds, 2**40) if seconds and cost.is_measured else math.inf

    def _start(self) -> Progress:
        if self._is_rushed():
            return self._rushed_start()
        schema, X = self._read()
        labels, weights = self.target.labels, self.target.weights
        if len(self.order) < FEW_ROWS and len(self.order) * X.shape[1] <= _MOST_MERGED_VALUES:
            division = _counted(X[self.order[:]], labels, weights, self.order, self.seed)
        else:
            most = (
                self._affordable(self.fitting, 4),
                self._affordable(self.fitting, _READING_SHARE),
            )
            division = self.judging.divide(
                self.cells, schema, X, self.target, self.order, *most, self.seed
            )
        if division.unused and not schema.is_plain:  # so that its new values raise no warning
            columns = set(range(schema.n_columns)) - set(schema.positions("date"))
            schema = schema.ignoring(columns.intersection(division.unused))
        earlier = self.earlier.trees if self.earlier else None
        table = self._table(division, schema, self._seconds(), earlier)
        most_held = self._affordable(self.fitting, _READING_SHARE)
        held = self.judging.given_rows(table, schema, self.calendar, most_held)
        held = held or table.rows(division.held)
        grower = self.make(table.rows(division.train), held, earlier)
        refit = None if division.refit is None else table.rows(division.refit)
        return Progress(
            grower,
            schema,
            refit,
            division.must_refit,
            is_partial=table.is_partial or division.is_partial,
        )

    def _is_rushed(self) -> bool:
        if self.earlier or not self.fitting.is_measured or len(self.order) < FEW_ROWS:
            return False
        return self.timer.remaining() < _RUSHED_PILOTS * self.fitting.overhead

    def _rushed_start(self) -> Progress:
        """Go on with the pilot's categories and edges, and judge by random rows."""
        assert self.shown is not None
        (trees, schema, _), cells = self.shown, self.cells
        X = lazy_features(cells, schema, self.calendar)
        most_held = self._affordable(self.fitting, _READING_SHARE)
        judging = self.judging._replace(cv=self.judging.cv and "random")
        rows = judging.divide(cells, schema, X, self.target, self.order, 0, most_held, self.seed)
        table = self._table(rows, schema, None, trees)
        held = judging.given_rows(table, schema, self.calendar, most_held) or table.rows(rows.held)
        return Progress(self.make(table.rows(rows.train), held, None), schema, is_partial=True)

    def _is_refit_due(self, progress: Progress) -> bool:
        grower, left = progress.grower, max(0.0, self.timer.remaining())
        if progress.must_refit:
            return bool(grower.finished) or grower.spent > left
        return progress.refit is not None and grower.finished == "converged" and grower.spent < left

    def _refitting(self, progress: Progress) -> Progress:
        """Learn the held-out rows too, for as many rounds as did best without them."""
        grower, rows = progress.grower, progress.refit
        assert rows is not None
        self.n_awaited = len(grower.model().trees)
        return Progress(
            grower.again(rows),
            progress.schema,
            judged=grower.record(),
            is_partial=progress.is_partial,
        )

    def _table(
        self,
        rows: Division,
        schema: Schema,
        seconds: float | None,
        earlier: TreeModel | None = None,
    ) -> TreeTable:
        n_added = rows.X.shape[1] - schema.n_columns
        return TreeTable(
            rows.X,
            rows.labels,
            self.target.n_classes,
            weights=rows.weights,
            weights_are_counts=rows.weights_are_counts,
            n_categories=np.append(schema.n_categories, np.zeros(n_added, np.int64)),
            monotonic=None if self.monotonic is None else np.pad(self.monotonic, (0, n_added)),
            unused=(*rows.unused, *unused_features(self.calendar, self.monotonic)),
            sample=rows.train,
            seconds=seconds,
            binning=earlier.binning if earlier else None,
        )

    def _learned(self, rows: Any) -> tuple[Schema, Any]:
        """Return the schema with the categories of some rows, and their features."""
        if self.earlier:
            return self.schema, features_of(self.schema.read(self.cells, rows), self.calendar)
        schema, table = self.schema.learn(self.cells, rows, (BINS, MOST_CATEGORIES))
        return schema, features_of(table, self.calendar)

    def _read(self) -> tuple[Schema, Any]:
        """Read a small table whole, and of a large one the rows that a learner asks for."""
        cells, schema = self.cells, self.schema
        if schema.is_plain and cells.is_numeric:  # which is read where it lies
            return self._learned(ALL)
        most = _MOST_LEARNED_CELLS // cells.shape[1]
        n_rows = int(max(256, min(most, self._affordable(self.reading, _READING_SHARE))))
        if cells.shape[0] <= 2 * n_rows and len(self.order) == cells.shape[0]:
            return self._learned(ALL)
        if not self.earlier:
            schema = self._learned(np.sort(self.order[: max(n_rows, FEW_ROWS)]))[0]
        if self._seconds() and not self.earlier:  # such columns are slow to read, and say little
            new = {j: getattr(column, "new_share", 0) for j, column in schema.special.items()}
            schema = schema.ignoring(j for j, share in new.items() if share > _NEARLY_ALL)
        return schema, lazy_features(cells, schema, self.calendar)


def _counted(
    X: Any,
    labels: NDArray[np.int32],
    weights: NDArray[np.float64] | None,
    order: Shuffle,
    seed: int,
) -> Division:
    """Keep each distinct labelled row of a tiny table once, with its weight as a count.

    A weight of 2 and a repeated row thus give the very same model.
    """
    rows = order[:]
    counts = np.ones(len(rows)) if weights is None else weights[rows]
    if (counts != np.floor(counts)).any() or counts.max() > FEW_ROWS:
        counts = counts / weight_scale(counts)[0]
    values = np.asarray(X.toarray() if sparse.issparse(X) else X, np.float64)
    kept, counts = merge_copies(values, labels[rows], counts)
    division = Division.whole(values[kept], labels[rows[kept]], counts, seed)
    return division._replace(weights_are_counts=True)
