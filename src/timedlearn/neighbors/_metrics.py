"""The metrics: what the kernel sums for each, and how that sum is reported.

Searches compare the sums themselves. Every reported distance rises with its sum, so roots and
logarithms are taken only of the answers.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from timedlearn._checks import RowValueError
from timedlearn._runtime import Floats, Matrix

#: LibOPF's factor on the logarithm.
LOG_SCALE = 100_000.0

#: Positions in the list of metrics in ext/kernels/kernels.h.
EUCLIDEAN, COSINE = 0, 8
#: Those for which a box around some rows bounds the distance to them.
PRUNED_KERNELS = (EUCLIDEAN, 1, 2, 3, COSINE)


class Metric(NamedTuple):
    """`kernel` is a position in the list of metrics in ext/kernels/kernels.h."""

    kernel: int
    report: Callable[[Floats], Floats] = np.asarray
    non_negative: bool = False
    #: Above this a ratio's own terms could overflow.
    largest: float = np.inf
    on_roots: bool = False

    @property
    def is_root(self) -> bool:
        """Whether a sum is reported as its root, which a search can take as it writes."""
        return self.report is np.sqrt

    def finish(self, written: Floats) -> Floats:
        """Return the distances from what a search wrote, when it was told `is_root`."""
        return written if self.is_root else self.report(written)

    def encode(self, X: NDArray[Any]) -> Matrix:
        """Return X as the kernel reads it, with every value intact; X itself if it is fit."""
        if self.on_roots:
            return np.sqrt(X, dtype=np.float64, order="C")
        dtype = np.float32 if X.itemsize <= 2 or X.dtype.char == "f" else np.float64
        rows = np.asarray(X, dtype, order="C")
        if self.kernel == COSINE and dtype is np.float64 and X.dtype.kind == "f":
            rows = _within_range(rows)
        return rows if rows.flags.aligned else rows.copy()


def _within_range(rows: Matrix) -> Matrix:
    """Scale by a power of two, which changes no angle, each row whose norm would leave float64."""
    exponents = np.frexp(np.maximum(rows.max(axis=1), -rows.min(axis=1)))[1]
    exponents[abs(exponents) < 200] = 0
    return np.ldexp(rows, -exponents[:, None]) if exponents.any() else rows


def _log_weight(squared: Floats) -> Floats:
    return LOG_SCALE * np.log1p(squared)


METRICS = {
    "log_euclidean": Metric(EUCLIDEAN, _log_weight),
    "euclidean": Metric(EUCLIDEAN, np.sqrt),
    "cosine": Metric(COSINE),
    "manhattan": Metric(1),
    "chi_squared": Metric(2, non_negative=True, largest=1e290),
    "canberra": Metric(3, largest=1e290),
    "bray_curtis": Metric(4, largest=1e290),
    "squared_chord": Metric(EUCLIDEAN, non_negative=True, on_roots=True),
    "libopf_canberra": Metric(5, largest=1e290),
    "libopf_bray_curtis": Metric(6, largest=1e290),
    "libopf_chi_squared": Metric(7, np.sqrt, non_negative=True, largest=1e290),
    "precomputed": Metric(-1, non_negative=True),
}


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
