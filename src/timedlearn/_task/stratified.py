"""Samples and folds that hold the classes in proportion.

`Shuffle` and `hold_out` cost only the rows that are read, so a short fit on a long table does not
pay for shuffling it. Invariant: the only row of a class is never held out.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._checks import check_labels, check_number, check_seed
from timedlearn._runtime import checkpoint

Rows = NDArray[np.int64]

_LEAST_OF_A_HELD_CLASS = 5  # rows; a rarer class needs all of them to learn from
_COUNTED_ROWS = 2**14
_LOOKED_AT = 8  # rows for each one wanted, among which rare classes are sought


def rank_within_group(codes: NDArray[Any]) -> NDArray[np.intp]:
    """Count, for each row, the earlier rows with its code. Codes are whole numbers from 0."""
    counts = np.bincount(codes)
    narrow = codes.astype(np.min_scalar_type(len(counts)))  # narrow keys sort by radix
    starts = np.cumsum(counts) - counts
    rank = np.empty(len(codes), np.intp)
    rank[np.argsort(narrow, kind="stable")] = np.arange(len(codes)) - np.repeat(starts, counts)
    return rank


def stratified_order(labels: NDArray[Any]) -> NDArray[np.intp]:
    """Order the rows so that one of each class leads, and every leading part is in proportion."""
    return np.argsort(rank_within_group(labels) / np.bincount(labels)[labels], kind="stable")


def deal(labels: NDArray[Any], n_folds: Any) -> NDArray[Any]:
    """Deal the rows to the folds in turn, class by class. The only row of a class gets -1.

    `n_folds` is one number, or one for each class.
    """
    counts = np.bincount(labels)
    dealt = np.where(counts > 1, counts, 0)
    turns = rank_within_group(labels) + (np.cumsum(dealt) - dealt).take(labels)
    turns %= n_folds.take(labels) if np.ndim(n_folds) else n_folds
    folds = turns.astype(np.min_scalar_type(-int(np.max(n_folds))))
    if (counts == 1).any():
        folds[counts.take(labels) == 1] = -1
    return folds


def split_rows(y: Any, share: float, random_state: Any = None) -> tuple[Rows, Rows]:
    """Hold out random rows of each class. Unlike `train_test_split`, it takes a class of one row.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        The labels.
    share : float
        Each class gives up this share of its rows, rounded down, and keeps at least one.
    random_state : int, RandomState, Generator or None, default=None

    Returns
    -------
    learn, held : ndarray of int
        Row numbers, rising.
    """
    check_number("share", share, most=1)
    order = np.random.default_rng(check_seed("random_state", random_state)).permutation(len(y))
    labels = check_labels(y, len(y))[1][order]
    sizes = np.bincount(labels)
    is_held = rank_within_group(labels) < np.minimum(np.floor(sizes * share), sizes - 1)[labels]
    return np.sort(order[~is_held]), np.sort(order[is_held])


@dataclass(frozen=True)
class Shuffle:
    """Row numbers, read by slices: those in `front`, and then the shuffle after `skipped`.

    Place i holds row (start + i * step) mod n, with a step near n over the golden ratio. Any run of
    places is then spread evenly over the table, so it is a fair sample even of a sorted file.
    """

    n_rows: int
    start: int
    step: int
    among: Rows | None = None  # the rows that are shuffled, if not all
    skipped: int = 0
    front: Rows = field(default_factory=lambda: np.zeros(0, np.int64))

    def __len__(self) -> int:
        return len(self.front) + self.n_rows - self.skipped

    def __getitem__(self, places: slice) -> Rows:
        first, stop, _ = places.indices(len(self))
        shift = self.skipped - len(self.front)
        rows = np.arange(max(first, len(self.front)) + shift, stop + shift, dtype=np.int64)
        rows = rows * self.step + self.start
        rows -= rows // self.n_rows * self.n_rows  # much faster than %
        if self.among is not None:
            rows = self.among[rows]
        return np.concatenate([self.front[first:stop], rows]) if first < len(self.front) else rows

    def after(self, count: int, front: Rows | None = None) -> "Shuffle":
        """Leave out the next `count` rows of the shuffle, and begin with `front` if it is given."""
        front = self.front if front is None else front
        return replace(self, skipped=self.skipped + count, front=front)


def shuffled(n_rows: int, seed: int, weights: NDArray[Any] | None = None) -> Shuffle:
    """Shuffle ``range(n_rows)``, without the rows of weight 0."""
    among = None if weights is None or weights.all() else np.flatnonzero(weights)
    size = n_rows if among is None else len(among)
    step = max(1, round(size * 0.6180339887))
    while math.gcd(step, size) != 1:
        step += 1
    return Shuffle(size, (seed * 0x9E3779B97F4A7C15 >> 24) % size, step, among)


def hold_out(labels: NDArray[Any], order: Shuffle, size: int) -> tuple[Rows, Shuffle]:
    """Return up to `size` rows to judge by, and the rest, which keeps all of the rare classes."""
    held = order[:size]
    own = labels[held]
    counts = np.bincount(labels[order[:_COUNTED_ROWS]], minlength=own.max(initial=0) + 1)
    is_rare = counts[own] < _LEAST_OF_A_HELD_CLASS
    return held[~is_rare], order.after(size, held[is_rare])


def sample_rare_first(
    labels: NDArray[Any], among: Rows | None, most: int, rng: np.random.Generator
) -> tuple[Rows, Rows]:
    """Draw about `most` rows in random order, the common classes most thinly.

    Also return the rows that they were drawn from, which hold the classes in true proportion.
    """
    n_rows = len(labels if among is None else among)
    stride = max(1, n_rows // (_LOOKED_AT * most))
    places = np.arange(0, n_rows - stride + 1, stride)
    if stride > 1:
        places += rng.integers(stride, size=len(places))
    rows = fair = places if among is None else among.take(places)
    checkpoint()
    if len(rows) > most:
        labels = labels.take(rows)
        counts = np.bincount(labels)
        rates = (_cap(counts, most) / np.maximum(counts, 1)).astype(np.float32)
        rows = rows[rng.random(len(rows), np.float32) < rates.take(labels)]
    checkpoint()
    return rng.permutation(rows), fair


def _cap(counts: NDArray[Any], most: int) -> float:
    """Return the rows to take of each class, or all of a smaller one, to have `most` in all."""
    rising = np.sort(counts)
    before = np.cumsum(rising) - rising
    return float(((most - before) / np.arange(len(counts), 0, -1)).max())
