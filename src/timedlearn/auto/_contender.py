"""One candidate in a race: its trainer, its best member for each setting, and its prospects.

A setting is judged after every stage by its calibrated held-out log loss, and ends when much more
effort has brought nearly nothing. An error or a stage that takes too long ends the candidate, and
is noted for the leaderboard.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Timer, attempt, checkpoint, is_cancelled
from timedlearn.auto._blend import Member
from timedlearn.auto._calibration import Calibration, Truth, calibrate
from timedlearn.auto._candidates import Candidate
from timedlearn.auto._data import Data
from timedlearn.auto._models import Stage, Trainer, Unsuited
from timedlearn.auto._stacking import Entry

_PATIENCE = 1.8  # times the effort of the last real gain
_REAL_GAIN = 5e-3  # of the loss
_CHANCE_GAIN = 0.4  # in the log likelihood of all held-out rows
_MOST_PACE, _MOST_GROWTH = 0.7, 30
_FAIR_CHANCE_SECONDS = 0.02
_PROBE_ROWS, _PROBE_CELLS = 192, 2**16
_FEWEST_ROWS_FOR_A_CHOICE = 120  # for each further setting; fewer would choose by chance


@dataclass
class Standing:
    """What a candidate has done, in this fit and in those that it goes on from."""

    #: The best entry of each setting that has had a turn.
    entries: list[Entry] = field(default_factory=list)
    n_settings_done: int = 0
    seconds: float = 0.0
    note: str = ""

    @property
    def loss(self) -> float:
        return min((entry.loss for entry in self.entries), default=math.inf)

    def copy(self) -> "Standing":
        return replace(self, entries=list(self.entries))


class Outlook(NamedTuple):
    """The loss that a candidate may reach, if it falls as ``effort ** -pace``."""

    hope: float
    pace: float
    is_early: bool = False


class Contender:
    """Runs a candidate's settings one after another."""

    def __init__(self, candidate: Candidate, standing: Standing, data: Data, seed: int) -> None:
        self.candidate, self.standing, self.data, self.seed = candidate, standing, data, seed
        self.truth = Truth(data.split.held_labels, data.split.held_weights)
        by_rows = 1 + data.split.n_train // _FEWEST_ROWS_FOR_A_CHOICE
        self.n_settings = min(len(candidate.settings), by_rows)
        self.n_turns, self.spent = 0, 0.0
        self._begin_setting()

    def _begin_setting(self) -> None:
        self.trainer: Trainer | None = None
        self._best: Entry | None = None
        self._place = len(self.standing.entries)
        self._pace: float | None = None
        self._calibration: Calibration | None = None
        self._last_gain = 0, math.inf  # the effort and the loss
        self._seconds, self._last_stage = 0.0, (0, math.inf)

    def end_setting(self) -> None:
        self.standing.n_settings_done += 1
        self._begin_setting()

    def retire(self, note: str = "") -> None:
        self.standing.n_settings_done = len(self.candidate.settings)
        self.standing.note = note
        self._begin_setting()

    @property
    def is_finished(self) -> bool:
        return self.standing.n_settings_done >= self.n_settings

    @property
    def next_seconds(self) -> float:
        """The time that its next stage must have."""
        trainer = self.trainer
        return 0.0 if trainer is None else trainer.next_seconds

    def outlook(self, seconds: float, first_pace: float) -> Outlook:
        """Look `seconds` ahead, at `first_pace` until its own has been measured."""
        trainer, best, pace = self.trainer, self._best, self._pace  # another thread may run it
        pace = first_pace if pace is None else pace
        if best is None or trainer is None:
            return Outlook(self.standing.loss, pace / (1 + self.standing.n_settings_done) ** 2)
        growth = trainer.growth(min(1 + seconds / max(self._seconds, 1e-4), _MOST_GROWTH))
        hope = min(self.standing.loss, best.loss * growth**-pace)
        return Outlook(hope, pace, trainer.is_warming_up)

    def take_turn(
        self,
        pause: Timer | None,
        cutoff: Timer,
        expected: float | None,
        threads: int,
        slowest: float,
    ) -> None:
        """Train until `pause`, or with None for one stage, and give up at `cutoff`.

        A new setting is sized for the `expected` seconds. A member may take the `slowest` seconds
        to answer a row.
        """
        timer, is_fair = Timer(None), cutoff.remaining() > _FAIR_CHANCE_SECONDS
        try:
            is_whole = attempt(cutoff, self._train, pause, cutoff, expected, threads, slowest)
            if not is_whole and not is_cancelled() and self._cannot_pause():
                self.retire("too slow" if is_fair and not self.standing.entries else "")
        except Unsuited as reason:
            self.retire(str(reason) if is_fair and not self.standing.entries else "")
        except Exception as error:  # whatever a candidate does wrong, the others go on
            self.retire(f"failed: {type(error).__name__}: {error}")
        self.n_turns += 1
        self.spent += timer.elapsed()
        self.standing.seconds += timer.elapsed()

    def _cannot_pause(self) -> bool:
        return self.trainer is not None and not self.trainer.can_pause

    def _train(
        self,
        pause: Timer | None,
        cutoff: Timer,
        expected: float | None,
        threads: int,
        slowest: float,
    ) -> bool:
        if self.trainer is None:
            number = self.standing.n_settings_done
            self.trainer = self.candidate.settings[number](self.data, self.seed + 7 * number)
        self.trainer.expect(expected, threads)
        while self.trainer.fit_within(0.7 * max(0.0, cutoff.remaining())):
            timer = Timer(None)
            stage = self.trainer.train(pause or cutoff, threads)
            took = timer.elapsed()
            self._seconds += took
            if not self._judge(stage, slowest):
                break
            if pause is None or pause.remaining() <= max(self.trainer.next_seconds, took / 2):
                return True
        self.end_setting()
        return True

    def _judge(self, stage: Stage, slowest: float) -> bool:
        """Keep the stage if it is the setting's best, and tell whether to go on."""
        assert self.trainer is not None
        scores = stage.models[0].scores(stage.outputs)
        if not np.isfinite(scores).all():
            raise ValueError("Its answers are not finite numbers.")
        data = self.data
        calibration, proba = calibrate(
            scores, self.truth, data.shares, data.split.prior, self._calibration
        )
        loss, self._calibration = self.truth.log_loss(proba), calibration
        if self._best is None or loss < self._best.loss:
            entry = Entry(
                self.candidate.name,
                Member(stage.models, calibration),
                calibration.evidence(scores.astype(np.float32, order="C"), data.split.prior),
                loss,
                stage.rows,
                self._time_to_predict(stage, slowest),
                latency=sum(model.latency for model in stage.models),
            )
            if entry.seconds_per_row > slowest and self._best is not None:
                return False
            self._best = entry
            self.standing.entries[self._place : self._place + 1] = [entry]
            if entry.seconds_per_row > 0.7 * slowest:
                return False

        effort, earlier_loss = self._last_stage
        if effort and stage.effort > 1.15 * effort:
            pace = math.log(earlier_loss / loss) / math.log(stage.effort / effort)
            pace = min(max(pace, 0), _MOST_PACE)
            self._pace = pace if self._pace is None else (self._pace + 2 * pace) / 3
        if stage.effort > 1.15 * effort:
            self._last_stage = stage.effort, loss
        if loss < self._last_gain[1] * (1 - _REAL_GAIN) - _CHANCE_GAIN / self.truth.size:
            self._last_gain = stage.effort, loss
        patience = _PATIENCE * self._last_gain[0] + self.trainer.least_effort
        return not self.trainer.is_exhausted and stage.effort < patience

    def _time_to_predict(self, stage: Stage, slowest: float) -> float:
        """Return the seconds for a row, from one fold's time for a few."""
        data, model = self.data, stage.models[0]
        size = min(_PROBE_ROWS, max(8, _PROBE_CELLS // (data.values.shape[1] + data.n_classes)))
        rows = data.view(model.view, size)
        rows = rows[np.arange(size) % len(rows)]

        def timed(some: NDArray[Any]) -> float:
            checkpoint()
            timer = Timer(None)
            model.scores(model.outputs(some))
            return timer.elapsed() * len(stage.models) / size

        seconds = timed(rows)
        if seconds > slowest / 8:  # it matters, so allow for a stall and for the call's fixed cost
            seconds = min(seconds, timed(rows))
            seconds = max(seconds - timed(rows[:1]), seconds / 8)
        return seconds
