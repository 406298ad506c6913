"""Any fitted classifier as a predictor with a score for every class of the table."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._checks import check_choice, check_stored
from timedlearn._runtime import capabilities_of

#: The best first. The first is our SVM's, whose margins need no calibration of their own.
METHODS = ("class_margins", "predict_proba", "decision_function", "predict")

# Measured beside one call of a small native model.
_OWN_CALLS, _FOREIGN_CALLS, _VALUES_IN_A_CALL = 3, 12, 20_000


def gives_margins(method: str) -> bool:
    return method in ("class_margins", "decision_function")


@dataclass(frozen=True, eq=False)
class Fitted:
    """The `estimator` numbers the `classes` that it saw from 0."""

    estimator: Any
    classes: NDArray[Any]
    n_classes: int
    method: str

    @property
    def is_foreign(self) -> bool:
        return not capabilities_of(self.estimator).always_cancellable

    @property
    def nbytes(self) -> int:
        """Count the arrays that it shows; what else another library keeps is unknown."""
        return sum(getattr(each, "nbytes", 0) for each in vars(self.estimator).values())

    @property
    def latency(self) -> int:
        """A kernel SVM reads all its vectors and coefficients, even for one row."""
        arrays = (getattr(self.estimator, name, ()) for name in ("support_vectors_", "dual_coef_"))
        least = _FOREIGN_CALLS if self.is_foreign else _OWN_CALLS
        return least + int(sum(map(np.size, arrays))) // _VALUES_IN_A_CALL

    def scores(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Return rows x classes: margins, or else probabilities."""
        answers = np.asarray(getattr(self.estimator, self.method)(rows))
        if self.method == "predict":
            answers = (answers.reshape(-1, 1) == np.arange(len(self.classes))).astype(np.float64)
        elif answers.ndim == 1:
            answers = np.column_stack([-answers, answers]) / 2
        if len(self.classes) == self.n_classes:
            return answers
        scores = np.zeros((len(rows), self.n_classes))
        if gives_margins(self.method):
            scores += answers.min(axis=1, keepdims=True) - 1
        scores[:, self.classes] = answers
        return scores

    def export(self) -> dict[str, Any]:
        return {"estimator": self.estimator, "classes": self.classes, "method": self.method}

    @classmethod
    def restore(cls, state: dict[str, Any], n_features: int, n_classes: int) -> "Fitted":
        classes = check_stored(state, "classes", "i", (None,), 0, n_classes - 1)
        check_choice("The stored method", state["method"], METHODS)
        estimator = state["estimator"]
        if isinstance(estimator, type) or not hasattr(estimator, state["method"]):
            raise ValueError("A stored member is no classifier.")
        if len(getattr(estimator, "classes_", classes)) != len(classes):
            raise ValueError("A stored member does not match its classes.")
        return cls(estimator, classes, n_classes, state["method"])
