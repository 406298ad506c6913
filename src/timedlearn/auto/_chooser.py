"""One fit of an `AutoClassifier`, for the driver: races on growing samples of the table.

The first race is one stage on a small sample. It gives a model within milliseconds, and measures
what rows cost. If the limit allows a sample so large that its first blend would be long in coming,
a short race comes between, so that an early cancel is as good as a short limit. A blend is kept
until a later race has bettered it, or has had more rows and more time.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from sklearn.utils import _safe_indexing

from timedlearn._checks import check_flag, check_integer, check_seed
from timedlearn._runtime import (
    Cost,
    Finished,
    Step,
    Timer,
    attempt,
    scope_end,
    thread_count,
    warm_start,
)
from timedlearn._table import Schema, training_cells
from timedlearn._task import Scorer, check_cv, check_scoring, class_shares, read_target
from timedlearn.auto._assessment import NO_TIME, Assessment
from timedlearn.auto._blend import Blend
from timedlearn.auto._candidates import settings_for
from timedlearn.auto._data import Data
from timedlearn.auto._race import Race
from timedlearn.auto._sampler import Costs, Plan, Sampler
from timedlearn.auto._scheduler import Budget
from timedlearn.auto._stacking import Allowance

_BASELINE_ROWS = 2**16
# The first model may take so long however short the limit, and longer if the table is tiny.
_FIRST_SECONDS, _TINY_SECONDS, _TINY_CELLS = 0.04, 0.5, 2**14
_CLOCKLESS_CELLS = 1000  # so small a table is raced as if there were no limit
_SHORT_RACE_SECONDS, _LEAST_TIME_FOR_A_SHORT_RACE = 0.07, 0.5
_MOST_FRUITLESS_STEPS = 30
_ROWS_FOR_GIVEAWAYS = 400


@dataclass(frozen=True)
class Progress:
    """How far the published blend's race had come. It holds no rows but in `race`."""

    #: The held-out loss over the baseline's, the most rows of a member, and the race's seconds.
    loss: float
    rows: int
    seconds: float
    seed: int
    costs: Costs
    plan: Plan
    #: Under `warm_start` the race itself, and the parameters that shaped it.
    race: Race | None
    terms: tuple[Any, ...]


class Heat(NamedTuple):
    """A race as this fit runs it. `timer` began with it. Another follows unless `is_last`."""

    race: Race
    plan: Plan
    budget: Budget
    timer: Timer
    is_last: bool


class Chooser:
    """The learner. Its models are dicts of fitted attributes."""

    def __init__(
        self, draft: Any, timer: Timer, X: Any, y: Any, sample_weight: Any, groups: Any
    ) -> None:
        check_integer("max_iter", draft.max_iter, optional=True)
        check_flag("keep_rows", draft.keep_rows)
        check_scoring(draft.scoring)
        check_cv(draft.cv)
        self.draft, self.timer = draft, timer
        self.settings = settings_for(draft.candidates, draft.keep_rows)
        self.terms = draft.candidates, draft.keep_rows, draft.columns, draft.cv
        limit = max(0.0, min(draft.time_limit or math.inf, scope_end() - timer.start))
        workers = thread_count(draft.n_jobs)

        self.cells = cells = training_cells(draft, X)
        target = read_target(y, cells.shape[0], sample_weight, draft.class_weight)
        draft.classes_, some = (
            target.classes,
            slice(None, None, -(-cells.shape[0] // _BASELINE_ROWS)),
        )
        weights = None if target.weights is None else target.weights[some] + 1e-300
        prior = class_shares(target.labels[some], weights, target.n_classes)
        self.scorer = Scorer(draft.scoring, target.classes, prior, draft.pos_label)

        goes_on = warm_start.continues(draft, cells.X, target.labels, target.weights)
        #: That of the published blend, and of the one that this fit goes on from.
        self.progress = self.earlier = earlier = vars(draft).get("_progress") if goes_on else None
        seed = earlier.seed if earlier else check_seed("random_state", draft.random_state) % 2**31
        costs = earlier.costs if earlier else Costs(Cost(fixed=True), Cost(fixed=True))
        self.sampler = Sampler(draft, cells, target, groups, costs, seed)
        allowance = Allowance.after(
            limit + (earlier.seconds if earlier else 0), workers, self.settings
        )
        self.whole = Budget(timer, limit, workers, allowance)
        self.model: dict[str, Any] | None = None
        self.heat: Heat | None = None
        self.leader: Race | None = None  # that of the published blend
        self.obstacle, self.n_fruitless = "", 0
        #: The columns that give the label away, and the rows among which they were sought.
        self.giveaways, self.n_searched = vars(draft)["giveaways_"] if earlier else [], 0

    def advance(self, seconds: float) -> Step | Finished:
        step = Timer(seconds)
        if self.model is None:
            self._start()
            return Step(self.model, None)
        if self.obstacle or (self.heat is None and not self.earlier):
            return Finished("converged" if self.obstacle else "time_limit")
        if self._begin_next(may_be_short=True):
            return Step(self.model, None)
        heat = self.heat
        assert heat is not None
        race = heat.race
        if race.is_finished(heat.budget) and not race.trained:
            return Finished(self._reason(heat))
        has_worked = race.run(heat.budget, heat.budget.timer.within(step.remaining()))
        is_published = self._blend(heat, step)
        trained, race.trained = list(race.trained), {}
        self.n_fruitless = 0 if trained else self.n_fruitless + 1
        is_stuck = not (trained or has_worked or race.is_finished(heat.budget))
        if is_stuck and not heat.is_last:
            heat.budget.timer.end = step.start
        elif is_stuck or (self.n_fruitless > _MOST_FRUITLESS_STEPS and step.end < self.timer.end):
            is_out = self.timer.end <= step.end + 1e-3
            return Finished("time_limit" if is_out else "iteration_time_limit")
        is_shown = trained or (has_worked and self.draft.iteration_time_limit)
        # With no limit, the steps that count must not depend on the clock, as a short race does.
        is_shown = is_shown and is_published and (heat.is_last or self.whole.is_timed)
        return Step(self.model, race.record(trained) if is_shown else None)

    def attributes(self, model: dict[str, Any]) -> dict[str, Any]:
        return model | {"giveaways_": self.giveaways}

    def _start(self) -> None:
        if self.earlier:
            self.model = {}  # the draft holds the earlier one
        else:
            self.model = self._baseline(NO_TIME)
            is_brief = self.cells.is_numeric or self.whole.limit < _FIRST_SECONDS  # text is slow
            is_tiny = is_brief and math.prod(self.cells.shape) <= _TINY_CELLS
            grace = _TINY_SECONDS if is_tiny else _FIRST_SECONDS
            seconds = max(self.timer.remaining(), grace - self.timer.elapsed())
            attempt(Timer(seconds), self._first_race)
        if self.draft.iteration_time_limit and (self.heat or self.earlier):
            attempt(self.timer, self._begin_next, False)  # a step may be too short for this

    def _first_race(self) -> None:
        plan = self.sampler.first_plan()
        if not (heat := self._begin(plan, self.whole, is_last=plan.has_folds)):
            return
        race, settings = heat.race, heat.race.scheduler.settings
        is_risky = len(settings) > 1 and settings[0].is_foreign  # it might take all the time
        attempt(Timer(self.timer.remaining() / 2 if is_risky else None), race.open, heat.budget)
        if race.trained:
            rows = sum(len(part.train) for part in race.data.parts(0))
            self.sampler.costs.stage.observe(rows, sum(race.scheduler.standings.seconds.values()))
        self._blend(heat, self.timer if heat.is_last else Timer(0))

    def _begin_next(self, may_be_short: bool) -> bool:
        """Begin a race on more rows, or with folds, if one is due; tell whether one was."""
        heat, sampler, workers = self.heat, self.sampler, self.whole.workers
        left = max(0.0, self.timer.remaining()) if self.whole.is_timed else math.inf
        if heat is None:
            return self._go_on(left)
        is_over = heat.race.is_finished(heat.budget) or heat.budget.timer.expired()
        is_first = not heat.is_last and heat.budget is self.whole
        if not (is_first or is_over) or (
            heat.is_last and (heat.race.is_solved or not may_be_short)
        ):
            return False
        plan = sampler.plan(left, workers)
        if heat.is_last and self.draft.iteration_time_limit:
            return False
        is_worth_it = left > heat.timer.elapsed() / 2 and plan.exceeds(heat.plan, sampler.n_rows)
        if not is_worth_it:
            self.heat = heat._replace(
                budget=heat.budget if heat.is_last else self.whole, is_last=True
            )
            return False
        if is_first and may_be_short and left > _LEAST_TIME_FOR_A_SHORT_RACE:
            short = sampler.plan(_SHORT_RACE_SECONDS, workers)
            if 2 * short.rows < plan.rows:
                timer = Timer(_SHORT_RACE_SECONDS)
                budget = self.whole._replace(timer=timer, limit=_SHORT_RACE_SECONDS)
                self._begin(Plan(max(short.rows, heat.plan.rows), False), budget, is_last=False)
                return True
        self._begin(plan, self.whole, is_last=True)
        return True

    def _go_on(self, left: float) -> bool:
        """Take up the earlier fit's race, unless there now is time for a better sample."""
        earlier = self.earlier
        assert earlier is not None
        plan = self.sampler.plan(min(left + earlier.seconds, 2 * left), self.whole.workers)
        is_same = all(a is b for a, b in zip(earlier.terms, self.terms, strict=True))
        if earlier.race is None or not is_same or plan.exceeds(earlier.plan, self.sampler.n_rows):
            self._begin(max(plan, Plan(earlier.plan.rows, False)), self.whole, is_last=True)
            return True
        race, timer = earlier.race, Timer(None)
        timer.start -= earlier.seconds
        race.scheduler.resume()
        self.heat = Heat(race, earlier.plan, self._budget_for(self.whole), timer, is_last=True)
        assert race.best is not None
        race.choose(race.best.results, race.best.stack, self._scorer_for(race), Timer(None))
        self._publish(self.heat)  # `scoring` may have changed
        return True

    def _begin(self, plan: Plan, budget: Budget, *, is_last: bool) -> Heat | None:
        seconds = budget.limit if is_last else min(budget.limit, _SHORT_RACE_SECONDS)
        timer, data = Timer(None), self.sampler.sample(plan, seconds)
        obstacle = data.obstacle()
        has_time = is_last and budget.limit > _LEAST_TIME_FOR_A_SHORT_RACE
        if not self.n_searched or (has_time and self.n_searched < _ROWS_FOR_GIVEAWAYS):
            self.giveaways, self.n_searched = data.giveaways, len(data.values)
        if obstacle and plan.rows >= self.sampler.n_rows:
            self.obstacle, self.model, self.heat = obstacle, self._baseline(obstacle, data), None
        else:
            settings = [] if obstacle else self.settings
            race = Race(data, settings, self.sampler.costs.stage, self.sampler.seed)
            self.heat = Heat(race, plan, self._budget_for(budget), timer, is_last)
        return self.heat

    def _budget_for(self, budget: Budget) -> Budget:
        is_clockless = math.prod(self.cells.shape) <= _CLOCKLESS_CELLS
        return budget._replace(limit=math.inf) if is_clockless else budget

    def _scorer_for(self, race: Race) -> Scorer:
        split = race.data.split
        if not self.scorer.reads_rows:
            return self.scorer
        return self.scorer.with_rows(_safe_indexing(self.cells.X, split.rows[: split.n_held]))

    def _blend(self, heat: Heat, step: Timer) -> bool:
        """Blend, and publish the result unless an earlier race's is still likely to be better."""
        race, before = heat.race, self.progress
        race.blend(heat.budget, self._scorer_for(race), step)
        if race.best is None and before is not None:
            return False
        if race.best is not None and before is not None and heat.race is not self.leader:
            is_ahead = race.best.rows >= before.rows and heat.timer.elapsed() >= before.seconds
            is_final = heat.is_last and (not self.whole.is_timed or race.is_finished(heat.budget))
            if not (is_ahead or is_final or race.best.stack.loss / race.baseline <= before.loss):
                return False
        self._publish(heat)
        return race.best is not None

    def _publish(self, heat: Heat) -> None:
        race, sampler, best = heat.race, self.sampler, heat.race.best
        if best is not None:
            self.leader = race
            self.progress = Progress(
                best.stack.loss / race.baseline,
                best.rows,
                heat.timer.elapsed(),
                sampler.seed,
                sampler.costs,
                heat.plan,
                race if self.draft.warm_start else None,
                self.terms,
            )
        names = [setting.candidate for setting in self.settings]
        self.model = _attributes(
            race.data.schema,
            best.blend if best else Blend.baseline(race.data.split.prior),
            Assessment.of_race(race, names, self._scorer_for(race), self.whole.allowance),
            race.data,
            self.progress,
        )

    def _baseline(self, obstacle: str, data: Data | None = None) -> dict[str, Any]:
        names = [setting.candidate for setting in self.settings]
        return _attributes(
            data.schema.ignoring(data.constant) if data else Schema.blank(self.cells),
            Blend.baseline(self.scorer.prior),
            Assessment.of_baseline(names, self.scorer, obstacle),
            data,
            None,
        )

    def _reason(self, heat: Heat) -> str:
        """Say why a race that has nothing left to do has ended."""
        race, standings = heat.race, heat.race.scheduler.standings
        if race.is_solved:
            return "converged"
        if race.best is None and any(
            note.startswith("failed") for note in standings.notes.values()
        ):
            return "error"
        with_time = race.scheduler.has_work(heat.budget._replace(limit=math.inf))
        if with_time or standings.cut_short or heat.plan.rows < self.sampler.n_rows:
            return "time_limit" if self.whole.is_timed else "iteration_time_limit"
        return "converged"


def _attributes(
    schema: Schema, blend: Blend, assessment: Assessment, data: Data | None, progress: Any
) -> dict[str, Any]:
    return {
        "_schema": schema if blend.members else schema.keeping(()),
        "blend_": blend,
        "_assessment": assessment,
        "_progress": progress,
        "split_": data.split.kind if data else "random",
        "split_reason_": data.reason if data else "No rows were held out.",
    }
