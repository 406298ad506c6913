"""A few typical values of each column, from which explanations draw the cells that are absent.

Invariant: they are no rows. Each column is sorted on its own, and its numbers are rounded to about
three digits, so none is an exact cell unless that cell is round. The cost is sorting a sample.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import checkpoint
from timedlearn._table.columns import Category, Column, Date, Number, Text, reach_of
from timedlearn._table.dates import DAY

#: The most values for a column; each stands for an equal share of the rows.
SIZE = 24

_MOST_ROWS, _MOST_CELLS = 500, 2**16
_YEAR, _NEAR_YEARS = 365 * DAY, 10


def n_rows_for(width: int) -> int:
    """Return how many rows to summarize, so that a wide table takes a few milliseconds too."""
    return min(_MOST_ROWS, max(3, _MOST_CELLS // width))


def summarize(
    values: NDArray[Any], columns: Mapping[int, Column]
) -> tuple[NDArray[np.float64], dict[int, Column]]:
    """Return the typical values of rows that were read, and the columns with their ranges."""
    checkpoint()
    size = min(SIZE, n_rows_for(values.shape[1]) // 3)
    summary, ranged = _typical_numbers(values, size), dict(columns)
    for j, column in columns.items():
        if isinstance(column, Category):
            summary[:, j] = quantiles(values[:, j], size)
        elif isinstance(column, Text):
            summary[:, j] = np.nan
        elif isinstance(column, Number) and column.unit != "%":
            ranged[j] = replace(column, reach=reach_of(summary[:, j]))
        elif isinstance(column, Date) and not np.isnan(values[:, j]).all():
            summary[:, j] = _typical_dates(values[:, j], size)
            years = values[:, j] // _YEAR
            first, last = np.nanmin(years) - _NEAR_YEARS, np.nanmax(years) + 1 + _NEAR_YEARS
            ranged[j] = replace(column, earliest=float(first * _YEAR), latest=float(last * _YEAR))
    return summary, ranged


def quantiles(values: NDArray[Any], size: int) -> NDArray[np.float64]:
    """Return the middles of `size` equal parts of each sorted column. Gaps come last."""
    ranks = ((np.arange(size) + 0.5) / size * len(values)).astype(np.intp)
    return np.sort(values, axis=0)[ranks].astype(np.float64)


def _typical_numbers(values: NDArray[Any], size: int) -> NDArray[np.float64]:
    """Round quantiles to three digits, or to two of the column's spread if that is finer."""
    exact = quantiles(values, size)
    with np.errstate(all="ignore"):
        spread = np.fmax.reduce(exact) - exact[0]
        magnitude = np.fmin(np.abs(exact), np.where(spread > 0, 10 * spread, np.inf))
        digits = np.clip(2 - np.floor(np.log10(magnitude)), -300, 300)
        scale = 10 ** np.abs(digits)
        return np.where(
            digits > 0, np.round(exact * scale) / scale, np.round(exact / scale) * scale
        )


def _typical_dates(seconds: NDArray[np.float64], size: int) -> NDArray[np.float64]:
    """Pair rounded days with whole hours that are drawn apart from them."""
    days = np.floor(_typical_numbers(np.floor(seconds / DAY)[:, None], size)[:, 0])
    hours = np.nan_to_num(quantiles(seconds % DAY // 3600, size))
    return days * DAY + 3600 * np.random.default_rng(0).permutation(hours)
