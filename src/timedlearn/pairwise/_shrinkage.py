"""Decide how far the stored score-matrices move towards the mean of their class.

In a small class, the nearest matrix is mostly that row's own noise, and no choice among the rows
can remove it. The mean has less (compare Tibshirani et al. 2002), but is wrong for a class of
several clumps. So matrices move only if rows that are left out are then classified clearly better.
"""

import numpy as np
from numpy.typing import NDArray

from timedlearn.pairwise._fitness import WINDOW, Fitness, Floats
from timedlearn.pairwise._sample import Sample, slices

_SHRINKAGES = (0.4, 0.8)
_STANDARD_ERRORS = 2  # by which each must beat the one before
_LARGE_CLASS = 200  # rows, among which the search finds typical ones itself


def best_shrunk(sample: Sample, threads: int) -> Sample:
    """Return the sample, shrunk or as it is. It costs up to three fitnesses of the whole."""
    if sample.n_rows > _LARGE_CLASS * len(sample.central):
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
