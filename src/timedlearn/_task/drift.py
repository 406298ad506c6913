"""Find the features that help on the past, but not on later rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._task.split import Split

_MOST_ROWS = 2048


def stale_columns(
    values: NDArray[Any], n_categories: NDArray[Any], split: Split
) -> NDArray[np.bool_]:
    """Mark the features whose later values lie mostly outside the earlier ones."""
    if split.kind != "time" or not split.n_folds:
        return np.zeros(values.shape[1], bool)
    past = values[split.first_folds[0].train[:_MOST_ROWS]]
    later = values[: split.n_held : 1 + split.n_held // _MOST_ROWS]
    is_outside = (later > np.fmax.reduce(past)) | (later < np.fmin.reduce(past))
    return is_outside.mean(axis=0) > 0.5
