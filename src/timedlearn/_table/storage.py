"""A schema as the plain values of a saved model, and back, with every part checked."""

import json
from collections.abc import Sequence
from dataclasses import fields
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from timedlearn._table.columns import KINDS, Category, Column, Date, Number, Text
from timedlearn._table.vocabulary import Vocabulary

#: The name of each class in a file, which never changes.
_CLASSES = {"unread": Column, "number": Number, "date": Date, "category": Category, "text": Text}
_NAME_OF = {kind: name for name, kind in _CLASSES.items()}


def plain_labels(labels: Sequence[Any]) -> tuple[Any, ...]:
    """Make columns' names such as a saved model can hold."""
    return tuple(label if type(label) in (str, int) else _plain(label) for label in labels)


def _plain(label: Any) -> Any:
    if isinstance(label, tuple):
        return plain_labels(label)
    label = label.item() if isinstance(label, np.number | np.bool_ | np.str_) else label
    return label if isinstance(label, str | int | float) and label == label else str(label)


def export_column(column: Column) -> dict[str, Any]:
    """Return its class, and the fields that differ from their defaults."""
    values = {
        f.name: getattr(column, f.name)
        for f in fields(column)
        if getattr(column, f.name) != f.default
    }
    if isinstance(column, Category):
        values["vocabulary"] = column.vocabulary.export()
    return {"class": _NAME_OF[type(column)], **values}


def restore_column(state: dict[str, Any]) -> Column:
    values = dict(state)
    kind = _CLASSES[values.pop("class")]
    if kind is Category:
        values["vocabulary"] = Vocabulary.restore(values["vocabulary"])
    column = kind(**values)
    for each in fields(column):
        expected: Any = int | float if each.type is float else each.type
        if not isinstance(getattr(column, each.name), expected):
            raise ValueError(f"The stored {each.name!r} of a column is of the wrong type.")
    if (
        column.kind not in (KINDS if kind is Column else [_NAME_OF[kind]])
        or not 0 <= values.get("new_share", 0) <= 2
    ):
        raise ValueError("A stored column is not valid.")
    if isinstance(zone := values.get("zone"), str):
        ZoneInfo(zone)
    return column


def exported(values: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of a schema as plain values."""
    special = {j: export_column(column) for j, column in values["special"].items()}
    return values | {"special": special, "origin": json.dumps(values["origin"])}


def checked(state: dict[str, Any], n_columns: int) -> dict[str, Any]:
    """Return the fields of a schema, given what `exported` made of them."""
    labels, summary, origin = state["own_labels"], state["summary"], json.loads(state["origin"])
    special = {j: restore_column(column) for j, column in sorted(state["special"].items())}
    is_valid = (
        state["n_columns"] == n_columns
        and (
            labels is None
            or (isinstance(labels, tuple) and len(set(labels)) == len(labels) == n_columns)
        )
        and all(type(j) is int and 0 <= j < n_columns for j in special)
        and isinstance(state["missing"], tuple)
        and all(isinstance(word, str) for word in state["missing"])
        and state["decimal"] in (None, ".", ",")
        and isinstance(origin, dict)
        and (
            summary is None
            or (summary.dtype == float and summary.shape[1:] == (n_columns,) and len(summary) > 0)
        )
    )
    if is_valid and summary is not None:
        for j, column in special.items():
            if not isinstance(column, Number | Date):  # its typical values are codes, if any
                codes, size = summary[:, j], len(getattr(column, "vocabulary", ()))
                is_valid &= bool((np.isnan(codes) | ((codes >= 0) & (codes < size))).all())
    if not is_valid:
        raise ValueError("The stored columns do not match each other.")
    return state | {"special": special, "origin": origin}
