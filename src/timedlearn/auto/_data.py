"""A sample of the table, split and encoded, and the forms of it that the learners share.

Each form is made once, by the first worker that asks for it, under the deadline.
"""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from timedlearn._table import MOST_SPELLED, Cells, Encoding, Scaler, Schema, find_giveaways, listed
from timedlearn._task import Fold, Split, stale_columns
from timedlearn.auto._blend import scaled
from timedlearn.auto._generated import Crosses, Pairs
from timedlearn.auto._screening import rank_columns
from timedlearn.network import Inputs
from timedlearn.trees import BinnedRows, TreeTable

Made = TypeVar("Made")

WIDE = 256  # features; beyond it the screened ones are worth a try, and generated ones are not
_SCREENED = 128
_MOST_GENERATED_CELLS = 2**25
_MOST_CROSSES, _MOST_PAIRS = 256, 32
# For a race of a second. A shorter one makes fewer crosses, and less of a sparse table dense.
_CROSSES_IN_A_SECOND, _DENSE_CELLS = 64, 2**23
_TEXT_SHARE = 0.1  # of a race, for reading more than the start of each text


class Unsuited(Exception):
    """A setting has nothing to offer on this table."""


class Part(NamedTuple):
    """One fold of one repeat. Under a `refit`, the last learns from all rows and holds none out."""

    repeat: int
    number: int
    train: NDArray[Any]
    held: NDArray[Any]


class TreeRows(NamedTuple):
    """A part's binned rows, and what makes the same columns from new rows."""

    train: BinnedRows
    held: BinnedRows
    view: str = "features"
    columns: NDArray[Any] | None = None
    pairs: Pairs | None = None


@dataclass(frozen=True)
class _Widened:
    """Rows of `values` with further columns, which are joined only as rows are read."""

    values: NDArray[Any]
    further: Callable[[Any], NDArray[Any]]
    shape: tuple[int, int]

    def __getitem__(self, rows: Any) -> NDArray[Any]:
        return np.concatenate([self.values[rows], self.further(rows)], axis=1)


class Data:
    """The features of a split's rows, in their working order, for a race of about `seconds`."""

    def __init__(
        self, cells: Cells, schema: Schema, split: Split, seconds: float, seed: int
    ) -> None:
        self.split, self.seconds, self.seed = split, seconds, seed
        self.n_classes, self.shares = len(split.prior), split.learned_shares()
        schema, self._table = schema.learn(cells, split.rows)
        labelled = self._table, split.labels, split.encoding_folds
        most_cells = int(_DENSE_CELLS * min(seconds, 4))
        encode = partial(Encoding.fit, most_cells=most_cells, seconds=_TEXT_SHARE * seconds)
        self.encoding, values = encode(schema, *labelled)
        if constant := [j for j in self.constant if j in self.encoding.parts]:
            schema = schema.ignoring(constant)  # or it would keep their one cell
            self.encoding, values = encode(schema, *labelled)
        self.schema, sources = schema, self.encoding.sources
        self.features, self.reason, n_categories = None, split.reason, self.encoding.n_categories
        self._stale: list[int] = []
        if split.kind == "time" and (stale := stale_columns(values, n_categories, split)).any():
            self.features, self._stale = np.flatnonzero(~stale), _columns_of(sources[stale])
            values, n_categories = values.take(self.features, axis=1), n_categories[self.features]
            sources, names = sources[self.features], [schema.names[j] for j in self._stale]
            self.reason += f" Left out what only helped on the past, from {listed(names)}."
        self.values, self.n_categories = values, n_categories
        self._sources = sources
        self._made: dict[Any, Any] = {}
        self._locks: dict[Any, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Of what was made, keep what the models so far depend on."""
        made = {key: self._made[key] for key in ("scaler", "crosses") if key in self._made}
        return vars(self) | {"_made": made, "_locks": {}}

    @property
    def width(self) -> int:
        return self.values.shape[1]

    @property
    def constant(self) -> list[int]:
        return [j for j, kind in enumerate(self.encoding.kinds) if kind == "ignored"]

    @cached_property
    def giveaways(self) -> list[Any]:
        """The names of the columns that alone give the label away."""
        found = self._sources[find_giveaways(self.values, self.split.labels)]
        if len(_columns_of(self._sources)) < 2:
            return []  # the only column is meant to tell the label, and so is free text
        return [self.schema.labels[j] for j in _columns_of(found) if self.schema[j].kind != "text"]

    def obstacle(self) -> str:
        """Name what makes learning impossible, if anything does."""
        if np.count_nonzero(self.split.prior) < 2:
            return "all rows are of one class"
        if set(self.encoding.kinds) == {"ignored"} or not self.width:
            return "every column is empty, constant or an identifier"
        can_judge = self.split.n_folds and np.count_nonzero(self.shares) > 1
        return "" if can_judge else "there are too few rows, or groups, to hold any out"

    def parts(self, repeat: int) -> list[Part]:
        folds = self.split.folds(repeat)
        if self.split.refit is not None:
            folds.append(Fold(self.split.refit, self.split.refit[:0]))
        repeat = repeat if self.split.is_cross_validated else 0
        return [Part(repeat, number, *fold) for number, fold in enumerate(folds)]

    @property
    def scaler(self) -> Scaler:
        return self._once("scaler", lambda: Scaler.fit(self.values, self.n_categories))

    @property
    def inputs(self) -> Inputs:
        return self._once("inputs", lambda: Inputs.fit(self.values, self.n_categories))

    @property
    def crosses(self) -> tuple[Crosses, NDArray[np.float32]]:
        """The crossed categories, and their columns, in which no row's own label has a part."""
        if (made := self._once("crosses", self._crosses)) is None:
            raise Unsuited
        return made

    def _crosses(self) -> tuple[Crosses, NDArray[np.float32]] | None:
        if sparse.issparse(self._table.values):
            return None
        values, labels, n_classes, folds, weights = self._crossable
        most = np.clip(_CROSSES_IN_A_SECOND * math.sqrt(self.seconds), 32, _MOST_CROSSES)
        most = min(int(most), _MOST_GENERATED_CELLS // (len(values) * self.split.n_folds))
        return Crosses.fit(
            values, self.schema.n_categories, labels, n_classes, folds, weights, most
        )

    @cached_property
    def _crossable(self) -> tuple[Any, ...]:
        """The table as it was read, which has the codes of all categories, and its labels."""
        split, values = self.split, self._table.values
        if unused := sorted({*self._stale, *self.schema.ignored}):
            values = values.astype(np.float64)
            values[:, unused] = np.nan
        return values, split.labels, self.n_classes, split.encoding_folds, split.weights

    def view(self, name: str, places: NDArray[Any]) -> NDArray[Any]:
        """Return some rows in the view that a `Model` names."""
        values = self.values[places]
        if name == "crossed":
            return np.concatenate([values, self.crosses[1][places]], axis=1)
        return scaled(self.scaler, values) if name == "scaled" else values

    def screened(self, part: Part, count: int = _SCREENED) -> NDArray[Any]:
        """Return the features that differ most between the classes that a part learns."""

        def ranked() -> NDArray[Any]:
            values, is_category = self.values, self.n_categories > 0
            trains = [each.train for each in self.parts(part.repeat)]
            return rank_columns(values, is_category, self.split.labels, trains)

        return np.sort(self._once(("ranks", part.repeat), ranked)[part.number, :count])

    def tree_rows(self, features: str, part: Part) -> TreeRows:
        """Later repeats are not kept: few settings use them, and there may be many."""
        if part.repeat:
            return self._tree_rows(features, part)
        return self._once((features, part.number), lambda: self._tree_rows(features, part))

    def _tree_rows(self, features: str, part: Part) -> TreeRows:
        view, columns, pairs = "features", None, None
        if features == "screened":
            columns = self.screened(part)
            table = self._tree_table(self.values.take(columns, axis=1), self.n_categories[columns])
        elif features == "pairs":
            pairs = found = self._pairs(part)
            table = self._widened(lambda rows: found.transform(self.values[rows]), found.width)
        elif features == "crossed":
            view, (crosses, more) = "crossed", self.crosses
            table = self._once(view, lambda: self._widened(more.__getitem__, crosses.width))
            if (self.split.encoding_folds[part.held] >= 0).any():
                own = crosses.without(part.held, *self._crossable)
                table = self._widened(own.__getitem__, crosses.width, table.binning)
        else:
            table = self._once(view, lambda: self._tree_table(self.values, self.n_categories))
        rows: Any = table.rows
        if features == "plain" and self.split.n_folds > 1:  # bin each row only once
            rows = self._once("rows", lambda: table.rows(np.arange(len(self.values)))).subset
        return TreeRows(rows(part.train), rows(part.held), view, columns, pairs)

    def _pairs(self, part: Part) -> Pairs:
        """Choose them on the part's own rows, or the choice would flatter its score."""
        labelled = self.split.labels, self.n_classes, part.train, self.split.weights
        pairs = Pairs.fit(self.values, self.n_categories, *labelled, _MOST_PAIRS, self.seed)
        if pairs is None:
            raise Unsuited
        return pairs

    def _widened(
        self, further: Callable[[Any], NDArray[Any]], width: int, binning: Any = None
    ) -> TreeTable:
        rows = _Widened(self.values, further, (len(self.values), self.width + width))
        return self._tree_table(rows, np.pad(self.n_categories, (0, width)), binning)

    def _tree_table(self, rows: Any, n_categories: NDArray[Any], binning: Any = None) -> TreeTable:
        return TreeTable(
            rows,
            self.split.labels,
            self.n_classes,
            weights=self.split.weights,
            n_categories=n_categories,
            binning=binning,
            seconds=None if self.seconds == math.inf else self.seconds,
        )

    def _once(self, key: Any, make: Callable[[], Made]) -> Made:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._made:
                self._made[key] = make()
            return self._made[key]


def wants_crosses(schema: Schema) -> bool:
    """Tell whether there are categories whose pairs have too many values for trees to find."""
    return bool(np.count_nonzero(schema.n_categories > MOST_SPELLED) > 1)


def _columns_of(sources: NDArray[Any]) -> list[int]:
    return sorted(set(sources.tolist()) - {-1})
