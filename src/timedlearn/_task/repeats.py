"""Find and merge the rows that are copies of each other, in linear time.

Rows are compared by a 64-bit hash of their values, so neither their dtype nor their being sparse
counts, and a gap equals a gap. Among a billion rows, two different ones collide with a chance of
3%; among ten million, of 3 in a million. Searches that must be exact give `link` the rows instead.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from timedlearn._runtime import Floats, Ids, solo
from timedlearn._task._native import _copies, _merging

Hashes = NDArray[np.uint64]

_VALUES_A_GRAIN = 2**16


def hash_rows(rows: Any, labels: NDArray[Any] | None = None) -> Hashes:
    """Return 64 bits for each row of a dense or CSR matrix, the same for equal rows and labels."""
    hashes = np.zeros(rows.shape[0], np.uint64) if labels is None else labels.astype(np.uint64)
    job = solo(len(hashes), 1 + _VALUES_A_GRAIN * len(hashes) // max(1, rows.size))
    if sparse.issparse(rows):
        values, columns = np.require(rows.data, "f8", "C"), np.require(rows.indices, "i4", "C")
        _copies.hash_sparse(job, values, columns, np.require(rows.indptr, "i8", "C"), hashes)
    else:
        dtype = np.float32 if rows.dtype == np.float32 else np.float64
        _copies.hash_dense(job, np.require(rows, dtype, "A"), hashes)
    return hashes


def first_equal(hashes: Hashes) -> NDArray[np.int32]:
    """Return, for each hash, where it first occurs."""
    firsts, nexts, distinct = np.empty((3, len(hashes)), np.int32)
    if len(hashes):
        _copies.link(solo(), hashes.view(np.float64)[:, None], False, firsts, nexts, distinct)
    return firsts


def first_copies(rows: Any, labels: NDArray[Any] | None = None) -> NDArray[np.int32]:
    """Return, for each row, the first that has its values and its label."""
    return first_equal(hash_rows(rows, labels))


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
    """Merge the rows of equal hash and label into one *member* that has their weight.

    Members are sorted by class and then by hash, so a model that is made from them depends neither
    on the order of the rows nor on whether a row was repeated or weighted. The hashes' leading bits
    must be well spread.
    """
    n = len(hashes)
    member_of, ids, totals = np.empty(n, np.int32), np.empty(n, np.int32), np.zeros(n)
    starts = np.zeros(n_classes + 1, np.int64)
    weights = None if weights is None else np.ascontiguousarray(weights, np.float64)
    given = hashes, np.ascontiguousarray(labels, np.int32), weights
    _merging.merge(solo(), *given, np.zeros((2, n + 1), np.int32), member_of, ids, totals, starts)
    return Merged(ids[: starts[-1]], totals[: starts[-1]], starts, member_of)


def merge_copies(rows: Any, labels: NDArray[Any], weights: Floats | None) -> tuple[Ids, Floats]:
    """Return the ``ids`` and ``weights`` of the rows' members."""
    return merge_hashed(hash_rows(rows), labels, weights, int(labels.max()) + 1)[:2]
