"""Numbers as people write them: either decimal mark, grouped digits, a unit, a debt in brackets.

"1,234" and "1.234" each have two readings. They take the mark that other numbers prove, and are
never guessed. Every test here gives the same answer for a cell and for its shape (see
`_table.shapes`).
"""

import math
import re
from collections.abc import Iterable

from timedlearn._table import MISSING_CATEGORY

#: Cells that mean "no value" in a numeric column.
MISSING = (
    *MISSING_CATEGORY,
    *("NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "-nan", "<NA>"),
    *("NULL", "null", "Null", "None", "#N/A"),
)

_GROUPING = " \u00a0\u202f\u2009'\u2019"
_SIGN = "[-+\u2212]?"
_CURRENCY = "[A-Z]{0,2}[$]|[\u00a3\u00a5\u20a0-\u20bf]|USD|EUR|GBP|CHF"
_MEASURE = "%|\u00b0[CF]?|[mk]?g|lbs?|[mck]?m|km/h|m[sl]|min|kWh?|[kMG]B"
_UNIT = re.compile(
    rf"([-+\u2212(]?)({_CURRENCY})\s*+(.+)|(.{{1,40}}?)\s?({_CURRENCY}|{_MEASURE})([-)]?)"
)


def _pattern(mark: str, other: str) -> re.Pattern[str]:
    thousands = rf"[1-9][0-9]{{0,2}}(?:[{other}{_GROUPING}][0-9]{{3}})++"
    lakhs = rf"[1-9][0-9]?(?:{re.escape(other)}[0-9]{{2}}(?![0-9]))++,[0-9]{{3}}"
    digits = rf"(?:{thousands}|{lakhs}|[0-9]++)(?:[{mark}][0-9]*+)?|[{mark}][0-9]++"
    return re.compile(rf"{_SIGN}(?:(?:{digits})(?:[eE]{_SIGN}[0-9]++)?|(?i:inf|infinity))", re.A)


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_TO_PYTHON = {
    mark: str.maketrans(f"{mark}\u2212", ".-", other + _GROUPING) for mark, other in (".,", ",.")
}


def split_unit(cell: str) -> tuple[str, str]:
    """Split "$5" or "5 %" into the number and its unit, if any. "(5)" and "5-" become "-5"."""
    if cell[:1].isdigit() and cell[-1].isdigit():
        return cell, ""
    number, unit = cell, ""
    if match := _UNIT.fullmatch(cell):
        number, unit = (
            (match[1] + match[3], match[2]) if match[2] else (match[4] + match[6], match[5])
        )
    if number.startswith("(") and number.endswith(")"):
        return f"-{number[1:-1]}", unit
    if number == "-" and unit:  # an accountant's zero
        return "0", unit
    return (f"-{number[:-1]}" if number.endswith("-") else number), unit


def marks(number: str) -> str:
    """Return the decimal marks under which this is a bare number: "", ".", "," or ".,"."""
    if number.isdigit() and number.isascii():
        return ".,"
    return "".join(mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(number))


def is_number(cell: str) -> bool:
    return bool(marks(split_unit(cell)[0]))


def is_whole(cell: str) -> bool:
    """Tell whether `cell` is a number with no fraction, such as "3" or "3.0e+00"."""
    return is_number(cell) and value(cell).is_integer()


def proven_marks(cells: Iterable[str]) -> set[str]:
    """Return each mark under which, and only under which, some cell is a number."""
    return {marks(split_unit(cell)[0]) for cell in cells if "." in cell or "," in cell} & {".", ","}


def value(cell: str, mark: str | None = None) -> float:
    """Read a cell that is a number under `mark`, by default the first mark that reads it."""
    number = split_unit(cell)[0]
    return float(number.translate(_TO_PYTHON[mark or marks(number)[0]]))


def divisor(cell: str, mark: str) -> float:
    """Return what the digits of a number with no exponent are divided by: -100 for "-1.25"."""
    number = split_unit(cell)[0]
    return math.copysign(10 ** len(number.partition(mark)[2]), value(cell, mark))
