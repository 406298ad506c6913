"""Merge the copies of each row into one *member* that has their weight.

Members are sorted by class and then by hash, so a model that is made from them depends neither on
the order of the rows nor on whether a row was repeated or weighted. It takes linear time, and a
deadline can end it.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Floats, Ids, solo
from timedlearn._task._native import _merging


class Merged(NamedTuple):
    #: Each member's first row that has a weight, and the weight of all its rows.
    ids: Ids
    weights: Floats
    #: Where each class's members start, and where the last ends.
    class_starts: NDArray[np.int64]
    #: Each row's member, or -1 if its weight is 0.
    member_of: Ids


def merge_hashed(
    hashes: NDArray[np.uint64], labels: NDArray[Any], weights: Floats | None, n_classes: int
) -> Merged:
    """Merge the rows of equal hash and label. The hashes' leading bits must be well spread."""
    n = len(hashes)
    member_of, ids, totals = np.empty(n, np.int32), np.empty(n, np.int32), np.zeros(n)
    starts = np.zeros(n_classes + 1, np.int64)
    weights = None if weights is None else np.ascontiguousarray(weights, np.float64)
    given = hashes, np.ascontiguousarray(labels, np.int32), weights
    _merging.merge(solo(), *given, np.zeros((2, n + 1), np.int32), member_of, ids, totals, starts)
    return Merged(ids[: starts[-1]], totals[: starts[-1]], starts, member_of)
