"""Random trees on features that are bytes already, for a caller that walks the trees itself."""

from functools import lru_cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import threads as team
from timedlearn.trees._binning import BINS, Binning
from timedlearn.trees._forest import count_tries
from timedlearn.trees._native import _trees
from timedlearn.trees._storage import TreeArrays


class ByteTrees(NamedTuple):
    """A row goes to a split's first child if its byte is at most the threshold.

    A child is a later split, or else ``~child`` is a row of `shares`. Row k of those is one vote
    for class k, and rows past the classes are the leaves that hold several.
    """

    roots: NDArray[np.int32]
    features: NDArray[np.int32]
    thresholds: NDArray[np.uint8]
    children: NDArray[np.int32]
    shares: NDArray[np.float32]


def grow_on_bytes(
    rows: NDArray[np.uint8],
    labels: NDArray[np.integer[Any]],
    n_classes: int,
    *,
    n_trees: int,
    seed: int,
    threads: int = 1,
    max_features: float | str = "sqrt",
    min_samples_leaf: int = 1,
) -> ByteTrees:
    """Grow trees on `rows` of bytes from 1 to 255, each of which is its own bin."""
    n_rows, n_features = rows.shape
    bins = np.zeros((-(-n_rows // _trees.BLOCK), n_features | 1, _trees.BLOCK), np.uint8)
    for block, start in zip(bins, range(0, n_rows, _trees.BLOCK), strict=True):
        block[:n_features, : n_rows - start] = rows[start : start + _trees.BLOCK].T
    table = SimpleNamespace(bins=bins, labels=np.ascontiguousarray(labels, np.int32), weights=None)
    binning, trees = _identity(n_features), [b""] * n_trees
    shape = (n_rows, n_classes, min_samples_leaf, count_tries(max_features, binning), 1, 1.0)
    team.run(_trees.grow_random, n_trees, 1, threads, binning.native, table, *shape, seed, 0, trees)
    arrays = TreeArrays.of(trees, n_classes)
    (roots, splits), shares = arrays.linked(n_classes), arrays.leaves(n_classes)
    thresholds = ((splits[:, 1] & 255) + (splits[:, 1] >> 8)).astype(np.uint8)
    return ByteTrees(roots, splits[:, 0].copy(), thresholds, splits[:, 2:].copy(), shares)


@lru_cache(4)
def _identity(n_features: int) -> Binning:
    edges = np.append(np.arange(1.5, BINS - 1), [np.inf, np.inf])
    slots = np.roll(np.arange(n_features * BINS, dtype=np.int32).reshape(-1, BINS), -1, axis=1)
    starts = np.arange(n_features + 1, dtype=np.int64) * BINS
    return Binning(starts, np.tile(edges, n_features), slots.ravel(), np.zeros(n_features, bool))
