"""What every kind of candidate has in common: a trainer that works in stages, and its models."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Timer


class Unsuited(Exception):
    """A candidate cannot take this table, for the reason given."""


class Model(ABC):
    """What one fold has learned. It never changes."""

    #: The rows that it takes: "features", "scaled", or "levels" for the scaled view's full width.
    view: str
    #: If its outputs are probabilities, what is added to them before their logarithm is taken.
    floor: float | None

    @property
    def is_foreign(self) -> bool:
        return False

    @property
    def latency(self) -> int:
        """The time to answer one row, in calls of a small native model."""
        return 1

    @abstractmethod
    def outputs(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Return classes x rows, on the calling thread."""

    def scores(self, outputs: NDArray[Any]) -> NDArray[Any]:
        """Turn outputs, or several folds' mean outputs, into scores that can be calibrated."""
        return outputs if self.floor is None else np.log(outputs + self.floor)

    @abstractmethod
    def export(self) -> dict[str, Any]: ...

    @classmethod
    @abstractmethod
    def restore(cls, state: dict[str, Any], widths: dict[str, int], n_classes: int) -> "Model":
        """Check and rebuild what `export` gave, given the width of each view."""


class Stage(NamedTuple):
    """A trainer's models so far, and each fold's outputs for its own held-out rows."""

    models: Sequence[Model]
    outputs: NDArray[Any]
    rows: int
    #: The work done so far, in the trainer's own unit.
    effort: int


class Trainer(ABC):
    """Trains one setting of a candidate on every fold."""

    #: A trainer is not given up before this effort.
    least_effort = 0
    #: Whether it has nothing more to try.
    is_exhausted = False
    #: Whether it is too early to tell how good it will be.
    is_warming_up = False
    can_pause = True
    #: The time that its next stage must have, if that cannot be paused.
    next_seconds = 0.0

    def expect(self, seconds: float | None, threads: int) -> None:  # noqa: B027
        """Hear how much more time it is likely to get; None is plenty."""

    def growth(self, more_time: float) -> float:
        """Return by what factor its effort could grow, if its time grew by `more_time`."""
        return more_time

    def fit_within(self, seconds: float) -> bool:
        """Shrink the next stage to `seconds`, and tell whether it is still worth doing."""
        return True

    @abstractmethod
    def train(self, pause: Timer, threads: int) -> Stage:
        """Add about half to the effort so far, or less if `pause` expires.

        Stages that are not paused do not depend on the clock. After a cancellation it can go on.
        """
