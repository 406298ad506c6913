"""The rows of a delimited text file, parsed by pandas.

pandas pads a short row, and may pass over a long one or a stray quote, without a word. So every
line's separators are counted first. Only if they differ are the rows gone through one by one, to
find the faulty line.
"""

import io
import re
import warnings
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from timedlearn._table import MISSING, are_amounts, quoted
from timedlearn.io._data.csv_layout import Layout, Record, records
from timedlearn.io._data.csv_quotes import unguard
from timedlearn.io._data.sheet import Options, check_size

#: Amounts such as "$1,250.75" are handed on as bytes, which saves a Python string for each cell.
_AMOUNT = np.dtype("S24")
# Before 3.1, pandas rounds long numbers correctly only when asked to, and is then much slower.
_ROUNDS_BADLY = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
_SPACES = bytes(byte if byte == 10 else b" x"[byte > 32] for byte in range(256))
_LONG_NUMBER = re.compile(r"[0-9.,]{16}|[0-9][eE][-+]?0*[1-9]")


class Body:
    """The rows of a file, below its header. The columns `margin` must stay empty."""

    def __init__(
        self,
        source: str,
        data: bytes,
        layout: Layout,
        decimal: str | None,
        options: Options,
        margin: Collection[int] = (),
    ) -> None:
        self.source, self.layout, self.options, self.margin = source, layout, options, margin
        tail = data[-1000:]
        self.data = data[layout.start(data) : len(data) - len(tail) + len(tail.rstrip(b"\r\n"))]
        self.gaps = [*MISSING, *options.missing]
        # With the mark in doubt, pandas gets one that no cell has, and leaves fractions as text.
        mark = "." if decimal == "" else decimal
        self.decimal = "\x01" if mark is None or mark == layout.separator else mark
        #: In a single column, an empty line is a row with a gap.
        self.skips_empty_lines = layout.width > 1 or options.labels
        self.has_a_row_a_line = False

    def read(self, as_typed: Collection[int]) -> pd.DataFrame:
        """Parse the columns of plain numbers, but for those `as_typed`. All others stay text."""
        if not any(any(row.cells) if self.options.labels else row.cells for row in self._records()):
            raise ValueError(f"{self.source} holds no rows of data.")
        width = self.layout.width
        n_lines, n_even, n_cells = self._count()
        most_rows = min(n_lines, len(self.data) // width + 1)
        check_size(self.source, most_rows, width, self.options.max_bytes)
        types = self._sampled_types() | dict.fromkeys([*as_typed, *self.margin], object)
        numbers = dict.fromkeys(range(max(width, n_cells)), np.float64)
        try:
            cells = self._parse(numbers | types, n_cells)
        except ValueError:  # a word among numbers, below the sample; pandas does not say where
            cells = self._parse(types, n_cells)
        if len(cells) != n_even or cells.iloc[:, width:].notna().any(axis=None):
            self._check_rows()
        self.has_a_row_a_line = len(cells) == n_lines
        if odd := [c for c in cells if types.get(c) is not object and _is_odd(cells[c])]:
            cells = self._parse(numbers | types | dict.fromkeys(odd, object), n_cells)
        cells = cells.iloc[:, :width]
        if b"'" in self.data and re.search(rb"'[=+\-@\t\r]", self.data):
            text = cells.select_dtypes(object).map(unguard, na_action="ignore")
            cells = pd.concat([cells.drop(columns=text.columns), text], axis=1)[cells.columns]
        for column in self.margin:
            for row in np.flatnonzero(~_is_empty(cells[column]))[:1]:
                raise ValueError(
                    f"{self.source}, line {self.line(row)}, column {column + 1}: "
                    f"{quoted(cells[column][row])} stands outside the table."
                )
        # Without labels each row gets an answer, even one of nothing but gaps.
        return _without_empty_rows(cells) if self.options.labels else cells

    def line(self, row: int) -> int:
        """Return the line on which a row stands."""
        if self.has_a_row_a_line:
            return self.layout.first_line + row
        rows = (each for each in self._records() if each.cells or not self.skips_empty_lines)
        return next((each.line for each in islice(rows, row, None)), self.layout.first_line + row)

    def _count(self) -> tuple[int, int, int]:
        """Count the lines, those that have cells, and the cells of each; zeros if these differ."""
        separator, width, data = self.layout.separator.encode(), self.layout.width, self.data
        if separator == b" ":  # white space of any length: leave one mark for each cell
            codes = np.frombuffer(data.translate(_SPACES) + b"\n", np.uint8)
            is_last = (codes[:-1] == ord("x")) & (codes[1:] != ord("x"))
            marks = codes[np.append(is_last | (codes[:-1] == ord("\n")), True)].tobytes()
            marks = marks.replace(b"x\n", b"\n")
        else:
            marks = data.translate(None, bytes({*range(256)} - {*separator, *b'"\n'})) + b"\n"
            if b'"' in marks:
                marks = re.sub(rb'"[^"\n]*"', b"", marks.replace(b'""', b""))
        n_lines, first = marks.count(b"\n"), marks[: marks.index(b"\n") + 1]
        n_even, n_cells = marks.count(first), len(first)
        is_even = len(marks) == n_even * (n_cells - 1) + n_lines and b'"' not in first
        return (n_lines, n_even, n_cells) if is_even and n_cells >= width else (n_lines, 0, 0)

    def _sampled_types(self) -> dict[int, Any]:
        """Return the type for each column that starts as more than plain numbers."""
        mark = re.escape(self.decimal)
        is_plain = re.compile(rf"[-+]?(?!0\d)(\d+{mark}?\d*|{mark}\d+)([eE][-+]?\d+)?").fullmatch
        return {
            column: _AMOUNT if are_amounts(list(cells)) else object
            for column, cells in enumerate(zip(*self.layout.sample, strict=True))
            if not all(cell in self.gaps or is_plain(cell) for cell in cells)
        }

    def _parse(self, types: dict[int, Any], n_cells: int) -> pd.DataFrame:
        layout, columns = self.layout, range(n_cells or self.layout.width)
        is_long = any(_LONG_NUMBER.search(cell) for row in layout.sample for cell in row)
        # Skipping spaces costs a third more, so it is asked for only where there are any.
        padding = rb" (?<![^\n%s] )" % re.escape(layout.separator.encode())
        settings: dict[str, Any] = {
            "header": None,
            "dtype": types,
            "keep_default_na": False,
            "compression": None,
            "sep": r"\s+" if layout.separator == " " else layout.separator,
            "decimal": self.decimal,
            "na_values": {c: self.gaps for c in columns if types.get(c, np.float64) is np.float64},
            "skipinitialspace": b" " in self.data and re.search(padding, self.data) is not None,
            "skip_blank_lines": self.skips_empty_lines,
            **({"float_precision": "round_trip"} if _ROUNDS_BADLY and is_long else {}),
        }
        file: Any = io.BytesIO(self.data)
        if layout.path and layout.width > 1 and len(self.data) > 2**20:
            file, settings["skiprows"] = layout.path, layout.first_line - 1  # so on every core
        if not n_cells:  # rows may end in any number of separators
            settings |= {"names": columns, "usecols": columns, "index_col": False}
        try:
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                return pd.read_csv(file, **settings)
        except pd.errors.ParserError as error:
            self._check_rows()
            raise ValueError(f"{self.source}: {error}") from None

    def _records(self) -> Iterator[Record]:
        return records(self.source, self.data, self.layout.separator, self.layout.first_line)

    def _check_rows(self) -> None:
        width = self.layout.width
        for row in self._records():
            if any(row.cells) and not row.fits(width):
                size = len(row.cells) if len(row.cells) < width else row.extent()
                raise ValueError(
                    f"{self.source}, line {row.line}, column {min(size, width) + 1}: expected "
                    f"{width} cells in the row, but found {size}."
                )


def _is_odd(cells: pd.Series) -> bool:
    """Tell whether a cell below the sample was cut short, rounded, or is of another type."""
    values = cells.to_numpy()
    if values.dtype.kind in "iuf":
        return bool(np.fmax.reduce(values) >= 2**53 or np.fmin.reduce(values) <= -(2**53))
    return values.dtype != _AMOUNT or values.view(np.uint8)[23::24].any()


def _is_empty(cells: pd.Series) -> Any:
    if cells.dtype.kind in "iuf":
        return cells.isna().to_numpy()
    codes, words = pd.factorize(cells.to_numpy())
    return np.array([not word.strip() for word in words] + [True])[codes]


def _without_empty_rows(cells: pd.DataFrame) -> pd.DataFrame:
    rows = np.arange(len(cells))
    for _, column in sorted(cells.items(), key=lambda each: each[1].dtype.kind not in "iuf"):
        if not len(rows := rows[_is_empty(column.iloc[rows])]):
            return cells
    return cells.drop(index=rows)
