"""Turn `cv` and `groups` into the splitter that holds out the rows most like those to come."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import model_selection
from sklearn.utils import _safe_indexing

from timedlearn._task.inputs import Inputs
from timedlearn._task.oversampling import TINY, CopyFinder
from timedlearn._task.repeats import hash_rows
from timedlearn._task.splitters import LATEST, GivenSplitter, GroupSplitter, Splitter, TimeSplitter
from timedlearn._task.stratified import Rows
from timedlearn._task.subjects import find_subjects, subjects_of
from timedlearn._task.target import Target
from timedlearn._task.time_order import feature_shift, find_time_order, given_time_order

_WORDS = ("auto", "random", "time")


def check_cv(cv: Any) -> None:
    if isinstance(cv, str):
        is_valid = cv in _WORDS
    elif isinstance(cv, Integral):
        is_valid = int(cv) > 1
    else:
        is_valid = not isinstance(cv, type) and (hasattr(cv, "split") or isinstance(cv, Iterable))
    if not is_valid:
        raise ValueError(
            "cv must be 'auto', 'random', 'time', a number of folds, a scikit-learn splitter or a "
            f"list of (train, test) rows; got {cv!r}."
        )


def _checked_groups(groups: Any, n_rows: int) -> Any:
    """Return the groups, if any, in a form that can be read by rows. A column is not converted."""
    if groups is None:
        return None
    groups = groups if hasattr(groups, "iloc") else np.asarray(groups)
    if groups.shape != (n_rows,):
        raise ValueError(f"groups has shape {groups.shape}, but X has {n_rows} rows.")
    return groups


def choose_splitter(
    cv: Any, cells: Any, schema: Any, target: Target, groups: Any = None, most: float = math.inf
) -> Splitter:
    """Look at a sample of the table, no larger than the `most` rows that the fit will use.

    `cells` and `schema` are the table's. Without a schema, `cells` is a matrix of numbers.
    """
    check_cv(cv)
    inputs, labels = Inputs(cells, schema), target.labels
    groups = _checked_groups(groups, len(labels))
    given = None if groups is None else _reader_of(groups)
    if not isinstance(cv, str):
        pairs = _given_pairs(cv, inputs.X, target, groups)
        reason = "Held out the rows that cv names."
        copies = _copies_within(pairs, inputs, labels) if len(labels) <= TINY else None
        return GivenSplitter(target=target, reason=reason, pairs=pairs, groups=given, copies=copies)
    if given and cv != "time":
        reason = "Held out whole groups, because groups were given."
        return GroupSplitter(target=target, reason=reason, groups=given)
    if cv == "random":
        return Splitter(target=target, reason="Held out random rows, because cv='random'.")
    copies = CopyFinder(inputs, labels)
    if cv == "auto" and (column := find_subjects(inputs, labels, most)) is not None:
        reason = (
            f"Held out whole groups by {inputs.title(column)}, because its rows nearly always "
            "share a label."
        )
        found = partial(subjects_of, inputs, column)
        return GroupSplitter(target=target, reason=reason, groups=found, unused=(column,))
    with np.errstate(invalid="ignore", over="ignore"):  # cells may be infinite
        order = (
            find_time_order(inputs, labels) if cv == "auto" else given_time_order(inputs, labels)
        )
    if order is None:
        reason = "Held out random rows, because no time order or groups were found."
        return Splitter(target=target, reason=reason, copies=copies)
    reason = f"Held out the latest {LATEST:.0%} of the rows, because {order.why}."
    shift = feature_shift(inputs, order, labels)
    return TimeSplitter(target=target, reason=reason, copies=copies, times=order.times, shift=shift)


def _reader_of(groups: Any) -> Callable[[Rows], NDArray[Any]]:
    return lambda rows: pd.factorize(_safe_indexing(groups, rows), use_na_sentinel=False)[0]


def _copies_within(pairs: list[tuple[Rows, Rows]], inputs: Inputs, labels: Any) -> CopyFinder:
    """Merge copies that no split parts, so that a weight of 2 and a repeated row are the same."""
    sides = np.zeros((len(labels), len(pairs)))
    for fold, (train, test) in enumerate(pairs):
        sides[train, fold], sides[test, fold] = 1, 2
    return CopyFinder(inputs, labels, hash_rows(sides) * np.uint64(3))  # unlike a feature's hash


def _given_pairs(cv: Any, X: Any, target: Target, groups: Any) -> list[tuple[Rows, Rows]]:
    if isinstance(cv, Integral):
        folds = "StratifiedKFold" if groups is None else "StratifiedGroupKFold"
        cv = getattr(model_selection, folds)(cv)
    if hasattr(cv, "split"):
        y = target.classes if target.classes.dtype.kind in "biuU" else np.arange(target.n_classes)
        cv = cv.split(X, y.take(target.labels), groups)
    pairs = [_checked_pair(pair, n, len(target.labels)) for n, pair in enumerate(cv)]
    if not pairs:
        raise ValueError("cv gives no split. If it is a generator, it is used up: pass a list.")
    return pairs


def _checked_pair(pair: Any, number: int, n_rows: int) -> tuple[Rows, Rows]:
    sides = [np.asarray(side) for side in pair] if isinstance(pair, Iterable) else []
    if len(sides) != 2 or any(side.ndim != 1 for side in sides):
        raise ValueError(f"Split {number} of cv is not a pair of (train, test) lists of rows.")
    is_on = np.zeros((2, n_rows), bool)
    for name, side, marks in zip(("train", "test"), sides, is_on, strict=True):
        where = f"The {name} rows of split {number} of cv"
        is_mask = side.dtype.kind == "b" and len(side) == n_rows
        if not (side.any() if is_mask else len(side)):
            raise ValueError(f"{where} are empty.")
        if not is_mask and side.dtype.kind not in "iu":
            raise ValueError(f"{where} must be whole numbers, or a mask of all {n_rows} rows.")
        if not is_mask and not -n_rows <= side.min() <= side.max() < n_rows:
            stray = side.max() if side.max() >= n_rows else side.min()
            raise ValueError(
                f"{where} include {stray}, which is out of range: X has {n_rows} rows."
            )
        marks[side] = True
    if (both := np.flatnonzero(is_on[0] & is_on[1])).size:
        raise ValueError(
            f"The train and test rows of split {number} of cv overlap: {len(both):,} are in both, "
            f"such as row {both[0]}. The score would be too good."
        )
    return np.flatnonzero(is_on[0]), np.flatnonzero(is_on[1])
