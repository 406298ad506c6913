"""Scorers, the positive class and the threshold; labels and weights."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context, metrics
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.support import shared_folder
from tests.task.support import chooser, noisy
from timedlearn import BoostedTreesClassifier, NetworkClassifier, RandomTreesClassifier

pytestmark = pytest.mark.filterwarnings("error")

X, Y = noisy(1000, cut=1.2)
X_NEW, Y_NEW = noisy(4000, seed=1, cut=1.2)


@pytest.mark.parametrize("pos_label", [None, "No"])
@pytest.mark.parametrize("name", ["f1", "precision", "average_precision", "neg_brier_score"])
def test_the_rarer_class_is_positive_unless_another_is_named(name, pos_label):
    model = chooser(scoring=name, pos_label=pos_label).fit(X, Y)
    is_positive, column = (pos_label or "Yes") == Y_NEW, int(pos_label is None)
    given, proba = model.predict(X_NEW), model.predict_proba(X_NEW)
    on_new_rows = {
        "f1": lambda: metrics.f1_score(is_positive, given == model.classes_[column]),
        "precision": lambda: is_positive[given == model.classes_[column]].mean(),
        "average_precision": lambda: metrics.average_precision_score(is_positive, proba[:, column]),
        "neg_brier_score": lambda: -metrics.brier_score_loss(is_positive, proba[:, column]),
    }[name]()
    score, uncertainty = model.scores_["score"], model.scores_["uncertainty"]
    assert on_new_rows == pytest.approx(score, abs=1.5 * uncertainty)
    assert given.tolist() == model.classes_[1 * (proba[:, 1] > model.threshold_)].tolist()


def test_a_positive_class_must_be_one_of_two():
    with pytest.raises(
        ValueError, match=r"pos_label is 'yes', but the classes are \['No', 'Yes'\]"
    ):
        chooser(pos_label="yes").fit(X, Y)
    with pytest.raises(ValueError, match="pos_label is for two classes"):
        chooser(pos_label=1).fit(X, X.index % 3)


@pytest.mark.parametrize(
    "scoring",
    [
        metrics.make_scorer(lambda y, p: np.mean(y == p)),
        lambda model, X, y: np.mean(model.predict(X) == y) + 0 * X.x0.sum(),
    ],
)
def test_a_scorer_that_takes_no_weights_is_weighted_all_the_same(scoring):
    weights = np.where(Y == "Yes", 5, 1)
    own, named = (chooser(scoring=each).fit(X, Y, weights) for each in (scoring, "accuracy"))
    assert own.scores_["score"] == pytest.approx(named.scores_["score"], abs=0.03)


@pytest.mark.parametrize("costs", [[[0, 1], [9, 0]], [[0, 1, 1], [1, 0, 6], [20, 1, 0]]])
def test_a_cost_matrix_gets_the_class_of_least_expected_cost(costs):
    costs, names = np.array(costs), np.array(list("abc"))
    y = names[np.digitize(X.x0 + X.x1, [0, 1][: len(costs) - 1])]

    def mean_cost(true, given):
        return costs[names.searchsorted(true), names.searchsorted(given)].mean()

    scoring = metrics.make_scorer(mean_cost, greater_is_better=False)
    model, rows = chooser(scoring=scoring).fit(X[["x0"]], y), X_NEW[["x0"]]
    expected = names[(model.predict_proba(rows) @ costs).argmin(axis=1)]
    assert model.predict(rows).tolist() == expected.tolist()


@pytest.mark.parametrize(
    "model",
    [
        chooser(),
        BoostedTreesClassifier(max_iter=1),
        RandomTreesClassifier(n_trees=1),
        NetworkClassifier(max_iter=1),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.filterwarnings("ignore:Nothing beat")
def test_prices_are_no_classes_unless_they_are_said_to_be(model):
    prices = (np.exp(12 + X.x0[:120] / 3) // 500 * 500).astype(int)
    with pytest.raises(ValueError, match=r"numeric target.*as text or as a categorical"):
        model.fit(X[:120], prices)
    with pytest.warns(UserWarning, match="column-vector"):
        model.fit(X[:120], prices.astype("category").to_frame())
    for y in (prices.astype(str), prices.astype("category"), pd.factorize(prices)[0]):
        assert len(model.fit(X[:120], y).classes_) == prices.nunique()


@pytest.mark.parametrize("keys", [("1", "2"), (1, 2)])
@pytest.mark.parametrize("labels", [("1", "2"), (1, 2)])
def test_class_weight_finds_labels_by_their_spelling(keys, labels):
    y, model = (
        np.where(Y == "Yes", *labels[::-1]),
        BoostedTreesClassifier(max_iter=5, random_state=0),
    )
    expected = model.fit(X, y, np.where(Y == "Yes", 5, 1)).predict_proba(X)
    model.set_params(class_weight=dict(zip(keys, (1, 5), strict=True)))
    np.testing.assert_allclose(model.fit(X, y).predict_proba(X), expected)


@pytest.mark.parametrize(
    ("class_weight", "weight", "message"),
    [
        (None, 1e306, "past 1e.30 overflow"),
        ({"Yes": 1e306}, 1e6, "class_weight gives a row"),
        ({"yes": 2}, 1, "names 'yes', which is no class"),
        ({"Yes": -1}, 1, "not negative"),
        ({"Yes": 0, "No": 0}, 1, "not all zero"),
    ],
)
def test_bad_weights_are_refused(class_weight, weight, message):
    with pytest.raises(ValueError, match=message):
        chooser(class_weight=class_weight).fit(X, Y, np.full(len(Y), weight))


@pytest.mark.parametrize(
    "candidate", ["knn", make_pipeline(StandardScaler(), LogisticRegression())]
)
@pytest.mark.parametrize("is_routed", [False, True])
def test_any_candidate_heeds_the_weights(candidate, is_routed):
    """Unweighted, the two halves would cancel out."""
    rows, y = np.append(X, X + 1e-3, axis=0), np.append(X.x0 > 0, X.x0 <= 0)
    with config_context(enable_metadata_routing=is_routed):
        model = chooser(candidates=[candidate]).fit(rows, y, np.repeat([1, 0.02], len(X)))
    assert model.score(X_NEW.to_numpy(), X_NEW.x0 > 0) > 0.85


def shared_table(name, n_rows):
    with np.load(shared_folder() / "data" / f"{name}.npz") as file:
        rows = np.random.default_rng(0).permutation(len(file["y"]))[: 2 * n_rows]
        return *np.split(file["X"][rows], 2), *np.split(file["y"][rows], 2)


@pytest.mark.slow
def test_one_very_heavy_row_does_not_break_the_chooser():
    X, X_new, y, y_new = shared_table("tables/letter", 3000)
    weights = np.where(np.arange(3000) == 0, 10_000, 1)
    plain, weighted = (chooser().fit(X, y, each).score(X_new, y_new) for each in (None, weights))
    assert weighted > plain - 0.02 > 0.75
