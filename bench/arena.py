"""AutoClassifier on TabArena's tables, or on the twelve: python -m bench.arena RESULTS.csv

    --limits 0.1 1 10   --seeds 0 1 2   --tables arena | twelve | keel | NAME ...

Each fit adds a row to RESULTS.csv, and one that is already there is not run again, so runs add up.
It then sums up the whole file. `bench.plot_auto` draws it.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score, log_loss, roc_auc_score

from bench.tables import TWELVE, load, load_marked
from tests.support import shared_folder
from timedlearn import AutoClassifier

REFERENCE = "CAT (default)"
POLISH = "more/polish_companies_bankruptcy"


def published():
    """Return each method's error and training time by table. anneal's few errors swing any mean."""
    figures = pd.read_csv(shared_folder() / "data" / "arena" / "published.csv")
    figures = figures[figures.dataset != "anneal"].assign(
        table=lambda rows: "arena/" + rows.dataset
    )
    reference = figures[figures.method == REFERENCE].set_index("table").error
    return figures.assign(ratio=figures.error / figures.table.map(reference))


def names_of(group):
    if group == "keel":
        return sorted(path.stem for path in (shared_folder() / "data" / "keel").glob("*.npz"))
    return {"arena": [*published().table.unique()], "twelve": TWELVE}.get(group, [group])


def measure(name, limit, seed, keep_rows=False):
    """TabArena's error is 1 - AUC for two classes, and else the log loss."""
    is_marked = name.startswith("arena/") or name == POLISH
    X, y, X_test, y_test = (load_marked if is_marked else load)(name)
    scoring, more = (
        "neg_log_loss" if is_marked else "f1_macro",
        {"keep_rows": True} if keep_rows else {},
    )
    model = AutoClassifier(time_limit=limit, scoring=scoring, n_jobs=2, random_state=seed, **more)
    proba, is_known = model.fit(X, y).predict_proba(X_test), np.isin(y_test, model.classes_)
    loss = log_loss(y_test[is_known], proba[is_known], labels=model.classes_)
    return {
        "error": 1 - roc_auc_score(y_test, proba[:, 1]) if proba.shape[1] == 2 else loss,
        "log_loss": loss,
        "f1": f1_score(y_test, model.predict(X_test), average="macro"),
        "seconds": model.elapsed_,
    }


def geometric_mean(values):
    return float(np.exp(np.log(values).mean()))


def ratios(results):
    """Return our error over default CatBoost's, by table and limit, as the mean of the seeds."""
    reference = published().query("method == @REFERENCE").set_index("table").error
    errors = results[results.table.isin(reference.index)].pivot_table("error", "table", "limit")
    return errors.div(reference[errors.index], axis=0)


def summary(results):
    by_table, others = ratios(results), results[~results.table.str.startswith("arena/")]
    parts = []
    if len(by_table):
        by_table.loc["geometric mean"] = np.exp(np.log(by_table).mean(skipna=False))
        parts.append(f"Error over default CatBoost's\n{by_table.round(3).to_string()}")
    for measured in ("f1", "error") if len(others) else ():
        scores = others.pivot_table(measured, "table", ["keep_rows", "limit"], sort=False)
        scores.loc["mean"] = scores.mean(skipna=False)
        parts.append(f"{measured}\n{scores.round(4).to_string()}")
    is_late = results.seconds > results.limit + np.maximum(0.01, 0.02 * results.limit)
    return "\n\n".join([*parts, f"On time: {(~is_late).sum()} of {len(results)}"])


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--limits", type=float, nargs="*", default=[0.1, 1])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--tables", nargs="+", default=["arena"])
    parser.add_argument("--keep-rows", action="store_true")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    keys, path = ["table", "limit", "seed", "keep_rows"], args.results
    done = set(pd.read_csv(path)[keys].itertuples(index=False)) if path.exists() else set()
    measure("telco", 0.05, 0)  # a process's first fit is slower
    for name in (name for group in args.tables for name in names_of(group)):
        for run in ((name, t, seed, args.keep_rows) for t in args.limits for seed in args.seeds):
            if run not in done:
                row = pd.DataFrame([dict(zip(keys, run, strict=True)) | measure(*run)])
                row.to_csv(path, mode="a", header=not path.exists(), index=False)
    print(summary(pd.read_csv(path)))


if __name__ == "__main__":
    main()
