"""Checks of sample weights."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def check_weights(sample_weight: Any, n_rows: int) -> NDArray[np.float64] | None:
    """Return one finite weight, zero or more, for each row; None stays None. Do not change it."""
    if sample_weight is None:
        return None
    try:
        weights = np.asarray(sample_weight, np.float64)
    except (TypeError, ValueError):
        raise ValueError("sample_weight must hold numbers.") from None
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    largest = weights.max()
    if not (weights.min() >= 0 and largest < np.inf):
        row = int(np.argmin((weights >= 0) & (weights < np.inf)))
        raise ValueError(
            f"sample_weight must be finite and not negative, but row {row} has {weights[row]}."
        )
    if not largest:
        raise ValueError("sample_weight is zero for all rows; at least one weight must not be.")
    return weights
