"""Categories and column names as text, so that they match by value and can be saved.

A value is known by its spelling: 1, 1.0 and "1" are one category, whichever library holds them and
whatever code it gave them. Every rule runs once for each distinct value, not for each row.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from timedlearn._table.messages import listed, quoted, warn

#: Cells that mean "no value" even among categories.
MISSING_CATEGORY = ("", "?", "<null>")
#: Cells that mean "no value" among numbers and dates.
MISSING = (
    *MISSING_CATEGORY,
    *("NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "-nan", "<NA>", "NaT"),
    *("NULL", "null", "Null", "None", "#N/A"),
)
#: A word is rare beside another that is this many times as common.
RARE = 5

_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u2060\ufeff"))
_LEADING_ZERO = re.compile(rb"0(?<![0-9.,]0)")
_DIGITS_TO_ONES = bytes.maketrans(b"0123456789\xff", b"11111111110")
_LAST_STOP = re.compile(r"(?<=\w)\.$|(?<=\d)\.0+$")


def spell(value: Any) -> str:
    """Write a value as a file would, so 1.0 as "1"."""
    if type(value) is str:
        return value
    if isinstance(value, float | np.floating) and value.is_integer() and abs(int(value)) < 2**63:
        return str(int(value))
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def tidy(text: str) -> str:
    """Strip a cell, and compose its accents so that equal-looking text is equal."""
    return text.strip() if text.isascii() else unicodedata.normalize("NFC", text).strip()


def spelled(values: NDArray[Any]) -> list[str]:
    """Return `tidy` of `spell` of each, sooner if all are ASCII text."""
    cells = values.tolist() if values.dtype.kind in "OU" else list(values)
    if set(map(type, cells)) == {str} and all(map(str.isascii, cells)):
        return list(map(str.strip, cells))
    return list(map(tidy, map(spell, cells)))


def folded(text: str) -> str:
    """Return what remains of a name when case, spacing, width and a last full stop do not count."""
    if text.isascii() and text.isalnum():
        return text.lower()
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


def pair_spellings(
    words: Sequence[str], counts: Iterable[int], ignore_case: bool | None, are_labels: bool = False
) -> tuple[dict[str, str], dict[str, str]]:
    """Map words to the commonest one that is alike when `folded`: those it stands for, and others.

    Spacing and a last full stop never count. Letter case counts in short codes (AA, Aa) and in
    mixed case (hid, hId), unless it is a rare slip. Among labels it also counts unless every
    class varies.
    """
    keys = [] if ignore_case is False else list(map(folded, words))
    if len(set(keys)) == len(keys):
        return {}, {}
    count, groups = dict(zip(words, counts, strict=True)), defaultdict(list)
    for word, key in sorted(zip(words, keys, strict=True), key=lambda w: (-count[w[0]], w)):
        groups[key].append(word)
    all_vary = all(len(g) > 1 or not g[0] or count[g[0]] < RARE for g in groups.values())
    is_short = max(map(len, words)) <= 2

    def is_same(word: str, usual: str) -> bool:
        if ignore_case or is_short:
            return bool(ignore_case)
        if RARE * count[word] <= count[usual] or _case_of(word) == _case_of(usual):
            return True
        is_plain = _has_plain_case(word) and _has_plain_case(usual)
        return is_plain and (count[word] == 1 or all_vary or not are_labels)

    pairs = {word: usual for usual, *others in groups.values() for word in others}
    same = {word: usual for word, usual in pairs.items() if is_same(word, usual)}
    return same, {word: usual for word, usual in pairs.items() if word not in same}


def spellings_note(pairs: dict[str, str], is_apart: bool) -> str:
    word, usual = next(iter(pairs.items()))
    reading = "kept apart" if is_apart else f"read as {quoted(usual)}"
    return f"{listed([usual, word])} differ only in case or punctuation, and are {reading}."


def same_spellings(
    words: Sequence[str],
    counts: Iterable[int],
    ignore_case: bool | None,
    title: str,
    are_labels: bool = False,
) -> list[str]:
    """Respell a file's words by `pair_spellings`, with a warning unless the user chose."""
    same, apart = pair_spellings(words, counts, ignore_case, are_labels)
    for pairs, is_apart in ((same, False), (apart, True)):
        if pairs and ignore_case is None:
            note = spellings_note(pairs, is_apart)
            warn(f"{title}: {note} To change that, pass `ignore_case={is_apart}`.")
    return [same.get(word, word) for word in words]


def positions(count: int, first: int = 1) -> list[str]:
    """Name columns that have no names."""
    return list(map(str, range(first, first + count)))


def _case_of(word: str) -> list[bool]:
    return [letter.isupper() for letter in word if letter.isalpha()]


def _has_plain_case(word: str) -> bool:
    return word in (word.lower(), word.upper(), word.title(), word.capitalize())
