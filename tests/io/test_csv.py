"""Tables as people save them: the clean table's result, or a message that names the cause."""

import bz2
import csv
import gzip
import io
import lzma
import unicodedata
import zipfile

import numpy as np
import pandas as pd
import pytest

from timedlearn import read_dataset
from timedlearn.io import DataWarning

pytestmark = pytest.mark.filterwarnings("error::timedlearn.io.DataWarning")

CLEAN = """\
length,weight,colour,species
5.1,1200,red,café
-4.9,,green,café
7.0,2400,red,thé
6.4,13550,,thé
6.3,980,green,maté
"""
LABELS = ["café", "café", "thé", "thé", "maté"]
NUMBERS = [[5.1, 1200], [-4.9, np.nan], [7, 2400], [6.4, 13550], [6.3, 980]]
HEADER, BODY = CLEAN.split("\n", 1)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def zipped(content):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("table.csv", content)
        archive.writestr("__MACOSX/._table.csv", "")
    return out.getvalue()


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "decimal commas in quotes": CLEAN.replace("5.1", '"5,1"').replace("-4.9", '"-4,9"')
    .replace("7.0", "7").replace("6.4", '"6,4"').replace("6.3", '"6,3"'),
    "grouped by spaces": EUROPEAN.replace("13550", "13\u00a0550"),
    "grouped with a fraction": CLEAN.replace("13550", '"13,550.0"'),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "exponents": CLEAN.replace("1200", "1.2E+03"),
    "marks for missing": CLEAN.replace("-4.9,", "-4.9,NA").replace("0,,thé", "0,?,thé"),
    "BOM": "\ufeff" + CLEAN,
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-32": CLEAN.encode("utf-32"),
    "Windows-1252": EUROPEAN.encode("cp1252"),
    "decomposed accents": CLEAN.replace("é", unicodedata.normalize("NFD", "é"), 1),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "Ctrl-Z": CLEAN + "\x1a",
    "blank rows": "\n" + CLEAN.replace("thé\n", "thé\n\n  \n,,,\n,\n"),
    "title": "Leaves, measured in 2024\n\n" + EUROPEAN,
    "title that fills a row": "Leaves, by the river, in May, 2024\n" + CLEAN,
    "year for a title": "2024\n" + CLEAN,
    "padded titles": "Leaves,,,\nExported,2024-01-01,,\n,,,\n" + CLEAN,
    "comments": "# measured in 2024\n# by the river\n" + CLEAN,
    "commented header": "# " + CLEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "stray spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "quotes": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "empty margin": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "header in capitals": HEADER.upper() + "\n" + BODY,
    "no header": BODY,
    "no header, decimal commas": EUROPEAN.split("\n", 1)[1],
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode("utf-16")),
    "zip": zipped(CLEAN),
}  # fmt: skip

SAME_WITH_WARNING = {
    "letter case": (CLEAN.replace("red,thé", "RED,thé"), "case"),
    "full stop": (CLEAN.replace("green,café", "green,café."), "café"),
    "title with no header": ("Leaves\n" + BODY, "title"),
    "row names": (
        "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
        "row names",
    ),
    "grouped by points": (EUROPEAN.replace("13550", "13.550"), "thousands"),
    "currency": (
        CLEAN.replace(",1200", ",$1200")
        .replace(",2400", ",$2400")
        .replace(",13550", ",$13550")
        .replace(",980", ",$980"),
        r"sign \$",
    ),
}


def assert_clean(X, y):
    np.testing.assert_array_equal(X.iloc[:, :2], NUMBERS)
    assert X.shape == (5, 3)
    assert X.iloc[:, 2].cat.codes.tolist() in ([1, 0, 1, -1, 0], [0, 1, 0, -1, 1])
    assert y.tolist() == LABELS


@pytest.mark.parametrize("form", SAME)
def test_forms_give_the_clean_table(form, file):
    assert_clean(*read_dataset(file(SAME[form])))


@pytest.mark.parametrize("form", SAME_WITH_WARNING)
def test_forms_that_are_interpreted_say_so(form, file):
    content, message = SAME_WITH_WARNING[form]
    with pytest.warns(DataWarning, match=message):
        assert_clean(*read_dataset(file(content)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\n\n" + CLEAN.replace("\n7.0", "\n\n,,,\ninf"), r"line 8, column 1 \('length'\)"),
        (CLEAN.replace("red,café", '"a\nb",café').replace("7.0", "inf"), "line 5, column 1"),
        (CLEAN.encode("utf-16-be").replace(b"\xe9", b"e"), "line 1.*UTF-16.*encoding="),
        (CLEAN.replace("é", "ç").encode("mac-roman"), "encoding="),
        (CLEAN.replace("1200,", "1,200,").replace("2400,", ""), "line 2, column 5"),
        (CLEAN.replace("7.0", "inf"), "line 4, column 1.*finite"),
        (CLEAN.replace("7.0", "1e999"), "line 4, column 1.*finite"),
        (CLEAN.replace("7.0", "7%"), "line 4, column 1.*another unit"),
        (CLEAN.replace("2400,", ""), "line 4, column 4: expected 4 cells in the row, but found 3"),
        (CLEAN.replace("2400,", "2,400,"), "line 4, column 5: expected 4 cells"),
        (CLEAN.replace("1200,", "1,200,"), "line 2, column 5: expected 4 cells"),
        ("a,b\n1,\n2,?\n", "line 2, column 2.*label is missing"),
        (CLEAN.replace("red,thé", 'red,"thé'), "line 4: a quotation mark is not closed"),
        (CLEAN.replace("thé", '"thé'), "line 4: a quotation mark is not closed"),
        (CLEAN + CLEAN, "line 7, column 4.*repeats the header"),
        (CLEAN.replace("weight,", ""), "line 1: the header has 3 names"),
        ("a;b\n1,234;x\n5,678;y\n", "line 2, column 1.*ambiguous.*decimal"),
        ("a;b\n1.234;x\n5.678;y\n", "line 2, column 1.*ambiguous"),
        ("5.1,abc,3.0,a\n4.9,3.0,1.5,a\n4.7,3.2,1.1,b\n", "line 1, column 2.*header=True"),
        ("0,1,2,3,4\n5,3,2,3,0\n5,3,4,3,1\n", "header=False"),
        ("a,b\n1,0.5\n2,1.5\n", "line 2, column 2.*numeric target"),
        ("a,b\n" + "".join(f"1,{n * n}\n" for n in range(30)), "few of them repeat"),
        (CLEAN.encode() + b"7,1,red,\x81\x8d\xd8\xd8\xd8\n", "not Unicode.*encoding"),
        (CLEAN.replace("red,thé", "red\0,thé"), "line 4.*NUL"),
        (HEADER, "holds no rows"),
        ("", "is empty"),
        ("a\n1\n2\n", "no column of features"),
        (bytes(range(256)), "binary file|LibOPF header"),
        (gzip.compress(CLEAN.encode())[:-9], "truncated or damaged"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(40), "Excel"),
    ],
    ids=range(30),
)
def test_faults_are_placed(content, message, file):
    path = file(content)
    with pytest.raises(ValueError, match=message) as error:
        read_dataset(path)
    assert str(path) in str(error.value)


def test_options_settle_what_is_ambiguous(file):
    path = file("a;b\n1,234;x\n5,678;y\n")
    assert read_dataset(path, decimal=",")[0].tolist() == [[1.234], [5.678]]
    assert read_dataset(path, decimal=".")[0].tolist() == [[1234], [5678]]
    path = file("0,1,2,3,4\n5,3,2,3,0\n5,3,4,3,1\n")
    assert read_dataset(path, header=True)[1].tolist() == [0, 1]
    assert read_dataset(path, header=False)[1].tolist() == [4, 0, 1]
    assert read_dataset(file("a,b\n1,Łódź\n", "cp1250"), encoding="cp1250")[1].tolist() == ["Łódź"]
    assert read_dataset(file("a:b\n1:x\n"), separator=":", format="csv")[0].tolist() == [[1]]
    labels = read_dataset(file("a,b\n1,0.5\n2,1.5\n"), force_classes=True)[1]
    assert labels.tolist() == ["0.5", "1.5"]


def test_columns_are_chosen_by_name_or_position(file):
    path = file("id,Kind,a,b\n1,x,0.5,3\n2,y,1.5,4\n")
    for target in ("Kind", " kind", 1, -3, "2"):
        X, y = read_dataset(path, target=target, ignore="id", as_frame=True)
        assert (list(X), y.tolist()) == (["a", "b"], ["x", "y"])
    X, _ = read_dataset(path, target="kind", nominal=["b"])
    assert X["b"].cat.categories.tolist() == ["3", "4"]
    with pytest.raises(ValueError, match=r"no column 'knid'.*'Kind'"):
        read_dataset(path, target="knid")
    assert read_dataset(file("label,a,b\n7,1,2\n8,3,4\n"))[1].tolist() == [7, 8]


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        ("1 +2 3.0 -4", [1, 2, 3, -4]),
        ("007 7 08", ["007", "7", "08"]),
        ("NA EU None", ["NA", "EU", "None"]),
        ("TRUE FALSE", ["TRUE", "FALSE"]),
        ("9007199254740993 9007199254740992", [2**53 + 1, 2**53]),
        ("99999999999999999999 1", ["99999999999999999999", "1"]),
    ],
)
def test_labels_keep_their_identity(cells, labels, file):
    y = read_dataset(file("a,b\n" + "".join(f"1,{cell}\n" for cell in cells.split())))[1]
    assert y.tolist() == labels


def test_changes_of_type_are_announced(file):
    doors = "doors,y\n" + "2,a\n3,a\n4,b\n5more,b\n" * 3
    with pytest.warns(DataWarning, match="mixes numbers with text"):
        assert read_dataset(file(doors))[0]["doors"].tolist()[:4] == ["2", "3", "4", "5more"]
    with pytest.warns(DataWarning, match="because of 'l'"):
        read_dataset(file("a,y\n1,1\n1,2\n1,l\n"))
    with pytest.warns(DataWarning, match="too many digits"):
        read_dataset(file("a,y\n9007199254740993,x\n"))
    with pytest.warns(DataWarning, match="as fractions"):
        assert read_dataset(file("a,y\n25%,x\n50 %,x\n"))[0].tolist() == [[0.25], [0.5]]


def test_case_counts_in_short_codes(file):
    path = file("a,genotype\n1,AA\n2,Aa\n3,AA\n")
    with pytest.warns(DataWarning, match="kept apart"):
        assert read_dataset(path)[1].tolist() == ["AA", "Aa", "AA"]
    assert read_dataset(path, ignore_case=True)[1].tolist() == ["AA"] * 3
    assert read_dataset(file("a,b\n1,Yes\n2,yes\n"), ignore_case=False)[1].tolist() == [
        "Yes",
        "yes",
    ]


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("sky,wind,play\nsunny,weak,no\nrain,weak,yes\nsunny,strong,yes\n", 3),
        ("sunny,weak,no\nrain,weak,yes\nsunny,strong,no\n", 3),
        ("0,1,2,3\n5.1,3.5,1.4,0\n4.9,3.0,1.4,1\n", 2),
        ("400.5,401,401.5,class\n0.1,0.2,0.3,a\n0.3,0.2,0.1,b\n", 2),
        ("ant,1,0,4\nbee,0,1,4\ncat,1,1,2\n", 3),
        ("1 2 3\n4 5 6\n", 2),
        ("1.5,2.5,a\n", 1),
    ],
)
def test_header_is_told_from_data(content, rows, file):
    assert len(read_dataset(file(content))[1]) == rows


def test_many_balanced_classes_are_not_a_quantity(file):
    rng = np.random.default_rng(0)
    for weights in (np.ones(100), 1 / np.arange(1, 101), rng.lognormal(size=100)):
        y = rng.choice(100, 3000, p=weights / weights.sum())
        path = file("a,y\n" + "".join(f"0.5,{label}\n" for label in y))
        np.testing.assert_array_equal(read_dataset(path)[1], y)


def test_like_gives_the_training_files_columns(file):
    training = file("size,doors,kind\n1.5,2,a\n2.5,more,b\n")
    with pytest.warns(DataWarning):
        X, y = read_dataset(file("3.5,2,b\n"), like=training, nominal="doors")
    assert (X.iloc[0].tolist(), y.tolist()) == ([3.5, "2"], ["b"])
    X, y = read_dataset(file("KIND,note,Doors,size\nb,x,2,3.5\n"), like=training, nominal="doors")
    assert (list(X), X.iloc[0].tolist(), y.tolist()) == (["size", "doors"], [3.5, "2"], ["b"])


def test_limits(file):
    with pytest.raises(ValueError, match="its size is over the limit of 50 bytes"):
        read_dataset(file(CLEAN), max_bytes=50)
    with pytest.raises(ValueError, match="unpacked size is over"):
        read_dataset(file(gzip.compress(b"1,2\n" * 5000)), max_bytes=10_000)
    with pytest.raises(ValueError, match="5,000 rows by 2 columns"):
        read_dataset(file(b"1,2\n" * 5000), max_bytes=30_000)
    with pytest.raises(ValueError, match="unpacked size is over the limit of 134,217,728"):
        read_dataset(file(bz2.compress(bytes(2**22)) * 2000))


def test_the_array_is_the_callers_to_change(file):
    X, _ = read_dataset(file("a,b,y\n1,2,x\n3,4,y\n"))
    X[0, 0] = 7
    assert X.dtype == np.float64
    assert X.flags.c_contiguous


@pytest.mark.parametrize("seed", range(60))
def test_random_tables_come_back_exactly(seed, file):
    """The oracle is the table itself, written by the csv module in a random dialect."""
    rng = np.random.default_rng(seed)
    rows, width = rng.integers(4, 40), rng.integers(1, 5)
    numbers = rng.normal(size=(rows, width)) * 10.0 ** rng.integers(-8, 9, width)
    numbers[1:][rng.random((rows - 1, width)) < 0.1] = np.nan
    words = ["plain", "a,b", "semi;colon", 'say "hi"', "two\nlines", "tab\there", "né", "NA", "x y"]
    colours, labels = rng.choice(words, rows), rng.choice(words, rows)
    separator = str(rng.choice(list(",;\t|")))
    decimal = "," if separator != "," and rng.random() < 0.5 else "."
    out = io.StringIO()
    writer = csv.writer(
        out,
        delimiter=separator,
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]).item(),
        lineterminator=str(rng.choice(["\n", "\r\n"])),
    )
    names = [f"x{n}" for n in range(width)]
    writer.writerow(["colour", *names, "kind"])
    for colour, row, label in zip(colours, numbers.tolist(), labels, strict=True):
        cells = [repr(value).replace(".", decimal).replace("nan", "") for value in row]
        writer.writerow([colour, *cells, label])
        if rng.random() < 0.1:
            writer.writerow([""] * rng.integers(width + 3))

    encoding = rng.choice(["utf-8", "utf-16", "cp1252"]).item()
    X, y = read_dataset(file(out.getvalue(), encoding), target="kind")
    np.testing.assert_array_equal(X[names], numbers)
    assert X["colour"].tolist() == colours.tolist()
    assert isinstance(X["colour"].dtype, pd.CategoricalDtype)
    assert y.tolist() == labels.tolist()


@pytest.mark.filterwarnings("error")
def test_faults_at_the_seams_of_pandas_batches(file):
    """With 1,025 columns, pandas parses 512 rows at a time."""
    rows = ["1," * 1024 + "k"] * 520
    with pytest.raises(ValueError, match="line 513, column 1026"):
        read_dataset(file("\n".join([*rows[:512], rows[0] + ",9", *rows[513:]])))
    X, _ = read_dataset(file("\n".join([*rows, "?" + rows[0][1:]])))
    assert np.argwhere(X != 1).tolist() == [[520, 0]]


def test_the_decimal_mark_may_show_only_far_down(file):
    X, _ = read_dataset(file("a;b;y\n" + "1;2;k\n" * 500 + "1,234;0,5;k\n"))
    assert X[-1].tolist() == [1.234, 0.5]


def test_a_gap_in_the_last_column_is_not_a_short_row(file):
    np.testing.assert_array_equal(
        read_dataset(file("label,a,b\nx,1,\ny,2,3\n"))[0], [[1, np.nan], [2, 3]]
    )
    with pytest.raises(ValueError, match="line 4, column 3"):
        read_dataset(file("label,a,b\nx,1,\ny,2,3\nz,4\n"))


@pytest.mark.parametrize("ending", ["\n", ",\n", "\r\n"])
def test_a_large_file_is_read_by_its_path_as_it_is_from_memory(ending, file):
    rows = [f"{n}.5,{n % 7 or ''},k{n % 3 or ''}" for n in range(90_000)]
    rows[390] = "0.5,1,"
    content = "\ufeff" + "".join(row + ending for row in ["Title", "a,b,y", *rows]) + "\n"
    with pytest.warns(DataWarning, match="left out: line 393"):
        packed = read_dataset(file(gzip.compress(content.encode(), 1)))
    with pytest.warns(DataWarning, match="left out: line 393"):
        plain = read_dataset(file(content))
    np.testing.assert_equal(plain, packed)
    assert plain[0][-1, 0] == 89_999.5


def test_a_fault_below_the_sample_is_found(file):
    lines = ["a,b,y", *(f"{n},0.5,k" for n in range(1000))]
    for fault, message in (
        ("1,inf,k", "line 901, column 2.*finite"),
        ("1,k", "line 901, column 3"),
        ("1,2,k,3", "line 901, column 4"),
    ):
        with pytest.raises(ValueError, match=message):
            read_dataset(file("\n".join([*lines[:900], fault, *lines[900:]])))
    X, _ = read_dataset(file("\n".join([*lines[:900], "?,1 000.5,k"])))
    np.testing.assert_array_equal(X[-2:], [[898, 0.5], [np.nan, 1000.5]])


NUMBERED = "".join(f"{n}.5,{2 * n}.25,{n % 2}\n" for n in range(6))


@pytest.mark.parametrize("title", ["", "Leaves, 2024\n"])
@pytest.mark.parametrize("names", ["a,,kind", "a,b,"])
def test_an_announced_header_may_lack_a_name(file, names, title):
    X, _ = read_dataset(file(f"{title}{names}\n{NUMBERED}"), header=True, as_frame=True)
    assert (len(X), X.columns[0]) == (6, "a")


def test_an_announced_header_that_is_too_short_is_an_error(file):
    with pytest.raises(ValueError, match="line 1: the header has 2 names"):
        read_dataset(file(f"a,kind\n{NUMBERED}"), header=True)


def test_a_first_row_of_text_with_a_gap_is_no_title(file):
    _, y = read_dataset(file("Rome,,oak\nOslo,blue,elm\nBern,green,oak\nPisa,green,oak\n"))
    assert y.tolist() == ["oak", "elm", "oak", "oak"]


@pytest.mark.parametrize("names", ["4000,3998,3996", "400.5,410.5,420.5", "2019,2020,2021"])
def test_numbers_far_from_their_columns_are_names(file, names):
    rows = "".join(f"0.{n},0.{9 - n},0.5,{'abcd'[n % 4] * 3}\n" for n in range(8))
    X, _ = read_dataset(file(f"{names},species\n{rows}"), as_frame=True)
    assert (list(X.columns), len(X)) == (names.split(","), 8)


def test_a_mark_of_a_gap_among_text_labels_does_not_pass_unseen(file):
    with pytest.warns(DataWarning, match="no label are left out: line 6"):
        read_dataset(file(CLEAN.replace("maté", "#N/A")))
    with pytest.warns(DataWarning, match="'nan' is read as a class"):
        assert read_dataset(file(CLEAN.replace("maté", "nan")))[1][-1] == "nan"
