"""The records that pass between the readers, and the limits that all of them keep.

A format's reader makes a `Sheet`, which knows the columns but not yet their roles or types.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from timedlearn._table import MISSING_CATEGORY, Kind, positions, quoted, spell

MAX_BYTES = 2**31
MAX_COLUMNS = 2**20
#: Names that mark a column as the labels.
LABEL_NAMES = ("class", "label", "target")

Column = str | int


@dataclass(frozen=True)
class Options:
    """How to read a file; `read_dataset` and `read_table` document the fields."""

    target: Column | None = None
    ignore: Sequence[Column] = ()
    nominal: Sequence[Column] = ()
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


class Text(NamedTuple):
    """A column as it was typed: its distinct words, and each row's position among them."""

    words: NDArray[np.object_]
    codes: NDArray[np.intp]
    #: If a word stands for all numbers of its shape: each row's digits, as a whole number.
    digits: NDArray[np.float64] | None = None

    def respelled(self, words: Sequence[str]) -> "Text":
        """Replace each word by its entry in `words`, where some may now be equal."""
        codes, distinct = pd.factorize(np.array(words, dtype=object))
        return Text(distinct, codes[self.codes], self.digits)

    def take(self, rows: NDArray[np.intp]) -> "Text":
        codes, used = pd.factorize(self.codes[rows])
        return Text(self.words[used], codes, None if self.digits is None else self.digits[rows])


class Cells(NamedTuple):
    """A sheet's values: one matrix for the columns `numeric`, and the others as text."""

    numbers: NDArray[Any]
    numeric: Sequence[int]
    text: dict[int, Text]

    def take(self, rows: NDArray[np.intp]) -> "Cells":
        text = {column: cells.take(rows) for column, cells in self.text.items()}
        return Cells(self.numbers[rows], self.numeric, text)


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
    #: Declared types. Among `Cells.numbers`, a date is its seconds since 1970.
    kinds: dict[int, Kind] = field(default_factory=dict)
    #: The words that mean "no value" in a column of any type.
    gaps: Collection[str] = MISSING_CATEGORY
    #: A column that the file leaves out holds zeros.
    sparse: bool = False
    #: The decimal mark of "1.234" and "1,234": "." or ",", "" if only the first is safe to read,
    #: None if neither is.
    decimal: str | None = ""
    #: The order in "01/02/2024", as far as the file has shown it.
    day_first: bool | None = None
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

    def row(self, row: int) -> str:
        """Name a row for a message."""
        return f"line {self.line(row)}" if self.line else f"row {row + 1}"

    def error(self, row: int, column: int, problem: str) -> ValueError:
        """Make the error for one cell."""
        return ValueError(f"{self.source}, {self.row(row)}, {self.column(column)}: {problem}")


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


def as_text(values: Any) -> Text:
    """Spell a column out, once for each distinct value. A missing one is the empty string."""
    codes, distinct = pd.factorize(values)
    words = [*map(spell, distinct), *[""] * bool((codes < 0).any())]
    return Text(distinct, codes).respelled(words)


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
