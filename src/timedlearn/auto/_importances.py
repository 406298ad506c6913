"""Permutation importances (Breiman 2001): the fall in score when one column is shuffled.

The rows are encoded once, and all features that come from a column are shuffled together. The cost
is one prediction of the rows for each column and repeat.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from timedlearn._checks import check_labels
from timedlearn.auto._assessment import Findings
from timedlearn.auto._blend import Blend
from timedlearn.auto._calibration import Truth
from timedlearn.auto._scoring import Scorer

_MOST_COLUMNS = 100
_MOST_ROWS, _LEAST_ROWS, _MOST_CELLS = 5000, 100, 2**20
_SHUFFLED_ROWS, _MOST_REPEATS = 4000, 5  # a column's repeats add up to about so many rows


def on_table(blend: Blend, scorer: Scorer, X: Any, y: Any, threads: int) -> dict[int, float]:
    """Return the fall for each column that is measured, on the user's rows."""
    classes, codes = check_labels(y, X.shape[0])
    place = {label: n for n, label in enumerate(scorer.classes.tolist())}
    if unknown := [label for label in classes.tolist() if label not in place]:
        raise ValueError(f"y has the label {unknown[0]!r}, which the model has not learned.")
    if blend.features is None or not blend.members:
        return {}
    most = min(_MOST_ROWS, max(_LEAST_ROWS, _MOST_CELLS // len(blend.features.sources)))
    rows = np.sort(
        np.random.default_rng(0).choice(len(codes), min(most, len(codes)), replace=False)
    )
    labels = np.array([place[label] for label in classes.tolist()])[codes[rows]]
    truth = Truth(labels, np.full(len(rows), 1 / len(rows)))

    def score(values: NDArray[Any]) -> float:
        proba = blend.proba_of_features(values, threads)
        return scorer.score(proba, blend.rule.decide(proba), truth, rows)

    return _falls(score, blend.features.transform(X, rows), labels, blend.features.sources)


def on_examples(blend: Blend, scorer: Scorer, findings: Findings, threads: int) -> dict[int, float]:
    """The same on held-out rows, each answered by the fold that did not learn from it."""
    if blend.features is None or not blend.members or findings.examples is None:
        return {}
    values, folds, places = findings.examples
    truth = findings.truth.subset(places)
    scorer = Scorer("f1_macro", scorer.classes) if scorer.reads_rows else scorer

    def score(values: NDArray[Any]) -> float:
        proba = np.empty((len(blend.prior), len(values)))
        for fold in np.unique(folds):
            proba[:, folds == fold] = blend.proba_of_features(values[folds == fold], threads, fold)
        return scorer.score(proba, blend.rule.decide(proba), truth)

    return _falls(score, values, truth.labels, blend.features.sources)


def named(falls: dict[int, float], kinds: dict[Any, str]) -> pd.Series:
    """Order the columns by their fall. One that the model cannot use has a fall of 0."""
    unmeasured = [0.0 if kind == "ignored" or not falls else np.nan for kind in kinds.values()]
    values = [falls.get(j, default) for j, default in enumerate(unmeasured)]
    series = pd.Series(values, pd.Index(list(kinds), tupleize_cols=False), name="importance")
    return series.sort_values(ascending=False, kind="stable")


def _falls(
    score: Callable[[NDArray[Any]], float],
    values: NDArray[Any],
    labels: NDArray[Any],
    sources: NDArray[Any],
) -> dict[int, float]:
    rng, shuffled, whole = np.random.default_rng(0), values.copy(), score(values)
    n_repeats = min(_MOST_REPEATS, -(-_SHUFFLED_ROWS // len(values)))
    orders = [rng.permutation(len(values)) for _ in range(n_repeats)]
    falls = {}
    for column in _likeliest_columns(values, labels, sources):
        own, scores = np.flatnonzero(sources == column), []
        for order in orders:
            shuffled[:, own] = values[:, own][order]
            scores.append(score(shuffled))
        shuffled[:, own] = values[:, own]
        falls[column] = float(np.mean(whole - np.array(scores)))
    return falls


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
