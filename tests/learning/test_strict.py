"""Strict mode, on real worker processes. The clock moves only when a worker leaves a marker."""

import importlib
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC
from threadpoolctl import threadpool_info

from tests.learning.estimators import Centroids, Faulty, blobs
from tests.support import ROOT
from timedlearn import KNNClassifier, TimedLearner
from timedlearn._runtime import deadline
from timedlearn._runtime.threads import default_threads, thread_count, usable_cores
from timedlearn.learning import DeadlineWarning
from timedlearn.learning._worker import process, remote

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="strict mode needs fork")

X, y = blobs(3000)


def strict(estimator=None, **settings):
    defaults = {"time_limit": None, "max_iter": 8, "random_state": 0, "strict": True}
    return TimedLearner(estimator, **defaults | settings)


@pytest.fixture
def marker(tmp_path, monkeypatch):
    """A file; each line that a worker writes to it puts the clock ten seconds on."""
    path = tmp_path / "marker"
    path.touch()
    monkeypatch.setattr(deadline, "clock", lambda: 10.0 * path.read_text().count("\n"))
    return path


def eventually(condition):
    for _ in range(12_000):
        if condition():
            return True
        time.sleep(0.01)
    return False


def is_gone(pid):
    command = ["ps", "-o", "stat=", "-p", str(pid)]
    # ps hangs if it inherits a preloaded sanitizer.
    state = subprocess.run(command, capture_output=True, env={"PATH": os.environ["PATH"]}).stdout
    return state.strip()[:1] in (b"", b"Z")


@pytest.mark.parametrize("selection", ["errors", "random", "auto"])
@pytest.mark.parametrize(
    ("estimator", "data"),
    [
        (None, pd.DataFrame(X, columns=list("abcd"))),
        (SVC(), sparse.csr_matrix(X)),
        (SVC(), pd.DataFrame(X, columns=list("abcd"))),
        (SVC(kernel="precomputed"), X[:400] @ X[:400].T),
    ],
)
def test_the_worker_learns_what_this_process_would(estimator, data, selection):
    labels = np.array(["a", "b", "c"])[y[: data.shape[0]]]
    there = strict(estimator, selection=selection).fit(data, labels)
    here = clone(there).set_params(strict=False).fit(data, labels)
    assert_array_equal(there.support_, here.support_)
    assert_array_equal(there.predict(data), here.predict(data))


def test_one_worker_serves_every_fit_and_gets_each_row_once(monkeypatch):
    sent, call = [], remote.RemoteTrainer._call

    def spy(self, method, *arguments):
        sent.extend(arguments[0] if method == "add" else [])
        return call(self, method, *arguments)

    first = strict(Faulty()).warm_up().fit(X, y)
    monkeypatch.setattr(remote.RemoteTrainer, "_call", spy)
    second = strict(Faulty(), max_iter=None).fit(X, y)
    assert first.estimator_.pid_ == second.estimator_.pid_ != os.getpid()
    assert sum(step["scanned"] for step in second.history_) > 2 * len(y)
    assert sorted(sent) == list(range(len(y)))


@pytest.mark.parametrize(("method", "doing"), [("fit", "fitting 48"), ("predict", "classifying")])
def test_a_hung_worker_is_ended_and_replaced(marker, method, doing):
    with pytest.warns(DeadlineWarning) as caught:
        learner = strict(Faulty("hang", 40, marker, method), time_limit=5).fit(X, y)
    assert f"ended at its time limit, after {doing}" in str(caught[0].message)
    assert learner.stop_reason_ == "time_limit"
    assert learner.estimator_.rows_ == len(learner.support_) >= 24
    assert eventually(lambda: is_gone(marker.read_text().strip()))
    assert strict().fit(X, y).n_iter_ == 8


def test_a_run_goes_on_after_an_iteration_was_ended(marker):
    with pytest.warns(DeadlineWarning) as caught:
        learner = strict(Faulty("hang", 40, marker), iteration_time_limit=5, max_iter=None)
        learner.fit(X, y)
    assert "ended" in str(caught[0].message)
    assert 24 < len(learner.support_) < 40
    assert learner.stop_reason_ == "iteration_time_limit"


@pytest.mark.parametrize("rows", [0, 40])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("crash", "crashed .signal SIGKILL."),
        ("exit", "crashed .exit code 3."),
        (ValueError, "ValueError: out of cheese"),
        (MemoryError, "MemoryError"),
        (SystemExit, "SystemExit"),
    ],
)
def test_a_failing_worker_leaves_the_last_model_and_a_warning(fault, cause, rows, monkeypatch):
    monkeypatch.setattr(process, "_LAST_WORDS_SECONDS", 60)
    with pytest.warns(UserWarning, match=cause):
        learner = strict(Faulty(fault, rows)).fit(X, y)
    assert learner.stop_reason_ == "error"
    assert len(learner.support_) == (24 if rows else 0)
    assert learner.score(X, y) > (0.5 if rows else 0.3)


def test_without_time_the_model_is_the_majority_class(clock):
    clock.tick = 1.0
    labels = np.where(y == 0, "rare", "usual")
    with pytest.warns(DeadlineWarning) as caught:
        learner = strict(SVC(), time_limit=1e-6).fit(X, labels)
    assert "majority-class" in str(caught[0].message)
    assert set(learner.predict(X)) == {"usual"}
    assert (learner.decision_function(X) > 0).all()
    assert not hasattr(learner, "predict_proba")
    with pytest.raises(ValueError, match="expecting 4 features"):
        learner.predict(X[:, :1])


def test_the_estimators_warnings_reach_the_caller():
    with pytest.warns(FutureWarning, match="mind the gap"):
        strict(Faulty("warn")).fit(X, y)


def test_an_estimator_that_cannot_be_sent_is_refused():
    with pytest.raises(ValueError, match="pickles"):
        strict(Faulty(marker=threading.Lock())).fit(X, y)


def test_ctrl_c_ends_the_worker_and_keeps_the_model(tmp_path, monkeypatch):
    def clock():
        if path.exists() and path.read_text():
            monkeypatch.setattr(deadline, "clock", lambda: 0.0)
            signal.raise_signal(signal.SIGINT)
        return 0.0

    path = tmp_path / "marker"
    monkeypatch.setattr(deadline, "clock", clock)
    learner = strict(Faulty("hang", 40, path), time_limit=5)
    with pytest.raises(KeyboardInterrupt):
        learner.fit(X, y)
    assert (learner.stop_reason_, len(learner.support_)) == ("interrupted", 24)
    assert eventually(lambda: is_gone(path.read_text().strip()))


def test_a_worker_that_died_while_idle_is_replaced():
    pid = strict(Faulty()).fit(X, y).estimator_.pid_
    os.kill(pid, signal.SIGKILL)
    assert eventually(lambda: is_gone(pid))
    assert strict(Faulty()).fit(X, y).n_iter_ == 8


def test_threads_get_workers_of_their_own():
    with ThreadPoolExecutor(3) as pool:
        learners = list(pool.map(lambda _: strict(KNNClassifier(1)).fit(X, y), range(6)))
    for learner in learners:
        assert_array_equal(learner.support_, learners[0].support_)


def fit_in_a_fork(_):
    return strict(Faulty()).fit(X, y).estimator_.pid_


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.slow
def test_a_daemonic_fork_starts_its_own_worker():
    ours = fit_in_a_fork(None)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(fit_in_a_fork, [None]) != ours
    assert fit_in_a_fork(None) == ours


@pytest.mark.slow
def test_inside_joblib_workers():
    learner = strict(Centroids(), selection="random")
    assert cross_val_score(learner, X, y, cv=2, n_jobs=2).min() > 0.8


SCRIPT = """
import sys
from tests.learning.estimators import Centroids, Faulty, blobs
from timedlearn import TimedLearner

class Mine(Centroids):
    def greeting(self):
        return WORD

WORD = "before"
X, y = blobs()
model = TimedLearner(Mine(), time_limit=None, max_iter=3, strict=True).fit(X, y).estimator_
WORD = "after"
print(type(model) is Mine, model.greeting(), flush=True)
TimedLearner(Faulty("hang", 0, sys.argv[1]), time_limit=None, strict=True).fit(X, y)
"""


@pytest.mark.slow
def test_a_script_needs_no_guard_and_its_worker_dies_with_it(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    (path := tmp_path / "marker").touch()
    paths = os.pathsep.join([str(ROOT), *sys.path])
    with subprocess.Popen(
        [sys.executable, script, path],
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": paths},
    ) as program:
        assert eventually(lambda: path.read_text() or program.poll() is not None)
        program.kill()
        # The pipe closes only when the supervisor and the worker, which share it, are gone too.
        assert program.communicate(timeout=60)[0] == b"True after\n"
    assert eventually(lambda: is_gone(path.read_text().strip()))


def test_a_reloaded_module_gets_a_new_worker(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    source = (
        "from tests.learning.estimators import Centroids\n"
        "class Edited(Centroids):\n"
        "    def fit(self, X, y):\n"
        "        self.version_ = {}\n"
        "        return super().fit(X, y)\n"
    )
    for version in 1, 22:
        (tmp_path / "edited.py").write_text(source.format(version))
        module = importlib.reload(importlib.import_module("edited"))
        assert strict(module.Edited()).fit(X, y).estimator_.version_ == version
    del sys.modules["edited"]


def test_a_warning_with_a_constructor_of_its_own_is_passed_on():
    class Outdated(Centroids):
        def fit(self, X, y):
            versions = {"current_sklearn_version": "2", "original_sklearn_version": "1"}
            warnings.warn(
                InconsistentVersionWarning(estimator_name="Old", **versions), stacklevel=1
            )
            return super().fit(X, y)

    with pytest.warns(UserWarning, match="estimator Old from version 1"):
        assert strict(Outdated()).fit(X, y).stop_reason_ == "max_iter"


def test_the_worker_keeps_to_the_threads_that_the_user_asked_for(monkeypatch):
    class Noting(Centroids):
        def fit(self, X, y):
            pools = [pool for pool in threadpool_info() if pool["internal_api"] == "openblas"]
            self.threads_ = {pool["num_threads"] for pool in pools} | {1}
            self.default_ = thread_count(None)
            return super().fit(X, y)

    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    with default_threads(3):
        model = strict(Noting(), max_iter=1).fit(X, y).estimator_
    assert (model.threads_, model.default_) == ({1}, min(3, usable_cores()))
