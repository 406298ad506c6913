"""What the steps of one fit share."""

import math
from dataclasses import dataclass
from typing import Any

from timedlearn._runtime import Capabilities, Timer
from timedlearn.learning._pool import Indices, Pool, RandomOrder
from timedlearn.learning._rows import Rows
from timedlearn.learning._trainer import Trainer


@dataclass(frozen=True)
class Plan:
    """The estimator, the rows and the limits."""

    estimator: Any
    capabilities: Capabilities
    rows: Rows
    order: RandomOrder
    trainer: Trainer
    timer: Timer  # of the whole fit
    iteration_seconds: float  # that a step is given, until less is left
    increment: int | None  # the most rows that a step adds; None to double
    has_max_iter: bool
    is_strict: bool

    @property
    def is_timed(self) -> bool:
        return min(self.timer.end, self.iteration_seconds) < math.inf

    def limit_that_binds(self, seconds: float) -> str:
        """Name the limit that left a step its `seconds`."""
        is_whole = self.iteration_seconds < math.inf and seconds > 0.999 * self.iteration_seconds
        return "iteration_time_limit" if is_whole else "time_limit"

    def pool_without(self, *taken: Indices) -> Pool:
        """Return a pool of the labelled rows, less those that are `taken`."""
        pool = Pool(self.order)
        for rows in (self.rows.unlabelled, *taken):
            pool.take(rows)
        return pool
