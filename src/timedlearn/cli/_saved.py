"""Load MODEL and read DATA as its columns, for the commands that use a saved model."""

import argparse
import os
from typing import Any

from timedlearn.cli._options import reading
from timedlearn.io import Dataset, is_model_file, load, read_table


def load_model(args: argparse.Namespace) -> Any:
    """Return the model, if it labels the rows of a table."""
    is_swapped = args.data and is_model_file(args.data) and not is_model_file(args.model)
    if is_swapped and os.path.isfile(args.model):
        raise ValueError(f"{args.data} is the model, so it comes first: MODEL, then DATA.")
    model = load(args.model, trusted=args.trusted)
    if not (hasattr(model, "predict") and hasattr(model, "get_params")):
        raise ValueError(f"{args.model} holds no model that labels the rows of a table.")
    return model


def read_rows(args: argparse.Namespace, model: Any, **settings: Any) -> tuple[Any, Dataset]:
    """Return the rows in the form that the model takes, and the table they came from."""
    table = read_table(args.data, like=model, **reading(args), **settings)
    if schema_of(model) is not None:
        return table.X, table
    names = getattr(model, "feature_names_in_", None)
    return table.X.to_numpy() if names is None else table.X.set_axis(names, axis=1), table


def unwrapped(model: Any) -> Any:
    """Return a pipeline's last step if those before it change nothing, or else the model."""
    *earlier, last = [step for _, step in getattr(model, "steps", [("", model)])]
    return last if all(getattr(step, "is_passthrough", False) for step in earlier) else model


def schema_of(model: Any) -> Any:
    """Return what a model remembers of its training table, or None."""
    return getattr(model.steps[0][1] if hasattr(model, "steps") else model, "schema_", None)
