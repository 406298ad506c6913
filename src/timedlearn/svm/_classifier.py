"""The estimator: it checks the input, chooses a solver, and keeps the machine that it returns."""

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from timedlearn._checks import check_choice, check_fitted, check_weights
from timedlearn._runtime import Capabilities, drafting, overrides, thread_count
from timedlearn._task import AnyLabelsMixin, hash_rows, read_target
from timedlearn.svm import _inputs, _probability
from timedlearn.svm._kernel import KernelMachine, finite, narrowest
from timedlearn.svm._linear import LinearMachine, LinearSolver
from timedlearn.svm._search import best_point
from timedlearn.svm._smo import KernelSolver
from timedlearn.svm._training import Floats, TrainingSet

_VALUES_AT_ONCE = 2**19  # of the rows that are predicted together, with their margins
_KERNEL_ATTRIBUTES = ("coef_", "dual_coef_", "n_support_", "support_vectors_")


class SVMClassifier(AnyLabelsMixin, BaseEstimator):
    """A support vector machine with the answers of scikit-learn's SVC or LinearSVC, but sooner.

    Standardise the features first. A `Deadline` cancels a fit or a prediction.

    Parameters
    ----------
    kernel : {"rbf", "linear", "precomputed"}, default="rbf"
        "rbf" is the Gaussian kernel exp(-gamma d^2), with one machine for each pair of classes, as
        in SVC. "precomputed" is the same for a kernel matrix of your own. "linear" is LinearSVC's
        model, one class against the rest with the squared hinge loss, and keeps a sparse X sparse.
    C : float or sequence of float, default=1.0
        The cost of a row inside the margin. Of several, 5-fold cross-validation chooses one.
    gamma : float, "scale", "auto" or a sequence of these, default="scale"
        For "rbf". "auto" is 1 / n_features, and "scale" is that divided by ``X.var()``.
    class_weight : dict, "balanced" or None, default=None
        Multiplies C for each label. "balanced" gives every class the same total weight.
    n_jobs : int or None, default=None
        Threads. None is every usable core. The model does not depend on it.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    best_params_ : dict
        The ``C`` in use and, for "rbf", the ``gamma``.
    support_ : ndarray of shape (n_support,)
        The training rows that the model rests on.
    intercept_ : ndarray
        One for each pair of classes or, for "linear", for each row of `coef_`.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        For "linear".
    dual_coef_, n_support_, support_vectors_ : ndarray
        For the other kernels, laid out as SVC's; "precomputed" has no `support_vectors_`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from timedlearn import SVMClassifier
    >>> model = SVMClassifier(C=[1, 10, 100]).fit(*load_digits(return_X_y=True))
    """

    classes_: NDArray[Any]
    n_features_in_: int
    best_params_: dict[str, float]
    _machine: KernelMachine | LinearMachine
    _sigmoids: Floats

    def __init__(
        self,
        *,
        kernel: str = "rbf",
        C: Any = 1.0,
        gamma: Any = "scale",
        class_weight: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.gamma = gamma
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Choose C and gamma if there are several, train, and calibrate the probabilities.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
            With ``kernel="precomputed"``, the square matrix of kernel values among the samples.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies C for each row. A weight of 0 removes the row.

        Returns
        -------
        self
        """
        return self._fit(X, y, sample_weight, calibrate=True)

    def predict(self, X: Any) -> NDArray[Any]:
        """Give each row the class with most votes or, for "linear", with the highest score.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_queries, n_features)
            With ``kernel="precomputed"``, the kernel values against the training samples.

        Returns
        -------
        ndarray of shape (n_queries,)
            Of classes with equal votes, the first in `classes_`.
        """
        codes = self._answer(X, lambda _, winners, __: winners)
        return self.classes_[codes]

    def decision_function(self, X: Any) -> Floats:
        """Score the classes; the highest score is the prediction.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_queries, n_features)

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_classes)
            For two classes, the margin of the second. For more, each class's votes plus up to a
            third of a vote for its margins, or its own margin if the kernel is "linear".
        """
        return self._answer(X, _with_winners_first)

    def predict_proba(self, X: Any) -> Floats:
        """Estimate each class's probability, by sigmoids that were fitted on held-out margins.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_queries, n_features)

        Returns
        -------
        ndarray of shape (n_queries, n_classes)
            The likeliest class is always the prediction.
        """

        def couple(margins: Floats, winners: NDArray[np.intp], _: Floats) -> Floats:
            if (m := len(self.classes_)) == 1:
                return np.ones((len(winners), 1))
            if isinstance(self._machine, LinearMachine):
                margins = self._machine.pair_margins(margins)
            return _probability.probabilities(margins, self._sigmoids, winners, m)

        return self._answer(X, couple, by_pairs=True)

    def fit_uncalibrated(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit sooner, for a caller that reads margins only: the probabilities are a guess."""
        return self._fit(X, y, sample_weight, calibrate=False)

    def _fit(self, X: Any, y: Any, sample_weight: Any = None, *, calibrate: bool) -> Self:
        Cs, gammas, threads = self._checked_parameters()
        with drafting(self) as draft:
            rows = _inputs.checked_rows(draft, X, self.kernel, reset=True)
            draft.classes_, data = self._training_set(rows, y, sample_weight)
            solver: KernelSolver | LinearSolver
            if self.kernel == "rbf":
                gammas = [_inputs.resolve_gamma(gamma, rows, data) for gamma in gammas]
                solver = KernelSolver(rows, data, gammas, threads)
            elif self.kernel == "precomputed":
                solver = KernelSolver(rows, data, None, threads)
            else:
                solver = LinearSolver(rows, data, threads)
            C, gamma = Cs[0], gammas[0]
            if len(Cs) * len(gammas) > 1:
                C, gamma = best_point(solver, Cs, gammas, rows.shape[1])
            folds = data.calibration_folds() if calibrate and data.n_classes > 1 else None
            machine, held_margins, converged = solver.fit(C, gamma, folds)
            sigmoids = np.tile(_probability.USUAL_SIGMOID, (len(data.pairs), 1))
            if folds is not None and held_margins is not None:
                sigmoids = _probability.fit_sigmoids(held_margins, folds, data, threads)
            draft._adopt(machine, sigmoids, C, gamma)
        if not converged:
            warn_of_stopping()
        return self

    def class_margins(self, X: Any) -> Floats:
        """`decision_function` without its votes: each class scores its narrowest margin."""
        if len(self.classes_) <= 2 or isinstance(self._machine, LinearMachine):
            return self.decision_function(X)
        m, threads = len(self.classes_), thread_count(self.n_jobs)
        return self._answer(X, lambda margins, *_: narrowest(margins, m, threads))

    def _checked_parameters(self) -> tuple[list[float], list[Any], int]:
        check_choice("kernel", self.kernel, _inputs.KERNELS)
        gammas = _inputs.candidates("gamma", self.gamma, _inputs.GAMMA_RULES)
        Cs = _inputs.candidates("C", self.C)
        return Cs, gammas if self.kernel == "rbf" else [1.0], thread_count(self.n_jobs)

    def _training_set(
        self, rows: Any, y: Any, sample_weight: Any
    ) -> tuple[NDArray[Any], TrainingSet]:
        weights = check_weights(sample_weight, rows.shape[0])
        # For "balanced", LinearSVC counts a class's weight, and SVC its rows.
        target = read_target(y, rows.shape[0], weights, self.class_weight)
        classes, codes, _, factors = target
        if weights is not None and self.class_weight == "balanced" and self.kernel != "linear":
            factors = read_target(y, len(codes), None, "balanced").class_factors
        if weights is not None and not (is_present := np.bincount(codes, weights) > 0).all():
            codes = (is_present.cumsum() - 1).clip(0).astype(np.int32)[codes]
            classes, factors = classes[is_present], factors[is_present]
        if self.kernel == "precomputed":  # no two rows are copies
            hashes = np.arange(len(codes), dtype=np.uint64) * np.uint64((2**64 - 1) // len(codes))
        else:
            hashes = hash_rows(rows)
        return classes, TrainingSet(hashes, codes, weights, factors)

    def _adopt(
        self, machine: KernelMachine | LinearMachine, sigmoids: Floats, C: float, gamma: float
    ) -> None:
        for name in _KERNEL_ATTRIBUTES:
            self.__dict__.pop(name, None)
        self.__dict__.update(machine.attributes())
        self._machine, self._sigmoids, self._fitted_kernel = machine, sigmoids, self.kernel
        self.best_params_ = {"C": C, "gamma": gamma} if self.kernel == "rbf" else {"C": C}

    def _answer(self, X: Any, read: Callable[..., NDArray[Any]], *, by_pairs: bool = False) -> Any:
        """Join what `read` makes of the machine's decisions, for a piece of the rows at a time."""
        check_fitted(self)
        rows = _inputs.checked_rows(self, X, self._fitted_kernel, reset=False)
        machine, m, threads = self._machine, len(self.classes_), thread_count(self.n_jobs)
        if m == 1:
            nothing = np.zeros((rows.shape[0], 1))
            return read(nothing, np.zeros(len(nothing), np.intp), nothing)
        if isinstance(machine, LinearMachine):
            step = max(1, _VALUES_AT_ONCE // (m * m if by_pairs else m))
        else:
            step = 64 * threads * (1 + _VALUES_AT_ONCE // (64 * threads * (m * m + rows.shape[1])))
        if rows.shape[0] <= step:
            return read(*machine.decide(rows, threads))
        tops = range(0, rows.shape[0], step)
        return np.concatenate([read(*machine.decide(rows[t : t + step], threads)) for t in tops])

    def _capabilities(self) -> Capabilities:
        is_usual = not overrides(self, SVMClassifier, "fit")
        return Capabilities(cancellable=True, has_foreign_parts=not is_usual, numeric=is_usual)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    def _export(self) -> dict[str, Any]:
        if self.kernel != self._fitted_kernel:
            raise ValueError(f"kernel was changed to {self.kernel!r} after fit; fit again first.")
        C = np.array([self.best_params_["C"]])
        return self._machine.export() | {"sigmoids": self._sigmoids, "C": C}

    def _restore(self, state: dict[str, Any]) -> None:
        self._checked_parameters()
        m, width = len(self.classes_), self.n_features_in_
        sigmoids, (C,) = finite(state, "sigmoids", m * (m - 1) // 2, 2), finite(state, "C", 1)
        if self.kernel == "linear":
            self._adopt(LinearMachine.restore(state, m, width), sigmoids, float(C), 1.0)
        else:
            machine = KernelMachine.restore(state, m, width, precomputed=self.kernel != "rbf")
            self._adopt(machine, sigmoids, float(C), machine.gamma)


def warn_of_stopping() -> None:
    message = "The solver stopped short of its tolerance. Scale the features or lower C."
    warnings.warn(message, ConvergenceWarning, stacklevel=4)


def _with_winners_first(_: Floats, winners: NDArray[np.intp], scores: Floats) -> Floats:
    """Show the tie rule in the last bit, so that the highest score is the prediction."""
    if scores.ndim == 2 and len(tied := np.flatnonzero(scores.argmax(axis=1) != winners)):
        scores[tied, winners[tied]] = np.nextafter(scores[tied].max(axis=1), np.inf)
    return scores
