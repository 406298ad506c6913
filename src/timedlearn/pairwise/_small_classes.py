"""What pruning does otherwise for many small classes, whose few rows mislead the fitness.

The classifiers have seen every row, so nearly any choice gets them all right, and a search that
goes on fits their noise. Two things serve new rows better:

- The nearest matrix is mostly that row's own noise. Its class's mean has less, but is wrong for a
  class of several clumps. So matrices move towards it if left-out rows then fare clearly better.
- Each class keeps its pairs with the classes nearest to it. Half of the pairs, so chosen, did as
  well as all of them, and a point better than a half chosen evenly or by the fitness.

The constants were chosen on 12 to 40 rows a class of blobs, digits, Letter, Texture and Vowel.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from timedlearn.pairwise._fitness import WINDOW, Fitness, Floats
from timedlearn.pairwise._sample import Sample, slices

_MANY_CLASSES = 8
_SMALL_CLASS = 50  # rows, in the mean
_SHRUNK_CLASS = 200  # among more rows, the search finds typical ones itself
_SHRINKAGES = (0.4, 0.8)
_STANDARD_ERRORS = 2  # by which each must beat the one before


def has_small_classes(sample: Sample, rows: int = _SMALL_CLASS) -> bool:
    return _MANY_CLASSES <= len(sample.means) >= sample.n_rows / rows


def near_pairs(sample: Sample, pairs: NDArray[np.intp], reward: float) -> NDArray[np.bool_]:
    """Mark the pairs to keep. The default `reward` for dropping them keeps half of all."""
    m, (first, second) = len(sample.means), pairs.T
    distances = np.empty((m, m))
    for part in slices(m, sample.means.size):
        distances[part] = cdist(sample.means[part], sample.means, "sqeuclidean")
    ranks = distances.argsort(axis=1, kind="stable").argsort(axis=1)
    order = np.lexsort((distances[first, second], np.minimum(ranks, ranks.T)[first, second]))
    return order.argsort() < m * (m - 1) / 2 / (1 + 10 * reward)


def best_shrunk(sample: Sample, threads: int) -> Sample:
    """Return the sample, shrunk or as it is. It costs up to three fitnesses of the whole."""
    if not has_small_classes(sample, _SHRUNK_CLASS):
        return sample

    def hits(tried: Sample) -> Floats:
        fitness = Fitness(tried, sample.k, 0, 0, threads, WINDOW)
        everything = np.ones(fitness.n_points + fitness.n_pairs, bool)
        (own, other), _ = fitness.neighbours(everything, identify=False)
        return fitness.weights.ravel() * (own < other)

    best, before = sample, hits(sample)
    for shrinkage in _SHRINKAGES:
        gains = (after := hits(tried := sample.shrunk(shrinkage))) - before
        if gains.sum() <= _STANDARD_ERRORS * np.square(gains).sum() ** 0.5:
            break
        best, before = tried, after
    return best


def shrink(vectors: Floats, codes: NDArray[np.int32], shrinkage: float) -> Floats:
    """Do to the true vectors what `Sample.shrunk` does to the rounded ones."""
    moved = np.empty_like(vectors)
    for code in np.unique(codes):
        rows = np.flatnonzero(codes == code)
        parts = [rows[part] for part in slices(len(rows), vectors.shape[1])]
        mean = sum(vectors[part].sum(axis=0) for part in parts) / len(rows)
        for part in parts:
            moved[part] = (vectors[part] + shrinkage * (mean - vectors[part])).clip(0, 1)
    return moved
