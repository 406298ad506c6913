"""Score a model on rows that lack some of its classes.

A class of one row must be learned from, so it is missing from every held-out set. scikit-learn's
scorers of probabilities then refuse to match the model's columns with the labels that they see.
A loss is taken over all the model's classes, and an area under a curve over those that have rows.
"""

import copy
import inspect
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if

_LOSSES = (
    "brier_score_loss",
    "d2_brier_score",
    "d2_log_loss_score",
    "hinge_loss",
    "log_loss",
    "top_k_accuracy_score",
)
_AREAS = ("average_precision_score", "roc_auc_score")


def score_model(scoring: Any, model: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """Apply a scikit-learn scorer, its name, or any function of ``(model, X, y)``."""
    scorer = metrics.get_scorer(scoring)
    name = getattr(metric_of(scorer), "__name__", None)
    if name in _LOSSES + _AREAS and scorer._kwargs.get("labels") is None:
        seen = set(np.asarray(y).tolist())
        present = np.array([label in seen for label in model.classes_.tolist()])
        if name in _AREAS and not present.all():
            model = _Narrowed(model, present)
        elif not present.all() and "labels" in inspect.signature(metric_of(scorer)).parameters:
            scorer = copy.copy(scorer)
            scorer._kwargs = {**scorer._kwargs, "labels": model.classes_}
    weights = {} if sample_weight is None else {"sample_weight": sample_weight}
    return float(scorer(model, X, y, **weights))


def metric_of(scorer: Any) -> Any:
    """Return the function of labels and predictions that `make_scorer` was given, or None."""
    return getattr(scorer, "_score_func", None)


class _Narrowed(ClassifierMixin, BaseEstimator):
    """A fitted model's answers, given that the class is one of those `present`."""

    def __init__(self, model: Any, present: NDArray[np.bool_]) -> None:
        self.model, self.present, self.classes_ = model, present, model.classes_[present]

    @available_if(lambda self: hasattr(self.model, "predict_proba"))
    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        shares = self.model.predict_proba(X)[:, self.present] + np.finfo(np.float64).tiny
        return shares / shares.sum(axis=1, keepdims=True)

    @available_if(lambda self: hasattr(self.model, "decision_function"))
    def decision_function(self, X: Any) -> NDArray[np.float64]:
        margins = self.model.decision_function(X)
        if margins.ndim == 1:
            return margins
        margins = margins[:, self.present]
        return margins[:, 1] - margins[:, 0] if len(self.classes_) == 2 else margins

    def predict(self, X: Any) -> NDArray[Any]:
        return self.model.predict(X)
