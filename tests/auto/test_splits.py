"""Which rows the chooser holds out, and what it then learns from and says."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, log_loss
from sklearn.model_selection import KFold, TimeSeriesSplit

from tests.auto.tables import noisy, quick
from timedlearn import load, save


def diary(n_days=300, per_day=8):
    """Rows in date order. Each day has a mood of its own, which says nothing of later days."""
    rng, days = np.random.default_rng(0), np.repeat(np.arange(n_days), per_day)
    X = pd.DataFrame({"day": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")})
    X["load"] = rng.normal(size=len(days))
    mood = np.repeat(rng.normal(0, 2, n_days // 5), 5)[days]
    return X, (X.load + mood + rng.logistic(size=len(days)) > 0).astype(int).to_numpy()


def test_a_table_in_time_order_is_judged_on_its_latest_rows(tmp_path):
    X, y = diary()
    model, naive = (quick(max_iter=2, cv=cv).fit(X[:1600], y[:1600]) for cv in ("auto", "random"))
    assert (model.split_, naive.split_) == ("time", "random")
    assert "'day'" in model.split_reason_
    assert "only helped on the past" in model.split_reason_
    later, naively = (log_loss(y[1600:], each.predict_proba(X[1600:])) for each in (model, naive))
    assert later < 0.9 * naively
    low, high = model.scores_["interval"]
    assert low < f1_score(y[1600:], model.predict(X[1600:]), average="macro") < high
    save(model, tmp_path / "model.npz")
    loaded = load(tmp_path / "model.npz")
    assert (loaded.split_, loaded.split_reason_) == ("time", model.split_reason_)
    assert "latest" in loaded._repr_html_()
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_the_chosen_models_learn_the_latest_rows_too():
    X, y, _ = noisy(1000)
    X[:, 4] = np.arange(1000) % 50 == 0
    X[950:, 4], y[950:] = -1, 0  # a kind of row that only the last fold holds out
    X[950:, 1] += 3
    model = quick(cv=TimeSeriesSplit(3), candidates=["trees"], max_iter=1).fit(X, y)
    assert model.split_ == "given"
    assert model.history_[-1]["rows"] == 1000
    assert not model.predict(X[950:]).any()


@pytest.mark.parametrize(
    "cv", [KFold(3), list(KFold(2).split(range(200))), [(range(150), range(150, 200))]]
)
def test_the_users_own_folds_are_used(cv):
    X, y, _ = noisy(200)
    model = quick(cv=cv, max_iter=1).fit(X, y)
    assert model.split_ == "given"
    assert model.scores_["rows"] == (50 if isinstance(cv, list) and len(cv) == 1 else 200)


def test_the_threshold_and_the_positive_class():
    X, y, _ = noisy(600, shift=2)
    y = np.where(y, "Yes", "No")
    rare, common = (quick(scoring="f1", pos_label=p, max_iter=1).fit(X, y) for p in (None, "No"))
    assert rare.threshold_ < 0.5 < common.threshold_
    assert rare.scores_["score"] < 0.7 < common.scores_["score"]
    assert ((rare.predict(X) == "Yes") == (rare.predict_proba(X)[:, 1] > rare.threshold_)).all()
    assert not hasattr(quick(max_iter=1).fit(*noisy(99, n_classes=3)[:2]), "threshold_")
    with pytest.raises(ValueError, match="pos_label is 'Maybe'"):
        quick(pos_label="Maybe").fit(X, y)


def test_day_first_settles_dates_that_could_be_either():
    rng = np.random.default_rng(0)
    first, second = rng.integers(1, 13, (2, 300))
    X = pd.DataFrame({"when": [f"{a:02}/{b:02}/2022" for a, b in zip(first, second, strict=True)]})
    with pytest.raises(ValueError, match="day_first"):
        quick().fit(X, second > 6)
    model = quick(day_first=True, max_iter=1).fit(X, second > 6)
    assert model.predict([{"when": "2022-09-02"}, {"when": "2022-02-09"}]).tolist() == [True, False]
