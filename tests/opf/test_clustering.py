import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score

from tests.datasets import AWKWARD, awkward
from tests.opf import oracles
from tests.opf.support import FEATURE_METRICS, blobs, each_reference, reference, tables
from timedlearn import OPFClustering
from timedlearn.opf._merging import Passes, merge_small


@each_reference
def test_clusters_and_k_equal_libopf(shared, name):
    given = reference(shared, name)
    model = OPFClustering(int(given["max_neighbors"])).fit(given["X_train"])
    assert model.n_neighbors_ == given["cluster_k"]
    assert_array_equal(model.labels_, given["clusters"] - given["clusters"].min())


@pytest.mark.parametrize("metric", FEATURE_METRICS)
def test_every_metric_equals_the_oracle_and_its_precomputed_table(metric):
    X, queries = blobs(120, seed=len(metric))[0], blobs(60, seed=99)[0]
    among, table = tables(X, queries, metric)
    k, clusters = oracles.clustering(among, 12)
    predicted = clusters[oracles.graph_conquerors(among, table, k)]
    for name, rows, new in (metric, X, queries), ("precomputed", among, table):
        model = OPFClustering(12, metric=name).fit(rows)
        assert (model.n_neighbors_, model.n_clusters_) == (k, clusters.max() + 1)
        assert_array_equal(model.labels_, clusters)
        assert_array_equal(model.predict(new), predicted)


def test_the_first_k_with_no_cut_is_taken():
    X = blobs(90, spread=0.05)[0]
    k, clusters = oracles.clustering(oracles.arc_weights(X, X), 25)
    model = OPFClustering(25, n_jobs=2).fit(X)
    assert model.n_neighbors_ == k < 25
    assert_array_equal(model.labels_, clusters)


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_rows_give_sound_clusters(name):
    X, _, queries = awkward(name, n_train=400)
    for size in None, 30:
        model = OPFClustering(8, min_cluster_size=size).fit(X)
        assert np.bincount(model.labels_).min() >= (size or 1)
        assert set(model.predict(queries)) <= set(range(model.n_clusters_))
        if name != "underflowing":  # where being at distance 0 is not transitive
            assert_array_equal(model.predict(X), model.labels_)  # so copies share a cluster


def test_copies_that_two_clusters_reach_at_once_stay_together():
    for seed in range(150):
        X = np.random.default_rng(seed).integers(0, 9, (60, 2))
        labels = OPFClustering(4).fit_predict(X)
        assert len(set(zip(*X.T, labels, strict=True))) == len(set(zip(*X.T, strict=True)))


@pytest.mark.parametrize("rows", [[[1.0]], [[1.0], [2.0]], [[7.0, 7.0]] * 80])
@pytest.mark.parametrize("size", [None, 500])
def test_one_row_two_rows_and_equal_rows_are_one_cluster(rows, size):
    model = OPFClustering(min_cluster_size=size).fit(rows)
    assert (model.n_clusters_, model.n_neighbors_) == (1, 1)
    assert not model.predict(np.add(rows, 3)).any()


@pytest.mark.parametrize("size", [2, 10, 0.2, 1.0])
def test_merging_joins_small_clusters_and_never_two_large_ones(size):
    X = blobs(400)[0]
    fine = OPFClustering(4).fit_predict(X)
    merged = OPFClustering(4, min_cluster_size=size).fit_predict(X)
    least = size if isinstance(size, int) else size * len(X)
    assert np.bincount(merged).min() >= least > np.bincount(fine).min()
    homes = [set(merged[fine == cluster]) for cluster in range(fine.max() + 1)]
    assert {len(home) for home in homes} == {1}
    large = [min(home) for home, n in zip(homes, np.bincount(fine), strict=True) if n >= least]
    assert len(set(large)) == len(large)
    assert list(dict.fromkeys(map(min, homes))) == list(range(merged.max() + 1))  # by peak


def test_a_small_cluster_crosses_its_highest_pass_and_then_its_shortest():
    clusters = np.array([0, 0, 1, 1, 2, 3], np.int32)
    ends = np.array([[4, 0], [4, 2], [5, 3], [1, 5], [0, 2]], np.int32)
    passes = Passes(ends, np.array([5.0, 6, 2, 2, 9]), np.array([1.0, 9, 4, 3, 1]))
    assert merge_small(clusters, passes, 2).tolist() == [0, 0, 1, 1, 1, 0]


@pytest.mark.parametrize("precomputed", [False, True])
def test_an_island_that_is_too_small_joins_the_nearest_cluster(precomputed):
    X = (np.repeat([0, 100, 70], [30, 30, 5]) + np.random.default_rng(0).random(65))[:, None]
    model = OPFClustering(3, min_cluster_size=20)
    if precomputed:
        X, model.metric = abs(X - X.T), "precomputed"
    assert adjusted_rand_score(model.fit_predict(X), np.repeat([0, 1], [30, 35])) == 1


def test_with_fewer_rows_than_neighbours_a_fifth_of_them_is_tried():
    X = blobs(40)[0]
    assert_array_equal(OPFClustering(40).fit_predict(X), OPFClustering(8).fit_predict(X))
    assert OPFClustering(39).fit(X).n_clusters_ == 1 < OPFClustering(8).fit(X).n_clusters_


def test_two_moons_are_found():
    X, y = make_moons(1000, noise=0.05, random_state=0)
    assert adjusted_rand_score(OPFClustering(min_cluster_size=0.3).fit_predict(X), y) == 1
