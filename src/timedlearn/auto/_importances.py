"""Permutation importances (Breiman 2001): how much worse the answers get when a column is shuffled.

The rows are encoded once, and all features that come from a column are shuffled together. The cost
is one prediction of the rows for each column and repeat.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from timedlearn._checks import check_labels
from timedlearn._runtime import map_on_threads
from timedlearn._table import Cells, Predictor
from timedlearn._task import HeldOut, Scorer
from timedlearn.auto._blend import Blend, Views
from timedlearn.auto._data import Data

_MOST_COLUMNS = 100
_MOST_ROWS, _LEAST_ROWS, _MOST_CELLS = 5000, 100, 2**20
_MOST_EXAMPLES, _EXAMPLE_CELLS = 2000, 2**15  # saving a model waits for their predictions
_SHUFFLED_ROWS, _MOST_REPEATS = 2000, 5  # a column's repeats add up to about so many rows


class Importances(NamedTuple):
    """For the `columns` that were measured: the fall in score, and the rise in log loss."""

    columns: NDArray[np.intp]
    falls: NDArray[np.float64]
    rises: NDArray[np.float64]

    @classmethod
    def none(cls) -> "Importances":
        return cls(np.zeros(0, np.intp), np.zeros(0), np.zeros(0))

    def named(self, kinds: dict[Any, str]) -> pd.Series:
        """Order the columns by their fall. One that the model cannot use has a fall of 0."""
        is_unused = np.array(list(kinds.values())) == "ignored"
        falls = np.where(is_unused | (not len(self.columns)), 0.0, np.nan)
        falls[self.columns] = self.falls
        series = pd.Series(falls, pd.Index(list(kinds), tupleize_cols=False), name="importance")
        return series.sort_values(ascending=False, kind="stable")

    def shares(self, n_columns: int) -> NDArray[np.float64]:
        rises = np.bincount(self.columns, np.maximum(self.rises, 0), n_columns).astype(np.float64)
        return rises / (rises.sum() or 1)


class Examples(NamedTuple):
    """Some held-out rows, encoded: their `places`, and the fold that did not learn from each."""

    encoded: Views
    places: NDArray[Any]
    folds: NDArray[Any]

    @classmethod
    def of(cls, data: Data, blend: Blend) -> "Examples":
        split = data.split
        most = max(
            _LEAST_ROWS, min(_MOST_EXAMPLES, _EXAMPLE_CELLS // min(data.width, _MOST_COLUMNS))
        )
        most = max(_LEAST_ROWS // 2, min(most, 4 * _EXAMPLE_CELLS // data.width))
        places = np.arange(0, split.n_held, -(-split.n_held // most))
        encoded = {"features": data.values[places]}
        if blend.crosses is not None:
            encoded["crosses"] = data.crosses[1][places]
        ends = np.cumsum([len(fold.held) for fold in split.folds()])
        return cls(encoded, places, np.searchsorted(ends, places, "right"))


def importances_of_table(
    predictor: Predictor, blend: Blend, scorer: Scorer, cells: Cells, y: Any, threads: int
) -> Importances:
    """Measure on the user's rows."""
    classes, codes = check_labels(y, cells.shape[0])
    place = {label: n for n, label in enumerate(predictor.classes.tolist())}
    if unknown := [label for label in classes.tolist() if label not in place]:
        raise ValueError(f"y has the label {unknown[0]!r}, which the model has not learned.")
    if not blend.members:
        return Importances.none()
    most = min(_MOST_ROWS, len(codes), max(_LEAST_ROWS, _MOST_CELLS // len(blend.sources)))
    rows = np.sort(np.random.default_rng(0).choice(len(codes), most, replace=False))
    labels = np.array([place[label] for label in classes.tolist()])[codes[rows]]
    held, encoded = (
        HeldOut(labels, np.full(most, 1 / most)),
        blend.encoded(predictor.schema.read(cells, rows)),
    )
    threads = 1 if blend.is_foreign else threads
    return _shuffling(blend.proba_of, blend, scorer, encoded, held, rows, threads)


def importances_of_examples(
    by_fold: Sequence[Blend], scorer: Scorer, examples: Examples, held: HeldOut
) -> Importances:
    """Measure on held-out rows, each answered by the fold that did not learn from it."""
    encoded, places, folds = examples

    def proba_of(views: Views) -> NDArray[Any]:
        proba = np.empty((len(by_fold[0].biases), len(places)))
        for fold in np.unique(folds):
            own = folds == fold
            proba[:, own] = by_fold[fold].proba_of({name: views[name][own] for name in views})
        return proba

    return _shuffling(proba_of, by_fold[0], scorer, encoded, held.subset(places), places, 1)


def _shuffling(
    proba_of: Callable[[Views], NDArray[Any]],
    blend: Blend,
    scorer: Scorer,
    encoded: Views,
    held: HeldOut,
    rows: NDArray[Any],
    threads: int,
) -> Importances:
    def measured(views: Views) -> NDArray[np.float64]:
        proba = proba_of(views)
        score = scorer.score(proba, blend.rule.decide(proba), held, rows)
        return np.array([-score, held.log_loss(proba)])

    rng, whole = np.random.default_rng(0), measured(encoded)
    n_repeats = min(_MOST_REPEATS, -(-_SHUFFLED_ROWS // len(rows)))
    columns = _likeliest_columns(encoded["features"], held.labels, blend.sources)
    orders = [
        rng.permutation(len(rows)) for _ in range(max(1, min(n_repeats, 100 // len(columns))))
    ]

    def shuffled(column: int) -> NDArray[np.float64]:
        own = {"features": np.flatnonzero(blend.sources == column)}
        if blend.crosses is not None:
            own["crosses"] = np.flatnonzero([column in each for each in blend.crosses.sources])
        views, changes = {name: values.copy() for name, values in encoded.items()}, []
        for order in orders:
            for name, features in own.items():
                views[name][:, features] = encoded[name][:, features][order]
            changes.append(measured(views) - whole)
        return np.mean(changes, axis=0)

    changes = np.reshape(map_on_threads(shuffled, columns, threads), (-1, 2))
    return Importances(np.array(columns, np.intp), *changes.T.copy())


def _likeliest_columns(
    values: NDArray[Any], labels: NDArray[Any], sources: NDArray[Any]
) -> list[int]:
    """Keep the columns whose ranks differ most between the classes (Kruskal and Wallis 1952)."""
    columns = sources
    if len(np.unique(sources)) > _MOST_COLUMNS:
        ranks = pd.DataFrame(values).rank(na_option="top")
        by_class = (ranks - ranks.mean()).groupby(labels)
        between = (by_class.sum() ** 2).div(by_class.size(), axis=0).sum()
        columns = sources[np.argsort(-(between / (ranks.var() + 1e-9)).to_numpy(), kind="stable")]
    return pd.unique(columns[columns >= 0])[:_MOST_COLUMNS].tolist()
