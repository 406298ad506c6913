"""Checks of X.

Plain NumPy input takes a short path, since scikit-learn's checks alone cost more than a one-row
prediction. Everything else, and everything wrong, goes through scikit-learn for its messages.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import (
    check_array,
    check_is_fitted,
)

from timedlearn._engine.metrics import METRICS
from timedlearn._engine.validation._names import check_names

#: A sparse matrix is densified up to this size and refused above it.
MAX_DENSE_BYTES = 2**31


class RowValueError(ValueError):
    """X holds a value that the estimator cannot take. The message gives its place."""


def check_fitted(estimator: Any) -> None:
    """Raise NotFittedError unless `estimator` has its classes."""
    if "classes_" not in estimator.__dict__:
        check_is_fitted(estimator, "classes_")


def check_rows(estimator: Any, X: Any, *, reset: bool = False) -> NDArray[Any]:
    """Return X as a finite, dense, numeric 2-D array, in its own dtype and memory order.

    With `reset`, record its width and column names on `estimator`. Otherwise require a fitted
    estimator that saw the same ones.
    """
    state = estimator.__dict__
    if not reset:
        check_fitted(estimator)
    if _is_plain(X) and "feature_names_in_" not in state:
        if reset:
            check_names(estimator, X, reset=True)
        if X.shape[1] == estimator.n_features_in_ and _surely_finite(X):
            return X
    rows = check_array(densify(X), ensure_all_finite=False, estimator=estimator, input_name="X")
    if rows.dtype.kind not in "biuf" or rows.dtype.itemsize > 8:
        if rows.dtype.kind in "mM":
            raise ValueError(f"X must hold numbers, but its dtype is {rows.dtype}.")
        rows = rows.astype(np.float64)
    named = hasattr(X, "columns")
    if named:  # wrong columns are the likelier cause of any NaN
        check_names(estimator, X, reset=reset)
    if not _surely_finite(rows):
        finite = np.isfinite(rows)
        if not finite.all():
            row, column = np.unravel_index(np.argmin(finite), finite.shape)
            what = "NaN" if np.isnan(rows[row, column]) else "infinity"
            raise RowValueError(f"X contains {what}, first at row {row}, column {column}.")
    if not named:
        check_names(estimator, rows, reset=reset)
    return rows


def check_table(estimator: Any, X: Any, *, numeric: bool) -> tuple[Any, Any]:
    """Prepare X to be read by rows, and record its width and column names on `estimator`.

    Return an array, a CSR matrix or a data frame, and the dtype of a `numeric` pandas frame. Only
    the first row's values are checked, and only if `numeric`: else they may be text or anything.
    """
    if sparse.issparse(X):
        X = X.tocsr()
    elif isinstance(X, list | tuple) and X and isinstance(X[0], str | bytes | dict):
        X = np.fromiter(X, object, len(X))
    elif not hasattr(X, "iloc") and not (hasattr(X, "vstack") and not numeric):  # pandas, Polars
        given, X = X, np.asarray(X)
        if X.dtype.kind in "SU" and isinstance(given, list | tuple):
            X = np.array(given, dtype=object)  # keep the numbers of a mixed row
        elif numeric and X.dtype.kind == "O" and isinstance(given, list | tuple):
            X = check_array(X, ensure_all_finite=False, input_name="X")  # None becomes NaN
        if hasattr(given, "columns"):
            check_names(estimator, given, reset=True)
    if not X.shape or 0 in X.shape or (numeric and len(X.shape) != 2):
        check_array(X, accept_sparse=True, estimator=estimator, input_name="X")  # raises
    if hasattr(X, "columns"):
        check_names(estimator, X, reset=True)
    elif len(X.shape) > 1:
        estimator.n_features_in_ = X.shape[1]
    if not numeric or _is_plain(X):
        return X, None
    dtypes = set(X.dtypes) if hasattr(X, "iloc") else set()
    if dtypes and all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return X, np.result_type(*dtypes)
    check_array(X[:1], accept_sparse=True, ensure_all_finite=False, input_name="X")
    return X, None


def find_non_finite(X: Any, give_up: Callable[[], bool] = bool) -> tuple[int, str] | None:
    """Return a row of `check_table`'s X that holds NaN or infinity, and a message that says so.

    X is read in pieces, with no copy, until `give_up` returns True.
    """
    pieces: Iterable[tuple[int, NDArray[Any]]]  # (first column, values)
    if sparse.issparse(X):
        pieces = [(0, X.data[:, None])]
    elif isinstance(X, np.ndarray):
        pieces = [(0, X)] if X.ndim == 2 else []
    elif not hasattr(X, "iloc") or X.ndim != 2:
        pieces = []
    elif np.may_share_memory(X.iloc[:1].to_numpy(), np.asarray(X.iloc[:1, 0])):
        pieces = [(0, X.to_numpy())]  # one block, so a view
    else:
        pieces = _columns_with_gaps(X)
    for left, values in pieces:
        step = max(1, 2**21 // values.shape[1])
        for top in range(0, len(values) if values.dtype.kind == "f" else 0, step):
            piece = values[top : top + step]
            if not _surely_finite(piece) and not (finite := np.isfinite(piece)).all():
                i, j = np.unravel_index(np.argmin(finite), finite.shape)
                what = "NaN" if np.isnan(piece[i, j]) else "infinity"
                row, column = top + i, left + j
                if sparse.issparse(X):
                    row, column = np.searchsorted(X.indptr, row, "right") - 1, X.indices[row]
                return int(row), f"X contains {what} at row {row}, column {column}."
            if give_up():
                return None
    return None


def check_range(X: NDArray[Any], metric: str) -> None:
    """Require the values that `metric` is defined on."""
    rules = METRICS[metric]
    if rules.non_negative and X.min() < 0:
        row, column = np.unravel_index(X.argmin(), X.shape)
        raise RowValueError(
            f"Negative values in data passed to metric {metric!r}, which is not defined for them: "
            f"X has {X[row, column]} at row {row}, column {column}."
        )
    if rules.largest < math.inf and max(float(X.max()), -float(X.min())) > rules.largest:
        raise ValueError(f"X has values past {rules.largest:g}, which overflow metric {metric!r}.")


def check_square(X: NDArray[Any]) -> None:
    """Require the shape of the distances among the training samples."""
    if X.shape[0] != X.shape[1]:
        raise ValueError(f"Precomputed distances must be a square matrix; X has shape {X.shape}.")


def _columns_with_gaps(frame: Any) -> Iterator[tuple[int, NDArray[Any]]]:
    """Yield the columns of floats, and those of pandas' nullable numbers as floats."""
    for j, dtype in enumerate(frame.dtypes):
        if not isinstance(dtype, np.dtype) and dtype.kind in "biuf":
            yield j, frame.iloc[:, j].to_numpy(float, na_value=np.nan)[:, None]
        elif dtype.kind == "f":
            yield j, frame.iloc[:, j].to_numpy()[:, None]


def _is_plain(X: Any) -> bool:
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.char in "?bBhHiIlLqQfd"


def _surely_finite(X: NDArray[Any]) -> bool:
    """Test in one pass with no temporary. A sum that overflows only costs a closer look."""
    if X.dtype.kind != "f":
        return True
    return X.dtype.itemsize > 2 and math.isfinite(np.einsum("ij->", X))


def densify(X: Any) -> Any:
    """Make a sparse matrix dense, unless it is too large; return anything else as it is."""
    if not sparse.issparse(X):
        return X
    size = math.prod(X.shape) * max(4, X.dtype.itemsize)
    if size > MAX_DENSE_BYTES:
        raise ValueError(
            f"The sparse matrix X of shape {X.shape} would take {size / 2**30:,.1f} GiB as a dense "
            f"array, over the limit of {MAX_DENSE_BYTES / 2**30:g} GiB. Reduce its features, or "
            "pass X.toarray() if memory allows."
        )
    return X.toarray()
