"""AutoClassifier beside LightGBM with a timer: scores, honesty, punctuality and prediction time.

`bench.plot_auto` sums up and draws the results of `test_twelve_tables`.
"""

import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import f1_score, roc_auc_score

from bench.support import best_time
from bench.tables import TWELVE, lightgbm_with_timer, load
from tests.auto.tables import customers
from tests.support import ROOT, shared_folder
from timedlearn import AutoClassifier

pytestmark = pytest.mark.filterwarnings("ignore")

LIMITS = (0.1, 0.3, 1, 3, 10)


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
    """Small tables. The settings were chosen on every second one, beginning with the first."""
    names = sorted(path.stem for path in (shared_folder() / "data" / "keel").glob("*.npz"))
    results = benchmark.pedantic(lambda: [both(name, 1) for name in names], rounds=1)
    for part, some in (("tuned on", results[::2]), ("others", results[1::2])):
        ours, theirs = (pd.DataFrame([each[key] for each in some]) for key in ("ours", "LightGBM"))
        for model, table in (("ours", ours), ("LightGBM", theirs)):
            means = table[["f1", "accuracy", "auc"]].mean().to_dict()
            means["log loss"] = float(np.exp(np.log(table["log loss"]).mean()))
            record("KEEL at 1 s", sets=part, model=model, **means)
        counts = {
            "within 0.01 of LightGBM, or ahead": int((ours.f1 > theirs.f1 - 0.01).sum()),
            "within the uncertainty": int((abs(ours.f1 - ours.shown) <= ours.uncertainty).sum()),
            "mean of shown - true": float((ours.shown - ours.f1).mean()),
        }
        record("KEEL sets, of 13", sets=part, **counts)


def is_on_time(model):
    return model.elapsed_ <= model.time_limit + max(0.01, 0.02 * model.time_limit)


@pytest.mark.parametrize(("limit", "repeats"), [(0.05, 10), (0.2, 3)])
def test_punctuality(benchmark, record, limit, repeats):
    tables = [load(name)[:2] for name in TWELVE] * repeats
    models = benchmark.pedantic(
        lambda: [AutoClassifier(time_limit=limit).fit(*table) for table in tables], rounds=1
    )
    counts = {"runs": len(models), "on time": sum(map(is_on_time, models))}
    counts["with only the baseline"] = sum(not model.history_ for model in models)
    record("Punctuality", limit=limit, **counts, longest=max(model.elapsed_ for model in models))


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


def many_classes():
    rng, y = np.random.default_rng(0), np.arange(20_000) % 1000
    return rng.normal(size=(1000, 20))[y] + rng.normal(0, 0.5, (20_000, 20)), y


def tokens():
    X = sparse.random(20_000, 50_000, 0.001, "csr", random_state=np.random.default_rng(0))
    return X, X @ np.random.default_rng(1).normal(size=50_000) > 0


SHAPES = {
    "5 million x 20": lambda: sloped(5_000_000, 20),
    "300 x 20,000": lambda: sloped(300, 20_000),
    "3,000 x 20,000": lambda: sloped(3000, 20_000),
    "1,000 classes": many_classes,
    "sparse, 20,000 x 50,000": tokens,
    "dates, text and ids, 200,000 rows": lambda: customers(200_000),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_shapes(benchmark, record, shape):
    X, y = SHAPES[shape]()

    def fit_all():
        return [AutoClassifier(time_limit=limit).fit(X, y) for limit in (0.05, 0.2, 1)]

    for model in benchmark.pedantic(fit_all, rounds=1):
        figures = {"took": model.elapsed_, "score": model.scores_["score"]}
        figures["predict, s"] = best_time(lambda model=model: model.predict(X[:20_000]), 1)
        record("Awkward shapes", shape=shape, limit=model.time_limit, **figures)
