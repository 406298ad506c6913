"""Dates as people write them: 2024-01-31, 31/01/2024, 1/31/24 9:05 PM, 31.01.2024, Jan 31st, 2024.

Each shape of word is turned into a `strptime` format, and pandas parses all words of one format
at once. Invariant: the order in 01/02/2024 is never guessed. It is proven by a word that only one
order can read, or else given, or else reported as ambiguous. With points, the day comes first.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from timedlearn._table.words import shapes

_MONTHS = "january february march april may june july august september october november december"
_MONTH_FORMATS = {
    **dict.fromkeys(_MONTHS.split(), "%B"),
    **{month[:3]: "%b" for month in _MONTHS.split()},
    "sept": "%bt",
}
_NAME, _DAY, _YEAR = (
    rf"({'|'.join(_MONTH_FORMATS)})\.?",
    r"(\d\d?)(?:st|nd|rd|th)?",
    r"(\d{4}|\d\d)",
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_TIME = (
    r"(?:(?:t|,? +| at )(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)?(?: ?([ap]m))?"
    r"(?: ?(?:utc|gmt))?(?: ?(z|[-+]\d\d:?\d\d)|([-+]\d\d))?)?"
)
#: Each spelling, and what its groups are. "?" is the day or the month.
_SPELLINGS = [
    (re.compile(_WEEKDAY + date + _TIME, re.I | re.A), fields)
    for date, fields in (
        (r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)", "ymd"),
        (r"(\d{4})年(\d\d?)月(\d\d?)日", "ymd"),
        (r"(\d\d?)\. ?(\d\d?)\. ?(\d{4})", "..y"),
        (r"(\d\d)\.(\d\d)\.(\d\d)", "..y"),
        (rf"(\d\d?)/(\d\d?)/{_YEAR}", "??y"),
        (r"(\d\d?)-(\d\d?)-(\d{4})", "??y"),
        (r"(\d\d)-(\d\d)-(\d\d)", "??y"),
        (rf"{_DAY}\.?[- /]?(?:of )?{_NAME},?[- /]?{_YEAR}", "dby"),
        (rf"{_NAME}[- /]{_DAY}(?:, ?|[- /]){_YEAR}", "bdy"),
        (rf"(\d{{4}})[- /]{_NAME}[- /]{_DAY}", "ybd"),
        (rf"{_NAME}[- ](\d{{4}})", "by"),
    )
]
_LONGEST = 60  # characters; free text is not searched


class Dates(NamedTuple):
    #: Each word's seconds since 1970, in UTC if it names a zone; NaN if it is no date.
    seconds: NDArray[np.float64]
    #: The order that the words prove, or else the one given.
    day_first: bool | None
    #: A word that either order reads, if neither is known. It was read with the day first.
    ambiguous: str | None


def read_dates(
    words: Sequence[str], day_first: bool | None = None, *, insist: bool = False
) -> Dates:
    """Read stripped words. `day_first` counts if they prove no order, or if `insist`."""
    distinct, shape = shapes(words)
    shapes_of = defaultdict(list)
    for n, spelling in enumerate(map(_spelling, distinct)):
        if spelling:
            shapes_of[spelling].append(n)
    cells = np.array(words, dtype=object)
    by_day, by_month = np.full((2, len(words)), np.nan)
    has_points = True
    for spelling, members in shapes_of.items():
        rows = np.flatnonzero(np.isin(shape, members))
        by_day[rows] = _parsed(cells[rows], spelling.by_day)
        is_open = spelling.by_month != spelling.by_day
        by_month[rows] = _parsed(cells[rows], spelling.by_month) if is_open else by_day[rows]
        has_points &= spelling.has_points or not is_open

    lead = int(np.isnan(by_month).sum() - np.isnan(by_day).sum())
    if lead and not (insist and day_first is not None):
        day_first = lead > 0
    ambiguous = None
    if day_first is None and not has_points:
        differing = np.flatnonzero((by_day != by_month) & ~np.isnan(by_day))
        ambiguous = words[differing[0]] if len(differing) else None
    return Dates(by_month if day_first is False else by_day, day_first, ambiguous)


def is_date(word: str) -> bool:
    """Tell whether a word is spelled as a date is, whether or not that day exists."""
    return _spelling(word) is not None


class _Spelling(NamedTuple):
    """The formats of a shape under the two orders, which are equal if it has only one."""

    by_day: str
    by_month: str
    has_points: bool


def _spelling(shape: str) -> _Spelling | None:
    return _matched(shape) if 5 < len(shape) <= _LONGEST else None


@lru_cache(maxsize=1024)
def _matched(shape: str) -> _Spelling | None:
    for pattern, fields in _SPELLINGS:
        if match := pattern.fullmatch(shape):
            by_day, by_month = (
                _format(match, re.sub(r"[?.]{2}", order, fields)) for order in ("dm", "md")
            )
            return _Spelling(by_day, by_month, "." in fields)
    return None


def _format(match: re.Match[str], fields: str) -> str:
    """Put a directive in the place of each group; all else stands for itself."""
    hour = "I" if match[len(fields) + 5] else "H"
    pieces, end = [], 0
    for group, field in enumerate(f"{fields}{hour}MSfpzz", 1):
        if text := match[group]:
            directive = _MONTH_FORMATS[text.lower()] if field == "b" else f"%{field}"
            is_whole_year = field == "y" and len(text) == 4
            pieces += [match.string[end : match.start(group)], "%Y" if is_whole_year else directive]
            end = match.end(group)
    return "".join(pieces) + match.string[end:]


def _parsed(cells: NDArray[np.object_], format: str) -> NDArray[np.float64]:
    moments = pd.to_datetime(cells, format=format, errors="coerce", utc=True, cache=False)
    return (moments.tz_convert(None).to_numpy() - np.datetime64("1970-01-01")) / np.timedelta64(
        1, "s"
    )
