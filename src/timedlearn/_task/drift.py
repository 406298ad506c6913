"""Guard a model against what holds only for the past."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._task.intervals import STEADY, gain_over_baseline
from timedlearn._task.metrics import HeldOut
from timedlearn._task.split import Split

_MOST_ROWS = 2048
# These gave the least log loss on later rows, on the tables that bench/dependent_rows.py tunes on.
_LASTING, _LOST_BY_SHIFT, _MOST_SHIFT, _DOUBT = 0.95, 0.8, 0.6, 3
_IF_UNSTEADY = 0.02  # not 0, so that the rows keep their order


def stale_columns(
    values: NDArray[Any], n_categories: NDArray[Any], split: Split
) -> NDArray[np.bool_]:
    """Mark the features whose later values lie mostly outside the earlier ones, like time itself.

    A model would tell the past's spells apart by them, and take all later rows for the last spell.
    """
    if split.kind != "time" or not split.n_folds:
        return np.zeros(values.shape[1], bool)
    past = values[split.first_folds[0].train[:_MOST_ROWS]]
    later = values[: split.n_held : 1 + split.n_held // _MOST_ROWS]
    stale = is_stale(past, later)
    for column in np.flatnonzero(n_categories):
        cells = later[:, column]
        stale[column] = np.mean(~np.isin(cells, past[:, column]) & ~np.isnan(cells)) > 1 / 2
    return stale & (not stale.all())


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
