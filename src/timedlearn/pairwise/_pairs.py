"""Pairs of classes, and score-matrices.

Pair (i, j), i < j, learns class i as 0 and class j as 1. A row's *vector* holds r_ij for each pair
in row-major order: the upper triangle of its score-matrix, since r_ji = 1 - r_ij.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


def all_pairs(n_classes: int) -> Indices:
    """Return the pairs (i, j), i < j, in row-major order."""
    return np.column_stack(np.triu_indices(n_classes, 1))


def positions(first: Any, second: Any, n_classes: int) -> Any:
    """Return where the pairs (first, second) stand among `all_pairs`."""
    return first * (2 * n_classes - first - 1) // 2 + second - first - 1


def evenly(class_sizes: NDArray[Any], count: int) -> Indices:
    """Return `count` pairs, in an order whose every beginning treats the classes about alike.

    The classes stand in a ring, the largest first. Each meets its neighbour, then the one after.
    """
    m = len(class_sizes)
    ring = np.argsort(-class_sizes, kind="stable")
    gap, place = np.divmod(np.arange(count), m)
    return np.sort(np.column_stack([ring[place], ring[(place + gap + 1) % m]]), axis=1)


def row_major(pairs: Indices) -> Indices:
    """Return the order that sorts the pairs."""
    return np.lexsort(pairs.T[::-1])


def to_matrices(vectors: Floats, pairs: Indices, n_classes: int, absent: float = 0.0) -> Floats:
    """Unfold vectors into score-matrices, with 0 on the diagonal and `absent` for other pairs."""
    matrices = np.full((len(vectors), n_classes, n_classes), absent)
    first, second = pairs.T
    matrices[:, first, second], matrices[:, second, first] = vectors, 1 - vectors
    matrices[:, range(n_classes), range(n_classes)] = 0
    return matrices
