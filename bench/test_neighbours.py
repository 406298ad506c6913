"""k-NN against the fastest exact peer, index building included."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from bench import peers
from bench.support import FIVE_SETS, in_turns, our_time, settled_time, standard_work
from timedlearn import KNNClassifier, Neighbors, OPFClassifier
from timedlearn._runtime._native import _simd
from timedlearn._runtime.threads import thread_count


@pytest.mark.parametrize("k", [1, 5])
@pytest.mark.parametrize("name", FIVE_SETS)
def test_against_peers(benchmark, record, name, k):
    X, y, queries = standard_work(name)
    ours, found = our_time(benchmark, lambda: KNNClassifier(k).fit(X, y).kneighbors(queries))
    times = {}
    for peer, search in peers.installed(X.shape[1]).items():
        search(X[:99], queries[:9], k)  # imports it
        times[peer], distances = settled_time(lambda search=search: search(X, queries, k))
        # Peers that use float32 dot products are exact only to this much.
        np.testing.assert_allclose(found[0], distances, rtol=0.01, atol=0.5)
    record(
        "k-NN, ms (floor: 3x)",
        set=name,
        k=k,
        timedlearn=1e3 * ours,
        **{peer: 1e3 * seconds for peer, seconds in times.items()},
        ratio=min(times.values()) / ours,
    )


@pytest.mark.parametrize("k", [1, 5])
@pytest.mark.parametrize("width", [2, 3])
def test_points(benchmark, record, width, k):
    pytest.importorskip("pykdtree")
    X, queries = np.random.default_rng(0).random((2, 200_000, width), np.float32)
    ours, found = our_time(benchmark, lambda: Neighbors(k).fit(X).kneighbors(queries))
    theirs, distances = settled_time(lambda: peers.installed(width)["pykdtree"](X, queries, k))
    np.testing.assert_allclose(found[0], distances, rtol=1e-4)
    record(
        "200,000 points and as many queries, ms (floor: 3x)",
        features=width,
        k=k,
        timedlearn=1e3 * ours,
        pykdtree=1e3 * theirs,
        ratio=theirs / ours,
    )


def multiply_adds(pool, threads):
    """Return work that does nothing but multiply-adds in registers, on every thread at once."""
    return lambda: sum(pool.map(_simd.burn, [10_000_000] * threads))


@pytest.mark.parametrize("width", [22, 54, 126, 784])
def test_brute_force_against_the_peak(benchmark, record, width):
    # Dense noise, since the kernel would skip the constant columns of real one-hot data.
    X = np.random.default_rng(0).standard_normal((20_000 + 2**12 // width * 128, width), "f")
    X, queries = X[:20_000], X[20_000:]
    model = KNNClassifier(1, algorithm="brute").fit(X, np.arange(len(X)) % 2)
    with ThreadPoolExecutor() as pool:
        burn = multiply_adds(pool, thread_count(None))
        ours, bare = in_turns(benchmark, 5, lambda: model.kneighbors(queries), burn)
        gflops, peak = 2 * X.size * len(queries) / ours / 1e9, burn() / bare / 1e9
    record(
        "Brute force, exact check included (floor: 70% of the peak)",
        simd=_simd.level(),
        features=width,
        gflops=gflops,
        peak=peak,
        share=gflops / peak,
    )


@pytest.mark.parametrize("make", [KNNClassifier, OPFClassifier])
def test_one_row(benchmark, record, make):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1000, 20)), rng.integers(0, 3, 1000)
    queries = rng.normal(size=(100, 1, 20))

    def one_by_one(model):
        return lambda: [model.predict(row) for row in queries]

    models = make().fit(X, y), KNeighborsClassifier().fit(X, y)
    ours, theirs = in_turns(benchmark, 2, *map(one_by_one, models))
    record(
        "One-row predict on a 1,000 x 20 model, µs (floor: 10x)",
        model=make.__name__,
        timedlearn=1e6 * ours / len(queries),
        **{"scikit-learn's k-NN": 1e6 * theirs / len(queries)},
        ratio=theirs / ours,
    )


@pytest.mark.parametrize("name", FIVE_SETS)
def test_two_threads_against_one(benchmark, record, name):
    X, y, queries = standard_work(name)

    def works(threads):
        knn = KNNClassifier(5, n_jobs=threads).fit(X, y)
        return {
            "k-NN predict": lambda: knn.predict(queries),
            "k-NN fit and predict": lambda: knn.fit(X, y).predict(queries),
            "OPF fit and predict": lambda: OPFClassifier(n_jobs=threads).fit(X, y).predict(queries),
        }

    one, two = works(1), works(2)
    times = in_turns(benchmark, 8, *two.values(), *one.values())
    ratios = {work: times[len(two) + i] / times[i] for i, work in enumerate(two)}
    record("Two threads against one (floor: 1.7x)", set=name, **ratios)
