"""The optimum-path forest classifier on a k-nearest-neighbour graph (Papa and Falcão 2008).

Training is one neighbour search and a conquest of linear time, and choosing k adds one more search.
"""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from timedlearn._runtime import Floats, Ids, Matrix, thread_count
from timedlearn._task import rank_within_group
from timedlearn.neighbors import METRICS, IndexedClassifier, candidate_ks
from timedlearn.opf._density import Conquest, DensityGraph

_HOLD_OUT_EVERY = 5


class KNNGraphOPFClassifier(IndexedClassifier):
    """Optimum-Path Forest on the k-NN graph, in which dense regions win disputed rows.

    Each sample's k nearest others give it a density, and the peaks of each class conquer the rest
    of it. A sample's value is the lowest density on its path. A query takes the label of the
    nearest of its k neighbours with the greatest min(that value, the query's density). This is
    LibOPF's ``opfknn_train`` and ``opfknn_classify``.

    Parameters
    ----------
    n_neighbors : int or sequence of int, default=(1, 3, 5, 9)
        k. To choose among several, every fifth sample of each class is held out; the most accurate
        k on those, and the smallest on a tie, is then fitted on all samples. k is at most the
        number of other samples.
    metric : str, default="log_euclidean"
        Any of `OPFClassifier`'s. Densities depend on the distances themselves, so "euclidean" can
        give other labels than "log_euclidean".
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
        n_neighbors: int | Sequence[int] = (1, 3, 5, 9),
        *,
        metric: str = "log_euclidean",
        algorithm: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.algorithm = algorithm
        self.n_jobs = n_jobs

    def _check_parameters(self) -> None:
        super()._check_parameters()
        candidate_ks(self.n_neighbors)

    def _learn(self, earlier: Self | None) -> None:
        threads = thread_count(self.n_jobs)
        k = max(1, min(self._best_k(threads), len(self._labels) - 1))
        graph = DensityGraph(self._index, self.metric, [k], threads)
        self._set_conquest(graph.conquer(k, self._labels)[1])

    def _best_k(self, threads: int) -> int:
        candidates = candidate_ks(self.n_neighbors)
        is_held = rank_within_group(self._labels) % _HOLD_OUT_EVERY == _HOLD_OUT_EVERY - 1
        held, rest = np.flatnonzero(is_held), np.flatnonzero(~is_held).astype(np.int32)
        testable = [k for k in candidates if k < len(rest)]
        if len(testable) < 2 or not len(held):
            return candidates[0]
        index, labels = self._index.subset(rest, threads), self._labels[rest]
        queries = self._index.rows[np.ix_(held, rest) if self.metric == "precomputed" else held]
        sums, ids = index.nearest(queries, testable[-1], threads)
        weights = METRICS[self.metric].report(sums)
        graph = DensityGraph(index, self.metric, testable, threads)

        def hits(k: int) -> int:
            conquerors = graph.conquer(k, labels)[1].conquerors(weights, ids)
            return int(np.count_nonzero(labels[conquerors] == self._labels[held]))

        return max(testable, key=hits)

    def _set_conquest(self, conquest: Conquest) -> None:
        self._conquest, self.n_neighbors_ = conquest, conquest.k

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the label of each row.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            With ``metric="precomputed"``, a row holds the distances to the training samples.

        Returns
        -------
        ndarray of shape (n_queries,)
        """
        (labels,) = self._answer(self._queries(X), self._winners, 3 * self.n_neighbors_)
        return self.classes_.take(labels)

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return each class's share of a row's k neighbours.

        If the predicted class has fewer of them than another, it is counted as having as many. It
        is then raised by one unit in the last place, so it always has the largest probability.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)

        Returns
        -------
        ndarray of shape (n_queries, n_classes)
            In the order of `classes_`.
        """
        queries = self._queries(X)
        return self._answer(queries, self._shares, 3 * self.n_neighbors_ + len(self.classes_))[0]

    def _conquer(self, queries: Matrix, threads: int) -> tuple[Ids, Ids]:
        """Return each query's label, and its neighbours."""
        sums, ids = self._index.nearest(queries, self.n_neighbors_, threads)
        conquerors = self._conquest.conquerors(METRICS[self._fitted_metric].report(sums), ids)
        return self._labels.take(conquerors), ids

    def _winners(self, queries: Matrix, threads: int) -> tuple[Ids]:
        return self._conquer(queries, threads)[:1]

    def _shares(self, queries: Matrix, threads: int) -> tuple[Floats]:
        winners, ids = self._conquer(queries, threads)
        rows, n_classes = np.arange(len(ids)), len(self.classes_)
        cells = rows[:, None] * n_classes + self._labels.take(ids)
        votes = np.bincount(cells.ravel(), minlength=len(ids) * n_classes).reshape(-1, n_classes)
        votes[rows, winners] = most = votes.max(axis=1)
        shares = votes / votes.sum(axis=1, keepdims=True)
        is_tied = (votes == most[:, None]).sum(axis=1) > 1
        tied = rows[is_tied], winners[is_tied]
        shares[tied] = np.nextafter(shares[tied], 1)
        return (shares,)

    def _export(self) -> dict[str, Any]:
        return {**super()._export(), **self._conquest._asdict()}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._set_conquest(Conquest.restore(state, len(self._labels)))
