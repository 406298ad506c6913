import datetime as dt
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from timedlearn import load, save
from timedlearn._table.old.frame import Columns
from timedlearn._table.vocabulary import Vocabulary
from timedlearn.io import TableEncoder

NAN, DAY = np.nan, 86400
CELLS = {
    "count": [3, None, 5],
    "flag": [True, None, False],
    "price": [Decimal("1.50"), None, Decimal("2.25")],
    "wait": [dt.timedelta(minutes=1), None, dt.timedelta(days=1)],
    "day": [dt.date(1970, 1, 2), None, dt.date(1970, 1, 4)],
    "moment": [
        dt.datetime(1970, 1, 1, 1, tzinfo=dt.UTC),
        None,
        dt.datetime(1970, 1, 2, tzinfo=dt.UTC),
    ],
    "word": ["b ", None, "a"],
}
NUMBERS = [[3, 1, 1.5, 60, DAY, 3600], [NAN] * 6, [5, 0, 2.25, DAY, 3 * DAY, DAY]]
MAKERS = {
    "pandas": pd.DataFrame,
    "objects": lambda cells: pd.DataFrame(cells, dtype=object),
    "nullable": lambda cells: pd.DataFrame(cells).convert_dtypes(),
    "arrow-backed": lambda cells: pa.table(cells).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "pyarrow": pa.table,
}
every_library = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)


@every_library
def test_every_library_gives_the_same_cells(make):
    table = Columns(make(CELLS))
    assert (table.names, table.n_rows) == (list(CELLS), 3)
    assert table.kinds() == ["number"] * 4 + ["date"] * 2 + ["text"]
    np.testing.assert_array_equal(table.matrix(range(6)), NUMBERS)
    rows = np.array([2, 0, 2])
    np.testing.assert_array_equal(table.matrix([4, 0], rows), np.array(NUMBERS)[rows][:, [4, 0]])
    np.testing.assert_array_equal(table.numbers(0, slice(1, 3)), [NAN, 5])
    words, codes = table.words(6)
    assert (words, codes.tolist()) == (["a", "b"], [1, -1, 0])
    assert table.words(0).words == ["3", "5"]
    assert table.words(6, rows[:0]).words == []
    assert table.codes(6, Vocabulary(["B", "c"]), rows).tolist() == [-1, 0, -1]
    with pytest.raises(ValueError, match="'word' must hold numbers"):
        table.numbers(6)


@every_library
def test_the_encoder_keeps_names_and_kinds(make, tmp_path):
    save(TableEncoder("none", ignore="wait").fit(make(CELLS)), tmp_path / "encoder.npz")
    encoder = load(tmp_path / "encoder.npz")
    assert encoder.feature_names_in_.tolist() == list(CELLS)
    swapped = {name: CELLS[name] for name in reversed(CELLS) if name != "wait"}
    assert encoder.transform(make(swapped))[2].tolist() == [5, 0, 2.25, 3 * DAY, DAY, 1, 0]


def test_categories_match_by_value_in_every_library():
    known, cells = Vocabulary(["a", "b", "c"]), ["c", "a", None]
    for frame in (
        pd.DataFrame({"x": pd.Categorical(cells, categories=["c", "z", "a"])}),
        pl.DataFrame({"x": pl.Series(cells, dtype=pl.Enum(["c", "z", "a"]))}),
        pl.DataFrame({"x": pl.Series(cells, dtype=pl.Categorical)}),
        pa.table({"x": pa.array(cells).dictionary_encode()}),
    ):
        assert Columns(frame).kinds() == ["category"]
        assert Columns(frame).codes(0, known).tolist() == [2, 0, -1]


@pytest.mark.parametrize("names", [[0, 1], [1, 0], [2020, 2021], ["a", 7]])
def test_names_need_not_be_text(names):
    frame = pd.DataFrame([[1.0, 10.0], [2.0, 30.0]], columns=names)
    encoder = TableEncoder("none").fit(frame)
    for same in (frame[names[::-1]], frame.to_numpy()):
        assert encoder.transform(same).tolist() == frame.to_numpy().tolist()
    with pytest.raises(ValueError, match="lacks"):
        encoder.transform(frame.set_axis([names[0], 99], axis=1))
    assert TableEncoder("none", ignore=[names[0]]).fit_transform(frame).tolist() == [[10], [30]]


def test_cells_with_no_hash_are_spelled_out():
    words, codes = Columns(pd.DataFrame({"x": [[1], None, {"a": 2}, [1]]})).words(0)
    assert (words, codes.tolist()) == (["[1]", "{'a': 2}"], [0, -1, 1, 0])


def test_an_array_ignores_by_position():
    encoder = TableEncoder("none", ignore=1).fit([[1, "x", 3], [4, "y", 6]])
    assert encoder.transform([[7, "z", 9]]).tolist() == [[7, 9]]
    with pytest.raises(ValueError, match="no column 'size' to ignore"):
        TableEncoder(ignore="size").fit([[1, 2]])


def test_a_few_rows_cost_no_copy_of_the_rest():
    size = 200_000
    words = pd.Series(["a", "b"] * (size // 2), dtype=object)
    frame = pd.DataFrame({"x": np.zeros(size), "n": np.arange(size), "word": words})
    rows = np.array([5, size - 1])
    Columns(frame[:9]).kinds()
    tracemalloc.start()
    table = Columns(frame)
    table.kinds(), table.matrix([0, 1], rows), table.words(2, rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size
