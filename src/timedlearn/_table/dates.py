"""Dates as people write them: 2024-01-31, 31/01/2024, 1/31/24 9:05 PM, 31.01.2024, Jan 31st, 2024.

A word's shape says where its fields lie. The arithmetic on the fields is written once, and runs on
one word's integers or on the arrays of all words of a shape. 01/02/2024 has two readings, and the
parser gives both: a column chooses. Days are counted as in Hinnant's `days_from_civil`.
"""

import datetime as dt
import re
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

#: A time zone's name, or its seconds ahead of UTC.
Zone = str | int

DAY = 86_400
EPOCH = dt.datetime(1970, 1, 1)

_MONTHS = "january february march april may june july august september october november december"
_MONTH_OF = {
    **{name[:size]: n for n, name in enumerate(_MONTHS.split(), 1) for size in (None, 3)},
    "sept": 9,
}
_NAME = rf"(?P<name>{'|'.join(_MONTH_OF)})\.?"
_NTH, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<year>\d{4}|\d\d)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_TIME = (
    r"(?:(?:[t:]|,? +| at )(?P<hour>\d\d?):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,6})\d{0,3})?)?(?: ?(?P<half>[ap])\.?m\.?)?"
    r"(?P<zone>(?: ?(?:utc|gmt|z))?(?: ?(?P<sign>[-+])(?P<ahead>\d\d)(?::?(?P<more>\d\d))?)?))?"
)
_TIME_PACKED = r"(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d)(?P<zone>z)?"
#: The fields "one" and "two" are the day and the month, in either order.
_SPELLINGS = [
    re.compile(_WEEKDAY + date + _TIME, re.I | re.A)
    for date in (
        r"(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)日?",
        r"(?P<one>\d\d?)(?P<points>\.) ?(?P<two>\d\d?)\. ?(?P<year>\d{4})",
        r"(?P<one>\d\d)(?P<points>\.)(?P<two>\d\d)\.(?P<year>\d\d)",
        rf"(?P<one>\d\d?)/(?P<two>\d\d?)/{_YEAR}",
        r"(?P<one>\d\d?)-(?P<two>\d\d?)-(?P<year>\d{4})",
        r"(?P<one>\d\d)-(?P<two>\d\d)-(?P<year>\d\d)",
        rf"{_NTH}\.?[- /]?(?:of )?{_NAME},?[- /]?{_YEAR}",
        rf"{_NAME}[- /]{_NTH}(?:, ?|[- /]){_YEAR}",
        rf"(?P<year>\d{{4}})[- /]{_NAME}[- /]{_NTH}",
        rf"{_NAME}[- ](?P<year>\d{{4}})",
    )
]
_SPELLINGS += [
    re.compile(whole, re.I | re.A)
    for whole in (
        rf"{_WEEKDAY}{_NAME} +(?P<day>\d\d?){_TIME} (?P<year>\d{{4}})",  # as C's ctime has it
        r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)t" + _TIME_PACKED,
    )
]
_LONGEST = 60  # characters; free text is not searched
_DIGITS_TO_ONES = bytes.maketrans(b"0123456789", b"1" * 10)
_HASH_FACTORS = np.random.default_rng(0).integers(2**63, size=_LONGEST + 1)
#: One zone for each of the widespread pairs of winter and summer time.
_SUMMER_TIMES = (
    *(f"Europe/{city}" for city in ("London", "Berlin", "Athens")),
    *(f"America/{city}" for city in ("Halifax", "New_York", "Chicago", "Denver", "Los_Angeles")),
    *("Australia/Adelaide", "Australia/Sydney", "Pacific/Auckland"),
)
_ZONE_STEP = 900  # seconds; clocks change on the quarter of an hour


class Moment(NamedTuple):
    """What a word says; or, as arrays, what several say."""

    #: Seconds since 1970 on the word's own clock, under each order; NaN if there is no such day.
    by_day: Any
    by_month: Any
    #: That clock's seconds ahead of UTC; NaN if the word names no zone.
    offset: Any
    #: With points, the day comes first unless something says otherwise.
    has_points: Any


def parse_date(word: str) -> Moment | None:
    """Parse a stripped word; None if it is not spelled as a date is."""
    spelling = _spelling(word)
    return spelling and _moment(spelling, lambda start, stop: int(word[start:stop]))


def parse_dates(words: Sequence[str]) -> Moment:
    """Parse many words, a shape at a time. One that is no date has NaN."""
    width = min(max(map(len, words), default=0), _LONGEST) + 1
    digits = np.array(words, f"U{width}").view(np.int32).reshape(len(words), width) - ord("0")
    marks = np.where(digits.view(np.uint32) < 10, 0, digits).astype(np.int64)
    shape, distinct = pd.factorize(marks @ _HASH_FACTORS[:width])
    result = np.full((4, len(words)), np.nan)
    firsts = np.searchsorted(np.maximum.accumulate(shape), np.arange(len(distinct)))
    for n, first in enumerate(firsts):
        if spelling := _spelling(words[first]):
            rows = np.flatnonzero(shape == n)
            moment = _moment(spelling, partial(_number_between, digits[rows]))
            for field, values in zip(result, moment, strict=True):
                field[rows] = values
    return Moment(result[0], result[1], result[2], result[3] == 1)


def is_date(word: str) -> bool:
    """Tell whether a word is spelled as a date is, whether or not that day exists."""
    return _spelling(word) is not None


def zone_of(moment: dt.datetime) -> Zone | None:
    """Return the zone of a `datetime`: by name if it has one, since its offset may change."""
    offset, zone = moment.utcoffset(), moment.tzinfo
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    return None if offset is None else name or int(offset.total_seconds())


def zone_with(offsets: Any, clocks: Any) -> Zone:
    """Return the zone of times that name only their offsets: with summer time if they show it."""
    for name in _SUMMER_TIMES if np.ptp(offsets) == 3600 else ():
        is_near = abs(utc_offset(name, clocks[0]) - offsets[0]) <= 3600
        if is_near and np.mean(utc_offset(name, clocks) == offsets) > 0.98:  # one hour comes twice
            return name
    return int(pd.Series(offsets).mode()[0])


def utc_offset(zone: Zone, seconds: Any, *, are_utc: bool = False) -> Any:
    """Return how far a zone is ahead of UTC, at one or many times of its own clock or of UTC."""
    if not isinstance(zone, str):
        return zone
    if isinstance(seconds, np.ndarray):
        codes, steps = pd.factorize(seconds // _ZONE_STEP * _ZONE_STEP)
        return np.array([*(utc_offset(zone, s, are_utc=are_utc) for s in steps), 0])[codes]
    rules = ZoneInfo(zone)
    moment = EPOCH.replace(tzinfo=rules) + dt.timedelta(seconds=min(max(seconds, -6e10), 2e11))
    return (
        (rules.fromutc(moment) if are_utc else moment).utcoffset() or dt.timedelta()
    ).total_seconds()


def number_as_dates(number: Any) -> list[Any]:
    """Return the seconds that a number, or an array, stands for under each way of counting.

    The ways are 20240131, a spreadsheet's days, and seconds to nanoseconds since 1970.
    """
    whole = np.where((number >= 1e7) & (number < 1e8) & (number % 1 == 0), number, 0).astype(int)
    compact = _seconds(whole // 10_000, whole // 100 % 100, whole % 100, 0, True)
    serial = np.round((number - 25_569) * DAY)  # a spreadsheet's day 25,569 is 1 January 1970
    return [compact, serial, *(number / 1000**power for power in range(4))]


class _Spelling(NamedTuple):
    spans: dict[str, tuple[int, int]]
    texts: dict[str, str]


def _spelling(word: str) -> _Spelling | None:
    if not 5 < len(word) <= _LONGEST:
        return None
    return _matched(word.encode(errors="replace").translate(_DIGITS_TO_ONES))


@lru_cache(maxsize=1024)
def _matched(shape: bytes) -> _Spelling | None:
    match = next(filter(None, (pattern.fullmatch(shape.decode()) for pattern in _SPELLINGS)), None)
    if match is None:
        return None
    texts = {name: text.lower() for name, text in match.groupdict().items() if text}
    return _Spelling({name: match.span(name) for name in texts if texts[name].isdigit()}, texts)


def _number_between(digits: Any, start: int, stop: int) -> Any:
    return digits[:, start:stop] @ 10 ** np.arange(stop - start)[::-1]


def _moment(spelling: _Spelling, number: Callable[[int, int], Any]) -> Moment:
    """`number` gives the value of the digits between two positions."""
    texts = spelling.texts
    field: Callable[..., Any] = {name: number(*span) for name, span in spelling.spans.items()}.get
    year, hour, minute, second = (
        field("year"),
        field("hour", 0),
        field("minute", 0),
        field("second", 0),
    )
    if len(texts["year"]) == 2:
        year = year + 1900 + 100 * (year < 69)  # as POSIX has it
    is_valid = (hour < (13 if "half" in texts else 24)) & (minute < 60) & (second < 61)
    if "half" in texts:
        hour = hour % 12 + 12 * (texts["half"] == "p")
    time = (hour * 3600 + minute * 60 + second) * 10**6
    time = time + field("fraction", 0) * 10 ** (6 - len(texts.get("fraction", "")))
    if "one" in texts:
        by_day = _seconds(year, field("two"), field("one"), time, is_valid)
        by_month = _seconds(year, field("one"), field("two"), time, is_valid)
    else:
        month = _MONTH_OF[texts["name"]] if "name" in texts else field("month")
        by_day = by_month = _seconds(year, month, field("day", 1), time, is_valid)
    offset = (field("ahead", 0) * 3600 + field("more", 0) * 60) * (
        -1 if texts.get("sign") == "-" else 1
    )
    return Moment(by_day, by_month, offset if "zone" in texts else np.nan, "points" in texts)


def _seconds(year: Any, month: Any, day: Any, microseconds: Any, is_valid: Any) -> Any:
    is_one = isinstance(is_valid, bool) and isinstance(year, int)
    start, length = (_known_month if is_one else _month)(year, month)
    is_valid = is_valid & (day > 0) & (day <= length)
    seconds = ((start + day - 1) * (DAY * 10**6) + microseconds) / 1e6
    return (seconds if is_valid else np.nan) if is_one else np.where(is_valid, seconds, np.nan)


def _month(year: Any, month: Any) -> tuple[Any, Any]:
    """Return a month's first day since 1970, and its length: 0 if there is no such month."""
    start, exists = _days_before(year, month), (year > 0) & (month > 0) & (month < 13)
    return start, (_days_before(year, month + 1) - start) * exists


_known_month = lru_cache(maxsize=4096)(_month)


def _days_before(year: Any, month: Any) -> Any:
    """Count the days from 1970 to a month. Years start in March here, so a leap day comes last."""
    year, month = year + (month - 3) // 12, (month - 3) % 12
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 - 719_468
