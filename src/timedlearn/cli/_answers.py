"""The file of answers that ``predict`` and ``cluster`` write: a label, or a line, for each row."""

import re
import sys
from collections.abc import Collection
from contextlib import suppress
from csv import QUOTE_NONE
from functools import partial
from typing import Any

import pandas as pd

from timedlearn.cli._output import one_line, write_text
from timedlearn.cli._overwrite import Output
from timedlearn.io import write_table

_TABLE_NAME = re.compile(r"\.(csv|tsv|xlsx|parquet|feather)(\.(gz|bz2|xz))?$", re.I)
_ADDED_COLUMN = re.compile(r"P\(.*\)|reason \d")
_AS_TYPED: dict[str, Any] = {"header": None, "dtype": str, "na_filter": False, "nrows": 1000}


def write_answers(
    output: str | None, title: str, labels: Any, kept: pd.DataFrame, *added: pd.DataFrame
) -> None:
    """Write a label for each row; as a table if `output` is named as one or has further columns.

    The columns `kept` come before the labels. None and "-" stand for standard output.
    """
    if not (len(kept.columns) or added or _TABLE_NAME.search(output or "")):
        write_text(output, "".join(f"{one_line(str(label))}\n" for label in labels.tolist()))
        return
    column = pd.Series(labels, name=f"predicted {title}" if title in kept else title)
    table = pd.concat([kept, column, *added], axis=1)
    write_table(output if output and output != "-" else sys.stdout, table)


def answers_output(path: str | None, title: str, classes: Any, keep: Collection[str]) -> Output:
    """Describe the file for `check_outputs`. `classes` is None for clusters, which are numbered."""
    return Output(path, "list of labels", is_earlier=partial(_is_earlier, title, classes, keep))


def _is_earlier(title: str, classes: Any, keep: Collection[str], path: str) -> bool:
    """Tell answers from a data file of the same format, by their labels or their columns."""
    with suppress(Exception):  # whatever a library cannot read was not written by it
        first, *lines = pd.read_csv(path, sep="\x1f", quoting=QUOTE_NONE, **_AS_TYPED)[0]
        known = {one_line(str(label)) for label in (() if classes is None else classes)}
        is_label = str.isdecimal if classes is None else known.__contains__
        is_head = first == title or is_label(first)
        if first.startswith('{"labels": [') or (is_head and all(map(is_label, lines))):
            return True
    with suppress(Exception):
        header = [name.lstrip("'") for name in _header(path)]
        *before, last = own = [name for name in header if not _ADDED_COLUMN.fullmatch(name)]
        kept = {name.strip().casefold() for names in keep for name in (names, *names.split(","))}
        others = {name.casefold() for name in before} - kept
        are_kept = len(others) <= sum(map(str.isdecimal, kept))  # a column may be given by number
        return last == f"predicted {title}" or (last == title and (are_kept or own != header))
    return False


def _header(path: str) -> list[str]:
    named = _TABLE_NAME.search(path)
    suffix = named[1].lower() if named else "csv"
    if suffix in ("parquet", "feather"):
        return list(getattr(pd, f"read_{suffix}")(path))
    if suffix == "xlsx":
        (table,) = pd.read_excel(path, None, **_AS_TYPED).values()  # other sheets are the user's
    else:
        table = pd.read_csv(path, sep="\t" if suffix == "tsv" else ",", **_AS_TYPED)
    return table.iloc[0].tolist()
