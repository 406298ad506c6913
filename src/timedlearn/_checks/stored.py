"""Checks of the state that a saved model brings."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray


def check_stored(
    state: dict[str, Any],
    name: str,
    kinds: str,
    shape: tuple[int | None, ...],
    least: float = -math.inf,
    most: float = math.inf,
) -> NDArray[Any]:
    """Return an array of a saved model, given its dtype kinds, shape (None is any) and range."""
    array = state.get(name)
    if not isinstance(array, np.ndarray) or array.dtype.kind not in kinds:
        raise ValueError(f"The stored {name!r} is missing, or is not an array of the right type.")
    if array.ndim != len(shape) or any(
        size not in (None, actual) for size, actual in zip(shape, array.shape, strict=True)
    ):
        raise ValueError(f"The stored {name!r} has shape {array.shape}, not {shape}.")
    if array.size and not (least <= array.min() and array.max() <= most):
        raise ValueError(f"The stored {name!r} holds NaN or values outside {least} to {most}.")
    return array
