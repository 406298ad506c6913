"""The learning loop as an anytime learner: a first small model, then a track of larger ones."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from timedlearn._runtime import Finished, Step, Timer, attempt, draft_of, now
from timedlearn.learning._auto import AutoTrack
from timedlearn.learning._plan import Plan
from timedlearn.learning._pool import NO_ROWS, Indices
from timedlearn.learning._track import Track
from timedlearn.learning._trainer import SHORT_OF_ROWS, Model

_LARGEST_FIRST_SAMPLE = 2048  # an estimator that fails on this many rows is not short of rows


class Loop:
    """Grows a model by errors, by random rows or, with "auto", by whichever pays.

    Parameters
    ----------
    plan : Plan
    selection : str
    first_size : int
        Rows in the first sample.
    probe : ndarray of int
        Rows that the first model must be able to classify.
    names : dict
        Attributes that name the columns, for an estimator that is given a frame's values alone.
    """

    def __init__(
        self, plan: Plan, selection: str, first_size: int, probe: Indices, names: Mapping[str, Any]
    ) -> None:
        self.plan, self._selection, self._first_size = plan, selection, first_size
        self._probe, self._names = probe, names
        self._track: Track | AutoTrack | None = None
        self._resumed: Model | None = None
        self._awaits_unlabelled = len(plan.rows.unlabelled) > 0

    def resume(
        self, estimator: Any, support: Indices, history: Sequence[Mapping[str, Any]]
    ) -> None:
        """Go on from an earlier fit's model, whose history tells what steps cost."""
        estimator = draft_of(estimator) if self._names else estimator
        for name in self._names:
            vars(estimator).pop(name, None)
        places = self.plan.rows.places
        rows = support if places is None else places.searchsorted(support)
        self._resumed = Model(estimator, rows.astype(np.int32))
        self._begin(self._resumed, [(step["rows"], step["fit_time"]) for step in history])

    def advance(self, seconds: float) -> Step | Finished:
        if self._resumed is not None:
            step, self._resumed = Step(self._resumed, None), None
            return step
        if self._track is not None:
            outcome = self._track.advance(seconds)
            has_converged = isinstance(outcome, Finished) and outcome.reason == "converged"
            if has_converged and self._awaits_unlabelled:
                self._awaits_unlabelled = False
                self._track = self._track.towards_unlabelled()
                return Step(self._track.model, None, outcome.sequel)
            return outcome
        # Only a strict fit has a model to fall back on, so only that one may be ended.
        first = attempt(Timer(seconds), self._first) if self.plan.is_strict else self._first()
        if first is None:
            return Finished(self.plan.limit_that_binds(seconds))
        model, fit_time = first
        return self._begin(model, [(len(model.support), fit_time)]).first_step(seconds - fit_time)

    def attributes(self, model: Model) -> dict[str, Any]:
        estimator = model.estimator
        if self._names and len(model.support):
            estimator = draft_of(estimator)
            vars(estimator).update(self._names)
        return {
            "estimator_": estimator,
            "support_": self.plan.rows.in_x(model.support).astype(np.intp),
        }

    @property
    def has_model(self) -> bool:
        return self._track is not None

    def refusal(self) -> Exception | None:
        """Return the first error that other rows were tried for."""
        return None if self._track is None else self._track.refusal

    def _begin(self, model: Model, fits: list[tuple[int, float]]) -> Track | AutoTrack:
        if self._selection == "auto":
            self._track = AutoTrack(self.plan, model, fits)
        else:
            self._track = Track(self.plan, model, fits, self._selection)
        return self._track

    def _first(self) -> tuple[Model, float]:
        """Fit a random sample that holds every class; return the model and the seconds it took.

        Some estimators need several rows a class, for neighbours, folds or a covariance. So while
        the model cannot be fitted, or cannot classify the probe, the sample is enlarged.
        """
        plan, size = self.plan, self._first_size
        pool, codes, n_classes = plan.pool_without(), plan.rows.codes, len(plan.rows.classes)
        support, each = NO_ROWS, 1
        while True:
            missing = np.maximum(0, each - np.bincount(codes[support], minlength=n_classes))
            pool.take(rows := pool.each_class(codes, missing))
            pool.take(rest := pool.peek(max(0, size - len(support) - len(rows))))
            support = np.concatenate([support, rows, rest])
            try:
                start = now()
                model = plan.trainer.fit(support)
                seconds = now() - start
                if pool.left:
                    plan.trainer.mistakes(model, self._probe)
                return model, seconds
            except SHORT_OF_ROWS:
                if not pool.left or (each > 4 and len(support) >= _LARGEST_FIRST_SAMPLE):
                    raise
            each, size = 2 * each, max(size, min(2 * len(support), _LARGEST_FIRST_SAMPLE))
