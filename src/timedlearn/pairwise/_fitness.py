"""How good a choice of score-matrices and pairs is.

    fitness = soft accuracy + matrix_reward * (1 - share of matrices kept)
                            + classifier_reward * (1 - (share of pairs kept) ^ 3)

Each row, itself left out, has a squared distance `own` to its class and `other` to the rest, and
counts (1 + `margin`) / 2 towards the soft accuracy. Hits alone would not do: the classifiers have
seen these rows, so most choices get them all right. The cube makes the first pairs cheap to drop
and the last ones dear. The rewards only rank choices that are about as accurate as the unpruned
model: a steep penalty, which `guard` turns on, keeps them from buying a small model with errors.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Cost, Timer, attempt, run, simd
from timedlearn.pairwise._native import _fitness
from timedlearn.pairwise._sample import Sample, slices

#: A bit for each point of the sample, then one for each pair; or a population of such rows.
Genes = NDArray[np.bool_]
Floats = NDArray[np.float64]

#: A margin is half way to 1 when the distances differ by this share of their sum,
SOFTNESS = 0.03
#: plus this many times the mean variance of a pair's confidence.
FLOOR = 0.3
#: The soft accuracy that pruning may cost, as a share of the two rewards,
ALLOWED_LOSS = 0.025
#: plus that of this many rows, which on a small set is chance,
ALLOWED_ROWS = 3
#: and what each further loss is multiplied by.
PENALTY = 100
#: The fewest queries that a fitness rests on, if there are as many.
WINDOW = 1000

_LANES = 64  # TL_LANES
_BLOCKS_A_SPAN = 16
_TIMED_SHARE = 8  # one point in this many is enough to time a search
#: In multiply-adds, about 0.1 ms.
_WORK_A_GRAIN = 8e6


class Fitness:
    """Scores chromosomes over `sample`. With a `window`, only about that many points are queries.

    For k neighbours, `own` is the distance that a majority of k reaches within the class, and
    `other` the one at which the rest could deny it.
    """

    def __init__(
        self,
        sample: Sample,
        k: int,
        matrix_reward: float,
        classifier_reward: float,
        threads: int,
        window: float | None = None,
    ) -> None:
        self.sample, self.threads, self.majority = sample, threads, k // 2 + 1
        self.matrix_reward, self.classifier_reward = matrix_reward, classifier_reward
        self.n_points, self.n_pairs = sample.points.shape
        self.least_accuracy = -math.inf
        self.floor = FLOOR * max(float(sample.variances.mean()), 1.0)
        self.queries, self.weights = _deal(sample, window)
        blocks = _aligned((len(self.queries), self.n_pairs, _LANES))
        for part in slices(len(blocks), self.n_pairs * _LANES):
            blocks[part] = sample.queries[self.queries[part]].swapaxes(1, 2)
        self._margins = _fitness.Margins(
            simd.kernels(),
            sample.points,
            sample.class_starts,
            blocks,
            sample.codes[self.queries[:, 0]],
            self.queries,
            self.weights,
            self.majority,
            k + 1 - self.majority,
            SOFTNESS,
            self.floor,
        )
        n_classes = len(sample.central)
        self._groups = np.concatenate([sample.codes, np.full(self.n_pairs, n_classes)])

    def __call__(self, population: Genes) -> Floats:
        """Return each chromosome's fitness, or -inf where an enforced deadline came first."""
        counts = self.census(population)
        spans = -(-len(self.queries) // _BLOCKS_A_SPAN)
        totals = np.full((len(population), spans), -np.inf)
        grain = 1 + int(_WORK_A_GRAIN * spans / self.work(counts).mean())
        genes = np.ascontiguousarray(population).view(np.uint8)
        job = self._margins.totals, totals.size, grain, self.threads, genes, totals
        attempt(Timer(None), run, *job)
        accuracy = (1 + totals.sum(axis=1)) / 2
        shortfall = (self.least_accuracy - accuracy.clip(0)).clip(0)
        return accuracy - PENALTY * shortfall + self.rewards(counts)

    def rewards(self, counts: NDArray[np.intp]) -> Floats:
        """Return what each chromosome of a census earns by being small."""
        matrices, pairs = self.kept(counts)
        for_pairs = self.classifier_reward * (1 - (pairs / self.n_pairs) ** 3)
        return self.matrix_reward * (1 - matrices / self.sample.n_rows) + for_pairs

    def guard(self, unpruned_accuracy: float) -> None:
        """From now on, penalise a soft accuracy that falls too far below this one."""
        allowed = ALLOWED_LOSS * (self.matrix_reward + self.classifier_reward)
        self.least_accuracy = unpruned_accuracy - allowed - ALLOWED_ROWS / self.sample.n_rows

    def margin(self, own: Any, other: Any) -> Any:
        """Squash the difference of two squared distances into (-1, 1)."""
        return (other - own) / (abs(other - own) + SOFTNESS * (other + own) + self.floor)

    def neighbours(self, genes: Genes, *, identify: bool = True) -> tuple[Floats, Any]:
        """Return (own, other) for each of ``queries.ravel()``, and the points that lie there."""
        distances = np.empty((2, *self.queries.shape), np.float32)
        ids = np.empty(distances.shape, np.int32) if identify else None
        size, work = len(self.queries), self.work(self.census(genes[None]))[0]
        grain, bits = 1 + int(_WORK_A_GRAIN * size / work), genes.view(np.uint8)
        run(self._margins.neighbours, size, grain, self.threads, bits, distances, ids)
        return distances.reshape(2, -1).astype(float), None if ids is None else ids.reshape(2, -1)

    def census(self, population: Genes) -> NDArray[np.intp]:
        """Count each chromosome's points of each class and, last, its pairs."""
        members, bits = np.divmod(np.flatnonzero(population), population.shape[1])
        width = len(self.sample.central) + 1
        counts = np.bincount(members * width + self._groups[bits], None, len(population) * width)
        return counts.reshape(-1, width)

    def kept(self, counts: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Return the matrices and pairs of a census. All the points stand for all the rows."""
        points = counts[:, :-1].sum(axis=1)
        return np.where(points == self.n_points, self.sample.n_rows, points), counts[:, -1]

    def work(self, counts: NDArray[np.intp]) -> Floats:
        """Estimate each chromosome's cost in multiply-adds, overheads included."""
        return self.queries.size * (counts[:, :-1].sum(axis=1) + 16.0) * (counts[:, -1] + 4)


def affordable_queries(sample: Sample, threads: int, seconds: float) -> int:
    """Count the queries that can meet every point in `seconds`, by timing the fewest."""
    if seconds == math.inf:
        return len(sample.points)
    fitness, cost = Fitness(sample, sample.k, 0, 0, threads, window=0), Cost()
    some = np.ones(fitness.n_points + fitness.n_pairs, bool)
    some[: fitness.n_points] = np.arange(fitness.n_points) % _TIMED_SHARE == 0
    with cost.measuring(fitness.queries.size / _TIMED_SHARE):
        fitness.neighbours(some)
    return cost.within(seconds, len(sample.points))


def _deal(sample: Sample, window: float | None) -> tuple[NDArray[np.int32], Floats]:
    """Deal the queries into blocks of one class. Each class keeps its share of the weight."""
    queries, weights = [], []
    share = 1.0 if window is None else min(1.0, window / len(sample.points))
    for start, stop in zip(sample.class_starts[:-1], sample.class_starts[1:], strict=True):
        size = -(-max(1, int((stop - start) * share)) // _LANES) * _LANES
        chosen, counts = np.arange(start, stop), sample.counts[start:stop].astype(float)
        if size < len(chosen):  # the heaviest points stand for themselves, the rest for each other
            order = np.argsort(-counts, kind="stable")
            heavy = min(int(np.count_nonzero(counts > 1)), size // 2)
            light = order[heavy + np.arange(size - heavy) * (len(order) - heavy) // (size - heavy)]
            counts[light] = counts[order[heavy:]].sum() / len(light)
            order = np.concatenate([order[:heavy], light])
            chosen, counts = chosen[order], counts[order]
        queries.append(np.pad(chosen, (0, size - len(chosen)), "edge"))
        weights.append(np.pad(counts, (0, size - len(chosen))) / sample.n_rows)
    blocks = np.concatenate(queries).astype(np.int32).reshape(-1, _LANES)
    return blocks, np.concatenate(weights).reshape(-1, _LANES)


def _aligned(shape: tuple[int, int, int]) -> NDArray[np.float32]:
    """Allocate on a cache line, so that no vector load straddles two."""
    size = int(np.prod(shape))
    memory = np.empty(size + 16, np.float32)
    return memory[-memory.ctypes.data % 64 // 4 :][:size].reshape(shape)
