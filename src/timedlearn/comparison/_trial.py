"""One trial of the protocol: learn from a repeat's half against the clock, and score.

An anytime estimator is given the limit and the whole half. Any other runs in a `TimedLearner`.
Only `fit` counts against the limit.
"""

import math
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone

from timedlearn._runtime import Deadline, DeadlineWarning, now, seeded
from timedlearn._task import score_model
from timedlearn.comparison._inputs import limit_parameter
from timedlearn.comparison._machine import describe_machine, limited_threads, seconds_waited
from timedlearn.comparison._projection import project
from timedlearn.comparison._records import ALL_ROWS, TIMED_ROWS, Record, Trial, pack_rows
from timedlearn.comparison._study import Halves, Study, halves_for, take_rows
from timedlearn.learning import TimedLearner

#: A trial is late if it overshoots by more than both of these: the bounds that the learner keeps.
LATE_SECONDS = 0.05
LATE_SHARE = 0.1

#: Threads of one process share the interpreter and the thread limits, so they take turns.
_one_at_a_time = threading.RLock()


def run_trial(study: Study, trial: Trial) -> Record:
    """Run one trial. Whatever the user's objects raise is recorded, not raised.

    The exception is a preprocessor that fails on the first split, which is likely a mistake.
    """
    record = Record(*trial, machine=describe_machine())
    notes, blamed = [], "The preprocessor raised "
    with (
        _one_at_a_time,
        limited_threads(study.plan.n_threads),
        config_context(**study.sklearn_config),
        _kept_warnings(study) as caught,
    ):
        try:
            halves = halves_for(study, trial)
            blamed = ""
            with _kept_warnings(study):  # the baseline's are not the trial's
                record.baseline = halves.baseline
            _learn_and_score(study, halves, record)
        except Exception as error:
            if blamed and trial.repeat == 0:
                whose = f" of {trial.dataset}" * bool(trial.dataset)
                given = f"preprocessor={study.data[trial.dataset].preprocessor!r}"
                error.add_note(f"This came from {given}, on the first split{whose}.")
                raise
            notes.append(f"{blamed}{type(error).__name__}: {error}")
    notes += [f"{note.category.__name__}: {note.message}" for note in caught]
    record.message = " ".join("; ".join(dict.fromkeys(notes)).split())[:1000]
    return record


@contextmanager
def _kept_warnings(study: Study) -> Iterator[list[warnings.WarningMessage]]:
    """Collect warnings, except on a side thread of the caller's: filters are the process's."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main and os.getpid() == study.caller_process:
        yield []
        return
    with warnings.catch_warnings(record=True, action="default") as caught:
        warnings.simplefilter("ignore", DeadlineWarning)  # the status tells
        warnings.filterwarnings("ignore", ".*n_jobs", FutureWarning)  # we set it, not the user
        yield caught


def _learn_and_score(study: Study, halves: Halves, record: Record) -> None:
    model = _learn(study, halves, record)
    support = np.arange(len(halves.y)) if record.selection == ALL_ROWS else model.support_
    learner = model[-1] if hasattr(model, "named_steps") else model
    record.n_train, record.n_iter = len(support), len(getattr(learner, "history_", ()))
    record.stop_reason = getattr(learner, "stop_reason_", None) or ""
    if record.stop_reason == "error":
        return
    score = score_model(study.scoring, model, deepcopy(halves.X_test), halves.y_test.copy())
    if not math.isfinite(score):
        raise ValueError(f"The score is {score}.")

    queries = take_rows(halves.X_test, np.arange(min(TIMED_ROWS, len(halves.y_test))))
    start = now()
    model.predict(queries)
    record.predict_time = now() - start

    record.support = pack_rows(halves.rows[support], study.plan.datasets[record.dataset].n_rows)
    if record.repeat == 0:
        record.points = project(halves.X, halves.codes, support)
    overshoot = (record.elapsed or 0) - record.time_limit
    is_late = overshoot > max(LATE_SECONDS, LATE_SHARE * record.time_limit)
    record.status, record.score = "late" if is_late else "ok", score


def _learn(study: Study, halves: Halves, record: Record) -> Any:
    """Return the fitted model, and record how long that took."""
    model = _with_threads(study.estimators[record.estimator], study.plan.n_threads)
    scope: Any = nullcontext()
    if record.selection == ALL_ROWS:
        model = seeded(model, halves.seed).set_params(**{limit_parameter(model): record.time_limit})
        scope = Deadline(record.time_limit)  # it counts a pipeline's earlier steps too
    else:
        model = TimedLearner(
            model,
            time_limit=record.time_limit,
            selection=record.selection,
            scoring=study.scoring,
            random_state=halves.seed,
            **study.learner,
        ).warm_up()
    # Copies, because an estimator may work in place (copy=False) and the halves serve others.
    X, y = deepcopy(halves.X), halves.y.copy()
    waited_before, start = seconds_waited(), now()
    try:
        with scope:
            model.fit(X, y)
    finally:
        record.elapsed = now() - start
    if waited_before is not None and (waited := seconds_waited()) is not None:
        record.waited = waited - waited_before
    return model


def _with_threads(estimator: Any, n_threads: int) -> Any:
    """Hand the threads to the outermost `n_jobs` on each path, so that nesting multiplies none."""
    estimator = clone(estimator, safe=False)
    owners = [
        name.removesuffix("n_jobs")
        for name in getattr(estimator, "get_params", dict)()
        if name.rpartition("__")[2] == "n_jobs"
    ]
    for owner in owners:
        nested = any(owner != other and owner.startswith(other) for other in owners)
        estimator.set_params(**{f"{owner}n_jobs": 1 if nested else n_threads})
    return estimator
