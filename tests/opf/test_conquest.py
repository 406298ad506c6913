"""The native densities, conquest and cuts against their definitions, ties included."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.datasets import AWKWARD, awkward
from tests.opf import oracles
from timedlearn._runtime.threads import solo
from timedlearn.neighbors._index import Index
from timedlearn.neighbors._metrics import METRICS
from timedlearn.opf._density import DensityGraph
from timedlearn.opf._native import _conquest


def graph_of(X, ks, metric="euclidean"):
    return DensityGraph(Index(METRICS[metric].encode(X), 0), metric, ks, 1)


@pytest.mark.parametrize(
    "name", ["normal", "grid", "tiny", "huge", "clusters", "outlier", "skewed"]
)
def test_densities_equal_sums_of_exponentials(name):
    graph = graph_of(awkward(name, n_train=203)[0], [1, 2, 7, 80])
    for k, densities in zip(graph.ks, graph.densities, strict=True):
        assert_allclose(densities, oracles.density_function(graph.weights[:, :k])[0], atol=1e-9)


@pytest.mark.parametrize("name", AWKWARD)
def test_conquest_and_cuts_equal_the_oracle(name):
    X, y, _ = awkward(name, n_train=150)
    graph = graph_of(X, range(1, 71))
    for k in 1, 2, 5, 70:
        densities = graph.densities[k - 1]
        arcs = oracles.arcs_of(graph.weights[:, :k], graph.ids[:, :k], densities)
        for classes in y.astype(np.int32), None:
            trees, conquest = graph.conquer(k, classes)
            assert_array_equal((trees, conquest.values), oracles.conquest(arcs, densities, classes))
        cuts = np.empty(k)  # the last is tried first, so it is exact
        _conquest.normalised_cuts(solo(k, k), graph.ids, graph.weights, graph.densities, cuts)
        assert cuts[-1] == pytest.approx(oracles.normalised_cut(arcs, trees))


@pytest.mark.parametrize("levels", [3, 300, 10**9])
def test_a_large_random_graph_with_crowded_densities_equals_the_oracle(levels):
    rng, n = np.random.default_rng(0), 4500  # three levels of the set of ranks
    ids = (np.arange(n)[:, None] + rng.integers(1, 40, (n, 3)).cumsum(axis=1)) % n
    densities = 1000 - 998.7 * (rng.integers(0, levels, n) / levels) ** 9
    found = _conquest.conquer(solo(), ids.astype(np.int32), 3, densities, None)
    arcs = oracles.arcs_of(np.ones(ids.shape), ids, densities)
    assert_array_equal(found, oracles.conquest(arcs, densities))
