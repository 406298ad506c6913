"""The file that ``label`` writes: each answer in turn, with its row's number and a check of it.

Invariant: the file is replaced whole after each answer, so a kill at any moment loses none.
"""

import json
import os
import re
import zlib

import pandas as pd

from timedlearn.io import read_table, write_table

_COLUMNS = ["row", "label", "check"]
_HEADER = re.compile(rb'(\xef\xbb\xbf)?"?row"?([,;\t])"?label"?\2"?check"?\s*')


def is_labels_file(path: str) -> bool:
    with open(path, "rb") as file:
        return _HEADER.match(file.read(64)) is not None


class LabelsFile:
    """`labels` maps rows of `cells`, from 0, to their labels in the order that they were given."""

    def __init__(self, path: str, cells: pd.DataFrame, source: str) -> None:
        if re.search(r"\.(xlsx|parquet|feather|gz|bz2|xz)$", path, re.I):
            raise ValueError(f"{path}: labels are written as plain CSV. Name the file so.")
        self._path, self._cells, self._stamp = path, cells, _stamp(path)
        self.labels: dict[int, str] = {}
        self._checks: dict[int, str] = {}
        if (
            self._stamp
            and is_labels_file(path)
            and os.path.getsize(path) > len("row,label,check\r\n")
        ):
            lines = read_table(path, labels=False, header=True, keep=_COLUMNS).kept[_COLUMNS]
            for number, label, check in lines.itertuples(index=False):
                row = int(number) - 1 if number.isdecimal() else -1
                if not 0 <= row < len(cells) or check != self._check(row):
                    raise ValueError(
                        f"{path} has a label for row {number}, but {source} has other cells there. "
                        "Give the file and the options that it was made with, or another output."
                    )
                if label:
                    self.labels[row] = label

    def add(self, row: int, label: str) -> None:
        self._write(self.labels | {row: label})

    def undo(self) -> int:
        """Take the last answer back, and return its row."""
        *earlier, (row, _) = self.labels.items()
        self._write(dict(earlier))
        return row

    def _write(self, labels: dict[int, str]) -> None:
        if _stamp(self._path) != self._stamp:
            raise ValueError(f"{self._path} was changed by another program. Start again to resume.")
        lines = [(row + 1, label, self._check(row)) for row, label in labels.items()]
        write_table(self._path, pd.DataFrame(lines, columns=_COLUMNS))
        self.labels, self._stamp = labels, _stamp(self._path)

    def _check(self, row: int) -> str:
        """Sum the row's cells up. The letter keeps a spreadsheet from making a number of it."""
        if row not in self._checks:
            cells = json.dumps([str(cell) for cell in self._cells.iloc[row]])
            self._checks[row] = f"x{zlib.crc32(cells.encode()):08x}"
        return self._checks[row]


def _stamp(path: str) -> tuple[int, int] | None:
    return (os.stat(path).st_mtime_ns, os.path.getsize(path)) if os.path.isfile(path) else None
