"""A command replaces its own earlier output, and anything else only with --force."""

import os
from pathlib import Path

import pandas as pd
import pytest

TABLE = pd.DataFrame({"id": list("abcdef"), "size": [1.5, 9.5] * 3, "kind": ["elm", "=oak"] * 3})


@pytest.fixture(autouse=True)
def files(run):
    for name in ("data.csv", "other.csv"):
        TABLE.to_csv(name, index=False)
    TABLE.to_parquet("other.parquet")
    with pd.ExcelWriter("book.xlsx") as book:
        TABLE[["kind"]].to_excel(book, sheet_name="Labels", index=False)
        TABLE.to_excel(book, sheet_name="Accounts")
    Path("notes.txt").write_text("Buy milk.\nRing the bank.\n")
    run("learn data.csv --ignore id -o model.npz -t none --quiet")


def contents():
    return {path: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize(
    "line",
    [
        "learn data.csv -o other.csv",
        "predict model.npz data.csv -o other.csv",
        "predict model.npz data.csv --keep id -o other.parquet",
        "predict model.npz data.csv -o book.xlsx",
        "predict model.npz data.csv -o notes.txt",
        "cluster data.csv --ignore id -o model.npz",
        "convert data.csv model.npz --ignore id",
        "convert data.csv notes.txt --to csv",
        "convert data.csv book.xlsx --to csv",
    ],
)
def test_a_file_of_another_kind_needs_force(line, run):
    before = contents()
    run(line, status=1)
    assert "--force" in run.err
    assert contents() == before
    run(f"{line} --force")
    assert contents() != before


@pytest.mark.parametrize(
    "line",
    [
        "auto data.csv -o new.npz --report ./new.npz",
        "auto data.csv --report other.csv",
        "learn data.csv -o link --force",
        "cluster data.csv -o new --model ./new --force",
        "compare data.csv --report notes.txt",
    ],
)
def test_clashes_are_refused_before_any_work(line, run):
    os.link("data.csv", "link")
    before = contents()
    run(line, status=1)
    assert (run.err.count("\n"), contents()) == (1, before)


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.tsv.gz", "a.xlsx", "a.parquet", "a.txt.gz"])
def test_earlier_answers_are_replaced(name, run):
    for options in ("", "", "--keep ID", "--keep ID", "--keep id --proba", "--keep kind", "--json"):
        run(f"predict model.npz data.csv -o {name} {options}")
    run(f"predict model.npz data.csv -o {name}")


def test_other_earlier_outputs_are_replaced(run):
    Path("empty").touch()
    for _ in range(2):
        run("learn data.csv --ignore id -o empty -t none")
        run("cluster data.csv --ignore id -o clusters --model model.npz")
        run("convert data.csv data.npz --ignore id")
        run("convert data.csv other.csv")
