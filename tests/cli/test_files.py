"""What the commands make of people's files, and what a model remembers of them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from timedlearn import AutoClassifier, OPFClassifier, load, save

pytestmark = pytest.mark.filterwarnings("always::timedlearn.io.DataWarning")

ALL_ROWS = "--holdout 0 --selection random --time-limit none --quiet"


@pytest.fixture
def orders(run):
    """An order is late if it was sent in the second half of the year."""
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta([*range(30), *range(300, 330)], "D")
    late = np.where(days.month > 6, "yes", "no")
    table = pd.DataFrame({"id": [f"{n:05}" for n in range(60)], "sent": days, "late": late})
    table.to_csv("orders.csv", index=False, date_format="%d/%m/%Y")
    return table


def test_a_model_remembers_the_order_of_dates_and_the_words_for_gaps(orders, run):
    run(f"learn orders.csv --ignore id --missing never,lost -o model.npz {ALL_ROWS}")
    Path("new.csv").write_text("id,sent,late\n007,11/01/2024,\n008,01/11/2024,\n009,lost,\n")
    assert run("predict model.npz new.csv").split()[:2] == ["no", "yes"]
    assert load("model.npz").predict(pd.read_csv("new.csv")[:2]).tolist() == ["no", "yes"]
    run("learn new.csv --target id", status=1)
    assert "--day-first" in run.err


def test_kept_columns_stand_beside_the_labels_as_they_were_typed(orders, run):
    run(f"learn orders.csv --ignore id -o model.npz {ALL_ROWS}")
    lines = run("predict model.npz orders.csv --keep id,late --keep sent").splitlines()
    assert lines[:2] == ["id,late,sent,predicted late", "00000,no,01/01/2024,no"]
    assert (
        json.loads(run("predict model.npz orders.csv --keep id --json"))["kept"]["id"][1] == "00001"
    )
    run("predict model.npz orders.csv --keep id -o out.parquet")
    assert pd.read_parquet("out.parquet").to_dict() == orders[["id", "late"]].to_dict()


def test_commands_take_workbooks_and_parquet(orders, run):
    orders.to_excel("orders.xlsx", sheet_name="Orders", index=False, startrow=2)
    run("convert orders.xlsx orders.parquet --sheet 1 --ignore id")
    run(f"learn orders.parquet -o model.npz {ALL_ROWS}")
    assert json.loads(run("score model.npz orders.xlsx --json"))["accuracy"] == 1
    assert "1 features (1 of dates)" in run("info orders.parquet")


@pytest.mark.parametrize(
    ("numbers", "is_id"),
    [
        (np.arange(40) * 10, True),
        (np.random.default_rng(0).permutation(40) + 500, True),
        (np.random.default_rng(0).permutation(40) * 9, False),
        (np.arange(40) + 0.5, False),
    ],
)
def test_row_numbers_are_left_out_wherever_they_stand(numbers, is_id, run):
    table = pd.DataFrame({"size": 0.5, "record": numbers, "kind": np.repeat(["a", "b"], 20)})
    table.to_csv("a.csv", index=False)
    run(f"learn a.csv -o model.npz {ALL_ROWS}")
    assert ("left out: 'record'" in run.err) == is_id
    table[["size"]].to_csv("new.csv", index=False)
    run("predict model.npz new.csv", status=0 if is_id else 1)


@pytest.mark.parametrize("names", [["paid", "size"], [20, 10]])
def test_a_model_from_python_finds_names_of_any_type_and_truth_values(names, run):
    X = pd.DataFrame(dict(zip(names, [[True, False] * 2, [0.0, 0.1, 0.2, 0.3]], strict=True)))
    save(OPFClassifier().fit(X, list("abab")), "model.npz")
    X.iloc[:, ::-1].to_csv("new.csv", index=False)
    assert run("predict model.npz new.csv --header").split() == list("abab")


@pytest.mark.slow
def test_a_chooser_from_python_or_the_command_reads_files(orders, run):
    run("auto orders.csv -o command.npz -t 0.5 --quiet")
    save(AutoClassifier(max_iter=3).fit(orders[["id", "sent"]], orders["late"]), "python.npz")
    Path("new.csv").write_text("sent\n2024-01-11\n2024-11-01\n")  # without the ignored id
    for name in ("command.npz", "python.npz"):
        assert run(f"predict {name} new.csv").split() == ["no", "yes"]
        assert "baseline" in run(f"info {name}")
        assert json.loads(run(f"info {name} --json"))["columns"]["id"] == "ignored"


@pytest.mark.parametrize("name", ["boost", "trees"])
def test_further_estimators(name, run):
    run(f"learn iris --estimator {name} -t none --max-iter 2 --seed 0 -o model.npz")
    assert json.loads(run("score model.npz iris --json"))["accuracy"] > 0.6
