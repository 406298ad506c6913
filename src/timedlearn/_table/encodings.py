"""How one column that was read becomes features.

Each part turns a column's values into rows x `width` features, with NaN for a gap. Those that learn
from the labels do so in `fit`, which also returns the training rows' features, out of fold.
"""

import datetime as dt
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from timedlearn._checks import check_integer, check_stored
from timedlearn._runtime import Cost, checkpoint, largest
from timedlearn._table.dates import DAY, EPOCH
from timedlearn._table.ridge import TokenRidge
from timedlearn._table.tokens import LONGEST_TEXT, N_BUCKETS, count_words, tokens_of

_CHARACTERS_AT_ONCE = 2**17
_FIRST_CHARACTERS = 200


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
        if len(values) == 1 and abs(seconds := values.item()) < 6e10:  # ten times as fast
            days, part = divmod(seconds / DAY, 1)
            day = EPOCH + dt.timedelta(days)
            return np.array([[seconds / DAY, day.month - 1, day.day - 1, day.weekday(), 24 * part]])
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
        return cls(ridge.scores(sparse.csr_array(sparse.identity(ridge.n_tokens))))

    @classmethod
    def fit(cls, values: NDArray[Any], n_codes: int, labels: Any, folds: Any) -> tuple[Self, Any]:
        entries = np.ones(len(values), np.float32), _slots(values), np.arange(len(values) + 1)
        ridge, scores = TokenRidge.fit(
            sparse.csr_array(entries, (len(values), n_codes + 1)), labels, folds
        )
        return cls.of(ridge), scores

    def transform(self, values: NDArray[Any], texts: list[str]) -> NDArray[Any]:
        if len(values) == 1:
            return self.table[None, int(code) + 1 if (code := values.item()) >= 0 else 0]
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
        cls, values: NDArray[Any], texts: list[str], labels: Any, folds: Any, seconds: float
    ) -> tuple[Self, Any]:
        """Long texts are cut to what takes about `seconds`, as measured on their starts."""
        lengths = np.array([0, *map(len, texts)])[_slots(values)]
        if seconds == math.inf or lengths.mean() <= 2 * _FIRST_CHARACTERS:
            return cls._fit(values, texts, labels, folds, LONGEST_TEXT)
        cost, size = Cost(), np.minimum(lengths, _FIRST_CHARACTERS).sum()
        with cost.measuring(size):
            first = cls._fit(values, texts, labels, folds, _FIRST_CHARACTERS)
        longest = largest(
            1, LONGEST_TEXT, lambda n: cost.expect(np.minimum(lengths, n).sum()) <= seconds
        )
        return (
            first
            if longest < 2 * _FIRST_CHARACTERS
            else cls._fit(values, texts, labels, folds, longest)
        )

    @classmethod
    def _fit(
        cls, values: NDArray[Any], texts: list[str], labels: Any, folds: Any, longest: int
    ) -> tuple[Self, Any]:
        used, rows = np.unique(_slots(values), return_inverse=True)
        counts = sparse.vstack(list(map(count_words, _pieces(used, texts, longest))), format="csr")[
            rows
        ]
        checkpoint()
        ridge, scores = TokenRidge.fit(counts, labels, folds)
        return cls(ridge, longest), _with_lengths(scores, counts.indptr)

    def transform(self, values: NDArray[Any], texts: list[str]) -> NDArray[Any]:
        slots = _slots(values)
        used, rows = np.unique(slots, return_inverse=True) if len(slots) > 1 else (slots, [0])
        pieces = map(tokens_of, _pieces(used, texts, self.longest))
        parts = [_with_lengths(self.ridge.scores_of_tokens(*piece), piece[1]) for piece in pieces]
        return np.concatenate(parts)[rows]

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


def _pieces(slots: NDArray[Any], texts: list[str], longest: int) -> Iterator[list[str]]:
    piece, size = [], 0
    for n, slot in enumerate(slots.tolist(), 1):
        piece.append(texts[slot - 1][:longest] if slot else "")
        size += len(piece[-1]) + 50  # a text costs about as much as 50 characters more
        if size >= _CHARACTERS_AT_ONCE or n == len(slots):
            checkpoint()
            yield piece
            piece, size = [], 0


def _with_lengths(scores: NDArray[Any], bounds: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([scores, np.log1p(bounds[1:] - bounds[:-1])[:, None]], axis=1)
