"""The linear SVM: LIBLINEAR's squared hinge, one class against the rest (ext/svm/newton.pyx).

The rows, dense or CSR, are read where they lie.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from timedlearn._checks import check_stored
from timedlearn._runtime import pieces, run, take
from timedlearn.svm._kernel import finite
from timedlearn.svm._native import _newton
from timedlearn.svm._training import (
    Floats,
    Folds,
    TrainingSet,
    Trial,
    native,
    paths_of,
    rows_a_grain,
)

_TOLERANCE = 1e-4  # of a margin's last change
_HELD_OUT_TOLERANCE = 0.1  # of the fits that serve only Platt's sigmoid
_LARGEST_C = 1e12  # past which float64 cannot see the regulariser
_MOST_FEATURES_FACTORED = 256
_THINNING = 16  # one row in this many is solved first,
_ROWS_A_FEATURE = 30  # if that leaves this many


def scores_of(rows: Any, solutions: Floats, threads: int) -> Floats:
    """Return w.x + intercept, with a column for each of `solutions`."""
    out = np.empty((rows.shape[0], len(solutions)))
    grain = rows_a_grain(rows, len(solutions))
    run(_newton.scores, len(out), grain, threads, native(rows), solutions, out)
    return out


def winners_of(scores: Floats) -> NDArray[np.intp]:
    """Name the class with the highest score; two classes have one score, for the second."""
    return scores.argmax(axis=-1) if scores.shape[-1] > 1 else (scores[..., 0] > 0).astype(np.intp)


class LinearMachine:
    """A row of weights, with the intercept last, for each class; for the second alone of two."""

    def __init__(self, solutions: Floats, support: NDArray[np.int32]) -> None:
        self.solutions, self.support = solutions, support

    def decide(self, rows: Any, threads: int) -> tuple[Floats, NDArray[np.intp], Floats]:
        """Return the scores, the class of each row, and scikit-learn's decision values."""
        scores = scores_of(rows, self.solutions, threads)
        return scores, winners_of(scores), scores if scores.shape[1] > 1 else scores[:, 0]

    def pair_margins(self, scores: Floats) -> Floats:
        """Return, for each pair, the lead of its first class."""
        if scores.shape[1] == 1:
            return -scores
        first, second = np.triu_indices(scores.shape[1], 1)
        return scores[:, first] - scores[:, second]

    def attributes(self) -> dict[str, Any]:
        weights, intercepts = self.solutions[:, :-1], self.solutions[:, -1]
        return {"coef_": weights, "intercept_": intercepts, "support_": self.support}

    def export(self) -> dict[str, Any]:
        return {"solutions": self.solutions, "support": self.support}

    @classmethod
    def restore(cls, state: dict[str, Any], m: int, width: int) -> Self:
        solutions = finite(state, "solutions", m if m > 2 else 1, width + 1)
        return cls(solutions, check_stored(state, "support", "i", (None,), 0))


class LinearSolver:
    """Fits and trials on one training set."""

    def __init__(self, rows: Any, data: TrainingSet, threads: int) -> None:
        self.rows, self.data, self.threads = rows, data, threads
        m, self._largest_C = data.n_classes, _LARGEST_C / data.usual_weight()
        self._targets = np.arange(m, dtype=np.int32) if m > 2 else np.array([m - 1], np.int32)
        # As in LIBLINEAR, with several classes a class's weight counts only in its own problem.
        others = np.ones(m) if m > 2 else data.factors[:1]
        self._side_weights = np.column_stack([data.factors[self._targets], others])
        self._codes = np.ascontiguousarray(data.row_codes)
        self._weights = self._by_row(data.sample_weights)

    def fit(
        self, C: float, gamma: float, folds: Folds | None
    ) -> tuple[LinearMachine, Floats | None, bool]:
        """Return the model, any margins from holding out `folds`, and whether it converged."""
        data, C = self.data, min(C, self._largest_C)
        folds_held = range(0 if folds is None else folds.max() + 1)
        path = [(C, 0, _HELD_OUT_TOLERANCE, fold, fold) for fold in folds_held]
        path.append((C, 0, _TOLERANCE, -1, len(path)))
        solutions, unfinished = self._solve([path], folds)
        scores = scores_of(self.rows, solutions[-1], self.threads)
        support = []
        for part in pieces(*scores.shape):
            signs = 2.0 * (self._codes[part, None] == self._targets) - 1
            is_inside = (signs * scores[part] < 1).any(axis=1) & (data.member_of[part] >= 0)
            support.append(np.flatnonzero(is_inside).astype(np.int32) + np.int32(part.start))
        machine = LinearMachine(solutions[-1].copy(), np.concatenate(support))
        if folds is None:
            return machine, None, not unfinished[-1]
        margins = np.zeros((data.n_classes - 1, len(folds)))
        alone = data.class_starts[:-1][np.diff(data.class_starts) == 1]
        self._write_margins(margins, alone, solutions[-1])
        for fold in folds_held:
            self._write_margins(margins, np.flatnonzero(folds == fold), solutions[fold])
        return machine, margins, not unfinished[-1]

    def held_out_answers(self, trials: Sequence[Trial], folds: Folds) -> Iterator[NDArray[np.intp]]:
        """Yield, for each trial, the classes given to its fold's members: a column for each C."""
        step = max(1, self.threads // len(self._targets))
        for batch in (trials[top : top + step] for top in range(0, len(trials), step)):
            slots = np.cumsum([0, *(len(trial.Cs) for trial in batch)])
            paths = [
                [(min(C, self._largest_C), 0, _TOLERANCE, fold, slot + k) for k, C in enumerate(Cs)]
                for (_, fold, Cs), slot in zip(batch, slots, strict=False)
            ]
            solutions, _ = self._solve(paths, folds)
            for trial, own in zip(batch, map(slice, slots, slots[1:]), strict=True):
                held = self.rows[self.data.ids[folds == trial.fold]]
                answers = [
                    winners_of(scores_of(held, each, self.threads)) for each in solutions[own]
                ]
                yield np.column_stack(answers)

    def _write_margins(self, margins: Floats, members: NDArray[Any], solutions: Floats) -> None:
        """Write the members' margins in the pairs of their own class, in LIBSVM's layout."""
        for part in pieces(len(members), 4 * len(solutions) + self.rows.size // len(self._codes)):
            some, own = members[part], self.data.codes[members[part], None]
            scores = scores_of(self.rows[self.data.ids[some]], solutions, self.threads)
            if len(solutions) > 2:
                leads = scores - np.take_along_axis(scores, own, axis=1)
                scores = np.where(np.arange(len(margins)) < own, -leads[:, :-1], leads[:, 1:])
            margins[:, some] = -scores.T

    def _by_row(self, values: NDArray[Any]) -> NDArray[Any]:
        """Give each member's first row its value, and the other rows 0."""
        spread = np.zeros(self.rows.shape[0], values.dtype)
        for part in pieces(len(values), 4):
            spread[self.data.ids[part]] = values[part]
        return spread

    def _solve(self, paths: list[list[Any]], folds: Folds | None) -> tuple[Floats, NDArray[Any]]:
        n, width = self.rows.shape
        by_row = np.zeros(n, np.int8) if folds is None else self._by_row(folds)
        guesses, ids = np.zeros((len(self._targets), width + 1)), self.data.ids
        if width <= _MOST_FEATURES_FACTORED and len(ids) >= _THINNING * _ROWS_A_FEATURE * width:
            # Most of Newton's steps go to getting near, and a sample is enough for that.
            few, (C, *_) = ids[::_THINNING].copy(), paths[0][0]
            sample = [take(each, few) for each in (self._codes, self._weights, by_row)]
            path = [(C * _THINNING, 0, _HELD_OUT_TOLERANCE, -1, 0)]
            members = np.arange(len(few), dtype=np.int32)
            rows = self.rows[few] if sparse.issparse(self.rows) else take(self.rows, few)
            (guesses,), _ = self._run(rows, members, guesses, sample, [path])
        return self._run(self.rows, ids, guesses, (self._codes, self._weights, by_row), paths)

    def _run(
        self, rows: Any, members: NDArray[np.int32], guesses: Floats, by_row: Any, paths: Any
    ) -> tuple[Floats, NDArray[Any]]:
        """`by_row` holds each row's class, weight and fold."""
        stages, starts = paths_of(paths)
        solutions = np.empty((len(stages), *guesses.shape))
        unfinished = np.zeros(len(stages), np.uint8)
        table = native(rows), rows.shape[1] <= _MOST_FEATURES_FACTORED, members, guesses
        problems = *by_row, self._targets, self._side_weights
        arguments = *table, *problems, stages, starts, solutions, unfinished
        run(_newton.solve_classes, len(paths) * len(self._targets), 1, self.threads, *arguments)
        return solutions, unfinished
