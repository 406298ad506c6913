"""Crossed categories: the target means and the count of each cell (Prokhorenkova et al. 2018).

A cross is one, two or three categories, and a cell is one combination of their values. A row that
is learned from gets its features from the other folds alone. A cell is kept as a number made from
codes, and only if it has two rows, since one row's cell would be that row's label. Each cross costs
one hash pass and a few sums over the rows.
"""

import itertools
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from timedlearn._checks import check_stored
from timedlearn._runtime import checkpoint, map_on_threads, run, solo
from timedlearn.auto._native import _crosses
from timedlearn.network import as_features

_SMOOTHING = 3  # rows of the overall mean that are added to each cell
_LEAST_ROWS = 2
# A gain must pass so many of its deviations under chance, and so many squared residuals for the
# long tail that few cells give. Shuffled labels then rarely pass.
_LEAST_DEVIATIONS, _LEAST_SQUARES = 3.5, 8
_MOST_LEVELS = 64  # a whole number of so few values may be a code too
_MOST_CODES = 2**20  # so that three make a key
_PAIRED, _TRIPLED = 12, 9  # the best columns, of which all pairs and all triples are tried
_MOST_TARGETS = 4  # classes whose means are kept, commonest first
_TRIAL_ROWS, _LEARNED_ROWS, _MOST_VALUES = 20_000, 200_000, 2**25


class Crosses:
    """Gives `width` new columns: for each cross, its cell's target means and count of rows."""

    def __init__(self, state: dict[str, NDArray[Any]], n_features: int) -> None:
        """Take arrays that `restore` describes."""
        self.state, self.n_features = state, n_features
        self.radices = _radices(state["members"], state["sizes"])
        self.width = len(self.radices) * state["sums"].shape[1]
        self.nbytes = sum(array.nbytes for array in state.values())

    @cached_property
    def features(self) -> NDArray[np.float32]:
        """The new columns of each cell, and last those of a cell that was not seen."""
        sums = np.pad(self.state["sums"], ((0, 1), (0, 0)))
        return _smoothed(sums, self.state["means"])

    @cached_property
    def _lookup(self) -> _crosses.Lookup:
        names = ("columns", "lows", "sizes", "starts", "keys")
        arrays = {name: self.state[name] for name in names}
        members = self.state["members"].clip(min=0)
        return _crosses.Lookup(
            **arrays, members=members, radices=self.radices, features=self.features
        )

    @property
    def sources(self) -> list[tuple[int, ...]]:
        """The columns that each new one is made from."""
        crosses = [self.state["columns"][row[row >= 0]].tolist() for row in self.state["members"]]
        return [tuple(cross) for cross in crosses for _ in range(self.state["sums"].shape[1])]

    @classmethod
    def fit(
        cls,
        values: NDArray[Any],
        n_categories: NDArray[Any],
        labels: NDArray[Any],
        n_classes: int,
        folds: NDArray[Any],
        weights: NDArray[Any] | None = None,
        most: int = 128,
        threads: int = 1,
    ) -> tuple[Self, NDArray[np.float32]] | None:
        """Return at most `most` new columns and their maker, or None if no cross says anything.

        The rows come in random order. Those whose fold is -1 are never learned from.
        """
        rows = np.flatnonzero(folds >= 0)[:_LEARNED_ROWS]
        columns, lows, sizes = _coded_columns(values[rows[:2000]], n_categories)
        if len(columns) < 2:
            return None
        codes, targets = (
            _codes(values, rows, columns, lows, sizes),
            _targets(labels[rows], n_classes),
        )
        count = min(most, _MOST_VALUES // len(values)) // (len(targets) + 1)
        members = _choose(codes[:, :_TRIAL_ROWS], sizes, targets[:, :_TRIAL_ROWS], threads)[:count]
        if not (members[:, 1] >= 0).any():
            return None

        terms = _terms(targets, None if weights is None else weights[rows])
        means, own_folds = terms[:-1].sum(axis=1) / len(rows), folds[rows].astype(np.intp)
        extra = np.empty((len(values), len(members) * len(terms)), np.float32)

        def learn(cross: int) -> tuple[NDArray[Any], NDArray[Any]]:
            cells, keys = _cells(codes, sizes, members[cross])
            is_kept, sums, out_of_fold = _tally(cells, len(keys), own_folds, terms)
            extra.reshape(len(values), len(members), -1)[rows, cross] = _smoothed(
                out_of_fold, means
            )
            order = np.argsort(keys[is_kept])  # the order of appearance would tell of the rows
            return keys[is_kept][order], sums[is_kept][order].astype(np.float32)

        keys, sums = zip(*map_on_threads(learn, range(len(members)), threads), strict=True)
        state = {"columns": columns, "lows": lows, "sizes": sizes, "members": members}
        state |= {"starts": np.cumsum([0, *map(len, keys)], dtype=np.int64), "means": means}
        state |= {"keys": np.concatenate(keys), "sums": np.concatenate(sums)}
        crosses, is_other = cls(state, values.shape[1]), np.ones(len(values), bool)
        is_other[rows] = False
        extra[is_other] = crosses.transform(values[is_other], threads)
        return crosses, extra

    def without(
        self,
        held: NDArray[Any],
        values: NDArray[Any],
        labels: NDArray[Any],
        n_classes: int,
        folds: NDArray[Any],
        weights: NDArray[Any] | None = None,
    ) -> NDArray[np.float32]:
        """Return the columns that `fit` gave for these arguments, had it not seen `held`'s labels.

        A model that is judged on those rows needs them. From a cell's mean in each of its training
        folds, it could else work out the mean in the fold that is held out.
        """
        state, rows = self.state, np.flatnonzero(folds >= 0)[:_LEARNED_ROWS]
        codes = _codes(values, rows, state["columns"], state["lows"], state["sizes"])
        terms = _terms(
            _targets(labels[rows], n_classes), None if weights is None else weights[rows]
        )
        is_seen = ~np.isin(rows, held)
        own_folds = np.where(is_seen, folds[rows], folds.max() + 1).astype(np.intp)
        terms, extra = np.vstack([terms * is_seen, is_seen]), self.transform(values)
        means = terms[:-2].sum(axis=1) / terms[-2].sum()
        for cross, members in enumerate(state["members"]):
            cells, keys = _cells(codes, state["sizes"], members)
            sums = _tally(cells, len(keys), own_folds, terms)[2]
            features = _smoothed(sums[:, :-1] * (sums[:, -1:] >= _LEAST_ROWS), means)
            features[:, -1] /= is_seen.mean()  # counts keep the scale that new rows will show
            extra.reshape(len(values), len(state["members"]), -1)[rows, cross] = features
        return extra

    def transform(self, values: NDArray[Any], threads: int = 1) -> NDArray[np.float32]:
        """Return the new columns of rows that were not learned from."""
        out = np.empty((len(values), self.width), np.float32)
        run(self._lookup.find, len(out), 512, threads, as_features(values, self.n_features), out)
        return out

    def export(self) -> dict[str, Any]:
        return dict(self.state)

    @classmethod
    def restore(cls, state: dict[str, Any], n_features: int) -> Self:
        """Check and rebuild what `export` gave.

        Each of `columns` holds `sizes` codes from `lows` on, and any other value is one more code.
        `members` are each cross's places among them, padded with -1. Its cells begin at `starts`,
        and have `keys` and `sums`: the weight of each target, whose `means` follow, and of all.
        """
        columns = check_stored(state, "columns", "i", (None,), 0, n_features - 1)
        members = check_stored(state, "members", "i", (None, 3), -1, len(columns) - 1)
        keys, means = (
            check_stored(state, "keys", "i", (None,)),
            check_stored(state, "means", "f", (None,), 0, 2),
        )
        starts = check_stored(state, "starts", "i", (len(members) + 1,), 0, len(keys))
        if not (len(keys) and len(members) and len(columns)) or (np.diff(starts) < 0).any():
            raise ValueError("The stored crosses do not fit together.")
        sizes = check_stored(state, "sizes", "i", columns.shape, 1, _MOST_CODES)
        wholes = dict(columns=columns, sizes=sizes, members=members, starts=starts, keys=keys)  # noqa: C408
        sums = check_stored(state, "sums", "f", (len(keys), len(means) + 1), 0, 1e30)
        checked = {name: np.array(array, np.int64, order="C") for name, array in wholes.items()}
        checked["lows"] = check_stored(state, "lows", "f", columns.shape).astype(np.float64)
        return cls(checked | {"means": means, "sums": sums}, n_features)

    def __reduce__(self) -> tuple[Any, ...]:
        return Crosses, (self.state, self.n_features)


def _coded_columns(sample: NDArray[Any], n_categories: NDArray[Any]) -> tuple[NDArray[Any], ...]:
    """Return the categories and the numbers of few whole values, with their lowest and count."""
    sample = sample.astype(np.float64)
    low, high = np.fmin.reduce(sample, initial=np.inf), np.fmax.reduce(sample, initial=-np.inf)
    is_whole = ~(sample > np.floor(sample)).any(axis=0) & (high < low + _MOST_LEVELS)
    is_category = (n_categories > 0) & (n_categories <= _MOST_CODES)
    columns = np.flatnonzero((low < high) & (is_category | is_whole)).astype(np.int64)
    is_category, low, high = is_category[columns], low[columns], high[columns]
    sizes = np.where(is_category, n_categories[columns], high - low + 1).astype(np.int64)
    return columns, np.where(is_category, 0.0, low), sizes


def _codes(
    values: NDArray[Any], rows: NDArray[Any], columns: Any, lows: Any, sizes: Any
) -> NDArray[np.int32]:
    codes = np.empty((len(columns), len(rows)), np.int32)
    for j, column in enumerate(columns):
        checkpoint()
        offsets = values[rows, column] - lows[j]
        codes[j] = np.where((offsets >= 0) & (offsets < sizes[j]), offsets, sizes[j])
    return codes


def _targets(labels: NDArray[Any], n_classes: int) -> NDArray[np.bool_]:
    commonest = np.argsort(-np.bincount(labels, minlength=n_classes), kind="stable")
    return labels == commonest[: 1 if n_classes == 2 else _MOST_TARGETS, None]


def _terms(targets: NDArray[Any], weights: NDArray[Any] | None) -> NDArray[Any]:
    """Return what is summed in a cell: the weight of each target, and of all."""
    weighed = np.ones(targets.shape[1]) if weights is None else weights / weights.mean()
    return np.vstack([targets * weighed, weighed])


def _radices(members: NDArray[Any], sizes: NDArray[Any]) -> NDArray[np.int64]:
    bases = sizes[members] + 1
    return np.where(members >= 0, np.cumprod(bases, axis=-1) // bases, 0)


def _cells(
    codes: NDArray[Any], sizes: NDArray[Any], cross: Any
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return each row's cell, and each cell's key."""
    members = np.array([member for member in cross if member >= 0])
    keys = (codes[members] * _radices(members, sizes)[:, None]).sum(axis=0)
    return _crosses.number_cells(solo(), keys)


def _choose(
    codes: NDArray[Any], sizes: NDArray[Any], targets: NDArray[Any], threads: int
) -> NDArray[np.int64]:
    """Return the crosses whose cells' rows agree more than by chance, best first."""
    residuals = targets - targets.mean(axis=1, keepdims=True)
    squares = (residuals**2).sum(axis=0)

    def judge(cross: tuple[int, ...]) -> tuple[float, int]:
        """Sum the products of two rows' residuals within cells: a gain out of fold, or 0."""
        cells, keys = _cells(codes, sizes, cross)
        counts, own = np.bincount(cells), np.bincount(cells, squares)
        products = sum(np.bincount(cells, residual) ** 2 for residual in residuals) - own
        gain = (products / (counts + _SMOOTHING)).sum()
        variance = 2 * ((own / (counts + _SMOOTHING)) ** 2 * (1 - 1 / counts)).sum()
        least = _LEAST_DEVIATIONS * np.sqrt(variance) + _LEAST_SQUARES * squares.mean()
        return gain * (gain > least), len(keys)

    def judged(crosses: list[tuple[int, ...]]) -> dict[tuple[int, ...], tuple[float, int]]:
        return dict(zip(crosses, map_on_threads(judge, crosses, threads), strict=True))

    found = judged([(j,) for j in range(len(codes))])
    best = [j for (j,) in sorted(found, key=found.__getitem__, reverse=True)]
    found |= judged([*itertools.combinations(best[:_PAIRED], 2)])
    found |= judged([*itertools.combinations(best[:_TRIPLED], 3)])

    def is_new(cross: tuple[int, ...]) -> bool:
        """Trees need no help with a small category, nor where one implies the other."""
        if len(cross) == 1:
            return found[cross][1] > _MOST_LEVELS // 4
        parts = itertools.combinations(cross, len(cross) - 1)
        return found[cross][1] > 1.05 * max(found[part][1] for part in parts)

    chosen = [cross for cross in found if found[cross][0] > 0 and is_new(cross)]
    chosen.sort(key=lambda cross: (len(cross) > 1, -found[cross][0]))
    return np.array([(*cross, -1, -1)[:3] for cross in chosen], np.int64).reshape(-1, 3)


def _tally(
    cells: NDArray[Any], n_cells: int, folds: NDArray[Any], terms: NDArray[Any]
) -> tuple[NDArray[Any], ...]:
    """Return the cells to keep, their sums of the terms, and each row's from the other folds."""
    n_folds = folds.max() + 1
    parts = cells * n_folds + folds
    counts = np.bincount(cells)
    has_others = counts[cells] - np.bincount(parts)[parts] >= _LEAST_ROWS
    sums, out_of_fold = np.empty((len(terms), n_cells)), np.empty(terms.shape)
    for place, term in enumerate(terms):
        checkpoint()
        sums[place] = np.bincount(cells, term)
        out_of_fold[place] = (sums[place][cells] - np.bincount(parts, term)[parts]) * has_others
    return counts >= _LEAST_ROWS, sums.T, out_of_fold.T


def _smoothed(sums: NDArray[Any], means: NDArray[Any]) -> NDArray[np.float32]:
    features = sums.astype(np.float32, order="C")
    features[:, :-1] = (sums[:, :-1] + _SMOOTHING * means) / (sums[:, -1:] + _SMOOTHING)
    return features
