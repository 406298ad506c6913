"""What the iterations of one fit share: the settings, the two deadlines and the history."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from timedlearn._engine.deadline import Cancelled, Timer, checkpoint
from timedlearn.learning._pool import RandomOrder
from timedlearn.learning._table import Table
from timedlearn.learning._trainer import Model, Trainer

Result = TypeVar("Result")


class Stop(Exception):
    """Ends a run, and gives `stop_reason_`."""


@dataclass
class Run:
    """The settings, clock and history of one call of `fit`."""

    table: Table
    trainer: Trainer
    order: RandomOrder
    deadline: Timer
    iteration_limit: float | None
    max_iter: int | None
    increment: int | None  # the most rows that a step adds; None to double
    incremental: bool
    cancellable: bool  # surely so; a pipeline may spend its time in steps that are not
    #: Hands a model to the user; returns True to stop.
    publish: Callable[[Model], bool]
    #: Is told of an error from the estimator; returns whether other rows might cure it.
    tolerate: Callable[[Exception], bool]
    history: list[dict[str, Any]] = field(default_factory=list)
    #: Seconds that the last hand-over took, the callback included.
    handover: float = 0.0
    longest_iteration: float = 0.0

    def __post_init__(self) -> None:
        self.limit = self.deadline.end - self.deadline.start
        self.iteration = Timer(self.iteration_limit)
        self.timed = min(self.deadline.end, self.iteration.end) < math.inf

    def seconds_left(self) -> float:
        return self.deadline.remaining() - self.handover

    def step_deadline(self) -> Timer:
        """Return when the step under way must end, to leave time for the hand-over."""
        step = self.deadline.within(None, reserve=self.handover)
        if self.iteration_limit is not None:
            step.end = min(step.end, self.iteration.end - reserve(self.iteration_limit))
        return step

    def end_iteration(self, model: Model, fit_time: float, best: Model, **notes: Any) -> None:
        """Record `model`, and hand over `best`."""
        self.longest_iteration = max(self.longest_iteration, self.iteration.elapsed())
        model.record = {
            "rows": len(model.support),
            "scanned": 0,
            "errors": 0,
            "fit_time": fit_time,
            "scan_time": 0.0,
            "elapsed": self.deadline.elapsed(),
            **notes,
        }
        self.history.append(model.record)
        if self.publish(best):
            raise Stop("callback")
        self.handover = self.deadline.elapsed() - model.record["elapsed"]
        self.iteration = Timer(self.iteration_limit)
        if len(self.history) == self.max_iter:
            raise Stop("max_iter")


def attempt(step: Timer, work: Callable[..., Result], *arguments: Any) -> Result | None:
    """Return the result of `work`, or None if it was cancelled at the step's deadline."""
    try:
        with step.enforced():
            return work(*arguments)
    except Cancelled:
        checkpoint()  # a deadline around `fit` is not ours to absorb
        return None


def reserve(limit: float) -> float:
    """Return the part of a limit kept back for cancelling a step and returning."""
    return min(0.08 * limit, 0.01 + 0.01 * limit, 0.05)  # set by bench/test_deadline.py
