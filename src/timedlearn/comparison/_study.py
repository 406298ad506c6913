"""All that a worker needs to run trials, and the halves that it makes for each repeat.

The split and the learner's seed depend on the plan's seed, the repeat and the labels alone, so all
trials of a repeat have the same halves and the same initial set, wherever and whenever they run.
They come from `RandomState`, whose streams NumPy never changes.
"""

import dataclasses
import os
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np
import sklearn
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.metrics import get_scorer

from timedlearn._task import metric_of, score_model, stratified_order
from timedlearn.comparison._records import Plan, Trial, learning_rows


class Data(NamedTuple):
    """A data set, checked. If it `is_pairwise`, the columns of X stand for its rows."""

    X: Any
    classes: NDArray[Any]
    codes: NDArray[np.int32]
    preprocessor: Any
    is_pairwise: bool


@dataclass(frozen=True, eq=False)
class Study:
    """The plan together with the objects that it describes, and the caller's surroundings."""

    plan: Plan
    data: dict[str, Data]
    estimators: dict[str, Any]
    scoring: Any
    learner: dict[str, Any]
    sklearn_config: dict[str, Any] = field(default_factory=sklearn.get_config)
    caller_process: int = field(default_factory=os.getpid)
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def narrowed_to(self, trial: Trial) -> Self:
        """Leave out the data that a trial does not need, before it is sent to another process."""
        return dataclasses.replace(self, data={trial.dataset: self.data[trial.dataset]})


class Halves:
    """One repeat's learning half and test half, preprocessed."""

    def __init__(self, study: Study, trial: Trial) -> None:
        data = study.data[trial.dataset]
        random = np.random.RandomState([study.plan.random_state, trial.repeat])
        self.rows, test = split(data.codes, random)
        test = test[: study.plan.max_test_size]
        self.seed, self.codes = int(random.randint(2**31 - 1)), data.codes[self.rows]
        self.y, self.y_test = data.classes[self.codes], data.classes[data.codes[test]]
        self.X, self.X_test = take_rows(data.X, self.rows), take_rows(data.X, test)
        if data.is_pairwise:
            self.X, self.X_test = self.X[:, self.rows], self.X_test[:, self.rows]
        if data.preprocessor is not None:
            preprocessor = clone(data.preprocessor)
            self.X = preprocessor.fit_transform(self.X, self.y)
            self.X_test = preprocessor.transform(self.X_test)
        self._scoring = study.scoring

    @cached_property
    def baseline(self) -> float | None:
        """The majority class's score. A plain function is not asked: it may look into its model."""
        if metric_of(get_scorer(self._scoring)) is None:
            return None
        majority = DummyClassifier().fit(self.codes[:, None], self.y)
        with suppress(Exception):  # a metric may refuse such answers, or need margins
            score = score_model(self._scoring, majority, self.y_test[:, None], self.y_test)
            return score if np.isfinite(score) else None
        return None


_latest_halves: dict[tuple[str, str, int], Halves] = {}


def halves_for(study: Study, trial: Trial) -> Halves:
    """Prepare a repeat's halves, once for all its trials in this process."""
    key = study.token, trial.dataset, trial.repeat
    if key not in _latest_halves:
        forget_halves()
        _latest_halves[key] = Halves(study, trial)
    return _latest_halves[key]


def forget_halves() -> None:
    _latest_halves.clear()


def split(codes: NDArray[np.int32], random: np.random.RandomState) -> tuple[Any, Any]:
    """Halve each class at random; a class of one row goes to the learning half.

    Every leading part of the test half holds the classes in proportion too.
    """
    order = random.permutation(len(codes))
    dealt, half = stratified_order(codes[order]), learning_rows(len(codes), codes.max() + 1)
    return order[np.sort(dealt[:half])], order[dealt[half:]]


def take_rows(X: Any, rows: NDArray[np.intp]) -> Any:
    """Copy rows of an array, a sparse matrix or a frame of any library."""
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    if nw.dependencies.is_into_dataframe(X):
        return nw.from_native(X, eager_only=True)[rows].to_native()
    return (X.tocsr() if hasattr(X, "tocsr") else X)[rows]
