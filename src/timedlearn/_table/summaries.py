"""A few typical values of each column, from which explanations draw the cells that are absent.

Invariant: they are no rows. Each column is sorted on its own, and its numbers are rounded to about
three digits, so none is an exact cell unless that cell is round. The cost is sorting a sample.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._table.dates import DAY

#: Values for each column; each stands for an equal share of the rows.
SIZE = 32


def quantiles(values: NDArray[Any]) -> NDArray[np.float64]:
    """Return the middles of `SIZE` equal parts of each sorted column. Gaps come last."""
    ranks = ((np.arange(SIZE) + 0.5) / SIZE * len(values)).astype(np.intp)
    return np.sort(values, axis=0)[ranks].astype(np.float64)


def typical_numbers(values: NDArray[Any]) -> NDArray[np.float64]:
    """Round quantiles to three digits, or to two of the column's spread if that is finer."""
    exact = quantiles(values)
    with np.errstate(all="ignore"):
        spread = np.fmax.reduce(exact) - exact[0]
        size = np.fmin(np.abs(exact), np.where(spread > 0, 10 * spread, np.inf))
        digits = np.clip(2 - np.floor(np.log10(size)), -300, 300)
        scale = 10 ** np.abs(digits)
        return np.where(
            digits > 0, np.round(exact * scale) / scale, np.round(exact / scale) * scale
        )


def typical_dates(seconds: NDArray[np.float64]) -> NDArray[np.float64]:
    """Pair rounded days with whole hours that are drawn apart from them."""
    days = np.floor(typical_numbers(np.floor(seconds / DAY)[:, None])[:, 0])
    hours = np.nan_to_num(quantiles(seconds % DAY // 3600))
    return days * DAY + 3600 * np.random.default_rng(0).permutation(hours)
