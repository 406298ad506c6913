import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.opf import oracles
from tests.opf.support import FEATURE_METRICS, blobs, each_reference, reference, tables
from timedlearn import KNNClassifier, KNNGraphOPFClassifier


@each_reference
def test_labels_equal_libopf(shared, name):
    given = reference(shared, name)
    model = KNNGraphOPFClassifier(5).fit(given["X_train"], given["y_train"])
    assert_array_equal(model.predict(given["X_test"]), given["graph_predicted"])


@pytest.mark.parametrize("metric", FEATURE_METRICS)
def test_every_metric_equals_the_oracle_and_its_precomputed_table(metric):
    (X, y), queries = blobs(seed=len(metric), spread=1.5), blobs(seed=99)[0]
    among, table = tables(X, queries, metric)
    held = np.sort(np.concatenate([np.flatnonzero(y == label)[4::5] for label in range(3)]))
    rest = np.delete(np.arange(len(y)), held)

    def hits(k):
        parts = among[np.ix_(rest, rest)], among[np.ix_(held, rest)]
        return np.sum(y[rest][oracles.graph_conquerors(*parts, k, y[rest])] == y[held])

    k = max((1, 3, 5, 9), key=hits)
    expected = y[oracles.graph_conquerors(among, table, k, y)]
    for name, rows, new in (metric, X, queries), ("precomputed", among, table):
        model = KNNGraphOPFClassifier(metric=name).fit(rows, y)
        assert model.n_neighbors_ == k
        assert_array_equal(model.predict(new), expected)


def test_the_training_row_with_the_querys_index_is_not_skipped():
    X, y = blobs(spread=3)
    assert_array_equal(KNNGraphOPFClassifier(1).fit(X, y).predict(X), y)


def test_probabilities_are_the_neighbours_shares_where_the_vote_agrees():
    (X, y), queries = blobs(spread=2), blobs(seed=1)[0]
    model = KNNGraphOPFClassifier(7).fit(X, y)
    votes, predicted = KNNClassifier(7).fit(X, y).predict_proba(queries), model.predict(queries)
    agrees = votes[np.arange(len(votes)), predicted] == votes.max(axis=1)
    assert 0 < agrees.mean() < 1
    assert_allclose(model.predict_proba(queries)[agrees], votes[agrees])
    assert_array_equal(model.predict_proba(queries).argmax(axis=1), predicted)


@pytest.mark.parametrize(("n", "k"), [(1, 1), (2, 1), (4, 3)])
def test_k_is_at_most_the_number_of_other_rows(n, k):
    X, y = np.arange(n)[:, None] ** 2, np.arange(n) // 2
    model = KNNGraphOPFClassifier((5, 9)).fit(X, y)
    assert model.n_neighbors_ == k
    assert model.predict([[-1]]) == [0]
