"""The race on one sample of the table: workers run the scheduler's units, then stop for a blend.

Steps double in length, so that there soon is a blend to show, and a long race blends seldom.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from statistics import median
from typing import Any

from timedlearn._runtime import (
    Cancelled,
    Cost,
    Timer,
    attempt,
    checkpoint,
    is_cancelled,
    map_on_threads,
    unhurried,
)
from timedlearn._task import Scorer, safe_log
from timedlearn.auto._blend import Blend
from timedlearn.auto._candidates import Setting
from timedlearn.auto._data import Data, Unsuited
from timedlearn.auto._learners import Grant
from timedlearn.auto._scheduler import Budget, Scheduler, Unit
from timedlearn.auto._stacking import Stack, stack
from timedlearn.auto._trial import Result, Trial

_STEP_SHARE, _SHORTEST_STEP, _LONGEST_STEP = 1 / 4, 0.07, 0.5
_BLENDING_SHARE = 1 / 16  # of a step, at most
_JUDGINGS_IN_A_BLEND = 6  # about what a first blend costs, before one has been timed
_POLL_SECONDS, _FAIR_CHANCE = 2e-3, 0.02  # a fit that is ended sooner is not called too slow
_SOLVED = 3e-3  # of the baseline's loss; the held-out rows could show no further gain


@dataclass(frozen=True)
class Choice:
    """A blend, the results and weights that it was made from, and its held-out score."""

    blend: Blend
    results: list[Result]
    stack: Stack
    score: float

    @property
    def rows(self) -> int:
        return max(result.rows for result in self.results)

    def members(self) -> list[tuple[Result, float]]:
        pairs = zip(self.results, self.stack.weights.tolist(), strict=True)
        return [(result, weight) for result, weight in pairs if weight]

    def shares(self) -> dict[Setting, float]:
        total = self.stack.weights.sum()
        return {result.setting: float(weight / total) for result, weight in self.members()}


class Race:
    """The settings on one sample, and the best blend that they have given."""

    def __init__(self, data: Data, settings: list[Setting], stage_cost: Cost, seed: int) -> None:
        self.data, held = data, data.split.held_out
        self.baseline = max(1e-6, -held.mean(safe_log(data.split.prior)[held.labels]))
        self.scheduler = Scheduler(data, settings, self.baseline, stage_cost, seed)
        self.best: Choice | None = None
        #: The candidates that have ended a stage since this was last emptied.
        self.trained: dict[str, None] = {}
        self._blended: list[Result] = []
        self._blending_seconds, self._judgings = 0.0, deque[float](maxlen=5)
        self._n_batches = self._n_units = 0
        self._running: list[Unit] = []

    @property
    def _judging_seconds(self) -> float:
        return median(self._judgings.copy() or [0.0])

    @property
    def closing_seconds(self) -> float:
        """The time to keep back for a blend."""
        growth = (len(self.scheduler.standings.results) + 3) / (len(self._blended) + 3)
        measured = 1.5 * self._blending_seconds * growth
        return max(measured, _JUDGINGS_IN_A_BLEND * self._judging_seconds)

    @property
    def is_solved(self) -> bool:
        return self.best is not None and self.best.stack.loss < _SOLVED * self.baseline

    def is_finished(self, budget: Budget) -> bool:
        return not self.scheduler.has_work(budget) and self._blendable() == self._blended

    def open(self, budget: Budget) -> None:
        """Give the first setting that works one stage, which the clock does not shape."""
        workers = budget.workers if self.data.split.n_folds > 1 else 1
        budget, forever = budget._replace(limit=math.inf, workers=workers), Timer(None)
        while not self.trained and self.scheduler.has_work(budget):
            checkpoint()
            self.scheduler.begin(1, budget)
            self._turn(budget, forever, forever, until=lambda: bool(self.trained))

    def run(self, budget: Budget, step: Timer) -> bool:
        """Work until it is time to blend, and tell whether any unit was begun."""
        pause, n_units = step, self._n_units
        if budget.is_timed:
            longest = min(_STEP_SHARE * budget.limit, _LONGEST_STEP)
            length = max(_SHORTEST_STEP, min(budget.timer.elapsed(), longest))
            pause = step.within(max(length, self.closing_seconds / _BLENDING_SHARE))
            pause = step if step.end - pause.end < length / 3 else pause
        while not pause.expired() and (budget.is_timed or self._begin_batch(budget)):
            stop = step.within(None, reserve=min(self.closing_seconds, step.remaining() / 2))
            if not attempt(stop, self._turn, budget, pause, stop):
                break
        return self._n_units > n_units

    def record(self, trained: list[str]) -> dict[str, Any]:
        """Describe the best blend, for ``history_``."""
        assert self.best is not None
        weights: dict[str, float] = defaultdict(float)
        for setting, share in self.best.shares().items():
            weights[setting.candidate] += share
        return {
            "trained": trained,
            "leader": max(weights, key=weights.__getitem__),
            "rows": self.best.rows,
            "score": self.best.score,
            "log_loss": self.best.stack.loss,
        }

    def blend(self, budget: Budget, scorer: Scorer, step: Timer) -> None:
        """Blend the results, and keep the blend if it is no worse than the best."""
        if (results := self._blendable()) == self._blended:
            return
        timer, split = Timer(None), self.data.split
        with unhurried():  # it is brief, and all of the step's work would be lost without it
            stacked = stack(results, split.held_out, split.prior, budget.allowance, timer=step)
            if self.best is None or stacked.loss <= self.best.stack.loss:
                self.choose(results, stacked, scorer, step.within(budget.limit / 8))
        assert self.best is not None
        self.scheduler.prune(self.best.shares(), self.is_solved)
        self._blending_seconds = max(timer.elapsed(), 0.8 * self._blending_seconds)
        self._blended = results

    def choose(self, results: list[Result], stacked: Stack, scorer: Scorer, search: Timer) -> None:
        """Make a stack the best blend, with the decision rule that `search` leaves time to find."""
        data, earlier = self.data, self.best.blend.rule if self.best else None
        rule, score = scorer.best_rule(stacked.proba, data.split.held_out, None, search, earlier)
        pairs = [(r, float(w)) for r, w in zip(results, stacked.weights, strict=True) if w]
        views, prior = {result.models[0].view for result, _ in pairs}, data.split.prior
        blend = Blend(
            safe_log(prior) + sum(result.biases(weight, prior) for result, weight in pairs),
            rule,
            [result.member(weight) for result, weight in pairs],
            data.encoding,
            data.features,
            data.crosses[0] if "crossed" in views else None,
            data.scaler if "scaled" in views else None,
        )
        self.best = Choice(blend, results, stacked, score)

    def _blendable(self) -> list[Result]:
        return [result for result in self.scheduler.results() if result.setting.may_blend]

    def _begin_batch(self, budget: Budget) -> bool:
        """Batches grow with their number alone, so that the workers do not change the result."""
        if not (self.scheduler.trials or self.trained):
            self.scheduler.begin(1 + self._n_batches // 4, budget)
            self._n_batches += 1
        return bool(self.scheduler.trials)

    def _turn(
        self, budget: Budget, pause: Timer, stop: Timer, until: Callable[[], bool] = bool
    ) -> bool:
        """Let every worker take units up to the pause, and tell whether any found one."""
        scheduler, lanes = self.scheduler, self.scheduler.lanes(budget)
        if lanes[0][0] is not None:  # the trials' shares of the threads are soon looked at again
            pause = pause.within(max(budget.turn, budget.timer.elapsed() / 10))
        slow: list[Unit] = []  # units that may pass the pause; while one runs, nobody need be idle

        def next_unit(own: Trial | None, threads: int) -> Unit | None:
            with scheduler.changed:
                while not until() and (
                    not pause.expired() or any(u in self._running for u in slow)
                ):
                    checkpoint()
                    end = stop.within(None, reserve=self._judging_seconds)
                    unit = scheduler.take(budget, end, own, threads)
                    if unit is not None:
                        self._running.append(unit)
                        self._n_units += 1
                        if unit.trial.may_overrun and not pause.expired():
                            slow.append(unit)
                    if unit is not None or not self._running:
                        return unit
                    scheduler.changed.wait(_POLL_SECONDS)
            return None

        def work(lane: tuple[Trial | None, int] | None) -> bool:
            has_worked = False
            while lane and (unit := next_unit(*lane)):
                grant, has_worked = unit.grant, True
                if lane[0] is not None:
                    seconds = max(pause.remaining(), budget.turn / 4)
                    grant = grant._replace(seconds=min(grant.seconds, seconds))
                try:
                    self._do(unit, grant, budget)
                finally:
                    with scheduler.changed:
                        self._running.remove(unit)
                        scheduler.changed.notify_all()
            return has_worked

        # A worker with no lane goes back to the pool, from which a lane's further threads come.
        idle = [None] * (budget.workers - len(lanes))
        return any(map_on_threads(work, [*lanes, *idle], budget.workers))

    def _do(self, unit: Unit, grant: Grant, budget: Budget) -> None:
        """Train a unit, and judge its stage if it is the last. Whatever fails, the others go on."""
        scheduler, trial, timer = self.scheduler, unit.trial, Timer(None)
        cutoff, is_last = Timer(None if trial.can_pause else unit.stage.cutoff), False
        try:
            with cutoff.enforced():
                trial.train(unit.number, grant)
            if is_last := scheduler.end_unit(unit, timer.elapsed()):
                # Time is kept back for it, once its cost is known.
                with unhurried() if trial.best else nullcontext():
                    trial.judge(unit.stage.longest, budget.allowance.seconds_per_row)
                self._judgings.append(trial.judging_seconds)
                with scheduler.changed:
                    scheduler.end_stage(trial, budget)
                    self.trained[trial.setting.candidate] = None
        except Cancelled:
            if not is_last:
                scheduler.charge(unit, timer.elapsed())
            if trial.can_pause or is_cancelled():
                scheduler.put_back(unit, was_ended=is_last)
            else:
                scheduler.give_up(
                    trial, "too slow" * (timer.elapsed() > _FAIR_CHANCE), is_late=True
                )
        except Unsuited:
            scheduler.give_up(trial, "")
        except Exception as error:
            scheduler.give_up(trial, f"failed: {type(error).__name__}: {error}")
        except KeyboardInterrupt:  # a warm start may go on from here
            scheduler.put_back(unit, was_ended=is_last)
            raise
