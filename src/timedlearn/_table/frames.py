"""A table as a reader hands it to its user: every column as numbers, dates or categories.

The frame carries a note of how the cells were written, so that a model which is fitted on it reads
later files and records as the training file was read. The note holds no cell.
"""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from timedlearn._table.cells import NOTE, Cells
from timedlearn._table.columns import Category, Column, Date, Number, Quantity, reach_of
from timedlearn._table.storage import export_column, restore_column
from timedlearn._table.words import same_spellings


def typed_frame(schema: Any, cells: Cells) -> pd.DataFrame:
    """Numbers that need no reading are not copied, if they are all that there is."""
    plain, names = schema.stored_numbers(cells), pd.Index(schema.names, dtype=object)
    numbers = _with_room(schema.numbers(cells, plain))
    _check_finite(numbers, cells, plain)
    X = pd.DataFrame(numbers, columns=names[plain], copy=False)
    if others := sorted({*schema.special, *cells.not_numbers()}):
        typed = pd.DataFrame({names[j]: _typed(schema, cells, j) for j in others}, index=X.index)
        X = pd.concat([X, typed], axis=1)[names]
    ranged = {
        j: replace(column, reach=reach_of(X[names[j]].to_numpy()))
        for j, column in schema.special.items()
        if isinstance(column, Number) and column.unit == "%"
    }
    note = note_of(replace(schema, special=schema.special | ranged))
    X.attrs[NOTE] = json.dumps(note)  # as one string, since pandas copies attrs deeply
    return X


def note_of(schema: Any) -> dict[str, Any]:
    """Return the spellings of numbers and dates, and the columns that were declared categories."""
    columns = {
        schema.names[j]: export_column(c if isinstance(c, Quantity) else Category())
        for j, c in schema.special.items()
        if isinstance(c, Quantity) or (isinstance(c, Category) and c.ignore_case is False)
    }
    return {
        "columns": columns,
        "missing": schema.missing,
        "decimal": schema.decimal,
        "origin": schema.origin,
    }


def noted_columns(cells: Cells) -> dict[int, Column]:
    """Return the columns that a frame's note describes, and that still have the type it gave."""
    stored, columns = cells.note.get("columns", {}), {}
    for j, name in enumerate(cells.names if stored else ()):
        if name in stored and (column := restore_column(stored[name])).kind == cells.storage(j):
            # A percentage is told from a fraction by its size instead.
            is_read = isinstance(column, Date) or (
                isinstance(column, Number) and column.unit != "%"
            )
            columns[j] = replace(column, is_read=True) if is_read else column  # type: ignore[call-arg]
    return columns


def _with_room(values: Any) -> Any:
    """Make integers floats, which can hold a gap, unless they were stored small to save memory."""
    return (
        values.astype(np.float64) if values.dtype.kind in "iu" and values.itemsize == 8 else values
    )


def _check_finite(numbers: Any, cells: Cells, columns: list[int]) -> None:
    if numbers.dtype.kind == "f" and np.isinf(numbers).any():
        row, place = np.argwhere(np.isinf(numbers))[0]
        raise cells.error(columns[place], row, "the value is not a finite number.")


def _typed(schema: Any, cells: Cells, j: int) -> Any:
    column = schema[j]
    if not cells.has(j) or (type(column) is Column and column.kind != "ignored"):  # of no use
        return np.full(cells.shape[0], np.nan)
    if column.is_nominal:
        words = cells.words(j, missing=schema.missing)
        if isinstance(column, Category):
            same = same_spellings(words.words, words.counts, column.ignore_case, cells.title(j))
            words = words if same == words.words else words.respelled(same)
        return pd.Categorical.from_codes(words.codes, pd.Index(words.words, dtype=object))
    if not isinstance(column, Quantity):  # a model does not read it as a quantity, but it is one
        if cells.storage(j) in ("number", "date"):
            return _with_room(cells.values(j))
        column = Date() if column.kind == "date" else Number(has_strays=True, decimal=None)
        schema = replace(schema, special={j: column})
    values = schema.column(cells, j)
    _check_finite(values[:, None], cells, [j])
    if isinstance(column, Number):
        return values
    return np.datetime64("1970-01-01", "us") + np.round(values * 1e6) * np.timedelta64(1, "us")
