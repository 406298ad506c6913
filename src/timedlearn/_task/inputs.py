"""The user's table, as far as the choice of a split reads it: a few rows or columns at a time."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from timedlearn._runtime import checkpoint
from timedlearn._task.repeats import Hashes, hash_rows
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
        if not self.schema:
            return self.cells[rows]
        worded = self.positions("category", "text")
        values = self.schema.ignoring(worded).read(self.cells, rows).values
        for column in worded:
            values[:, column] = self.column(column, rows)
        return values

    def hashes(self, rows: Rows) -> Hashes:
        """Hash the features of some rows. The hashes hold for this call alone."""
        worded, step = self.positions("category", "text"), 1 + _CELLS_AT_ONCE // len(self.kinds)
        numbers = self.schema and self.schema.ignoring(worded)
        hashes = np.empty(len(rows), np.uint64)
        for start in range(0, len(rows), len(rows) if sparse.issparse(self.X) else step):
            some = rows if sparse.issparse(self.X) else rows[start : start + step]
            values = numbers.read(self.cells, some).values if numbers else self.cells[some]
            hashes[start : start + len(some)] = hash_rows(values)
        for column in worded:
            checkpoint()
            codes = self.cells.words(column, rows).codes
            hashes += hash_rows(((codes + 2.0) * len(self.kinds) + column)[:, None])
        return hashes
