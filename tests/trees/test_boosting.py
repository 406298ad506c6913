"""What only boosting has: the rows that judge its rounds, and monotonic constraints."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import log_loss

from tests.trees.oracles import mixed_table
from timedlearn import BoostedTreesClassifier, load, save


def boosted(**settings):
    return BoostedTreesClassifier(random_state=0, n_jobs=1, **settings)


@pytest.mark.parametrize("n_rows", [150, 1500])
def test_given_rows_judge_and_all_others_are_learned(n_rows):
    X, y, _ = mixed_table(2000)
    X, y = pd.DataFrame(X, columns=list("abcdefgh")), np.array(["x", "y", "z"])[y]
    X_val, y_val = X[1500:][y[1500:] != "x"], y[1500:][y[1500:] != "x"]
    model = boosted().fit(X[:n_rows], y[:n_rows], X_val=X_val.iloc[:, ::-1], y_val=y_val)
    loss = log_loss(y_val, model.predict_proba(X_val), labels=model.classes_)
    assert (model.history_[-1]["rows"], model.stop_reason_) == (n_rows, "converged")
    assert model.history_[-1]["loss"] == pytest.approx(loss, rel=1e-4)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"X_val": [[0]]}, "go together"),
        ({"X_val": [[0, 1]], "y_val": [0]}, "X_val.*features"),
        ({"X_val": [[0]], "y_val": [0, 1]}, "y_val"),
        ({"X_val": [[0]], "y_val": [7]}, "label 7"),
    ],
)
def test_wrong_given_rows_are_refused(given, cause):
    with pytest.raises(ValueError, match=cause):
        boosted().fit([[0], [1]], [0, 1], **given)


def misleading_table(kind, n_rows=3000):
    """Return labelled rows of which many share a unit, and so a label, that later rows do not."""
    rng = np.random.default_rng(0)
    signal, marks = rng.normal(size=(2, 2 * n_rows))
    labels = signal + 2 * rng.normal(size=2 * n_rows) > 2 * (kind == "copies")
    units = {"time": np.arange(n_rows) // 20, "groups": rng.integers(0, n_rows // 8, n_rows)}
    rare, common = np.flatnonzero(labels[:2000]), np.flatnonzero(~labels[:2000])
    units["copies"] = rng.permutation(np.append(common, rng.choice(rare, len(common))))
    own = np.append(units[kind], np.arange(n_rows, 2 * n_rows))
    X = pd.DataFrame({"signal": signal[own], "mark": marks[own]})
    if kind == "time":
        X["date"] = pd.date_range("2020-01-01", periods=len(X))
    if kind == "groups":
        X["patient_id"], X["visit"] = own, rng.random(len(X))
    return X[:-n_rows], labels[own[:-n_rows]], X[-n_rows:], labels[own[-n_rows:]]


@pytest.mark.filterwarnings("ignore:The model has no trees", "ignore:Column 'patient_id'")
@pytest.mark.parametrize("kind", ["time", "groups", "copies"])
def test_rounds_are_judged_on_rows_like_those_to_come(kind):
    X, y, X_later, y_later = misleading_table(kind)
    found, random = (boosted(max_iter=300, warm_start=flag).fit(X, y) for flag in (False, True))
    assert found.n_iter_ < random.n_iter_ / 1.5
    assert log_loss(y_later, found.predict_proba(X_later)) < 0.7


def test_the_held_out_rows_of_a_small_table_are_learned_in_the_end():
    X, y, _ = mixed_table(1500)
    once, twice = (boosted(warm_start=flag).fit(X, y) for flag in (True, False))
    assert (once.n_iter_, once.stop_reason_) == (twice.n_iter_, twice.stop_reason_)
    worst = np.argsort(once.predict_proba(X)[np.arange(1500), y])[:30]  # mostly held-out rows
    assert twice.score(X[worst], y[worst]) > once.score(X[worst], y[worst])


def test_the_latest_rows_are_learned_in_the_end():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"date": pd.date_range("2000-01-01", periods=3000), "x": rng.random(3000)})
    X["is_new"] = (np.arange(3000) > 2800) & (rng.random(3000) < 0.5)
    model = boosted().fit(X, (X["x"] > 0.5) | X["is_new"])
    assert (model.history_[-1]["rows"], model.stop_reason_) == (
        pytest.approx(2100, 0.1),
        "converged",
    )
    assert model.predict(X[X["is_new"]]).all()
    assert model.trees_.importances()[0] == 0


@pytest.mark.parametrize("n_rows", [150, 1000, 30_000])
def test_the_weekday_of_an_ordered_date_is_learned(n_rows, tmp_path):
    X = pd.DataFrame({"noise": np.random.default_rng(0).random(n_rows + 70)})
    X["date"] = pd.date_range("1971-01-01", periods=len(X))
    y = X["date"].dt.day_of_week > 4
    model = boosted(max_iter=20, time_limit=60).fit(X[:n_rows], y[:n_rows])
    save(model, tmp_path / "model.npz")
    for each in model, load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)):
        assert each.score(X[n_rows:], y[n_rows:]) == 1
        np.testing.assert_allclose(each.feature_importances_, [0, 1], atol=0.01)


def test_the_time_between_dates_is_learned_unless_one_is_constrained():
    rng = np.random.default_rng(0)
    sent, days = rng.integers(10_000, 20_000, 900), rng.integers(0, 9, 900)
    X, y = pd.DataFrame({"sent": sent.view("M8[D]"), "came": (sent + days).view("M8[D]")}), days > 4
    model = boosted(max_iter=9, warm_start=True).fit(X, y, None, X[:99], y[:99])
    model.set_params(max_iter=12).fit(X, y).set_params(warm_start=False)
    assert pickle.loads(pickle.dumps(model)).score(X, y) == 1
    model = boosted(max_iter=30, early_stopping=False, monotonic_cst={"sent": 1}).fit(X, y)
    rows = X.assign(sent=np.sort(X["sent"]), came=X["came"][0])
    assert (np.diff(model.predict_proba(rows)[:, 1]) >= 0).all()


@pytest.mark.parametrize("seed", range(8))
def test_a_constrained_column_moves_the_probability_one_way(seed):
    rng = np.random.default_rng(seed)
    X, y, _ = mixed_table(rng.choice([150, 3000]), 2, seed)
    signs = rng.integers(-1, 2, 8)
    signs[[3, 6]] = 1, (-1) ** seed  # a wavy effect, and one of a one-hot group
    model = boosted(monotonic_cst=signs, max_iter=30, early_stopping=False)
    model.fit(sparse.csr_matrix(X) if seed % 2 else X, y, rng.uniform(0.1, 3, len(y)))
    for column in np.flatnonzero(signs):
        rows = np.repeat(X[:60], 47, axis=0)
        rows[:, column] = np.tile(np.append(np.arange(-3, 3, 0.25), np.arange(3, 26)), 60)
        slopes = np.diff(model.predict_proba(rows)[:, 1].reshape(60, -1))
        assert (signs[column] * slopes >= 0).all()


def test_a_true_constraint_costs_nothing_and_goes_by_name():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(3000, 3)), columns=["pay", "debt", "age"])
    y = X["pay"] - X["debt"] + X["age"] ** 2 + rng.logistic(size=3000) > 1
    free, bound = (
        log_loss(y[1500:], boosted(monotonic_cst=c).fit(X[:1500], y[:1500]).predict_proba(X[1500:]))
        for c in (None, {"pay": 1, "debt": -1})
    )
    assert bound < free


@pytest.mark.parametrize(
    ("constraint", "n_classes", "cause"),
    [
        ([1], 2, "each of the 2"),
        ([2, 0], 2, "-1, 0 or 1"),
        ({"y": 1}, 2, "'y'"),
        ({"town": 1}, 2, "no order"),
        ({"x": 1}, 3, "two classes"),
    ],
)
def test_a_wrong_constraint_is_refused(constraint, n_classes, cause):
    X = pd.DataFrame({"x": np.arange(30.0), "town": list("abc") * 10})
    with pytest.raises(ValueError, match=cause):
        boosted(monotonic_cst=constraint).fit(X, np.arange(30) % n_classes)
