"""One call of `TimedLearner.fit`: build the loop from the parameters, and say what went wrong."""

from contextlib import ExitStack
from numbers import Integral
from typing import Any

import numpy as np

from timedlearn._checks import check_run_parameters, check_seed
from timedlearn._runtime import (
    Capabilities,
    DeadlineWarning,
    Learner,
    Timer,
    capabilities_of,
    drive,
    reserve,
    seeded,
    warm_start,
)
from timedlearn.learning import _faults, _intake
from timedlearn.learning._loop import Loop
from timedlearn.learning._plan import Plan
from timedlearn.learning._pool import RandomOrder
from timedlearn.learning._rows import Rows
from timedlearn.learning._trainer import LocalTrainer, Trainer
from timedlearn.learning._worker.remote import RemoteTrainer, WorkerFailed
from timedlearn.learning._worker.strict import StrictLoop


def fit(learner: Any, estimator: Any, X: Any, y: Any, sample_weight: Any) -> None:
    """Fit `learner`, whose estimator is given, since None stands for the default."""
    _intake.check_parameters(learner, estimator)
    check_run_parameters(learner)
    can_be_ended = learner.strict or capabilities_of(estimator).always_cancellable
    with ExitStack() as workers:
        call = _Call(estimator, (X, y, sample_weight), workers)
        try:
            drive(
                learner,
                call.start,
                max_steps=learner.max_iter,
                shown=("rows",),
                for_callback=lambda fitted: fitted.estimator_,
                remarks=call.remarks,
                advice="" if can_be_ended else "strict=True can end a fit that runs late",
            )
        except ValueError as error:
            if call.loop is not None and not learner.strict:
                has_model = call.loop.has_model
                _faults.explain(error, estimator, call.loop.plan.rows, has_model=has_model)
            raise


def warm_up(estimator: Any) -> None:
    """Leave an idle worker that has imported what the estimator needs."""
    rows = Rows(np.zeros((1, 1)), np.zeros(1), np.zeros(1, np.int32))
    with RemoteTrainer(estimator, rows, None, RandomOrder(1, np.random.default_rng())) as trainer:
        try:
            trainer.connect()
        except WorkerFailed as failure:
            raise RuntimeError(f"The worker process {failure}") from None


class _Call:
    """Makes the learner for the driver, and keeps it for the remarks at the end."""

    def __init__(self, estimator: Any, data: tuple[Any, Any, Any], workers: ExitStack) -> None:
        self._estimator, self._data, self._workers = estimator, data, workers
        self.loop: Loop | None = None
        self._strict: StrictLoop | None = None
        self._remote: RemoteTrainer | None = None

    def start(self, draft: Any, timer: Timer) -> Learner:
        seed = check_seed("random_state", draft.random_state)
        estimator = self._estimator if draft.random_state is None else seeded(self._estimator, seed)
        rows = _intake.read(draft, estimator, *self._data)
        is_resumed = warm_start.continues(draft, rows.X, rows.codes, rows.weights)
        is_resumed = is_resumed and len(draft.support_) > 0
        order = RandomOrder(rows.size, np.random.default_rng(seed))
        probe = np.append(order.read(0, 2), _intake.rows_with_gaps(rows, estimator, timer))
        capabilities = capabilities_of(estimator)
        names = _column_names(draft) if capabilities.numeric and not draft._pairwise else {}
        if draft.strict:  # ending a step costs a worker, and the worker knows no deadline
            capabilities = Capabilities(
                has_foreign_parts=True, incremental=capabilities.incremental
            )
        iteration_limit = draft.iteration_time_limit or np.inf
        plan = Plan(
            estimator,
            capabilities,
            rows,
            order,
            self._trainer(draft, estimator, rows, order),
            timer,
            iteration_seconds=iteration_limit - reserve(iteration_limit),
            increment=None if draft.growth == "double" else _count(draft.growth, rows.size),
            has_max_iter=draft.max_iter is not None,
            is_strict=draft.strict,
        )
        loop = Loop(plan, draft.selection, _count(draft.initial_size, rows.size), probe, names)
        if is_resumed:
            _check_unchanged(estimator, draft.estimator_)
            loop.resume(draft.estimator_, draft.support_, draft.history_)
        self.loop = loop
        if self._remote is not None:
            self._strict = StrictLoop(loop, self._remote, is_resumed=is_resumed)
        return self._strict or loop

    def remarks(self, fitted: Any) -> list[Warning]:
        """Warn of each reason why the model has fewer rows, or other rows, than was asked for."""
        assert self.loop is not None
        causes: list[tuple[type[Warning], str]] = []
        if self._strict is not None and self._strict.failure is not None:
            causes.append((UserWarning, f"The worker process {self._strict.failure}"))
        elif (refusal := self.loop.refusal()) is not None:
            raised = "" if fitted.strict else f"raised {type(refusal).__name__}: "
            tried = "Only random rows were tried after the estimator refused a sample"
            causes.append((UserWarning, f"{tried} and {raised}{refusal}"))
        if self._remote is not None and self._remote.ended:
            ended = f"The worker process was ended at its time limit, after {self._remote.ended}"
            causes.append((DeadlineWarning, ended))
        elif not len(fitted.support_) and fitted.stop_reason_ != "error":
            late = "The time limit came before the worker process had fitted a model"
            causes.append((DeadlineWarning, f"{late} (warm_up() starts it beforehand)"))
        size = len(fitted.support_)
        kept = f"the model from {size:,} rows" if size else "a majority-class model"
        return [kind(f"{cause.rstrip('.')}. Keeping {kept}.") for kind, cause in causes]

    def _trainer(self, draft: Any, estimator: Any, rows: Rows, order: RandomOrder) -> Trainer:
        scoring = draft.scoring if draft.selection == "auto" else None
        if not draft.strict:
            return LocalTrainer(estimator, rows, scoring)
        self._remote = self._workers.enter_context(RemoteTrainer(estimator, rows, scoring, order))
        return self._remote


def _column_names(draft: Any) -> dict[str, Any]:
    names = ("feature_names_in_", "_column_names")
    return {name: value for name, value in vars(draft).items() if name in names}


def _check_unchanged(estimator: Any, earlier: Any) -> None:
    """Refuse to add rows to a model of other parameters, as an incremental estimator would."""
    if capabilities_of(estimator).incremental and repr(estimator) != repr(earlier):
        raise ValueError(
            f"warm_start=True goes on from {earlier!r}, but the estimator is now {estimator!r}. "
            "Set warm_start=False to start afresh."
        )


def _count(size: Any, total: int) -> int:
    return int(size) if isinstance(size, Integral) else max(1, round(size * total))
