"""Decide from a sample how each column is read: as a number, category, date or text, or not at all.

Identifiers and row counters are left out: they say nothing of new rows, and in a file that is
sorted by class they give the label away. Both are known by never repeating. By the birthday
paradox, a sample of a few times the root of the rows is enough to tell that.
"""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from timedlearn._runtime import checkpoint
from timedlearn._table.messages import listed, quoted
from timedlearn._table.old.dates import is_date, read_dates
from timedlearn._table.old.frame import Columns, Words

KINDS = ("number", "category", "date", "text", "ignored")

_FEW_VALUES = 20  # so few are a category, whatever they look like
_NEARLY_ALL = 0.9  # of the cells must be numbers or dates; the others are then gaps
_FIRST_LOOK = 24  # rows, on which nearly every column of numbers proves to be no identifier
_MOST_SUSPECTS = 32
_EXPECTED_REPEATS = 8  # if chance would give so many, it is no chance that there is none
_NAMES_AN_ID = re.compile(r"(?i:(^|[\W_])(id|no|nr|number|key|index)\.?$|^id[\W_])|[a-z]I[Dd]$")
_WORD = re.compile(r"[\u3000-\ud7ff]|\S+")  # East Asian scripts have no spaces


class Reading(NamedTuple):
    """How one column is read."""

    kind: str
    #: The time to encode a cell, in cells of plain numbers.
    cost: float = 1.0
    #: Whether it is a number or a date that is written as text.
    is_spelled: bool = False


NUMBER, IGNORED = Reading("number"), Reading("ignored", 0.0)


def read_kinds(table: Columns, given: Mapping[int, str]) -> list[Reading]:
    """Type the columns; `given` maps some positions to the user's own choice."""
    size = min(table.n_rows, max(1000, 8 * math.isqrt(table.n_rows)))
    sample = np.random.default_rng(0).choice(table.n_rows, size, replace=False)
    word_sample = sample[: max(500, size // 2)]
    declared = table.kinds()
    readings = [NUMBER] * table.n_columns
    for j, dtype in enumerate(declared):
        kind = given.get(j)
        if kind == "ignored":
            readings[j] = IGNORED
        elif dtype in ("number", "date") and kind in (None, "number", "date"):
            readings[j] = Reading("date", 8.0) if (kind or dtype) == "date" else NUMBER
        else:
            checkpoint()
            readings[j] = _of_words(table.words(j, word_sample), table.n_rows, kind, dtype)
    numbers = [j for j, dtype in enumerate(declared) if dtype == "number" and j not in given]
    identifiers = _numeric_identifiers(table, numbers, sample)
    if len(identifiers) < sum(reading != IGNORED for reading in readings):  # else they are all
        for j in identifiers:
            readings[j] = IGNORED
    return readings


def given_kinds(columns: Any, names: list[Any]) -> dict[int, str]:
    """Check the user's mapping from name to kind, and key it by position."""
    if columns is None:
        return {}
    if not isinstance(columns, Mapping):
        raise ValueError(f"columns must be None or a dict from name to kind; got {columns!r}.")
    place = {name: j for j, name in enumerate(names)}
    for name, kind in columns.items():
        if name not in place:
            known = listed(list(map(str, names)))
            raise ValueError(f"There is no column {quoted(str(name))} among {known}.")
        if not isinstance(kind, str) or kind not in KINDS:
            raise ValueError(f"Column {quoted(str(name))}: {kind!r} is not one of {listed(KINDS)}.")
    return {place[name]: kind for name, kind in columns.items()}


def spelled_numbers(words: list[str]) -> NDArray[np.float64]:
    """Read words as numbers; NaN where one is none."""
    return np.asarray(pd.to_numeric(np.array(words, object), errors="coerce"), np.float64)


def _of_words(cells: Words, n_rows: int, kind: str | None, dtype: str) -> Reading:
    words, counts = cells.words, np.bincount(cells.codes + 1)[1:]
    kind = kind or _kind_of_words(words, counts, n_rows, dtype)
    distinct_share = len(words) / len(cells.codes)
    cost = (1 if dtype == "category" else 6) + 100 * distinct_share**2
    if kind == "text":
        cost += 4 * sum(map(len, words)) / max(1, len(words))
    elif kind == "date":
        cost += 8 + 200 * distinct_share**2
    return IGNORED if kind == "ignored" else Reading(kind, cost, kind in ("number", "date"))


def _kind_of_words(words: list[str], counts: NDArray[Any], n_rows: int, dtype: str) -> str:
    n_cells = int(counts.sum())
    nearly_all = _NEARLY_ALL * n_cells
    some = words[:: max(1, len(words) // 50)]
    is_like_dates = any(map(is_date, some[:: max(1, len(some) // 4)]))
    if is_like_dates and counts[np.isfinite(read_dates(words).seconds)].sum() >= nearly_all:
        return "date"
    if len(words) <= _FEW_VALUES:
        return "category" if words else "ignored"
    if sum(len(_WORD.findall(word)) for word in some) >= 2 * len(some) and len(words) > n_cells / 3:
        return "text"
    # The repeats in a sample of m cells number about m * m / 2n for each further row a value has.
    is_unique = n_cells - len(words) <= 0.1 * n_cells**2 / (2 * n_rows)
    numbers = spelled_numbers(words)
    is_number = counts[~np.isnan(numbers)].sum() >= nearly_all
    is_whole = (numbers == np.floor(numbers)).all()
    is_code = is_whole and (is_unique or dtype == "category")
    has_leading_zeros = any(re.match(r"0\d", word) for word in words[:50])  # as postcodes have
    if is_number and not is_code and not has_leading_zeros:
        return "number"
    return "ignored" if is_unique else "category"


def _numeric_identifiers(table: Columns, columns: list[int], sample: NDArray[Any]) -> list[int]:
    if not columns or len(sample) < _FIRST_LOOK // 2:
        return []
    checkpoint()
    first = np.sort(table.matrix(columns, sample[:_FIRST_LOOK]), axis=0)
    could_be = (first == np.floor(first)).all(axis=0) & (first[1:] > first[:-1]).all(axis=0)
    rows = np.sort(sample)
    return [
        j
        for j in np.array(columns)[could_be][:_MOST_SUSPECTS].tolist()
        if _is_identifier(table.numbers(j, rows), rows, table.names[j])
    ]


def _is_identifier(values: NDArray[np.float64], rows: NDArray[Any], name: str) -> bool:
    """Tell whether whole numbers never repeat, and either count the rows or are named as ids."""
    if not (np.isfinite(values) & (values == np.floor(values))).all():
        return False
    if len(np.unique(values)) < len(values):
        return False
    steps = np.diff(values) / np.diff(rows)
    is_crowded = len(values) ** 2 / (2 * np.ptp(values)) >= _EXPECTED_REPEATS
    return bool(is_crowded or (steps == steps[0]).all() or _NAMES_AN_ID.search(name))
