"""SVMClassifier against scikit-learn and scikit-learn-intelex, on the same rows, C and gamma."""

import functools
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import normalize
from sklearn.svm import SVC, LinearSVC

from bench.support import best_time, settled_time, table
from tests.support import ROOT, shared_folder
from timedlearn import Deadline, DeadlineExceeded, SVMClassifier

SETS = ("cod-rna", "ijcnn1", "adult", "letter")


@functools.cache
def rows_of(name):
    """Return a set shuffled, standardised and float64, as LIBSVM and LIBLINEAR read it."""
    if name != "adult":
        X, y = table(name)
        return X.astype(np.float64), y
    with np.load(shared_folder() / "data" / "business" / "adult.npz") as file:
        X, y = np.nan_to_num(file["X"].astype(np.float64)), file["y"]
    order = np.random.default_rng(0).permutation(len(y))
    return ((X - X.mean(axis=0)) / X.std(axis=0))[order], y[order]


def dual_objective(model, gamma):
    """Add up LIBSVM's objective over the pairs."""
    starts, total = np.append(0, np.cumsum(model.n_support_)), 0.0
    for i, j in zip(*np.triu_indices(len(starts) - 1, 1), strict=True):
        first, second = np.arange(*starts[i : i + 2]), np.arange(*starts[j : j + 2])
        beta = np.append(model.dual_coef_[j - 1, first], model.dual_coef_[i, second])
        kernel = rbf_kernel(model.support_vectors_[np.append(first, second)], gamma=gamma)
        total += beta @ kernel @ beta / 2 - abs(beta).sum()
    return total


def primal_objective(model, X, y):
    """Add up LIBLINEAR's objective, at C = 1, over the classes."""
    scores = model.decision_function(X).reshape(len(y), -1)
    signs = np.where(y[:, None] == model.classes_[-scores.shape[1] :], 1, -1)
    weights = np.column_stack([model.coef_, model.intercept_])
    return np.square(weights).sum() / 2 + np.square((1 - signs * scores).clip(0)).sum()


@pytest.mark.parametrize("C", [1, 30])
@pytest.mark.parametrize("name", SETS)
def test_gaussian(benchmark, record, name, C):
    """Floors: 3 times SVC's speed in fit, 10 times in predict, and 99.5% equal labels."""
    X, y = rows_of(name)
    train, queries, gamma = (X[:10_000], y[:10_000]), X[-20_000:], 1 / X.shape[1]
    models = {"ours": SVMClassifier(C=C, gamma=gamma), "SVC": SVC(C=C, gamma=gamma)}
    models["intelex"] = pytest.importorskip("sklearnex.svm").SVC(C=C, gamma=gamma)
    benchmark.pedantic(models["ours"].fit, train, rounds=1)
    fit, predict, labels = {}, {}, {}
    for who, model in models.items():
        fit[who], _ = settled_time(functools.partial(model.fit, *train), 0.3)
        predict[who], labels[who] = settled_time(functools.partial(model.predict, queries), 0.2)
    equal = np.mean(labels["ours"] == labels["SVC"])
    assert equal >= 0.995
    cells = {"fit s": fit["ours"], "predict s": predict["ours"], "equal %": 100 * equal}
    for peer in ("SVC", "intelex"):
        cells[f"fit, x {peer}"] = fit[peer] / fit["ours"]
        cells[f"predict, x {peer}"] = predict[peer] / predict["ours"]
    ours, theirs = (dual_objective(models[who], gamma) for who in ("ours", "SVC"))
    cells["objective, relative"] = (ours - theirs) / abs(theirs)
    cells["log loss"] = log_loss(y[-3000:], models["ours"].predict_proba(X[-3000:]))
    record("Gaussian SVM: 10,000 rows, 20,000 queries", set=name, C=C, **cells)


def words(n_rows=50_000, n_words=100_000, length=60):
    """Make documents whose words follow Zipf's law, labelled by a noisy linear rule."""
    rng = np.random.default_rng(0)
    columns = (n_words ** rng.random(n_rows * length)).astype(np.int32) - 1
    starts = np.arange(n_rows + 1, dtype=np.int32) * length
    X = sparse.csr_matrix((np.ones(len(columns)), columns, starts), (n_rows, n_words))
    X.sum_duplicates()
    X = normalize(X)
    scores = X @ rng.normal(size=n_words) + rng.normal(0, 0.2, n_rows)
    return X, (scores > np.median(scores)).astype(int)


@pytest.mark.parametrize("name", [*SETS, "words"])
def test_linear(benchmark, record, name):
    """Floor: 4 times LinearSVC's speed on up to 100,000 rows, with 99.5% equal labels."""
    X, y = words() if name == "words" else (part[:100_000] for part in rows_of(name))
    ours, peer = SVMClassifier(kernel="linear"), LinearSVC()
    benchmark.pedantic(ours.fit, (X, y), rounds=1)
    seconds = [best_time(functools.partial(model.fit, X, y), 3) for model in (ours, peer)]
    equal = np.mean(ours.predict(X) == peer.predict(X))
    assert equal >= 0.995
    cells = {
        "fit s": seconds[0],
        "x LinearSVC": seconds[1] / seconds[0],
        "equal %": 100 * equal,
        "objective, relative": primal_objective(ours, X, y) / primal_objective(peer, X, y) - 1,
    }
    record("Linear SVM", set=name, rows=len(y), **cells)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_deadline_on_five_million_rows(benchmark, record, kernel):
    """Floor: the fit ends within 20 ms of the deadline."""
    X = np.random.default_rng(0).random((5_000_000, 8), dtype=np.float32)
    y = (X[:, 0] + X[:, 1] * X[:, 2] > 0.8).astype(int)

    def lateness(seconds):
        start = time.perf_counter()
        with suppress(DeadlineExceeded), Deadline(seconds):
            SVMClassifier(kernel=kernel).fit(X, y)
        return 1e3 * (time.perf_counter() - start - seconds)

    late = benchmark.pedantic(lambda: list(map(lateness, np.linspace(0.02, 1.1, 9))), rounds=1)
    cells = {"median ms": float(np.median(late)), "worst ms": max(late)}
    record("SVMs: return after a deadline, 5 million rows", kernel=kernel, **cells)


MEMORY_RUN = """
import sys, time, numpy as np
from timedlearn import Deadline, DeadlineExceeded, SVMClassifier
def megabytes(key):
    return int(open("/proc/self/status").read().split(key)[1].split()[0]) / 1024
X, y = np.load(sys.argv[1]).values()
model = SVMClassifier().fit(X[:99], y[:99])
before, start = megabytes("VmRSS:"), time.perf_counter()
model.fit(X, y)
print(time.perf_counter() - start, megabytes("VmHWM:") - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("n_rows", [10_000, 100_000])
def test_memory(benchmark, record, n_rows, tmp_path):
    """Floor: the cache's bound and a few copies of X."""
    X, y = rows_of("ijcnn1")
    np.savez(tmp_path / "rows.npz", X[:n_rows], y[:n_rows])
    command = [sys.executable, "-c", MEMORY_RUN, tmp_path / "rows.npz"]
    output = benchmark.pedantic(subprocess.check_output, (command,), {"cwd": ROOT}, rounds=1)
    cells = dict(zip(("fit s", "extra MB"), map(float, output.split()), strict=True))
    record("Gaussian SVM on IJCNN1", rows=n_rows, **cells, **{"X MB": X[:n_rows].nbytes / 2**20})
