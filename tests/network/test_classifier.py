"""NetworkClassifier, as users meet it."""

import io
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.utils.estimator_checks import parametrize_with_checks

from timedlearn import Deadline, NetworkClassifier, load, save
from timedlearn._table import EXPECTED_FAILED_CHECKS


def customers(n_rows=1500, seed=0):
    """A raw table whose label needs a number, a large category and a date's weekday."""
    rng = np.random.default_rng(seed)
    shops, days = rng.integers(0, 120, n_rows), rng.integers(0, 700, n_rows)
    table = pd.DataFrame(
        {
            "amount": np.where(rng.random(n_rows) < 0.05, np.nan, rng.lognormal(8, 1, n_rows)),
            "shop": [f"planted shop {shop}" for shop in shops],
            "colour": rng.choice(["red", "green", None], n_rows),
            "day": pd.Timestamp("2023-01-02") + pd.to_timedelta(days, "D"),
            "same": "planted constant",
        }
    )
    votes = 1 * (table["amount"] > 3000) + (shops % 2) + (days % 7 > 3)
    return table, np.where(votes >= 2, "yes", "no")


@pytest.fixture(scope="module")
def fitted():
    return NetworkClassifier(random_state=0).fit(*customers())


@parametrize_with_checks(
    [NetworkClassifier(hidden=(16,), max_iter=12)],
    expected_failed_checks=lambda _: EXPECTED_FAILED_CHECKS,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_learns_a_raw_table(fitted):
    table, labels = customers(seed=1)
    assert fitted.score(table, labels) > 0.9
    assert fitted.stop_reason_ == "converged"
    assert [*{record["rows"]: 0 for record in fitted.history_}] == [1024, 1500]


def test_a_row_is_answered_and_explained_alone_as_in_a_batch(fitted):
    table = customers(20, seed=1)[0]
    batch = fitted.predict_proba(table)
    alone = [fitted.predict_proba(row) for row in table.to_dict("records")]
    assert_array_equal(np.vstack(alone), batch)
    assert_allclose(fitted.explain(table[:3], label="yes").sum(axis=1), batch[:3, 1])


def test_a_saved_model_answers_the_same_and_holds_no_cell(fitted, tmp_path):
    table = customers()[0]
    save(fitted, tmp_path / "model.npz")
    for copy in (load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(fitted))):
        assert_array_equal(copy.predict_proba(table), fitted.predict_proba(table))
        assert (copy.n_iter_, copy.stop_reason_) == (fitted.n_iter_, fitted.stop_reason_)
    with zipfile.ZipFile(io.BytesIO((tmp_path / "model.npz").read_bytes())) as archive:
        content = b"".join(map(archive.read, archive.namelist())) + pickle.dumps(fitted)
    assert b"green" in content
    assert b"planted" not in content


def test_one_seed_gives_one_model_on_any_threads():
    X, y = load_digits(return_X_y=True)
    options = {"max_iter": 3, "hidden": (256, 64), "random_state": 0}
    one, two = (NetworkClassifier(n_jobs=n_jobs, **options).fit(X, y) for n_jobs in (1, 2))
    assert_array_equal(one.predict_proba(X), two.predict_proba(X))
    assert (one.stop_reason_, one.history_[-1]["n_iter"]) == ("max_iter", 3)


@pytest.mark.parametrize("limit", [0.1, 0.3])
def test_it_stops_on_time_with_a_model(clock, limit):
    X, y = load_digits(return_X_y=True)
    clock.tick = 5e-4
    model = NetworkClassifier(time_limit=limit, max_iter=10**6, early_stopping=False).fit(X, y)
    assert model.stop_reason_ == "time_limit"
    assert 0.7 * limit < model.elapsed_ <= limit
    assert model.score(X, y) > 0.7


def test_a_cancelled_fit_keeps_its_model():
    X, y = load_digits(return_X_y=True)
    with Deadline() as deadline:
        model = NetworkClassifier(callback=lambda _: deadline.cancel(), random_state=0).fit(X, y)
    assert (model.stop_reason_, len(model.history_)) == ("cancelled", 1)
    assert model.score(X, y) > 0.5


def test_a_warm_start_goes_on_after_loading():
    table, labels = customers(600)
    model = NetworkClassifier(max_iter=3, early_stopping=False, warm_start=True, random_state=0)
    before = model.fit(table, labels).score(table, labels)
    n_records, model = len(model.history_), pickle.loads(pickle.dumps(model))
    assert model.fit(table, labels).score(table, labels) == before
    assert model.set_params(max_iter=20).fit(table, labels).score(table, labels) > before
    assert (model.n_iter_, model.history_[n_records]["n_iter"] > 3) == (20, True)
    with pytest.raises(ValueError, match="layers"):
        model.set_params(hidden=8).fit(table, labels)


@pytest.mark.parametrize("factor", [1e-20, 1, 1e20])
def test_one_very_heavy_row_does_no_harm(factor):
    X, y = load_digits(return_X_y=True)
    weights = np.full(1200, factor, float)
    weights[5] *= 2000
    model = NetworkClassifier(max_iter=15, random_state=0).fit(X[:1200], y[:1200], weights)
    assert model.score(X[1200:], y[1200:]) > 0.88


def test_class_weights_move_the_probabilities():
    X, y = np.random.default_rng(0).normal(size=(900, 1)), np.arange(900) % 10 == 0
    model = NetworkClassifier(class_weight="balanced", hidden=(), random_state=0).fit(X, y)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    "X", [np.ones((40, 2)), np.full((40, 2), np.nan), sparse.csr_array((40, 2))]
)
def test_a_table_that_says_nothing_gives_the_classes_shares(X):
    model = NetworkClassifier(random_state=0).fit(X, np.arange(40) % 4 == 0)
    assert_allclose(model.predict_proba(X)[:, 1], 0.25, atol=0.05)


@pytest.mark.parametrize(
    "wrong",
    [
        {"hidden": (8, 0)},
        {"hidden": "wide"},
        {"hidden": 10**6},
        {"hidden": (2,) * 16},
        {"dropout": 1},
        {"learning_rate": 0},
        {"weight_decay": -1},
        {"n_frequencies": 1.5},
        {"batch_size": 0},
        {"max_iter": 0},
    ],
)
def test_a_wrong_parameter_is_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        NetworkClassifier(**wrong).fit([[0], [1]], [0, 1])


def dependent_rows(kind):
    """Return a table whose random rows would flatter a model, and the rows that come after it."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(2400, 4)), columns=list("abcd"))
    if kind == "time":
        walk = X["a"].cumsum()
        X = X.assign(a=walk, day=pd.date_range("2000", periods=len(X)))
        return X, (np.roll(walk, -20) > walk).to_numpy()
    y = (X["a"] + rng.normal(size=len(X)) > 1.8 * (kind == "copies")).to_numpy()
    if kind == "subjects":
        rows = np.repeat(np.arange(240), 10)
        return X.iloc[rows].assign(b=X["b"].to_numpy(), patient=rows), y[rows]
    halves = [np.flatnonzero(~y), np.repeat(np.flatnonzero(y), 8)]
    rows = np.sort(np.concatenate(halves))[:2400]
    rows = np.append(rng.permutation(rows[:1600]), rows[1600:])
    return X.iloc[rows], y[rows]


@pytest.mark.parametrize("kind", ["time", "subjects", "copies"])
def test_it_stops_on_rows_like_those_to_come(kind, tmp_path):
    X, y = dependent_rows(kind)
    model = NetworkClassifier(random_state=0).fit(X[:1600], y[:1600])
    proba = model.predict_proba(X[1600:])
    assert -np.log(np.where(y[1600:], proba[:, 1], proba[:, 0])).mean() < 1
    save(model, tmp_path / "model.npz")
    assert_array_equal(load(tmp_path / "model.npz").predict_proba(X[1600:]), proba)


def test_the_latest_rows_are_learned_in_the_end():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(3000, 3)), columns=list("abc"))
    X["day"] = pd.date_range("2000", periods=len(X))
    X["is_new"] = (X.index >= 2200) & (rng.random(len(X)) < 0.3)
    y = (X["a"] * X["b"] > 0) | X["is_new"]
    model = NetworkClassifier(random_state=0).fit(X, y)
    assert model.predict(X[X["is_new"]]).mean() > 0.8
    assert model.stop_reason_ == "converged"


def test_a_few_very_heavy_rows_do_not_break_it():
    X, y = load_digits(return_X_y=True)
    weights = np.ones(1200)
    weights[::150] = 1e6
    model = NetworkClassifier(max_iter=30, random_state=0).fit(X[:1200], y[:1200], weights)
    assert model.score(X[1200:], y[1200:]) > 0.85
