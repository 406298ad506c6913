"""`read_dataset`: recognise a file by its content and hand it to its format's reader."""

import errno
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from timedlearn._columns.schema import Schema
from timedlearn._engine.files import StrPath
from timedlearn._engine.validation import check_choice, check_integer
from timedlearn.io import _arff, _arrays, _bytes, _csv, _libopf, _libsvm, _named
from timedlearn.io._columns import make_table
from timedlearn.io._table import MAX_BYTES, Column, Options, Sheet, Table

FORMATS = ("csv", "libsvm", "arff", "keel", "libopf", "libopf-text", "opfython", "npz")


def read_dataset(
    path: StrPath,
    *,
    target: Column | None = None,
    ignore: Column | Sequence[Column] = (),
    nominal: Column | Sequence[Column] = (),
    like: StrPath | None = None,
    as_frame: bool = False,
    format: str | None = None,
    header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    ignore_case: bool | None = None,
    force_classes: bool = False,
    n_features: int | None = None,
    zero_based: bool | None = None,
    max_bytes: int = MAX_BYTES,
) -> tuple[NDArray[Any] | pd.DataFrame, NDArray[Any]]:
    """Read a single-label classification set from a file, or by name.

    CSV, TSV, LIBSVM, ARFF, KEEL, LibOPF, OPFython and ``.npz`` files are recognised by content,
    plain or compressed. A setting left at None is worked out from the file.

    Parameters
    ----------
    path : str or path
        A file. If there is none of that name: "digits", "iris", "wine" or "breast-cancer", or one
        of "cod-rna", "connect-4", "covertype", "ijcnn1" and "sensit", which are downloaded once.
    target : str or int, optional
        The column of labels, by name or by position from 0. By default it is the one the format
        prescribes, else the one called "class", "label" or "target", else the last.
    ignore, nominal : column or list of columns
        Columns to leave out, and columns to read as categories whatever they hold.
    like : str or path, optional
        The training file. X then has its columns, in its order and with its types.
    as_frame : bool, default False
        Return a DataFrame even if every feature is numeric.
    format : {"csv", "libsvm", "arff", "keel", "libopf", "libopf-text", "opfython", "npz"}, optional
    header : bool, optional
        Whether a table's first row holds names.
    separator, decimal, encoding : str, optional
        A table's separator and decimal mark, and the encoding of any text file.
    ignore_case : bool, optional
        Whether "Yes" and "yes" are one label or category. By default they are, with a warning,
        unless no value in the column is longer than two characters.
    force_classes : bool, default False
        Accept labels that look like a measured quantity.
    n_features : int, optional
        The width of a LIBSVM file.
    zero_based : bool, optional
        Whether a LIBSVM file counts from 0. By default it does if index 0 appears in it.
    max_bytes : int, default 2**31
        The limit on the file's unpacked size, and on X at 8 bytes a cell.

    Returns
    -------
    X : ndarray or DataFrame of shape (n_samples, n_features)
        An array if every feature is numeric, else a DataFrame whose nominal columns are
        categorical. Missing values are NaN.
    y : ndarray of shape (n_samples,)
        int64 if every label is a whole number, else text.

    Raises
    ------
    ValueError
        If the file is malformed, ambiguous, too large or no single-label classification set.

    Warns
    -----
    DataWarning
        If something was left out or interpreted.
    """
    options = Options(
        target=target,
        ignore=_as_list(ignore),
        nominal=_as_list(nominal),
        format=format,
        header=header,
        separator=separator,
        decimal=decimal,
        encoding=encoding,
        ignore_case=ignore_case,
        force_classes=force_classes,
        n_features=n_features,
        zero_based=zero_based,
        max_bytes=max_bytes,
    )
    schema = None
    if like is not None:
        schema = read_table(like, options).schema
        options = replace(options, target=None, ignore=(), nominal=())
    table = read_table(path, options, schema)
    return table.X if as_frame or table.schema.nominal else _matrix(table.X), table.y


def read_table(
    path: StrPath, options: Options, like: Schema | None = None, *, labelled: bool = True
) -> Table:
    """Read a file with its schema; with `like`, as those columns, and perhaps without labels."""
    check_choice("format", options.format, (None, *FORMATS))
    check_choice("decimal", options.decimal, (None, ".", ","))
    check_integer("n_features", options.n_features, optional=True)
    check_integer("max_bytes", options.max_bytes)
    source = os.fsdecode(path)
    name = _named.known_name(source) if isinstance(path, str) else None
    if name and (os.path.isdir(source) or not os.path.exists(source)):
        return make_table(_named.named_sheet(name), options, like, labelled)
    if source != "-" and not os.path.exists(source):
        is_word = not set(source) & set("./\\")
        names = f", and the data sets known by name are {', '.join(_named.NAMES)}" * is_word
        raise FileNotFoundError(errno.ENOENT, f"No such file{names}", source)
    data = _bytes.read_bytes(source, options.max_bytes)
    sheet = open_sheet("standard input" if source == "-" else source, data, options, like)
    return make_table(sheet, options, like, labelled)


def open_sheet(source: str, data: bytes, options: Options, like: Schema | None) -> Sheet:
    """Recognise a file's bytes, and open them with the reader for that format."""
    # A LibOPF row count can spell any magic number, so the exact size is tried first.
    if not _libopf.is_data_set(data):
        data = _bytes.unpack(source, data, options.max_bytes)
    format = options.format
    if format == "libopf" or (format is None and _libopf.is_data_set(data)):
        return _libopf.libopf_sheet(source, data)
    if format == "npz" or data.startswith(_bytes.ZIP):
        return _arrays.npz_sheet(source, data, options)
    if format is None and options.encoding is None and _libopf.looks_binary(data):
        return _libopf.libopf_sheet(source, data)

    data = _bytes.as_utf8(source, data, options.encoding)
    if not data or data.isspace():
        raise ValueError(f"{source} is empty.")
    if format in ("arff", "keel") or (format is None and _arff.is_arff(data)):
        return _arff.arff_sheet(source, data, options)
    if format in (None, "opfython") and _arrays.is_json(data):
        return _arrays.json_sheet(source, data)
    if format == "libsvm" or (format is None and _libsvm.is_libsvm(data)):
        return _libsvm.libsvm_sheet(source, data, options)
    if format == "libopf-text" or (format is None and _csv.is_libopf_text(data)):
        return _csv.libopf_text_sheet(source, data, options)
    return _csv.csv_sheet(source, data, options, like)


def _as_list(columns: Column | Sequence[Column]) -> list[Column]:
    return [columns] if isinstance(columns, str | int | np.integer) else list(columns)


def _matrix(X: pd.DataFrame) -> NDArray[Any]:
    """Take the frame's array without a copy; pandas marks it read-only, but the frame is ours."""
    matrix = X.to_numpy()
    matrix.setflags(write=True)
    return matrix
