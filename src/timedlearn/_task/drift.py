"""Guard a model against what holds only for the past."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._task.intervals import STEADY, gain_over_baseline
from timedlearn._task.metrics import HeldOut
from timedlearn._task.split import Split

_MOST_ROWS, _MOST_TRENDS = 2048, 16
_STRETCHES, _STRAIGHT = 10, 0.8  # lines explain so much of independent shares 1 time in 2,000
# These gave the least log loss on later rows, on the tables that bench/dependent_rows.py tunes on.
_LASTING, _LOST_BY_SHIFT, _MOST_SHIFT, _DOUBT = 0.95, 0.8, 0.6, 3
_IF_UNSTEADY = 0.02  # not 0, so that the rows keep their order


def stale_columns(
    values: NDArray[Any], n_categories: NDArray[Any], split: Split
) -> NDArray[np.bool_]:
    """Mark the features whose later values lie mostly outside the earlier ones, like time itself.

    A model would tell the past's spells apart by them, and take all later rows for the last spell.
    But one with which the labels rise or fall throughout still helps, and is not marked.
    """
    if split.kind != "time" or not split.n_folds:
        return np.zeros(values.shape[1], bool)
    places = split.first_folds[0].train[:_MOST_ROWS]
    held = np.arange(0, split.n_held, 1 + split.n_held // _MOST_ROWS)
    past, later, labels = values[places], values[held], split.labels[np.append(places, held)]
    stale = is_stale(past, later)
    for column in np.flatnonzero(stale)[:_MOST_TRENDS]:
        stale[column] = not _is_a_trend(np.append(past[:, column], later[:, column]), labels)
    for column in np.flatnonzero(n_categories):
        cells = later[:, column]
        stale[column] = np.mean(~np.isin(cells, past[:, column]) & ~np.isnan(cells)) > 1 / 2
    return stale & (not stale.all())


def _is_a_trend(values: NDArray[Any], labels: NDArray[Any]) -> bool:
    """Tell whether straight lines explain how the classes' shares differ between stretches."""
    parts = np.array_split(labels[np.argsort(values, kind="stable")], _STRETCHES)
    shares = np.array([np.bincount(own, None, labels.max() + 1) / (len(own) or 1) for own in parts])
    steps = np.arange(_STRETCHES) - (_STRETCHES - 1) / 2
    explained = ((steps @ shares) ** 2).sum() / (steps @ steps)
    return bool(explained > _STRAIGHT * _STRETCHES * shares.var(axis=0).sum() + 1e-9)


def is_stale(past: NDArray[Any], later: NDArray[Any]) -> NDArray[np.bool_]:
    is_outside = (later > np.fmax.reduce(past)) | (later < np.fmin.reduce(past))
    return is_outside.mean(axis=0) > 1 / 2


def lasting_share(proba: NDArray[Any], held: HeldOut, prior: NDArray[Any]) -> float:
    """Return what to multiply a model's log odds against the prior by, for the rows to come.

    In time order some of what was learned wears off, and a gain that is not steady may be chance.
    """
    if not held.is_in_time:
        return 1.0
    gain, error = gain_over_baseline(proba, held, prior)
    lasting = _LASTING - _LOST_BY_SHIFT * min(held.shift, _MOST_SHIFT)
    if not gain > STEADY * error:
        return lasting * _IF_UNSTEADY
    return lasting * (1 - _DOUBT * (error / gain) ** 2)  # as in James and Stein's estimate
