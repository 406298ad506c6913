"""``selection="auto"``, with OPF on an injected clock that charges for its work."""

import functools

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.metrics import f1_score, get_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.learning.estimators import Centroids, Costly, blobs
from timedlearn import OPFClassifier, TimedLearner
from timedlearn._runtime import deadline

pytestmark = [pytest.mark.usefixtures("clock"), pytest.mark.filterwarnings("error")]


@pytest.fixture
def charged(monkeypatch, clock):
    """Charge OPF itself for its work, so that it still grows by `partial_fit` and is cancelled."""
    learn, predict = OPFClassifier._learn, OPFClassifier.predict

    def charged_learn(self, earlier):
        rows, known = len(self._labels), 0 if earlier is None else len(earlier._labels)
        for _ in range(100):
            clock.advance(1e-6 * rows * (0.15 + 0.85 * min(1, 2 * (rows - known) / rows) ** 0.5))
            deadline.checkpoint()
        learn(self, earlier)

    @functools.wraps(predict)
    def charged_predict(self, X):
        clock.advance(1e-6 * len(X))
        return predict(self, X)

    monkeypatch.setattr(OPFClassifier, "_learn", charged_learn)
    monkeypatch.setattr(OPFClassifier, "predict", charged_predict)


def chequers(n, noise=0.0, seed=0):
    """A fine pattern with sharp borders, where errors are worth far more than random rows."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 4, (n, 2))
    return X, (X.astype(int).sum(axis=1) + (rng.random(n) < noise)) % 2


def result(noise, seed=0, **settings):
    X_test, y_test = chequers(10_000, seed=1)
    learner = TimedLearner(random_state=seed, **settings).fit(*chequers(60_000, noise))
    return f1_score(y_test, learner.predict(X_test), average="macro")


@pytest.mark.parametrize(
    ("noise", "better", "worse"), [(0, "errors", "random"), (0.2, "random", "errors")]
)
def test_auto_follows_the_better_selection(charged, noise, better, worse):
    scores = {
        name: np.mean([result(noise, seed, selection=name) for seed in range(4)])
        for name in (better, worse, "auto")
    }
    assert scores[worse] + 0.01 < scores[better] < scores["auto"] + 0.01
    assert scores["auto"] > (scores[worse] + scores[better]) / 2


def test_under_label_noise_more_time_is_not_worse(charged):
    scores = [
        np.mean([result(0.2, seed, selection="auto", time_limit=limit) for seed in range(3)])
        for limit in (0.1, 0.5, 2.5)
    ]
    assert (np.diff(scores) > -0.01).all()
    assert scores[-1] > scores[0] + 0.02


def test_all_rows_are_used_where_they_pay():
    X, y = load_digits(return_X_y=True)
    learner = TimedLearner(selection="auto", random_state=0).fit(X, y)
    assert sorted(learner.support_) == list(range(len(y)))
    assert [step["selection"] for step in learner.history_[-2:]] == ["random", "all"]
    assert learner.stop_reason_ == "converged"


@pytest.mark.parametrize("costs", [{"overhead": 0.1, "scale": 0.03}, {"scale": 0.1}])
def test_if_all_rows_fit_in_the_time_it_ends_on_all_rows(costs):
    def prefers_few_rows(model, *_):
        return 1 / model.rows_

    X, y = blobs(3500)
    learner = TimedLearner(Costly(**costs), selection="auto", scoring=prefers_few_rows)
    assert len(learner.fit(X, y).support_) == len(y)


class Saturating(Centroids):
    """Costs as boosting does: steeply more for each row until its trees are full."""

    def __init__(self, n_estimators=100):
        self.n_estimators = n_estimators

    def fit(self, X, y):
        deadline.clock.advance(
            self.n_estimators * (5e-4 + 3e-6 * min(len(y), 1000) + 3e-7 * len(y))
        )
        return super().fit(X, y)


@pytest.mark.parametrize("estimator", [Saturating(), make_pipeline(StandardScaler(), Saturating())])
def test_an_ensemble_ends_on_all_rows_in_twice_the_time_of_one_fit(estimator):
    X, y = blobs(3500)
    learner = TimedLearner(estimator, time_limit=0.91, selection="auto").fit(X, y)
    assert len(learner.support_) == len(y)
    assert learner.history_[-1]["fit_time"] == pytest.approx(0.455)


@pytest.mark.parametrize("favoured", ["errors", "random"])
def test_the_scorer_decides_the_trial_and_never_sees_training_rows(favoured):
    X, y = blobs(60_000)
    shown, spread = [], {}

    class Noting(Costly):
        def fit(self, X, y):
            super().fit(X, y)
            spread[self] = np.mean(Centroids.predict(self, X) != y)  # high among errors
            return self

    def scoring(model, X_held, y_held):
        shown.append(X_held)
        return 0.9 if (spread[model] > 0.22) == (favoured == "errors") else 0.1

    learner = TimedLearner(Noting(scale=0.1), selection="auto", scoring=scoring, random_state=0)
    selections = [step["selection"] for step in learner.fit(X, y).history_]
    assert "errors" in selections
    assert (spread[learner.estimator_] > 0.22) == (favoured == "errors")
    assert all(np.array_equal(rows, shown[0]) for rows in shown)
    assert not np.isin(X[learner.support_, 0], shown[0][:, 0]).any()


def test_scoring_that_outlasts_an_iteration_does_not_end_the_run(clock):
    class SlowToAsk(Costly):
        def predict(self, X):
            clock.advance(2e-7 * len(X) * self.rows_)
            return super().predict(X)

    X, y = blobs(60_000)
    learner = TimedLearner(SlowToAsk(scale=0.01), time_limit=4, iteration_time_limit=0.1)
    learner.set_params(selection="auto").fit(X, y)
    assert len(learner.support_) > 7000  # an iteration has time for 9,000


@pytest.mark.parametrize("scoring", ["neg_log_loss", "roc_auc_ovr"])
def test_a_class_of_one_row_can_be_scored_around(scoring):
    X, y = blobs(2000)
    y[0] = 3
    learner = TimedLearner(selection="auto", scoring=scoring, max_iter=3).fit(X, y)
    assert all(np.isfinite(step["score"]) for step in learner.history_)


def test_the_default_score_is_scikit_learn_s():
    X, y = blobs(3000)
    ours, theirs = (
        TimedLearner(selection="auto", scoring=scoring, random_state=0, max_iter=4).fit(X, y)
        for scoring in ("f1_macro", get_scorer("f1_macro"))
    )
    for step, expected in zip(ours.history_, theirs.history_, strict=True):
        assert step["score"] == pytest.approx(expected["score"])


def test_a_rare_class_is_held_out_too():
    X, y = blobs(20_000)
    y[:6] = 3
    learner = TimedLearner(selection="auto", scoring="roc_auc_ovr", max_iter=3).fit(X, y)
    assert all(step["score"] > 0.4 for step in learner.history_)


def test_a_scorer_that_gives_nan_leaves_the_largest_model():
    X, y = blobs(1000)
    learner = TimedLearner(selection="auto", scoring=lambda *_: np.nan).fit(X, y)
    assert len(learner.support_) == len(y)


def test_too_few_rows_to_hold_any_out():
    X, y = blobs(60)
    assert len(TimedLearner(selection="auto").fit(X, y).support_) == 60


@pytest.mark.parametrize("seed", range(8))
def test_a_lucky_small_sample_does_not_displace_all_rows(seed):
    X, y = load_breast_cancer(return_X_y=True)
    assert len(TimedLearner(selection="auto", random_state=seed).fit(X, y).support_) == len(y)
