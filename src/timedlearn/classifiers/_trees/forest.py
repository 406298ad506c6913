"""Random trees as a learner that works a slice of time at a go; ext/trees/random_tree.h grows them.

A tree depends only on the seed, its number and its rows, so threads do not change the model. Under
a time limit, a trial on a few rows shows how many a tree can afford, and is then thrown away.
"""

import math
from itertools import takewhile
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from timedlearn._engine import _trees, deadline
from timedlearn._engine import threads as team
from timedlearn.classifiers._trees.model import TreeModel
from timedlearn.classifiers._trees.table import BinnedRows, values_per_row

_TRIAL_VALUES = 2**16
_LEAST_TREES = 12  # a tree gets fewer rows rather than the forest fewer trees than this
_SLOWDOWN = 1.5  # of a row in a large tree, against one in the trial


class RandomTrees:
    """Extremely randomised trees on `train`, with running probabilities for `held`.

    `seconds` is all the time that it can expect, and None is plenty. `threads`, `n_trees` and
    `seconds` may be changed between calls. It goes on from the trees of an `earlier` model.
    """

    def __init__(
        self,
        train: BinnedRows,
        held: BinnedRows | None = None,
        *,
        seed: int,
        threads: int = 1,
        n_trees: int = 100,
        min_samples_leaf: int = 1,
        max_features: float | str = "sqrt",
        seconds: float | None = None,
        earlier: TreeModel | None = None,
    ) -> None:
        self.train, self.held, self.threads, self.n_trees = train, held, threads, n_trees
        self.seconds, self.n_rows = seconds, 0
        self._seed, self._least_leaf = seed, min(min_samples_leaf, len(train))
        self._n_tries = _count_tries(max_features, train)
        self._trees = list(earlier.trees if earlier else ())
        self._trial: list[bytes] = []
        self._votes = np.zeros((len(held or ()), train.table.n_classes), np.float32)
        self._n_voted = 0
        self._spent = 0.0
        self._tree_seconds = self._bin_seconds = 0.0  # for a row, of one thread and of all

    @property
    def n_iter(self) -> int:
        """The trees so far, not counting the trial's."""
        return len(self._trees)

    @property
    def finished(self) -> str | None:
        """The reason that more work would do nothing, if there is one."""
        return "max_iter" if self.n_iter >= self.n_trees else None

    def work(self, seconds: float, rounds: float = math.inf) -> None:
        """Grow trees for about `seconds`, but one for each thread at least, up to `rounds`."""
        timer, last = deadline.Timer(seconds), min(self.n_trees, self.n_iter + rounds)
        try:
            if self.n_iter < last and not self.n_rows and self._needs_trial():
                self._take_rows(_TRIAL_VALUES / max(16, values_per_row(self.train.table.X)))
                self._grow(self._trial, self.threads)
                return
            while self.n_iter < last:
                self._take_rows(self._affordable_rows(timer))
                turn = self._tree_seconds * self.n_rows
                turns = timer.remaining() / turn if turn else 1
                self._grow(
                    self._trees,
                    int(min(last - self.n_iter, self.threads * max(1, min(turns, last) // 1.25))),
                )
                if timer.remaining() < self._tree_seconds * self.n_rows:
                    break
        finally:
            self._spent += timer.elapsed()

    def model(self) -> TreeModel:
        """Return the trees so far."""
        trees = self._trees or self._trial
        return self._model_of(trees) if trees else TreeModel.of_shares(self.train.class_shares())

    def held_out_proba(self) -> NDArray[np.float64]:
        """Return `model`'s probabilities for the held rows. Each tree votes on them once."""
        assert self.held is not None
        if not self._trees and not self._trial:
            return np.tile(self.train.class_shares(), (len(self.held), 1))
        self.held.ensure(len(self.held), self.threads)
        new, votes = (
            self._model_of(self._trees[self._n_voted :] if self._trees else self._trial),
            self._votes.copy(),
        )
        team.run(new.native.add_to, len(self.held.bins), 1, self.threads, self.held.bins, votes)
        if self._trees:
            self._votes, self._n_voted = votes, self.n_iter
        return new.native.normalise(votes)

    def record(self) -> dict[str, float] | None:
        """Describe the progress so far; the trial is none."""
        return {"n_iter": self.n_iter, "rows": self.n_rows} if self._trees else None

    def _model_of(self, trees: list[bytes]) -> TreeModel:
        table = self.train.table
        base = np.zeros(table.n_classes, np.float32)
        return TreeModel(table.binning, tuple(trees), base, table.n_classes, True)

    def _needs_trial(self) -> bool:
        n_values = len(self.train) * max(16, values_per_row(self.train.table.X))
        return self.seconds is not None and n_values > 2 * _TRIAL_VALUES

    def _affordable_rows(self, timer: deadline.Timer) -> float:
        if self.seconds is None or not self._tree_seconds:
            return len(self.train)
        budget = self.seconds if self._spent < self.seconds else 2 * self._spent
        turns = -(-min(_LEAST_TREES, self.n_trees) // self.threads)
        row_seconds = self._bin_seconds + turns * self._tree_seconds * _SLOWDOWN
        return (budget - self._spent - timer.elapsed()) / row_seconds

    def _take_rows(self, count: float) -> None:
        start, n_binned = deadline.now(), self.train.n_binned
        self.n_rows = self.train.ensure(max(count, self.n_rows), self.threads)
        if self.n_rows > n_binned:
            self._bin_seconds = (deadline.now() - start) / (self.n_rows - n_binned)

    def _grow(self, trees: list[bytes], count: int) -> None:
        table, start = self.train.table, deadline.now()
        grown = [b""] * count
        shape = (self.n_rows, table.n_classes, self._n_tries, self._least_leaf)
        arguments = (table.binning.native, self.train, *shape, self._seed, self.n_iter, grown)
        threads = self.threads if self.n_rows * count > 4096 else 1
        try:
            team.run(_trees.grow_random, count, 1, threads, *arguments)
        finally:  # a cancelled batch keeps the trees up to the first that is missing
            trees.extend(takewhile(bool, grown))
        self._tree_seconds = (deadline.now() - start) / (self.n_rows * -(-count // self.threads))


def _count_tries(max_features: float | str, train: BinnedRows) -> int:
    """Count the columns that a node draws; a bundle is one column but several features."""
    binning = train.table.binning
    n_features = np.count_nonzero(np.diff(binning.starts))
    if max_features == "sqrt":
        count = math.ceil(math.sqrt(n_features))
    else:
        count = (
            max_features
            if isinstance(max_features, Integral)
            else round(float(max_features) * n_features)
        )
    return max(1, min(int(count), binning.n_columns))
