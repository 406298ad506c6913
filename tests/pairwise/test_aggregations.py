import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.naive_bayes import GaussianNB

from tests import oracles
from tests.pairwise.support import Counting, blobs, completed
from timedlearn import PairwiseClassifier
from timedlearn.pairwise import _aggregations

# Class 0 beats 1 and 2 narrowly and loses to 3; class 1 beats 2 and 3 clearly; 2 beats 3.
WORKED = completed([[0, 0.55, 0.6, 0.4], [0, 0, 0.9, 0.8], [0, 0, 0, 0.7], [0, 0, 0, 0]])
CIRCLE = completed([[0, 1, 0], [0, 0, 1], [0, 0, 0]])


def fitted(aggregation, sizes, matrix):
    y = np.repeat(np.arange(len(sizes)), sizes)
    model = PairwiseClassifier("precomputed", aggregation=aggregation)
    return model.fit(matrix.repeat(len(y), axis=0), y)


@pytest.mark.parametrize(
    ("aggregation", "scores", "winner"),
    [
        ("vote", [2, 2, 1, 1], 0),
        ("weighted", [1.55, 2.15, 1.2, 1.1], 1),
        ("non_dominance", [0.8, 0.9, 0.2, 0.4], 1),
        ("dag", [0, 1, 0, 0], 1),  # 3 beats 0; 1 beats 3; 1 beats 2
    ],
)
def test_worked_example(aggregation, scores, winner):
    model = fitted(aggregation, [1, 1, 1, 1], WORKED)
    np.testing.assert_allclose(model.predict_proba(WORKED)[0], np.divide(scores, sum(scores)))
    assert model.predict(WORKED) == winner


def test_coupling_recovers_consistent_probabilities_and_minimises_the_rest():
    p = np.array([0.1, 0.2, 0.3, 0.4])
    np.testing.assert_allclose(
        _aggregations.coupling(completed(p[:, None] / (p[:, None] + p)))[0], p
    )
    r = WORKED[0]
    best = minimize(
        lambda p: np.square(r.T * p[:, None] - r * p).sum(),
        np.full(4, 0.25),
        constraints={"type": "eq", "fun": lambda p: p.sum() - 1},
        tol=1e-14,
    )
    np.testing.assert_allclose(_aggregations.coupling(WORKED)[0], best.x, atol=1e-6)


def test_coupling_solves_every_outcome_of_hard_votes():
    outcomes = (np.arange(2**10)[:, None] >> np.arange(10) & 1).astype(float)
    model = PairwiseClassifier("precomputed", aggregation="coupling").fit(outcomes[:5], range(5))
    unbeaten = model.score_matrices(outcomes).sum(axis=2) == 4
    probabilities = model.predict_proba(outcomes)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_allclose(probabilities[unbeaten], 1)


def test_dynamic_worked_examples():
    near = np.array([[2, 3] * 6 + [1] * 12, [2] * 20 + [0, 1, 1, 1], [3] * 24])
    scores = _aggregations.dynamic(WORKED.repeat(3, axis=0), near)
    np.testing.assert_allclose(scores, [[0, 0, 0.7, 0.3], [0.6, 0, 0.4, 0], [0, 0, 0, 1]])


def test_competence_worked_examples():
    matrices = completed([[0, 0.6, 0.5], [0, 0, 1], [0, 0, 0]]).repeat(2, axis=0)
    scores = _aggregations.competence(matrices, np.array([[1.0, 2, 3], [0, 0, 1]]))
    expected = [[0.6 * 0.8 + 0.5 * 0.9, 0.4 * 0.2 + 9 / 13, 0.5 * 0.1], [0.3 + 0.5, 0.2 + 1, 0]]
    np.testing.assert_allclose(scores, expected)


def test_templates_worked_example():
    model = PairwiseClassifier("precomputed", aggregation="templates")
    model.fit([[0.9], [0.7], [0.6], [0.4]], ["a", "a", "b", "b"])  # means 0.8 and 0.5
    assert model.predict([[0.66], [0.64], [0.5]]).tolist() == ["a", "b", "b"]
    np.testing.assert_allclose(model.predict_proba([[0.7], [0.5]]), [[0.8, 0.2], [0, 1]])


@pytest.mark.parametrize(
    "aggregation", ["vote", "weighted", "coupling", "non_dominance", "templates"]
)
@pytest.mark.parametrize(("sizes", "winner"), [([2, 2, 2], 0), ([1, 3, 3], 1), ([2, 1, 4], 2)])
def test_a_circle_goes_to_the_larger_class_then_the_lower(aggregation, sizes, winner):
    model = fitted(aggregation, sizes, CIRCLE)
    assert model.predict(CIRCLE) == model.predict_proba(CIRCLE).argmax() == winner


@pytest.mark.parametrize(("sizes", "winner"), [([2, 2, 2], 0), ([1, 3, 3], 1), ([2, 1, 4], 2)])
def test_a_drawn_game_of_the_dag_follows_the_tie_rule(sizes, winner):
    even = completed(np.full((3, 3), 0.5))
    assert fitted("dag", sizes, even).predict(even) == winner


def test_the_dag_follows_its_definition_and_runs_one_classifier_a_round():
    X, y = blobs(6, spread=6)
    model = PairwiseClassifier(Counting(), aggregation="dag").fit(X, y)
    expected = []
    for matrix in model.score_matrices(X):
        left = list(range(6))
        while len(left) > 1:
            left.pop(-1 if matrix[left[0], left[-1]] > 0.5 else 0)
        expected += left
    Counting.calls.clear()
    assert model.predict(X).tolist() == expected
    assert sum(Counting.calls) == 5 * len(X)


@pytest.mark.parametrize("aggregation", ["dynamic", "competence"])
def test_the_aggregations_that_search_follow_their_definitions(aggregation):
    X, y = blobs(4, 160, spread=3.5)
    y[y == 3] = [3] * 3 + [2] * 37  # a class with fewer than 5 rows
    model = PairwiseClassifier(GaussianNB(), aggregation=aggregation).fit(X, y)
    queries = X + 1
    table, expected = oracles.sums(queries, X), []
    for r, distances in zip(model.score_matrices(queries), table, strict=True):
        if aggregation == "dynamic":
            ranked, k = y[np.argsort(distances)], 12
            while len(set(ranked[:k])) == 1 and k < 24:
                k += 1
            near = sorted(set(ranked[:k]))
            expected.append(near[r[np.ix_(near, near)].sum(axis=1).argmax()])
        else:
            d = np.array([np.sort(distances[y == c] ** 0.5)[:5].mean() for c in range(4)]) ** 2
            expected.append((r * d / (d[:, None] + d)).sum(axis=1).argmax())
    assert model.predict(queries).tolist() == expected


def test_the_default_follows_the_votes_and_breaks_their_ties_by_weight():
    narrow_winner = completed([[0, 0.55, 0.55], [0, 0, 1], [0, 0, 0]])
    circle = completed([[0, 0.6, 0.4], [0, 0, 0.9], [0, 0, 0]])
    model = PairwiseClassifier("precomputed").fit(circle.repeat(3, axis=0), [0, 1, 2])
    both = np.vstack([narrow_winner, circle])
    assert model.predict(both).tolist() == model.predict_proba(both).argmax(1).tolist() == [0, 1]
    assert model.set_params(aggregation="weighted").predict(both).tolist() == [1, 1]
