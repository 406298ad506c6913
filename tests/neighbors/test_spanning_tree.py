"""`spanning_tree` against Kruskal's algorithm, SciPy and HDBSCAN."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import linkage
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from scipy.spatial.distance import pdist, squareform

from tests import oracles
from tests.datasets import awkward
from timedlearn import Deadline, DeadlineExceeded, spanning_tree
from timedlearn.neighbors import _spanning as spanning
from timedlearn.neighbors._index import Index
from timedlearn.neighbors._metrics import METRICS


def reachability(table, min_samples):
    cores = np.sort(table - np.diag(table.diagonal()), axis=1)[:, min_samples - 1]
    return np.maximum(table, np.maximum.outer(cores, cores))


@pytest.mark.parametrize("min_samples", [1, 2, 10, 299])
@pytest.mark.parametrize(
    ("name", "metric"),
    [
        *((name, "euclidean") for name in ["normal", "wide", "grid", "duplicated", "clusters"]),
        ("signed-zeros", "cosine"),
        ("mixed", "manhattan"),
        ("grid", "precomputed"),
    ],
)
def test_the_tree_is_minimal_and_its_weights_rise(name, metric, min_samples):
    X = awkward(name, n_train=300)[0]
    distances = METRICS[metric].report(oracles.sums(X, X, metric))
    table = reachability(distances, min_samples)
    X = distances if metric == "precomputed" else X
    edges, weights = spanning_tree(X, metric=metric, min_samples=min_samples)
    assert_array_equal(weights, sorted(table[edge] for edge in oracles.spanning_edges(table)))
    assert_array_equal(weights, table[*edges.T])
    assert_array_equal(np.lexsort((*edges.T[::-1], weights)), np.arange(299))
    links = np.zeros_like(table)
    links[*edges.T] = 1
    assert connected_components(links)[0] == 1


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_weights_equal_scipy_s(metric):
    X = awkward("normal", n_train=700)[0]
    assert_allclose(spanning_tree(X, metric=metric)[1], linkage(X, "single", metric)[:, 2])
    theirs = minimum_spanning_tree(reachability(squareform(pdist(X, metric)), 10)).data
    assert_allclose(spanning_tree(X, metric=metric, min_samples=10)[1], np.sort(theirs))


@pytest.mark.parametrize("name", ["grid", "binary"])
def test_ties_fall_the_same_way_in_every_search(name):
    rows = awkward(name, n_train=1500)[0].astype(np.float32)
    tree, brute = (
        set(map(tuple, spanning.reachability_tree(Index(rows, 0, way), 2, 5)[0].tolist()))
        for way in ("tree", "brute")
    )
    assert tree == brute
    index = Index(rows, 0)
    listed = spanning.spanning_edges(index, 1, listed=index.nearest_others(15, 1))[0]
    assert sorted(listed.tolist()) == sorted(spanning.spanning_edges(index, 1)[0].tolist())


def test_one_row_and_bad_arguments():
    edges, weights = spanning_tree([[1, 2]])
    assert (edges.shape, weights.shape) == ((0, 2), (0,))
    with pytest.raises(ValueError, match="min_samples is 3, but X has only 2"):
        spanning_tree([[0], [1]], min_samples=3)
    with pytest.raises(ValueError, match="NaN"):
        spanning_tree([[0], [np.nan]])


def test_a_deadline_ends_it(clock):
    clock.tick = 1
    with pytest.raises(DeadlineExceeded), Deadline(12):
        spanning_tree(awkward("normal", n_train=3000)[0], min_samples=5)
