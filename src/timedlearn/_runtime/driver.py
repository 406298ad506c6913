"""The one driver of everything that improves with time.

An anytime learner does some more work whenever it is asked to, and answers with a `Step`, which
holds a complete model, or with `Finished`. The driver keeps both time limits, absorbs a
cancellation, calls the callback, writes the history and assigns the fitted state. A learner knows
neither the driver nor the estimator's fitted state, and never changes a step that it has given.
"""

import math
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from timedlearn._runtime import deadline
from timedlearn._runtime.deadline import Cancelled, DeadlineWarning, Timer, attempt, unhurried
from timedlearn._runtime.fitting import adopt, draft_of
from timedlearn._runtime.pauses import pauses_shortened
from timedlearn._runtime.progress import progress

STOP_REASONS = (
    "converged",
    "time_limit",
    "iteration_time_limit",
    "max_iter",
    "callback",
    "cancelled",
    "interrupted",
    "error",
)

_MOST_LOST_STEPS = 4  # in a row, before the iteration limit is taken to be too short


@dataclass(frozen=True)
class Step:
    """One finished iteration."""

    #: The best model so far, in any form that the learner's `attributes` takes.
    model: Any
    #: Its entry in ``history_``, to which the driver adds ``elapsed``. None makes no entry.
    record: Mapping[str, Any] | None
    #: What has since been measured of the step before, which completes that step's entry.
    sequel: Mapping[str, Any] = field(default_factory=dict)
    #: Seconds that `attributes` will need for this model; the driver keeps them back.
    closing_seconds: float = 0.0


@dataclass(frozen=True)
class Finished:
    """The learner has nothing more to give, and says why."""

    reason: str
    sequel: Mapping[str, Any] = field(default_factory=dict)


class Learner(Protocol):
    """An anytime learner."""

    def advance(self, seconds: float) -> Step | Finished:
        """Work for `seconds` at most, which may be infinite, and preferably for one iteration.

        The first call must give a step, however few the seconds, so it is not held to them and
        should be small. A later call is cancelled at the end of its seconds. If time is left
        another call follows, so a cancelled one must leave the learner able to go on.
        """

    def attributes(self, model: Any) -> Mapping[str, Any]:
        """Return the fitted attributes, by name, of an estimator that holds a step's model."""


def drive(
    estimator: Any,
    start: Callable[[Any, Timer], Learner],
    *,
    max_steps: int | None = None,
    title: str | None = "Learning",
    shown: tuple[str, ...] = (),
    for_callback: Callable[[Any], Any] = lambda fitted: fitted,
    remarks: Callable[[Any], Iterable[Warning]] = lambda fitted: (),
    advice: str = "",
) -> None:
    """Fit `estimator` by running a learner until it finishes or a limit ends it.

    It obeys those of the parameters `time_limit`, `iteration_time_limit`, `callback` and `verbose`
    that the estimator has, and any scope around the call. It adds ``history_``, ``elapsed_``,
    ``overrun_`` and ``stop_reason_`` to the learner's attributes. After Ctrl-C or an error the
    last step is assigned too; before the first step, nothing is.

    Parameters
    ----------
    start : callable
        ``start(draft, timer)`` checks the input and returns the learner. The draft is a shallow
        copy of the estimator, earlier fit included, and takes attributes such as ``classes_``.
        The timer began on entry and ends when the last step must.
    max_steps : int or None
        The most entries that this call adds to the history.
    title, shown : str or None, tuple of str
        The name of the progress bar, or None for no bar, and the keys of a record that it shows.
    for_callback : callable
        Turns a fitted copy of the estimator into the callback's argument.
    remarks : callable
        Given the fitted estimator, returns warnings that go before those of a missed limit.
    advice : str
        Ends the warning of a missed limit, if the first step is not to blame.
    """
    limit = getattr(estimator, "time_limit", None)
    with pauses_shortened(limit, deadline.scope_end() - deadline.now()):
        run = _Run(estimator, for_callback)
        reason = "error"
        try:
            with unhurried():
                learner = start(run.draft, run.timer)
            is_timed = run.limit < math.inf
            total, unit = (run.limit, "s") if is_timed else (max_steps, "it")
            with progress(title or "", total, unit=unit, shown=bool(title) and run.verbose) as bar:

                def report(record: Mapping[str, Any]) -> None:
                    done = record["elapsed"] if is_timed else run.n_steps
                    bar(done, **{key: record[key] for key in shown if key in record})

                reason = run.go(learner, max_steps, report)
        except KeyboardInterrupt:
            reason = "interrupted"
            raise
        finally:
            if run.last is not None:
                adopt(estimator, run.fitted(learner, reason))
    for warning in (*remarks(estimator), *map(DeadlineWarning, run.missed_limits(advice))):
        warnings.warn(warning, stacklevel=_callers_level())


def reserve(limit: float) -> float:
    """Return the part of a limit that is kept back for cancelling a step and returning."""
    return min(0.08 * limit, 0.01 + 0.01 * limit, 0.05)


def _callers_level() -> int:
    """Return the `stacklevel` at which `drive` names the first frame outside this package."""
    level, frame = 2, sys._getframe(2)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("timedlearn."):
        level, frame = level + 1, frame.f_back
    return level


class _Run:
    """The clock, the history and the last step of one call of `drive`."""

    def __init__(self, estimator: Any, for_callback: Callable[[Any], Any]) -> None:
        self.timer = Timer(None)
        self.own_limit = getattr(estimator, "time_limit", None) or math.inf
        self.limit = max(0.0, min(self.own_limit, deadline.scope_end() - self.timer.start))
        self.timer.end = self.timer.start + self.limit - reserve(self.limit)
        self.iteration_limit = getattr(estimator, "iteration_time_limit", None) or math.inf
        self.callback, self.for_callback = getattr(estimator, "callback", None), for_callback
        self.verbose = getattr(estimator, "verbose", 0) > 0
        self.estimator, self.draft = estimator, draft_of(estimator)
        self.is_first_fit = "history_" not in vars(estimator)
        is_continued = getattr(estimator, "warm_start", False) and not self.is_first_fit
        self.history: list[dict[str, Any]] = list(estimator.history_) if is_continued else []
        self.last: Step | None = None
        self.n_steps, self.longest_iteration = 0, 0.0
        self.handover = 0.0  # seconds that the last callback took

    def go(
        self, learner: Learner, max_steps: int | None, report: Callable[[Mapping[str, Any]], None]
    ) -> str:
        """Advance the learner time after time, and return the reason for stopping."""
        lost = 0
        while lost < _MOST_LOST_STEPS:
            step_timer = self._step_timer()
            is_last = step_timer.end >= self._last_moment()
            if self.last is not None and (deadline.is_cancelled() or step_timer.expired()):
                return self._cut_short(is_last)
            outcome = self._advance(learner, step_timer)
            if outcome is None:
                if is_last:
                    return self._cut_short(is_last)
                lost += 1
                continue
            lost = 0
            if outcome.sequel and self.history:
                self.history[-1] = {**self.history[-1], **outcome.sequel}
            if isinstance(outcome, Finished):
                is_forced = outcome.reason.endswith("time_limit") and deadline.is_cancelled()
                return "cancelled" if is_forced else outcome.reason
            self.last = outcome
            if outcome.record is not None:
                self.longest_iteration = max(self.longest_iteration, step_timer.elapsed())
                self.history.append({**outcome.record, "elapsed": self.timer.elapsed()})
                self.n_steps += 1
                report(self.history[-1])
                if self._callback_stops(learner):
                    return "callback"
                if self.n_steps == max_steps:
                    return "max_iter"
        return self._cut_short(is_last=False)

    def fitted(self, learner: Learner, reason: str) -> Any:
        """Return a copy of the estimator that holds the last step's model."""
        assert self.last is not None
        model = draft_of(self.draft)
        with unhurried():
            vars(model).update(learner.attributes(self.last.model))
        self.elapsed = self.timer.elapsed()
        model.history_, model.stop_reason_ = list(self.history), reason
        model.elapsed_, model.overrun_ = self.elapsed, max(0.0, self.elapsed - self.own_limit)
        return model

    def missed_limits(self, advice: str) -> list[str]:
        """Describe each of the estimator's own limits that was missed."""
        messages = []
        if self.elapsed > self.own_limit:
            if self.n_steps <= 1:
                advice = "checking the input and the first model cannot be cut short"
            took = f"fit took {self.elapsed:.4g} s, over the time limit of {self.own_limit:g} s"
            messages.append(f"{took}; {advice}." if advice else f"{took}.")
        if self.longest_iteration > self.iteration_limit:
            messages.append(
                f"An iteration took {self.longest_iteration:.4g} s, over the iteration time limit "
                f"of {self.iteration_limit:g} s."
            )
        return messages

    def _last_moment(self) -> float:
        closing = 0.0 if self.last is None else self.last.closing_seconds
        return self.timer.end - max(self.handover, closing)

    def _step_timer(self) -> Timer:
        timer = Timer(self.iteration_limit - reserve(self.iteration_limit))
        timer.end = min(timer.end, self._last_moment())
        return timer

    def _advance(self, learner: Learner, timer: Timer) -> Step | Finished | None:
        seconds = timer.end - timer.start
        if self.last is not None:
            return attempt(timer, learner.advance, seconds)
        with unhurried():
            return learner.advance(max(0.0, seconds))

    def _cut_short(self, is_last: bool) -> str:
        if deadline.is_cancelled():
            return "cancelled"
        return "time_limit" if is_last else "iteration_time_limit"

    def _callback_stops(self, learner: Learner) -> bool:
        if self.callback is None:
            return False
        start = deadline.now()
        fitted = self.fitted(learner, "interrupted")  # true of a copy that is saved in mid-run
        if self.is_first_fit:  # there is no finished fit to spoil, and a callback may look
            adopt(self.estimator, fitted)
        try:
            with unhurried():
                answer = self.callback(self.for_callback(fitted))
        except Cancelled:  # the callback's own predictions
            return False
        self.handover = deadline.now() - start
        return isinstance(answer, bool | np.bool_) and bool(answer)  # not what a `dump` returns
