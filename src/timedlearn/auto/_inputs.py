"""Checks of the table and of the groups. The table is neither copied nor converted."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import check_array

from timedlearn._checks import column_names
from timedlearn._table import Columns

# narwhals loads its code for pandas at the first frame, which would take most of a short limit.
Columns(pd.DataFrame({"a": pd.Categorical(["b"])})).kinds()


def as_table(X: Any) -> Any:
    """Return a frame of any library, a 2-D array or a CSR matrix, with rows and columns."""
    if sparse.issparse(X):
        X = X.tocsr() if X.ndim == 2 else X.toarray()
    elif hasattr(X, "collect_schema") and not hasattr(X, "shape"):
        raise ValueError("X is a lazy frame. Collect its rows first.")
    elif column_names(X) is None:
        given, X = X, np.asarray(X)
        if X.dtype.kind in "SU" and isinstance(given, list | tuple):
            X = np.array(given, dtype=object)  # keep the numbers of a mixed row
    is_complex = getattr(getattr(X, "dtype", None), "kind", "") == "c"
    if len(X.shape) != 2 or 0 in X.shape or is_complex:
        check_array(X, accept_sparse=True, dtype=None, ensure_all_finite=False, input_name="X")
        raise ValueError(f"X must be a table with rows and columns; its shape is {X.shape}.")
    return X


def names_of(X: Any) -> list[Any]:
    """Return a frame's column names, or else the positions from 0."""
    return column_names(X) or list(range(X.shape[1]))


def check_groups(groups: Any, n_rows: int) -> NDArray[Any] | None:
    if groups is None:
        return None
    groups = np.asarray(groups)
    if groups.shape != (n_rows,):
        raise ValueError(f"groups has shape {groups.shape}, but X has {n_rows} rows.")
    return groups
