"""Score held-out answers by the user's measure, and find the rule that serves it best.

The common measures are computed here from counts, in microseconds, and their best rules are known.
Any other goes through its scikit-learn scorer, and a few rules are tried on it.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import _safe_indexing

from timedlearn._runtime import Timer
from timedlearn._task import metric_of, score_model
from timedlearn.auto._calibration import Truth
from timedlearn.auto._decision import Rule, macro_f1_rule

COUNTED = ("accuracy", "f1_macro", "balanced_accuracy")

_POWERS = (0.0, 0.4, 0.2, 0.6, 0.8, 1.0)
_ODDS = (2, 1 / 2, 4, 1 / 4, 10, 1 / 10, 30, 1 / 30)  # two classes' errors may cost unequally


class Scorer:
    """The user's `scoring`, applied to answers that are already known.

    `X` holds the raw rows that were answered, for a function of ``(model, X, y)`` that reads them.
    """

    def __init__(self, scoring: Any, classes: NDArray[Any], X: Any = None) -> None:
        self.scoring, self.classes, self.X = scoring, classes, X
        self.is_counted = isinstance(scoring, str) and scoring in COUNTED
        self.scorer = None if self.is_counted else metrics.get_scorer(scoring)
        self.reads_rows = not self.is_counted and metric_of(self.scorer) is None
        self.is_accuracy = scoring == "accuracy" or metric_of(self.scorer) is metrics.accuracy_score
        self.reads_labels = True

    def score(
        self, proba: NDArray[Any], predicted: NDArray[Any], truth: Truth, rows: Any = None
    ) -> float:
        """Score answers for the `rows` of X, by default all."""
        if self.is_counted:
            return counted_score(self.scoring, predicted, truth, len(self.classes))
        places, weights = np.arange(len(predicted)), None
        if np.ptp(truth.weights) > 1e-9 * truth.weights[0]:
            weights = truth.weights * len(places)
        if self.reads_rows and weights is not None:  # it may take none, so repeat rows instead
            steps = (np.arange(2 * len(places)) + 0.5) / 2
            places, weights = np.searchsorted(np.cumsum(weights), steps), None
        X = places[:, None]
        if self.reads_rows and self.X is not None:
            X = _safe_indexing(self.X, places if rows is None else rows[places])
        answers = _Answers(self.classes, proba[:, places], predicted[places])
        y = self.classes[truth.labels[places]]
        score = score_model(self.scorer, answers, X, y, sample_weight=weights)
        self.reads_labels = answers.was_asked_for_labels
        return score

    def best_rule(
        self,
        proba: NDArray[Any],
        truth: Truth,
        prior: NDArray[Any],
        rows: Any = None,
        timer: Timer | None = None,
        earlier: Rule | None = None,
    ) -> tuple[Rule, float]:
        """Return the best rule that `timer` leaves time to try, and its score."""
        best, best_score = Rule.by_prior(prior), np.nan
        for rule in self._rules(proba, truth, prior, earlier):
            score = self.score(proba, rule.decide(proba), truth, rows)
            if score > best_score or np.isnan(best_score):
                best, best_score = rule, score
            if not self.reads_labels or (timer and timer.expired()):
                break
        return best, best_score

    def _rules(
        self, proba: NDArray[Any], truth: Truth, prior: NDArray[Any], earlier: Rule | None
    ) -> Iterator[Rule]:
        if self.scoring == "f1_macro":
            yield macro_f1_rule(proba, truth, prior)
        elif self.is_counted or self.is_accuracy:
            yield Rule.by_prior(prior, 0.0 if self.is_accuracy else 1.0)
        else:
            yield from [earlier] if earlier else []
            yield from (Rule.by_prior(prior, power) for power in _POWERS)
            if len(prior) == 2:
                yield from (Rule(np.array([1.0, odds]), np.zeros(2)) for odds in _ODDS)


class _Answers(ClassifierMixin, BaseEstimator):
    """Stands in for the model before a scorer."""

    def __init__(self, classes: NDArray[Any], proba: NDArray[Any], predicted: NDArray[Any]) -> None:
        self.classes_ = self.classes = classes
        self.proba, self.predicted, self.was_asked_for_labels = proba, predicted, False

    def predict(self, X: Any) -> NDArray[Any]:
        self.was_asked_for_labels = True
        return self.classes_[self.predicted]

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        return (self.proba / self.proba.sum(axis=0, dtype=np.float64)).T


def check_scoring(scoring: Any) -> None:
    if not (isinstance(scoring, str) or callable(scoring)):
        raise ValueError(f"scoring must be a scorer's name or a callable; got {scoring!r}.")
    if scoring not in COUNTED:
        metrics.get_scorer(scoring)


def counted_score(name: str, predicted: NDArray[Any], truth: Truth, n_classes: int) -> float:
    """Return one of the `COUNTED` measures, as scikit-learn defines it."""
    hits = np.bincount(predicted, truth.weights * (predicted == truth.labels), n_classes)
    sizes = np.bincount(truth.labels, truth.weights, n_classes)
    if name == "accuracy":
        return float(hits.sum() / sizes.sum())
    if name == "f1_macro":
        sizes = (sizes + np.bincount(predicted, truth.weights, n_classes)) / 2
    return float((hits[sizes > 0] / sizes[sizes > 0]).mean())
