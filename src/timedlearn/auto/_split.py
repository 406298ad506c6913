"""Choose the rows that a race works on, and those on which its candidates are judged.

A table too large for the time is sampled, the common classes most thinly, so that rare ones keep
their rows; weights undo this in every score. A small table is cut into folds, and a larger one has
one held-out part. Invariant: rows of one group are never on both sides of a fold, and a class of
one row is always learned from.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from timedlearn._runtime import checkpoint
from timedlearn._task import rank_within_group

N_FOLDS = 5

_LOOKED_AT = 8  # rows for each one wanted, among which rare classes are sought
_ENOUGH_HELD = 40  # rows of one class
_HELD_PER_ROOT = 14  # of the rows: 1,400 of 10,000, and 14,000 of a million


class Labelled(NamedTuple):
    """What is known of every row of the table, apart from its columns."""

    labels: NDArray[Any]
    n_classes: int
    weights: NDArray[Any] | None
    groups: NDArray[Any] | None


@dataclass(frozen=True)
class Split:
    """Rows of the table in their working order: the held-out ones, fold by fold, then the rest.

    Within each of those parts the order is random, so the first rows of a part are a sample of it.
    """

    rows: NDArray[Any]
    labels: NDArray[Any]
    weights: NDArray[Any] | None
    #: Fold f is judged on the places from ``bounds[f]`` to ``bounds[f + 1]``.
    bounds: tuple[int, ...]
    #: The classes' shares in the whole table.
    prior: NDArray[Any]
    #: What each held-out row counts for in a score. They sum to 1.
    held_weights: NDArray[Any]
    #: The held-out rows' groups, numbered from 0.
    held_groups: NDArray[Any] | None

    @property
    def n_folds(self) -> int:
        return len(self.bounds) - 1

    @property
    def n_held(self) -> int:
        return self.bounds[-1]

    @property
    def held_labels(self) -> NDArray[Any]:
        return self.labels[: self.n_held]

    @property
    def n_train(self) -> int:
        """The most rows that a fold learns from."""
        return len(self.rows) - int(np.diff(self.bounds).min())

    def learned_shares(self) -> NDArray[Any]:
        """Return the classes' shares among the rows that the candidates learn from."""
        rows = slice(self.n_held if self.n_folds == 1 else 0, None)
        weights = None if self.weights is None else self.weights[rows]
        return class_shares(self.labels[rows], weights, len(self.prior))

    def held(self, fold: int) -> slice:
        return slice(self.bounds[fold], self.bounds[fold + 1])

    def train(self, fold: int, most: int | None = None) -> NDArray[np.intp]:
        """Return the places that a fold learns from, or the first `most`."""
        start, stop = self.bounds[fold : fold + 2]
        places = np.arange(min(len(self.rows) - (stop - start), most or len(self.rows)))
        places[start:] += stop - start
        return places


def split_rows(
    table: Labelled,
    rows: NDArray[Any] | None,
    most: int,
    most_held: float,
    use_folds: bool,
    seed: int,
) -> tuple[Split, NDArray[Any]]:
    """Split at `most` so many of `rows`, or of all. Also return the folds for `Evidence`."""
    rng = np.random.default_rng(seed)
    rows, prior = _sample(table, rows, most, rng)
    labels = table.labels.take(rows)
    n_parts = N_FOLDS
    if not use_folds:
        n_held = min(_HELD_PER_ROOT * math.sqrt(len(rows)), most_held)
        n_parts = max(N_FOLDS, round(len(rows) / n_held))
    groups = None if table.groups is None else pd.factorize(table.groups.take(rows))[0]
    checkpoint()
    parts = _deal(labels, groups, n_parts, rng)
    held = [np.flatnonzero(parts == part) for part in range(N_FOLDS if use_folds else 1)]
    held = [places for places in held if 0 < len(places) < len(rows)]
    bounds = (0, *np.cumsum([len(places) for places in held], dtype=int).tolist())
    is_rest = np.ones(len(rows), bool)
    for places in held:
        is_rest[places] = False
    order = np.concatenate([*held, np.flatnonzero(is_rest)])
    checkpoint()
    rows, labels, n_held = rows.take(order), labels.take(order), bounds[-1]

    weights = _weights_of(table, rows)
    held_weights = np.ones(n_held) if weights is None else weights[:n_held].copy()
    if n_held:
        held_labels = labels[:n_held]
        held_weights *= prior[held_labels] / np.bincount(held_labels, held_weights)[held_labels]
    held_groups = None if groups is None else pd.factorize(groups[order[:n_held]])[0]
    held_weights /= held_weights.sum()
    inner_folds = (parts.take(order) % N_FOLDS).astype(np.int8)
    if not use_folds:
        inner_folds[:n_held] = -1
    return Split(rows, labels, weights, bounds, prior, held_weights, held_groups), inner_folds


def widened(split: Split, table: Labelled, most: int, seed: int) -> Split:
    """Add rows to learn from, up to about `most`, and keep the held-out ones."""
    rows, _ = _sample(table, None, most, np.random.default_rng(seed))
    rows = rows[~np.isin(rows, split.rows)]
    if table.groups is not None:
        held_groups = table.groups.take(split.rows[: split.n_held])
        rows = rows[~pd.Series(table.groups.take(rows)).isin(held_groups).to_numpy()]
    rows = np.concatenate([split.rows, rows])
    return replace(
        split, rows=rows, labels=table.labels.take(rows), weights=_weights_of(table, rows)
    )


def class_shares(
    labels: NDArray[Any], weights: NDArray[Any] | None, n_classes: int
) -> NDArray[Any]:
    totals = np.bincount(labels, weights, n_classes)
    return totals / totals.sum()


def _weights_of(table: Labelled, rows: NDArray[Any]) -> NDArray[Any] | None:
    """Bring the weights to a mean of 1, for which penalties and smoothing are set."""
    if table.weights is None:
        return None
    weights = table.weights.take(rows)
    return None if (weights == weights[0]).all() else weights / weights.mean()


def _sample(
    table: Labelled, rows: NDArray[Any] | None, most: int, rng: np.random.Generator
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return about `most` rows of positive weight in random order, and the classes' true shares."""
    if rows is None and table.weights is not None and not table.weights.all():
        rows = np.flatnonzero(table.weights)
    n_rows = len(table.labels if rows is None else rows)
    stride = max(1, n_rows // (_LOOKED_AT * most))
    places = np.arange(0, n_rows - stride + 1, stride)
    if stride > 1:
        places += rng.integers(stride, size=len(places))
    rows = places if rows is None else rows.take(places)
    labels = table.labels.take(rows)
    checkpoint()
    weights = None if table.weights is None else table.weights.take(rows)
    prior = class_shares(labels, weights, table.n_classes)
    if len(rows) > most:
        counts = np.bincount(labels)
        rates = (_cap(counts, most) / np.maximum(counts, 1)).astype(np.float32)
        rows = rows[rng.random(len(rows), np.float32) < rates.take(labels)]
    checkpoint()
    rng.shuffle(rows)
    return rows, prior


def _cap(counts: NDArray[Any], most: int) -> float:
    """Return the rows to take of each class, or all of a smaller one, to have `most` in all."""
    rising = np.sort(counts)
    before = np.cumsum(rising) - rising
    return float(((most - before) / np.arange(len(counts), 0, -1)).max())


def _deal(
    labels: NDArray[Any], groups: NDArray[Any] | None, n_parts: int, rng: np.random.Generator
) -> NDArray[Any]:
    """Deal shuffled rows, or whole groups, to parts class by class; -1 is for no part."""
    if groups is not None:
        rarity_order = np.argsort(-np.bincount(labels).take(labels), kind="stable")
        rarest = np.empty(groups.max() + 1, labels.dtype)
        rarest[groups.take(rarity_order)] = labels.take(rarity_order)  # the last write stays
        order = rng.permutation(len(rarest))  # large groups tend to come first among the rows
        parts = np.empty(len(rarest), np.intp)
        parts[order] = _deal(rarest[order], None, n_parts, rng)
        return parts.take(groups)
    counts = np.bincount(labels)
    dealt = np.where(counts > 1, counts, 0)
    # A rare class is dealt to fewer parts, so that the first holds enough of it to judge by.
    is_rare = counts < counts.sum() / (2 * np.count_nonzero(counts))
    own_parts = np.where(is_rare, np.clip(counts // _ENOUGH_HELD, N_FOLDS + 2, None), n_parts)
    places = rank_within_group(labels) + (np.cumsum(dealt) - dealt).take(labels)
    parts = places % np.minimum(own_parts, n_parts).take(labels)
    if (counts == 1).any():
        parts[counts.take(labels) == 1] = -1
    return parts
