"""Delimited text: CSV, TSV, and the text files of LibOPF and OPFython.

`csv_layout` finds the shape of the table, `csv_margins` its units and totals, and `csv_body` reads
its rows. This module says which columns are data: not ids, row names or an empty margin.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from timedlearn._table import OldSchema as Schema
from timedlearn._table import positions, quoted, warn
from timedlearn.io._data import numerals
from timedlearn.io._data.csv_body import Body
from timedlearn.io._data.csv_layout import Layout, find_separator, records, sniff
from timedlearn.io._data.csv_margins import without_footer, without_units
from timedlearn.io._data.csv_quotes import with_double_quotes, with_r_gaps
from timedlearn.io._data.sheet import Cells, Options, Sheet

_LIBOPF_HEADER = re.compile(rb"\s*(\d{1,18})[ \t]+(\d{1,18})[ \t]+(\d{1,18})[ \t\r]*\n\s*([^\n]*)")
_SAVETXT = re.compile(r"\d\.\d{18}e\+\d\d")


def csv_sheet(
    source: str,
    data: bytes,
    options: Options,
    like: Schema | None,
    *,
    path: str | None = None,
    decimal: str | None = None,
) -> Sheet:
    """Open a table, or a text file of OPFython's: id, label and features, with no header.

    `path` is a file that holds `data` as it is. `decimal` is the mark that its numbers are known to
    have, if its text does not say otherwise.
    """
    if options.format == "opfython":
        options = replace(options, header=False)
    separator, given = find_separator(data, options), data
    data = with_double_quotes(data, separator, options.quote)
    layout = sniff(source, data, separator, options, like)
    if options.quote is None:
        data = with_r_gaps(data, layout.start(data), layout.header is not None)
    layout = without_units(source, data, layout, options, like)
    data, layout = without_footer(source, data, layout, like)
    layout.path = path if data is given else None
    sheet = _sheet(
        source, data, layout, options, options.decimal or decimal or _decimal(data, layout, like)
    )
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
    return _with_ids(_sheet(source, data, layout, options, options.decimal or "."))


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
    if not all(numerals.is_whole(cell) and cell[0] != "-" for cell in ids + labels):
        return False
    if len(set(ids)) < len(ids) or not all(map(numerals.is_number, rows[0])):
        return False
    if like:
        return layout.width == len(like.features) + 2 and layout.width not in like.widths()
    if 2 * len(set(labels)) > len(rows) > 10:
        return False
    counted = [numerals.value(cell, ".") for cell in ids] == list(range(len(rows)))
    is_savetxt = _SAVETXT.fullmatch(ids[0]) is not None
    if any(numerals.is_number(cell) and not numerals.is_whole(cell) for cell in last):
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
            words, codes, _ = cells.text[column]
            for row in np.flatnonzero(np.array([bool(w.strip()) for w in words])[codes])[:1]:
                problem = f"{quoted(words[codes[row]])} stands outside the table."
                raise sheet.error(row, column, problem)
        return cells

    sheet.read, sheet.skipped = checked, margin


def _cells_near_marks(data: bytes, start: int, separator: str) -> Iterator[str]:
    """Yield the cells after the first point and the first comma, however far down they are."""
    for found in (data.find(b".", start), data.find(b",", start)):
        if found >= 0:
            text = data[data.rfind(b"\n", 0, found) + 1 : found + 4096].decode(errors="ignore")
            yield from map(str.strip, text.replace("\n", separator).split(separator)[:-1])


def _decimal(data: bytes, layout: Layout, like: Schema | None) -> str | None:
    """Return what the file shows of its decimal mark; see `Sheet.decimal`."""
    proven = numerals.proven_marks(cell for row in layout.sample for cell in row)
    if not proven and layout.separator != ",":
        cells = _cells_near_marks(data, layout.start(data), layout.separator)
        proven = numerals.proven_marks(cells)
    if proven:
        return proven.pop() if len(proven) == 1 else None
    if like and like.decimal_comma and layout.separator != ",":
        return ","
    return None if layout.separator == ";" else ""


def _sheet(
    source: str, data: bytes, layout: Layout, options: Options, decimal: str | None
) -> Sheet:
    body = Body(source, data, layout, decimal, options)
    return Sheet(source, positions(layout.width), body.read, decimal=decimal, line=body.line)
