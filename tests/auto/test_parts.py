"""Each piece of arithmetic against a slow and obvious one."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.feature_selection import f_classif
from sklearn.model_selection import KFold, TimeSeriesSplit

from tests.auto.tables import noisy
from timedlearn import SVMClassifier
from timedlearn._task import HeldOut
from timedlearn.auto import Fitted
from timedlearn.auto._screening import rank_columns
from timedlearn.auto._stacking import Allowance, stack

THIRDS = np.full(3, 1 / 3)


def stacked(evidence, y, cost=(0, 0, 0)):
    """Stack results that each take these shares of the allowance."""
    losses = [-log_softmax(each, 0)[y, np.arange(len(y))].mean() for each in evidence]
    costs = dict(zip(Allowance._fields, cost, strict=True))
    results = [
        SimpleNamespace(evidence=each.astype(np.float32), loss=loss, **costs)
        for each, loss in zip(evidence, losses, strict=True)
    ]
    return stack(results, HeldOut(y, np.full(len(y), 1 / len(y))), THIRDS, Allowance(1, 1, 1))


def test_stacking_finds_the_optimum_drops_the_useless_and_keeps_its_allowance():
    _, y, proba = noisy(20_000, n_classes=3)
    rng = np.random.default_rng(1)
    evidence = 0.6 * (np.log(proba.T) + rng.normal(size=(4, 3, len(y))))
    evidence[3] = 0.2 * rng.normal(size=(3, len(y)))

    def loss(weights):
        return -log_softmax(np.tensordot(weights, evidence, 1), 0)[y, np.arange(len(y))].mean()

    found = stacked(evidence, y)
    assert found.loss == pytest.approx(minimize(loss, np.ones(4), bounds=[(0, None)] * 4).fun, 3e-3)
    assert found.loss == pytest.approx(loss(found.weights), rel=1e-4)
    assert (found.weights > 0).tolist() == [True, True, True, False]
    for cost in ((0.45, 0, 0), (0, 2.9, 0)):
        assert np.count_nonzero(stacked(evidence, y, cost).weights) == 2
    assert np.count_nonzero(stacked(evidence, y, (0, 0, 0.45)).weights) == 3  # each gains over 1%


def test_with_few_rows_equally_good_models_get_nearly_equal_weights():
    spreads = []
    for seed in range(20):
        _, y, proba = noisy(60, seed, n_classes=3)
        noise = np.random.default_rng(seed).normal(0, 0.3, (4, 3, 60))
        weights = stacked(np.log(proba.T) + noise, y).weights
        spreads.append(weights.max() / weights.sum())
    assert np.mean(spreads) < 0.5  # the unpenalised optimum gives its favourite about 0.7


@pytest.mark.parametrize("cv", [KFold(5), TimeSeriesSplit(3)])
def test_screening_ranks_columns_as_anova_does_on_each_folds_training_rows(cv):
    values, labels = np.random.default_rng(0).normal(1e6, 1, (90, 200)), np.arange(90) % 3
    trains = [train for train, _ in cv.split(values)]
    ranked = rank_columns(values, np.zeros(200, bool), labels, trains)
    for rows, columns in zip(trains, ranked, strict=True):
        merits = f_classif(values[rows] - 1e6, labels[rows])[0]
        assert set(columns[:20]) == set(np.argsort(-merits)[:20])


def test_an_svms_time_for_a_row_grows_with_its_support_vectors():
    rng = np.random.default_rng(0)

    def latency(n_rows):
        X, y = rng.normal(size=(n_rows, 200)), np.arange(n_rows) % 2
        svm = SVMClassifier(C=1, gamma=0.005).fit(X, y)
        return Fitted(svm, svm.classes_, 2, "decision_function").latency

    assert latency(1000) > 3 * latency(50)
