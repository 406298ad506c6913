"""Excel and OpenDocument workbooks, through pandas and calamine.

A sheet is handed on as delimited text with a line for each row, so that titles, headers, margins
and totals are found by the same rules as in CSV. calamine sets memory aside for the whole
rectangle around a sheet's values, so that rectangle is measured first.
"""

import datetime
import io
import re
import zipfile
from dataclasses import replace
from typing import Any

import pandas as pd

from timedlearn._table import OldSchema as Schema
from timedlearn._table import Vocabulary, listed, quoted, warn
from timedlearn.io._bytes import ARCHIVE_ERRORS, ZIP, open_member
from timedlearn.io._data.content import WORKBOOK_PARTS, unpacked_limit
from timedlearn.io._data.csv import csv_sheet
from timedlearn.io._data.extras import needed
from timedlearn.io._data.sheet import Options, Sheet, check_size, too_large

_XLS = b"\xd0\xcf\x11\xe0"
_FILLED_CELL = re.compile(rb'c r="([A-Z]{1,3})(\d{1,9})"[^>]*+(?<!/)>')
_ODS_VALUE = b"office:value-type"


def is_workbook(data: bytes) -> bool:
    if data.startswith(ZIP):  # `content.unpack` has found the archive whole
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return not WORKBOOK_PARTS.isdisjoint(archive.namelist())
    return data.startswith(_XLS)


def workbook_sheet(source: str, data: bytes, options: Options, like: Schema | None) -> Sheet:
    """Open one sheet of an .xlsx, .xls or .ods file."""
    calamine = needed("python_calamine", "excel", f"{source} is a workbook, which")
    try:
        if data.startswith(ZIP):
            _check_sizes(source, data, options.max_bytes)
        with pd.ExcelFile(io.BytesIO(data), engine="calamine") as book:
            name = _chosen(source, book, options.sheet)
            frame = pd.read_excel(book, name, header=None, dtype=object, na_filter=False)
            source += f", sheet {quoted(name)}" * (len(book.sheet_names) > 1)
    except (calamine.CalamineError, *ARCHIVE_ERRORS) as error:
        raise ValueError(f"{source} cannot be read as an Excel workbook: {error}") from None
    if frame.empty:
        raise ValueError(f"{source} is empty.")
    text = frame.map(_spelled).to_csv(header=False, index=False, lineterminator="\n")
    options = replace(options, format="csv", separator=",", quote='"')
    return csv_sheet(source, text.encode(), options, like, decimal=".")


def _chosen(source: str, book: pd.ExcelFile, wanted: str | int | None) -> str:
    """Find the user's sheet as a column is found, or else the first that holds a table."""
    names = list(map(str, book.sheet_names))
    if wanted is None:
        shown = [s.name for s in book.book.sheets_metadata if s.visible == type(s.visible).Visible]
        tables = [
            name for name in names if name in shown and (len(names) == 1 or _is_table(book, name))
        ]
        if len(tables) > 1:
            warn(
                f"{source}: the sheet {quoted(tables[0])} is read, and not {listed(tables[1:])}. "
                "To choose, pass `sheet=NAME`."
            )
        position = names.index(tables[0]) if tables else 0
    elif isinstance(wanted, str):
        position = int(Vocabulary(names).positions([wanted])[0])
        if position < 0:
            position = int(wanted) - 1 if re.fullmatch("[1-9][0-9]{0,4}", wanted) else len(names)
    else:
        position = wanted
    if position not in range(-len(names), len(names)):
        raise ValueError(f"{source} has no sheet {wanted!r}; it has {listed(names, 20)}.")
    return names[position]


def _is_table(book: pd.ExcelFile, name: str) -> bool:
    sheet = book.book.get_sheet_by_name(name)
    return min(sheet.height, sheet.width) > 1


def _spelled(cell: Any) -> str:
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    if isinstance(cell, datetime.timedelta):
        return str(cell.total_seconds())
    return str(cell).replace("\r", "").replace("\n", " ").replace("\0", "")


def _check_sizes(source: str, data: bytes, max_bytes: int) -> None:
    limit = unpacked_limit(data, max_bytes)
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > limit:
            raise too_large(f"{source}: its unpacked size", limit)
        for member in archive.infolist():
            if re.search(r"worksheets/[^/]*\.xml$|^content\.xml$", member.filename):
                with open_member(archive, member) as stream:
                    xml = stream.read()
                is_ods = member.filename == "content.xml"
                for rows, columns in (
                    map(_ods_extent, xml.split(b"<table:table ")) if is_ods else [_xlsx_extent(xml)]
                ):
                    check_size(
                        f"{source}, up to a sheet's farthest value", rows, columns, max_bytes
                    )


def _xlsx_extent(xml: bytes) -> tuple[int, int]:
    letters, last_row = set(), b"0"
    for cell in _FILLED_CELL.finditer(xml):
        letters.add(cell[1])
        last_row = cell[2]
    widest = max(letters, key=lambda name: (len(name), name), default=b"")
    return int(last_row), sum((code - 64) * 26**n for n, code in enumerate(reversed(widest)))


def _ods_extent(table: bytes) -> tuple[int, int]:
    def count(xml: bytes, tag: bytes, repeat: bytes) -> int:
        filled = xml[: xml.find(b">", xml.rfind(_ODS_VALUE))] if _ODS_VALUE in xml else b""
        repeats = re.findall(rb'number-%s-repeated="(\d{1,18})"' % repeat, filled)
        return filled.count(tag) + sum(int(times) - 1 for times in repeats)

    rows = table.split(b"<table:table-row")
    widest = max(count(row, b"<table:table-cell", b"columns") for row in rows)
    return count(table, b"<table:table-row", b"rows"), widest
