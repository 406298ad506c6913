"""Any classifier as a candidate: it is fitted afresh on samples that grow fourfold.

Each fit's time foretells the next one's, so a fit that would not end in time is not begun. Another
library's fit cannot be cancelled. Under a limit it therefore runs on a thread of its own, which is
left to end by itself if the race has to go on without it.
"""

import math
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context, get_config
from sklearn.base import clone

from timedlearn._checks import check_choice, check_number, check_stored, tags_of
from timedlearn._runtime import (
    Timer,
    capabilities_of,
    deadline,
    map_on_threads,
    seeded,
    weight_keyword,
)
from timedlearn.auto._data import Data
from timedlearn.auto._models import Model, Stage, Trainer, Unsuited

_FIRST_ROWS, _FEWEST_ROWS = 800, 50
_CELLS_PER_SECOND = 3e7  # that a first fit is taken to manage
_GROWTH = 4
_FIRST_POWER, _POWER_MARGIN = 0.7, 0.3  # much of a small fit's time does not grow at all
_POLL_SECONDS = 2e-3
_FOREIGN_LATENCY = 4  # the time to answer one row, in calls of a small native model
_VALUES_A_CALL = 60_000  # of a kernel SVM, that add one such call
#: The best first. The first is the SVM's margins, with which it needs no calibration of its own.
_METHODS = ("_smooth_scores", "predict_proba", "decision_function", "predict")


@dataclass(frozen=True)
class Fitted(Model):
    """One fold's classifier, which numbers the `classes` that it saw from 0."""

    estimator: Any
    classes: NDArray[Any]
    n_classes: int
    view: str
    method: str
    floor: float | None
    #: The columns of the view that it takes, or None for all.
    columns: NDArray[Any] | None

    @property
    def is_foreign(self) -> bool:
        return not capabilities_of(self.estimator).always_cancellable

    @property
    def latency(self) -> int:
        """A kernel SVM reads all its vectors and coefficients, even for one row."""
        arrays = (getattr(self.estimator, name, ()) for name in ("support_vectors_", "dual_coef_"))
        least = _FOREIGN_LATENCY if self.is_foreign else 1
        return least + int(sum(map(np.size, arrays))) // _VALUES_A_CALL

    def outputs(self, rows: NDArray[Any]) -> NDArray[Any]:
        rows = rows if self.columns is None else rows.take(self.columns, axis=1)
        answers = np.asarray(getattr(self.estimator, self.method)(rows)).T
        if self.method == "predict":
            answers = (answers.ravel() == np.arange(len(self.classes))[:, None]).astype(np.float64)
        elif answers.ndim == 1:
            answers = np.stack([-answers, answers]) / 2
        if len(self.classes) == self.n_classes:
            return answers
        outputs = np.zeros((self.n_classes, len(rows)))
        if self.floor is None:
            outputs += answers.min(axis=0) - 1
        outputs[self.classes] = answers
        return outputs

    def export(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "n_classes"}

    @classmethod
    def restore(cls, state: dict[str, Any], widths: dict[str, int], n_classes: int) -> "Fitted":
        classes = check_stored(state, "classes", "i", (None,), 0, n_classes - 1)
        check_choice("The stored method", state["method"], _METHODS)
        check_choice("The stored view", state["view"], widths)
        if state["floor"] is not None:
            check_number("The stored floor", state["floor"], least=1e-30)
        if state["columns"] is not None:
            check_stored(state, "columns", "i", (None,), 0, widths[state["view"]] - 1)
        estimator = state["estimator"]
        if isinstance(estimator, type) or not hasattr(estimator, state["method"]):
            raise ValueError("A stored member is no classifier.")
        if len(getattr(estimator, "classes_", classes)) != len(classes):
            raise ValueError("A stored member does not match its classes.")
        return cls(
            estimator,
            classes,
            n_classes,
            state["view"],
            state["method"],
            state["floor"],
            state["columns"],
        )


class EstimatorTrainer(Trainer):
    """Effort is counted in rows. A fit's time grows as their `power`, or as measured.

    If it gives probabilities or labels, `doubt` is shared among the classes before their logarithm.
    """

    can_pause = False

    def __init__(
        self,
        data: Data,
        seed: int,
        estimator: Any,
        *,
        method: str | None = None,
        power: float | None = None,
        doubt: float = 0.02,
        most_rows: int | None = None,
    ) -> None:
        self.data, self.estimator = data, seeded(estimator, seed)
        self.power, self._is_power_known = power or _FIRST_POWER, power is not None
        self.method = method or next(name for name in _METHODS if hasattr(estimator, name))
        is_margin = self.method in ("_smooth_scores", "decision_function")
        self.floor = None if is_margin else doubt / data.n_classes
        self.is_foreign = not capabilities_of(estimator).always_cancellable
        self.view = "features" if tags_of(estimator).input_tags.allow_nan else "scaled"
        # The user's own classifier sees every column.
        self.columns = [None] * data.split.n_folds if self.is_foreign else data.screened(self.view)
        self.most_rows = min(data.split.n_train, most_rows or data.split.n_train)
        self.n_rows = self._rounded(max(_FIRST_ROWS, 2 * data.n_classes))
        self.least_effort = _GROWTH * self.n_rows
        self._last: tuple[int, float] | None = None  # rows and seconds

    def _rounded(self, n_rows: float) -> int:
        return self.most_rows if 1.5 * n_rows >= self.most_rows else int(n_rows)

    def growth(self, more_time: float) -> float:
        rows = self._last[0] if self._last else self.n_rows
        return min(more_time ** (1 / self.power), self.most_rows / rows)

    def fit_within(self, seconds: float) -> bool:
        if self._last is None:
            n_folds, first = len(self.columns), self.columns[0]
            width = self.data.values.shape[1] if first is None else len(first)
            self.n_rows = int(min(self.n_rows, seconds * _CELLS_PER_SECOND / width / n_folds))
            if self.n_rows < min(self.most_rows, _FEWEST_ROWS):
                raise Unsuited("too many columns for the time left")
            return True
        if self.next_seconds <= seconds:
            return True
        rows, took = self._last
        self.n_rows = int(rows * (seconds / took) ** (1 / self.power))
        self.next_seconds = seconds
        return self.n_rows > 1.5 * rows

    def train(self, pause: Timer, threads: int) -> Stage:
        split, timer, n_rows = self.data.split, Timer(None), self.n_rows
        rows = self.data.view(self.view, split.n_held + n_rows)

        def fit(fold: int) -> tuple[Fitted, NDArray[Any]]:
            return self._fit(rows, fold, n_rows, max(1, threads // split.n_folds))

        folds = range(split.n_folds)
        if self.is_foreign:
            results = [_detached(fit, fold) for fold in folds]
        else:
            results = map_on_threads(fit, folds, threads)
        self.is_exhausted = n_rows == self.most_rows
        self._plan_next(n_rows, max(timer.elapsed(), 1e-6))
        models, outputs = zip(*results, strict=True)
        return Stage(models, np.hstack(outputs), n_rows, n_rows)

    def _plan_next(self, n_rows: int, seconds: float) -> None:
        if self._last is not None and not self._is_power_known:
            rows, took = self._last
            measured = math.log(seconds / took) / math.log(n_rows / rows)
            self.power = min(max(measured + _POWER_MARGIN, _FIRST_POWER), 2.5)
        self._last, self.n_rows = (n_rows, seconds), self._rounded(_GROWTH * n_rows)
        self.next_seconds = seconds * (self.n_rows / n_rows) ** self.power

    def _fit(
        self, rows: NDArray[Any], fold: int, n_rows: int, threads: int
    ) -> tuple[Fitted, NDArray[Any]]:
        split = self.data.split
        places, estimator = split.train(fold, n_rows), clone(self.estimator, safe=False)
        classes, codes = np.unique(split.labels.take(places), return_inverse=True)
        columns = self.columns[fold]
        own = rows[places] if columns is None else rows[np.ix_(places, columns)]
        keyword = None if split.weights is None else weight_keyword(estimator)
        weights = {keyword: split.weights.take(places)} if keyword else {}  # type: ignore[union-attr]
        takes_threads = not self.is_foreign and hasattr(estimator, "n_jobs")
        if takes_threads:
            estimator.n_jobs = threads
        if self.method == "_smooth_scores":
            estimator._fit(own, codes, **weights, calibrate=False)
        else:
            estimator.fit(own, codes, **weights)
        model = Fitted(
            estimator, classes, self.data.n_classes, self.view, self.method, self.floor, columns
        )
        outputs = model.outputs(np.ascontiguousarray(rows[split.held(fold)]))
        if takes_threads:
            estimator.n_jobs = 1
        return model, outputs


def _detached(work: Callable[[int], Any], fold: int) -> Any:
    """Wait for work on another thread until the deadline; with no deadline, just do it."""
    if deadline.scope_end() == math.inf:
        return work(fold)
    outcome: Future[Any] = Future()
    config = get_config()

    @deadline.carried
    def run() -> None:
        try:
            with config_context(**config):
                outcome.set_result(work(fold))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="timedlearn candidate", daemon=True).start()
    while not wait([outcome], _POLL_SECONDS).done:
        deadline.checkpoint()
    return outcome.result()
