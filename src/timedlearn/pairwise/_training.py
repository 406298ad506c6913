"""Train NMC's base classifiers and score the rows, step by step, in the time there is.

NMC works with any pairs and any rows, so each step leaves a complete ensemble with its vectors.
Against a clock, a few pairs are first trained on growing samples, which tells what a pair costs.
The largest sample for which enough pairs are affordable then gets the other pairs, a batch at a
time. No step starts that is not expected to end in time, since a foreign fit cannot be cancelled.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Cost, Timer, largest
from timedlearn._task import stratified_order
from timedlearn.pairwise import _pairs
from timedlearn.pairwise._ensemble import Ensemble, Trainer
from timedlearn.pairwise._pairs import Floats, Indices
from timedlearn.pairwise._sample import slices
from timedlearn.pairwise._search import Settings

_FIRST_ROWS = 256
_GROWTH = 4  # of the rows or of the pairs, in one step
_LEAST_GROWTH = 1.3  # of the rows, that is worth starting afresh for
_PLANNED_SHARE = 0.75  # of the time left, for the pairs that are needed
_SPARE_SHARE = 0.4  # of the whole time, until which further pairs are trained
_NEEDED_A_CLASS = 4  # pairs, if pairs may be dropped; with fewer, accuracy falls
_MANY_PAIRS = 32  # for which there must be time before any are given up for more rows
_MOST_A_CLASS = 10  # pairs that pruning starts from,
_ALWAYS_ALL = 1000  # unless there are no more than this
_MOST_ROWS = 20_000  # that are scored, if matrices may be dropped,
_MOST_VALUES = 2**24  # and their confidences


@dataclass(frozen=True, eq=False)
class Scored:
    """An ensemble, and its vectors for some training rows. Pairs and rows are in rising order."""

    ensemble: Ensemble
    pairs: Indices
    rows: Indices
    vectors: Floats

    def joined(self, other: "Scored") -> "Scored":
        pairs = np.vstack([self.pairs, other.pairs])
        order, vectors = _pairs.row_major(pairs), np.empty((len(self.rows), len(pairs)))
        for part in slices(*vectors.shape):
            vectors[part] = np.hstack([self.vectors[part], other.vectors[part]]).take(order, axis=1)
        ensemble = self.ensemble.joined(other.ensemble).only(order)
        return Scored(ensemble, pairs[order], self.rows, vectors)


@dataclass(frozen=True, eq=False)
class Progress:
    """How far training has come on a sample of `size` rows."""

    size: int
    trainer: Trainer
    scored: Scored
    first_seconds: float  # that a pair of the first batch took,
    seconds: float  # and one of the latest


class Training:
    """Chooses and takes the steps. `trainer_for` takes the rows of a sample."""

    def __init__(
        self,
        trainer_for: Callable[[Indices], Trainer],
        rows: NDArray[Any],
        codes: NDArray[np.int32],
        settings: Settings,
        timer: Timer,
        *,
        is_timed: bool,
        cancellable: bool,
    ) -> None:
        self._trainer_for, self._rows, self._threads = trainer_for, rows, settings.threads
        self._timer, self._is_timed = timer, is_timed
        sizes, n = np.bincount(codes), len(codes)
        m, total = len(sizes), len(sizes) * (len(sizes) - 1) // 2
        drops_pairs = settings.prune in ("both", "classifiers")
        most = min(total, max(_ALWAYS_ALL, _MOST_A_CLASS * m)) if drops_pairs else total
        self.pairs = _pairs.evenly(sizes, most)
        self._needed = min(most, _NEEDED_A_CLASS * m) if drops_pairs else most
        self._first_batch = min(most, max(3, self._needed // 32) if cancellable else 1)
        first_size = max(_FIRST_ROWS, 4 * m)
        self._most_scored = n
        if settings.prune in ("both", "matrices"):
            self._most_scored = max(first_size, min(_MOST_ROWS, _MOST_VALUES // max(1, most)))
        # A first model soon is of use only if the fit can be ended soon after it.
        self._first_size = first_size if (is_timed or cancellable) and 2 * first_size < n else n
        shuffled = np.random.default_rng(settings.seed).permutation(n)
        self._order = shuffled[stratified_order(codes[shuffled])]
        self._cost, self._cheapest = Cost(exponent=2), math.inf
        self._lost_steps = 0
        self._latest: Progress | None = None
        self.best: Progress

    def step(self, seconds: float, finish: Callable[[Scored], Any]) -> bool:
        """Take a step, passing a new best to `finish`; return False if none is left or fits."""
        before, self._lost_steps = self._latest, self._lost_steps + 1
        if before is None:
            self._begin(finish)
        elif self._lost_steps > 2:
            return False
        elif (size := self._next_size(before, seconds / self._lost_steps)) > before.size:
            self._start_afresh(size, finish)
        elif count := self._next_count(before, seconds / self._lost_steps):
            self._add_pairs(before, count, finish)
        else:
            return False
        self._lost_steps = 0
        return True

    def is_complete(self) -> bool:
        """Tell whether every pair was trained on every row."""
        return (self.best.size, len(self.best.scored.pairs)) == (len(self._rows), len(self.pairs))

    def _begin(self, finish: Callable[[Scored], Any]) -> None:
        size = self._first_size
        while size < len(self._rows):
            try:
                return self._start_afresh(size, finish)
            except ValueError:  # some classifiers need more rows; on all rows, the error is theirs
                size *= _GROWTH
        return self._start_afresh(len(self._rows), finish)

    def _start_afresh(self, size: int, finish: Callable[[Scored], Any]) -> None:
        watch = Timer(None)
        trainer = self._trainer_for(self._sample(size))
        rows = self._sample(min(size, self._most_scored))
        scored = self._train(trainer, self.pairs[: self._first_batch], rows)
        seconds = max(watch.elapsed(), 1e-9) / max(1, self._first_batch)
        self._reach(Progress(size, trainer, scored, seconds, seconds), finish)
        self._cost.observe(size, seconds)
        self._cheapest = min(self._cheapest, seconds)

    def _add_pairs(self, before: Progress, count: int, finish: Callable[[Scored], Any]) -> None:
        watch, done = Timer(None), len(before.scored.pairs)
        added = self._train(before.trainer, self.pairs[done : done + count], before.scored.rows)
        scored = before.scored.joined(added)
        seconds = max(watch.elapsed(), 1e-9) / count
        self._reach(replace(before, scored=scored, seconds=seconds), finish)

    def _reach(self, progress: Progress, finish: Callable[[Scored], Any]) -> None:
        """A larger sample takes over once it makes up for the pairs that it still lacks."""

        def worth(each: Progress) -> int:
            return each.size * min(len(each.scored.pairs), self._needed)

        if self._latest is None or worth(progress) >= worth(self.best):
            finish(progress.scored)
            self.best = progress
        self._latest = progress

    def _train(self, trainer: Trainer, pairs: Indices, rows: Indices) -> Scored:
        pairs = pairs[_pairs.row_major(pairs)]
        ensemble = trainer.train(pairs)
        given = self._rows if len(rows) == len(self._rows) else self._rows[rows]
        return Scored(ensemble, pairs, rows, ensemble.vectors(given, self._threads))

    def _sample(self, size: int) -> Indices:
        return np.sort(self._order[:size])

    def _next_size(self, now: Progress, seconds: float) -> int:
        """Return the largest sample worth going to, or else the present one's size."""
        n, size = len(self._rows), now.size
        if not self._is_timed or not len(self.pairs):
            return n
        # Large batches spread the overhead and use every thread, so their pairs are cheaper.
        discount = min(1.0, now.seconds / now.first_seconds)
        share = _PLANNED_SHARE * self._timer.remaining() / (self._needed * discount)
        # While a pair's time is mostly overhead, fewer rows would save nothing.
        overhead = min(2 * self._cheapest, self._timer.remaining() / _MANY_PAIRS)
        allowed = min(max(share, overhead), _PLANNED_SHARE * seconds / self._first_batch)
        if len(now.scored.pairs) > self._first_batch:
            allowed = min(allowed, share)
        larger = largest(size, min(n, _GROWTH * size), lambda rows: self._cost(rows) <= allowed)
        return larger if larger >= min(n, _LEAST_GROWTH * size) else size

    def _next_count(self, now: Progress, seconds: float) -> int:
        """Return the pairs to add."""
        done = len(now.scored.pairs)
        count = min(len(self.pairs) - done, (_GROWTH - 1) * done if done > 2 else 6)
        if not self._is_timed:
            return count
        if done >= self._needed:
            until = _SPARE_SHARE * (self._timer.end - self._timer.start)
            seconds = min(seconds, until - self._timer.elapsed())
        # A batch that runs late is lost whole, so none takes more than half of the time.
        return int(max(0, min(count, max(seconds / now.seconds / 2, seconds > 1.2 * now.seconds))))
