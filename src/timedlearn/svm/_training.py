"""What the solvers are given: the training set in a fixed order, and paths of stages to solve.

Equal rows of a class become one with their summed weight, and the rows are ordered by a hash. So
a model depends neither on the order of the rows nor on whether a row is repeated or weighted, and
no row is held out from a fit that has its copy.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from timedlearn._runtime import checkpoint, run
from timedlearn.svm._native import _margins

Floats = NDArray[np.float64]
Folds = NDArray[np.int8]

N_FOLDS = 5

#: Solve for C and gamma without the rows of `fold` (-1 for none), and keep the solution in `slot`
#: (-1 for nowhere). Each stage of a path starts from the one before.
STAGE = np.dtype(
    [("C", "f8"), ("gamma", "f8"), ("tolerance", "f8"), ("fold", "i8"), ("slot", "i8")]
)

_HELD_ROWS_WANTED = 150  # of each class, for a sigmoid's two parameters
_HELD_ROWS_AMPLE = 1500  # past which less than a fifth is held out


class Trial(NamedTuple):
    """Some values of C, rising, to try at one gamma with one fold held out."""

    gamma: float
    fold: int
    Cs: Sequence[float]


class TrainingSet:
    """The distinct rows with a weight above 0, sorted by class; these are its *members*.

    Attributes
    ----------
    ids : each member's first row
    codes, class_starts : the members' classes, and where each class starts and the last ends
    sample_weights, weights : the members' weights, without and with their classes' `factors`
    rows, member_of, shares : every row with a weight, its member, and its part of that one's weight
    """

    def __init__(
        self,
        hashes: NDArray[np.uint64],
        codes: NDArray[np.int32],
        weights: Floats | None,
        factors: Floats,
    ) -> None:
        rows = np.argsort(hashes)
        checkpoint()
        if weights is not None:
            rows = rows[weights[rows] > 0]
        rows = rows[np.argsort(codes.astype(np.min_scalar_type(len(factors)))[rows], kind="stable")]
        hashes, codes = hashes[rows], codes[rows]
        checkpoint()
        is_new = np.append(True, (hashes[1:] != hashes[:-1]) | (codes[1:] != codes[:-1]))
        self.rows, self.member_of = rows.astype(np.int32), is_new.cumsum(dtype=np.int32) - 1
        self._row_weights = np.broadcast_to(1.0, len(rows)) if weights is None else weights[rows]
        self.ids, self.codes, self.factors = self.rows[is_new], codes[is_new], factors
        np.minimum.at(self.ids, self.member_of[~is_new], self.rows[~is_new])
        self.sample_weights = np.bincount(self.member_of, self._row_weights)
        self.weights = self.sample_weights * factors[self.codes]
        self.class_starts = np.searchsorted(self.codes, np.arange(len(factors) + 1)).astype("i8")
        self.n_classes = len(factors)
        self.pairs = np.column_stack(np.triu_indices(self.n_classes, 1)).astype(np.int64)

    @property
    def shares(self) -> Floats:
        return self._row_weights / self.sample_weights[self.member_of]

    def usual_weight(self) -> float:
        """Return the median weight, roughly; 1 if that is 0."""
        return float(np.median(self.weights[:: 1 + len(self.weights) // 1000])) or 1.0

    def search_folds(self) -> Folds:
        """Deal the members over the folds in turn, class by class, in the order they were given."""
        folds = np.empty(len(self.ids), np.int8)
        folds[np.lexsort((self.ids, self.codes))] = np.arange(len(folds)) % N_FOLDS
        return folds

    def calibration_folds(self) -> Folds:
        """Hold out as few fifths as give each class enough rows, but never a class's only row."""
        sizes = np.diff(self.class_starts)
        period = max(N_FOLDS, int(sizes.min()) // _HELD_ROWS_AMPLE)
        folds = np.full(len(self.codes), -1, np.int8)
        needed = min(N_FOLDS, -(-N_FOLDS * _HELD_ROWS_WANTED // int(sizes.min())))
        for start, stop in pairwise(self.class_starts):
            for fold in range(needed):
                folds[start + fold : stop : period] = fold
        folds[self.class_starts[:-1][sizes == 1]] = -1
        return folds


def hash_rows(rows: Any, threads: int) -> NDArray[np.uint64]:
    """Return 64 bits for each row of a dense or CSR matrix, the same for equal rows."""
    hashes = np.empty(rows.shape[0], np.uint64)
    run(_margins.hash_rows, len(hashes), rows_a_grain(rows), threads, native(rows), hashes)
    return hashes


def native(rows: Any) -> Any:
    """Return a dense or CSR matrix as ext/svm/table.pxd reads it."""
    if not sparse.issparse(rows):
        return rows
    columns, starts = (
        np.ascontiguousarray(rows.indices, "i4"),
        np.ascontiguousarray(rows.indptr, "i8"),
    )
    return np.ascontiguousarray(rows.data, "f8"), columns, starts, rows.shape[1]


def rows_a_grain(rows: Any, passes: int = 1) -> int:
    """Count the rows that take about 0.1 ms to read `passes` times."""
    return 1 + int(1e5 / passes / (4 + rows.size / rows.shape[0]))


def paths_of(paths: Sequence[Sequence[tuple[Any, ...]]]) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """Return the stages of all paths, and where each path starts and the last ends."""
    stages = np.array([stage for path in paths for stage in path], STAGE)
    return stages, np.cumsum([0, *map(len, paths)], dtype=np.int64)
