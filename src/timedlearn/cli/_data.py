"""From the options of `_options.add_data` to arrays, scores and a saved model."""

import argparse
import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import accuracy_score, cohen_kappa_score, f1_score, recall_score
from sklearn.pipeline import Pipeline

from timedlearn.cli._options import READING
from timedlearn.io import Dataset, DataWarning, TableEncoder, libopf_accuracy, read_table, save

_FEW_ROWS = 20  # in which whole numbers may differ, or rise, by chance


def read(args: argparse.Namespace, *, warn_of_counters: bool = True, **settings: Any) -> Dataset:
    """Read DATA to learn from, and point out likely slips. `settings` are for `read_table`."""
    table = read_table(args.data, **options(args) | settings)
    if len(table.y) and (table.y == table.y[0]).all():
        warn(
            f"{table.source}: every label is {str(table.y[0])!r}. If the labels are in another "
            "column, name it with `target=COLUMN`."
        )
    if warn_of_counters and (names := _row_numbers(table.X)):
        warn(
            f"{table.source}: the feature {names[0]!r} only counts the rows, and in a sorted file "
            f"gives the class away. If it is an id, leave it out with `ignore={names!r}`."
        )
    return table


def _row_numbers(X: pd.DataFrame) -> list[str]:
    """Name columns of distinct whole numbers that rise or fall throughout, or leave few out."""
    if len(X) <= _FEW_ROWS:
        return []
    numbers = X.select_dtypes("number")
    head = np.sort(numbers[:200].to_numpy(np.float64), axis=0)
    could_be = ((head == np.round(head)).all(axis=0)) & (np.diff(head, axis=0) > 0).all(axis=0)
    return [
        name
        for name, cells in numbers.loc[:, could_be].items()
        if cells.is_unique
        and (
            cells.is_monotonic_increasing
            or cells.is_monotonic_decreasing
            or float(cells.max()) - float(cells.min()) < 1.5 * len(X)
        )
    ]


def options(args: argparse.Namespace) -> dict[str, Any]:
    """Gather the options of `_options.add_data` as keywords of `read_table`."""
    return {name: value for name in READING if (value := getattr(args, name)) is not None}


def warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=2)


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


def fit_encoder(table: Dataset, rows: Any = slice(None), scale: str = "none") -> TableEncoder:
    """Learn from `rows` how to fill in, scale and one-hot encode the table's columns."""
    return TableEncoder(scale=scale).fit(table.X.iloc[rows], schema=table.schema)


def save_model(encoder: Any, classifier: Any, path: str) -> None:
    """Save a classifier with its input's encoder or `Dataset.recorder`, for ``predict``."""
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


def size_of(table: Dataset) -> str:
    """Sum a table up in a line."""
    schema, is_labelled = table.schema, pd.notna(table.y)
    counts = {"nominal": len(schema.nominal or ()), "of dates": len(schema.dates)}
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
    text = f"{len(table.X):,} rows, {table.X.shape[1]:,} features" + f" ({kinds})" * bool(kinds)
    if not len(table.y):
        return text
    text += f", {len(pd.unique(table.y[is_labelled])):,} classes"
    if schema.target != "label" or (schema.named and schema.layout[-1] != "label"):
        text += f" in column {schema.target!r}" if schema.named else f" in column {schema.target}"
    return text if is_labelled.all() else f"{text}, {(~is_labelled).sum():,} unlabelled"
