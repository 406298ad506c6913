"""The unit of work: one setting on one fold. These are the library's own, which can pause.

A learner counts effort in its own unit, such as trees. Work that is not paused does not depend on
the clock or on the threads, and a cancelled learner can go on.
"""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Timer, attempt, checkpoint
from timedlearn.auto._blend import Model
from timedlearn.auto._data import WIDE, Data, Part
from timedlearn.network import (
    Inputs,
    KernelLearner,
    KernelSettings,
    NetworkLearner,
    NetworkSettings,
)
from timedlearn.trees import Boosting, RandomTrees

_MOST_ROUNDS, _MOST_TREES = 3000, 300
_MOST_EPOCHS, _LEAST_STEPS = 128, 2000  # a network can go on gaining a little for ever
_USUAL_RATE = 0.16
_COLUMNS_FOR_ALL = 100  # a tree on a wide table sees the geometric mean of this and its width
_MOST_INPUTS = 2048  # a wider table is screened for models that read every column of every row


class Grant(NamedTuple):
    """What a unit may use: `seconds` now, and about `expected` in all from now on."""

    seconds: float = math.inf
    expected: float = math.inf
    threads: int = 1


class Learner(ABC):
    """Learns from a part's training rows, and answers its held-out ones."""

    #: The effort of the first stage, and the factor by which each later one raises it.
    first_effort: int
    growth = 1.5
    #: It is given up at `patience` times the effort of its last real gain, plus `least_effort`.
    patience, least_effort = 1.4, 0
    #: The power of the effort that its time grows with, if it cannot pause; None if unknown.
    exponent: float | None = None

    @property
    @abstractmethod
    def effort(self) -> int: ...

    @property
    @abstractmethod
    def n_rows(self) -> int:
        """The rows that it has learned from."""

    @property
    @abstractmethod
    def is_exhausted(self) -> bool: ...

    @property
    def is_warming_up(self) -> bool:
        return self.effort < self.first_effort / 2

    @property
    def floor(self) -> float | None:
        """If its outputs are probabilities, what to add to them before their logarithm."""
        return None

    @abstractmethod
    def train(self, effort: int, grant: Grant) -> NDArray[Any]:
        """Raise the effort toward that given. Return classes x held-out rows, as `model` would."""

    @abstractmethod
    def model(self) -> Model: ...


class _Trees(Learner):
    grower: Boosting | RandomTrees

    def __init__(self, data: Data, part: Part, features: str) -> None:
        self.rows, self.n_classes = data.tree_rows(features, part), data.n_classes

    @property
    def effort(self) -> int:
        return self.grower.n_iter

    @property
    def n_rows(self) -> int:
        return self.grower.n_rows

    @property
    def is_exhausted(self) -> bool:
        return bool(self.grower.finished)

    def train(self, effort: int, grant: Grant) -> NDArray[Any]:
        grower, timer = self.grower, Timer(grant.seconds)
        grower.threads = grant.threads
        grower.seconds = grower.spent + grant.expected if grant.expected < math.inf else None
        grower.work(grant.seconds, effort - grower.n_iter)
        if not grower.n_iter and not timer.expired():  # that was only the forest's measuring
            grower.work(timer.remaining(), effort)
        if not len(self.rows.held):
            return np.empty((self.n_classes, 0))
        return grower.held_out_proba().T

    def model(self) -> Model:
        return Model(self.grower.model(), self.rows.view, self.rows.columns, self.rows.pairs)


class Boosted(_Trees):
    """Folds stop together, since each one's own best round would flatter its score.

    With one held-out part and no given rate, boosting shortens its own steps as it stalls.
    """

    def __init__(self, data: Data, part: Part, features: str, seed: int, **settings: Any) -> None:
        super().__init__(data, part, features)
        if features == "plain" and data.width > WIDE:
            share = math.sqrt(_COLUMNS_FOR_ALL / data.width)
            settings["column_share"] = share * settings.get("column_share", 1)
        is_alone = data.split.n_folds == 1 and data.split.refit is None
        if is_alone and "learning_rate" not in settings:
            self.first_effort, self.least_effort, self.patience = 16, 32, 1.8
        else:
            settings = {"learning_rate": _USUAL_RATE, "early_stopping": False} | settings
            self.first_effort = math.ceil(2 / settings["learning_rate"])
        rows = self.rows.train, self.rows.held
        self.grower = Boosting(*rows, seed=seed + part.number, max_iter=_MOST_ROUNDS, **settings)

    @property
    def floor(self) -> float:
        return 1e-12


class Forest(_Trees):
    first_effort = least_effort = 12
    growth = 2

    def __init__(self, data: Data, part: Part, features: str, seed: int, **settings: Any) -> None:
        super().__init__(data, part, features)
        rows, n_trees = (self.rows.train, self.rows.held), _MOST_TREES // data.split.n_folds
        self.grower = RandomTrees(*rows, seed=seed + part.number, n_trees=n_trees, **settings)

    @property
    def floor(self) -> float:
        """A class that no tree chose may still be right, about as often as half a tree's vote."""
        return 0.5 / (self.effort + 1) / self.n_classes


class _Batches(Learner):
    learner: NetworkLearner | KernelLearner

    def __init__(self, data: Data, part: Part, features: str) -> None:
        self.part, self.columns, self.values = part, None, data.values
        if features == "screened":
            self.columns = data.screened(part)
        elif data.width > _MOST_INPUTS:
            self.columns = data.screened(part, _MOST_INPUTS // 4)
        if self.columns is None:
            inputs = data.inputs
        else:
            self.values = data.values.take(self.columns, axis=1)
            inputs = Inputs.fit(self.values, data.n_categories[self.columns])
        split = data.split
        self.arguments = (
            inputs,
            self.values,
            split.labels,
            data.n_classes,
            part.train,
            split.weights,
        )

    @property
    def effort(self) -> int:
        return self.learner.n_steps

    @property
    def n_rows(self) -> int:
        return min(len(self.part.train), self.learner.n_steps * self.learner.batch)

    @property
    def is_exhausted(self) -> bool:
        learner = self.learner
        most = max(_LEAST_STEPS, _MOST_EPOCHS * learner.steps_per_epoch)
        return learner.is_exhausted or learner.n_steps >= most

    def train(self, effort: int, grant: Grant) -> NDArray[Any]:
        attempt(Timer(grant.seconds), self.learner.train, effort - self.effort, grant.threads)
        checkpoint()
        self.network = self.learner.model()
        return self.network.scores(self.values, self.part.held, grant.threads).T

    def model(self) -> Model:
        return Model(self.network, columns=self.columns)


class Neural(_Batches):
    patience = 1.8

    def __init__(self, data: Data, part: Part, features: str, seed: int, **settings: Any) -> None:
        super().__init__(data, part, features)
        seed += part.number
        self.learner = NetworkLearner(*self.arguments, NetworkSettings(**settings), seed)
        self.least_effort = self.learner.least_steps
        self.first_effort = self.least_effort // 3

    @property
    def is_warming_up(self) -> bool:
        return self.effort < self.least_effort


class Kernel(_Batches):
    """Its folds draw the same features, so that they merge into one small model."""

    first_effort, growth, patience = 16, 4, math.inf

    def __init__(self, data: Data, part: Part, features: str, seed: int, **settings: Any) -> None:
        super().__init__(data, part, features)
        self.learner = KernelLearner(*self.arguments, KernelSettings(**settings), seed)
