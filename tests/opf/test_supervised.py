import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests import oracles
from tests.datasets import AWKWARD, awkward
from timedlearn import OPFClassifier


@pytest.mark.parametrize("name", AWKWARD)
def test_the_model_equals_the_definition(name):
    X, y, queries = awkward(name, n_train=250)
    among, table = oracles.sums(X, X), oracles.sums(queries, X)
    prototypes, costs = oracles.forest(among, y)
    model = OPFClassifier(algorithm="tree").fit(X, y)

    assert_array_equal(model.prototype_indices_, prototypes)
    assert_array_equal(model.path_costs_, 1e5 * np.log1p(costs))
    assert_array_equal(model.predict(queries), y[oracles.conquerors(table, costs)])
    assert_array_equal(model.predict_proba(queries).argmax(axis=1), model.predict(queries))


@pytest.mark.parametrize("name", ["normal", "grid", "duplicated", "all-equal"])
def test_predecessors_trace_optimum_paths_to_prototypes(name):
    X, y, _ = awkward(name, n_train=250)
    model = OPFClassifier(metric="manhattan").fit(X, y)
    among = oracles.sums(X, X, "manhattan")
    for start in range(len(y)):
        row, longest = start, 0
        for _ in range(len(y)):
            if (before := model.predecessors_[row]) >= 0:
                row, longest = before, max(longest, among[row, before])
        assert row in model.prototype_indices_
        assert (y[row], longest) == (y[start], model.path_costs_[start])


@pytest.mark.parametrize(
    ("metric", "weight"),
    [("log_euclidean", np.log1p), ("euclidean", np.sqrt), ("squared_chord", np.array)],
)
def test_probabilities_are_proportional_to_inverse_path_costs(metric, weight):
    X, y, queries = map(abs, awkward("normal", n_classes=4))
    costs = oracles.forest(oracles.sums(X, X, metric), y)[1]
    offers = weight(np.maximum(costs, oracles.sums(queries, X, metric)))
    odds = np.column_stack([1 / offers[:, y == label].min(axis=1) for label in range(4)])
    shares = OPFClassifier(metric=metric).fit(X, y).predict_proba(queries)
    assert_allclose(shares, odds / odds.sum(axis=1, keepdims=True), rtol=1e-12)


def test_a_query_on_a_prototype_is_certain():
    assert OPFClassifier().fit([[0], [1]], [0, 1]).predict_proba([[1]]).tolist() == [[0, 1]]


@pytest.mark.parametrize("algorithm", ["tree", "brute"])
def test_a_tie_goes_to_the_earlier_sample(algorithm):
    model = OPFClassifier(algorithm=algorithm).fit([[1, 0], [0, 1]], ["z", "a"])
    assert model.predict([[0, 0]]) == ["z"]
