"""Differences, ratios and products of two numbers, chosen by what a first model leaves to gain.

Trees cut along single columns, so they follow a diagonal poorly. Every pair is scored on the
gradients of a small boosted model in one histogram pass (after Zhang et al. 2023), the best again
on more rows. Only the rows given are read, and the cost is bounded whatever the table's size.
"""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from timedlearn._checks import check_stored
from timedlearn._runtime import run
from timedlearn.auto._native import _pairs
from timedlearn.network import as_features
from timedlearn.trees import Boosting, TreeTable

OPERATIONS = ("difference", "ratio", "product")

_ALONE = len(OPERATIONS)  # the operation that gives its first column
_MOST_ROWS, _MOST_CELLS, _MOST_COLUMNS, _MOST_OUTPUTS = 16_000, 2**21, 64, 3
_VALUES_IN_A_PASS = 2**24
_CUTS = 50  # independent trials in a pair; then none passed on 60 tables of shuffled labels
_MOST_USES = 4  # of one column, since its pairs with like columns say the same


class Pairs:
    """Gives a new column for each row of `pairs`: a place in `OPERATIONS`, and two columns."""

    def __init__(self, pairs: NDArray[Any], n_features: int) -> None:
        self.pairs, self.n_features = np.array(pairs, np.int64, order="C"), n_features
        self.width, self.nbytes = len(pairs), self.pairs.nbytes

    @property
    def sources(self) -> list[tuple[int, ...]]:
        """The columns that each new one is made from."""
        return [tuple(pair) for pair in self.pairs[:, 1:].tolist()]

    @classmethod
    def fit(
        cls,
        values: NDArray[Any],
        n_categories: NDArray[Any],
        labels: NDArray[Any],
        n_classes: int,
        rows: NDArray[Any],
        weights: NDArray[Any] | None = None,
        most: int = 32,
        seed: int = 0,
        threads: int = 1,
    ) -> Self | None:
        """Choose from `rows`, which come in random order. None if no pair gains beyond chance."""
        rows = rows[: min(_MOST_ROWS, max(500, _MOST_CELLS // values.shape[1]))]
        sample, labels = values[rows], labels[rows]
        is_between = (sample > np.fmin.reduce(sample)) & (sample < np.fmax.reduce(sample))
        numbers = np.flatnonzero((n_categories == 0) & is_between.any(axis=0))
        if len(numbers) < 2:
            return None
        weights = None if weights is None else weights[rows] / weights[rows].mean()
        table = TreeTable(sample, labels, n_classes, weights=weights, n_categories=n_categories)
        moments, importances = _first_model(table, sample, labels, weights, seed, threads)
        numbers = numbers[np.argsort(-importances[numbers], kind="stable")[:_MOST_COLUMNS]]
        columns = np.array(sample[:, numbers].clip(-1e38, 1e38).T, np.float32, order="C")

        def gains(pairs: NDArray[Any]) -> NDArray[np.float32]:
            count = min(len(rows), _VALUES_IN_A_PASS // len(pairs))
            out, grain = np.empty(len(pairs), np.float32), 1 + 2**16 // count
            run(_pairs.find_gains, len(pairs), grain, threads, columns, moments, count, pairs, out)
            return out

        alone = gains(np.array([(_ALONE, j, j) for j in range(len(numbers))], np.int64))
        both = np.column_stack(np.triu_indices(len(numbers), 1)).astype(np.int64)
        pairs = np.vstack([np.insert(both, 0, step, axis=1) for step in range(len(OPERATIONS))])
        by_chance = 2 * math.log(_CUTS * len(pairs) * len(moments))  # the largest of so many
        if len(pairs) * len(rows) > _VALUES_IN_A_PASS:
            pairs = pairs[np.argsort(-gains(pairs))[: _VALUES_IN_A_PASS // 2 // len(rows)]]
        found = gains(pairs)
        excess = found - alone[pairs[:, 1:]].max(axis=1)
        if excess.max() < by_chance:
            return None
        chosen: list[tuple[int, ...]] = []
        uses = np.zeros(len(numbers), int)
        for pair in pairs[np.argsort(-excess)[: np.count_nonzero(excess > by_chance / 3)]]:
            if len(chosen) < most and uses[pair[1:]].max() < _MOST_USES:
                uses[pair[1:]] += 1
                chosen.append((pair[0], *numbers[pair[1:]]))
        return cls(np.array(chosen), values.shape[1])

    def transform(self, values: NDArray[Any], threads: int = 1) -> NDArray[np.float32]:
        """Return the new columns; a gap where one is not finite."""
        values = as_features(values, self.n_features)
        out = np.empty((len(values), self.width), np.float32)
        run(_pairs.combine, len(values), 2048, threads, values, self.pairs, out)
        return out

    def export(self) -> dict[str, Any]:
        return {"operations": self.pairs[:, 0].copy(), "columns": self.pairs[:, 1:].copy()}

    @classmethod
    def restore(cls, state: dict[str, Any], n_features: int) -> Self:
        """Check and rebuild what `export` gave."""
        steps = check_stored(state, "operations", "i", (None,), 0, len(OPERATIONS) - 1)
        columns = check_stored(state, "columns", "i", (len(steps), 2), 0, n_features - 1)
        return cls(np.column_stack([steps, columns]), n_features)


def _first_model(
    table: TreeTable,
    sample: NDArray[Any],
    labels: NDArray[Any],
    weights: NDArray[Any] | None,
    seed: int,
    threads: int,
) -> tuple[NDArray[np.float32], NDArray[Any]]:
    """Return the gradients and their variances for the worst classes, and the columns' worth.

    The model is too small to learn its rows by heart, which would leave no gradients.
    """
    places = np.arange(len(sample))
    boosting = Boosting(
        table.rows(places),
        table.rows(places[:0]),
        seed=seed,
        threads=threads,
        max_iter=30,
        learning_rate=0.25,
        max_leaves=8,
        early_stopping=False,
    )
    boosting.work(math.inf)
    model = boosting.model()
    proba = model.predict_proba(sample, threads)
    spreads = proba * (1 - proba)
    worst = np.argsort(-spreads.sum(axis=0))[: 1 if proba.shape[1] == 2 else _MOST_OUTPUTS]
    gradients = proba[:, worst].T - (labels == worst[:, None])
    # The model's own variance is too small at an outlier, and the observed one in a pure region.
    variances = (spreads[:, worst].T + gradients**2) / 2
    factors = 1 if weights is None else weights
    moments = np.stack([gradients * factors, variances * factors**2], axis=-1)
    return np.array(moments, np.float32, order="C"), model.importances(sample.shape[1])
