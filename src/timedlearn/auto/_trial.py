"""One setting on all its folds, trained in stages of growing effort.

The folds of a stage are separate units of work. When the last has ended, the stage is judged by the
calibrated log loss of all held-out rows. The trial keeps its best stage, and ends when much more
effort has brought nearly nothing.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Cost, Timer, checkpoint
from timedlearn._task import Calibration, calibrate, safe_log
from timedlearn.auto._blend import Member, Model, latency, mergeable, merged, scores_of
from timedlearn.auto._candidates import Setting
from timedlearn.auto._data import Data
from timedlearn.auto._learners import Grant, Learner

_REAL_GAIN = 2e-3  # of the loss
_CHANCE_GAIN = 0.3  # in the log likelihood of all held-out rows
_STEEPEST, _MOST_GROWTH = 0.7, 30  # bounds on extrapolating a loss
_FIRST_EXPONENT = 0.8  # of an unknown classifier: much of a small fit's time does not grow at all
_PROBE_ROWS, _PROBE_CELLS, _PROBE_SHARE = 128, 2**15, 0.05


@dataclass(frozen=True, eq=False)
class Result:
    """A setting's models, with their answers for the held-out rows."""

    setting: Setting
    #: The models that answer new rows, and the first repeat's, which answered its held-out ones.
    models: tuple[Model, ...]
    folds: tuple[Model, ...]
    floor: float | None
    outputs: NDArray[np.float32]
    calibration: Calibration
    #: The calibrated log odds against the prior.
    evidence: NDArray[np.float32]
    loss: float
    rows: int
    effort: int
    #: To train one repeat, and to answer a row with all, on one thread.
    seconds: float
    seconds_per_row: float
    latency: float
    nbytes: int
    n_repeats: int = 1
    #: The share of the loss that the last repeat took away.
    repeat_gain: float = math.inf

    @cached_property
    def without_models(self) -> "Result":
        return replace(self, models=(), folds=(), outputs=self.outputs[:, :0].copy())

    @cached_property
    def merged_models(self) -> list[Model]:
        return [merged(group) for group in mergeable(self.models)]

    def member(self, weight: float, fold: int | None = None) -> Member:
        models = self.merged_models if fold is None else [self.folds[fold]]
        return Member(models, self.floor, weight * self.calibration.slope)

    def biases(self, weight: float, prior: NDArray[Any]) -> NDArray[Any]:
        return weight * (self.calibration.biases - safe_log(prior))

    def with_repeat(self, repeat: "Result", data: Data) -> "Result":
        """Average in the same setting's result on new folds."""
        outputs = self.outputs + (repeat.outputs - self.outputs) / (self.n_repeats + 1)
        calibration, evidence, loss = _calibrated(outputs, self.floor, data, self.calibration)
        models = self.models + repeat.models
        return replace(
            self,
            models=models,
            outputs=outputs,
            calibration=calibration,
            evidence=evidence,
            loss=loss,
            seconds=repeat.seconds,
            seconds_per_row=self.seconds_per_row * (1 + 1 / self.n_repeats),
            latency=latency(models),
            nbytes=self.nbytes + sum(model.nbytes for model in repeat.models),
            n_repeats=self.n_repeats + 1,
            repeat_gain=1 - loss / self.loss,
        )


def _calibrated(
    outputs: NDArray[Any], floor: float | None, data: Data, earlier: Calibration | None
) -> tuple[Calibration, NDArray[np.float32], float]:
    scores, held, prior = scores_of(outputs, floor), data.split.held_out, data.split.prior
    if not np.isfinite(scores).all():
        raise ValueError("Its answers are not finite numbers.")
    calibration, proba = calibrate(scores, held, data.shares, prior, earlier)
    return calibration, calibration.evidence(scores, prior), held.log_loss(proba)


class Trial:
    """A `repeat` goes straight to the `effort` that was best the first time."""

    def __init__(
        self, setting: Setting, data: Data, seed: int, repeat: int = 0, effort: int = 0
    ) -> None:
        self.setting, self.data, self.seed, self.repeat = setting, data, seed, repeat
        self.parts = data.parts(repeat)
        self.learners: dict[int, Learner] = {}
        self.best: Result | None = None
        self.is_finished = False
        self.spent = 0.0  # seconds, times threads
        self.judging_seconds = 0.0
        #: The exponent with which the loss falls as the effort grows, once it is known.
        self.decay: float | None = None
        self._goal = self._target = effort  # 0 leaves the first stage to the learner
        self._outputs = np.empty((data.n_classes, data.split.n_held), np.float32)
        self._cost: Cost | None = None
        self._calibration: Calibration | None = None
        self._last_gain = self._last_stage = 0, math.inf  # an effort, and its loss
        self._timed = 0.0, 0, 0.0  # when a row's time was measured, the bytes, and that time

    @property
    def effort(self) -> int:
        return self.learners[0].effort if self.best else 0

    @property
    def loss(self) -> float:
        return self.best.loss if self.best else math.inf

    @property
    def can_pause(self) -> bool:
        return not self.setting.is_estimator

    @property
    def takes_threads(self) -> bool:
        """One thread is enough to find out whether it deserves more."""
        return self.best is not None and not self.setting.is_foreign

    @property
    def may_overrun(self) -> bool:
        """Whether a unit may take longer than it is granted, as one that makes features does."""
        return not self.can_pause or (self.best is None and self.setting.features != "plain")

    @property
    def is_warming_up(self) -> bool:
        """Tell whether it is too early to say how good it will be."""
        if self.best is None:
            return True
        return self.can_pause and self.learners[0].is_warming_up

    @property
    def next_seconds(self) -> float:
        """The time that its next stage must have, if that cannot be paused."""
        return 0.0 if self._cost is None else len(self.parts) * self._cost.expect(self._target)

    def expected_loss(self, seconds: float, first_decay: float) -> float:
        """Extrapolate the loss to so many more `seconds` of work."""
        if self.best is None:
            return math.inf
        growth = min(1 + seconds / max(self.spent, 1e-4), _MOST_GROWTH)
        if not self.can_pause:
            growth = min(growth, self.data.split.n_train / self.best.rows)
        return self.best.loss * growth ** -(first_decay if self.decay is None else self.decay)

    def fit_within(self, seconds: float) -> bool:
        """Shrink a next stage that cannot pause to `seconds` a fold; tell if it is worth doing."""
        if self._cost is None:
            return True
        wanted, self._target = self._target, self._cost.within(seconds, self._target)
        return self._target == wanted or self._target > 1.5 * self.effort

    def train(self, number: int, grant: Grant) -> None:
        """Do one part's share of the stage."""
        part = self.parts[number]
        if number not in self.learners:
            self.learners[number] = self.setting.learner(self.data, part, self.seed)
        learner = self.learners[number]
        self._outputs[:, part.held] = learner.train(self._target or learner.first_effort, grant)

    def judge(self, unit_seconds: float, slowest: float) -> None:
        """End a stage whose longest unit took so long. A model may take `slowest` for a row."""
        timer, learners = Timer(None), [self.learners[n] for n in range(len(self.parts))]
        first = learners[0]
        effort = min((each.effort for each in learners if not each.is_exhausted), default=0)
        is_exhausted = all(each.is_exhausted for each in learners)
        effort = max(each.effort for each in learners) if is_exhausted else effort
        if self._goal and effort < self._goal and not is_exhausted:
            return
        self._calibration, evidence, loss = _calibrated(
            self._outputs, first.floor, self.data, self._calibration
        )
        is_slow = False
        if loss < self.loss:
            result = self._result(learners, evidence, loss, effort, slowest)
            if self.best is None or result.seconds_per_row <= slowest:
                self.best = result
            is_slow = result.seconds_per_row > 0.7 * slowest
        self._follow(effort, loss)
        has_stalled = effort >= first.patience * self._last_gain[0] + first.least_effort > 0
        self.is_finished = bool(is_exhausted or has_stalled or is_slow or self._goal)
        self._target = max(first.first_effort, math.ceil(first.growth * effort))
        if not self.can_pause:
            self._target = min(self._target, max(len(part.train) for part in self.parts))
            self._cost = self._cost or Cost(first.exponent or _FIRST_EXPONENT)
            self._cost.observe(effort, unit_seconds)
        self.judging_seconds = timer.elapsed()

    def _follow(self, effort: int, loss: float) -> None:
        earlier_effort, earlier_loss = self._last_stage
        if effort > 1.15 * earlier_effort:
            if earlier_effort:
                decay = math.log(earlier_loss / loss) / math.log(effort / earlier_effort)
                decay = min(max(decay, 0), _STEEPEST)
                self.decay = decay if self.decay is None else (self.decay + 2 * decay) / 3
            self._last_stage = effort, loss
        chance = _CHANCE_GAIN / self.data.split.held_out.size
        if loss < self._last_gain[1] * (1 - _REAL_GAIN) - chance:
            self._last_gain = effort, loss

    def _result(
        self,
        learners: list[Learner],
        evidence: NDArray[np.float32],
        loss: float,
        effort: int,
        slowest: float,
    ) -> Result:
        assert self._calibration is not None
        models, n_folds = tuple(each.model() for each in learners), self.data.split.n_folds
        answering = models[n_folds:] or models
        is_averaged = self.setting.model in ("kernel", "lsvm") and len(mergeable(answering)) == 1
        n_apart = 1 if is_averaged else len(answering)
        shared_bytes = self.data.crosses[0].nbytes if models[0].view == "crossed" else 0
        return Result(
            self.setting,
            answering,
            models[:n_folds],
            learners[0].floor,
            self._outputs.copy(),
            self._calibration,
            evidence,
            loss,
            max(each.n_rows for each in learners),
            effort,
            self.spent,
            n_apart * self._seconds_per_row(answering[0], slowest),
            latency(answering),
            sum(model.nbytes for model in answering[:n_apart]) + shared_bytes,
        )

    def _seconds_per_row(self, model: Model, slowest: float) -> float:
        """Time a few rows. If that would take much of the trial's time, scale the last timing."""
        data = self.data
        size = min(_PROBE_ROWS, max(8, _PROBE_CELLS // (data.width + data.n_classes)))
        when, nbytes, seconds = self._timed
        if nbytes and size * seconds > _PROBE_SHARE * (self.spent - when):
            scaled = seconds * model.nbytes / nbytes
            if scaled * len(self.parts) < slowest / 2:
                return scaled
        rows = data.view(model.view, np.arange(size) % len(data.values))

        def timed(some: NDArray[Any]) -> float:
            checkpoint()
            timer = Timer(None)
            model.outputs(some)
            return timer.elapsed() / size

        seconds = timed(rows)
        if seconds * len(self.parts) > slowest / 8:  # allow for a stall, and the call's fixed cost
            seconds = min(seconds, timed(rows))
            seconds = max(seconds - timed(rows[:1]), seconds / 8)
        self._timed = self.spent, model.nbytes, seconds
        return seconds
