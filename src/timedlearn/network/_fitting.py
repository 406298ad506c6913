"""One fit of `NetworkClassifier`: from cells to a network, in steps that the driver can stop.

The first network learns from a few rows, so that there is a model at once. Each next one starts
afresh on many times as many, for as long as the time affords reading them. The last is judged on
held-out rows each time its steps have grown by an eighth. If those are the latest rows, it ends by
learning them too. Without a limit no choice depends on the clock, so one seed gives one model.
"""

import math
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Cost, Finished, Step, Timer
from timedlearn._table import Cells, Encoding, Schema, Table
from timedlearn._task import (
    N_FOLDS,
    Splitter,
    Target,
    capped_weights,
    choose_splitter,
    deal,
    hold_out,
    merge_copies,
    safe_log,
    shuffled,
    softmax,
    stale_columns,
)
from timedlearn.network._inputs import Inputs
from timedlearn.network._learner import NetworkLearner, NetworkSettings
from timedlearn.network._model import Network

_FEW_ROWS, _UNJUDGED_STEPS = 200, 400  # so few rows have none to spare, and get so many steps
_MOST_HELD = 5000
_LAST_SHARE = 1 / 4  # of the steps and of the time, for learning the latest rows
_FIRST_ROWS, _FIRST_CELLS, _GROWTH = 1024, 2**15, 16
_MOST_CELLS, _SPARSE_CELLS = 2**28, 2**23  # that are read, and made dense: these bound the memory
_FIRST_STEPS, _FIRST_PRODUCTS, _STEPS_ON_A_SAMPLE = 16, 2**25, 64


class Fitted(NamedTuple):
    """All that answers for a fitted model, and how it came about."""

    schema: Schema
    encoding: Encoding
    network: Network
    n_rows: int
    n_steps: int
    n_epochs: int

    @property
    def progress(self) -> tuple[Network, int]:
        return self.network, self.n_steps

    def proba(self, table: Table, threads: int) -> NDArray[np.float64]:
        scores = self.network.scores(self.encoding.transform(table), None, threads)
        return softmax(scores.astype(np.float64).T).T


class Options(NamedTuple):
    settings: NetworkSettings
    max_epochs: int
    early_stopping: bool
    seed: int
    threads: int


class _Sample:
    """The first `n_rows` of one shuffle of the table, encoded, and a learner on them."""

    def __init__(
        self,
        cells: Cells,
        schema: Schema,
        target: Target,
        options: Options,
        splitter: Splitter | None,
        n_rows: int,
        seconds: float,
        earlier: Fitted | None,
    ) -> None:
        order = shuffled(cells.shape[0], options.seed, target.weights)
        is_first = n_rows <= _FIRST_ROWS and n_rows < len(order)
        held, is_small = order[:0], len(order) < _FEW_ROWS
        n_held = min(n_rows // 10, _MOST_HELD) if options.early_stopping and not is_small else 0
        split = splitter.split(n_rows, n_held, False, options.seed) if splitter else None
        weights: NDArray[np.float64] | None
        if splitter and split and split.n_folds:
            (train, held), rows, weights = split.folds()[0], split.rows, split.true_weights()
            schema = schema.ignoring(splitter.unused)
        else:
            held, order = hold_out(target.labels, order, n_held) if n_held else (held, order)
            split, rows = None, np.concatenate([held, order[: n_rows - len(held)]])
            weights = _taken(target.weights, rows)
        labels = target.labels[rows]
        schema, table = schema.learn(cells, rows)
        if is_small and not table.texts:  # then a weight of 2 is exactly a repeated row
            kept, weights = merge_copies(table.values, labels, weights)
            table, labels = table.take(kept), labels[kept]
        weights = None if weights is None else capped_weights(weights, labels)
        if split:
            folds = split.encoding_folds
        else:
            held, train = np.split(np.arange(len(labels)), [len(held)])
            folds = np.concatenate([np.full(len(held), -1), deal(labels[train], N_FOLDS)])
        self.encoding, self.values = Encoding.fit(
            schema,
            table,
            labels,
            folds,
            _FIRST_CELLS if is_first else _SPARSE_CELLS,
            seconds=seconds,
        )
        is_used = np.append(np.array(self.encoding.kinds) != "ignored", True)  # -1 is all columns
        self.schema = schema.keeping(
            {*np.flatnonzero(is_used[:-1]), *self.encoding.sources[self.encoding.learned()]} - {-1}
        )
        is_read = is_used[self.encoding.sources]
        if split:
            is_read &= ~stale_columns(self.values, self.encoding.n_categories, split)
        inputs = Inputs.fit(self.values, self.encoding.n_categories, np.flatnonzero(is_read))
        self._learner_of = partial(
            NetworkLearner,
            *(inputs, self.values, labels, target.n_classes),
            weights=weights,
            settings=options.settings,
            seed=options.seed,
        )
        self.learner = self._learner_of(train, earlier=earlier and earlier.progress)
        self.n_rows, self.held = n_rows, held
        self.held_labels, self.held_weights = labels[held], _taken(weights, held)
        #: Whether so many rows are held out that the model should learn them in the end.
        self.must_refit = len(labels) - len(train) > len(labels) / 6
        self._n_labelled = len(labels)

    def refit(self, earlier: Fitted | None) -> None:
        """Learn all the rows, and so judge by none."""
        rows = np.arange(self._n_labelled)
        self.learner = self._learner_of(rows, earlier=earlier and earlier.progress)
        self.held, self.must_refit = rows[:0], False

    def fitted(self, threads: int) -> tuple[Fitted, float]:
        """Return the model so far, and its held-out log loss or NaN."""
        learner, loss = self.learner, math.nan
        n_epochs = -(-learner.n_steps // learner.steps_per_epoch)
        network = learner.model()
        if len(self.held):
            proba = softmax(network.scores(self.values, self.held, threads).T)
            own = proba[self.held_labels, np.arange(len(self.held))]
            loss = -float(np.average(safe_log(own), weights=self.held_weights))
        made = Fitted(self.schema, self.encoding, network, self.n_rows, learner.n_steps, n_epochs)
        return made, loss


class NetworkFit:
    """The learner that the driver runs. With an `earlier` model, it goes on from that."""

    def __init__(
        self,
        cells: Cells,
        schema: Schema,
        target: Target,
        options: Options,
        timer: Timer,
        earlier: Fitted | None,
    ) -> None:
        self._options, self._timer, self._seconds = options, timer, timer.remaining()
        self._reading, self._training = Cost(fixed=True), Cost(fixed=True)
        n_rows = cells.shape[0] if target.weights is None else np.count_nonzero(target.weights)
        width = 1 + (cells.X.nnz // cells.shape[0] if cells.is_sparse else cells.shape[1])
        self._most_rows = int(min(n_rows, max(_FIRST_ROWS, _MOST_CELLS // width)))
        first = min(self._most_rows, _FIRST_ROWS, max(_FEW_ROWS, _FIRST_CELLS // width))
        self._source, self._first_rows = (cells, schema, target, options), first
        #: Once it learns the held-out rows too: the step to end at, and why.
        self._end: tuple[int, str] | None = None
        self._sample = self._read(earlier.n_rows if earlier else first, earlier)
        self._best, self._loss = self._sample.fitted(options.threads)
        if earlier:
            self._best = self._best._replace(n_epochs=earlier.n_epochs)
        self._has_begun = False

    def advance(self, seconds: float) -> Step | Finished:
        is_first, self._has_begun = not self._has_begun, True
        learner, last = self._sample.learner, self._last_step()
        if is_first and learner.n_steps:  # the earlier fit's model
            return Step(self._best, None)
        reason = "max_iter" if learner.n_steps >= last else None
        if self._end:
            reason = reason and self._end[1]
        elif self._training.is_measured:
            reason = reason or ("converged" if self._has_converged() else None)
            is_ready = reason or learner.n_steps >= _STEPS_ON_A_SAMPLE
            n_rows = self._more_rows(2 / 3 if reason else 1 / 4) if is_ready else 0
            # Training keeps pace with reading, so that a cancel finds the time well spent.
            if n_rows and (reason or 8 * learner.n_steps * learner.batch >= n_rows):
                self._sample = self._read(n_rows)
                return Step(self._best, None)
            is_late = self._timer.remaining() < _LAST_SHARE * self._seconds
            is_on_sample = self._best.n_rows == self._sample.n_rows
            if self._sample.must_refit and is_on_sample and (reason or is_late):
                self._sample.refit(self._best if is_late else None)
                end = math.ceil(self._best.n_steps / (1 - _LAST_SHARE))
                self._end = (end, reason or "time_limit")
                return Step(self._best, None)
        if reason:
            is_short = reason == "converged" and self._sample.n_rows < self._most_rows
            return Finished("time_limit" if is_short else reason)
        n_steps = min(max(_FIRST_STEPS, learner.n_steps // 8), last - learner.n_steps)
        if not self._training.is_measured:
            products = learner.batch * self._best.network.n_weights
            n_steps = min(n_steps, 1 + _FIRST_PRODUCTS // products)
        elif seconds < math.inf:
            n_steps = self._training.within(seconds, learner.batch * n_steps) // learner.batch
        if not n_steps:
            return Finished("time_limit")
        with self._training.measuring(learner.batch * n_steps):
            learner.train(n_steps, self._options.threads)
            fitted, loss = self._sample.fitted(self._options.threads)
        # Two samples' held-out losses do not compare, but equal work on more rows is better.
        if fitted.n_rows > self._best.n_rows or self._end:
            is_better = fitted.n_steps >= min(self._best.n_steps, last)
        else:
            is_better = not (self._best.n_steps and loss >= self._loss)  # NaN if none is held
        if is_better:
            self._best, self._loss = fitted, loss
        return Step(self._best, {"n_iter": fitted.n_epochs, "rows": fitted.n_rows, "loss": loss})

    def attributes(self, model: Fitted) -> dict[str, Any]:
        return {"_fitted": model, "n_iter_": model.n_epochs}

    @cached_property
    def _splitter(self) -> Splitter | None:
        """None stands for plain random rows, which are drawn lazily."""
        cells, schema, target, options = self._source
        if not options.early_stopping or self._most_rows < _FEW_ROWS or target.n_classes == 1:
            return None
        splitter = choose_splitter("auto", cells, schema, target)
        return splitter if splitter.kind != "random" or splitter.is_oversampled() else None

    def _read(self, n_rows: int, earlier: Fitted | None = None) -> _Sample:
        # The first model of a large table does not wait for a look at all of it.
        is_glance = n_rows <= self._first_rows < self._most_rows / _GROWTH
        splitter = None if is_glance else self._splitter
        with self._reading.measuring(n_rows):
            return _Sample(*self._source, splitter, n_rows, self._timer.remaining() / 10, earlier)

    def _more_rows(self, share: float) -> int:
        """Return the size of a next sample that this share of the time left can read, or 0."""
        n_rows, seconds = self._sample.n_rows, self._timer.remaining()
        most = self._most_rows if self._most_rows < 4 * _GROWTH * n_rows else _GROWTH * n_rows
        if seconds < math.inf:
            most = self._reading.within(share * seconds, most)
            most = self._training.within(seconds, most)
        return most if most >= min(2 * n_rows, self._most_rows) > n_rows else 0

    def _last_step(self) -> int:
        last = self._options.max_epochs * self._sample.learner.steps_per_epoch
        return min(last, self._end[0]) if self._end else last

    def _has_converged(self) -> bool:
        sample, n_steps = self._sample, self._sample.learner.n_steps
        if len(sample.held):
            return n_steps >= max(sample.learner.least_steps, 2 * self._best.n_steps)
        return self._options.early_stopping and n_steps >= _UNJUDGED_STEPS


def _taken(weights: NDArray[Any] | None, rows: NDArray[Any]) -> NDArray[Any] | None:
    return None if weights is None else weights[rows]
