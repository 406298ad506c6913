"""What the solvers are given: the training set in a fixed order, and paths of stages to solve.

Equal rows of a class become one with their summed weight, and the rows are ordered by a hash. So
a model depends neither on the order of the rows nor on whether a row is repeated or weighted, and
no row is held out from a fit that has its copy.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from timedlearn._runtime import pieces
from timedlearn._task import N_FOLDS, deal, merge_hashed

Floats = NDArray[np.float64]
Folds = NDArray[np.int8]

#: Solve for C and gamma without the rows of `fold` (-1 for none), and keep the solution in `slot`
#: (-1 for nowhere). Each stage of a path starts from the one before.
STAGE = np.dtype(
    [("C", "f8"), ("gamma", "f8"), ("tolerance", "f8"), ("fold", "i8"), ("slot", "i8")]
)

_HELD_ROWS_WANTED = 150  # of each class, for a sigmoid's two parameters
_HELD_ROWS_AMPLE = 1000  # past which less than a fifth is held out


class Trial(NamedTuple):
    """Some values of C, rising, to try at one gamma with one fold held out."""

    gamma: float
    fold: int
    Cs: Sequence[float]


class TrainingSet:
    """The distinct rows with a weight above 0, sorted by class; these are its *members*.

    Attributes
    ----------
    ids, class_starts, member_of : as `_task.Merged` has them
    codes : the members' classes
    sample_weights, weights : the members' weights, without and with their classes' `factors`
    row_codes, row_weights : those of all the rows
    """

    def __init__(
        self,
        hashes: NDArray[np.uint64],
        codes: NDArray[np.int32],
        weights: Floats | None,
        factors: Floats,
    ) -> None:
        self.n_classes, self.factors = len(factors), factors
        self.row_codes, self.row_weights = codes, weights
        merged = merge_hashed(hashes, codes, weights, self.n_classes)
        self.ids, self.sample_weights, self.class_starts, self.member_of = merged
        self.codes, self.weights = np.empty(len(self.ids), np.int32), self.sample_weights
        for code, own in enumerate(map(slice, self.class_starts, self.class_starts[1:])):
            self.codes[own] = code
        if (factors != 1).any():
            self.weights = np.empty(len(self.ids))
            for part in pieces(len(self.ids)):
                self.weights[part] = self.sample_weights[part] * factors[self.codes[part]]
        self.pairs = np.column_stack(np.triu_indices(self.n_classes, 1)).astype(np.int64)

    def shares(self, rows: NDArray[Any]) -> Floats:
        """Return these rows' parts of their members' weights."""
        own = 1.0 if self.row_weights is None else self.row_weights[rows]
        return own / self.sample_weights[self.member_of[rows]]

    def usual_weight(self) -> float:
        """Return the median weight, roughly; 1 if that is 0."""
        return float(np.median(self.weights[:: 1 + len(self.weights) // 1000])) or 1.0

    def search_folds(self) -> Folds:
        """Deal the members over the folds in the order that they were given."""
        folds, given = np.empty(len(self.ids), np.int8), np.argsort(self.ids)
        folds[given] = deal(self.codes[given], N_FOLDS)
        return folds

    def calibration_folds(self) -> Folds:
        """Hold out as few rows as give each class enough, but never a class's only row."""
        sizes = np.diff(self.class_starts)
        step = max(1, int(sizes.min()) // (N_FOLDS * _HELD_ROWS_AMPLE))
        needed = -(-N_FOLDS * _HELD_ROWS_WANTED // int(sizes.min()))
        folds = np.full(len(self.codes), -1, np.int8)
        for own in map(slice, self.class_starts, self.class_starts[1:]):
            # In hash order, any rows are a fair sample.
            codes, own_folds = self.codes[own][::step], folds[own][::step]
            for part in pieces(len(codes), 16):
                dealt = deal(codes[part], N_FOLDS)
                own_folds[part] = np.where(dealt < needed, dealt, -1)
        return folds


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
