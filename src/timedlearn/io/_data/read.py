"""`read_dataset` and `read_table`: recognise a file by its content, and read it in three steps.

`content` gives the unpacked bytes. The format's own module makes a `Sheet` of them. `dataset` then
gives each column its role, and has the Schema read it, by the same rules for every format.
"""

import codecs
import errno
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from timedlearn._checks import check_choice, check_flag, check_integer
from timedlearn._output import StrPath
from timedlearn._table import spell, tidy
from timedlearn.io import _libopf
from timedlearn.io._bytes import ZIP
from timedlearn.io._data import arff, arrays, arrow, content, csv, libsvm, workbook
from timedlearn.io._data.dataset import Dataset, make_dataset
from timedlearn.io._data.sheet import MAX_BYTES, Column, Options, Sheet
from timedlearn.io._data.training import Training

FORMATS = (
    *("csv", "excel", "parquet", "feather", "libsvm", "arff", "keel"),
    *("libopf", "libopf-text", "opfython", "npz"),
)
_UNREAD = {
    b"\x93NUMPY": "a single NumPy array. Save X and y together, with numpy.savez",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard. Unpack it first",
}


def read_dataset(
    path: StrPath,
    *,
    target: Column | None = None,
    ignore: Column | Sequence[Column] = (),
    nominal: Column | Sequence[Column] = (),
    missing: str | Sequence[str] = (),
    unlabelled: str = "drop",
    like: Any = None,
    as_frame: bool = False,
    format: str | None = None,
    sheet: str | int | None = None,
    header: bool | None = None,
    separator: str | None = None,
    quote: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    encoding: str | None = None,
    ignore_case: bool | None = None,
    force_classes: bool = False,
    n_features: int | None = None,
    zero_based: bool | None = None,
    max_bytes: int = MAX_BYTES,
) -> tuple[NDArray[Any] | pd.DataFrame, NDArray[Any]]:
    """Read a single-label classification set from a file, or by name.

    CSV, TSV, Excel, OpenDocument, Parquet, Feather, LIBSVM, ARFF, KEEL, LibOPF, OPFython and
    ``.npz`` files are recognised by content, plain or compressed. A setting left at None is worked
    out from the file.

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
    missing : str or list of str
        Further words that mean a gap, such as "unknown" or "-999".
    unlabelled : {"drop", "keep", "error"}, default "drop"
        A row with no label is left out with a warning, kept with the label None, or refused.
    like : str, path, Dataset or fitted model, optional
        The training file, or what was made of it. X then has its columns, in its order and with
        its types, and y spells the classes as it does.
    as_frame : bool, default False
        Return a DataFrame even if every feature is numeric.
    format : str, optional
        "csv", "excel", "parquet", "feather", "libsvm", "arff", "keel", "libopf", "libopf-text",
        "opfython" or "npz".
    sheet : str or int, optional
        A workbook's sheet, by name or by position from 0. By default the first with a table.
    header : bool, optional
        Whether a table's first row holds names.
    separator, decimal, encoding : str, optional
        A table's separator and decimal mark, and the encoding of any text file.
    quote : {'"', "'"}, optional
        A table's quotation mark. When it is given, a bare NA among quoted text is text too.
    day_first : bool, optional
        Whether 01/02/2024 is the first of February.
    ignore_case : bool, optional
        Whether "Yes" and "yes" are one label or category. By default they are, with a warning, if
        one is a rare slip or all the classes vary alike.
    force_classes : bool, default False
        Accept labels that look like a measured quantity, or like remarks.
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
        categorical and whose dates are datetime64. Missing values are NaN or NaT.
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
    arguments = dict(locals())
    del arguments["as_frame"]
    table = read_table(**arguments)
    is_numeric = all(dtype.kind in "biuf" for dtype in table.X.dtypes)
    return _matrix(table.X) if is_numeric and not as_frame else table.X, table.y


def read_table(
    path: StrPath,
    *,
    like: Any = None,
    labels: bool = True,
    keep: Column | Sequence[Column] = (),
    columns: Mapping[Column, str] | None = None,
    **options: Any,
) -> Dataset:
    """Read a file as `read_dataset` does, and also say what its columns are.

    Parameters
    ----------
    path : str or path
    like : str, path, Dataset or fitted model, optional
        The training file, or what was made of it. With a file, `target`, `ignore` and `nominal`
        speak of that file.
    labels : bool, default True
        If False the file needs no labels, every row is kept and `y` is empty. A column that
        `target`, the format or its name marks as the labels is still no feature.
    keep : column or list of columns
        Columns to return in `kept` as well, exactly as they are spelled.
    columns : dict, optional
        The kinds of some columns, as for `AutoClassifier`.
    **options
        Those of `read_dataset`, except `as_frame`.

    Returns
    -------
    Dataset

    Examples
    --------
    >>> read_table("iris").schema.features[0]
    'sepal length (cm)'
    """
    settings = _checked(
        Options(labels=labels, keep=_as_list(keep), columns=dict(columns or {}), **options)
    )
    if isinstance(like, str | bytes | os.PathLike):
        training = replace(settings, labels=True, keep=(), unlabelled="drop")
        like = make_dataset(_opened(like, training, None), training, None)
        settings = replace(settings, target=None, ignore=(), nominal=(), columns={})
    if isinstance(like, Dataset):
        like = Training.of_schema(like.schema, pd.unique(like.y[pd.notna(like.y)]))
    elif like is not None:
        like = Training.of_model(like)
    if like and like.schema:
        settings = replace(settings, missing=[*settings.missing, *like.schema.missing])
    return make_dataset(_opened(path, settings, like), settings, like)


def _checked(options: Options) -> Options:
    check_choice("format", options.format, (None, *FORMATS))
    check_choice("decimal", options.decimal, (None, ".", ","))
    check_choice("quote", options.quote, (None, '"', "'"))
    check_choice("unlabelled", options.unlabelled, ("drop", "keep", "error"))
    check_integer("n_features", options.n_features, optional=True)
    check_integer("max_bytes", options.max_bytes)
    if options.day_first is not None:
        check_flag("day_first", options.day_first)
    return replace(
        options,
        ignore=_as_list(options.ignore),
        nominal=_as_list(options.nominal),
        missing=[tidy(spell(word)) for word in _as_list(options.missing)],
        day_first=None if options.day_first is None else bool(options.day_first),
    )


def _opened(path: Any, options: Options, like: Training | None) -> Sheet:
    source = os.fsdecode(path)
    if source != "-" and (os.path.isdir(source) or not os.path.exists(source)):
        from timedlearn.io._data import named  # scikit-learn's data sets take long to import

        if isinstance(path, str) and (name := named.known_name(source)):
            return named.named_sheet(name)
        if not os.path.isdir(source):
            is_word = not set(source) & set("./\\")
            names = f", and the data sets known by name are {', '.join(named.NAMES)}" * is_word
            raise FileNotFoundError(errno.ENOENT, f"No such file{names}", source)
    data = content.read_bytes(source, options.max_bytes)
    return _sheet("standard input" if source == "-" else source, data, options, like)


def _sheet(source: str, data: bytes, options: Options, like: Training | None) -> Sheet:
    """Recognise a file's bytes, and open them with the reader for that format."""
    raw = data
    # A LibOPF row count can spell any magic number, so the exact size is tried first.
    if not _libopf.is_data_set(data):
        data = content.unpack(source, data, options.max_bytes)
    format = options.format
    if format == "libopf" or (format is None and _libopf.is_data_set(data)):
        return arrays.libopf_sheet(source, data, options)
    if format == "excel" or workbook.is_workbook(data):
        return workbook.workbook_sheet(source, data, options, like)
    if format in ("parquet", "feather") or arrow.is_arrow(data):
        return arrow.arrow_sheet(source, data, options)
    for magic, what in _UNREAD.items():
        if data.startswith(magic):
            raise ValueError(f"{source} is {what}.")
    if format == "npz" or data.startswith(ZIP):
        return arrays.npz_sheet(source, data, options)
    if format is None and options.encoding is None and _libopf.looks_binary(data):
        return arrays.libopf_sheet(source, data, options)

    data = content.as_utf8(source, data, options.encoding)
    if not data or data.isspace():
        raise ValueError(f"{source} is empty.")
    if format in ("arff", "keel") or (format is None and arff.is_arff(data)):
        return arff.arff_sheet(source, data, options)
    if format in (None, "opfython") and arrays.is_json(data):
        return arrays.json_sheet(source, data)
    if format == "libsvm" or (format is None and libsvm.is_libsvm(data)):
        return libsvm.libsvm_sheet(source, data, options)
    if format == "libopf-text" or (format is None and csv.is_libopf_text(data)):
        return csv.libopf_text_sheet(source, data, options)
    is_unchanged = os.path.isfile(source) and data == raw.removeprefix(codecs.BOM_UTF8)
    return csv.csv_sheet(
        source, data, options, like, path=os.path.abspath(source) if is_unchanged else None
    )


def _as_list(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | Real) else list(given)


def _matrix(X: pd.DataFrame) -> NDArray[Any]:
    """Take the frame's array without a copy; pandas marks it read-only, but the frame is ours."""
    matrix = X.to_numpy()
    matrix.setflags(write=True)
    return matrix
