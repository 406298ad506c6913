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
from timedlearn._task.stratified import Rows, rank_within_group, sample_rare_first
from timedlearn._task.target import Target, capped_weights, class_shares, unit_weights

#: The share of the rows that is held out in time order.
LATEST = 0.3

_HELD_PER_ROOT = 14  # of the rows: 1,400 of 10,000, and 14,000 of a million
_FEW_GROUPS = 40  # a fifth of fewer would say little about how groups differ
_FORWARD_STEPS = 3
_BLOCKS_OF_TIME = 10
_SORTED_ROWS = 4096  # from which the cuts in time are read
_MOST_REWEIGHTING = 2
_MERGED = " Rows are repeated as by oversampling, so copies stay on one side."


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
        rows, weights, prior, reason = self._sample(most, seed)
        labels, keys = self.target.labels.take(rows), self._keys(rows)
        checkpoint()
        n_held = len(rows) if use_folds else min(_HELD_PER_ROOT * math.sqrt(len(rows)), most_held)
        rng = np.random.default_rng(seed)
        held, parts, blocks = self._assign(labels, keys, math.ceil(n_held), rng)
        sides = [(self._may_learn(fold, keys, own), own) for fold, own in enumerate(held)]
        sides = [(is_train, own) for is_train, own in sides if len(own) and is_train.any()]
        checkpoint()

        first = np.concatenate([np.zeros(0, np.intp), *(own for _, own in sides)])
        order = np.concatenate([first, np.delete(np.arange(len(rows)), first)])
        places = np.empty(len(rows), np.intp)
        places[order] = np.arange(len(order))
        ends = np.cumsum([len(own) for _, own in sides], dtype=int)
        folds = tuple(
            Fold(places[is_train], np.arange(end - len(own), end))
            for (is_train, own), end in zip(sides, ends, strict=True)
        )
        # Unless the folds learn from each other, encodings may learn only what all folds may.
        is_crossed = len(sides) > 1 and all(sides[0][0][own].any() for _, own in sides[1:])
        parts = (parts % N_FOLDS).astype(np.int8)
        for is_train, _ in () if is_crossed else sides:
            parts[~is_train] = -1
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
        )

    def is_oversampled(self, values: Any = None) -> bool:
        """Tell whether `split` would merge copies. `values` may give the table as numbers."""
        copies = self.copies
        if copies and values is not None:
            copies = replace(copies, inputs=Inputs(values, None))
        return bool(copies and copies.finds_any(self.target.weights))

    def _sample(self, most: int, seed: int) -> tuple[Rows, NDArray[Any] | None, NDArray[Any], str]:
        """Return shuffled rows and their weights, the classes' true shares, and the `reason`."""
        _, labels, weights, _ = target = self.target
        among = None if weights is None or weights.all() else np.flatnonzero(weights)
        rows, fair = sample_rare_first(labels, among, most, np.random.default_rng(seed))
        prior = class_shares(labels.take(fair), self._weights(fair), target.n_classes)
        if self.copies is None:
            return rows, self._weights(rows), prior, self.reason
        sizes = class_shares(labels.take(fair), None, target.n_classes)
        sizes *= len(labels if among is None else among)
        kept, weights = self.copies.merge(rows, self._weights(rows), sizes, seed)
        is_merged = len(kept) < len(rows) and self.kind != "given"
        return kept, weights, prior, self.reason + _MERGED * is_merged

    def _weights(self, rows: Rows) -> NDArray[Any] | None:
        if self.target.weights is None:
            return None
        return capped_weights(self.target.weights.take(rows), self.target.labels.take(rows))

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
        overall = np.bincount(labels, weights, len(prior))
        own = np.bincount(labels[held], weights[held], len(prior))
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
        """A class that first comes late must be learned, so half its rows count as the earliest."""
        times, labels = self.times(rows), self.target.labels.take(rows)
        some = np.sort(times[:_SORTED_ROWS])
        is_early = times <= some[int((1 - LATEST) * (len(some) - 1))]
        late = np.flatnonzero(np.bincount(labels, is_early).take(labels) == 0)
        times[late[rank_within_group(labels[late]) % 2 == 0]] = -np.inf
        return times

    def _assign(
        self, labels: NDArray[Any], keys: NDArray[Any], n_held: int, rng: np.random.Generator
    ) -> Assignment:
        some = np.sort(keys[:_SORTED_ROWS])
        later = some[min(np.searchsorted(some, some[0], "right"), len(some) - 1) :]

        def stretches(start: float, stop: float, count: int) -> NDArray[np.intp]:
            """Number equal stretches between two shares of the rows; earlier rows get -1."""
            cuts = some[(np.linspace(start, stop, count, endpoint=False) * len(some)).astype(int)]
            return np.searchsorted(np.maximum(cuts, later[0]) if start else cuts, keys, "right") - 1

        n_steps = _FORWARD_STEPS if n_held >= len(labels) else 1
        steps = stretches(1 - LATEST, 1, n_steps)
        held = _thinned([np.flatnonzero(steps == step) for step in range(n_steps)], 2 * n_held)
        parts = stretches(0, 1 - LATEST, N_FOLDS)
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
