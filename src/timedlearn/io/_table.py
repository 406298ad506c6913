"""The records that pass between the readers, and the limits that all of them keep.

A format's reader makes a `Sheet`, which knows the columns but not yet their roles. `_columns`
assigns the roles, `_cells` the types, and the result is a `Table`.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from timedlearn._columns.messages import quoted
from timedlearn._columns.schema import Schema
from timedlearn._columns.words import positions, spell

MAX_BYTES = 2**31
MAX_COLUMNS = 2**20
#: Names that mark a column as the labels.
LABEL_NAMES = ("class", "label", "target")

Column = str | int


@dataclass(frozen=True)
class Options:
    """How to read a file; `read_dataset` documents the fields."""

    target: Column | None = None
    ignore: Sequence[Column] = ()
    nominal: Sequence[Column] = ()
    format: str | None = None
    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    ignore_case: bool | None = None
    force_classes: bool = False
    n_features: int | None = None
    zero_based: bool | None = None
    max_bytes: int = MAX_BYTES


class Cells(NamedTuple):
    """A sheet's values: one matrix for the columns `numeric`, and the others as they were typed."""

    numbers: NDArray[Any]
    numeric: Sequence[int]
    text: dict[int, pd.Categorical]


@dataclass
class Sheet:
    """A file's columns. ``read(text)`` gives their cells, with at least `text` left unparsed."""

    source: str
    names: list[str]
    read: Callable[[Collection[int]], Cells]
    named: bool = False
    #: The column of labels, where the format has one.
    target: int | None = None
    #: Columns that the format does not count as data, such as sample ids.
    skipped: Collection[int] = ()
    #: Declared types: True for nominal, False for numeric.
    is_nominal: dict[int, bool] = field(default_factory=dict)
    #: A column that the file leaves out holds zeros.
    sparse: bool = False
    #: The decimal mark of "1.234" and "1,234": "." or ",", "" if only the first is safe to read,
    #: None if neither is.
    decimal: str | None = ""
    #: The line on which a row stands, in a text file.
    line: Callable[[int], int] | None = None
    #: Why the file has no one column of labels unless the user names it.
    no_target: str | None = None

    def column(self, column: int) -> str:
        """Name a column for a message."""
        name = self.names[column]
        if self.named:
            return f"column {column + 1} ({quoted(name)})"
        if self.line is None or self.sparse:
            return "the labels" if column == self.target else f"feature {name}"
        return f"column {column + 1}"

    def error(self, row: int, column: int, problem: str) -> ValueError:
        """Make the error for one cell."""
        place = f"line {self.line(row)}" if self.line else f"row {row + 1}"
        return ValueError(f"{self.source}, {place}, {self.column(column)}: {problem}")


class Table(NamedTuple):
    """A data set: numeric and categorical columns, and labels unless none were asked for."""

    source: str
    X: pd.DataFrame
    y: NDArray[Any]
    schema: Schema


def array_sheet(source: str, X: NDArray[Any], y: Any, names: list[str] | None = None) -> Sheet:
    """Make a sheet of a numeric matrix, with the labels `y`, if any, as its last column."""
    width = X.shape[1]

    def read(text: Collection[int]) -> Cells:
        for row, column in np.argwhere(np.isinf(X))[:1]:
            raise sheet.error(row, column, "the value is not a finite number.")
        columns = {column: as_text(X[:, column] if column < width else y) for column in text}
        return Cells(X, range(width), columns)

    sheet = Sheet(source, list(names or positions(width)), read, named=names is not None)
    if y is None:
        sheet.no_target = "it holds features but no column of labels"
    else:
        taken = set(sheet.names)
        spare = ("label" + "_" * n for n in range(width + 1))
        sheet.names.append(next(name for name in spare if name not in taken))
        sheet.target = width
    return sheet


def as_text(values: Any) -> pd.Categorical:
    """Spell a column out, once for each distinct value. A missing one is the empty string."""
    codes, distinct = pd.factorize(values)
    words = [spell(value) for value in distinct]
    return recoded(codes, [*words, ""] if (codes < 0).any() else words)


def recoded(codes: NDArray[Any], words: Sequence[str | None]) -> pd.Categorical:
    """Make the column ``words[codes]``, with sorted categories; a word may repeat, or be None."""
    categories = sorted({word for word in words if word is not None})
    position = {word: code for code, word in enumerate(categories)}
    new = np.array([-1 if word is None else position[word] for word in words], dtype=np.int32)
    return pd.Categorical.from_codes(new[codes], pd.Index(categories, dtype=object))


def check_size(source: str, rows: int, columns: int, max_bytes: int) -> None:
    """Refuse a table that is too large, before any memory is set aside for it."""
    size = 8 * rows * columns
    shape = f"{rows:,} rows by {columns:,} columns"
    if columns > MAX_COLUMNS:
        raise ValueError(f"{source}: {shape} is over the limit of {MAX_COLUMNS:,} columns.")
    if size > max_bytes:
        raise too_large(f"{source}: {shape} would take {size:,} bytes, which", max_bytes)


def too_large(what: str, max_bytes: int) -> ValueError:
    return ValueError(
        f"{what} is over the limit of {max_bytes:,} bytes. If memory allows, raise it with "
        "`max_bytes=N`."
    )
