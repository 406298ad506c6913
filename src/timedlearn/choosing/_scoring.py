"""Score held-out answers by the user's measure, and find the rule that serves it best.

The most probable class gives the best accuracy, but other measures want more of the rare classes.
The rule divides each probability by ``prior ** t``, with one t for all classes. The common measures
are computed here from counts, in microseconds; any other goes through its scikit-learn scorer.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import _safe_indexing

from timedlearn._engine.deadline import Timer
from timedlearn._engine.scoring import metric_of, score_model
from timedlearn.choosing._calibration import Truth

COUNTED = ("accuracy", "f1_macro", "balanced_accuracy")

_POWERS = (0.0, 0.4, 0.2, 0.6, 0.8, 1.0)
_FINER_POWERS = (0.1, 0.3, 0.5)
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
        earlier: NDArray[Any] | None = None,
    ) -> tuple[NDArray[Any], float]:
        """Return the best factors for `decide` that `timer` leaves time to try, and their score."""
        best, best_merit, best_score = np.ones(len(prior)), -np.inf, np.nan
        for factors in self._rules(prior, earlier):
            predicted = decide(proba, factors)
            merit = score = self.score(proba, predicted, truth, rows)
            if self.is_counted:  # what the probabilities expect is far steadier than few labels
                merit += _expected_score(self.scoring, predicted, proba, truth)
            if merit > best_merit:
                best, best_merit, best_score = factors, merit, score
            if not self.reads_labels or (timer and timer.expired() and not self.is_counted):
                break
        return best, best_score

    def _rules(self, prior: NDArray[Any], earlier: NDArray[Any] | None) -> Iterator[NDArray[Any]]:
        if self.is_accuracy:
            yield np.ones(len(prior))
            return
        if earlier is not None and not self.is_counted:
            yield earlier
        shares = np.where(prior > 0, prior / prior.max(), 1)
        for power in _POWERS + _FINER_POWERS * self.is_counted:
            yield shares**-power
        if len(prior) == 2 and not self.is_counted:
            yield from (np.array([1.0, odds]) for odds in _ODDS)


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


def decide(proba: NDArray[Any], factors: NDArray[Any]) -> NDArray[np.intp]:
    """Return each row's class, the first of equals."""
    if len(factors) == 2:
        return (proba[1] * float(factors[1] / factors[0]) > proba[0]).astype(np.intp)
    return (proba * factors.astype(proba.dtype)[:, None]).argmax(axis=0)


def counted_score(name: str, predicted: NDArray[Any], truth: Truth, n_classes: int) -> float:
    hits = np.bincount(predicted, truth.weights * (predicted == truth.labels), n_classes)
    actual = np.bincount(truth.labels, truth.weights, n_classes)
    return _from_counts(name, hits, actual, np.bincount(predicted, truth.weights, n_classes))


def _expected_score(name: str, predicted: NDArray[Any], proba: NDArray[Any], truth: Truth) -> float:
    """Score as if each row's class were drawn from its probabilities."""
    chances = Truth(predicted, truth.weights).of_label(proba)
    hits = np.bincount(predicted, truth.weights * chances, len(proba))
    actual = np.einsum("kn,n->k", proba, truth.weights.astype(proba.dtype))
    return _from_counts(name, hits, actual, np.bincount(predicted, truth.weights, len(proba)))


def _from_counts(name: str, hits: NDArray[Any], actual: NDArray[Any], given: NDArray[Any]) -> float:
    if name == "accuracy":
        return float(hits.sum() / actual.sum())
    sizes = (actual + given) / 2 if name == "f1_macro" else actual
    return float((hits[sizes > 0] / sizes[sizes > 0]).mean())
