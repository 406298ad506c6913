"""What both tree classifiers share: checking the input, running the driver, answering, saving."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from timedlearn._checks import (
    check_choice,
    check_fitted,
    check_integer,
    check_run_parameters,
    check_seed,
)
from timedlearn._runtime import STOP_REASONS, Capabilities, Timer, drive, thread_count, warm_start
from timedlearn._table import Encoding, Predictor, Schema, TableModelMixin, training_cells
from timedlearn._task import AnyLabelsMixin, Target, read_target
from timedlearn.trees._features import calendar_of
from timedlearn.trees._fitting import Fitted, Progress, TreeFit
from timedlearn.trees._grower import Grower
from timedlearn.trees._holding import Judging
from timedlearn.trees._model import TreeModel
from timedlearn.trees._table import BinnedRows

#: Parameters that a warm start may change and still go on with the same grower.
_LIMITS = ("time_limit", "max_iter", "n_trees", "callback", "n_jobs")
_RECORDED = ("history_", "elapsed_", "overrun_", "stop_reason_", "_rows_seen", "_seed")


class TreesClassifier(TableModelMixin, AnyLabelsMixin, BaseEstimator, ABC):
    """A subclass adds its parameters, their checks and its grower."""

    class_weight: Any
    warm_start: bool
    callback: Any
    random_state: Any
    classes_: NDArray[Any]
    n_features_in_: int
    n_iter_: int
    _fitted: Fitted
    _seed: int
    _has_votes: bool

    @property
    def trees_(self) -> TreeModel:
        """The trees, whose features are those of `encoding_`."""
        check_fitted(self)
        return self._fitted.trees

    @property
    def encoding_(self) -> Encoding:
        """The features: the columns as `schema_` reads them, and then the parts of any dates."""
        schema = self.schema_
        return self._fitted.calendar or Encoding(schema, np.arange(schema.n_columns), {})

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each column's share of the gain of all splits."""
        sources = self.encoding_.sources
        return np.bincount(sources, self.trees_.importances(len(sources))).astype(np.float64)

    @abstractmethod
    def _check_parameters(self) -> None: ...

    @abstractmethod
    def _grower(
        self, train: BinnedRows, held: BinnedRows, earlier: TreeModel | None, is_pilot: bool = False
    ) -> Grower:
        """Make the learner, to go on from any `earlier` trees."""

    @abstractmethod
    def _set_limits(self, grower: Any) -> None:
        """Give an earlier fit's grower this one's threads and number of trees."""

    def _judging(self, schema: Schema, target: Target, *validation: Any) -> Judging:
        return Judging()

    def _monotonic(self, schema: Schema, target: Target) -> NDArray[np.int8] | None:
        return None

    def _predictor(self) -> Predictor:
        state = vars(self)
        return Predictor(state["_fitted"].schema, state["classes_"], state["_fitted"].proba)

    def _fit(self, *arguments: Any) -> Self:
        check_run_parameters(self)
        drive(self, lambda draft, timer: draft._start(timer, *arguments), remarks=_remarks)
        return self

    def _start(self, timer: Timer, X: Any, y: Any, sample_weight: Any, *validation: Any) -> TreeFit:
        self._check_parameters()
        thread_count(self.n_jobs)
        before = dict(vars(self))
        cells = training_cells(self, X)
        target = read_target(y, cells.shape[0], sample_weight, self.class_weight)
        self.classes_, earlier = target.classes, None
        if not warm_start.continues(self, cells.X, target.labels, target.weights):
            self._seed = check_seed("random_state", self.random_state) % 2**63
        elif len(before["classes_"]) != target.n_classes:
            raise ValueError("warm_start=True goes on from the last fit, so it needs its classes.")
        elif self._fitted.trees.trees:
            earlier = self._fitted
        schema = (
            earlier.schema
            if earlier
            else Schema.infer(
                cells, day_first=self.day_first, counters=True, texts=False, learn=False
            )
        )
        judging = self._judging(schema, target, *validation)
        settings = repr(self.get_params() | dict.fromkeys(_LIMITS)) if self.warm_start else ""
        progress, seconds = self._take_progress(settings, timer.remaining())
        is_resumed = bool(earlier and progress and not judging.given)
        fit = TreeFit(
            cells=cells,
            schema=schema,
            target=target,
            judging=judging,
            monotonic=self._monotonic(schema, target),
            make=self._grower,
            seed=self._seed,
            timer=timer,
            every_round=self.callback is not None,
            earlier=earlier,
            progress=progress if is_resumed else None,
        )
        if self.warm_start and not judging.given:
            self._last_fit = ([fit], settings, seconds if is_resumed else timer.remaining())
        return fit

    def _take_progress(self, settings: str, seconds: float) -> tuple[Progress | None, float]:
        """Return the last fit's grower, if it can go on, and the seconds that it began with.

        That saves binning the rows again and running the trees over them. But a grower that began
        under a much shorter limit holds out too few rows for this one.
        """
        fits, old_settings, old_seconds = self.__dict__.pop("_last_fit", ([], None, 0.0))
        progress = fits.pop().progress if fits else None  # copies of this model share the list
        if not progress or settings != old_settings or seconds > 4 * old_seconds:
            return None, seconds
        if progress.grower.train.table.weights_are_counts:  # whose limit counts from its start
            return None, seconds
        self._set_limits(progress.grower)
        return progress, old_seconds

    def _kept(self) -> Fitted:
        """Only a model that is to learn more needs to know the columns that it does not use."""
        return self._fitted if self.warm_start else self._fitted.pruned()

    def __getstate__(self) -> dict[str, Any]:
        state = {
            name: value for name, value in super().__getstate__().items() if name != "_last_fit"
        }
        return state | {"_fitted": self._kept()} if "_fitted" in state else state

    def _export(self) -> dict[str, Any]:
        trees, schema, _ = self._kept()
        recorded = {name.strip("_"): getattr(self, name) for name in _RECORDED}
        return {"trees": trees.export(), "schema": schema.export(), **recorded}

    def _restore(self, state: dict[str, Any]) -> None:
        self._check_parameters()
        schema = Schema.restore(state["schema"], self.n_features_in_)
        calendar = calendar_of(schema, np.size(state["trees"].get("is_category")))
        n_features = len(calendar.sources) if calendar else schema.n_columns
        trees = TreeModel.restore(state["trees"], n_features, len(self.classes_))
        if trees.trees and trees.are_votes != self._has_votes:
            raise ValueError("The stored trees are of another kind of model.")
        check_choice("stop_reason", state["stop_reason"], STOP_REASONS)
        check_integer("seed", state["seed"], least=0)
        if not all(isinstance(record, dict) for record in state["history"]):
            raise ValueError("The stored history is not valid.")
        self._fitted = Fitted(trees, schema, calendar)
        self.__dict__.update({name: state[name.strip("_")] for name in _RECORDED})
        self.n_iter_ = len(trees.trees)

    def _capabilities(self) -> Capabilities:
        return Capabilities(cancellable=True, anytime=True)


def _remarks(model: TreesClassifier) -> Iterator[Warning]:
    if not model.n_iter_:
        cause = (
            "no round did better on the held-out rows"
            if len(model.classes_) > 1
            else "y has one class"
        )
        yield UserWarning(f"The model has no trees, so every row gets the same answer: {cause}.")
