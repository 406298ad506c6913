"""What OPF and k-NN share: both keep their training rows in an index and search it.

A model is built on a draft and published in one assignment, and fitted arrays are never changed
in place. So a fit that fails or is cancelled leaves the earlier model whole, and a shallow copy
is a snapshot.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from timedlearn._engine import validation
from timedlearn._engine.capabilities import Capabilities, overrides
from timedlearn._engine.deadline import checkpoint
from timedlearn._engine.fitting import drafting
from timedlearn._engine.index import Index
from timedlearn._engine.metrics import METRICS, Ids
from timedlearn._engine.precomputed import PrecomputedIndex
from timedlearn._engine.threads import thread_count

# Queries are converted and answered this many values at a time, which bounds the extra memory.
_CHUNK_VALUES = 2**21
_LEAST_CHUNK = 128  # rows: a block for each of two threads


class IndexedClassifier(ClassifierMixin, BaseEstimator, ABC):
    """A classifier that searches its training rows; a subclass adds `_learn` and the answers."""

    metric: str
    algorithm: str
    n_jobs: int | None
    classes_: NDArray[Any]
    n_features_in_: int
    _fitted_metric: str
    _index: Index | PrecomputedIndex
    _labels: Ids

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from X, of shape (n_samples, n_features), and its labels y. X is copied.

        With ``metric="precomputed"``, X is the square matrix of distances among the samples.
        """
        return self._fit(X, y, None)

    @available_if(lambda self: self.metric != "precomputed")
    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Add samples. The result equals `fit` on all samples so far, in the order they came.

        New classes may appear at any time. `classes`, if given, must hold every label in y, and
        its other labels get columns of zeros in `predict_proba` until samples of them arrive.
        A model with ``metric="precomputed"`` has no `partial_fit`, since its width would change.
        """
        if "classes_" not in self.__dict__:
            return self._fit(X, y, classes)
        self._check_parameters()
        if self.metric != self._fitted_metric:
            raise ValueError(
                f"metric is {self.metric!r}, but the model was fitted with "
                f"{self._fitted_metric!r}. Call fit to change it."
            )
        with drafting(self) as draft:
            new = draft._checked(X, reset=False)
            rows = np.concatenate([self._index.rows, new])
            draft.classes_, labels = validation.append_labels(
                self.classes_, self._labels, y, len(new), classes
            )
            draft._adopt(rows, labels, self._index if isinstance(self._index, Index) else None)
            draft._learn(self)
        return self

    def _fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None) -> Self:
        self._check_parameters()
        with drafting(self) as draft:
            rows = draft._checked(X, reset=True)
            if self.metric == "precomputed":
                validation.check_square(rows)
            draft.classes_, labels = validation.add_classes(
                *validation.check_labels(y, len(rows)), classes
            )
            draft._adopt(rows, labels)
            draft._learn(None)
        return self

    def _capabilities(self) -> Capabilities:
        is_usual = not overrides(self, IndexedClassifier, "fit", "partial_fit")
        incremental = is_usual and self.metric != "precomputed"
        return Capabilities(cancellable=True, incremental=incremental, numeric=is_usual)

    @abstractmethod
    def _learn(self, earlier: Self | None) -> None:
        """Finish the model, given the one that `earlier` had for the first rows."""

    def _check_parameters(self) -> None:
        validation.check_choice("metric", self.metric, METRICS)
        validation.check_choice("algorithm", self.algorithm, ("auto", "tree", "brute"))
        thread_count(self.n_jobs)

    def _checked(self, X: ArrayLike, *, reset: bool) -> NDArray[Any]:
        """Return a private copy of training rows, as the kernel reads them."""
        given = validation.check_rows(self, X, reset=reset)
        validation.check_range(given, self.metric)
        rows = METRICS[self.metric].encode(given)
        return rows.copy() if np.may_share_memory(rows, given) else rows

    def _adopt(self, rows: NDArray[Any], labels: Ids, earlier: Index | None = None) -> None:
        checkpoint()
        self._fitted_metric, self._labels = self.metric, labels
        if self.metric == "precomputed":
            self._index = PrecomputedIndex(rows)
        else:
            kernel = METRICS[self.metric].kernel
            self._index = Index(rows, kernel, self.algorithm, thread_count(self.n_jobs), earlier)

    def _queries(self, X: ArrayLike) -> NDArray[Any]:
        queries = validation.check_rows(self, X)
        validation.check_range(queries, self._fitted_metric)
        return queries

    def _answer(
        self,
        queries: NDArray[Any],
        answer: Callable[[NDArray[Any], int], tuple[NDArray[Any], ...]],
        values_per_answer: int = 1,
    ) -> tuple[NDArray[Any], ...]:
        """Call ``answer(encoded chunk, threads)`` over the queries, and join its arrays."""
        encode, threads = METRICS[self._fitted_metric].encode, thread_count(self.n_jobs)
        step = _LEAST_CHUNK
        if len(queries) > step:
            copied = 0 if np.may_share_memory(encode(queries[:2]), queries) else queries.shape[1]
            step = max(step, _CHUNK_VALUES // (copied + values_per_answer + 2))
        parts = answer(encode(queries[:step]), threads)
        if len(queries) <= step:
            return parts
        whole = tuple(np.empty((len(queries), *part.shape[1:]), part.dtype) for part in parts)
        for start in range(0, len(queries), step):
            if start:
                parts = answer(encode(queries[start : start + step]), threads)
            for array, part in zip(whole, parts, strict=True):
                array[start : start + step] = part
        return whole

    def _export(self) -> dict[str, Any]:
        """The saved state. For squared chord, the rows are the square roots of the user's."""
        if self.metric != self._fitted_metric:
            raise ValueError(f"metric was changed to {self.metric!r} after fit; fit again first.")
        return {"rows": self._index.rows, "labels": self._labels}

    def _restore(self, state: dict[str, Any]) -> None:
        self._check_parameters()
        rows = validation.check_stored(state, "rows", "f", (None, self.n_features_in_))
        validation.check_rows(BaseEstimator(), rows, reset=True)
        validation.check_range(rows, self.metric)
        if self.metric == "precomputed":
            validation.check_square(rows)
        labels = validation.check_stored(
            state, "labels", "i", (len(rows),), 0, len(self.classes_) - 1
        )
        self._adopt(METRICS["euclidean"].encode(rows), labels.astype(np.int32))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        metric = METRICS.get(self.metric) if isinstance(self.metric, str) else None
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.metric == "precomputed"
        tags.input_tags.positive_only = metric is not None and metric.non_negative
        return tags
