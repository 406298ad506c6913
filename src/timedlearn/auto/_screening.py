"""Narrow a wide table to the columns that a candidate has time for.

Columns are ranked by the share of their variance that lies between classes. Each fold ranks them
on its own training rows: a ranking that had seen the held-out labels would flatter every score
(Ambroise and McLachlan 2002). The cost is one pass over the values, for all folds together.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from timedlearn._runtime import checkpoint
from timedlearn.auto._split import Split

_PIECE_CELLS = 2**18
SCREENING_ROWS = 5000


def screen(
    values: NDArray[Any], is_category: NDArray[Any], split: Split, count: int
) -> list[NDArray[np.intp]]:
    """Return, for each fold, the `count` columns to keep. Categories come before all numbers."""
    first = split.n_held if split.n_folds == 1 else 0
    places = np.arange(first, min(len(values), first + SCREENING_ROWS))
    n_classes, n_parts = len(split.prior), split.n_folds + 1
    parts = np.searchsorted(split.bounds, places, "right") - 1  # the last is never held out
    cells = parts * n_classes + split.labels[places]
    ones = np.ones(len(places), values.dtype)
    adder = sparse.csr_array((ones, (cells, places - first)), (n_parts * n_classes, len(places)))
    sizes = _without_each_part(adder.sum(axis=1).reshape(n_parts, n_classes, 1))

    merits = np.empty((split.n_folds, values.shape[1]))
    step = max(16, _PIECE_CELLS // max(len(places), n_parts * n_classes))
    for start in range(0, values.shape[1], step):
        checkpoint()
        with np.errstate(all="ignore"):
            piece = values[first : first + len(places), start : start + step]
            piece = piece - np.nan_to_num(np.fmin.reduce(piece[:16]))  # so that no digits cancel
            piece[~np.isfinite(piece)] = 0
            sums, squares = (
                _without_each_part((adder @ each).reshape(n_parts, n_classes, -1))
                for each in (piece, piece**2)
            )
            centre = sums.sum(axis=1) ** 2 / sizes.sum(axis=1)
            between = (sums**2 / np.maximum(sizes, 1)).sum(axis=1) - centre
            merits[:, start : start + step] = between / (squares.sum(axis=1) - centre)
    merits = np.where(is_category, 2, np.nan_to_num(merits, nan=0, posinf=0, neginf=0))
    return [np.sort(np.argpartition(-merit, count)[:count]) for merit in merits]


def _without_each_part(totals: NDArray[Any]) -> NDArray[np.float64]:
    return totals.sum(axis=0, dtype=np.float64) - totals[:-1]
