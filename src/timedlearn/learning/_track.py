"""A track of ever larger models: Algorithm 1 of Saito et al. (PLoS ONE, 2015), under a deadline.

Train on a small sample, find misclassified rows among the rest, add a random subset of them, and
repeat. The pool is scanned in random order only until a step's quota is full, which yields a
random subset of the errors without classifying every row. The rows chosen do not depend on how
a scan is cut into calls, so the clock matters only once a limit binds.
"""

import copy
import math
from dataclasses import replace

import numpy as np

from timedlearn._runtime import (
    Cost,
    Finished,
    Step,
    Timer,
    attempt,
    checkpoint,
    joined,
    largest,
    now,
)
from timedlearn.learning import _faults, _rehearsal
from timedlearn.learning._cost import FitCost, leap, pace
from timedlearn.learning._plan import Plan
from timedlearn.learning._pool import NO_ROWS, Indices
from timedlearn.learning._trainer import SHORT_OF_ROWS, Model

_CALL_SECONDS = 0.04  # a foreign `predict` cannot answer Ctrl-C, so its calls are kept this short
_CALL_PIECES = 4  # of the table, at most, which bounds the memory of a call
_FEWEST_CALL_ROWS = 256  # for OPF and k-NN, whose shorter calls are mostly overhead
_UNTIMED_CALL_ROWS = 2048  # without a limit the clock is not consulted, and this stands in
_MOST_FAILURES = 4  # fruitless steps in a row, each a quarter of the one before
_MOST_REFUSALS = 6  # by the estimator, in a row, each of twice the rows of the one before


_NO_SCAN = {"scanned": 0, "errors": 0, "scan_time": 0.0}


class Track:
    """A sequence of ever larger models, grown from errors or from random rows.

    `fits` lists the rows and the seconds of the fits that led to `model`. The rows `held_out` are
    never scanned, and are the last that random samples take.
    """

    def __init__(
        self,
        plan: Plan,
        model: Model,
        fits: list[tuple[int, float]],
        selection: str,
        held_out: Indices = NO_ROWS,
    ) -> None:
        self.plan, self.model, self.selection = plan, model, selection
        self.increment = plan.increment
        self.pool = plan.pool_without(model.support, held_out)
        self._held_out, self._n_held_out = held_out, len(held_out)
        self.fit_cost, before = FitCost(incremental=plan.capabilities.incremental), 0
        self.fit_time = 0.0  # of the last step, finished or not
        for rows, seconds in fits:
            if before < rows <= len(model.support):
                self.fit_cost.observe(rows, rows - before, seconds)
                before, self.fit_time = rows, seconds
        self._scan_cost = Cost(fixed=True)  # by rows times the model's rows, the worst usual case
        self._call_size = 0  # the rows of a recent call of `predict`
        self.error_rate = 0.5
        self.refusal: Exception | None = None  # the first that other rows were tried for
        self._scan: dict[str, float] = {}  # the tally of the step under way
        self._errors = NO_ROWS  # found by this model, and not yet learned
        self._scanned = 0  # by this model
        self._ceiling = math.inf  # on the rows of a step, after one was cancelled
        self._failures = 0
        self._all_rows_seconds: float | None = None  # by a rehearsal
        self._refusals, self._least = 0, 0  # in a row, and the rows that the next step must add

    def branch(self, model: Model, selection: str, increment: int | None = None) -> "Track":
        """Start another track from one of this track's models, knowing what fits cost."""
        track = Track(replace(self.plan, increment=increment), model, [], selection, self._held_out)
        track.fit_cost = copy.deepcopy(self.fit_cost)
        return track

    def towards_unlabelled(self) -> "Track":
        """Go on with random rows: the labelled ones that are left, and then the others."""
        plan = self.plan
        rest = np.setdiff1d(plan.rows.unlabelled, self.model.support, assume_unique=True)
        shuffled = np.random.default_rng(plan.order.read(0, 4)).permutation(rest)
        track = Track(replace(plan, increment=None), self.model, [], "random", shuffled)
        track.fit_cost = self.fit_cost
        return track

    def first_step(self, seconds: float) -> Step:
        """Hand over the model that the track began with."""
        return self._step()

    def advance(self, seconds: float, *, spent: float = 0, closing: float = 0) -> Step | Finished:
        """Try to replace the model by a larger one.

        Of the `seconds`, some may be `spent` already, and the caller may need the `closing` ones.
        """
        self._scan, self.fit_time = dict(_NO_SCAN), 0.0
        limit = self.plan.limit_that_binds(seconds)
        reason = self._try(Timer(seconds - spent - closing), limit)
        return self._step() if reason is None else Finished(reason, self._sequel())

    def has_all(self) -> bool:
        return len(self.model.support) >= self.plan.rows.size - len(self.plan.rows.unlabelled)

    def holds_out(self) -> bool:
        """Tell whether there are held-out rows, and the model has none of them."""
        return 0 < self._n_held_out == len(self._held_out)

    def may_reach_all(self, seconds: float) -> bool:
        """Tell whether a fit on half of the rows is expected to take less than `seconds`.

        Learning from errors ends about level with such a sample. While overhead hides how the cost
        grows, any size may be in reach.
        """
        half = self.plan.rows.size // 2
        least = min(self.fit_cost.expect(half, half), self._all_rows_seconds or math.inf)
        return self.fit_cost.fresh.is_mostly_overhead() or least <= seconds

    def _step(self) -> Step:
        record = {"rows": len(self.model.support), **_NO_SCAN, "fit_time": self.fit_time}
        return Step(self.model, record, self._sequel())

    def _sequel(self) -> dict[str, float]:
        return self._scan if self._scan.get("scanned") else {}

    def _try(self, step: Timer, limit: str) -> str | None:
        """Make one attempt at growing. Return a reason if the track has ended."""
        if self._has_converged():
            return "converged"
        is_last = limit == "time_limit"
        self._rehearse(step)
        quota = self._quota(step.remaining(), is_last)
        if quota < self._least:
            rows = len(self.model.support)
            quota = self._least * (self.cost(rows, rows + self._least) <= step.remaining())
        if not quota:
            return limit
        scanned = self._scanned
        try:
            grew = attempt(step, self._grow, quota, step)
        except SHORT_OF_ROWS as error:
            self._recover(error, quota)
            return self._try(step, limit)
        if grew:
            self._refusals = self._least = 0
            return None
        if grew is None:
            self._ceiling = max(1, quota // 4)
        self._failures += grew is None or self._scanned == scanned
        if self._has_converged():
            return "converged"
        return limit if is_last or self._failures >= _MOST_FAILURES else None

    def _recover(self, error: Exception, quota: int) -> None:
        """Go on with larger random samples, which look more like the whole than the refused one."""
        self._refusals += 1
        had_all = self.selection == "random" and quota >= self._rows_left()
        is_curable = _faults.is_curable(error, self.plan.estimator)
        if had_all or self._refusals > _MOST_REFUSALS or not is_curable:
            raise error
        self.selection, self.increment, self.refusal = "random", None, self.refusal or error
        self._least = min(len(self.model.support) + 2 * quota, self._rows_left())

    def _rows_left(self) -> int:
        return self.pool.left + (len(self._held_out) if self.selection == "random" else 0)

    def _has_converged(self) -> bool:
        is_clean = self._scanned >= self.pool.left and not len(self._errors)
        return not self._rows_left() or (is_clean and self.selection == "errors")

    def cost(self, old: int, new: int) -> float:
        """Estimate the seconds of a step from `old` to `new` rows."""
        seconds = self.fit_cost(new, new - old)
        if self.selection == "errors":
            # A middling guess will do: a scan that proves slower just ends sooner.
            rows = min((new - old) / self.error_rate, self.pool.left)
            scanned_by = min(old, len(self.model.support))
            seconds += self._scan_seconds(rows, math.sqrt(old * scanned_by))
        return seconds

    def _scan_seconds(self, rows: float, model_rows: float) -> float:
        return self._scan_cost.expect(rows * model_rows) if self._scan_cost.is_measured else 0.0

    def _leaps(self) -> bool:
        return self.selection == "random" and self.plan.is_timed and self.increment is None

    def _rehearse(self, step: Timer) -> None:
        """Time a foreign ensemble on all rows, once, and only if they may well be in reach."""
        plan = self.plan
        is_due = self._all_rows_seconds is None and self._leaps() and not plan.is_strict
        if not is_due or plan.capabilities.cancellable:
            return
        if (
            _rehearsal.SHARE * self.fit_cost.fresh.in_proportion(plan.rows.size)
            <= step.remaining() / 2
        ):
            self._all_rows_seconds = _rehearsal.seconds_for_all_rows(plan, step)

    def _quota(self, seconds: float, last: bool) -> int:
        """Choose how many rows to add in a step of `seconds` at most."""
        plan, rows, left = self.plan, len(self.model.support), self._rows_left()
        leaps = self._leaps()
        most = int(min(left if leaps else self.increment or rows, left, self._ceiling))
        if not plan.is_timed:
            return most
        if seconds <= 0:
            return 0
        if leaps and last and plan.capabilities.anytime:  # it sizes its own work
            return most
        if leaps and (self._all_rows_seconds or math.inf) <= seconds:
            return most
        size = largest(rows, rows + most, lambda size: self.cost(rows, size) <= seconds)
        if size == rows:
            # A step that can be cancelled is worth trying, whatever the estimate says.
            idle = not last or seconds > 0.07 * plan.timer.elapsed()
            if plan.capabilities.always_cancellable and idle:
                return min(most, max(1, rows // 16))
            return int(self.fit_cost(rows + 1, 1) + self._scan_seconds(1, rows) <= seconds)
        if leaps:
            return leap(rows, size, seconds, self.fit_cost) - rows
        # An incremental model needs no pacing: it can end on a small step.
        is_doubling = size == 2 * rows and self.increment is None and not plan.has_max_iter
        if last and is_doubling and not plan.capabilities.incremental:
            reach = rows + math.ceil(self.error_rate * self.pool.left)
            extra = max(0.0, plan.timer.remaining() - seconds)  # for the callback and the caller
            size = pace(rows, reach, seconds + extra, lambda old, new: self.cost(old, new) + extra)
        return size - rows

    def _find_errors(self, quota: int, step: Timer) -> Indices:
        """Scan on until there are `quota` errors, the pool ends, or it is time to fit."""
        model, pool, record = self.model, self.pool, self._scan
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
            wrong = np.flatnonzero(self.plan.trainer.mistakes(model, rows))
            # Rows past the last error that is needed count as unseen, whatever the call's size.
            seen = count if len(wrong) < quota - found else int(wrong[quota - found - 1]) + 1
            pool.skip(seen)
            self._errors = joined(self._errors, rows[wrong[: quota - found]])
            self._scanned += seen
            self.error_rate = (len(self._errors) + 4) / (self._scanned + 4 / self.error_rate)
            seconds = now() - start
            self._scan_cost.observe(count * size, seconds)
            self._call_size = max(count, self._call_size // 2)
            record["scanned"] += seen
            record["errors"] += len(self._errors) - found
            record["scan_time"] += seconds
        return self._errors[:quota]

    def _call_rows(self, step: Timer, found: int) -> int:
        """Size the next call of `predict` so that its errors can still be learned in time."""
        size = len(self.model.support)
        cancellable = self.plan.capabilities.always_cancellable
        most = _CALL_PIECES * self.plan.rows.piece
        if not self.plan.is_timed:
            return most if cancellable else min(most, _UNTIMED_CALL_ROWS)

        def fit_seconds(rows: int) -> float:
            added = found + max(1, rows * self.error_rate)
            return self.fit_cost(size + added, added)

        seconds = step.remaining()
        longest = math.inf if cancellable else max(_CALL_SECONDS, 4 * self._scan_seconds(1, size))
        most = min(most, 8 * max(self._call_size, 32))  # near the sizes that were measured
        most = largest(
            0, most, lambda rows: self._scan_seconds(rows, size) <= min(longest, seconds)
        )
        rows = largest(
            0, most, lambda rows: self._scan_seconds(rows, size) + fit_seconds(rows) <= seconds
        )
        if cancellable and not rows and not found:  # nothing to lose by looking on
            return max(_FEWEST_CALL_ROWS, most // 4)
        return rows

    def _grow(self, quota: int, step: Timer) -> bool:
        is_random = self.selection == "random"
        rows = self.pool.peek(quota) if is_random else self._find_errors(quota, step)
        released = self._held_out[: quota - len(rows)] if is_random else NO_ROWS
        support = joined(self.model.support, rows, released)
        added = len(rows) + len(released)
        if not added:
            return False
        start = now()
        try:
            model = self.plan.trainer.fit(support, self.model)
        finally:
            self.fit_time = now() - start
        if self._was_cut_short(model):
            return False
        self.model, self._held_out = model, self._held_out[len(released) :]
        self.fit_cost.observe(len(support), added, self.fit_time)
        if is_random:
            self.pool.skip(len(rows))
        self.pool.take(rows)
        self._errors, self._scanned = NO_ROWS, 0
        self._ceiling, self._failures = 2 * self._ceiling, 0
        return True

    def _was_cut_short(self, model: Model) -> bool:
        """Tell whether an anytime estimator was stopped in less time than the last one took."""
        reason = getattr(model.estimator, "stop_reason_", None)
        is_stopped = self.plan.capabilities.anytime and reason in ("time_limit", "cancelled")
        return is_stopped and self.fit_time < getattr(self.model.estimator, "elapsed_", 0)
