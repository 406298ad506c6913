"""Categories and column names as text, so that they match by value and can be saved.

A value is known by its spelling: 1, 1.0 and "1" are one category, whichever library holds them and
whatever code it gave them. Every rule runs once for each distinct value, not for each row.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

#: Cells that mean "no value" even among categories.
MISSING_CATEGORY = ("", "?", "<null>")

_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u2060\ufeff"))
_LEADING_ZERO = re.compile(rb"0(?<![0-9.,]0)")
_DIGITS_TO_ONES = bytes.maketrans(b"0123456789\xff", b"11111111110")
_LAST_STOP = re.compile(r"(?<=\w)\.$|(?<=\d)\.0+$")


class Vocabulary:
    """The known `words` of a column. Keep one between calls, since it holds their look-up table."""

    def __init__(self, words: Iterable[str]) -> None:
        self.words = list(words)
        self._exact = {word: n for n, word in enumerate(self.words)}

    def __len__(self) -> int:
        return len(self.words)

    def positions(self, words: Sequence[str]) -> NDArray[np.int32]:
        """Find each word: exactly, else as the one entry that is alike when `folded`, else -1."""
        exact = self._exact
        found = [exact[w] if w in exact else self._alike.get(folded(w), -1) for w in words]
        return np.array(found, dtype=np.int32)

    @cached_property
    def _alike(self) -> dict[str, int]:
        alike: dict[str, int] = {}
        for n, word in enumerate(map(folded, self.words)):
            alike[word] = -1 if word in alike else n
        return alike


def spell(value: Any) -> str:
    """Write a value as a file would, so 1.0 as "1"."""
    if isinstance(value, float | np.floating) and value.is_integer() and abs(int(value)) < 2**63:
        return str(int(value))
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def tidy(text: str) -> str:
    """Strip a cell, and compose its accents so that equal-looking text is equal."""
    return text.strip() if text.isascii() else unicodedata.normalize("NFC", text).strip()


def folded(text: str) -> str:
    """Return what remains of a name when case, spacing, width and a last full stop do not count."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_INVISIBLE)
    text = " ".join(text.casefold().split())
    return _LAST_STOP.sub("", text) if "." in text else text


def shapes(words: Sequence[str]) -> tuple[list[str], NDArray[np.intp]]:
    """Group words that differ only in their digits; return the shapes, and each word's among them.

    "$20.75" has the shape "$11.11"; only a leading zero stays. A million prices or dates have a
    handful of shapes, so a rule about spelling runs a handful of times.
    """
    joined = "\0".join(words)
    if joined.count("\0") >= len(words):
        joined = "\0".join(word.replace("\0", " ") for word in words)
    marked = _LEADING_ZERO.sub(b"\xff", joined.encode(errors="replace"))  # no byte of UTF-8
    each = marked.translate(_DIGITS_TO_ONES).decode().split("\0")[: len(words)]
    codes, distinct = pd.factorize(np.array(each, dtype=object))
    return distinct.tolist(), codes


def all_folded(groups: Iterable[Iterable[str]]) -> frozenset[str]:
    return frozenset(folded(word) for group in groups for word in group)


def positions(count: int, first: int = 1) -> list[str]:
    """Name columns that have no names."""
    return list(map(str, range(first, first + count)))
