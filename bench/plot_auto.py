"""Sum up and draw the README's figure: python -m bench.plot_auto picture.png results.json ...

The results are those of bench/test_auto.py's `test_twelve_tables`.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bench.tables import TWELVE

#: Macro-F1 in the order of TWELVE, recorded in an earlier run; docs/auto.md gives the settings.
RECORDED = {
    ("FLAML", 10): "818 971 969 346 934 813 751 806 780 678 726 338",
    ("AutoGluon", 60): "850 971 977 712 944 808 792 809 759 703 715 220",
}


def main(picture, *results):
    runs = [run for file in results for run in json.loads(Path(file).read_text())["benchmarks"]]
    rows = pd.DataFrame([row for run in runs for row in run["extra_info"].get("Twelve tables", [])])
    f1 = rows.pivot_table("f1", "table", ["model", "limit"]).loc[list(TWELVE)]
    for rival, thousandths in RECORDED.items():
        f1[rival] = np.array(thousandths.split(), float) / 1000
    best_rival = f1[[("LightGBM", 10), *RECORDED]].max(axis=1).mean()

    by_run = rows.groupby(["model", "limit"])
    means = by_run[["f1", "f1 of likeliest", "accuracy", "auc"]].mean()
    means["log loss"] = by_run["log loss"].agg(lambda losses: np.exp(np.log(losses).mean()))
    longest = by_run[["fit, s", "predict, s", "one row, ms"]].max().add_prefix("longest ")
    print(means.join(longest).round(4).to_string(), f1.round(3).to_string(), sep="\n\n")
    print(f"\nThe best rival on each table: {best_rival:.4f}")
    lead, ours = f1["ours"] - f1["LightGBM"], rows[rows.model == "ours"]
    print(pd.DataFrame({"ahead of LightGBM": (lead > 0).sum(), "least lead": lead.min()}))
    n_honest = (abs(ours.f1 - ours.shown) <= ours.uncertainty).sum()
    print(f"Within the stated uncertainty: {n_honest} of {len(ours)}")
    draw(f1.mean(), best_rival).savefig(picture, dpi=130)


def draw(means, best_rival):
    figure = Figure(figsize=(7, 3.8), layout="constrained")
    axes = figure.subplots()

    def name(text, point, colour, offset, **style):
        axes.annotate(text, point, offset, textcoords="offset points", color=colour, **style)

    for model, text, colour, offset in (
        ("ours", "timedlearn", "#0b5fb0", (-40, 10)),
        ("LightGBM", "LightGBM with a timer", "#b3561b", (-25, -32)),
    ):
        axes.plot(means[model], "o-", color=colour)
        name(text, (1, means[model, 1]), colour, offset, weight="bold")
    for rival, limit in RECORDED:
        axes.plot(limit, means[rival, limit], "s", color="#444444")
        name(f"{rival} (recorded)", (limit, means[rival, limit]), "#444444", (0, -15), ha="center")
    axes.axhline(best_rival, color="grey", linestyle=":")
    name("the best rival on each table", (150, best_rival), "grey", (0, 4), ha="right")
    ticks = [*means["ours"].index, 60]
    axes.set(xscale="log", xlim=(0.08, 150), xlabel="Time limit, seconds, on two cores")
    axes.set(ylabel="Mean macro-F1 on 12 tables")
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    return figure


if __name__ == "__main__":
    main(*sys.argv[1:])
