"""The commands of the OPF family: cluster, and learn with its presets and --prune."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from tests.opf.support import blobs
from timedlearn.cli import main

X, Y = blobs(240, spread=0.4)


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(X, columns=["a", "$b$", "c"])
    frame.to_csv("t.csv", index=False)
    return frame


def result_of(command, capsys):
    assert main([*command.split(), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_clusters_are_written_and_a_saved_model_gives_them_again(capsys):
    result = result_of("cluster t.csv -o c.csv --model m.npz", capsys)
    labels = pd.read_csv("c.csv")["cluster"]
    assert adjusted_rand_score(labels, Y) == 1
    assert (result["n_features"], result["sizes"]) == (3, np.bincount(labels).tolist())
    assert result_of("predict m.npz t.csv", capsys)["labels"] == labels.tolist()
    assert main(["cluster", "t.csv", "-o", "-"]) == 0
    assert capsys.readouterr().out.split() == labels.astype(str).tolist()


def test_labels_and_kept_columns_are_no_features(table, capsys):
    table.assign(name=[f"row {i}" for i in range(240)], label=Y).to_csv("t.csv", index=False)
    result = result_of("cluster t.csv --keep name -o c.csv", capsys)
    assert (result["n_features"], result["left_out"]) == (3, "label")
    assert pd.read_csv("c.csv").columns.tolist() == ["name", "cluster"]


def test_many_clusters_are_summed_up_and_can_be_merged(capsys):
    assert main(["cluster", "t.csv", "--max-neighbors", "2"]) == 0
    out = capsys.readouterr().out
    assert out.count("  cluster ") == 10
    assert "--min-cluster-size" in out
    for size in "48", "0.2":
        result = result_of(f"cluster t.csv --max-neighbors 2 --min-cluster-size {size}", capsys)
        assert min(result["sizes"]) >= 48


@pytest.mark.parametrize(
    ("width", "axis"), [(1, "cluster"), (2, "$b$"), (3, "principal component 2")]
)
def test_the_picture_names_its_axes(table, width, axis):
    table.iloc[:, :width].to_csv("t.csv", index=False)
    assert main(["cluster", "t.csv", "--plot", "p.svg", "--max-neighbors", "4"]) == 0
    assert f"<!-- {axis} -->" in Path("p.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--plot p.gif", ".png, .svg or .pdf"),
        ("--plot p.png -o p.png", "the same file"),
        ("-o t.csv", "also an input"),
        ("-o - --json", "standard output"),
        ("--metric chi_squared", "--scale none"),
        ("--metric precomputed", "Python only"),
        ("--metric near", "metric must be one of"),
        ("--min-cluster-size 2.5", "whole number of rows"),
    ],
)
def test_mistakes_are_named(options, message, capsys):
    assert main(["cluster", "t.csv", *options.split()]) != 0
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("names", [["x", "y", "z"], ["-1", "0", "1"]])
def test_rows_with_an_empty_label_teach_the_semi_supervised_preset(table, names, capsys):
    labels = np.take(names, Y)
    table.assign(label=np.where(np.arange(240) < 30, labels, "")).to_csv("t.csv", index=False)
    result = result_of("learn t.csv --estimator semi-opf -t none -o m.npz --quiet", capsys)
    assert (result["n_unlabelled"], result["n_train"]) == (210, 240 - result["n_test"])
    assert list(map(str, result_of("predict m.npz t.csv", capsys)["labels"])) == labels.tolist()


@pytest.mark.parametrize("options", ["--estimator knn-opf", "--selection random --prune"])
def test_learned_models_are_saved_and_scored(table, options, capsys):
    table.assign(label=Y).to_csv("t.csv", index=False)
    result = result_of(f"learn t.csv -t none -o m.npz --seed 0 --quiet {options}", capsys)
    assert "--prune" not in options or result["n_pruned"] < result["n_train"]
    assert result_of("score m.npz t.csv", capsys)["accuracy"] > 0.95
