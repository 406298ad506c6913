"""Fits and applies the user's estimator on chosen rows, in this process."""

import copy
import inspect
from collections import Counter
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.metrics import get_scorer

from timedlearn._checks import tags_of
from timedlearn._runtime import capabilities_of, weight_keyword
from timedlearn._task import score_model
from timedlearn.learning._pool import Indices
from timedlearn.learning._rows import Rows, columns

#: What estimators raise when a sample is too small for them.
SHORT_OF_ROWS = (ValueError, ArithmeticError, LookupError)


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted estimator and the rows it learned from. Neither is ever changed."""

    estimator: Any
    support: Indices


class Trainer(Protocol):
    """Where the estimator runs: `LocalTrainer`, or a worker process in strict mode."""

    def fit(self, support: Indices, base: Model | None = None) -> Model:
        """Learn from the rows `support`, which begin with those of `base`."""

    def mistakes(self, model: Model, rows: Indices) -> NDArray[np.bool_]:
        """Tell which of the rows are misclassified."""

    def score(self, model: Model, rows: Indices) -> float:
        """Apply the scorer to the rows."""


def is_pairwise(estimator: Any) -> bool:
    """Tell whether the columns of X stand for training rows, as in a precomputed kernel."""
    return tags_of(estimator).input_tags.pairwise


def _macro_f1(true: list[Any], predicted: list[Any]) -> float:
    """The default scorer's value, without its checks, which take longer than a small model does."""
    hits = Counter(label for label, guess in zip(true, predicted, strict=True) if label == guess)
    mentions = Counter(true + predicted)
    return sum(2 * hits[label] / count for label, count in mentions.items()) / len(mentions)


class LocalTrainer:
    """A `Trainer` that calls the estimator directly."""

    def __init__(self, estimator: Any, rows: Rows, scoring: Any) -> None:
        self._estimator, self._rows, self._scoring = estimator, rows, scoring
        self._incremental = capabilities_of(estimator).incremental
        self._pairwise = is_pairwise(estimator)

    def fit(self, support: Indices, base: Model | None = None) -> Model:
        earlier = base if self._incremental else None
        new = support if earlier is None else support[len(earlier.support) :]
        weights = self._rows.weights
        keywords = {} if weights is None else {str(weight_keyword(self._estimator)): weights[new]}
        if earlier is None:
            estimator = clone(self._estimator, safe=False)
            estimator.fit(*self._data(new, support), **keywords)
        else:
            estimator = copy.copy(earlier.estimator)
            estimator.partial_fit(*self._data(new, support), **keywords)
        return Model(estimator, support)

    def mistakes(self, model: Model, rows: Indices) -> NDArray[np.bool_]:
        X, y = self._data(rows, model.support)
        return np.asarray(model.estimator.predict(X)).reshape(y.shape) != y

    def score(self, model: Model, rows: Indices) -> float:
        X, y = self._data(rows, model.support)
        weights = self._rows.weights
        if weights is None and self._scoring == "f1_macro":
            return _macro_f1(y.tolist(), np.ravel(model.estimator.predict(X)).tolist())
        if weights is not None:  # a scorer of the user's own may take none
            is_taken = "sample_weight" in inspect.signature(get_scorer(self._scoring)).parameters
            weights = weights[rows] if is_taken else None
        return score_model(self._scoring, model.estimator, X, y, sample_weight=weights)

    def _data(self, rows: Indices, support: Indices) -> tuple[Any, NDArray[Any]]:
        X = self._rows.features(rows)
        if self._pairwise:
            X = columns(X, self._rows.in_x(support))
        return X, self._rows.labels(rows)
