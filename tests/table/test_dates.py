import datetime as dt

import numpy as np
import pandas as pd
import pytest

from timedlearn._table.dates import parse_date, parse_dates
from timedlearn.io import TableEncoder


def read(words, **options):
    frame = pd.DataFrame({"on": words})
    return TableEncoder("none", **options).fit_transform(frame)[:, 0]


def seconds(*parts):
    return dt.datetime(*parts, tzinfo=dt.UTC).timestamp()


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%Y.%m.%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%m/%d/%y",
        "%d-%m-%Y",
        "%d.%m.%Y",
        "%d.%m.%y",
        "%d %b %Y",
        "%d-%b-%y",
        "%B %d, %Y",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%A, %B %d, %Y",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%d%b%Y",
        "%m/%d/%Y %I:%M %p",
        "%d/%m/%Y %H:%M",
        "%Y-%m-%d %H:%M:%S+00:00",
        "%b %Y",
    ],
)
def test_spellings_agree_with_strptime(spelling):
    start, steps = dt.datetime(1999, 1, 31), np.random.default_rng(0).uniform(0, 9000, 90)
    words = [(start + dt.timedelta(days=step)).strftime(spelling) for step in steps]
    expected = [dt.datetime.strptime(w, spelling).replace(tzinfo=dt.UTC).timestamp() for w in words]
    assert read(words).tolist() == expected  # a shape at a time
    assert read(words[:40]).tolist() == expected[:40]  # a word at a time


def test_spellings_may_be_mixed():
    words = ["Sept. 3rd, 2024", "3 SEP 2024", "2024-9-3", "3. 9. 2024", "2024年9月3日"]
    words += ["2024-09-03T02:00+02:00", "2024-09-02 19:00:00-05"]
    assert read(words).tolist() == [seconds(2024, 9, 3)] * len(words)


def test_other_words_are_no_dates():
    words = ["", "may", "1.2.3", "10-20", "2024", "12:30", "2024-02-30", "555-12-3456", "a\0b"]
    words += ["2023-02-29", "0000-00-00", "2024-01-01 24:30", "1/1/2024 13:00 pm"]
    assert np.isnan(parse_dates(words).by_day).all()
    assert all(np.isnan(moment.by_day) for moment in filter(None, map(parse_date, words)))
    assert parse_dates([]).by_day.size == 0


def test_the_order_is_proven_or_given_but_not_guessed():
    with pytest.raises(ValueError, match=r"'on', row 1: '01/02/2024' is ambiguous.*day_first="):
        read(["01/01/2024", "01/02/2024"])
    assert read(["01/02/2024"], day_first=False)[0] == seconds(2024, 1, 2)
    assert read(["01/02/2024"] * 20_000 + ["13/02/2024"])[0] == seconds(2024, 2, 1)
    with pytest.raises(ValueError, match=r"not a date with the month first.*day_first=True"):
        read(["13/02/2024"], day_first=False)


def later(training, cells):
    encoder = TableEncoder("none").fit(pd.DataFrame({"on": training}))
    together = encoder.transform(pd.DataFrame({"on": cells}))[:, 0].tolist()
    assert together == [encoder.transform({"on": cell})[0, 0] for cell in cells]
    return together


def test_a_column_of_dates_may_come_back_as_text():
    days = pd.to_datetime(["2022-01-02"])
    assert later(days, ["3 Jan 2022", "11/25/2022"]) == [seconds(2022, 1, 3), seconds(2022, 11, 25)]
    for cells in (["11/03/2022"], ["11/25/2022", "11/03/2022"]):
        with pytest.raises(ValueError, match=r"'on'.*'11/03/2022' is ambiguous.*day_first"):
            later(days, cells)
    encoder = TableEncoder("none").fit(pd.DataFrame({"on": days})).set_params(day_first=False)
    assert encoder.transform({"on": "11/03/2022"})[0, 0] == seconds(2022, 11, 3)


def test_a_number_is_the_date_that_falls_near_the_training_dates():
    days, day = pd.date_range("2022-01-01", periods=400), seconds(2023, 4, 5)
    assert later(days, [45021, 20230405, day, day * 1000, day * 1e9]) == [day] * 5
    assert later(days, ["45021", "20230405"]) == [day] * 2
    with pytest.raises(ValueError, match=r"'on'.*'7' is a number"):
        later(days, [7])
    with pytest.raises(ValueError, match="'30000' is a number"):  # 1982, or seconds into 1970
        later(pd.date_range("1960-01-01", periods=40, freq="YS"), [30000])


def test_a_time_with_no_zone_is_on_the_clock_of_training():
    zoned = pd.date_range("2024-03-01 09:00", periods=80, freq="D", tz="America/New_York")
    instants, clock = [each.timestamp() for each in zoned], zoned.tz_localize(None)
    for cells in (clock, clock.astype(str), zoned.tz_convert("Asia/Tokyo"), zoned.astype(str)):
        assert later(zoned, cells) == instants
    assert later(["2024-01-01T09:00+02:00"], ["2024-01-02 09:00"]) == [seconds(2024, 1, 2, 7)]
    assert later(["2024-01-01T09:00+02:00"], [20240102]) == [seconds(2024, 1, 1, 22)]
    assert later(clock, zoned) == later(clock, zoned.astype(str)) == later(clock, clock)
