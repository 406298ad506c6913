"""What `like=` takes from a training `Dataset` or a fitted model: its columns and its classes."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from timedlearn._runtime import capabilities_of
from timedlearn._table import Columns, positions, spell
from timedlearn._table import OldSchema as Schema
from timedlearn.io._data.dataset import Dataset
from timedlearn.io._data.labels import spelled_as
from timedlearn.io._data.sheet import MAX_COLUMNS


def schema_of(model: Any) -> Schema:
    """Return the columns that a model takes, as far as it has recorded them."""
    if isinstance(model, Dataset):
        return model.schema
    first, last = (model[0], model[-1]) if isinstance(model, Pipeline) else (model, model)
    schema = getattr(first, "schema_", None) or _names_only(model)
    kinds = list(getattr(last, "columns_", {}).values())
    if len(kinds) != len(schema.features):
        return schema
    kind_of = dict(zip(schema.features, kinds, strict=True))
    if not hasattr(first, "schema_"):  # it reads text, dates too, by its own rules
        schema = replace(schema, nominal=[n for n, kind in kind_of.items() if kind != "number"])
    return replace(schema, unused=frozenset(n for n, kind in kind_of.items() if kind == "ignored"))


def adapted(table: Dataset, like: Any) -> Dataset:
    """Spell the labels as `like` does, and make numbers of true and false if it takes no text."""
    if table.schema.nominal is None and capabilities_of(like).numeric:
        columns = Columns(table.X)
        text = [column for column, kind in enumerate(columns.kinds()) if kind == "category"]
        table = replace(
            table, X=table.X.assign(**{columns.names[j]: columns.numbers(j) for j in text})
        )
    classes = pd.unique(like.y) if isinstance(like, Dataset) else getattr(like, "classes_", ())
    if not (len(classes) and len(table.y)) or pd.isna(table.y).any() or pd.isna(classes).any():
        return table
    return replace(table, y=spelled_as(np.asarray(classes), table.y))


def _names_only(model: Any) -> Schema:
    width = getattr(model, "n_features_in_", 0)
    if not 0 < width <= MAX_COLUMNS:
        raise ValueError("The model does not say which columns it takes; use it from Python.")
    names = getattr(model, "feature_names_in_", getattr(model, "_column_names", None))
    if names is None or list(names) == list(range(width)):
        return Schema(positions(width), nominal=[])
    return Schema(list(map(spell, names)), named=True)
