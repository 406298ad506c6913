"""Boosting as a learner that works a slice of time at a go; ext/trees/boosting.h runs the rounds.

It starts on a few thousand rows and doubles them each round, for as long as enough rounds would
still fit in its time. It starts with long steps, and shortens them whenever the held-out loss
stalls. Only the first of these rules reads the clock, so without a limit one seed gives one model.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._engine import _trees, deadline
from timedlearn._engine import threads as team
from timedlearn.classifiers._trees.model import TreeModel, log_odds
from timedlearn.classifiers._trees.table import BinnedRows, values_per_row

MOST_LEAVES = 256

T = dict(rate=0.16, rp=0.3, decay=0.5, stages=1, patience=8, last=15, l2=0.1, noise_l2=10.0, gain=1.0, gain_decay=1.0, cat=2.0, share=0.85, leaves=40, lp=.65, kp=.3, sample=0.6, power=0.7, bins=64, step=2.0, first=8192, rounds=25, cells=2**17)


class Boosting:
    """Boosted trees on `train`, judged on `held`."""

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
        seconds: float | None = None,
        earlier: TreeModel | None = None,
        **settings: float,
    ) -> None:
        self.train, self.held, self.threads, self.max_iter = train, held, threads, max_iter
        self.seconds, self.early_stopping = seconds, early_stopping and len(held) > 0
        self.n_rows, self.n_stalls = 0, 0
        self._seed, self._trees = seed, list(earlier.trees if earlier else ())
        self._base = earlier.base if earlier else log_odds(train.class_shares())
        self._given = {"learning_rate": learning_rate, "max_leaves": max_leaves, **settings}
        self._booster: _trees.Booster | None = None
        self._since = self._widened = len(self._trees)
        self._spent = self._round_seconds = self._bin_seconds = 0.0

    @property
    def n_iter(self) -> int:
        """The rounds so far, with any that early stopping has taken back."""
        return len(self._trees)

    @property
    def finished(self) -> str | None:
        """The reason that more work would do nothing, if there is one."""
        if self.train.table.n_classes == 1 or (
            self.early_stopping and self.n_stalls > self._n_stages()
        ):
            return "converged"
        return "max_iter" if self.n_iter >= self.max_iter else None

    def work(self, seconds: float, rounds: float = math.inf) -> None:
        """Boost for about `seconds`, but one round at least, and no more than `rounds`."""
        timer, last = deadline.Timer(seconds), self.n_iter + rounds
        try:
            while not self.finished and self.n_iter < last:
                is_widening = self._widen(timer)
                self._boost(self.n_iter + 1 if is_widening else last, timer.remaining())
                if timer.remaining() < 1.25 * self._round_seconds:
                    break
        finally:
            self._spent += timer.elapsed()

    def model(self) -> TreeModel:
        """Return the best trees so far; without early stopping, all of them."""
        table = self.train.table
        trees = tuple(self._trees[: self._n_kept()])
        return TreeModel(table.binning, trees, self._base, table.n_classes, False)

    def held_out_proba(self) -> NDArray[np.float64]:
        """Return `model`'s probabilities for the held rows."""
        booster = self._started()
        if booster.best < 0:
            self._boost(self.n_iter, 0.0)
        scores = booster.best_scores if self.early_stopping else booster.held_scores
        return self.model().native.normalise(scores)

    def held_out_loss(self) -> float:
        """Return `model`'s weighted mean log loss on the held rows; NaN if it is not known."""
        if self._booster is None or self._booster.best < 0 or not len(self.held):
            return math.nan
        weight = len(self.held) if self.held.weights is None else float(self.held.weights.sum())
        return float(self._booster.losses[self._n_kept()]) / (weight or 1)

    def record(self) -> dict[str, float]:
        """Describe the progress so far."""
        loss = {"loss": self.held_out_loss()} if len(self.held) else {}
        return {"n_iter": self.n_iter, "rows": self.n_rows, **loss}

    def _n_kept(self) -> int:
        is_judged = self.early_stopping and self._booster is not None and self._booster.best >= 0
        return self._booster.best if self._booster and is_judged else self.n_iter

    def _n_stages(self) -> int:
        return T["stages"] if self._given["learning_rate"] == "auto" else 0

    def _started(self) -> _trees.Booster:
        if self._booster is None:
            table = self.train.table
            self.held.ensure(len(self.held), self.threads)
            self._booster = _trees.Booster(
                table.binning.native,
                self.train,
                self.held,
                self._base,
                table.n_classes,
                self._seed,
                self._trees,
            )
            self._trees = self._booster.trees
        return self._booster

    def _widen(self, timer: deadline.Timer) -> bool:
        """Take more rows if there is time for them, and tell whether the next round may again."""
        if self.n_rows == len(self.train):
            return False
        if not self.n_rows:
            values = (
                2e6
                * (self.seconds or math.inf)
                / (values_per_row(self.train.table.X) + len(self._base))
            )
            wanted = min(T["first"], values) * 2.0 ** min(self.n_iter, 40)
        elif self._widened == self.n_iter:
            return True
        else:
            budget = math.inf if self.seconds is None else self.seconds
            budget = budget if self._spent < budget else 2 * self._spent
            left = max(
                budget - self._spent - timer.elapsed(),
                timer.remaining() if self.seconds is None else 0,
            )
            needed = self._bin_seconds + self._round_seconds * (2 * T["rounds"] + self.n_iter / 4)
            if (
                needed > left
                and self.n_iter - max(self._since, self._started().best) < self._patience()
            ):
                return False
            wanted = 2 * self.n_rows
        start = deadline.now()
        wanted = len(self.train) if 1.5 * wanted >= len(self.train) else wanted
        n_rows = self.train.ensure(wanted, self.threads)
        self._bin_seconds = (deadline.now() - start) * n_rows / (n_rows - self.n_rows)
        self.n_rows, self._since, self._widened = n_rows, self.n_iter, self.n_iter
        return n_rows < len(self.train)

    def _patience(self) -> int:
        if not len(self.held) or (self.n_stalls > self._n_stages() and not self.early_stopping):
            return 2**31 - 1
        return T["last"] if self.n_stalls >= self._n_stages() else T["patience"] << self.n_stalls

    def _boost(self, n_trees: float, seconds: float) -> None:
        booster, before, patience = self._started(), self.n_iter, self._patience()
        n_trees = int(min(n_trees, max(before, self.max_iter), 2 * before + 1000))
        is_small = self.n_rows * self.train.table.binning.n_columns * len(self._base) < T.get(
            "small", 2**16
        )
        threads = 1 if is_small else min(self.threads, team.usable_cores())
        booster.prepare(
            self._settings(), self.n_rows, n_trees, seconds, patience, self._since, threads
        )
        start = deadline.now()
        team.run(booster.run, threads, 1, threads, on_stop=booster.dismiss)
        if self.n_iter > before:
            self._round_seconds = (deadline.now() - start) / (self.n_iter - before)
        if self.n_iter - max(booster.best, self._since) >= patience and self.n_rows == len(
            self.train
        ):
            self.n_stalls, self._since = self.n_stalls + 1, self.n_iter

    def _settings(self) -> dict[str, Any]:
        n_rows, n_lanes = self.n_rows, min(len(self._base), 8)
        stage = min(self.n_stalls, T["stages"])
        settings = {
            "learning_rate": min(.5,T["rate"]*max(1,len(self.train)/20000)**T["rp"]) * T["decay"] ** stage if len(self.held) else 0.1,
            "max_leaves": min(max(8, int(T["leaves"]*(n_rows/20000)**T["lp"]*(self.train.table.n_classes-1)**T["kp"])), MOST_LEAVES),
            "l2": T["l2"],
            "noise_l2": T["noise_l2"],
            "least_gain": T["gain"] * T["gain_decay"] ** stage,
            "category_penalty": T["cat"],
            "column_share": T["share"],
            "largest_step": T["step"],
            "sample_size": min(
                int(T["sample"] * 20000 * (n_rows / 20000) ** T["power"]), 2**23 // len(self._base)
            ),
            "max_bins": T["bins"],
            "max_cells": T["cells"] // n_lanes,
        }
        if self.train.table.weights_are_counts:
            settings |= {
                "noise_l2": 0,
                "least_gain": 0,
                "l2": 1.0,
                "sample_size": n_rows,
                "category_penalty": 0,
            }
        return settings | {name: value for name, value in self._given.items() if value != "auto"}
