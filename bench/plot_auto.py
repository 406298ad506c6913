"""Draw error against training time: python -m bench.plot_auto picture.png RESULTS.csv

The results are those of `bench.arena`. A limit is drawn only if all the tables have it.
"""

import sys

import pandas as pd
from matplotlib.figure import Figure

from bench.arena import geometric_mean, published, ratios

#: Published methods that are named, and where each one's name goes.
NAMED = {
    "GBM (default)": ("LightGBM", (6, 0)),
    "XGB (default)": ("XGBoost", (6, 0)),
    "CAT (default)": ("CatBoost", (6, 4)),
    "CAT (tuned + ensemble)": ("CatBoost, tuned", (-6, -4)),
    "REALMLP_GPU (tuned + ensemble)": ("RealMLP, tuned (GPU)", (-6, 6)),
    "AutoGluon 1.4 (best, 4h)": ("AutoGluon 1.4, best", (6, -3)),
    "AutoGluon 1.5 (extreme, 4h)": ("AutoGluon 1.5, extreme (GPU)", (-6, 0)),
    "TABICLV2 (default)": ("TabICLv2 (GPU)", (-6, 0)),
}
TICKS = {
    "0.1 s": 0.1,
    "1 s": 1,
    "10 s": 10,
    "1 min": 60,
    "10 min": 600,
    "1 h": 3600,
    "10 h": 36_000,
}
OURS, THEIRS = "#0b5fb0", "#444444"


def draw(results):
    errors = ratios(results).dropna(axis=1).apply(geometric_mean)
    is_arena = results.table.str.startswith("arena/")
    seconds = results[is_arena].groupby("limit").seconds.median()[errors.index]
    methods = published().groupby("method")
    others = methods.agg(ratio=("ratio", geometric_mean), seconds=("train_seconds", "median"))
    others = others[methods.size() == methods.size().max()]

    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    axes.plot(others.seconds, others.ratio, ".", color="#bbbbbb", label="TabArena's other methods")
    for method, (name, offset) in NAMED.items():
        point = others.seconds[method], others.ratio[method]
        axes.plot(*point, "s", color=THEIRS, markersize=5)
        style = {"ha": "left" if offset[0] > 0 else "right", "va": "center", "size": 9}
        axes.annotate(name, point, offset, textcoords="offset points", color=THEIRS, **style)
    axes.plot(seconds, errors, "o-", color=OURS, label="timedlearn, on two cores")
    axes.set(xscale="log", xlim=(0.05, 1e5), ylim=(0.93, 1.1))
    axes.set_xticks(list(TICKS.values()), list(TICKS))
    axes.set(xlabel="Median training time", ylabel="Error over default CatBoost's, 15 tables")
    axes.minorticks_off()
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    return figure


if __name__ == "__main__":
    draw(pd.read_csv(sys.argv[2])).savefig(sys.argv[1], dpi=130)
