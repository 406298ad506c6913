"""Formats that hold arrays outright: NumPy's .npz, LibOPF's binary files and OPFython's JSON."""

import io
import json
import re
import zipfile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._table import listed, warn
from timedlearn.io._arrays import parse_npy
from timedlearn.io._bytes import ARCHIVE_ERRORS, open_member
from timedlearn.io._data.content import unpacked_limit
from timedlearn.io._data.sheet import Options, Sheet, array_sheet, check_size, too_large
from timedlearn.io._libopf import COUNTS, counts, is_data_set, is_model, row_type

_PAIRS = (("X", "y"), ("x", "y"), ("X", "Y"), ("data", "target"), ("arr_0", "arr_1"))


def npz_sheet(source: str, data: bytes, options: Options) -> Sheet:
    """Open the arrays X and y, with `feature_names` and the flags `nominal` if they are there."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
            x_name, y_name = _pair(source, list(members))
            wanted = {x_name, y_name, "feature_names", "nominal"} & set(members)
            limit = unpacked_limit(data, options.max_bytes)
            if sum(members[name].file_size for name in wanted) > limit:
                raise too_large(f"{source}: its unpacked size", limit)
            arrays = {name: _array(source, archive, members[name]) for name in wanted}
    except ARCHIVE_ERRORS as error:
        raise ValueError(f"{source} is truncated or damaged: {error}") from None
    if others := sorted(set(members) - wanted - {"classes", "target_names"}):
        warn(f"{source}: the arrays {listed(others)} are left out.")

    X, y = arrays[x_name], arrays.get(y_name)
    if X.ndim != 2 or X.dtype.kind not in "biuf" or not X.size:
        raise ValueError(
            f"{source}: {x_name} must be a matrix of numbers, but is {X.dtype} of shape {X.shape}."
        )
    check_size(source, len(X), X.shape[1], options.max_bytes)
    if y is not None:
        if y.ndim == 2 and y.shape[1] > 1:
            raise ValueError(
                f"{source}: {y_name} has {y.shape[1]} columns, so this is a multi-label or one-hot "
                "set, not a single-label classification set."
            )
        if y.shape not in ((len(X),), (len(X), 1)) or y.dtype.kind not in "biufSU":
            raise ValueError(
                f"{source}: {y_name} must hold a number or text for each of the {len(X):,} rows, "
                f"but is {y.dtype} of shape {y.shape}."
            )
        y = y.ravel()
    for name, kinds in (("feature_names", "U"), ("nominal", "b")):
        if name in arrays and (arrays[name].shape, arrays[name].dtype.kind) != (X.shape[1:], kinds):
            raise ValueError(f"{source}: {name} must have one entry for each column of {x_name}.")
    names = arrays["feature_names"].tolist() if "feature_names" in arrays else None
    sheet = array_sheet(source, X, y, names)
    sheet.kinds = dict.fromkeys(np.flatnonzero(arrays.get("nominal", [])).tolist(), "category")
    return sheet


def libopf_sheet(source: str, data: bytes, options: Options) -> Sheet:
    """Open a binary LibOPF data set."""
    header = counts(data)
    if header is None:
        raise ValueError(f"{source} does not start as a LibOPF data set does.")
    rows, _, features = header
    if not is_data_set(data):
        if is_model(data, len(data)):
            raise ValueError(f"{source} is a LibOPF model, not a data set.")
        if len(data) == 4 + 4 * rows**2:
            raise ValueError(f"{source} is a LibOPF distance file, not a data set.")
        raise ValueError(
            f"{source}: its LibOPF header claims {rows:,} rows of {features:,} features, which "
            f"take {12 + rows * (8 + 4 * features):,} bytes, but the file has {len(data):,}. It is "
            "truncated, damaged or in another format."
        )
    check_size(source, rows, features, options.max_bytes)
    table = np.frombuffer(data, row_type(features), offset=COUNTS.size)
    return array_sheet(source, table["features"].astype(np.float32), table["label"].astype(int))


def is_json(data: bytes) -> bool:
    starts = re.match(rb'\s*+(\{\s*+["}]|\[\s*+[\[{\]])', data)
    return bool(starts or re.search(rb'\{\s*"data"\s*:\s*\[', data[:500]))


def json_sheet(source: str, data: bytes) -> Sheet:
    """Open ``{"data": [{"id": 0, "label": 0, "features": [...]}, ...]}``."""
    try:
        document = json.loads(data)
    except json.JSONDecodeError as error:
        place = f"{source}, line {error.lineno}, column {error.colno}"
        raise ValueError(f"{place}: this is not valid JSON ({error.msg}).") from None
    except (ValueError, RecursionError):
        raise ValueError(
            f"{source}: the JSON is nested too deeply or has an endless number."
        ) from None
    rows = document.get("data") if isinstance(document, dict) else None
    if not rows or not isinstance(rows, list):
        raise ValueError(f'{source}: only OPFython\'s JSON is read, which has its rows in "data".')
    for number, row in enumerate(rows, 1):
        if not (
            isinstance(row, dict) and isinstance(row.get("features"), list) and row["features"]
        ):
            problem = 'expected an object with a list of "features"'
        elif len(row["features"]) != len(rows[0]["features"]):
            problem = (
                f"expected {len(rows[0]['features'])} features, but found {len(row['features'])}"
            )
        elif isinstance(row.get("label"), list | dict):
            problem = "the label is a list, so this is a multi-label set"
        else:
            continue
        raise ValueError(f"{source}, row {number}: {problem}.")

    cells = np.empty((len(rows), len(rows[0]["features"])), dtype=object)
    cells[:] = [["" if cell is None else str(cell) for cell in row["features"]] for row in rows]
    sheet = array_sheet(source, cells, np.array([row.get("label") for row in rows], dtype=object))
    sheet.kinds = dict.fromkeys(range(cells.shape[1]), "number")
    return sheet


def _pair(source: str, names: list[str]) -> tuple[str, str]:
    for x_name, y_name in _PAIRS:
        if x_name in names and (
            y_name in names or {*names} <= {x_name, "feature_names", "nominal"}
        ):
            return x_name, y_name
    raise ValueError(
        f"{source} must hold arrays called X and y, but has {listed(names) or 'none'}."
    )


def _array(source: str, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> NDArray[Any]:
    with open_member(archive, member) as stream:
        content = stream.read(member.file_size)
    try:
        return parse_npy(content)
    except ValueError as error:
        raise ValueError(f"{source}, {member.filename}: {error}.") from None
