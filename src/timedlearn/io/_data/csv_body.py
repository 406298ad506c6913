"""Read the rows of a delimited text file.

pandas parses them. It pads a short row and passes over a stray quote without a word, so its result
is searched for any trace of either. A large file that needed no rewriting is first given to pandas
whole, by its path, which is its fastest way. Failing that, the rows are read a piece at a time, and
a doubtful piece is checked and rewritten, line by line, by the csv module. A column that pandas
cannot read as plain numbers is handed on as text.
"""

import bisect
import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import accumulate, islice
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from timedlearn.io._data import numerals
from timedlearn.io._data.csv_amounts import AMOUNT, are_amounts, read_amounts
from timedlearn.io._data.csv_layout import Layout, Record, records
from timedlearn.io._data.csv_quotes import unguard
from timedlearn.io._data.sheet import Cells, Options, Text, check_size

#: Large enough to hide the cost of a call, small enough to check line by line.
PIECE_BYTES = 2**22
#: Rows that are turned from columns into a matrix at once, within the cache.
_BLOCK_ROWS = 2000

# Before 3.1, pandas rounds long numbers correctly only when asked to, and is then much slower.
_ROUNDS_BADLY = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
_LONG_NUMBER = re.compile(r"[0-9.,]{16}|[0-9][eE][-+]?0*[1-9]")

#: The columns that pandas is not to read as numbers, and the type that it gives them instead.
_Types = dict[int, Any]


class Body:
    """The rows of a file, below its header."""

    def __init__(
        self, source: str, data: bytes, layout: Layout, decimal: str | None, options: Options
    ) -> None:
        self.source, self.data, self.layout, self.options = source, data, layout, options
        self.gaps = [*numerals.MISSING, *options.missing]
        # With the mark in doubt, pandas gets one that no cell has, and leaves fractions as text.
        mark = "." if decimal == "" else decimal
        self.settings: dict[str, Any] = {
            "sep": r"\s+" if layout.separator == " " else layout.separator,
            "decimal": "\x01" if mark in (None, layout.separator) else mark,
            "header": None,
            "keep_default_na": False,
        }
        cells = (cell for row in layout.sample for cell in row)
        if _ROUNDS_BADLY and mark is not None and any(map(_LONG_NUMBER.search, cells)):
            self.settings["float_precision"] = "round_trip"
        self.has_quotes = data.find(b'"', layout.start(data)) >= 0
        self.spans = list(self._spans())
        self.first_rows: list[int] = []  # of each span, once they are read

    def read(self, wanted_as_text: Collection[int]) -> Cells:
        """Return those columns, and any that hold more than plain numbers, as text."""
        width = self.layout.width
        pieces = [memoryview(self.data)[start:end] for start, end in self.spans]
        lines = [min(_count(piece[:-1], "\n"), len(piece) // width) + 1 for piece in pieces]
        check_size(self.source, sum(lines), width, self.options.max_bytes)
        text = self._sampled_types() | dict.fromkeys(wanted_as_text, object)
        while True:
            whole = self._whole(text, sum(lines))
            frames = (self._piece(span, text) for span in self.spans) if whole is None else [whole]
            cells, sizes, odd = _gathered(frames, text, sum(lines), width)
            if not odd:
                break
            text |= dict.fromkeys(odd, object)
        if not sum(sizes):
            raise ValueError(f"{self.source} holds no rows of data.")
        self.first_rows = [0, *accumulate(sizes if whole is None else lines)][:-1]
        return cells

    def line(self, row: int) -> int:
        """Return the line on which a row stands."""
        piece = bisect.bisect_right(self.first_rows, row) - 1
        return next(
            islice(self._records(*self.spans[piece]), row - self.first_rows[piece], None)
        ).line

    def _sampled_types(self) -> _Types:
        """Return the type in which to read each column that starts as more than plain numbers."""
        # A gap such as "-999" must not come to stand for all numbers of its shape.
        may_abridge = not any(map(numerals.is_number, self.options.missing))
        return {
            column: AMOUNT if may_abridge and are_amounts(list(cells)) else object
            for column, cells in enumerate(zip(*self.layout.sample, strict=True))
            if not all(map(self._is_plain, cells))
        }

    def _is_plain(self, cell: str) -> bool:
        """Tell whether pandas can read a cell as a number or a gap."""
        others = cell.replace(self.settings["decimal"], "", 1).strip("0123456789eE+-")
        return cell in self.gaps or (not others and bool(numerals.marks(cell)))

    def _spans(self) -> Iterator[tuple[int, int]]:
        """Cut the rows into pieces at line ends that are outside quotes."""
        data, start = self.data, self.layout.start(self.data)
        size = PIECE_BYTES * (1 + self.layout.width // 500)  # pandas pays for each column too
        tail = data[-1000:]
        stop = len(data) - len(tail) + len(tail.rstrip(b"\r\n"))  # before any empty lines
        while start < stop:
            end = data.find(b"\n", start + size, stop) + 1 or stop
            quotes = data.count(b'"', start, end) if self.has_quotes else 0
            while quotes % 2 and end < stop:
                counted, end = end, data.find(b"\n", end, stop) + 1 or stop
                quotes += data.count(b'"', counted, end)
            yield start, end
            start = end

    def _whole(self, text: _Types, lines: int) -> pd.DataFrame | None:
        """Parse the file itself, if it is large and has one sound row on each line."""
        if len(self.spans) < 2 or self.layout.path is None:
            return None
        types = dict.fromkeys(range(self.layout.width + 1), np.float64) | text
        settings = {"dtype": types, "skiprows": self.layout.first_line - 1, "compression": None}
        try:
            frame = self._parse(self.layout.path, self.data, text, settings)
        except ValueError:
            return None
        rows = memoryview(self.data)[self.spans[0][0] :]
        return frame if len(frame) == lines and self._is_sound(rows, frame, text) else None

    def _piece(self, span: tuple[int, int], text: _Types) -> pd.DataFrame | None:
        data = self.data[slice(*span)]
        settings = {"dtype": text, "low_memory": False}
        try:
            frame = self._parse(io.BytesIO(data), data, text, settings)
            if self._is_sound(data, frame, text):
                return frame
        except ValueError:
            pass
        data = self._rewritten(*span)
        return self._parse(io.BytesIO(data), data, text, settings) if data else None

    def _parse(
        self, file: Any, data: bytes, text: _Types, settings: dict[str, Any]
    ) -> pd.DataFrame:
        # Skipping spaces costs a third more, so it is asked for only where there are any.
        padding = rb" (?<![^\n%s] )" % re.escape(self.layout.separator.encode())
        is_padded = b" " in data and re.search(padding, data) is not None
        numeric = set(range(self.layout.width + 1)) - set(
            text
        )  # one more, for a trailing separator
        gaps = dict.fromkeys(numeric, self.gaps)
        return pd.read_csv(
            file, na_values=gaps, skipinitialspace=is_padded, **self.settings, **settings
        )

    def _is_sound(self, data: bytes | memoryview, frame: pd.DataFrame, text: _Types) -> bool:
        """Rule out rows that are long, short or blank, and runaway quotes."""

        def is_empty(column: int) -> NDArray[np.bool_]:
            cells = frame[column].to_numpy()
            if text.get(column) is AMOUNT:
                return np.asarray(cells, AMOUNT) == b""
            if cells.dtype.kind != "O":
                return pd.isna(cells)
            blanks = [cell for cell in pd.unique(cells) if cell != cell or not str(cell).strip()]
            return frame[column].isin(blanks).to_numpy() if blanks else np.zeros(len(cells), bool)

        width, separator = self.layout.width, self.layout.separator
        if frame.shape[1] < width or not all(is_empty(c).all() for c in frame.columns[width:]):
            return False
        words = (frame[column].to_numpy() for column, kind in text.items() if kind is object)
        if self.has_quotes and any("\n" in "".join(cells) for cells in words):
            return False
        may_be_blank = is_empty(width - 1)  # as a short row would leave it too
        if not may_be_blank.any():
            return True
        for column in range(width - 1):
            if not (may_be_blank := may_be_blank & is_empty(column)).any():
                break
        if may_be_blank.any() or separator == " ":
            return False
        outside_quotes = b"".join(bytes(data).split(b'"')[::2]) if self.has_quotes else data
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


def _gathered(
    frames: Iterable[pd.DataFrame | None], text: _Types, most_rows: int, width: int
) -> tuple[Cells, list[int], set[int]]:
    """Join parsed pieces. Also return their sizes, and further columns that must be text."""
    numeric = [column for column in range(width) if column not in text]
    numbers, sizes, odd = np.empty((most_rows, len(numeric))), list[int](), set[int]()
    words: dict[int, list[NDArray[Any]]] = {column: [] for column in text}
    for frame in frames:
        first = sum(sizes)
        sizes.append(0 if frame is None else len(frame))
        if frame is None:
            continue
        columns = [cells.to_numpy() for _, cells in frame.items()]
        for column in text:
            words[column].append(columns[column])
        odd |= {column for column in numeric if not _are_plain_numbers(columns[column])}
        for start in range(0, len(frame) if numeric and not odd else 0, _BLOCK_ROWS):
            block = np.array([columns[column][start : start + _BLOCK_ROWS] for column in numeric])
            numbers[first + start :][: block.shape[1]] = block.T
    joined = {}
    for column, parts in words.items() if sum(sizes) and not odd else ():
        read = read_amounts if text[column] is AMOUNT else _as_words
        if (cells := read(np.concatenate(parts))) is None:
            odd.add(column)
        else:
            joined[column] = cells
    return Cells(numbers[: sum(sizes)], numeric, joined), sizes, odd


def _are_plain_numbers(cells: NDArray[Any]) -> bool:
    """Infinity, and numbers that float64 may have rounded, get a closer look as text."""
    if cells.dtype.kind not in "iuf":
        return False
    return not (np.fmax.reduce(cells) >= 2**53 or np.fmin.reduce(cells) <= -(2**53))


def _as_words(cells: NDArray[Any]) -> Text:
    codes, words = pd.factorize(cells)
    text = Text(words, codes)
    return text.respelled([unguard(w.strip()) for w in words]) if "'" in "".join(words) else text
