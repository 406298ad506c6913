"""`open_output` and `write_table`: results in files that appear whole or not at all."""

import bz2
import csv
import gzip
import io
import itertools
import lzma
import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import numpy as np
import pandas as pd

from timedlearn._output import StrPath, atomic_write, check_writable
from timedlearn._table import spell
from timedlearn.io._data.csv_quotes import guard
from timedlearn.io._data.sheet import needed

_COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": lambda data: gzip.compress(data, 6, mtime=0),
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
}
_SHEET_ROWS, _SHEET_COLUMNS = 2**20, 2**14
_IN_APOSTROPHES = re.compile(r"'(?<![^,\t\n]')[^\n]*'(?![^,\t\n])")


def open_output(path: StrPath) -> AbstractContextManager[BinaryIO]:
    """Open a binary file that replaces `path` only if the ``with`` block ends well.

    The call itself only checks that `path` can be written, so it may come before long work.

    Parameters
    ----------
    path : str or path
        A name that ends in ``.gz``, ``.bz2`` or ``.xz`` is compressed.

    Returns
    -------
    context manager

    Raises
    ------
    OSError
        If `path` cannot be written.
    """
    check_writable(path)
    compress = _COMPRESSORS.get(Path(os.fsdecode(path)).suffix.lower())
    return _compressed(path, compress) if compress else atomic_write(path)


def write_table(path: StrPath | TextIO, table: pd.DataFrame) -> None:
    """Write results, such as predictions, as a table with a header.

    In CSV and TSV, text that a spreadsheet would run as a formula gets an apostrophe in front.

    Parameters
    ----------
    path : str, path or text stream
        ``.tsv``, ``.xlsx``, ``.parquet`` and ``.feather`` name their formats, and anything else
        gets CSV. A further ``.gz``, ``.bz2`` or ``.xz`` compresses the file.
    table : DataFrame
    """
    suffix = suffix_of(path) if isinstance(path, str | os.PathLike) else ""
    if suffix in (".parquet", ".feather"):
        content = typed_file(table, suffix[1:])
    elif suffix == ".xlsx":
        content = _workbook(table)
    else:
        content = delimited(table, "\t" if suffix == ".tsv" else ",")
    if isinstance(path, str | os.PathLike):
        with open_output(path) as file:
            file.write(content)
    else:
        path.write(content.decode("utf-8-sig"))


def suffix_of(path: StrPath) -> str:
    """Return the suffix that names a file's format, before any that compresses it."""
    name = Path(os.fsdecode(path).lower())
    return (Path(name.stem) if name.suffix in _COMPRESSORS else name).suffix


def delimited(table: pd.DataFrame, separator: str) -> bytes:
    """Lay out a table whose text stays text in a spreadsheet."""
    rows = [[guard(str(name)) for name in table], *spelled_rows(table, guard, "")]
    for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL):
        out = io.StringIO()
        csv.writer(out, delimiter=separator, lineterminator="\n", quoting=quoting).writerows(rows)
        if not _IN_APOSTROPHES.search(text := out.getvalue()):  # which would be read as quotes
            break
    return text.encode("ascii" if text.isascii() else "utf-8-sig")  # Excel needs the mark


def spelled_rows(table: pd.DataFrame, text: Callable[[str], str], missing: str) -> Iterator[Any]:
    """Spell each distinct value once, and pass all but numbers through `text`."""

    def spelled(column: pd.Series) -> Any:
        codes, distinct = pd.factorize(column)
        values = distinct.tolist()  # so a float32 gets the digits that its float64 needs
        is_numeric = column.dtype.kind in "iuf"
        words = [spell(value) if is_numeric else text(spell(value)) for value in values]
        return np.array([*words, missing], dtype=object)[codes]

    return zip(*(spelled(column) for _, column in table.items()), strict=True)


def typed_file(table: pd.DataFrame, format: str) -> bytes:
    """Return the bytes of a "parquet" or "feather" file."""
    needed("pyarrow", "parquet", f"Writing {format.title()}")
    out = io.BytesIO()
    getattr(table.reset_index(drop=True), f"to_{format}")(out)
    return out.getvalue()


def _workbook(table: pd.DataFrame) -> bytes:
    openpyxl = needed("openpyxl", "excel", "Writing a workbook")
    if len(table) >= _SHEET_ROWS or table.shape[1] > _SHEET_COLUMNS:
        raise ValueError(
            f"A workbook's sheet holds at most {_SHEET_ROWS:,} rows, the header among them, and "
            f"{_SHEET_COLUMNS:,} columns, but the table has {len(table):,} rows and "
            f"{table.shape[1]:,} columns. Write CSV or Parquet instead."
        )
    out = io.BytesIO()
    try:
        with pd.ExcelWriter(out, engine="openpyxl") as writer:
            table.to_excel(writer, index=False)
            for cell in itertools.chain.from_iterable(writer.book.active):
                if isinstance(cell.value, str):
                    cell.data_type = "s"  # never a formula
    except openpyxl.utils.exceptions.IllegalCharacterError:
        raise ValueError("A workbook cannot hold control characters. Write CSV instead.") from None
    return out.getvalue()


@contextmanager
def _compressed(path: StrPath, compress: Callable[[bytes], bytes]) -> Iterator[BinaryIO]:
    content = io.BytesIO()
    yield content
    with atomic_write(path) as file:
        file.write(compress(content.getvalue()))
