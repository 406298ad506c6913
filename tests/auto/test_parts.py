"""Each piece of arithmetic against a slow and obvious one."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn import metrics
from sklearn.feature_selection import f_classif

from tests.auto.tables import noisy
from timedlearn import SVMClassifier
from timedlearn.auto import _network
from timedlearn.auto._assessment import mean_auc
from timedlearn.auto._calibration import Truth, calibrate
from timedlearn.auto._data import Data
from timedlearn.auto._decision import Rule, macro_f1_rule
from timedlearn.auto._estimators import Fitted
from timedlearn.auto._scoring import COUNTED, counted_score
from timedlearn.auto._screening import screen
from timedlearn.auto._split import Labelled, split_rows, widened
from timedlearn.auto._stacking import Entry, stack


def truth_of(labels):
    return Truth(labels, np.full(len(labels), 1 / len(labels)))


@pytest.mark.parametrize("seed", range(4))
def test_scores_are_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    labels, predicted = rng.integers(3, size=60), rng.integers(1, 4, size=60)
    truth, proba = Truth(labels, rng.random(60)), rng.integers(5, size=(3, 60)) / 4
    expected = (
        metrics.accuracy_score(labels, predicted, sample_weight=truth.weights),
        metrics.f1_score(labels, predicted, average="macro", sample_weight=truth.weights),
        metrics.recall_score(
            labels, predicted, labels=[0, 1, 2], average="macro", sample_weight=truth.weights
        ),
    )
    assert [counted_score(name, predicted, truth, 5) for name in COUNTED] == pytest.approx(expected)
    areas = [
        metrics.roc_auc_score(labels == c, proba[c], sample_weight=truth.weights) for c in range(3)
    ]
    assert mean_auc(proba, truth) == pytest.approx(np.mean(areas))


@pytest.mark.parametrize("scale", [0.05, 1, 30])
def test_calibration_undoes_a_wrong_scale_and_a_thinned_class(scale):
    _, y, proba = noisy(6000, n_classes=3, shift=1)
    prior = np.bincount(y) / len(y)
    scores = scale * np.log(proba / prior).T  # as if learned from equal classes
    _, calibrated = calibrate(scores, truth_of(y), np.full(3, 1 / 3), prior)
    assert np.abs(calibrated - proba.T).mean() < 0.015


def entries_of(evidence, y, prior, seconds):
    losses = [
        -log_softmax(each + np.log(prior)[:, None], 0)[y, np.arange(len(y))] for each in evidence
    ]
    return [
        Entry("", None, each.astype(np.float32), loss.mean(), 0, cost, 1)
        for each, loss, cost in zip(evidence, losses, seconds, strict=True)
    ]


def test_stacking_finds_the_optimum_drops_the_useless_and_keeps_its_budget():
    _, y, proba = noisy(5000, n_classes=3)
    rng, prior = np.random.default_rng(1), np.full(3, 1 / 3)
    evidence = 0.6 * (np.log(proba.T) + rng.normal(size=(4, 3, 5000)))
    evidence[3] = 0.2 * rng.normal(size=(3, 5000))

    def loss(weights):
        return -log_softmax(np.tensordot(weights, evidence, 1), 0)[y, np.arange(5000)].mean()

    best = minimize(loss, np.ones(4), bounds=[(0, None)] * 4)
    found = stack(entries_of(evidence, y, prior, [0.1] * 4), truth_of(y), prior, 1.0)
    assert found.loss == pytest.approx(best.fun, rel=2e-3)
    assert found.loss == pytest.approx(loss(found.weights), rel=1e-4)
    assert (found.weights > 0).tolist() == [True, True, True, False]
    thrifty = stack(entries_of(evidence, y, prior, [0.45] * 4), truth_of(y), prior, 1.0)
    assert np.count_nonzero(thrifty.weights) == 2


def test_the_rule_for_macro_f1_is_as_good_as_a_search():
    _, y, proba = noisy(20_000, n_classes=3, shift=2)
    truth, prior = truth_of(y), np.bincount(y) / len(y)

    def score(rule):
        return counted_score("f1_macro", rule.decide(proba.T), truth, 3)

    grid = 1.5 ** np.arange(6)
    searched = max(score(Rule(np.array([1, a, b]), np.zeros(3))) for a in grid for b in grid)
    assert score(macro_f1_rule(proba.T, truth, prior)) > searched - 0.005
    assert searched > score(Rule.by_prior(prior)) + 0.03


@pytest.mark.parametrize("has_groups", [False, True])
@pytest.mark.parametrize(("most", "use_folds"), [(10**6, True), (10**6, False), (2000, False)])
def test_a_split_keeps_groups_rare_classes_and_true_shares(has_groups, most, use_folds):
    rng = np.random.default_rng(0)
    labels = rng.choice(3, 12_000, p=[0.9, 0.09, 0.01])
    labels[77], weights = 3, (np.arange(12_000) % 10 > 0) * 1.0
    groups = rng.integers(900, size=12_000) if has_groups else None
    table = Labelled(labels, 4, weights, groups)
    split, _ = split_rows(table, None, most, 10**6, use_folds, 0)
    assert len(split.rows) < 1.1 * most
    assert split.n_folds == (5 if use_folds else 1)
    assert np.isin(np.flatnonzero((labels >= 2) * weights), split.rows).all()
    held_shares = np.bincount(split.held_labels, split.held_weights)
    assert held_shares[:3] == pytest.approx([0.9, 0.09, 0.01], rel=0.2)
    for each in (split, widened(split, table, 10**6, 1)):
        assert len(set(each.rows)) == len(each.rows)
        assert weights[each.rows].all()
        for fold in range(each.n_folds):
            train, held = each.rows[each.train(fold)], each.rows[each.held(fold)]
            assert sorted([*train, *held]) == sorted(each.rows)
            assert set(groups[train]).isdisjoint(groups[held]) if has_groups else 77 in train


@pytest.mark.parametrize("use_folds", [False, True])
def test_screening_ranks_columns_as_anova_does_on_each_folds_training_rows(use_folds):
    rng = np.random.default_rng(0)
    split, _ = split_rows(Labelled(np.arange(90) % 3, 3, None, None), None, 90, 90, use_folds, 0)
    values = rng.normal(1e6, 1, (90, 200))
    for fold, kept in enumerate(screen(values, np.zeros(200, bool), split, 20)):
        rows = split.train(fold)
        merits = f_classif(values[rows] - 1e6, split.labels[rows])[0]
        assert set(kept) == set(np.argsort(-merits)[:20])


@pytest.mark.parametrize("shape", [(5, 7, 3), (256, 96, 128), (101, 300, 64), (70, 900, 10)])
def test_the_tiled_product_is_the_product(shape):
    rng, (rows, inner, columns) = np.random.default_rng(0), shape
    left, right = rng.random((2, inner, rows)).swapaxes(1, 2), rng.random((2, inner, columns))
    np.testing.assert_allclose(_network._product(left, right), left @ right)
    np.testing.assert_allclose(_network._product(left[0], right[0]), left[0] @ right[0])


def test_the_networks_gradient_matches_finite_differences():
    X, y, _ = noisy(100, n_classes=3)
    data = Data.prepare(X, Labelled(y, 3, None, None), {}, np.inf, 0)
    trainer = _network.NetworkTrainer(data, 0, hidden=(8, 6), rate=0.01, decay=0)
    rng = np.random.default_rng(0)
    trainer.weights[:] = rng.normal(0, 0.5, len(trainer.weights))
    places = rng.integers(100, size=(5, trainer.batch))
    rows, labels, weights = data.scaled(100)[places], y[places], rng.random(places.shape)
    trainer._backpropagate(rows, labels, weights)

    def loss(flat):
        total = 0
        for fold in range(5):
            network = _network.Network([(w[fold], b[fold, 0]) for w, b in trainer._layers(flat)])
            logs = log_softmax(network.outputs(rows[fold]), 0)
            total -= weights[fold] @ logs[labels[fold], np.arange(trainer.batch)]
        return total

    for direction in rng.normal(0, 1e-7, (5, len(trainer.weights))):
        change = loss(trainer.weights + direction) - loss(trainer.weights - direction)
        assert change / 2 == pytest.approx(trainer.gradient @ direction, rel=1e-3)


@pytest.mark.parametrize("share", [0.5, 0.2])
@pytest.mark.parametrize("spread", [0.002, 0.02])
def test_the_f1_rule_gives_every_class_when_probabilities_vary_little(share, spread):
    rng = np.random.default_rng(0)
    chance = rng.normal(share, spread, 5000)
    labels = (rng.random(5000) < chance).astype(int)
    proba, prior = np.array([1 - chance, chance]), np.bincount(labels) / 5000
    predicted = macro_f1_rule(proba, truth_of(labels), prior).decide(proba)
    assert metrics.f1_score(labels, predicted, average="macro") > 0.485


def test_an_svms_latency_grows_with_its_support_vectors():
    rng = np.random.default_rng(0)

    def latency(n_rows):
        X, y = rng.normal(size=(n_rows, 200)), np.arange(n_rows) % 2
        svm = SVMClassifier(C=1, gamma=0.005).fit(X, y)
        return Fitted(svm, svm.classes_, 2, "scaled", "decision_function", None, None).latency

    assert latency(50) == 1
    assert latency(1000) > 3
