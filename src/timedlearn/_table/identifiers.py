"""Tell the columns that name things from those that describe them.

Identifiers and row counters are left out: they say nothing of new rows, and in a file that is
sorted by class they give the label away. Both are known by never repeating. By the birthday
paradox, a sample of a few times the root of the rows is enough to tell that.
"""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._table.columns import Category, Column

#: Run together in one case, "id" counts only after these, since "paid" and "humid" end in it too.
_SUBJECTS = "user|item|customer|client|student|patient|subject|member|product|store|order|session"
NAMES_AN_ID = re.compile(rf"(?i:(^|[\W_]|{_SUBJECTS})id\.?$|^id[\W_])|[a-z]I[Dd]$")
#: Fewer cells than this may all differ by chance.
LEAST_UNIQUE = 12

_NAMES_A_COUNTER = re.compile(r"(^|[\W_])(no|nr|number|key|index)\.?$", re.I)
_FILLED = 0.8  # of a counter's cells; people leave a few out
_EXPECTED_REPEATS = 8  # if chance would give so many, it is no chance that there is none


def are_unique(counts: NDArray[Any], share: float) -> bool:
    """Tell whether values hardly repeat, given their counts in a `share` of the rows."""
    # A sample of m cells has about m * share / 2 repeats for each further row that a value has.
    return bool(counts.sum() - len(counts) <= 0.1 * counts.sum() * share / 2)


def rows_per_value(counts: NDArray[Any], share: float) -> float:
    """Estimate it for the whole column, with the count of unseen values of Chao and Lin (2012)."""
    once, twice = np.sum(counts == 1), np.sum(counts == 2)
    unseen = once**2 * (1 - share) / max(2 * twice * (1 - share) + once * share, 1e-9)
    return float(counts.sum() / share / (len(counts) + unseen))


def could_count(first: NDArray[Any]) -> NDArray[np.bool_]:
    """Mark the columns whose cells, in a few rows, are whole numbers that all differ, or gaps."""
    could = first[0] == first[0]
    if first.dtype.kind == "f":
        could = np.count_nonzero(first == np.trunc(first), axis=0) >= _FILLED * len(first)
    whole = np.sort(first[:, could], axis=0)
    could[could] = (whole[1:] != whole[:-1]).all(axis=0)
    return could


def of_numbers(
    values: NDArray[Any], rows: NDArray[Any], name: str, counters: bool
) -> Column | None:
    """Return what a column of whole numbers is, if no quantity, given some rows in their order."""
    known, is_named = values[~np.isnan(values)], NAMES_AN_ID.search(name)
    if not ((np.abs(known) < 1e30).all() and (known % 1 == 0).all()):
        return None
    if (n_distinct := len(np.unique(known))) < len(known):
        return Category(is_numeric=True) if is_named and n_distinct > 2 else None
    if counters or n_distinct < (LEAST_UNIQUE if is_named else _FILLED * len(values)):
        return None
    steps = np.diff(known) / np.diff(rows[~np.isnan(values)])
    is_crowded = len(known) ** 2 / (2 * np.ptp(known)) >= _EXPECTED_REPEATS
    is_counter = is_crowded or (steps == steps[0]).all() or _NAMES_A_COUNTER.search(name)
    return Column(is_numeric=True) if is_counter or is_named else None
