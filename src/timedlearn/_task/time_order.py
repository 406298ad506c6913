"""Tell whether a table's rows are in time order, from a few thousand of them.

They are if a date column says so, or if the labels come in spells: neighbouring rows agree more
often than rows some way apart. A table that is sorted by class or by a feature has such runs too,
but its last rows are not like those to come, so it is told apart.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from timedlearn._task.drift import is_stale
from timedlearn._task.inputs import Inputs
from timedlearn._task.splitters import LATEST
from timedlearn._task.stratified import Rows, shuffled

_DATE_WORDS = frozenset({"date", "datetime", "timestamp"})
# These name running time if they stand alone. In "lead_time" or "year_built" they need not.
_CYCLES = frozenset({"time", "quarter", "month", "week", "day"})
_TIME_WORDS = _CYCLES | {"year", "period", "trend"}

_LEAST_ROWS = 50
_POINTS, _PAIRS = 128, 8192  # rows at which order is read, and at which labels are compared
_SIDE_ROWS, _CELLS = 1024, 2**17
_IN_ORDER = 0.9  # of a column's moves go one way
_FAR = 25  # rows are some way apart at this fraction of the table
_STRETCHES = 15
_LEAST_LEAD = 0.04  # the neighbours' lead in agreement, as a share of the chance to disagree
_LEAST_RUNS = 4  # for each class; two files that are each sorted by class have 2


class TimeOrder(NamedTuple):
    """A number for each of some rows, which rises with time, and the evidence for it in words."""

    times: Callable[[Rows], NDArray[Any]]
    why: str


def find_time_order(inputs: Inputs, labels: NDArray[np.int32]) -> TimeOrder | None:
    """Return the table's time order, if it has one in which the later classes can be learned."""
    if len(labels) < _LEAST_ROWS:
        return None
    order = _by_date(inputs, len(labels))
    if order is None and _has_spells(inputs, labels):
        order = TimeOrder(_positions, "their labels come in spells")
    return order if order and _can_learn_later(order, labels) else None


def given_time_order(inputs: Inputs, labels: NDArray[np.int32]) -> TimeOrder:
    """Follow a date column that is in order, or the only one there is, or else the rows."""
    if order := _by_date(inputs, len(labels)):
        return order
    dates = inputs.positions("date")
    if len(dates) > 1:
        raise ValueError(
            f"cv='time' cannot tell the order of time: the rows follow none of the dates in "
            f"{', '.join(map(inputs.title, dates))}. Sort them by the one that counts."
        )
    if dates:
        return TimeOrder(_values(inputs, dates[0]), f"cv='time', by {inputs.title(dates[0])}")
    return TimeOrder(_positions, "cv='time'")


def _positions(rows: Rows) -> NDArray[np.float64]:
    return rows.astype(np.float64)


def _values(inputs: Inputs, column: int) -> Callable[[Rows], NDArray[Any]]:
    """A row with no date is only ever learned from."""
    return lambda rows: np.nan_to_num(inputs.column(column, rows), nan=-np.inf)


def _spread(n_rows: int, count: int) -> Rows:
    return np.linspace(0, n_rows - 1, min(count, n_rows)).astype(np.int64)


def _direction(moves: NDArray[Any], least: int = 3) -> float:
    """Return the share of the moves that rise, less that of those that fall; 0 if too few move."""
    rises, falls = np.count_nonzero(moves > 0), np.count_nonzero(moves < 0)
    return (rises - falls) / (rises + falls) if rises + falls >= least else 0.0


def _column_order(inputs: Inputs, column: int, n_rows: int) -> TimeOrder | None:
    """The rows may run backwards, start again for each subject, or end in appended copies."""
    points = _spread(n_rows - 1, _POINTS)
    here, following = inputs.column(column, np.append(points, points + 1)).reshape(2, -1)
    if np.isnan(here).mean() > 1 / 2:
        return None
    why = f"they are in the order of {inputs.title(column)}"
    moves = np.diff(here[~np.isnan(here)])
    overall = _direction(moves)
    if abs(overall) == 1:  # the positions are finer than the dates
        return TimeOrder(lambda rows: overall * rows, why)
    if inputs.kinds[column] == "number" and inputs.schema.names[column].lower() in _CYCLES:
        return None  # if it starts again, that may be because the next year has begun
    others = _direction(moves[: _POINTS // 3], 20), _direction(following - here, 20)
    is_in_order = max(map(abs, (overall, *others))) >= 2 * _IN_ORDER - 1
    return TimeOrder(_values(inputs, column), why) if is_in_order else None


def _by_date(inputs: Inputs, n_rows: int) -> TimeOrder | None:
    alone = [j for j in inputs.named(_TIME_WORDS) if inputs.schema.names[j].lower() in _TIME_WORDS]
    numbers = [j for j in inputs.named(_DATE_WORDS) + alone if inputs.kinds[j] == "number"]
    orders = (_column_order(inputs, j, n_rows) for j in inputs.positions("date") + numbers)
    return next(filter(None, orders), None) if n_rows > 1 else None


def _leads(labels: NDArray[Any], rows: Rows) -> NDArray[np.int8]:
    """Give 1 to a row whose label is the next row's, less 1 if it is that of one some way on."""
    own, far = labels.take(rows), rows + max(10, len(labels) // _FAR)
    return (own == labels.take(rows + 1)).astype(np.int8) - (own == labels.take(far, mode="wrap"))


def _is_sure(leads: NDArray[np.int8]) -> bool:
    """McNemar's test, which a shuffled table passes 3 times in 100,000."""
    return bool(leads.sum() > 4 * math.sqrt(np.count_nonzero(leads)))


def _has_spells(inputs: Inputs, labels: NDArray[np.int32]) -> bool:
    rows = np.sort(shuffled(len(labels) - 1, 0)[:_PAIRS])
    leads = _leads(labels, rows)
    if not _is_sure(leads):
        return False
    # Sorted blocks lead only where they end, so look at the stretches in which labels change.
    stretch = np.arange(len(rows)) * _STRETCHES // len(rows)
    of_changes = stretch[labels.take(rows) != labels.take(rows + 1)]
    changes = np.bincount(of_changes, minlength=_STRETCHES)
    if not (changes.any() and _is_sure(leads[changes[stretch] >= changes.max() // 8])):
        return False
    lead = np.median((np.bincount(stretch, leads) / np.bincount(stretch))[of_changes])
    counts = np.bincount(labels.take(rows))
    n_runs = np.count_nonzero(np.diff(labels.take(_spread(len(labels), 8 * _PAIRS)))) + 1
    lead /= 1 - ((counts / len(rows)) ** 2).sum() or 1
    if lead < _LEAST_LEAD or n_runs < _LEAST_RUNS * np.count_nonzero(counts):
        return False
    some = rows[_spread(len(rows), max(32, min(2 * _POINTS, _CELLS // len(inputs.kinds))))]
    here, following = inputs.hashes(np.append(some, some + 1)).reshape(2, -1)
    is_copy = (here == following) & (labels.take(some) == labels.take(some + 1))
    if lead < 2 * is_copy.mean():  # the spells are of copies
        return False
    clocks = [j for j in inputs.named(_TIME_WORDS) if inputs.kinds[j] == "number"]
    points = _spread(len(labels), _POINTS)
    if any(_direction(np.diff(inputs.column(j, points))) >= 1 / 2 for j in clocks):
        return True
    return all(_is_a_clock(inputs, j, labels, rows) for j in _sorted_columns(inputs, some))


def _sorted_columns(inputs: Inputs, rows: Rows) -> list[int]:
    """Return the columns that rise or fall throughout, or whose categories each have one run."""
    values = inputs.matrix(rows)
    if sparse.issparse(values):
        return []
    moves = np.diff(values, axis=0)
    rises, falls = (moves > 0).sum(axis=0), (moves < 0).sum(axis=0)
    is_sorted = (rises == 0) != (falls == 0)
    for j in inputs.positions("category", "text"):
        is_sorted[j] = 0 < rises[j] + falls[j] < len(np.unique(values[:, j]))
    is_sorted &= (values == values[len(rows) // 2]).mean(axis=0) < 0.9  # else it may be by chance
    return np.flatnonzero(is_sorted).tolist()


def _is_a_clock(inputs: Inputs, column: int, labels: NDArray[np.int32], rows: Rows) -> bool:
    """Unlike a sorted feature, a clock ticks evenly, and the spells go on where it moves."""
    here, following = inputs.column(column, np.append(rows, rows + 1)).reshape(2, -1)
    moves = np.nan_to_num(following - here)
    is_even = np.abs(here - np.linspace(here[0], here[-1], len(here))).max() <= np.ptp(here) / 12
    if np.mean(moves == 0) > 1 / 3:
        return bool(is_even) and _is_sure(_leads(labels, rows[moves != 0]))
    return bool(is_even and np.mean(np.isclose(moves, np.median(moves), rtol=0.05, atol=0)) > 0.7)


def _sides(order: TimeOrder, n_rows: int, count: int) -> tuple[Rows, NDArray[np.bool_]]:
    """Return some rows, and which of them would be held out."""
    rows = shuffled(n_rows, 0)[:count]
    times = order.times(rows)
    return rows, times >= np.sort(times)[int((1 - LATEST) * len(rows))]


def _can_learn_later(order: TimeOrder, labels: NDArray[np.int32]) -> bool:
    """Refuse a split whose later rows are of one class, or largely of new ones."""
    rows, is_later = _sides(order, len(labels), _SIDE_ROWS)
    own = labels.take(rows)
    earlier, later = (np.bincount(own, side) for side in (~is_later, is_later))
    is_common = earlier + later >= len(rows) / 20
    if not earlier.any() or (is_common.sum() > 1 and np.count_nonzero(later) < 2):
        return False
    return bool(later[earlier < later / 10].sum() < later.sum() / 4)


def feature_shift(inputs: Inputs, order: TimeOrder, labels: NDArray[np.int32]) -> float:
    """Measure how far the later rows' numbers have moved, as far as they bear on the label.

    A column's move is that of the mean of its signs about the earlier median: 1 if all have passed
    it. Columns count by the share of those signs' variance that the classes explain.
    """
    count = max(_POINTS, min(_SIDE_ROWS, _CELLS // len(inputs.kinds)))
    rows, is_later = _sides(order, len(labels), count)
    if is_later.all() or sparse.issparse(inputs.X):
        return 0.0
    values, own = inputs.numbers(rows), labels.take(rows[~is_later])
    past = np.sort(values[~is_later], axis=0)  # gaps come last
    median = past[(past == past).sum(axis=0) // 2, np.arange(past.shape[1])]
    signs = (values > median).astype(np.float32) - (values < median)
    earlier, later = signs[~is_later], signs[is_later]
    moves, earlier = (
        np.abs(later.mean(axis=0) - earlier.mean(axis=0)),
        earlier - earlier.mean(axis=0),
    )
    sizes = np.bincount(own)
    by_class = np.einsum("kn,nj->kj", own == np.flatnonzero(sizes)[:, None], earlier)
    explained = (by_class**2 / sizes[sizes > 0, None]).sum(axis=0) / ((earlier**2).sum(axis=0) + 1)
    explained[is_stale(past, values[is_later])] = 0
    # The 1 / rows is what chance explains, and keeps useless columns from deciding.
    return float(explained @ moves / (explained.sum() + len(sizes) * 4 / len(own)))
