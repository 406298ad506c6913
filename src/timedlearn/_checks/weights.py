"""Checks of sample and class weights."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.class_weight import compute_class_weight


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


def weigh_classes(
    class_weight: Any, classes: NDArray[Any], codes: NDArray[Any], weights: NDArray[Any] | None
) -> NDArray[np.float64] | None:
    """Multiply checked sample weights by `class_weight`: None, "balanced" or a dict by label."""
    if class_weight is None:
        return weights
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(codes, weights, len(classes))
        factors = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1)
    elif isinstance(class_weight, dict):
        factors = compute_class_weight(class_weight, classes=classes, y=classes)
        if not (np.isfinite(factors).all() and factors.min() >= 0 and factors.max() > 0):
            raise ValueError("class_weight must be finite, not negative and not all zero.")
    else:
        raise ValueError(f"class_weight must be None, 'balanced' or a dict; got {class_weight!r}.")
    return factors.take(codes) if weights is None else factors.take(codes) * weights
