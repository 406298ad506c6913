"""Taking a few rows of one column, whichever library holds it. A `series` is narwhals'."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray

#: Row numbers from 0, in any order, or a slice.
Rows = NDArray[np.integer[Any]] | slice

ALL = slice(None)


def taken(cells: Any, rows: Rows) -> Any:
    """Take rows a chunk at a time, since pyarrow would first join all of a column's chunks."""
    is_pandas = isinstance(cells, pd.arrays.ArrowExtensionArray)
    whole: Any = cells.__arrow_array__() if is_pandas else getattr(cells, "to_native", bool)()
    if isinstance(rows, slice) or getattr(whole, "num_chunks", 1) < 2 or not len(rows):
        return cells if rows is ALL else cells[rows]
    import pyarrow as pa

    order, starts = np.argsort(rows), np.cumsum([0, *map(len, whole.chunks)])
    parts = np.split(rows[order], np.searchsorted(rows[order], starts[1:-1]))
    pieces = [whole.chunk(n).take(part - starts[n]) for n, part in enumerate(parts) if len(part)]
    taken = pa.chunked_array(pieces).take(np.argsort(order))
    return (
        pd.arrays.ArrowExtensionArray(taken)
        if is_pandas
        else nw.from_native(taken, series_only=True)
    )


def factorized(cells: Any) -> tuple[Any, NDArray[Any]]:
    try:
        codes, distinct = pd.factorize(cells.astype(float) if cells.dtype == np.float32 else cells)
    except (TypeError, NotImplementedError):  # lists or dicts, which have no hash
        spelled = [None if gap else str(c) for c, gap in zip(cells, pd.isna(cells), strict=True)]
        codes, distinct = pd.factorize(np.array(spelled, object))
    is_plain = isinstance(distinct, np.ndarray) and distinct.dtype.kind not in "mM"
    return distinct if is_plain else np.asarray(pd.array(distinct), object), codes


def foreign_storage(dtype: Any) -> str:
    if dtype.is_numeric() or dtype == nw.Boolean:
        return "number"
    storages = {"Datetime": "date", "Date": "date", "Duration": "duration"}
    storages |= {"Categorical": "category", "Enum": "category"}
    return storages.get(type(dtype).__name__, "object")


def with_kernels(series: Any) -> Any:
    """Cast the types of which Polars cannot make an array."""
    return series.cast(nw.Float64) if series.dtype in (nw.Int128, nw.UInt128) else series


def arrow_table(X: Any) -> Any:
    """Return a pyarrow table or batch as a table, without the types that it takes no rows of."""
    import pyarrow as pa
    from pyarrow.compute import run_end_decode

    X = X if isinstance(X, pa.Table) else pa.Table.from_batches([X])
    for j, kind in enumerate(map(str, X.schema.types)):
        if kind in ("string_view", "binary_view"):
            X = X.set_column(j, X.field(j).name, X[j].cast(f"large_{kind.removesuffix('_view')}"))
        elif kind.startswith("run_end_encoded"):
            X = X.set_column(j, X.field(j).name, run_end_decode(X[j]))
    return X


def without_views(X: pd.DataFrame) -> pd.DataFrame:
    """Do the same for a pandas frame that holds Arrow's strings."""
    for j, dtype in enumerate(X.dtypes.tolist()):
        if type(dtype) is pd.ArrowDtype and dtype.name.startswith("string_view"):
            X = X.copy(deep=False)
            X.isetitem(j, X.iloc[:, j].array.astype("large_string[pyarrow]"))
    return X


def foreign_values(series: Any, rows: Rows, storage: str) -> NDArray[Any]:
    series = taken(series, rows)
    if storage not in ("number", "date", "duration"):
        return np.fromiter(series.to_list(), object, len(series))
    values = series.to_numpy()
    return (
        np.where(pd.isna(values), np.nan, values).astype(float)
        if values.dtype == object
        else values
    )
