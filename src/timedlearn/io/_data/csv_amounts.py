"""Columns such as "$1,250.00" or "4.5%", read without making a Python string of each cell.

Every rule about a number's spelling gives one answer for all cells of a shape. So the first cell
of each shape stands for the others, and of those only the digits are kept.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from timedlearn.io._data import numerals
from timedlearn.io._data.sheet import Text

#: The type in which pandas hands such cells over. It cuts longer ones short.
AMOUNT = np.dtype("S24")
_MOST_DIGITS = 15  # that float64 holds exactly
_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)


def are_amounts(words: list[str]) -> bool:
    """Tell whether all are gaps or short numbers with no exponent, in at most one unit."""
    parts = [numerals.split_unit(word) for word in words if word not in numerals.MISSING]
    return len({unit for _, unit in parts} - {""}) <= 1 and all(
        numerals.marks(number)
        and "e" not in number.lower()
        and sum(map(str.isdigit, number)) in range(1, _MOST_DIGITS + 1)
        for number, _ in parts
    )


def read_amounts(cells: NDArray[Any]) -> Text | None:
    """Return a word for each shape and each row's `digits`; None if they are not all amounts."""
    characters = np.ascontiguousarray(cells, AMOUNT).view(np.uint8).reshape(len(cells), -1)
    digits, shapes = np.zeros(len(cells)), np.zeros(len(cells), np.uint64)
    for start in range(0, len(cells), 2**14):  # blocks that stay in the cache
        block = slice(start, start + 2**14)
        number, shape = digits[block], shapes[block]
        for character in np.ascontiguousarray(characters[block].T):
            if not character.any():
                break
            digit = character - np.uint8(ord("0"))
            is_digit = digit < 10
            number *= is_digit * np.uint8(9) + np.uint8(1)
            number += digit * is_digit
            # A digit counts as 1 unless it is a leading zero, and the end of a cell not at all.
            mark = np.where(is_digit & (number > 0), np.uint8(ord("1")), character)
            np.copyto(shape, shape * _HASH_FACTOR + mark, where=character > 0)
    codes, distinct = pd.factorize(shapes)
    firsts = np.searchsorted(np.maximum.accumulate(codes), np.arange(len(distinct)))
    words = [bytes(cell).decode(errors="replace").strip() for cell in cells[firsts]]
    if characters[firsts, -1].any() or not are_amounts(words):
        return None
    return Text(np.array(words, dtype=object), codes, digits)
