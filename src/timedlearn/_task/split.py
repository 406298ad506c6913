"""The rows that a fit works on, and those on which its models are judged.

Invariant: no fold learns from a row that it is judged on, nor from that row's group, nor, in time
order, from a later row.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from timedlearn._task.metrics import HeldOut
from timedlearn._task.stratified import deal
from timedlearn._task.target import class_shares, unit_weights

N_FOLDS = 5

_ENOUGH_HELD = 40  # rows of one class


class Fold(NamedTuple):
    """Places among a split's rows. Those to learn from are in random order."""

    train: NDArray[np.intp]
    held: NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Split:
    """Rows of the table in their working order: the held-out ones, fold by fold, then the rest."""

    #: "random", "groups", "time" or "given", and a sentence on what was held out and why.
    kind: str
    reason: str
    rows: NDArray[Any]
    labels: NDArray[Any]
    weights: NDArray[Any] | None
    #: The classes' shares in the whole table.
    prior: NDArray[Any]
    held_out: HeldOut
    first_folds: tuple[Fold, ...]
    #: Folds for encodings that are learned from labels; -1 for a row that must not teach them.
    encoding_folds: NDArray[np.int8]
    #: The places that the chosen models should learn from in the end, if no fold's will do.
    refit: NDArray[np.intp] | None = None

    @property
    def n_folds(self) -> int:
        return len(self.first_folds)

    @property
    def n_held(self) -> int:
        return len(self.held_out.labels)

    @property
    def n_train(self) -> int:
        """The most rows that a fold learns from."""
        return max((len(fold.train) for fold in self.first_folds), default=len(self.rows))

    @property
    def is_cross_validated(self) -> bool:
        return self.kind in ("random", "groups") and self.n_folds > 1

    def learned_shares(self) -> NDArray[Any]:
        """Return the classes' shares among the rows that the folds learn from."""
        is_whole = self.is_cross_validated or not self.n_folds
        places = slice(None) if is_whole else np.concatenate([f.train for f in self.first_folds])
        weights = None if self.weights is None else self.weights[places]
        return class_shares(self.labels[places], weights, len(self.prior))

    def true_weights(self) -> NDArray[np.float64]:
        """Return weights that give each class its share of the table, however it was sampled."""
        shares = class_shares(self.labels, self.weights, len(self.prior))
        factors = (self.prior / np.maximum(shares, 1e-300)).take(self.labels)
        return factors if self.weights is None else factors * self.weights

    def tempered(self) -> "Split":
        """Leave half of each class's weight, on the log scale, for calibration to apply afterwards.

        Models learn rare classes badly both under their full weight and under none. On Poker with
        balanced classes, two runs' mean balanced accuracy was 0.83, 0.64 and, in between, 0.92.
        """
        if self.weights is None:
            return self
        means = np.bincount(self.labels, self.weights) / np.bincount(self.labels).clip(1)
        return replace(self, weights=unit_weights(self.weights / np.sqrt(means.take(self.labels))))

    def folds(self, repeat: int = 0) -> list[Fold]:
        """Return the folds. Each further `repeat` of a cross-validation deals the rows anew."""
        held, rest = self.held_out, np.arange(self.n_held, len(self.rows))
        is_open = held.blocks is None or not len(rest)  # else the rest belong to the folds' groups
        if not (repeat and self.is_cross_validated and is_open):
            return list(self.first_folds)
        rng = np.random.default_rng([repeat, *self.rows[:4]])
        order = rng.permutation(self.n_held)
        groups = None if held.blocks is None else held.blocks[order]
        parts = deal_parts(held.labels[order], groups, self.n_folds, rng)
        # A class's only held-out row has others among the rest, so it can go anywhere.
        folds = [np.maximum(parts, 0) == part for part in range(self.n_folds)]
        if not all(own.any() for own in folds):
            return list(self.first_folds)
        return [Fold(np.concatenate([order[~own], rest]), order[own]) for own in folds]


def deal_parts(
    labels: NDArray[Any], groups: NDArray[Any] | None, n_parts: int, rng: np.random.Generator
) -> NDArray[Any]:
    """Deal shuffled rows, or whole groups by their rarest class, to parts; -1 is for no part."""
    counts = np.bincount(labels)
    if groups is None:
        # A rare class is dealt to fewer parts, so that the first holds enough of it to judge by.
        is_rare = counts < counts.sum() / (2 * np.count_nonzero(counts))
        fewer = np.minimum(np.maximum(counts // _ENOUGH_HELD, N_FOLDS + 2), n_parts)
        return deal(labels, np.where(is_rare, fewer, n_parts))
    by_rarity = np.argsort(-counts.take(labels), kind="stable")
    rarest = np.empty(groups.max() + 1, labels.dtype)
    rarest[groups.take(by_rarity)] = labels.take(by_rarity)  # the last write stays
    order = rng.permutation(len(rarest))  # large groups tend to come first among the rows
    parts = np.empty(len(rarest), np.intp)
    parts[order] = deal_parts(rarest[order], None, n_parts, rng)
    return parts.take(groups)
