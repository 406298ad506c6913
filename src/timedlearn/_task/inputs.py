"""The user's table, as far as the choice of a split reads it: a few rows or columns at a time."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pandas.util import hash_array
from scipy import sparse

from timedlearn._runtime import checkpoint
from timedlearn._task.repeats import Hashes, first_equal, hash_rows
from timedlearn._task.stratified import Rows

_CELLS_AT_ONCE = 2**20


@dataclass(frozen=True, eq=False)
class Inputs:
    """`Cells` with their `Schema`; or, with no schema, an array or a CSR matrix of numbers."""

    cells: Any
    schema: Any

    @cached_property
    def kinds(self) -> list[str]:
        return self.schema.kinds if self.schema else ["number"] * self.cells.shape[1]

    @property
    def X(self) -> Any:
        return self.cells.X if self.schema else self.cells

    def positions(self, *kinds: str) -> list[int]:
        return [j for j, kind in enumerate(self.kinds) if kind in kinds]

    def title(self, column: int) -> str:
        is_named = self.schema and self.cells.named
        return repr(self.schema.names[column]) if is_named else f"column {column}"

    def named(self, words: frozenset[str]) -> list[int]:
        """Return the columns that have one of these words in their names, as "PatientNo" has."""
        names = self.schema.names if self.schema and self.cells.named else []
        some = re.compile("|".join(words), re.IGNORECASE).search
        return [
            j
            for j, name in enumerate(names)
            if some(name) and words & set(map(str.lower, re.findall("[A-Z]?[a-z]+|[A-Z]+", name)))
        ]

    def column(self, column: int, rows: Rows) -> NDArray[np.float64]:
        """Return numbers or dates; any other cells get codes, which hold for this call alone."""
        if not self.schema:
            cells = self.cells[rows, column]
            return np.ravel(cells.toarray() if sparse.issparse(cells) else cells).astype(np.float64)
        if self.kinds[column] in ("number", "date"):
            return self.schema.column(self.cells, column, rows)
        codes = self.cells.words(column, rows).codes
        return np.where(codes < 0, np.nan, codes)

    def matrix(self, rows: Rows) -> Any:
        """Return every `column`, with those that are ignored all alike."""
        values = self.numbers(rows)
        for column in self._worded:
            values[:, column] = self.column(column, rows)
        return values

    def numbers(self, rows: Rows, with_dates: bool = True) -> Any:
        """Return the `matrix` with gaps for categories and texts, which are slow to read."""
        if not self.schema:
            return self.cells[rows]
        schema = self._without_words if with_dates else self._numbers_alone
        values = schema.read(self.cells, rows).values
        return values.astype(np.float64, copy=False) if self._worded else values

    def hashes(self, rows: Rows) -> Hashes:
        """Hash the features of some rows. The hashes hold for this call alone.

        Words are read only for rows whose numbers are equal, and change only the lower bits. So the
        order of the hashes does not depend on which rows have copies.
        """
        n_pieces = (
            1 if sparse.issparse(self.X) else 1 + len(rows) * len(self.kinds) // _CELLS_AT_ONCE
        )
        pieces = np.array_split(rows, min(n_pieces, len(rows)))
        hashes = np.concatenate([hash_rows(self.numbers(piece)) for piece in pieces])
        firsts = first_equal(hashes)
        tied = np.flatnonzero(np.bincount(firsts).take(firsts) > 1)
        for column in self._worded if len(tied) else ():
            checkpoint()
            words, codes = self.cells.words(column, rows[tied])
            own = hash_array(
                np.array([*words, ""], object), hash_key=f"{column:16}", categorize=False
            )
            hashes[tied] += (own >> np.uint64(24)).take(codes)
        return hashes

    @cached_property
    def _worded(self) -> list[int]:
        return self.positions("category", "text")

    @cached_property
    def _without_words(self) -> Any:
        return self.schema.ignoring(self._worded)

    @cached_property
    def _numbers_alone(self) -> Any:
        return self._without_words.ignoring(self.positions("date"))
