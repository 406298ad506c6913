"""Give a feature's text its type: numbers, dates or categories.

A column that is not plainly one thing gets an error or a warning; none changes type unannounced.
"""

import re
from collections import Counter
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from timedlearn._table import Kind, is_date, quoted, read_dates, warn
from timedlearn.io._data import numerals
from timedlearn.io._data.text_column import FEW_CODES, RARE, TextColumn

_SPREADSHEET_EPOCH = np.datetime64("1899-12-30", "s")
_TRUTH = {"true": 1.0, "false": 0.0}


class Feature(NamedTuple):
    values: NDArray[Any] | pd.Categorical
    unit: str = ""


def typed_feature(column: TextColumn, kind: Kind | None, day_first: bool | None) -> Feature:
    """Read a column as `kind`, or as its cells suggest. `day_first` is the training file's."""
    if kind == "number" and all(
        word.lower() in _TRUTH for word in column.words[~column.is_missing]
    ):
        values = np.array([_TRUTH.get(word.lower(), np.nan) for word in column.words])
        return Feature(values[column.codes])
    is_free = kind is None
    if kind == "date" or (is_free and _looks_like_dates(column)):
        dates = _dates(column, day_first, is_free)
        return Feature(_categories(column) if dates is None else dates)
    if kind == "category" or (is_free and _looks_nominal(column)):
        return Feature(_categories(column))
    if column.is_text.any():
        raise _stray_error(column, column.is_text, "a number", is_free)
    return _numbers(column)


def shown_order(column: TextColumn) -> bool | None:
    """Return the order of day and month that a column proves, if any."""
    is_open = _looks_like_dates(column) and not all(s[:4].isdigit() for s in column.shapes[0] if s)
    return read_dates(column.words.tolist()).day_first if is_open else None


def as_moments(seconds: NDArray[np.float64]) -> NDArray[np.datetime64]:
    return np.datetime64("1970-01-01", "us") + np.round(seconds * 1e6) * np.timedelta64(1, "us")


def _stray_error(column: TextColumn, strays: NDArray[Any], what: str, is_free: bool) -> ValueError:
    words = column.words[strays][:5].tolist()
    advice = f"Correct it, or if it means a gap, pass `missing={words!r}`."
    if is_free:
        advice += f" If the column holds categories, pass `nominal=[{column.name!r}]`."
    return column.error(strays, f"{{}} is not {what}. {advice}")


def _categories(column: TextColumn) -> pd.Categorical:
    words = column.one_spelling()
    categories = pd.Index(sorted(set(words) - {""}), dtype=object)
    codes = categories.get_indexer(pd.Index(words, dtype=object))
    return pd.Categorical.from_codes(codes[column.codes], categories)


def _looks_nominal(column: TextColumn) -> bool:
    """Tell categories such as 2, 3, 4, "5more", and ticket numbers, from numbers with a slip."""
    n_numbers, n_text = column.is_number.sum(), column.is_text.sum()
    units = {
        numerals.split_unit(shape)[1] for shape in column.shapes[0] if numerals.is_number(shape)
    }
    if n_text and not n_numbers:
        return True
    is_sized = len(units - {""}) > 1 and any(unit.isalpha() for unit in units)  # 500 g, 1 kg
    if not (n_text or is_sized):
        return False
    text_rows, number_rows = column.counts[column.is_text], column.counts[column.is_number].sum()
    are_codes = n_numbers <= FEW_CODES and all(
        map(numerals.is_whole, column.words[column.is_number])
    )
    recurs = n_text and text_rows.min() > 2 and RARE * text_rows.sum() >= number_rows
    is_varied = n_text > FEW_CODES and 2 * RARE * n_text > n_numbers
    if not (is_sized or n_text > n_numbers or is_varied or (are_codes and recurs)):
        return False
    mixture = (
        "units"
        if is_sized
        else f"numbers with text such as {quoted(min(column.words[column.is_text]))}"
    )
    warn(
        f"{column.title} mixes {mixture}, and is read as categories. Confirm that with "
        f"`nominal=[{column.name!r}]`."
    )
    return True


def _looks_like_dates(column: TextColumn) -> bool:
    return 2 * column.where(is_date).sum() > (~column.is_missing).sum()


def _dates(column: TextColumn, day_first: bool | None, is_free: bool) -> NDArray[Any] | None:
    """Return the dates; None if they are codes that only look like dates, such as 20-45-11."""
    orders = (column.options.day_first, column.sheet.day_first, day_first)
    known = next((order for order in orders if order is not None), None)
    words = column.words.tolist() if is_free else _spelled_as_dates(column)
    dates = read_dates(words, known, insist=orders[0] is not None)
    strays = np.isnan(dates.seconds) & ~column.is_missing
    if is_free and orders[0] is None and 2 * strays.sum() > (~column.is_missing).sum():
        return None
    if strays.any():
        order = {None: "", True: " with the day first", False: " with the month first"}
        raise _stray_error(column, strays, f"a date{order[dates.day_first]}", is_free)
    if dates.ambiguous:
        raise column.error(
            column.words == dates.ambiguous,
            "the date {} is ambiguous, since the day or the month may come first. Pass "
            "`day_first=True` or `day_first=False`.",
        )
    return as_moments(dates.seconds)[column.codes]


def _spelled_as_dates(column: TextColumn) -> list[str]:
    """In a column known to hold dates, respell 20240131 and a spreadsheet's 45322."""
    words = column.words.copy()
    for n in np.flatnonzero(column.is_number):
        if re.fullmatch(r"[0-9]{8}", word := words[n]):
            words[n] = f"{word[:4]}-{word[4:6]}-{word[6:]}"
        elif re.fullmatch(r"[0-9]{5}(\.[0-9]+)?", word):
            words[n] = str(_SPREADSHEET_EPOCH + np.timedelta64(round(float(word) * 86400), "s"))
    return words.tolist()


def _numbers(column: TextColumn) -> Feature:
    parts = {
        each: numerals.split_unit(each) for each in column.shapes[0] if each not in numerals.MISSING
    }
    unit = _unit(column, {each: unit for each, (_, unit) in parts.items()})
    mark = _decimal_mark(
        column, {each: numerals.marks(number) for each, (number, _) in parts.items()}
    )
    read = numerals.value if column.digits is None else numerals.divisor
    values = np.full(len(column.words), np.nan)
    values[column.is_number] = [read(word, mark) for word in column.words[column.is_number]]
    if np.isinf(values).any():
        raise _stray_error(column, np.isinf(values), "a finite number", is_free=False)
    for n in np.flatnonzero(np.abs(values) >= 2**53):
        if (word := column.words[n]).isdigit() and Decimal(word) != Decimal(values[n]):
            warn(f"{column.title}: {quoted(word)} has too many digits to be kept exactly.")
            break
    if unit:
        reading = "as fractions" if unit == "%" else "without it"
        warn(f"{column.title}: numbers with the sign {unit} are read {reading}.")
    values = values[column.codes] if column.digits is None else column.digits / values[column.codes]
    return Feature(values / 100 if unit == "%" else values, unit)


def _unit(column: TextColumn, units: dict[str, str]) -> str:
    """Return the one unit of all the shapes in `units`. A zero needs none."""
    shapes, shape = column.shapes
    rows = Counter[str]()
    for each, count in zip(shapes, np.bincount(shape, column.counts), strict=True):
        if each in units and each != "0":
            rows[units[each]] += count
    usual = max(rows, key=rows.__getitem__, default="")
    if len(rows) > 1:
        strays = column.where(lambda each: each != "0" and units.get(each, usual) != usual)
        raise column.error(strays, "{} has another unit than the rest of the column.")
    return usual


def _decimal_mark(column: TextColumn, marks: dict[str, str]) -> str:
    """Take the mark from the user, else from this column, else from the rest of the file."""
    points = column.counts @ column.where(lambda each: marks.get(each) == ".")
    commas = column.counts @ column.where(lambda each: marks.get(each) == ",")
    mark = column.options.decimal or ("," if commas > points else "." if points else "")
    if mark:
        strays = column.where(lambda each: mark not in marks.get(each, mark))
        if strays.any():
            problem = f"{{}} is not a number when the decimal mark is {mark!r}, as in this column."
            raise column.error(strays, problem)
        return mark
    # What is left has two readings if it has a mark at all.
    shown = column.sheet.decimal
    unsafe = {None: ".,", "": ",", ".": ",", ",": "."}[shown]
    doubtful = column.where(lambda each: any(sign in each for sign in unsafe))
    if doubtful.any() and not shown:
        raise column.error(
            doubtful,
            "{} is ambiguous, since the mark may be a decimal or group thousands. Pass "
            "`decimal=','` or `decimal='.'`.",
        )
    if doubtful.any():
        warn(
            f"{column.title}: the mark in {quoted(column.words[doubtful][0])} is taken to group "
            f"thousands, since other numbers have {shown!r} as their decimal mark."
        )
    return shown or "."
