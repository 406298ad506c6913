"""Delimited text: CSV, TSV, and the text files of LibOPF and OPFython.

`_csv_layout` finds the shape of the table and `_csv_body` reads its rows. This module says which
columns are data: not ids, row names or the empty margin of a spreadsheet.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from timedlearn._columns.messages import quoted, warn
from timedlearn._columns.schema import Schema
from timedlearn._columns.words import positions
from timedlearn.io import _numbers
from timedlearn.io._csv_body import Body
from timedlearn.io._csv_layout import Layout, records, sniff
from timedlearn.io._table import Cells, Options, Sheet

_LIBOPF_HEADER = re.compile(rb"\s*(\d{1,18})[ \t]+(\d{1,18})[ \t]+(\d{1,18})[ \t\r]*\n\s*([^\n]*)")
_SAVETXT = re.compile(r"\d\.\d{18}e\+\d\d")


def csv_sheet(source: str, data: bytes, options: Options, like: Schema | None) -> Sheet:
    """Open a table, or a text file of OPFython's: id, label and features, with no header."""
    if options.format == "opfython":
        options = replace(options, header=False)
    layout = sniff(source, data, options, like)
    sheet = _sheet(source, data, layout, options, like)
    if layout.header is None and _is_opfython(source, layout, options, like):
        return _with_ids(sheet)
    empty = [not any(row[column] for row in layout.sample) for column in range(layout.width)]
    if layout.header is None:
        margin = [] if like or all(empty) else list(range(empty.index(False)))
    else:
        margin = [c for c, name in enumerate(layout.header) if not name and empty[c]]
        sheet.names = [name or f"column {c + 1}" for c, name in enumerate(layout.header)]
        sheet.named = True
    _skip_empty(sheet, margin)
    firsts = {row[0] for row in layout.sample if row[0]}
    if layout.header and not layout.header[0] and 0 < len(firsts) == len(layout.sample):
        warn(f"{source}: column 1 has no name, so it is taken for row names and left out.")
        sheet.skipped = [0, *margin]
    return sheet


def is_libopf_text(data: bytes) -> bool:
    """Recognise the line "rows classes features" above rows of id, label and features."""
    match = _LIBOPF_HEADER.match(data)
    if match is None:
        return False
    rows, features, cells = int(match[1]), int(match[3]), len(match[4].split())
    if cells == 3:  # may as well be a table of three whole numbers
        return features == 1 and int(match[2]) > 1 and rows == len(data.split()) // 3 - 1
    return cells > 3


def libopf_text_sheet(source: str, data: bytes, options: Options) -> Sheet:
    """Open a LibOPF data set in text form."""
    match = _LIBOPF_HEADER.match(data)
    if match is None:
        raise ValueError(f"{source}, line 1: expected the numbers of rows, classes and features.")
    rows, features = int(match[1]), int(match[3])
    start = match.start(4)
    first_line = data.count(b"\n", 0, start) + 1
    held = len(re.findall(rb"(?m)^[ \t]*\S", data[start:]))
    if (rows, features) != (held, len(match[4].split()) - 2):
        raise ValueError(
            f"{source}, line 1: the LibOPF header claims {rows:,} rows of {features:,} features, "
            f"but the file holds {held:,} rows, the first with {len(match[4].split()) - 2:,}."
        )
    layout = Layout(" ", features + 2, first_line, None, [])
    layout.sample = [row.cells for row in islice(records(source, data[start:], " "), 1)]
    return _with_ids(_sheet(source, data, layout, options))


def _with_ids(sheet: Sheet) -> Sheet:
    if len(sheet.names) < 3:
        raise ValueError(f"{sheet.source}: a row needs an id, a label and at least one feature.")
    names = ["id", "label", *positions(len(sheet.names) - 2)]
    return replace(sheet, names=names, target=1, skipped=[0])


def _is_opfython(source: str, layout: Layout, options: Options, like: Schema | None) -> bool:
    rows = layout.sample
    if options.format or options.target is not None or layout.width < 3 or not rows:
        return options.format == "opfython"
    ids, labels, last = ([row[column] for row in rows] for column in (0, 1, -1))
    if not all(_numbers.is_whole(cell) and cell[0] != "-" for cell in ids + labels):
        return False
    if len(set(ids)) < len(ids) or not all(map(_numbers.is_number, rows[0])):
        return False
    if like:
        return layout.width == len(like.features) + 2 and layout.width not in like.widths()
    if 2 * len(set(labels)) > len(rows) > 10:
        return False
    counted = [_numbers.value(cell, ".") for cell in ids] == list(range(len(rows)))
    is_savetxt = _SAVETXT.fullmatch(ids[0]) is not None
    if any(_numbers.is_number(cell) and not _numbers.is_whole(cell) for cell in last):
        if not (counted or is_savetxt):
            warn(f"{source} is read as OPFython's: ids in column 1, and labels in column 2.")
        return True
    if counted and len(rows) > 10:
        if is_savetxt:
            return True
        raise ValueError(
            f"{source}: column 1 counts the rows, so the labels may be in column 2, as OPFython "
            "has them, or in the last. Pass `format='opfython'` or `format='csv'`."
        )
    return False


def _skip_empty(sheet: Sheet, margin: list[int]) -> None:
    """Leave out unnamed columns that start empty, and see that they stay so."""
    read = sheet.read

    def checked(text: Collection[int]) -> Cells:
        cells = read({*text, *margin})
        for column in margin:
            for row in np.flatnonzero([bool(word.strip()) for word in cells.text[column]])[:1]:
                problem = f"{quoted(cells.text[column][row])} stands outside the table."
                raise sheet.error(row, column, problem)
        return cells

    sheet.read, sheet.skipped = checked, margin


def _cells_near_marks(data: bytes, start: int, separator: str) -> Iterator[str]:
    """Yield the cells after the first point and the first comma, however far down they are."""
    for found in (data.find(b".", start), data.find(b",", start)):
        if found >= 0:
            text = data[data.rfind(b"\n", 0, found) + 1 : found + 4096].decode(errors="ignore")
            yield from map(str.strip, text.replace("\n", separator).split(separator)[:-1])


def _sheet(
    source: str, data: bytes, layout: Layout, options: Options, like: Schema | None = None
) -> Sheet:
    start = 0
    for _ in range(layout.first_line - 1):
        start = data.find(b"\n", start) + 1 or len(data)
    proven = _numbers.proven_marks(cell for row in layout.sample for cell in row)
    if not proven and layout.separator != ",":
        proven = _numbers.proven_marks(_cells_near_marks(data, start, layout.separator))
    decimal: str | None = options.decimal or (proven.pop() if len(proven) == 1 else None)
    if decimal is None and not proven:
        if like and like.decimal_comma and layout.separator != ",":
            decimal = ","
        elif layout.separator != ";":
            decimal = ""

    def line(row: int) -> int:
        rows = records(source, data[start:], layout.separator, layout.first_line)
        return next(islice(rows, row, None)).line

    def read(text: Collection[int]) -> Cells:
        return Body(source, data, start, layout, decimal).read(set(text), options.max_bytes)

    return Sheet(source, positions(layout.width), read, decimal=decimal, line=line)
