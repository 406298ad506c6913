"""`compare`: check the arguments, make the plan, and run the trials that have no record yet."""

import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, closing
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier

from timedlearn._checks import check_flag, check_integer, check_number, check_seed
from timedlearn._output import StrPath
from timedlearn._runtime import progress as progress_bar
from timedlearn._runtime import thread_count
from timedlearn._task import check_scoring
from timedlearn.comparison import _inputs
from timedlearn.comparison._comparison import Comparison
from timedlearn.comparison._dispatch import workers_for
from timedlearn.comparison._fingerprint import describe
from timedlearn.comparison._records import Plan, Record
from timedlearn.comparison._results_file import ResultsFile
from timedlearn.comparison._study import Study
from timedlearn.learning import TimedLearner


def compare(
    estimators: Mapping[str, Any] | Iterable[Any] | str,
    X: Any,
    y: Any = None,
    *,
    time_limits: Iterable[float] | float = (1, 5),
    n_repeats: int = 100,
    scoring: str | Callable[..., float] = "f1_macro",
    random_state: Any = None,
    selections: Iterable[str] | str = "errors",
    growth: str | float = "double",
    initial_size: float = 2e-4,
    strict: bool = False,
    preprocessor: Any = "standard",
    max_test_size: int | None = None,
    results_file: StrPath | None = None,
    n_jobs: int | None = None,
    n_threads: int = 1,
    progress: bool = True,
) -> Comparison:
    """Find which classifier is best within each time limit.

    Each repeat halves the data at random. Every estimator then learns from one half, under each
    limit and from the same initial set, and is scored on the other (Saito et al., 2015). One
    that improves with time by itself, as `AutoClassifier` does, is given the limit and the whole
    half. Several data sets are ranked across, as by Demšar (2006).

    Parameters
    ----------
    estimators : dict or list
        Names and classifiers, or a list of classifiers. The name of a
        `timedlearn.classifiers.preset`, or "auto", may stand for a classifier.
    X : array, sparse matrix or frame of shape (n_samples, n_features), or dict
        A dict maps the names of data sets to pairs (X, y). X may be a list of texts, if the
        preprocessor or the estimators vectorise them, and is square if the estimators take a
        precomputed kernel or distance.
    y : array of shape (n_samples,), or None if X is a dict
    time_limits : sequence of float, default=(1, 5)
        Seconds to learn. Splitting, scaling and scoring are not counted.
    n_repeats : int, default=100
    scoring : str or callable, default="f1_macro"
        A scikit-learn scorer or its name; greater is better.
    random_state : int, RandomState or None, default=None
        Seeds the splits and the learners. With None, a resumed run takes the seed in its file.
    selections : str or sequence of {"errors", "random", "auto"}, default="errors"
        Each estimator runs with each of these, and all are ranked together.
    growth, initial_size, strict
        As in `TimedLearner`. The strict worker is warmed before the clock starts.
    preprocessor : "standard", transformer or None, default="standard"
        Fitted on each learning half. "standard" scales to mean 0 and deviation 1, and in a frame
        also fills gaps and one-hot encodes text. It leaves a precomputed matrix alone.
    max_test_size : int or None, default=None
        Score on at most this many rows of the test half, with the classes in proportion.
    results_file : path or None, default=None
        Add each trial to this file as it ends, and skip those that are in it already.
    n_jobs : int or None, default=None
        Trials at once, at most as many as have cores of their own; -1 is that many. None is one,
        or the setting of an enclosing `joblib.parallel_config`. A Dask cluster is used whole.
    n_threads : int, default=1
        Threads for each trial. It replaces the estimators' own `n_jobs`.
    progress : bool, default=True
        Write the expected duration and a progress bar to standard error.

    Returns
    -------
    Comparison

    Raises
    ------
    ValueError
        If `results_file` is damaged, is in use, or was begun with other data or settings.

    Examples
    --------
    >>> from sklearn.datasets import load_iris, load_wine
    >>> data = {"iris": load_iris(return_X_y=True), "wine": load_wine(return_X_y=True)}
    >>> result = compare(["opf", "knn"], data, time_limits=0.1, n_repeats=3, progress=False)
    >>> result.ranks().shape
    (2, 2)
    """
    named = _inputs.name_estimators(estimators, scoring)
    limits = _inputs.distinct_items("time_limits", time_limits)
    for limit in limits:
        check_number("Each of time_limits", limit, least=1e-9)
    chosen = _inputs.distinct_items("selections", selections)
    check_flag("strict", strict)
    learner = {"growth": growth, "initial_size": initial_size, "strict": bool(strict)}
    check_scoring(scoring)
    _check_learner(chosen, learner)
    check_integer("n_repeats", n_repeats)
    check_integer("n_threads", n_threads)
    check_integer("max_test_size", max_test_size, optional=True)
    thread_count(n_jobs)
    data = _inputs.name_data(X, y, preprocessor, named)

    with ExitStack() as stack:
        file = None if results_file is None else stack.enter_context(ResultsFile.open(results_file))
        plan = Plan(
            datasets={name: _inputs.describe_data(each) for name, each in data.items()},
            estimators=describe(named),
            anytime=[name for name, each in named.items() if _inputs.limit_parameter(each)],
            selections=sorted(chosen),
            time_limits=sorted(map(float, limits)),
            n_repeats=int(n_repeats),
            scoring=describe(scoring),
            random_state=_seed(random_state, file.plan if file else None),
            n_threads=int(n_threads),
            max_test_size=describe(max_test_size),
            preprocessor=describe(preprocessor),
            learner=describe(learner),
        )
        if file:
            plan = file.begin(plan)
        records = _run(Study(plan, data, named, scoring, learner), file, n_jobs, progress)
    _warn_of_failures(records)
    return Comparison(plan, records)


def _run(study: Study, file: ResultsFile | None, n_jobs: int | None, shown: bool) -> list[Record]:
    records = list(file.records) if file else []
    done = {record.trial for record in records}
    trials = [trial for trial in study.plan.trials() if trial not in done]
    if not trials:
        return records
    with workers_for(study, n_jobs) as workers:
        if shown:
            limits = [trial.time_limit for trial in trials]
            seconds = max(sum(limits) / workers.at_once, *limits)
            print(
                f"{len(trials)} trials to run{f' ({len(done)} done before)' if done else ''}, "
                f"{workers.at_once} at a time: up to {_duration(seconds)} of learning, "
                "plus scoring.",
                file=sys.stderr,
            )
        total = study.plan.n_trials
        with (
            progress_bar("Comparing", total, unit="trial", shown=shown, done=len(done)) as report,
            closing(workers.run(trials)) as outcomes,
        ):
            for record in outcomes:
                if file:
                    file.append(record)
                records.append(record)
                report(len(records))
    return records


def _duration(seconds: float) -> str:
    if seconds < 99:
        return f"{seconds:.2g} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def _warn_of_failures(records: list[Record]) -> None:
    failed = [record for record in records if record.status == "failed"]
    for name, count in Counter(record.estimator for record in failed).items():
        cause = next(record.message for record in failed if record.estimator == name)
        warnings.warn(f"{count} trials of {name} failed and rank last: {cause}", stacklevel=3)


def _check_learner(selections: list[Any], settings: dict[str, Any]) -> None:
    """Let the learner refuse its settings now, rather than in every trial."""
    for selection in selections:
        trial = TimedLearner(DummyClassifier(), time_limit=None, max_iter=1, random_state=0)
        trial.set_params(selection=selection, **settings | {"strict": False})
        trial.fit(np.eye(4), [0, 1, 0, 1])


def _seed(random_state: Any, earlier: Plan | None) -> int:
    if random_state is None and earlier is not None:
        return earlier.random_state
    return check_seed("random_state", random_state) % 2**32
