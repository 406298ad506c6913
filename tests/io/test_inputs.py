"""Files whose header or rows are hard to find, and a file beside a frame of its cells."""

import warnings

import numpy as np
import openpyxl
import pandas as pd
import pytest

from timedlearn import read_dataset
from timedlearn.io import DataWarning, TableEncoder, read_table

pytestmark = pytest.mark.filterwarnings("error::timedlearn.io.DataWarning")

ROWS = "1,2.5,3,4.5,oak\n2,3.5,4,5.5,elm\n3,4.5,5,6.5,oak\n"
GROUPED = ["leaf long", "leaf wide", "seed long", "seed wide"]


def later(file, training, content):
    return read_table(file(content), like=file(training), labels=False).X


@pytest.mark.parametrize(
    ("head", "names"),
    [
        ("leaf,,seed,,kind\nlong,wide,long,wide,\n", GROUPED),
        ("Trees\nleaf,leaf,seed,seed,kind\nlong,wide,long,wide,kind\n", GROUPED),
        ("Measured by,Ann,,,\na,b,c,d,kind\n", list("abcd")),
        ("a,b,a,a.1,kind\n", ["a", "b", "a.2", "a.1"]),
    ],
)
def test_names_from_two_rows_and_names_that_come_twice(head, names, file):
    table = read_table(file(head + ROWS))
    assert (list(table.X), table.schema.target, len(table.y)) == (names, "kind", 3)
    pd.testing.assert_frame_equal(later(file, head + ROWS, head + ROWS), table.X)


def test_a_column_with_no_name_is_found_when_the_labels_go(file):
    for head, row in (("kind,size,", "{},{},{}"), ("kind,,size", "{0},{2},{1}")):
        lines = [head, *(row.format("ab"[n % 2], n, "xy"[n % 2]) for n in range(6))]
        bare = "\n".join(line.partition(",")[2] for line in lines[:3])
        training = read_table(file("\n".join(lines)), target="kind")
        X = read_table(file(bare), like=training, labels=False).X
        assert X.to_numpy().tolist() == training.X[:2].to_numpy().tolist()


@pytest.mark.parametrize(
    "texts", [["very good", "so bad", "not bad"], ["good, thanks", "bad; late", "fine"], ["good"]]
)
@pytest.mark.parametrize("title", ["", "Reviews\n"])
def test_a_single_column_of_text_is_not_split(texts, title, file):
    training = "text,label\nit was good,yes\nit was bad,no\nit was good,yes\n"
    content = title + "\n".join(["text", *texts])
    assert later(file, training, content)["text"].tolist() == texts


@pytest.mark.parametrize(
    ("content", "gaps"),
    [
        ("a,b\n,\n1,x\n\nNA,\n2,y\n,\n", [0, 2, 4]),
        ("a;b\r\n1;x\r\n;\r\n2;y\r\n;\r\nTotal;3\r\n", [1]),
        (",\n1,x\n2,y\n", [0]),
    ],
)
def test_a_row_of_only_gaps_is_kept_among_new_rows(content, gaps, file):
    with warnings.catch_warnings(action="ignore"):  # of the total, and of the missing header
        X = later(file, "a,b,label\n1,x,p\n2,y,q\n1,x,p\n", content)
    assert (len(X), np.flatnonzero(X.isna().all(axis=1)).tolist()) == (2 + len(gaps), gaps)


@pytest.mark.parametrize("gap", ["", '""'])
def test_an_empty_line_of_a_single_column_is_a_gap(gap, file):
    X = later(file, "a,label\n1,p\n2,q\n", f"a\n1\n{gap}\n2\n\n")
    np.testing.assert_array_equal(X["a"], [1, np.nan, 2])


def test_a_cell_below_the_sample_is_not_cut_short(file):
    rows = "$1.50,a\n" * 300 + f"${'1' * 30}.5,b\n"
    with pytest.warns(DataWarning):
        table = read_table(file("price,kind\n" + rows))
    assert table.X["price"].iloc[-1] == float("1" * 30)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_a_file_and_a_frame_of_its_cells_give_the_same_numbers(suffix, tmp_path):
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=80), "D")
    cells = pd.DataFrame(
        {
            "plain": [f"{value:.3f}" for value in rng.normal(size=80)],
            "price": [f"${value:,.2f}" for value in rng.uniform(0, 5000, 80)],
            "share": [f"{value:.1f}%" for value in rng.uniform(0, 99, 80)],
            "day": days.strftime("%d/%m/%Y"),
            "hour": [f"{hour:02}:30" for hour in rng.integers(24, size=80)],
            "branch": rng.choice(["007", "012", "100"], 80),
            "town": rng.choice(["York", "Hull", ""], 80),
        }
    )
    path = tmp_path / f"a.{suffix}"
    write = getattr(cells.assign(label="x"), f"to_{suffix}".replace("xlsx", "excel"))
    write(path, index=False)
    with pytest.warns(DataWarning, match="with the sign"):
        table = read_table(path)
    from_file, from_frame = TableEncoder().fit(table.X), TableEncoder().fit(cells)
    expected = from_frame.transform(cells)
    for encoder in (from_file, from_frame):
        np.testing.assert_array_equal(encoder.transform(cells), expected)
        np.testing.assert_array_equal(
            encoder.transform(read_table(path, like=encoder, labels=False).X), expected
        )


def test_merged_cells_hold_their_value(tmp_path):
    index = pd.MultiIndex.from_product([["north", "south"], ["May", "June"]], names=["shop", "in"])
    frame = pd.DataFrame({"sold": [1.5, 2.5, 3.5, 4.5], "kind": list("abab")}, index)
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        frame.to_excel(book, startrow=1)
        book.book.active["A1"] = "Sales"
        book.book.active.merge_cells("A1:D1")
    X, _ = read_dataset(tmp_path / "a.xlsx")
    assert X.to_dict("list") == frame.reset_index().drop(columns="kind").to_dict("list")


def test_columns_of_two_levels_as_pandas_writes_them(tmp_path):
    names = pd.MultiIndex.from_tuples([*map(str.split, GROUPED), ("kind", "")])
    frame = pd.DataFrame([row.split(",") for row in ROWS.split()], columns=names)
    frame.to_excel(tmp_path / "a.xlsx")
    with pytest.warns(DataWarning, match="row names"):
        X, y = read_dataset(tmp_path / "a.xlsx", as_frame=True)
    assert (list(X), y.tolist()) == (GROUPED, ["oak", "elm", "oak"])


def test_a_formula_with_no_stored_value_is_no_gap(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "a.xlsx"
    rows = [[n + 0.5, f"=A{n + 2}*2", "ab"[n % 2]] for n in range(4)]
    for row in [["size", "twice", "kind"], *rows]:
        book.active.append(row)
    book.save(path)
    with pytest.raises(ValueError, match=r"line 2, column 2 \('twice'\).*formula.*ignore="):
        read_dataset(path)
    assert read_dataset(path, ignore="twice")[0].shape == (4, 1)


@pytest.mark.parametrize(
    ("name", "shape", "kind"),
    [
        ("amounts-with-k-and-m", (120, 2), "number"),
        ("count-with-plus", (60, 2), "category"),
        ("padded-codes", (60, 2), "category"),
        ("same-name-twice", (8, 4), "number"),
        ("text-with-a-number", (81, 1), "text"),
        ("time-of-day", (120, 2), "number"),
        ("two-header-rows", (12, 15), "ignored"),
        ("word-among-amounts", (36, 2), "number"),
    ],
)
def test_samples_of_awkward_files(name, shape, kind, shared, recwarn):
    table = read_table(shared / "inputs" / f"{name}.csv")
    assert (table.X.shape, table.schema.kinds[0]) == (shape, kind)
    assert len(recwarn) == (name in ("count-with-plus", "word-among-amounts"))


def test_a_later_file_may_prove_another_decimal_mark(file):
    training = file("a,b,label\n0.5,1.5,x\n1.5,2.5,y\n")
    for keep in ((), "b"):  # a column that is kept is read from its text
        table = read_table(file("a;b\n0,5;1,234\n"), like=training, labels=False, keep=keep)
        assert table.X.to_numpy().tolist() == [[0.5, 1.234]]


def test_a_pile_of_texts_needs_no_training_file(file):
    texts = ["it came late", "good, quick and cheap", "never again", "fine, thanks", "so bad"]
    X = read_table(file("\n".join(["review", *texts])), labels=False).X
    assert X["review"].tolist() == texts
