"""Limits, cancelling and going on, on the injected clock."""

import pickle
import threading

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from tests.auto.tables import customers, noisy, quick
from timedlearn import Deadline
from timedlearn.learning import DeadlineWarning

pytestmark = pytest.mark.filterwarnings("ignore:Nothing beat")


@pytest.mark.parametrize(("limit", "n_jobs"), [(0.05, 1), (0.3, 2)])
def test_the_limit_covers_the_whole_fit(clock, limit, n_jobs):
    X, y, _ = noisy(8000)
    clock.tick = 2e-4
    model = quick(time_limit=limit, candidates=None, n_jobs=n_jobs).fit(X, y)
    assert 0.6 * limit < model.elapsed_ <= limit + 0.01
    assert model.stop_reason_ == "time_limit"
    assert model.score(X, y) > 0.7
    assert not model.leaderboard_.note.str.startswith("failed").any()


def test_a_limit_that_ends_during_the_encoding_leaves_the_baseline(clock):
    X, y = customers(3000)
    clock.tick = 4e-3
    with pytest.warns(UserWarning, match="no candidate was ready in time"):
        model = quick(time_limit=0.05).fit(X, y)
    assert (model.elapsed_ < 0.08, model.stop_reason_) == (True, "time_limit")
    assert model.predict_proba(X[:1])[0, 1] == pytest.approx((y == "yes").mean())


@pytest.mark.parametrize("limit", [60, None])
def test_a_usable_model_comes_first_however_long_the_limit(clock, limit):
    X, y, _ = noisy(200_000)
    with Deadline() as deadline:
        deadline.cancel()
        model = quick(time_limit=limit).fit(X, y)
    assert model.stop_reason_ == "cancelled"
    assert model.score(X[:2000], y[:2000]) > 0.73
    assert model.leaderboard_.rows.max() < 5000


def test_a_small_table_gets_a_real_model_under_any_limit():
    X, y, _ = noisy(100)
    with pytest.warns(DeadlineWarning):
        assert quick(time_limit=1e-6).fit(X, y).score(X, y) > 0.7


def test_each_step_keeps_the_iteration_limit(clock):
    X, y, _ = noisy(3000)
    clock.tick = 1e-4
    model = quick(candidates=["network"], iteration_time_limit=0.01, max_iter=4).fit(X, y)
    assert model.stop_reason_ == "max_iter"
    assert np.diff([step["elapsed"] for step in model.history_]).max() <= 0.01


def test_cancelling_keeps_the_best_model_so_far():
    X, y, _ = noisy(500)
    with Deadline() as deadline:
        model = quick(candidates=None, callback=lambda _: deadline.cancel()).fit(X, y)
        assert model.scores_["beats_baseline"]
    assert (model.stop_reason_, model.n_iter_) == ("cancelled", 1)
    assert model.score(X, y) > 0.7
    assert (model.leaderboard_.note == "not tried").sum() == 7


def test_it_returns_early_once_the_table_is_solved():
    X = np.random.default_rng(0).normal(size=(800, 2))
    X += np.sign(X)
    model = quick(candidates=["boost", "trees"]).fit(X, X[:, 0] * (X[:, 1] > 0) > 0)
    assert (model.stop_reason_, model.n_iter_) == ("converged", 2)


def test_a_foreign_fit_that_hangs_is_left_behind(clock):
    released = threading.Event()

    class Stuck(LogisticRegression):
        def fit(self, X, y):
            clock.advance(9.97)
            released.wait(30)
            raise RuntimeError

    try:
        model = quick(time_limit=10, candidates=["lsvm", "knn", "opf", Stuck()]).fit(
            *noisy(100)[:2]
        )
    finally:
        released.set()
    board = model.leaderboard_.set_index("candidate")
    assert (board.note["Stuck"], board.weight["Stuck"]) == ("too slow", 0)
    assert model.elapsed_ < 10


def test_a_fit_that_would_not_end_in_time_is_not_begun(clock):
    sizes = []

    class Costly(LogisticRegression):
        def fit(self, X, y):
            sizes.append(len(X))
            clock.advance(len(X) * 1e-4)
            return super().fit(X, y)

    model = quick(time_limit=1, candidates=[Costly()]).fit(*noisy(40_000)[:2])
    assert len(sizes) > 1
    assert model.elapsed_ == pytest.approx(sum(sizes) * 1e-4)
    assert model.elapsed_ < 1


def test_a_member_too_slow_to_predict_stays_out_of_the_blend(clock):
    class Ponderous(LogisticRegression):
        def predict_proba(self, X):
            clock.advance(len(X) * 1e-4)
            return super().predict_proba(X)

    model = quick(time_limit=2, candidates=["opf", Ponderous()]).fit(*noisy(100)[:2])
    board = model.leaderboard_.set_index("candidate")
    assert board.log_loss["Ponderous"] < board.log_loss["opf"]
    assert board.weight["Ponderous"] == 0
    assert board.predict_time["Ponderous"] == pytest.approx(5 * 20_000 * 1e-4, rel=0.02)


@pytest.mark.parametrize("is_pickled", [False, True])
def test_warm_start_goes_on_with_the_race(is_pickled):
    X, y, _ = noisy(100)
    model = quick(candidates=["opf", "lsvm"], max_iter=1, warm_start=True).fit(X, y)
    model = pickle.loads(pickle.dumps(model)) if is_pickled else model
    first, second = model.fit(X, y).history_
    assert (first["trained"], second["trained"]) == (["opf"], ["lsvm"])
    assert second["log_loss"] < first["log_loss"]
    assert model.fit(X, y).stop_reason_ == "converged"
    assert model.n_iter_ == 2
    with pytest.raises(ValueError, match="same rows"):
        model.fit(X[1:], y[1:])


def test_warm_start_takes_more_rows_when_it_has_the_time(clock):
    X, y, _ = noisy(120_000)
    clock.tick = 1e-4
    model = quick(time_limit=0.03).fit(X, y)
    before = model.history_[-1]
    after = model.set_params(warm_start=True, time_limit=5, max_iter=1).fit(X, y).history_[-1]
    assert after["rows"] > 1.5 * before["rows"]
