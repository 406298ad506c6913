"""The one place that checks parameters, rows, labels, pixels and stored state."""

from timedlearn._checks import images
from timedlearn._checks.images import MAX_PIXELS, Pixels, Shape, check_image_size, check_markers
from timedlearn._checks.labels import add_classes, append_labels, check_labels
from timedlearn._checks.names import check_names, column_names
from timedlearn._checks.parameters import (
    check_choice,
    check_flag,
    check_integer,
    check_number,
    check_run_parameters,
    check_seconds,
    check_seed,
    check_size,
    check_verbose,
    is_classifier,
    tags_of,
)
from timedlearn._checks.rows import (
    MAX_DENSE_BYTES,
    RowValueError,
    check_fitted,
    check_rows,
    check_square,
    check_table,
    densify,
    find_non_finite,
)
from timedlearn._checks.stored import check_stored
from timedlearn._checks.weights import check_weights

__all__ = [
    "MAX_DENSE_BYTES",
    "MAX_PIXELS",
    "Pixels",
    "RowValueError",
    "Shape",
    "add_classes",
    "append_labels",
    "check_choice",
    "check_fitted",
    "check_flag",
    "check_image_size",
    "check_integer",
    "check_labels",
    "check_markers",
    "check_names",
    "check_number",
    "check_rows",
    "check_run_parameters",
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
    "images",
    "is_classifier",
    "tags_of",
]
