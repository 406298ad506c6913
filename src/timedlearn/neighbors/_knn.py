"""Exact k-nearest neighbours, with k chosen by leave-one-out as in Saito et al. (2015)."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from timedlearn._checks import check_choice, check_integer, check_number
from timedlearn._runtime import Floats, Ids, solo, take, thread_count
from timedlearn.neighbors._base import KNeighborsEstimator
from timedlearn.neighbors._classifier import IndexedClassifier
from timedlearn.neighbors._index import Index
from timedlearn.neighbors._metrics import METRICS
from timedlearn.neighbors._native import _votes

Neighbours = tuple[Floats, Ids]


class KNNClassifier(IndexedClassifier, KNeighborsEstimator):
    """Exact k-nearest neighbours.

    Of two samples at the same distance, the earlier is the nearer. A tied vote goes to the class
    that comes first in `classes_`.

    Parameters
    ----------
    n_neighbors : int or sequence of int, default=5
        k. Of several, the one with the best leave-one-out accuracy is taken, and the smallest on a
        tie. While there are fewer than k samples, all of them vote.
    weights : {"uniform", "distance"}, default="uniform"
        "distance" weighs a vote by 1 / distance; neighbours at distance 0 then vote alone.
    metric : str, default="euclidean"
        Or "cosine", "log_euclidean", "manhattan", "chi_squared", "canberra", "bray_curtis",
        "squared_chord", "libopf_chi_squared", "libopf_canberra", "libopf_bray_curtis" or
        "precomputed".
    algorithm : {"auto", "tree", "brute"}, default="auto"
        How to search. It changes the speed and never the result.
    n_jobs : int, optional
        Threads. None is every usable core, capped by ``OMP_NUM_THREADS``.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_neighbors_ : int
        The k in use.
    """

    def __init__(
        self,
        n_neighbors: int | Sequence[int] = 5,
        *,
        weights: str = "uniform",
        metric: str = "euclidean",
        algorithm: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.metric = metric
        self.algorithm = algorithm
        self.n_jobs = n_jobs

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("weights", self.weights, ("uniform", "distance"))
        candidate_ks(self.n_neighbors)

    def _learn(self, earlier: Self | None) -> None:
        n, candidates = len(self._labels), candidate_ks(self.n_neighbors)
        testable = [k for k in candidates if k < n]
        self._others: Neighbours | None = None
        self.n_neighbors_ = min(candidates[0], n)
        if len(testable) > 1:
            self._others = others = self._nearest_others(testable[-1], earlier)
            hits = [np.count_nonzero(self._vote(others, k) == self._labels) for k in testable]
            self.n_neighbors_ = testable[np.argmax(hits)]

    def _nearest_others(self, k: int, earlier: Self | None) -> Neighbours:
        """Find each sample's k nearest among the others; its copies count, its own index not."""
        index, threads = self._index, thread_count(self.n_jobs)
        known = None if earlier is None else earlier._others
        if known is None or known[1].shape[1] != k or not isinstance(index, Index):
            return index.nearest_others(k, threads)
        n_old = len(known[1])
        old, new = index.rows[:n_old], index.rows[n_old:]
        among_new = Index(new, index.kernel, index.algorithm, threads)
        distances, indices = among_new.nearest(old, min(k, len(new)), threads)
        added = index.nearest_others(k, threads, first=n_old)
        others = np.vstack([known[0], added[0]]), np.vstack([known[1], added[1]])
        changed = np.flatnonzero(distances[:, 0] < known[0][:, -1])
        distances = np.hstack([known[0][changed], distances[changed]])
        indices = np.hstack([known[1][changed], indices[changed] + n_old])
        order = np.argsort(distances, axis=1, kind="stable")[:, :k]
        others[0][changed] = np.take_along_axis(distances, order, axis=1)
        others[1][changed] = np.take_along_axis(indices, order, axis=1)
        return others

    def _vote(self, neighbours: Neighbours, k: int, shares: Floats | None = None) -> Ids:
        weights = None
        if self.weights == "distance":
            distances = METRICS[self._fitted_metric].report(neighbours[0])
            least = distances[:, :1]
            weights = np.divide(least, distances, np.ones_like(distances), where=distances > least)
        winners = np.empty(len(neighbours[1]), np.int32)
        classes = self._labels, len(self.classes_)
        _votes.elect(solo(), neighbours[1], k, *classes, weights, winners, shares)
        return winners

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the label that most of each query's neighbours have.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            With ``metric="precomputed"``, a row holds the distances to the training samples.

        Returns
        -------
        ndarray of shape (n_queries,)
        """
        (labels,) = self._answer(self._queries(X), self._winners, self.n_neighbors_)
        return take(self.classes_, labels)

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return each class's share of the votes.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)

        Returns
        -------
        ndarray of shape (n_queries, n_classes)
            The columns are in the order of `classes_`.
        """
        queries = self._queries(X)
        return self._answer(queries, self._shares, self.n_neighbors_ + len(self.classes_))[0]

    def _winners(self, queries: NDArray[Any], threads: int) -> tuple[Ids]:
        k = self.n_neighbors_
        neighbours = self._index.nearest(queries, k, threads)
        return (take(self._labels, neighbours[1][:, 0]) if k == 1 else self._vote(neighbours, k),)

    def _shares(self, queries: NDArray[Any], threads: int) -> tuple[Floats]:
        k, shares = self.n_neighbors_, np.empty((len(queries), len(self.classes_)))
        self._vote(self._index.nearest(queries, k, threads), k, shares)
        return (shares,)

    def _usual_k(self) -> int:
        return self.n_neighbors_

    def _export(self) -> dict[str, Any]:
        return {**super()._export(), "n_neighbors": self.n_neighbors_}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        k: Any = state.get("n_neighbors")
        check_integer("n_neighbors", k)
        check_number("n_neighbors", k, most=len(self._labels))
        self.n_neighbors_, self._others = k, None


def candidate_ks(n_neighbors: Any) -> list[int]:
    """Check one k or a sequence of them, and return the distinct values, rising."""
    several = isinstance(n_neighbors, list | tuple | range) or np.ndim(n_neighbors) == 1
    values = list(n_neighbors) if several and len(n_neighbors) else [n_neighbors]
    for k in values:
        check_integer("n_neighbors", k)
    return sorted(set(map(int, values)))
