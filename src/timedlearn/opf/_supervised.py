"""The supervised Optimum-Path Forest classifier (Papa, Falcão and Suzuki 2009).

Training is a minimum spanning tree and two linear sweeps over it; prediction is a bounded
nearest-neighbour search. Both compare the kernel's sums, and arc weights appear only in what is
reported.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from timedlearn._checks import check_stored
from timedlearn._runtime import Floats, Ids, mapped, solo, take, thread_count
from timedlearn.neighbors import (
    METRICS,
    Paths,
    PrecomputedIndex,
    PrecomputedPaths,
    Rooted,
    forest,
    spanning_edges,
)
from timedlearn.opf._pruning import PrunableForest


class OPFClassifier(PrunableForest):
    """Optimum-Path Forest: an exact classifier with nothing to tune.

    The prototypes are both ends of each edge of the minimum spanning tree that joins two classes.
    A sample's cost C is the least, over paths from a prototype, of the path's longest arc. A query
    t takes the label of the sample s with the least (max(C(s), d(s, t)), d(s, t), index).

    Parameters
    ----------
    metric : str, default="log_euclidean"
        "log_euclidean" is LibOPF's ``100000 * ln(1 + |a - b|^2)`` and gives the same labels as
        "euclidean". The others are "manhattan", "chi_squared", "canberra", "bray_curtis",
        "squared_chord", "cosine", "libopf_chi_squared", "libopf_canberra", "libopf_bray_curtis" and
        "precomputed".
    algorithm : {"auto", "tree", "brute"}, default="auto"
        How to search. It changes the speed and never the result.
    n_jobs : int, optional
        Threads. None is every usable core, capped by ``OMP_NUM_THREADS``.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    path_costs_ : ndarray of shape (n_samples,)
        C for each sample, in the metric's units. With one class there is no prototype, and every
        cost is infinite.
    predecessors_ : ndarray of shape (n_samples,)
        The sample before it on an optimum path; -1 where there is none.
    prototype_indices_ : ndarray of shape (n_prototypes,)
        The prototypes, ascending.
    kept_indices_ : ndarray of shape (n_samples,)
        Only on a model that `prune` returned: its samples' positions in the model it came from.
    """

    def __init__(
        self, *, metric: str = "log_euclidean", algorithm: str = "auto", n_jobs: int | None = None
    ) -> None:
        self.metric = metric
        self.algorithm = algorithm
        self.n_jobs = n_jobs

    def _learn(self, earlier: Self | None) -> None:
        n = len(self._labels)
        self._tree: Rooted | None = None
        if len(self.classes_) >= n > 1 and len(set(self._labels.tolist())) == n:
            # Every edge joins two classes, so every row is a prototype.
            self._set_forest(np.zeros(n), np.full(n, -1, np.int32))
        else:
            self._tree = self._rooted_tree(earlier)
            self._set_forest(*forest.compete(solo(), *self._tree, self._labels))

    def _rooted_tree(
        self, earlier: Self | None, listed: tuple[Floats, Ids] | None = None
    ) -> Rooted:
        """Find the spanning tree. `listed`, each row's nearest others, saves a search."""
        if isinstance(self._index, PrecomputedIndex):
            edges = self._index.spanning_tree()
        else:
            known = None if earlier is None else earlier._tree
            edges = spanning_edges(self._index, thread_count(self.n_jobs), known, listed=listed)
        return forest.rooted(solo(), *edges)

    def _set_forest(self, costs: Floats, predecessors: Ids) -> None:
        self.__dict__.pop("kept_indices_", None)
        self._costs = costs
        self._paths = self._index.paths(costs)
        self._by_class = _ClassPaths()
        self.path_costs_ = mapped(METRICS[self.metric].report, costs)
        self.predecessors_, self.prototype_indices_ = forest.describe(costs, predecessors)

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
        (labels,) = self._answer(self._queries(X), self._winners)
        return take(self.classes_, labels)

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return class probabilities, in the order of `classes_`.

        A class's probability is proportional to 1 / V, where V is the cost of the cheapest path
        that it offers; classes that offer a path of cost 0 share everything. Where the largest
        probabilities tie, that of the predicted class is raised by one unit in the last place.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)

        Returns
        -------
        ndarray of shape (n_queries, n_classes)
        """
        queries = self._queries(X)
        return self._answer(queries, self._shares, len(self.classes_))[0]

    def _winners(self, queries: NDArray[Any], threads: int) -> tuple[Ids]:
        return (take(self._labels, self._paths.cheapest(queries, threads)[1]),)

    def _shares(self, queries: NDArray[Any], threads: int) -> tuple[Floats]:
        by_class = self._by_class.of(self, threads)
        offers = np.array([paths.cheapest(queries, threads)[0] for paths in by_class.values()])
        offers = METRICS[self._fitted_metric].report(offers)
        least = offers.min(axis=0)
        odds = np.divide(least, offers, out=np.ones_like(offers), where=offers > least)
        odds /= odds.sum(axis=0)
        shares = np.zeros((len(queries), len(self.classes_)))
        shares[:, list(by_class)] = odds.T
        most = odds.max(axis=0)
        tied = np.flatnonzero((odds == most).sum(axis=0) > 1)
        if len(tied):
            shares[tied, self._winners(queries[tied], threads)[0]] = np.nextafter(most[tied], 1)
        return (shares,)

    def _export(self) -> dict[str, Any]:
        """Add the forest. Costs are the kernel's sums: squared distances, for the Euclideans."""
        state = {**super()._export(), "costs": self._costs, "predecessors": self.predecessors_}
        return {**state, "kept": self.kept_indices_} if hasattr(self, "kept_indices_") else state

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        n = len(self._labels)
        costs = check_stored(state, "costs", "f", (n,), 0, np.inf)
        predecessors = check_stored(state, "predecessors", "i", (n,), -1, n - 1)
        self._tree = None  # the next partial_fit finds the whole spanning tree anew
        self._set_forest(costs.astype(np.float64), predecessors.astype(np.int32))
        if "kept" in state:
            self.kept_indices_ = check_stored(state, "kept", "i", (n,), 0)


class _ClassPaths:
    """One index for each class, built when probabilities are first asked for and never pickled."""

    def __init__(self) -> None:
        self._paths: dict[int, Paths | PrecomputedPaths] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _ClassPaths, ()

    def of(self, model: OPFClassifier, threads: int) -> dict[int, Paths | PrecomputedPaths]:
        if not self._paths:
            order = np.argsort(model._labels, kind="stable").astype(np.int32)
            groups = np.split(order, np.cumsum(np.bincount(model._labels)))
            self._paths = {
                label: model._index.paths(model._costs, members, threads)
                for label, members in enumerate(groups)
                if len(members)
            }
        return self._paths
