"""What a column is taken for, and how its cells are then read."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest

from tests.support import shared_folder
from timedlearn import Deadline, read_dataset
from timedlearn._runtime import Cancelled
from timedlearn._table import Cells, Schema, Vocabulary
from timedlearn._table.vocabulary import HashedVocabulary, HiddenVocabulary
from timedlearn.io import DataWarning, TableEncoder

pytestmark = pytest.mark.filterwarnings("error::timedlearn.io.DataWarning")

N, NAN = 3000, np.nan
RNG = np.random.default_rng(0)
SHUFFLED = RNG.permutation(N)


def fitted(cells, name="x", kinds=None):
    table = Cells(pd.DataFrame({name: cells, "other": np.arange(len(cells)) / 7}))
    schema, read = Schema.infer(table, kinds).learn(table)
    return schema, read.values[:, 0]


def later(schema, cells):
    return schema.read(schema.match(pd.DataFrame({"x": cells, "other": 0.5}))).values[:, 0]


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("a", np.arange(N), "ignored"),
        ("a", np.arange(N).astype(str), "ignored"),
        ("a", 1e6 - 250.0 * np.arange(N), "ignored"),
        ("a", RNG.permutation(2 * N)[:N], "ignored"),  # a counter after a random split
        ("customerID", RNG.choice(10**9, N, replace=False), "ignored"),
        ("paid", RNG.choice(10**9, N, replace=False), "number"),
        ("paid", RNG.choice(10**9, N, replace=False).astype(str), "number"),
        ("income", np.sort(RNG.choice(10**9, N, replace=False)), "number"),
        ("student_id", SHUFFLED // 3, "category"),
        ("userId", (SHUFFLED // 30).astype(str), "category"),
        ("valid", SHUFFLED // 30, "number"),
        ("has_id", SHUFFLED % 2, "number"),
        ("a", [f"{n:08x}" for n in SHUFFLED * 977], "ignored"),
        ("a", pd.Categorical([f"u{n}@example.org" for n in SHUFFLED]), "ignored"),
        ("a", pd.Categorical(SHUFFLED % 40), "category"),
        ("a", [f"shop{n // 3}" for n in SHUFFLED], "category"),
        ("a", [f"shop {n % 300}" for n in range(6000)], "category"),
        ("a", [f"0{n // 9}" for n in SHUFFLED], "category"),
        ("a", [["0", "1", "2", "3+"][n % 4] for n in SHUFFLED], "category"),
        ("a", [f"{n % 30}{'ABCDK'[n % 7 % 5]}" for n in SHUFFLED], "category"),
        ("a", [f"very good indeed {n % 4}" for n in SHUFFLED], "category"),
        ("a", [f"{n / 8}" if n % 50 else "n/a" for n in SHUFFLED], "number"),
        ("a", [str(n % 5) for n in SHUFFLED], "number"),
        ("a", ["TRUE", "FALSE"] * 9, "number"),
        ("a", [f"call back in {n} days" for n in SHUFFLED], "text"),
        ("a", [f"call back in {n % 60} days" for n in SHUFFLED], "text"),
        ("a", [f"Jo Smith{n}" for n in SHUFFLED], "text"),
        ("a", [f"请在{n}天后回电" for n in SHUFFLED], "text"),
        ("a", [f"March {n % 28 + 1}, 2021" for n in SHUFFLED], "date"),
        ("a", ["20-45-11", "40-47-84"], "category"),
        ("a", pd.date_range("2020-01-01", periods=N, tz="Asia/Tokyo"), "date"),
        ("a", pd.period_range("2000-01", periods=99, freq="M"), "date"),
        ("a", ["1B", "2B", "3B"] * 9, "category"),
        ("a", [None if n % 90 else f"call back in {n} days" for n in SHUFFLED], "text"),
        ("a", [None] * N, "ignored"),
        ("a", [None] * N + ["$5"], "number"),
    ],
)
def test_kinds(name, cells, kind):
    assert fitted(cells, name)[0].kinds == [kind, "number"]


def test_a_counter_that_is_the_only_column_is_kept():
    assert Schema.infer(Cells(np.arange(100)[:, None])).kinds == ["number"]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["$1,234.56", "($75.00)", "-$2", "$-", "", "3"], [1234.56, -75, -2, 0, NAN, 3]),
        (["1234,56", "1.250", "7"], [1234.56, 1250, 7]),
        (["12.34%", "1e1%", "0"], [0.1234, 0.1, 0]),
        (["1,234", "12", "N/A"], [1234, 12, NAN]),
        (["1.2M", "579.8K", "3k", "2bn", "950"], [1.2e6, 579800, 3000, 2e9, 950]),
        (["13:08", "9:05 pm", "12:00:30 AM"], [47280, 75900, 30]),
        (["\uff11\uff12.\uff15", "\u22123"], [12.5, -3]),
    ],
)
def test_numbers_as_people_write_them(cells, values):
    np.testing.assert_array_equal(fitted(cells)[1], values)


@pytest.mark.parametrize(
    "form",
    [
        "${:,.2f}",
        "{:.1f}%",
        "{:.3f}",
        "{:.0f} kg",
        "{:.1f}K",
        "{:.2e}",
        "{!r}",
        "{:012.2f}",
        "€{:.9f}",
    ],
)
@pytest.mark.parametrize("dtype", [object, "S40"])
def test_many_numbers_are_read_as_each_one_is(form, dtype):
    rng = np.random.default_rng(0)
    numbers = (rng.normal(size=300) * 10.0 ** rng.integers(-3, 9, 300)).tolist()
    words = [form.format(number) for number in numbers] + [""]
    cells = Cells(np.array([[w.encode() if dtype == "S40" else w] for w in words], dtype))
    schema, table = Schema.infer(cells).learn(cells)
    assert schema.kinds == ["number"]
    np.testing.assert_array_equal(table.values[:, 0], [schema[0].value(word) for word in words])


def test_a_stray_word_is_a_gap_with_one_warning():
    with pytest.warns(DataWarning, match="'x', row .*'Undisclosed' is not a number") as caught:
        _, values = fitted([f"{n}.5" if n % 6 else "Undisclosed" for n in range(40_000)])
    assert len(caught) == 1
    assert np.isnan(values).tolist() == [n % 6 == 0 for n in range(40_000)]


def test_a_kind_that_does_not_fit_is_an_error():
    for kind in ("number", "date"):
        with pytest.raises(ValueError, match=f"'x' cannot be read as a {kind}.*'oak'"):
            fitted(["oak", "elm", "oak", "3"], kinds={"x": kind})
    assert fitted(["007", "008"], kinds={"x": "number"})[1].tolist() == [7, 8]
    assert fitted([20230405, 20230406], kinds={"x": "date"})[1][0] == 1680652800
    with pytest.raises(ValueError, match="no column 'y'"):
        fitted([1, 2], kinds={"y": "number"})


def test_another_unit_is_an_error_that_names_both():
    weights, shares = fitted(["70 kg", "81.5 kg"])[0], fitted(["25%", "80%"])[0]
    assert later(weights, ["5kg", "6"]).tolist() == [5, 6]
    assert later(shares, ["250%", 0.5]).tolist() == [2.5, 0.5]
    assert later(fitted([0.25, 0.8])[0], ["50%"]).tolist() == [0.5]
    for schema, cell, units in (
        (weights, "154 lb", "'lb'.*'kg'"),
        (shares, 25, "no unit.*'%'"),
        (shares, "25", "no unit.*'%'"),
        (fitted([25.0, 80.0])[0], "25%", "'%'.*no unit"),
        (fitted([9.5, 13.0])[0], "13:08", "'hh:mm'.*no unit"),
    ):
        with pytest.raises(ValueError, match=f"'x', row 0: '{cell}' has another unit.*{units}"):
            later(schema, [cell])
        assert schema.read_records([{"x": cell, "other": 1}]) is None
    with pytest.raises(ValueError, match="'30' has another unit"):
        fitted(["25%", "80%", "30"])


def test_a_frame_from_a_file_brings_the_files_spellings(tmp_path):
    lines = [f"{n % 80},5%;01/02/2024 09:00+02:00;{n % 2}" for n in range(2000)]
    lines[-1] = "400%;13/02/2024 09:00+02:00;0"
    (tmp_path / "a.csv").write_text("\n".join(["share;at;label", *lines]))
    with pytest.warns(DataWarning, match="as fractions"):
        X, _ = read_dataset(tmp_path / "a.csv")
    encoder = TableEncoder("none").fit(X[:100])
    for record in ({"share": "400,0%", "at": "13/02/2024 09:00"}, X.iloc[-1].to_dict()):
        assert encoder.transform(record).tolist() == encoder.transform(X)[-1:].tolist()
    with pytest.raises(ValueError, match="'25' has another unit"):
        encoder.transform({"share": 25, "at": "01/02/2024"})


@pytest.mark.parametrize("make", [Vocabulary, HashedVocabulary.of, HiddenVocabulary])
def test_a_word_is_found_exactly_or_else_as_the_one_that_is_alike(make):
    known = pickle.loads(pickle.dumps(make(["007", "A12", "AA", "aa", "08", "008", "oak"])))
    words = ["007", "7", "7.0", "a12", "AA", "aa", "Aa", "8", "08", "OAK.", "elm"]
    assert known.positions(words).tolist() == [0, 0, 0, 1, 2, 3, -1, -1, 4, 6, -1]


def test_saved_hashes_never_change():
    assert HashedVocabulary.of(["oak"]).export()["hashes"].tolist() == [17609720806298253083]


def test_new_values_are_warned_of_if_training_would_not_predict_so_many():
    schema = fitted(["male", "female"] * 200)[0]
    with pytest.warns(DataWarning, match="'x': 'M', 'F' did not occur.*'female', 'male'"):
        assert np.isnan(later(schema, ["M", "F", "M"])).all()
    assert np.isnan(later(schema, ["male"] * 500 + ["other"])).sum() == 1
    towns = [f"town{n}" for n in np.random.default_rng(0).zipf(1.3, 4000)]
    assert np.isnan(later(fitted(towns[:2000])[0], towns[2000:])).sum() > 100


def test_slips_of_case_are_one_value_unless_the_column_is_categorical():
    cells = ["Oak"] * 9 + ["oak", "Elm"]
    with pytest.warns(DataWarning, match="'Oak', 'oak' differ only in case.*categorical") as caught:
        assert fitted(cells)[1].tolist() == [1] * 10 + [0]
    assert len(caught) == 1
    assert len(set(fitted(pd.Categorical(cells))[1])) == 3


def test_summaries_are_typical_and_hold_no_cell():
    values = np.random.default_rng(0).lognormal(size=(24, 2)) * [1, 1e6]
    frame = pd.DataFrame(values, columns=["a", "b"]).assign(flag=np.arange(24) % 2)
    typical = Schema.infer(Cells(frame)).typical().values
    assert not np.isin(typical[:, :2], values).any()
    np.testing.assert_allclose(np.median(typical[:, :2], axis=0), np.median(values, 0), rtol=0.05)
    assert set(typical[:, 2]) == {0, 1}


def test_nothing_is_kept_of_columns_that_are_not_used():
    frame = pd.DataFrame({"a": ["plantedA", "plantedB"] * 20, "b": [125.0, 7.0] * 20})
    frame["id"], frame["note"] = (
        [f"planted{n}" for n in range(40)],
        [f"planted word {n}" for n in range(40)],
    )
    frame["remark"] = ["planted one", "planted two", "planted three"] + [None] * 37
    schema = Schema.infer(Cells(frame))
    assert pickle.dumps(schema).count(b"planted") == 2
    kept = schema.keeping([3])
    assert b"planted" not in pickle.dumps(kept)
    assert np.isnan(kept.summary).all()
    assert kept.kinds == ["category", "number", "ignored", "text", "category"]


def test_reading_can_be_cancelled():
    cells = Cells(pd.DataFrame({"x": ["$1.50"] * 100}))
    schema = Schema.infer(cells)
    with Deadline() as scope:
        scope.cancel()
        with pytest.raises(Cancelled):
            schema.read(cells)


@pytest.mark.parametrize(
    ("name", "kind", "n_warnings"),
    [
        ("amounts-with-k-and-m", "number", 0),
        ("count-with-plus", "category", 0),
        ("padded-codes", "category", 0),
        ("time-of-day", "number", 0),
        ("word-among-amounts", "number", 1),
    ],
)
def test_small_files_as_frames(name, kind, n_warnings):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        schema, _ = fitted(pd.read_csv(shared_folder() / "inputs" / f"{name}.csv").iloc[:, 0])
    assert (schema.kinds[0], len(caught)) == (kind, n_warnings)


@pytest.mark.parametrize("form", ["{} years", "{} Kg", "{}KM", "{} mg/dL", "INR {}", "{} sq ft"])
def test_any_word_may_be_the_unit_of_many_numbers(form):
    numbers = SHUFFLED % 90
    schema, values = fitted([form.format(n) for n in numbers])
    np.testing.assert_array_equal(values, numbers)
    assert later(schema, [form.format(7), 8]).tolist() == [7, 8]


def test_a_unit_in_words_is_held_against_the_training_unit():
    schema, _ = fitted([f"{n % 90} kg" for n in SHUFFLED])
    assert later(schema, ["70 KG", "71 kgs"]).tolist() == [70, 71]
    with pytest.raises(ValueError, match=r"'pound', where they have 'kg'"):
        later(schema, ["154 pounds"])
    for words in (
        [f"{n % 5} stars" for n in SHUFFLED],
        [f"{n % 40} {'mg/dL' if n % 7 else 'mmol/L'}" for n in SHUFFLED],
    ):
        assert fitted(words)[0].kinds[0] == "category"


@pytest.mark.parametrize(
    "form",
    [
        "%a %b %d %H:%M:%S %Y",
        "%a %b %d %H:%M:%S +0000 %Y",
        "%d/%b/%Y:%H:%M:%S +0000",
        "%Y%m%dT%H%M%SZ",
    ],
)
def test_dates_as_logs_write_them(form):
    seconds = 1_600_000_000 + 7919 * SHUFFLED
    schema, values = fitted(words := pd.to_datetime(seconds, unit="s").strftime(form))
    np.testing.assert_array_equal(values, seconds)
    assert later(schema, words[:1]) == seconds[0]


def test_a_moment_among_times_of_day_is_its_time_of_day():
    schema, _ = fitted([f"{n % 24}:30" for n in SHUFFLED])
    for cells in (pd.to_datetime(["2024-01-31 13:00"]), [pd.Timestamp("2024-01-31 13:00"), "1:00"]):
        assert later(schema, cells)[0] == 13 * 3600


def test_rows_that_carry_names_are_read_by_them():
    X = pd.DataFrame({"a": [1.5, 2.5, 4.0], "b": [7.0, 9.0, 8.0]})
    schema, turned = Schema.infer(Cells(X)), X[["b", "a"]]
    for rows in (
        [row for _, row in turned.iterrows()],
        turned.to_records(index=False),
        {name: tuple(cells) for name, cells in turned.items()},
    ):
        np.testing.assert_array_equal(schema.read(schema.match(rows)).values, X)


def test_a_column_that_a_model_has_no_use_for_is_not_read():
    X = pd.DataFrame({"sent": ["31/01/2024", "01/02/2024"], "size": [1.5, 2.5]})
    schema = Schema.infer(Cells(X)).keeping([1])
    assert schema.frame(schema.match(X))["sent"].isna().all()


@pytest.mark.parametrize("zone", ["America/New_York", "Europe/Paris", "Asia/Tokyo"])
def test_offsets_in_text_show_summer_time(zone):
    moments = pd.date_range("2023-01-01 12:00", periods=400, tz=zone)
    schema, values = fitted(moments.astype(str))
    np.testing.assert_array_equal(later(schema, moments.tz_localize(None)), values)


def test_a_counter_may_have_gaps():
    assert fitted(np.where(SHUFFLED % 25, np.arange(N), NAN))[0].kinds[0] == "ignored"
