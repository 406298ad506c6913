"""The learning loop: Algorithm 1 of Saito et al. (PLoS ONE, 2015), under a deadline.

Train on a small sample, find misclassified rows among the rest, add a random subset of them, and
repeat. The pool is scanned in random order only until a step's quota is full, which yields a
random subset of the errors without classifying every row. The rows chosen do not depend on how
a scan is cut into calls, so the clock matters only once a limit binds.
"""

import math

import numpy as np

from timedlearn._engine.deadline import Timer, checkpoint, now
from timedlearn.learning._cost import FitCost, ScanCost, largest, leap, pace
from timedlearn.learning._pool import Indices, Pool
from timedlearn.learning._run import Run, attempt
from timedlearn.learning._trainer import SHORT_OF_ROWS, Model

_CALL_SECONDS = 0.04  # a foreign `predict` is deaf to Ctrl-C, so its calls are kept this short
_CALL_PIECES = 8  # of the table, at most, which bounds the memory of a call
_FEWEST_CALL_ROWS = 256  # for OPF and k-NN, whose shorter calls are mostly overhead
_UNTIMED_CALL_ROWS = 2048  # without a limit the clock is not consulted, and this stands in
_LARGEST_FIRST_SAMPLE = 2048  # an estimator that fails on this many rows is not short of rows
_MOST_FAILURES = 4  # fruitless steps in a row, each a quarter of the one before
_MOST_REFUSALS = 6  # by the estimator, in a row, each of twice the rows of the one before


def first_model(run: Run, size: int, probe: Indices) -> tuple[Model, float]:
    """Fit a random sample that holds every class; return the model and the seconds it took.

    Some estimators need several rows a class, for neighbours, folds or a covariance. So while the
    model cannot be fitted, or cannot classify the rows `probe`, the sample is enlarged.
    """
    pool, codes, n_classes = Pool(run.order), run.table.codes, len(run.table.classes)
    support, each = np.empty(0, np.intp), 1
    while True:
        missing = np.maximum(0, each - np.bincount(codes[support], minlength=n_classes))
        pool.take(rows := pool.each_class(codes, missing))
        pool.take(rest := pool.peek(max(0, size - len(support) - len(rows))))
        support = np.concatenate([support, rows, rest])
        try:
            start = now()
            model = run.trainer.fit(support)
            seconds = now() - start
            if pool.left:
                run.trainer.mistakes(model, probe)
            return model, seconds
        except SHORT_OF_ROWS:
            if not pool.left or (each > 4 and len(support) >= _LARGEST_FIRST_SAMPLE):
                raise
        each, size = 2 * each, max(size, min(2 * len(support), _LARGEST_FIRST_SAMPLE))


class Track:
    """A sequence of ever larger models, grown from errors or from random rows."""

    def __init__(self, run: Run, model: Model, fit_time: float, selection: str) -> None:
        self.run, self.model, self.selection = run, model, selection
        self.increment = run.increment
        self.pool = Pool(run.order)
        self.pool.take(model.support)
        self.fit_time = fit_time  # of the last step, finished or not
        self.fit_cost = FitCost(incremental=run.incremental)
        self.fit_cost.observe(len(model.support), len(model.support), fit_time)
        self.scan_cost = ScanCost()
        self.error_rate = 0.5
        self.closing = 0.0  # seconds that the caller needs after each step
        self._all_errors = math.inf  # in the whole pool, when that was last counted
        self._errors = np.empty(0, np.intp)  # found by this model, and not yet learned
        self._scanned = 0  # by this model
        self._ceiling = math.inf  # on the rows of a step, after one was cancelled
        self._failures = 0
        self._refusals, self._least = 0, 0  # in a row, and the rows that the next step must add

    def step(self) -> str | None:
        """Try to replace the model by a larger one. Return a reason if the track has ended."""
        if self.converged():
            return "converged"
        step = self.run.step_deadline()
        step.end -= self.closing
        last = self.run.iteration.remaining() > self.run.seconds_left()
        limit = "time_limit" if last else "iteration_time_limit"
        quota = self._quota(step.remaining(), last)
        if quota < self._least:
            rows = len(self.model.support)
            quota = self._least * (self.cost(rows, rows + self._least) <= step.remaining())
        if not quota:
            return limit
        self.fit_time, scanned = 0.0, self._scanned
        try:
            grew = attempt(step, self._grow, quota, step)
        except SHORT_OF_ROWS as error:
            self._recover(error, quota)
            return self.step()
        if grew:
            self._refusals = self._least = 0
            return None
        if grew is None:
            self._ceiling = max(1, quota // 4)
        self._failures += grew is None or self._scanned == scanned
        if self.converged():
            return "converged"
        return limit if last or self._failures >= _MOST_FAILURES else None

    def _recover(self, error: Exception, quota: int) -> None:
        """Go on with larger random samples, which look more like the whole than the refused one."""
        self._refusals += 1
        had_all = self.selection == "random" and quota >= self.pool.left
        if had_all or self._refusals > _MOST_REFUSALS or not self.run.tolerate(error):
            raise error
        self.selection, self.increment = "random", None
        self._least = min(len(self.model.support) + 2 * quota, self.pool.left)

    def converged(self) -> bool:
        is_clean = self._scanned >= self.pool.left and not len(self._errors)
        return not self.pool.left or (is_clean and self.selection == "errors")

    def is_dry(self, share: float) -> bool:
        """Tell whether the whole pool held fewer errors than `share` of the model's rows."""
        return self._all_errors < share * len(self.model.support)

    def cost(self, old: int, new: int) -> float:
        """Estimate the seconds of a step from `old` to `new` rows."""
        seconds = self.fit_cost(new, new - old)
        if self.selection == "errors":
            # A middling guess will do: a scan that proves slower just ends sooner.
            rows = min((new - old) / self.error_rate, self.pool.left)
            seconds += self.scan_cost.overhead + rows * self.scan_cost.per_row(old, exponent=0.5)
        return seconds

    def _quota(self, seconds: float, last: bool) -> int:
        """Choose how many rows to add in a step of `seconds` at most."""
        run, rows = self.run, len(self.model.support)
        leaps = self.selection == "random" and run.timed and self.increment is None
        wanted = self.pool.left if leaps else self.increment or rows
        most = int(min(wanted, self.pool.left, self._ceiling))
        if not run.timed:
            return most
        if seconds <= 0:
            return 0
        size = largest(rows, rows + most, lambda size: self.cost(rows, size) <= seconds)
        if size == rows:
            # A step that can be cancelled is worth trying, whatever the estimate says.
            idle = not last or seconds > 0.07 * run.deadline.elapsed()
            if run.cancellable and idle:
                return min(most, max(1, rows // 16))
            return int(self.fit_cost(rows + 1, 1) + self.scan_cost.overhead <= seconds)
        if leaps:
            return leap(rows, size, seconds, self.fit_cost) - rows
        # An incremental model needs no pacing: it can end on a small step.
        is_doubling = size == 2 * rows and self.increment is None and run.max_iter is None
        if last and is_doubling and not run.incremental:
            reach = rows + math.ceil(self.error_rate * self.pool.left)
            extra = self.closing + run.handover
            size = pace(rows, reach, seconds + extra, lambda old, new: self.cost(old, new) + extra)
        return size - rows

    def _find_errors(self, quota: int, step: Timer) -> Indices:
        """Scan on until there are `quota` errors, the pool ends, or it is time to fit."""
        model, pool, record = self.model, self.pool, self.model.record
        size = len(model.support)
        while len(self._errors) < quota and self._scanned < pool.left:
            checkpoint()
            found = len(self._errors)
            count = min(
                math.ceil(1.1 * (quota - found) / self.error_rate) + 16,
                pool.left - self._scanned,
                self._call_rows(step, found),
            )
            if not count:
                break
            start = now()
            rows = pool.peek(count)
            wrong = np.flatnonzero(self.run.trainer.mistakes(model, rows))
            # Rows past the last error that is needed count as unseen, whatever the call's size.
            seen = count if len(wrong) < quota - found else int(wrong[quota - found - 1]) + 1
            pool.skip(seen)
            self._errors = np.concatenate([self._errors, rows[wrong[: quota - found]]])
            self._scanned += seen
            self.error_rate = (len(self._errors) + 4) / (self._scanned + 4 / self.error_rate)
            seconds = now() - start
            self.scan_cost.observe(size, count, seconds)
            record["scanned"] += seen
            record["errors"] += len(self._errors) - found
            record["scan_time"] += seconds
        if self._scanned >= pool.left:
            self._all_errors = len(self._errors)
        return self._errors[:quota]

    def _call_rows(self, step: Timer, found: int) -> int:
        """Size the next call of `predict` so that its errors can still be learned in time."""
        run, size, cost = self.run, len(self.model.support), self.scan_cost
        most = _CALL_PIECES * run.table.piece
        if not run.timed:
            return most if run.cancellable else min(most, _UNTIMED_CALL_ROWS)

        def fit_seconds(rows: int) -> float:
            added = found + max(1, rows * self.error_rate)
            return self.fit_cost(size + added, added)

        seconds = step.remaining()
        longest = math.inf if run.cancellable else max(_CALL_SECONDS, 4 * cost.overhead)
        most = min(cost.rows_within(size, min(longest, seconds)), most)
        per_row = cost.per_row(size)
        rows = largest(
            0, most, lambda rows: cost.overhead + rows * per_row + fit_seconds(rows) <= seconds
        )
        if run.cancellable and not rows and not found:  # nothing to lose by looking on
            return max(_FEWEST_CALL_ROWS, most // 4)
        return rows

    def _grow(self, quota: int, step: Timer) -> bool:
        if self.selection == "errors":
            rows = self._find_errors(quota, step)
        else:
            rows = self.pool.peek(quota)
        if not len(rows):
            return False
        support = np.concatenate([self.model.support, rows])
        start = now()
        try:
            self.model = self.run.trainer.fit(support, self.model)
        finally:
            self.fit_time = now() - start
        self.fit_cost.observe(len(support), len(rows), self.fit_time)
        if self.selection == "random":
            self.pool.skip(len(rows))
        self.pool.take(rows)
        self._errors, self._scanned = self._errors[:0], 0
        self._ceiling, self._failures = 2 * self._ceiling, 0
        return True


def learn(run: Run, model: Model, fit_time: float, selection: str) -> str:
    """Grow `model` until it converges or a limit ends the run; return the reason."""
    track = Track(run, model, fit_time, selection)
    while True:
        run.end_iteration(track.model, track.fit_time, best=track.model)
        if reason := track.step():
            return reason
