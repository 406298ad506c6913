"""A `Table` as one matrix of features: numbers as they are, and the rest by `encodings`.

The matrix keeps gaps as NaN and categories as codes, which is what trees take; `scaled` makes the
view for other models.
"""

import itertools
import math
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from timedlearn._checks import check_choice, check_stored
from timedlearn._runtime import checkpoint
from timedlearn._table.columns import KINDS, MOST_SPELLED
from timedlearn._table.encodings import PARTS, Calendar, Codes, Part, TargetMeans, WordScores
from timedlearn._table.ridge import TokenRidge
from timedlearn._table.schema import Schema, Table

#: A sparse matrix has at least so many of its columns as features, whatever the time.
LEAST_SPARSE_COLUMNS = 256

_PIECE_CELLS = 2**19
_KIND_OF = {
    Codes: ("category", "number"),
    Calendar: ("date",),
    TargetMeans: ("category",),
    WordScores: ("text",),
}


class Encoding:
    """The encoding of a whole table.

    Attributes
    ----------
    numbers : ndarray
        The columns that come first, as they are.
    parts : dict
        Then come the features of these columns.
    intervals : list of (int, int)
        Then the time from each date to the next: the second of these features less the first.
    ridge : TokenRidge or None
        Last, what all the entries of a wide sparse row say of the class.
    kinds : list of str
        The schema's, but "ignored" for each column that never varied.
    sources, n_categories : ndarray
        For each feature: its column, or -1 for all; and the count of its codes, 0 for a number.
    """

    def __init__(
        self,
        schema: Schema,
        numbers: NDArray[Any],
        parts: dict[int, Part],
        ridge: TokenRidge | None = None,
    ) -> None:
        self.numbers, self.parts, self.ridge, self.kinds = numbers, parts, ridge, schema.kinds
        widths = [part.width for part in parts.values()]
        self._starts = dict(
            zip(parts, itertools.accumulate(widths, initial=len(numbers)), strict=False)
        )
        sources = np.concatenate([numbers, np.repeat(list(parts), widths)]).astype(np.intp)
        dates = [self._starts[j] for j, part in parts.items() if isinstance(part, Calendar)]
        self.intervals = list(itertools.pairwise(dates))
        whole = np.full(0 if ridge is None else ridge.weights.shape[1], -1)
        self.sources = np.concatenate([sources, sources[dates[1:]], whole])
        self.n_categories = np.zeros(len(self.sources), np.intp)
        coded = [j for j, part in parts.items() if type(part) is Codes]
        self.n_categories[[self._starts[j] for j in coded]] = schema.n_categories[coded]
        self._computed = [j for j in parts if j not in set(coded)]

    @classmethod
    def fit(
        cls,
        schema: Schema,
        table: Table,
        labels: NDArray[Any],
        folds: NDArray[Any],
        most_cells: int = 2**23,
        seconds: float = math.inf,
    ) -> tuple[Self, NDArray[Any]]:
        """Learn from labelled rows, and return their features too. `folds` are `TokenRidge`'s.

        Of a sparse table, the fullest columns are made dense, up to about `most_cells`. Long
        texts are cut short if they would take more than about `seconds`.
        """
        is_number = np.ones(schema.n_columns, bool)
        is_number[[j for j, column in schema.special.items() if column.kind != "number"]] = False
        numbers, ridge, known = np.flatnonzero(is_number), None, {}
        parts: dict[int, Part] = {}
        n_codes = schema.n_categories
        for j, column in schema.special.items():
            checkpoint()
            if column.kind == "text":
                parts[j], known[j] = WordScores.fit(
                    table.values[:, j], table.texts[j], labels, folds, seconds / len(table.texts)
                )
            elif n_codes[j] > MOST_SPELLED:
                parts[j], known[j] = TargetMeans.fit(table.values[:, j], n_codes[j], labels, folds)
            elif column.kind in ("category", "date"):
                parts[j] = Calendar() if column.kind == "date" else Codes()
        if sparse.issparse(table.values) and len(numbers) > LEAST_SPARSE_COLUMNS:
            counts = _damped(table.values)
            counts.data *= is_number.take(counts.indices)
            counts.eliminate_zeros()
            fullness = np.bincount(counts.indices, minlength=schema.n_columns)[numbers]
            most = max(LEAST_SPARSE_COLUMNS, min(most_cells // len(table), np.sum(fullness > 2)))
            numbers = np.sort(numbers[np.argsort(-fullness, kind="stable")[:most]])
            ridge, known[-1] = TokenRidge.fit(counts, labels, folds)
        encoding = cls(schema, numbers, parts, ridge)
        values = encoding._features(table, known)
        if ridge is None:
            encoding.kinds = encoding._without_constants(values)
        return encoding, values

    def transform(self, table: Table) -> NDArray[Any]:
        """Return the features of rows, as float32 if that loses nothing and else float64.

        If they are just the table's values, they may not be a copy.
        """
        return self._features(table, {})

    def learned(self) -> NDArray[np.intp]:
        """Return the features that depend on the labels, which `fit` gave out of fold."""
        columns = [j for j, part in self.parts.items() if not isinstance(part, Codes)]
        return np.flatnonzero(np.isin(self.sources, [-1, *columns]))

    def _features(self, table: Table, known: dict[int, NDArray[Any]]) -> NDArray[Any]:
        cells = table.values
        is_narrow = cells.dtype != np.float64 and np.can_cast(cells.dtype, np.float32)
        dtype, step = (
            np.float32 if is_narrow else np.float64,
            max(1, _PIECE_CELLS // max(1, len(self.sources))),
        )
        is_dense = isinstance(cells, np.ndarray)
        is_row = is_dense and len(cells) == 1
        is_same = len(self.numbers) == cells.shape[1] == len(self.sources)
        if (
            is_dense
            and is_same
            and (len(cells) <= step or (cells.dtype == dtype and cells.flags.c_contiguous))
        ):
            return np.ascontiguousarray(cells, dtype)
        values = np.empty((len(table), len(self.sources)), dtype)
        for start in range(0, len(values), step):
            if start:
                checkpoint()
            piece = cells[start : start + step]
            if not is_same:
                piece = piece.take(self.sources, axis=1) if is_row else piece[:, self.sources]
            values[start : start + step] = piece if is_dense else piece.toarray()
        for j in self._computed:
            checkpoint()
            start, part = self._starts[j], self.parts[j]
            own = (
                known[j] if j in known else part.transform(values[:, start], table.texts.get(j, []))
            )
            values[:, start : start + part.width] = own
        for feature, (earlier, later) in enumerate(
            self.intervals, len(self.sources) - len(self.intervals)
        ):
            values[:, feature] = values[:, later] - values[:, earlier]
        if self.ridge is not None:
            values[:, self.sources < 0] = known[-1] if known else self.ridge.scores(_damped(cells))
        return values

    def _without_constants(self, values: NDArray[Any]) -> list[str]:
        """Name as ignored each column whose features never vary. They stay, and do no harm."""
        first, constant = values[0], np.arange(values.shape[1])
        start, step = 0, 16
        while len(constant) and start < len(values):
            checkpoint()
            piece, own = values[start : start + step].take(constant, axis=1), first[constant]
            constant = constant[((piece == own) | ((piece != piece) & (own != own))).all(axis=0)]
            start, step = start + step, min(8 * step, _PIECE_CELLS // max(1, len(constant)) + 1)
        varies = np.zeros(len(self.kinds), bool)
        varies[np.delete(self.sources, constant)] = True
        return [kind if used else "ignored" for kind, used in zip(self.kinds, varies, strict=True)]

    def export(self) -> dict[str, Any]:
        name_of = {part: name for name, part in PARTS.items()}
        return {
            "kinds": np.array([KINDS.index(kind) for kind in self.kinds], np.int8),
            "numbers": self.numbers,
            "parts": [[j, name_of[type(part)], part.export()] for j, part in self.parts.items()],
            "ridge": self.ridge and self.ridge.export(),
        }

    @classmethod
    def restore(cls, state: dict[str, Any], schema: Schema) -> Self:
        width, n_codes, parts = schema.n_columns, schema.n_categories, {}
        kinds = check_stored(state, "kinds", "i", (width,), 0, len(KINDS) - 1)
        numbers = check_stored(state, "numbers", "i", (None,), 0, width - 1)
        for j, name, stored in state["parts"]:
            check_choice("A stored encoding", name, PARTS)
            if (
                type(j) is not int
                or not 0 <= j < width
                or schema[j].kind not in _KIND_OF[PARTS[name]]
            ):
                raise ValueError("A stored encoding belongs to no column of its kind.")
            parts[j] = PARTS[name].restore(stored, n_codes[j])
        ridge = state["ridge"] and TokenRidge.restore(state["ridge"], width)
        encoding = cls(schema, numbers, parts, ridge)
        encoding.kinds = [KINDS[kind] for kind in kinds]
        return encoding


def _damped(rows: Any) -> sparse.csr_array:
    """Return a copy in which no entry is huge or missing, to stand for counts of tokens."""
    rows = sparse.csr_array(rows, dtype=np.float64, copy=True)
    rows.data = np.nan_to_num(
        np.copysign(np.log1p(np.abs(rows.data)), rows.data), posinf=0, neginf=0
    )
    return rows
