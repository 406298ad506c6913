"""What a column is and how it is spelled, and so how each of its cells is read.

Invariant: `value` is the definition, and looks at one cell alone. The methods for arrays only give
the same answers sooner, and leave to `value` every cell that is at all unusual.
"""

import datetime as dt
import math
from dataclasses import dataclass, field, replace
from decimal import Decimal
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from timedlearn._runtime import checkpoint
from timedlearn._table import dates
from timedlearn._table.cells import Cells, Rows
from timedlearn._table.messages import listed, quoted
from timedlearn._table.numerals import CLOCK, WIDTH, Numeral, by_shape, parse_number, parse_worded
from timedlearn._table.vocabulary import HiddenVocabulary, Vocabulary
from timedlearn._table.words import (
    MISSING,
    MISSING_CATEGORY,
    RARE,
    pair_spellings,
    spell,
    spellings_note,
    tidy,
)

KINDS = ("number", "category", "date", "text", "ignored")
#: So few values are a category, however they look. More than `MOST_SPELLED` are kept as hashes.
FEW_VALUES, MOST_SPELLED = 20, 100
#: The unit of a column of the words "true" and "false".
TRUTH = "true or false"
TRUTHS = {"true": 1.0, "false": 0.0}

_FEW_CELLS = 64  # so few are read sooner one by one
_MISSING = frozenset(MISSING)
_NUMBERS = (Real, Decimal, np.bool_)


class Unreadable(Exception):
    """A cell has two readings, or one that contradicts its column. The text says what to do."""


class Stray(Unreadable):
    """A cell is not of its column's kind at all."""


@dataclass(frozen=True)
class Column:
    """A column whose cells are not read: one of the kind "ignored", or one that proved useless."""

    kind: str = "ignored"
    #: Whether its cells are written as numbers, as those of a row counter are.
    is_numeric: bool = False

    @property
    def is_nominal(self) -> bool:
        """Whether a reader hands it over as categories."""
        return self.kind != "date" and not self.is_numeric

    def unread(self, kind: str | None = None) -> "Column":
        """Return a column that knows nothing of the cells."""
        return Column(kind or self.kind, self.kind != "date" and not self.is_nominal)

    def value(self, cell: Any) -> float:
        """Read one cell. A gap is NaN."""
        return math.nan

    def read(self, cells: Cells, column: int, rows: Rows, missing: frozenset[str]) -> Any:
        """Read some rows of a column, in which the words `missing` are gaps too."""
        return math.nan


@dataclass(frozen=True)
class Text(Column):
    """Free text, which `Table` holds as it is."""

    kind: str = "text"


@dataclass(frozen=True)
class Category(Column):
    kind: str = "category"
    vocabulary: Vocabulary = field(default_factory=lambda: Vocabulary(()))
    #: The share of later cells that may be expected to hold a new value.
    new_share: float = 1.0
    #: Whether "Oak" and "oak" are one value in training; None leaves it to `pair_spellings`.
    ignore_case: bool | None = None

    def value(self, cell: Any) -> float:
        if _is_null(cell) or (word := tidy(spell(cell))) in MISSING_CATEGORY:
            return math.nan
        if (code := self.vocabulary.position(word)) < 0 and self._are_many(1, 1):
            raise Stray
        return math.nan if code < 0 else code

    def read(self, cells: Cells, column: int, rows: Rows, missing: frozenset[str]) -> Any:
        words = cells.words(column, rows, missing)
        codes = self.vocabulary.positions(words.words)
        new = np.flatnonzero(codes < 0)
        if len(new) and not cells.is_training:
            counts = words.counts[new]
            if self._are_many(counts.sum(), len(words.codes)):
                commonest = [words.words[n] for n in new[np.argsort(-counts, kind="stable")]]
                known = self.vocabulary.words
                had = f", which had {listed(known)}" if known else ""
                message = f"{listed(commonest)} did not occur in training{had}. Read as missing."
                cells.tell(column, "new", message)
        return _with_gaps(codes, words.codes)

    def learn(
        self, cells: Cells, column: int, rows: Rows, missing: Any, most: tuple[int, int] | None
    ) -> tuple[Self, NDArray[np.float64]]:
        """Return a category that knows the values in these rows, and their codes."""
        words = cells.words(column, rows, missing)
        checkpoint()
        known, counts = words.words, words.counts
        same, _ = pair_spellings(known, counts.tolist(), self.ignore_case)
        if same and self.ignore_case is None and not cells.source:  # a reader says so itself
            advice = f"To keep them apart, {cells.as_categories(column)}."
            cells.tell(column, "spellings", f"{spellings_note(same, False)} {advice}")
        if same:
            merged = words.respelled([same.get(word, word) for word in known])
            known, counts = merged.words, merged.counts
        n_new = np.count_nonzero(counts == 1)  # those seen once tell of the unseen (Good 1953)
        are_rare = len(known) > FEW_VALUES and counts.sum() < RARE * len(known)
        are_rare |= len(words.codes) > FEW_VALUES and 2 * n_new > max(4, counts.sum())  # remarks
        is_many = are_rare or len(known) > MOST_SPELLED
        if most and len(known) >= most[0]:
            kept = np.argsort(-counts, kind="stable")[: most[1]]
            kept = kept[counts[kept] > 1]
            known, n_new = [known[n] for n in kept], counts.sum() - counts[kept].sum()
        checkpoint()
        vocabulary = HiddenVocabulary(known) if is_many else Vocabulary(known)
        codes = np.arange(len(known)) if known is words.words else vocabulary.positions(words.words)
        share = float(n_new + 0.1) / (len(words.codes) + 1)
        return replace(self, vocabulary=vocabulary, new_share=share), _with_gaps(codes, words.codes)

    def _are_many(self, n_new: int, n_cells: int) -> bool:
        """Tell whether it is over twice the expected count, and by no one-in-a-hundred chance."""
        expected = self.new_share * n_cells
        return n_new > 2 * expected and special.pdtrc(n_new - 1, expected) < 0.01


@dataclass(frozen=True)
class Quantity(Column):
    """What numbers and dates share."""

    NAME: ClassVar[str]
    #: Whether training had stray words here, so that later ones are no surprise.
    has_strays: bool = False
    #: Whether cells that are not text were read already: 0.25 for "25%", or a zone's time in UTC.
    is_read: bool = False

    def read(self, cells: Cells, column: int, rows: Rows, missing: frozenset[str]) -> Any:
        storage, codes = cells.storage(column), None
        if storage in ("object", "category"):
            values, codes = cells.distinct(column, rows)
        else:
            values = cells.values(column, rows)
        result = self._at_once(values, cells.zone(column) if storage == "date" else None)
        left = np.flatnonzero(np.isnan(result) & pd.notna(values))
        groups, others = pd.factorize(values[left])
        answers, strays = np.full(len(others), np.nan), {}

        def row_of(n: int) -> int:
            first = left[np.argmax(groups == n)]
            place = first if codes is None else np.argmax(codes == first)
            return int((range(cells.shape[0])[rows] if isinstance(rows, slice) else rows)[place])

        for n, cell in enumerate(others):
            try:
                if not (missing and tidy(spell(cell)) in missing):
                    answers[n] = self.value(cell)
            except Stray:
                strays[n] = tidy(spell(cell))
            except Unreadable as problem:
                message = f"{quoted(tidy(spell(cell)))} {problem}"
                raise cells.error(column, row_of(n), message) from None
        result[left] = answers[groups]
        result = result if codes is None else np.append(result, np.nan)[codes]
        if strays:
            self._tell_of(list(strays.values()), cells, column, row_of(min(strays)), result)
        return result

    def _at_once(self, values: NDArray[Any], zone: dates.Zone | None) -> NDArray[np.float64]:
        """Return a new array of the cells' values, with NaN for those that are left to `value`."""
        raise NotImplementedError

    def _tell_of(
        self, strays: list[str], cells: Cells, column: int, row: int, read: NDArray[Any]
    ) -> None:
        is_all = len(read) == cells.shape[0] >= 10 and np.isnan(read).all()
        if is_all and not (self.has_strays or cells.is_training):
            raise ValueError(
                f"{cells.title(column)} must hold {self.NAME}s, as it did in training, but has "
                f"only text such as {quoted(strays[0])}."
            )
        is_not = f"is not a {self.NAME}" if len(strays) == 1 else f"are not {self.NAME}s"
        message = f"{listed(strays, 5)} {is_not}, and read as missing."
        if cells.source:
            message += f" Confirm that with `missing={[word[:40] for word in strays[:5]]!r}`."
        if cells.is_training:
            message += f" If the column holds categories, {cells.as_categories(column)}."
        cells.tell(column, "strays", message, row)


@dataclass(frozen=True)
class Number(Quantity):
    NAME = "number"
    kind: str = "number"
    unit: str = ""
    #: The mark in "1,234" and "1.234": "." or ","; "" if the first is refused, None if both are.
    decimal: str | None = "."
    #: A bound on the size of the training values, which tells 0.25 for 25% from 25.
    reach: float = math.inf

    @property
    def is_nominal(self) -> bool:
        return self.unit == TRUTH

    def value(self, cell: Any) -> float:
        if type(cell) is float or type(cell) is int:
            return self._in_unit(cell, "") if self.unit and not self.is_read else cell
        if _is_null(cell):
            return math.nan
        if isinstance(cell, dt.timedelta | np.timedelta64):
            return pd.Timedelta(cell).total_seconds()
        if isinstance(cell, _NUMBERS):
            return self.value(float(cell))
        if isinstance(cell, dt.date | np.datetime64):
            if self.unit == CLOCK:
                return Date().value(cell) % dates.DAY
            return Date(zone=0).value(cell)
        word = tidy(spell(cell))
        if numeral := parse_number(word) or self._worded(word):
            point, comma, unit = numeral
            if numeral.mark or point == comma:
                return self._in_unit(numeral.value, unit)
            if self.decimal is None or (self.decimal == "" and "," in word):
                raise Unreadable(
                    "is ambiguous, since the mark may be a decimal or group thousands. Pass "
                    "`decimal=','` or `decimal='.'`."
                )
            return self._in_unit(comma if self.decimal == "," else point, unit)
        if word not in _MISSING and word.lower() not in TRUTHS:
            raise Stray
        return TRUTHS.get(word.lower(), math.nan)

    def _worded(self, word: str) -> Numeral | None:
        """Among measures, "154 pounds" has another unit, unless stray words are usual."""
        numeral = parse_worded(word) if self.unit not in ("", TRUTH, CLOCK) else None
        is_strict = self.unit.islower() and not self.has_strays
        return numeral if numeral and (numeral.unit == self.unit or is_strict) else None

    def _in_unit(self, number: float, unit: str) -> float:
        """A sign such as $ may be left off or added. With % or a clock, that changes the value."""
        if unit == self.unit or number == 0 or number != number:
            return number
        if unit == "":
            is_same = self.unit not in ("%", CLOCK) or (
                self.unit == "%" and abs(number) <= self.reach
            )
        else:
            is_same = self.unit == "" and {
                "%": self.reach <= 2,
                CLOCK: number <= self.reach < math.inf,
            }.get(unit, True)
        if is_same:
            return number
        own, usual = (repr(each) if each else "no unit" for each in (unit, self.unit))
        raise Unreadable(
            f"has another unit than the column's numbers in training: {own}, where they have "
            f"{usual}. Write it as they are written."
        )

    def _at_once(self, values: NDArray[Any], zone: dates.Zone | None) -> NDArray[np.float64]:
        if values.dtype.kind == "M" and self.unit == CLOCK:
            return Date()._at_once(values, zone) % dates.DAY
        if values.dtype.kind in "mM":
            return seconds_of(values)
        if values.dtype.kind in "biuf":
            numbers = values.astype(np.float64)
            if self.unit in ("%", CLOCK) and not self.is_read:
                numbers[np.abs(numbers) > (self.reach if self.unit == "%" else 0)] = np.nan
            return numbers
        if len(values) <= _FEW_CELLS or (values.dtype.kind == "O" and not _are_words(values)):
            return np.full(len(values), np.nan)
        words = np.ascontiguousarray(values, None if values.dtype.kind == "S" else f"U{WIDTH}")
        return by_shape(words, self._value_of_shape)

    def _value_of_shape(self, cell: Any) -> float:
        """Return a cell's value if all cells of its shape are read alike."""
        numeral = parse_number(tidy(spell(cell)))
        try:
            is_plain = numeral and (numeral.unit == self.unit or self.unit not in ("%", CLOCK))
            return self.value(cell) if is_plain and not _has_other_digits(cell) else math.nan
        except Unreadable:
            return math.nan


@dataclass(frozen=True)
class Date(Quantity):
    """A moment's seconds since 1970: in UTC if training named a zone, else on its own clock."""

    NAME = "date"
    kind: str = "date"
    day_first: bool | None = None
    #: The zone of a later cell that names none.
    zone: dates.Zone | None = None
    #: A number is a date if one way of counting puts it between these: by default 1971 and 2100.
    earliest: float = 3.2e7
    latest: float = 4.1e9

    def value(self, cell: Any) -> float:
        if _is_null(cell):
            return math.nan
        if isinstance(cell, np.datetime64 | pd.Period):
            cell = cell.start_time if isinstance(cell, pd.Period) else pd.Timestamp(cell)
        if isinstance(cell, dt.datetime):
            offset = cell.utcoffset()
            days = cell.toordinal() - dates.EPOCH.toordinal()
            whole = days * dates.DAY + cell.hour * 3600 + cell.minute * 60 + cell.second
            clock = (whole * 10**6 + cell.microsecond) / 1e6
            if offset is None:
                return self._moved(clock, 0 if self.is_read else math.nan)
            return self._moved(clock, offset.total_seconds())
        word = tidy(spell(cell))
        if moment := dates.parse_date(word):
            return self._moved(self._chosen(moment), moment.offset)
        if numeral := parse_number(word):
            if math.isnan(seconds := self._counted(np.array([numeral.value]))[0]):
                raise (Stray if self.has_strays else Unreadable)(
                    "is a number, but the column holds dates, and no one way of counting days or "
                    "seconds puts it near those of training. Write it as a date, like 2024-01-31."
                )
            return float(seconds)
        if word not in _MISSING:
            raise Stray
        return math.nan

    def _chosen(self, moment: dates.Moment) -> float:
        by_day, by_month = moment.by_day, moment.by_month
        if by_day == by_month:
            return by_day
        if math.isnan(by_day) and math.isnan(by_month):
            raise Stray
        if self.day_first is not None:
            if math.isnan(seconds := by_day if self.day_first else by_month):
                raise Unreadable(
                    f"is not a date with the {'day' if self.day_first else 'month'} first, as the "
                    f"column is read. If all are written so, pass `day_first={not self.day_first}`."
                )
            return seconds
        if math.isnan(by_day) or math.isnan(by_month) or moment.has_points:
            return by_month if math.isnan(by_day) else by_day
        raise Unreadable(
            "is ambiguous, since the day or the month may come first. Pass `day_first=True` or "
            "`day_first=False`."
        )

    def _moved(self, clock: float, offset: float) -> float:
        if self.zone is None:
            return clock
        return clock - (dates.utc_offset(self.zone, clock) if math.isnan(offset) else offset)

    def _counted(self, numbers: NDArray[np.float64]) -> NDArray[np.float64]:
        with np.errstate(all="ignore"):
            readings = np.array(dates.number_as_dates(numbers))
        if self.zone is not None:  # the first two ways count on a clock, and the others in UTC
            for clock in readings[:2]:
                clock -= dates.utc_offset(self.zone, clock)
        is_near = (readings >= self.earliest) & (readings <= self.latest)
        return np.where(
            is_near.sum(axis=0) == 1, np.where(is_near, readings, 0).sum(axis=0), np.nan
        )

    def _at_once(self, values: NDArray[Any], zone: dates.Zone | None) -> NDArray[np.float64]:
        if values.dtype.kind in "iuf":
            return self._counted(values.astype(np.float64))
        if values.dtype.kind == "M":
            clock, offset = (
                seconds_of(values),
                np.full(len(values), 0.0 if self.is_read else np.nan),
            )
            if zone is not None:
                is_own_clock = self.zone is None
                return (
                    clock + dates.utc_offset(zone, clock, are_utc=True) if is_own_clock else clock
                )
        elif len(values) > _FEW_CELLS and _are_words(values):
            by_day, by_month, offset, has_points = dates.parse_dates(values.tolist())
            clock = by_month if self.day_first is False else by_day
            if self.day_first is None:
                clock = np.where((by_day == by_month) | has_points, clock, np.nan)
        else:
            return np.full(len(values), np.nan)
        if self.zone is None:
            return clock
        is_bare = np.isnan(offset)
        offset[is_bare] = dates.utc_offset(self.zone, clock[is_bare])
        return clock - offset


NUMBER, IGNORED = Number(), Column()


def reach_of(numbers: Any) -> float:
    """Return a round size that no number exceeds; infinity if all are gaps."""
    largest = np.fmax.reduce(np.abs(numbers), initial=np.nan)
    return float(f"{1.5 * float(largest):.2g}") if largest >= 0 else math.inf


def seconds_of(values: NDArray[Any]) -> NDArray[np.float64]:
    """Return NumPy's dates as seconds since 1970, or its durations as seconds."""
    microseconds = values.astype(f"{values.dtype.kind}8[us]").view("m8[us]")
    return microseconds / np.timedelta64(1, "s")


def _with_gaps(codes: NDArray[Any], places: NDArray[Any]) -> NDArray[np.float64]:
    return np.concatenate([np.where(codes < 0, np.nan, codes), [np.nan]]).take(places)


def _is_null(cell: Any) -> bool:
    return type(cell) is not str and pd.isna(cell) is True


def _are_words(values: NDArray[Any]) -> bool:
    return pd.api.types.infer_dtype(values, skipna=False) == "string"


def _has_other_digits(cell: Any) -> bool:
    return any(letter.isdigit() and not letter.isascii() for letter in spell(cell))
