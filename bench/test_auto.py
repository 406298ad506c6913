"""AutoClassifier beside LightGBM with a timer: scores, honesty, punctuality and prediction time.

`bench.arena` measures it on TabArena's tables.
"""

import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import f1_score, roc_auc_score

from bench.support import best_time
from bench.tables import TWELVE, lightgbm_with_timer, load
from tests.auto.tables import customers
from tests.support import ROOT, shared_folder
from timedlearn import AutoClassifier, Deadline

pytestmark = pytest.mark.filterwarnings("ignore")

LIMITS = (0.1, 1, 10)


def measure(fit, X_test, y_test):
    """Time `fit`, and score the model that it returns."""
    time.sleep(0.05)  # for the last library's threads to stop spinning
    start = time.perf_counter()
    model = fit()
    fitted = time.perf_counter()
    predicted = model.predict(X_test)
    answered = time.perf_counter()
    proba, is_class = model.predict_proba(X_test), y_test[:, None] == model.classes_
    areas = [roc_auc_score(own, p) for own, p in zip(is_class.T, proba.T, strict=True) if own.any()]
    return model, {
        "f1": f1_score(y_test, predicted, average="macro"),
        "f1 of likeliest": f1_score(y_test, model.classes_[proba.argmax(1)], average="macro"),
        "accuracy": float(np.mean(predicted == y_test)),
        "auc": float(np.mean(areas)),
        "log loss": float(-np.log(np.maximum(proba[is_class], 1e-15)).mean()),
        "fit, s": fitted - start,
        "predict, s": answered - fitted,
    }


def both(name, limit):
    X, y, *test = load(name)
    auto = AutoClassifier(time_limit=limit, n_jobs=2, random_state=0)
    model, ours = measure(lambda: auto.fit(X, y), *test)
    ours["shown"], ours["uncertainty"] = model.scores_["score"], model.scores_["uncertainty"]
    if isinstance(X, np.ndarray):
        ours["one row, ms"] = 1e3 * best_time(lambda: model.predict(X[:1]), 20)
    assert not model.leaderboard_.note.str.startswith("failed").any()
    return {"ours": ours, "LightGBM": measure(lambda: lightgbm_with_timer(X, y, limit), *test)[1]}


@pytest.mark.parametrize("name", TWELVE)
@pytest.mark.parametrize("limit", LIMITS, ids="in_{}_s".format)
def test_twelve_tables(benchmark, record, limit, name):
    for model, figures in benchmark.pedantic(both, (name, limit), rounds=1).items():
        record("Twelve tables", table=name, limit=limit, model=model, **figures)


def test_keel(benchmark, record):
    """Small tables."""
    names = sorted(path.stem for path in (shared_folder() / "data" / "keel").glob("*.npz"))
    results = benchmark.pedantic(lambda: [both(name, 1) for name in names], rounds=1)
    ours, theirs = (pd.DataFrame([each[key] for each in results]) for key in ("ours", "LightGBM"))
    for model, table in (("ours", ours), ("LightGBM", theirs)):
        means = table[["f1", "accuracy", "auc"]].mean().to_dict()
        means["log loss"] = float(np.exp(np.log(table["log loss"]).mean()))
        record("KEEL at 1 s", model=model, **means)
    counts = {
        "within 0.01 of LightGBM, or ahead": int((ours.f1 > theirs.f1 - 0.01).sum()),
        "within the uncertainty": int((abs(ours.f1 - ours.shown) <= ours.uncertainty).sum()),
        "mean of shown - true": float((ours.shown - ours.f1).mean()),
    }
    record("KEEL sets, of 26", **counts)


def is_on_time(model):
    return model.elapsed_ <= model.time_limit + max(0.01, 0.02 * model.time_limit)


@pytest.mark.parametrize(("limit", "repeats"), [(0.05, 10), (0.2, 3)])
def test_punctuality(benchmark, record, limit, repeats):
    tables = [load(name)[:2] for name in TWELVE] * repeats
    models = benchmark.pedantic(
        lambda: [AutoClassifier(time_limit=limit).fit(*table) for table in tables], rounds=1
    )
    counts = {"runs": len(models), "on time": sum(map(is_on_time, models))}
    counts["with only the baseline"] = sum(not model.blend_.members for model in models)
    record("Punctuality", limit=limit, **counts, longest=max(model.elapsed_ for model in models))


def macro_f1(model, name):
    X, y = load(name)[2:]
    return f1_score(y, model.predict(X), average="macro")


@contextmanager
def busy_thread():
    is_over = []

    def spin():
        while not is_over:
            pass

    thread = threading.Thread(target=spin)
    thread.start()
    try:
        yield
    finally:
        is_over.append(True)
        thread.join()


@pytest.mark.parametrize("limit", [0.1, 0.2, 1])
def test_beside_a_busy_thread(benchmark, record, limit):
    """The floor is 0.03 below what half the limit gives on a quiet machine."""

    def fit_all(seconds):
        return [AutoClassifier(time_limit=seconds).fit(*load(name)[:2]) for name in TWELVE]

    quiet = benchmark.pedantic(fit_all, (limit / 2,), rounds=1)
    with busy_thread():
        busy = fit_all(limit)
    scores = [list(map(macro_f1, models, TWELVE)) for models in (busy, quiet)]
    falls = pd.Series(np.subtract(*scores[::-1]), TWELVE)
    figures = {"on time": sum(map(is_on_time, busy)), "longest": max(m.elapsed_ for m in busy)}
    figures |= {"f1": np.mean(scores[0]), "quiet, in half the time": np.mean(scores[1])}
    figures["largest fall"] = f"{falls.max():.3f}, {falls.idxmax()}"
    record("Beside a busy thread, 12 tables", limit=limit, **figures)


@pytest.mark.parametrize("limit", [0.1, 60, None])
def test_an_early_cancel(benchmark, record, limit):
    X, y = load("covertype")[:2]

    def fit():
        with Deadline() as deadline:
            threading.Timer(0.1, deadline.cancel).start()
            return AutoClassifier(time_limit=limit).fit(X, y)

    model = benchmark.pedantic(fit, rounds=1)
    figures = {"took": model.elapsed_, "f1": macro_f1(model, "covertype")}
    record("Covertype, cancelled after 0.1 s", limit=limit, **figures)


@pytest.mark.parametrize("name", ["telco", "more/magic"])
def test_two_cores_against_one(benchmark, record, name):
    """With no limit both do the same work. The floor is 1.7."""
    X, y = load(name)[:2]

    def seconds(n_jobs):
        return (
            AutoClassifier(time_limit=None, max_iter=12, n_jobs=n_jobs, random_state=0)
            .fit(X, y)
            .elapsed_
        )

    one, two = benchmark.pedantic(lambda: (seconds(1), seconds(2)), rounds=1)
    record("Two cores against one", table=name, one=one, two=two, ratio=one / two)


@pytest.mark.parametrize(("name", "limit"), [("covertype", 10), ("adult", 10)])
def test_peak_memory(benchmark, record, name, limit):
    """The floor is three times the table, and 500 MB."""
    script = (
        "import resource, numpy; from bench.tables import load; import timedlearn.auto; "
        f"X, y = load({name!r})[:2]; before = int(open('/proc/self/statm').read().split()[1]); "
        f"timedlearn.AutoClassifier(time_limit={limit}).fit(X, y); "
        "peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024; "
        "print(numpy.asarray(X).nbytes, peak - before * resource.getpagesize())"
    )
    command = [sys.executable, "-c", script]
    size, more = map(
        int, benchmark.pedantic(subprocess.check_output, (command,), {"cwd": ROOT}).split()
    )
    record("Peak memory, MB", table=name, limit=limit, size=size / 1e6, more=more / 1e6)


def test_first_fit_of_a_process(benchmark, record):
    script = (
        "from bench.tables import load; from timedlearn import AutoClassifier; "
        "X, y = load('adult')[:2]; model = AutoClassifier(time_limit=0.05).fit(X, y); "
        "print(model.elapsed_, model.scores_['score'])"
    )

    def run():
        return subprocess.check_output([sys.executable, "-c", script], cwd=ROOT).split()

    for elapsed, score in benchmark.pedantic(lambda: [run() for _ in range(3)], rounds=1):
        record("A process's first fit, 0.05 s", elapsed=float(elapsed), score=float(score))


def sloped(n_rows, n_columns):
    X = np.random.default_rng(0).random((n_rows, n_columns), np.float32)
    return X, (X[:, 0] + 0.3 * X[:, 1] > 0.65).astype(int)


def many_classes(n_rows):
    rng, y = np.random.default_rng(0), np.arange(n_rows) % 1000
    return rng.normal(size=(1000, 20))[y] + rng.normal(0, 0.5, (n_rows, 20)), y


def tokens(n_rows):
    rng = np.random.default_rng(0)
    cells = rng.random(50 * n_rows), rng.integers(50_000, size=50 * n_rows)
    X = sparse.csr_array((*cells, 50 * np.arange(n_rows + 1)), (n_rows, 50_000))
    return X, X @ rng.normal(size=50_000) > 0


def many_values(n_rows):
    X, y = sloped(n_rows, 2)
    codes = np.random.default_rng(0).integers(n_rows // 3, size=n_rows)
    shop = pd.Categorical.from_codes(codes, [f"shop{n}" for n in range(n_rows // 3)])
    return pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "shop": shop}), y


def long_texts(n_rows):
    rng, words = np.random.default_rng(0), np.array([f"word{n}" for n in range(5000)])
    y, bodies = rng.integers(2, size=n_rows), [" ".join(rng.choice(words, 2000)) for _ in range(99)]
    texts = [f"{'good ' * 9 * label}case {n} {bodies[n % 99]}" for n, label in enumerate(y)]
    return pd.DataFrame({"text": texts}), y


#: Each is made at its usual number of rows, and at ten times that.
SHAPES = {
    "20 columns": (lambda n_rows: sloped(n_rows, 20), 500_000),
    "20,000 columns": (lambda n_rows: sloped(n_rows, 20_000), 300),
    "1,000 classes": (many_classes, 20_000),
    "sparse, 50,000 columns": (tokens, 20_000),
    "dates, text and ids": (customers, 20_000),
    "a category with a third as many values": (many_values, 300_000),
    "texts of 2,000 words": (long_texts, 1000),
}


@pytest.mark.parametrize("factor", [1, 10])
@pytest.mark.parametrize("shape", SHAPES)
def test_shapes(benchmark, record, shape, factor):
    make, n_rows = SHAPES[shape]
    X, y = make(factor * n_rows)
    limits = (*[0.05] * 4, 0.1, 0.2, 0.2, 1)
    models = benchmark.pedantic(
        lambda: [AutoClassifier(time_limit=limit).fit(X, y) for limit in limits], rounds=1
    )
    figures = {"fits": len(models), "on time": sum(map(is_on_time, models))}
    figures["latest, ms"] = 1e3 * max(model.elapsed_ - model.time_limit for model in models)
    figures["with only the baseline"] = sum(not model.blend_.members for model in models)
    figures["at 0.2 s"] = f"{models[-2].stop_reason_} after {models[-2].elapsed_:.2f}"
    figures["score at 1 s"] = models[-1].scores_["score"]
    figures["predict, s"] = best_time(lambda: models[-1].predict(X[:20_000]), 1)
    record("Awkward shapes", shape=shape, rows=len(y), **figures)
