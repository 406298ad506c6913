"""What both learners share: work in slices of time, on as many of the rows as the time affords."""

import math
from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Cost, deadline
from timedlearn.trees._model import TreeModel
from timedlearn.trees._table import BinnedRows


class Grower(ABC):
    """Grows trees on the first `n_rows` of `train`. A cancelled call leaves it able to go on.

    `seconds` is all the time that it can expect, and None is plenty; past that, it expects as much
    again as it has `spent`. `seconds` and `threads` may be changed between calls.
    """

    def __init__(
        self, train: BinnedRows, threads: int, seconds: float | None, earlier: TreeModel | None
    ) -> None:
        self.train, self.threads, self.seconds = train, threads, seconds
        self.n_rows, self.spent = 0, 0.0
        #: A model of part of the rows, to stand in until there are a few real trees.
        self.interim: TreeModel | None = None
        self._trees = list(earlier.trees if earlier else ())
        self._saved_gains = earlier.saved_gains if earlier else None
        self._bin_cost = Cost(fixed=True)  # by rows

    @property
    def n_iter(self) -> int:
        """The trees so far, with any that early stopping has taken back."""
        return len(self._trees)

    @property
    @abstractmethod
    def finished(self) -> str | None:
        """The reason that more work would do nothing, if there is one."""

    @abstractmethod
    def model(self) -> TreeModel:
        """Return the best model so far."""

    @abstractmethod
    def held_out_proba(self) -> NDArray[np.float64]:
        """Return `model`'s probabilities for the held rows, which meet each tree only once."""

    @abstractmethod
    def record(self) -> dict[str, float] | None:
        """Describe the progress so far, if there is any."""

    @abstractmethod
    def _add_trees(self, last: float, timer: deadline.Timer) -> bool:
        """Add trees, until there are `last` at most, and tell whether there is time for more."""

    def again(self, train: BinnedRows) -> "Grower":
        """Return a new grower that goes as far on other rows as this one did best to go."""
        raise NotImplementedError

    def work(self, seconds: float, rounds: float = math.inf) -> None:
        """Add trees for about `seconds`: at least one, and at most `rounds`."""
        timer, last = deadline.Timer(seconds), self.n_iter + rounds
        try:
            while not self.finished and self.n_iter < last and self._add_trees(last, timer):
                pass
        finally:
            self.spent += timer.elapsed()

    def _seconds_left(self, timer: deadline.Timer) -> float:
        if self.seconds is None:
            return math.inf
        expected = self.seconds if self.spent < self.seconds else 2 * self.spent
        return expected - self.spent - timer.elapsed()

    def _take_rows(self, count: float) -> None:
        start, n_binned = deadline.now(), self.train.n_binned
        self.n_rows = self.train.ensure(max(count, self.n_rows), self.threads)
        self._bin_cost.observe(self.n_rows - n_binned, deadline.now() - start)

    def _seconds_to_bin(self, count: int) -> float:
        missing = count - self.train.n_binned
        return self._bin_cost.expect(missing) if missing > 0 and self._bin_cost.is_measured else 0.0
