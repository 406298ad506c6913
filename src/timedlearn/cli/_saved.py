"""Load MODEL and read DATA as its columns, for ``predict`` and ``score``."""

import argparse
import os
from typing import Any

from sklearn.pipeline import Pipeline

from timedlearn.cli import _data
from timedlearn.io import Dataset, is_model_file, load, read_table


def model_and_rows(args: argparse.Namespace, **settings: Any) -> tuple[Any, Any, Dataset]:
    """Return the model, the rows in the form it takes, and the table they came from."""
    if is_model_file(args.data) and os.path.isfile(args.model) and not is_model_file(args.model):
        raise ValueError(f"{args.data} is the model, so it comes first: MODEL, then DATA.")
    model = load(args.model, trusted=args.trusted)
    if not (hasattr(model, "predict") and hasattr(model, "get_params")):
        raise ValueError(f"{args.model} holds no model that labels the rows of a table.")
    if settings.get("labels", True) and not hasattr(model, "classes_"):
        raise ValueError(f"{args.model} holds no classifier, so there are no classes to score.")
    table = read_table(args.data, like=model, **_data.options(args), **settings)
    if hasattr(first_step(model), "schema_"):
        return model, table.X, table
    names = getattr(model, "feature_names_in_", None)
    return model, table.X.to_numpy() if names is None else table.X.set_axis(names, axis=1), table


def first_step(model: Any) -> Any:
    return model[0] if isinstance(model, Pipeline) else model
