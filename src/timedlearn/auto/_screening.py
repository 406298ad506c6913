"""Rank the columns of a wide table by the share of their variance that lies between classes.

Each fold ranks them on its own training rows: a ranking that had seen the held-out labels would
flatter every score (Ambroise and McLachlan 2002). One pass over a sample serves all the folds.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from timedlearn._runtime import checkpoint

_PIECE_CELLS = 2**18
_MOST_ROWS = 5000


def rank_columns(
    values: NDArray[Any],
    is_category: NDArray[Any],
    labels: NDArray[Any],
    trains: Sequence[NDArray[Any]],
) -> NDArray[np.intp]:
    """Return each fold's columns, best first, given its training rows. Categories come first."""
    places = np.unique(np.concatenate([train[:_MOST_ROWS] for train in trains]))
    learns = np.array([np.isin(places, train[:_MOST_ROWS]) for train in trains])
    # Rows that the same folds learn from are summed once.
    teaches, parts = np.unique(learns, axis=1, return_inverse=True)
    n_parts, n_classes = teaches.shape[1], labels.max() + 1
    cells = parts.ravel() * n_classes + labels[places], np.arange(len(places))
    ones = np.ones((len(places), 1), values.dtype)
    adder = sparse.csr_array((ones[:, 0], cells), (n_parts * n_classes, len(places)))

    def by_fold_and_class(piece: NDArray[Any]) -> NDArray[Any]:
        sums = (adder @ piece).reshape(n_parts, n_classes, -1)
        return np.einsum("fp,pcj->fcj", teaches.astype(np.float64), sums)

    sizes, merits = by_fold_and_class(ones), np.empty((len(trains), values.shape[1]))
    step = max(16, _PIECE_CELLS // max(len(places), n_parts * n_classes))
    for start in range(0, values.shape[1], step):
        checkpoint()
        with np.errstate(all="ignore"):
            piece = values[places, start : start + step]
            piece -= np.nan_to_num(np.fmin.reduce(piece[:16]))  # so that no digits cancel
            piece[~np.isfinite(piece)] = 0
            sums, squares = by_fold_and_class(piece), by_fold_and_class(piece**2)
            centre = sums.sum(axis=1) ** 2 / sizes.sum(axis=1)
            between = (sums**2 / np.maximum(sizes, 1)).sum(axis=1) - centre
            merits[:, start : start + step] = between / (squares.sum(axis=1) - centre)
    merits = np.where(is_category, 2, np.nan_to_num(merits, nan=0, posinf=0, neginf=0))
    return np.argsort(-merits, axis=1, kind="stable")
