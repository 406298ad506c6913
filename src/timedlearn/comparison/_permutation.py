"""How rank sums fall if all contestants are alike, so that each row's ranks are in random order.

Ties stay as they were observed. The distribution is exact for two contestants, and for more while
the distinct sums can be listed; beyond that it is drawn, with a fixed seed, and a p-value counts
the observation among the draws (Phipson and Smyth, 2010). Each way takes under a second.

Ranks are doubled and centred, which makes them whole numbers that add up to 0 in each row.
"""

import functools
import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

_MOST_SUMS = 300_000  # listed in one step
_DRAWS = 50_000  # a p-value of 0.05 then has a standard error of 0.001


class Distribution(NamedTuple):
    """A statistic's values, rising, and the chance of each value or a greater one."""

    values: NDArray[np.int64]
    tails: NDArray[np.float64]
    #: The chance that is given to anything above the greatest value.
    floor: float

    def pvalue(self, observed: NDArray[np.int64]) -> NDArray[np.float64]:
        return np.append(self.tails, self.floor)[np.searchsorted(self.values, observed)]


class Null(NamedTuple):
    #: The sum of the squared rank sums, which orders outcomes as Friedman's statistic does.
    squares: Distribution
    #: The greatest rank sum less the least, which Nemenyi's test holds each pair's gap against.
    spread: Distribution


def centred(ranks: NDArray[np.float64]) -> NDArray[np.int64]:
    return np.rint(2 * ranks - ranks.shape[1] - 1).astype(np.int64)


def null_of(ranks: NDArray[np.float64]) -> Null:
    rows = np.sort(centred(ranks), axis=1)
    return _null(ranks.shape[1], tuple(sorted(map(tuple, rows[rows.any(axis=1)].tolist()))))


@functools.lru_cache(maxsize=64)
def _null(k: int, rows: tuple[tuple[int, ...], ...]) -> Null:
    floor = 0.0
    if k == 2:  # the sign test
        wins = np.arange(len(rows) + 1)
        sums = np.outer(2 * wins - len(rows), [1, -1])
        chances = stats.binom.pmf(wins, len(rows), 0.5)
    elif listed := _list_sums(k, rows):
        sums, chances = listed
    else:
        floor = 1 / (_DRAWS + 1)
        sums, chances = _draw_sums(k, rows), np.full(_DRAWS, floor)
    statistics = (sums**2).sum(axis=1), np.ptp(sums, axis=1)
    return Null(*(_tally(values, chances, floor) for values in statistics))


def _list_sums(
    k: int, rows: tuple[tuple[int, ...], ...]
) -> tuple[NDArray[np.int64], NDArray[np.float64]] | None:
    """Add a row at a time, in each of its orders. Sums that differ only in order are one."""
    sums = np.array(rows[:1] or [[0] * k], np.int64)
    chances: NDArray[Any] = np.ones(1)
    for row in rows[1:]:
        if len(sums) * math.factorial(k) > _MOST_SUMS:
            return None
        orders = np.array(list(set(itertools.permutations(row))))
        grown = np.sort((sums[:, None] + orders).reshape(-1, k), axis=1)
        digits = (grown - grown.min(axis=0))[:, 1:].T  # the first sum follows from the others
        keys = np.ravel_multi_index(tuple(digits), tuple(digits.max(axis=1) + 1))
        _, first, which = np.unique(keys, return_index=True, return_inverse=True)
        sums, chances = grown[first], np.bincount(which, chances.repeat(len(orders)) / len(orders))
    return sums, chances


def _draw_sums(k: int, rows: tuple[tuple[int, ...], ...]) -> NDArray[np.int64]:
    random, sums = np.random.default_rng(0), np.zeros((_DRAWS, k), np.int64)
    for row in rows:
        sums += random.permuted(np.tile(row, (_DRAWS, 1)), axis=1)
    return sums


def _tally(values: NDArray[np.int64], chances: NDArray[np.float64], floor: float) -> Distribution:
    distinct, which = np.unique(values, return_inverse=True)
    tails = np.bincount(which, chances)[::-1].cumsum()[::-1] + floor
    # A chance of exactly 1 in 20 must not slip under 0.05 by rounding.
    return Distribution(distinct, np.array([float(f"{tail:.10g}") for tail in tails]), floor)
