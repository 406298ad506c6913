"""A table as points, made once and without labels, so that no label ever changes them.

Numbers, dates and small categories are scaled as for any model of distances. Words, the values of
large categories and the entries of wide sparse rows are tokens, weighted by tf-idf. Their leading
directions in the whole table (Deerwester et al. 1990) join the scaled columns, which lets a few
labels speak for words that they lack.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from timedlearn._checks import check_number, check_stored
from timedlearn._runtime import pieces
from timedlearn._table import (
    LEAST_SPARSE_COLUMNS,
    MOST_SPELLED,
    Calendar,
    Scaler,
    Schema,
    Table,
    count_words,
)

_SAMPLE = 20_000  # rows, from which the weights and the directions come
_MOST_TOKENS = 2**15
_DIRECTIONS = 64
_SPREAD = 0.5  # of the dense points, in all; from 0.4 to 1 did alike on nine tables


class Points(NamedTuple):
    dense: NDArray[np.float32]
    #: Rows of length 1 or 0. A table without tokens has no columns here.
    tokens: sparse.csr_array

    def take(self, rows: Any) -> "Points":
        dense = self.dense[rows]
        if self.tokens.shape[1]:
            return Points(dense, self.tokens[rows])
        return Points(dense, sparse.csr_array((len(dense), 0), dtype=np.float32))


@dataclass(frozen=True, eq=False)
class Embedding:
    """Turns rows that `schema` has read into points."""

    schema: Schema
    is_wide: bool  # and sparse, so that its entries are tokens
    scaler: Scaler | None
    vocabulary: NDArray[np.int64]  # the tokens that are kept
    idf: NDArray[np.float32]
    directions: NDArray[np.float32]
    scale: float = 1.0

    @classmethod
    def fit(cls, schema: Schema, table: Table, seed: int) -> Self:
        sample = table.take(np.random.default_rng(seed).permutation(len(table))[:_SAMPLE])
        is_wide = sparse.issparse(table.values) and schema.n_columns > LEAST_SPARSE_COLUMNS
        scaler, n_categories = None, _n_categories(schema, is_wide)
        if len(n_categories):
            scaler = Scaler.fit(_features(schema, is_wide, sample.take(slice(2000))), n_categories)
        counts = _counts(schema, is_wide, sample)
        n_rows = np.bincount(counts.indices, minlength=counts.shape[1])
        commonest = np.argsort(-n_rows, kind="stable")[:_MOST_TOKENS]
        vocabulary = np.sort(commonest[n_rows[commonest] > 1])
        idf = np.log(1 + len(sample) / n_rows[vocabulary], dtype=np.float32)
        directions = np.zeros((len(vocabulary), 0), np.float32)
        if len(vocabulary):
            from sklearn.utils.extmath import randomized_svd

            tokens = _unit(counts[:, vocabulary] * idf)
            size = min(_DIRECTIONS, *tokens.shape)
            directions = randomized_svd(tokens, size, n_iter=3, random_state=seed % 2**32)[2].T
        plain = cls(schema, is_wide, scaler, vocabulary, idf, directions.astype(np.float32, "C"))
        variance = float(plain(sample.take(slice(2000))).dense.var(axis=0).sum())
        return replace(plain, scale=_SPREAD / (variance**0.5 or 1))

    @property
    def width(self) -> int:
        return max(1, self._n_scaled + self.directions.shape[1])

    @property
    def _n_scaled(self) -> int:
        return self.scaler.plain_width if self.scaler else 0

    def __call__(self, table: Table) -> Points:
        dense, first = np.zeros((len(table), self.width), np.float32), self._n_scaled
        tokens = [sparse.csr_array((0, len(self.idf)), dtype=np.float32)]
        for part in pieces(len(table), self.width):
            rows = table.take(part)
            if self.scaler:
                dense[part, :first] = self.scaler.transform(
                    _features(self.schema, self.is_wide, rows)
                )[:, :first]
            if len(self.idf):
                tokens.append(
                    _unit(_counts(self.schema, self.is_wide, rows)[:, self.vocabulary] * self.idf)
                )
                topics = tokens[-1] @ self.directions
                lengths = np.linalg.norm(topics, axis=1, keepdims=True).clip(1e-6)
                dense[part, first:] = topics / lengths * self._weight_of_tokens()
        dense *= self.scale
        if not len(self.idf):
            return Points(dense, sparse.csr_array((len(dense), 0), dtype=np.float32))
        return Points(dense, sparse.csr_array(sparse.vstack(tokens, "csr")))

    def _weight_of_tokens(self) -> float:
        """Texts count as much as all other columns together, and a category as one column."""
        if self.schema.positions("text") or self.is_wide:
            return max(1, len(_n_categories(self.schema, self.is_wide))) ** 0.5
        return float(np.count_nonzero(self.schema.n_categories > MOST_SPELLED)) ** 0.5

    def export(self) -> dict[str, Any]:
        parts = {"schema": self.schema.export(), "scaler": self.scaler and self.scaler.state}
        return vars(self) | parts | {"n_columns": self.schema.n_columns}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        schema = Schema.restore(state["schema"], state["n_columns"])
        is_wide = state["is_wide"] is True
        vocabulary = check_stored(state, "vocabulary", "i", (None,), 0)
        idf = check_stored(state, "idf", "f", vocabulary.shape, 0, 100)
        directions = check_stored(state, "directions", "f", (len(idf), None), -2, 2)
        scaler = state["scaler"] and Scaler.restore(state["scaler"], _n_categories(schema, is_wide))
        check_number("The stored scale", state["scale"], most=1e30)
        return cls(schema, is_wide, scaler, vocabulary, idf, directions, state["scale"])


def _plain_columns(schema: Schema, is_wide: bool) -> NDArray[np.intp]:
    is_plain = np.isin(schema.kinds, ("number", "category")) & (schema.n_categories <= MOST_SPELLED)
    return np.flatnonzero(is_plain & (not is_wide))


def _n_categories(schema: Schema, is_wide: bool) -> NDArray[np.int64]:
    dates = np.zeros(Calendar.width * len(schema.positions("date")), np.int64)
    return np.append(schema.n_categories[_plain_columns(schema, is_wide)], dates)


def _features(schema: Schema, is_wide: bool, table: Table) -> NDArray[np.float64]:
    values = table.values.toarray() if sparse.issparse(table.values) else table.values
    dates = [Calendar().transform(values[:, j], []) for j in schema.positions("date")]
    return np.hstack([values[:, _plain_columns(schema, is_wide)], *dates], dtype=np.float64)


def _counts(schema: Schema, is_wide: bool, table: Table) -> sparse.csr_array:
    """Return a column for each token, with counts that are damped."""
    parts = [sparse.csr_array(table.values if is_wide else (len(table), 0))]
    for j in schema.positions("text"):
        texts, places = table.texts[j], table.values[:, j].tolist()
        parts.append(count_words(["" if np.isnan(at) else texts[int(at)] for at in places]))
    for j in np.flatnonzero(schema.n_categories > MOST_SPELLED).tolist():
        (rows,) = np.nonzero(table.values[:, j] >= 0)
        entries = np.ones(len(rows)), (rows, table.values[rows, j].astype(np.intp))
        parts.append(sparse.csr_array(entries, (len(table), schema.n_categories[j])))
    counts = sparse.csr_array(sparse.hstack(parts, "csr"), dtype=np.float64)
    counts.sum_duplicates()
    counts.data = np.nan_to_num(
        np.copysign(np.log1p(abs(counts.data)), counts.data), False, 0, 0, 0
    )
    return counts


def _unit(rows: Any) -> sparse.csr_array:
    lengths = np.sqrt((rows * rows).sum(axis=1)).clip(1e-12)
    return sparse.csr_array(rows / lengths[:, None], dtype=np.float32)
