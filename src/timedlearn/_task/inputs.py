"""The user's table, as far as the choice of a split reads it: a few rows or columns at a time."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pandas.util import hash_array
from scipy import sparse

from timedlearn._runtime import checkpoint
from timedlearn._task.repeats import Hashes, first_equal, hash_rows
from timedlearn._task.stratified import Rows

_CELLS_AT_ONCE, _WORDS_AT_ONCE = 2**20, 2**12
_FIRST_COLUMNS = 64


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
        return [j for j, name in enumerate(names) if some(name) and words & set(self.words(j))]

    def words(self, column: int) -> list[str]:
        found = re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", self.schema.names[column])
        return [word.lower() for word in found]

    def column(self, column: int, rows: Rows) -> NDArray[np.float64]:
        """Return numbers or dates; any other cells get codes, which hold for this call alone."""
        if not self.schema:
            cells = self.cells[rows, column]
            return np.ravel(cells.toarray() if sparse.issparse(cells) else cells).astype(np.float64)
        if self.kinds[column] in ("number", "date"):
            return self.schema.column(self.cells, column, rows)
        codes = self.cells.distinct(column, rows)[1]
        return np.where(codes < 0, np.nan, codes)

    def numbers(self, rows: Rows) -> Any:
        """Return the rows with gaps for all that is no number, and so is slow to read."""
        return self._numbers.read(self.cells, rows).values if self.schema else self.cells[rows]

    def matrix(self, rows: Rows) -> Any:
        """Return every `column`, with gaps for those that are ignored."""
        values = self.numbers(rows).astype(np.float64)
        for column in self._others:
            values[:, column] = self.column(column, rows)
        return values

    def hashes(self, rows: Rows) -> Hashes:
        """Hash the features of some rows. The hashes hold for this call alone.

        Some of the numbers are read first. The other cells are read only for rows that these do not
        tell apart, and change only the lower bits. So the order of the hashes does not depend on
        which rows have copies.
        """
        glance = self._first_columns
        hashes = self._hashed(partial(self.cells.matrix, glance) if glance else self.numbers, rows)
        firsts = first_equal(hashes)
        tied = np.flatnonzero(np.bincount(firsts).take(firsts) > 1)
        if glance and len(tied):
            hashes[tied] += self._hashed(self.numbers, rows[tied]) >> np.uint64(24)
        for column in self._others if len(tied) else ():
            for start in range(0, len(tied), _WORDS_AT_ONCE):
                checkpoint()
                some = tied[start : start + _WORDS_AT_ONCE]
                hashes[some] += self._cell_hashes(column, rows[some]) >> np.uint64(24)
        return hashes

    def _hashed(self, read: Callable[[Rows], Any], rows: Rows) -> Hashes:
        n_cells = 0 if sparse.issparse(self.X) else len(rows) * len(self.kinds)
        pieces = np.array_split(rows, min(1 + n_cells // _CELLS_AT_ONCE, len(rows)))
        return np.concatenate([hash_rows(read(piece)) for piece in pieces])

    def _cell_hashes(self, column: int, rows: Rows) -> Hashes:
        if self.kinds[column] == "date":
            return hash_rows(self.column(column, rows)[:, None] + column / 7)
        values, codes = self.cells.distinct(column, rows)
        words = np.array([*map(str, values), ""], object)
        return hash_array(words, hash_key=f"{column:16}", categorize=False).take(codes)

    @cached_property
    def _first_columns(self) -> list[int]:
        """Some numbers from all over a wide table; none if it is as quick to read them all."""
        if not self.schema or len(self.kinds) < 4 * _FIRST_COLUMNS or sparse.issparse(self.X):
            return []
        spread = range(0, len(self.kinds), len(self.kinds) // _FIRST_COLUMNS)
        return [j for j in spread if self.kinds[j] == self.cells.storage(j) == "number"]

    @cached_property
    def _others(self) -> list[int]:
        return self.positions("category", "text", "date")

    @cached_property
    def _numbers(self) -> Any:
        return self.schema.ignoring(self._others)
