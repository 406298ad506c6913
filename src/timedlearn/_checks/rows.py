"""Checks of X.

Plain NumPy input takes a short path, since scikit-learn's checks alone cost more than a one-row
prediction. Everything else, and everything wrong, goes through scikit-learn for its messages.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import (
    check_array,
    check_is_fitted,
)

from timedlearn._checks._native import _scans
from timedlearn._checks.names import check_names, column_names
from timedlearn._runtime import checkpoint, threads

#: A sparse matrix is densified up to this size and refused above it.
MAX_DENSE_BYTES = 2**31

_BRIEF_SCAN = 2**20  # values, which take less time than handing the GIL to a busy thread would


class RowValueError(ValueError):
    """X holds a value that the estimator cannot take. The message gives its place."""


def check_fitted(estimator: Any) -> None:
    """Raise NotFittedError unless `estimator` has its classes or, if it has none, its index."""
    if "classes_" not in estimator.__dict__ and "_index" not in estimator.__dict__:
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
        if X.shape[1] == estimator.n_features_in_ and _first_flaw(X) is None:
            return X
    named = column_names(X) is not None
    values = _frame_of_numbers(X) if named else densify(X)
    rows = check_array(values, ensure_all_finite=False, estimator=estimator, input_name="X")
    if rows.dtype.kind not in "biuf" or rows.dtype.itemsize > 8:
        if rows.dtype.kind in "mM":
            raise ValueError(f"X must hold numbers, but its dtype is {rows.dtype}.")
        rows = rows.astype(np.float64)
    if named:  # wrong columns are the likelier cause of any NaN
        check_names(estimator, X, reset=reset)
    if (flaw := _first_flaw(rows)) is not None:
        row, column = flaw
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
    elif not hasattr(X, "iloc") and not nw.dependencies.is_into_dataframe(X):
        given, X = X, np.asarray(X)
        if X.dtype.kind in "SU" and isinstance(given, list | tuple):
            X = np.array(given, dtype=object)  # keep the numbers of a mixed row
        elif numeric and X.dtype.kind == "O" and isinstance(given, list | tuple):
            X = check_array(X, ensure_all_finite=False, input_name="X")  # None becomes NaN
        if hasattr(given, "columns"):
            check_names(estimator, given, reset=True)
    if not X.shape or 0 in X.shape or (numeric and len(X.shape) != 2):
        check_array(X, accept_sparse=True, estimator=estimator, input_name="X")  # raises
    if len(X.shape) == 2 and hasattr(X, "columns"):
        check_names(estimator, X, reset=True)
    elif len(X.shape) > 1:
        estimator.n_features_in_ = X.shape[1]
    if not numeric or _is_plain(X):
        return X, None
    dtypes = set(X.dtypes) if hasattr(X, "iloc") else set()
    if dtypes and all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return X, np.result_type(*dtypes)
    first = _frame_of_numbers(X[:1]) if hasattr(X, "columns") else X[:1]
    check_array(first, accept_sparse=True, ensure_all_finite=False, input_name="X")
    return X, None


def find_non_finite(X: Any, among: NDArray[Any] | None = None) -> tuple[int, str] | None:
    """Return a row of `check_table`'s X that holds NaN or infinity, and a message that says so.

    X is not copied, and the search can be cancelled. `among` lists the rows that count, rising.
    """
    for left, values in _blocks_of_floats(X):
        top = 0
        while (flaw := _first_flaw(values[top:])) is not None:
            checkpoint()
            row, column = top + flaw[0], left + flaw[1]
            what, top = "NaN" if np.isnan(values[row, flaw[1]]) else "infinity", row + 1
            if sparse.issparse(X):
                row, column = int(X.indptr.searchsorted(row, "right")) - 1, X.indices[row]
            if among is None or among.take(among.searchsorted(row), mode="clip") == row:
                return int(row), f"X contains {what} at row {row}, column {column}."
    return None


def check_square(X: NDArray[Any]) -> None:
    """Require the shape of the distances among the training samples."""
    if X.shape[0] != X.shape[1]:
        raise ValueError(f"Precomputed distances must be a square matrix; X has shape {X.shape}.")


def _blocks_of_floats(X: Any) -> Iterator[tuple[int, NDArray[Any]]]:
    """Yield the parts of X that can hold NaN or infinity, each with its first column."""
    if sparse.issparse(X):
        yield 0, X.data[:, None]
    elif len(X.shape) != 2:
        return
    elif isinstance(X, np.ndarray):
        yield 0, X
    elif hasattr(X, "iloc") and np.may_share_memory(X.iloc[:1].to_numpy(), X.iloc[:1, 0].values):
        yield 0, X.to_numpy()  # one block, so a view
    else:
        for j, column in enumerate(_columns(X)):
            checkpoint()
            if column.dtype.is_numeric() or column.dtype == nw.Boolean:
                has_gaps = not column.dtype.is_float() and column.null_count()
                yield j, (column.cast(nw.Float64) if has_gaps else column).to_numpy()[:, None]


def _columns(frame: Any) -> Iterable[Any]:
    if hasattr(frame, "iloc"):  # whose names may repeat
        return (nw.from_native(column, series_only=True) for _, column in frame.items())
    return nw.from_native(frame, eager_only=True).iter_columns()


def _frame_of_numbers(frame: Any) -> Any:
    """Turn dates (since 1970) and durations into seconds. scikit-learn converts the rest."""
    if hasattr(frame, "iloc"):
        if not any(dtype.kind in "mMO" for dtype in frame.dtypes):
            return frame
    elif not nw.dependencies.is_into_dataframe(frame):
        return frame
    arrays = []
    for column in _columns(frame):
        if column.dtype in (nw.Date, nw.Datetime):
            times = column.cast(nw.Datetime("us")) if column.dtype == nw.Date else column
            arrays.append(times.dt.timestamp("us").cast(nw.Float64).to_numpy() / 1e6)
        elif column.dtype == nw.Duration:
            arrays.append(column.to_numpy() / np.timedelta64(1, "s"))
        elif column.dtype == nw.Boolean or column.dtype == nw.Decimal:
            arrays.append(column.cast(nw.Float64).to_numpy())
        else:
            arrays.append(column.to_numpy())
    return np.column_stack(arrays) if arrays else frame


def _is_plain(X: Any) -> bool:
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.char in "?bBhHiIlLqQfd"


def _first_flaw(X: NDArray[Any]) -> tuple[int, int] | None:
    """Return the place of the first NaN or infinity in a 2-D array, found with no temporary."""
    if X.dtype.kind != "f" or not X.size:
        return None
    if X.dtype.char in "fd" and X.dtype.isnative and X.flags.aligned:
        job = threads.solo() if X.size > _BRIEF_SCAN else None
        is_by_columns = X.shape[1] == 1 or abs(X.strides[0]) < abs(X.strides[1])
        lines = X.T if is_by_columns else X
        if lines.flags.c_contiguous and _scans.first_line_not_finite(job, lines.reshape(1, -1)) < 0:
            return None  # one long line is read faster than many short ones
        line = _scans.first_line_not_finite(job, lines)
        if line < 0:
            return None
        if not is_by_columns:
            return line, int(np.argmin(np.isfinite(X[line])))
    finite = np.isfinite(X)
    row, column = np.unravel_index(np.argmin(finite), finite.shape)
    return None if finite[row, column] else (int(row), int(column))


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
