"""How closely `TimedLearner` keeps its limits, beside FLAML.

Each limit of each row is run for about TIMEDLEARN_BENCH_SECONDS (default 10), at least three
times. Runs take the paper's four data sets in turn, each with a new seed.
"""

import os
import signal
import threading
import time

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.svm import SVC

from bench.support import PAPER_SETS, best_time, halves
from timedlearn import Deadline, TimedLearner
from timedlearn._checks import check_labels
from timedlearn.classifiers._presets import PAPER_PRESETS as PRESETS
from timedlearn.classifiers._presets import preset

pytestmark = pytest.mark.filterwarnings("ignore::timedlearn.learning.DeadlineWarning")

SECONDS = float(os.environ.get("TIMEDLEARN_BENCH_SECONDS", 10))
ESTIMATORS = {
    **{name: preset(name) for name in PRESETS},
    "forest": RandomForestClassifier(),
    "boosting": HistGradientBoostingClassifier(),
}
OVERSHOOT_LIMITS = (0.5, 2.0)


def runs(limit):
    """Yield a seed and data for each run at `limit`."""
    for seed in range(max(3, round(SECONDS / limit))):
        yield seed, *halves(PAPER_SETS[-1 - seed % len(PAPER_SETS)])[:2]


def timed_fit(learner, X, y):
    start = time.perf_counter()
    learner.fit(X, y)
    return time.perf_counter() - start


def once(benchmark, work):
    return benchmark.pedantic(work, rounds=1)


def record_returns(record, data, limit, results):
    late = np.array([seconds - limit for seconds, _ in results])
    used = [seconds / limit for seconds, reason in results if reason != "converged"]
    record(
        "Return from fit with OPF (floor: 99% on time, 80% of the limit used)",
        data=data,
        limit=limit,
        runs=len(late),
        on_time=int((late <= max(0.01, 0.02 * limit)).sum()),
        worst_ms=1000 * late.max(),
        least_used=min(used, default="converged"),
    )


@pytest.mark.parametrize("limit", [0.05, 0.2, 1.0, 5.0])
def test_return_time(benchmark, record, limit):
    def work():
        for seed, X, y in runs(limit):
            learner = TimedLearner(time_limit=limit, random_state=seed)
            yield timed_fit(learner, X, y), learner.stop_reason_
            assert set(learner.estimator_.classes_) == set(np.unique(y[:100_000]))

    record_returns(record, "four sets", limit, once(benchmark, lambda: list(work())))


@pytest.mark.parametrize("name", ["cod-rna", "ijcnn1"])
def test_return_time_in_the_last_scans(benchmark, record, name):
    """Limits that fall shortly before convergence, when scans are long and find almost nothing."""
    X, y = halves(name)[:2]
    learner = TimedLearner(time_limit=None, random_state=0).fit(X, y)
    assert learner.stop_reason_ == "converged"
    limits = learner.elapsed_ * np.linspace(0.7, 1.0, max(3, round(SECONDS)))
    seconds = once(
        benchmark, lambda: [timed_fit(learner.set_params(time_limit=t), X, y) for t in limits]
    )
    late = seconds - limits
    record(
        "Return from fit with OPF, near convergence",
        data=name,
        runs=len(late),
        on_time=int((late <= np.maximum(0.01, 0.02 * limits)).sum()),
        worst_ms=1000 * late.max(),
    )


@pytest.mark.parametrize("data", ["float64, text labels", "DataFrame, text Series"])
def test_return_time_with_costly_input(benchmark, record, data, limit=0.05):
    X, y = halves("covertype")[:2]
    X, y = X.astype(np.float64), np.char.add("cover type number ", y.astype(str))
    if data.startswith("DataFrame"):
        X, y = pd.DataFrame(X).add_prefix("x"), pd.Series(y)

    def work():
        for seed in range(round(SECONDS / limit / 2)):
            learner = TimedLearner(time_limit=limit, random_state=seed)
            yield timed_fit(learner, X, y), learner.stop_reason_
            assert len(learner.classes_) == 7

    record_returns(record, f"Covertype, {data}", limit, once(benchmark, lambda: list(work())))


@pytest.mark.parametrize("limit", [0.05, 0.2])
def test_iteration_time(benchmark, record, limit):
    def work():
        gaps = []
        for seed, X, y in runs(2.5):
            stamps = [time.perf_counter()]
            learner = TimedLearner(
                time_limit=2.5,
                iteration_time_limit=limit,
                callback=lambda _, stamps=stamps: stamps.append(time.perf_counter()),
                random_state=seed,
            ).fit(X, y)
            assert len(stamps) == learner.n_iter_ + 1
            gaps.extend(np.diff(stamps))
        return np.array(gaps)

    late = once(benchmark, work) - limit
    record(
        "Iterations of OPF (floor: 99% on time)",
        limit=limit,
        iterations=len(late),
        on_time=int((late <= max(0.01, 0.02 * limit)).sum()),
        worst_ms=1000 * late.max(),
    )


@pytest.mark.parametrize("strict", [False, True])
def test_ctrl_c(benchmark, record, strict):
    X, y = halves("covertype")[:2]

    def answer(delay):
        def press():
            pressed.append(time.perf_counter())
            os.kill(os.getpid(), signal.SIGINT)

        pressed, learner = [], TimedLearner(time_limit=None, strict=strict).warm_up()
        threading.Timer(delay, press).start()
        with pytest.raises(KeyboardInterrupt):
            learner.fit(X, y)
        seconds = time.perf_counter() - pressed[0]
        assert learner.score(X[:1000], y[:1000]) > 0.5
        return seconds

    answers = once(benchmark, lambda: [answer(delay) for delay in np.linspace(0.2, 1.2, 8)])
    record("Ctrl-C (floor: 100 ms)", strict=strict, runs=len(answers), worst_ms=1000 * max(answers))


def test_cancel(benchmark, record):
    X, y = halves("covertype")[:2]

    def answer(delay):
        def press():
            pressed.append(time.perf_counter())
            deadline.cancel()

        pressed, learner = [], TimedLearner(time_limit=None)
        with Deadline() as deadline:
            threading.Timer(delay, press).start()
            learner.fit(X, y)
        assert learner.stop_reason_ == "cancelled"
        return time.perf_counter() - pressed[0]

    answers = once(benchmark, lambda: [answer(delay) for delay in np.linspace(0.05, 0.8, 16)])
    record("Cancel (floor: 20 ms)", runs=len(answers), worst_ms=1000 * max(answers))


@pytest.fixture(scope="module")
def million():
    X = np.random.default_rng(0).standard_normal((1_000_000, 20))
    return X, (X[:, 0] + X[:, 1] * X[:, 2] > 0).astype(int)


@pytest.mark.parametrize("limit", [0.1, 0.5])
def test_beside_a_busy_thread(benchmark, record, million, limit):
    def fits():
        learners = [TimedLearner(time_limit=limit, random_state=s) for s in range(int(2 / limit))]
        return np.array([(timed_fit(each, *million), len(each.support_)) for each in learners]).T

    def spin():
        while not stop:
            pass

    (_, undisturbed), stop = fits(), False
    threading.Thread(target=spin).start()
    try:
        seconds, rows = once(benchmark, fits)
    finally:
        stop = True
    record(
        "Beside a busy Python thread (floor: on time, with a quarter of the rows)",
        limit=limit,
        runs=len(rows),
        on_time=int((seconds <= limit + max(0.01, 0.02 * limit)).sum()),
        worst_ms=1000 * (seconds.max() - limit),
        rows=int(np.median(rows)),
        undisturbed=int(np.median(undisturbed)),
    )


def test_work_that_cannot_be_cut_short(benchmark, record, million, limit=0.05):
    X, y = million
    wide = np.random.default_rng(0).standard_normal((10_000, 5000))
    cases = {
        "a million integer labels": (X, y),
        "a million text labels, each its own object": (
            X,
            np.char.add("class ", y.astype("U1")).astype(object),
        ),
        "10,000 x 5,000, 1,000 classes": (wide, np.arange(10_000) % 1000),
    }
    benchmark.pedantic(check_labels, (y, len(y)), rounds=1)
    for name, (rows, labels) in cases.items():
        learners = [TimedLearner(time_limit=limit) for _ in range(5)]
        seconds = [timed_fit(learner, rows, labels) for learner in learners]
        record(
            "What cannot be cut short, under a limit of 50 ms",
            data=name,
            labels_ms=1000 * best_time(lambda labels=labels: check_labels(labels, len(labels))),
            first_model_ms=1000 * np.median([each.history_[0]["fit_time"] for each in learners]),
            worst_fit_ms=1000 * max(seconds),
        )


def record_overshoot(record, name, mode, results):
    limits, seconds = np.transpose(results)
    over = 100 * (seconds / limits - 1)
    allowed = np.maximum(0.05, 0.05 * limits) if mode == "strict" else 0.1 * limits
    record(
        "Overshoot, % of the limit (floors: strict, all in max(50 ms, 5%); default, 95% in 10%)",
        estimator=name,
        mode=mode,
        runs=len(over),
        median=np.median(over),
        p99=np.percentile(over, 99),
        worst=over.max(),
        within=int((seconds - limits <= allowed).sum()),
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("mode", ["default", "strict"])
def test_overshoot(benchmark, record, mode, name):
    modelless = []

    def work():
        for limit in OVERSHOOT_LIMITS:
            for seed, X, y in runs(limit):
                learner = TimedLearner(
                    ESTIMATORS[name],
                    time_limit=limit,
                    selection=("errors", "random", "auto")[seed % 3],
                    strict=mode == "strict",
                    random_state=seed,
                )
                yield limit, timed_fit(learner.warm_up(), X, y)
                assert learner.stop_reason_ in ("time_limit", "converged")
                modelless.append(not len(learner.support_))

    record_overshoot(record, name, mode, once(benchmark, lambda: list(work())))
    record(
        "Runs that ended with the majority class", estimator=name, mode=mode, runs=sum(modelless)
    )


def test_overshoot_of_flaml(benchmark, record):
    flaml, fitted = pytest.importorskip("flaml"), []

    def work():
        for limit in OVERSHOOT_LIMITS:
            for seed, name in enumerate(PAPER_SETS):
                X, y = halves(name)[:2]
                model, start = flaml.AutoML(), time.perf_counter()
                model.fit(X, y, task="classification", time_budget=limit, seed=seed, verbose=0)
                yield limit, time.perf_counter() - start
                fitted.append(model.model is not None)

    results = once(benchmark, lambda: list(work()))
    assert any(fitted)
    record_overshoot(record, f"FLAML (a model in {sum(fitted)} runs)", "default", results)


def test_strict_ends_libsvm(benchmark, record, limit=1.0):
    """A first sample of 50,000 noisy rows, which would take LIBSVM minutes."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(50_000, 50)), rng.integers(2, size=50_000)
    learner = TimedLearner(SVC(), time_limit=limit, initial_size=1.0, strict=True).warm_up()
    seconds = once(benchmark, lambda: [timed_fit(learner, X, y) for _ in range(5)])
    assert len(learner.predict(X)) == len(y)
    record_overshoot(record, "SVC, all of 50,000 rows", "strict", [(limit, s) for s in seconds])
