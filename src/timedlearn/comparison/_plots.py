"""The comparison's pictures. Each is a Matplotlib figure made without pyplot, so with no window."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from timedlearn._output import pages
from timedlearn.comparison import _statistics
from timedlearn.comparison._ranking import Ranking
from timedlearn.comparison._records import Record

try:
    from matplotlib import colormaps
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D
except ImportError as error:
    raise ImportError(
        "Plots and reports need Matplotlib: pip install 'timedlearn[plot]'"
    ) from error

_LINES = {"errors": "-", "random": "--", "all": "-"}
_MARKERS = "osD^vPX"
_PANELS_IN_A_ROW = 4
_MOST_CLASSES_NAMED = 10
_INCHES_A_LETTER = 0.08
_LETTERS_A_PANEL = 28


def critical_difference(ranking: Ranking) -> Figure:
    """Draw Demšar's diagram: the better half labelled on the left, the rest on the right."""
    ranks, k = ranking.ranks, len(ranking.labels)
    means, groups = ranks.mean(axis=0), _statistics.groups(ranks)
    gap = _statistics.critical_difference(ranks)
    half, first_label = math.ceil(k / 2), 1.0 + 0.4 * len(groups)
    depth = first_label + half - 0.4
    names = [pages.label(label) for label in ranking.labels]
    width = max(7.5, max(3.5, 0.3 * k) + 2 * _INCHES_A_LETTER * (max(map(len, names)) + 8))
    figure = Figure(figsize=(width, 1.1 + 0.27 * (depth + 1)), layout="constrained")
    axes = figure.subplots()
    span = max(k - 1, gap, 1)
    left, right = 1 - 0.05 * span, 1 + 1.05 * span
    axes.set(xlim=(left, right), ylim=(depth, -1.8))
    axes.set_axis_off()
    axes.plot([1, k], [0, 0], color="black", linewidth=1)
    for tick in range(1, k + 1):
        axes.plot([tick, tick], [0, -0.2], color="black", linewidth=1)
        axes.text(tick, -0.3, str(tick), ha="center", va="bottom")
    axes.plot([1, 1 + gap], [-1.4, -1.4], color="black", linewidth=1, marker="|")
    axes.text(1, -1.65, f"critical difference {gap:.4f}", va="bottom", fontsize="small")
    for place, column in enumerate(np.argsort(means, kind="stable")):
        better = place < half
        x, y = (left, first_label + place) if better else (right, first_label + k - 1 - place)
        axes.plot([means[column], means[column], x], [0, y, y], color="0.4", linewidth=1)
        text = f" {names[column]}, {means[column]:.2f} "
        axes.text(x, y, text, ha="right" if better else "left", va="center")
    for row, group in enumerate(groups):
        ends = [means[group[0]] - 0.01 * span, means[group[-1]] + 0.01 * span]
        axes.plot(ends, [0.5 + 0.4 * row] * 2, color="C0", linewidth=3.5, gid="alike")
    pvalue = _statistics.friedman(ranks).pvalue
    figure.suptitle(
        f"Mean rank at {ranking.limit:g} s, {ranking.counted()} (Friedman p = {pvalue:.2g})",
        fontsize="medium",
    )
    return pages.without_tex(figure)


def scores(contestants: Mapping[str, tuple[str, str]], summary: Any, scoring: str) -> Figure:
    """Draw a colour for each estimator and a kind of line for each selection."""
    figure = Figure(figsize=(7.5, 4), layout="constrained")
    axes = figure.subplots()
    names = list(dict.fromkeys(name for name, _ in contestants.values()))
    handles = []
    for name, selection in contestants.values():
        rows = summary[(summary.estimator == name) & (summary.selection == selection)]
        number = names.index(name)
        handle = axes.errorbar(
            rows.time_limit,
            rows.score_mean,
            rows.score_std.fillna(0),
            color=f"C{number}",
            marker=_MARKERS[number % len(_MARKERS)],
            markerfacecolor=f"C{number}" if selection in ("errors", "all") else "white",
            linestyle=_LINES.get(selection, ":"),
            capsize=3,
        )
        handles.append(handle.lines[0])
    labels, baseline = list(contestants), summary.baseline.mean()
    # Far below the contestants, its line would flatten theirs; the tables give it anyway.
    if baseline >= summary.score_mean.min() - np.ptp(axes.get_ylim()):
        handles.append(axes.axhline(baseline, color="0.5", linestyle="-.", linewidth=1))
        labels.append("majority class")
    limits = summary.time_limit.unique()
    axes.set(
        xscale="log", xlabel="time limit (s)", ylabel=f"{pages.label(scoring)}, mean ± deviation"
    )
    axes.set_xticks(limits, [f"{limit:g}" for limit in limits])
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    _legend(figure, handles, labels)
    return pages.without_tex(figure)


def correlation(tables: Mapping[str, Any], limit: float) -> Figure:
    """Draw each table without its diagonal, which is 1, all on one scale."""
    figure, panels = _panels(list(tables), f"Correlation between training sets at {limit:g} s")
    matrices = [
        np.ma.masked_array(t.to_numpy(), np.eye(len(t), dtype=bool)) for t in tables.values()
    ]
    # The paper found every coefficient below 0.2.
    top = max(np.abs(matrix.compressed()).max(initial=0.2) for matrix in matrices)
    colours = colormaps["RdBu_r"].with_extremes(bad="0.6")
    image = None
    for axes, matrix in zip(panels, matrices, strict=True):
        if len(matrix) < 2:
            _say(axes, "fewer than two models")
            continue
        image = axes.imshow(matrix, cmap=colours, vmin=-top, vmax=top, interpolation="none")
        axes.set_xlabel(f"{len(matrix)} repeats, at most {matrix.max():z.2f}")
    if image is not None:
        figure.colorbar(image, ax=panels, shrink=0.8)
    return pages.without_tex(figure)


def samples(records: Mapping[str, Record], classes: list[str], limit: float) -> Figure:
    """Draw chosen rows in their class's colour over the others in grey."""
    figure, panels = _panels(list(records), f"Rows chosen in {limit:g} s", shared=True)
    palette = colormaps["tab10" if len(classes) <= 10 else "tab20"]
    colours = palette(np.arange(len(classes)) % palette.N)
    if len(classes) > 7:
        colours[np.ptp(colours[:, :3], axis=1) == 0] = (0, 0, 0, 1)  # grey means not chosen
    dots = {"linewidths": 0, "rasterized": True}
    for axes, record in zip(panels, records.values(), strict=True):
        if not record.points:
            _say(axes, "failed" if record.status == "failed" else "nothing to draw")
            continue
        x, y, code = np.array(record.points).T
        chosen = code >= 0
        axes.scatter(x[~chosen], y[~chosen], s=7, color="0.82", **dots)
        axes.scatter(x[chosen], y[chosen], s=9, c=colours[code[chosen].astype(int)], **dots)
        axes.set_xlabel(f"{record.n_train:,} rows")
    if len(classes) <= _MOST_CLASSES_NAMED:
        keys = [Line2D([], [], marker="o", linestyle="", color=c) for c in [*colours, "0.82"]]
        _legend(figure, keys, [*classes, "not chosen"])
    return pages.without_tex(figure)


def _panels(labels: list[str], title: str, *, shared: bool = False) -> tuple[Figure, list[Any]]:
    count = len(labels)
    columns, rows = min(count, _PANELS_IN_A_ROW), math.ceil(count / _PANELS_IN_A_ROW)
    figure = Figure(figsize=(2.2 * columns + 1.6, 2.4 * rows + 0.4), layout="constrained")
    figure.suptitle(title, fontsize="medium")
    layout = figure.add_gridspec(rows, columns, hspace=0.1)
    grid = list(layout.subplots(squeeze=False, sharex=shared, sharey=shared).flat)
    for axes, label in zip(grid, labels, strict=False):
        axes.set(xticks=[], yticks=[])
        axes.set_title(pages.label(label, _LETTERS_A_PANEL), fontsize=9)
    for axes in grid[count:]:
        axes.remove()
    return figure, grid[:count]


def _say(axes: Any, text: str) -> None:
    axes.text(0.5, 0.5, text, ha="center", va="center", transform=axes.transAxes)


def _legend(figure: Figure, handles: list[Any], labels: list[str]) -> None:
    # The space keeps Matplotlib from hiding a name that starts with an underscore.
    texts = [f" {pages.label(label)}" for label in labels]
    figure.set_figwidth(
        figure.get_figwidth() + _INCHES_A_LETTER * max(0, max(map(len, texts)) - 12)
    )
    figure.legend(handles, texts, loc="outside right center", frameon=False)
