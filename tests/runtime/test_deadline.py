"""`Deadline` and the driver, as an application meets them."""

import asyncio
import itertools
import math
import threading

import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.model_selection import GridSearchCV

from tests.learning.estimators import Costly, blobs
from timedlearn import Deadline, DeadlineExceeded, KNNClassifier, OPFClassifier, TimedLearner
from timedlearn._runtime import deadline, threads
from timedlearn._runtime.driver import Finished, Step, drive

X, y = blobs(5000, noise=0.5)


class Counter(BaseEstimator):
    """Counts, at a cost of `cost` seconds a step, and can be cancelled before each."""

    def __init__(self, cost=0.1, stop=None, time_limit=None, iteration_time_limit=None):
        self.cost, self.stop = cost, stop
        self.time_limit, self.iteration_time_limit = time_limit, iteration_time_limit

    def fit(self, **options):
        self.counts = itertools.count(1)
        drive(self, lambda *_: self, **options)
        return self

    def advance(self, seconds):
        deadline.clock.advance(min(self.cost, seconds + 1e-6))
        deadline.checkpoint()
        count = next(self.counts)
        sequel = {"next": count}
        return Finished("converged", sequel) if count == self.stop else Step(count, {}, sequel)

    def attributes(self, model):
        return {"count_": model}


@pytest.mark.parametrize(
    ("settings", "options", "count", "reason"),
    [
        ({"stop": 4}, {}, 3, "converged"),
        ({"time_limit": 1}, {}, 9, "time_limit"),
        ({}, {"max_steps": 5}, 5, "max_iter"),
        ({"iteration_time_limit": 0.05}, {}, 1, "iteration_time_limit"),
    ],
)
def test_the_driver_keeps_each_limit(clock, settings, options, count, reason):
    counter = Counter(**settings).fit(**options)
    assert (counter.count_, len(counter.history_), counter.stop_reason_) == (count, count, reason)
    assert (counter.elapsed_, counter.overrun_) == (clock.time, 0)
    assert [step["next"] for step in counter.history_[:-1]] == list(range(2, count + 1))


def test_an_anytime_learner_returns_its_best_when_the_time_ends(clock):
    with Deadline(0.35) as limit:
        learner = TimedLearner(Costly(overhead=0.1, polite=True), time_limit=10).fit(X, y)
        assert 0 < limit.remaining() < 0.1
    assert (learner.n_iter_, learner.stop_reason_) == (3, "time_limit")


@pytest.mark.parametrize("seconds", [0, None])
def test_a_deadline_that_is_over_still_gives_a_first_model(clock, seconds):
    limit = Deadline(seconds)
    if seconds is None:
        limit.cancel()
    with limit:
        learner = TimedLearner().fit(X, y)
    assert learner.n_iter_ == 1
    assert learner.stop_reason_ == ("cancelled" if seconds is None else "time_limit")


def test_a_cancelled_first_model_that_proves_long_raises(clock):
    with pytest.raises(DeadlineExceeded, match="cancelled"), Deadline() as limit:
        limit.cancel()
        TimedLearner(Costly(overhead=5, polite=True)).fit(X, y)
    assert clock.time < 0.2


def test_other_work_raises_from_the_block_and_keeps_its_model(clock):
    model = OPFClassifier().fit(X[:50], y[:50])
    with pytest.raises(TimeoutError, match="of 1 s ran out") as caught, Deadline(1):
        clock.advance(1)
        GridSearchCV(model, {}).fit(X, y)  # which tolerates ordinary errors
    assert caught.type is DeadlineExceeded
    with pytest.raises(DeadlineExceeded), Deadline(0):
        model.fit(X, y)
    assert len(model.path_costs_) == 50


def test_an_outer_deadline_is_not_absorbed_by_an_inner_one(clock):
    with pytest.raises(DeadlineExceeded, match="of 1 s"), Deadline(1), Deadline(5) as inner:
        assert inner.remaining() == 1
        clock.advance(1)
        deadline.checkpoint()


def test_remaining_and_misuse():
    assert (Deadline().remaining(), Deadline(2).remaining()) == (math.inf, 2)
    with Deadline() as limit:
        pass
    assert limit.remaining() == 0
    with pytest.raises(RuntimeError, match="one `with` block"), limit:
        pass
    for seconds in (-1, math.nan, "1", True):
        with pytest.raises(ValueError, match="seconds must"):
            Deadline(seconds)


def test_a_cancel_from_another_thread_stops_a_kernel_between_its_polls(monkeypatch):
    monkeypatch.setattr(deadline, "_CTRL_C_SECONDS", 1e9)
    rows = np.random.default_rng(0).random((300_000, 30), np.float32)
    model = KNNClassifier(metric="canberra", algorithm="brute").fit(rows, np.arange(len(rows)) % 2)
    with pytest.raises(DeadlineExceeded), Deadline() as limit:
        threading.Timer(0.1, limit.cancel).start()
        model.predict(rows)  # it would take many minutes


def test_asyncio_timeout_stops_a_fit_in_a_thread():
    started, left = threading.Event(), threading.Event()
    learner = TimedLearner(time_limit=None, callback=lambda _: (started.set(), left.wait()))

    async def main():
        with pytest.raises(TimeoutError), Deadline():
            async with asyncio.timeout(None) as timeout:
                fit = asyncio.ensure_future(asyncio.to_thread(learner.fit, X, y))
                await asyncio.to_thread(started.wait)
                timeout.reschedule(0)
                await fit
        left.set()

    asyncio.run(main())  # which waits for the thread
    assert (learner.n_iter_, learner.stop_reason_) == (1, "cancelled")


def test_the_deadline_follows_python_work_into_helper_threads():
    both = threading.Barrier(2)

    def work(_):
        both.wait(60)
        limit.cancel()
        ended.append(deadline.has_ended())
        deadline.checkpoint()

    ended = []
    with pytest.raises(DeadlineExceeded), Deadline() as limit:
        threads.map_on_threads(work, range(9), 2)
    assert ended == [True, True]


def test_an_error_on_one_thread_ends_the_others():
    both = threading.Barrier(2)

    def work(item):
        both.wait(60)
        while item:
            deadline.checkpoint()
        raise KeyError(item)

    with pytest.raises(KeyError):
        threads.map_on_threads(work, range(2), 2)
    assert threads.map_on_threads(abs, range(-3, 0), 2) == [3, 2, 1]
