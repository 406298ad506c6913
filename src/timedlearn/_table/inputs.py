"""The forms in which a user may hold rows, brought to a frame or a matrix."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_array

from timedlearn._checks import column_names
from timedlearn._table.libraries import arrow_table, without_views

_RUNS = (list, tuple, np.ndarray, pd.Series)


def records_of(X: Any) -> Sequence[Mapping[Any, Any]]:
    """Return the rows of a dict, or of a list of them; none for anything else."""
    if isinstance(X, Mapping) and not sparse.issparse(X):  # one sparse format is a dict
        are_columns = X and all(isinstance(v, _RUNS) for v in X.values())
        return () if are_columns else [X]
    is_list = isinstance(X, list | tuple) and all(isinstance(row, Mapping) for row in X)
    return X if is_list else ()


def are_texts(X: Any) -> bool:
    """Tell whether X is one text, or a list, an array or a series of nothing else but gaps."""
    if isinstance(X, str):
        return True
    if not (isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1):
        return False
    some = np.fromiter(X[:100] if not isinstance(X, pd.Series) else X.iloc[:100], object)
    return bool(len(some)) and all(isinstance(cell, str) for cell in some[pd.notna(some)])


def as_table(X: Any) -> Any:
    """Return a frame of any library, a 2-D array or a CSR matrix, with rows and columns."""
    if type(X).__module__ == "pyarrow.lib" and hasattr(X, "column_names"):
        X = arrow_table(X)
    elif isinstance(X, pd.DataFrame):
        X = without_views(X)
    if type(X) is np.ndarray and X.ndim == 2:
        pass
    elif sparse.issparse(X):
        X = X.tocsr() if X.ndim == 2 else X.toarray()
    elif records := records_of(X):
        X = pd.DataFrame([dict(record) for record in records], dtype=object)
    elif isinstance(X, Mapping) or (isinstance(X, np.ndarray) and X.dtype.names):
        X = pd.DataFrame(X)
    elif isinstance(X, list | tuple) and X and all(isinstance(row, pd.Series) for row in X):
        X = pd.DataFrame(X)  # which lines their cells up by name
    elif hasattr(X, "collect_schema") and not hasattr(X, "shape"):
        raise ValueError("X is a lazy frame. Collect its rows first.")
    elif are_texts(X):
        X = X.to_frame() if isinstance(X, pd.Series) else np.array(X, object).reshape(-1, 1)
    elif (names := column_names(X)) is None:
        given, X = X, np.asarray(X)
        if X.dtype.kind in "SU" and isinstance(given, list | tuple):
            X = np.array(given, object)  # keep the numbers of a mixed row
    elif len(set(map(str, names))) < len(names):
        raise ValueError("X has several columns of one name.")
    is_complex = isinstance(X, np.ndarray) and X.dtype.kind == "c"
    if len(X.shape) != 2 or 0 in X.shape or is_complex:
        check_array(X, accept_sparse=True, dtype=None, ensure_all_finite=False, input_name="X")
        raise ValueError(f"X must be a table with rows and columns; its shape is {X.shape}.")
    return X
