"""Boosted and random trees as candidates. They share the binned rows, and grow in stages."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._checks import check_number, check_stored
from timedlearn._runtime import Timer, map_on_threads
from timedlearn.auto._data import Data
from timedlearn.auto._models import Model, Stage, Trainer
from timedlearn.trees import Boosting, RandomTrees, TreeModel

_MOST_ROUNDS, _MOST_TREES = 3000, 300


class Trees(Model):
    """One fold's trees, of either kind."""

    view = "features"

    def __init__(self, trees: TreeModel, floor: float, columns: NDArray[Any] | None) -> None:
        self.trees, self.floor, self.columns = trees, floor, columns

    def outputs(self, rows: NDArray[Any]) -> NDArray[Any]:
        own = rows if self.columns is None else rows.take(self.columns, axis=1)
        return self.trees.predict_proba(own, threads=1).T

    def export(self) -> dict[str, Any]:
        return {"trees": self.trees.export(), "floor": self.floor, "columns": self.columns}

    @classmethod
    def restore(cls, state: dict[str, Any], widths: dict[str, int], n_classes: int) -> "Trees":
        check_number("The stored floor", state["floor"], least=1e-30)
        width, columns = widths[cls.view], state["columns"]
        if columns is not None:
            width = len(check_stored(state, "columns", "i", (None,), 0, width - 1))
        return cls(TreeModel.restore(state["trees"], width, n_classes), state["floor"], columns)


class _TreeTrainer(Trainer):
    """Effort is counted in the trees of one fold."""

    first_trees: int

    def __init__(self, data: Data, learners: list[Any]) -> None:
        self.data, self.learners, self.spent = data, learners, 0.0

    def _floor(self, n_trees: int) -> float:
        return 1e-12

    def expect(self, seconds: float | None, threads: int) -> None:
        for learner in self.learners:
            learner.seconds = seconds and self.spent + seconds / self._in_turn(threads)

    def _in_turn(self, threads: int) -> int:
        """Count the folds that one thread has to take one after another."""
        return math.ceil(len(self.learners) / threads)

    def train(self, pause: Timer, threads: int) -> Stage:
        timer, so_far = Timer(None), min(learner.n_iter for learner in self.learners)
        target = max(self.first_trees, math.ceil(1.5 * so_far))
        seconds = max(0.0, pause.remaining()) / self._in_turn(threads)

        def grow(learner: Any) -> NDArray[Any]:
            learner.threads = max(1, threads // len(self.learners))
            learner.work(seconds, target - learner.n_iter)
            if not learner.n_iter and not pause.expired():  # that was only the forest's trial
                learner.work(max(0.0, seconds - timer.elapsed()), target)
            return learner.held_out_proba().T.astype(np.float32, order="C")

        if len(self.learners) == 1:
            outputs = grow(self.learners[0])
        else:
            outputs = np.hstack(map_on_threads(grow, self.learners, threads))
        self.spent += timer.elapsed() / self._in_turn(threads)
        self.is_exhausted = all(learner.finished for learner in self.learners)
        n_trees = min(learner.n_iter for learner in self.learners)
        self.is_warming_up = n_trees < self.first_trees / 2
        models = [
            Trees(learner.model(), self._floor(n_trees), rows.columns)
            for learner, rows in zip(self.learners, self.data.tree_rows, strict=True)
        ]
        return Stage(models, outputs, max(learner.n_rows for learner in self.learners), n_trees)


class BoostTrainer(_TreeTrainer):
    """With one held-out part, boosting shortens its own steps as it stalls, and ends by itself.

    Folds take the steps of `rate` and stop together: each one's best round would flatter its score.
    """

    first_trees = 16

    def __init__(self, data: Data, seed: int, rate: float, is_quick: bool, **settings: Any) -> None:
        if is_quick and data.split.n_folds == 1:
            self.least_effort = 2 * self.first_trees
        else:
            self.least_effort = round(1.5 / rate)
            settings |= {"learning_rate": rate, "early_stopping": False}
        learners = [
            Boosting(rows.train, rows.held, seed=seed + fold, max_iter=_MOST_ROUNDS, **settings)
            for fold, rows in enumerate(data.tree_rows)
        ]
        super().__init__(data, learners)


class ForestTrainer(_TreeTrainer):
    first_trees = least_effort = 12

    def __init__(self, data: Data, seed: int, **settings: Any) -> None:
        n_trees = _MOST_TREES // data.split.n_folds
        learners = [
            RandomTrees(rows.train, rows.held, seed=seed + fold, n_trees=n_trees, **settings)
            for fold, rows in enumerate(data.tree_rows)
        ]
        super().__init__(data, learners)

    def _floor(self, n_trees: int) -> float:
        """A class that no tree chose may still be right, about as often as half a tree's vote."""
        return 0.5 / (n_trees + 1) / self.data.n_classes
