"""Tell from a sample of a column's words whether they are dates or numbers, and how written."""

import datetime as dt
import re
from collections import Counter
from decimal import Decimal
from typing import Any

import numpy as np

from timedlearn._table.cells import Cells
from timedlearn._table.columns import FEW_VALUES, TRUTH, TRUTHS, Date, Number, reach_of
from timedlearn._table.dates import Moment, is_date, parse_dates, zone_of, zone_with
from timedlearn._table.messages import quoted
from timedlearn._table.numerals import CLOCK, Numeral, parse_number, parse_worded

_PADDED = re.compile(r"0\d+")  # as postcodes are
_LETTERED = re.compile(r"\d+[A-Z]")  # as seats are: 2B is no two billion
_PROBES = 16  # words, of which one must parse before all are tried


def as_date(
    cells: Cells, j: int, counts: Counter[str], values: Any, needs_order: bool
) -> Date | None:
    """Return the column if most cells are dates. `values` are some cells as they are stored."""
    if not any(map(is_date, _probes(counts))):
        return None
    moments, weights = parse_dates(list(counts)), np.array(list(counts.values()))
    is_read = ~np.isnan(moments.by_day) | ~np.isnan(moments.by_month)
    if 2 * weights[is_read].sum() <= weights.sum():
        return None
    day_first = _proven_order(moments)
    is_open = is_read & (moments.by_day != moments.by_month) & ~moments.has_points
    if day_first is None and needs_order and is_open.any():  # the proof may be rare
        orders = (
            _proven_order(parse_dates(cells.words(j, rows).words)) for _, rows in cells.pieces()
        )
        day_first = next((order for order in orders if order is not None), None)
    zones = [zone_of(value) for value in values if isinstance(value, dt.datetime)]
    zone = Counter(zones).most_common(1)[0][0] if zones else None
    if not isinstance(zone, str) and not np.isnan(moments.offset).all():
        is_by_month = day_first is False or np.isnan(moments.by_day)
        clocks = np.where(
            is_by_month & ~np.isnan(moments.by_month), moments.by_month, moments.by_day
        )
        zone = zone_with(np.nan_to_num(moments.offset[is_read]), clocks[is_read])
    return Date(has_strays=not is_read.all(), day_first=day_first, zone=zone)


def as_number(
    cells: Cells, j: int, counts: Counter[str], is_forced: bool, has_mark: bool
) -> Number | None:
    """Return the column if it is numbers, with the decimal mark that its own words prove.

    The user may have said that it is numbers, and which mark it has.
    """
    if all(word.lower() in TRUTHS for word in counts):
        return Number(unit=TRUTH, decimal=None)
    probes = _probes(counts)
    worded = [numeral.unit for word in probes if (numeral := parse_worded(word))]
    is_worded = (is_forced or len(counts) > FEW_VALUES) and len(set(worded)) == 1
    is_worded &= 2 * len(worded) > len(probes)
    if not (is_worded or any(map(parse_number, probes))):
        return None
    numerals = {
        word: numeral
        for word in counts
        if (numeral := parse_number(word) or (parse_worded(word) if is_worded else None))
    }
    strays = Counter({word: n for word, n in counts.items() if word not in numerals})
    units, marks = Counter[str](), Counter[str]()
    for word, numeral in numerals.items():
        units[numeral.unit] += counts[word] * (numeral.value != 0 or numeral.unit != "")
        marks[numeral.mark] += counts[word]
    signs = [unit for unit, _ in units.most_common() if unit]
    are_most = 2 * strays.total() < counts.total()
    if is_forced and not are_most:
        return None
    if not is_forced:
        are_whole = not signs and all(numeral.value % 1 == 0 for numeral in numerals.values())
        is_padded = 20 * sum(map(bool, map(_PADDED.fullmatch, numerals))) >= len(numerals)
        if (are_whole and is_padded) or (
            cells.is_declared(j) and (are_whole or len(counts) <= FEW_VALUES)
        ):
            return None
        if len(counts) <= FEW_VALUES and all(map(_LETTERED.fullmatch, counts)):
            return None
        are_sizes = len(signs) > 1 and (is_worded or any(map(str.isalpha, signs)))  # 500 g, 1 kg
        if are_sizes or (strays and _are_codes(len(numerals), are_whole, strays, counts.total())):
            if cells.source and are_most:
                mix = "units" if are_sizes else f"numbers with text such as {quoted(min(strays))}"
                advice = f"To confirm that, {cells.as_categories(j)}."
                cells.tell(j, "mix", f"it mixes {mix}, and is read as categories. {advice}")
            return None
    # A sign that changes the value must be on most cells, and one such as $ may be left off.
    unit = (
        signs[0] if signs and (signs[0] not in ("%", CLOCK) or units[signs[0]] >= units[""]) else ""
    )
    if not has_mark:
        _check_marks(cells, j, numerals)
    if cells.source:
        _tell_of_losses(cells, j, numerals, unit)
    proven = "," if marks[","] > marks["."] else "." if marks["."] else None
    reach = reach_of([n.value for n in numerals.values() if n.unit == "%"] if unit == "%" else [])
    return Number(has_strays=bool(strays), unit=unit, decimal=proven, reach=reach)


def _probes(counts: Counter[str]) -> list[str]:
    return [counts.most_common(1)[0][0], *list(counts)[:: max(1, len(counts) // _PROBES)]]


def _proven_order(moments: Moment) -> bool | None:
    lead = int(np.isnan(moments.by_month).sum() - np.isnan(moments.by_day).sum())
    return lead > 0 if lead else None


def _are_codes(n_numbers: int, are_whole: bool, strays: Counter[str], n_cells: int) -> bool:
    """Tell categories such as 2, 3, 4, "5more", and ticket numbers, from numbers with a slip."""
    share = strays.total() / n_cells
    numbers_repeat = n_cells - strays.total() >= 2 * n_numbers
    text_recurs = max(strays.values()) > 2 and share >= 1 / 50
    if are_whole and n_numbers <= FEW_VALUES and numbers_repeat and text_recurs:
        return True
    # A few words, however often, stand for "not known" among many numbers.
    are_few = len(strays) <= min(3, n_numbers / 3) and (n_numbers > FEW_VALUES or share <= 1 / 3)
    return share > 1 / 10 and not are_few


def _check_marks(cells: Cells, j: int, numerals: dict[str, Numeral]) -> None:
    """Refuse "1,234" between "5,1" and "5.1"; and say so if only the file's other columns tell."""
    doubtful = next((w for w, n in numerals.items() if not n.mark and n.point != n.comma), None)
    proofs = {numeral.mark: word for word, numeral in numerals.items() if numeral.mark}
    if doubtful and len(proofs) == 2:
        advice = ", or pass `decimal=','` or `decimal='.'`" if cells.source else ""
        raise ValueError(
            f"{cells.title(j)}: {quoted(doubtful)} is ambiguous, since {quoted(proofs['.'])} and "
            f"{quoted(proofs[','])} differ in their decimal mark. Write all with one mark{advice}."
        )
    shown = cells.source and cells.source.decimal
    if doubtful and shown and shown not in doubtful and not proofs:
        since = f"since other numbers have {shown!r} as their decimal mark"
        cells.tell(
            j, "mark", f"the mark in {quoted(doubtful)} is taken to group thousands, {since}."
        )


def _tell_of_losses(cells: Cells, j: int, numerals: dict[str, Numeral], unit: str) -> None:
    """A reader hands the numbers to its user, who should know what they lack."""
    if unit not in ("", CLOCK):
        reading = "as fractions" if unit == "%" else "without it"
        cells.tell(j, "unit", f"numbers with the sign {unit} are read {reading}.")
    for word, numeral in numerals.items():
        if len(word) > 15 and word.isdigit() and Decimal(word) != Decimal(numeral.point):
            cells.tell(j, "digits", f"{quoted(word)} has too many digits to be kept exactly.")
