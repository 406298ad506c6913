"""LIBSVM's ``label index:value ...`` lines, parsed by scikit-learn and made dense.

A column is named by its index, so files that use different indices still line up. The size is
checked while the matrix is still sparse.
"""

import io
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._table import positions, quoted, warn
from timedlearn.io._data.sheet import MAX_COLUMNS, Options, Sheet, array_sheet, check_size

_ROW = re.compile(rb"(?:[^\s:;,]++(?:,[-+\d]++)*+\s++)?(?:qid:\d++\s++)?\d++:[^\s:,;]++(?:\s|$)")
_FEATURE = re.compile(rb"\S+:\S*")


def is_libsvm(data: bytes) -> bool:
    """Look for a row with features among the first, past any that hold a label alone."""
    for _, line in islice(_lines(data), 1000):
        if not re.fullmatch(rb"[-+.\d]+", line):
            return bool(_ROW.match(line)) and line.count(b":") * 2 >= len(line.split()) - 1
    return False


def libsvm_sheet(source: str, data: bytes, options: Options) -> Sheet:
    """Open a LIBSVM file."""
    X, y, first = read_matrix(source, data, options)
    sheet = array_sheet(source, X, y)
    sheet.names[: X.shape[1]] = positions(X.shape[1], first)
    sheet.sparse, sheet.line = True, partial(_line, data)
    return sheet


def read_matrix(
    source: str, data: bytes, options: Options
) -> tuple[NDArray[Any], NDArray[Any] | None, int]:
    """Return the features, the labels if there are any, and the first column's index."""
    labelled = any(not _FEATURE.match(line) for _, line in islice(_lines(data), 1000))
    try:
        X, y = _parsed([(1, data)] if labelled else _lines(data), labelled)
    except (ValueError, OverflowError) as error:
        raise _fault(source, data, labelled, error) from None
    if not len(y):
        raise ValueError(f"{source} holds no rows of data.")
    if b"qid:" in data:
        warn(f"{source}: its query ids (qid) are left out.")

    def place(entry: int) -> str:
        row = int(np.searchsorted(X.indptr, entry, "right")) - 1
        return f"{source}, line {_line(data, row)}, index {X.indices[entry]}"

    has_zero = X.nnz > 0 and X.indices.min() == 0
    if has_zero and options.zero_based is False:
        raise ValueError(f"{place(X.indices.argmin())}: the indices should count from 1.")
    first = 0 if has_zero or options.zero_based else 1
    width = options.n_features or X.shape[1] - first
    if X.shape[1] - first > width:
        raise ValueError(f"{place(X.indices.argmax())}: there are only {width} features.")
    culprit = place(X.indices.argmax()) if X.nnz and not options.n_features else source
    check_size(culprit, len(y), width, options.max_bytes)
    X.resize(len(y), width + first)
    return X[:, first:].toarray(), y if labelled else None, first


def _line(data: bytes, row: int) -> int:
    return next(islice(_lines(data), row, None))[0]


def _lines(data: bytes) -> Iterator[tuple[int, bytes]]:
    for number, line in enumerate(io.BytesIO(data), 1):
        if line := line.partition(b"#")[0].strip():
            yield number, line


def _fault(source: str, data: bytes, labelled: bool, error: Exception) -> ValueError:
    """Find the first line that scikit-learn refuses, by halving."""
    lines = list(_lines(data))
    while len(lines) > 1:
        half = lines[: len(lines) // 2]
        try:
            _parsed(half, labelled)
            lines = lines[len(half) :]
        except (ValueError, OverflowError) as earlier:
            lines, error = half, earlier
    number, line = lines[0]
    problem = f"is not of the form label index:value ..., with rising indices ({error})"
    if isinstance(error, OverflowError):
        problem = f"has an index over the limit of {MAX_COLUMNS:,} columns"
    elif re.match(rb"\d+(,\d+)+\s", line):
        problem = "lists several labels, so this is a multi-label set"
    return ValueError(f"{source}, line {number}: {quoted(line.decode())} {problem}.")


def _parsed(lines: Iterable[tuple[int, bytes]], labelled: bool) -> Any:
    from sklearn.datasets import load_svmlight_file  # which takes long to import

    text = b"\n".join(line if labelled else b"0 " + line for _, line in lines)
    return load_svmlight_file(io.BytesIO(text), zero_based=True)
