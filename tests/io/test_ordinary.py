"""Habits of ordinary files: each is read as its maker meant, or the message names the cure."""

import numpy as np
import pandas as pd
import pytest

from timedlearn import read_dataset
from timedlearn.io import DataWarning, read_table, write_dataset

pytestmark = pytest.mark.filterwarnings("error::timedlearn.io.DataWarning")

LEAVES = "size,veins,kind\n1.5,3,oak\n2.5,40,elm\n3.5,5,oak\n4.5,52,elm\n"
NUMBERS, KINDS = [[1.5, 3], [2.5, 40], [3.5, 5], [4.5, 52]], ["oak", "elm", "oak", "elm"]
WEKA = "@attribute size real\n@attribute edge {{{}}}\n@attribute kind {{oak, elm}}\n@data\n"


def lists(path, **options):
    X, y = read_dataset(path, **options)
    return np.asarray(X, dtype=object).tolist(), y.tolist()


def column(file, cells, **options):
    """Read cells as the first column of a table."""
    rows = "".join(f"{cell}\t{n % 2}\n" for n, cell in enumerate(cells))
    return read_table(file(f"x\tlabel\n{rows}"), **options).X["x"]


def labels(file, words, **options):
    return lists(file("x,label\n" + "".join(f"0.5,{word}\n" for word in words)), **options)[1]


def test_keels_target_is_what_inputs_leaves_out(file):
    text = "@attribute kind {oak, elm}\n@attribute a real\n@attribute b {0, 1}\n"
    text += "@inputs %s\n@data\nelm, 1.5, 0\n"
    assert lists(file(text % "a, b")) == ([[1.5, "0"]], ["elm"])
    with pytest.raises(ValueError, match=r"2 outputs.*target="):
        read_dataset(file(text % "a"))
    assert lists(file(text % "a"), target="b")[1] == [0]


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("seen", [f"by the gate {n}" for n in range(8)], "8 different values in 8 rows"),
        ("seen", ["torn", "", "", "", "torn", "", "", ""], "6 of its 8 cells are empty"),
        ("Notes", ["fine"] * 8, "name suggests remarks"),
        ("seen", ["2024-01-02", "2024-01-03"] * 4, "holds dates"),
    ],
)
def test_a_last_column_that_is_no_class_is_not_guessed(name, cells, reason, file):
    rows = "".join(f"{n}.5,{KINDS[n % 2]},{cell}\n" for n, cell in enumerate(cells))
    path = file(f"size,kind,{name}\n{rows}")
    with pytest.raises(ValueError, match=f"{reason}.*target=.*Likely ones: 'kind'\\."):
        read_dataset(path)
    assert lists(path, target="kind")[1] == KINDS * 2
    assert read_dataset(path, target=name, unlabelled="keep")[1][0] == cells[0]


@pytest.mark.parametrize(
    ("values", "rows"),
    [
        ("'a b', c", "1,'a b',oak,\n2,c,elm,\n"),
        ("'a b' c", "1\t'a b'\toak\n2 c  elm%seen twice\n"),
        ('"a b" "c"', '1 "a b", oak % remark\n2, c, elm\n'),
        ("a b, c", "1, a b, oak\n2, c, elm\n"),
        ("'a b', c", "{0 1}\n{0 2, 1 'c', 2 elm}\n"),
    ],
)
def test_arff_rows_are_split_as_weka_and_keel_split_them(values, rows, file):
    assert lists(file(WEKA.format(values) + rows)) == ([[1, "a b"], [2, "c"]], KINDS[:2])


def test_arff_gaps_apostrophes_and_dates(file):
    X, _ = read_dataset(file(WEKA.format("'?', o'clock") + "1,'?',oak\n2,?,elm\n3,o'clock,elm\n"))
    assert X["edge"].cat.codes.tolist() == [0, -1, 1]
    dated = WEKA.format("a").replace("real", 'date "MM/dd/yyyy"') + "01/02/2024,a,oak\n"
    assert read_dataset(file(dated))[0]["size"][0] == pd.Timestamp("2024-01-02")


def test_single_quotes_are_quotes_but_apostrophes_stay(file, tmp_path):
    path = file(
        "'size','place','kind'\r\n1,'hill, top','oak'\r\n2,'St John's','elm'\r\n3,O'Neil,'oak'\r\n"
    )
    assert lists(path) == ([[1, "hill, top"], [2, "St John's"], [3, "O'Neil"]], KINDS[:3])
    words = ["'tis", "'twas", "dogs'", "'tis"]
    assert labels(file, words) == words
    assert labels(file, ["'a'", "'b'"], quote='"') == ["'a'", "'b'"]
    write_dataset(tmp_path / "a.csv", [[1], [2]], ["'a'", "'b'"])
    assert lists(tmp_path / "a.csv")[1] == ["'a'", "'b'"]


def test_a_bare_na_is_a_gap_only_among_quoted_text(file):
    path = file('"size","region","kind"\n1,"NA","oak"\n2,NA,"elm"\nNA,"EU","oak"\n4,"EU",NA\n')
    with pytest.warns(DataWarning, match="left out: line 5"):
        X, y = read_dataset(path)
    assert (X["region"].cat.codes.tolist(), y.tolist()) == ([1, -1, 0], KINDS[:3])
    assert lists(path, quote='"')[1] == [*KINDS[:3], "NA"]
    assert labels(file, ["NA", '"EU, west"', "NA"]) == ["NA", "EU, west", "NA"]


@pytest.mark.parametrize(
    ("counts", "classes"),
    [
        ({"bat": 2, "bAt": 2, "bit": 2, "bIt": 2}, 4),
        ({"march": 9, "March": 9, "walk": 9}, 3),
        ({"yes": 20, "yEs": 2, "no": 9}, 2),
        ({"yes": 9, "YES": 8, "no": 9, "No": 7}, 2),
    ],
)
def test_case_is_merged_if_it_is_a_slip_or_a_habit(counts, classes, file):
    words = np.repeat(list(counts), list(counts.values()))
    with pytest.warns(DataWarning, match="ignore_case="):
        assert len(set(labels(file, words))) == classes
    assert len(set(labels(file, words, ignore_case=True))) == 2


def test_rows_with_no_label(file):
    path = file(LEAVES.replace("3.5,", "9,9,\n\n8,8,?\n3.5,"))
    with pytest.warns(DataWarning, match="left out: line 4, line 6"):
        assert lists(path) == (NUMBERS, KINDS)
    assert lists(path, unlabelled="keep")[1] == ["oak", "elm", None, None, "oak", "elm"]
    assert len(read_table(path, like=file(LEAVES), labels=False).X) == 6
    with pytest.raises(ValueError, match=r"line 4.*label is missing"):
        read_dataset(path, unlabelled="error")
    with pytest.warns(DataWarning), pytest.raises(ValueError, match="line 8, column 2"):
        read_dataset(file(path.read_text().replace("52", "inf")))


@pytest.mark.parametrize("units", ["cm,count,", "(cm),-,-", "cm,,oak/elm", "cm,n"])
@pytest.mark.parametrize(
    "footer",
    ["Total,100,", "\nGrand total:,100,\nAverage,25,\n,,", "Source: our own, 2024", "(4 rows)"],
)
def test_units_totals_and_notes_are_left_out_by_name(units, footer, file):
    path = file(LEAVES.replace("kind\n", f"kind\n{units}\n") + footer)
    with pytest.warns(DataWarning) as caught:
        assert lists(path) == (NUMBERS, KINDS)
        assert len(read_table(path, like=file(LEAVES), labels=False).X) == 4
    assert "line 2: the row is taken for units" in str(caught[0].message)
    assert footer.strip().split(",")[0] in str(caught[1].message)


def test_rows_of_data_are_not_taken_for_margins(file):
    assert lists(file("grade,size,label\ngood,1,0\npoor,2,1\naverage,3,1\n"))[1] == [0, 1, 1]
    assert lists(file("loss,size,label\ntotal,1,0\npart,2,1\ntotal,3,1\n"))[1] == [0, 1, 1]
    with pytest.warns(DataWarning, match="is not a number"):
        assert lists(file(LEAVES.replace("1.5,3", "small,few")))[1] == KINDS
    with pytest.raises(ValueError, match="line 6, column"):
        read_dataset(file(LEAVES + "5.5,7"))


@pytest.mark.parametrize("keep", [(), "x"], ids=["by shape", "word by word"])
@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["$1,250.00", "($75.00)", "$ (3.50)", "-$2", "$-", ""], [1250, -75, -3.5, -2, 0, np.nan]),
        (["1.250,5 €", "75,25- €", "(3 €)", "0"], [1250.5, -75.25, -3, 0]),
        (["12.5 kg", "0.075kg", "NA"], [12.5, 0.075, np.nan]),
        (["₹1,23,456.5", "₹7"], [123456.5, 7]),
        (["(12.5%)", "1e1%"], [-0.125, 0.1]),
    ],
)
def test_amounts(cells, values, keep, file):
    with pytest.warns(DataWarning, match="with the sign"):
        np.testing.assert_array_equal(column(file, cells, keep=keep), values)


def test_random_amounts_come_back_exactly(file):
    rng = np.random.default_rng(0)
    for digits in (9, 18):  # the longer ones, which start below the sample, cannot go by shape
        values = rng.normal(size=900) * 10.0 ** np.sort(rng.integers(-2, digits - 4, 900))
        plain = [f"{value:.{rng.integers(1, 5)}f}" for value in values]
        cells = [f"${float(text):,}" if text[0] != "-" else f"(${text[1:]})" for text in plain]
        with pytest.warns(DataWarning, match="with the sign"):
            assert column(file, cells).tolist() == list(map(float, plain))
    with pytest.warns(DataWarning), pytest.raises(ValueError, match=r"line 902.*'€20.25'.*unit"):
        column(file, [*cells[:300] * 3, "€20.25", "€10.75"])


def test_further_words_may_mean_a_gap(file):
    cells = [*map(str, range(30)), "none", "a few", "-999.0"]
    with pytest.warns(DataWarning, match=r"`missing=\['none', 'a few'\]`.*nominal="):
        column(file, cells)
    assert column(file, cells, missing=["none", "a few", -999]).isna().sum() == 3
    assert column(file, ["red", "unknown"], missing="unknown").isna().tolist() == [False, True]


def test_ticket_numbers_and_pack_sizes_are_categories(file):
    for cells in ([*range(100, 200), *(f"PC {n}" for n in range(30))], ["500 g", "1 kg"]):
        with pytest.warns(DataWarning, match="read as categories"):
            assert column(file, cells).tolist() == list(map(str, cells))


def test_dates_are_dates_and_their_order_is_never_guessed(file):
    february, doubtful = pd.Timestamp("2024-02-01"), ["01/02/2024", "", "03/04/2024"]
    with pytest.raises(ValueError, match=r"line 2.*'01/02/2024' is ambiguous.*day_first=True"):
        column(file, doubtful)
    assert column(file, doubtful, day_first=True)[0] == february
    assert column(file, doubtful, day_first=False)[0] == pd.Timestamp("2024-01-02")
    assert column(file, doubtful, nominal="x")[0] == "01/02/2024"
    training = file("x,until,label\n01/02/2024,28/02/2024,0\n")
    assert read_table(training).X["x"][0] == february
    assert (
        read_table(file("x,until\n01/02/2024,\n"), like=training, labels=False).X["x"][0]
        == february
    )
    with pytest.raises(ValueError, match=r"line 4.*'2/28/2024' is not a date with the day first"):
        column(file, ["13/2/2024", "14/2/2024", "2/28/2024"])
    with pytest.warns(DataWarning, match=r"'never' is not a date.*missing="):
        column(file, ["2024-01-02", "2024-01-03", "never"])
    numbers = file("x,until\n45323,20240201\n")
    assert read_table(numbers, like=training, labels=False).X.iloc[0].tolist() == [february] * 2
    assert column(file, ["20-45-11", "40-47-84"]).tolist() == ["20-45-11", "40-47-84"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("word", ["É", "ÅÄÖ", "€5 ±½", "café"])
def test_text_that_is_unlike_prose_keeps_its_encoding(word, encoding, file):
    assert lists(file("a,label\n" + f"0.25,{word}\n" * 50, encoding))[1][0] == word


def test_a_file_may_have_no_labels(file):
    assert list(read_table(file(LEAVES), labels=False).X) == ["size", "veins", "kind"]
    assert list(read_table(file(LEAVES), labels=False, target="kind").X) == ["size", "veins"]


@pytest.mark.parametrize("separator", ",;|\t")
@pytest.mark.parametrize("header", [True, False])
def test_spaces_after_numbers_do_not_outdo_the_separator(separator, header, file):
    rows = ["home,label"] * header + [f"{n % 3} to 9,{'ab'[n % 2]}" for n in range(40)]
    assert lists(file("\n".join(rows).replace(",", separator)))[1] == ["a", "b"] * 20


def test_later_rows_are_told_from_margins_by_the_training_file(file):
    training = read_table(file("a,b,label\n1,2,x\nlost,3,y\n"), missing="lost")
    later = file("a,b\nlost,lost\n1,2\n3,4\nlost,\n")
    assert len(read_table(later, like=training, labels=False).X) == 4
    single = read_table(file("a\n1,5\n2,25\n"), like=file("a,label\n1,x\n2,y\n"), labels=False)
    assert single.X["a"].tolist() == [1.5, 2.25]
