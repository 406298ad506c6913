"""One column of text, as `features` and `labels` judge it.

Rules run on the column's distinct words, or on the still fewer shapes of those words, so their
cost does not grow with the rows.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._table import folded, listed, quoted, shapes, tidy, warn
from timedlearn.io._data import numerals
from timedlearn.io._data.sheet import Options, Sheet, Text

#: Up to this many distinct whole numbers are taken for codes without a second look.
FEW_CODES = 20
#: A word is rare beside another that is this many times as common.
RARE = 5

_WIDE_NUMBER = re.compile("[\uff0b-\uff0e\uff10-\uff19.,-]+")  # as East Asian keyboards type it


class TextColumn:
    """A sheet's column as its tidy, distinct `words`, in which every gap is the empty word.

    `rows` says which of the sheet's rows the cells are, if not all.
    """

    def __init__(
        self, sheet: Sheet, column: int, cells: Text, options: Options, rows: Any = None
    ) -> None:
        self.sheet, self.column, self.options, self.rows = sheet, column, options, rows
        gaps, typed = {*sheet.gaps, *options.missing}, cells.words.tolist()
        clean = map(str.strip if "".join(typed).isascii() else _tidy, typed)
        words = ["" if word in gaps else word for word in clean]
        self.words, self.codes, self.digits = cells if words == typed else cells.respelled(words)
        self.counts = np.bincount(self.codes, minlength=len(self.words))
        self.title = f"{sheet.source}, {sheet.column(column)}"
        self.name = sheet.names[column]
        self.is_declared_nominal = sheet.kinds.get(column) == "category"

    @cached_property
    def shapes(self) -> tuple[list[str], NDArray[np.intp]]:
        return shapes(self.words.tolist())

    @cached_property
    def is_number(self) -> NDArray[np.bool_]:
        return self.where(numerals.is_number)

    @cached_property
    def is_missing(self) -> NDArray[np.bool_]:
        """Mark the words that would be gaps among numbers."""
        return self.where(numerals.MISSING.__contains__)

    @cached_property
    def is_text(self) -> NDArray[np.bool_]:
        return ~(self.is_number | self.is_missing)

    def where(self, test: Callable[[str], Any]) -> NDArray[np.bool_]:
        """Mark the words whose shape passes `test`."""
        distinct, shape = self.shapes
        return np.array([bool(test(each)) for each in distinct])[shape]

    def among(self, words: Collection[str]) -> NDArray[np.bool_]:
        return np.array([word in words for word in self.words])

    def error(self, is_bad: NDArray[np.bool_], problem: str) -> ValueError:
        """Report the first row of a marked word; ``{}`` in `problem` stands for the word."""
        row = int(np.argmax(is_bad[self.codes]))
        problem = problem.replace("{}", quoted(self.words[self.codes[row]]), 1)
        return self.sheet.error(row if self.rows is None else self.rows[row], self.column, problem)

    def one_spelling(self, *, are_labels: bool = False) -> list[str]:
        """Return the words, with those that spell one value replaced by its commonest spelling.

        Spacing and a last full stop never count. Letter case counts in short codes (AA, Aa) and in
        mixed case (hid, hId), unless it is a rare slip. Among labels it also counts unless every
        class varies.
        """
        words, asked = self.words.tolist(), self.options.ignore_case
        if asked is False or self.is_declared_nominal:
            return words
        keys = list(map(folded, words))
        if len(set(keys)) == len(keys):
            return words
        count, groups = dict(zip(words, self.counts.tolist(), strict=True)), defaultdict(list)
        for word, key in sorted(zip(words, keys, strict=True), key=lambda w: (-count[w[0]], w)):
            groups[key].append(word)
        all_vary = all(len(g) > 1 or not g[0] or count[g[0]] < RARE for g in groups.values())
        is_short = max(map(len, words)) <= 2

        def is_same(word: str, usual: str) -> bool:
            if asked or is_short:
                return bool(asked)
            if RARE * count[word] <= count[usual] or _case_of(word) == _case_of(usual):
                return True
            is_plain = _has_plain_case(word) and _has_plain_case(usual)
            return is_plain and (count[word] == 1 or all_vary or not are_labels)

        pairs = [(word, usual) for usual, *others in groups.values() for word in others]
        same = {word: usual for word, usual in pairs if is_same(word, usual)}
        apart = [pair for pair in pairs if pair[0] not in same]
        for found, is_apart in ((list(same.items()), False), (apart, True)):
            if found and asked is None:
                reading = "kept apart" if is_apart else f"read as {quoted(found[0][1])}"
                warn(
                    f"{self.title}: {listed(found[0][::-1])} differ only in case or punctuation, "
                    f"and are {reading}. To change that, pass `ignore_case={is_apart}`."
                )
        return [same.get(word, word) for word in words]


def _tidy(word: str) -> str:
    word = tidy(word)
    return unicodedata.normalize("NFKC", word) if _WIDE_NUMBER.fullmatch(word) else word


def _case_of(word: str) -> list[bool]:
    return [letter.isupper() for letter in word if letter.isalpha()]


def _has_plain_case(word: str) -> bool:
    return word in (word.lower(), word.upper(), word.title(), word.capitalize())
