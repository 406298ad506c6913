"""The two SVMs of Saito et al. (2015), each tuned as in that paper on every fit.

The SVMs take the grid point with the fewest 5-fold errors. Two shortcuts leave that choice as it
is: a point is dropped once it has as many errors as the best so far, and a fold's solution that
does not touch its bound C serves every larger C. A checkpoint precedes each small fit, so a
deadline cancels the search; the fit under way, which is LIBSVM's or LIBLINEAR's, runs to its end.
"""

import math
import warnings
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import pdist, squareform
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC, LinearSVC

from timedlearn._engine.deadline import checkpoint
from timedlearn._engine.validation import check_choice, check_labels, check_rows

C_GRID = tuple(2.0**power for power in range(-5, 16, 2))
GAMMA_GRID = tuple(2.0**power for power in range(-15, 4, 2))
N_FOLDS = 5

#: Up to this many rows, one kernel matrix serves all values of C. The search then holds about
#: six such matrices, which at this size is LIBSVM's own 200 MB of cache.
_MAX_KERNEL_ROWS = 2000


class TunedSVC(ClassifierMixin, BaseEstimator):
    """An SVM that searches the paper's grid by 5-fold cross-validation, from one row a class up.

    Among equally good points it takes gamma nearest to 1 / n_features, then C nearest to 2, so a
    sample too small to tell them apart gets about LIBSVM's defaults.

    Parameters
    ----------
    kernel : {"rbf", "linear"}, default="rbf"
        Gaussian on LIBSVM, or linear on LIBLINEAR.

    Attributes
    ----------
    best_params_ : dict
        The chosen ``C``, and ``gamma`` for the Gaussian kernel.
    estimator_ : SVC, LinearSVC or None
        Fitted with them on all rows, on positions in `classes_`. None if there is one class.
    """

    def __init__(self, kernel: str = "rbf") -> None:
        self.kernel = kernel

    def fit(self, X: Any, y: Any) -> Self:
        """Search the grid, then train on all rows."""
        check_choice("kernel", self.kernel, ("rbf", "linear"))
        rows = np.ascontiguousarray(check_rows(self, X, reset=True), dtype=np.float64)
        classes, codes = check_labels(y, len(rows))
        # The rows are checked once, above; on small folds the checks would outweigh the solver.
        with (
            config_context(assume_finite=True, skip_parameter_validation=True),
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        ):
            params = _search(self.kernel, rows, codes)
            checkpoint()
            solver = _solver(self.kernel).set_params(**params)
            self.estimator_ = solver.fit(rows, codes) if len(classes) > 1 else None
        self.best_params_, self.classes_ = params, classes
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Return a label for each row."""
        rows = check_rows(self, X)
        if self.estimator_ is None:
            return self.classes_.repeat(len(rows))
        return self.classes_[self.estimator_.predict(rows)]

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Return the second class's margin if there are two classes, else a column a class."""
        rows = check_rows(self, X)
        if self.estimator_ is None:
            return np.zeros((len(rows), 1))
        return self.estimator_.decision_function(rows)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _export(self) -> dict[str, Any]:
        return {"estimator": self.estimator_}

    def _restore(self, state: dict[str, Any]) -> None:
        check_choice("kernel", self.kernel, ("rbf", "linear"))
        solver = state.get("estimator")
        if len(self.classes_) == 1:
            self.estimator_, self.best_params_ = None, {}
            return
        if (
            type(solver) is not type(_solver(self.kernel))
            or not np.array_equal(getattr(solver, "classes_", ()), np.arange(len(self.classes_)))
            or getattr(solver, "n_features_in_", None) != self.n_features_in_
        ):
            raise ValueError("The stored SVM does not match its kernel, classes or features.")
        names = ("C", "gamma") if self.kernel == "rbf" else ("C",)
        self.estimator_ = solver
        self.best_params_ = {name: getattr(solver, name) for name in names}


def _solver(kernel: str, random_state: Any = 0) -> Any:
    """Neither solver draws on its seed; a fixed one leaves NumPy's global generator alone."""
    if kernel == "linear":
        # The primal solver, at LIBLINEAR's own tolerance for it: the dual one stalls at large C.
        return LinearSVC(dual=False, tol=0.01, random_state=random_state)
    return SVC(kernel=kernel, random_state=random_state)


def _search(kernel: str, rows: NDArray[np.float64], codes: NDArray[np.int32]) -> dict[str, float]:
    """Return the first grid point, in order of preference, with the fewest held-out errors."""
    shared_kernel = kernel == "rbf" and len(rows) <= _MAX_KERNEL_ROWS
    distances = squareform(pdist(rows, "sqeuclidean")) if shared_kernel else rows
    # Seeding a new generator for each fit would cost as much as a small fit does.
    solver = _solver("precomputed" if shared_kernel else kernel, np.random.RandomState(0))
    masks = held_out_masks(codes)
    gammas = _nearest_first(GAMMA_GRID, 1 / rows.shape[1]) if kernel == "rbf" else [None]
    best: dict[str, float] = {}
    fewest = math.inf
    for gamma in gammas:
        point = {} if gamma is None else {"gamma": gamma}
        solver.set_params(**point)
        table = np.exp(-point["gamma"] * distances) if shared_kernel else rows
        folds = [_Fold(table, codes, mask, square=shared_kernel) for mask in masks]
        for C in _nearest_first(C_GRID, 2):
            errors = 0
            for fold in folds:
                if errors < fewest:
                    errors += fold.errors(solver, C)
            if errors < fewest:
                best, fewest = {"C": C, **point}, errors
    return best


def held_out_masks(codes: NDArray[np.int32]) -> list[NDArray[np.bool_]]:
    """Deal each class's rows over the folds in turn; omit folds that tell no two points apart."""
    fold = np.empty(len(codes), np.intp)
    fold[np.argsort(codes, kind="stable")] = np.arange(len(codes)) % N_FOLDS
    masks = (fold == number for number in range(min(N_FOLDS, len(codes))))
    return [mask for mask in masks if len(np.unique(codes[~mask])) > 1]


def _nearest_first(grid: Iterable[float], centre: float) -> list[Any]:
    return sorted(grid, key=lambda value: abs(math.log2(value / centre)))


class _Fold:
    """One split of the rows, or of their kernel matrix if `square`, at one gamma."""

    def __init__(
        self, table: NDArray[Any], codes: NDArray[Any], held: NDArray[np.bool_], *, square: bool
    ) -> None:
        columns = table.compress(~held, axis=1) if square else table
        self._train = columns[~held], codes[~held]
        self._held = columns[held], codes[held]
        self._settled_from = math.inf
        self._settled_errors = 0

    def errors(self, solver: Any, C: float) -> int:
        if self._settled_from <= C:
            return self._settled_errors
        checkpoint()
        solver.C = C
        rows, codes = self._held
        errors = int(np.count_nonzero(solver.fit(*self._train).predict(rows) != codes))
        if isinstance(solver, SVC) and np.abs(solver.dual_coef_).max(initial=0) < C:
            self._settled_from, self._settled_errors = C, errors
        return errors
