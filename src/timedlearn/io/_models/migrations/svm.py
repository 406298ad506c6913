"""The SVM presets and the pruned ensemble, as format version 1 stored them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.svm import SVC, LinearSVC

from timedlearn._checks import check_choice
from timedlearn.classifiers import preset
from timedlearn.io._models.stored import Stored, check_common
from timedlearn.svm import SVMClassifier


def tuned_svc(stored: Stored) -> Any:
    """A preset wrapped an SVM that was fitted on class numbers: ours, or scikit-learn's."""
    kernel = stored.params.get("kernel", "rbf")
    check_choice("kernel", kernel, ("rbf", "linear"))
    unfitted = preset("ksvm" if kernel == "rbf" else "lsvm")
    if not stored.fitted:
        return unfitted
    check_common(stored.fitted, needs_classes=True)
    n_classes, width = len(stored.fitted["classes_"]), stored.fitted["n_features_in_"]
    solver = stored.state.get("estimator")
    if n_classes == 1:
        solver = SVMClassifier(kernel=kernel).fit(np.zeros((1, width)), [0])
    if (
        not isinstance(solver, SVMClassifier | (SVC if kernel == "rbf" else LinearSVC))
        or getattr(solver, "kernel", "linear") != kernel
        or not np.array_equal(getattr(solver, "classes_", ()), np.arange(n_classes))
        or getattr(solver, "n_features_in_", None) != width
    ):
        raise ValueError("The stored SVM does not match its kernel, classes or features.")
    if isinstance(solver, SVMClassifier):
        # It had no probabilities, so an ensemble took the plain logistic of its margins.
        sigmoids = np.tile([1.0, 0.0], (n_classes * (n_classes - 1) // 2, 1))
        state = Stored.state_of(solver) | {"sigmoids": sigmoids}
        return Stored("SVMClassifier", unfitted.get_params(), stored.fitted, state).build()
    names = ("C", "gamma") if kernel == "rbf" else ("C",)
    vars(solver).update(stored.fitted, best_params_={name: getattr(solver, name) for name in names})
    return solver


def nearest_matrix(stored: Stored) -> Any:
    """Why its fit had stopped was not kept."""
    return replace(stored, state=stored.state | {"stop_reason": "converged"}).build()


STEPS: dict[str, Callable[[Stored], Any]] = {
    "NearestMatrixClassifier": nearest_matrix,
    "TunedSVC": tuned_svc,
}
