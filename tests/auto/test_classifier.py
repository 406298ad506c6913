"""The chooser as a user meets it: any table in, a sound model and honest figures out."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import load_wine
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.auto.tables import customers, noisy, quick
from timedlearn import AutoClassifier, load, save
from timedlearn._table import EXPECTED_FAILED_CHECKS
from timedlearn.io import DataWarning

OURS = {"boost", "trees", "network", "kernel", "lsvm", "ksvm", "knn", "opf"}


@pytest.mark.filterwarnings("ignore:Nothing beat", "ignore:Column")
@parametrize_with_checks(
    [AutoClassifier(time_limit=None, max_iter=2, scoring="accuracy")],
    expected_failed_checks=lambda _: EXPECTED_FAILED_CHECKS,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_every_candidate_races_and_a_seed_fixes_the_model_on_any_threads():
    X, y = load_wine(return_X_y=True)
    one, two = (quick(candidates=None, n_jobs=n).fit(X[::2], y[::2]) for n in (1, 2))
    board = one.leaderboard_.set_index("candidate")
    assert set(board.index) == OURS | {"baseline"}
    assert (board.loc[list(OURS), "score"] > 0.85).all()
    assert board.weight.sum() == pytest.approx(1)
    assert board.loc["baseline", "accuracy"] == pytest.approx(np.bincount(y[::2]).max() / 89)
    assert one.stop_reason_ == "converged"
    assert one.score(X[1::2], y[1::2]) > 0.93
    np.testing.assert_array_equal(one.predict_proba(X), two.predict_proba(X))
    np.testing.assert_allclose(one.predict_proba(X[5:6]), one.predict_proba(X)[5:6], atol=1e-7)
    losses = [step["log_loss"] for step in one.history_]
    assert losses == sorted(losses, reverse=True)


@pytest.mark.parametrize("convert", [lambda X: X, lambda X: pl.DataFrame(X.to_dict("list"))])
def test_a_raw_table_needs_no_preparation(convert):
    (X, y), (X_new, y_new) = customers(2500), customers(1500, seed=1)
    X, X_new = (convert(each.assign(plan=each.plan.fillna(""))) for each in (X, X_new))
    model = quick(max_iter=1).fit(X, y)
    assert model.columns_ == {
        "customer": "ignored",
        "joined": "date",
        "remark": "text",
        "town": "category",
        "plan": "category",
        "fee": "number",
        "country": "ignored",
    }
    falls = model.importances(X_new, y_new)
    assert falls[["joined", "remark", "town"]].min() > 0.05 > falls["plan"]
    assert falls["customer"] == 0
    shares = pd.Series(model.feature_importances_, list(model.columns_))
    assert (
        shares[["joined", "remark", "town"]].min() > 0.1 > shares["plan"] >= shares["customer"] == 0
    )
    assert shares.sum() == pytest.approx(1)
    score = metrics.f1_score(y_new, model.predict(X_new), average="macro")
    assert abs(score - model.scores_["score"]) < 1.5 * model.scores_["uncertainty"] < 0.05


def test_the_user_overrules_how_a_column_is_read():
    X, y = customers(200)
    model = quick(max_iter=1, columns={"fee": "ignored", "joined": "category"}).fit(X, y)
    assert (model.columns_["fee"], model.columns_["joined"]) == ("ignored", "category")
    np.testing.assert_array_equal(model.predict(X), model.predict(X.assign(fee="free")))
    with pytest.raises(ValueError, match="no column 'Fee' among 'customer'"):
        quick(columns={"Fee": "number"}).fit(X, y)
    with pytest.raises(ValueError, match="got 'nominal'"):
        quick(columns={"fee": "nominal"}).fit(X, y)


def test_a_row_counter_in_a_sorted_table_does_not_leak():
    X, y, _ = noisy(400)
    order = np.argsort(y)
    model = quick().fit(np.column_stack([np.arange(400), X[order]]), y[order])
    assert model.columns_[0] == "ignored"
    assert model.scores_["accuracy"] < 0.85


def test_a_column_that_gives_the_label_away_earns_a_warning():
    X, y, _ = noisy(300)
    frame = pd.DataFrame(X).add_prefix("x").assign(closed=np.where(y == 1, X[:, 4], np.nan))
    with pytest.warns(DataWarning, match="Column 'closed' alone gives the label away"):
        model = quick(max_iter=1).fit(frame, y)
    assert model.giveaways_ == ["closed"]
    assert "alone gives the label away" in model._repr_html_()


@pytest.mark.parametrize("width", [5, 9000])
def test_on_noise_nothing_beats_the_baseline(width):
    rng = np.random.default_rng(0)
    X, y = rng.random((100, width), np.float32), rng.integers(2, size=100)
    with pytest.warns(UserWarning, match="Nothing beat the baseline"):
        model = quick(time_limit=1, max_iter=1).fit(X, y)
    assert not model.scores_["beats_baseline"]
    assert model.leaderboard_.candidate[0] == "baseline"
    assert model.scores_["log_loss"] > 0.62


def test_probabilities_are_close_to_the_true_ones():
    (X, y, _), (X_new, _, truth) = noisy(1500, 0, 3, shift=1), noisy(2000, 1, 3, shift=1)
    for candidate in ("lsvm", "knn"):
        proba = quick(candidates=[candidate], max_iter=1).fit(X, y).predict_proba(X_new)
        for low in (0.1, 0.4, 0.7):
            band = (low < proba) & (proba < low + 0.2)
            assert proba[band].mean() == pytest.approx(truth[band].mean(), abs=0.05)


def test_predict_serves_the_scoring():
    (X, y, _), (X_new, y_new, _) = noisy(1000, 0, shift=3), noisy(3000, 1, shift=3)

    def cost(model, X, y):  # a missed case costs thirty false alarms
        assert X.shape[1] == 5
        return -np.mean(np.where(y == 1, 30, 1) * (model.predict(X) != y))

    given = {}
    for scoring in ("accuracy", "roc_auc", "f1", "f1_macro", "balanced_accuracy", cost):
        model = quick(candidates=["lsvm"], scoring=scoring, max_iter=1).fit(X, y)
        given[scoring] = model.predict(X_new).mean()
        if scoring in ("accuracy", "roc_auc"):
            assert (model.predict(X_new) == model.predict_proba(X_new).argmax(axis=1)).all()
        if scoring in ("roc_auc", cost):
            measured = metrics.get_scorer(scoring)(model, X_new, y_new)
            assert abs(measured - model.scores_["score"]) < 1.5 * model.scores_["uncertainty"]
    assert given["accuracy"] < min(given["f1"], given["f1_macro"])
    assert given["f1_macro"] < given["balanced_accuracy"] < given[cost]


def test_groups_are_not_split_apart():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 8)
    X = rng.normal(size=(60, 4))[groups] + rng.normal(0, 0.01, (480, 4))
    y = rng.integers(2, size=60)[groups]
    assert quick(candidates=["knn"], cv="random").fit(X, y).scores_["accuracy"] > 0.95
    with pytest.warns(UserWarning, match="Nothing beat the baseline"):
        honest = quick(candidates=["knn"]).fit(X, y, groups=[f"p{n}" for n in groups]).scores_
    assert abs(honest["score"] - 0.5) < honest["uncertainty"] + 0.1


def test_oversampled_copies_do_not_flatter_the_score():
    X, y, _ = noisy(150)
    model = quick(candidates=["trees"]).fit(np.tile(X, (4, 1)), np.tile(y, 4))
    assert model.scores_["rows"] == 150
    assert model.scores_["accuracy"] < 0.85


def test_weights_move_the_probabilities_and_zero_removes_a_row():
    X, y, _ = noisy(400)
    plain = quick(max_iter=1).fit(X, y).predict_proba(X)[:, 1].mean()
    heavy = quick(max_iter=1, class_weight={1: 6}).fit(X, y).predict_proba(X)[:, 1].mean()
    assert heavy > plain + 0.15
    model = quick(max_iter=1).fit(X, np.where(np.arange(400) < 50, 2, y), np.arange(400) >= 50)
    assert model.predict_proba(X)[:, 2].max() < 1e-6
    assert 2 not in model.predict(X)


@pytest.mark.parametrize("candidate", ["knn", "opf", "lsvm", "kernel", "network"])
def test_every_candidate_learns_from_the_weights(candidate):
    X, y, _ = noisy(600)
    y[::2] = 1 - y[::2]  # wrong labels, which count for nearly nothing
    model = quick(candidates=[candidate], max_iter=1).fit(X, y, np.tile([0.01, 1], 300))
    assert model.score(*noisy(1000, seed=1)[:2]) > 0.57  # by the labels alone, 0.5


@pytest.mark.parametrize("features", ["pairs", "crossed"])
def test_generated_features_find_what_single_columns_hide(features, monkeypatch, tmp_path):
    portfolio = [
        ("boost", each, {"learning_rate": 0.5, "max_depth": 1}) for each in ("plain", features)
    ]
    monkeypatch.setattr("timedlearn.auto._candidates.PORTFOLIO", portfolio)
    rng = np.random.default_rng(0)
    size, ratio, codes = (
        rng.lognormal(0, 2, 1500),
        rng.normal(1, 0.05, 1500),
        rng.integers(12, size=(1500, 3)),
    )
    X, y = np.column_stack([size, size * ratio]), ratio + rng.normal(0, 0.01, 1500) > 1
    if features == "crossed":
        X, y = pd.DataFrame(codes).astype(str).radd("c"), (codes[:, 0] + codes[:, 1]) % 12 < 6
    model = quick(max_iter=2).fit(X[:1000], y[:1000])
    assert model.history_[0]["score"] < 0.6
    assert model.score(X[1000:], y[1000:]) > 0.88
    assert model.feature_importances_[:2].min() > 0.3
    save(model, tmp_path / "model.npz")
    for copy in (load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("n_values", [4, 110])
def test_columns_made_from_labels_do_not_flatter_the_held_out_loss(n_values, monkeypatch):
    portfolio = [
        ("boost", "crossed" if n_values == 4 else "plain", {"learning_rate": 0.3, "least_gain": 0})
    ]
    monkeypatch.setattr(
        "timedlearn.auto._candidates.PORTFOLIO", [("lsvm", "plain", {"C": 1}), *portfolio]
    )
    rng = np.random.default_rng(0)
    codes = rng.integers(n_values, size=(2000, 4))
    chance = rng.uniform(0.1, 0.9, (n_values, 4))[codes[:, 0], codes[:, 1] % 4 * (n_values == 4)]
    X, y = pd.DataFrame(codes).astype(str).radd("c"), rng.random(2000) < chance
    model = quick(candidates=None, max_iter=2).fit(X, y)
    assert model.scores_["log_loss"] > metrics.log_loss(y, chance)  # that of the truth


def test_a_wide_table_keeps_signal_that_no_single_column_shows():
    X = np.random.default_rng(0).random((1200, 300)) > 0.5
    y = (X[:, :150].sum(axis=1) > 75).astype(int)
    assert (
        quick(candidates=["lsvm", "boost"], max_iter=3)
        .fit(X[:900], y[:900])
        .score(X[900:], y[900:])
        > 0.75
    )


class Broken(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        raise RuntimeError("out of order")

    def predict(self, X):
        raise AssertionError


class LabelsOnly(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        return self

    def predict(self, X):
        return (X[:, 1] > X[:, 0]).astype(int)


def test_any_classifier_races_and_one_that_fails_is_passed_over():
    X, y, _ = noisy(300)
    X[::9, 3] = np.nan
    boosted = HistGradientBoostingClassifier(max_iter=3)
    candidates = [
        Broken(),
        LogisticRegression(),
        RidgeClassifier(),
        LabelsOnly(),
        ("mine", boosted),
    ]
    board = quick(candidates=candidates).fit(X, y).leaderboard_.set_index("candidate")
    assert board.loc["Broken", "note"] == "failed: RuntimeError: out of order"
    assert board.loc["Broken", "weight"] == 0
    assert (board.drop(["Broken", "baseline"]).accuracy > 0.65).all()
    assert len(board) == 6
    assert not hasattr(boosted, "classes_")
    with pytest.warns(UserWarning, match="Broken failed: RuntimeError"):
        model = quick(candidates=[Broken()]).fit(X, y)
    assert (len(set(model.predict(X))), model.stop_reason_) == (1, "error")


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"candidates": ["forest"]}, "one of 'boost'"),
        ({"candidates": "boost"}, "must be a list"),
        ({"candidates": [LogisticRegression]}, "must be a classifier"),
        ({"scoring": "f2"}, "f2"),
        ({"scoring": None}, "scoring must be"),
        ({"max_iter": 0}, "max_iter"),
        ({"keep_rows": "no"}, "keep_rows"),
        ({"cv": "stratified"}, "cv"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        quick(**parameters).fit(*noisy(20)[:2])


@pytest.mark.parametrize(
    ("X", "y", "cause"),
    [
        ([[1.5], [2.5]], ["a", "b"], "too few rows"),
        (np.full((40, 3), np.nan), [0, 1] * 20, "every column is empty"),
        (np.eye(5), [3] * 5, None),
    ],
)
def test_what_cannot_be_learned_gives_the_baseline_and_says_why(X, y, cause, tmp_path):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = quick().fit(X, y)
    assert [cause in str(each.message) for each in caught] == [True] * bool(cause)
    assert model.predict(X)[0] == y[0]
    assert model.leaderboard_.weight.tolist() == [1, 0]
    model.report(tmp_path / "report.html")


def test_a_class_of_one_row_a_thousand_classes_and_infinities():
    X, y, _ = noisy(100)
    y[0], X[1, 0], X[2, 1], X[:, 4] = 9, np.inf, -1e300, np.nan
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        model = quick(candidates=None, scoring="neg_log_loss").fit(X, y)
    assert set(model.leaderboard_.note) == {"", "always the commonest class"}
    assert model.predict_proba(X).sum(axis=1) == pytest.approx(1)

    y = np.arange(3000) % 1000
    X = np.column_stack([y // 32, y % 32]) + np.random.default_rng(0).normal(0, 0.01, (3000, 2))
    assert quick(candidates=["opf"], max_iter=1).fit(X, y).score(X, y) > 0.95


def test_a_wide_sparse_matrix_is_learned_from_all_of_its_columns():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2000)
    tokens = 2 * rng.integers(1500, size=(2000, 8)) + y[:, None]
    X = sparse.csr_array((np.ones(16000), tokens.ravel(), np.arange(0, 16001, 8)), (2000, 10**6))
    assert quick(max_iter=1).fit(X[:1500], y[:1500]).score(X[1500:], y[1500:]) > 0.95


def test_columns_are_found_by_name_and_a_row_may_be_a_dict():
    X, y = customers(150)
    model = quick(max_iter=1).fit(X, y)
    proba = model.predict_proba(X)
    np.testing.assert_array_equal(model.predict_proba(X[X.columns[::-1]].assign(more=1)), proba)
    np.testing.assert_allclose(model.predict_proba(X.iloc[3].to_dict()), proba[3:4], atol=1e-7)
    np.testing.assert_allclose(model.explain(X[:3], label="yes").sum(axis=1), proba[:3, 1])
    with pytest.raises(ValueError, match="'fee'"):
        model.predict(X.drop(columns="fee"))
