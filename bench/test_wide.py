"""Hundreds of features: k-NN against the fastest exact peer, index building included."""

import numpy as np
import pytest

from bench import peers
from bench.support import our_time, settled_time
from bench.wide_data import REAL, fashion, wide_work
from timedlearn import Neighbors
from timedlearn._runtime import simd


def race(benchmark, X, queries, k, metric="euclidean"):
    """Return the cells of a table's row: our time, the peers', and the ratio to the best."""
    model = Neighbors(k, metric=metric)
    ours, (found, _) = our_time(benchmark, lambda: model.fit(X).kneighbors(queries), 1)
    times = {}
    for peer, search in peers.by_matrix_product(metric).items():
        search(X[:99], queries[:9], k)  # imports it
        times[peer], theirs = settled_time(lambda search=search: search(X, queries, k), 0.3)
        np.testing.assert_allclose(found, theirs, rtol=0.01, atol=0.01 * found.max())
    route = model._index.route
    return {
        "size": f"{len(X):,} x {X.shape[1]}",
        "k": k,
        "simd": simd.variant(),
        "route": "sketch" if route.sketch else "codes" if route.coded else "tree",
        "timedlearn": 1e3 * ours,
        **{peer: 1e3 * seconds for peer, seconds in times.items()},
        "ratio": min(times.values()) / ours,
    }


@pytest.mark.parametrize("k", [1, 5, 30])
@pytest.mark.parametrize("name", REAL)
def test_real(benchmark, record, name, k):
    cells = race(benchmark, *wide_work(name), k)
    record("Real wide rows, ms (floor: 2x geometric mean, none slower)", set=name, **cells)


@pytest.mark.parametrize("k", [1, 5, 30])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("width", [100, 384, 1536])
def test_isotropic(benchmark, record, width, metric, k):
    X = np.random.default_rng(0).standard_normal((10_000 + 1_600_000 // width, width), np.float32)
    cells = race(benchmark, X[:10_000], X[10_000:], k, metric)
    record("Gaussian rows, ms (floor: 3x with dot products, else 1.2x)", metric=metric, **cells)


def test_all_of_fashion_mnist(benchmark, record):
    cells = race(benchmark, fashion()[0], fashion("t10k")[0], 5)
    record("All of Fashion-MNIST, ms (floor: 3x)", **cells)
