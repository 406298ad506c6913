"""Tell whether a second `fit` was given the rows of the first, so that it may go on from there.

Reading all of a large table would break a short limit. So its fingerprint holds its shape, and a
checksum of evenly spaced rows and labels; a small table is read whole.
"""

import zlib
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

_ARRAY_CELLS = 2**16
_OBJECT_CELLS = 2**10  # of a frame or of text, which are read one value at a time
_OBJECT_COLUMNS = 16
_CHARACTERS = 1000  # of a cell
_LABELS = 2**14
_PIECE = 4096  # bytes; for more, zlib would hand the GIL to any busy thread


def continues(draft: Any, X: Any, codes: NDArray[Any], weights: NDArray[Any] | None = None) -> bool:
    """Tell whether to go on from the draft's earlier fit, and note the rows for the next fit.

    X is an array, a CSR matrix or a data frame, and `codes` number the rows' classes.

    Raises
    ------
    ValueError
        If `warm_start` asks to go on, but the earlier fit had other rows.
    """
    earlier, draft._rows_seen = vars(draft).get("_rows_seen"), _fingerprint(X, codes, weights)
    if not (draft.warm_start and "history_" in vars(draft)):
        return False
    if earlier != draft._rows_seen:
        cause = "these differ" if earlier else "this model does not record which they were"
        raise ValueError(
            f"warm_start=True goes on from the last fit, so it needs the same rows, labels and "
            f"weights, but {cause}. Set warm_start=False, or clone the model, to start afresh."
        )
    return True


def _fingerprint(X: Any, codes: NDArray[Any], weights: NDArray[Any] | None) -> list[int]:
    parts = [_spaced(part, _LABELS).data.tobytes() for part in (codes, weights) if part is not None]
    content, checksum = b"".join([_sample_bytes(X), *parts]), 0
    for start in range(0, len(content), _PIECE):
        checksum = zlib.crc32(content[start : start + _PIECE], checksum)
    return [*map(int, X.shape), checksum]


def _sample_bytes(X: Any) -> bytes:
    if sparse.issparse(X):
        return b"".join(_spaced(part, _ARRAY_CELLS).tobytes() for part in (X.data, X.indices))
    width = max(1, int(np.prod(X.shape[1:])))
    if isinstance(X, np.ndarray) and X.dtype.kind in "biuf":
        return _spaced(X, _ARRAY_CELLS // width).data.tobytes()
    if len(X.shape) != 2:
        return repr(np.ravel(_spaced(X, _OBJECT_CELLS // width))[:_OBJECT_CELLS].tolist()).encode()
    columns = _spaced(range(width), _OBJECT_COLUMNS)
    rows = _spaced(range(X.shape[0]), _OBJECT_CELLS // len(columns))
    cells = (slice(None, None, rows.step), slice(None, None, columns.step))
    if hasattr(X, "iloc"):
        sample = X.iloc[cells].copy(deep=False)
        for j, dtype in enumerate(sample.dtypes):
            if len(getattr(dtype, "categories", ())) > _OBJECT_CELLS:  # all would be converted
                own = sample.iloc[:, j].array
                values = own.categories.take(own.codes).astype(object)
                sample.isetitem(j, np.where(own.codes < 0, np.nan, values))
        return _spelled(np.asarray(sample).tolist())
    if isinstance(X, np.ndarray):
        return _spelled(X[cells].tolist())
    return _spelled(nw.from_native(X)[:, list(columns)][list(rows)].rows())


def _spelled(rows: list[Any]) -> bytes:
    def short(cell: Any) -> Any:
        return cell[:_CHARACTERS] if type(cell) is str else cell

    return repr([type(row)(map(short, row)) for row in rows]).encode()


def _spaced(values: Any, count: int) -> Any:
    return values[:: max(1, -(-len(values) // max(1, count)))]
