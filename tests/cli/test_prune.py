import json

import pytest

from tests.pairwise.support import blobs
from timedlearn.cli import main

QUICK = ["prune", "t.csv", "--max-evaluations", "300", "--seed", "1"]


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [
        f"{a},{b},{c},{'xy'[int(d > 0)]},c{y}" for (a, b, c, d), y in zip(*blobs(), strict=True)
    ]
    (tmp_path / "t.csv").write_text("\n".join(["a,b,c,kind,class", *rows]))


@pytest.mark.parametrize("estimator", ["svm", "tree", "logistic", "knn", "opf"])
def test_a_pruned_model_is_saved_and_predicts(estimator, capsys):
    assert main([*QUICK, "--estimator", estimator, "-o", "m.npz", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert len(result["pairs"]) < result["n_pairs"] == 10
    assert result["n_references"] < result["n_learn"] == 160
    assert min(result["accuracy"], result["weighted_voting"]["accuracy"]) > 0.6
    assert main(["predict", "m.npz", "t.csv"]) == 0
    labels = capsys.readouterr().out.split()
    assert sum(label == f"c{y}" for label, y in zip(labels, blobs()[1], strict=True)) > 150


@pytest.mark.parametrize("prune", ["both", "none"])
def test_the_summary_and_the_picture(prune, capsys, tmp_path):
    assert main([*QUICK, "--prune", prune, "--plot", "p.svg", "--quiet"]) == 0
    out, err = capsys.readouterr()
    assert ("10 of 10 kept" in out) == (prune == "none")
    assert "weighted voting" in out
    assert not err
    assert "pairs kept" in (tmp_path / "p.svg").read_text(encoding="utf-8")


def test_a_missed_limit_is_warned_of(capsys):
    assert main([*QUICK, "--time-limit", "1e-9", "--holdout", "0", "--quiet"]) == 0
    assert "timedlearn: warning: Pruning was skipped" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--plot", "p.txt"], "ends in .png"),
        (["--plot", "p.png", "-o", "p.png"], "same file"),
        (["-o", "t.csv"], "also an input"),
    ],
)
def test_a_mistake_is_one_line(options, message, capsys):
    assert main([*QUICK, *options]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
