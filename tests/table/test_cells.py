"""Every library's types, and every way that an application holds rows, give the same cells."""

import datetime as dt
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from timedlearn._table import Cells, Schema

NAN, DAY = np.nan, 86400
CELLS = {
    "count": [3, None, 5],
    "flag": [True, None, False],
    "price": [Decimal("1.50"), None, Decimal("2.25")],
    "wait": [dt.timedelta(minutes=1), None, dt.timedelta(days=1)],
    "opens": [dt.time(0, 1), None, dt.time(13, 8, 30)],
    "day": [dt.date(1970, 1, 2), None, dt.date(1970, 1, 4)],
    "moment": [
        dt.datetime(1970, 1, 1, 1, tzinfo=dt.UTC),
        None,
        dt.datetime(1970, 1, 2, tzinfo=dt.UTC),
    ],
    "word": ["b ", None, "a"],
}
READ = np.array(
    [[3, 1, 1.5, 60, 60, DAY, 3600, 1], [NAN] * 8, [5, 0, 2.25, DAY, 47310, 3 * DAY, DAY, 0]]
)
MAKERS = {
    "pandas": pd.DataFrame,
    "objects": lambda cells: pd.DataFrame(cells, dtype=object),
    "nullable": lambda cells: pd.DataFrame(cells).convert_dtypes(),
    "arrow-backed": lambda cells: pa.table(cells).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "pyarrow": pa.table,
    "records": lambda cells: pa.table(cells).to_pylist(),
    "columns": dict,
}


def read(X):
    cells = Cells(X)
    return Schema.infer(cells).learn(cells)


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_every_library_gives_the_same_cells(make):
    schema, table = read(make(CELLS))
    assert (schema.names, schema.kinds) == (
        list(CELLS),
        ["number"] * 5 + ["date"] * 2 + ["category"],
    )
    np.testing.assert_array_equal(table.values, READ)
    for other in MAKERS.values():
        later = schema.match(other(dict(reversed(CELLS.items())) | {"extra": [1, 2, 3]}))
        for rows in (np.array([2, 0, 2]), slice(1, 3)):
            np.testing.assert_array_equal(schema.read(later, rows).values, READ[rows])
    for record, row in zip(MAKERS["records"](CELLS), READ, strict=True):
        np.testing.assert_array_equal(schema.read_records([record]).values[0], row)


def test_categories_match_by_value_in_every_library():
    schema, cells = read({"x": ["a", "b", "c"]})[0], ["c", "a", None]
    view = pa.table({"x": pa.array(cells, pa.string_view())})
    for frame in (
        pd.DataFrame({"x": pd.Categorical(cells, categories=["c", "z", "a"])}),
        pd.DataFrame({"x": pd.Categorical(cells, categories=["c", "a", *map(str, range(300))])}),
        pl.DataFrame({"x": pl.Series(cells, dtype=pl.Enum(["c", "z", "a"]))}),
        pl.DataFrame({"x": pl.Series(cells, dtype=pl.Categorical)}),
        pa.table({"x": pa.array(cells).dictionary_encode()}),
        view,
        view.to_pandas(types_mapper=pd.ArrowDtype),
    ):
        assert read(frame)[0][0].vocabulary.words == ["a", "c"]
        np.testing.assert_array_equal(schema.read(schema.match(frame)).values[:, 0], [2, 0, NAN])


def test_rows_are_taken_across_chunks():
    chunks = pa.chunked_array([["a", None], [], ["c", "a", "b"], ["d"]], pa.string())
    table, rows = pa.table({"x": chunks}), np.array([5, 0, 4, 1, 2, 0])
    for X in (table, table.to_pandas(types_mapper=pd.ArrowDtype)):
        words, codes = Cells(X).words(0, rows)
        assert (words, codes.tolist()) == (["a", "b", "c", "d"], [3, 0, 1, -1, 2, 0])


def test_rare_types_are_read():
    frame = pl.DataFrame(
        {
            "huge": pl.Series([1, 2**100, 1], dtype=pl.Int128),
            "struct": [{"a": 1}, {"a": 2}, {"a": 1}],
            "array": pl.Series([[1, 2], [3, 4], [1, 2]], dtype=pl.Array(pl.Int8, 2)),
            "list": [[1], [2, 3], [1]],
            "binary": [b"x", b"y", b"x"],
        }
    )
    rest = frame.drop("huge")
    assert read(frame)[1].values.tolist() == [
        [1, 0, 0, 0, 0],
        [2.0**100, 1, 1, 1, 1],
        [1, 0, 0, 0, 0],
    ]
    for X in (rest.to_arrow(), rest.to_pandas(), rest.to_pandas(use_pyarrow_extension_array=True)):
        assert read(X)[1].values.tolist() == [[0] * 4, [1] * 4, [0] * 4]


def test_a_few_rows_cost_no_copy_of_the_rest():
    size = 200_000
    words = pd.Series(["a", "b"] * (size // 2), dtype=object)
    many = pd.Categorical.from_codes(np.arange(size) // 2, np.arange(size // 2).astype(str))
    frame = pd.DataFrame({"x": np.zeros(size), "n": np.arange(size), "word": words, "many": many})
    schema = read(frame[:50])[0]
    tracemalloc.start()
    schema.learn(Cells(frame), np.array([5, size - 1]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size
