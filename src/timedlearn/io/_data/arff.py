"""Weka's ARFF, dense and sparse, and KEEL's dialect of it.

No library reads both: Weka parts values by commas or white space, while KEEL has spaces within
bare values, ranges after types, ``@inputs`` and ``@outputs``. So a row is split at its commas if
that gives a value for each attribute, and else as Weka splits it.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from timedlearn._table import folded, listed, quoted, tidy
from timedlearn.io._data.sheet import LABEL_NAMES, Options, Sheet, check_size

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_START = re.compile(rb"(?:\s++|%[^\n]*+)*+@(?:relation|attribute)\b", re.I)
_KEYWORD = re.compile(r"@([a-z]+)\s*(.*)", re.I)
_ATTRIBUTE = re.compile(rf"({_QUOTED}|[^{{\s]++)\s*(.*)")
_NUMERIC = re.compile(r"(?:numeric|real|integer)\s*(?:[\[(].*)?", re.I)
_COMMA_VALUE = re.compile(rf"(?:^|,)\s*+({_QUOTED}(?=\s*+(?:,|$))|[^,]*+)\s*+")
_WEKA_VALUE = re.compile(rf"{_QUOTED}|[^,\s]++")
_SPARSE_VALUE = re.compile(rf"\s*+(\d{{1,9}})\s++({_QUOTED}|[^,]++)\s*+(?:,|$)")
_OPEN_QUOTE = re.compile(rf"""(?:{_QUOTED}|[^'"]|(?<=[^\s,{{])['"])*+['"]""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
# Weka starts a comment at any bare %. Here one that is attached to a value, as in 10%, may stay.
_BEFORE_COMMENT = re.compile(rf"""(?:{_QUOTED}|[^%'"]|(?<=[^\s}}'"])%)*+(?=%)""")
_BEFORE_ATTACHED_COMMENT = re.compile(rf"""(?:{_QUOTED}|[^%'"]|(?<=\d)%(?!\s*+[^\s,}}]))*+(?=%)""")
_MEKA = re.compile(r"-C\s+-?\d+")
_GAPS = ("?", "<null>")
_MULTI_LABEL = "so this is a multi-label set, not a single-label classification set"

_Lines = Iterator[tuple[int, str]]


@dataclass
class _Header:
    relation: str = ""
    names: list[str] = field(default_factory=list)
    kinds: dict[int, str] = field(default_factory=dict)
    day_first: bool | None = None
    #: The declared values of each nominal attribute.
    values: dict[int, list[str]] = field(default_factory=dict)
    inputs: list[int] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)


def is_arff(data: bytes) -> bool:
    return _START.match(data) is not None


def arff_sheet(source: str, data: bytes, options: Options) -> Sheet:
    """Open an ARFF or KEEL file."""
    lines = _lines(data)
    header = _header(source, lines)
    rows = list(lines)
    width = len(header.names)
    if not rows:
        raise ValueError(f"{source} holds no rows of data.")
    check_size(source, len(rows), width, options.max_bytes)

    def read(as_typed: Collection[int]) -> pd.DataFrame:
        columns: dict[int, Any] = {}
        for column, cells in enumerate(_cells(source, header, rows).T):
            if header.kinds.get(column) == "number" and column not in as_typed:
                with suppress(ValueError):  # the Schema reads what is no plain number
                    columns[column] = np.where(cells == "?", "nan", cells).astype(np.float64)
                    continue
            codes, distinct = pd.factorize(cells)
            words = np.array(list(map(_value, distinct)), dtype=object)
            if declared := header.values.get(column):
                allowed = {*declared, "", "?", *options.missing}
                for code in (n for n, word in enumerate(words) if word not in allowed):
                    raise ValueError(
                        f"{sheet.place(int(np.argmax(codes == code)), column)}: "
                        f"{quoted(words[code])} is not among the declared {listed(declared)}."
                    )
            columns[column] = pd.Series(words[codes], dtype=object)
        return pd.DataFrame(columns)

    sheet = Sheet(
        source, header.names, read, named=True, kinds=header.kinds, gaps=[""], decimal="."
    )
    sheet.line, sheet.day_first = (lambda row: rows[row][0]), header.day_first
    if header.inputs and not header.outputs:  # KEEL's rule
        header.outputs = sorted(set(range(width)) - set(header.inputs))
    sheet.no_target = _why_no_target(header)
    if len(header.outputs) == 1:
        sheet.target = header.outputs[0]
    if header.inputs:
        sheet.skipped = set(range(width)) - {*header.inputs, *header.outputs}
    return sheet


def _lines(data: bytes) -> _Lines:
    for number, line in enumerate(data.decode().split("\n"), 1):
        if line := _uncommented(line, _BEFORE_COMMENT):
            yield number, line


def _uncommented(line: str, before_comment: re.Pattern[str]) -> str:
    match = before_comment.match(line) if "%" in line else None
    return (match[0] if match else line).strip()


def _header(source: str, lines: _Lines) -> _Header:
    header = _Header()
    for number, line in lines:
        match = _KEYWORD.fullmatch(line)
        keyword, rest = (match[1].lower(), match[2]) if match else ("", "")
        try:
            if keyword == "data" and header.names and not rest:
                return header
            if keyword == "relation":
                header.relation = rest
            elif keyword == "attribute":
                _add_attribute(header, rest)
            elif keyword in ("input", "inputs"):
                header.inputs += _columns(header, rest)
            elif keyword in ("output", "outputs"):
                header.outputs += _columns(header, rest)
            else:
                raise ValueError(f"expected @attribute lines and then @data, not {quoted(line)}.")
        except ValueError as error:
            raise ValueError(f"{source}, line {number}: {error}") from None
    raise ValueError(f"{source} ends before its @data line.")


def _add_attribute(header: _Header, text: str) -> None:
    match = _ATTRIBUTE.fullmatch(text)
    if match is None:
        raise ValueError("the attribute has no name.")
    column, kind = len(header.names), match[2]
    header.names.append(_unquoted(match[1]))
    if kind.startswith("{") and kind.endswith("}"):
        header.values[column] = _declared_values(kind[1:-1])
    elif not (_NUMERIC.fullmatch(kind) or re.match(r"(?i)(string|date)\b", kind)):
        raise ValueError(
            f"the type {quoted(kind)} is not numeric, real, integer, string, date or a {{list}}."
        )
    if not kind.lower().startswith("date"):
        header.kinds[column] = "number" if _NUMERIC.fullmatch(kind) else "category"
    elif order := re.match(r"""(?i:date)\s+['"]?([dM])""", kind):
        header.day_first = order[1] == "d"


def _columns(header: _Header, text: str) -> list[int]:
    position = {folded(name): column for column, name in enumerate(header.names)}
    position |= {name: column for column, name in enumerate(header.names)}
    try:
        return [position[name if name in position else folded(name)] for name in _items(text)]
    except KeyError as error:
        raise ValueError(f"there is no attribute {error}.") from None


def _items(text: str) -> list[str]:
    return [_unquoted(item.strip()) for item in _COMMA_VALUE.findall(text) if item.strip()]


def _declared_values(text: str) -> list[str]:
    """List the values between braces. Where spaces may part them too, both readings count."""
    by_comma, by_weka = _items(text), list(map(_unquoted, _WEKA_VALUE.findall(text)))
    if len(by_comma) > 1 and not any(value[:1] in "'\"" for value in by_comma):
        return by_comma
    return by_weka + [
        value for value in by_comma if value not in by_weka and value[:1] not in "'\""
    ]


def _unquoted(item: str) -> str:
    if item.startswith(("'", '"')) and re.fullmatch(_QUOTED, item):
        item = re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), item[1:-1])
    return tidy(item)


def _value(cell: str) -> str:
    """Return what a cell stands for. Only a bare ? is a gap."""
    return "" if (cell := cell.strip()) in _GAPS else _unquoted(cell)


def _cells(source: str, header: _Header, rows: list[tuple[int, str]]) -> NDArray[Any]:
    """Split the rows into cells, with their quotes still on."""
    width = len(header.names)
    # What a sparse row leaves out is 0, which for a nominal attribute is its first value.
    zeros = [(header.values.get(column) or ["0"])[0] for column in range(width)]
    has_signs = any("%" in value for values in header.values.values() for value in values)
    cells = np.empty((len(rows), width), dtype=object)
    for row, (number, line) in enumerate(rows):
        line = line if has_signs else _uncommented(line, _BEFORE_ATTACHED_COMMENT)
        has_quotes = "'" in line or '"' in line
        place = f"{source}, line {number}"
        if has_quotes and _OPEN_QUOTE.match(line):
            raise ValueError(f"{place}: a quotation mark is not closed.")
        if line.endswith("}") and re.search(r",\s*\{[\d.\s]+\}$", line):
            raise ValueError(f"{place}: the row ends in a weight, which is not read.")
        if line.startswith("{"):
            cells[row] = _sparse_row(place, line, zeros)
            continue
        values = _COMMA_VALUE.findall(line) if has_quotes else line.split(",")
        if len(values) == width + 1 and not values[-1].strip():
            values.pop()
        if len(values) < width and len(by_weka := _WEKA_VALUE.findall(line)) == width:
            values = by_weka
        if len(values) != width:
            raise ValueError(
                f"{place}, column {min(len(values), width) + 1}: expected {width} values in the "
                f"row, but found {len(values)}."
            )
        cells[row] = values
    return cells


def _sparse_row(place: str, line: str, zeros: list[str]) -> list[str]:
    cells, inner, end = zeros.copy(), line[1:-1].strip(), 0
    while (match := _SPARSE_VALUE.match(inner, end)) and int(match[1]) < len(cells):
        cells[int(match[1])], end = match[2], match.end()
    if end < len(inner) or not line.endswith("}"):
        raise ValueError(f"{place}: {quoted(line)} is not a row of {len(cells)} values.")
    return cells


def _why_no_target(header: _Header) -> str | None:
    if len(header.outputs) > 1:
        return f"it has {len(header.outputs)} outputs, {_MULTI_LABEL}"
    if _MEKA.search(header.relation) and ":" in header.relation:
        return f"its @relation gives a number of labels, {_MULTI_LABEL}"
    last = len(header.names) - 1
    if header.outputs or any(word in folded(header.names[last]) for word in LABEL_NAMES):
        return None
    # Mulan lists the labels in another file. All that shows here is a run of flags at the end.
    flags = next(
        (n for n in range(last + 1) if header.values.get(last - n) != ["0", "1"]), last + 1
    )
    if flags >= 4 and not any(folded(name) in LABEL_NAMES for name in header.names):
        return f"it names no class and ends in {flags} attributes of 0 or 1, {_MULTI_LABEL}"
    return None
