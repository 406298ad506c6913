"""Work out how a delimited text file is laid out, from its first rows.

The separator is the one that leaves the most even rows and the most numbers. The width is the one
that most rows have, and what stands above the header without filling a row is a title.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

from timedlearn._table import MISSING, tidy, warn
from timedlearn.io._data.csv_header import is_header, joined_names
from timedlearn.io._data.csv_quotes import unguard
from timedlearn.io._data.sheet import MAX_COLUMNS, Options, is_number
from timedlearn.io._data.training import Training

_SEPARATORS = "\t;|, "  # the rarer inside a cell, the earlier; a space stands for any white space
_NO_SEPARATOR = "\x1f"  # for a single column of text, whose commas are part of it
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_MAX_LINE_BYTES = 2**25
_SAMPLE_ROWS = 200
_SAMPLE_CELLS = 4000
_DECIMAL_COMMA = re.compile(r"-?\d+,\d+")
_JOINED = re.compile(r"[^ ,;|]+[,;|][^ ]+")
_EXCEL_HINT = re.compile(rb'"?sep=([!-~\t])"?[,;]*\r?\n', re.I)


class Record(NamedTuple):
    """A row, with the first and last of the lines it stands on. A blank line has no cells."""

    line: int
    last_line: int
    cells: list[str]
    #: Whether a space follows a comma, as in a sentence.
    is_prose: bool

    def extent(self) -> int:
        """Count the cells up to the last that holds something."""
        return next((n for n in range(len(self.cells), 0, -1) if self.cells[n - 1]), 0)

    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    def fits(self, width: int) -> bool:
        return self.extent() <= width <= len(self.cells)


@dataclass
class Layout:
    """The shape of the rows, which start at `first_line`; `sample` holds the first of them."""

    separator: str
    width: int
    first_line: int
    header: list[str] | None
    sample: list[list[str]]
    #: A file that holds these very bytes, if there is one.
    path: str | None = None

    def start(self, data: bytes) -> int:
        """Return the byte at which the rows start."""
        start = 0
        for _ in range(self.first_line - 1):
            start = data.find(b"\n", start) + 1 or len(data)
        return start


def records(
    source: str, data: bytes, separator: str, first_line: int = 1, start: int = 0
) -> Iterator[Record]:
    """Yield the rows of `data` from the byte `start` on, which is on the line `first_line`."""
    pending: list[str] = []

    def lines() -> Iterator[str]:
        stream = io.BytesIO(data)
        stream.seek(start)
        for raw in stream:
            if len(raw) > _MAX_LINE_BYTES:
                raise ValueError(f"{source}, line {line}: the line is over the limit of 32 MiB.")
            text = raw.decode().replace("\r", "")
            pending.append(
                text.replace("\t", " ").strip(" \n") + "\n" if separator == " " else text
            )
            yield pending[-1]

    line, blanks = first_line, " \n" if separator == "\t" else " \t\n"
    try:
        for cells in csv.reader(lines(), delimiter=separator, skipinitialspace=True):
            if len(pending) > 1 or (cells and "\n" in cells[-1]):
                # A quote that is never closed would otherwise swallow the rows after it.
                list(csv.reader(pending, delimiter=separator, skipinitialspace=True, strict=True))
            cells = [cell.strip() for cell in cells] if pending[0].strip(blanks) else []
            yield Record(line, line + len(pending) - 1, cells, ", " in pending[0])
            line += len(pending)
            pending.clear()
    except csv.Error:
        problem = "a quotation mark is not closed" if '"' in pending[0] else "a cell is too long"
        raise ValueError(f"{source}, line {line}: {problem}.") from None


def filled_records(source: str, data: bytes, separator: str, line: int = 1) -> Iterator[Record]:
    return (row for row in records(source, data, separator, line) if any(row.cells))


def find_separator(data: bytes, options: Options, like: Training | None) -> str:
    hint = _EXCEL_HINT.match(data)
    separator = options.separator or (hint[1].decode() if hint else _best_separator(data, like))
    separator = _SEPARATOR_NAMES.get(separator, separator)
    if len(separator) != 1 or not separator.isascii() or separator in '"\n\r\0':
        raise ValueError(f"The separator must be one character, tab or space; got {separator!r}.")
    return separator


def sniff(
    source: str, data: bytes, separator: str, options: Options, like: Training | None
) -> Layout:
    """Find the width, the header and the first row of data."""
    has_hint = _EXCEL_HINT.match(data) is not None
    rows = [row for row in _sample(source, data, separator) if not (has_hint and row.line == 1)]
    if not rows:
        raise ValueError(f"{source} holds no rows.")
    width = _width(rows, like)
    if width > MAX_COLUMNS:
        raise ValueError(f"{source}: {width:,} columns is over the limit of {MAX_COLUMNS:,}.")
    rows = [_without_hash(row, width) for row in rows]

    def is_head(start: int, told: bool | None = options.header) -> bool:
        first, body = rows[start], _fitting(rows[start + 1 :], width)
        place, settings = f"{source}, line {first.line}", replace(options, header=told)
        return is_header(place, first.cells[:width], body, settings, like)

    start = _after_titles(rows, width, like)
    for upper in range(min(start + 1, len(rows) - 2)) if options.header is not False else ():
        body = _fitting(rows[upper + 2 :], width)
        pair = _fitting(rows[upper : upper + 2], width)
        if len(pair) == 2 and (names := joined_names(pair[0], pair[1], body)):
            return Layout(separator, width, rows[upper + 1].last_line + 1, names, body)
    if like and like.named and options.header is not False:
        known = (n for n, row in enumerate(rows[:20]) if like.is_header(row.cells))
        if (n := next(known, None)) is not None:
            return _with_header(source, separator, width, rows[n:])
    start += options.header is not False and _is_wide_title(rows[start : start + 3])
    # Anything short may stand above a header. Above bare data, only a lone piece of text may.
    remarks = next((n for n in range(start) if not _is_remark(rows[n])), start)
    if remarks < start:
        # Unless it is a sentence, the last short row may itself be the header, lacking a name.
        is_rival = options.header is not False and not rows[start - 1].is_prose
        try:
            has_header = is_head(start, None if is_rival else options.header)
        except ValueError:  # in doubt
            has_header = not (is_rival and rows[start - 1].fits(width))
        if not has_header:
            start = start - 1 if options.header else remarks
    if not is_head(start):
        if start:
            warn(f"{source}: the text above line {rows[start].line} is left out, as a title.")
        first_line = rows[start].line if start or options.labels else 1 + has_hint
        return Layout(separator, width, first_line, None, _fitting(rows[start:], width))
    return _with_header(source, separator, width, rows[start:])


def _with_header(source: str, separator: str, width: int, rows: list[Record]) -> Layout:
    head, *body = rows
    if not head.fits(width):
        raise ValueError(
            f"{source}, line {head.line}: the header has {head.extent()} names, but the rows have "
            f"{width} cells."
        )
    names = [unguard(tidy(cell)) for cell in head.cells[:width]]
    return Layout(separator, width, head.last_line + 1, names, _fitting(body, width))


def _sample(source: str, data: bytes, separator: str) -> list[Record]:
    rows, cells = [], 0
    for row in islice(filled_records(source, data, separator), _SAMPLE_ROWS):
        rows.append(row)
        cells += len(row.cells)
        if cells > _SAMPLE_CELLS and len(rows) >= 12:
            break
    return rows


def _best_separator(data: bytes, like: Training | None) -> str:
    is_one_text = like is not None and len(like.used()) == 1 and like.has_only_text()
    lines = data[:4096].decode(errors="ignore").splitlines()[:30]
    if like and like.named and any(like.is_header([s.strip('"')]) for s in lines[:5]):
        return _NO_SEPARATOR
    if len(lines) > 2 and lines[0].strip('"').isidentifier() and _is_prose(lines[1:]):
        return _NO_SEPARATOR

    def merit(separator: str) -> float:
        if separator.encode() not in data[: 2**20]:
            return 0
        rows: list[list[str]] = []
        with suppress(ValueError):  # the rows before a stray quote still tell
            rows.extend(row.cells for row in islice(filled_records("", data, separator), 30))
        split = [row for row in rows if len(row) > 1]
        if not split or (2 * len(split) < len(rows) and len(rows[-1]) == 1):
            return 0
        n_even = Counter(map(len, split)).most_common(1)[0][1]
        if separator == " " and (_n_joined(rows) >= n_even or _n_phrases(lines) > 0.9 * n_even):
            return 0
        evenness = n_even / len(rows)
        cells = [cell for row in split for cell in row[:50] if cell]
        numbers = sum(map(is_number, cells)) / max(1, len(cells))
        if (separator == " " or is_one_text) and numbers < 0.5 and evenness < 0.8:  # sentences
            return 0
        # Decimal commas split rows as evenly as separators do, and spaces also part words.
        decimal_commas = separator != "," and any(map(_DECIMAL_COMMA.fullmatch, cells))
        return 1 + evenness + numbers + 0.5 * decimal_commas - 0.4 * (separator == " ")

    merits = {separator: merit(separator) for separator in _SEPARATORS}
    best = max(merits, key=merits.__getitem__)
    return best if merits[best] else _NO_SEPARATOR if is_one_text else ","


def _n_joined(rows: list[list[str]]) -> int:
    """Count the rows, split at spaces, in which another separator joins words: "5 years,oak"."""
    return sum(any(_JOINED.fullmatch(c) and not is_number(c) for c in row[:50]) for row in rows)


def _n_phrases(lines: list[str]) -> int:
    """Count the lines in which tabs part off a phrase of numbers and words: "10 Jan 2024"."""
    rows = (line.split("\t")[:50] for line in lines if "\t" in line.strip())
    return sum(any(len(set(map(is_number, cell.split()))) > 1 for cell in row) for row in rows)


def _is_prose(lines: list[str]) -> bool:
    """Tell whether lines are sentences, whose commas come before spaces and in uneven numbers."""
    commas = Counter(line.count(",") for line in lines if line)
    is_uneven = len(commas) > 1 and commas[0] > 1 and max(commas, key=commas.__getitem__) < 2
    return is_uneven and not any(re.search(r"[\t|]|[,;](?! )\D|\d, \d", line) for line in lines)


def _width(rows: list[Record], like: Training | None) -> int:
    """Return the usual number of cells, less those that a trailing separator adds."""
    sizes = Counter(len(row.cells) for row in rows if len(row.filled()) > 1) or Counter(
        len(row.cells) for row in rows
    )
    usual = max(sizes, key=lambda size: (sizes[size], size == len(rows[-1].cells)))
    if len(sizes) == sizes.total():  # no two rows agree, so the first one sets the width
        usual = next(iter(sizes))
    width = max(row.extent() for row in rows if len(row.cells) == usual)
    if like and width not in like.widths() and usual in like.widths():
        return usual
    return width


def _without_hash(row: Record, width: int) -> Record:
    """Uncomment a header that `numpy.savetxt` wrote."""
    first, *rest = row.cells
    if first == "#" and len(rest) == width > 2 and row.line == 1 and all(rest):
        return row._replace(cells=rest)
    if first.startswith("# ") and len(rest) == width - 1 > 0 and row.line == 1 and all(rest):
        return row._replace(cells=[first[2:], *rest])
    return row


def _fitting(rows: list[Record], width: int) -> list[list[str]]:
    return [row.cells[:width] for row in rows if row.fits(width)]


def _after_titles(rows: list[Record], width: int, like: Training | None) -> int:
    """Return the position of the first row that is full enough for names or data."""
    used = sum(map(any, zip(*_fitting(rows, width), strict=True)))
    for n, row in enumerate(rows):
        if not _is_title(row, width, used) or _has_values(row, rows[n + 1 :], width, like):
            return n
    return 0


def _is_title(row: Record, width: int, used: int) -> bool:
    filled = row.filled()
    if is_number(filled[0]):
        return len(row.cells) == 1 < width
    return not row.fits(width) or len(filled) < used - (not row.cells[0] and used > 1)


def _has_values(row: Record, below: list[Record], width: int, like: Training | None) -> bool:
    """Recognise a row of data with gaps: one of its words comes again, or came in training."""
    if not row.fits(width):
        return False
    if like and all(map(like.knows, row.filled())):
        return True
    # The row next below may be a header that repeats a word of its title, and later ones may
    # repeat the whole heading.
    others = [other for other in _fitting(below[1:], width) if other != row.cells[:width]]
    words = [(c, cell) for c, cell in enumerate(row.cells) if cell and not is_number(cell)]
    return any(other[column] == word for other in others for column, word in words)


def _is_wide_title(rows: list[Record]) -> bool:
    """Recognise a sentence whose commas happen to fill a row, above names that top numbers."""
    if len(rows) < 3 or not rows[0].is_prose or rows[1].is_prose:
        return False
    _, names, values = rows
    are_names = not any(is_number(cell) or cell in MISSING for cell in names.cells)
    return are_names and any(map(is_number, values.cells))


def _is_remark(row: Record) -> bool:
    first, *others = row.filled()
    return first.startswith("#") or not (others or is_number(first))
