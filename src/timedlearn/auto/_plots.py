"""The pictures of the report. Matplotlib is imported only when one is drawn."""

from typing import Any

import numpy as np
import pandas as pd

from timedlearn._output import label, without_tex
from timedlearn.auto._summaries import Effect, Errors

_MOST_BARS, _PANELS_IN_A_ROW = 20, 3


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


def confusion(errors: Errors, classes: list[str]) -> Any:
    shown, shares = errors.classes, errors.confusion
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


def calibration(errors: Errors, classes: list[str]) -> Any:
    axes = _axes(4.2, 4.2)
    axes.plot([0, 1], [0, 1], color="grey", linestyle="--")
    axes.plot(*errors.reliability.T, "o-")
    subject = label(classes[1]) if len(classes) == 2 else "the likeliest class"
    axes.set(xlabel=f"Probability of {subject}", ylabel="How often it was the class")
    return without_tex(axes.figure)


def importances(falls: pd.Series) -> Any:
    top = falls.dropna().iloc[:_MOST_BARS].iloc[::-1]
    axes = _axes(6.5, 1.0 + 0.25 * len(top))
    axes.barh(range(len(top)), top.to_numpy(), tick_label=[label(str(name)) for name in top.index])
    axes.set(xlabel="Fall in score")
    return without_tex(axes.figure)


def effects(found: list[Effect], classes: list[str]) -> Any:
    from matplotlib.figure import Figure

    n_rows, n_columns = -(-len(found) // _PANELS_IN_A_ROW), min(len(found), _PANELS_IN_A_ROW)
    figure = Figure((3.2 * n_columns + 0.4, 2.8 * n_rows + 0.4), layout="constrained")
    for n, effect in enumerate(found):
        axes, values = figure.add_subplot(n_rows, n_columns, n + 1), effect.values
        places = range(len(values)) if isinstance(values, list) else values
        for c, curve in zip(effect.classes, effect.proba, strict=True):
            axes.plot(places, curve, ".-" if places is values else "o", label=label(classes[c]))
        if isinstance(values, list):
            axes.set_xticks(places, [label(word) for word in values])
        if isinstance(values, list) or values.dtype.kind == "M":
            axes.tick_params("x", labelrotation=90, labelsize=8)
        axes.set(title=label(effect.name, 24), ylim=(0, 1))
        axes.spines[["top", "right"]].set_visible(False)
    names = [label(classes[c]) for c in found[0].classes]
    figure.legend(axes.lines, names, loc="outside upper center", ncols=len(names), frameon=False)
    figure.supylabel("Probability", size="medium")
    return without_tex(figure)


def _axes(width: float, height: float) -> Any:
    from matplotlib.figure import Figure

    axes = Figure((width, height), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return axes
