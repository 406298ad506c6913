import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier

from tests import oracles
from tests.datasets import awkward
from timedlearn import KNNClassifier


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("k", [1, 4, 9])
def test_untied_answers_equal_scikit_learn(k, weights):
    X, y, queries = awkward("normal")
    queries[:5] = X[:5]
    ours = KNNClassifier(k, weights=weights).fit(X, y)
    theirs = KNeighborsClassifier(k, weights=weights, algorithm="kd_tree").fit(X, y)
    assert_array_equal(ours.predict(queries), theirs.predict(queries))
    assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries), atol=1e-12)
    assert_allclose(ours.kneighbors(queries), theirs.kneighbors(queries), atol=1e-12)
    assert_array_equal(ours.kneighbors(return_distance=False), theirs.kneighbors()[1])


@pytest.mark.parametrize(
    ("metric", "in_scipy"),
    [("manhattan", "cityblock"), ("canberra", "canberra"), ("bray_curtis", "braycurtis")],
)
def test_metrics_mean_what_they_do_in_scipy(metric, in_scipy):
    X, y, queries = awkward("mixed")
    distances, _ = KNNClassifier(metric=metric).fit(X, y).kneighbors(queries)
    assert_allclose(distances, np.sort(cdist(queries, X, in_scipy))[:, :5], rtol=1e-12)


@pytest.mark.parametrize("name", ["normal", "wide", "grid", "duplicated", "binary"])
def test_leave_one_out_picks_the_best_k(name):
    X, y, _ = awkward(name)
    among = oracles.sums(X, X)
    np.fill_diagonal(among, np.inf)
    others = oracles.neighbours(among, 9)[1]
    hits = {
        k: sum(np.bincount(y[row[:k]]).argmax() == own for row, own in zip(others, y, strict=True))
        for k in (1, 3, 5, 9)
    }
    model = KNNClassifier((9, 1, 5, 3)).fit(X, y)
    assert model.n_neighbors_ == max(hits, key=hits.get)
    assert_array_equal(model.kneighbors(n_neighbors=9, return_distance=False), others)


def test_with_fewer_samples_than_k_all_vote():
    model = KNNClassifier(5).fit([[0], [1], [2]], [0, 1, 1])
    assert model.n_neighbors_ == 3
    assert_allclose(model.predict_proba([[0]]), [[1 / 3, 2 / 3]])
    assert KNNClassifier((1, 3, 5)).fit([[0], [1]], [0, 1]).n_neighbors_ == 1
    with pytest.raises(ValueError, match="n_neighbors is 4, but there are only 3"):
        model.kneighbors([[0]], 4)


@pytest.mark.parametrize("algorithm", ["tree", "brute"])
def test_tie_rules(algorithm):
    X, y = [[1, 0], [0, 1]], ["z", "a"]
    assert KNNClassifier(1, algorithm=algorithm).fit(X, y).predict([[0, 0]]) == ["z"]
    assert KNNClassifier(2, algorithm=algorithm).fit(X, y).predict([[1, 0]]) == ["a"]


@pytest.mark.parametrize("k", [0, -1, 1.5, "3", (), (1, 0), None, True])
def test_a_bad_k_is_named(k):
    with pytest.raises(ValueError, match="n_neighbors"):
        KNNClassifier(k).fit([[0]], [0])
