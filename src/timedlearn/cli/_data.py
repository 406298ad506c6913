"""From the options of `_options.add_data` to arrays, scores and a saved model."""

import argparse
import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import accuracy_score, cohen_kappa_score, f1_score, recall_score
from sklearn.pipeline import Pipeline

from timedlearn.cli._options import reading
from timedlearn.cli._output import some_of
from timedlearn.io import Dataset, DataWarning, TableEncoder, libopf_accuracy, read_table, save


def read(args: argparse.Namespace, **settings: Any) -> Dataset:
    """Read DATA to learn from. `settings` are for `read_table`."""
    table = read_table(args.data, **reading(args) | settings)
    if len(table.y) and (table.y == table.y[0]).all():
        warn(
            f"{table.source}: every label is {str(table.y[0])!r}. If the labels are in another "
            "column, name it with `target=COLUMN`."
        )
    return table


def identifiers(table: Dataset) -> list[str]:
    """Name the columns that only tell the rows apart, and say that they are left out.

    In a sorted file a row's number gives its class away, and the score would be too good.
    """
    names = [table.schema.features[j] for j in sorted(table.schema.ignored)]
    if len(names) == table.X.shape[1]:
        return []
    if names:
        warn(f"{table.source}: identifiers and empty columns are left out: {some_of(names)}.")
    return names


def warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=2)


def fit_encoder(table: Dataset, rows: Any = slice(None), scale: str = "none") -> TableEncoder:
    """Learn from `rows` how to fill in, scale and one-hot encode all but the identifiers."""
    encoder = TableEncoder(scale=scale, ignore=identifiers(table))
    return encoder.fit(table.X.iloc[rows], schema=table.schema)


def save_model(encoder: Any, classifier: Any, path: str) -> None:
    """Save a Pipeline that ends in the classifier, after its input's encoder if it needs one."""
    steps = [("encoder", encoder), ("classifier", classifier)]
    save(Pipeline([(name, step) for name, step in steps if step is not None]), path)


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
    if schema.target != "label" or (schema.named and schema.origin["layout"][-1] != "label"):
        text += f" in column {schema.target!r}" if schema.named else f" in column {schema.target}"
    return text if is_labelled.all() else f"{text}, {(~is_labelled).sum():,} unlabelled"
