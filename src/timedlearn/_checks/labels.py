"""Checks of y, which also number its classes."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    assert_all_finite,
    column_or_1d,
)

from timedlearn._checks._native import _scans
from timedlearn._runtime import checkpoint, joined


def check_labels(y: Any, n_rows: int) -> tuple[NDArray[Any], NDArray[np.int32]]:
    """Return the sorted classes of y, and each row's position among them."""
    if y is None:
        raise ValueError("This classifier requires y to be passed, but the target y is None.")
    if hasattr(y, "factorize") and y.ndim == 1 and not isinstance(y.dtype, np.dtype):
        # Categories and pandas' own strings are grouped without making an object for each row.
        codes, labels = y.factorize(use_na_sentinel=False)
        distinct, codes = np.asarray(labels.to_numpy()), codes.astype(np.int32)
    else:
        distinct, codes = _grouped(y)
    if len(codes) != n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_rows} rows and {len(codes)} labels."
        )
    classes = _distinct(distinct)
    _scans.renumber(codes, np.searchsorted(classes, distinct).astype(np.int32))
    return classes, codes


def add_classes(
    present: NDArray[Any], codes: NDArray[np.int32], classes: Any
) -> tuple[NDArray[Any], NDArray[np.int32]]:
    """Widen the result of `check_labels` to the `classes` that a caller announced, if any."""
    if classes is None:
        return present, codes
    announced, _ = check_labels(classes, len(classes))
    merged, positions, known = _merge_classes(present, announced)
    if len(merged) > len(announced):
        raise ValueError(f"y has labels that are not in classes: {np.delete(merged, known)}.")
    return merged, positions[codes]


def append_labels(
    known: NDArray[Any], codes: NDArray[np.int32], y: Any, n_rows: int, classes: Any
) -> tuple[NDArray[Any], NDArray[np.int32]]:
    """Extend a result of `check_labels` by the labels y and any announced `classes`."""
    is_plain = type(y) is np.ndarray and y.shape == (n_rows,) and y.dtype == known.dtype
    if is_plain and classes is None:
        distinct, added = _grouped(y)
        place = {label: code for code, label in enumerate(known.tolist())}
        places = [place.get(label, -1) for label in distinct.tolist()]
        if -1 not in places:  # no new class, so nothing to check
            _scans.renumber(added, np.array(places, np.int32))
            return known, joined(codes, added)
    present, added = add_classes(*check_labels(y, n_rows), classes)
    merged, old, new = _merge_classes(known, present)
    return merged, np.concatenate([old[codes], new[added]])


def _merge_classes(
    first: NDArray[Any], second: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[np.int32], NDArray[np.int32]]:
    """Return the union of two sets of classes, and where each set's classes lie in it."""
    numeric = [classes.dtype.kind in "biuf" for classes in (first, second)]
    both = np.concatenate([first, second], dtype=object if numeric[0] != numeric[1] else None)
    merged, positions = check_labels(both, len(both))
    return merged, positions[: len(first)], positions[len(first) :]


def _grouped(y: Any) -> tuple[NDArray[Any], NDArray[np.int32]]:
    """Return the labels of y as they first appear, and each row's position among them."""
    if isinstance(y, list | tuple):
        with suppress(TypeError):  # the rows of a column vector cannot be hashed
            labels, codes = _grouped_objects(np.fromiter(y, object, len(y)))
            return column_or_1d(_as_given(labels.tolist()), warn=True), codes
    y = _as_given(y)
    if type(y) is not np.ndarray or y.ndim != 1 or y.dtype.kind not in "biuUO":
        y = column_or_1d(y, warn=True)
    if y.dtype.hasobject:
        try:
            return _grouped_objects(y.astype(object, copy=False))
        except TypeError as error:
            raise ValueError(f"y must hold one plain label for each row: {error}.") from None
    codes = np.empty(len(y), np.int32)
    items = y[:, None].view(np.uint8)
    return y[_scans.group_bytes(items, codes, checkpoint)], codes


def _grouped_objects(y: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.int32]]:
    codes = np.empty(len(y), np.int32)
    return y[_scans.group_objects(y, codes, checkpoint)], codes


def _distinct(y: NDArray[Any]) -> NDArray[Any]:
    if y.dtype.kind != "O":
        classes = np.unique(y)
        if y.dtype.kind in "fc":
            assert_all_finite(classes, input_name="y")
            if y.dtype.kind == "c" or (classes != np.floor(classes)).any():
                check_classification_targets(classes)
        return classes
    labels = set(y)
    if any(label is None or type(label).__name__ == "NAType" or label != label for label in labels):
        raise ValueError("y contains a missing label (None or NaN).")
    try:
        classes = np.fromiter(sorted(labels), object, len(labels))
    except TypeError:
        kinds = " and ".join(sorted({type(label).__name__ for label in labels}))
        raise ValueError(f"y mixes labels that cannot be ordered: {kinds}.") from None
    if any(isinstance(label, float) and not label.is_integer() for label in labels):
        raise ValueError("Unknown label type: continuous. y must hold class labels.")
    return classes


def _as_given(y: Any) -> Any:
    """Stop pandas' nullable labels from becoming floats, and the list [1, "a"] strings."""
    if hasattr(y, "to_numpy"):
        return y.to_numpy() if hasattr(y, "iloc") else np.asarray(y)
    if isinstance(y, list | tuple):
        kinds = {issubclass(kind, str) for kind in set(map(type, y))}
        if len(kinds) > 1:
            return np.array(y, dtype=object)
    return y
