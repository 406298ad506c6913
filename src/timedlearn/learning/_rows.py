"""The user's data, read a few rows at a time. Nothing here copies or converts all of X."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from timedlearn._runtime import checkpoint, take
from timedlearn.learning._pool import NO_ROWS, Indices

#: Cells gathered between two looks at the deadline: a few milliseconds' worth.
_CELLS = 2**20


class Rows:
    """The rows that may be learned from, numbered from 0, with their labels and weights.

    X is an array, a CSR matrix or a data frame, and rows come in the same kind of container. With
    `dtype`, a pandas frame's come as an array of that type. `places` lists the rows of X that
    count, if not all do; `codes` and `weights` cover only those. A code of -1 is a row with no
    label, which the user wrote as the one value in `marker`.
    """

    def __init__(
        self,
        X: Any,
        classes: NDArray[Any],
        codes: NDArray[np.int32],
        *,
        weights: NDArray[np.float64] | None = None,
        places: Indices | None = None,
        dtype: Any = None,
        marker: NDArray[Any] | None = None,
    ) -> None:
        self.X, self.classes, self.codes, self.weights = X, classes, codes, weights
        self.places, self.dtype, self.size = places, dtype, len(codes)
        self.spellings = classes if marker is None else np.concatenate([classes, marker])
        self.unlabelled = NO_ROWS if marker is None else np.flatnonzero(codes < 0).astype(np.int32)
        cells = X.nnz // X.shape[0] if sparse.issparse(X) else np.prod(X.shape[1:], dtype=int)
        self.piece = max(16, _CELLS // max(1, int(cells)))

    def labels(self, rows: Indices) -> NDArray[Any]:
        codes = take(self.codes, rows)
        return self.spellings[codes] if len(self.unlabelled) else take(self.spellings, codes)

    def in_x(self, rows: Indices) -> Indices:
        """Return the rows' numbers in X."""
        return rows if self.places is None else self.places[rows]

    def features(self, rows: Indices) -> Any:
        if len(rows) <= self.piece or not isinstance(self.X, np.ndarray):
            part = gather(self.X, self.in_x(rows))
            return part if self.dtype is None else part.to_numpy(self.dtype)
        gathered = np.empty((len(rows), *self.X.shape[1:]), self.X.dtype)
        for start in range(0, len(rows), self.piece):
            checkpoint()
            piece = slice(start, start + self.piece)
            gathered[piece] = gather(self.X, self.in_x(rows[piece]))
        return gathered


def gather(X: Any, rows: Indices) -> Any:
    """Return some rows of X, in its own kind of container."""
    # An array's `take` is faster than indexing, but first copies all of it unless it is packed.
    is_packed = isinstance(X, np.ndarray) and X.flags.c_contiguous and X.flags.aligned
    if is_packed:
        return take(X, rows)
    if hasattr(X, "iloc"):
        return X.take(rows, axis=0)
    return nw.to_native(nw.from_native(X, pass_through=True)[rows], pass_through=True)


def columns(X: Any, support: NDArray[np.integer[Any]]) -> Any:
    """Keep the distances or similarities to the rows in `support`."""
    return np.asarray(X)[:, support] if hasattr(X, "columns") else X[:, support]


def stack(parts: list[Any]) -> Any:
    """Join results of `Rows.features`."""
    first = parts[0]
    if isinstance(first, np.ndarray):
        return np.concatenate(parts)
    if sparse.issparse(first):
        return sparse.vstack(parts, format="csr")
    if hasattr(first, "iloc"):  # a Series too
        import pandas as pd

        return pd.concat(parts)
    return nw.concat([nw.from_native(part) for part in parts]).to_native()
