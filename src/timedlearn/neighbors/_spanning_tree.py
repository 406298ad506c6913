"""The minimum spanning tree of a table's rows; neighbors/_spanning.py finds it."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from timedlearn._checks import check_integer
from timedlearn._runtime import Floats, solo, thread_count
from timedlearn.neighbors import _spanning as spanning
from timedlearn.neighbors._metrics import METRICS
from timedlearn.neighbors._native import _tree_edges
from timedlearn.neighbors._neighbors import Neighbors
from timedlearn.neighbors._precomputed import PrecomputedIndex


def spanning_tree(
    X: ArrayLike, *, metric: str = "euclidean", min_samples: int = 1, n_jobs: int | None = None
) -> tuple[NDArray[np.intp], Floats]:
    """Find the exact minimum spanning tree: the slow step of single linkage and of HDBSCAN.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        With ``metric="precomputed"``, the symmetric matrix of distances among the samples.
    metric : str, default="euclidean"
        Any that `Neighbors` takes.
    min_samples : int, default=1
        Above 1, an edge weighs the mutual reachability of its ends: the largest of their distance
        and their two core distances. A sample's core distance reaches `min_samples` samples,
        itself included, as in scikit-learn's HDBSCAN.
    n_jobs : int, optional
        Threads. None is every usable core, capped by ``OMP_NUM_THREADS``.

    Returns
    -------
    edges : ndarray of shape (n_samples - 1, 2)
        The two samples that each edge joins, the lower index first.
    weights : ndarray of shape (n_samples - 1,)
        Rising; edges of equal weight are in the order of their ends.

    Examples
    --------
    >>> spanning_tree([[0], [5], [1]])
    (array([[0, 2],
           [1, 2]]), array([1., 4.]))
    """
    check_integer("min_samples", min_samples)
    index = Neighbors(metric=metric, n_jobs=n_jobs).fit(X)._index
    if min_samples > len(index.rows):
        raise ValueError(f"min_samples is {min_samples}, but X has only {len(index.rows)} samples.")
    if isinstance(index, PrecomputedIndex):
        ends, sums = index.spanning_tree(min_samples)
    elif min_samples == 1:
        ends, sums = spanning.spanning_edges(index, thread_count(n_jobs))
    else:
        ends, sums = spanning.reachability_tree(index, thread_count(n_jobs), min_samples)
    return _tree_edges.in_rising_order(solo(), ends, METRICS[metric].report(sums))
