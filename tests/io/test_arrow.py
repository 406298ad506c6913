"""Parquet and Feather, and frames of every library on their way into a file."""

import datetime as dt
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from timedlearn import read_dataset
from timedlearn.io import DataWarning, read_table, write_dataset

pytestmark = pytest.mark.filterwarnings("error::timedlearn.io.DataWarning")

CELLS = {
    "sent": [dt.datetime(2024, 2, 1, 9, 30), None, dt.datetime(2024, 3, 2)],
    "price": [Decimal("1.50"), Decimal("2.25"), None],
    "paid": [True, None, False],
    "zone": ["near", None, "far"],
}
LABELS = ["no", "yes", "no"]


def assert_parcels(X, y):
    assert (list(X), y.tolist()) == (list(CELLS), LABELS)
    assert X["sent"].dropna().tolist() == CELLS["sent"][::2]
    np.testing.assert_array_equal(X[["price", "paid"]], [[1.5, 1], [2.25, np.nan], [np.nan, 0]])
    assert X["zone"].cat.codes.tolist() == [1, -1, 0]


@pytest.mark.parametrize("writer", ["write_parquet", "write_ipc"])
def test_typed_columns_keep_their_types(writer, tmp_path):
    getattr(pl.DataFrame(CELLS | {"late": LABELS}), writer)(tmp_path / "file")
    assert_parcels(*read_dataset(tmp_path / "file"))


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("suffix", ["csv", "arff", "parquet", "feather"])
def test_frames_are_written_with_their_names(make, suffix, tmp_path):
    write_dataset(tmp_path / f"a.{suffix}", make(CELLS), LABELS)
    assert_parcels(*read_dataset(tmp_path / f"a.{suffix}"))


def test_whole_numbers_as_names_are_written(tmp_path):
    write_dataset(tmp_path / "a.csv", pd.DataFrame({2021: [1], 2020: [2]}), ["x"])
    assert (tmp_path / "a.csv").read_text() == "2021,2020,label\n1,2,x\n"


def test_an_index_and_lists_are_no_features(tmp_path):
    frame = pd.DataFrame({"id": [7, 3], "tags": [[1], [2]], "size": [0.5, 1.5], "kind": [2, 1]})
    frame.set_index("id").to_parquet(tmp_path / "a")
    with pytest.warns(DataWarning, match="'tags' hold lists"):
        table = read_table(tmp_path / "a", keep="id")
    assert (list(table.X), table.y.tolist(), table.kept["id"].tolist()) == (
        ["size"],
        [2, 1],
        ["7", "3"],
    )


def test_a_file_of_one_format_is_read_like_one_of_another(file, tmp_path):
    text = file("sent,paid,zone,late\n1 Feb 2024,TRUE,1,no\n2 Feb 2024,FALSE,2,yes\n")
    cells = {"sent": [dt.date(2024, 2, 1), dt.date(2024, 2, 2)], "paid": [True, False]}
    typed = tmp_path / "typed"
    pd.DataFrame(cells | {"zone": pd.Categorical(["1", "2"]), "late": ["no", "yes"]}).to_parquet(
        typed
    )
    pd.testing.assert_frame_equal(read_table(text, like=typed).X, read_table(typed).X)
    X = read_table(typed, like=text).X
    assert (X["paid"].tolist(), X["zone"].tolist()) == (["True", "False"], [1, 2])


@pytest.mark.parametrize("writer", ["to_parquet", "to_feather"])
def test_limits_and_damage(writer, tmp_path, file):
    path = tmp_path / "file"
    getattr(pd.DataFrame({"a": np.zeros(50_000), "y": 1}), writer)(path)
    with pytest.raises(ValueError, match="50,000 rows by 2 columns would take"):
        read_dataset(path, max_bytes=100_000)
    with pytest.raises(ValueError, match="cannot be read as a"):
        read_dataset(file(path.read_bytes()[:-20]))
    getattr(pd.DataFrame({"a": ["x" * 1000] * 500, "y": 1}), writer)(path)
    with pytest.raises(ValueError, match="unpacked size is over"):
        read_dataset(path, max_bytes=100_000)


def test_a_missing_extra_is_named(file, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ImportError, match=r"pip install 'timedlearn\[parquet\]'"):
        read_dataset(file(b"PAR1\x15\x04"))
