"""Numbers as people write them: either decimal mark, grouped digits, a unit, 1.2M, a time of day.

"1,234" and "1.234" each have two readings, and the parser gives both: a column chooses.
Invariant: words that differ only in their digits are spelled alike, so `by_shape` parses one word
of each shape, and of the others only adds up the digits.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from timedlearn._table.words import MISSING

#: The unit of "13:08", whose value is in seconds.
CLOCK = "hh:mm"
#: In `by_shape`, a word fills at most this many characters.
WIDTH = 24

_LONGEST = 400  # characters; the largest float64 has 309 digits
_MOST_DIGITS = 1e15  # which float64 holds exactly
_BLOCK = 2**14  # words, which stay in the cache
_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)
_GROUPING = " \u00a0\u202f\u2009'\u2019"
_SIGN = "[-+\u2212]?"
_CODES = "USD|EUR|GBP|CHF|AUD|CAD|NZD|JPY|CNY|INR|BRL|MXN|SEK|NOK|DKK|PLN|ZAR"
_CURRENCY = f"[A-Z]{{0,2}}[$]|[\u00a3\u00a5\u20a0-\u20bf]|{_CODES}|Rs[.]?|kr[.]?(?![^\\W\\d])"
_ANY_CASE = "kgs?|lbs?|oz|[ck]m|ft|km/h|mph|ml"
_MEASURE = f"%|\u00b0[CF]?|(?i:{_ANY_CASE})|m?[gm]|mi|ms|min|kWh?|[kMG](?:B|Hz)"
_UNIT = re.compile(
    rf"([-+\u2212(]?)({_CURRENCY})\s*+(.+)|(.{{1,40}}?)\s?({_CURRENCY}|{_MEASURE})([-)]?)"
)
_WORDED = re.compile(r"(.{0,40}\d) ([^\W\d]\S{0,11}(?: [^\W\d]{1,6})?)")  # 5 years, 80 sq ft
_POWERS = {"k": 3, "K": 3, "M": 6, "B": 9, "bn": 9}
_MULTIPLE = re.compile(rf"(.*[0-9]) ?({'|'.join(_POWERS)})")
_TIME = re.compile(r"(\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?: ?([ap])\.?m\.?)?", re.I | re.A)
_FULL_WIDTH = re.compile("[\uff0b-\uff0e\uff10-\uff19.,-]+")  # as East Asian keyboards type it
_HAS_DIGIT = re.compile(r"\d|^.?inf", re.I)


def _pattern(mark: str, other: str) -> re.Pattern[str]:
    thousands = rf"[1-9][0-9]{{0,2}}(?:[{other}{_GROUPING}][0-9]{{3}})++"
    lakhs = rf"[1-9][0-9]?(?:{re.escape(other)}[0-9]{{2}}(?![0-9]))++,[0-9]{{3}}"
    digits = rf"(?:{thousands}|{lakhs}|[0-9]++)(?:[{mark}][0-9]*+)?|[{mark}][0-9]++"
    return re.compile(rf"{_SIGN}(?:(?:{digits})(?:[eE]{_SIGN}[0-9]++)?|(?i:inf|infinity))", re.A)


#: For the point and for the comma: what a number looks like, and how Python would write it.
_POINT, _COMMA = [
    (_pattern(mark, other), str.maketrans(f"{mark}\u2212", ".-", other + _GROUPING))
    for mark, other in (".,", ",.")
]


class Numeral(NamedTuple):
    """A word's value if the decimal mark is a point, and if it is a comma; NaN if it has none."""

    point: float
    comma: float
    unit: str = ""

    @property
    def mark(self) -> str:
        """The decimal mark that the word proves, or ""."""
        return "," if math.isnan(self.point) else "." if math.isnan(self.comma) else ""

    @property
    def value(self) -> float:
        """Its one value, or of two that with a decimal point."""
        return self.comma if math.isnan(self.point) else self.point


def parse_number(word: str) -> Numeral | None:
    """Parse a stripped word. A percentage is a fraction, and "(5)" and "5-" are negative."""
    if len(word) > _LONGEST or not (_HAS_DIGIT.search(word) or "-" in word):
        return None
    if ":" in word:
        return _time_of_day(word)
    if not word.isascii() and _FULL_WIDTH.fullmatch(word):
        word = unicodedata.normalize("NFKC", word)
    number, unit, power = (
        (word, "", 0) if word[0].isdigit() and word[-1].isdigit() else _split(word)
    )
    point = _value(number, power, *_POINT)
    comma = _value(number, power, *_COMMA) if "." in number or "," in number else point
    return None if math.isnan(point) and math.isnan(comma) else Numeral(point, comma, unit)


def parse_worded(word: str) -> Numeral | None:
    """Parse a number that has any word or two for its unit. Only its column can say it is one."""
    numeral = (match := _WORDED.fullmatch(word)) and parse_number(match[1])
    if not (match and numeral) or numeral.unit:
        return None
    return numeral._replace(unit=_singular(match[2]))


def proven_marks(words: Iterable[str]) -> set[str]:
    """Return each decimal mark under which, and only under which, some word is a number."""
    numerals = (parse_number(word) for word in words if "." in word or "," in word)
    return {numeral.mark for numeral in numerals if numeral} - {""}


def are_amounts(words: Iterable[str]) -> bool:
    """Tell whether all are gaps or numbers that are short enough for `by_shape`."""
    return all(
        word in MISSING or (len(word) < WIDTH / 1.5 and parse_number(word)) for word in words
    )


def by_shape(words: NDArray[Any], value_of: Callable[[Any], float]) -> NDArray[np.float64]:
    """Return `value_of` each word of a fixed-width array; NaN where a word needs its own call.

    A word's digits, over the power of ten of its shape, are rounded just as `float` rounds it.
    """
    characters = words.view(np.uint8 if words.dtype.kind == "S" else np.uint32)
    characters = characters.reshape(len(words), -1)
    blocks = [_scanned(characters[n : n + _BLOCK]) for n in range(0, len(words), _BLOCK)]
    digits, shapes = map(np.concatenate, zip(*blocks, strict=True))
    codes, distinct = pd.factorize(shapes)
    firsts = np.searchsorted(np.maximum.accumulate(codes), np.arange(len(distinct)))
    times, over = np.full(len(firsts), np.nan), np.ones(len(firsts))
    for shape, first in enumerate(firsts):
        is_short = 0 < digits[first] < _MOST_DIGITS and not characters[first, WIDTH - 1 :].any()
        if is_short and not re.search(r"[\d.,][eE][-+\u2212\d]|:", str(words[first])):
            value = value_of(words[first])
            if 0 < abs(value) < math.inf:
                power = round(math.log10(abs(value) / digits[first]))
                times[shape] = math.copysign(10 ** max(power, 0), value)
                over[shape] = 10 ** max(-power, 0)
    return digits * times[codes] / over[codes]


def _scanned(characters: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return each word's digits as one number, and a hash of its shape."""
    digits, shapes = np.zeros(len(characters)), np.zeros(len(characters), np.uint64)
    for character in np.ascontiguousarray(characters.T):
        if not character.any():
            break
        digit = character - np.uint8(ord("0"))
        is_digit = digit < 10
        digits *= is_digit * np.uint8(9) + np.uint8(1)
        digits += digit * is_digit
        # A digit counts as 1 unless it is a leading zero, and the end of a word not at all.
        mark = np.where(is_digit & (digits > 0), np.uint8(ord("1")), character)
        np.copyto(shapes, shapes * _HASH_FACTOR + mark, where=character > 0)
    return digits, shapes


def _split(word: str) -> tuple[str, str, int]:
    """Return the bare number, its unit, and the power of ten that its signs stand for."""
    number, unit, power = word, "", 0
    if match := _UNIT.fullmatch(word):
        number, unit = (
            (match[1] + match[3], match[2]) if match[2] else (match[4] + match[6], match[5])
        )
    if number.startswith("(") and number.endswith(")"):
        number = f"-{number[1:-1]}"
    elif number == "-" and unit:  # an accountant's zero
        number = "0"
    elif number.endswith("-"):
        number = f"-{number[:-1]}"
    if number[-1:].isalpha() and (match := _MULTIPLE.fullmatch(number)):
        number, power = match[1], _POWERS[match[2]]
    if re.fullmatch(_ANY_CASE, unit, re.I):
        unit = _singular(unit)
    return number, unit, power - 2 * (unit == "%")


def _singular(unit: str) -> str:
    return unit.lower().removesuffix("s") if len(unit) > 2 else unit.lower()


def _value(number: str, power: int, pattern: re.Pattern[str], to_python: dict[int, Any]) -> float:
    if not pattern.fullmatch(number):
        return math.nan
    number = number.translate(to_python)
    if power and number.lstrip("+-").replace(".", "").isdigit():
        return float(f"{number}e{power}")  # rounded once, not twice
    return float(number) * 10.0**power


def _time_of_day(word: str) -> Numeral | None:
    if not (match := _TIME.fullmatch(word)):
        return None
    hours = int(match[1]) % 12 + 12 * (match[4] in "pP") if match[4] else int(match[1])
    seconds = 3600 * hours + 60 * int(match[2]) + float(match[3] or 0)
    return Numeral(seconds, seconds, CLOCK)
