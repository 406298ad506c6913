"""How one column that is not plain numbers becomes features.

Each encoding learns from some rows in `fit`, which also returns their features, and then serves any
table in `transform`. Features are rows x `width`, with NaN for a gap. `state` is what a saved model
holds, and the constructor checks it.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from timedlearn._runtime import checkpoint
from timedlearn._table.messages import quoted, warn
from timedlearn._table.old.dates import read_dates
from timedlearn._table.old.frame import Columns, Rows
from timedlearn._table.old.kinds import spelled_numbers
from timedlearn._table.ridge import TokenRidge
from timedlearn._table.tokens import N_BUCKETS, count_words
from timedlearn._table.vocabulary import Vocabulary

#: A category of more values is replaced by what each says of the class.
MOST_CATEGORIES = 100

_DAY = 86_400
_TEXTS_AT_ONCE = 2000


class Sample(NamedTuple):
    """The rows to learn from, their labels, and their folds as `TokenRidge` takes them."""

    rows: NDArray[Any]
    labels: NDArray[Any]
    folds: NDArray[Any]


class Encoding:
    """Numbers that are written as text, and the base of the other encodings."""

    width = 1
    #: If not 0, the one feature holds codes below this.
    n_categories = 0
    evidence: TokenRidge | None = None

    def __init__(self, state: dict[str, Any]) -> None:
        self.state = state

    @classmethod
    def fit(cls, table: Columns, column: int, sample: Sample) -> tuple[Self, NDArray[Any]]:
        encoding = cls({})
        return encoding, encoding.transform(table, column, sample.rows)

    def transform(self, table: Columns, column: int, rows: Rows) -> NDArray[Any]:
        words, codes = table.words(column, rows)
        return np.append(spelled_numbers(words), np.nan)[codes, None]


class Category(Encoding):
    """A code for each value, matched by its spelling; with many values, their `TokenRidge`."""

    def __init__(self, state: dict[str, Any]) -> None:
        super().__init__(state)
        if not all(isinstance(word, str) for word in state["words"]):
            raise ValueError("The stored categories are not text.")
        self.known = Vocabulary(state["words"])
        if state["evidence"] is None:
            self.n_categories = max(1, len(self.known))
        else:
            self.evidence = TokenRidge.restore(state["evidence"], len(self.known) + 1)
            self.width = self.evidence.weights.shape[1]

    @classmethod
    def fit(cls, table: Columns, column: int, sample: Sample) -> tuple[Self, NDArray[Any]]:
        words, codes = table.words(column, sample.rows)
        if len(words) <= MOST_CATEGORIES:
            return cls({"words": words, "evidence": None}), _gaps_marked(codes)
        evidence, scores = TokenRidge.fit(_one_hot(codes, len(words)), sample.labels, sample.folds)
        return cls({"words": words, "evidence": evidence.export()}), scores

    def transform(self, table: Columns, column: int, rows: Rows) -> NDArray[Any]:
        codes = table.codes(column, self.known, rows)
        if self.evidence is None:
            return _gaps_marked(codes)
        return self.evidence.scores(_one_hot(codes, len(self.known)))


class Text(Encoding):
    """The `TokenRidge` of a text's words, and their number."""

    evidence: TokenRidge

    def __init__(self, state: dict[str, Any]) -> None:
        super().__init__(state)
        self.evidence = TokenRidge.restore(state, N_BUCKETS)
        self.width = self.evidence.weights.shape[1] + 1

    @classmethod
    def fit(cls, table: Columns, column: int, sample: Sample) -> tuple[Self, NDArray[Any]]:
        counts = _word_counts(table, column, sample.rows)
        evidence, scores = TokenRidge.fit(counts, sample.labels, sample.folds)
        return cls(evidence.export()), _with_lengths(scores, counts)

    def transform(self, table: Columns, column: int, rows: Rows) -> NDArray[Any]:
        counts = _word_counts(table, column, rows)
        return _with_lengths(self.evidence.scores(counts), counts)


class Date(Encoding):
    """Days since 1970, and the month, the day of the month, the weekday and the hour."""

    width = 5

    @classmethod
    def fit(cls, table: Columns, column: int, sample: Sample) -> tuple[Self, NDArray[Any]]:
        if table.kinds()[column] in ("date", "number"):
            return cls({"day_first": None}), _calendar(table.numbers(column, sample.rows))
        words, codes = table.words(column, sample.rows)
        dates = read_dates(words)
        if dates.ambiguous:
            warn(
                f"Column {quoted(table.names[column])}: {quoted(dates.ambiguous)} was read with "
                "the day first. If the month comes first, convert the column to dates."
            )
        return cls({"day_first": dates.day_first}), _calendar(
            np.append(dates.seconds, np.nan)[codes]
        )

    def transform(self, table: Columns, column: int, rows: Rows) -> NDArray[Any]:
        if table.kinds()[column] in ("date", "number"):
            return _calendar(table.numbers(column, rows))
        words, codes = table.words(column, rows)
        seconds = read_dates(words, self.state["day_first"], insist=True).seconds
        return _calendar(np.append(seconds, np.nan)[codes])


#: By the kind of column. A saved model holds these keys.
ENCODINGS: dict[str, type[Encoding]] = {
    "number": Encoding,
    "category": Category,
    "text": Text,
    "date": Date,
}


def _gaps_marked(codes: NDArray[Any]) -> NDArray[np.float32]:
    return np.where(codes < 0, np.float32(np.nan), codes.astype(np.float32))[:, None]


def _one_hot(codes: NDArray[Any], n_words: int) -> sparse.csr_array:
    """Give each row one token; token 0 is a gap or a new value."""
    entries = np.ones(len(codes), np.float32), codes + 1, np.arange(len(codes) + 1)
    return sparse.csr_array(entries, (len(codes), n_words + 1))


def _word_counts(table: Columns, column: int, rows: Rows) -> sparse.csr_array:
    words, codes = table.words(column, rows)
    texts, pieces = ["", *words], []
    for start in range(0, len(texts), _TEXTS_AT_ONCE):
        checkpoint()
        pieces.append(count_words(texts[start : start + _TEXTS_AT_ONCE]))
    return sparse.vstack(pieces, format="csr")[codes + 1]


def _with_lengths(scores: NDArray[Any], counts: sparse.csr_array) -> NDArray[Any]:
    return np.column_stack([scores, np.log1p(np.diff(counts.indptr))])


def _calendar(seconds: NDArray[np.float64]) -> NDArray[np.float64]:
    is_known = np.abs(seconds) < 1e15
    time = np.where(is_known, seconds, 0) / _DAY
    days = np.floor(time).astype(np.int64)
    months = days.astype("datetime64[D]").astype("datetime64[M]")
    day_of_month = days - months.astype("datetime64[D]").astype(np.int64)
    weekday = (days + 3) % 7  # 1970 began on a Thursday
    parts = np.column_stack(
        [time, months.astype(np.int64) % 12, day_of_month, weekday, 24 * (time - days)]
    )
    parts[~is_known] = np.nan
    return parts
