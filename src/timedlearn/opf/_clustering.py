"""Clustering by optimum-path forest (Rocha, Cappabianco and Falcão 2009).

One search lists each row's nearest others, and every k up to that length is then tried on the
lists. Memory is about 20 bytes for each row and neighbour.
"""

import math
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClusterMixin

from timedlearn._checks import check_integer, check_size, check_stored
from timedlearn._runtime import Ids, Matrix, drafting, thread_count
from timedlearn.neighbors import METRICS, IndexedEstimator, PrecomputedIndex, spanning_edges
from timedlearn.opf._density import Conquest, DensityGraph
from timedlearn.opf._merging import Passes, merge_small, passes_of


class OPFClustering(ClusterMixin, IndexedEstimator):
    """Find clusters of any shape, and their number: one for each peak of the data's density.

    Each sample is joined to its k nearest others, which give it a density. Every peak conquers the
    samples that it reaches by the path with the highest lowest point. k is the first from 1 to
    `max_neighbors` whose clusters have the least normalised cut. This is LibOPF's ``opf_cluster``.

    Parameters
    ----------
    max_neighbors : int, default=50
        The largest k to try. A larger one smooths the density, and so gives fewer clusters: keep
        it below the size of the clusters that you expect. If there are not that many other
        samples, a fifth of the samples is used in its place.
    min_cluster_size : int or float, optional
        A number of samples, or a share of them. Each smaller cluster joins a neighbour, across the
        densest pass between them. Without it, an outlier is often a cluster of its own.
    metric : str, default="log_euclidean"
        Any of `OPFClassifier`'s. Densities depend on the distances themselves, so "euclidean" gives
        other clusters than "log_euclidean".
    algorithm : {"auto", "tree", "brute"}, default="auto"
        How to search. It changes the speed and never the result.
    n_jobs : int, optional
        Threads. None is every usable core, capped by ``OMP_NUM_THREADS``.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each sample's cluster, numbered from 0 by falling density of its peak.
    n_clusters_ : int
    n_neighbors_ : int
        The k that was chosen.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> X, _ = make_blobs(300, centers=[[0, 0], [9, 9], [0, 9]], random_state=0)
    >>> OPFClustering().fit(X).n_clusters_
    3
    """

    def __init__(
        self,
        max_neighbors: int = 50,
        *,
        min_cluster_size: int | float | None = None,
        metric: str = "log_euclidean",
        algorithm: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.max_neighbors = max_neighbors
        self.min_cluster_size = min_cluster_size
        self.metric = metric
        self.algorithm = algorithm
        self.n_jobs = n_jobs

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_integer("max_neighbors", self.max_neighbors)
        if self.min_cluster_size is not None:
            check_size("min_cluster_size", self.min_cluster_size)

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Cluster the samples.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            It is copied. With ``metric="precomputed"``, the square matrix of distances among the
            samples.
        y : ignored

        Returns
        -------
        self
        """
        self._check_parameters()
        with drafting(self) as draft:
            draft._index_rows(draft._checked(X, reset=True))
            draft._set_clusters(*draft._find_clusters())
        return self

    def _find_clusters(self) -> tuple[Ids, Conquest]:
        n = len(self._index.rows)
        # Joining every row to all others would always give one cluster, which cuts nothing.
        most = self.max_neighbors if self.max_neighbors < n else max(1, n // 5)
        ks = range(1, most + 1)
        graph = DensityGraph(self._index, self.metric, ks, thread_count(self.n_jobs))
        k = graph.least_cut()
        clusters, conquest = graph.conquer(k)
        clusters = _with_copies_together(clusters, graph)
        size = self.min_cluster_size
        if size is not None:
            least = int(size) if isinstance(size, Integral) else math.ceil(size * n)
            clusters = self._merged(clusters, graph, k, least)
        return clusters, conquest

    def _merged(self, clusters: Ids, graph: DensityGraph, k: int, least: int) -> Ids:
        """Merge over the graph's arcs; an island that stays too small joins the nearest cluster."""
        passes = passes_of(clusters, graph.ids[:, :k], graph.weights, graph.densities[k - 1])
        clusters = merge_small(clusters, passes, least)
        if clusters.any() and np.bincount(clusters).min() < least:
            if isinstance(self._index, PrecomputedIndex):
                ends, lengths = self._index.spanning_tree()
            else:
                ends, lengths = spanning_edges(self._index, graph.threads)
            clusters = merge_small(clusters, Passes(ends, np.zeros(len(ends)), lengths), least)
        return clusters

    def _set_clusters(self, clusters: Ids, conquest: Conquest) -> None:
        self._conquest, self.n_neighbors_ = conquest, conquest.k
        self.labels_ = clusters.astype(np.intp)
        self.n_clusters_ = int(clusters.max()) + 1

    def predict(self, X: ArrayLike) -> NDArray[np.intp]:
        """Give each row the cluster that would conquer it.

        That is the cluster of the nearest of its `n_neighbors_` neighbours that offers the densest
        path. A row that equals a training sample gets that sample's cluster.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            With ``metric="precomputed"``, a row holds the distances to the training samples.

        Returns
        -------
        ndarray of shape (n_queries,)
        """
        return self._answer(self._queries(X), self._clusters_of, 3 * self.n_neighbors_)[0]

    def _clusters_of(self, queries: Matrix, threads: int) -> tuple[NDArray[np.intp]]:
        sums, ids = self._index.nearest(queries, self.n_neighbors_, threads)
        conquerors = self._conquest.conquerors(METRICS[self._fitted_metric].report(sums), ids)
        return (self.labels_.take(np.where(sums[:, 0] == 0, ids[:, 0], conquerors)),)

    def _export(self) -> dict[str, Any]:
        return {**super()._export(), **self._conquest._asdict(), "labels": self.labels_}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        n = len(self._index.rows)
        clusters = check_stored(state, "labels", "i", (n,), 0, n - 1)
        self._set_clusters(clusters, Conquest.restore(state, n))


def _with_copies_together(clusters: Ids, graph: DensityGraph) -> Ids:
    """Give each row the cluster of its first copy: two clusters can reach copies at once."""
    nearest = graph.ids[:, 0]
    copies = np.flatnonzero((graph.weights[:, 0] == 0) & (nearest < np.arange(len(clusters))))
    clusters[copies] = clusters[nearest[copies]]
    return (np.cumsum(np.bincount(clusters) > 0, dtype=np.int32) - 1).take(clusters)
