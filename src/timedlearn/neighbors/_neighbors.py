"""Exact neighbours without labels, with scikit-learn's conventions for each method."""

from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn import get_config
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from timedlearn._checks import check_choice, check_fitted, check_integer
from timedlearn._runtime import Floats, Matrix, drafting, thread_count
from timedlearn.neighbors._base import KNeighborsEstimator
from timedlearn.neighbors._index import Index, Places, Within
from timedlearn.neighbors._metrics import METRICS
from timedlearn.neighbors._radius import in_query_order, pairs_within

_MODES = ("distance", "connectivity")


class Neighbors(ClassNamePrefixFeaturesOutMixin, TransformerMixin, KNeighborsEstimator):
    """Exact nearest neighbours, in place of NearestNeighbors and KNeighborsTransformer.

    Of two samples at the same distance, the earlier is the nearer.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many neighbours `kneighbors`, `kneighbors_graph` and `transform` find.
    radius : float, default=1.0
        How far `radius_neighbors` and `radius_neighbors_graph` look.
    mode : {"distance", "connectivity"}, default="distance"
        Whether the graph from `transform` holds distances or ones.
    metric : str, default="euclidean"
        Or "cosine", "manhattan", "precomputed", or any other that `KNNClassifier` takes.
    algorithm : {"auto", "tree", "brute"}, default="auto"
        How to search. It changes the speed and never the result.
    n_jobs : int, optional
        Threads. None is every usable core, capped by ``OMP_NUM_THREADS``.

    Attributes
    ----------
    n_samples_fit_ : int
    n_features_in_ : int

    Examples
    --------
    >>> Neighbors(2).fit([[0], [1], [5]]).kneighbors([[4]])
    (array([[1., 3.]]), array([[2, 1]]))
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        radius: float = 1.0,
        mode: str = "distance",
        metric: str = "euclidean",
        algorithm: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.mode = mode
        self.metric = metric
        self.algorithm = algorithm
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Index the samples to search among.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            It is copied. With ``metric="precomputed"``, the square matrix of distances among the
            samples; a query is then a row of distances to them.
        y : ignored

        Returns
        -------
        self
        """
        self._check_parameters()
        with drafting(self) as draft:
            draft._index_rows(draft._checked(X, reset=True))
        return self

    def radius_neighbors(
        self,
        X: ArrayLike | None = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> tuple[NDArray[np.object_], NDArray[np.object_]] | NDArray[np.object_]:
        """Find the training samples at most `radius` away, nearest first.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features), optional
            Without it, find each training sample's neighbours among the others.
        radius : float, optional
            By default the model's.
        return_distance : bool, default=True
            If false, return the indices alone.
        sort_results : bool, default=False
            Accepted as in scikit-learn. The results are sorted either way.

        Returns
        -------
        distances, indices : ndarray of shape (n_queries,)
            Each holds one array for each query.

        Raises
        ------
        ValueError
            If there would be more than 250 million pairs.
        """
        found = self._pairs(X, radius)
        if not return_distance:
            return _ragged(found.indices, found)
        return _ragged(found.distances, found), _ragged(found.indices, found)

    def kneighbors_graph(
        self, X: ArrayLike | None = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Return the answer of `kneighbors` as a sparse matrix.

        Parameters
        ----------
        X, n_neighbors
            As for `kneighbors`.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether an entry is 1 or the distance. A distance of 0 is stored too.

        Returns
        -------
        CSR matrix of shape (n_queries, n_samples_fit_)
            Each row's entries are stored nearest first.
        """
        check_choice("mode", mode, _MODES)
        distances, indices = self._nearest(X, n_neighbors)
        values = distances.ravel() if mode == "distance" else np.ones(indices.size)
        return self._graph(values, indices.ravel(), np.arange(len(indices) + 1) * indices.shape[1])

    def radius_neighbors_graph(
        self,
        X: ArrayLike | None = None,
        radius: float | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """Return the answer of `radius_neighbors` as a sparse matrix.

        Parameters
        ----------
        X, radius, sort_results
            As for `radius_neighbors`.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether an entry is 1 or the distance. A distance of 0 is stored too.

        Returns
        -------
        CSR matrix of shape (n_queries, n_samples_fit_)
            Each row's entries are stored nearest first.
        """
        check_choice("mode", mode, _MODES)
        found, threads = self._pairs(X, radius), thread_count(self.n_jobs)
        starts = np.concatenate([[0], found.counts.cumsum()])
        if mode == "distance":
            values = in_query_order(found.distances, found, starts, threads)
        else:
            values = np.ones(found.total)
        return self._graph(values, in_query_order(found.indices, found, starts, threads), starts)

    def transform(self, X: ArrayLike) -> Any:
        """Return the graph that an estimator with ``metric="precomputed"`` takes.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)

        Returns
        -------
        CSR matrix of shape (n_queries, n_samples_fit_)
            With ``mode="distance"`` a row has ``n_neighbors + 1`` entries, since a training
            sample is its own nearest neighbour.
        """
        self._check_parameters()
        if X is None:
            raise ValueError("transform needs X; kneighbors_graph() links the training samples.")
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_integer("n_neighbors", self.n_neighbors)
        check_choice("mode", self.mode, _MODES)
        _check_radius(self.radius)

    def _index_rows(self, rows: Matrix, earlier: Index | None = None) -> None:
        super()._index_rows(rows, earlier)
        self.n_samples_fit_ = self._n_features_out = len(rows)

    def _usual_k(self) -> int:
        return self.n_neighbors

    def _pairs(self, X: ArrayLike | None, radius: float | None) -> Within:
        check_fitted(self)
        radius = self.radius if radius is None else radius
        _check_radius(radius)
        metric, queries = METRICS[self._fitted_metric], None if X is None else self._queries(X)
        threads = thread_count(self.n_jobs)
        return pairs_within(self._index, metric, float(radius), queries, self._parts, threads)

    def _graph(self, values: Floats, indices: Places, starts: NDArray[Any]) -> Any:
        graph = sparse.csr_matrix((values, indices, starts), (len(starts) - 1, self.n_samples_fit_))
        return (
            sparse.csr_array(graph) if get_config().get("sparse_interface") == "sparray" else graph
        )


def _check_radius(radius: Any) -> None:
    if isinstance(radius, bool) or not isinstance(radius, Real) or not float(radius) >= 0:
        raise ValueError(f"radius must be a number of at least 0; got {radius!r}.")


def _ragged(values: NDArray[Any], found: Within) -> NDArray[np.object_]:
    places = map(slice, found.starts.tolist(), (found.starts + found.counts).tolist())
    return np.fromiter(map(values.__getitem__, places), object, len(found.starts))
