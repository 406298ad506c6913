"""The rest of the OPF family against LibOPF's programs, HDBSCAN and LabelSpreading.

The slow peers use one thread. Each runs once, is timed by its CPU time and is ended at a limit,
which then gives a lower bound. pytest's cache keeps what they gave, until ``--cache-clear``.
"""

import os
import re
import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale
from sklearn.semi_supervised import LabelSpreading

from bench.support import in_turns, our_time, settled_time, table
from bench.test_opf import write_libopf
from tests.support import shared_folder
from timedlearn import (
    KNNGraphOPFClassifier,
    OPFClassifier,
    OPFClustering,
    SemiSupervisedOPFClassifier,
)

LIBOPF_SECONDS, HDBSCAN_SECONDS = 40, 150
LARGE_SETS = ("cod-rna", "ijcnn1", "covertype", "connect-4", "letter", "skin")
TEN_SETS = (*LARGE_SETS, "penbased", "satimage", "segment", "shuttle")

HDBSCAN = """
import sys, numpy, sklearn.cluster
sklearn.cluster.HDBSCAN(min_cluster_size=50, copy=True).fit(numpy.load(sys.argv[1]))
"""
PEAK_OF_CLUSTERING = """
import sys, numpy, timedlearn
timedlearn.OPFClustering(50).fit(numpy.load(sys.argv[1]))
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


@pytest.fixture
def slow_peer(request, tmp_path):
    """Run a command; give its seconds, whether it was ended, the labels it wrote, and its log."""

    def run(command, limit, answers=None):
        key = f"slow-peers/{request.node.name}/{Path(command[0]).name}"
        if (known := request.config.cache.get(key, None)) is None:
            before = sum(os.times()[2:4])
            done = subprocess.run(
                command,
                cwd=tmp_path,
                capture_output=True,
                text=True,
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (limit, limit)),
            )
            assert done.returncode in (0, -signal.SIGKILL, -signal.SIGXCPU), done.stderr
            has_answers = answers and not done.returncode
            labels = np.loadtxt(tmp_path / answers, dtype=int).tolist() if has_answers else None
            known = sum(os.times()[2:4]) - before, bool(done.returncode), labels, done.stderr
            request.config.cache.set(key, known)
        return known

    return run


def ratio(theirs, was_ended, ours):
    return f"{'over ' * was_ended}{theirs / ours:,.0f}"


@pytest.mark.skipif("LIBOPF_BIN" not in os.environ, reason="LIBOPF_BIN is not set")
@pytest.mark.parametrize("name", ["ijcnn1", "covertype"])
@pytest.mark.parametrize("program", ["opf_cluster", "opfknn_train", "opf_semi", "opf_pruning"])
def test_against_libopf(benchmark, record, slow_peer, tmp_path, program, name):
    X, y = (array[:10_000] for array in table(name))
    y = np.unique(y, return_inverse=True)[1] + 1
    n_first = {"opf_cluster": len(X), "opf_semi": 200}.get(program, 8000)
    first, second = (X[:n_first], y[:n_first]), (X[n_first:], y[n_first:])
    partly = np.where(np.arange(len(y)) < n_first, y, -1)
    arguments, work = {
        "opf_cluster": ("a 50 0 0", lambda: OPFClustering(50).fit(X)),
        "opfknn_train": ("a b 5", lambda: KNNGraphOPFClassifier(range(1, 6)).fit(X, y)),
        "opf_semi": ("a b", lambda: SemiSupervisedOPFClassifier("max").fit(X, partly)),
        "opf_pruning": ("a b 0.01", lambda: OPFClassifier().fit(*first).prune(*second)),
    }[program]
    write_libopf(tmp_path / "a", *first)
    if n_first < len(X):
        write_libopf(tmp_path / "b", *second)

    folder, agreement = Path(os.environ["LIBOPF_BIN"]), {}
    answers = None if program == "opf_pruning" else "a.out"
    command = [folder / program, *arguments.split()]
    theirs, was_ended, labels, log = slow_peer(command, LIBOPF_SECONDS, answers)
    ours, model = our_time(benchmark, work, 1)
    if labels and program == "opf_cluster":
        agreement = {"rand_index": adjusted_rand_score(labels, model.labels_)}
    elif labels and program == "opf_semi":
        agreement = {"same_labels": np.mean(model.transduction_ == labels)}
    elif labels:
        labels = slow_peer([folder / "opfknn_classify", "b"], LIBOPF_SECONDS, "b.out")[2]
        model = KNNGraphOPFClassifier(int(re.search(r"best k: (\d+)", log)[1])).fit(*first)
        agreement = {"same_labels": np.mean(model.predict(second[0]) == labels)}
    record(
        "10,000 rows against LibOPF's programs, ms (floor: 100x)",
        program=program,
        set=name,
        timedlearn=1e3 * ours,
        libopf=round(1e3 * theirs),
        ratio=ratio(theirs, was_ended, ours),
        **agreement,
    )


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("share", [10, 1])
def test_against_hdbscan(benchmark, record, slow_peer, tmp_path, share):
    X, file = table("cod-rna")[0][::share], tmp_path / "X.npy"
    np.save(file, X)
    theirs, was_ended, _, _ = slow_peer([sys.executable, "-c", HDBSCAN, file], HDBSCAN_SECONDS)
    ours, model = our_time(benchmark, lambda: OPFClustering(50).fit(X))
    peak = int(subprocess.check_output([sys.executable, "-c", PEAK_OF_CLUSTERING, file]))
    record(
        "Clustering Cod-RNA against HDBSCAN, s (floor: 5x and under 1 GB on all rows)",
        rows=len(X),
        timedlearn=ours,
        hdbscan=theirs,
        ratio=ratio(theirs, was_ended, ours),
        process_mb=peak // 1024,
        clusters=model.n_clusters_,
    )


def test_growth_of_clustering(benchmark, record):
    X = table("cod-rna")[0]
    whole, _ = our_time(benchmark, lambda: OPFClustering(50).fit(X))
    tenth, _ = settled_time(lambda: OPFClustering(50).fit(X[: len(X) // 10]))
    title = "Clustering ten times the rows of Cod-RNA, s (floor: 15 times as long)"
    record(title, tenth=tenth, whole=whole, growth=whole / tenth)


def two_percent_labelled(name, seed=0):
    """Return up to 10,000 rows, their labels with 98% hidden, and up to 5,000 to score on."""
    if name in LARGE_SETS:
        X, y = (array[:100_000] for array in table(name))
    else:
        with np.load(shared_folder() / "data" / "keel" / f"{name}.npz") as file:
            X, y = scale(file["X"].astype(float)).astype(np.float32), file["y"]
    order = np.random.default_rng(seed).permutation(len(y))[:15_000]
    X, y, n = X[order], np.unique(y, return_inverse=True)[1][order], len(order) * 2 // 3
    return X[:n], np.where(np.arange(n) < n // 50, y[:n], -1), X[n:], y[n:]


def accuracy(model, X, y, X_test, y_test):
    return model.fit(X, y).score(X_test, y_test)


@pytest.mark.filterwarnings("ignore")  # LabelSpreading divides by 0, and often does not converge
@pytest.mark.parametrize("name", TEN_SETS)
def test_speed_against_label_spreading(benchmark, record, name):
    X, y, _, _ = two_percent_labelled(name)
    models = SemiSupervisedOPFClassifier(), LabelSpreading("knn", n_jobs=-1)
    ours, theirs = in_turns(benchmark, 1.5, *(lambda m=model: m.fit(X, y) for model in models))
    record(
        "Semi-supervised fit against LabelSpreading, ms (floor: 3x)",
        set=name,
        timedlearn=1e3 * ours,
        label_spreading=1e3 * theirs,
        ratio=theirs / ours,
    )


@pytest.mark.filterwarnings("ignore")
def test_accuracy_against_label_spreading(record):
    models = {
        "sum": SemiSupervisedOPFClassifier("sum"),
        "max": SemiSupervisedOPFClassifier("max"),
        "label_spreading_7": LabelSpreading("knn", n_neighbors=7),
        "label_spreading_15": LabelSpreading("knn", n_neighbors=15),
    }
    scores = np.empty((len(TEN_SETS), 3, len(models) + 1))
    for place, seed in np.ndindex(scores.shape[:2]):
        X, y, *test = two_percent_labelled(TEN_SETS[place], seed)
        alone = accuracy(OPFClassifier(), X[y >= 0], y[y >= 0], *test)
        scores[place, seed] = alone, *(accuracy(model, X, y, *test) for model in models.values())
    means = scores.mean(axis=1)
    for name, row in zip((*TEN_SETS, "mean"), (*means, means.mean(axis=0)), strict=True):
        cells = dict(zip(("labelled_alone", *models), row.round(3), strict=True))
        record("Accuracy with 2% labelled, mean of three draws", set=name, **cells)


@pytest.mark.parametrize("n_eval", [10_000, 50_000, 140_000])
def test_pruning(benchmark, record, n_eval):
    X, y = table("cod-rna")
    half, test = len(X) // 2, (X[-24_000:], y[-24_000:])
    model, rows = OPFClassifier().fit(X[:half], y[:half]), slice(half, half + n_eval)
    small = benchmark.pedantic(lambda: model.prune(X[rows], y[rows], max_loss=0.01))
    record(
        "Pruning half of Cod-RNA with max_loss=0.01 (floor: half of the rows dropped)",
        evaluation_rows=n_eval,
        dropped=1 - len(small.kept_indices_) / half,
        seconds=benchmark.stats["min"],
        loss_on_them=model.score(X[rows], y[rows]) - small.score(X[rows], y[rows]),
        test_before=model.score(*test),
        test_after=small.score(*test),
    )
