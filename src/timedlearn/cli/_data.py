"""From the options of `_options.add_data` to arrays, scores and a saved model."""

import argparse
import dataclasses
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import accuracy_score, cohen_kappa_score, f1_score, recall_score
from sklearn.pipeline import Pipeline

from timedlearn._columns.encoder import TableEncoder
from timedlearn._columns.messages import quoted, warn
from timedlearn._columns.schema import Schema
from timedlearn.io import libopf_accuracy, save
from timedlearn.io._read import read_table
from timedlearn.io._table import Options, Table


def read(args: argparse.Namespace, like: Schema | None = None, *, labelled: bool = True) -> Table:
    """Read DATA; with `like`, as a model's columns."""
    table = read_table(args.data, options(args), like, labelled=labelled)
    if like is None:
        _point_out_slips(table)
    return table


def _point_out_slips(table: Table) -> None:
    if (table.y == table.y[0]).all():
        warn(
            f"{table.source}: every label is {quoted(str(table.y[0]))}. If the labels are in "
            "another column, name it with `target=COLUMN`."
        )
    first = table.X.iloc[:, 0]
    if first.dtype.kind in "iuf" and len(first) > 20 and (np.diff(first) == 1).all():
        warn(
            f"{table.source}: the feature {quoted(first.name)} only counts the rows. If it is an "
            f"id, leave it out with `ignore=[{first.name!r}]`."
        )


def options(args: argparse.Namespace) -> Options:
    """Gather the options of `_options.add_data`."""
    given = {field.name: getattr(args, field.name, None) for field in dataclasses.fields(Options)}
    return Options(**{name: value for name, value in given.items() if value is not None})


def hold_out(y: NDArray[Any], share: float, seed: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the rows to learn from and those to score on, both in the file's order.

    Each class gives up `share` of its rows, rounded down, so every class is learned.
    """
    codes = pd.factorize(y)[0]
    shuffled = np.random.default_rng(seed).permutation(len(y))
    by_class = shuffled[np.argsort(codes[shuffled], kind="stable")]
    sizes = np.bincount(codes)
    rank = np.arange(len(y)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    held = rank < np.repeat(np.floor(sizes * share), sizes)
    return np.sort(by_class[~held]), np.sort(by_class[held])


def fit_encoder(table: Table, rows: Any = slice(None), scale: str = "none") -> TableEncoder:
    """Learn from `rows` how to fill in, scale and one-hot encode the table's columns."""
    return TableEncoder(scale=scale).fit(table.X.iloc[rows], schema=table.schema)


def save_model(encoder: TableEncoder, classifier: Any, path: str) -> None:
    """Save a classifier with the encoder of its input, for ``predict`` and ``score``."""
    save(Pipeline([("encoder", encoder), ("classifier", classifier)]), path)


def scores(y: NDArray[Any], predicted: NDArray[Any]) -> dict[str, float]:
    """Measure predictions in the ways that the commands report."""
    both = pd.factorize(np.concatenate([y, predicted]))[0]
    true, guess = both[: len(y)], both[len(y) :]
    return {
        "accuracy": accuracy_score(true, guess),
        "f1_macro": f1_score(true, guess, average="macro"),
        "balanced_accuracy": recall_score(true, guess, labels=np.unique(true), average="macro"),
        "kappa": cohen_kappa_score(true, guess) if both.any() else float("nan"),
        "libopf_accuracy": libopf_accuracy(true, guess),
    }


def score_rows(measured: dict[str, float]) -> list[tuple[str, str]]:
    """Head the main `scores` for `_output.aligned`."""
    return [
        ("Accuracy", f"{measured['accuracy']:.4f}"),
        ("Macro-F1", f"{measured['f1_macro']:.4f}"),
    ]


def size_of(table: Table) -> str:
    """Sum a labelled table up in a line."""
    nominal = len(table.schema.nominal or ())
    features = f"{table.X.shape[1]:,} features" + f" ({nominal:,} nominal)" * bool(nominal)
    name, named = table.schema.target or "", table.schema.named
    is_implied = name == "label" and (not named or name == table.schema.layout[-1])
    target = "" if is_implied else f" in column {quoted(name) if named else name}"
    return f"{len(table.y):,} rows, {features}, {len(pd.unique(table.y)):,} classes{target}"
