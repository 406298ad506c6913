"""Excel and OpenDocument workbooks, through calamine.

A sheet is handed on as delimited text with a line for each row, so that titles, headers, margins
and totals are found by the same rules as in CSV. calamine sets memory aside for the whole
rectangle around a sheet's values, so that rectangle is measured first, in the archive's XML. That
also shows what calamine does not tell: formulas with no value, and OpenDocument's merged cells.
"""

import csv
import datetime
import io
import re
import zipfile
from dataclasses import dataclass, field, replace
from typing import Any

from timedlearn._table import Vocabulary, listed, quoted, spell, warn
from timedlearn.io._bytes import ARCHIVE_ERRORS, ZIP, open_member
from timedlearn.io._data.content import WORKBOOK_PARTS, unpacked_limit
from timedlearn.io._data.csv import csv_sheet
from timedlearn.io._data.sheet import Options, Sheet, check_size, needed, too_large
from timedlearn.io._data.training import Training

_XLS = b"\xd0\xcf\x11\xe0"
_FILLED_CELL = re.compile(rb'c r="([A-Z]{1,3})(\d{1,9})"[^>]*+(?<!/)>')
_BARE_FORMULA = re.compile(rb'(?<! t="str")><f[ >][^<]*+(?:</f>)?(?:<v ?/>|<v></v>)?</c>')
_ODS_TAG = re.compile(rb"<table:(table-row|table-cell|covered-table-cell)\b([^>]*)")

#: A row and a column, from 0.
_Place = tuple[int, int]


@dataclass
class _Survey:
    """What the XML of one sheet shows."""

    n_rows: int = 0
    n_columns: int = 0
    merged: list[tuple[_Place, _Place]] = field(default_factory=list)
    has_bare_formulas: bool = False


def is_workbook(data: bytes) -> bool:
    if data.startswith(ZIP):  # `content.unpack` has found the archive whole
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return not WORKBOOK_PARTS.isdisjoint(archive.namelist())
    return data.startswith(_XLS)


def workbook_sheet(source: str, data: bytes, options: Options, like: Training | None) -> Sheet:
    """Open one sheet of an .xlsx, .xls or .ods file."""
    calamine = needed("python_calamine", "excel", f"{source} is a workbook, which")
    try:
        surveys, is_ods = _surveys(source, data, options.max_bytes)
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        position = _chosen(source, book, options.sheet)
        table = book.get_sheet_by_index(position, load_merged_cells=not is_ods)
        rows = table.to_python(skip_empty_area=False)
        _fill_merged(rows, surveys[position].merged if is_ods else table.merged_cell_ranges)
    except (calamine.CalamineError, IndexError, *ARCHIVE_ERRORS) as error:
        raise ValueError(f"{source} cannot be read as an Excel workbook: {error}") from None
    source += f", sheet {quoted(table.name)}" * (len(book.sheet_names) > 1)
    if not rows:
        raise ValueError(f"{source} is empty.")
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_spelled, row) for row in rows)
    options = replace(options, format="csv", separator=",", quote='"')
    sheet = csv_sheet(source, text.getvalue().encode(), options, like, decimal=".")
    if any(survey.has_bare_formulas for survey in surveys):
        sheet.formulas = _bare_formulas(data, table.name, rows)
    return sheet


def _chosen(source: str, book: Any, wanted: str | int | None) -> int:
    """Find the user's sheet as a column is found, or else the first that holds a table."""

    def is_table(position: int) -> bool:
        sheet = book.get_sheet_by_index(position, load_merged_cells=False)
        return bool(min(sheet.height, sheet.width) > 1)

    names = book.sheet_names
    if wanted is None:
        shown = [n for n, s in enumerate(book.sheets_metadata) if s.visible == s.visible.Visible]
        first, *others = (
            (list(filter(is_table, shown)) if len(shown) > 1 else []) or shown[:1] or [0]
        )
        if others:
            warn(
                f"{source}: the sheet {quoted(names[first])} is read, and not "
                f"{listed([names[n] for n in others])}. To choose, pass `sheet=NAME`."
            )
        return first
    position = int(Vocabulary(names).positions([wanted])[0]) if isinstance(wanted, str) else wanted
    if isinstance(wanted, str) and position < 0:
        position = int(wanted) - 1 if re.fullmatch("[1-9][0-9]{0,4}", wanted) else len(names)
    if position not in range(-len(names), len(names)):
        raise ValueError(f"{source} has no sheet {wanted!r}; it has {listed(names, 20)}.")
    return int(position) % len(names)


def _fill_merged(rows: list[list[Any]], ranges: list[tuple[_Place, _Place]]) -> None:
    """Give each merged cell its range's value. What stands alone in its row is a title."""
    for (top, left), (bottom, right) in ranges:
        if top < len(rows) and left < len(rows[top]) and rows[top].count("") < len(rows[top]) - 1:
            for row in rows[top : bottom + 1]:
                row[left : right + 1] = [rows[top][left]] * len(row[left : right + 1])


def _spelled(cell: Any) -> str:
    if isinstance(cell, str):
        return cell.replace("\r", "").replace("\n", " ").replace("\0", "")
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return spell(cell.total_seconds() if isinstance(cell, datetime.timedelta) else cell)


def _bare_formulas(data: bytes, name: str, rows: list[list[Any]]) -> dict[int, list[int]]:
    """Return, by column, the lines of the formulas that `rows` has as gaps."""
    openpyxl = needed("openpyxl", "excel", "A workbook with formulas")
    found: dict[int, list[int]] = {}
    cells = openpyxl.load_workbook(io.BytesIO(data), read_only=True)[name].iter_rows()
    for line, (formulas, values) in enumerate(zip(cells, rows, strict=False), 1):
        for column, (cell, value) in enumerate(zip(formulas, values, strict=False)):
            if cell.data_type == "f" and value == "":
                found.setdefault(column, []).append(line)
    return found


def _surveys(source: str, data: bytes, max_bytes: int) -> tuple[list[_Survey], bool]:
    """Look over each sheet of a zipped workbook, and check its size. Also tell if it is ODS."""
    if not data.startswith(ZIP):
        return [], False
    limit, surveys = unpacked_limit(data, max_bytes), list[_Survey]()
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > limit:
            raise too_large(f"{source}: its unpacked size", limit)
        is_ods = "content.xml" in archive.namelist()
        for member in archive.infolist():
            if re.search(r"worksheets/[^/]*\.xml$|^content\.xml$", member.filename):
                with open_member(archive, member) as stream:
                    xml = stream.read()
                tables = xml.split(b"<table:table ")[1:]
                surveys += map(_ods_survey, tables) if is_ods else [_xlsx_survey(xml)]
    for each in surveys:
        what = f"{source}, up to a sheet's farthest value"
        check_size(what, each.n_rows, each.n_columns, max_bytes)
    return surveys, is_ods


def _xlsx_survey(xml: bytes) -> _Survey:
    letters, last_row = set(), b"0"
    for cell in _FILLED_CELL.finditer(xml):
        letters.add(cell[1])
        last_row = cell[2]
    widest = max(letters, key=lambda name: (len(name), name), default=b"")
    width = sum((code - 64) * 26**n for n, code in enumerate(reversed(widest)))
    return _Survey(int(last_row), width, [], b"<f" in xml and bool(_BARE_FORMULA.search(xml)))


def _ods_survey(xml: bytes) -> _Survey:
    def times(what: bytes) -> int:
        found = b"number-" in tag[2] and re.search(rb'number-%s="(\d{1,18})"' % what, tag[2])
        return int(found[1]) if found else 1

    survey, rows, columns = _Survey(), 0, 0
    for tag in _ODS_TAG.finditer(xml):
        if tag[1] == b"table-row":
            rows, columns = rows + times(b"rows-repeated"), 0
            continue
        columns += times(b"columns-repeated")
        if b"office:value-type" in tag[2]:
            survey.n_rows, survey.n_columns = rows, max(columns, survey.n_columns)
        if b"-spanned" in tag[2]:
            last = rows + times(b"rows-spanned") - 2, columns + times(b"columns-spanned") - 2
            survey.merged.append(((rows - 1, columns - 1), last))
    return survey
