"""One row from a dict, and explanations, for models fitted for 1 s."""

import functools
import itertools
import math

import numpy as np
import pandas as pd
import pytest

from bench.support import in_turns
from bench.tables import load
from timedlearn import (
    AutoClassifier,
    BoostedTreesClassifier,
    NetworkClassifier,
    RandomTreesClassifier,
)

MODELS = {
    "auto": AutoClassifier,
    "boost": BoostedTreesClassifier,
    "trees": RandomTreesClassifier,
    "network": NetworkClassifier,
}


def orders(n_rows=20_000):
    """A made-up raw table: amounts and dates as text, few and many categories, an identifier."""
    rng = np.random.default_rng(0)
    placed = pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(6e7, size=n_rows), "s")
    wait, price, shop = (
        rng.integers(1, 20, n_rows),
        rng.lognormal(5, 1, n_rows),
        rng.integers(400, size=n_rows),
    )
    X = pd.DataFrame(
        {
            "order": [f"A{n:07}" for n in range(n_rows)],
            "placed": placed.strftime("%Y-%m-%d %H:%M:%S"),
            "due": (placed + pd.to_timedelta(wait, "D")).strftime("%d/%m/%Y"),
            "price": [f"${value:,.2f}" for value in price],
            "items": rng.poisson(3, n_rows),
            "weight": rng.gamma(2, size=n_rows),
            "shop": [f"shop {n}" for n in shop],
            "carrier": rng.choice(["post", "van", "air"], n_rows),
        }
    )
    risk = (
        (placed.day_of_week > 4)
        - wait / 8
        + np.log(price) / 3
        + np.sin(shop)
        + (X["carrier"] == "van")
    )
    y = (risk + rng.normal(size=n_rows) > 1).to_numpy()
    return X[: n_rows // 2], y[: n_rows // 2], X[n_rows // 2 :], y[n_rows // 2 :]


@functools.cache
def table(name):
    return orders() if name == "orders" else load(name)


@functools.cache
def fitted(model, name, n_columns=None):
    X, y, _, _ = table(name)
    X = X if n_columns is None else pd.DataFrame(X).iloc[:, :n_columns]
    return MODELS[model](time_limit=1.0, random_state=0).fit(X, y)


@functools.cache
def lightgbm_and_its_row(name):
    """LightGBM reads no text, so it gets the columns ready made."""
    lightgbm = pytest.importorskip("lightgbm")
    X, y, _, _ = table(name)
    if name == "orders":
        X = X.drop(columns="order").astype({"shop": "category", "carrier": "category"})
        X["placed"] = pd.to_datetime(X["placed"]).astype(int)
        X["due"] = pd.to_datetime(X["due"], dayfirst=True).astype(int)
        X["price"] = X["price"].str.replace("[$,]", "", regex=True).astype(float)
    return lightgbm.LGBMClassifier(verbose=-1).fit(X, y), X[:1]


@pytest.mark.parametrize("name", ["adult", "orders"])
@pytest.mark.parametrize("model", MODELS)
def test_one_row_from_a_dict(model, name, benchmark, record):
    ours, X = fitted(model, name), table(name)[2]
    peer, frame = lightgbm_and_its_row(name)
    rows = X[:20].to_dict("records")
    assert [ours.predict(row)[0] for row in rows] == ours.predict(X[:20]).tolist()
    twenty, theirs = in_turns(
        benchmark, 0.3, lambda: list(map(ours.predict, rows)), lambda: peer.predict(frame)
    )
    record(
        "One row from a dict: under 0.2 ms, and 20 times as fast as LightGBM from a frame",
        table=name,
        model=model,
        ms=1e3 * twenty / 20,
        lightgbm_ms=1e3 * theirs,
        ratio=theirs / (twenty / 20),
    )


@pytest.mark.parametrize("model", MODELS)
def test_explaining_a_row_of_twenty_columns(model, benchmark, record):
    shap = pytest.importorskip("shap")
    ours, X = (
        fitted(model, "credit", 20),
        pd.DataFrame(table("credit")[2]).iloc[:, :20].astype(float),
    )
    peer = shap.KernelExplainer(lambda rows: ours.predict_proba(rows)[:, 1], X[-50:].to_numpy())
    row = X[:1].to_dict("records")[0]
    one, twenty, theirs = in_turns(
        benchmark,
        1.0,
        lambda: ours.explain(row),
        lambda: ours.explain(X[:20]),
        lambda: peer.shap_values(X[:1].to_numpy(), silent=True),
    )
    record(
        "Explaining a row of 20 columns: 50 times as fast as KernelExplainer on 50 rows",
        model=model,
        ms_alone=1e3 * one,
        ms_among_20=1e3 * twenty / 20,
        shap_ms=1e3 * theirs,
        ratio_alone=theirs / one,
    )


@pytest.mark.parametrize("name", ["electricity", "cod-rna"])
@pytest.mark.parametrize("model", MODELS)
def test_explanations_against_exact_shapley_values(model, name, benchmark, record):
    ours, X = fitted(model, name), np.asarray(table(name)[2], float)
    rows, background, width = X[:15], X[-50:], X.shape[1]
    sets = np.array(list(itertools.product([False, True], repeat=width)))
    sizes = sets.sum(axis=1, keepdims=True)
    shares = np.array([1 / (width * math.comb(width - 1, k)) for k in range(width)] + [0])
    weights = np.where(sets, shares[sizes - 1], -shares[sizes])
    worth = [
        ours.predict_proba(np.where(sets[:, None], row, background).reshape(-1, width))[:, 1]
        for row in rows
    ]
    exact = np.reshape(worth, (len(rows), len(sets), -1)).mean(axis=2) @ weights

    def correlation(**options):
        credit = ours.explain(rows, label=ours.classes_[1], **options).iloc[:, :-1]
        return np.corrcoef(exact.ravel(), credit.to_numpy().ravel())[0, 1]

    record(
        "Correlation with exact Shapley values against 50 held-out rows: at least 0.97",
        table=name,
        model=model,
        same_background=benchmark.pedantic(lambda: correlation(background=background), rounds=1),
        default_background=correlation(),
    )
