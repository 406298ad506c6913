"""Boosted and random trees beside LightGBM, XGBoost, CatBoost and ExtraTrees, on two threads.

Each rival is timed from the raw table, so its binning counts, as ours does.
"""

import subprocess
import sys
import time

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import balanced_accuracy_score, f1_score

from bench.support import best_time
from bench.tables import TWELVE, lightgbm_settings, lightgbm_with_timer, load, load_marked
from timedlearn import BoostedTreesClassifier, RandomTreesClassifier

lightgbm = pytest.importorskip("lightgbm")

each_table = pytest.mark.parametrize("name", TWELVE)
pytestmark = pytest.mark.filterwarnings("ignore::timedlearn.learning.DeadlineWarning")

MORE = ("bank-churn", "employee", "grid", "har", "magic", "mammography", "shuttle", "spambase")
MORE += ("splice", "texture", "weather", "polish_companies_bankruptcy")

RIVAL_SECONDS = 8  # after which XGBoost and CatBoost are stopped


def loss(y, probabilities):
    if probabilities.ndim == 1:
        probabilities = np.column_stack([1 - probabilities, probabilities])
    return float(-np.log(np.maximum(probabilities[np.arange(len(y)), y], 1e-15)).mean())


def numbered(name):
    """Load a table with its classes numbered from 0."""
    X, y, X_test, y_test = (load_marked if "polish" in name else load)(name)
    classes, y = np.unique(y, return_inverse=True)
    return X, y, X_test, np.searchsorted(classes, y_test)


def as_codes(X):
    """Replace a frame's categories by their codes, and gaps by -1."""
    if isinstance(X, np.ndarray):
        return X
    return X.apply(lambda cells: cells.cat.codes if hasattr(cells, "cat") else cells.fillna(-1))


def boosted(**settings):
    return BoostedTreesClassifier(n_jobs=2, random_state=0, **settings)


def fewest_rounds(loss_after, most, goal):
    """Find by halving the first round whose loss is at most `goal`; None if the last is above."""
    if loss_after(most) > goal:
        return None
    too_few = 0
    while most - too_few > 1:
        middle = (too_few + most) // 2
        too_few, most = (too_few, middle) if loss_after(middle) <= goal else (middle, most)
    return most


def lightgbm_in_100_rounds(X, y, X_test, y_test):
    """Return its booster, the goal of 1% above its loss, and its own seconds to reach that."""
    ends, start = [], time.perf_counter()
    booster = lightgbm.train(
        lightgbm_settings(y.max() + 1),
        lightgbm.Dataset(X, y),
        callbacks=[lambda _: ends.append(time.perf_counter() - start)],
    )

    def loss_after(rounds):
        return loss(y_test, booster.predict(X_test, num_iteration=rounds, num_threads=2))

    goal = 1.01 * loss_after(100)
    return booster, goal, ends[fewest_rounds(loss_after, 100, goal) - 1]


def our_rounds(X, y, X_test, y_test, goal):
    """Count the rounds after which our defaults first reach a loss; None if they never do."""
    model = boosted(callback=lambda so_far: loss(y_test, so_far.predict_proba(X_test)) <= goal)
    return len(model.history_) if model.fit(X, y).stop_reason_ == "callback" else None


def xgboost_run(X, y, X_test, y_test):
    """Return the seconds at the end of each round, and the test loss after a number of them."""
    xgboost = pytest.importorskip("xgboost")
    ends, start = [], time.perf_counter()

    class Clock(xgboost.callback.TrainingCallback):
        def after_iteration(self, *_):
            ends.append(time.perf_counter() - start)
            return ends[-1] > RIVAL_SECONDS

    model = xgboost.XGBClassifier(
        n_estimators=300, tree_method="hist", enable_categorical=True, n_jobs=2, callbacks=[Clock()]
    ).fit(X, y)
    return ends, lambda n: loss(y_test, model.predict_proba(X_test, iteration_range=(0, n)))


def catboost_run(X, y, X_test, y_test):
    """The same for CatBoost's defaults."""
    catboost = pytest.importorskip("catboost")
    nominal = [] if isinstance(X, np.ndarray) else list(X.select_dtypes("category"))
    X, X_test = as_codes(X), as_codes(X_test)
    ends, start = [], time.perf_counter()

    class Clock:
        def after_iteration(self, _):
            ends.append(time.perf_counter() - start)
            return ends[-1] < RIVAL_SECONDS

    model = catboost.CatBoostClassifier(thread_count=2, verbose=0, allow_writing_files=False)
    model.fit(X, y, cat_features=nominal, callbacks=[Clock()])
    return ends, lambda n: loss(y_test, model.predict_proba(X_test, ntree_end=n))


def against(rival, data, goal, seconds):
    """Return a rival's time to the goal over ours, or else a bound, and the least loss it had."""
    ends, loss_after = rival(*data)
    tried = np.unique(np.geomspace(2, len(ends), 12).astype(int)).tolist()
    losses = [loss_after(rounds) for rounds in tried]
    rounds = fewest_rounds(loss_after, tried[np.argmin(losses)], goal)
    ratio = ends[rounds - 1] / seconds if rounds else "never"
    if not rounds and ends[-1] > RIVAL_SECONDS:
        ratio = f"over {ends[-1] / seconds:.0f}"
    return ratio, min(losses), len(ends)


@each_table
@pytest.mark.parametrize("other", ["XGBoost", "CatBoost"])
def test_time_to_loss(benchmark, record, name, other):
    X, y, X_test, _ = data = numbered(name)
    booster, goal, theirs = lightgbm_in_100_rounds(*data)
    rounds = our_rounds(*data, goal)
    assert rounds, "the goal was never reached"
    model = boosted(max_iter=rounds)
    benchmark.pedantic(model.fit, (X, y), rounds=1)
    ours = best_time(lambda: model.fit(X, y), 2)
    cells = {"table": name, "goal": goal, "ours, s": ours, "LightGBM": theirs / ours}
    rival = xgboost_run if other == "XGBoost" else catboost_run
    columns = (other, f"{other}'s least loss", f"{other}'s rounds")
    cells |= zip(columns, against(rival, data, goal, ours), strict=True)
    record(f"Times sooner to within 1% of LightGBM's loss, beside {other} (floor 5)", **cells)

    ours = best_time(lambda: model.predict_proba(X_test))
    theirs = best_time(lambda: booster.predict(X_test, num_threads=2), 2)
    cells = {"table": name, "ours, ms": 1e3 * ours, "times faster": theirs / ours}
    record("Predicting the test rows at that loss (floor 2)", **cells)


@each_table
def test_loss_at_early_stopping(benchmark, record, name):
    X, y, X_test, y_test = numbered(name)
    model = benchmark.pedantic(boosted().fit, (X, y), rounds=1)
    start = time.perf_counter()
    rival = lightgbm_with_timer(X, y, np.inf, max_rounds=1000)
    seconds = time.perf_counter() - start
    ours, theirs = (loss(y_test, fitted.predict_proba(X_test)) for fitted in (model, rival))
    cells = {"ours": ours, "LightGBM": theirs, "ratio": ours / theirs, "rounds": model.n_iter_}
    cells |= {"ours, s": model.elapsed_, "LightGBM, s": seconds}
    record("Log loss at early stopping (floor: ratio 1.02)", table=name, **cells)


@pytest.mark.filterwarnings("ignore:Column .* did not occur")
@pytest.mark.parametrize("name", MORE)
def test_loss_on_more_tables(benchmark, record, name):
    X, y, X_test, y_test = numbered(f"more/{name}")
    theirs = loss(y_test, lightgbm_with_timer(X, y, np.inf, max_rounds=1000).predict_proba(X_test))
    models = benchmark.pedantic(
        lambda: [boosted().set_params(random_state=seed).fit(X, y) for seed in range(3)], rounds=1
    )
    ratios = [loss(y_test, model.predict_proba(X_test)) / theirs for model in models]
    cells = {"LightGBM": theirs, "mean ratio": np.mean(ratios), "worst seed": max(ratios)}
    record("Log loss on further tables (floor: ratio 1.03)", table=name, **cells)


def test_uneven_weights(benchmark, record):
    X, y, X_test, y_test = load("letter")
    for weight in (1, 10_000):
        model = boosted().fit(X[:6000], y[:6000], np.append(weight, np.ones(5999)))
        record("Letter with one heavy row", weight=weight, accuracy=model.score(X_test, y_test))
    X, y, X_test, y_test = load("poker")
    for balance in (None, "balanced"):
        model = boosted(class_weight=balance).fit(X, y)
        score = balanced_accuracy_score(y_test, model.predict(X_test))
        record("Poker's balanced accuracy", class_weight=str(balance), score=score)
    benchmark.pedantic(model.predict, (X_test,), rounds=1)


@each_table
def test_random_trees(benchmark, record, name):
    X, y, X_test, y_test = load(name)
    model = benchmark.pedantic(
        RandomTreesClassifier(n_jobs=2, random_state=0).fit, (X, y), rounds=1
    )
    rival, rows = ExtraTreesClassifier(n_jobs=2, random_state=0), as_codes(X)
    seconds = best_time(lambda: rival.fit(rows, y), 1)
    ours = f1_score(y_test, model.predict(X_test), average="macro")
    theirs = f1_score(y_test, rival.predict(as_codes(X_test)), average="macro")
    cells = {"ours, s": model.elapsed_, "times faster": seconds / model.elapsed_}
    cells |= {"macro-F1": ours, "ExtraTrees": theirs}
    record("100 random trees (floor 4)", table=name, **cells)


@pytest.mark.parametrize("kind", [BoostedTreesClassifier, RandomTreesClassifier])
def test_short_limits(benchmark, record, kind):
    X, y, X_test, y_test = load("covertype")
    for limit in (0.02, 0.1, 1.0):
        model = kind(time_limit=limit, n_jobs=2, random_state=0)
        longest = max(best_time(lambda: model.fit(X, y), 1) for _ in range(3))  # noqa: B023
        score = f1_score(y_test, model.predict(X_test), average="macro")
        row = X_test[:1]
        one_row = best_time(lambda: model.predict(row), 500)  # noqa: B023
        cells = {"limit": limit, "longest, s": longest, "trees": model.n_iter_, "macro-F1": score}
        cells |= {"rows": model.history_[-1]["rows"], "one row, µs": 1e6 * one_row}
        record("Half of Covertype under a limit", model=kind.__name__, **cells)
    benchmark.pedantic(model.predict, (row,), rounds=1)


_MEMORY = """
import numpy as np
from timedlearn import BoostedTreesClassifier

X = np.random.default_rng(0).random((5_000_000, 20), np.float32)
y = (X[:, 0] * X[:, 1] > X[:, 2]).view(np.int8)
def kilobytes(key):
    return int(open("/proc/self/status").read().split(key)[1].split()[0])
before = kilobytes("VmRSS:")
model = BoostedTreesClassifier(max_iter=30, n_jobs=2).fit(X, y)
growth = kilobytes("VmHWM:") - before
print(1024 * growth / X.nbytes, model.history_[-1]["rows"], model.elapsed_)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory(benchmark, record):
    command = [sys.executable, "-c", _MEMORY]
    share, rows, seconds = benchmark.pedantic(subprocess.check_output, (command,), rounds=1).split()
    cells = {"peak over the input's size": float(share), "rows": int(rows), "s": float(seconds)}
    record("30 rounds on 5 million x 20 (floor 1)", **cells)
