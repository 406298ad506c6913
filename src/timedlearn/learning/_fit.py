"""One call of `TimedLearner.fit`: check the input, run the loop, publish models, report the end.

The learner changes only when a model is published, and then in one assignment, so a refused input
leaves an earlier fit whole and Ctrl-C never finds it half updated.
"""

import contextlib
import copy
import math
import warnings
from collections.abc import Callable
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.dummy import DummyClassifier
from sklearn.metrics import get_scorer, get_scorer_names

from timedlearn._engine import validation
from timedlearn._engine.deadline import Cancelled, DeadlineWarning, Timer, checkpoint
from timedlearn._engine.progress import progress
from timedlearn.learning import _faults, _trainer
from timedlearn.learning._auto import learn_best
from timedlearn.learning._loop import first_model, learn
from timedlearn.learning._pool import RandomOrder
from timedlearn.learning._remote import RemoteTrainer, WorkerFailed
from timedlearn.learning._run import Run, Stop, reserve
from timedlearn.learning._table import Table
from timedlearn.learning._trainer import LocalTrainer, Model

if TYPE_CHECKING:
    from timedlearn.learning._learner import TimedLearner

STOP_REASONS = (
    "converged",
    "time_limit",
    "iteration_time_limit",
    "max_iter",
    "callback",
    "interrupted",
    "error",
)

#: The search for NaN may use half of the time limit, or this many seconds if that is more.
_LEAST_SEARCH_SECONDS = 0.02


class Fit:
    """The state of one call. The clock starts when it is made."""

    def __init__(self, learner: "TimedLearner") -> None:
        self.deadline = Timer(None)
        _check_parameters(learner)
        self.learner, self.limit = learner, learner.time_limit or math.inf
        self.deadline.end = self.deadline.start + self.limit - reserve(self.limit)
        self.seed = validation.check_seed("random_state", learner.random_state)
        self.estimator = learner._template()
        if learner.random_state is not None and not _trainer.is_native(self.estimator):
            self.estimator = _seeded(self.estimator, self.seed)
        self.history: list[dict[str, Any]] = []
        self.published, self.longest_iteration = False, 0.0
        self.refusal: Exception | None = None  # the first that other rows were tried for
        self.complaints: list[tuple[str, type[Warning]]] = []

    def run(self, X: Any, y: Any) -> None:
        learner = self.learner
        self._read(X, y)
        total = self.limit if self.limit < math.inf else learner.max_iter
        unit = "s" if self.limit < math.inf else "it"
        reason = "error"
        try:
            with progress("Learning", total, unit=unit, shown=learner.verbose > 0) as self.report:
                reason = self._learn_strictly() if learner.strict else self._learn_here()
        except (KeyboardInterrupt, Cancelled):
            reason = "interrupted"
            raise
        except ValueError as error:
            _faults.explain(error, self.estimator, self.table.X)
            raise
        finally:
            if self.published:
                elapsed = self.deadline.elapsed()
                learner.stop_reason_, learner.elapsed_ = reason, elapsed
                learner.overrun_ = max(0.0, elapsed - self.limit)
        if self.refusal is not None and reason != "error":
            cause = "" if learner.strict else f"raised {type(self.refusal).__name__}: "
            self._complain(
                "Only random rows were tried after the estimator refused a sample and "
                f"{cause}{self.refusal}",
                UserWarning,
            )
        self._complain_if_late()
        for message, category in self.complaints:
            warnings.warn(message, category, stacklevel=3)

    def _read(self, X: Any, y: Any) -> None:
        estimator, header = self.estimator, BaseEstimator()
        pairwise = _trainer.is_pairwise(estimator)
        numeric = pairwise or _trainer.is_native(estimator)
        X, dtype = validation.check_table(header, X, numeric=numeric)
        classes, codes = validation.check_labels(y, X.shape[0])
        self.table = Table(X, classes, codes, dtype)
        self.order = RandomOrder(len(codes), np.random.default_rng(self.seed))
        self.header = {**vars(header), "classes_": classes, "_pairwise": pairwise}
        self.probe = self.order.read(0, 2)
        if not _trainer.allows_nan(estimator):
            search = max(self.limit / 2, _LEAST_SEARCH_SECONDS)
            flaw = validation.find_non_finite(X, lambda: self.deadline.elapsed() > search)
            if flaw and not _trainer.is_composite(estimator):
                raise ValueError(flaw[1])
            if flaw:  # a pipeline may impute or drop it: let the first model show
                self.probe = np.append(self.probe, flaw[0])
        if pairwise and X.shape != (len(codes),) * 2:
            raise ValueError(f"A precomputed X must be a square matrix, got shape {X.shape}.")

    def _learn_here(self) -> str:
        return self._learn(LocalTrainer(self.estimator, self.table, self._scorer()))

    def _learn_strictly(self) -> str:
        with RemoteTrainer(self.estimator, self.table, self._scorer(), self.order) as trainer:
            classes, counts = self.table.classes, np.bincount(self.table.codes)
            majority = DummyClassifier().fit(classes[:, None], classes, sample_weight=counts)
            self._assign(majority, np.empty(0, np.intp))
            try:
                with self.deadline.enforced():
                    trainer.connect()
                reason = self._learn(trainer)
            except Cancelled:
                checkpoint()  # a deadline around `fit` is not ours to absorb
                reason = "time_limit" if self.deadline.expired() else "iteration_time_limit"
            except WorkerFailed as failure:
                _faults.explain(failure, self.estimator, self.table.X)
                reason = "error"
                self._complain(f"The worker process {failure}", UserWarning)
            if trainer.ended:
                self._complain(
                    f"The worker process was ended at its time limit, after {trainer.ended}"
                )
            elif not self.history and reason != "error":
                self._complain(
                    "The time limit came before the worker process had fitted a model "
                    "(warm_up() starts it beforehand)"
                )
        return reason

    def _learn(self, trainer: _trainer.Trainer) -> str:
        learner, size = self.learner, self.table.size
        run = Run(
            self.table,
            trainer,
            self.order,
            self.deadline,
            iteration_limit=learner.iteration_time_limit,
            max_iter=learner.max_iter,
            increment=None if learner.growth == "double" else _count(learner.growth, size),
            incremental=_trainer.is_incremental(self.estimator),
            cancellable=_trainer.is_native(self.estimator) and not learner.strict,
            publish=self._publish,
            tolerate=self._tolerate,
            history=self.history,
        )
        with run.step_deadline().enforced() if learner.strict else contextlib.nullcontext():
            model, fit_time = first_model(run, _count(learner.initial_size, size), self.probe)
        try:
            if learner.selection == "auto":
                return learn_best(run, model, fit_time)
            return learn(run, model, fit_time, learner.selection)
        except Stop as stop:
            return str(stop)
        finally:
            self.longest_iteration = run.longest_iteration

    def _scorer(self) -> Callable[..., float] | None:
        return get_scorer(self.learner.scoring) if self.learner.selection == "auto" else None

    def _publish(self, model: Model) -> bool:
        learner, estimator = self.learner, model.estimator
        is_plain = _trainer.is_native(estimator) and not self.header["_pairwise"]
        if is_plain and "feature_names_in_" in self.header:
            estimator = copy.copy(estimator)  # it was given arrays, but will be given frames
            estimator.feature_names_in_ = self.header["feature_names_in_"]
        self._assign(estimator, model.support)
        done = learner.elapsed_ if self.limit < math.inf else len(self.history)
        self.report(done, rows=len(model.support))
        answer = learner.callback(estimator) if learner.callback is not None else None
        return isinstance(answer, bool | np.bool_) and bool(answer)  # not what a `dump` returns

    def _tolerate(self, error: Exception) -> bool:
        if not _faults.is_curable(error, self.estimator):
            return False
        self.refusal = self.refusal or error
        return True

    def _assign(self, estimator: Any, support: Any) -> None:
        stale = ("n_features_in_", "feature_names_in_")
        self.learner.__dict__ = {
            **{name: value for name, value in vars(self.learner).items() if name not in stale},
            **self.header,
            "estimator_": estimator,
            "support_": support,
            "history_": self.history,
            "stop_reason_": "interrupted",  # true of a copy that is saved in mid-run
            "elapsed_": self.deadline.elapsed(),
            "overrun_": 0.0,
        }
        self.published = True

    def _complain(self, cause: str, category: type[Warning] = DeadlineWarning) -> None:
        rows = len(self.learner.support_)
        kept = f"the model from {rows:,} rows" if rows else "a majority-class model"
        self.complaints.append((f"{cause.rstrip('.')}. Keeping {kept}.", category))

    def _complain_if_late(self) -> None:
        learner = self.learner
        if learner.overrun_:
            cause = "; checking the input and the first model cannot be cut short"
            if len(self.history) > 1:
                is_deaf = not (learner.strict or _trainer.is_native(self.estimator))
                cause = "; strict=True can end a fit that runs late" if is_deaf else ""
            message = f"fit took {learner.elapsed_:.4g} s, over the time limit of {self.limit:g} s"
            self.complaints.append((f"{message}{cause}.", DeadlineWarning))
        if self.longest_iteration > (learner.iteration_time_limit or math.inf):
            message = (
                f"An iteration took {self.longest_iteration:.4g} s, over the iteration time limit "
                f"of {learner.iteration_time_limit:g} s."
            )
            self.complaints.append((message, DeadlineWarning))


def warm_up(estimator: Any) -> None:
    """Leave an idle worker that has imported what the estimator needs."""
    table = Table(np.zeros((1, 1)), np.zeros(1), np.zeros(1, np.int32))
    with RemoteTrainer(estimator, table, None, RandomOrder(1, np.random.default_rng())) as trainer:
        try:
            trainer.connect()
        except WorkerFailed as failure:
            raise RuntimeError(f"The worker process {failure}") from None


def _check_parameters(learner: "TimedLearner") -> None:
    estimator = learner._template()
    if not validation.is_classifier(estimator):
        raise ValueError(f"estimator must be a classifier instance or None; got {estimator!r}.")
    validation.check_seconds("time_limit", learner.time_limit)
    validation.check_seconds("iteration_time_limit", learner.iteration_time_limit)
    validation.check_integer("max_iter", learner.max_iter, optional=True)
    validation.check_choice("selection", learner.selection, ("errors", "random", "auto"))
    validation.check_size("initial_size", learner.initial_size)
    validation.check_size("growth", learner.growth, word="double")
    validation.check_flag("strict", learner.strict)
    validation.check_verbose(learner.verbose)
    if learner.callback is not None and not callable(learner.callback):
        raise ValueError(f"callback must be callable or None; got {learner.callback!r}.")
    scoring = learner.scoring
    if not (callable(scoring) or (isinstance(scoring, str) and scoring in get_scorer_names())):
        raise ValueError(
            "scoring must be a callable or a name from sklearn.metrics.get_scorer_names(); "
            f"got {scoring!r}."
        )


def _count(size: Any, total: int) -> int:
    return int(size) if isinstance(size, Integral) else max(1, round(size * total))


def _seeded(estimator: Any, seed: int) -> Any:
    parameters = estimator.get_params() if hasattr(estimator, "get_params") else {}
    unset = [
        name
        for name, value in parameters.items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    return clone(estimator).set_params(**dict.fromkeys(unset, seed % 2**31)) if unset else estimator
