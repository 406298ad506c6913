"""The pictures of the report. Matplotlib is imported only when one is drawn."""

from typing import Any

import numpy as np
import pandas as pd

from timedlearn._output import label, without_tex
from timedlearn.auto._assessment import Findings

_MOST_CLASSES, _MOST_BARS, _MOST_BINS = 26, 20, 10


def progress(history: list[dict[str, Any]], baseline: float, measure: str) -> Any:
    axes = _axes(6.5, 3.2)
    times = np.array([step["elapsed"] for step in history])
    # Each warm start counts its time from zero.
    times += np.cumsum(np.append(0, np.where(np.diff(times) < 0, times[:-1], 0)))
    axes.step(times, [step["score"] for step in history], "o-", where="post", label="this model")
    axes.axhline(baseline, color="grey", linestyle="--", label="baseline")
    axes.set(xlabel="Seconds", ylabel=label(measure), xlim=(0, None))
    axes.legend(loc="center right", frameon=False)
    return without_tex(axes.figure)


def confusion(findings: Findings, classes: list[str]) -> Any:
    """Of many classes, show the commonest."""
    truth = findings.truth
    totals = np.bincount(truth.labels, truth.weights, len(classes))
    shown = np.sort(np.argsort(-totals, kind="stable")[:_MOST_CLASSES])
    shares = np.array(
        [
            np.bincount(findings.predicted, truth.weights * (truth.labels == c), len(classes))
            for c in shown
        ]
    )[:, shown] / np.maximum(totals[shown, None], 1e-300)
    names = [label(classes[c]) for c in shown]
    side = 2.6 + 0.28 * len(shown) + 0.07 * max(map(len, names))
    axes = _axes(side, side)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), share in np.ndenumerate(shares):
        if share >= 0.005:
            colour, size = "white" if share > 0.6 else "black", 10 if len(shown) < 8 else 7
            axes.text(
                column, row, f"{share:.0%}", ha="center", va="center", color=colour, size=size
            )
    axes.set_xticks(range(len(shown)), names, rotation=90 * (max(map(len, names)) > 4))
    axes.set_yticks(range(len(shown)), names)
    axes.set(xlabel="Predicted", ylabel="True class")
    if len(shown) < len(classes):
        axes.set_title(f"The {len(shown)} commonest of {len(classes):,} classes")
    return without_tex(axes.figure)


def calibration(findings: Findings, classes: list[str]) -> Any:
    """For two classes take the second's probability, and for more the likeliest's."""
    truth, proba = findings.truth, findings.proba
    asked = np.ones(len(truth.labels), int) if len(classes) == 2 else proba.argmax(axis=0)
    promised, came_true = proba[asked, np.arange(len(asked))], asked == truth.labels
    n_bins = max(1, min(_MOST_BINS, len(asked) // 20))
    points = [
        [np.average(values[rows], weights=truth.weights[rows]) for values in (promised, came_true)]
        for rows in np.array_split(np.argsort(promised), n_bins)
    ]
    axes = _axes(4.2, 4.2)
    axes.plot([0, 1], [0, 1], color="grey", linestyle="--")
    axes.plot(*np.transpose(points), "o-")
    subject = label(classes[1]) if len(classes) == 2 else "the likeliest class"
    axes.set(xlabel=f"Probability of {subject}", ylabel="How often it was the class")
    return without_tex(axes.figure)


def importances(falls: pd.Series) -> Any:
    top = falls.dropna().iloc[:_MOST_BARS].iloc[::-1]
    axes = _axes(6.5, 1.0 + 0.25 * len(top))
    axes.barh(range(len(top)), top.to_numpy(), tick_label=[label(str(name)) for name in top.index])
    axes.set(xlabel="Fall in score")
    return without_tex(axes.figure)


def _axes(width: float, height: float) -> Any:
    from matplotlib.figure import Figure

    axes = Figure((width, height), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return axes
