"""Run the stages of _genetic.py within a budget of evaluations and time, and keep the best.

The unpruned model is scored first and is the best until a chromosome beats it. Every generation
runs under its own deadline: a late one is cancelled, and its finished members still count.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._engine.deadline import Cancelled, Timer, checkpoint, now
from timedlearn.pairwise._fitness import Fitness, Floats, Genes
from timedlearn.pairwise._genetic import Breeder, Stage
from timedlearn.pairwise._sample import Sample

DEFAULT_EVALUATIONS = 10_000

# Set by bench/test_pairwise.py.
_DEFAULT_WORK = 8e11  # multiply-adds, which bound the default when no time limit does
_WINDOW = 1000  # queries, when every matrix is kept and so each costs the most
_CHC_UNTIL = 0.5  # of the budget; the local search has the rest
_EMPTY_GENERATIONS = 5  # in a row, before the iteration limit is taken to be too short
_CANCELLING_SECONDS = 1.5e-3
_STORING_SECONDS = 3e-3  # left for storing the model, with this share of the limit,
_STORING_SHARE = 0.005
_STORING_A_VALUE = 6e-8  # and these seconds for each confidence in it


@dataclass(frozen=True)
class Settings:
    """NearestMatrixClassifier's parameters, checked."""

    prune: str
    n_neighbors: int
    population_size: int
    max_evaluations: int | None
    matrix_reward: float
    classifier_reward: float
    iteration_time_limit: float | None
    threads: int
    seed: int


class Search:
    """One pruning run. `choice` and `history` are valid whenever and however it ends."""

    def __init__(
        self, settings: Settings, limit: Timer, report: Callable[[float, dict[str, Any]], None]
    ) -> None:
        self.settings, self._limit, self._report = settings, limit, report
        self.history: list[dict[str, Any]] = []
        self.stop_reason = "interrupted"
        self._best: Genes | None = None  # of the chromosomes, even if the unpruned model beats it
        self._best_value, self._unpruned_value = -math.inf, math.inf
        self._evaluations, self._work = 0, 0.0

    def choice(self) -> tuple[NDArray[np.intp] | None, NDArray[np.intp]] | None:
        """Return the rows (None for all) and the pairs to keep, or None to keep everything."""
        if self._best is None or self._best_value < self._unpruned_value:
            return None
        points, pairs = np.split(self._best, [self._fitness.n_points])
        return None if points.all() else self._fitness.sample.rows[points], np.flatnonzero(pairs)

    def run(
        self, vectors: Floats, codes: NDArray[np.int32], searched: int, n_training_rows: int
    ) -> None:
        """Prune `vectors`, perhaps a sample of the rows, by looking at the first `searched`."""
        self._began, self._n_rows = now(), len(codes)
        self._leave_time_for(*vectors.shape)
        self.stop_reason = self._stages(vectors[:searched], codes[:searched], n_training_rows)
        checkpoint()  # an enclosing deadline is not ours to swallow

    def _stages(self, vectors: Floats, codes: NDArray[np.int32], n_training_rows: int) -> str:
        given = self.settings
        try:
            with self._deadline.enforced():
                k = min(given.n_neighbors, len(codes))
                self._fitness = fitness = Fitness(
                    Sample(vectors, codes, k),
                    k,
                    given.matrix_reward,
                    given.classifier_reward,
                    given.threads,
                    _WINDOW if given.prune == "classifiers" else None,
                )
                everything = np.ones(fitness.n_points + fitness.n_pairs, bool)
                margins = fitness.margin(*fitness.neighbours(everything, identify=False)[0])
        except Cancelled:
            return "time_limit"
        self._unpruned_value = float(1 + (margins * fitness.weights.ravel()).sum()) / 2
        self._record("unpruned", self._unpruned_value, everything)

        rng = np.random.default_rng(given.seed)
        breeder = Breeder(fitness, given.prune, given.population_size, rng)
        reason = self._drive("seed", breeder.seed(margins, n_training_rows), 1)
        for name, stage, until in (("chc", breeder.chc, _CHC_UNTIL), ("local", breeder.climb, 1)):
            if self._best is not None:
                reason = self._drive(name, stage(self._best, self._best_value), until)
        return reason

    def _drive(self, name: str, stage: Stage, until: float) -> str:
        """Score a stage's generations until it ends or the share `until` of a budget is spent."""
        values: Any = None
        empty = 0
        while empty < _EMPTY_GENERATIONS:
            checkpoint()
            evaluations, time = self._spent()
            if max(evaluations, time) >= until:
                return "time_limit" if time >= evaluations else "max_evaluations"
            with self._next_generation().enforced():
                try:
                    population = stage.send(values)
                except StopIteration:
                    return "converged"
                values = self._score(population)
            self._remember(name, population, values)
            empty = 0 if np.isfinite(values).any() or self._deadline.expired() else empty + 1
        return "iteration_time_limit"

    def _leave_time_for(self, n_references: int, n_pairs: int) -> None:
        """End the search early enough to store a model of this size."""
        reserve = _STORING_SECONDS + _STORING_A_VALUE * n_references * (n_pairs + 4)
        if self._limit.end != math.inf:
            reserve += _STORING_SHARE * (self._limit.end - self._limit.start)
        self._deadline = self._limit.within(None, reserve=reserve)

    def _next_generation(self) -> Timer:
        limit = self.settings.iteration_time_limit
        return self._deadline.within(limit and limit - min(_CANCELLING_SECONDS, limit / 2))

    def _score(self, population: Genes) -> Floats:
        """Score as many members as the budget and the time allow."""
        values = np.full(len(population), -np.inf)
        allowed = (self.settings.max_evaluations or DEFAULT_EVALUATIONS) - self._evaluations
        with suppress(Cancelled):
            checkpoint()
            if len(population):
                values[:allowed] = self._fitness(population[:allowed])
        return values

    def _remember(self, name: str, population: Genes, values: Floats) -> None:
        scored = np.isfinite(values)
        self._evaluations += int(scored.sum())
        if values.max(initial=-math.inf) > self._best_value:
            self._best, self._best_value = population[values.argmax()].copy(), float(values.max())
        # The members of a generation are alike enough for one to stand for all.
        self._work += self._fitness.work(self._fitness.census(population[:1])).sum() * scored.sum()
        if self._best_value >= self._unpruned_value:
            self._record(name, self._best_value, self._best)
        else:
            self._record(name, self._unpruned_value, np.ones(population.shape[1], bool))

    def _record(self, stage: str, value: float, genes: Any) -> None:
        matrices, pairs = (int(n[0]) for n in self._fitness.kept(self._fitness.census(genes[None])))
        if matrices == self._fitness.sample.n_rows:
            matrices = self._n_rows
        self._leave_time_for(matrices, pairs)
        row = {
            "stage": stage,
            "evaluations": self._evaluations,
            "fitness": value,
            "n_pairs": pairs,
            "n_references": matrices,
            "elapsed": self._limit.elapsed(),
        }
        self.history.append(row)
        self._report(min(1, max(self._spent())), row)

    def _spent(self) -> tuple[float, float]:
        """Return the shares of the evaluations and of the time that are gone."""
        most, end = self.settings.max_evaluations, self._deadline.end
        evaluations = self._evaluations / (most or DEFAULT_EVALUATIONS)
        if end == math.inf:
            return max(evaluations, 0 if most else self._work / _DEFAULT_WORK), 0
        moment = now()
        return evaluations, 1 if moment >= end else (moment - self._began) / (end - self._began)
