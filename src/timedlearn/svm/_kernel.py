"""A fitted kernel SVM: support vectors, and a margin for each pair of classes."""

from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from timedlearn._checks import check_stored
from timedlearn._runtime import pieces, run, simd, solo
from timedlearn.svm._native import _gaussian, _margins
from timedlearn.svm._training import Floats, rows_a_grain

LARGEST = np.finfo(np.float64).max
_FARTHEST = 1e30  # of a point's values, so that float32 holds their differences
_WORK_A_GRAIN = 2e6  # multiply-adds, about 0.1 ms

_loops_of = cache(_gaussian.loops)


def loops() -> object:
    """Return the vector loops of the instruction set in use."""
    return _loops_of(simd.level())


def points_of(rows: NDArray[Any], centre: Floats, gamma: float) -> NDArray[np.float32]:
    """Move and scale rows so that the kernel is exp(-squared distance), and round them."""
    points = np.empty(rows.shape, np.float32)
    farthest = _FARTHEST / gamma**0.5
    for part in pieces(*rows.shape):
        moved = rows[part] - centre
        np.maximum(np.minimum(moved, farthest, out=moved), -farthest, out=moved)
        np.multiply(moved, gamma**0.5, out=points[part], casting="same_kind")
    return points


def pair_weights(coefficients: Floats, codes: NDArray[Any]) -> sparse.csr_array:
    """Turn solutions in LIBSVM's layout, (solutions, classes - 1, rows), into a sparse matrix.

    It has a row for each row and, for each solution in turn, a column for each pair.
    """
    n_solutions, others, n_rows = coefficients.shape
    n_pairs = others * (others + 1) // 2
    starts = np.empty(n_rows + 1, np.int64)
    values = np.empty(np.count_nonzero(coefficients != 0))
    columns = np.empty(len(values), np.int32)
    arguments = np.ascontiguousarray(coefficients), codes.astype(np.int32), starts, columns, values
    _margins.by_pair(solo(), *arguments)
    return sparse.csr_array((values, columns, starts), (n_rows, n_solutions * n_pairs))


class Expansion:
    """kernel(queries, points) @ weights + intercepts, with the kernel exp(-gamma d^2) - 1."""

    def __init__(
        self, points: NDArray[np.float32], weights: Any, intercepts: Floats, gamma: float = 1.0
    ) -> None:
        starts = weights.indptr.astype(np.int64)
        used = np.flatnonzero(np.diff(starts))
        self._points, self._intercepts = points[used], intercepts
        starts = np.append(starts[used], starts[-1])
        self._terms = gamma, starts, weights.indices.astype(np.int32), weights.data, intercepts
        work = len(used) * (points.shape[1] + 16) + 4 * weights.nnz + 16 * len(intercepts)
        self._grain = 1 + int(_WORK_A_GRAIN / _gaussian.PANEL / (1 + work))

    def __call__(self, queries: NDArray[np.float32], threads: int) -> Floats:
        out = np.empty((len(queries), len(self._intercepts)))
        panels = -(-len(queries) // _gaussian.PANEL)
        arguments = loops(), queries, self._points, *self._terms, out
        run(_gaussian.margins, panels, self._grain, threads, *arguments)
        return out


def expand_table(kernel: NDArray[Any], columns: Any, weights: Any, intercepts: Floats) -> Floats:
    """Return kernel[:, columns] @ weights + intercepts."""
    out = np.empty((len(kernel), len(intercepts)))
    for part in pieces(len(kernel), weights.nnz // 8 + len(columns) + len(intercepts)):
        out[part] = kernel[part].take(columns, axis=1) @ weights + intercepts
    return out


def tally(margins: Floats, n_classes: int, threads: int) -> tuple[Floats, Floats]:
    """Return each class's number of wins, and the sum of its margins."""
    votes, sums = np.zeros((2, len(margins), n_classes))
    run(_margins.tally, len(margins), rows_a_grain(margins), threads, margins, votes, sums)
    return votes, sums


def narrowest(margins: Floats, n_classes: int, threads: int) -> Floats:
    """Return each class's margin in the pair where it does worst."""
    least = np.full((len(margins), n_classes), np.inf)
    run(_margins.narrowest, len(margins), rows_a_grain(margins), threads, margins, least)
    return least


class KernelMachine:
    """LIBSVM's model. A pair's margin is positive for its first class. Nothing changes once built.

    `support` has the training rows' numbers, class by class, and `counts` how many of each class.
    With a precomputed kernel, `vectors` and `centre` are None.
    """

    def __init__(
        self,
        support: NDArray[np.int32],
        counts: NDArray[np.int32],
        coefficients: Floats,
        intercepts: Floats,
        vectors: NDArray[Any] | None,
        centre: Floats | None,
        gamma: float,
    ) -> None:
        self.support, self.counts = support, counts
        self.coefficients, self.intercepts = coefficients, intercepts
        self.vectors, self.centre, self.gamma = vectors, centre, gamma
        self.weights = pair_weights(coefficients[None], np.repeat(np.arange(len(counts)), counts))
        if vectors is not None and centre is not None:
            self._expansion = Expansion(points_of(vectors, centre, gamma), self.weights, intercepts)

    def pair_margins(self, rows: NDArray[Any], threads: int) -> Floats:
        """Return a column for each pair of classes, in row-major order."""
        if self.centre is None:
            return expand_table(rows, self.support, self.weights, self.intercepts)
        return self._expansion(points_of(rows, self.centre, self.gamma), threads)

    def decide(self, rows: NDArray[Any], threads: int) -> tuple[Floats, NDArray[np.intp], Floats]:
        """Return `pair_margins`, the class with most votes, and scikit-learn's decision values."""
        margins = self.pair_margins(rows, threads)
        if len(self.counts) == 2:
            return margins, (margins[:, 0] < 0).astype(np.intp), -margins[:, 0]
        votes, sums = tally(margins, len(self.counts), threads)
        return margins, votes.argmax(axis=1), votes + sums / (3 * (abs(sums) + 1))

    def attributes(self) -> dict[str, Any]:
        """Return SVC's fitted attributes, whose signs for two classes favour the second."""
        sign = -1 if len(self.counts) == 2 else 1
        return {
            "support_": self.support,
            "n_support_": self.counts,
            "dual_coef_": self.coefficients if sign > 0 else -self.coefficients,
            "intercept_": sign * self.intercepts,
        } | ({} if self.vectors is None else {"support_vectors_": self.vectors})

    def export(self) -> dict[str, Any]:
        names = ("support", "counts", "coefficients", "intercepts", "vectors", "centre")
        return {name: getattr(self, name) for name in names} | {"gamma": np.array([self.gamma])}

    @classmethod
    def restore(cls, state: dict[str, Any], m: int, width: int, *, precomputed: bool) -> Self:
        support = check_stored(state, "support", "i", (None,), 0, width - 1 if precomputed else 2e9)
        counts = check_stored(state, "counts", "i", (m,), 0, len(support))
        if counts.sum() != len(support):
            raise ValueError("The stored support vectors do not match their counts.")
        coefficients = finite(state, "coefficients", m - 1, len(support))
        intercepts = finite(state, "intercepts", m * (m - 1) // 2)
        gamma = float(check_stored(state, "gamma", "f", (1,), 5e-324, LARGEST)[0])
        if precomputed:
            return cls(support, counts, coefficients, intercepts, None, None, gamma)
        vectors = check_stored(state, "vectors", "f", (len(support), width), -LARGEST, LARGEST)
        centre = finite(state, "centre", width)
        return cls(support, counts, coefficients, intercepts, vectors, centre, gamma)


def finite(state: dict[str, Any], name: str, *shape: int | None) -> Floats:
    """Return a stored array of finite numbers, as native code reads it."""
    return np.ascontiguousarray(check_stored(state, name, "f", shape, -LARGEST, LARGEST), "f8")
