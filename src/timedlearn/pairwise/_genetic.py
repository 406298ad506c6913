"""The stages of pruning: thinning, a greedy seed, CHC (Eshelman 1991), and a local search.

A stage is a generator. It yields a population and is sent the fitness of each member, which is
-inf for one that ran out of time; _search.py keeps the time and the best. The seed is what lets
CHC work on 20,000 bits: from random bits it would spend every evaluation on thinning them out.

A chromosome has a bit for each matrix and each pair. CHC starts, and restarts, from the best with
some bits redrawn; parents mate if half their Hamming distance exceeds a falling threshold. The
constants here and in _fitness.py were chosen on 13 KEEL sets, and checked on the other 13.
"""

import math
from collections.abc import Callable, Generator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from timedlearn._runtime import Timer, attempt
from timedlearn.pairwise._fitness import Fitness, Floats, Genes
from timedlearn.pairwise._sample import slices

Stage = Generator[Genes, Floats, None]

_FEWER_PAIRS = (0.5, 0.25)  # thinning drops these shares of the pairs kept, each until it fails,
_FEWER_MATRICES = (0.3, 0.15)  # and then these of the matrices
_GROWTH = (0.5, 0.12)  # a long and a short step of the seed: matrices added,
_THINNING = (0.12, 0.03)  # and pairs dropped or restored, as shares of those kept
_SEED_MOST = 0.15  # of the training rows
_REDRAWN = 0.35  # of the bits, at a restart,
_REDRAWN_MOST = 40  # but about this many matrices and pairs at most
_IDLE_RESTARTS = 3
_IDLE_SWEEPS = 30


class Breeder:
    """Proposes chromosomes that keep a pair, and enough matrices of each class to win a vote.

    `prune` says which part of a chromosome may change; the other stays all ones.
    """

    def __init__(self, fitness: Fitness, prune: str, size: int, rng: np.random.Generator) -> None:
        self.fitness, self.size, self.rng = fitness, size, rng
        self.sample, self.n = fitness.sample, fitness.n_points
        self.frees_matrices, self.frees_pairs = prune != "classifiers", prune != "matrices"
        self._fixed_pairs = np.ones(fitness.n_pairs, bool)
        #: What `mend` puts back: each class's most central points, then the liveliest pair.
        self._anchors = [points[: fitness.majority] for points in self.sample.central]
        self._anchors.append(self.n + self.sample.variances.argmax(keepdims=True))
        self._least = np.array([len(bits) for bits in self._anchors])

    def mend(self, population: Genes) -> Genes:
        """Make a population valid, in place."""
        if not self.frees_matrices:
            population[:, : self.n] = True
        if not self.frees_pairs:
            population[:, self.n :] = self._fixed_pairs
        lacking = self.fitness.census(population) < self._least
        for group in np.flatnonzero(lacking.any(axis=0)):
            population[np.ix_(lacking[:, group], self._anchors[group])] = True
        return population

    def fix_pairs(self, everything: Genes, pairs: Genes) -> Stage:
        """Try just these pairs, and change no pair from then on."""
        self.frees_pairs, self._fixed_pairs = False, pairs
        self._anchors[-1] = self.n + np.flatnonzero(pairs)[:1]
        while not np.isfinite((yield self.mend(everything[None].copy()))).all():
            pass

    def thin_pairs(self, everything: Genes, value: float, neighbours: Any) -> Stage:
        """Drop the least useful pairs, given the unpruned model's fitness and neighbours.

        This earns most of the reward in a few evaluations, and makes all later ones cheaper.
        """

        def without(genes: Genes, share: float) -> Genes:
            return self._without_pairs(genes, neighbours if genes is everything else None, share)

        return self._thin(everything, value, without, _FEWER_PAIRS * self.frees_pairs)

    def thin_matrices(self, genes: Genes, value: float, margins: Floats) -> Stage:
        """Drop easy matrices from many, for when no set of a few is good enough."""
        without = partial(self._without_matrices, margins)
        return self._thin(genes, value, without, _FEWER_MATRICES * self.frees_matrices)

    def _thin(
        self, best: Genes, value: float, without: Callable[..., Genes], shares: tuple[float, ...]
    ) -> Stage:
        """Drop each share again and again, for as long as the fitness rises."""
        while shares:
            thinner = attempt(Timer(None), without, best, shares[0])
            values = yield best[None][:0] if thinner is None else self.mend(thinner[None])
            if thinner is not None and values[0] > value:
                best, value = thinner, values[0]
            elif np.isfinite(values).any():
                shares = shares[1:]

    def _without_matrices(self, margins: Floats, genes: Genes, share: float) -> Genes:
        """Drop matrices at random, those with a wide margin sooner, so that no region empties."""
        need = np.full(self.n, np.mean(1 - margins))
        need[self.fitness.queries.ravel()] = 1 - margins
        kept, thinner = self.sample.candidates[genes[self.sample.candidates]], genes.copy()
        order = np.argsort(self.rng.exponential(size=len(kept)) / (need[kept] ** 2 + 1e-9))
        thinner[: self.n] = False
        thinner[kept[order[: int((1 - share) * len(kept))]]] = True
        return thinner

    def _without_pairs(self, genes: Genes, neighbours: Any, share: float) -> Genes:
        pairs, thinner = genes[self.n :], genes.copy()
        gains = self._with_each_flipped(pairs, *(neighbours or self.fitness.neighbours(genes)))
        order = np.argsort(-gains, kind="stable")
        spare = order[pairs[order]]
        thinner[self.n + spare[: math.ceil(share * len(spare))]] = False
        return thinner

    def seed(self, start: Genes, margins: Floats, n_training_rows: int) -> Stage:
        """Learn from errors, doubling; then from the best size, take greedy steps while they help.

        It begins with the pairs of `start`, and a few matrices. The doubling goes on through
        losses: each class's centre alone often beats the centres with a few errors added, and yet
        is far behind a set of the right size.
        """
        most = int(min(_SEED_MOST * n_training_rows, self.sample.n_rows / 2))
        population = self.mend(start[None] & (np.arange(len(start)) >= self.n))
        best = largest = population[0]
        best_value, failures, doubling = -math.inf, 0, self.frees_matrices
        while failures < 2:
            values = yield population
            if values.max(initial=-math.inf) > best_value:
                best, best_value, failures = population[values.argmax()], values.max(), 0
            elif np.isfinite(values).any() and not doubling:
                failures += 1
            proposed = (
                attempt(Timer(None), self._doubled, largest, margins, most) if doubling else None
            )
            if proposed is not None:
                doubling, largest = bool((proposed != largest).any()), proposed
            if not doubling:
                proposed = attempt(Timer(None), self._greedy_steps, best, margins, most)
            population = population[:0] if proposed is None else np.atleast_2d(proposed)

    def _doubled(self, genes: Genes, unpruned_margins: Floats, most: int) -> Genes:
        distances, _ = self.fitness.neighbours(genes, identify=False)
        wanted, larger = self._most_wanted(genes, distances, unpruned_margins, most), genes.copy()
        larger[wanted[: np.count_nonzero(genes[: self.n])]] = True
        return larger

    def _greedy_steps(self, genes: Genes, unpruned_margins: Floats, most: int) -> Genes:
        distances, ids = self.fitness.neighbours(genes, identify=self.frees_pairs)
        n_kept, pairs = np.count_nonzero(genes[: self.n]), genes[self.n :]
        steps = np.tile(genes, (4, len(_GROWTH), 1))
        # Each at both lengths, and the likeliest first, in case the generation is cut short.
        grow_and_thin, grow, thin, restore = steps
        if self.frees_matrices:
            wanted = self._most_wanted(genes, distances, unpruned_margins, most)
            for length, share in enumerate(_GROWTH):
                added = wanted[: math.ceil(share * n_kept)]
                grow[length, added] = grow_and_thin[length, added] = True
        if self.frees_pairs:
            order = np.argsort(-self._with_each_flipped(pairs, distances, ids), kind="stable")
            spare, missed = self.n + order[pairs[order]], self.n + order[~pairs[order]]
            for length, share in enumerate(_THINNING):
                count = math.ceil(share * len(spare))
                thin[length, spare[:count]] = grow_and_thin[length, spare[:count]] = False
                restore[length, missed[:count]] = True
        distinct = {member.tobytes(): member for member in steps.reshape(-1, len(genes))}
        return self.mend(np.array(list(distinct.values())))

    def _most_wanted(
        self, genes: Genes, distances: Floats, unpruned_margins: Floats, most: int
    ) -> NDArray[np.intp]:
        """Draw newcomers, up to `most` in all, in proportion to the square of the margin they lost.

        Points that the unpruned model gets wrong are noise, and are not drawn.
        """
        lost = unpruned_margins - self.fitness.margin(*distances)
        need = np.zeros(self.n)
        need[self.fitness.queries.ravel()] = np.where(unpruned_margins > 0, lost, 0)
        points = self.sample.candidates
        points = points[(need[points] > 0) & ~genes[points]]
        order = np.argsort(self.rng.exponential(size=len(points)) / need[points] ** 2)
        return points[order[: max(0, most - int(np.count_nonzero(genes[: self.n])))]]

    def _with_each_flipped(self, pairs: Genes, distances: Floats, ids: NDArray[np.int32]) -> Floats:
        """Estimate the mean margin with each pair flipped, as if no query changed neighbours."""
        points, totals = self.sample.points, np.zeros(len(pairs))
        queries, weights = self.fitness.queries.ravel(), self.fitness.weights.ravel()
        signs, before = np.where(pairs, -1, 1).astype(np.float32), distances.astype(np.float32)
        for part in slices(len(queries), 2 * len(pairs)):
            changes = signs * np.square(points[ids[:, part]] - self.sample.queries[queries[part]])
            margins = self.fitness.margin(*(before[:, part, None] + changes))
            totals += (weights[part, None] * margins).sum(axis=0)
        return totals

    def chc(self, best: Genes, best_value: float) -> Stage:
        """Mate only parents that differ enough, keep the fittest, and restart once alike."""
        idle = 0
        while idle < _IDLE_RESTARTS:
            population = self._scatter(best)
            values = np.append((yield population), best_value)
            population = np.vstack([population, best])
            threshold = np.count_nonzero(population[1:] ^ population[:-1]) / (2 * self.size - 2)
            decrement = max(1.0, threshold / 10)
            while threshold >= 0:
                children = self._cross(population, threshold)
                if len(children):
                    values = np.append(values, (yield children))
                    population = np.vstack([population, children])
                survivors = np.argsort(-values, kind="stable")[: self.size]
                if survivors.max() < self.size:
                    threshold -= decrement
                population, values = population[survivors], values[survivors]
            idle = 0 if values[0] > best_value else idle + 1
            best, best_value = population[0], values[0]

    def _scatter(self, best: Genes) -> Genes:
        """Copy `best` with some bits redrawn; matrices at its own density, so it stays sparse."""
        size, n_pairs, candidates = self.size - 1, self.fitness.n_pairs, self.sample.candidates
        population = np.tile(best, (size, 1))
        if self.frees_matrices:
            kept = np.flatnonzero(best[: self.n])
            share = min(_REDRAWN, _REDRAWN_MOST / len(kept))
            population[:, kept] = self.rng.random((size, len(kept))) >= share
            count = math.ceil(share * max(len(kept), 2 * len(self.sample.central)))
            population[np.arange(size)[:, None], self.rng.choice(candidates, (size, count))] = True
        redrawn = self.rng.random((size, n_pairs)) < min(_REDRAWN, _REDRAWN_MOST / n_pairs)
        population[:, self.n :][redrawn] = self.rng.random(np.count_nonzero(redrawn)) < 0.5
        return self.mend(population)

    def _cross(self, population: Genes, threshold: float) -> Genes:
        """Pair the population at random; couples far enough apart swap half their differences."""
        couples = population[self.rng.permutation(self.size)[: self.size // 2 * 2]]
        couples = couples.reshape(2, -1, population.shape[1])
        couple, bits = np.divmod(np.flatnonzero(couples[0] ^ couples[1]), population.shape[1])
        swapped = np.argsort(couple + self.rng.random(len(couple)))[::2]
        couples[:, couple[swapped], bits[swapped]] ^= True
        mates = np.bincount(couple, minlength=couples.shape[1]) / 2 > threshold
        return self.mend(couples[:, mates].reshape(-1, population.shape[1]))

    def climb(self, best: Genes, best_value: float) -> Stage:
        """Try a small change in each member, then the changes that helped, best first, together."""
        idle = 0
        while idle < _IDLE_SWEEPS:
            population = self._nudge(best)
            values = yield population
            better = np.argsort(-values, kind="stable")[: np.count_nonzero(values > best_value)]
            idle = 0 if len(better) else idle + 1
            population, values = population[better], values[better]
            if len(better) > 1:
                population[1:] = self.mend(best ^ np.logical_or.accumulate(population ^ best)[1:])
                values[1:] = yield population[1:]
            if len(better):
                best, best_value = population[values.argmax()], values.max()

    def _nudge(self, best: Genes) -> Genes:
        """Add, replace or drop one matrix, or flip one or two pairs."""
        odds = np.array([7, 6, 3, 2, 2]) * np.repeat(
            [self.frees_matrices, self.frees_pairs], [3, 2]
        )
        add, replace, drop, flip, flip_two = map(
            np.flatnonzero, self.rng.choice(5, self.size, p=odds / odds.sum()) == np.c_[:5]
        )
        population, kept = np.tile(best, (self.size, 1)), np.flatnonzero(best[: self.n])
        new = self.rng.choice(self.sample.candidates, self.size)
        population[drop, self.rng.choice(kept, len(drop))] = False
        for member in replace:  # the nearest kept matrix of the newcomer's class makes way
            peers = kept[self.sample.codes[kept] == self.sample.codes[new[member]]]
            points = self.sample.points
            gaps = cdist(points[new[member], None], points[peers], "sqeuclidean")
            population[member, peers[gaps.argmin()]] = False
        for members in (add, replace):
            population[members, new[members]] = True
        for members in (flip, flip_two, flip_two):
            pairs = self.rng.integers(self.fitness.n_pairs, size=len(members))
            population[members, self.n + pairs] ^= True
        return self.mend(population)
