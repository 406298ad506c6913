"""The SVMs of Saito et al. (2015): `SVMClassifier` with their grid, searched on every fit."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.svm import SVC, LinearSVC
from sklearn.utils import Tags

from timedlearn._checks import check_choice, check_fitted, check_labels
from timedlearn._runtime import Capabilities, drafting
from timedlearn._task import AnyLabelsMixin
from timedlearn.svm import SVMClassifier, checked_rows

C_GRID = tuple(2.0**power for power in range(-5, 16, 2))
GAMMA_GRID = tuple(2.0**power for power in range(-15, 4, 2))

#: Each kernel, and the solver that a file of timedlearn 0.1 holds for it.
_KERNELS = {"rbf": SVC, "linear": LinearSVC}


class TunedSVC(AnyLabelsMixin, BaseEstimator):
    """An SVM that searches the paper's grid by 5-fold cross-validation, from one row a class up.

    Among equally good points it takes gamma nearest to 1 / n_features, then C nearest to 2, so a
    sample too small to tell them apart gets about LIBSVM's defaults.

    Parameters
    ----------
    kernel : {"rbf", "linear"}, default="rbf"

    Attributes
    ----------
    best_params_ : dict
        The chosen ``C``, and ``gamma`` for the Gaussian kernel.
    estimator_ : SVMClassifier or None
        Fitted with them on all rows, on positions in `classes_`, with no calibration of its
        probabilities. None if there is one class.
    """

    classes_: NDArray[Any]
    n_features_in_: int
    estimator_: Any

    def __init__(self, kernel: str = "rbf") -> None:
        self.kernel = kernel

    def fit(self, X: Any, y: Any) -> Self:
        """Search the grid, then train on all rows.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)

        Returns
        -------
        self
        """
        check_choice("kernel", self.kernel, _KERNELS)
        with drafting(self) as draft:
            rows = checked_rows(draft, X, self.kernel, reset=True)
            draft.classes_, codes = check_labels(y, rows.shape[0])
            gammas = GAMMA_GRID if self.kernel == "rbf" else "scale"
            solver = SVMClassifier(kernel=self.kernel, C=C_GRID, gamma=gammas)
            draft.best_params_ = solver._fit(rows, codes, calibrate=False).best_params_
            solver.set_params(**solver.best_params_)
            draft.estimator_ = solver if len(draft.classes_) > 1 else None
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Give each row a label.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_queries, n_features)

        Returns
        -------
        ndarray of shape (n_queries,)
        """
        rows = self._queries(X)
        if self.estimator_ is None:
            return self.classes_.repeat(rows.shape[0])
        return self.classes_[self.estimator_.predict(rows)]

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Score the classes, as `SVMClassifier.decision_function` does.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_queries, n_features)

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_classes)
            The second class's margin if there are two classes, else a column a class.
        """
        rows = self._queries(X)
        if self.estimator_ is None:
            return np.zeros((rows.shape[0], 1))
        return self.estimator_.decision_function(rows)

    def _queries(self, X: Any) -> Any:
        check_fitted(self)
        return checked_rows(self, X, getattr(self.estimator_, "kernel", "linear"), reset=False)

    def _capabilities(self) -> Capabilities:
        return Capabilities(cancellable=True, numeric=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _export(self) -> dict[str, Any]:
        return {"estimator": self.estimator_}

    def _restore(self, state: dict[str, Any]) -> None:
        check_choice("kernel", self.kernel, _KERNELS)
        solver = state.get("estimator")
        if len(self.classes_) == 1:
            self.estimator_, self.best_params_ = None, {}
            return
        if (
            not isinstance(solver, SVMClassifier | _KERNELS[self.kernel])
            or getattr(solver, "kernel", "linear") != self.kernel
            or not np.array_equal(getattr(solver, "classes_", ()), np.arange(len(self.classes_)))
            or getattr(solver, "n_features_in_", None) != self.n_features_in_
        ):
            raise ValueError("The stored SVM does not match its kernel, classes or features.")
        names = ("C", "gamma") if self.kernel == "rbf" else ("C",)
        self.estimator_ = solver
        self.best_params_ = {name: getattr(solver, name) for name in names}
