"""`write_dataset`: a table and its labels in any format that other programs want."""

import io
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from timedlearn._checks import check_choice, check_labels
from timedlearn._output import StrPath
from timedlearn._table import Cells, Schema, listed, quoted, spell
from timedlearn.io import _libopf
from timedlearn.io._data.output import delimited, open_output, spelled_rows, suffix_of, typed_file

_SUFFIXES = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".arff": "arff",
    ".libsvm": "libsvm",
    ".svm": "libsvm",
    ".dat": "libopf",
    ".opf": "libopf",
    ".txt": "libopf-text",
    ".npz": "npz",
    ".parquet": "parquet",
    ".feather": "feather",
}
_TEXT = ("string", "bytes", "mixed", "mixed-integer")
_ARFF_ESCAPES = str.maketrans({"\\": r"\\", "'": r"\'", "\n": r"\n", "\r": r"\r", "\t": r"\t"})


class _Data(NamedTuple):
    path: str
    X: pd.DataFrame
    named: bool
    target: str
    classes: NDArray[Any]
    codes: NDArray[Any]


def write_dataset(
    path: StrPath,
    X: Any,
    y: ArrayLike,
    *,
    format: str | None = None,
    target: str = "label",
    classes: Sequence[Any] | None = None,
) -> None:
    """Write a data set, whole or not at all.

    Parameters
    ----------
    path : str or path
        A further ``.gz``, ``.bz2`` or ``.xz`` compresses the file.
    X : array-like or frame of shape (n_samples, n_features)
        A pandas, Polars or pyarrow frame keeps its names. LIBSVM, LibOPF and ``.npz`` hold only
        numbers, and the first two no missing values.
    y : array-like of shape (n_samples,)
        LibOPF needs labels from 1 and LIBSVM needs numbers. Other labels are numbered from 1 in
        sorted order, with a warning.
    format : str, optional
        "csv", "tsv", "arff", "libsvm", "libopf", "libopf-text", "npz", "parquet" or "feather". By
        default from the suffix, where ``.dat`` and ``.opf`` are LibOPF's binary format and ``.txt``
        is its text format.
    target : str, default "label"
        The name of the column of labels.
    classes : sequence, optional
        Every class, so that a file which lacks some numbers the rest as its companions do. Other
        labels are numbered after these.
    """
    name = os.fsdecode(path)
    format = format or _SUFFIXES.get(suffix_of(name))
    if format is None:
        raise ValueError(f"{name}: name the format, or use one of {', '.join(_SUFFIXES)}.")
    check_choice("format", format, _WRITERS)
    cells = Cells(X)
    frame, named = _as_pandas(cells), cells.named
    if len({*frame.columns, target}) <= frame.shape[1]:
        raise ValueError(f"{name}: two columns have one name, or a feature is called {target!r}.")
    present, places = check_labels(y, len(frame))
    known = present if classes is None else np.unique(classes)
    every = np.concatenate([known, present[pd.Index(known).get_indexer(present) < 0]])
    codes = pd.Index(every).get_indexer(present)[places]
    content = _WRITERS[format](_Data(name, frame, named, target, every, codes))
    with open_output(path) as file:
        file.write(content)


def _as_pandas(cells: Cells) -> pd.DataFrame:
    """Return the cells as numbers, dates and categories. Text stays as it is spelled."""
    names = cells.names if cells.named else [f"x{name}" for name in cells.names]
    if cells.is_numeric:
        return pd.DataFrame(_as_numbers(cells.matrix(range(len(names)))), columns=names, copy=False)
    columns: list[Any] = []
    for column in range(len(names)):
        storage, values = cells.storage(column), cells.values(column)
        if storage == "category" or pd.api.types.infer_dtype(values) in _TEXT:
            codes, distinct = pd.factorize(values)
            values = np.array([*map(spell, distinct), None])[codes]
            columns.append(pd.Categorical(values))
        elif storage == "number":
            columns.append(_as_numbers(values))
        else:
            alone = Cells(values[:, None])
            columns.append(Schema.infer(alone, counters=True).frame(alone).iloc[:, 0].array)
    return pd.DataFrame(dict(enumerate(columns))).set_axis(names, axis=1)


def _as_numbers(values: NDArray[Any]) -> NDArray[Any]:
    return values.view(np.uint8) if values.dtype == bool else values


def _is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "biuf"


def _labelled(data: _Data) -> pd.DataFrame:
    labels = pd.Series(data.classes[data.codes], name=data.target).infer_objects()
    return pd.concat([data.X, labels], axis=1)


def _arff(data: _Data) -> bytes:
    def quote(text: str) -> str:
        return f"'{text.translate(_ARFF_ESCAPES)}'"

    def values(distinct: Any) -> str:
        return "{" + ",".join(quote(spell(value)) for value in distinct) + "}"

    lines = [f"@relation {quote(Path(data.path).name.partition('.')[0] or 'data')}"]
    for name, column in data.X.items():
        if column.dtype.kind == "M":
            kind = "date 'yyyy-MM-dd HH:mm:ss'"
        else:
            kind = "numeric" if _is_numeric(column) else values(column.cat.categories)
        lines.append(f"@attribute {quote(name)} {kind}")
    lines += [f"@attribute {quote(data.target)} {values(data.classes)}", "@data"]
    return "\n".join(
        [*lines, *map(",".join, spelled_rows(_labelled(data), quote, "?")), ""]
    ).encode()


def _matrix(data: _Data, *, gaps: bool = False) -> NDArray[Any]:
    advice = "Encode the table first, with TableEncoder or the option --encode."
    if nominal := [name for name, column in data.X.items() if not _is_numeric(column)]:
        raise ValueError(
            f"{data.path}: this format has no nominal columns or dates "
            f"({listed(nominal)}). {advice}"
        )
    X = data.X.to_numpy()
    X = data.X.to_numpy(np.float64, na_value=np.nan) if X.dtype.hasobject else X
    for row, column in [] if gaps else np.argwhere(~np.isfinite(X))[:1]:
        raise ValueError(
            f"{data.path}: this format has no missing values (row {row + 1}, column "
            f"{quoted(data.X.columns[column])}). {advice}"
        )
    return X


def _npz(data: _Data) -> bytes:
    y = np.array(data.classes.tolist())[data.codes]
    arrays: dict[str, Any] = {"X": _matrix(data, gaps=True), "y": y}
    if data.named:
        arrays["feature_names"] = np.array(list(data.X.columns))
    out = io.BytesIO()
    np.savez_compressed(out, **arrays)
    return out.getvalue()


def _libsvm(data: _Data) -> bytes:
    X = _matrix(data).astype(np.float64)
    numeric = data.classes.dtype.kind in "iuf"
    labels = data.classes if numeric else _libopf.renumbered(data.path, data.classes)
    # scikit-learn's writer keeps 16 digits, one too few to give every float64 back.
    lines: list[str] = []
    for label, row in zip(labels[data.codes].tolist(), X, strict=True):
        kept = np.flatnonzero(row).tolist()
        if not lines and X.shape[1] - 1 not in kept:
            kept.append(X.shape[1] - 1)  # so that the file shows its width
        lines.append(" ".join([spell(label), *(f"{n + 1}:{spell(row[n])}" for n in kept)]))
    return "\n".join([*lines, ""]).encode()


def _libopf_rows(data: _Data) -> tuple[tuple[int, int, int], NDArray[Any]]:
    X = _libopf.as_float32(data.path, _matrix(data))
    labels = _libopf.label_numbers(data.path, data.classes)
    rows = np.empty(len(X), _libopf.row_type(X.shape[1]))
    rows["id"], rows["label"], rows["features"] = np.arange(len(X)), labels[data.codes], X
    return (len(X), int(labels.max()), X.shape[1]), rows


def _libopf_binary(data: _Data) -> bytes:
    counts, rows = _libopf_rows(data)
    return _libopf.COUNTS.pack(*counts) + rows.tobytes()


def _libopf_text(data: _Data) -> bytes:
    counts, rows = _libopf_rows(data)
    lines = [counts, *((number, label, *features) for number, label, features in rows)]
    return "".join(" ".join(map(str, line)) + "\n" for line in lines).encode()


_WRITERS: dict[str, Callable[[_Data], bytes]] = {
    "csv": lambda data: delimited(_labelled(data), ","),
    "tsv": lambda data: delimited(_labelled(data), "\t"),
    "arff": _arff,
    "libsvm": _libsvm,
    "libopf": _libopf_binary,
    "libopf-text": _libopf_text,
    "npz": _npz,
    "parquet": lambda data: typed_file(_labelled(data), "parquet"),
    "feather": lambda data: typed_file(_labelled(data), "feather"),
}
