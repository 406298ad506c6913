"""Time limits, cancelling, callbacks and warm starts of the tree classifiers."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest

from tests.trees.oracles import mixed_table
from timedlearn import BoostedTreesClassifier, Deadline, RandomTreesClassifier
from timedlearn._runtime import deadline, threads
from timedlearn.trees import Boosting, RandomTrees, TreeTable, _fitting, _table
from timedlearn.trees._grower import Grower

pytestmark = pytest.mark.filterwarnings("ignore::timedlearn.learning.DeadlineWarning")


@pytest.fixture(params=["max_iter", "n_trees"])
def count(request):
    """The name of the parameter that counts the trees, which also says which model is tested."""
    return request.param


def make(count, trees, **settings):
    kind = BoostedTreesClassifier if count == "max_iter" else RandomTreesClassifier
    return kind(**{count: trees, "random_state": 0, "n_jobs": 1, **settings})


def test_a_short_limit_learns_from_part_of_a_large_table(count, clock, monkeypatch):
    """Only growing a tree takes time here: 0.1 µs for each of its rows."""
    growers, work, run = [], Grower.work, threads.run

    def timed_run(kernel, *arguments, **keywords):
        run(kernel, *arguments, **keywords)
        if kernel.__name__ in ("run", "grow_random"):
            clock.advance(1e-7 * growers[-1].n_rows)
            deadline.checkpoint()

    monkeypatch.setattr(Grower, "work", lambda self, *a: growers.append(self) or work(self, *a))
    monkeypatch.setattr(threads, "run", timed_run)
    X, y, _ = mixed_table(100_000)
    model = make(count, 1000, time_limit=0.05, callback=lambda _: False).fit(X, y)
    assert (model.stop_reason_, model.overrun_) == ("time_limit", 0)
    assert model.history_[-1]["rows"] < 90_000
    assert model.score(X[:2000], y[:2000]) > 0.45


@pytest.mark.parametrize("n_rows", [400, 40_000])
def test_no_time_at_all_still_gives_trees(count, n_rows):
    X, y = pd.DataFrame({"word": list("abcd") * (n_rows // 4)}), np.arange(n_rows) % 2
    with pytest.warns(deadline.DeadlineWarning):
        model = make(count, 10, time_limit=1e-9).fit(X, y)
    assert (model.stop_reason_, model.score(X[:8], y[:8])) == ("time_limit", 1)
    assert model.history_[-1]["rows"] <= 2048


def test_a_limit_passes_over_a_long_column_whose_values_seldom_repeat(count, monkeypatch):
    monkeypatch.setattr(_fitting, "_MOST_LEARNED_CELLS", 600)
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"user": pd.Categorical(rng.integers(0, 10**5, 5000)), "x": rng.random(5000)})
    model = make(count, 5, time_limit=60).fit(X, X["x"] > 0.5)
    assert model.score(X[["x"]], X["x"] > 0.5) > 0.98


def test_a_rushed_fit_goes_on_with_the_pilots_edges(count, clock, monkeypatch):
    plans, plan = [], _table.plan

    def slow_plan(*arguments, **keywords):
        clock.advance(1)
        plans.append(plan(*arguments, **keywords))
        return plans[-1]

    monkeypatch.setattr(_table, "plan", slow_plan)
    X, y, _ = mixed_table(20_000)
    model = make(count, 12, time_limit=5).fit(pd.DataFrame(X), y)
    assert (model.n_iter_, plans) == (12, [model.trees_.binning])
    assert model.history_[-1]["rows"] >= 18_000


def test_a_fit_that_is_cancelled_at_once_has_trees(count):
    X, y, _ = mixed_table(60_000)
    with Deadline() as scope:
        scope.cancel()
        model = make(count, 10).fit(X, y)
    assert model.stop_reason_ == "cancelled"
    assert model.score(X[:1000], y[:1000]) > 0.5


@pytest.mark.parametrize("limit", [None, 60])
def test_an_early_cancel_keeps_many_trees_of_many_rows(count, limit, clock, monkeypatch):
    """The cancel comes as soon as over 25,000 rows are wanted."""
    ensure = _table.BinnedRows.ensure

    def cancelling(rows, n_rows, threads):
        if n_rows > 25_000:
            scope.cancel()
            deadline.checkpoint()
        return ensure(rows, n_rows, threads)

    monkeypatch.setattr(_table.BinnedRows, "ensure", cancelling)
    X, y, _ = mixed_table(74_000)
    with Deadline() as scope:
        model = make(count, 1000, time_limit=limit).fit(X, y)
    assert model.stop_reason_ == "cancelled"
    assert model.n_iter_ == (12 if count == "max_iter" else 8)


def test_interim_forests_leave_no_trace():
    X, y, _ = mixed_table(60_000, 2)
    few, many = (make("n_trees", n, min_samples_leaf=2000).fit(X, y) for n in (5, 40))
    assert (many.n_iter_, many.trees_.trees[:5]) == (40, few.trees_.trees)


def test_a_model_without_trees_warns():
    y = np.arange(400) % 4 == 0
    with pytest.warns(UserWarning, match="no trees.*held-out"):
        model = BoostedTreesClassifier().fit(np.ones((400, 1)), y, None, [[1]] * 4, y[:4])
    assert (model.n_iter_, model.feature_importances_.tolist()) == (0, [0])
    np.testing.assert_allclose(model.predict_proba([[1]]), [[0.75, 0.25]], atol=1e-5)


def test_a_callback_sees_each_round_and_can_stop_or_cancel(count):
    X, y, _ = mixed_table()
    seen = []
    model = make(count, 50, callback=lambda so_far: seen.append(so_far) or len(seen) == 3).fit(X, y)
    assert (model.stop_reason_, [each.n_iter_ for each in seen]) == ("callback", [1, 2, 3])
    np.testing.assert_array_equal(
        seen[1].predict_proba(X), make(count, 2).fit(X, y).predict_proba(X)
    )
    with Deadline() as scope:
        model = make(count, 50, callback=lambda _: scope.cancel()).fit(X, y)
    assert (model.stop_reason_, model.n_iter_) == ("cancelled", 1)


@pytest.mark.parametrize(
    "through", [lambda model: model, lambda model: pickle.loads(pickle.dumps(model))]
)
def test_a_warm_start_equals_one_longer_fit(count, through):
    X, y, _ = mixed_table()
    model = through(make(count, 4, warm_start=True).fit(X, y))
    model.set_params(**{count: 9}).fit(X, y)
    assert (model.n_iter_, model.stop_reason_) == (9, "max_iter")
    np.testing.assert_array_equal(model.predict_proba(X), make(count, 9).fit(X, y).predict_proba(X))
    with pytest.raises(ValueError, match="same rows"):
        model.fit(X[1:], y[1:])


def test_early_stopping_keeps_the_best_round():
    X, y, _ = mixed_table(1500)
    model = BoostedTreesClassifier(random_state=0).fit(X, y)
    assert model.stop_reason_ == "converged"
    assert 5 < model.n_iter_ <= model.history_[-1]["n_iter"] - 15
    assert model.set_params(early_stopping=False, max_iter=150).fit(X, y).n_iter_ == 150


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("kind", [Boosting, RandomTrees])
def test_a_learner_that_is_stopped_anywhere_ends_with_the_same_trees(kind, threads, monkeypatch):
    X, y, n_categories = mixed_table(12_000, 10)
    table, rows = TreeTable(X, y, 10, n_categories=n_categories), np.arange(len(y))
    size = {"max_iter": 6} if kind is Boosting else {"n_trees": 3}
    steady, stopped = (
        kind(table.rows(rows[600:]), table.rows(rows[:600]), seed=0, threads=threads, **size)
        for _ in range(2)
    )
    steady.work(np.inf)
    ticks = itertools.count()
    monkeypatch.setattr(deadline, "clock", lambda: float(next(ticks)))
    for n_stops in itertools.count():
        if stopped.finished:
            break
        deadline.attempt(deadline.Timer(2 + n_stops), stopped.work, np.inf)
    assert n_stops > 3
    assert stopped.model().trees == steady.model().trees
    np.testing.assert_array_equal(stopped.held_out_proba(), steady.held_out_proba())
