import json
import sys

import pytest
from distributed import LocalCluster

from tests.comparison.support import blobs
from timedlearn.cli import main

QUICK = ["--estimators", "opf", "knn", "--time-limits", "600", "--repeats", "2", "--jobs", "1"]


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    """A table with a nominal column and a gap, in the working folder."""
    monkeypatch.chdir(tmp_path)
    rows = [
        f"{a:.3f},{b:.3f},{'xy'[int(c > 0)]},c{y}" for (a, b, c), y in zip(*blobs(), strict=True)
    ]
    (tmp_path / "t.csv").write_text("\n".join(["a,b,kind,class", ",1.5,x,c0", *rows]))


def as_json(capsys, *arguments):
    assert main(["compare", *arguments, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_a_table_is_compared_and_reported(capsys, tmp_path):
    assert main(["compare", "t.csv", *QUICK, "--seed", "3", "--report", "r.html"]) == 0
    out, err = capsys.readouterr()
    assert "cannot be told apart" in out
    assert "seed 3" in out
    assert "4 trials to run" in err
    assert "Mean rank" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_a_run_resumes_without_its_seed_and_its_file_opens_alone(capsys):
    first = as_json(capsys, "t.csv", *QUICK, "--results", "r.jsonl")
    assert [row["failed"] for row in first["summary"]] == [0, 0]
    assert first["recommendations"][0]["estimator"] == first["summary"][0]["estimator"]
    assert as_json(capsys, "t.csv", *QUICK, "--results", "r.jsonl") == first
    assert as_json(capsys, "r.jsonl") == first


def test_several_files_are_ranked_across(capsys, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "u.csv").write_text((tmp_path / "t.csv").read_text().replace("c2", "c1"))
    result = as_json(capsys, "t.csv", "sub/u.csv", *QUICK, "--results", "r.jsonl")
    assert list(result["datasets"]) == ["t.csv", "u.csv"]
    assert "on 2 data sets" in result["recommendations"][0]["text"]
    assert main(["compare", "r.jsonl"]) == 0
    assert "u.csv: 121 rows, 3 columns, 2 classes" in capsys.readouterr().out
    for paths, message in ((["t.csv", "./t.csv"], "twice"), (["t.csv", "r.jsonl"], "alone")):
        assert main(["compare", *paths, *QUICK]) == 1
        assert message in capsys.readouterr().err


def test_a_scheduler_runs_the_trials(capsys):
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **local) as cluster:
        as_json(capsys, "t.csv", *QUICK, "--scheduler", cluster.scheduler_address)
        assert cluster.workers[0].state.executed_count == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--estimators", "forest"], "'opf', 'knn', 'lsvm', 'ksvm'"),
        (["--scoring", "f2"], "'f2'"),
        (["--results", "t.csv"], "also an input"),
        (["--report", "t.csv"], "also an input"),
        (["--report", "r", "--results", "./r"], "the same file"),
        (["--report", "nowhere/r.html"], "folder does not exist"),
        (["--scheduler", "unused"], "timedlearn[dask]"),
    ],
)
def test_a_mistake_gets_one_line_before_any_trial(capsys, monkeypatch, arguments, message):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert main(["compare", "t.csv", *QUICK, *arguments]) == 1
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert message in err


def test_if_every_trial_fails_so_does_the_command(capsys):
    assert main(["compare", "t.csv", *QUICK, "--scoring", "f1", "--quiet"]) == 1
    assert "Every trial failed" in capsys.readouterr().err


def test_estimators_may_be_listed_with_commas(capsys):
    assert main(["compare", "t.csv", *QUICK, "--estimators", "opf,trees"]) == 0
    assert {"opf", "trees"} <= set(capsys.readouterr().out.split())
