"""Nearest Matrix Classification: what pruning costs in accuracy, and what it saves in time."""

import json
import subprocess
import sys
import time
import warnings

import numpy as np
import pytest
from scipy.stats import wilcoxon
from sklearn.datasets import make_blobs
from sklearn.metrics import cohen_kappa_score
from sklearn.model_selection import StratifiedKFold
from sklearn.multiclass import OneVsOneClassifier
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from bench.support import best_time, halves, table
from tests.support import ROOT, shared_folder
from timedlearn import NearestMatrixClassifier, PairwiseClassifier, SVMClassifier
from timedlearn._runtime.threads import thread_count
from timedlearn._task import rank_within_group
from timedlearn.pairwise import _aggregations
from timedlearn.pairwise._fitness import Fitness
from timedlearn.pairwise._sample import Sample

LEARNERS = {
    "svm": SVC(C=10),
    "tree": DecisionTreeClassifier(min_samples_leaf=2, random_state=0),
    "3nn": KNeighborsClassifier(3),
    "default": None,
    "native svm": SVMClassifier(C=10),
}
LETTER_TRAINING_ROWS = 16_000


def keel(name):
    with np.load(shared_folder() / "data" / "keel" / f"{name}.npz") as file:
        return file["X"].astype(np.float64), file["y"]


def timed(work, *args):
    start = time.perf_counter()
    result = work(*args)
    return result, time.perf_counter() - start


def folds(X, y):
    with warnings.catch_warnings(action="ignore"):  # some classes have fewer rows than folds
        splits = list(StratifiedKFold(5, shuffle=True, random_state=0).split(X, y))
    for train, test in splits:
        scaled = StandardScaler().fit(X[train]).transform(X)
        yield scaled[train], y[train], scaled[test], y[test]


def one_fold(learner, X, y, X_test, y_test):
    """Return, for NMC and each aggregation: accuracy, kappa, both shares dropped, both times."""

    def measure(model, fit_time, classifiers=0.0, matrices=0.0):
        predicted, seconds = timed(model.predict, X_test)
        accuracy, kappa = np.mean(predicted == y_test), cohen_kappa_score(y_test, predicted)
        return 100 * accuracy, kappa, 100 * classifiers, 100 * matrices, fit_time, seconds

    pruned, seconds = timed(NearestMatrixClassifier(learner, random_state=0).fit, X, y)
    rival, training = timed(PairwiseClassifier(learner).fit, X, y)
    dropped = 1 - len(pruned.pairs_) / len(rival.pairs_), 1 - len(pruned.references_) / len(y)
    results = [measure(pruned, seconds, *dropped)]
    codes = np.searchsorted(rival.classes_, y).astype(np.int32)
    for name in _aggregations.NAMES:  # all share one ensemble
        _, seconds = timed(rival.set_params(aggregation=name)._fit_aggregation, X, codes)
        results.append(measure(rival, training + seconds))
    return results


@pytest.mark.parametrize("learner", ["svm", "tree", "3nn"])
def test_keel(benchmark, record, learner):
    """Targets: 45% of classifiers go, within 0.3 points of voting, and 1.5 on each large set."""
    names = sorted(path.stem for path in (shared_folder() / "data" / "keel").glob("*.npz"))

    def run():
        each = [[one_fold(LEARNERS[learner], *fold) for fold in folds(*keel(n))] for n in names]
        return np.mean(each, axis=1)  # set, method, figure

    results = benchmark.pedantic(run, rounds=1)
    columns = (
        "accuracy",
        "kappa",
        "% classifiers dropped",
        "% matrices dropped",
        "fit s",
        "predict s",
    )
    methods = ("nmc", *_aggregations.NAMES)
    for name, figures in zip(names, results, strict=True):
        voting = figures[methods.index("vote_weighted"), 0]
        cells = dict(zip(columns, figures[0], strict=True))
        record(
            f"NMC on each KEEL set, {learner}",
            set=name,
            rows=len(keel(name)[1]),
            voting=voting,
            **cells,
        )
    for method, figures in zip(methods, results.swapaxes(0, 1), strict=True):
        cells = dict(zip(columns, figures.mean(axis=0), strict=True))
        if method != "nmc":
            lead = (results[:, 0, 0] - figures[:, 0]).round(9)
            cells["NMC's lead"] = lead.mean()
            cells["wins/ties/losses"] = "/".join(
                str(np.sum(np.sign(lead) == s)) for s in (1, 0, -1)
            )
            cells["Wilcoxon p"] = wilcoxon(lead).pvalue
        record("Means over the KEEL sets", learner=learner, method=method, **cells)


def scikit_learn_fitness(fitness, genes):
    """The same soft accuracy, from one search in each class."""
    sample, (rows, pairs) = fitness.sample, np.split(genes, [fitness.n_points])
    points = np.ascontiguousarray(sample.points[:, pairs])
    nearest = np.empty((len(points), len(sample.central)))
    for code in range(len(sample.central)):
        kept = np.flatnonzero(rows & (sample.codes == code))
        search = NearestNeighbors(n_neighbors=2, algorithm="brute", metric="sqeuclidean")
        distances = search.fit(points[kept]).kneighbors(points)[0]
        distances[kept, 0] = distances[kept, 1]
        nearest[:, code] = distances[:, 0]
    own = np.arange(len(points)), sample.codes
    near = nearest[own]
    nearest[own] = np.inf
    margins = fitness.margin(near, nearest.min(axis=1))
    return (1 + (margins * sample.counts).sum() / sample.n_rows) / 2


def scikit_learn_hits(fitness, genes):
    """Less than the fitness needs: a single search for each row's two nearest."""
    rows, pairs = np.split(genes, [fitness.n_points])
    points = np.ascontiguousarray(fitness.sample.points[:, pairs])
    return NearestNeighbors(n_neighbors=2).fit(points[rows]).kneighbors(points)


@pytest.mark.parametrize("name", ["glass", "vehicle", "vowel", "yeast", "satimage", "letter"])
def test_fitness(benchmark, record, name):
    """Target: 20 times the speed of the same fitness on scikit-learn's k-NN."""
    X, y = table(name) if name == "letter" else keel(name)
    ensemble = PairwiseClassifier().fit(X[:4000], y[:4000])
    codes = np.searchsorted(ensemble.classes_, y).astype(np.int32)
    fitness = Fitness(Sample(ensemble._vectors(X), codes, 1), 1, 0, 0, thread_count(None))
    odds = np.repeat([0.1, 0.5], [fitness.n_points, fitness.n_pairs])
    population = np.random.default_rng(0).random((4 if name == "letter" else 50, len(odds))) < odds
    population[:, np.concatenate([each[:2] for each in fitness.sample.central])] = True
    population[:, -1] = True

    values = benchmark.pedantic(fitness, (population,), rounds=1)
    some = population[: len(population) // 10 + 1]
    np.testing.assert_allclose(
        values[: len(some)], [scikit_learn_fitness(fitness, g) for g in some]
    )
    works = [lambda: fitness(population)] + [
        lambda peer=peer: [peer(fitness, genes) for genes in some]
        for peer in (scikit_learn_fitness, scikit_learn_hits)
    ]
    rounds = []
    for _ in range(3):
        time.sleep(0.2)  # until the peer's OpenMP threads stop spinning
        rounds.append([best_time(works[0]), *(best_time(work, 1) for work in works[1:])])
    ours, same, less = np.min(rounds, axis=0) / [len(population), len(some), len(some)]
    cells = {"µs a chromosome": ours * 1e6, "same fitness": same / ours, "one search": less / ours}
    record("Fitness: times faster than scikit-learn (target 20)", set=name, rows=len(y), **cells)


LETTER_RUN = """
import json, sys, time
from bench.test_pairwise import LEARNERS, NearestMatrixClassifier, table
X, y = table("letter")
start = time.perf_counter()
model = NearestMatrixClassifier(LEARNERS[sys.argv[1]], random_state=0).fit(X, y)
seconds = time.perf_counter() - start
peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 2**10
print(json.dumps([seconds, peak, len(model.pairs_), len(model.references_)]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("learner", ["default", "tree"])
def test_letter_fit(benchmark, record, learner):
    """Target: all 20,000 rows within 30 s and 1 GB, measured in a process of its own."""
    table("letter")
    command = [sys.executable, "-c", LETTER_RUN, learner]
    output = benchmark.pedantic(subprocess.check_output, (command,), {"cwd": ROOT}, rounds=1)
    cells = zip(("fit s", "peak MB", "pairs of 325", "matrices"), json.loads(output), strict=True)
    record("All of Letter (targets 30 s, 1,000 MB)", learner=learner, **dict(cells))


@pytest.mark.parametrize(("learner", "limit"), [("tree", None), ("default", None)])
def test_letter_prediction(benchmark, record, learner, limit):
    """Target: 1.7 times the speed of OneVsOneClassifier with the same learner."""
    X, y = table("letter")
    train, test = slice(LETTER_TRAINING_ROWS), slice(LETTER_TRAINING_ROWS, None)
    model = NearestMatrixClassifier(LEARNERS[learner], time_limit=limit, random_state=0)
    _, fit_time = timed(benchmark.pedantic, model.fit, (X[train], y[train]))
    voting = PairwiseClassifier(LEARNERS[learner]).fit(X[train], y[train])
    peer = OneVsOneClassifier(voting.estimators_[0]).fit(X[train], y[train])
    ours = best_time(lambda: model.predict(X[test]))
    alone = best_time(lambda: model.set_params(n_jobs=1).predict(X[test]), 1)
    predicted, theirs = timed(peer.predict, X[test])
    one_row = [best_time(lambda each=each: each.predict(X[-1:])) for each in (model, peer)]
    cells = {
        "fit s": fit_time,
        "pairs": len(model.pairs_),
        "matrices": len(model.references_),
        "accuracy": model.set_params(n_jobs=None).score(X[test], y[test]),
        "voting": voting.score(X[test], y[test]),
        "scikit-learn": np.mean(predicted == y[test]),
        "times faster": theirs / ours,
        "on one thread": theirs / alone,
        "for one row": one_row[1] / one_row[0],
    }
    record("Letter against OneVsOneClassifier (target 1.7)", learner=learner, limit=limit, **cells)


def few_of_each(X, y, count):
    """Return the first `count` rows of each class, and up to 3,000 of the others."""
    is_first = rank_within_group(np.unique(y, return_inverse=True)[1]) < count
    return X[is_first], y[is_first], X[~is_first][:3000], y[~is_first][:3000]


def test_many_small_classes(benchmark, record):
    """Floors: 45% of the classifiers go, within 0.3 points of voting, and 1.5 on each set.

    No constant was chosen on these samples.
    """
    sets = {"100 blobs of 30": hundred_classes()}
    for seed, (m, count, width, spread) in enumerate(
        [(15, 12, 6, 3), (15, 12, 12, 5), (15, 12, 30, 9), (30, 25, 10, 4)], 100
    ):
        X, y = make_blobs(3000, width, centers=m, cluster_std=spread, random_state=seed)
        sets[f"{m} blobs of {count}, {width} features"] = few_of_each(X, y, count)
    sets["penbased, 15 a class"] = few_of_each(*keel("penbased"), 15)
    sets["letter, 25 a class"] = few_of_each(*table("letter"), 25)

    def run():
        for name, (X, y, *test) in sets.items():
            voting = PairwiseClassifier().fit(X, y)
            pruned = NearestMatrixClassifier(random_state=0).fit(X, y)
            cells = {"voting": voting.score(*test), "pruned": pruned.score(*test)}
            cells["% classifiers dropped"] = 100 * (1 - len(pruned.pairs_) / len(voting.pairs_))
            record("NMC on many small classes", set=name, **cells)

    benchmark.pedantic(run, rounds=1)


def hundred_classes():
    X, y = make_blobs(6000, 20, centers=100, cluster_std=6, random_state=0)
    return X[:3000], y[:3000], X[3000:], y[3000:]


@pytest.mark.filterwarnings("ignore::timedlearn.learning.DeadlineWarning")
@pytest.mark.parametrize(
    ("name", "learner"),
    [("letter", "default"), ("letter", "native svm"), ("letter", "svm"), ("blobs", "default")],
)
def test_accuracy_by_limit(benchmark, record, name, learner):
    """Floors on half of Letter: 0.96 within 2 s, and a point lost to pruning at most."""
    X, y, *test = halves(name) if name == "letter" else hundred_classes()
    voting = PairwiseClassifier(LEARNERS[learner])
    cells = {"voting s": timed(benchmark.pedantic, voting.fit, (X, y))[1]}
    cells["voting"] = voting.score(*test)
    if name == "letter" and learner != "default":
        cells["scikit-learn"] = SVC(C=10).fit(X, y).score(*test)
    record("PairwiseClassifier", set=name, learner=learner, **cells)
    for limit in (0.1, 0.5, 1, 2, 5, None)[: 4 if learner == "svm" else None]:
        model = NearestMatrixClassifier(LEARNERS[learner], time_limit=limit, random_state=0)
        cells = {"took": timed(model.fit, X, y)[1], "accuracy": model.score(*test)}
        cells |= {"pairs": len(model.pairs_), "matrices": len(model.references_)}
        record("NMC by time limit", set=name, learner=learner, limit=limit, **cells)


@pytest.mark.filterwarnings("ignore::timedlearn.learning.DeadlineWarning")
@pytest.mark.parametrize(
    ("name", "limit", "step", "repeats"),
    [
        ("vowel", 0.2, None, 15),
        ("satimage", 0.5, 0.005, 8),
        ("letter", 2, None, 2),
        ("letter", 5, 0.2, 1),
    ],
)
def test_deadline(benchmark, record, name, limit, step, repeats):
    """Target: no later than max(10 ms, 2%) after the limit."""
    X, y = table(name) if name == "letter" else keel(name)
    model = NearestMatrixClassifier(
        LEARNERS["tree"], time_limit=limit, iteration_time_limit=step, max_evaluations=10**9
    )
    lateness, longest = [], []

    def run(seed):
        lateness.append(timed(model.set_params(random_state=seed).fit, X, y)[1] - limit)
        longest.append(np.diff([row["elapsed"] for row in model.history_]).max(initial=0))

    benchmark.pedantic(lambda: [run(seed) for seed in range(repeats)], rounds=1)
    cells = {
        "latest ms": 1e3 * max(lateness),
        "earliest ms": 1e3 * min(lateness),
        "allowed ms": max(10, 20 * limit),
        "iteration limit ms": step and 1e3 * step,
        "longest generation ms": 1e3 * max(longest),
        "pairs": len(model.pairs_),
        "matrices": len(model.references_),
    }
    record("Return after the time limit", set=name, limit=limit, runs=repeats, **cells)
