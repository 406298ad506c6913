"""Random trees as a learner that works a slice of time at a go; ext/trees/random_tree.h grows them.

A tree depends only on the seed, its number and its rows, so threads do not change the model. Under
a time limit, a trial on a few rows shows how many a tree can afford, and is then thrown away. So
are the small forests that stand in, should the fit be cancelled, while a long table is binned.
"""

import math
from itertools import takewhile
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Cost, deadline, largest
from timedlearn._runtime import threads as team
from timedlearn.trees._binning import Binning
from timedlearn.trees._grower import Grower
from timedlearn.trees._model import TreeModel
from timedlearn.trees._native import _trees
from timedlearn.trees._table import BinnedRows, first_rows

_LEAST_TREES = 12  # a tree gets fewer rows rather than the forest fewer trees than this
# Interim forests cost as much as 4 full trees in all, so they are for fits of many more.
_INTERIM_TREES, _INTERIM_GROWTH, _MANY_TREES = 8, 3, 40
_SHARED_ROWS = 1024  # in a batch of trees, from which threads pay
_GROWTH = 1.05  # the power of its rows that a tree costs, as it deepens and outgrows the cache


class RandomTrees(Grower):
    """Extremely randomised trees on `train`, after those of any `earlier` model.

    `n_trees` may be raised between calls. A tree learns from a `row_share` of the rows, and tries
    `n_cuts` random tests of each column that it draws: with several, it is nearly Breiman's.
    If `is_gradual`, `interim` forests on more and more of the rows come first.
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
        n_cuts: int = 1,
        row_share: float = 1.0,
        is_gradual: bool = False,
        seconds: float | None = None,
        earlier: TreeModel | None = None,
    ) -> None:
        super().__init__(train, threads, seconds, earlier)
        self.held, self.n_trees = held, n_trees
        n_tries = count_tries(max_features, train.table.binning)
        self._settings = (min(min_samples_leaf, len(train)), n_tries, n_cuts, row_share, seed)
        self._trial: list[bytes] = []
        self._votes = np.zeros((len(held or ()), train.table.n_classes), np.float32)
        self._n_voted = 0
        self._interim_rows: list[int] = []  # of those to come, the last first
        n_rows = len(train) if is_gradual and n_trees >= _MANY_TREES else 0
        while (n_rows := n_rows // _INTERIM_GROWTH) >= 8 * first_rows(train.table.X):
            self._interim_rows.append(n_rows)
        self._cost = Cost(_GROWTH, fixed=True)  # of a tree for each thread, by rows

    @property
    def finished(self) -> str | None:
        return "max_iter" if self.n_iter >= self.n_trees else None

    def model(self) -> TreeModel:
        trees = self._trees or self._trial
        return self._model_of(trees) if trees else TreeModel.of_shares(self.train.class_shares())

    def held_out_proba(self) -> NDArray[np.float64]:
        assert self.held is not None
        if not self._trees and not self._trial:
            return np.tile(self.train.class_shares(), (len(self.held), 1))
        self.held.ensure(len(self.held), self.threads)
        voters = self._model_of(self._trees[self._n_voted :] if self._trees else self._trial)
        votes = self._votes.copy()
        voters.add_scores(self.held, votes, self.threads)
        if self._trees:
            self._votes, self._n_voted = votes, self.n_iter
        return voters.native.normalise(votes)

    def record(self) -> dict[str, float] | None:
        return {"n_iter": self.n_iter, "rows": self.n_rows} if self._trees else None

    def _model_of(self, trees: list[bytes]) -> TreeModel:
        table = self.train.table
        base = np.zeros(table.n_classes, np.float32)
        return TreeModel(
            table.binning, tuple(trees), base, table.n_classes, True, self._saved_gains
        )

    def _add_trees(self, last: float, timer: deadline.Timer) -> bool:
        cost = self._cost
        trial_rows = 2 * first_rows(self.train.table.X)
        if self.seconds is not None and not cost.is_measured and len(self.train) > 2 * trial_rows:
            self._take_rows(trial_rows)
            self._grow(self._trial, self.threads)
            return False
        least_turns, left = (
            -(-min(_LEAST_TREES, self.n_trees) // self.threads),
            self._seconds_left(timer),
        )

        def fits(n_rows: int) -> bool:
            return self._seconds_to_bin(n_rows) + least_turns * cost.expect(n_rows) <= left

        most = len(self.train)
        is_ample = not cost.is_measured or _MANY_TREES / self.threads * cost.expect(most) <= left
        if self._interim_rows and is_ample and not self._trees:
            self._grow_interim()
            return False
        self._interim_rows.clear()
        self._take_rows(largest(self.n_rows, most, fits) if cost.is_measured else most)
        turns = timer.remaining() / cost(self.n_rows) if cost.is_measured else 1
        wanted = min(last, self.n_trees) - self.n_iter
        self._grow(self._trees, int(min(wanted, int(min(max(1, turns), wanted)) * self.threads)))
        self._trial, self.interim = [], None
        return timer.remaining() >= cost.expect(self.n_rows)

    def _grow_interim(self) -> None:
        trees: list[bytes] = []
        self._take_rows(self._interim_rows[-1])
        self._grow(trees, _INTERIM_TREES)
        self._interim_rows.pop()
        self._trial, self.interim = trees, self._model_of(trees)

    def _grow(self, trees: list[bytes], count: int) -> None:
        table, start = self.train.table, deadline.now()
        grown = [b""] * count
        shape = (self.n_rows, table.n_classes, *self._settings)
        arguments = (table.binning.native, self.train, *shape, self.n_iter, grown)
        threads = self.threads if self.n_rows * count >= _SHARED_ROWS else 1
        try:
            team.run(_trees.grow_random, count, 1, threads, *arguments)
        finally:  # a cancelled batch keeps the trees up to the first that is missing
            trees.extend(takewhile(bool, grown))
        self._cost.observe(self.n_rows, (deadline.now() - start) / -(-count // threads))


def count_tries(max_features: float | str, binning: Binning) -> int:
    """Count the columns that a node draws; a bundle is one column but several features."""
    n_features = np.count_nonzero(np.diff(binning.starts))
    if max_features == "sqrt":
        count = math.ceil(math.sqrt(n_features))
    elif isinstance(max_features, Integral):
        count = int(max_features)
    else:
        count = round(float(max_features) * n_features)
    return max(1, min(count, binning.n_columns))
