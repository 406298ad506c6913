"""A raw table as one matrix of features: numbers as they are, and the rest by `encodings`.

The matrix keeps gaps as NaN and categories as codes, which is what trees take; `scaled` makes the
view for other models. Rows are read in pieces between checkpoints, so encoding can be cancelled.
"""

import itertools
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from timedlearn._checks import check_choice, check_stored
from timedlearn._runtime import checkpoint
from timedlearn._table.old.encodings import ENCODINGS, Encoding, Sample
from timedlearn._table.old.frame import ALL, Columns, Rows
from timedlearn._table.old.kinds import KINDS, Reading
from timedlearn._table.ridge import TokenRidge

#: Of a sparse matrix, so many of the fullest columns are features. All enter by their `TokenRidge`.
MOST_SPARSE_COLUMNS = 256

_PIECE_CELLS = 2**19


class Features:
    """The encoding of a whole table.

    Attributes
    ----------
    kinds : list of str
        How each column of the table is read.
    sources, n_categories : ndarray
        For each feature: its column, or -1 for all; and the count of its codes, 0 for a number.
    """

    def __init__(
        self,
        kinds: list[str],
        numbers: NDArray[Any],
        encodings: dict[int, Encoding],
        evidence: TokenRidge | None,
    ) -> None:
        self.kinds, self.numbers, self.encodings, self.evidence = (
            kinds,
            numbers,
            encodings,
            evidence,
        )
        sources, n_categories, date_features = [numbers], [0] * len(numbers), []
        for column, encoding in encodings.items():
            if kinds[column] == "date":
                date_features.append(len(n_categories))
            sources.append(np.full(encoding.width, column))
            n_categories += [encoding.n_categories] * encoding.width
        #: The time from each date to the next is a feature too.
        self._intervals = list(itertools.pairwise(date_features))
        sources.append(np.concatenate(sources)[date_features[1:]])
        sources.append(np.full(0 if evidence is None else evidence.weights.shape[1], -1))
        self.sources = np.concatenate(sources)
        self.n_categories = np.zeros(len(self.sources), np.intp)
        self.n_categories[: len(n_categories)] = n_categories

    @classmethod
    def fit(cls, X: Any, readings: list[Reading], sample: Sample) -> tuple[Self, NDArray[Any]]:
        """Learn from a sample of X, and return its features too. X is as `as_table` gives it."""
        kinds = [reading.kind for reading in readings]
        is_plain = [reading.kind == "number" and not reading.is_spelled for reading in readings]
        numbers, encodings, parts, evidence = np.flatnonzero(is_plain), {}, [], None
        if not sparse.issparse(X):
            table = Columns(X)
            for column, kind in enumerate(kinds):
                if kind != "ignored" and not is_plain[column]:
                    checkpoint()
                    encodings[column], part = ENCODINGS[kind].fit(table, column, sample)
                    parts.append(part)
        elif len(numbers) > MOST_SPARSE_COLUMNS:
            counts = _damped(X[sample.rows])
            counts.data *= np.take(is_plain, counts.indices)
            counts.eliminate_zeros()
            fullness = np.bincount(counts.indices, minlength=len(kinds))[numbers]
            numbers = np.sort(numbers[np.argsort(-fullness, kind="stable")[:MOST_SPARSE_COLUMNS]])
            evidence, part = TokenRidge.fit(counts, sample.labels, sample.folds)
            parts.append(part)
        features = cls(kinds, numbers, encodings, evidence)
        values = features._joined(features._numbers_of(X, sample.rows), parts)
        if evidence is None:
            features.kinds = features._without_constants(values)
        return features, values

    def transform(self, X: Any, rows: Rows = ALL) -> NDArray[Any]:
        """Return the features of some rows, as float32 if that loses nothing and else float64."""
        parts = []
        if self.encodings:
            table = Columns(X[rows] if sparse.issparse(X) else X)
            for column, encoding in self.encodings.items():
                checkpoint()
                parts.append(encoding.transform(table, column, ALL if sparse.issparse(X) else rows))
        if self.evidence is not None:
            whole = X[rows] if sparse.issparse(X) else Columns(X).matrix(range(X.shape[1]), rows)
            parts.append(self.evidence.scores(_damped(whole)))
        return self._joined(self._numbers_of(X, rows), parts)

    def learned(self) -> NDArray[np.intp]:
        """Return the features that depend on the labels, which `fit` gave out of fold."""
        columns = [j for j, encoding in self.encodings.items() if encoding.evidence is not None]
        return np.flatnonzero(np.isin(self.sources, [-1, *columns]))

    def _numbers_of(self, X: Any, rows: Rows) -> NDArray[Any]:
        is_array = sparse.issparse(X) or (isinstance(X, np.ndarray) and X.dtype.kind in "biuf")
        table = None if is_array else Columns(X)
        is_all, columns = len(self.numbers) == X.shape[1], self.numbers

        def read(some: Rows) -> NDArray[Any]:
            checkpoint()
            if table is not None:
                return table.matrix(columns.tolist(), some)
            piece = X[some] if is_all else X[some][:, columns]
            piece = piece.toarray() if sparse.issparse(piece) else piece
            return piece.astype(
                np.float32 if np.can_cast(X.dtype, np.float32) else float, copy=False
            )

        step = max(1, _PIECE_CELLS // max(1, len(columns)))
        if isinstance(rows, slice) or len(rows) <= step:
            return read(rows)
        result = np.empty((len(rows), len(columns)), read(rows[:1]).dtype)
        for start in range(0, len(rows), step):
            result[start : start + step] = read(rows[start : start + step])
        return result

    def _joined(self, numbers: NDArray[Any], parts: list[NDArray[Any]]) -> NDArray[Any]:
        if not parts:
            return np.ascontiguousarray(numbers)
        values = np.empty((len(numbers), len(self.sources)), np.result_type(numbers, *parts))
        start = 0
        for part in (numbers, *parts):
            checkpoint()
            values[:, start : start + part.shape[1]] = part
            start += part.shape[1]
        for feature, (earlier, later) in enumerate(self._intervals, start):
            values[:, feature] = values[:, later] - values[:, earlier]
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
        name_of = {encoding: kind for kind, encoding in ENCODINGS.items()}
        return {
            "kinds": np.array([KINDS.index(kind) for kind in self.kinds], np.int8),
            "numbers": self.numbers,
            "encodings": [
                [j, name_of[type(each)], each.state] for j, each in self.encodings.items()
            ],
            "evidence": None if self.evidence is None else self.evidence.export(),
        }

    @classmethod
    def restore(cls, state: dict[str, Any], n_columns: int) -> Self:
        codes = check_stored(state, "kinds", "i", (n_columns,), 0, len(KINDS) - 1)
        numbers = check_stored(state, "numbers", "i", (None,), 0, n_columns - 1)
        kinds, encodings = [KINDS[code] for code in codes], {}
        encoded_as = kinds.copy()
        for column, kind, stored in state["encodings"]:
            check_choice("A stored encoding", kind, ENCODINGS)
            if type(column) is not int or not 0 <= column < n_columns:
                raise ValueError("A stored encoding belongs to no column.")
            encodings[column], encoded_as[column] = ENCODINGS[kind](stored), kind
        evidence = state["evidence"] and TokenRidge.restore(state["evidence"], n_columns)
        features = cls(encoded_as, numbers, encodings, evidence)
        features.kinds = kinds
        return features


def _damped(rows: Any) -> sparse.csr_array:
    """Return a copy in which no entry is huge or missing, to stand for counts of tokens."""
    rows = sparse.csr_array(rows, dtype=np.float64, copy=True)
    rows.data = np.nan_to_num(
        np.copysign(np.log1p(np.abs(rows.data)), rows.data), posinf=0, neginf=0
    )
    return rows
