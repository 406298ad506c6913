"""Trials in other processes: joblib's own, and a Dask cluster on the loopback interface."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import dask
import pytest
from distributed import Client, LocalCluster
from joblib import parallel_config
from joblib.externals.loky.process_executor import TerminatedWorkerError
from sklearn import config_context

from tests.comparison.support import Accuracy, Hooked, blobs, outcomes, run
from tests.support import ROOT
from timedlearn.comparison import Comparison, _dask, _dispatch
from timedlearn.comparison._records import Record, Trial


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr(_dispatch, "trials_at_once", lambda n_threads: 2)


@pytest.fixture(scope="module")
def client():
    """Two workers; each is replaced when it dies."""
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def pretend_one_core():
    _dask.trials_at_once = functools.partial(min, 1)


class Counted(Hooked):
    """Leaves a mark whenever a process receives it."""

    def __setstate__(self, state):
        super().__setstate__(state)
        with Path(self.hook.folder, "received").open("a") as file:
            print(os.getpid(), file=file)


class Idle(Accuracy):
    def __call__(self, *_):
        pass


@pytest.mark.slow
def test_processes_give_the_same_trials_though_one_dies(two_cores, tmp_path):
    scorer = Accuracy(tmp_path, die_after=3)
    with pytest.warns(UserWarning, match="2 trials at once, not 5"):
        result = run(scoring=scorer, n_repeats=4, n_jobs=5)
    assert (tmp_path / "died").exists()
    assert os.getpid() not in {pid for pid, *_ in scorer.marks()}
    assert outcomes(result) == outcomes(run(scoring="accuracy", n_repeats=4))


@pytest.mark.slow
def test_workers_have_the_callers_scikit_learn_settings(two_cores):
    def score(model, X, y):
        return hasattr(X, "columns")

    with config_context(transform_output="pandas"):
        result = run(["opf"], [{"a": blobs(), "b": blobs(50)}], scoring=score, n_jobs=2)
    assert result.trials.score.tolist() == [1] * 4


@pytest.mark.parametrize("death_is_raised", [True, False])
def test_a_trial_that_kills_every_worker_it_meets_fails_alone(death_is_raised):
    """joblib's own workers raise; on a cluster the trials under way give None."""

    def attempt(trials):
        under_way = list(trials)
        is_fatal = any(trial.estimator == "fatal" for trial in under_way)
        if is_fatal and death_is_raised:
            raise TerminatedWorkerError
        yield from (None if is_fatal else Record(*trial, status="ok") for trial in under_way)

    trials = [Trial(name, "errors", 1.0, 0, "") for name in ("a", "fatal", "b")]
    records = list(_dispatch.Workers(3, attempt).run(trials))
    assert [record.status for record in records] == ["ok", "failed", "ok"]
    assert "worker process died" in records[1].message


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="a process keeps its parent's id there")
def test_workers_end_with_a_killed_run():
    script = (
        "from tests.comparison.support import *; from timedlearn.comparison import _dispatch;"
        "_dispatch.trials_at_once = lambda n_threads: 2; parent = os.getpid();"
        "run([Hooked(lambda *_: (os.kill(parent, 9), time.sleep(200)))], n_repeats=1, n_jobs=2)"
    )
    # The pipes stay open for as long as any worker lives.
    child = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, capture_output=True, timeout=150
    )
    assert child.returncode == -9


def test_threads_are_not_used_for_trials_side_by_side(capsys):
    with parallel_config("threading", n_jobs=2):
        run(progress=True)
    assert "1 at a time" in capsys.readouterr().err


@pytest.mark.slow
def test_a_cluster_gets_the_data_once_a_worker_and_shares_no_core(client, tmp_path):
    client.run(pretend_one_core)
    scorer = Accuracy(tmp_path, pause=0.05)
    with parallel_config("dask", client=client):
        run({"a": Counted(Idle(tmp_path))}, scoring=scorer, n_repeats=8)
    workers = client.run(os.getpid).values()
    received = [int(pid) for pid in (tmp_path / "received").read_text().split()]
    assert sorted(pid for pid in received if pid != os.getpid()) == sorted(workers)

    marks = scorer.marks()
    assert len(marks) == 8
    assert {pid for pid, *_ in marks} <= set(workers)
    overlap = max(sum(start <= t < end for _, start, end in marks) for _, t, _ in marks)
    assert overlap == 1

    names = client.run(lambda dask_worker: list(dask_worker.plugins)).values()
    assert not any(name.startswith("timedlearn") for plugins in names for name in plugins)


@pytest.mark.slow
def test_a_cluster_finishes_though_a_worker_is_killed_midway(client, tmp_path):
    path, data = tmp_path / "results.jsonl", [{"a": blobs(2000), "b": blobs()}]
    before = set(client.run(os.getpid).values())
    with parallel_config("dask", client=client):
        result = run(data=data, scoring=Accuracy(tmp_path, 5), n_repeats=3, results_file=path)
    assert len(before - set(client.run(os.getpid).values())) == 1
    assert outcomes(result) == outcomes(Comparison.load(path))
    assert outcomes(result) == outcomes(run(data=data, scoring="accuracy", n_repeats=3))
