"""What every neighbour model shares: it keeps its training rows in an index and searches it.

A model is built on a draft and published in one assignment, and fitted arrays are never changed
in place. So a fit that fails or is cancelled leaves the earlier model whole, and a shallow copy
is a snapshot.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from timedlearn._checks import (
    check_choice,
    check_fitted,
    check_integer,
    check_rows,
    check_square,
    check_stored,
)
from timedlearn._runtime import (
    Capabilities,
    Floats,
    Matrix,
    checkpoint,
    thread_count,
)
from timedlearn.neighbors._index import Index, Places
from timedlearn.neighbors._memory import copy_of, mapped_empty
from timedlearn.neighbors._metrics import COSINE, METRICS, check_range
from timedlearn.neighbors._precomputed import PrecomputedIndex

# Queries are converted and answered this many values at a time, which bounds the extra memory.
_CHUNK_VALUES = 2**21
_LEAST_CHUNK = 128  # rows: a block for each of two threads
# But a block of queries is quick only if they are near each other, which takes many to choose from.
_WIDE_CHUNK = 8192  # rows, up to four times the values


class IndexedEstimator(BaseEstimator):
    """An estimator that searches its training rows.

    A subclass's `fit` calls `_check_parameters`, and then, on a draft,
    ``draft._index_rows(draft._checked(X, reset=True))``.
    """

    metric: str
    algorithm: str
    n_jobs: int | None
    n_features_in_: int
    _fitted_metric: str
    _index: Index | PrecomputedIndex

    def _capabilities(self) -> Capabilities:
        return Capabilities(cancellable=True)

    def _check_parameters(self) -> None:
        check_choice("metric", self.metric, METRICS)
        check_choice("algorithm", self.algorithm, ("auto", "tree", "brute"))
        thread_count(self.n_jobs)

    def _checked(self, X: ArrayLike, *, reset: bool) -> Matrix:
        """Return a private copy of training rows, as the kernel reads them."""
        given = check_rows(self, X, reset=reset)
        check_range(given, self.metric)
        if self.metric == "precomputed":
            check_square(given)
        rows = METRICS[self.metric].encode(given)
        return copy_of(rows, thread_count(self.n_jobs)) if rows is given else rows

    def _index_rows(self, rows: Matrix, earlier: Index | None = None) -> None:
        """Make the index of `rows`; `earlier` is that of the first of them."""
        checkpoint()
        self._fitted_metric = self.metric
        if self.metric == "precomputed":
            self._index = PrecomputedIndex(rows)
        else:
            kernel = METRICS[self.metric].kernel
            self._index = Index(rows, kernel, self.algorithm, thread_count(self.n_jobs), earlier)

    def _queries(self, X: ArrayLike) -> NDArray[Any]:
        queries = check_rows(self, X)
        check_range(queries, self._fitted_metric)
        return queries

    def _chunks(self, queries: NDArray[Any], values_per_answer: int = 1) -> Iterator[Matrix]:
        """Yield the queries as the kernel reads them, a bounded amount at a time."""
        metric, step = METRICS[self._fitted_metric], _LEAST_CHUNK
        if len(queries) > step:
            first = queries[:2]
            is_copied = metric.kernel == COSINE or metric.encode(first) is not first
            values = is_copied * queries.shape[1] + values_per_answer + 2
            step = max(step, _CHUNK_VALUES // values, min(_WIDE_CHUNK, 4 * _CHUNK_VALUES // values))
        for start in range(0, len(queries), step):
            yield metric.encode(queries[start : start + step])

    def _parts(self, queries: NDArray[Any] | None) -> Iterator[tuple[slice, Matrix | None]]:
        """Yield each chunk after its place among the queries. None is the training rows."""
        if queries is None:
            yield slice(None), None
            return
        start = 0
        for chunk in self._chunks(queries):
            yield slice(start, start := start + len(chunk)), chunk

    def _answer(
        self,
        queries: NDArray[Any],
        answer: Callable[[Matrix, int], tuple[NDArray[Any], ...]],
        values_per_answer: int = 1,
    ) -> tuple[NDArray[Any], ...]:
        """Call ``answer(encoded chunk, threads)`` over the queries, and join its arrays."""
        whole: tuple[NDArray[Any], ...] = ()
        start, threads = 0, thread_count(self.n_jobs)
        for chunk in self._chunks(queries, values_per_answer):
            parts = answer(chunk, threads)
            if len(chunk) == len(queries):
                return parts
            whole = whole or tuple(np.empty((len(queries), *a.shape[1:]), a.dtype) for a in parts)
            for array, part in zip(whole, parts, strict=True):
                array[start : start + len(chunk)] = part
            start += len(chunk)
        return whole

    def _export(self) -> dict[str, Any]:
        """The saved state. For squared chord, the rows are the square roots of the user's."""
        if self.metric != self._fitted_metric:
            raise ValueError(f"metric was changed to {self.metric!r} after fit; fit again first.")
        return {"rows": self._index.rows}

    def _restore(self, state: dict[str, Any]) -> None:
        self._check_parameters()
        rows = check_stored(state, "rows", "f", (None, self.n_features_in_))
        check_rows(BaseEstimator(), rows, reset=True)
        check_range(rows, self.metric)
        if self.metric == "precomputed":
            check_square(rows)
        self._index_rows(METRICS[self.metric]._replace(on_roots=False).encode(rows))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        metric = METRICS.get(self.metric) if isinstance(self.metric, str) else None
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.metric == "precomputed"
        tags.input_tags.positive_only = metric is not None and metric.non_negative
        return tags


class KNeighborsEstimator(IndexedEstimator):
    """An estimator that offers `kneighbors`."""

    def _usual_k(self) -> int:
        """Return the number of neighbours to find when the caller names none."""
        raise NotImplementedError

    def kneighbors(
        self,
        X: ArrayLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> tuple[Floats, NDArray[np.intp]] | NDArray[np.intp]:
        """Find the nearest training samples. Of two at the same distance, the earlier is first.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features), optional
            Without it, find each training sample's neighbours among the others.
        n_neighbors : int, optional
            How many; by default the model's own number.
        return_distance : bool, default=True
            If false, return the indices alone.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            Rising along each row.
        indices : ndarray of shape (n_queries, n_neighbors)
            Positions among the training samples.
        """
        distances, indices = self._nearest(X, n_neighbors)
        return (distances, indices) if return_distance else indices

    def _nearest(self, X: ArrayLike | None, n_neighbors: int | None) -> tuple[Floats, Places]:
        check_fitted(self)
        index, k = self._index, self._usual_k() if n_neighbors is None else n_neighbors
        check_integer("n_neighbors", k)
        available = len(index.rows) - (X is None)
        if k > available:
            raise ValueError(f"n_neighbors is {k}, but there are only {available} samples to find.")
        metric, threads = METRICS[self._fitted_metric], thread_count(self.n_jobs)
        queries = None if X is None else self._queries(X)
        shape = len(index.rows if queries is None else queries), k
        distances, indices = (mapped_empty(shape, dtype, threads) for dtype in (float, np.intp))
        for part, chunk in self._parts(queries):
            index.write_nearest(chunk, metric.is_root, threads, distances[part], indices[part])
        return metric.finish(distances), indices
