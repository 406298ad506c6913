"""Gaussian SVMs for chosen pairs of classes, from which the One-vs-One ensembles are built."""

from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import clone

from timedlearn._runtime import overrides
from timedlearn._task import hash_rows, read_target
from timedlearn.svm import _inputs, _probability
from timedlearn.svm._classifier import SVMClassifier, warn_of_stopping
from timedlearn.svm._kernel import KernelMachine, pair_weights
from timedlearn.svm._smo import KernelSolver
from timedlearn.svm._training import Floats, TrainingSet


def is_one_gaussian(estimator: Any) -> bool:
    """Tell whether a One-vs-One ensemble may train and run all the estimator's pairs as one."""
    methods = "fit", "predict_proba", "decision_function"
    if not isinstance(estimator, SVMClassifier) or overrides(estimator, SVMClassifier, *methods):
        return False
    Cs, gammas, _ = estimator._checked_parameters()
    return estimator.kernel == "rbf" and len(Cs) == len(gammas) == 1


class PairSolver:
    """The rows as `estimator` would train on them. Every class must have a row."""

    def __init__(
        self,
        estimator: SVMClassifier,
        rows: NDArray[Any],
        classes: NDArray[Any],
        codes: NDArray[np.int32],
        threads: int,
    ) -> None:
        (self.C,), (gamma,), _ = estimator._checked_parameters()
        self.rows = _inputs.checked_rows(copy(estimator), rows, "rbf", reset=True)
        factors = np.ones(len(classes))
        if (given := estimator.class_weight) is not None:
            factors = read_target(classes[codes], len(codes), None, given).class_factors
        data = TrainingSet(hash_rows(self.rows), codes, None, factors)
        self.gamma = _inputs.resolve_gamma(gamma, self.rows, data)
        self._solver = KernelSolver(self.rows, data, [self.gamma], threads)
        assert self._solver.centre is not None
        self.centre = self._solver.centre

    def fit(
        self, pairs: NDArray[np.intp], *, calibrate: bool
    ) -> tuple[NDArray[np.int32], sparse.csr_array, Floats, Floats]:
        """Return the rising support rows, their weights in each pair, intercepts and sigmoids."""
        solver = copy(self._solver)
        data = solver.data = copy(solver.data)
        data.pairs = np.ascontiguousarray(pairs, np.int64)
        folds = data.calibration_folds() if calibrate else None
        coefficients, intercepts, held, converged = solver.solve(self.C, self.gamma, folds)
        if not converged:
            warn_of_stopping()
        sigmoids = np.tile([1.0, 0.0], (len(pairs), 1))
        if folds is not None and held is not None:
            sigmoids = _probability.fit_sigmoids(held, folds, data, solver.threads)
        first, second = data.pairs.T
        columns = first * (2 * data.n_classes - first - 1) // 2 + second - first - 1
        weights = pair_weights(coefficients[None], data.codes)[:, columns]
        used = np.flatnonzero(np.diff(weights.indptr))
        used = used[np.argsort(data.ids[used])]
        return data.ids[used], weights[used], intercepts, sigmoids


def binary_machine(
    support: NDArray[Any],
    vectors: NDArray[Any],
    weights: Floats,
    intercept: float,
    centre: Floats,
    gamma: float,
) -> KernelMachine:
    """Return one pair's machine. The support vectors of its first class have positive weights."""
    order = np.argsort(weights < 0, kind="stable")
    counts = np.bincount(weights < 0, minlength=2).astype(np.int32)
    terms = weights[None, order], np.array([intercept]), vectors[order]
    return KernelMachine(support[order].astype(np.int32), counts, *terms, centre, gamma)


def binary_classifier(estimator: Any, machine: KernelMachine, sigmoid: Floats) -> SVMClassifier:
    """Return a clone of `estimator` that holds `machine`, with classes 0 and 1."""
    model = clone(estimator)
    (C,), _, _ = model._checked_parameters()
    assert machine.centre is not None
    model.classes_, model.n_features_in_ = np.arange(2), len(machine.centre)
    model._adopt(machine, sigmoid[None], C, machine.gamma)
    return model
