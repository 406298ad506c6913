"""Read a column as class labels, and refuse one that is a quantity or a column of remarks.

Rules run on the column's distinct words, or on their still fewer shapes, and not on its rows.
"""

import re
from collections.abc import Callable, Collection, Iterable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from timedlearn._table import (
    MISSING,
    Vocabulary,
    folded,
    is_date,
    listed,
    quoted,
    same_spellings,
    shapes,
    spell,
    tidy,
    warn,
)
from timedlearn.io._data.sheet import Options, Sheet, is_number, is_whole

#: Up to this many distinct whole numbers are taken for codes without a second look.
FEW_CODES = 20
#: A word is rare beside another that is this many times as common.
_RARE = 5
_SMALL_FILE = 20  # rows, in which every label may well occur once
_FORCE = (
    "so this looks like a numeric target (regression), not a classification set. Name the column "
    "of classes with `target=COLUMN`. If they are classes all the same, pass `force_classes=True`."
)
_REMARKS = re.compile(r"(remark|note|comment|description)s?")
_WHOLE = re.compile(r"(?!0\d+$|[-+]?[1-9]\d{0,2},\d{3}$)[-+]?\d+([.,]\d*)?([eE][-+]?\d\d?)?")


class Labels:
    """A sheet's column as its tidy, distinct `words`, in which every gap is the empty word."""

    def __init__(self, sheet: Sheet, column: int, cells: pd.Series, options: Options) -> None:
        self.sheet, self.column, self.cells, self.options = sheet, column, cells, options
        self.title = f"{sheet.source}, {sheet.column(column)}"
        self.is_declared = sheet.kinds.get(column) == "category"
        codes, distinct = pd.factorize(cells)
        gaps, typed = {*sheet.gaps, *options.missing}, [tidy(spell(each)) for each in distinct]
        typed = ["" if word in gaps else word for word in typed] + [""] * bool((codes < 0).any())
        merged, self.words = pd.factorize(np.array(typed, dtype=object))
        self.codes = merged[codes]
        self.counts = np.bincount(self.codes)
        self.is_number, self.is_missing = self._where(is_number), self._among(MISSING)
        self.is_text = ~(self.is_number | self.is_missing)
        # Beside text, "NA" and "None" may be classes.
        self.is_gap = self._among([""] if self.is_declared else ["", "#N/A"])
        if not (self.is_declared or self.is_text.any()):
            self.is_gap = self.is_missing

    def read(self, *, check: bool) -> tuple[NDArray[Any], NDArray[np.intp] | None]:
        """Return the labels, and the rows to keep if not all. `check` refuses a quantity."""
        if not self.is_gap.any():
            return self._classes(check), None
        if self.is_gap.all():
            cure = "All are, so name another column with `target=COLUMN`."
            raise self._error(self.is_gap, f"the label is missing. {cure}")
        if self.options.unlabelled == "error":
            raise self._error(self.is_gap, "the label is missing. Fill it in or remove the row.")
        is_blank = self.is_gap[self.codes]
        rows, blank = np.flatnonzero(~is_blank), self.cells.index[is_blank]
        y = Labels(self.sheet, self.column, self.cells.iloc[rows], self.options)._classes(check)
        if self.options.unlabelled == "keep":
            every = np.full(len(self.codes), None, dtype=object)
            every[rows] = y
            return every, None
        places = ", ".join(map(self.sheet.row, blank[:3]))
        more = f" and {len(blank) - 3:,} more" * (len(blank) > 3)
        warn(f"{self.title}: rows with no label are left out: {places}{more}.")
        return y, rows

    def check_guess(self, likely: Iterable[str]) -> None:
        """Refuse a column that was taken only because it is the last, if it is remarks.

        `likely` names the other columns that could be classes.
        """
        is_label, n_rows = ~self.is_gap, len(self.codes)
        rows, distinct = self.counts[is_label].sum(), is_label.sum()
        is_varied = rows >= _RARE and distinct > (0.5 if distinct > FEW_CODES else 0.8) * rows
        if 2 * rows < n_rows and self.options.unlabelled == "drop":
            reason = f"{n_rows - rows:,} of its {n_rows:,} cells are empty"
        elif is_varied and 2 * self.is_text.sum() > distinct:
            reason = f"it has {distinct:,} different values in {rows:,} rows"
        elif _REMARKS.fullmatch(folded(self.sheet.names[self.column])):
            reason = "its name suggests remarks"
        elif self._where(is_date)[is_label].all():
            reason = "it holds dates"
        else:
            return
        others = list(likely)
        if others or (rows >= _SMALL_FILE and is_varied):
            raise ValueError(
                f"{self.title} is the last, but is hardly the labels: {reason}. Name the column of "
                "labels with `target=COLUMN`." + f" Likely ones: {listed(others)}." * bool(others)
            )

    def _classes(self, check: bool) -> NDArray[Any]:
        """Return whole numbers as int64, and anything else as text."""
        if not self.is_declared:
            self._point_out_gaps()
        check = check and not self.options.force_classes and not self.is_declared
        words = self.words.tolist()
        if None not in map(_integer, words):
            y = np.array(list(map(_integer, words)), dtype=np.int64)[self.codes]
            if check and len(words) > FEW_CODES:
                self._refuse_measurement(y)
            return y
        if check:
            self._check_text()
        if not self.is_declared:
            asked = self.options.ignore_case
            words = same_spellings(words, self.counts, asked, self.title, are_labels=True)
        is_wide = 4 * max(map(len, words)) * len(self.codes) > self.options.max_bytes
        return np.array(words, dtype=object if is_wide else str)[self.codes]

    def _point_out_gaps(self) -> None:
        """Warn of labels such as "nan". "NA" and "None" are often real, unless they are rare."""
        is_common = _RARE * self.counts >= np.median(self.counts)
        doubtful = self.is_missing & ~(self._among(("NA", "na", "None")) & is_common)
        if words := sorted(self.words[doubtful]):
            warn(
                f"{self.title}: {listed(words)} is read as a class. If it means a gap, pass "
                f"`missing={words!r}`."
            )

    def _check_text(self) -> None:
        is_name = self._among([self.sheet.names[self.column]]) & self.is_text & self.sheet.named
        if is_name.any() and self.counts[is_name][0] < np.median(self.counts):
            raise self._error(is_name, "{} repeats the header. Remove the row.")
        if self.is_number.sum() <= self.is_text.sum():
            return
        for n in np.flatnonzero(self.is_number):
            if not is_whole(word := self.words[n]):
                problem = f"the label {{}} is not a whole number, {_FORCE}"
                raise self._error(self.words == word, problem)
        if text := sorted(self.words[self.is_text]):
            warn(f"{self.title}: because of {listed(text)}, every label is read as text.")

    def _refuse_measurement(self, y: NDArray[np.int64]) -> None:
        """Refuse whole numbers that are mostly unique, or whose histogram is one hill."""
        values, counts = np.unique(y, return_counts=True)
        # Neighbouring codes of classes have unrelated sizes; neighbouring ages do not.
        heights = np.log(counts)
        is_smooth = len(values) > FEW_CODES and np.mean(np.diff(heights) ** 2) < 0.5 * heights.var()
        if 2 * len(values) > len(y):
            reason = "few of them repeat"
        elif is_smooth and 20 * max(counts[0], counts[-1]) <= counts.max():
            reason = "their counts rise to one peak and fall again"
        else:
            return
        raise ValueError(
            f"{self.title}: these are {len(values):,} whole numbers from {values[0]} to "
            f"{values[-1]} and {reason}, {_FORCE}"
        )

    def _where(self, test: Callable[[str], Any]) -> NDArray[np.bool_]:
        """Mark the words whose shape passes `test`."""
        distinct, shape = shapes(self.words.tolist())
        return np.array([bool(test(each)) for each in distinct])[shape]

    def _among(self, words: Collection[str]) -> NDArray[np.bool_]:
        return np.array([word in words for word in self.words])

    def _error(self, is_bad: NDArray[np.bool_], problem: str) -> ValueError:
        """Report the first row of a marked word; ``{}`` in `problem` stands for the word."""
        row = int(np.argmax(is_bad[self.codes]))
        problem = problem.replace("{}", quoted(self.words[self.codes[row]]), 1)
        return ValueError(f"{self.sheet.place(self.cells.index[row], self.column)}: {problem}")


def spelled_as(classes: NDArray[Any], y: NDArray[Any]) -> NDArray[Any]:
    """Give each label that is one of `classes` that class's own spelling and type."""
    labels, codes = np.unique(y, return_inverse=True)
    words = list(map(spell, labels))
    found = Vocabulary(map(spell, classes)).positions(words)
    if (found >= 0).all():
        return classes[found][codes]
    if isinstance(classes[0], str):
        return np.where(found < 0, words, classes[found])[codes]
    if y.dtype.kind == "i" or (found < 0).all():
        return y
    return np.where(found < 0, labels.astype(object), classes[found].astype(object))[codes]


def _integer(word: str) -> int | None:
    """Read "7", "+7" or "7.0", but not "007" or "1,000", whose spelling would be lost."""
    if not _WHOLE.fullmatch(word):
        return None
    number = Decimal(word.replace(",", "."))
    return int(number) if abs(number) < 2**63 and number == int(number) else None
