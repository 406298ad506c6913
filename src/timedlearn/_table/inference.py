"""Decide from a sample what each column is, and how it is spelled.

The rules look at what the cells say, not at how they are stored, so a file and a frame agree. Only
a categorical dtype counts as the user's word.

Identifiers and row counters are left out: they say nothing of new rows, and in a file that is
sorted by class they give the label away. Both are known by never repeating. By the birthday
paradox, a sample of a few times the root of the rows is enough to tell that.
"""

import datetime as dt
import math
import re
from collections import Counter
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from timedlearn._runtime import checkpoint
from timedlearn._table import dates
from timedlearn._table.cells import Cells, Words
from timedlearn._table.columns import (
    IGNORED,
    NUMBER,
    TRUTH,
    TRUTHS,
    Category,
    Column,
    Date,
    Number,
    Text,
)
from timedlearn._table.messages import quoted
from timedlearn._table.numerals import CLOCK, Numeral, parse_number
from timedlearn._table.words import MISSING, RARE

FEW_VALUES = 20  # so few are a category, however they look
NAMES_AN_ID = re.compile(r"(?i:(^|[\W_])id\.?$|^id[\W_]|^(user|item|customer)id$)|[a-z]I[Dd]$")

_NAMES_A_COUNTER = re.compile(r"(^|[\W_])(no|nr|number|key|index)\.?$", re.I)
_WORD = re.compile(r"[\u3000-\ud7ff]|\S+")  # East Asian scripts have no spaces
_PADDED = re.compile(r"0\d+")  # as postcodes are
_FIRST_LOOK = 24  # rows, on which most columns prove to be no identifier, or to be long texts
_SECOND_LOOK = 500
_ROWS_AT_ONCE = 2**13
_LONG_TEXT = 100  # characters
_MOST_SUSPECTS = 32
_EXPECTED_REPEATS = 8  # if chance would give so many, it is no chance that there is none


@dataclass(frozen=True)
class Inference:
    """The cells, and what the user has said of them."""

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
        others = (
            () if cells.is_numeric else (j for j in range(width) if cells.storage(j) != "number")
        )
        found = {j: self._column(j, self.kinds.get(j)) for j in sorted({*others, *self.kinds})}
        if not cells.is_sparse:
            numbered = self._numbered(found)
            n_ignored = sum(each.kind == "ignored" for each in (found | numbered).values())
            found |= numbered if n_ignored < width else {}
        return self._with_shared_spelling(found)

    def _column(self, j: int, kind: str | None) -> Column:
        checkpoint()
        storage = self.cells.storage(j)
        is_declared = kind == "category" or (storage == "category" and not self.cells.source)
        category = Category(
            ignore_case=self.ignore_case or (False if is_declared else self.ignore_case)
        )
        if kind in ("ignored", "text", "category"):
            return {"ignored": IGNORED, "text": Text(), "category": category}[kind]
        if storage in ("number", "duration", "date"):
            is_date = kind == "date" or (storage == "date" and kind is None)
            return (
                Date(zone=self.cells.zone(j) if storage == "date" else None) if is_date else NUMBER
            )
        values = self.cells.distinct(j, self.sample[:_FIRST_LOOK])[0]
        if pd.api.types.infer_dtype(values).startswith("timedelta") and not is_declared:
            return NUMBER
        are_long = (
            len(values) > FEW_VALUES and np.median([len(str(v)) for v in values]) > _LONG_TEXT
        )
        if are_long and not kind and self.texts and len(_WORD.findall(str(values[0])[:200])) > 1:
            return Text()
        words = self._words(j)
        counts = Counter(dict(zip(words.words, words.counts.tolist(), strict=True)))
        filled = Counter({word: n for word, n in counts.items() if word not in MISSING})
        if not filled:
            return (
                Date() if kind == "date" else Column(is_numeric=not counts) if not kind else NUMBER
            )
        found = None if kind == "number" else self._as_date(j, filled, values, kind is not None)
        if found is None and kind != "date":
            found = self._as_number(j, filled, kind is not None, is_declared)
        if found is None and kind:
            raise ValueError(
                f"{self.cells.title(j)} cannot be read as a {kind}: it has cells such as "
                f"{quoted(filled.most_common(1)[0][0])}."
            )
        return found or self._as_words(j, words, category)

    def _words(self, j: int) -> Words:
        """Return a sample's words; if it has only gaps, those of the first rows that have more."""
        words = self.cells.words(j, self.sample[:_SECOND_LOOK], self.missing)
        n_rows = self.cells.shape[0] if self.cells.source else min(self.cells.shape[0], 2**15)
        for start in range(0, n_rows, _ROWS_AT_ONCE):
            if any(word not in MISSING for word in words.words):
                break
            checkpoint()
            words = self.cells.words(j, slice(start, start + _ROWS_AT_ONCE), self.missing)
        return words

    def _as_date(self, j: int, counts: Counter[str], values: Any, is_forced: bool) -> Date | None:
        words = list(counts)
        if not any(
            map(dates.is_date, [*words[:: max(1, len(words) // 8)], *counts.most_common(1)[0][:1]])
        ):
            return Date() if is_forced and all(map(parse_number, words)) else None
        by_day, by_month, offsets, has_points = dates.parse_dates(words)
        weights = np.array(list(counts.values()))
        is_read = ~np.isnan(by_day) | ~np.isnan(by_month)
        if 2 * weights[is_read].sum() <= weights.sum():
            return None
        lead = int(np.isnan(by_month).sum() - np.isnan(by_day).sum())
        is_open = bool((is_read & (by_day != by_month) & ~has_points).any())
        for start in range(0, self.cells.shape[0], _ROWS_AT_ONCE):  # the proof may be rare
            if lead or not is_open or self.day_first is not None:
                break
            checkpoint()
            more = dates.parse_dates(self.cells.words(j, slice(start, start + _ROWS_AT_ONCE)).words)
            lead = int(np.isnan(more.by_month).sum() - np.isnan(more.by_day).sum())
        zones = [dates.zone_of(value) for value in values if isinstance(value, dt.datetime)]
        if not zones and not np.isnan(offsets).all():
            zones = np.nan_to_num(offsets[is_read]).astype(int).tolist()
        zone = Counter(zones).most_common(1)[0][0] if zones else None
        return Date(has_strays=not is_read.all(), day_first=lead > 0 if lead else None, zone=zone)

    def _as_number(
        self, j: int, counts: Counter[str], is_forced: bool, is_declared: bool
    ) -> Number | None:
        if len(counts) <= 6 and all(word.lower() in TRUTHS for word in counts):
            return Number(unit=TRUTH)
        words = list(counts)
        if len(words) > 2 * FEW_VALUES and not any(map(parse_number, words[:: len(words) // 16])):
            return None
        numerals = {word: numeral for word in words if (numeral := parse_number(word))}
        strays = Counter({word: n for word, n in counts.items() if word not in numerals})
        if not numerals or (is_forced and 2 * strays.total() > counts.total()):
            return None
        units, marks = Counter[str](), Counter[str]()
        for word, numeral in numerals.items():
            units[numeral.unit] += counts[word] * (numeral.value != 0 or numeral.unit != "")
            marks[numeral.mark] += counts[word]
        signs = [unit for unit, _ in units.most_common() if unit]
        if not is_forced:
            are_whole = all(n.value % 1 == 0 and not n.unit for n in numerals.values())
            if is_declared and (are_whole or len(words) <= FEW_VALUES):
                return None
            if are_whole and RARE * sum(map(bool, map(_PADDED.fullmatch, numerals))) * 4 >= len(
                numerals
            ):
                return None
            are_sizes = len(signs) > 1 and any(sign.isalpha() for sign in signs)  # 500 g, 1 kg
            if are_sizes or _are_codes(numerals, are_whole, strays, counts.total()):
                if self.cells.source and 2 * strays.total() < counts.total():
                    mix = (
                        "units" if are_sizes else f"numbers with text such as {quoted(min(strays))}"
                    )
                    advice = self.cells.as_categories(j)
                    self.cells.tell(
                        j,
                        "mix",
                        f"it mixes {mix}, and is read as categories. To confirm that, {advice}.",
                    )
                return None
        unit = signs[0] if signs else ""
        if unit in ("%", CLOCK) and units[""] > units[unit]:
            unit = ""
        self._check_spelling(j, numerals, marks, unit)
        proven = "," if marks[","] > marks["."] else "." if marks["."] else None
        return Number(has_strays=bool(strays), unit=unit, decimal=proven)

    def _check_spelling(
        self, j: int, numerals: dict[str, Numeral], marks: Counter[str], unit: str
    ) -> None:
        doubtful = next((w for w, n in numerals.items() if not n.mark and n.point != n.comma), None)
        if doubtful and marks["."] and marks[","] and not self.decimal:
            point, comma = (next(w for w, n in numerals.items() if n.mark == m) for m in ".,")
            raise ValueError(
                f"{self.cells.title(j)}: {quoted(doubtful)} is ambiguous, since {quoted(point)} "
                f"and {quoted(comma)} differ in their decimal mark. Write all with one mark"
                + (", or pass `decimal=','` or `decimal='.'`." if self.cells.source else ".")
            )
        if not (source := self.cells.source):
            return
        grouping = {".": ",", ",": "."}.get(source.decimal or "", "none")
        if doubtful and grouping in doubtful and not (self.decimal or marks["."] or marks[","]):
            since = f"since other numbers have {source.decimal!r} as their decimal mark"
            self.cells.tell(
                j, "mark", f"the mark in {quoted(doubtful)} is taken to group thousands, {since}."
            )
        if unit not in ("", CLOCK):
            reading = "as fractions" if unit == "%" else "without it"
            self.cells.tell(j, "unit", f"numbers with the sign {unit} are read {reading}.")
        for word, numeral in numerals.items():
            if len(word) > 15 and word.isdigit() and Decimal(word) != Decimal(numeral.point):
                self.cells.tell(
                    j, "digits", f"{quoted(word)} has too many digits to be kept exactly."
                )

    def _as_words(self, j: int, words: Words, category: Category) -> Column:
        counts, n_rows = words.counts, self.cells.shape[0]
        if len(counts) <= FEW_VALUES and (len(counts) < _FIRST_LOOK // 2 or counts.max() > 1):
            return category
        some = words.words[:: max(1, len(counts) // 50)]
        n_words = sum(len(_WORD.findall(word[:200])) for word in some) / len(some)
        n_sampled = len(words.codes)
        if n_words < 5 and n_sampled < n_rows and 3 * len(counts) > counts.sum():
            n_sampled = max(n_sampled, len(self.sample) // 2)  # repeats may show only now
            values, codes = self.cells.distinct(j, self.sample[:n_sampled])
            is_gap = np.append(pd.Index(values, object).isin([*MISSING, *self.missing]), True)
            counts = np.bincount(codes[~is_gap[codes]], minlength=1)
            counts = counts[counts > 0]
        n_cells, n_filled = counts.sum(), counts.sum() * n_rows / n_sampled
        once, twice = np.sum(counts == 1), np.sum(counts == 2)
        # The distinct values of the whole column, by Chao and Lin (2012).
        share = min(1.0, n_sampled / n_rows)
        unseen = once**2 * (1 - share) / max(2 * twice * (1 - share) + once * share, 1e-9)
        if self.texts and (
            n_words >= 5 or (n_words >= 2 and 3 * (len(counts) + unseen) > n_filled)
        ):
            return Text()
        # A sample of m cells has repeats of about m * m / 2n for each further row a value has.
        is_unique = n_cells - len(counts) <= 0.1 * n_cells**2 / (2 * max(n_filled, 1))
        return IGNORED if is_unique else category

    def _numbered(self, found: dict[int, Column]) -> dict[int, Column]:
        """Find the columns of whole numbers that name or count things, and measure nothing."""
        cells, rows = self.cells, np.sort(self.sample)
        if len(rows) < _FIRST_LOOK // 2 or (self.counters and not cells.named):
            return {}
        checkpoint()
        stored = [j for j in range(cells.shape[1]) if j not in found]
        first = np.sort(cells.matrix(stored, self.sample[:_FIRST_LOOK]), axis=0)
        could_count = (first == np.floor(first.astype(float))).all(axis=0) & (
            first[1:] > first[:-1]
        ).all(axis=0)
        suspects = np.array(stored, int)[could_count][:_MOST_SUSPECTS].tolist()
        suspects += [j for j in stored if cells.named and NAMES_AN_ID.search(cells.names[j])]
        spelled = [j for j, c in found.items() if c.kind == "number" and not getattr(c, "unit", "")]
        result: dict[int, Column] = {}
        for j in {*suspects, *spelled} - set(self.kinds):
            checkpoint()
            if j not in found:
                values = cells.values(j, rows).astype(np.float64)
            elif cells.storage(j) != "duration" and all(
                w.isdigit() for w in cells.words(j, rows[:_FIRST_LOOK]).words
            ):
                words, codes = cells.words(j, rows)
                values = np.array([*(float(w) if w.isdecimal() else 0.5 for w in words), np.nan])[
                    codes
                ]
            else:
                continue
            if column := self._of_numbers(values, rows, cells.names[j] if cells.named else ""):
                result[j] = column
        return result

    def _of_numbers(self, values: NDArray[Any], rows: NDArray[Any], name: str) -> Column | None:
        known = values[~np.isnan(values)]
        if not (np.isfinite(known).all() and (known % 1 == 0).all()):
            return None
        n_distinct, is_named = len(np.unique(known)), NAMES_AN_ID.search(name)
        if n_distinct < len(known):
            return Category(is_numeric=True) if is_named and n_distinct > 2 else None
        if (
            self.counters
            or n_distinct < _FIRST_LOOK // 2
            or (len(known) < len(values) and not is_named)
        ):
            return None
        steps = np.diff(values) / np.diff(rows)
        is_crowded = len(known) ** 2 / (2 * np.ptp(known)) >= _EXPECTED_REPEATS
        counts = is_crowded or (steps == steps[0]).all() or _NAMES_A_COUNTER.search(name)
        return Column(is_numeric=True) if counts or is_named else None

    def _with_shared_spelling(self, found: dict[int, Column]) -> dict[int, Column]:
        """What the user says overrules a column's own proof, and that overrules the others'."""
        orders = {c.day_first for c in found.values() if isinstance(c, Date)} - {None}
        marks = {
            c.decimal
            for c in found.values()
            if isinstance(c, Number) and c is not NUMBER and c.unit != TRUTH
        } - {None}
        order = orders.pop() if len(orders) == 1 else None
        shown = self.cells.source.decimal if self.cells.source else "."
        mark = marks.pop() if len(marks) == 1 else shown
        for j, column in found.items():
            if isinstance(column, Date):
                choices = (self.day_first, column.day_first, order)
                found[j] = replace(
                    column, day_first=next((c for c in choices if c is not None), None)
                )
            elif isinstance(column, Number) and column is not NUMBER:
                found[j] = replace(column, decimal=self.decimal or column.decimal or mark)
        return found


def _are_codes(
    numerals: dict[str, Numeral], are_whole: bool, strays: Counter[str], n_cells: int
) -> bool:
    """Tell categories such as 2, 3, 4, "5more", and ticket numbers, from numbers with a slip."""
    if not strays:
        return False
    if are_whole and len(numerals) <= FEW_VALUES:
        repeat = n_cells - strays.total() >= 2 * len(numerals)
        if repeat and max(strays.values()) > 2 and 10 * RARE * strays.total() >= n_cells:
            return True
    # A few words, however often, stand for "not known" among many numbers.
    are_few = len(strays) <= 3 and len(numerals) >= 3 * len(strays)
    return not (
        10 * strays.total() <= n_cells
        or (are_few and (len(numerals) > FEW_VALUES or 3 * strays.total() <= n_cells))
    )
