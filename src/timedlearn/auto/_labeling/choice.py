"""Choose the rows to label next."""

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Floats, checkpoint
from timedlearn.auto._labeling.ridge import Singles, likeness
from timedlearn.opf import OPFClustering

_CLUSTERED_ROWS = 2000
_CLUSTER_NEIGHBOURS = 30  # few, since a class in two clusters costs less than two classes in one
_SHORTLIST = 5  # times the rows that are wanted
_SAME = 0.998  # a likeness that rounding cannot tell from 1


def typical_rows(dense: Singles, order: NDArray[np.intp], threads: int) -> NDArray[np.intp]:
    """Cluster the first rows of `order`; return their middle rows, large and far apart first."""
    rows = order[:_CLUSTERED_ROWS]
    if len(rows) < 3:
        return rows
    clustering = OPFClustering(_CLUSTER_NEIGHBOURS, metric="euclidean", n_jobs=threads)
    clusters = clustering.fit(dense[rows]).labels_
    middles, sizes = np.zeros(clusters.max() + 1, np.intp), np.bincount(clusters)
    for cluster in range(len(middles)):
        own = rows[clusters == cluster]
        middles[cluster] = own[np.square(dense[own] - dense[own].mean(axis=0)).sum(axis=1).argmin()]
    return middles[unlike_each_other(dense[middles], np.sqrt(sizes), len(middles), dense[:0])]


def unlike_each_other(dense: Singles, worth: Floats, count: int, taken: Singles) -> list[int]:
    """Choose rows in turn, by their worth times their distance from those chosen or `taken`."""
    nearest = likeness(dense, taken).max(axis=1, initial=np.exp(-1))
    chosen: list[int] = []
    for _ in range(min(count, len(dense))):
        checkpoint()
        chosen.append(int(np.argmax(worth * np.maximum(_SAME - nearest, 1e-9))))
        nearest = np.maximum(nearest, likeness(dense, dense[chosen[-1:]])[:, 0])
        worth = np.where(np.arange(len(worth)) == chosen[-1], -1, worth)
    return chosen


def uncertain(dense: Singles, proba: Floats, count: int, labelled: Singles) -> NDArray[np.intp]:
    """Choose rows whose two likeliest classes are close (Scheffer et al. 2001), spread out."""
    second, first = np.partition(proba, -2, axis=1)[:, -2:].T
    order = np.argsort(first - second, kind="stable")
    # Copies are equally uncertain, so they stand side by side, and one is enough.
    is_copy = np.append(False, np.diff((first - second)[order]) == 0)
    is_copy[is_copy] = (dense[order[is_copy]] == dense[order[np.roll(is_copy, -1)]]).all(axis=1)
    order = order[np.argsort(is_copy, kind="stable")][: _SHORTLIST * count]
    is_new = likeness(dense[order], labelled).max(axis=1) < _SAME
    worth = (1 - first + second)[order] * is_new + 1e-9
    return order[unlike_each_other(dense[order], worth, count, dense[:0])]
