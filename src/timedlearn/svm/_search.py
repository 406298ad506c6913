"""Choose C and gamma by 5-fold cross-validation.

The point with the least held-out error wins. Among equals it is the one with gamma nearest to
1 / n_features, then C nearest to 2, so a sample too small to tell them apart gets about LIBSVM's
defaults. Each C starts from the solution for the one below, and a path ends at the last C that
can still win. What is tried depends on no thread's speed, so neither does the choice.
"""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from timedlearn.svm._training import Folds, TrainingSet, Trial


class Solver(Protocol):
    data: TrainingSet

    def held_out_answers(self, trials: Sequence[Trial], folds: Folds) -> Iterator[NDArray[np.intp]]:
        """Yield, for each trial, the classes given to its fold's members: a column for each C."""


def best_point(
    solver: Solver, Cs: Sequence[float], gammas: Sequence[float], n_features: int
) -> tuple[float, float]:
    """Return the winning C and gamma."""
    data, Cs = solver.data, sorted(set(Cs))
    gammas = sorted(set(gammas), key=lambda gamma: (abs(np.log2(gamma * n_features)), gamma))
    liking = np.argsort(abs(np.log2(Cs) - 1), kind="stable")
    folds = data.search_folds()

    def has_two_classes(learned: NDArray[np.bool_]) -> bool:
        return bool(np.count_nonzero(np.bincount(data.codes[learned])) > 1)

    # A fold that leaves one class to learn from tells no two points apart.
    useful = [f for f in range(folds.max() + 1) if has_two_classes(folds != f)]
    errors = np.zeros((len(gammas), len(Cs)))

    def add_errors(rows: Sequence[int], some_folds: Sequence[int], bound: float) -> None:
        trials, places = [], []
        for row in rows:
            length = np.flatnonzero(errors[row] <= bound).max(initial=-1) + 1
            for fold in some_folds if length else ():
                trials.append(Trial(gammas[row], fold, Cs[:length]))
                places.append((row, slice(length)))
        answers = solver.held_out_answers(trials, folds) if trials else ()
        for trial, place, given in zip(trials, places, answers, strict=True):
            held = folds == trial.fold
            wrong = given != data.codes[held, None]
            errors[place] += (wrong * data.weights[held, None]).sum(axis=0)

    if len(gammas) == 1:
        add_errors([0], useful, np.inf)
    else:
        # The leader after one fold is completed first, and sets the bound for the others.
        add_errors(range(len(gammas)), useful[:1], np.inf)
        leader = int(errors.min(axis=1).argmin())
        add_errors([leader], useful[1:], np.inf)
        others = [row for row in range(len(gammas)) if row != leader]
        for fold in useful[1:]:
            add_errors(others, [fold], errors[leader].min())
    row, place = divmod(int(errors[:, liking].argmin()), len(Cs))
    return Cs[liking[place]], gammas[row]
