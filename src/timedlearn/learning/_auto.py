"""``selection="auto"``: random rows, unless errors prove better on held-out rows.

1. Random samples grow. If all rows can be trained in time, the run ends on all of them.
2. If they cannot, errors get one trial, early: from the last random model but one, up to the rows
   of the last.
3. Errors go on only if they then lead by more than sampling noise, and for as long as their score
   does not fall by more than that. Otherwise random rows have the rest of the time.
"""

import math
from dataclasses import replace

import numpy as np

from timedlearn._runtime import Finished, Step, Timer, attempt, joined, now
from timedlearn.learning._plan import Plan
from timedlearn.learning._pool import NO_ROWS, Indices, Pool
from timedlearn.learning._track import Track
from timedlearn.learning._trainer import Model

_TRIAL_FROM = 0.04  # of the time limit: by then costs are known, and a trial is still cheap
_HELD_OUT = 2000  # rows, at most; and a fifth of a small table
_SCORING_SHARE = 0.2  # of a step's seconds, at most


class AutoTrack:
    """A track of random rows, perhaps one of errors, and the best model of either."""

    def __init__(self, plan: Plan, first: Model, fits: list[tuple[int, float]]) -> None:
        self._plan, self._best = plan, first
        self._held_out = _hold_out(plan, first)
        self._random = Track(replace(plan, increment=None), first, fits, "random", self._held_out)
        self._errors: Track | None = None
        self._before: Model | None = None  # the last random model but one, until the trial
        self._is_trial_due, self._errors_lead = True, False
        self._best_score = -math.inf
        self._scoring_seconds = 0.0  # for each row of the model, when it was last scored

    @property
    def refusal(self) -> Exception | None:
        return self._random.refusal

    def towards_unlabelled(self) -> Track:
        return self._random.towards_unlabelled()

    def first_step(self, seconds: float) -> Step:
        return self._judged(self._random, self._random.first_step(seconds), Timer(seconds))

    def advance(self, seconds: float) -> Step | Finished:
        timer = Timer(seconds)
        self._consider_a_trial()
        if self._errors is not None:
            rows = 2 * len(self._errors.model.support)
            scoring = min(rows * self._scoring_seconds, _SCORING_SHARE * seconds)
            outcome = self._errors.advance(seconds, closing=scoring)
            if isinstance(outcome, Step):
                return self._judged(self._errors, outcome, timer)
            if self._best is self._errors.model:  # errors have run out; other rows may still help
                self._random, self._errors_lead = self._errors.branch(self._best, "random"), False
            self._errors = None
        before = self._random.model
        outcome = self._random.advance(seconds, spent=timer.elapsed())
        if isinstance(outcome, Finished):
            return outcome
        self._before = before
        return self._judged(self._random, outcome, timer)

    def _consider_a_trial(self) -> None:
        timer = self._plan.timer
        is_time = timer.elapsed() >= _TRIAL_FROM * (timer.end - timer.start)
        if self._is_trial_due and is_time and self._before and self._best_score > -math.inf:
            self._is_trial_due = False
            if not self._random.may_reach_all(timer.remaining()):
                self._errors = self._random.branch(self._before, "errors", self._plan.increment)

    def _judged(self, track: Track, step: Step, timer: Timer) -> Step:
        """Score the step's model, and hand over the best in its place."""
        score = self._score(track, timer)
        if track is not self._random:
            self._judge_errors(track.model, score)
        elif not self._errors_lead or track.has_all() or (score or -math.inf) > self._best_score:
            self._best, self._best_score = track.model, -math.inf if score is None else score
        selection = "all" if track.has_all() else track.selection
        record = {**(step.record or {}), "selection": selection, "score": score}
        return replace(step, model=self._best, record=record)

    def _judge_errors(self, model: Model, score: float | None) -> None:
        if score is None:  # it is no evidence, so the leader stays the leader
            is_best = self._errors_lead
        else:
            noise = math.sqrt(abs(score * (1 - abs(score))) / len(self._held_out))
            is_best = score > self._best_score + (-noise if self._errors_lead else noise)
            self._best_score = max(score, self._best_score) if is_best else self._best_score
        if is_best:
            self._best, self._errors_lead = model, True
        elif score is None or len(model.support) >= len(self._random.model.support):
            self._errors = None

    def _score(self, track: Track, timer: Timer) -> float | None:
        """Return None if the rows are no longer held out, or there is no time or no need."""
        rows, start = len(track.model.support), now()
        allowed = timer.remaining()
        if track is self._random:  # its score decides little
            is_wanted = self._is_trial_due or self._errors_lead
            share = _SCORING_SHARE if is_wanted else _SCORING_SHARE / 20  # only for the history
            allowed = min(allowed, share * (timer.end - timer.start))
        if not track.holds_out() or rows * self._scoring_seconds >= allowed:
            return None
        score = attempt(Timer(allowed), self._plan.trainer.score, track.model, self._held_out)
        self._scoring_seconds = (now() - start) / rows
        return score if score is not None and math.isfinite(score) else None


def _hold_out(plan: Plan, first: Model) -> Indices:
    """Choose rows of every class that has some left; none, if there are too few to judge by."""
    pool, n_classes = plan.pool_without(first.support), len(plan.rows.classes)
    size = min(_HELD_OUT, pool.left // 5)
    if plan.is_timed and not plan.capabilities.always_cancellable:
        size = min(size, _scorable_rows(plan, first, pool))
    if size < max(20, n_classes):
        return NO_ROWS
    pool.take(each := pool.each_class(plan.rows.codes, np.ones(n_classes, np.intp)))
    return joined(each, pool.peek(size - len(each)))


def _scorable_rows(plan: Plan, model: Model, pool: Pool, trial_rows: int = 50) -> int:
    """Count the rows that a slow `predict` could classify in a fiftieth of the time."""
    start = now()
    if plan.timer.remaining() <= 0 or pool.left < trial_rows:
        return 0
    plan.trainer.mistakes(model, pool.peek(1))
    middle = now()
    plan.trainer.mistakes(model, pool.peek(trial_rows))
    per_row = max(now() - middle - (middle - start), 1e-9) / trial_rows
    return int(min(_HELD_OUT, 0.02 * min(plan.timer.remaining(), plan.iteration_seconds) / per_row))
