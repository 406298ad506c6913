"""Read a column as class labels, and refuse one that is a quantity or a column of remarks."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._table import Vocabulary, folded, is_date, listed, spell, warn
from timedlearn.io._data import numerals
from timedlearn.io._data.text_column import FEW_CODES, RARE, TextColumn

_FORCE = "If they are classes all the same, pass `force_classes=True`."
_REMARKS = re.compile(r"(remark|note|comment|description)s?")
_WHOLE = re.compile(r"(?!0\d+$|[-+]?[1-9]\d{0,2},\d{3}$)[-+]?\d+([.,]\d*)?([eE][-+]?\d\d?)?")
_SMALL_FILE = 20  # rows, in which every label may well occur once


def lacks_label(column: TextColumn) -> NDArray[np.bool_]:
    """Mark the words that are no label. Beside text, "NA" and "None" may be classes."""
    if column.is_declared_nominal:
        return column.among([""])
    return column.among(["", "#N/A"]) if column.is_text.any() else column.is_missing


def read_labels(column: TextColumn, *, check: bool) -> NDArray[Any]:
    """Return whole numbers as int64, and anything else as text. `check` refuses a quantity."""
    if not column.is_declared_nominal:
        _point_out_gaps(column)
    check = check and not column.options.force_classes and not column.is_declared_nominal
    whole = [_integer(word) for word in column.words]
    if None not in whole:
        y = np.array(whole, dtype=np.int64)[column.codes]
        if check:
            _refuse_measurement(column, y)
        return y
    if check:
        _check_text_labels(column)
    words = column.one_spelling(are_labels=True)
    wide = 4 * max(map(len, words)) * len(column.codes) > column.options.max_bytes
    return np.array(words, dtype=object if wide else str)[column.codes]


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


def check_guess(column: TextColumn, likely: Callable[[], list[str]]) -> None:
    """Refuse a column that was taken for the labels only because it is the last, if it is remarks.

    `likely` gives the names of the other columns that could be classes.
    """
    is_label = ~lacks_label(column)
    rows, distinct = column.counts[is_label].sum(), is_label.sum()
    is_varied = rows >= RARE and distinct > (0.5 if distinct > FEW_CODES else 0.8) * rows
    if 2 * rows < len(column.codes) and column.options.unlabelled == "drop":
        reason = f"{len(column.codes) - rows:,} of its {len(column.codes):,} cells are empty"
    elif is_varied and 2 * column.is_text.sum() > distinct:
        reason = f"it has {distinct:,} different values in {rows:,} rows"
    elif _REMARKS.fullmatch(folded(column.name)):
        reason = "its name suggests remarks"
    elif column.where(is_date)[is_label].all():
        reason = "it holds dates"
    else:
        return
    others = likely()
    if others or (rows >= _SMALL_FILE and is_varied):
        raise ValueError(
            f"{column.title} is the last, but is hardly the labels: {reason}. Name the column of "
            "labels with `target=COLUMN`." + f" Likely ones: {listed(others)}." * bool(others)
        )


def _integer(word: str) -> int | None:
    """Read "7", "+7" or "7.0", but not "007" or "1,000", whose spelling would be lost."""
    if not _WHOLE.fullmatch(word):
        return None
    number = Decimal(word.replace(",", "."))
    return int(number) if abs(number) < 2**63 and number == int(number) else None


def _point_out_gaps(column: TextColumn) -> None:
    """Warn of labels such as "nan". "NA" and "None" are often real, unless they are rare."""
    is_common = RARE * column.counts >= np.median(column.counts)
    doubtful = column.is_missing & ~(column.among(("NA", "na", "None")) & is_common)
    if words := sorted(column.words[doubtful]):
        warn(
            f"{column.title}: {listed(words)} is read as a class. If it means a gap, pass "
            f"`missing={words!r}`."
        )


def _check_text_labels(column: TextColumn) -> None:
    is_name = (column.words == column.name) & column.is_text & column.sheet.named
    if is_name.any() and column.counts[is_name][0] < np.median(column.counts):
        raise column.error(is_name, "{} repeats the header. Remove the row.")
    if column.is_number.sum() <= column.is_text.sum():
        return
    fractions = column.is_number & ~np.array([numerals.is_whole(word) for word in column.words])
    if fractions.any():
        raise column.error(
            fractions,
            "the label {} is not a whole number, so this is a numeric target (regression), not "
            f"a classification set. Name the column of classes with `target=COLUMN`. {_FORCE}",
        )
    if text := sorted(column.words[column.is_text]):
        warn(f"{column.title}: because of {listed(text)}, every label is read as text.")


def _refuse_measurement(column: TextColumn, y: NDArray[np.int64]) -> None:
    """Refuse whole numbers that are mostly unique, or whose histogram is one hill."""
    if len(column.words) <= FEW_CODES:
        return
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
        f"{column.title}: these are {len(values):,} whole numbers from {values[0]} to "
        f"{values[-1]} and {reason}, so this looks like a numeric target (regression), not a "
        f"classification set. Name the column of classes with `target=COLUMN`. {_FORCE}"
    )
