"""Every strategy, instruction set and thread count gives the oracle's answer, bit for bit."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests import oracles
from tests.datasets import AWKWARD, awkward
from timedlearn import Neighbors, spanning_tree
from timedlearn._runtime._native import _simd
from timedlearn._runtime.threads import solo
from timedlearn.neighbors import _index as index
from timedlearn.neighbors import _spanning as spanning
from timedlearn.neighbors._index import Index
from timedlearn.neighbors._metrics import METRICS
from timedlearn.neighbors._native import _forest
from timedlearn.neighbors._precomputed import PrecomputedIndex
from timedlearn.neighbors._spanning import spanning_edges

OTHER_METRICS = ["manhattan", "chi_squared", "canberra", "bray_curtis", "squared_chord"]
LIBOPF_METRICS = ["libopf_canberra", "libopf_bray_curtis", "libopf_chi_squared"]
CASES = [
    *itertools.product(AWKWARD, ["euclidean"]),
    *itertools.product(["normal", "grid", "mixed", "skewed", "underflowing"], OTHER_METRICS),
    *itertools.product(["signed-zeros", "one-feature", "shifted-float32", "largest"], ["cosine"]),
    *zip(["signed-zeros", "normal", "duplicated"], LIBOPF_METRICS, strict=True),
]


@pytest.fixture(autouse=True)
def threads_for_small_jobs(monkeypatch):
    monkeypatch.setattr(index, "_THREAD_WORTH", 1)


def edge_set(edges):
    return set(map(tuple, edges[0].tolist()))


@pytest.mark.parametrize(("name", "metric"), CASES)
def test_searches_equal_the_oracle(name, metric, monkeypatch):
    X, y, queries = awkward(name)
    if METRICS[metric].non_negative:
        X, queries = abs(X), abs(queries)
    among, table = oracles.sums(X, X, metric), oracles.sums(queries, X, metric)
    edges, (_, costs) = oracles.spanning_edges(among), oracles.forest(among, y)
    winners = oracles.conquerors(table, costs)
    nearest = {k: oracles.neighbours(table, k) for k in (1, 5, 10, 49, 300)}
    rows, queries = METRICS[metric].encode(X), METRICS[metric].encode(queries)

    strategies = [("tree", 1), ("tree", 3), ("brute", 2), ("auto", 1)]
    for level, (algorithm, threads) in itertools.product(_simd.levels(), strategies):
        monkeypatch.setenv("TIMEDLEARN_SIMD", level)
        built = Index(rows, METRICS[metric].kernel, algorithm, threads)
        for k, expected in nearest.items():
            assert_array_equal(built.nearest(queries, k, threads), expected)
        ends, lengths = spanning_edges(built, threads)
        assert edge_set((ends, lengths)) == edges
        assert_array_equal(lengths, among[ends[:, 0], ends[:, 1]])
        values, indices = built.paths(costs).cheapest(queries, threads)
        assert_array_equal(indices, winners)
        assert_array_equal(values, np.maximum(table, costs).min(axis=1))


@pytest.mark.parametrize("name", AWKWARD)
def test_deep_trees_with_loose_boxes_equal_the_oracle(name):
    X, _, queries = awkward(name, n_train=9000, n_test=40)
    rows, queries = (METRICS["euclidean"].encode(part) for part in (X, queries))
    expected = oracles.neighbours(oracles.sums(queries, rows), 3)
    for algorithm in "auto", "tree", "brute":
        assert_array_equal(Index(rows, 0, algorithm, 2).nearest(queries, 3, 2), expected)


@pytest.mark.parametrize(
    "rows", [np.eye(700), 2.0 ** np.arange(-450, 450)[:, None]], ids=["one-hot", "powers"]
)
def test_trees_that_peel_off_one_row_at_a_time_equal_the_oracle(rows):
    queries = rows[::9] * 0.9
    expected = oracles.neighbours(oracles.sums(queries, rows), 3)
    assert_array_equal(Index(rows, 0, "tree").nearest(queries, 3, 1), expected)


def check_growing_tree(X, sizes, metric="euclidean", algorithm="tree"):
    among, rows, tree = oracles.sums(X, X, metric), METRICS[metric].encode(X), None
    for n in sizes:
        ends, lengths = spanning_edges(Index(rows[:n], METRICS[metric].kernel, algorithm), 2, tree)
        assert edge_set((ends, lengths)) == oracles.spanning_edges(among[:n, :n])
        assert_array_equal(lengths, among[ends[:, 0], ends[:, 1]])
        tree = _forest.rooted(solo(), ends, lengths)


@pytest.mark.parametrize(("name", "metric"), CASES)
@pytest.mark.parametrize("few", [0, 64], ids=["rounds", "insertion"])
def test_an_extended_tree_equals_the_oracle(name, metric, few, monkeypatch):
    monkeypatch.setattr(spanning, "_FEW", few)
    X = awkward(name, n_train=330)[0]
    sizes = 1, 2, 40, 250, 251, 255, 300, 330
    check_growing_tree(abs(X) if METRICS[metric].non_negative else X, sizes, metric)


@pytest.mark.parametrize("seed", range(60))
def test_inserting_into_small_trees_full_of_ties(seed):
    rng = np.random.default_rng(seed)
    sizes = np.cumsum(rng.integers(1, rng.choice([3, 12]), 14))
    X = rng.integers(0, rng.choice([3, 8, 40]), (sizes[-1], rng.integers(1, 4)))
    check_growing_tree(X ** rng.choice([1.0, 4.0]), sizes, algorithm=rng.choice(["tree", "brute"]))


@pytest.mark.parametrize("seed", range(60))
def test_random_shapes_and_precisions(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setenv("TIMEDLEARN_SIMD", _simd.levels()[seed % len(_simd.levels())])
    n, n_queries, width = rng.integers([200, 140, 40]) // rng.choice([1, 9], 3) + 1
    X = np.round(rng.normal(size=(n + n_queries, width)) * rng.choice([1, 4, 1e4]))
    X = X * 10.0 ** rng.integers(-8, 8) + rng.choice([0, 1e5])
    rows, queries = (part.astype(rng.choice(["f", "d"])) for part in (X[:n], X[n:]))
    built, k = Index(rows, 0, rng.choice(["tree", "brute"])), rng.integers(1, n + 1)
    expected = oracles.neighbours(oracles.sums(queries, rows), k)
    assert_array_equal(built.nearest(queries, k, 2), expected)
    assert edge_set(spanning_edges(built, 2)) == oracles.spanning_edges(oracles.sums(rows, rows))


@pytest.mark.parametrize("distance", [1e3, 1e9, 1e20, 1e45, 1e160])
def test_queries_far_outside_the_data(distance):
    rng = np.random.default_rng(0)
    rows, queries = rng.normal(size=(300, 3)), rng.normal(size=(40, 3)) * distance
    expected = oracles.neighbours(oracles.sums(queries, rows), 3)
    assert_array_equal(Index(rows, 0, "tree").nearest(queries, 3, 1), expected)


@pytest.mark.parametrize("name", ["normal", "grid", "duplicated", "all-equal"])
def test_precomputed_searches_equal_the_oracle(name):
    X, y, queries = awkward(name, n_train=200)
    among, table = oracles.sums(X, X), oracles.sums(queries, X)
    costs, built = oracles.forest(among, y)[1], PrecomputedIndex(among)
    assert edge_set(built.spanning_tree()) == oracles.spanning_edges(among)
    assert_array_equal(built.nearest(table, 7, 1), oracles.neighbours(table, 7))
    assert_array_equal(built.paths(costs).cheapest(table, 1)[1], oracles.conquerors(table, costs))


@pytest.mark.parametrize("width", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("jitter", [0, 1e-13])
def test_narrow_rows_full_of_ties_and_copies(width, jitter, monkeypatch):
    rng = np.random.default_rng(width)
    X = rng.integers(0, round(900 ** (1 / width)), (700, width)) * 1.0
    X += jitter * rng.integers(0, 2, X.shape)  # too little for a sort key to tell
    table = oracles.sums(X, X) + np.diag(np.full(700, np.inf))
    sums, order = oracles.neighbours(table, 130)
    radius = np.sqrt(np.median(sums[:, -1]))
    within = [
        row[: (np.sqrt(d) <= radius).sum()]
        for row, d in zip(table.argsort(1, "stable"), table, strict=True)
    ]
    for level in _simd.levels():
        monkeypatch.setenv("TIMEDLEARN_SIMD", level)
        model = Neighbors().fit(X)
        for k in 1, 2, 9, 63, 64, 130:
            assert_array_equal(model.kneighbors(None, k), (np.sqrt(sums[:, :k]), order[:, :k]))
        found = model.radius_neighbors(None, radius, return_distance=False)
        assert list(map(list, found)) == list(map(list, within))


def test_copies_that_a_sample_misses_change_no_answer(monkeypatch):
    X = np.random.default_rng(0).normal(size=(5000, 2))
    X[[7, 8, 9]] = X[6]

    def answers():
        graph = Neighbors().fit(X).radius_neighbors_graph(radius=0.02)
        return *Neighbors().fit(X).kneighbors(), graph.indices, *spanning_tree(X)

    expected = answers()
    monkeypatch.setattr(index, "_SAMPLED_VALUES", 1)
    assert Index(X, 0).copies is None
    for found, wanted in zip(answers(), expected, strict=True):
        assert_array_equal(found, wanted)
