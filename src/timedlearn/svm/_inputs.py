"""Checks of an SVM's parameters and rows."""

import math
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import check_array

from timedlearn._checks import check_names, check_rows
from timedlearn._runtime import pieces
from timedlearn.neighbors import METRICS
from timedlearn.svm._training import TrainingSet

KERNELS = ("rbf", "linear", "precomputed")
GAMMA_RULES = ("scale", "auto")

#: Training values past these would overflow: squared, squared and summed, or as float32.
_LARGEST_VALUE = {"rbf": 1e140, "linear": 1e50, "precomputed": 1e30}


def candidates(name: str, given: Any, words: tuple[str, ...] = ()) -> list[Any]:
    """Return the values of a parameter that is a positive number, a word, or several of these."""
    is_sequence = isinstance(given, list | tuple | range) or np.ndim(given) == 1
    values = list(given) if is_sequence else [given]

    def is_valid(value: Any) -> bool:
        if isinstance(value, str):
            return value in words
        return (
            isinstance(value, Real) and not isinstance(value, bool) and 0 < float(value) < math.inf
        )

    if not values or not all(map(is_valid, values)):
        others = "".join(f"{word!r}, " for word in words)
        raise ValueError(
            f"{name} must be {others}a finite number above 0, or a sequence of these to choose "
            f"from; got {given!r}."
        )
    return [value if isinstance(value, str) else float(value) for value in values]


def checked_rows(estimator: Any, X: Any, kernel: str, *, reset: bool) -> Any:
    """Return X as a C-ordered float array or, if it is sparse and the kernel linear, as CSR."""
    if kernel == "linear" and sparse.issparse(X):
        rows = check_array(X, "csr", dtype=np.float64, estimator=estimator, input_name="X")
        check_names(estimator, rows, reset=reset)
        if rows.nnz and not 0 <= rows.indices.min() <= rows.indices.max() < rows.shape[1]:
            raise ValueError("The sparse matrix X has column indices outside its shape.")
        if not rows.has_canonical_format:
            rows = rows.copy()
            rows.sum_duplicates()
        values = rows.data[:, None]
    else:
        values = rows = check_rows(estimator, X, reset=reset)
        if not reset and kernel != "linear":
            return rows  # converted piece by piece
        values = rows = METRICS["euclidean"].encode(rows)
    if reset:
        _check_range(values, kernel)
    return rows


def _check_range(values: NDArray[Any], kernel: str) -> None:
    if kernel == "precomputed" and values.shape[0] != values.shape[1]:
        raise ValueError(
            f"A precomputed kernel must be a square matrix; X has shape {values.shape}."
        )
    largest = _LARGEST_VALUE[kernel]
    for part in pieces(*values.shape) if float(np.finfo(values.dtype).max) > largest else ():
        if max(float(values[part].max()), -float(values[part].min())) > largest:
            raise ValueError(f"X has values past {largest:g}, which overflow. Scale the features.")


def resolve_gamma(value: Any, rows: NDArray[Any], data: TrainingSet) -> float:
    """Turn "auto" into 1 / n_features, and "scale" into that over the variance of all values."""
    if not isinstance(value, str):
        return value
    width, weights = rows.shape[1], data.row_weights
    if value == "auto":
        return 1 / width
    # As in SVC, weights do not count. But those of a bootstrap, whole numbers with zeros among
    # them, say which rows there are.
    if weights is None or weights.all() or (weights % 1).any():
        weights = np.broadcast_to(1.0, len(rows))
    origin, total, mean, square = float(rows[data.ids[0], 0]), 0.0, 0.0, 0.0
    for part in pieces(*rows.shape):
        values = np.subtract(rows[part], origin, dtype=np.float64)
        total += width * float(weights[part].sum())
        mean += float(np.einsum("ij,i->", values, weights[part]))
        square += float(np.einsum("ij,ij,i->", values, values, weights[part]))
    variance = square / total - (mean / total) ** 2
    return 1 / width / variance if variance > 1e-300 else 1.0
