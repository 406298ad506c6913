"""Does the stated score hold on the rows to come? `pytest bench/test_splits.py`"""

import functools
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, f1_score, log_loss

from bench import dependent_rows, tables
from bench.dependent_rows import IN_GROUPS, IN_TIME, INDEPENDENT, OVERSAMPLED, TUNED_ON
from timedlearn import AutoClassifier, BoostedTreesClassifier

LIMIT = 0.5
RUNS = range(3)
KINDS = {
    "time": (dependent_rows.in_time, IN_TIME),
    "groups": (dependent_rows.in_groups, IN_GROUPS),
    "oversampled": (dependent_rows.oversampled, OVERSAMPLED),
}


def fitted(X, y, groups=None, **settings):
    with warnings.catch_warnings(action="ignore"):
        return AutoClassifier(time_limit=LIMIT, **settings).fit(X, y, groups=groups)


def lightgbm_proba(case):
    """LightGBM's defaults, stopped on the latest fifth of the rows. Dates are given as numbers."""
    import lightgbm

    X = pd.concat([case.X, case.X_new], ignore_index=True)
    for name in X.select_dtypes(exclude=["number", "bool"]):
        dates = pd.to_datetime(X[name], errors="coerce", utc=True, format="ISO8601")
        seconds = (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
        X[name] = seconds if dates.notna().mean() > 0.9 else X[name].astype("category")
    X.columns, (classes, y) = range(X.shape[1]), np.unique(case.y, return_inverse=True)
    cut = len(y) * 4 // 5
    train = lightgbm.Dataset(X[:cut], y[:cut])
    booster = lightgbm.train(
        tables.lightgbm_settings(len(classes)),
        train,
        1000,
        valid_sets=[train.create_valid(X[cut : len(y)], y[cut:])],
        callbacks=[lightgbm.early_stopping(20, verbose=False)],
    )
    return tables.FittedLightGBM(booster, classes, 2).predict_proba(X[len(y) :])


def outcome(case, run):
    model = fitted(case.X, case.y, case.groups, random_state=run)
    with warnings.catch_warnings(action="ignore"):
        proba, predicted = model.predict_proba(case.X_new), model.predict(case.X_new)
    new = f1_score(case.y_new, predicted, average="macro", sample_weight=case.new_weights)
    low, high = model.scores_["interval"]
    shares = np.unique(case.y, return_counts=True)[1] / len(case.y)
    return {
        "split": model.split_,
        "stated": model.scores_["score"],
        "new rows": new,
        "within": low <= new <= high,
        "half-width": model.scores_["uncertainty"],
        "log loss": log_loss(case.y_new, proba, labels=model.classes_),
        "constant": log_loss(case.y_new, np.tile(shares, (len(proba), 1)), labels=model.classes_),
    }


@pytest.mark.parametrize("kind", KINDS)
def test_the_stated_score_holds(kind, benchmark, record):
    make, names = KINDS[kind]

    def run_all():
        for name in names:
            for run in RUNS:
                case = make(name, run)
                peer = log_loss(case.y_new, lightgbm_proba(case)) if kind == "time" else np.nan
                yield {"table": name, **outcome(case, run), "LightGBM": peer}

    runs = benchmark.pedantic(lambda: pd.DataFrame(run_all()), rounds=1)
    losses = ["log loss", "constant", "LightGBM"] * (kind == "time")
    for name, own in runs.groupby("table", sort=False):
        figures = own[["stated", "new rows", "within", "half-width", *losses]].mean().to_dict()
        record(f"Macro-F1, {kind}", table=name, split=" ".join(own.split.unique()), **figures)
    is_tuned = runs.table.isin(TUNED_ON)
    for which, own in {"tuned on": runs[is_tuned], "others": runs[~is_tuned], "all": runs}.items():
        cells = {"kind": kind, "tables": which, "runs": len(own)}
        cells["within (floor 0.85)"] = own.within.mean()
        cells["median half-width (under 0.08)"] = own["half-width"].median()
        if losses:
            means = own.groupby("table")[losses].mean()
            cells["log loss / LightGBM's (1)"] = means["log loss"].mean() / means.LightGBM.mean()
            cells["worst / constant's (1.02)"] = (means["log loss"] / means.constant).max()
        record("Stated scores", **cells)
    assert runs.stated.between(0, 1).all()


def arrangements(X, y):
    """Yield a shuffled table's rows as they are, sorted by class, and sorted by a few features."""
    yield "shuffled", np.arange(len(y))
    yield "by class", np.argsort(y, kind="stable")
    frame = pd.DataFrame(X).reset_index(drop=True)
    for name in frame.columns[:: -(-frame.shape[1] // 4)]:
        yield "by a feature", frame.sort_values(name, kind="stable").index.to_numpy()


@pytest.mark.parametrize("name", [*tables.TWELVE, "tables/skin", *INDEPENDENT])
def test_independent_rows_lose_nothing(name, benchmark, record):
    """The split must be the plain one. A random split of the same rows gives the score to match."""
    X, y, X_new, y_new = (dependent_rows.shuffled if name in INDEPENDENT else tables.load)(name)

    def score(rows, cv):
        model = fitted(X[rows] if isinstance(X, np.ndarray) else X.iloc[rows], y[rows], cv=cv)
        is_plain = model.split_ == "random" and "oversampling" not in model.split_reason_
        with warnings.catch_warnings(action="ignore"):
            return f1_score(y_new, model.predict(X_new), average="macro"), is_plain

    def run_all():
        return [(how, *score(rows, "auto")) for how, rows in arrangements(X, y)]

    runs = pd.DataFrame(benchmark.pedantic(run_all, rounds=1), columns=["how", "score", "is_plain"])
    record(
        "Macro-F1 on independent rows",
        table=name,
        **{"cv='random'": score(np.arange(len(y)), "random")[0]},
        **runs.groupby("how", sort=False).score.mean().to_dict(),
        **{"plain splits": f"{runs.is_plain.sum()} of {len(runs)}"},
    )
    assert runs.is_plain[0]


def test_uneven_weights(benchmark, record):
    letter, poker = tables.load("letter"), tables.load("poker")
    letter, heavy = (letter[0][:6000], letter[1][:6000], *letter[2:]), np.r_[1e4, np.ones(5999)]

    def score(model, table, weights=None):
        X, y, X_new, y_new = table
        return balanced_accuracy_score(y_new, model.fit(X, y, weights).predict(X_new))

    def run_all():
        for kind in (AutoClassifier, BoostedTreesClassifier):
            make = functools.partial(kind, time_limit=1.0, random_state=0)
            yield {
                "model": kind.__name__,
                "Letter": score(make(), letter),
                "one row of weight 10,000": score(make(), letter, heavy),
                "Poker": score(make(), poker),
                "balanced": score(make(class_weight="balanced"), poker),
            }

    for cells in benchmark.pedantic(lambda: list(run_all()), rounds=1):
        record("Balanced accuracy under uneven weights", **cells)
        assert cells["one row of weight 10,000"] > 0.5
