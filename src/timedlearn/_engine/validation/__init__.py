"""The one place that checks parameters, rows, labels, stored state and, in images.py, pixels."""

from timedlearn._engine.validation._labels import add_classes, append_labels, check_labels
from timedlearn._engine.validation._names import check_names, column_names
from timedlearn._engine.validation._parameters import (
    check_choice,
    check_flag,
    check_integer,
    check_number,
    check_seconds,
    check_seed,
    check_size,
    check_verbose,
    is_classifier,
    tags_of,
)
from timedlearn._engine.validation._rows import (
    MAX_DENSE_BYTES,
    RowValueError,
    check_fitted,
    check_range,
    check_rows,
    check_square,
    check_table,
    densify,
    find_non_finite,
)
from timedlearn._engine.validation._stored import check_stored
from timedlearn._engine.validation._weights import check_weights, weigh_classes

__all__ = [
    "MAX_DENSE_BYTES",
    "RowValueError",
    "add_classes",
    "append_labels",
    "check_choice",
    "check_fitted",
    "check_flag",
    "check_integer",
    "check_labels",
    "check_names",
    "check_number",
    "check_range",
    "check_rows",
    "check_seconds",
    "check_seed",
    "check_size",
    "check_square",
    "check_stored",
    "check_table",
    "check_verbose",
    "check_weights",
    "column_names",
    "densify",
    "find_non_finite",
    "is_classifier",
    "tags_of",
    "weigh_classes",
]
