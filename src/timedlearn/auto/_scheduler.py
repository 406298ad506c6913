"""Hands units of work, each one setting on one fold, to any number of workers.

A free worker takes a waiting unit of a stage that has begun. If there is none, it begins a stage of
whatever has the least claim: the time that a trial has had, or a setting's place in the portfolio,
over its priority. After the portfolio, the blend's members are repeated on new folds while that
helps. So quick trials run in the portfolio's order, and slow ones share the time by their merit.

With no limit, settings begin in fixed batches instead, and no result depends on the clock.
"""

import math
import threading
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from timedlearn._runtime import Cost, Timer
from timedlearn.auto._candidates import Setting, order_for
from timedlearn.auto._data import Data
from timedlearn.auto._learners import Grant
from timedlearn.auto._priority import HOPELESS, Priorities
from timedlearn.auto._stacking import Allowance
from timedlearn.auto._trial import Result, Trial

# Shares of all the workers' time: for each place in the portfolio, and for a model that holds rows.
_PLACE_SHARE, _SHORT_TURN_SHARE = 0.015, 0.02
_SHORT_TURN_ROWS, _SHORT_TURN_DELAY = 3000, 20  # so late, that it comes only if it is cheap
# A stage is paused after a share of the limit, or of the time that its trial has had.
_TURN_SHARE, _SHORTEST_TURN, _LONGEST_FIRST_TURN, _TURN_GROWTH = 1 / 30, 0.012, 0.1, 0.3
_ROWS_FOR_A_CHOICE = 120  # for each further setting of a family; fewer would choose by chance
_MOST_REPEATS, _LEAST_REPEAT_GAIN = 8, 1e-4
_CELLS_FOR_A_THREAD = 2**16


class Budget(NamedTuple):
    """A race ends with `timer`. With an infinite `limit`, nothing is sized by the clock."""

    timer: Timer
    limit: float
    workers: int
    allowance: Allowance

    @property
    def is_timed(self) -> bool:
        return self.limit < math.inf

    @property
    def turn(self) -> float:
        return max(_SHORTEST_TURN, min(_TURN_SHARE * self.limit, _LONGEST_FIRST_TURN))


@dataclass(eq=False)
class Stage:
    """The units of a trial's stage: those `waiting` for a worker, and the count not yet ended."""

    waiting: list[int]
    n_open: int
    seconds: float
    expected: float
    #: After so long, a unit that cannot pause is given up.
    cutoff: float
    longest: float = 0.0


class Unit(NamedTuple):
    trial: Trial
    number: int
    grant: Grant
    stage: Stage


@dataclass
class Standings:
    """What the candidates have done. Only the scheduler writes to it."""

    results: dict[Setting, Result] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    notes: dict[str, str] = field(default_factory=dict)
    #: The settings that were given up for lack of time.
    cut_short: list[Setting] = field(default_factory=list)


class Scheduler:
    """All of its methods may be called from any worker."""

    def __init__(
        self, data: Data, settings: list[Setting], baseline: float, stage_cost: Cost, seed: int
    ) -> None:
        self.data, self.baseline, self.stage_cost, self.seed = data, baseline, stage_cost, seed
        self.settings = order_for(settings, data, self._most_choices)
        self.standings = Standings()
        #: Each setting's share of the latest blend.
        self.weights: dict[Setting, float] = {}
        self._pending = list(self.settings)
        self._stages: dict[Trial, Stage | None] = {}  # of every unfinished trial
        #: Guards all of the above. Idle workers wait on it.
        self.changed = threading.Condition()

    def __getstate__(self) -> dict[str, Any]:
        """Learners hold native state, so unfinished settings begin again."""
        begun = {trial.setting for trial in self._stages if not trial.repeat}
        pending = [each for each in self.settings if each in begun or each in self._pending]
        return vars(self) | {"_pending": pending, "_stages": {}, "changed": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, changed=threading.Condition())

    @property
    def _most_choices(self) -> int:
        return 1 + self.data.split.n_train // _ROWS_FOR_A_CHOICE

    @property
    def trials(self) -> list[Trial]:
        return list(self._stages)

    def results(self) -> list[Result]:
        found = self.standings.results
        return [found[setting] for setting in self.settings if setting in found]

    def has_work(self, budget: Budget) -> bool:
        return bool(self._stages or self._pending or self._repeatable(budget))

    def begin(self, count: int, budget: Budget) -> None:
        """Begin so many of the next settings, or else of repeats."""
        for setting in (self._pending or self._repeatable(budget))[:count]:
            self._begin(setting)

    def resume(self) -> None:
        """Let the settings that were too slow try again."""
        again, self.standings.cut_short = self.standings.cut_short, []
        for setting in again:
            self.standings.notes.pop(setting.candidate, None)
        self._pending = [each for each in self.settings if each in again or each in self._pending]

    def prune(self, weights: dict[Setting, float], is_solved: bool) -> None:
        """Take a new blend's weights, and drop the settings that could add nothing to it."""
        self.weights = weights
        priorities, results = self._priorities(0.0), self.results()
        begun = {trial.setting.family for trial in self._stages}
        counts = Counter(result.setting.family for result in results)
        tried = {result.setting.candidate for result in results}
        self._pending = [
            each
            for each in self._pending
            if not (is_solved and each.candidate in tried)
            and (
                each.family in begun
                or counts[each.family] < 2
                or priorities.of_family(each.family) >= HOPELESS
            )
        ]
        if is_solved:
            self.weights = {}
            self._stages = {t: stage for t, stage in self._stages.items() if t.best is None}

    def lanes(self, budget: Budget) -> list[tuple[Trial | None, int]]:
        """Share out the workers for one turn: each lane has its trial, if any, and its threads.

        Folds keep single threads busy. With one held-out part, a trial may get several.
        """
        workers, split = budget.workers, self.data.split
        if workers == 1 or split.n_folds > 2:
            return [(None, 1)] * workers
        if not budget.is_timed:
            count = max(1, min(workers, sum(len(trial.parts) for trial in self._stages)))
            return [(None, workers // count)] * count
        most = max(
            1, split.n_train * (self.data.width + self.data.n_classes) // _CELLS_FOR_A_THREAD
        )
        cores: Counter[Trial] = Counter()
        for _ in range(workers):
            full = {
                t for t, n in cores.items() if n >= len(t.parts) * (most if t.takes_threads else 1)
            }
            if trial := self._least_claim(budget, full, cores):
                cores[trial] += 1
        lanes: list[tuple[Trial | None, int]] = []
        for trial, n in cores.items():
            count = min(n, len(trial.parts))
            lanes += [(trial, n // count)] * count
        return lanes or [(None, 1)]

    def take(
        self, budget: Budget, stop: Timer, own: Trial | None = None, threads: int = 1
    ) -> Unit | None:
        """Return a unit that can end by `stop`, of the lane's `own` trial if that has one."""
        with self.changed:
            passed = {t for t, stage in self._stages.items() if stage and not stage.waiting}
            while trial := self._next_trial(budget, own, passed):
                stage = self._stages[trial] or self._new_stage(trial, budget, stop, threads)
                if stage is not None:
                    self._stages[trial] = stage
                    grant = Grant(min(stage.seconds, stop.remaining()), stage.expected, threads)
                    return Unit(trial, stage.waiting.pop(0), grant, stage)
                passed.add(trial)
            return None

    def end_unit(self, unit: Unit, seconds: float) -> bool:
        """Note a unit that was done, and tell whether it was the last of its stage."""
        with self.changed:
            self.charge(unit, seconds * unit.grant.threads)
            unit.stage.longest = max(unit.stage.longest, seconds)
            unit.stage.n_open -= 1
            return not unit.stage.n_open and unit.trial in self._stages

    def charge(self, unit: Unit, seconds: float) -> None:
        with self.changed:
            unit.trial.spent += seconds
            self.standings.seconds[unit.trial.setting.candidate] += seconds

    def put_back(self, unit: Unit, *, was_ended: bool) -> None:
        """Take back a unit that was cancelled."""
        with self.changed:
            unit.stage.waiting.append(unit.number)
            unit.stage.n_open += was_ended

    def end_stage(self, trial: Trial, budget: Budget) -> None:
        """Take the result of a stage that has been judged."""
        results, setting, best = self.standings.results, trial.setting, trial.best
        with self.changed:
            if best and trial.repeat:
                results[setting] = results[setting].with_repeat(best, self.data)
            elif best and (setting not in results or best.loss < results[setting].loss):
                results[setting] = best
            self._stages[trial] = None
            if trial.is_finished or (not setting.may_blend and self._has_had_turn(trial, budget)):
                del self._stages[trial]

    def give_up(self, trial: Trial, note: str, *, is_late: bool = False) -> None:
        """End a trial, and drop the rest of its family."""
        with self.changed:
            if self._stages.pop(trial, False) is False:
                return
            setting, standings = trial.setting, self.standings
            dropped = [each for each in self._pending if each.family == setting.family]
            self._pending = [each for each in self._pending if each not in dropped]
            self.weights.pop(setting, None)
            if is_late and setting.may_blend:
                standings.cut_short += [setting, *dropped]
            has_result = any(each.candidate == setting.candidate for each in standings.results)
            if note and not (is_late and has_result):
                standings.notes[setting.candidate] = note

    def _has_had_turn(self, trial: Trial, budget: Budget) -> bool:
        if not budget.is_timed:
            return trial.effort >= _SHORT_TURN_ROWS
        return trial.spent + trial.next_seconds > _SHORT_TURN_SHARE * budget.limit * budget.workers

    def _begin(self, setting: Setting) -> Trial:
        repeat = effort = 0
        if setting in self._pending:
            self._pending.remove(setting)
        else:
            repeat, effort = self._n_begun(setting), self.standings.results[setting].effort
        seed = self.seed + 1000 * self.settings.index(setting) + 50 * repeat
        trial = Trial(setting, self.data, seed, repeat, effort)
        self._stages[trial] = None
        return trial

    def _n_begun(self, setting: Setting) -> int:
        running = sum(trial.setting is setting for trial in self._stages)
        return self.standings.results[setting].n_repeats + running

    def _repeatable(self, budget: Budget) -> list[Setting]:
        """List the finished members for which another repeat is worth its time and its size."""
        members = [self.standings.results[setting] for setting in self.weights]
        unfinished = {trial.setting for trial in self._stages if not trial.repeat}
        left = budget.timer.remaining() if budget.is_timed else math.inf
        in_turn = min(budget.workers, self.data.split.n_folds)
        return [
            each.setting
            for each in members
            if each.setting.is_randomised
            and each.setting not in unfinished
            and each.setting not in self._pending
            and self._n_begun(each.setting) < min(_MOST_REPEATS, self._most_choices)
            and self.weights[each.setting] * each.repeat_gain > _LEAST_REPEAT_GAIN
            and each.seconds / in_turn < left
            and budget.allowance.has_room(members, each, self._n_begun(each.setting) + 1)
        ]

    def _priorities(self, seconds: float) -> Priorities:
        results = self.standings.results.values()
        return Priorities(self._stages, results, self.weights, self.baseline, seconds)

    def _next_trial(self, budget: Budget, own: Trial | None, passed: set[Trial]) -> Trial | None:
        ready = [trial for trial in self._stages if trial not in passed]
        if own in ready:
            return own
        if begun := [trial for trial in ready if self._stages[trial]]:
            return begun[0]
        if budget.is_timed:
            return self._least_claim(budget, passed, Counter())
        return ready[0] if ready else None

    def _least_claim(self, budget: Budget, passed: set[Trial], cores: Counter[Any]) -> Trial | None:
        """Return the trial to go on with, or a new one. Some have `cores` for the coming turn."""
        left = max(0.0, budget.timer.remaining())
        priorities, place = self._priorities(left), _PLACE_SHARE * budget.limit * budget.workers
        claims: dict[Trial | Setting, float] = {}
        unfinished: dict[Any, float] = defaultdict(float)
        for trial in self._stages:
            spent = trial.spent + cores[trial] * budget.turn
            unfinished[trial.setting.family] += spent
            if trial not in passed:
                claims[trial] = (spent + trial.next_seconds) / priorities.of_trial(trial)
        split, cost = self.data.split, self.stage_cost
        stage = cost.expect(split.n_train * split.n_folds) if cost.is_measured else 0.0
        for setting in {each.family: each for each in reversed(self._pending)}.values():
            first = stage * setting.first_cost
            if (
                max(first / budget.workers, 2 * _SHORTEST_TURN) <= left
                or not self.standings.results
            ):
                first *= 1 if setting.may_blend else _SHORT_TURN_DELAY
                wait = place * self.settings.index(setting) + first + 3 * unfinished[setting.family]
                claims[setting] = wait / priorities.of_family(setting.family)
        for setting in self._repeatable(budget):
            wait = place * len(self.settings) * self._n_begun(setting)
            claims[setting] = wait / (2 * self.weights[setting])
        chosen = min(claims, key=claims.__getitem__, default=None)
        return self._begin(chosen) if isinstance(chosen, Setting) else chosen

    def _new_stage(self, trial: Trial, budget: Budget, stop: Timer, threads: int) -> Stage | None:
        """Size a stage by the trial's share of the time left; None if it does not fit."""
        numbers = list(range(len(trial.parts)))
        in_turn = math.ceil(len(numbers) * threads / budget.workers)
        seconds = 0.85 * stop.remaining() - trial.judging_seconds
        if seconds <= trial.judging_seconds / 2:
            return None
        if not budget.is_timed:
            return Stage(numbers, len(numbers), seconds / in_turn, math.inf, math.inf)
        left = max(0.0, budget.timer.remaining())
        priorities = self._priorities(left)
        families = {each.family for each in self._pending} - {
            t.setting.family for t in self._stages
        }
        rivals = sum(map(priorities.of_trial, self._stages))
        rivals += max(map(priorities.of_family, families), default=0)
        share = priorities.of_trial(trial) / rivals
        turn = max(budget.turn, _TURN_GROWTH * trial.spent / budget.workers / in_turn)
        cutoff = min(
            stop.remaining(), left * min(1, share + (0.3 if trial.setting.is_foreign else 0.1))
        )
        if not trial.fit_within(0.7 * cutoff / in_turn):
            self.give_up(trial, "", is_late=True)
            return None
        cores = budget.workers / threads / len(numbers)
        expected = left * min(1, min(1, 0.2 + share) * cores)
        return Stage(numbers, len(numbers), min(turn, seconds / in_turn), expected, cutoff)
