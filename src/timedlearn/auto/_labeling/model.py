"""The model of some labels: a kernel model blended with random trees, which go on growing.

Added labels keep the last model's work. The kernel model takes them in, and a few new trees join
those that have seen nearly all of the labels. So answers change only where the labels say so.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from timedlearn._checks import check_number, check_stored
from timedlearn._runtime import Cost, Floats, Timer, checkpoint, pieces
from timedlearn._task import Calibration, HeldOut, calibrate, class_shares, softmax
from timedlearn.auto._labeling.points import Points
from timedlearn.auto._labeling.ridge import MOST_ROWS, Ridge
from timedlearn.trees import RandomTrees, TreeModel, TreeTable

_TREES, _NEW_TREES = 256, 32
_FOREST_WEIGHT = 0.5  # to the kernel model's 1; tables did as well with 1, and texts worse
_SEEN_SHARE = 0.85  # of the labels, below which a tree is retired
_TREE_SHARE = 0.4  # of the time, which the kernel model leaves
_BLOCK = 128  # rows that enter the kernel model together
_FIRST_SLOPE = 6.0  # from the kernel model's scores to log odds, about what calibration comes to


class Trees(NamedTuple):
    model: TreeModel
    n_labels: int


@dataclass(frozen=True, eq=False)
class Model:
    """It never changes. `codes` has each row's position in `classes`, or -1."""

    classes: NDArray[Any]
    codes: NDArray[np.int32]
    ridge: Ridge
    calibration: Calibration
    forest: tuple[Trees, ...] = ()  # the latest first

    @classmethod
    def empty(cls, pool: Points) -> Self:
        codes = np.full(len(pool.dense), -1, np.int32)
        return cls(np.zeros(0), codes, Ridge.empty(pool, 0), Calibration(1.0, np.zeros(0)))

    def updated(
        self, classes: NDArray[Any], codes: NDArray[np.int32], timer: Timer, seed: int, threads: int
    ) -> "Model":
        """Learn what `timer` leaves time for. Another call goes on with the rest."""
        before, labelled = np.flatnonzero(self.codes >= 0), np.flatnonzero(codes >= 0)
        model = replace(self, classes=classes, codes=codes)
        if classes.tolist() != self.classes.tolist() or (codes[before] != self.codes[before]).any():
            model = replace(model, ridge=self.ridge.relabelled(codes, len(classes)), forest=())
        if not len(labelled):
            return model
        rng = np.random.default_rng([seed, len(labelled), sum(map(_size, self.forest))])
        waiting = rng.permutation(np.setdiff1d(labelled, model.ridge.rows, assume_unique=True))
        ridge = _grown(model.ridge, waiting, codes, timer)
        shares = class_shares(codes[labelled], None, len(classes))
        held = HeldOut(codes[ridge.rows], np.full(len(ridge.rows), 1 / len(ridge.rows)))
        calibration, _ = calibrate(ridge.left_out_scores(codes).T, held, shares, shares)
        # A class's only row is always wrong when left out, so the first labels say too little.
        doubt = len(classes) / (len(classes) + np.maximum(0, np.bincount(held.labels) - 3).sum())
        slope = (1 - doubt) * calibration.slope + doubt * _FIRST_SLOPE
        calibration = Calibration(float(slope), (1 - doubt) * calibration.biases)
        model = replace(model, ridge=ridge, calibration=calibration)
        return replace(model, forest=model._new_forest(rng.permutation(labelled), timer, threads))

    def _new_forest(self, rows: NDArray[np.intp], timer: Timer, threads: int) -> tuple[Trees, ...]:
        kept = [each for each in self.forest if each.n_labels >= _SEEN_SHARE * len(rows)]
        is_current = bool(kept) and kept[0].n_labels == len(rows)
        wanted = max(_TREES - sum(map(_size, kept)), 0 if is_current else _NEW_TREES)
        if len(self.classes) < 2 or not wanted:
            return tuple(kept)
        seconds = None if timer.end == np.inf else max(timer.remaining(), 1e-4)
        values = self.ridge.pool.dense[rows]
        table = TreeTable(values, self.codes[rows], len(self.classes), seconds=seconds)
        settings: dict[str, Any] = {"max_features": 0.4, "n_cuts": 2, "threads": threads}
        train = table.rows(np.arange(len(rows)))
        seed = int(rows[:8].sum())
        learner = RandomTrees(train, seed=seed, n_trees=wanted, seconds=seconds, **settings)
        learner.work(max(timer.remaining(), 0))
        forest = [Trees(learner.model(), len(rows)), *kept]
        while sum(map(_size, forest[:-1])) >= _TREES:
            forest.pop()
        return tuple(each for each in forest if _size(each))

    def proba(self, points: Points, threads: int) -> Floats:
        """Return rows x classes."""
        answers = np.empty((len(points.dense), len(self.classes)))
        for part in pieces(len(answers), len(self.ridge.rows) + len(self.classes)):
            answers[part] = self._calibrated(self.ridge.scores(points.take(part)))
        n_trees = sum(map(_size, self.forest))
        for trees in self.forest:
            share = _FOREST_WEIGHT * _size(trees) / n_trees
            answers += share * trees.model.predict_proba(points.dense, threads)
        return answers / answers.sum(axis=1, keepdims=True)

    def left_out_proba(self) -> tuple[NDArray[np.intp], Floats]:
        """Return the labelled rows, and the answer to each of a kernel model that lacks it."""
        ridge = self.ridge
        others = np.setdiff1d(np.flatnonzero(self.codes >= 0), ridge.rows)
        unseen = replace(self, forest=()).proba(ridge.pool.take(others), 1)
        own = self._calibrated(ridge.left_out_scores(self.codes))
        return np.append(ridge.rows, others), np.vstack([own, unseen])

    def _calibrated(self, scores: NDArray[Any]) -> Floats:
        return softmax(self.calibration.slope * scores.T + self.calibration.biases[:, None]).T

    def export(self) -> dict[str, Any]:
        own = {"classes": self.classes, "codes": self.codes, **self.calibration._asdict()}
        forest = [[each.model.export(), each.n_labels] for each in self.forest]
        return own | {"rows": self.ridge.rows, "duals": self.ridge.duals, "forest": forest}

    @classmethod
    def restore(cls, state: dict[str, Any], pool: Points) -> Self:
        (n_rows, width), classes = pool.dense.shape, state["classes"]
        if classes.ndim != 1 or not (classes[:-1] < classes[1:]).all():
            raise ValueError("The stored classes are not a sorted list of distinct labels.")
        codes = check_stored(state, "codes", "i", (n_rows,), -1, len(classes) - 1).astype(np.int32)
        rows = check_stored(state, "rows", "i", (None,), 0, n_rows - 1)
        if len(rows) > MOST_ROWS or (codes[rows] < 0).any():
            raise ValueError("The stored model has rows without a label.")
        if not len(classes):
            return cls.empty(pool)
        duals = check_stored(state, "duals", "f", (len(rows), len(classes)), -1e30, 1e30)
        ridge = _grown(Ridge.empty(pool, len(classes)), rows, codes, Timer(None))
        check_number("The stored slope", state["slope"], most=1e30)
        biases = check_stored(state, "biases", "f", classes.shape, -1e30, 1e30)
        forest = tuple(
            Trees(TreeModel.restore(trees, width, len(classes)), int(n_labels))
            for trees, n_labels in state["forest"]
        )
        calibration = Calibration(state["slope"], biases)
        return cls(classes, codes, replace(ridge, duals=duals), calibration, forest)


def within(timer: Timer, count: int, first: int, most: int) -> Iterator[slice]:
    """Cut `count` items into pieces, and yield the first and then those that end in time."""
    cost, done, size = Cost(fixed=True), 0, first
    while size := min(size, count - done):
        checkpoint()
        with cost.measuring(size):
            yield slice(done, done + size)
        done += size
        size = cost.within(0.8 * timer.remaining(), min(most, 4 * size))
        size *= size >= first // 2


def _grown(ridge: Ridge, rows: NDArray[np.intp], codes: NDArray[np.int32], timer: Timer) -> Ridge:
    own = timer.within(None if timer.end == np.inf else (1 - _TREE_SHARE) * timer.remaining())
    for part in within(own, min(len(rows), MOST_ROWS - len(ridge.rows)), _BLOCK // 4, _BLOCK):
        ridge = ridge.extended(rows[part], codes)
    return ridge


def _size(trees: Trees) -> int:
    return len(trees.model.trees)
