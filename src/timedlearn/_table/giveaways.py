"""Find the columns that alone give the label away, as a copy of it or a later record of it does.

Sort a sample by the column: if neighbours then nearly never differ in class, it tells the class.
The cost is that of sorting a few hundred rows of each column.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from timedlearn._runtime import checkpoint

_MOST_ROWS, _LEAST_ROWS, _MOST_CELLS = 600, 40, 2**18
_COLUMNS_AT_ONCE = 512
_TOLERATED = 0.01  # of the changes of class that a useless column would show


def find_giveaways(values: NDArray[Any], labels: NDArray[Any]) -> list[int]:
    """Return their positions. The rows of `values` come in random order."""
    labels = labels[: 50 * _MOST_ROWS]
    size = min(_MOST_ROWS, max(_LEAST_ROWS, _MOST_CELLS // max(1, values.shape[1])))
    ranks = pd.Series(labels).groupby(labels).cumcount().to_numpy()
    rows = np.flatnonzero(ranks < max(4, size // (labels.max() + 1)))[:size]
    labels, counts = labels[rows], np.bincount(labels[rows])
    by_chance = len(rows) - (counts**2).sum() / len(rows)
    n_borders = np.count_nonzero(counts) - 1
    if by_chance < _LEAST_ROWS / 2 + 2 * n_borders:
        return []
    found = []
    for start in range(0, values.shape[1], _COLUMNS_AT_ONCE):
        checkpoint()
        columns = np.nan_to_num(values[rows, start : start + _COLUMNS_AT_ONCE].T, nan=np.inf)
        order = np.argsort(columns, axis=1, kind="stable")
        ordered, classes = np.take_along_axis(columns, order, axis=1), labels[order]
        is_tie, differs = ordered[:, 1:] == ordered[:, :-1], classes[:, 1:] != classes[:, :-1]
        # The step from one repeated value to another is no mistake: a code may stand for any class.
        is_between_codes = np.zeros_like(is_tie)
        is_between_codes[:, 1:-1] = is_tie[:, :-2] & ~is_tie[:, 1:-1] & is_tie[:, 2:]
        within_ties = (differs & is_tie).sum(axis=1)
        elsewhere = (differs & ~is_tie & ~is_between_codes).sum(axis=1)
        mistakes = within_ties + np.maximum(0, elsewhere - n_borders)
        found += (start + np.flatnonzero(mistakes <= _TOLERATED * by_chance)).tolist()
    return found
