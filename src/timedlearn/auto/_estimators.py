"""Any classifier as a learner: it is fitted afresh on samples that grow fourfold.

Another library's fit cannot be cancelled. Under a limit it therefore runs on a thread of its own,
which is left to end by itself if the race has to go on without it.
"""

import math
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context, get_config
from sklearn.base import clone

from timedlearn._checks import tags_of
from timedlearn._runtime import (
    capabilities_of,
    checkpoint,
    deadline,
    fit_weighted,
    pieces,
    seeded,
    weight_keyword,
)
from timedlearn.auto._blend import Model
from timedlearn.auto._data import Data, Part
from timedlearn.auto._fitted import METHODS, Fitted, gives_margins
from timedlearn.auto._learners import Grant, Learner
from timedlearn.neighbors import KNNClassifier
from timedlearn.network import Network
from timedlearn.opf import OPFClassifier
from timedlearn.svm import SVMClassifier

_FIRST_ROWS, _FEWEST_ROWS, _FIRST_CELLS = 800, 50, 2**17
_PIECE_CELLS = 2**17
_MOST_KERNEL_ROWS, _MOST_NEIGHBOURS = 30_000, 200_000
_UNSEEN_MARGIN = -3.0  # of a class that a fold has no row of
_POLL_SECONDS = 2e-3


class EstimatorLearner(Learner):
    """Effort is counted in rows.

    If it gives probabilities or labels, `doubt` is shared among the classes before their logarithm.
    """

    growth, patience = 4, 5
    fitted: Fitted

    def __init__(
        self,
        data: Data,
        part: Part,
        features: str,
        seed: int,
        estimator: Any,
        *,
        method: str | None = None,
        exponent: float | None = None,
        doubt: float = 0.02,
        most_rows: int | None = None,
    ) -> None:
        self.data, self.part, self.exponent, self.doubt = data, part, exponent, doubt
        self.estimator = seeded(estimator, seed)
        self.method = method or next(name for name in METHODS if hasattr(estimator, name))
        self.is_foreign = not capabilities_of(estimator).always_cancellable
        self.view = "features" if tags_of(estimator).input_tags.allow_nan else "scaled"
        self.most_rows = min(len(part.train), most_rows or len(part.train))
        rows = min(_FIRST_ROWS, max(_FEWEST_ROWS, _FIRST_CELLS // data.width))
        self.first_effort, self._n_rows = max(rows, 2 * data.n_classes), 0

    @property
    def effort(self) -> int:
        return self._n_rows

    @property
    def n_rows(self) -> int:
        return self._n_rows

    @property
    def is_exhausted(self) -> bool:
        return self._n_rows == self.most_rows

    @property
    def floor(self) -> float | None:
        return None if gives_margins(self.method) else self.doubt / self.data.n_classes

    def train(self, effort: int, grant: Grant) -> NDArray[Any]:
        places = self.part.train[: self.most_rows if 1.25 * effort >= self.most_rows else effort]

        def work() -> tuple[Fitted, NDArray[Any]]:
            return self._fit(places, grant.threads)

        self.fitted, outputs = _detached(work) if self.is_foreign else work()
        self._n_rows = len(places)
        return outputs

    def model(self) -> Model:
        return Model(self.fitted, self.view)

    def _rows(self, places: NDArray[Any]) -> NDArray[Any]:
        parts = pieces(len(places), self.data.width, _PIECE_CELLS)
        return np.concatenate([self.data.view(self.view, places[part]) for part in parts])

    def _answers(self, fitted: Fitted) -> NDArray[Any]:
        held = self.part.held
        return fitted.scores(self._rows(held)).T if len(held) else np.empty((fitted.n_classes, 0))

    def _fit(self, places: NDArray[Any], threads: int) -> tuple[Fitted, NDArray[Any]]:
        split, estimator = self.data.split, clone(self.estimator, safe=False)
        weights = None if split.weights is None else split.weights[places]
        if weights is not None and not weight_keyword(estimator):
            places, weights = places[_drawn_by_weight(weights)], None
        classes, codes = np.unique(split.labels[places], return_inverse=True)
        takes_threads = not self.is_foreign and hasattr(estimator, "n_jobs")
        if takes_threads:
            estimator.n_jobs = threads
        method = "fit_uncalibrated" if self.method == "class_margins" else "fit"
        fit_weighted(estimator, self._rows(places), codes, weights, method)
        fitted = Fitted(estimator, classes, self.data.n_classes, self.method)
        outputs = self._answers(fitted)
        if takes_threads:
            estimator.n_jobs = 1
        return fitted, outputs


class LinearSVM(EstimatorLearner):
    """Its model is a network of one layer, whose folds merge into one."""

    def __init__(self, data: Data, part: Part, features: str, seed: int, C: float) -> None:
        estimator = SVMClassifier(kernel="linear", C=C)
        super().__init__(data, part, features, seed, estimator, exponent=1.1)

    def _answers(self, fitted: Fitted) -> NDArray[Any]:
        svm, scaler = fitted.estimator, self.data.scaler
        signs = np.array([-0.5, 0.5]) if len(fitted.classes) == 2 else 1
        weights = np.zeros((scaler.width, fitted.n_classes))
        biases = np.full(fitted.n_classes, _UNSEEN_MARGIN)
        weights[: scaler.plain_width, fitted.classes] = svm.coef_.T * signs
        biases[fitted.classes] = svm.intercept_ * signs
        self.network = Network.from_layers(scaler, self.data.n_categories, [(weights, biases)])
        return self.network.scores(self.data.values, self.part.held).T

    def model(self) -> Model:
        return Model(self.network)


def _drawn_by_weight(weights: NDArray[Any]) -> NDArray[np.intp]:
    """For a classifier that takes no weights, give each row about as often as it weighs."""
    size = round(min(weights.sum(), 4 * len(weights)))
    return np.searchsorted(np.cumsum(weights), (np.arange(size) + 0.5) * weights.sum() / size)


def neighbours(data: Data, part: Part, features: str, seed: int, k: int) -> Learner:
    k = max(1, min(k, data.split.n_train // (2 * data.n_classes)))
    settings: dict[str, Any] = {"exponent": 0.9, "doubt": 1 / k, "most_rows": _MOST_NEIGHBOURS}
    estimator = KNNClassifier(k, weights="distance")
    return EstimatorLearner(data, part, features, seed, estimator, **settings)


def optimum_paths(data: Data, part: Part, features: str, seed: int) -> Learner:
    settings: dict[str, Any] = {"method": "predict", "exponent": 1.4, "most_rows": _MOST_NEIGHBOURS}
    return EstimatorLearner(data, part, features, seed, OPFClassifier(), **settings)


def gaussian_svm(
    data: Data, part: Part, features: str, seed: int, C: float, sharpness: float
) -> Learner:
    sample = data.view("scaled", part.train[: max(16, min(200, _PIECE_CELLS // data.width))])
    estimator = SVMClassifier(C=C, gamma=sharpness / max(1e-3, float(sample.var(axis=0).sum())))
    settings: dict[str, Any] = {"exponent": 1.7, "most_rows": _MOST_KERNEL_ROWS}
    return EstimatorLearner(data, part, features, seed, estimator, **settings)


def _detached(work: Callable[[], Any]) -> Any:
    """Wait for work on another thread until the deadline; with no deadline, just do it."""
    if deadline.scope_end() == math.inf:
        return work()
    outcome: Future[Any] = Future()
    config = get_config()

    @deadline.carried
    def run() -> None:
        try:
            with config_context(**config):
                outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="timedlearn candidate", daemon=True).start()
    while not wait([outcome], _POLL_SECONDS).done:
        checkpoint()
    return outcome.result()
