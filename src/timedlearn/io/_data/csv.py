"""Delimited text: CSV, TSV, and the text files of LibOPF and OPFython.

`csv_layout` finds the shape of the table, `csv_margins` its units and totals, and `csv_body` reads
its rows. This module says which columns are data: not ids, row names or an empty margin.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice

from timedlearn._table import positions, proven_marks, warn
from timedlearn.io._data.csv_body import Body
from timedlearn.io._data.csv_layout import Layout, filled_records, find_separator, sniff
from timedlearn.io._data.csv_margins import without_footer, without_units
from timedlearn.io._data.csv_quotes import with_double_quotes, with_r_gaps
from timedlearn.io._data.sheet import Options, Sheet, is_number, is_whole, value
from timedlearn.io._data.training import Training

_LIBOPF_HEADER = re.compile(rb"\s*(\d{1,18})[ \t]+(\d{1,18})[ \t]+(\d{1,18})[ \t\r]*\n\s*([^\n]*)")
_SAVETXT = re.compile(r"\d\.\d{18}e\+\d\d")


def csv_sheet(
    source: str,
    data: bytes,
    options: Options,
    like: Training | None,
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
    separator, given = find_separator(data, options, like), data
    data = with_double_quotes(data, separator, options.quote)
    layout = sniff(source, data, separator, options, like)
    if options.quote is None:
        data = with_r_gaps(data, layout.start(data), layout.header is not None)
    layout = without_units(source, data, layout, options, like)
    data, layout = without_footer(source, data, layout, like)
    layout.path = path if data is given else None
    decimal = options.decimal or decimal or _decimal(data, layout, like)
    if layout.header is None and _is_opfython(source, layout, options, like):
        return _with_ids(_sheet(source, data, layout, options, decimal))
    empty = [not any(row[column] for row in layout.sample) for column in range(layout.width)]
    if layout.header is None:
        margin = [] if like or all(empty) else list(range(empty.index(False)))
        return _sheet(source, data, layout, options, decimal, margin)
    margin = [c for c, name in enumerate(layout.header) if not name and empty[c]]
    sheet = _sheet(source, data, layout, options, decimal, margin)
    sheet.names = [name or f"column {c + 1}" for c, name in enumerate(layout.header)]
    sheet.named = True
    firsts = {row[0] for row in layout.sample if row[0]}
    is_by_name = like is not None and like.named
    if not (layout.header[0] or is_by_name) and 0 < len(firsts) == len(layout.sample):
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
    layout.sample = [row.cells for row in islice(filled_records(source, data[start:], " "), 1)]
    return _with_ids(_sheet(source, data, layout, options, options.decimal or "."))


def _with_ids(sheet: Sheet) -> Sheet:
    if len(sheet.names) < 3:
        raise ValueError(f"{sheet.source}: a row needs an id, a label and at least one feature.")
    names = ["id", "label", *positions(len(sheet.names) - 2)]
    return replace(sheet, names=names, target=1, skipped=[0])


def _is_opfython(source: str, layout: Layout, options: Options, like: Training | None) -> bool:
    rows = layout.sample
    if options.format or options.target is not None or layout.width < 3 or not rows:
        return options.format == "opfython"
    ids, labels, last = ([row[column] for row in rows] for column in (0, 1, -1))
    if not all(is_whole(cell) and cell[0] != "-" for cell in ids + labels):
        return False
    if len(set(ids)) < len(ids) or not all(map(is_number, rows[0])):
        return False
    if like:
        return layout.width == len(like.features) + 2 and layout.width not in like.widths()
    if 2 * len(set(labels)) > len(rows) > 10:
        return False
    counted = [value(cell) for cell in ids] == list(range(len(rows)))
    is_savetxt = _SAVETXT.fullmatch(ids[0]) is not None
    if any(is_number(cell) and not is_whole(cell) for cell in last):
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


def _cells_near_marks(data: bytes, start: int, separator: str) -> Iterator[str]:
    """Yield the cells after the first point and the first comma, however far down they are."""
    for found in (data.find(b".", start), data.find(b",", start)):
        if found >= 0:
            text = data[data.rfind(b"\n", 0, found) + 1 : found + 4096].decode(errors="ignore")
            yield from map(str.strip, text.replace("\n", separator).split(separator)[:-1])


def _decimal(data: bytes, layout: Layout, like: Training | None) -> str | None:
    """Return what the file shows of its decimal mark; see `Sheet.decimal`."""
    proven = proven_marks(cell for row in layout.sample for cell in row)
    if not proven and layout.separator != ",":
        cells = _cells_near_marks(data, layout.start(data), layout.separator)
        proven = proven_marks(cells)
    if proven:
        return proven.pop() if len(proven) == 1 else None
    if like and like.decimal == "," and layout.separator != ",":
        return ","
    return None if layout.separator == ";" else ""


def _sheet(
    source: str,
    data: bytes,
    layout: Layout,
    options: Options,
    decimal: str | None,
    margin: Collection[int] = (),
) -> Sheet:
    body = Body(source, data, layout, decimal, options, margin)
    names = positions(layout.width)
    return Sheet(source, names, body.read, skipped=margin, decimal=decimal, line=body.line)
