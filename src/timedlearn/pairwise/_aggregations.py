"""Nine ways to turn a score-matrix into a class (Galar et al. 2011, 2013 and 2017).

Each gives every class a score of at least 0. The highest wins; ties go to the class with more
training rows, then to the lower index. The diagonal of a score-matrix is 0.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from timedlearn.neighbors import KNNClassifier
from timedlearn.pairwise._pairs import Floats, positions
from timedlearn.svm import coupling

#: Scores this close, relative to the best, are tied: sums of thirds differ in their last bits.
_TIE = 1e-13
_COMPETENCE_NEIGHBOURS = 5


def winners(scores: Floats, class_sizes: NDArray[np.int64]) -> NDArray[np.intp]:
    """Apply the tie rule to each row of scores."""
    tied = scores >= scores.max(axis=1, keepdims=True) * (1 - _TIE)
    return (tied * class_sizes).argmax(axis=1)


def vote(matrices: Floats) -> Floats:
    """Count the classes that each class beats."""
    return (matrices > matrices.swapaxes(1, 2)).sum(axis=2, dtype=np.float64)


def weighted(matrices: Floats) -> Floats:
    """Add up each class's confidences."""
    return matrices.sum(axis=2)


def vote_weighted(matrices: Floats) -> Floats:
    """Weigh the votes, but rank no class above the best of those that beat the most classes.

    The sums alone would let the many pairs that lack the true class outweigh the few that have it.
    """
    scores, votes = weighted(matrices), vote(matrices)
    leads = votes == votes.max(axis=1, keepdims=True)
    best = (scores * leads).max(axis=1, keepdims=True)
    return np.where(leads, scores, np.minimum(scores, best * (1 - 1e4 * _TIE)))


def non_dominance(matrices: Floats) -> Floats:
    """Score 1 less the widest margin by which a class is beaten."""
    return 1 - (matrices.swapaxes(1, 2) - matrices).max(axis=2)


def dag(
    confidence: Callable[[int, NDArray[np.intp]], Floats],
    n_rows: int,
    class_sizes: NDArray[np.int64],
) -> Floats:
    """Play the first class against the last and drop the loser, until one is left.

    ``confidence(position, rows)`` runs one pair's classifier on some rows: m - 1 calls see a row.
    """
    m = len(class_sizes)
    firsts = np.zeros(n_rows, np.intp)
    for gap in range(m - 1, 0, -1):
        # From the highest down, so that a row which moves up is not met again in this round.
        for first in np.unique(firsts)[::-1]:
            rows, last = np.flatnonzero(firsts == first), first + gap
            values = confidence(positions(first, last, m), rows)
            loses = values <= 0.5 if class_sizes[last] > class_sizes[first] else values < 0.5
            firsts[rows] += loses
    return (firsts[:, None] == np.arange(m)).astype(np.float64)


def dynamic(matrices: Floats, neighbours: NDArray[np.int32]) -> Floats:
    """Weigh votes among the classes of the 3m nearest rows; `neighbours` holds those of 6m."""
    n_rows, m, _ = matrices.shape
    second_class_at = (neighbours != neighbours[:, :1]).argmax(axis=1)
    used = np.arange(neighbours.shape[1]) <= np.maximum(second_class_at, 3 * m - 1)[:, None]
    present = np.zeros((n_rows, m), bool)
    present[np.nonzero(used)[0], neighbours[used]] = True
    alone = present.sum(axis=1, keepdims=True) == 1
    return present * (weighted(matrices * present[:, None, :]) + alone)


def competence(matrices: Floats, distances: Floats) -> Floats:
    """Weigh r_ij by d_j^2 / (d_i^2 + d_j^2), where d is a row's distance to each class."""
    own, other = distances[:, :, None], distances[:, None, :]
    both = np.hypot(own, other)
    ratios = np.divide(other, both, np.full_like(both, 0.5**0.5), where=both > 0)
    return weighted(matrices * np.square(ratios))


def templates(distances: Floats) -> Floats:
    """Score in inverse proportion to the squared distance from each class's mean score-matrix."""
    least = distances.min(axis=1, keepdims=True)
    return np.divide(least, distances, np.ones_like(distances), where=distances > 0)


class Neighbourhood:
    """The training rows, searched as `dynamic` needs them or, `by_class`, as `competence` does."""

    def __init__(
        self, rows: NDArray[np.generic], codes: NDArray[np.int32], *, by_class: bool
    ) -> None:
        self.rows, self.codes, self.by_class = rows, codes, by_class
        m = int(codes.max()) + 1
        groups = [rows[codes == code] for code in range(m)] if by_class else [rows]
        k = _COMPETENCE_NEIGHBOURS if by_class else 6 * m
        self._searches = [
            KNNClassifier(min(k, len(group))).fit(group, np.zeros(len(group), np.int32))
            for group in groups
        ]

    def scores(self, matrices: Floats, queries: NDArray[np.generic], n_jobs: int | None) -> Floats:
        found = [each.set_params(n_jobs=n_jobs).kneighbors(queries) for each in self._searches]
        if self.by_class:
            return competence(matrices, np.column_stack([d.mean(axis=1) for d, _ in found]))
        return dynamic(matrices, self.codes[found[0][1]])


#: Those that need nothing but the score-matrix.
PLAIN = {
    "vote_weighted": vote_weighted,
    "vote": vote,
    "weighted": weighted,
    "coupling": coupling,
    "non_dominance": non_dominance,
}
NEED_ROWS = ("dynamic", "competence")
NAMES = (*PLAIN, "dag", *NEED_ROWS, "templates")
