"""What passes between the readers, and the limits that all of them keep.

A format's reader makes a `Sheet`, which knows the columns but not their roles or types.
"""

import math
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from types import ModuleType
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from timedlearn._table import MISSING_CATEGORY, parse_number, positions, quoted

MAX_BYTES = 2**31
MAX_COLUMNS = 2**20
#: Names that mark a column as the labels.
LABEL_NAMES = ("class", "label", "target")
#: The name that we give a column that has none, or that pandas gives it.
MADE_UP = re.compile(r"column \d+|Unnamed: \d+")

Column = str | int


@dataclass(frozen=True)
class Options:
    """How to read a file; `read_dataset` and `read_table` document the fields."""

    target: Column | None = None
    ignore: Sequence[Column] = ()
    nominal: Sequence[Column] = ()
    columns: dict[Column, str] = field(default_factory=dict)
    keep: Sequence[Column] = ()
    missing: Sequence[str] = ()
    labels: bool = True
    unlabelled: str = "drop"
    format: str | None = None
    sheet: str | int | None = None
    header: bool | None = None
    separator: str | None = None
    quote: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    encoding: str | None = None
    ignore_case: bool | None = None
    force_classes: bool = False
    n_features: int | None = None
    zero_based: bool | None = None
    max_bytes: int = MAX_BYTES


@dataclass
class Sheet:
    """A file's columns."""

    source: str
    names: list[str]
    #: Returns the cells under the column labels 0, 1, 2... Those of the given columns stay as they
    #: were typed, and others may be parsed. A row's label is its number for `line`.
    read: Callable[[Collection[int]], pd.DataFrame]
    named: bool = False
    #: The column of labels, where the format has one.
    target: int | None = None
    #: Why the file has no one column of labels unless the user names it.
    no_target: str | None = None
    #: Columns that the format does not count as data, such as sample ids.
    skipped: Collection[int] = ()
    #: The kinds that the file declares.
    kinds: dict[int, str] = field(default_factory=dict)
    #: The words that mean "no value" in a column of any kind.
    gaps: Collection[str] = MISSING_CATEGORY
    #: A column that the file leaves out holds zeros.
    sparse: bool = False
    #: The decimal mark of "1.234" and "1,234": "." or ",", "" if only the first is safe to read,
    #: None if neither is.
    decimal: str | None = ""
    #: The order in "01/02/2024", if the file declares it.
    day_first: bool | None = None
    #: The line on which a row stands, in a text file.
    line: Callable[[int], int] | None = None
    #: For each column of a workbook, the lines of formulas whose values were not stored.
    formulas: dict[int, list[int]] = field(default_factory=dict)

    def column(self, column: int) -> str:
        """Name a column for a message."""
        name = self.names[column]
        if self.named:
            return f"column {column + 1} ({quoted(name)})"
        if self.line is None or self.sparse:
            return "the labels" if column == self.target else f"feature {name}"
        return f"column {column + 1}"

    def row(self, row: int) -> str:
        """Name a row for a message."""
        return f"line {self.line(row)}" if self.line else f"row {row + 1}"

    def place(self, row: int, column: int) -> str:
        """Name a cell for a message."""
        return f"{self.source}, {self.row(row)}, {self.column(column)}"


def array_sheet(source: str, X: NDArray[Any], y: Any, names: list[str] | None = None) -> Sheet:
    """Make a sheet of a matrix, with the labels `y`, if any, as its last column."""
    cells, width = pd.DataFrame(X, copy=False), X.shape[1]
    sheet = Sheet(source, list(names or positions(width)), lambda _: cells, named=names is not None)
    if y is None:
        sheet.no_target = "it holds features but no column of labels"
    else:
        taken = set(sheet.names)
        spare = ("label" + "_" * n for n in range(width + 1))
        sheet.names.append(next(name for name in spare if name not in taken))
        cells[width], sheet.target = y, width
    return sheet


def value(cell: str) -> float:
    """Return what a cell is worth under either decimal mark, or NaN. It only helps to lay out."""
    return number.value if (number := parse_number(cell)) else math.nan


def is_number(cell: str) -> bool:
    return (cell.isdigit() and cell.isascii()) or parse_number(cell) is not None


def is_whole(cell: str) -> bool:
    return value(cell).is_integer()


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


def needed(module: str, extra: str, what: str) -> ModuleType:
    """Import a package that only some formats need, or say how to install its `extra`."""
    try:
        return import_module(module)
    except ImportError:
        raise ImportError(f"{what} needs: pip install 'timedlearn[{extra}]'") from None
