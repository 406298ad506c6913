"""What `cv` holds out, and whether the stated score then holds on the rows to come."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import f1_score, log_loss
from sklearn.model_selection import GroupKFold, PredefinedSplit

from tests.support import shared_folder
from tests.task.support import chooser, noisy

pytestmark = pytest.mark.filterwarnings("ignore:Nothing beat", "ignore:Column .* gives the label")


def assert_holds(model, X, y, weights=None):
    low, high = model.scores_["interval"]
    assert low <= f1_score(y, model.predict(X), average="macro", sample_weight=weights) <= high


def random_walk(n_days):
    """The label, whether the walk is higher in 20 days, cannot be foretold."""
    level = np.random.default_rng(0).normal(size=n_days + 20).cumsum()
    X = pd.DataFrame({"level": level[:-20], "mean": pd.Series(level).ewm(span=30).mean()[:-20]})
    return X, level[20:] > level[:-20]


@pytest.mark.parametrize("clock", ["none", "dates", "counter", "array"])
def test_a_random_walk_gets_the_later_rows_score(clock):
    X, y = random_walk(4000)
    if clock != "none":
        X["when"] = pd.date_range("2000", periods=4000) if clock == "dates" else range(4000)
    X = X.to_numpy() if clock == "array" else X
    model = chooser().fit(X[:3000], y[:3000])
    assert (model.split_, model.scores_["beats_baseline"]) == ("time", False)
    assert model.scores_["score"] < 0.62
    constant = log_loss(y[3000:], np.full(1000, y[:3000].mean()))
    assert log_loss(y[3000:], model.predict_proba(X[3000:])) < 1.02 * constant
    assert chooser(cv="random").fit(X[:3000], y[:3000]).scores_["score"] > 0.62


@pytest.mark.parametrize(
    ("arrange", "cv"),
    [
        (lambda days: days, "auto"),
        (lambda days: days[::-1], "auto"),
        (lambda days: np.concatenate([days[shop::30] for shop in range(30)]), "auto"),
        (np.random.default_rng(0).permutation, "time"),
    ],
)
def test_the_latest_dates_are_held_out_wherever_they_stand(arrange, cv):
    X, _ = noisy(900)
    X["sold"] = pd.date_range("2021", periods=900).astype(str)
    y = np.where(X.index < 630, X.x0, X.x1) > 0  # the later rows follow another rule
    rows = arrange(np.arange(900))
    model = chooser(cv=cv).fit(X.iloc[rows], y[rows])
    assert (model.split_, "'sold'" in model.split_reason_) == ("time", True)
    assert model.scores_["score"] < 0.7


def test_months_that_start_again_follow_the_year():
    X, y = noisy(1200)
    months = X.index // 20
    model = chooser().fit(X.assign(month=months % 12, year=2015 + months // 12), y)
    assert "in the order of 'year'" in model.split_reason_


def test_a_year_with_which_the_labels_rise_is_kept():
    X, _ = noisy(900)
    X["year"] = 1990 + X.index // 30
    y = (X["year"] - 2005) / 6 + X.x0 > 0
    model = chooser().fit(X, y)
    assert model.split_ == "time"
    assert model.score(X, y) > 0.85


def test_a_class_that_first_comes_late_is_learned():
    X, y = noisy(1000)
    y = np.where((X.index > 800) & (X.x1 > 0.8), "New", y)
    model = chooser(cv="time").fit(X, y)
    assert model.scores_["beats_baseline"]
    assert model.predict_proba(X[y == "New"])[:, 0].mean() > 2 * np.mean(y == "New")


def test_time_must_not_be_ambiguous():
    X, y = noisy(100)
    dates = {name: pd.to_datetime(X[name] * 999, unit="D") for name in ("x1", "x2")}
    with pytest.raises(ValueError, match="none of the dates in 'x1', 'x2'"):
        chooser(cv="time").fit(X.assign(**dates), y)


@pytest.mark.parametrize("keys", [[], ["y"], ["x0"], ["x1", "y"], ["y", "x0"], ["x1", "x2", "x0"]])
def test_a_sorted_table_is_not_in_time_order(keys):
    X, _ = noisy(1000)
    table = X.assign(x1=X.x1.round(), x2=X.x2.round(), y=(3 * X.x0 + X.x2).clip(-4, 4).round())
    table = table.sort_values(keys) if keys else table
    assert chooser().fit(table.drop(columns="y"), table.y).split_ == "random"


def test_a_repeated_subject_gives_chance():
    table = pd.read_csv(shared_folder() / "inputs" / "repeated-subject-id.csv")
    model = chooser().fit(table.drop(columns="kind"), table.kind)
    assert (model.split_, "'Subject ID'" in model.split_reason_) == ("groups", True)
    assert (model.scores_["score"] < 0.6, model.scores_["beats_baseline"]) == (True, False)


@pytest.mark.parametrize(
    ("name", "spell", "rows_each", "split"),
    [
        ("patient", lambda n: n, 30, "groups"),
        ("PatientNo", lambda n: f"p{n}", 30, "groups"),
        ("customer_segment", lambda n: f"s{n}", 30, "random"),
        ("code", lambda n: f"K{n:03}", 5, "groups"),
        ("code", lambda n: 1000 + 7 * n, 5, "groups"),
        ("shop", lambda n: f"shop {n}", 30, "random"),
    ],
)
def test_an_identifier_makes_groups_but_a_category_does_not(name, spell, rows_each, split):
    rng, (X, _) = np.random.default_rng(0), noisy(1200)
    subjects = rng.permutation(1200) // rows_each
    y = rng.integers(2, size=1200)[subjects]
    model = chooser().fit(X.assign(**{name: list(map(spell, subjects))}), y)
    assert (model.split_, model.scores_["score"] > 0.9) == (split, split == "random")


def test_a_whole_number_that_decides_the_label_is_no_identifier():
    X, _ = noisy(1000)
    X["amount"] = (100 * X.x0).round()
    assert chooser().fit(X.drop(columns="x0"), X.amount > 30).split_ == "random"


@pytest.mark.parametrize("n_groups", [3, 7, 20])
@pytest.mark.parametrize("n_rows", [600, 6000])
def test_few_groups_get_the_true_verdict_and_an_interval_in_range(n_groups, n_rows):
    X, _ = noisy(n_rows)
    model = chooser().fit(X, X.x0 + X.x1 > 0, groups=[f"g{n % n_groups}" for n in range(n_rows)])
    low, high = model.scores_["interval"]
    assert (model.split_, model.scores_["beats_baseline"]) == ("groups", True)
    assert 0.75 < low < model.scores_["score"] < high <= 1


@pytest.mark.parametrize("form", ["plain", "gaps", "categories", "text", "sparse", "wide"])
def test_oversampled_copies_do_not_flatter(form):
    X, y = noisy(8000, cut=2.3)
    if form == "gaps":
        X = X.mask(np.random.default_rng(1).random(X.shape) < 0.1)
    elif form == "categories":
        X = (4 * X).round().astype(str).astype("category").assign(more=X.index * 7919 % 19)
    elif form == "wide":  # most of its columns tell no two rows apart
        X = pd.concat(
            [X[["x1"]] * 0, X[["x0"]], pd.DataFrame(np.zeros((8000, 254))).add_prefix("z")], axis=1
        )
    elif form == "text":
        X["x2"] = [f"called about order {n} once more" for n in X.index]
    take = X.iloc.__getitem__ if form != "sparse" else sparse.csr_array(X).__getitem__
    rare, new = np.flatnonzero(y[:4000] == "Yes"), np.arange(4000, 8000)
    rows = np.append(np.arange(4000), np.random.default_rng(0).choice(rare, 4000 - 2 * len(rare)))
    model = chooser().fit(take(rows), y[rows])
    assert (model.split_, "oversampling" in model.split_reason_) == ("random", True)
    assert 0.7 < model.scores_["score"] < 0.9
    assert_holds(model, take(new), y[new], np.where(y[new] == "Yes", 4000 / len(rare) - 1, 1))


@pytest.mark.parametrize("skew", [0, 1])
def test_natural_repeats_count(skew):
    """Each pattern has its own label, so only a model that may meet it again can do well."""
    rng, shares = np.random.default_rng(0), np.arange(1.0, 217) ** -skew
    patterns = rng.choice(216, 3000, p=shares / shares.sum())
    X, y = np.transpose(np.unravel_index(patterns, (6, 6, 6))), rng.random(216)[patterns] < 0.3
    assert chooser(candidates=["trees"]).fit(X, y).scores_["score"] > 0.9


@pytest.mark.parametrize("n_rows", [160, 2000])
def test_a_small_lookup_table_is_learned_by_heart(n_rows):
    X = np.random.default_rng(0).random((8, 5))[np.arange(n_rows) % 8]
    assert chooser().fit(X, np.arange(n_rows) % 2).scores_["score"] == 1


def test_a_class_of_one_default_row_is_no_oversampling():
    X, _ = noisy(600)
    assert chooser().fit(X.mul(X.index % 2, axis=0), X.index % 2).scores_["score"] > 0.95


def test_a_given_split_is_scored_on_its_test_rows():
    X, _ = noisy(600)
    y = np.where(X.index < 400, X.x0 > 0, X.x1 > 0)
    masks = [(X.index < 400, X.index >= 400)]
    for cv in (PredefinedSplit(np.where(X.index < 400, -1, 0)), masks):
        model = chooser(cv=cv).fit(X, y)
        assert (model.split_, model.scores_["rows"]) == ("given", 200)
        assert model.scores_["score"] < 0.62
    assert chooser(cv=GroupKFold(3)).fit(X, y, groups=X.index % 9).scores_["rows"] == 600


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        ("groups", "cv must be 'auto'"),
        (1, "cv must be"),
        (GroupKFold, "cv must be"),
        ([], "no split"),
        ([([0, 1], [])], "test rows of split 0 of cv are empty"),
        ([([0], [1]), ([], [1])], "train rows of split 1 of cv are empty"),
        ([([0, 1, 2], [2, 3])], "overlap: 1 are in both, such as row 2"),
        ([([0, 49], [-1])], "overlap"),
        ([([0, 1], [50])], "50, which is out of range"),
        ([([0.5], [2])], "whole numbers"),
        (([0, 1], [2, 3]), "not a pair"),
    ],
)
def test_a_bad_split_is_refused(cv, message):
    with pytest.raises(ValueError, match=message):
        chooser(cv=cv).fit(*noisy(50))
