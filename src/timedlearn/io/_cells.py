"""Give a column of text its type: numbers, categories or class labels.

Every rule works on the column's distinct values, so its cost does not grow with the rows. A column
that is not plainly one thing gets an error or a warning; none changes type unannounced.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from timedlearn._columns.messages import listed, quoted, warn
from timedlearn._columns.words import folded, tidy
from timedlearn.io import _numbers
from timedlearn.io._table import Options, Sheet, recoded

#: Up to this many distinct whole numbers are taken for codes without a second look.
FEW_CODES = 20

_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_ZERO_PADDED = re.compile(r"0[0-9]+")
_FORCE = "If they are classes all the same, pass `force_classes=True`."


def guard(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _numbers.marks(text) else text


def unguard(text: str) -> str:
    """Undo `guard`."""
    return text[1:] if text.startswith("'") and guard(text[1:]) == text else text


class TextColumn:
    """One column of a sheet, as its distinct `words` and each row's position among them."""

    def __init__(self, sheet: Sheet, column: int, cells: pd.Categorical, options: Options) -> None:
        self.sheet, self.column, self.options = sheet, column, options
        cells = recoded(cells.codes, list(map(tidy, cells.categories)))
        self.words: list[str] = list(cells.categories)
        self.codes = cells.codes
        self.count = dict(zip(self.words, np.bincount(self.codes).tolist(), strict=True))
        self.title = f"{sheet.source}, {sheet.column(column)}"
        self.name = sheet.names[column]
        self.unit = ""  # of its numbers, once they are read

    def feature(self, nominal: bool | None) -> NDArray[np.float64] | pd.Categorical:
        """Return categories or numbers, as `nominal` says or else as the cells suggest."""
        if nominal:
            return self._categories()
        text = self._text()
        if not text:
            return self._values()[self.codes]
        advice = ""
        if nominal is None:
            if self._looks_nominal(text):
                return self._categories()
            advice = (
                " Correct it, empty it if the value is missing, or read the column as categories "
                f"with `nominal=[{self.name!r}]`."
            )
        raise self._error(text.__contains__, "{} is not a number." + advice)

    def labels(self, *, check: bool) -> NDArray[Any]:
        """Return whole numbers as int64, and anything else as text. `check` refuses a quantity."""
        text = self._text()
        marks = set(_numbers.MISSING) & set(self.words)
        if missing := marks & {*_numbers.MISSING_CATEGORY, "#N/A"} if text else marks:
            problem = "the label is missing. Fill it in or remove the row."
            raise self._error(missing.__contains__, problem)
        self._point_out_gaps(marks)
        check = check and not self.options.force_classes and not self._declared_nominal()
        whole = [_integer(word) for word in self.words]
        if None not in whole:
            y = np.array(whole, dtype=np.int64)[self.codes]
            if check:
                self._refuse_measurement(y)
            return y
        if check:
            self._check_text_labels(text)
        words = self._one_spelling()
        wide = 4 * max(map(len, words)) * len(self.codes) > self.options.max_bytes
        return np.array(words, dtype=object if wide else str)[self.codes]

    def _text(self) -> set[str]:
        """Return the words that are neither numbers nor marks of a missing one."""
        return {w for w in self.words if w not in _numbers.MISSING and not _numbers.is_number(w)}

    def _check_text_labels(self, text: set[str]) -> None:
        is_header = self.sheet.named and self.name in text
        if is_header and self.count[self.name] < np.median(list(self.count.values())):
            raise self._error(self.name.__eq__, "{} repeats the header. Remove the row.")
        numbers = [word for word in self.words if _numbers.is_number(word)]
        fractions = {word for word in numbers if not _numbers.is_whole(word)}
        if fractions and len(numbers) > len(text):
            raise self._error(
                fractions.__contains__,
                "the label {} is not a whole number, so this is a numeric target (regression), not "
                f"a classification set. Name the column of classes with `target=COLUMN`. {_FORCE}",
            )
        if text and len(numbers) > len(text):
            warn(f"{self.title}: because of {listed(sorted(text))}, every label is read as text.")

    def _point_out_gaps(self, marks: set[str]) -> None:
        """Warn of labels such as "nan". "NA" and "None" are often real, unless they are rare."""
        usual = np.median(list(self.count.values()))
        doubtful = [m for m in marks if m not in ("NA", "na", "None") or 5 * self.count[m] < usual]
        if doubtful and not self._declared_nominal():
            warn(f"{self.title}: {listed(sorted(doubtful))} is read as a class, not as a gap.")

    def _declared_nominal(self) -> bool:
        return self.sheet.is_nominal.get(self.column, False)

    def _categories(self) -> pd.Categorical:
        words = self._one_spelling()
        return recoded(self.codes, [None if w in _numbers.MISSING_CATEGORY else w for w in words])

    def _looks_nominal(self, text: set[str]) -> bool:
        """Tell categories such as 2, 3, 4, "5more" from numbers with a slip among them."""
        numbers = [w for w in self.words if w not in text and w not in _numbers.MISSING]
        if not numbers:
            return True
        text_rows = [self.count[word] for word in text]
        number_rows = sum(self.count[word] for word in numbers)
        codes = len(numbers) <= FEW_CODES and all(map(_numbers.is_whole, numbers))
        recurring = min(text_rows) > 2 and 5 * sum(text_rows) >= number_rows
        if len(text) <= len(numbers) and not (codes and recurring):
            return False
        warn(
            f"{self.title} mixes numbers with text such as {quoted(min(text))}, and is read as "
            f"categories. Confirm that with `nominal=[{self.name!r}]`."
        )
        return True

    def _values(self) -> NDArray[np.float64]:
        parts = {w: _numbers.split_unit(w) for w in self.words if w not in _numbers.MISSING}
        units = {unit for word, (_, unit) in parts.items() if unit or word != "0"}
        if len(units) > 1:
            rows = Counter[str]()
            for word, (_, unit) in parts.items():
                rows[unit] += self.count[word]
            usual = max(rows, key=rows.__getitem__)
            raise self._error(
                lambda word: word in parts and parts[word][1] != usual,
                "{} has another unit than the rest of the column.",
            )
        mark = self._decimal_mark({word: number for word, (number, _) in parts.items()})
        value = {word: _numbers.value(number, mark) for word, (number, _) in parts.items()}
        values = np.array([value.get(word, np.nan) for word in self.words])
        if np.isinf(values).any():
            raise self._error(lambda w: np.isinf(value.get(w, 0)), "{} is not a finite number.")
        for word, number in value.items():
            if abs(number) >= 2**53 and word.isdigit() and Decimal(word) != Decimal(number):
                warn(f"{self.title}: {quoted(word)} has too many digits to be kept exactly.")
                break
        self.unit = "".join(units)
        if self.unit:
            reading = "as fractions" if self.unit == "%" else "without it"
            warn(f"{self.title}: numbers with the sign {self.unit} are read {reading}.")
        return values / 100 if self.unit == "%" else values

    def _decimal_mark(self, numbers: dict[str, str]) -> str:
        """Take the mark from the user, else from this column, else from the rest of the file."""
        marks = {word: _numbers.marks(number) for word, number in numbers.items()}
        votes = [sum(found == mark for found in marks.values()) for mark in ".,"]
        mark = self.options.decimal or (".,"[votes[1] > votes[0]] if any(votes) else None)
        if mark:
            if strays := {word for word, found in marks.items() if mark not in found}:
                raise self._error(
                    strays.__contains__,
                    f"{{}} is not a number when the decimal mark is {mark!r}, as in this column.",
                )
            return mark
        # What is left has two readings if it has a mark at all.
        mark = self.sheet.decimal
        unsafe = {None: ".,", "": ",", ".": ",", ",": "."}[mark]
        doubtful = {word for word in numbers if any(sign in word for sign in unsafe)}
        if doubtful and not mark:
            raise self._error(
                doubtful.__contains__,
                "{} is ambiguous, since the mark may be a decimal or group thousands. Pass "
                "`decimal=','` or `decimal='.'`.",
            )
        if doubtful:
            warn(
                f"{self.title}: the mark in {quoted(min(doubtful))} is taken to group thousands, "
                f"since other numbers have {mark!r} as their decimal mark."
            )
        return mark or "."

    def _one_spelling(self) -> list[str]:
        """Replace spellings that are alike when `folded` by the commonest."""
        words = self.words
        if self.options.ignore_case is False or self._declared_nominal():
            return words
        groups = defaultdict(list)
        for word in sorted(words, key=lambda word: -self.count[word]):
            groups[folded(word)].append(word)
        clash = next((group for group in groups.values() if len(group) > 1), None)
        if clash is None:
            return words
        if self.options.ignore_case is None:
            # Case carries meaning in short codes: letters of the alphabet, genotypes.
            short = max(map(len, words)) <= 2
            reading = "kept apart" if short else f"all read as {quoted(clash[0])}"
            warn(
                f"{self.title}: {listed(clash)} differ only in case or punctuation, and are "
                f"{reading}. To change that, pass `ignore_case={short}`."
            )
            if short:
                return words
        return [groups[folded(word)][0] for word in words]

    def _refuse_measurement(self, y: NDArray[np.int64]) -> None:
        """Refuse whole numbers that are mostly unique, or whose histogram is one hill."""
        values, counts = np.unique(y, return_counts=True)
        if len(values) <= FEW_CODES:
            return
        # Neighbouring codes of classes have unrelated sizes; neighbouring ages do not.
        heights = np.log(counts)
        smooth = np.mean(np.diff(heights) ** 2) < 0.5 * heights.var()
        if 2 * len(values) > len(y):
            reason = "few of them repeat"
        elif smooth and 20 * max(counts[0], counts[-1]) <= counts.max():
            reason = "their counts rise to one peak and fall again"
        else:
            return
        raise ValueError(
            f"{self.title}: these are {len(values):,} whole numbers from {values[0]} to "
            f"{values[-1]} and {reason}, so this looks like a numeric target (regression), not a "
            f"classification set. {_FORCE}"
        )

    def _error(self, is_bad: Callable[[str], Any], problem: str) -> ValueError:
        """Report the first row whose word `is_bad`; ``{}`` in `problem` stands for the word."""
        row = int(np.argmax(np.array([bool(is_bad(word)) for word in self.words])[self.codes]))
        word = quoted(self.words[self.codes[row]])
        return self.sheet.error(row, self.column, problem.replace("{}", word, 1))


def _integer(word: str) -> int | None:
    """Read "7", "+7" or "7.0", but not "007" or "1,000", whose spelling would be lost."""
    if _ZERO_PADDED.fullmatch(word) or not re.fullmatch(
        r"[-+]?\d+([.,]\d*)?([eE][-+]?\d\d?)?", word
    ):
        return None
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", word):
        return None
    number = Decimal(word.replace(",", "."))
    return int(number) if abs(number) < 2**63 and number == int(number) else None
