"""The score-matrices as the genetic algorithm sees them: rounded, sorted by class, few repeats.

Rounding to whole numbers makes float32 distances exact (ext/kernels/ranks.h). Trees and k-NN give
thousands of equal matrices, of which k + 1 stand for all: k that may be kept, and one that carries
the others' weight as a query. Only the search sees any of this; the model stores true matrices.
"""

import copy
import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import pieces
from timedlearn._task import first_copies, rank_within_group

_MOST_STEPS = 512  # on either side of a pair's middle value
_EXACT_UP_TO = 2**24
_VALUES_A_STEP = 2**16  # well under a millisecond of NumPy's work


class Sample:
    """The distinct vectors of each class.

    Attributes
    ----------
    points : the rounded vectors, sorted by class
    queries : the same as they are classified; they differ from `points` once those are shrunk
    shrinkage : the share of the way to its class's mean that each point was moved
    rows : where each point stands in `vectors`
    codes, class_starts : the points' classes, and where each class starts and the last ends
    counts : the rows that each point stands for as a query
    candidates : the points that may be kept
    central : for each class, its candidates by their distance from its mean
    means : of each class's rounded vectors
    variances : of each pair's rounded confidence
    """

    def __init__(self, vectors: NDArray[np.float64], codes: NDArray[np.int32], k: int) -> None:
        (self.n_rows, width), self.k = vectors.shape, k
        if 4 * width > _EXACT_UP_TO:
            raise ValueError(f"{width:,} pairs are too many to prune.")
        low = high = vectors[0]
        for part in slices(self.n_rows, width):
            low = np.minimum(low, vectors[part].min(axis=0))
            high = np.maximum(high, vectors[part].max(axis=0))
        steps = min(_MOST_STEPS, math.isqrt(_EXACT_UP_TO // (4 * width)))
        middle, scale = (low + high) / 2, 2 * steps / max((high - low).max(), 1e-12)

        points = np.empty(vectors.shape, np.float32)
        rows: list[NDArray[np.intp]] = []
        counts, usable, starts = [], [], [0]
        self.central: list[NDArray[np.intp]] = []
        self.means = np.empty((codes.max() + 1, width))
        sums, squares = np.zeros((2, width))
        for members in np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1]):
            rounded, total = points[starts[-1] :][: len(members)], np.zeros(width)
            for part in slices(len(members), width):
                values = np.rint((vectors[members[part]] - middle) * scale)
                rounded[part] = values
                total += values.sum(axis=0)
                squares += np.einsum("ij,ij->j", values, values)
            sums += total
            self.means[len(rows)] = total / len(members)
            kept, count, may_stay = _few_copies(rounded, k)
            distances = np.empty(len(kept))
            for part in slices(len(kept), width):
                rounded[part] = rounded[kept[part]]
                distances[part] = np.square(rounded[part] - self.means[len(rows)]).sum(axis=1)
            order = np.argsort(distances, kind="stable")
            self.central.append(starts[-1] + order[may_stay[order]])
            rows.append(members[kept])
            counts.append(count)
            usable.append(may_stay)
            starts.append(starts[-1] + len(kept))
        self.points, self.class_starts = points[: starts[-1]], np.array(starts, np.int32)
        self.rows, self.counts = np.concatenate(rows), np.concatenate(counts)
        self.codes, self.candidates = codes[self.rows], np.flatnonzero(np.concatenate(usable))
        self.variances = (squares / self.n_rows - np.square(sums / self.n_rows)).clip(0)
        self.queries, self.shrinkage, self._steps = self.points, 0.0, steps

    def shrunk(self, shrinkage: float) -> "Sample":
        """Move each point towards its class's mean.

        A query helped to make that mean, so it moves away by as much as leaving it out would move
        the mean.
        """
        other = copy.copy(self)
        other.points, other.queries = np.empty((2, *self.points.shape), np.float32)
        other.shrinkage = shrinkage
        for mean, own in zip(
            self.means, map(slice, self.class_starts, self.class_starts[1:]), strict=True
        ):
            points, counts = self.points[own], self.counts[own]
            for part in slices(*points.shape):
                move = shrinkage * (points[part] - mean)
                away = points[part] + move / max(1, counts.sum() - 1)
                other.points[own][part] = np.rint(points[part] - move)
                other.queries[own][part] = np.rint(away.clip(-self._steps, self._steps))
        return other


def slices(size: int, width: int) -> Iterator[slice]:
    return pieces(size, width, _VALUES_A_STEP)


def _few_copies(
    points: NDArray[np.float32], k: int
) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.bool_]]:
    """Return the first k + 1 copies of each point, their counts, and which are the first k."""
    firsts = first_copies(points)
    sizes, copy_number = np.bincount(firsts), rank_within_group(firsts)
    kept = np.flatnonzero(copy_number <= k)
    may_stay = copy_number[kept] < k
    return kept, np.where(may_stay, 1, sizes[firsts[kept]] - k), may_stay
