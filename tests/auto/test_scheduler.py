"""The scheduler under a simulated clock, on which a unit takes time for its effort."""

import heapq
import itertools
import math

import pytest

from tests.auto.tables import noisy, quick
from timedlearn._runtime import Cost, Timer
from timedlearn._table import Cells
from timedlearn._task import Scorer, read_target
from timedlearn.auto._candidates import settings_for
from timedlearn.auto._learners import Grant
from timedlearn.auto._race import Race
from timedlearn.auto._sampler import Costs, Plan, Sampler
from timedlearn.auto._scheduler import Budget
from timedlearn.auto._stacking import Allowance

SECONDS_FOR_EFFORT = 5e-3


@pytest.mark.parametrize("workers", [3, 16])
def test_the_workers_are_busy(clock, workers):
    X, y, _ = noisy(600)
    target, settings = read_target(y, 600), settings_for(["boost", "trees", "kernel"], False)
    settings = [each for each in settings if each.features == "plain"]
    sampler = Sampler(quick(), Cells(X), target, None, Costs(Cost(), Cost()), 0)
    race, limit = Race(sampler.sample(Plan(600, True), math.inf), settings, Cost(), 0), 2 / workers
    budget = Budget(Timer(limit), limit, workers, Allowance(math.inf, math.inf, math.inf))
    scheduler, running, order, busy = race.scheduler, [], itertools.count(), 0.0
    while not budget.timer.expired():
        while len(running) < workers and (unit := scheduler.take(budget, budget.timer)):
            learners, number = unit.trial.learners, unit.number
            before = learners[number].effort if number in learners else 0
            unit.trial.train(number, Grant())
            seconds = SECONDS_FOR_EFFORT * (learners[number].effort - before)
            busy += min(seconds, budget.timer.remaining())
            heapq.heappush(running, (budget.timer.elapsed() + seconds, next(order), seconds, unit))
        if not running:
            break
        end, _, seconds, unit = heapq.heappop(running)
        clock.advance(end - budget.timer.elapsed())
        if scheduler.end_unit(unit, seconds):
            unit.trial.judge(seconds, math.inf)
            scheduler.end_stage(unit.trial, budget)
            race.blend(
                budget, Scorer("accuracy", target.classes, race.data.split.prior), Timer(None)
            )
    assert 0.8 < busy / (workers * limit) < 1.001


def test_members_are_repeated_on_new_folds_and_that_lowers_the_loss(monkeypatch):
    monkeypatch.setattr("timedlearn.auto._candidates.PORTFOLIO", [("boost", "plain", {})])
    X, y, _ = noisy(500)
    once, repeated = (quick(max_iter=n).fit(X, y) for n in (1, None))
    assert repeated.stop_reason_ == "converged"
    assert repeated.history_[-1]["log_loss"] < once.history_[-1]["log_loss"]
    (few,), (many,) = (each.blend_.members[0].models for each in (once, repeated))
    assert len(many.predictor.trees) >= 2 * len(few.predictor.trees)
