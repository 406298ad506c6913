"""The Labeler, in batches of ten, against random labels and against margin sampling.

Its constants were chosen on Adult, Electricity, IJCNN, Splice, Magic, Satimage, Covertype, Grid and
Diamonds, so none of those is scored here. The texts are Debian's wordnet-base and fortunes.
"""

import functools
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from bench.tables import load
from tests.support import ROOT
from timedlearn import AutoClassifier, Labeler

TABLES = ("letter", "cod-rna", "connect-4", "bank", "credit", "telco", "penbased", "segment")
TEXTS = ("glosses", "fortunes")
POOL, TEST, BATCH = 5000, 3000, 10

pytestmark = pytest.mark.filterwarnings("ignore")


def read(path):
    if not Path(path).exists():
        pytest.skip(f"{path} is not installed")
    return Path(path).read_text("utf-8", "replace")


def texts(name):
    """Return WordNet's definitions of eight kinds of noun, or sayings on six subjects."""
    if name == "fortunes":
        subjects = ("computers", "definitions", "linux", "politics", "science", "songs-poems")
        folder = "/usr/share/games/fortunes"
        return [(text, s) for s in subjects for text in read(f"{folder}/{s}").split("\n%\n")]
    kinds = {"04", "05", "06", "08", "10", "13", "18", "20"}
    lines = [line for line in read("/usr/share/wordnet/data.noun").splitlines() if line[0] != " "]
    return [(line.partition("| ")[2].strip(), line[9:11]) for line in lines if line[9:11] in kinds]


@functools.cache
def rows_of(name, pool=POOL):
    """Return a pool with its true labels, and other rows to score."""
    if name in TEXTS:
        rows = pd.DataFrame(texts(name), columns=["text", "y"]).sample(frac=1, random_state=0)
        cut = min(pool, 2 * len(rows) // 3)
        X, y = rows[["text"]].reset_index(drop=True), rows["y"].to_numpy(str)
        return X[:cut], y[:cut], X[cut:][:TEST], y[cut:][:TEST]
    X, y, X_test, y_test = load(name)
    return pd.DataFrame(X[:pool]), y[:pool], pd.DataFrame(X_test[:TEST]), y_test[:TEST]


def taught(labeler, y, n_labels):
    """Give the labels that it asks for, and yield them after each batch."""
    labels = np.full(len(y), None)
    for _ in range(n_labels // BATCH):
        rows = labeler.suggest(BATCH)
        labels[rows] = y[rows]
        labeler.update(labels)
        yield labels


def by_margin(name, n_labels):
    """Yield the accuracy of logistic regression after each batch of its least sure rows."""
    X, y, X_test, y_test = rows_of(name)
    if name in TEXTS:
        encoder, C = make_column_transformer((TfidfVectorizer(sublinear_tf=True), "text")), 10
    else:
        X, X_test = (each.rename(columns=str) for each in (X, X_test))
        numbers = make_pipeline(SimpleImputer(), StandardScaler())
        one_hot = OneHotEncoder(handle_unknown="ignore")
        categories = make_column_selector(dtype_include="category")
        encoder, C = make_column_transformer((one_hot, categories), remainder=numbers), 1
    pool, test = encoder.fit_transform(X), encoder.transform(X_test)
    rows = np.arange(BATCH)
    while len(rows) <= n_labels:
        margins = np.arange(len(y), dtype=float)
        if len(set(y[rows])) > 1:
            model = LogisticRegression(C=C, max_iter=300).fit(pool[rows], y[rows])
            margins = np.diff(np.sort(model.predict_proba(pool))[:, -2:])[:, 0]
        yield model.score(test, y_test) if len(set(y[rows])) > 1 else np.mean(y_test == y[0])
        margins[rows] = np.inf
        rows = np.append(rows, np.argsort(margins)[:BATCH])


def draw(curves, randoms, path):
    from matplotlib.figure import Figure

    figure = Figure((11, 4.6), layout="constrained")
    for ax, (name, own) in zip(
        figure.subplots(2, 5, sharex=True).flat, curves.items(), strict=True
    ):
        for (label, curve), colour in zip(own.items(), ("#0072b2", "#e69f00"), strict=True):
            ax.plot(BATCH * np.arange(1, 31)[2::3], curve, label=label, color=colour)
        ax.axhline(randoms[name], color="grey", linestyle=":", label="AutoClassifier, 600 random")
        ax.set_title(name)
    figure.supxlabel("Labels")
    figure.supylabel("Accuracy")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.savefig(path, dpi=90)


def test_learning_curves(benchmark, record):
    """Floors at 300 labels: AutoClassifier's mean on 600 random ones, and above margin sampling."""
    curves, randoms = {}, {}

    def run():
        for name in TABLES + TEXTS:
            X, y, X_test, y_test = rows_of(name)
            labeler = Labeler(X, random_state=0)
            steps = enumerate(taught(labeler, y, 300))
            ours = [np.mean(labeler.predict(X_test) == y_test) for n, _ in steps if n % 3 == 2]
            peer = list(by_margin(name, 300))[2::3]
            auto = AutoClassifier(time_limit=1, scoring="accuracy", random_state=0)
            randoms[name] = auto.fit(X[:600], y[:600]).score(X_test, y_test)
            curves[name] = {"Labeler": ours, "Margin sampling, logistic regression": peer}
            low, high = labeler.scores_.get("interval", (0.0, 1.0))
            yield name, ours[-1], randoms[name], peer[-1], low, high

    rows = benchmark.pedantic(lambda: list(run()), rounds=1)
    rows.append(("mean", *np.mean([row[1:] for row in rows], axis=0)))
    columns = "set", "Labeler", "AutoClassifier, 600 random", "margin", "stated low", "stated high"
    for row in rows:
        record("Accuracy at 300 labels", **dict(zip(columns, row, strict=True)))
    if os.environ.get("TIMEDLEARN_DRAW"):
        draw(curves, randoms, ROOT / "docs" / "images" / "labeling.png")


@pytest.mark.parametrize("name", ["cod-rna", "covertype", "glosses"])
def test_time(benchmark, record, name):
    """Floor: update and suggest within 50 ms, with 100,000 rows and 2,000 labels."""
    X, y, *_ = rows_of(name, 100_000)
    rows = np.arange(100_000) % len(y)
    X, y, start = X.iloc[rows], y[rows], time.perf_counter()
    labeler, labels = Labeler(X, random_state=0), np.full(len(y), None)
    set_up, labels[:2000] = time.perf_counter() - start, y[:2000]

    def turn(is_correction=False):
        start = time.perf_counter()
        rows = labeler.update(labels).suggest(BATCH)
        seconds = time.perf_counter() - start
        labels[rows] = y[rows]
        if is_correction:
            labels[np.flatnonzero(~pd.isna(labels))[[5, 900]]] = None, y[1]
        return 1e3 * seconds

    times = benchmark.pedantic(lambda: [turn(n % 20 == 19) for n in range(50)], rounds=1)
    cells = {"set-up s": set_up, "median ms": float(np.median(times)), "worst ms": max(times)}
    cells["within 50 ms"] = f"{np.sum(np.array(times) <= 50)} of {len(times)}"
    record("A turn, with 100,000 rows and 2,000 labels or more", set=name, **cells)


def test_stability(benchmark, record):
    """Floor: from 500 labels on, ten more random ones change 2% of the answers in the mean."""

    def flips(name):
        X, y, X_test, _ = rows_of(name)
        labeler, answers = Labeler(X, random_state=0), []
        for count in (480, 490, *range(500, 601, BATCH)):
            labeler.update([*y[:count], *[None] * (len(y) - count)])
            answers.append(labeler.predict(X_test[:1500]))
        return 100 * np.mean(np.array(answers[2:-1]) != np.array(answers[3:]))

    shares = benchmark.pedantic(lambda: {name: flips(name) for name in TABLES + TEXTS}, rounds=1)
    record("% of answers changed by ten labels", mean=np.mean([*shares.values()]), **shares)


def test_suspects(benchmark, record):
    """Floor: of 5% wrong labels among 1,200 digits, 90% are among as many suspects."""
    X, y = (part[:1200] for part in load_digits(return_X_y=True))

    def found(seed):
        rng, labels = np.random.default_rng(seed), y.copy()
        wrong = rng.choice(len(y), 60, replace=False)
        labels[wrong] = (y[wrong] + rng.integers(1, 10, len(wrong))) % 10
        return np.isin(wrong, Labeler(X, random_state=seed).update(labels).suspects(60)).mean()

    shares = benchmark.pedantic(lambda: [found(seed) for seed in range(5)], rounds=1)
    record("Wrong labels found", mean=float(np.mean(shares)), least=float(min(shares)))
