"""What the report draws: a model's errors and its columns' effects. They tell of no single row."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from timedlearn._table import Schema
from timedlearn._task import HeldOut
from timedlearn.auto._blend import Blend

_MOST_CLASSES, _MOST_BINS, _ROWS_IN_A_BIN = 26, 10, 20
_MOST_EFFECTS, _MOST_CURVES, _MOST_WORDS, _TYPICAL_ROWS = 6, 5, 12, 64


class Errors(NamedTuple):
    #: The commonest classes, and the share of each one's rows that got each answer.
    classes: NDArray[Any]
    confusion: NDArray[np.float64]
    #: For bins of like rows, the mean probability and how often it came true. It is the second
    #: class's of two, and else the likeliest's.
    reliability: NDArray[np.float64]


def summarise(proba: NDArray[Any], predicted: NDArray[Any], held: HeldOut) -> Errors:
    totals = np.bincount(held.labels, held.weights, len(proba))
    shown = np.sort(np.argsort(-totals, kind="stable")[:_MOST_CLASSES])
    given = [np.bincount(predicted, held.weights * (held.labels == c), len(proba)) for c in shown]
    confusion = np.array(given)[:, shown] / np.maximum(totals[shown, None], 1e-300)

    asked = np.ones(len(predicted), int) if len(proba) == 2 else proba.argmax(axis=0)
    stated, came_true = proba[asked, np.arange(len(asked))], asked == held.labels
    n_bins = max(1, min(_MOST_BINS, len(asked) // _ROWS_IN_A_BIN))
    points = [
        [
            np.average(values[rows], weights=held.weights[rows] + 1e-300)
            for values in (stated, came_true)
        ]
        for rows in np.array_split(np.argsort(stated), n_bins)
    ]
    return Errors(shown, confusion, np.array(points, np.float64))


class Effect(NamedTuple):
    """A column's partial dependence (Friedman 2001): classes x values of mean probabilities."""

    name: str
    values: NDArray[Any] | list[str]
    classes: NDArray[Any]
    proba: NDArray[np.float64]


def effects_of(blend: Blend, schema: Schema, columns: NDArray[Any]) -> list[Effect]:
    """Draw the first few of `columns` that can be drawn, over made-up typical rows."""
    found: list[Effect] = []
    mean = blend.proba(schema.typical(_TYPICAL_ROWS), 1).mean(axis=0)
    classes = np.array([1]) if len(mean) == 2 else np.sort(np.argsort(-mean)[:_MOST_CURVES])
    for j in columns.tolist():
        column: Any = schema[j]
        grid = schema.spread(j)
        values: Any = grid.astype("datetime64[s]") if column.kind == "date" else grid
        if column.kind == "category":  # one of many values is known by its hash alone
            grid = grid[: _MOST_WORDS if column.vocabulary.words else 0]
            values = [column.vocabulary.words[int(code)] for code in grid]
        if len(grid) > 1 and column.kind != "text" and len(found) < _MOST_EFFECTS:
            table, curves = schema.typical(_TYPICAL_ROWS), []
            for value in grid:
                table.values[:, j] = value
                curves.append(blend.proba(table, 1).mean(axis=0)[classes])
            found.append(Effect(str(schema.labels[j]), values, classes, np.transpose(curves)))
    return found
