"""Friedman's and Nemenyi's tests at one time limit, after Demšar (2006).

All take ranks: a row for each round (a repeat, or a data set), a column for each contestant, 1 for
the best and ties averaged. Nemenyi's test is read only if Friedman's finds a difference. The usual
approximations claim too much from few rounds, so those get permutation tests. Nothing gives NaN.
"""

import functools
import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from timedlearn.comparison._permutation import Null, centred, null_of

ALPHA = 0.05

#: From this many rounds that are not all ties, three or more contestants get the approximations.
_MANY_ROUNDS = 30


class Friedman(NamedTuple):
    statistic: float
    pvalue: float


def rank(status: NDArray[Any], scores: NDArray[Any]) -> NDArray[np.float64]:
    """Rank each row by status, lowest first, and within a status by score, highest first."""
    by_score = stats.rankdata(-np.nan_to_num(scores), axis=1)
    return stats.rankdata(status * (scores.shape[1] + 1) + by_score, axis=1)


def friedman(ranks: NDArray[np.float64]) -> Friedman:
    """Test that all contestants are alike, with the correction for ties."""
    k, whole = ranks.shape[1], centred(ranks)
    if not whole.any():
        return Friedman(0.0, 1.0)
    squares = (whole.sum(axis=0) ** 2).sum()
    statistic = float((k - 1) * squares / (whole**2).sum())
    null = _null_if_small(ranks)
    pvalue = null.squares.pvalue(squares) if null else stats.chi2.sf(statistic, k - 1)
    return Friedman(statistic, float(pvalue))


def nemenyi(ranks: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the p-value for each pair of contestants, corrected for the number of pairs."""
    n_rounds, k = ranks.shape
    if null := _null_if_small(ranks):
        return null.spread.pvalue(_gaps(ranks))
    standard_gaps = _gaps(ranks) / (2 * n_rounds) / _rank_error(k, n_rounds)
    return stats.studentized_range.sf(standard_gaps, k, np.inf)


def critical_difference(ranks: NDArray[np.float64]) -> float:
    """Return the gap that two mean ranks must exceed for Nemenyi's test to call them different."""
    n_rounds, k = ranks.shape
    if null := _null_if_small(ranks):
        return float(null.spread.values[null.spread.tails >= ALPHA][-1] / (2 * n_rounds))
    return _critical_range(k) * _rank_error(k, n_rounds)


def fewest_rounds(k: int) -> int:
    """Count the rounds in which a contestant must be first, and another last, to differ from it."""
    pairs = max(2, k * (k - 1))
    return next(n for n in itertools.count(1) if pairs ** (n - 1) > 1 / ALPHA)


def alike(ranks: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Mark the pairs that the tests cannot tell apart."""
    n_rounds, k = ranks.shape
    if friedman(ranks).pvalue >= ALPHA:
        return np.ones((k, k), bool)
    return _gaps(ranks) / (2 * n_rounds) <= critical_difference(ranks)


def groups(ranks: NDArray[np.float64]) -> list[list[int]]:
    """List the largest sets of two or more contestants that are all alike, best first in each."""
    order = np.argsort(ranks.mean(axis=0), kind="stable")
    same = alike(ranks)
    found: list[list[int]] = []
    for place, first in enumerate(order):
        group = [int(other) for other in order[place:] if same[first, other]]
        if len(group) > 1 and not (found and group[-1] in found[-1]):
            found.append(group)
    return found


def _null_if_small(ranks: NDArray[np.float64]) -> Null | None:
    is_small = ranks.shape[1] <= 2 or centred(ranks).any(axis=1).sum() < _MANY_ROUNDS
    return null_of(ranks) if is_small else None


def _gaps(ranks: NDArray[np.float64]) -> NDArray[np.int64]:
    """Return twice the gap between each two rank sums, which is a whole number."""
    sums = centred(ranks).sum(axis=0)
    return np.abs(sums[:, None] - sums)


@functools.cache
def _critical_range(k: int) -> float:
    return float(stats.studentized_range.ppf(1 - ALPHA, k, np.inf))


def _rank_error(k: int, n_rounds: int) -> float:
    return math.sqrt(k * (k + 1) / (12 * n_rounds))
