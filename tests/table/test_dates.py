import datetime as dt

import numpy as np
import pandas as pd
import pytest

from timedlearn._table.old.dates import read_dates
from timedlearn.io import TableEncoder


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
    start, steps = dt.datetime(1999, 1, 31), np.random.default_rng(0).uniform(0, 9000, 40)
    words = [(start + dt.timedelta(days=step)).strftime(spelling) for step in steps]
    expected = [dt.datetime.strptime(w, spelling).replace(tzinfo=dt.UTC).timestamp() for w in words]
    dates = read_dates(words)
    np.testing.assert_allclose(dates.seconds, expected, rtol=0, atol=1e-5)
    assert dates.ambiguous is None


def test_spellings_may_be_mixed():
    words = ["Sept. 3rd, 2024", "3 SEP 2024", "2024-9-3", "3. 9. 2024", "2024年9月3日"]
    words += ["2024-09-03T02:00+02:00", "2024-09-02 19:00:00-05"]
    assert read_dates(words).seconds.tolist() == [seconds(2024, 9, 3)] * len(words)


def test_other_words_are_no_dates():
    words = ["", "may", "1.2.3", "10-20", "2024", "12:30", "2024-02-30", "555-12-3456", "a\0b"]
    assert np.isnan(read_dates(words).seconds).all()
    assert read_dates([]).seconds.size == 0


def test_the_order_is_proven_or_given_but_not_guessed():
    assert read_dates(["01/01/2024", "01/02/2024"])[1:] == (None, "01/02/2024")
    assert read_dates(["01/02/2024"], False).seconds[0] == seconds(2024, 1, 2)
    proven = read_dates(["01/02/2024", "13/02/2024"], False)
    assert (proven.seconds[0], proven.day_first) == (seconds(2024, 2, 1), True)
    assert np.isnan(read_dates(["13/02/2024"], False, insist=True).seconds[0])


def test_a_column_of_dates_may_come_back_as_text():
    encoder = TableEncoder("none").fit(pd.DataFrame({"day": pd.to_datetime(["2024-01-02"])}))
    rows = encoder.transform(pd.DataFrame({"day": ["3 Jan 2024", None]}))
    assert rows.tolist() == [[seconds(2024, 1, 3)], [seconds(2024, 1, 2)]]
    with pytest.raises(ValueError, match=r"'day'.*ambiguous"):
        encoder.transform(pd.DataFrame({"day": ["01/02/2024"]}))
