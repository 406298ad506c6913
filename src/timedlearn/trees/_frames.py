"""Frames as the trees read them: numbers as they are, and categories as codes matched by value."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import checkpoint
from timedlearn._table import ALL, Columns, Rows, Vocabulary
from timedlearn.trees._binning import BINS, MOST_CATEGORIES

_LEAST_COUNT = 2  # of a category that is kept, where there are too many for one column


class Categories:
    """The known values of each column that holds categories, by the column's position."""

    def __init__(self, known: dict[int, Vocabulary]) -> None:
        self.known = known

    @classmethod
    def learn(cls, columns: Columns, rows: Rows) -> tuple[Self, dict[int, NDArray[Any]]]:
        """Find the categories in some rows, and return them with those rows' codes."""
        known, all_codes = {}, {}
        for column, kind in enumerate(columns.kinds()):
            if kind in ("category", "text"):
                checkpoint()
                words, codes = columns.words(column, rows)
                if len(words) >= BINS:
                    words, codes = _commonest(words, codes)
                known[column], all_codes[column] = Vocabulary(words), codes
        return cls(known), all_codes

    def counts(self, n_features: int) -> NDArray[np.int64]:
        """Return TreeTable's `n_categories`."""
        counts = np.zeros(n_features, np.int64)
        counts[list(self.known)] = [max(1, len(words)) for words in self.known.values()]
        return counts

    def encode(
        self, columns: Columns, rows: Rows, codes: dict[int, NDArray[Any]] | None = None
    ) -> NDArray[np.float64]:
        """Return rows as numbers, given any `codes` that they are known to have."""
        numbers = [column for column in range(columns.n_columns) if column not in self.known]
        if not self.known:
            return columns.matrix(numbers, rows)
        size = len(range(columns.n_rows)[rows] if isinstance(rows, slice) else rows)
        matrix = np.empty((size, columns.n_columns), order="F")
        if numbers:
            matrix[:, numbers] = columns.matrix(numbers, rows)
        for column, words in self.known.items():
            checkpoint()
            matrix[:, column] = codes[column] if codes else columns.codes(column, words, rows)
        return matrix

    def export(self) -> dict[int, list[str]]:
        return {column: words.words for column, words in self.known.items()}

    @classmethod
    def restore(cls, stored: Any, n_features: int) -> Self:
        """Rebuild what `export` gave."""
        if not isinstance(stored, dict) or not all(
            type(column) is int
            and 0 <= column < n_features
            and isinstance(words, list)
            and all(isinstance(word, str) for word in words)
            for column, words in stored.items()
        ):
            raise ValueError("The stored categories are not valid.")
        return cls({column: Vocabulary(words) for column, words in stored.items()})


class EncodedFrame:
    """A frame that encodes the rows it is asked for, as TreeTable and TreeModel take one."""

    def __init__(self, columns: Columns, categories: Categories) -> None:
        self.columns, self.categories = columns, categories
        self.shape = (columns.n_rows, columns.n_columns)

    def __getitem__(self, rows: Rows) -> NDArray[np.float64]:
        is_all = isinstance(rows, slice) and len(range(self.shape[0])[rows]) == self.shape[0]
        return self.categories.encode(self.columns, ALL if is_all else rows)


def _commonest(words: list[str], codes: NDArray[np.int32]) -> tuple[list[str], NDArray[np.int32]]:
    """Keep the commonest words, first. A word that occurs once, as an identifier does, is a gap."""
    counts = np.bincount(codes + 1, minlength=len(words) + 1)[1:]
    kept = np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]
    kept = kept[counts[kept] >= _LEAST_COUNT]
    renumbered = np.full(len(words) + 1, -1, np.int32)
    renumbered[kept] = np.arange(len(kept))
    return [words[code] for code in kept], renumbered[codes]
