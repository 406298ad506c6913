"""Fits and applies the user's estimator on chosen rows, in this process."""

import copy
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from timedlearn._checks import tags_of
from timedlearn._runtime import capabilities_of, fit_weighted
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


class LocalTrainer:
    """A `Trainer` that calls the estimator directly."""

    def __init__(self, estimator: Any, rows: Rows, scoring: Any) -> None:
        self._estimator, self._rows, self._scoring = estimator, rows, scoring
        self._incremental = capabilities_of(estimator).incremental
        self._pairwise = is_pairwise(estimator)

    def fit(self, support: Indices, base: Model | None = None) -> Model:
        earlier = base if self._incremental else None
        new = support if earlier is None else support[len(earlier.support) :]
        if earlier is None:
            estimator, method = clone(self._estimator, safe=False), "fit"
        else:
            estimator, method = copy.copy(earlier.estimator), "partial_fit"
        fit_weighted(estimator, *self._data(new, support), self._weights(new), method)
        return Model(estimator, support)

    def mistakes(self, model: Model, rows: Indices) -> NDArray[np.bool_]:
        X, y = self._data(rows, model.support)
        return np.asarray(model.estimator.predict(X)).reshape(y.shape) != y

    def score(self, model: Model, rows: Indices) -> float:
        X, y = self._data(rows, model.support)
        return score_model(self._scoring, model.estimator, X, y, self._weights(rows))

    def _weights(self, rows: Indices) -> NDArray[np.float64] | None:
        return None if self._rows.weights is None else self._rows.weights[rows]

    def _data(self, rows: Indices, support: Indices) -> tuple[Any, NDArray[Any]]:
        X = self._rows.features(rows)
        if self._pairwise:
            X = columns(X, self._rows.in_x(support))
        return X, self._rows.labels(rows)
