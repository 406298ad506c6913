"""On wide rows, every route gives the oracle's answer, and the choice among them is sensible."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests import oracles
from timedlearn._runtime._native import _simd
from timedlearn._runtime.threads import solo
from timedlearn.neighbors import _forms as forms
from timedlearn.neighbors import _index as index
from timedlearn.neighbors import _routes as routes
from timedlearn.neighbors._forms import Sketch, Spectrum
from timedlearn.neighbors._index import Index, Within
from timedlearn.neighbors._metrics import METRICS
from timedlearn.neighbors._native import _forest
from timedlearn.neighbors._routes import Route
from timedlearn.neighbors._spanning import spanning_edges


def low_rank(rng, n, width, rank=6, noise=0.05):
    X = rng.normal(size=(n, rank)) @ rng.normal(size=(rank, width))
    return X + noise * rng.normal(size=X.shape)


def with_rows(X, *values):
    """Put a few odd rows among the training rows, and the same among the queries."""
    for place, value in enumerate(values):
        X[[3 + place, -3 - place]] = value * np.cos(np.arange(X.shape[1]))
    return X


WIDE = {
    "normal": lambda rng, n: rng.standard_normal((n, 131), np.float32),
    "low-rank": lambda rng, n: low_rank(rng, n, 70),
    "flat": lambda rng, n: low_rank(rng, n, 48, rank=2, noise=0).astype(np.float32),
    "binary": lambda rng, n: rng.random((n, 65)) < 0.04,
    "signs": lambda rng, n: np.sign(low_rank(rng, n, 128, rank=1, noise=0.02)),
    "spikes": lambda rng, n: np.eye(40)[rng.integers(0, 20, n) * 2].repeat(2, axis=1) * 3,
    "near-ties": lambda rng, n: rng.integers(0, 2, (n, 33)) + rng.normal(size=(n, 33)) * 1e-9,
    "skewed": lambda rng, n: np.exp(rng.normal(size=(n, 57)) * 4).astype(np.float32),
    "shifted": lambda rng, n: (low_rank(rng, n, 40) / 100 + 1000).astype(np.float32),
    "clusters": lambda rng, n: low_rank(rng, n, 40) / 1e3 + rng.integers(0, 3, (n, 1)) * 1e8,
    "tiny": lambda rng, n: (low_rank(rng, n, 40) * 1e-24).astype(np.float32),
    "underflowing": lambda rng, n: rng.integers(0, 9, (n, 34)) * 1e-162,
    "huge": lambda rng, n: (low_rank(rng, n, 40) * 1e19).astype(np.float32),
    "overflowing": lambda rng, n: rng.normal(size=(n, 34)) * 1.5e153,
    "outliers": lambda rng, n: with_rows(low_rank(rng, n, 40), 0, 0, 1e-200, 1e25, 1.7e308),
}


def force(monkeypatch, name):
    """Make every index take one route, whatever its size and whether or not that pays."""

    def choose(forms, ids, kernel, algorithm, threads):
        if name == "codes" or algorithm == "brute":
            return Route(len(ids), 192, prunes=False, coded=True, query_cost=1e4)
        if name == "coded tree":
            return Route(len(ids), 128, coded=True, query_cost=1e4)
        usual = forms.estimated[8:]  # not the odd rows
        spectrum = Spectrum(usual) if len(usual) > 8 else None
        if not (spectrum and spectrum.is_in_range):
            return Route(len(ids), 32)
        return Route(len(ids), 32, sketch=Sketch(spectrum.centre, spectrum.directions(7, 1)))

    monkeypatch.setattr(routes, "choose", choose)
    monkeypatch.setattr(index, "_THREAD_WORTH", 1)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("name", WIDE)
def test_every_route_equals_the_oracle(name, metric, monkeypatch):
    rng = np.random.default_rng(0)
    X, queries = np.split(WIDE[name](rng, 300), [230])
    among, table = oracles.sums(X, X, metric), oracles.sums(queries, X, metric)
    edges, (_, costs) = oracles.spanning_edges(among), oracles.forest(among, np.arange(230) // 200)
    bound = np.sort(table, axis=None)[table.size // 10]
    rows, queries = METRICS[metric].encode(X), METRICS[metric].encode(queries)
    for level, route in itertools.product(_simd.variants(), ["codes", "coded tree", "sketch"]):
        monkeypatch.setenv("TIMEDLEARN_SIMD", level)
        force(monkeypatch, route)
        built = Index(rows, METRICS[metric].kernel, "tree", 2)
        for k in 1, 5, 140:
            assert_array_equal(built.nearest(queries, k, 2), oracles.neighbours(table, k))
        into = Within(
            *np.empty((2, 70), np.int64), np.empty(0), np.empty(0, np.intp), 0, table.size
        )
        built.write_within(queries, bound, False, 1, into)
        assert_array_equal(into.counts, (table <= bound).sum(axis=1))
        winners = built.paths(costs).cheapest(queries, 1)[1]
        assert_array_equal(winners, oracles.conquerors(table, costs))
        earlier = None
        for n in 200, 230:
            ends, lengths = spanning_edges(Index(rows[:n], built.kernel, "tree"), 1, earlier)
            earlier = _forest.rooted(solo(), ends, lengths)
        assert set(map(tuple, ends.tolist())) == edges


@pytest.mark.parametrize("route", ["codes", "sketch"])
@pytest.mark.parametrize("dtypes", ["fd", "df"])
@pytest.mark.parametrize("distance", [1, 1e4, 1e13, 1e32])
def test_far_queries_of_another_precision(route, dtypes, distance, monkeypatch):
    force(monkeypatch, route)
    X = low_rank(np.random.default_rng(0), 330, 45)
    rows, queries = X[:300].astype(dtypes[0]), (X[300:] * distance).astype(dtypes[1])
    expected = oracles.neighbours(oracles.sums(queries, rows), 3)
    assert_array_equal(Index(rows, 0).nearest(queries, 3, 1), expected)


@pytest.mark.parametrize("noise", [0, 1e-4, 1])
def test_sketches_are_no_farther_apart_than_their_rows(noise):
    X = low_rank(np.random.default_rng(0), 200, 300, noise=noise).astype(np.float32)
    X[100:] = X[:100] * np.float32(1 + 1e-6)  # differences that are mostly rounding
    spectrum = Spectrum(X)
    sketch = Sketch(spectrum.centre, spectrum.directions(15, 1))
    sketches = sketch.of(X, 1)
    slack = sketch.slack_share * np.square(sketches, dtype=float).sum(axis=1, keepdims=True)
    apart, truly = oracles.sums(sketches, sketches), oracles.sums(X, X)
    assert (apart <= truly + slack).all()
    assert apart.sum() > 0.8 * truly.sum()


def test_each_kind_of_data_gets_its_route(monkeypatch):
    rng = np.random.default_rng(0)
    levels = rng.integers(0, 2, (6000, 12)) * rng.integers(0, 3, (6000, 1))
    one_hot = np.eye(20, dtype=np.float32)[levels + np.arange(12)].reshape(6000, -1)
    assert Index(one_hot, 0).route[2:5] == (True, False, None)
    assert Index(low_rank(rng, 6000, 200, rank=12, noise=0.3), 0).route.sketch
    clusters = rng.normal(size=(300, 400))[rng.integers(0, 300, 6000)]
    assert Index(clusters + 1e-3 * rng.normal(size=clusters.shape), 0).route.prunes
    monkeypatch.delattr(forms.Spectrum, "directions")  # isotropic rows must not pay for them
    for width in 200, 400:
        noise = rng.standard_normal((6000, width), np.float32)
        assert Index(noise, 0).route[2:5] == (False, True, None)
