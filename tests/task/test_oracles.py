"""The counted measures, the calibrator and the copy finder, against slow and obvious versions."""

import numpy as np
import pytest
from scipy import optimize, sparse, special
from sklearn import metrics

from timedlearn._task import (
    COUNTED,
    HeldOut,
    Scorer,
    calibrate,
    calibrate_pairs,
    counted_score,
    first_copies,
    interval,
    merge_copies,
)
from timedlearn._task.target import capped_weights

ORACLES = {
    "accuracy": metrics.accuracy_score,
    "f1_macro": lambda *pair, **weights: metrics.f1_score(*pair, average="macro", **weights),
    "balanced_accuracy": metrics.balanced_accuracy_score,
}


@pytest.mark.filterwarnings("ignore:y_pred contains")
@pytest.mark.parametrize("name", COUNTED)
def test_counted_measures_are_scikit_learns(name):
    rng = np.random.default_rng(0)
    for weights in (None, rng.random(30)):
        labels, predicted = rng.choice([0, 1, 4], 30), rng.choice([0, 1, 2], 30)
        expected = ORACLES[name](labels, predicted, sample_weight=weights)
        assert counted_score(name, predicted, labels, weights) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["precision", "recall", "f1", "neg_log_loss"])
def test_quick_scorers_give_what_scikit_learns_do(name):
    rng = np.random.default_rng(0)
    held, proba = (
        HeldOut(rng.integers(2, size=30), rng.dirichlet([1] * 30)),
        rng.dirichlet([1, 1], 30).T,
    )
    for predicted in (rng.integers(2, size=30), np.ones(30, int)):
        quick, slow = (
            Scorer(each, np.array(["a", "b"]), np.array([0.4, 0.6])).score(proba, predicted, held)
            for each in (name, metrics.get_scorer(name))
        )
        assert quick == pytest.approx(slow)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["roc_auc_ovo", "precision_macro", "matthews_corrcoef"])
def test_an_interval_needs_nothing_special_of_a_scorer(name):
    labels = np.arange(30) % 3
    proba = special.softmax(np.random.default_rng(0).normal(np.eye(3)[:, labels]), axis=0)
    scorer, predicted = Scorer(name, np.array(list("abc")), np.full(3, 1 / 3)), labels.clip(1)
    held = HeldOut(labels, np.full(30, 1 / 30))
    low, high, _ = interval(scorer, proba, predicted, held)
    assert 0 < low < scorer.score(proba, predicted, held) < high <= 1


@pytest.mark.parametrize(
    ("n_classes", "n_rows", "scale"), [(2, 1000, 9), (5, 777, 0.1), (40, 900, 1)]
)
def test_a_calibration_has_the_least_log_loss(n_classes, n_rows, scale):
    rng = np.random.default_rng(n_classes)
    shares, weights = rng.dirichlet(np.full(n_classes, 5)), rng.dirichlet(np.full(n_rows, 5))
    held = HeldOut(rng.choice(n_classes, n_rows, p=shares), weights)
    scores = scale * (rng.normal(size=(n_classes, n_rows)) + 2 * np.eye(n_classes)[:, held.labels])

    def loss(point):
        logits = point[0] / scale * scores + point[1] * np.log(shares)[:, None]
        return held.log_loss(special.softmax(logits, axis=0))

    calibration, proba = calibrate(scores, held, shares, shares)
    logits = calibration.slope * scores + calibration.biases[:, None]
    np.testing.assert_allclose(proba, special.softmax(logits, axis=0), rtol=2e-5, atol=1e-9)
    assert held.log_loss(proba) == pytest.approx(optimize.minimize(loss, [1, 0]).fun, rel=2e-3)


def test_scores_that_mislead_become_the_classes_shares():
    labels, shares = np.arange(400) % 4 // 3, np.array([0.75, 0.25])
    scores = np.array([np.zeros(400), 1.0 - labels])
    _, proba = calibrate(scores, HeldOut(labels, np.full(400, 1 / 400)), shares, shares)
    np.testing.assert_allclose(proba[1], 0.25, atol=0.01)


def test_each_pair_gets_platts_sigmoid():
    rng, starts = np.random.default_rng(0), np.array([0, 150, 190, 400])
    labels, pairs = np.repeat(range(3), np.diff(starts)), np.array([[0, 1], [0, 2], [1, 2]])
    margins = 50 * (rng.normal(size=(2, 400)) + np.where(np.c_[0:2] >= labels, 1, -1))
    weights = rng.integers(3, size=400).astype(float)
    sigmoids = calibrate_pairs(margins, weights, starts, pairs, 2)
    for (first, second), sigmoid in zip(pairs, sigmoids, strict=True):
        sides = [(margins[second - 1], first, 1), (margins[first], second, -1)]

        def loss(point, sides=sides):
            total = 0
            for values, label, sign in sides:
                own = weights[labels == label]
                odds = sign * (point[0] / 50 * values[labels == label] + point[1])
                total += own @ (np.logaddexp(0, -odds) + odds / (own.sum() + 2))
            return total

        np.testing.assert_allclose(sigmoid * [50, 1], optimize.minimize(loss, [1, 0]).x, atol=0.02)


@pytest.mark.parametrize("form", [np.asarray, np.float32, np.asfortranarray, sparse.csr_array])
def test_copies_are_rows_of_equal_values_and_labels(form):
    rng = np.random.default_rng(0)
    X, labels = rng.choice([0.0, -0.0, 1, np.nan, -np.nan], (300, 3)), rng.integers(2, size=300)
    seen, keys = {}, np.column_stack([np.nan_to_num(X, nan=9), labels]).tolist()
    expected = [seen.setdefault(tuple(key), row) for row, key in enumerate(keys)]
    assert first_copies(form(X), labels).tolist() == expected


@pytest.mark.parametrize("n_heavy", [0, 1, 9, 100])
def test_no_capped_weight_is_over_the_root_of_the_rows_times_the_mean(n_heavy):
    weights = np.random.default_rng(0).uniform(1, 2, 900) * np.where(
        np.arange(900) < n_heavy, 1e9, 1
    )
    expected = weights
    for _ in range(100):
        expected = np.minimum(expected, 30 * expected.mean())
    np.testing.assert_allclose(capped_weights(weights, np.zeros(900, int)), expected)
    by_class = np.where(weights > 2, 1e9, 1)
    np.testing.assert_allclose(capped_weights(by_class, 1 * (weights > 2)), by_class)


def test_merged_rows_depend_neither_on_order_nor_on_repeats_for_weights():
    rng = np.random.default_rng(0)
    X, labels, weights = rng.random((40, 2)), rng.integers(3, size=40), rng.integers(3, size=40)
    rows = rng.permutation(np.repeat(np.arange(40), weights))
    kept, totals = merge_copies(X, labels, weights.astype(float))
    again, counts = merge_copies(X[rows], labels[rows], None)
    assert (kept.tolist(), totals.tolist()) == (rows[again].tolist(), counts.tolist())
    assert totals.tolist() == weights[kept].tolist()
