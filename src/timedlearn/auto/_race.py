"""The race among the candidates.

Each step gives some candidates a turn and then blends the best members so far. Time is shared in
proportion to `promises`. With no time limit, or on a table too small to need one, candidates
instead take whole turns in order, and the result does not depend on the clock.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from timedlearn._runtime import Timer, attempt, checkpoint, map_on_threads, unhurried
from timedlearn.auto._blend import Blend
from timedlearn.auto._calibration import Truth, safe_log
from timedlearn.auto._candidates import Candidate
from timedlearn.auto._contender import Contender, Standing
from timedlearn.auto._data import Data
from timedlearn.auto._promise import promises
from timedlearn.auto._scoring import Scorer
from timedlearn.auto._stacking import Entry, Stack, stack

# Steps double in length, up to a share of the limit, and turns grow with a candidate's time.
_STEP_SHARE, _SHORTEST_STEP, _LONGEST_STEP = 1 / 4, 0.07, 0.5
_TURN_SHARE, _SHORTEST_TURN = 1 / 30, 0.012
_CORE_PROMISE = 0.15  # from which a serial candidate gets a core of its own
_LEAST_PROMISE = 0.03  # below it, a candidate tries no third setting
_SOLVED = 3e-3  # of the baseline's loss; the held-out rows could show no further gain
_UNHURRIED_CELLS = 2000
# The members get this share of the time in which so many rows must be answered.
_PREDICTED_ROWS, _LEAST_PREDICTION_SECONDS, _PREDICTION_SHARE = 20_000, 0.25, 0.5


@dataclass(frozen=True)
class Result:
    """A blend, the entries and weights that it was made from, and its held-out score."""

    blend: Blend
    entries: list[Entry]
    stack: Stack
    score: float

    def chosen(self) -> list[tuple[Entry, float]]:
        """Return the blend's own entries, each with its share of the weight."""
        shares = self.stack.weights / self.stack.weights.sum()
        pairs = zip(self.entries, shares.tolist(), strict=True)
        return [(entry, weight) for entry, weight in pairs if weight]


class Race:
    """The candidates of one table, and the best blend that they have given."""

    def __init__(
        self,
        data: Data,
        candidates: list[Candidate],
        standings: dict[str, Standing],
        seed: int,
    ) -> None:
        self.data, self.standings = data, standings
        self.truth = Truth(data.split.held_labels, data.split.held_weights)
        self.contenders = [
            Contender(each, standings.setdefault(each.name, Standing()), data, seed + 1000 * n)
            for n, each in enumerate(candidates)
        ]
        self.baseline = max(1e-6, -self.truth.mean(safe_log(data.split.prior)[self.truth.labels]))
        self.best: Result | None = None
        self._blended: list[Entry] = []

    def begin(self, timer: Timer, limit: float, scorer: Scorer, threads: int) -> None:
        """Take the limits of a fit, which ends with `timer`."""
        self.timer, self.limit, self.scorer, self.threads = timer, limit, scorer, threads
        self.is_timed = limit < math.inf and self.data.values.size > _UNHURRIED_CELLS
        to_predict = _PREDICTION_SHARE * max(limit, _LEAST_PREDICTION_SECONDS)
        #: The time that the blend may take to answer a row on one thread.
        self.slowest = to_predict * min(threads, 4) ** 0.7 / _PREDICTED_ROWS
        #: The time to keep back for a blend: a guess, until one has been timed.
        self.blending_seconds = 1e-3 + 4e-8 * self.data.split.n_held * (self.data.n_classes + 8)
        self.blending_seconds += 0 if scorer.is_counted else 0.006
        if self.best is not None:  # a warm start may have another `scoring`
            self._publish(self.best.entries, self.best.stack, timer)

    @property
    def is_finished(self) -> bool:
        return all(contender.is_finished for contender in self.contenders)

    def open(self, cutoff: Timer) -> None:
        """Give the first candidate one stage whatever the time, so that there is a real model."""
        expected = self.limit / 2 if self.is_timed else None
        self.contenders[0].take_turn(None, cutoff, expected, self.threads, self.slowest)
        self.blend(cutoff)

    def run(self, step: Timer) -> list[str]:
        """Give turns until it is time to blend, and name the candidates that had one."""
        stop = step.within(None, reserve=min(self.blending_seconds, step.remaining() / 2))
        turns_before = [contender.n_turns for contender in self.contenders]
        if self.is_timed:
            longest = min(_STEP_SHARE * self.limit, _LONGEST_STEP)
            length = max(_SHORTEST_STEP, min(self.timer.elapsed(), longest))
            pause = stop.within(max(length, 12 * self.blending_seconds))
            if stop.end - pause.end < length / 3:
                pause = stop
            attempt(stop, self._share_time, pause, stop)
        elif waiting := self._running():
            contender = min(waiting, key=lambda each: each.n_turns)
            attempt(stop, self._turn, contender, stop, stop, self.threads)
        return [
            contender.candidate.name
            for contender, before in zip(self.contenders, turns_before, strict=True)
            if contender.n_turns > before
        ]

    def _share_time(self, pause: Timer, stop: Timer) -> None:
        """Give the serial candidate a core, if it deserves one, and run the others beside it."""
        serial = [
            contender
            for contender, promise in self._promises().items()
            if contender.candidate.is_serial and promise > _CORE_PROMISE
        ][:1]
        if self.threads == 1 or not serial:
            self._take_turns(pause, stop, self.threads, [])
            return
        beside = stop.within(None)

        def lane(is_main: bool) -> None:
            if is_main:
                self._take_turns(pause, stop, self.threads - 1, serial)
                beside.end = min(beside.end, pause.end)
            while not (is_main or beside.expired() or serial[0].is_finished):
                checkpoint()
                self._turn(serial[0], beside, stop, 1)

        map_on_threads(lane, [True, False], 2)

    def _take_turns(self, pause: Timer, stop: Timer, threads: int, busy: list[Contender]) -> None:
        while pause.remaining() > self.blending_seconds:
            checkpoint()
            claims = {each: claim for each, claim in self._claims().items() if each not in busy}
            if not claims:
                return
            contender = min(claims, key=claims.__getitem__)
            self._turn(contender, pause.within(self._turn_seconds(contender)), stop, threads)

    def _turn(self, contender: Contender, pause: Timer, stop: Timer, threads: int) -> None:
        """A turn that cannot pause may take only part of the time, unless no other wants it."""
        left = self.timer.remaining()
        promises = self._promises()
        share = promises.get(contender, 0) / max(sum(promises.values()), 1e-9)
        cutoff = stop.within(left * min(1, 0.3 + share))
        expected = left * min(1, 0.2 + share) if self.is_timed else None
        contender.take_turn(pause, cutoff, expected, threads, self.slowest)

    def _turn_seconds(self, contender: Contender) -> float:
        return max(_SHORTEST_TURN, _TURN_SHARE * min(self.limit, 3), 0.3 * contender.spent)

    def _running(self) -> list[Contender]:
        return [contender for contender in self.contenders if not contender.is_finished]

    def _promises(self) -> dict[Contender, float]:
        seconds_left = max(0.0, self.timer.remaining()) if self.is_timed else math.inf
        return promises(self.contenders, self.weights(), self.baseline, seconds_left)

    def _claims(self) -> dict[Contender, float]:
        """Return each one's time after its next turn, for its promise. The least goes next."""
        return {
            each: (each.spent + max(each.next_seconds, _SHORTEST_TURN)) / max(promise, 0.01)
            for each, promise in self._promises().items()
        }

    def _retire_the_hopeless(self) -> None:
        if any(not each.standing.entries for each in self._running()):
            return
        is_solved = self.best is not None and self.best.stack.loss < _SOLVED * self.baseline
        for contender, promise in self._promises().items():
            if is_solved or (promise < _LEAST_PROMISE and contender.standing.n_settings_done >= 2):
                contender.retire()

    def weights(self) -> dict[str, float]:
        """Return each candidate's weight in the best blend."""
        weights: dict[str, float] = {}
        for entry, weight in self.best.chosen() if self.best else []:
            weights[entry.candidate] = weights.get(entry.candidate, 0.0) + weight
        return weights

    def _entries(self) -> list[Entry]:
        return [entry for each in self.standings.values() for entry in each.entries if entry.member]

    @property
    def has_news(self) -> bool:
        """Tell whether there are entries that no blend has considered."""
        return list(map(id, self._entries())) != list(map(id, self._blended))

    def snapshot(self) -> tuple[dict[str, Standing], Result | None]:
        """Copy the standings and the best result, without the models that are not in the blend."""
        used = {id(member) for member in self.best.blend.members} if self.best else set()

        def lightened(entries: list[Entry]) -> list[Entry]:
            return [e if id(e.member) in used else e._replace(member=None) for e in entries]

        standings = {
            name: replace(standing, entries=lightened(standing.entries))
            for name, standing in self.standings.items()
        }
        return standings, self.best and replace(self.best, entries=lightened(self.best.entries))

    def blend(self, step: Timer) -> None:
        """Blend the entries, and keep the result if it is no worse than the best."""
        if not self.has_news:
            return
        entries, timer = self._entries(), Timer(None)
        with unhurried():  # it is brief, and all of the step's work would be lost without it
            stacked = stack(entries, self.truth, self.data.split.prior, self.slowest)
            if self.best is None or stacked.loss <= self.best.stack.loss:
                self._publish(entries, stacked, step)
        self.blending_seconds = max(1.3 * timer.elapsed(), 0.8 * self.blending_seconds)
        self._blended = entries
        self._retire_the_hopeless()

    def _publish(self, entries: list[Entry], stacked: Stack, step: Timer) -> None:
        prior, search = self.data.split.prior, step.within(self.limit / 8)
        earlier = self.best.blend.rule if self.best else None
        rule, score = self.scorer.best_rule(stacked.proba, self.truth, prior, None, search, earlier)
        chosen = np.flatnonzero(stacked.weights)
        members = [member for n in chosen if (member := entries[n].member)]
        is_scaled = any(member.models[0].view != "features" for member in members)
        scaler, weights = self.data.scaler if is_scaled else None, stacked.weights[chosen].tolist()
        blend = Blend(prior, rule, self.data.plan.features, scaler, members, weights)
        self.best = Result(blend, entries, stacked, score)
