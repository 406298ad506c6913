"""What OPF and k-NN add to an indexed estimator: labels, and `partial_fit`."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.metaestimators import available_if

from timedlearn._checks import add_classes, append_labels, check_labels, check_stored
from timedlearn._runtime import Capabilities, Ids, drafting, joined, overrides
from timedlearn._task import AnyLabelsMixin
from timedlearn.neighbors._base import IndexedEstimator
from timedlearn.neighbors._index import Index


class IndexedClassifier(AnyLabelsMixin, IndexedEstimator, ABC):
    """A classifier that searches its training rows; a subclass adds `_learn` and the answers."""

    classes_: NDArray[Any]
    _labels: Ids

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from labelled samples.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            It is copied. With ``metric="precomputed"``, the square matrix of distances among the
            samples.
        y : array-like of shape (n_samples,)
            Labels of any type that can be sorted.

        Returns
        -------
        self
        """
        return self._fit(X, y, None)

    @available_if(lambda self: self.metric != "precomputed")
    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Add samples. The result equals `fit` on all samples so far, in the order they came.

        A model with ``metric="precomputed"`` has no `partial_fit`, since its width would change.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            New classes may appear at any time.
        classes : array-like, optional
            It must hold every label in y. Its other labels get columns of zeros in `predict_proba`
            until samples of them arrive.

        Returns
        -------
        self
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
            rows = joined(self._index.rows, new)
            draft.classes_, labels = append_labels(
                self.classes_, self._labels, y, len(new), classes
            )
            draft._adopt(rows, labels, self._index if isinstance(self._index, Index) else None)
            draft._learn(self)
        return self

    def _fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None) -> Self:
        self._check_parameters()
        with drafting(self) as draft:
            rows = draft._checked(X, reset=True)
            draft.classes_, labels = add_classes(*check_labels(y, len(rows)), classes)
            draft._adopt(rows, labels)
            draft._learn(None)
        return self

    def _capabilities(self) -> Capabilities:
        is_usual = not overrides(self, IndexedClassifier, "fit", "partial_fit")
        incremental = is_usual and self.metric != "precomputed"
        return Capabilities(
            cancellable=True,
            has_foreign_parts=not is_usual,
            incremental=incremental,
            numeric=is_usual,
        )

    @abstractmethod
    def _learn(self, earlier: Self | None) -> None:
        """Finish the model, given the one that `earlier` had for the first rows."""

    def _adopt(self, rows: NDArray[Any], labels: Ids, earlier: Index | None = None) -> None:
        self._labels = labels
        self._index_rows(rows, earlier)

    def _export(self) -> dict[str, Any]:
        return {**super()._export(), "labels": self._labels}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        shape, last_class = (len(self._index.rows),), len(self.classes_) - 1
        labels = check_stored(state, "labels", "i", shape, 0, last_class)
        self._labels = labels.astype(np.int32)
