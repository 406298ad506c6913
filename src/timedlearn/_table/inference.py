"""Decide from a sample what each column is.

The rules look at what the cells say, not at how they are stored, so a file and a frame agree. Only
a categorical dtype counts as the user's word. Most columns are settled by a few hundred rows.
"""

import math
import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from timedlearn._runtime import checkpoint
from timedlearn._table import identifiers
from timedlearn._table.cells import Cells, Words
from timedlearn._table.columns import (
    FEW_VALUES,
    IGNORED,
    NUMBER,
    TRUTHS,
    Category,
    Column,
    Date,
    Number,
    Text,
)
from timedlearn._table.dates import is_date
from timedlearn._table.messages import quoted
from timedlearn._table.numerals import parse_number
from timedlearn._table.spellings import as_date, as_number
from timedlearn._table.words import MISSING, spell

_WORD = re.compile(r"[\u3000-\ud7ff]|\S+")  # East Asian scripts have no spaces
_FIRST_LOOK = 24  # rows, on which most columns prove to be no identifier, or to be long texts
_SECOND_LOOK = 500
_SEARCHED_ROWS = (
    2**15
)  # for a cell that is no gap; a file, which has no deadline, is searched whole
_SENTENCE = 5  # words; cells of so many are text even if they repeat
_MOST_SUSPECTS = 32
_NO_NUMERALS = ("boolean", "timedelta", "timedelta64")  # objects that are numbers all the same


@dataclass(frozen=True)
class Inference:
    """The cells, and what the user has said of them, as `Schema.infer` takes it."""

    cells: Cells
    kinds: dict[int, str]
    day_first: bool | None
    decimal: str | None
    missing: frozenset[str]
    ignore_case: bool | None
    counters: bool
    texts: bool

    @cached_property
    def sample(self) -> NDArray[np.intp]:
        """Rows in random order."""
        n_rows = self.cells.shape[0]
        size = min(n_rows, max(1000, 8 * math.isqrt(n_rows)))
        return np.random.default_rng(0).choice(n_rows, size, replace=False)

    def columns(self) -> dict[int, Column]:
        """Return every column that is not plainly numbers."""
        cells, width = self.cells, self.cells.shape[1]
        if cells.is_sparse and set(self.kinds.values()) - {"number", "ignored"}:
            raise ValueError("A column of a sparse matrix can only be a 'number' or 'ignored'.")
        others = cells.not_numbers()
        found = self._with_shared_spelling(
            {j: self._column(j) for j in sorted({*others, *self.kinds})}
        )
        with_names = found if cells.is_sparse else found | self._numbered(found)
        if sum(column.kind == "ignored" for column in with_names.values()) < width:
            found = with_names  # else the counters are all that there is
        return {j: found[j] for j in sorted(found) if found[j] is not NUMBER}

    def _column(self, j: int) -> Column:
        checkpoint()
        cells, kind, storage = self.cells, self.kinds.get(j), self.cells.storage(j)
        is_as_spelled = (kind == "category" or cells.is_declared(j)) and not self.ignore_case
        category = Category(ignore_case=False if is_as_spelled else self.ignore_case)
        if kind in ("ignored", "text", "category"):
            return {"ignored": IGNORED, "text": Text(), "category": category}[kind]
        if storage == "complex":
            raise ValueError(f"{cells.title(j)} holds complex numbers, which are not supported.")
        if storage in ("number", "duration", "date"):
            return Date(zone=cells.zone(j)) if (kind or storage) == "date" else NUMBER
        listed = cells.categories(j) if cells.is_declared(j) and not kind else None
        if listed and len(listed) < cells.shape[0] / 2 and _are_surely_categories(listed):
            return category
        first = cells.distinct(j, self.sample[:_FIRST_LOOK])[0]
        if pd.api.types.infer_dtype(first) in _NO_NUMERALS and not cells.is_declared(j):
            return NUMBER
        if self.texts and not kind and len(first) > FEW_VALUES and _n_words(first) > 2 * _SENTENCE:
            return Text()
        words = self._words(j)
        pairs = zip(words.words, words.counts.tolist(), strict=True)
        counts = Counter({word: n for word, n in pairs if word not in MISSING})
        if kind == "date" and all(map(parse_number, counts)):
            return Date()
        if not counts:
            return NUMBER if kind else Column(is_numeric=True)
        found: Column | None = None
        if kind != "number":
            found = as_date(cells, j, counts, first, needs_order=self.day_first is None)
        if found is None and kind != "date":
            found = as_number(cells, j, counts, is_forced=bool(kind), has_mark=bool(self.decimal))
        if found is None and kind:
            commonest = next(
                w for w, _ in counts.most_common() if kind == "date" or not parse_number(w)
            )
            raise ValueError(
                f"{cells.title(j)} cannot be read as a {kind}: it has cells such as "
                f"{quoted(commonest)}."
            )
        return found or self._of_words(j, words) or category

    def _words(self, j: int) -> Words:
        """Return a sample's words; if it is nearly all gaps, those of a fuller run of rows."""
        cells = self.cells
        words = cells.words(j, self.sample[:_SECOND_LOOK], self.missing)
        for _, rows in cells.pieces(slice(None if cells.source else _SEARCHED_ROWS)):
            if len(words.codes) == cells.shape[0] or _n_filled(words) >= _FIRST_LOOK:
                break
            words = max(words, cells.words(j, rows, self.missing), key=_n_filled)
        return words

    def _of_words(self, j: int, words: Words) -> Column | None:
        """Return what a column of words is, if no category."""
        counts, n_sampled, n_rows = words.counts, len(words.codes), self.cells.shape[0]
        if len(counts) < identifiers.LEAST_UNIQUE or (
            len(counts) <= FEW_VALUES and counts.max() > 1
        ):
            return None
        n_words = _n_words(words.words[:: max(1, len(counts) // 50)])
        if self.texts and n_words >= _SENTENCE:
            return Text()
        if (
            n_sampled < len(self.sample) // 2 and 3 * len(counts) > counts.sum()
        ):  # repeats may show only in more
            values, codes = self.cells.distinct(j, self.sample[: len(self.sample) // 2])
            is_gap = pd.Index(values, object).isin([*MISSING, *self.missing])
            more = np.bincount(codes[codes >= 0], minlength=len(values))[~is_gap]
            if more.sum() > counts.sum():
                counts, n_sampled = more, len(codes)
        share = min(1.0, n_sampled / n_rows)
        if self.texts and n_words >= 2 and identifiers.rows_per_value(counts, share) < 3:
            return Text()
        return IGNORED if identifiers.are_unique(counts, share) else None

    def _numbered(self, found: dict[int, Column]) -> dict[int, Column]:
        """Find the columns of whole numbers that name or count things, and measure nothing."""
        cells, first, rows = self.cells, np.sort(self.sample[:_FIRST_LOOK]), np.sort(self.sample)
        if len(rows) < identifiers.LEAST_UNIQUE or (self.counters and not cells.named):
            return {}
        checkpoint()
        stored = np.delete(np.arange(cells.shape[1]), list(found)).tolist()
        spelled = [
            j for j, c in found.items() if isinstance(c, Number) and c is not NUMBER and not c.unit
        ]
        read = [
            [(parse_number(spell(cell)) or [np.nan])[0] for cell in cells.values(j, first)]
            for j in spelled
        ]
        could_count = identifiers.could_count(np.column_stack([cells.matrix(stored, first), *read]))
        suspects = set(np.array(stored + spelled, int)[could_count][:_MOST_SUSPECTS].tolist())
        if cells.named and "id" in "".join(cells.names).lower():
            suspects.update(
                j for j in stored + spelled if identifiers.NAMES_AN_ID.search(cells.names[j])
            )
        result = {}
        for j in suspects.difference(self.kinds):
            checkpoint()
            values = found.get(j, NUMBER).read(cells, j, rows, self.missing)
            name = cells.names[j] if cells.named else ""
            if column := identifiers.of_numbers(values, rows, name, self.counters):
                result[j] = column
        return result

    def _with_shared_spelling(self, found: dict[int, Column]) -> dict[int, Column]:
        """What the user says overrules a column's own proof, and that overrules the others'."""
        dates = {j: c for j, c in found.items() if isinstance(c, Date)}
        numbers = {j: c for j, c in found.items() if isinstance(c, Number) and c is not NUMBER}
        orders = {column.day_first for column in dates.values()} - {None}
        marks = {column.decimal for column in numbers.values()} - {None}
        order = orders.pop() if len(orders) == 1 else None
        mark = marks.pop() if len(marks) == 1 else self.cells.decimal
        for j, date in dates.items():
            known = (each for each in (self.day_first, date.day_first, order) if each is not None)
            found[j] = replace(date, day_first=next(known, None))
        for j, number in numbers.items():
            found[j] = replace(number, decimal=self.decimal or number.decimal or mark)
        return found


def _are_surely_categories(words: list[str]) -> bool:
    """Tell it from a categorical's own list of values, which spares reading its rows."""
    if all(map(str.isdigit, words)):
        return True
    return len(words) <= FEW_VALUES and not any(is_date(w) or w.lower() in TRUTHS for w in words)


def _n_filled(words: Words) -> int:
    return sum(
        n for w, n in zip(words.words, words.counts.tolist(), strict=True) if w not in MISSING
    )


def _n_words(cells: "list[str] | NDArray[np.object_]") -> float:
    """Return the mean number of words at the cells' starts."""
    return sum(len(_WORD.findall(str(cell)[:200])) for cell in cells) / len(cells)
