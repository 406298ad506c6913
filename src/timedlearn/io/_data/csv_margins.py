"""Rows of a table that are no data: units below the header, and totals and notes at the end.

Each is told from data by the other rows, and is left out with a warning that names its line.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from timedlearn._table import MISSING, is_date, quoted, warn
from timedlearn.io._data.csv_layout import Layout, Record, filled_records
from timedlearn.io._data.sheet import Options, is_number
from timedlearn.io._data.training import Training

_TOTAL = re.compile(
    r"(grand |sub-?)?(tota(l|ls|le|al)|sum|summe|suma|gesamt|итого|[合总總][计計])\b", re.I
)
_SUMMARY = re.compile(r"(average|avg|mean|median|count|min(imum)?|max(imum)?)\b", re.I)
_NOTE = re.compile(r"#\s|```|\*+\s*\w|(source|note)s?\s*:|\(\d+ rows?\b", re.I)
_UNIT = re.compile(r"[-\u2013\u2014]+|[(\[].*[)\]]|.+/.+")
_MOST_FOOTER_LINES = 12


def without_units(
    source: str, data: bytes, layout: Layout, options: Options, like: Training | None
) -> Layout:
    """Pass over a first row that has text where the others have numbers, and no value at all."""
    if layout.header is None:
        return layout
    start = layout.start(data)
    head = data[start : start + 2**20]  # a row that is cut short here is too long for units
    row = next(
        filled_records(source, head[: head.rfind(b"\n") + 1], layout.separator, layout.first_line),
        None,
    )
    if row is None or row.extent() > layout.width or any(map(_is_quantity, row.cells)):
        return layout
    below = _other_rows(layout, row)
    gaps = (*MISSING, *options.missing)
    words = {column: cell for column, cell in enumerate(row.cells) if cell not in gaps}
    if any(_recurs(cell, column, below, like) for column, cell in words.items()):
        return layout
    misplaced = [column for column in words if _holds_quantities(column, below)]
    rest_are_units = all(_UNIT.fullmatch(words[c]) for c in words if c not in misplaced)
    if len(misplaced) < (1 if rest_are_units else 2):
        return layout
    warn(f"{source}, line {row.line}: the row is taken for units, and left out.")
    return replace(layout, first_line=row.last_line + 1, sample=below)


def without_footer(
    source: str, data: bytes, layout: Layout, like: Training | None
) -> tuple[bytes, Layout]:
    """Cut totals and notes off the end."""
    start, end, cut = layout.start(data), len(data), len(data)
    found: list[tuple[int, str, str]] = []
    while len(found) < _MOST_FOOTER_LINES and len(data) - end < 2**20:
        begin = data.rfind(b"\n", 0, max(end - 1, 0)) + 1
        if begin <= start or data.count(b'"', begin, end) % 2:  # the first row, or part of one
            break
        rows, end = (
            list(islice(filled_records(source, data[begin:end], layout.separator), 1)),
            begin,
        )
        if not rows:
            continue
        above = _other_rows(layout, rows[0])
        what = _footer_kind(rows[0], above, layout.width, like) if above else None
        if what is None:
            break
        layout, cut = replace(layout, sample=above), begin
        found.append((begin, rows[0].filled()[0], what))
    for begin, text, what in reversed(found):
        line = data.count(b"\n", 0, begin) + 1
        warn(f"{source}, line {line}: {quoted(text)} is taken for {what}, and the row is left out.")
    if found:  # empty rows set a footer apart, and are no rows of gaps
        blank = b"\r\n " + layout.separator.encode()
        cut = data.find(b"\n", len(data[:cut].rstrip(blank))) + 1
    return data[:cut], layout


def _footer_kind(
    row: Record, above: list[list[str]], width: int, like: Training | None
) -> str | None:
    first, *others = row.filled()
    column = row.cells.index(first)
    if column >= width or first in MISSING or _is_quantity(first):
        return None
    if _recurs(first, column, above, like):
        return None
    is_misplaced, is_short = _holds_quantities(column, above), len(row.cells) < width
    is_full = len(others) + 1 == width
    if others and all(is_number(cell) or cell == "-" for cell in others):
        is_odd = is_misplaced or not is_full
        if _TOTAL.fullmatch(first.rstrip(":")) or (
            is_odd and (_TOTAL.match(first) or _SUMMARY.match(first))
        ):
            return "a total"
    if width > 1 and not others and (is_misplaced or is_short):
        return "a note"
    return "a note" if _NOTE.match(first) and (is_misplaced or not is_full) else None


def _other_rows(layout: Layout, row: Record) -> list[list[str]]:
    """Return the sample without `row`, which it may hold once."""
    others = list(layout.sample)
    if row.cells[: layout.width] in others:
        others.remove(row.cells[: layout.width])
    return others


def _is_quantity(cell: str) -> bool:
    return is_number(cell) or is_date(cell)


def _holds_quantities(column: int, rows: Sequence[list[str]]) -> bool:
    cells = [row[column] for row in rows if row[column] not in MISSING]
    return 2 * sum(map(_is_quantity, cells)) > len(cells)


def _recurs(cell: str, column: int, rows: Sequence[list[str]], like: Training | None) -> bool:
    """Tell whether a word is a value of its column, here or in the training file."""
    is_known = like is not None and like.knows(cell)
    return is_known or any(row[column] == cell for row in rows)
