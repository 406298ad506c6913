"""The pruning's two pictures. Without an Axes they are made without pyplot, so with no window."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._output import label, without_tex

try:
    from matplotlib.axes import Axes
    from matplotlib.colors import ListedColormap
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter
except ImportError as error:
    raise ImportError("Plots need Matplotlib: pip install 'timedlearn[plot]'") from error

_MOST_CLASSES_NAMED = 40
_INCHES_A_LETTER = 0.08


def convergence(history: list[dict[str, Any]], axes: Axes | None) -> Any:
    """Draw the fitness on the left scale and the shares kept on the right."""
    axes = axes or Figure(figsize=(6.5, 3.6), layout="constrained").subplots()
    columns = {name: np.array([row[name] for row in history]) for name in history[0]}
    evaluations, shares = columns["evaluations"], axes.twinx()
    lines = axes.step(evaluations, columns["fitness"], where="post", color="black", label="fitness")
    for name, legend in (("n_pairs", "classifiers kept"), ("n_references", "matrices kept")):
        lines += shares.step(
            evaluations, columns[name] / columns[name][0], where="post", label=legend
        )
    axes.set(xlabel="evaluations", ylabel="best fitness")
    axes.set_xscale("symlog", linthresh=10)
    axes.set_xlim(left=0)
    shares.set(ylabel="share kept", ylim=(0, 1.03))
    shares.yaxis.set_major_formatter(PercentFormatter(1))
    shares.legend(
        handles=lines, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False
    )
    without_tex(shares)
    without_tex(axes)
    return axes.figure


def pairs(classes: NDArray[Any], kept: NDArray[np.intp], axes: Axes | None) -> Any:
    """Draw a cell for each pair: dark if kept, pale if dropped."""
    m = len(classes)
    named, names = m <= _MOST_CLASSES_NAMED, [label(str(name)) for name in classes]
    margin = _INCHES_A_LETTER * max(0, max(map(len, names)) - 4) * named
    side = float(np.clip(1.5 + 0.2 * m, 3.6, 9)) + margin
    axes = axes or Figure(figsize=(side, side), layout="constrained").subplots()
    cells = np.zeros((m, m))
    cells[tuple(kept.T)] = 1
    edges = np.arange(m + 1) - 0.5
    axes.pcolormesh(
        edges,
        edges,
        np.ma.array(cells, mask=np.tri(m, dtype=bool)),
        cmap=ListedColormap(["0.9", "C0"]),
        clim=(0, 1),
        edgecolors="white" if named else "none",
        linewidth=0.5,
    )
    axes.xaxis.tick_top()
    if named:
        axes.set_xticks(range(1, m), names[1:], rotation=90 * (max(map(len, names)) > 2))
        axes.set_yticks(range(m - 1), names[:-1])
    axes.set(xlim=(0.5, max(m, 2) - 0.5), ylim=(max(m, 2) - 1.5, -0.5), aspect="equal")
    axes.set_title(f"{len(kept)} of {m * (m - 1) // 2} pairs kept (dark)")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    without_tex(axes)
    return axes.figure
