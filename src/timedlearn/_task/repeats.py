"""Find the rows that are copies of each other.

Rows are compared by a 64-bit hash of their values, so neither their dtype nor their being sparse
counts, and a gap equals a gap. Among a billion rows, two different ones collide with a chance of
3%; among ten million, of 3 in a million. Searches that must be exact give `link` the rows instead.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from timedlearn._runtime import checkpoint, solo
from timedlearn._task._native import _copies

Hashes = NDArray[np.uint64]

_VALUES_A_GRAIN = 2**16


def hash_rows(rows: Any, labels: NDArray[Any] | None = None) -> Hashes:
    """Return 64 bits for each row of a dense or CSR matrix, the same for equal rows and labels."""
    hashes = np.zeros(rows.shape[0], np.uint64) if labels is None else labels.astype(np.uint64)
    job = solo(len(hashes), 1 + _VALUES_A_GRAIN * len(hashes) // max(1, rows.size))
    if sparse.issparse(rows):
        parts = zip((rows.data, rows.indices, rows.indptr), ("f8", "i4", "i8"), strict=True)
        _copies.hash_sparse(job, *(np.ascontiguousarray(*part) for part in parts), hashes)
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


def merge_copies(
    rows: Any, labels: NDArray[Any], weights: NDArray[Any] | None
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Return the first of each set of copies, and the set's weight. Sets of weight 0 are left out.

    They are sorted by class and then by hash, so a model that is made from them depends neither on
    the order of the rows nor on whether a row was repeated or weighted.
    """
    hashes = hash_rows(rows, labels)
    totals = np.bincount(first_equal(hashes), weights).astype(np.float64)
    kept = np.flatnonzero(totals)
    kept = kept[np.argsort(hashes[kept])]
    checkpoint()
    kept = kept[np.argsort(labels[kept].astype(np.min_scalar_type(labels.max())), kind="stable")]
    return kept, totals[kept]
