"""The deadline and the cost model, on an injected clock."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.learning.estimators import Costly, blobs
from timedlearn import KNNClassifier, OPFClassifier, TimedLearner
from timedlearn.learning import DeadlineWarning

pytestmark = pytest.mark.filterwarnings("error")

X, y = blobs(60_000, noise=0.5)


def gaps(learner):
    return np.diff([0, *(step["elapsed"] for step in learner.history_)])


@pytest.mark.parametrize("selection", ["errors", "random", "auto"])
@pytest.mark.parametrize(
    "costs",
    [
        {"scale": 0.2},
        {"scale": 0.1, "power": 2},
        {"scale": 0.5, "power": 2.6},
        {"overhead": 0.04, "scale": 0.1, "power": 2},
        {"overhead": 0.08, "scale": 0.01},
        {"scale": 0.01, "per_row": 3e-4},
    ],
)
def test_any_cost_curve_ends_on_time_and_uses_the_time(clock, costs, selection):
    for limit in np.geomspace(0.5, 1.0, 5):
        learner = TimedLearner(
            Costly(**costs), time_limit=limit, selection=selection, random_state=0
        )
        assert learner.fit(X, y).elapsed_ <= limit
        assert learner.elapsed_ >= 0.78 * limit or learner.stop_reason_ == "converged"


@pytest.mark.parametrize(("power", "share"), [(1, 0.4), (2, 0.75)])
def test_random_selection_nears_the_largest_sample_that_fits(clock, power, share):
    for limit in np.geomspace(1, 16, 7):
        estimator = Costly(scale=1.0, power=power)
        learner = TimedLearner(estimator, time_limit=limit, selection="random", random_state=0)
        assert len(learner.fit(X, y).support_) > share * 1000 * limit ** (1 / power)


@pytest.mark.parametrize("selection", ["errors", "random", "auto"])
def test_a_fit_that_cannot_finish_is_not_started(clock, selection):
    learner = TimedLearner(Costly(overhead=0.9), selection=selection).fit(X, y)
    assert (learner.n_iter_, learner.stop_reason_) == (1, "time_limit")
    assert learner.elapsed_ == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize("selection", ["errors", "random", "auto"])
def test_an_impossible_limit_gives_a_model_and_a_warning(clock, selection):
    clock.tick = 1e-4
    with pytest.warns(DeadlineWarning, match="over the time limit of 1e-06 s"):
        learner = TimedLearner(time_limit=1e-6, selection=selection).fit(X, y)
    assert learner.overrun_ == pytest.approx(learner.elapsed_ - 1e-6)
    assert set(learner.predict(X[:999])) == {0, 1, 2}


class Cliff(Costly):
    """Becomes a hundred times slower at 500 rows, which no cost model can foresee."""

    def fit(self, X, y):
        self.overhead = 2.0 if len(y) >= 500 else 0.02
        return super().fit(X, y)


def test_a_late_fit_is_cancelled_if_it_has_checkpoints(clock):
    learner = TimedLearner(Cliff(polite=True), time_limit=1.9, random_state=0).fit(X, y)
    assert learner.elapsed_ <= 1.9
    assert learner.estimator_.rows_ == len(learner.support_) == 384


def test_a_late_foreign_fit_is_kept_and_warned_of(clock):
    with pytest.warns(DeadlineWarning, match="strict=True"):
        learner = TimedLearner(Cliff(), random_state=0).fit(X, y)
    assert len(learner.support_) >= 500
    assert learner.overrun_ > 1


@pytest.mark.parametrize("selection", ["errors", "random", "auto"])
@pytest.mark.parametrize(
    "estimator",
    [OPFClassifier(), KNNClassifier((1, 3)), make_pipeline(StandardScaler(), OPFClassifier())],
)
def test_cancelling_at_any_point_leaves_a_whole_model(clock, estimator, selection):
    clock.tick = 1e-3
    for limit in np.linspace(0.03, 0.15, 5):
        learner = TimedLearner(estimator, time_limit=limit, selection=selection, random_state=0)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("warnings.warn", lambda *_, **__: None)  # a tick is a long time here
            rows = learner.fit(X[:3000], y[:3000]).support_
        assert learner.elapsed_ <= limit + 0.02
        fresh = clone(estimator).fit(X[rows], y[rows])
        assert_array_equal(learner.predict(X[:200]), fresh.predict(X[:200]))


def test_a_limit_that_falls_in_a_clean_scan(clock, monkeypatch):
    calls = []

    def predict(self, X):  # flawless, and with no checkpoint of its own
        calls.append(len(X))
        clock.advance(1e-4 + 1e-5 * len(X))
        return X[:, 0].astype(int)

    monkeypatch.setattr(OPFClassifier, "predict", predict)
    learner = TimedLearner(time_limit=0.3).fit(y[:, None], y)
    assert 0.24 < learner.elapsed_ <= 0.3
    assert learner.stop_reason_ == "time_limit"
    assert len(calls) < 50


def test_iteration_limit_keeps_the_rate_and_then_says_why_it_stops(clock):
    learner = TimedLearner(Costly(scale=0.1), time_limit=None, iteration_time_limit=0.1)
    learner.fit(X, y)
    assert gaps(learner).max() <= 0.1
    assert learner.stop_reason_ == "iteration_time_limit"
    assert len(learner.support_) > 850


def test_a_long_scan_is_spread_over_iterations_with_callbacks(clock):
    models, labels = [], (X[:, 0] > 0).astype(int)
    learner = TimedLearner(
        Costly(per_row=1e-5), time_limit=None, iteration_time_limit=0.05, callback=models.append
    ).fit(100.0 * labels[:, None], labels)
    assert learner.stop_reason_ == "converged"
    assert gaps(learner).max() <= 0.05
    assert len(models) == learner.n_iter_ >= 11
    assert sum(step["scanned"] for step in learner.history_) == len(y) - len(learner.support_)


def test_a_cancelled_iteration_is_followed_by_a_smaller_one(clock):
    learner = TimedLearner(Cliff(polite=True), time_limit=None, iteration_time_limit=0.5)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("warnings.warn", lambda *_, **__: None)  # Cliff's checkpoints are 10 ms apart
        learner.fit(X, y)
    assert 480 <= len(learner.support_) < 500
    assert gaps(learner).max() <= 0.51
    assert learner.stop_reason_ == "iteration_time_limit"


def test_a_late_iteration_is_warned_of(clock):
    with pytest.warns(DeadlineWarning, match="iteration time limit of 0.1 s"):
        learner = TimedLearner(Costly(overhead=0.2), iteration_time_limit=0.1).fit(X, y)
    assert learner.stop_reason_ == "iteration_time_limit"


def test_a_slow_callback_counts_against_the_time_limit_alone(clock):
    learner = TimedLearner(
        Costly(overhead=0.01), iteration_time_limit=0.05, callback=lambda _: clock.advance(0.15)
    ).fit(X, y)
    assert 0.8 < learner.elapsed_ <= 1
    assert learner.stop_reason_ == "time_limit"
