"""Load MODEL and read DATA as its columns, for ``predict`` and ``score``."""

import argparse
import os
from typing import Any

from sklearn.pipeline import Pipeline

from timedlearn._columns.schema import Schema
from timedlearn._columns.words import positions
from timedlearn.cli import _data
from timedlearn.io import TableEncoder, load
from timedlearn.io._models import is_model_file
from timedlearn.io._table import MAX_COLUMNS, Table


def model_and_rows(args: argparse.Namespace, *, labelled: bool) -> tuple[Any, Any, Table]:
    """Return the model, the rows in the form it takes, and the table they came from."""
    if is_model_file(args.data) and os.path.isfile(args.model) and not is_model_file(args.model):
        raise ValueError(f"{args.data} is the model, so it comes first: MODEL, then DATA.")
    model = load(args.model, trusted=args.trusted)
    if not (hasattr(model, "predict") and hasattr(model, "classes_")):
        raise ValueError(f"{args.model} holds no fitted classifier.")
    schema = schema_of(model)
    if schema is None:
        raise ValueError(f"{args.model} does not say which columns it takes; use it from Python.")
    table = _data.read(args, schema, labelled=labelled)
    return model, table.X if schema.named or schema.nominal else table.X.to_numpy(), table


def schema_of(model: Any) -> Schema | None:
    """Return the columns that a model takes, as far as it has recorded them."""
    first = model[0] if isinstance(model, Pipeline) else model
    if isinstance(first, TableEncoder):
        return first.schema_
    names = getattr(model, "feature_names_in_", None)
    if names is not None:
        return Schema(list(names), named=True)
    width = getattr(model, "n_features_in_", 0)
    return Schema(positions(width), nominal=[]) if 0 < width <= MAX_COLUMNS else None
