"""How one column that was read becomes features.

Each part turns a column's values into rows x `width` features, with NaN for a gap. Those that learn
from the labels do so in `fit`, which also returns the training rows' features, out of fold.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from timedlearn._checks import check_integer, check_stored
from timedlearn._runtime import checkpoint
from timedlearn._table.dates import DAY
from timedlearn._table.ridge import TokenRidge
from timedlearn._table.tokens import LONGEST_TEXT, N_BUCKETS, count_words

_CHARACTERS_AT_ONCE = 2**17


class Codes:
    """The column as it is: a category's code, or a number."""

    width = 1

    def transform(self, values: NDArray[Any], texts: list[str]) -> NDArray[Any]:
        return values[:, None]

    def export(self) -> dict[str, Any]:
        return {}

    @classmethod
    def restore(cls, state: dict[str, Any], n_codes: int) -> Self:
        return cls()


class Calendar(Codes):
    """Days since 1970; the month, the day of the month and the weekday, from 0; and the hour."""

    width = 5

    def transform(self, values: NDArray[Any], texts: list[str]) -> NDArray[Any]:
        is_known = np.abs(values) < 1e15
        time = np.where(is_known, values, 0) / DAY
        days = np.floor(time).astype(np.int64)
        months = days.view("M8[D]").astype("M8[M]")
        parts = np.empty((len(values), self.width), order="F")
        parts[:, 0], parts[:, 1] = time, months.view(np.int64) % 12
        parts[:, 2] = days - months.astype("M8[D]").view(np.int64)
        parts[:, 3], parts[:, 4] = (days + 3) % 7, 24 * (time - days)  # 1970 began on a Thursday
        parts[~is_known] = np.nan
        return parts


@dataclass(frozen=True)
class TargetMeans:
    """What each value of a category says of the class. Row 0 is for a gap or a new value."""

    table: NDArray[np.float32]

    @property
    def width(self) -> int:
        return self.table.shape[1]

    @classmethod
    def of(cls, ridge: TokenRidge) -> Self:
        return cls(ridge.scores(sparse.eye_array(ridge.n_tokens, dtype=np.float32, format="csr")))

    @classmethod
    def fit(cls, values: NDArray[Any], n_codes: int, labels: Any, folds: Any) -> tuple[Self, Any]:
        entries = np.ones(len(values), np.float32), _slots(values), np.arange(len(values) + 1)
        ridge, scores = TokenRidge.fit(
            sparse.csr_array(entries, (len(values), n_codes + 1)), labels, folds
        )
        return cls.of(ridge), scores

    def transform(self, values: NDArray[Any], texts: list[str]) -> NDArray[Any]:
        return self.table.take(_slots(values), axis=0)

    def export(self) -> dict[str, Any]:
        return {"table": self.table}

    @classmethod
    def restore(cls, state: dict[str, Any], n_codes: int) -> Self:
        return cls(check_stored(state, "table", "f", (n_codes + 1, None), -1e30, 1e30))


@dataclass(frozen=True)
class WordScores:
    """What the words in a text's first `longest` characters say of the class, and their number."""

    ridge: TokenRidge
    longest: int = LONGEST_TEXT

    @property
    def width(self) -> int:
        return self.ridge.weights.shape[1] + 1

    @classmethod
    def fit(
        cls, values: NDArray[Any], texts: list[str], labels: Any, folds: Any, longest: int
    ) -> tuple[Self, Any]:
        pieces, rows = _word_counts(values, texts, longest)
        counts = sparse.vstack(list(pieces), format="csr")[rows]
        checkpoint()
        ridge, scores = TokenRidge.fit(counts, labels, folds)
        return cls(ridge, longest), _with_lengths(scores, counts)

    def transform(self, values: NDArray[Any], texts: list[str]) -> NDArray[Any]:
        pieces, rows = _word_counts(values, texts, self.longest)
        return np.vstack([_with_lengths(self.ridge.scores(counts), counts) for counts in pieces])[
            rows
        ]

    def export(self) -> dict[str, Any]:
        return self.ridge.export() | {"longest": self.longest}

    @classmethod
    def restore(cls, state: dict[str, Any], n_codes: int) -> Self:
        check_integer("The stored length of a text", state["longest"])
        return cls(TokenRidge.restore(state, N_BUCKETS), state["longest"])


Part = Codes | TargetMeans | WordScores
#: The name of each part in a saved model, which never changes.
PARTS: dict[str, type[Part]] = {
    "codes": Codes,
    "calendar": Calendar,
    "means": TargetMeans,
    "words": WordScores,
}


def _slots(values: NDArray[Any]) -> NDArray[np.intp]:
    return np.fmax(values + 1, 0).astype(np.intp)


def _word_counts(values: NDArray[Any], texts: list[str], longest: int) -> tuple[Any, NDArray[Any]]:
    """Return the counts of the distinct texts, a piece at a time, and each row's place in them."""
    used, rows = np.unique(_slots(values), return_inverse=True)

    def pieces() -> Any:
        piece, size = [], 0
        for n, slot in enumerate(used.tolist(), 1):
            piece.append(texts[slot - 1][:longest] if slot else "")
            size += len(piece[-1]) + 50  # a text costs about as much as 50 characters more
            if size >= _CHARACTERS_AT_ONCE or n == len(used):
                checkpoint()
                yield count_words(piece)
                piece, size = [], 0

    return pieces(), rows


def _with_lengths(scores: NDArray[Any], counts: sparse.csr_array) -> NDArray[Any]:
    return np.column_stack([scores, np.log1p(np.diff(counts.indptr))])
