"""Run the stages of _genetic.py, a generation at a time, within a budget, and keep the best.

The unpruned model is scored first and is the best until a chromosome beats it. A generation that
runs out of time is cut short, and its finished members still count.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Timer, now
from timedlearn.pairwise._fitness import PENALTY, WINDOW, Fitness, Floats, Genes, affordable_queries
from timedlearn.pairwise._genetic import Breeder, Stage
from timedlearn.pairwise._sample import Sample
from timedlearn.pairwise._small_classes import has_small_classes, near_pairs

DEFAULT_EVALUATIONS = 10_000

_DEFAULT_WORK = 8e11  # multiply-adds, which bound the default when no time limit does
_UNPRUNED_SHARE = 0.15  # of the time left, for the unpruned model's fitness
_EMPTY_GENERATIONS = 5  # in a row, before the iteration limit is taken to be too short
_HOPELESS = 0.02 * PENALTY  # the fitness that two points of accuracy past the allowed loss cost
_CHC_UNTIL = 0.5  # of the budget; the local search has the rest
_CATCHING_UP_UNTIL = 0.9


@dataclass(frozen=True)
class Settings:
    """NearestMatrixClassifier's parameters, checked."""

    prune: str | None
    n_neighbors: int
    population_size: int
    max_evaluations: int | None
    matrix_reward: float
    classifier_reward: float
    threads: int
    seed: int


class Search:
    """One pruning run, which ends with `timer`. Making it scores the unpruned model.

    `seconds` is the most that this may take, and the sample may be of `n_training_rows`.
    """

    def __init__(
        self,
        sample: Sample,
        pairs: NDArray[np.intp],
        n_training_rows: int,
        settings: Settings,
        timer: Timer,
        seconds: float,
    ) -> None:
        self.settings, self._timer, self._began = settings, timer, now()
        seconds = min(seconds / 2, _UNPRUNED_SHARE * timer.remaining())
        window: float = WINDOW
        if settings.prune != "classifiers" and len(sample.points) > WINDOW:
            window = max(WINDOW, affordable_queries(sample, settings.threads, seconds))
        rewards = settings.matrix_reward, settings.classifier_reward
        self._fitness = fitness = Fitness(sample, sample.k, *rewards, settings.threads, window)
        self._everything = np.ones(fitness.n_points + fitness.n_pairs, bool)
        rng = np.random.default_rng(settings.seed)
        self._breeder = Breeder(fitness, str(settings.prune), settings.population_size, rng)
        neighbours = fitness.neighbours(self._everything, identify=self._breeder.frees_pairs)
        value = float(1 + (fitness.margin(*neighbours[0]) * fitness.weights.ravel()).sum()) / 2
        is_small = self._breeder.frees_pairs and has_small_classes(sample)
        self._near = near_pairs(sample, pairs, settings.classifier_reward) if is_small else None
        if not is_small:
            fitness.guard(value)
        #: The fittest choice so far; the same array until a fitter one is found.
        self.best, self._best_value = self._everything, value
        # The fittest since the seed began, from which the later stages start.
        self._lead, self._lead_value = self._everything, value
        self._stages = self._plan(neighbours, n_training_rows)
        self._name, self._until, self._stage = next(self._stages)
        self._last_stage = "unpruned"
        self._values: Any = None  # what the stage is to be sent
        self._evaluations, self._work, self._empty_generations = 0, 0.0, 0

    def _plan(self, neighbours: Any, n_training_rows: int) -> Iterator[tuple[str, float, Stage]]:
        """Yield each stage with its name and the share of the budget that ends it."""
        breeder, margins = self._breeder, self._fitness.margin(*neighbours[0])
        if self._near is None:
            yield "seed", 1.0, breeder.thin_pairs(self.best, self._best_value, neighbours)
        else:
            yield "seed", 1.0, breeder.fix_pairs(self.best, self._near)
            self._fitness.guard(
                self._best_value - self._fitness.rewards(self._fitness.census(self.best[None]))[0]
            )
            if not breeder.frees_matrices:
                return
        self._lead_value = -math.inf
        yield "seed", 1.0, breeder.seed(self.best, margins, n_training_rows)
        if self._near is not None and self._lead_value < self._best_value:
            return  # it would catch up only by fitting the rows' noise
        # A seed of few matrices has the most to gain, so it is followed even from behind.
        if self._lead_value > self._best_value - _HOPELESS:
            yield "chc", _CHC_UNTIL, breeder.chc(self._lead, self._lead_value)
            if self._lead_value < self._best_value:
                yield "local", _CATCHING_UP_UNTIL, breeder.climb(self._lead, self._lead_value)
        if self._lead_value < self._best_value:
            self._lead, self._lead_value = self.best, self._best_value
            yield "seed", 1.0, breeder.thin_matrices(self._lead, self._lead_value, margins)
        yield "local", 1.0, breeder.climb(self._lead, self._lead_value)

    def choice(self) -> tuple[NDArray[np.intp] | None, NDArray[np.intp]]:
        """Return the best's rows of the sample (None for all) and its pairs."""
        points, pairs = np.split(self.best, [self._fitness.n_points])
        return None if points.all() else self._fitness.sample.rows[points], np.flatnonzero(pairs)

    def record(self) -> dict[str, Any]:
        """Describe the best for the history."""
        matrices, pairs = self._fitness.kept(self._fitness.census(self.best[None]))
        return {
            "stage": self._last_stage,
            "evaluations": self._evaluations,
            "fitness": self._best_value,
            "n_pairs": int(pairs[0]),
            "n_references": int(matrices[0]),
        }

    def generation(self, timer: Timer) -> str | None:
        """Breed and score one generation before `timer` ends, or say why the search is over."""
        if self._empty_generations == _EMPTY_GENERATIONS:
            return "iteration_time_limit"
        with timer.enforced():
            while isinstance(population := self._next_population(), str):
                if (following := next(self._stages, None)) is None:
                    return population
                (self._name, self._until, self._stage), self._values = following, None
            values = np.full(len(population), -np.inf)
            allowed = (self.settings.max_evaluations or DEFAULT_EVALUATIONS) - self._evaluations
            if len(population):
                values[:allowed] = self._fitness(population[:allowed])
        self._remember(population, values)
        return None

    def spent(self) -> tuple[float, float]:
        """Return the shares of the evaluations and of the time that are gone."""
        most, end = self.settings.max_evaluations, self._timer.end
        evaluations = self._evaluations / (most or DEFAULT_EVALUATIONS)
        if end == math.inf:
            return max(evaluations, 0 if most else self._work / _DEFAULT_WORK), 0
        moment = now()
        return evaluations, 1 if moment >= end else (moment - self._began) / (end - self._began)

    def _next_population(self) -> Genes | str:
        """Return the stage's next population, or why the stage has ended."""
        evaluations, time = self.spent()
        if max(evaluations, time) >= self._until:
            return "time_limit" if time >= evaluations else "max_evaluations"
        try:
            return self._stage.send(self._values)
        except StopIteration:
            return "converged"

    def _remember(self, population: Genes, values: Floats) -> None:
        scored = int(np.isfinite(values).sum())
        self._values, self._evaluations = values, self._evaluations + scored
        self._empty_generations = 0 if scored else self._empty_generations + 1
        self._last_stage = self._name
        if values.max(initial=-math.inf) > self._lead_value:
            self._lead, self._lead_value = population[values.argmax()].copy(), float(values.max())
        if self._lead_value > self._best_value:
            self.best, self._best_value = self._lead, self._lead_value
        # The members of a generation are alike enough for one to stand for all.
        self._work += self._fitness.work(self._fitness.census(population[:1])).sum() * scored
