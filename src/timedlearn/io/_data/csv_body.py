"""Read the rows of a delimited text file.

pandas parses them a piece at a time, straight into the result. It pads a short row and passes over
a stray quote without a word, so a piece that shows any trace of either is first checked and
rewritten, line by line, by the csv module. A column that pandas cannot read as plain numbers is
handed on as text.
"""

import bisect
import csv
import io
import re
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from timedlearn.io._data import numerals
from timedlearn.io._data.csv_layout import Layout, Record, records
from timedlearn.io._data.csv_quotes import unguard
from timedlearn.io._data.sheet import Cells, Options, Text, check_size

#: Set by bench/test_reading.py.
PIECE_BYTES = 2**21

# Before 3.1, pandas rounds long numbers correctly only when asked to, and is then much slower.
_ROUNDS_BADLY = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
_LONG_NUMBER = re.compile(r"[0-9.,]{16}|[0-9][eE][-+]?0*[1-9]")


class Body:
    """The rows of a file, below its header."""

    def __init__(
        self, source: str, data: bytes, layout: Layout, decimal: str | None, options: Options
    ) -> None:
        self.source, self.data, self.layout, self.max_bytes = (
            source,
            data,
            layout,
            options.max_bytes,
        )
        self.gaps = [*numerals.MISSING, *options.missing]
        # With the mark in doubt, pandas gets one that no cell has, and leaves fractions as text.
        mark = "." if decimal == "" else decimal
        self.settings: dict[str, Any] = {
            "sep": r"\s+" if layout.separator == " " else layout.separator,
            "decimal": "\x01" if mark in (None, layout.separator) else mark,
            "header": None,
            "keep_default_na": False,
            "low_memory": False,
        }
        cells = (cell for row in layout.sample for cell in row)
        if _ROUNDS_BADLY and mark is not None and any(map(_LONG_NUMBER.search, cells)):
            self.settings["float_precision"] = "round_trip"
        self.spans = list(self._spans())
        self.first_rows: list[int] = []  # of each span, once they are read

    def read(self, wanted_as_text: Collection[int]) -> Cells:
        """Return those columns, and any that hold more than plain numbers, as text."""
        width, text = self.layout.width, set(wanted_as_text)
        pieces = (memoryview(self.data)[start:end] for start, end in self.spans)
        most_rows = sum(min(_count(piece[:-1], "\n"), len(piece) // width) + 1 for piece in pieces)
        check_size(self.source, most_rows, width, self.max_bytes)
        for row in self.layout.sample[:10]:
            text |= {
                c for c, cell in enumerate(row) if not (numerals.marks(cell) or cell in self.gaps)
            }
        while True:
            cells, odd = self._read_as(text, most_rows)
            if not odd:
                return cells
            text |= odd

    def line(self, row: int) -> int:
        """Return the line on which a row stands."""
        piece = bisect.bisect_right(self.first_rows, row) - 1
        return next(
            islice(self._records(*self.spans[piece]), row - self.first_rows[piece], None)
        ).line

    def _read_as(self, text: set[int], most_rows: int) -> tuple[Cells, set[int]]:
        """Return the cells, or else the further columns that must be read as text."""
        numeric = [column for column in range(self.layout.width) if column not in text]
        numbers, rows, odd = np.empty((most_rows, len(numeric))), 0, set()
        words: dict[int, list[NDArray[Any]]] = {column: [] for column in text}
        self.first_rows = []
        for span in self.spans:
            self.first_rows.append(rows)
            frame = self._piece(span, text)
            if frame is None:
                continue
            for column in text:
                words[column].append(frame[column].to_numpy())
            frame = frame.iloc[:, numeric]
            odd |= {column for column, dtype in frame.dtypes.items() if dtype.kind not in "iuf"}
            if not odd:
                values = frame.to_numpy()
                numbers[rows : rows + len(frame)] = values
                # Infinity and numbers that float64 may have rounded get a closer look as text.
                huge = (np.fmax.reduce(values) >= 2**53) | (np.fmin.reduce(values) <= -(2**53))
                odd |= set(frame.columns[huge])
            rows += len(frame)
        if not rows:
            raise ValueError(f"{self.source} holds no rows of data.")
        columns = {} if odd else {column: _joined(parts) for column, parts in words.items()}
        return Cells(numbers[:rows], numeric, columns), odd

    def _spans(self) -> Iterator[tuple[int, int]]:
        """Cut the rows into pieces at line ends that are outside quotes."""
        data, start = self.data, self.layout.start(self.data)
        has_quotes = data.find(b'"', start) >= 0
        size = PIECE_BYTES * (1 + self.layout.width // 250)  # pandas pays for each column too
        while start < len(data):
            end = data.find(b"\n", start + size) + 1 or len(data)
            quotes = data.count(b'"', start, end) if has_quotes else 0
            while quotes % 2 and end < len(data):
                counted, end = end, data.find(b"\n", end) + 1 or len(data)
                quotes += data.count(b'"', counted, end)
            yield start, end
            start = end

    def _piece(self, span: tuple[int, int], text: set[int]) -> pd.DataFrame | None:
        data = self.data[slice(*span)]
        try:
            frame = self._parse(data, text)
            if self._is_sound(data, frame, text):
                return frame
        except ValueError:
            pass
        rewritten = self._rewritten(*span)
        return self._parse(rewritten, text) if rewritten else None

    def _parse(self, data: bytes, text: set[int]) -> pd.DataFrame:
        gaps = {column: self.gaps for column in range(self.layout.width) if column not in text}
        # Skipping spaces costs a third more, so it is asked for only where there are any.
        padding = rb" (?<![^\n%s] )" % re.escape(self.layout.separator.encode())
        return pd.read_csv(
            io.BytesIO(data),
            dtype=dict.fromkeys(text, object),
            na_values=gaps,
            skipinitialspace=b" " in data and re.search(padding, data) is not None,
            **self.settings,
        )

    def _is_sound(self, data: bytes, frame: pd.DataFrame, text: set[int]) -> bool:
        """Rule out rows that are long, short or blank, and runaway quotes."""

        def is_empty(column: int) -> NDArray[np.bool_]:
            cells = frame[column].to_numpy()
            if cells.dtype.kind != "O":
                return pd.isna(cells)
            blanks = [cell for cell in pd.unique(cells) if cell != cell or not str(cell).strip()]
            return frame[column].isin(blanks).to_numpy() if blanks else np.zeros(len(cells), bool)

        width, separator = self.layout.width, self.layout.separator
        if frame.shape[1] < width or not all(is_empty(c).all() for c in frame.columns[width:]):
            return False
        if b'"' in data and any("\n" in "".join(frame[column].to_numpy()) for column in text):
            return False
        may_be_blank = is_empty(width - 1)  # as a short row would leave it too
        if not may_be_blank.any():
            return True
        for column in range(width - 1):
            if not (may_be_blank := may_be_blank & is_empty(column)).any():
                break
        if may_be_blank.any() or separator == " ":
            return False
        outside_quotes = b"".join(data.split(b'"')[::2])
        return _count(outside_quotes, separator) == len(frame) * (frame.shape[1] - 1)

    def _records(self, start: int, end: int) -> Iterator[Record]:
        first_line = _count(memoryview(self.data)[:start], "\n") + 1
        return records(self.source, self.data[start:end], self.layout.separator, first_line)

    def _rewritten(self, start: int, end: int) -> bytes:
        """Check each row's width, and write the rows in a form that pandas cannot mistake."""
        width, separator = self.layout.width, self.layout.separator
        clean = io.StringIO()
        writer = csv.writer(clean, delimiter=separator, lineterminator="\n", quoting=csv.QUOTE_ALL)
        for row in self._records(start, end):
            if len(row.cells) < width or any(row.cells[width:]):
                size = len(row.cells) if len(row.cells) < width else row.extent()
                raise ValueError(
                    f"{self.source}, line {row.line}, column {min(size, width) + 1}: expected "
                    f"{width} cells in the row, but found {size}."
                )
            writer.writerow(row.cells[:width])
        return clean.getvalue().encode()


def _count(data: bytes | memoryview, character: str) -> int:
    """Count as `bytes.count` does, but several times as fast."""
    content = np.frombuffer(data, np.uint8)
    blocks = (content[start : start + 2**20] for start in range(0, len(content), 2**20))
    return sum(int(np.count_nonzero(block == ord(character))) for block in blocks)


def _joined(parts: list[NDArray[Any]]) -> Text:
    codes, words = pd.factorize(np.concatenate(parts))
    text = Text(words, codes)
    return text.respelled([unguard(w.strip()) for w in words]) if "'" in "".join(words) else text
