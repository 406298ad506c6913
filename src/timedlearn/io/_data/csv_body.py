"""The rows of a delimited text file, parsed by pandas.

pandas pads a short row, and may pass over a long one or a stray quote, without a word. So the
separators are counted. Only if they do not add up are the rows gone through, to find a faulty line.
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
        #: In a single column, an empty line is a row with a gap, unless no row follows it.
        self.skips_empty_lines = layout.width > 1 or options.labels
        self.data = data if self.skips_empty_lines else data.rstrip(b"\r\n")
        self.start = layout.start(self.data)
        self.gaps = [*MISSING, *options.missing]
        # With the mark in doubt, pandas gets one that no cell has, and leaves fractions as text.
        mark = "." if decimal == "" else decimal
        self.decimal = "\x01" if mark is None or mark == layout.separator else mark
        self.has_a_row_a_line = self.is_checked = False

    def read(self, as_typed: Collection[int]) -> pd.DataFrame:
        """Parse the columns of plain numbers, but for those `as_typed`. All others stay text."""
        if not any(any(row.cells) if self.options.labels else row.cells for row in self._records()):
            raise ValueError(f"{self.source} holds no rows of data.")
        width = self.layout.width
        n_lines = _count(self.data, self.start, "\n") + (not self.data.endswith(b"\n"))
        most_rows = min(n_lines, len(self.data) // width + 1)
        check_size(self.source, most_rows, width, self.options.max_bytes)
        types = self._sampled_types() | dict.fromkeys([*as_typed, *self.margin], object)
        numbers = dict.fromkeys(range(width + 1), np.float64)
        try:
            cells = self._parse(numbers | types)
        except ValueError:  # a word among numbers, below the sample; pandas does not say where
            cells = self._parse(types)
        parsed = [column for column in _text_columns(cells) if types.get(column) is not object]
        if odd := [column for column in parsed if not _is_uncut(cells[column])]:
            cells = self._parse(numbers | types | dict.fromkeys(odd, object))
        self.has_a_row_a_line = len(cells) == n_lines
        if not (self.is_checked or self._is_even(cells)):
            self._check_rows()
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

    def _is_even(self, cells: pd.DataFrame) -> bool:
        """Rule out short rows, cells beyond the last column, and runaway quotes."""
        separator, width = self.layout.separator, self.layout.width
        if cells.shape[1] < width or cells.iloc[:, width:].notna().any(axis=None):
            return False
        n_separators = _count(self.data, self.start, separator)
        for column in _text_columns(cells) if self.data.find(b'"', self.start) >= 0 else ():
            values = cells[column].dropna().to_numpy()
            text = values.tobytes() if values.dtype == _AMOUNT else "".join(values).encode()
            if b"\n" in text:
                return False
            n_separators -= _count(text, 0, separator)
        if separator == " ":  # which leaves no empty cells of its own
            return not _is_empty(cells[width - 1]).any()
        return n_separators == len(cells) * (cells.shape[1] - 1)

    def _sampled_types(self) -> dict[int, Any]:
        """Return the type for each column that starts as more than plain numbers."""
        mark = re.escape(self.decimal)
        unpadded = r"[-+]?(?!0\d|\d{16})"  # as a number, a code would lose digits
        is_plain = re.compile(rf"{unpadded}(\d++{mark}?\d*|{mark}\d+)([eE][-+]?\d+)?").fullmatch
        return {
            column: _AMOUNT if are_amounts(list(cells)) else object
            for column, cells in enumerate(zip(*self.layout.sample, strict=True))
            if not all(cell in self.gaps or is_plain(cell) for cell in cells)
        }

    def _parse(self, types: dict[int, Any]) -> pd.DataFrame:
        layout, columns = self.layout, range(self.layout.width)
        is_long = any(_LONG_NUMBER.search(cell) for row in layout.sample for cell in row)
        # Skipping spaces costs a third more, so it is asked for only where there are any.
        padding = rb" (?<![^\n%s] )" % re.escape(layout.separator.encode())
        settings: dict[str, Any] = {
            "header": None,
            "dtype": types,
            "low_memory": layout.separator != " ",  # else a long row may pass between two batches
            "keep_default_na": False,
            "compression": None,
            "sep": r"\s+" if layout.separator == " " else layout.separator,
            "decimal": self.decimal,
            "na_values": {
                c: self.gaps
                for c in range(layout.width + 1)
                if types.get(c, np.float64) is np.float64
            },
            "skipinitialspace": b" " in self.data and re.search(padding, self.data) is not None,
            "skip_blank_lines": self.skips_empty_lines,
            **({"float_precision": "round_trip"} if _ROUNDS_BADLY and is_long else {}),
        }
        file: Any = io.BytesIO(self.data)
        file.seek(self.start)
        if (
            layout.path and self.skips_empty_lines and len(self.data) > 2**20
        ):  # by its path, pandas reads on every core
            file, settings["skiprows"] = layout.path, layout.first_line - 1
        if self.is_checked:  # rows may end in any number of separators
            settings |= {"names": columns, "usecols": columns, "index_col": False}
        try:
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                return pd.read_csv(file, **settings)
        except pd.errors.ParserError as error:
            if self.is_checked:
                raise ValueError(f"{self.source}: {error}") from None
        self._check_rows()
        return self._parse(types)

    def _records(self) -> Iterator[Record]:
        layout = self.layout
        return records(self.source, self.data, layout.separator, layout.first_line, self.start)

    def _check_rows(self) -> None:
        width = self.layout.width
        for row in self._records():
            if any(row.cells) and not row.fits(width):
                size = len(row.cells) if len(row.cells) < width else row.extent()
                raise ValueError(
                    f"{self.source}, line {row.line}, column {min(size, width) + 1}: expected "
                    f"{width} cells in the row, but found {size}."
                )
        self.is_checked = True


def _count(data: bytes, start: int, character: str) -> int:
    """Count as `bytes.count` does, but several times as fast."""
    content = np.frombuffer(data, np.uint8)
    blocks = (content[n : n + 2**20] for n in range(start, len(content), 2**20))
    return sum(int(np.count_nonzero(block == ord(character))) for block in blocks)


def _text_columns(cells: pd.DataFrame) -> list[int]:
    return [column for column, kind in enumerate(cells.dtypes) if kind.kind not in "iuf"]


def _is_uncut(cells: pd.Series) -> bool:
    """Tell whether these are amounts, and none below the sample was too long for its bytes."""
    size = _AMOUNT.itemsize
    return cells.dtype == _AMOUNT and not cells.to_numpy().view(np.uint8)[size - 1 :: size].any()


def _is_empty(cells: pd.Series) -> Any:
    if cells.dtype.kind in "iuf":
        return cells.isna().to_numpy()
    codes, words = pd.factorize(cells.to_numpy())
    return np.array([not word.strip() for word in words] + [True])[codes]


def _without_empty_rows(cells: pd.DataFrame) -> pd.DataFrame:
    rows = np.arange(len(cells))
    for column in np.argsort([kind.kind != "f" for kind in cells.dtypes]):  # numbers are quicker
        if not len(rows := rows[_is_empty(cells[column].iloc[rows])]):
            return cells
    return cells.drop(index=rows)
