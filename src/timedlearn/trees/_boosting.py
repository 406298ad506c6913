"""Boosting as a learner that works a slice of time at a go; ext/trees/boosting.h runs the rounds.

It starts on a few thousand rows and doubles them every round or few, for as long as enough rounds
would still fit in its time. When the held-out loss stalls it halves its rate, and the second time
it has converged. Without a limit no choice depends on the clock, so one seed gives one model.
"""

import math
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Cost, deadline, largest
from timedlearn._runtime import threads as team
from timedlearn.trees._grower import Grower
from timedlearn.trees._model import TreeModel, log_odds
from timedlearn.trees._native import _trees
from timedlearn.trees._settings import MOST_LEAVES, clear_share, learning_rate, tree_settings
from timedlearn.trees._table import BinnedRows, first_rows, values_per_row

_FIRST_ROWS = 8192
_FIRST_SHARE = 1 / 15  # of a time limit, that binning the first rows may take
_ROUNDS_WORTH_WIDENING = 25
_GRADUAL_ROUNDS, _GRADUAL_SHARE = 6, 1 / 4  # at each size, up to that share of the rows
_AMPLE_ROUNDS = 100  # on all rows; with time for fewer, gradual rounds cost Covertype some loss
_PATIENCE = (8, 15)  # rounds without a better loss that make the first stall, and the last
_BRISK_RATE = 0.08  # below which a given rate needs more patience
_CAUTIONS = {"noise_l2", "least_gain"}  # settings that do not adapt if either is given
_FEW_HELD, _FEW_HELD_PATIENCE = 2000, (12, 30)  # the loss of so few rows is noisy
_NEVER = 2**31 - 1
_SHARED_WORK = 2**16  # rows times columns times scores, from which threads pay


class Boosting(Grower):
    """Boosted trees on `train`, judged on `held`, after those of any `earlier` model.

    Without `early_stopping` it goes on to `max_iter`, which may be raised, and keeps every tree.
    `settings` replace those of `tree_settings`; `row_share` stands for its `sample_size`.
    `patience` is the number of rounds without a better loss that make a stall. If `is_gradual`,
    it grows several rounds on each small part of a long table, and so is good early.
    """

    def __init__(
        self,
        train: BinnedRows,
        held: BinnedRows,
        *,
        seed: int,
        threads: int = 1,
        max_iter: int = 1000,
        learning_rate: float | str = "auto",
        max_leaves: int | str = "auto",
        early_stopping: bool = True,
        patience: int | None = None,
        is_gradual: bool = False,
        seconds: float | None = None,
        earlier: TreeModel | None = None,
        **settings: float,
    ) -> None:
        super().__init__(train, threads, seconds, earlier)
        self.held, self.max_iter, self._seed = held, max_iter, seed
        self.early_stopping = early_stopping and len(held) > 0
        self._base = earlier.base if earlier else log_odds(train.class_shares())
        given = {"learning_rate": learning_rate, "max_leaves": max_leaves, **settings}
        self._given: dict[str, Any] = {
            name: value for name, value in given.items() if value != "auto"
        }
        self._booster: _trees.Booster | None = None
        self._n_stalls = int("learning_rate" in self._given)  # a given rate is never halved
        self._since = self.n_iter  # the round of the last change of rows or rate
        self._rates: list[float] = []  # of each round
        self._ending, self._clear_loss = "max_iter", 0.0
        self._given_patience = patience
        self._is_gradual = is_gradual and len(train) >= 8 * _FIRST_ROWS
        self._cost = Cost(fixed=True)  # of a round, by rows

    @property
    def finished(self) -> str | None:
        if self.train.table.n_classes == 1 or (self.early_stopping and self._n_stalls > 1):
            return "converged"
        return self._ending if self.n_iter >= self.max_iter else None

    def model(self, n_trees: int | None = None) -> TreeModel:
        """Return the best model so far, or that of the first `n_trees`."""
        table = self.train.table
        trees = tuple(self._trees[: self._n_kept() if n_trees is None else n_trees])
        return TreeModel(
            table.binning, trees, self._base, table.n_classes, False, self._saved_gains
        )

    def held_out_proba(self) -> NDArray[np.float64]:
        booster = self._started()
        if booster.best < 0:
            self._boost(self.n_iter, deadline.Timer(0.0))
        scores = booster.best_scores if self.early_stopping else booster.held_scores
        return self.model().native.normalise(scores)

    def held_out_loss(self) -> float:
        """Return `model`'s weighted mean log loss on the held rows; NaN if it is not known."""
        if self._booster is None or self._booster.best < 0 or not len(self.held):
            return math.nan
        return float(self.held_out_losses()[self._n_kept()])

    def held_out_losses(self) -> NDArray[np.float64]:
        """Return that loss after each number of trees from 0; it is 0 for an `earlier` model's."""
        weight = len(self.held) if self.held.weights is None else float(self.held.weights.sum())
        return self._started().losses[: self.n_iter + 1] / (weight or 1)

    def again(self, train: BinnedRows) -> "Boosting":
        n_kept = self._n_kept()
        replayed: dict[str, Any] = {
            "learning_rate": fmean(self._rates[:n_kept] or [1.0]),
            "known_loss": float(np.median(self._started().losses[: n_kept + 1])),
            **({} if self._given.keys() & _CAUTIONS else {"clear_loss": self._clear_loss}),
        }
        replayed |= {"seed": self._seed, "threads": self.threads, "max_iter": n_kept}
        again = Boosting(train, train.table.rows(train.order[:0]), **replayed | self._given)
        again._ending = self.finished or "time_limit"
        return again

    def record(self) -> dict[str, float]:
        loss = {"loss": self.held_out_loss()} if len(self.held) else {}
        return {"n_iter": self.n_iter, "rows": self.n_rows, **loss}

    def _add_trees(self, last: float, timer: deadline.Timer) -> bool:
        n_rows = self._rows_wanted(timer)
        if n_rows > self.n_rows:
            self._take_rows(len(self.train) if 1.5 * n_rows >= len(self.train) else n_rows)
            self._since = self.n_iter
        widening = self._next_widening() if self._cost.is_measured else self._since + 1
        may_widen = self.n_rows < len(self.train) and self.n_iter < widening
        self._boost(min(last, widening) if may_widen else last, timer)
        if self.n_rows == len(self.train) and self._has_stalled():
            self._n_stalls, self._since = self._n_stalls + 1, self.n_iter
        return timer.remaining() >= 1.25 * self._round_seconds()

    def _rows_wanted(self, timer: deadline.Timer) -> float:
        if not self.n_rows:
            return self._first_rows()
        rounds = 2 * _ROUNDS_WORTH_WIDENING + self.n_iter / 4
        needed = self._seconds_to_bin(2 * self.n_rows) + self._round_seconds() * rounds
        is_due = self._has_stalled() or needed <= self._seconds_left(timer)
        is_new = self.n_iter < self._next_widening()
        return min(2 * self.n_rows, len(self.train)) if is_due and not is_new else self.n_rows

    def _next_widening(self) -> int:
        is_slow = self._is_gradual and self.n_rows <= _GRADUAL_SHARE * len(self.train)
        if is_slow and self.seconds is not None and self._cost.is_measured:
            is_slow = _AMPLE_ROUNDS * self._cost.expect(len(self.train)) <= self.seconds
        return self._since + (_GRADUAL_ROUNDS if is_slow else 1)

    def _first_rows(self) -> float:
        most = min(_FIRST_ROWS << min(self.n_iter, 32), len(self.train))
        X = self.train.table.X
        more = len(self._base) + self.n_iter / 4  # earlier trees must be run over the rows
        if self.seconds is None or most <= 4 * first_rows(X, more):
            return most
        self._take_rows(first_rows(X, more))
        left = _FIRST_SHARE * self.seconds / (1 + more / values_per_row(X))
        return largest(self.n_rows, most, lambda n_rows: self._seconds_to_bin(n_rows) <= left)

    def _round_seconds(self) -> float:
        return self._cost.expect(self.n_rows) if self._cost.is_measured else 0.0

    def _patience(self) -> int:
        if not len(self.held) or self._n_stalls > 1:
            return _NEVER
        if "learning_rate" in self._given:
            slowness = max(1, _BRISK_RATE / self._given["learning_rate"])
            return self._given_patience or round(_PATIENCE[1] * slowness)
        patience = _FEW_HELD_PATIENCE if len(self.held) < _FEW_HELD else _PATIENCE
        return self._given_patience or patience[self._n_stalls]

    def _has_stalled(self) -> bool:
        return self.n_iter - max(self._started().best, self._since) >= self._patience()

    def _n_kept(self) -> int:
        best = self._booster.best if self._booster and self.early_stopping else -1
        return best if best >= 0 else self.n_iter

    def _started(self) -> _trees.Booster:
        if self._booster is None:
            table = self.train.table
            self.held.ensure(len(self.held), self.threads)
            self._clear_loss = clear_share(len(self.train)) * self._base_loss()
            model = (self._base, table.n_classes, self._seed, self._trees, table.slopes())
            self._booster = _trees.Booster(table.binning.native, self.train, self.held, *model)
            self._trees = self._booster.trees
        return self._booster

    def _base_loss(self) -> float:
        """Return the held rows' summed loss without any tree."""
        shares = self.model(0).native.normalise(self._base[None])[0]
        return float(
            -np.bincount(self.held.labels, self.held.weights, len(shares)) @ np.log(shares)
        )

    def _settings(self, timer: deadline.Timer) -> dict[str, Any]:
        table = self.train.table
        to_come = self._seconds_left(timer) / max(self._round_seconds(), 1e-9)
        rate = learning_rate(len(self.train), self.n_iter + to_come, is_judged=len(self.held) > 0)
        shape = (self.n_rows, table.n_classes, len(self._base), table.binning.n_columns)
        settings = tree_settings(*shape, is_tiny=table.weights_are_counts)
        settings["outlying_weight"] = table.outlying_weight * 1.001  # past float32's rounding
        settings["most_leaves"] = self._given.get("max_leaves", MOST_LEAVES)
        settings["clear_loss"] = 0.0 if self._given.keys() & _CAUTIONS else self._clear_loss
        if "row_share" in self._given:
            settings["sample_size"] = math.ceil(self._given["row_share"] * self.n_rows)
        return settings | {"learning_rate": rate / 2 ** min(self._n_stalls, 2)} | self._given

    def _boost(self, last: float, timer: deadline.Timer) -> None:
        booster, before = self._started(), self.n_iter
        n_trees = int(min(last, max(before, self.max_iter), 2 * before + 1000))
        work = self.n_rows * self.train.table.binning.n_columns * len(self._base)
        threads = min(self.threads, team.usable_cores()) if work >= _SHARED_WORK else 1
        limits = (n_trees, timer.remaining(), self._patience(), self._since)
        settings = self._settings(timer)
        booster.prepare(settings, self.n_rows, *limits, threads)
        start = deadline.now()
        team.run(booster.run, threads, 1, threads, on_stop=booster.dismiss)
        self._rates += [settings["learning_rate"]] * (self.n_iter - len(self._rates))
        if self.n_iter > before:
            self._cost.observe(self.n_rows, (deadline.now() - start) / (self.n_iter - before))
