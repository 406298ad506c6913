"""LibOPF's binary layouts, and its accuracy measure.

The files are little-endian int32 and float32 with no magic number. Each starts with the numbers
of rows, classes and features, which must account for its size to the byte.
"""

import codecs
import struct
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import make_scorer
from sklearn.utils import check_consistent_length, column_or_1d

from timedlearn._table import listed, warn
from timedlearn.io._bytes import ZIP

COUNTS = struct.Struct("<3i")


def row_type(features: int) -> np.dtype[Any]:
    return np.dtype([("id", "<i4"), ("label", "<i4"), ("features", "<f4", (features,))])


def counts(data: bytes) -> tuple[int, int, int] | None:
    """Return the rows, classes and features that a header gives, if it can be one."""
    if len(data) < COUNTS.size:
        return None
    rows, classes, features = COUNTS.unpack_from(data)
    return (rows, classes, features) if rows > 0 and classes >= 0 and features > 0 else None


def is_data_set(data: bytes) -> bool:
    header = counts(data)
    return header is not None and len(data) == 12 + header[0] * (8 + 4 * header[2])


def is_model(data: bytes, size: int) -> bool:
    header = counts(data)
    return header is not None and size == 32 + header[0] * (32 + 4 * header[2])


def looks_binary(data: bytes) -> bool:
    """Tell LibOPF's header from text in any encoding, by the high bytes of its class count."""
    has_mark = data.startswith((ZIP, codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE))
    return counts(data) is not None and data[6:8] == b"\0\0" and not has_mark


def label_numbers(path: str, classes: NDArray[Any]) -> NDArray[np.int32]:
    """Number classes as LibOPF must have them: from 1, and few enough to index arrays by."""
    whole = classes.dtype.kind in "iuf" and (classes % 1 == 0).all()
    if whole and classes.min() >= 1 and classes.max() <= max(len(classes), 10_000):
        return classes.astype(np.int32)
    return renumbered(path, classes)


def renumbered(path: str, classes: NDArray[Any]) -> NDArray[np.int32]:
    warn(
        f"{path}: the classes {listed(list(map(str, classes)))} are written as 1 to "
        f"{len(classes)}, in that order."
    )
    return np.arange(1, len(classes) + 1, dtype=np.int32)


def as_float32(path: str, X: NDArray[Any]) -> NDArray[np.float32]:
    """Round features to the format's precision, refusing what would not survive it."""
    with np.errstate(over="ignore"):
        rounded = X.astype(np.float32)
    if not np.isfinite(rounded).all():
        raise ValueError(f"{path}: LibOPF stores float32, and some features are too large for it.")
    if (np.abs(rounded - X) >= 1).any():
        warn(f"{path}: LibOPF stores float32, so features beyond 16,777,216 are rounded.")
    return rounded


def libopf_accuracy(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """Compute the accuracy that LibOPF's ``opf_accuracy`` prints, as a share.

    It is one minus the mean, over the classes in `y_true`, of half the sum of their false positive
    and false negative rates. It equals balanced accuracy only for two classes.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        True and predicted labels, of any type.

    Returns
    -------
    float
        From 0 to 1. For ``scoring=`` there is `libopf_scorer`.

    Examples
    --------
    >>> round(libopf_accuracy([1, 1, 2, 3], [2, 2, 2, 3]), 6)
    0.722222
    """
    true, predicted = column_or_1d(y_true), column_or_1d(y_pred)
    check_consistent_length(true, predicted)
    if not len(true):
        raise ValueError("There are no labels to score.")
    if isinstance(true[0], str) != isinstance(predicted[0], str):
        raise ValueError("One of y_true and y_pred holds text and the other numbers.")
    codes = pd.factorize(np.concatenate([true, predicted]), use_na_sentinel=False)[0]
    true, predicted = np.split(codes, 2)
    # Classes are numbered as they first appear, so the true ones come first.
    sizes = np.bincount(true)
    wrong = true != predicted
    missed = np.bincount(true[wrong], minlength=len(sizes))
    claimed = np.bincount(predicted[wrong], minlength=len(sizes))[: len(sizes)]
    rates = missed / sizes + claimed / np.maximum(len(true) - sizes, 1)
    return float(1 - rates.mean() / 2)


#: `libopf_accuracy` as a scikit-learn scorer.
libopf_scorer = make_scorer(libopf_accuracy)
