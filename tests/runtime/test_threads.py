"""Sharing, forking and cancelling: no hang, crash or damaged model."""

import itertools
import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from tests.datasets import awkward
from timedlearn import KNNClassifier, OPFClassifier
from timedlearn._runtime import deadline, threads
from timedlearn._runtime._native import _simd
from timedlearn._runtime.deadline import Cancelled, Timer


@pytest.fixture(scope="module")
def data():
    return awkward("wide", n_train=3000, n_test=2000)


def test_thread_count(monkeypatch):
    monkeypatch.setattr(threads, "usable_cores", lambda: 8)
    for cap, expected in [("", 8), ("2", 2), ("3,1", 3), ("64", 8), ("0", 8), ("many", 8)]:
        monkeypatch.setenv("OMP_NUM_THREADS", cap)
        assert threads.thread_count(None) == expected
    assert [threads.thread_count(n) for n in (1, 3, -1, -2, -99)] == [1, 3, 8, 7, 1]


def test_simd_can_be_forced(monkeypatch):
    monkeypatch.setenv("TIMEDLEARN_SIMD", "baseline")
    assert _simd.level() == "baseline"
    monkeypatch.setenv("TIMEDLEARN_SIMD", "mmx")
    with pytest.raises(ValueError, match=r"TIMEDLEARN_SIMD is 'mmx'.*baseline"):
        OPFClassifier().fit([[0]], [0])


def test_small_jobs_start_no_thread(monkeypatch):
    X, y, queries = awkward("wide", n_train=1000, n_test=50)
    models = [make(n_jobs=4).fit(X, y) for make in (OPFClassifier, KNNClassifier)]
    monkeypatch.setattr(threads, "_pool", threads._Pool())
    for model in models:
        model.predict(queries)
        model.predict_proba(queries[:1])
    assert threads._pool.size == 0
    models[0].predict(X)
    assert threads._pool.size == 3


def test_work_goes_on_when_no_thread_can_start(data, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    X, y, queries = data
    expected = KNNClassifier(n_jobs=1).fit(X, y).predict(queries)
    monkeypatch.setattr(threads, "_pool", threads._Pool())
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert_array_equal(KNNClassifier(n_jobs=2).fit(X, y).predict(queries), expected)


def test_a_helper_s_error_reaches_the_caller():
    failed = threading.Event()

    def kernel(job):
        if job.poll is None:
            failed.set()
            raise MemoryError("helper")
        failed.wait()

    with pytest.raises(MemoryError, match="helper"):
        threads.run(kernel, 2, 1, 2)


@pytest.mark.parametrize("make", [OPFClassifier, KNNClassifier])
def test_many_threads_share_one_model(data, make):
    X, y, queries = data
    expected = make(n_jobs=1).fit(X, y).predict_proba(queries)
    model = make(n_jobs=2).fit(X, y)
    with ThreadPoolExecutor(8) as pool:
        for shares in pool.map(model.predict_proba, [queries] * 16):
            assert_array_equal(shares, expected)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_predict_fork_predict(data):
    X, y, queries = data
    model = OPFClassifier(n_jobs=2).fit(X, y)
    expected = model.predict(queries)

    def child():
        assert_array_equal(model.predict(queries), expected)
        assert threading.active_count() == 2  # it has a helper of its own

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    helpers = threads._pool.threads
    process.start()
    for helper in helpers:
        helper.join(60)
    assert helpers
    assert not any(helper.is_alive() for helper in helpers)  # so Python has no cause to warn
    process.join(120)
    assert process.exitcode == 0


def test_joblib_workers_do_not_oversubscribe(data):
    def threads_in_use(*_):
        return threads.thread_count(None)

    X, y, _ = data
    search = GridSearchCV(KNNClassifier(), {"n_neighbors": [1]}, scoring=threads_in_use, n_jobs=2)
    most = int(os.environ.get("OMP_NUM_THREADS", max(1, threads.usable_cores() // 2)))
    assert search.fit(X, y).best_score_ <= most


def test_deadlines_nest(clock):
    outer = Timer(1)
    assert outer.within(5, reserve=0.25).remaining() == 0.75
    with outer.enforced(), Timer(None).enforced():
        deadline.checkpoint()
        clock.advance(1)
        with pytest.raises(Cancelled):
            deadline.checkpoint()
    deadline.checkpoint()
    assert outer.expired()


@pytest.mark.parametrize("added", [None, 20, 2000], ids=["fit", "few", "many"])
@pytest.mark.parametrize("model", [OPFClassifier(), KNNClassifier((1, 3))], ids=str)
def test_cancelling_at_every_stage_leaves_the_model_whole(model, added, clock):
    X, y, queries = awkward("normal", n_train=10_000 + (added or 2000))
    model.set_params(n_jobs=2).fit(X[:10_000], y[:10_000])
    before = model.predict_proba(queries)
    method, start = ("partial_fit", 10_000) if added else ("fit", 0)
    clock.tick = 1
    # A slower run polls more often, so the steps widen to keep the test short.
    for readings in itertools.accumulate(1 + i // 12 for i in itertools.count()):
        try:
            with Timer(readings).enforced():
                getattr(model, method)(X[start:], y[start:])
            break
        except Cancelled:
            assert_array_equal(model.predict_proba(queries), before)
    assert readings > 3
    after = model.predict_proba(queries)
    assert_array_equal(after, model.fit(X, y).predict_proba(queries))


@pytest.fixture(scope="module")
def endless():
    """A prediction that would take minutes."""
    X = np.random.default_rng(0).random((200_000, 30), np.float32)
    model = KNNClassifier(metric="canberra", algorithm="brute", n_jobs=2)
    pipeline = make_pipeline(model).fit(X, np.arange(len(X)) % 2)
    return lambda: pipeline.predict(X)


def test_a_running_kernel_is_cancelled_inside_a_pipeline(endless, clock):
    clock.tick = 1
    with pytest.raises(Cancelled), Timer(20).enforced():
        endless()


def test_even_the_shortest_search_is_cancelled(clock):
    model = KNNClassifier(1).fit([[0]], [0])
    with pytest.raises(Cancelled), Timer(1).enforced():
        clock.advance(1)
        model.predict([[0]])


def test_ctrl_c_stops_a_running_kernel(endless, monkeypatch):
    def poll():
        if next(polls) == 50:  # only a kernel that runs on polls so often
            threading.Thread(target=signal.raise_signal, args=[signal.SIGINT]).start()
        return 1e-3

    polls = itertools.count()
    monkeypatch.setattr(threads, "poll", poll)
    with pytest.raises(KeyboardInterrupt) as caught:
        endless()
    assert any(str(entry.path).endswith("job.pxd") for entry in caught.traceback)


def test_the_default_obeys_a_container_s_quota(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # which joblib treats as it does a quota
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    threads._cores_within_quota.cache_clear()
    try:
        assert threads.thread_count(None) == 1
    finally:
        threads._cores_within_quota.cache_clear()
