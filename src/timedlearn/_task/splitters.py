"""The four ways to hold rows out: at random, by whole groups, the latest, and the user's own.

A table too large for the time is sampled, the common classes most thinly, so that rare ones keep
their rows; weights undo this in every score. Only the sampled rows are ever read.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import checkpoint
from timedlearn._task.inputs import Inputs
from timedlearn._task.metrics import HeldOut
from timedlearn._task.oversampling import CopyFinder
from timedlearn._task.split import N_FOLDS, Fold, Split, deal_parts
from timedlearn._task.stratified import Rows, sample_rare_first
from timedlearn._task.target import Target, capped_weights, class_shares, unit_weights

#: The share of the rows that is held out in time order.
LATEST = 0.3

_HELD_PER_ROOT = 14  # of the rows: 1,400 of 10,000, and 14,000 of a million
_FEW_GROUPS = 40  # a fifth of fewer would say little about how groups differ
_FORWARD_STEPS = 3
_BLOCKS_OF_TIME = 10
_MOST_REWEIGHTING = 2


class Assignment(NamedTuple):
    """Positions among sampled rows: each fold's held-out ones, and every row's part and block."""

    held: list[NDArray[np.intp]]
    parts: NDArray[Any]
    blocks: NDArray[Any] | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Splitter:
    """Holds out random rows, by class. Subclasses change `_keys`, `_assign` and `_may_learn`."""

    kind: ClassVar[str] = "random"

    target: Target
    reason: str
    copies: CopyFinder | None = None
    #: The columns that define the split, and are no features.
    unused: tuple[int, ...] = ()
    #: As in `HeldOut`.
    shift: float = 0.0

    def split(self, most: int, most_held: float, use_folds: bool, seed: int) -> Split:
        """Split about `most` rows. Unless they are cut into folds, hold out up to `most_held`."""
        target = self.target
        rows, fair = self._sample(most, np.random.default_rng(seed))
        prior = class_shares(target.labels.take(fair), self._weights(fair), target.n_classes)
        weights, reason = self._weights(rows), self.reason
        n_copies = len(rows)
        if self.copies:
            n_rows = len(target.labels) if weights is None else np.count_nonzero(target.weights)
            sizes = class_shares(target.labels.take(fair), None, target.n_classes) * n_rows
            rows, weights = self.copies.merge(rows, weights, sizes, seed)
        n_copies -= len(rows)
        if n_copies and self.kind != "given":
            reason += " Rows are repeated as by oversampling, so copies stay on one side."
        labels, keys = target.labels.take(rows), self._keys(rows)
        checkpoint()
        n_held = len(rows) if use_folds else min(_HELD_PER_ROOT * math.sqrt(len(rows)), most_held)
        held, parts, blocks = self._assign(
            labels, keys, math.ceil(n_held), np.random.default_rng(seed)
        )
        trains = [self._may_learn(fold, keys, own) for fold, own in enumerate(held)]
        kept = [fold for fold, own in enumerate(held) if len(own) and trains[fold].any()]
        checkpoint()

        first = np.concatenate([np.zeros(0, np.intp), *(held[fold] for fold in kept)])
        is_rest = np.ones(len(rows), bool)
        is_rest[first] = False
        order = np.concatenate([first, np.flatnonzero(is_rest)])
        places = np.empty(len(rows), np.intp)
        places[order] = np.arange(len(order))
        ends = np.cumsum([len(held[fold]) for fold in kept], dtype=int)
        folds = tuple(
            Fold(places[trains[fold]], np.arange(end - len(held[fold]), end))
            for fold, end in zip(kept, ends, strict=True)
        )
        # Held-out rows may teach encodings only if each is learned from by the other folds.
        is_crossed = len(kept) > 1 and all(trains[kept[0]][held[fold]].any() for fold in kept[1:])
        parts = np.where(parts < 0, -1 if self.kind == "time" else 0, parts % N_FOLDS).astype(
            np.int8
        )
        if not is_crossed:
            parts[first] = -1
        checkpoint()
        return Split(
            kind=self.kind,
            reason=reason,
            rows=rows.take(order),
            labels=labels.take(order),
            weights=None if weights is None else unit_weights(weights.take(order)),
            prior=prior,
            held_out=self._held_out(labels, weights, blocks, prior, first),
            first_folds=folds,
            encoding_folds=parts.take(order),
            refit=None if is_crossed or self.kind in ("random", "groups") else places,
            is_merged=n_copies > 0,
        )

    def is_oversampled(self, values: Any = None) -> bool:
        """Tell whether `split` would merge copies. `values` may give the table as numbers."""
        copies = self.copies
        if copies and values is not None:
            copies = replace(copies, inputs=Inputs(values, None))
        return bool(copies and copies.finds_any(self.target.weights))

    def widened(self, split: Split, most: int, seed: int) -> Split:
        """Add rows to learn from, up to about `most`, and keep the held-out ones."""
        rows, _ = self._sample(most, np.random.default_rng(seed))
        rows = np.concatenate([split.rows, rows[~np.isin(rows, split.rows)]])
        weights = self._weights(rows)
        if split.is_merged and self.copies:
            rows, weights = self.copies.merge_into(rows, weights, len(split.rows))
        keys, added = self._keys(rows), np.arange(len(split.rows), len(rows))
        folds = tuple(
            Fold(np.append(train, added[self._may_learn(fold, keys, held)[added]]), held)
            for fold, (train, held) in enumerate(split.first_folds)
        )
        return replace(
            split,
            rows=rows,
            labels=self.target.labels.take(rows),
            weights=unit_weights(weights),
            first_folds=folds,
            encoding_folds=np.pad(split.encoding_folds, (0, len(added)), constant_values=-1),
            refit=None if split.refit is None else np.append(split.refit, added),
        )

    def _weights(self, rows: Rows) -> NDArray[Any] | None:
        if self.target.weights is None:
            return None
        return capped_weights(self.target.weights.take(rows), self.target.labels.take(rows))

    def _sample(self, most: int, rng: np.random.Generator) -> tuple[Rows, Rows]:
        weights = self.target.weights
        among = None if weights is None or weights.all() else np.flatnonzero(weights)
        return sample_rare_first(self.target.labels, among, most, rng)

    def _held_out(
        self,
        labels: NDArray[Any],
        weights: NDArray[Any] | None,
        blocks: NDArray[Any] | None,
        prior: NDArray[Any],
        held: NDArray[np.intp],
    ) -> HeldOut:
        """Weigh the held-out rows to undo the sampling, and any chance in the classes' shares.

        The shares in the latest rows are partly chance too, unless they are far from the whole's.
        """
        weights = np.ones(len(labels)) if weights is None else weights
        overall, own = (
            np.bincount(labels[at], weights[at], len(prior)) for at in (slice(None), held)
        )
        is_held = own > 0
        chance = (overall[is_held] / overall.sum()) / (own[is_held] / own.sum())
        leeway = {"given": 1, "time": _MOST_REWEIGHTING}.get(self.kind, np.inf)
        factors = np.zeros(len(prior))
        factors[is_held] = prior[is_held] / overall[is_held] * chance.clip(1 / leeway, leeway)
        weights = weights[held] * factors[labels[held]]
        blocks = None if blocks is None else np.unique(blocks[held], return_inverse=True)[1]
        share = min(1.0, len(held) / len(labels))
        is_in_time = self.kind == "time"
        return HeldOut(labels[held], weights / weights.sum(), blocks, is_in_time, share, self.shift)

    def _keys(self, rows: Rows) -> NDArray[Any]:
        """Return what decides the rows' sides."""
        return rows

    def _assign(
        self, labels: NDArray[Any], keys: NDArray[Any], n_held: int, rng: np.random.Generator
    ) -> Assignment:
        """Hold out about `n_held` rows. If that is all of them, make folds."""
        return _dealt(labels, None, n_held, rng)

    def _may_learn(
        self, fold: int, keys: NDArray[Any], held: NDArray[np.intp]
    ) -> NDArray[np.bool_]:
        """Tell which rows a fold may learn from."""
        is_free = np.ones(len(keys), bool)
        is_free[held] = False
        return is_free


def _dealt(
    labels: NDArray[Any], groups: NDArray[Any] | None, n_held: int, rng: np.random.Generator
) -> Assignment:
    parts = deal_parts(labels, groups, max(N_FOLDS, round(len(labels) / n_held)), rng)
    n_folds = N_FOLDS if n_held >= len(labels) else 1
    return Assignment([np.flatnonzero(parts == part) for part in range(n_folds)], parts, groups)


@dataclass(frozen=True, eq=False, kw_only=True)
class GroupSplitter(Splitter):
    """Holds out whole groups. If there are few, each is held out in turn."""

    kind: ClassVar[str] = "groups"

    #: Returns the groups of some rows, numbered from 0.
    groups: Callable[[Rows], NDArray[Any]]

    def _keys(self, rows: Rows) -> NDArray[Any]:
        return self.groups(rows)

    def _assign(
        self, labels: NDArray[Any], keys: NDArray[Any], n_held: int, rng: np.random.Generator
    ) -> Assignment:
        n_groups = int(keys.max()) + 1
        if n_held >= len(labels) or n_groups >= _FEW_GROUPS:
            enough = len(labels) * min(1 / N_FOLDS, _FEW_GROUPS / n_groups)
            held, parts, _ = _dealt(labels, keys, max(n_held, math.ceil(enough)), rng)
        else:
            held, parts, _ = _dealt(labels, keys, len(labels), rng)
        return Assignment(_thinned(held, n_held), parts, keys)

    def _may_learn(
        self, fold: int, keys: NDArray[Any], held: NDArray[np.intp]
    ) -> NDArray[np.bool_]:
        return np.bincount(keys[held], minlength=keys.max() + 1).take(keys) == 0


def _thinned(held: list[NDArray[np.intp]], n_held: int) -> list[NDArray[np.intp]]:
    share = n_held / max(1, sum(map(len, held)))
    return [own[: math.ceil(share * len(own))] for own in held]


@dataclass(frozen=True, eq=False, kw_only=True)
class TimeSplitter(Splitter):
    """Holds out the latest rows, in forward steps if they are few. Equal times stay together."""

    kind: ClassVar[str] = "time"

    #: Returns a number for each of some rows, which rises with time.
    times: Callable[[Rows], NDArray[Any]]

    def _keys(self, rows: Rows) -> NDArray[Any]:
        return self.times(rows)

    def _assign(
        self, labels: NDArray[Any], keys: NDArray[Any], n_held: int, rng: np.random.Generator
    ) -> Assignment:
        some = np.sort(keys[:4096])
        later = some[min(np.searchsorted(some, some[0], "right"), len(some) - 1) :]

        def stretches(start: float, stop: float, count: int) -> NDArray[np.intp]:
            """Number equal stretches between two shares of the rows; earlier rows get -1."""
            cuts = some[(np.linspace(start, stop, count, endpoint=False) * len(some)).astype(int)]
            return np.searchsorted(np.maximum(cuts, later[0]) if start else cuts, keys, "right") - 1

        n_steps = _FORWARD_STEPS if n_held >= len(labels) else 1
        steps = stretches(1 - LATEST, 1, n_steps)
        held = _thinned([np.flatnonzero(steps == step) for step in range(n_steps)], 2 * n_held)
        parts = np.where(steps < 0, stretches(0, 1 - LATEST, N_FOLDS).clip(0), -1)
        return Assignment(held, parts, stretches(1 - LATEST, 1, _BLOCKS_OF_TIME))

    def _may_learn(
        self, fold: int, keys: NDArray[Any], held: NDArray[np.intp]
    ) -> NDArray[np.bool_]:
        return keys < keys[held].min(initial=np.inf)


@dataclass(frozen=True, eq=False, kw_only=True)
class GivenSplitter(Splitter):
    """Holds out the rows that the user names, or a sample of them."""

    kind: ClassVar[str] = "given"

    pairs: list[tuple[Rows, Rows]]
    groups: Callable[[Rows], NDArray[Any]] | None

    def _assign(
        self, labels: NDArray[Any], keys: NDArray[Any], n_held: int, rng: np.random.Generator
    ) -> Assignment:
        held = [np.flatnonzero(np.isin(keys, test)) for _, test in self.pairs]
        groups = self.groups(keys) if self.groups else None
        parts = deal_parts(labels, groups, N_FOLDS, rng)
        for fold, own in enumerate(held if len(held) > 1 else ()):
            parts[own] = fold % N_FOLDS
        if groups is None and np.bincount(np.concatenate(held)).max(initial=0) > 1:
            groups = np.arange(len(keys))  # a row that is held out twice counts once
        return Assignment(held, parts, groups)

    def _may_learn(
        self, fold: int, keys: NDArray[Any], held: NDArray[np.intp]
    ) -> NDArray[np.bool_]:
        return np.isin(keys, self.pairs[fold][0])
