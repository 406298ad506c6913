"""Draws the sample that each race works on, as large as its time allows.

The first has a fixed size. What it cost to encode, and to train one stage on, sizes the others.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

from timedlearn._runtime import Cost, Timer, largest
from timedlearn._table import Cells, Schema
from timedlearn._task import N_FOLDS, Splitter, Target, choose_splitter
from timedlearn.auto._data import Data, wants_crosses

# The first sample, in which a row counts as its cells, its classes and a little more. A table of
# a few times that size is taken whole.
_FIRST_CELLS, _WHOLE_CELLS, _LEAST_ROWS, _ROW_CELLS, _TEXT_CELLS = 2**15, 2**17, 64, 10, 200
# These three were tuned on bench/test_auto.py's twelve tables. The first is of a race's time.
_ENCODING_SHARE = 0.3
_FIRST_OVERHEAD = 4  # encoding a first sample without text takes so many times its rows' own time
_STAGES = 4  # first stages' worth of work, that a fold of two classes should have time for
_ROWS_TO_SPARE = (
    20_000  # at which holding a part out loses so little that folds need twice the time
)
_MORE_FOR_CROSSES = 5
_MOST_ROWS_IN_FOLDS = 30_000  # with no limit
_MOST_HELD_ANSWERS = 2**21  # rows times classes


class Costs(NamedTuple):
    """Of so many rows: sampling and encoding them, and one stage of the first setting."""

    encoding: Cost
    stage: Cost


class Plan(NamedTuple):
    """The most rows of a sample, and whether to cut it into folds."""

    rows: int
    has_folds: bool

    def exceeds(self, other: "Plan", n_rows: int) -> bool:
        """Tell whether it is worth starting again for."""
        is_larger = self.rows > 1.5 * other.rows or other.rows < self.rows == n_rows
        return is_larger or self.has_folds > other.has_folds


class Sampler:
    """The table of one fit. It is read under the deadline, when a sample is first asked for."""

    def __init__(
        self, model: Any, cells: Cells, target: Target, groups: Any, costs: Costs, seed: int
    ) -> None:
        self.model, self.cells, self.target, self.groups = model, cells, target, groups
        self.costs, self.seed, self.n_rows = costs, seed, cells.shape[0]

    @cached_property
    def _schema(self) -> Schema:
        return Schema.infer(self.cells, self.model.columns, day_first=self.model.day_first)

    @cached_property
    def _splitter(self) -> Splitter:
        return choose_splitter(self.model.cv, self.cells, self._schema, self.target, self.groups)

    def first_plan(self) -> Plan:
        kinds, X = self._schema.kinds, self.cells.X
        n_cells = len(kinds) - kinds.count("ignored") + _TEXT_CELLS * kinds.count("text")
        if self.cells.is_sparse:
            n_cells = min(n_cells, 256 + 4 * X.nnz // self.n_rows)
        n_cells += self.target.n_classes + _ROW_CELLS
        if self.n_rows <= max(_LEAST_ROWS, _WHOLE_CELLS // n_cells):
            return Plan(self.n_rows, True)
        return Plan(max(_LEAST_ROWS, _FIRST_CELLS // n_cells), False)

    def plan(self, seconds: float, workers: int) -> Plan:
        """Plan the largest sample that a race of so many seconds can use."""
        encoding, stage = self.costs
        fits_folds = self.n_rows * self.target.n_classes <= _MOST_HELD_ANSWERS
        if seconds == math.inf:
            return Plan(self.n_rows, fits_folds and self.n_rows <= _MOST_ROWS_IN_FOLDS)

        share = _ENCODING_SHARE * seconds
        rows = min(
            largest(_LEAST_ROWS, self.n_rows, lambda n: encoding.expect(n) <= share), self.n_rows
        )
        n_classes = self.target.n_classes  # many classes take long to learn from many rows
        stages = _STAGES * math.sqrt(n_classes / 2) * (1 + rows * (n_classes - 1) / _ROWS_TO_SPARE)
        if wants_crosses(self._schema):  # they gain more than folds do, and cost more
            stages *= _MORE_FOR_CROSSES
        one_stage = stage.expect((N_FOLDS - 1) * rows) if stage.is_measured else 0.0
        has_time = stages * one_stage <= seconds * workers
        return Plan(rows, fits_folds and rows == self.n_rows and has_time)

    def sample(self, plan: Plan, seconds: float) -> Data:
        splitter = self._splitter
        schema, timer = self._schema.ignoring(splitter.unused), Timer(None)
        # With many classes, judging costs more than learning unless few rows are held out.
        answers = plan.rows * (schema.n_columns + _ROW_CELLS) * max(1, seconds)
        most_held = max(_LEAST_ROWS, min(answers, _MOST_HELD_ANSWERS) // self.target.n_classes)
        most_held = most_held if plan.has_folds else min(most_held, plan.rows // N_FOLDS)
        split = splitter.split(plan.rows, most_held, plan.has_folds, self.seed).tempered()
        data, cost = Data(self.cells, schema, split, seconds, self.seed), self.costs.encoding
        is_first = not (cost.is_measured or self.cells.is_sparse or schema.positions("text"))
        is_mostly_overhead = is_first and plan.rows * data.width <= 2 * _FIRST_CELLS
        cost.observe(plan.rows, timer.elapsed() / (_FIRST_OVERHEAD if is_mostly_overhead else 1))
        return data
