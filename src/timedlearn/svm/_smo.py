"""Train kernel SVMs, one for each pair of classes, with ext/svm/smo.pyx.

Memory is a few numbers for each row and other class, a float32 copy of the rows, and a cache of
kernel values that each thread bounds. Wide rows that many problems draw on have their distances
computed once, if that matrix is small enough.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import run
from timedlearn.svm import _kernel
from timedlearn.svm._native import _gaussian, _smo
from timedlearn.svm._training import Floats, Folds, TrainingSet, Trial, paths_of

TOLERANCE = 1e-3  # LIBSVM's
_HELD_OUT_TOLERANCE = 0.1  # of the fits that serve only Platt's sigmoid
#: A margin's rounding error is about 1e-8 times C times the kernel's spread. Past this product
#: the solver would fit that noise, so C is held to it.
_LARGEST_C = 1e6
_WIDTH_WORTH_SHARING = 32  # below it, a distance is computed as fast as it is looked up
_MOST_SHARED_ROWS = 5000  # whose distances take 100 MB
_MOST_COEFFICIENTS = 2**22  # of the trials that are solved together
_WORK_A_GRAIN = 1e5  # in panels times features, about 0.1 ms


class KernelSolver:
    """Fits and trials on one training set. Without `gammas`, `rows` is the kernel matrix."""

    def __init__(
        self, rows: NDArray[Any], data: TrainingSet, gammas: Sequence[float] | None, threads: int
    ) -> None:
        self.rows, self.data, self.threads = rows, data, threads
        self.centre: Floats | None = None
        self._usual_weight = data.usual_weight()
        sample = data.ids[:: 1 + len(data.ids) // 256]
        if gammas is None:
            self._unit, self._table, self._source = 1.0, rows, _smo.Source.KERNEL
            self._spread = float(np.median(abs(rows[sample, sample])))
            return
        # The median, since one outlier would drag the mean away and cost the rest their precision.
        self.centre, self._unit = np.median(rows[sample].astype(np.float64), axis=0), max(gammas)
        self._table, self._source = (
            _kernel.points_of(rows, self.centre, self._unit),
            _smo.Source.POINTS,
        )
        self._points = self._table
        self._spread = 2 * float(np.square(self._points[sample], dtype=float).sum(axis=1).mean())
        if data.n_classes > 2 or len(gammas) > 1:
            self._share_distances()

    def fit(
        self, C: float, gamma: float, folds: Folds | None
    ) -> tuple[_kernel.KernelMachine, Floats | None, bool]:
        """Return the model, any margins from holding out `folds`, and whether it converged."""
        data = self.data
        coefficients, intercepts, held, converged = self.solve(C, gamma, folds)
        is_support = np.append(coefficients.any(axis=0), False)
        support = np.flatnonzero(is_support[data.member_of]).astype(np.int32)
        support = support[np.argsort(data.row_codes[support], kind="stable")]
        members = data.member_of[support]
        machine = _kernel.KernelMachine(
            support,
            np.bincount(data.codes[members], minlength=data.n_classes).astype(np.int32),
            coefficients[:, members] * data.shares(support),
            intercepts,
            None if self.centre is None else self.rows[support],
            self.centre,
            gamma,
        )
        return machine, held, converged

    def solve(
        self, C: float, gamma: float, folds: Folds | None
    ) -> tuple[Floats, Floats, Floats | None, bool]:
        """Like `fit`, with the members' coefficients and the intercepts in place of the model."""
        point = self._point(C, gamma)
        held, path = None, [(*point, TOLERANCE, -1, 0)]
        if folds is None:
            folds = np.zeros(len(self.data.ids), np.int8)
        else:
            held = np.empty((self.data.n_classes - 1, len(folds)))
            path[:0] = [(*point, _HELD_OUT_TOLERANCE, fold, -1) for fold in range(folds.max() + 1)]
        (coefficients,), (intercepts,), unfinished = self._solve([path], folds, 1, held)
        return coefficients, intercepts, held, not unfinished.any()

    def held_out_answers(self, trials: Sequence[Trial], folds: Folds) -> Iterator[NDArray[np.intp]]:
        """Yield, for each trial, the classes given to its fold's members: a column for each C."""
        size = max(len(trial.Cs) for trial in trials) * (self.data.n_classes - 1) * len(folds)
        step = max(1, _MOST_COEFFICIENTS // size)
        for batch in (trials[top : top + step] for top in range(0, len(trials), step)):
            slots = np.cumsum([0, *(len(trial.Cs) for trial in batch)])
            paths = [
                [(*self._point(C, gamma), TOLERANCE, fold, slot + k) for k, C in enumerate(Cs)]
                for (gamma, fold, Cs), slot in zip(batch, slots, strict=False)
            ]
            coefficients, intercepts, _ = self._solve(paths, folds, slots[-1], None)
            for trial, own in zip(batch, map(slice, slots, slots[1:]), strict=True):
                held = self.data.ids[folds == trial.fold]
                # Once no coefficient touches its bound, a larger C has the same solution.
                is_new = np.append(True, np.diff(intercepts[own], axis=0).any(axis=1))
                is_new[1:] |= (coefficients[own][1:] != coefficients[own][:-1]).any(axis=(1, 2))
                solutions = coefficients[own][is_new], intercepts[own][is_new].ravel()
                yield self._answers(held, trial.gamma, *solutions)[:, is_new.cumsum() - 1]

    def _answers(
        self, held: NDArray[np.int32], gamma: float, coefficients: Floats, intercepts: Floats
    ) -> NDArray[np.intp]:
        data, weights = self.data, _kernel.pair_weights(coefficients, self.data.codes)
        answers = np.empty((len(held), len(coefficients)), np.intp)
        if self.centre is not None:
            expand = _kernel.Expansion(
                self._points[data.ids], weights, intercepts, gamma / self._unit
            )
        step = 4 * _gaussian.PANEL * (1 + 2**13 // len(intercepts))
        for top in range(0, len(held), step):
            some = held[top : top + step]
            if self.centre is None:
                margins = _kernel.expand_table(self.rows[some], data.ids, weights, intercepts)
            else:
                margins = expand(self._points[some], self.threads)
            margins = margins.reshape(-1, len(data.pairs))
            votes, _ = _kernel.tally(margins, data.n_classes, self.threads)
            answers[top : top + step] = votes.argmax(axis=1).reshape(len(some), -1)
        return answers

    def _point(self, C: float, gamma: float) -> tuple[float, float]:
        """Return C and gamma as the solver takes them."""
        gamma /= self._unit
        spread = self._spread if self.centre is None else min(1.0, gamma * self._spread)
        return min(C, _LARGEST_C / max(spread, 1e-12) / self._usual_weight), gamma

    def _share_distances(self) -> None:
        n, width = self._points.shape
        if width >= _WIDTH_WORTH_SHARING and n <= _MOST_SHARED_ROWS:
            self._table, self._source = np.empty((n, n), np.float32), _smo.Source.DISTANCES
            arguments = _kernel.loops(), self._points, self._table
            run(_gaussian.distances, -(-n // _gaussian.PANEL), 1, self.threads, *arguments)

    def _solve(
        self, paths: list[list[Any]], folds: Folds, n_slots: int, held: Floats | None
    ) -> tuple[Floats, Floats, NDArray[np.uint8]]:
        data = self.data
        coefficients = np.zeros((n_slots, data.n_classes - 1, len(data.ids)))
        intercepts, unfinished = np.empty((n_slots, len(data.pairs))), np.zeros(n_slots, np.uint8)
        n_problems = len(paths) * len(data.pairs)
        share = self._share if n_problems == 1 and self.threads > 1 else None
        kernel = _kernel.loops(), self._table, self._source, share
        problems = data.ids, data.weights, folds, data.class_starts, data.pairs, *paths_of(paths)
        results = coefficients, intercepts, held, unfinished
        run(_smo.solve_pairs, n_problems, 1, self.threads, *kernel, *problems, *results)
        return coefficients, intercepts, unfinished

    def _share(self, kernel: Callable[..., None], n_panels: int, work_a_panel: int) -> None:
        """Spread one problem's update of its gradient over the threads."""
        run(kernel, n_panels, 1 + int(_WORK_A_GRAIN / work_a_panel), self.threads)
