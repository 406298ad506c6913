"""Excel and OpenDocument. parcels.xls holds ROWS, as xlwt wrote them."""

import datetime as dt
import io
import re
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from timedlearn import read_dataset
from timedlearn.io import DataWarning, read_table, write_table

pytestmark = pytest.mark.filterwarnings("error::timedlearn.io.DataWarning")

ROWS = [
    ["Parcels, spring"],
    [],
    ["sent", "weight", "zone", "late"],
    [dt.date(2024, 2, 1), 1.234, "near", "no"],
    [dt.date(2024, 3, 2), None, "far", "yes"],
    [dt.date(2024, 4, 3), 2.5, "near", "no"],
]


def xlsx(cells=(), hidden=(), **sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    del book["Sheet"]
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    for place in cells:
        sheet[place] = 1
    book.save(out)
    return out.getvalue()


def ods(rows, repeats=1, edit=str):
    def cell(value):
        if value is None:
            return "<table:table-cell/>"
        kind = {str: "string", float: "float", dt.date: "date"}[type(value)]
        attribute = "value" if kind == "float" else f"{kind}-value"
        content = f'office:value-type="{kind}" office:{attribute}="{value}"'
        return f"<table:table-cell {content}></table:table-cell>"

    row = '<table:table-row table:number-rows-repeated="{}">{}</table:table-row>'.format
    margin = '<table:table-cell table:number-columns-repeated="16000"/>'
    body = "".join(row(repeats, "".join(map(cell, cells)) + margin) for cells in rows)
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        table = f'<table:table table:name="Parcels">{body}{row(1_048_000, margin)}</table:table>'
        archive.writestr(
            "content.xml", f"<office:document-content>{edit(table)}</office:document-content>"
        )
    return out.getvalue()


@pytest.mark.parametrize(
    "make",
    [
        lambda: xlsx(Parcels=ROWS),
        lambda: xlsx(Parcels=[[None, None, *row] for row in [[], *ROWS]]),
        lambda: xlsx(
            hidden=["Old"], Old=[[1, 2], [3, 4]], Cover=[["Read me"]], Parcels=ROWS, Spare=[]
        ),
        lambda: ods(ROWS),
        Path(__file__).with_name("parcels.xls").read_bytes,
    ],
    ids=["xlsx", "margins", "other sheets", "ods", "xls"],
)
def test_every_kind_gives_the_table(make, file):
    X, y = read_dataset(file(make()))
    assert X["sent"].dt.date.tolist() == [row[0] for row in ROWS[3:]]
    np.testing.assert_array_equal(X["weight"], [1.234, np.nan, 2.5])
    assert (list(X), y.tolist()) == (["sent", "weight", "zone"], ["no", "yes", "no"])


def test_a_sheet_is_chosen_by_name_or_position(file):
    path = file(xlsx(Spring=ROWS, Autumn=ROWS[:5]))
    with pytest.warns(DataWarning, match=r"'Spring' is read, and not 'Autumn'.*sheet="):
        assert len(read_dataset(path)[1]) == 3
    assert [len(read_dataset(path, sheet=each)[1]) for each in ("autumn", 1, "2", 0)] == [
        2,
        2,
        2,
        3,
    ]
    for absent in ("Winter", 2, "0"):
        with pytest.raises(ValueError, match=r"no sheet.*'Spring', 'Autumn'"):
            read_dataset(path, sheet=absent)


def test_a_fault_is_placed_on_its_row(file):
    rows = [*ROWS[:3], [None, 1.5, "two\nlines", "no"], [None, "inf", "far", "yes"], ROWS[5]]
    with pytest.raises(ValueError, match=r"sheet 'B', line 5, column 2.*finite"):
        read_dataset(file(xlsx(A=[], B=rows)))


def test_limits_hold_before_a_sheet_is_unpacked(file):
    for content in (xlsx(["XFD1000000"], Parcels=ROWS), ods(ROWS, repeats=10**9)):
        with pytest.raises(ValueError, match=r"farthest value.*over the limit"):
            read_dataset(file(content))
    with pytest.raises(ValueError, match="unpacked size is over"):
        read_dataset(file(xlsx(Parcels=ROWS)), max_bytes=10_000)


def test_a_missing_extra_is_named(file, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(ImportError, match=r"pip install 'timedlearn\[excel\]'"):
        read_dataset(file(ods(ROWS)))


def test_written_text_is_no_formula(tmp_path):
    path = tmp_path / "out.xlsx"
    write_table(path, pd.DataFrame({"id": ["007", "008"], "=kind": ["=1+1", "#N/A"]}))
    assert {cell.data_type for row in openpyxl.load_workbook(path).active for cell in row} == {"s"}
    assert read_table(path, labels=False, keep="id").kept["id"].tolist() == ["007", "008"]


def test_more_rows_than_a_sheet_holds(tmp_path):
    with pytest.raises(ValueError, match="at most 1,048,576 rows"):
        write_table(tmp_path / "out.xlsx", pd.DataFrame({"label": np.zeros(2**20)}))
    assert not list(tmp_path.iterdir())


def test_merged_cells_of_an_opendocument_sheet(file):
    rows = [["zone", "weight", "late"], ["far", 1.5, "no"], ["BELOW", 2.5, "yes"]]

    def merged(xml):
        xml = xml.replace('value="far"', 'value="far" table:number-rows-spanned="2"')
        return re.sub("<[^>]*BELOW.*?cell>", "<table:covered-table-cell/>", xml)

    assert read_dataset(file(ods(rows, edit=merged)))[0]["zone"].tolist() == ["far", "far"]
