"""Apply any scikit-learn scorer, to a fitted model or to answers that are already known.

scikit-learn's scorers refuse or warn in cases that are normal on held-out rows, and these are
settled here: text labels with no positive class, a metric that takes no weights, a class that is
never given, and a class that has no held-out row. For the last, a loss is taken over all the
model's classes, and an area under a curve over those that have rows.
"""

import copy
import inspect
import math
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.utils import _safe_indexing
from sklearn.utils.metaestimators import available_if

from timedlearn._checks import check_labels
from timedlearn._runtime import Timer
from timedlearn._task.decision import Rule, expected_gain_rule, macro_f1_rule
from timedlearn._task.metrics import (
    COUNTED,
    OF_ONE_CLASS,
    HeldOut,
    class_score,
    counted_score,
    safe_log,
)
from timedlearn._task.target import find_class

_LOSSES = (
    "brier_score_loss",
    "d2_brier_score",
    "d2_log_loss_score",
    "hinge_loss",
    "log_loss",
    "top_k_accuracy_score",
)
_AREAS = ("average_precision_score", "roc_auc_score")

# The rules that are tried for a measure whose best rule is not known, the likeliest first.
_POWERS = (0.0, 0.4, 0.2, 0.6, 0.8, 1.0)
_THRESHOLDS = (1 / 3, 2 / 3, 0.2, 0.8, 0.1, 0.9, 0.03, 0.97)
_MOST_PROBED_CLASSES = 10  # each pair of classes costs one call of the scorer


def check_scoring(scoring: Any) -> None:
    if not (isinstance(scoring, str) or callable(scoring)):
        raise ValueError(f"scoring must be one scorer: its name or a callable; got {scoring!r}.")
    if scoring not in COUNTED:
        metrics.check_scoring(scoring=scoring)  # which also refuses a bare metric


def metric_of(scorer: Any) -> Any:
    """Return the function of labels and predictions that `make_scorer` was given, or None."""
    return getattr(scorer, "_score_func", None)


def positive_class(pos_label: Any, classes: NDArray[Any], sizes: NDArray[Any]) -> int | None:
    """Of two classes, return `pos_label`'s place; else that of 1 or True; else the rarer one's."""
    if pos_label is None:
        if len(classes) != 2:
            return None
        return classes.tolist().index(1) if 1 in classes.tolist() else int(sizes[1] <= sizes[0])
    if len(classes) > 2:
        raise ValueError(f"pos_label is for two classes, but y has {len(classes)}.")
    if (place := find_class(pos_label, classes)) is None:
        raise ValueError(f"pos_label is {pos_label!r}, but the classes are {classes.tolist()}.")
    return place


def score_model(
    scoring: Any, model: Any, X: Any, y: Any, sample_weight: Any = None, pos_label: Any = None
) -> float:
    """Apply a scikit-learn scorer, its name, or any function of ``(model, X, y)``."""
    if isinstance(scoring, str) and scoring in COUNTED:
        both = np.concatenate([np.ravel(model.predict(X)), np.asarray(y)])
        predicted, labels = check_labels(both, len(both))[1].reshape(2, -1)
        return counted_score(scoring, predicted, labels, sample_weight)
    scorer = metrics.get_scorer(scoring)
    weights = {} if sample_weight is None else {"sample_weight": sample_weight}
    is_one_vs_one = getattr(scorer, "_kwargs", {}).get("multi_class") == "ovo"  # refuses weights
    if weights and (is_one_vs_one or not _takes(metric_of(scorer) or scorer, "sample_weight")):
        steps = (np.arange(len(y)) + 0.5) * np.mean(sample_weight)
        rows = np.searchsorted(np.cumsum(sample_weight), steps)  # each as often as it weighs
        X, y, weights = _safe_indexing(X, rows), _safe_indexing(y, rows), {}
        model = model.of_rows(rows) if isinstance(model, _Answers) else model
    if metric_of(scorer) is not None and hasattr(model, "classes_"):
        scorer, model = _fitted_to(scorer, model, np.asarray(y), pos_label)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UndefinedMetricWarning)
        warnings.filterwarnings("ignore", category=UserWarning, module=r"sklearn\.metrics")
        return float(scorer(model, X, y, **weights))


def _takes(function: Any, name: str) -> bool:
    try:
        return name in inspect.signature(function).parameters
    except ValueError:  # a built-in
        return False


def _fitted_to(scorer: Any, model: Any, y: NDArray[Any], pos_label: Any) -> tuple[Any, Any]:
    """Give the scorer the positive class and the absent classes, where it needs them."""
    metric, given, classes = metric_of(scorer), scorer._kwargs, np.asarray(model.classes_)
    name, added = getattr(metric, "__name__", None), {}
    is_binary = len(classes) == 2 and (name in _AREAS or given.get("average", "binary") == "binary")
    if is_binary and given.get("pos_label") is None and _takes(metric, "pos_label"):
        sizes = np.array([np.count_nonzero(y == label) for label in classes])
        added["pos_label"] = classes.tolist()[positive_class(pos_label, classes, sizes) or 0]
    if name in _LOSSES + _AREAS and given.get("labels") is None:
        seen = set(y.tolist())
        present = np.array([label in seen for label in classes.tolist()])
        if name in _AREAS and present.sum() == 1 and len(present) > 2:
            return lambda *_, **__: np.nan, model
        if name in _AREAS and 1 < present.sum() < len(present):
            model = _Narrowed(model, present)
        elif name in _LOSSES and not present.all() and _takes(metric, "labels"):
            added["labels"] = classes
    scorer = copy.copy(scorer)
    scorer._kwargs = given | added
    return scorer, model


class Scorer:
    """The user's `scoring`, applied to answers that are already known.

    `X` holds the raw rows that were answered, for a function of ``(model, X, y)`` that reads them.
    """

    def __init__(
        self,
        scoring: Any,
        classes: NDArray[Any],
        prior: NDArray[Any],
        pos_label: Any = None,
        X: Any = None,
    ) -> None:
        self.scoring, self.classes, self.prior, self.X = scoring, classes, prior, X
        self.positive = positive_class(pos_label, classes, prior)
        self.is_counted = isinstance(scoring, str) and scoring in COUNTED
        self._scorer = None if self.is_counted else metrics.get_scorer(scoring)
        metric = metric_of(self._scorer)
        self.reads_rows = not self.is_counted and metric is None
        self.is_accuracy = scoring == "accuracy" or metric is metrics.accuracy_score
        if isinstance(scoring, str) and classes.dtype.kind not in "biuf":
            self.classes = np.arange(len(classes))  # scikit-learn sorts text slowly, at every call

    def with_rows(self, X: Any) -> Self:
        other = copy.copy(self)
        other.X = X
        return other

    def score(
        self, proba: NDArray[Any], predicted: NDArray[Any], held: HeldOut, rows: Any = None
    ) -> float:
        """Score answers for the `rows` of X, by default all."""
        if self.is_counted:
            return counted_score(self.scoring, predicted, held.labels, held.weights)
        return self._applied(_Answers(self.classes, proba, predicted, []), held, rows)

    def best_rule(
        self,
        proba: NDArray[Any],
        held: HeldOut,
        rows: Any = None,
        timer: Timer | None = None,
        earlier: Rule | None = None,
    ) -> tuple[Rule, float]:
        """Return the best rule that `timer` leaves time to try, and its score."""
        shares = np.bincount(held.labels, held.weights, len(self.prior))
        shares = np.where(shares > 0, shares, self.prior)
        if self.is_counted or self.is_accuracy:
            rule = Rule.by_prior(shares, float(self.scoring == "balanced_accuracy"))
            if self.scoring == "f1_macro":
                rule = macro_f1_rule(proba, held, shares)
            return rule, self.score(proba, rule.decide(proba), held, rows)
        best, best_score = Rule.by_prior(shares), np.nan
        for rule in self._rules(shares, earlier):
            answers = _Answers(self.classes, proba, rule.decide(proba), [])
            score = self._applied(answers, held, rows)
            if score > best_score or np.isnan(best_score):
                best, best_score = rule, score
            if "predict" not in answers.asked or (timer and timer.expired()):
                break
        return best, best_score

    def _applied(self, answers: "_Answers", held: HeldOut, rows: Any = None) -> float:
        if self.scoring == "neg_log_loss":
            return -held.log_loss(answers.proba)
        if self.scoring in OF_ONE_CLASS and self.positive is not None:
            is_given, is_true = answers.labels() == self.positive, held.labels == self.positive
            return class_score(self.scoring, is_given, is_true, held.weights)
        X, weights = np.zeros((len(held.labels), 1)), None
        if self.reads_rows and self.X is not None:
            X = self.X if rows is None else _safe_indexing(self.X, rows)
        if np.ptp(held.weights) > 1e-9 * held.weights[0]:
            weights = held.weights * len(held.labels)
        positive = None if self.positive is None else self.classes[self.positive]
        return score_model(self._scorer, answers, X, self.classes[held.labels], weights, positive)

    def _rules(self, shares: NDArray[Any], earlier: Rule | None) -> Iterator[Rule]:
        if self._cost_rule:  # for calibrated probabilities a search could only add noise
            yield self._cost_rule
            return
        yield from [earlier] if earlier else []
        yield from (Rule.by_prior(shares, power) for power in _POWERS)
        if len(self.classes) == 2:
            yield from map(Rule.by_threshold, _THRESHOLDS)

    @cached_property
    def _cost_rule(self) -> Rule | None:
        """If the user's metric adds up a cost for each row, return Bayes's rule for them."""
        n = len(self.classes)
        if isinstance(self.scoring, str) or self.reads_rows or not 1 < n <= _MOST_PROBED_CLASSES:
            return None

        def score_with(*cells: int) -> float:
            """Score one row for each cell of the confusion matrix, and these."""
            predicted, labels = np.divmod(np.append(np.arange(n * n), cells), n)
            held = HeldOut(labels, np.full(len(labels), 1 / len(labels)))
            return self.score(np.eye(n)[:, predicted], predicted, held)

        with suppress(ValueError, LookupError):  # it may look up something for each held-out row
            ends = score_with(1, 1, 1), score_with(n, n, n)
            if math.isclose(3 * score_with(1, n, n), ends[0] + 2 * ends[1], rel_tol=1e-9):
                gains = np.reshape([score_with(cell) for cell in range(n * n)], (n, n))
                gains -= gains.diagonal().copy()
                if gains.max() <= 0 and gains.min() < 0:
                    return expected_gain_rule(gains / -gains.min())
        return None


class _Answers(ClassifierMixin, BaseEstimator):
    """Stands in for the model before a scorer, and notes in `asked` if its labels were read."""

    def __init__(
        self, classes: NDArray[Any], proba: NDArray[Any], predicted: NDArray[Any], asked: list[str]
    ) -> None:
        self.classes_ = self.classes = classes
        self.proba, self.predicted, self.asked = proba, predicted, asked

    def of_rows(self, rows: NDArray[Any]) -> "_Answers":
        return _Answers(self.classes, self.proba[:, rows], self.predicted[rows], self.asked)

    def labels(self) -> NDArray[Any]:
        self.asked.append("predict")
        return self.predicted

    def predict(self, X: Any) -> NDArray[Any]:
        return self.classes_[self.labels()]

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        return (self.proba / self.proba.sum(axis=0, dtype=np.float64)).T

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        logits = safe_log(self.predict_proba(X))
        return logits[:, 1] - logits[:, 0] if len(self.classes) == 2 else logits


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
