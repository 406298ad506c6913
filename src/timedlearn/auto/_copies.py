"""Merge the rows of a small table that are copies of each other, as oversampling makes them.

A copy on each side of a fold would flatter every score. Rows that agree in several fine
measurements are copies; rows that agree in a few categories are not, and stay apart. What remains
is sorted, so that a whole-number weight and as many copies give the same model.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._table import NUMBER, Columns, Reading
from timedlearn.auto._split import Labelled

_MOST_CELLS = 2**17
_FINE = 0.2  # two rows agree in a fine column with at most this chance
_BY_CHANCE = 1e-3  # pairs of rows expected to agree in all fine columns


def merge_copies(
    X: Any, readings: list[Reading], table: Labelled
) -> tuple[Labelled, NDArray[Any] | None]:
    """Return the table with the copies' weights on one of them, and the rows left, or None."""
    numbers = [j for j, reading in enumerate(readings) if reading == NUMBER]
    if not numbers or table.groups is not None or X.shape[0] * X.shape[1] > _MOST_CELLS:
        return table, None
    weights = np.ones(X.shape[0]) if table.weights is None else table.weights
    columns, rows = Columns(X), np.flatnonzero(weights)
    cells = np.column_stack([columns.matrix(numbers, rows), table.labels[rows]])
    first, copy_of = _distinct(cells)
    if len(first) == len(rows):
        return table, None if table.weights is None else rows[first]
    if _pairs_by_chance(cells[first, :-1]) > _BY_CHANCE:
        return table, None
    others = [j for j, reading in enumerate(readings) if reading.cost and reading != NUMBER]
    if others:
        codes = [columns.words(j, rows).codes for j in others]
        first, copy_of = _distinct(np.column_stack([copy_of, *codes]))
    merged = np.zeros(len(weights))
    merged[rows[first]] = np.bincount(copy_of, weights[rows])
    return table._replace(weights=merged), rows[first]


def _distinct(cells: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    as_bytes = np.ascontiguousarray(cells).view(f"V{cells.shape[1] * cells.itemsize}").ravel()
    return np.unique(as_bytes, return_index=True, return_inverse=True)[1:]


def _pairs_by_chance(distinct: NDArray[Any]) -> float:
    """Estimate each column's chance of agreement from random pairs of rows."""
    some = distinct[np.random.default_rng(0).permutation(len(distinct))]
    agreement = ((some == np.roll(some, 1, axis=0)).sum(axis=0) + 1) / len(some)
    is_fine = (agreement <= _FINE) & ~np.isnan(some).any(axis=0)
    return len(some) ** 2 / 2 * float(np.prod(agreement[is_fine]))
