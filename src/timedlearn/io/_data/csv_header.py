"""Decide whether the first row of a table holds names or data.

It is a header if it differs from the rows below as names differ from values. Where it is both
like and unlike them, the user is asked.
"""

import math
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from timedlearn._table import MISSING, folded, is_date, quoted, tidy
from timedlearn.io._data.sheet import LABEL_NAMES, Options, is_number, is_whole, value
from timedlearn.io._data.training import Training


class _Evidence(NamedTuple):
    """The first row's numbers, and the columns of its text by how that relates to what is below."""

    numbers: list[float]
    above_numbers: list[int]
    recurring: list[int]
    new: list[int]
    #: The `new` ones whose column has few distinct values, so that a new one is a surprise.
    odd: list[int]


def is_header(
    place: str, first: list[str], body: list[list[str]], options: Options, like: Training | None
) -> bool:
    """Judge the row `first`, which stands at `place`, by the rows of `body`."""
    if options.header is not None:
        return options.header
    words = {folded(cell) for cell in first if not is_number(cell)}
    if _has_known_names(first, words, options, like):
        return True
    if like and 2 * sum(map(like.knows, words)) >= len(words - {""}) > 0:
        return False
    if not any(map(is_number, first)) and 3 * body.count(first) <= len(body):
        body = [row for row in body if row != first]  # joined files repeat their header
    numbers, names, recurring, new, odd = _evidence(first, body)
    if len(first) == 1 and " " not in first[0] and body and _are_sentences(body):
        return True
    if not body:
        return not numbers and not (like and like.has_only_text())
    # Numbers can be names if they rise, as years, wavelengths and pandas' 0, 1, 2... do.
    rising = len(numbers) > 1 and all(a < b for a, b in pairwise(numbers))
    counting = len(numbers) > 2 and numbers == list(range(len(numbers)))
    if len(names) > len(recurring) and (rising or len(names) > len(numbers)):
        return True
    if not numbers and names and len(names + new) > len(recurring):
        return True
    if not numbers and len(new) >= max(2, 3 * len(recurring)):
        return True
    if not recurring and words & set(LABEL_NAMES):
        return True
    fractions = any(is_number(c) and not is_whole(c) for c in body[0])
    if counting and not recurring and (odd or fractions):
        return True

    if (new or names) and not recurring and _is_a_scale(first, body):
        return True

    doubtful = names
    if not (doubtful or recurring):
        if not numbers:
            doubtful = new
        elif _is_steady(numbers) and (len(numbers) > 4 or all(map(float.is_integer, numbers))):
            doubtful = odd or [0] * (counting and len(numbers) > 4)
    if doubtful:
        raise ValueError(
            f"{place}, column {doubtful[0] + 1}: cannot tell whether {quoted(first[doubtful[0]])} "
            "is a name or a value. Correct the cell, or pass `header=True` or `header=False`."
        )
    return False


def joined_names(upper: list[str], lower: list[str], body: list[list[str]]) -> list[str] | None:
    """Return the names of a header of two rows, in which the upper one names groups of columns.

    A group's name is repeated, or stands over its first column alone. Then the lower row differs
    from a title's header by needing the upper one, for names that it repeats or lacks.
    """

    def repeats(row: list[str]) -> bool:
        return any(count > 1 for name, count in Counter(row).items() if name)

    groups = upper.copy()
    for column in range(1, len(groups)):
        groups[column] = groups[column] or groups[column - 1]
    is_needed = repeats(upper) or (groups != upper and (repeats(lower) or not all(lower[1:])))
    if not is_needed or len(set(upper) - {""}) < 2 or any(map(is_number, upper + lower)):
        return None
    if not (all(map(any, zip(upper[1:], lower[1:], strict=True))) and body):
        return None
    found = _evidence(lower, body)
    if not found.above_numbers and (found.recurring or len(found.odd) < 2):
        return None
    parts = (dict.fromkeys(filter(None, pair)) for pair in zip(groups, lower, strict=True))
    return [tidy(" ".join(each)) for each in parts]


def _are_sentences(rows: list[list[str]]) -> bool:
    return 2 * sum(" " in row[0] for row in rows) > len(rows)


def _is_steady(numbers: list[float]) -> bool:
    """Tell whether several numbers all rise or all fall."""
    return len(numbers) > 1 and {(a < b) - (a > b) for a, b in pairwise(numbers)} in ({1}, {-1})


def _is_a_scale(first: list[str], body: list[list[str]]) -> bool:
    """Recognise years or wavelengths, each far from all the values below it."""
    columns = [column for column, cell in enumerate(first) if is_number(cell)]
    if min(len(columns), len(body)) < 3 or not _is_steady([value(first[c]) for c in columns]):
        return False
    below = [value(row[c]) for row in body for c in columns if is_number(row[c])]
    low, high = min(below, default=-math.inf), max(below, default=math.inf)
    return not any(2 * low - high <= value(first[c]) <= 2 * high - low for c in columns)


def _has_known_names(
    first: list[str], words: set[str], options: Options, like: Training | None
) -> bool:
    given = (options.target, *options.ignore, *options.nominal, *options.columns)
    if any(isinstance(name, str) and name and folded(name) in words for name in given):
        return True
    if not (like and like.named):
        return False
    numbered = len(like.features) > 2 and set(like.features) <= set(first)
    used = set(map(folded, like.used()))
    return numbered or 2 * len(words & used) > len(used)


def _evidence(first: list[str], body: list[list[str]]) -> _Evidence:
    found = _Evidence([], [], [], [], [])
    for column, cell in enumerate(first):
        if is_number(cell):
            found.numbers.append(value(cell))
        elif cell not in MISSING:
            below = [row[column] for row in body if row[column] not in MISSING]
            distinct = set(map(folded, set(below)))
            numbers = sum(is_number(each) or is_date(each) for each in below)
            if is_date(cell) and any(map(is_date, below)):
                found.recurring.append(column)
            elif 2 * numbers > len(below) and below.count(cell) < 2:
                found.above_numbers.append(column)
            elif folded(cell) in distinct:
                found.recurring.append(column)
            else:
                found.new.append(column)
                found.odd.extend([column] * (5 * len(distinct) <= len(below)))
    return found
