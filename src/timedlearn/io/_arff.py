"""Weka's ARFF, dense and sparse, and KEEL's dialect of it.

liac-arff splits the rows that hold quotes or braces. The header is read here, because no library
knows KEEL's ranges, ``@inputs`` and ``@outputs``. The library is told that every attribute is a
string, since it would cut 1.5 to 1 in an integer attribute and names no column in its errors.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import arff
import numpy as np
from numpy.typing import NDArray

from timedlearn._columns.messages import listed, quoted
from timedlearn._columns.words import folded, tidy
from timedlearn.io._numbers import MISSING_CATEGORY
from timedlearn.io._table import LABEL_NAMES, Cells, Options, Sheet, as_text, check_size

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_START = re.compile(rb"(?:\s++|%[^\n]*+)*+@(?:relation|attribute)\b", re.I)
_KEYWORD = re.compile(r"@([a-z]+)\s*(.*)", re.I)
_ATTRIBUTE = re.compile(rf"({_QUOTED}|[^{{\s]++)\s*(.*)")
_NUMERIC = re.compile(r"(?:numeric|real|integer)\s*(?:[\[(].*)?", re.I)
_ITEM = re.compile(rf"\s*+({_QUOTED}|[^,]*+)\s*+(?:,|$)")
_BEFORE_COMMENT = re.compile(rf"""(?:{_QUOTED}|[^%'"]|(?<=[^\s}}'"])%)*+""")
_MEKA = re.compile(r"-C\s+-?\d+")
_NEEDS_LIBRARY = re.compile(r"""(?:^|,)\s*['"{]""")
_MULTI_LABEL = "so this is a multi-label set, not a single-label classification set"

_Lines = Iterator[tuple[int, str]]


@dataclass
class _Header:
    relation: str = ""
    names: list[str] = field(default_factory=list)
    is_nominal: dict[int, bool] = field(default_factory=dict)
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

    def read(text: Collection[int]) -> Cells:
        cells = _cells(source, header, rows)
        numeric = (c for c in range(width) if not (header.is_nominal[c] or c in text))
        plain = {c: found for c in numeric if (found := _plain_numbers(cells[:, c])) is not None}
        columns = {c: as_text(cells[:, c]) for c in range(width) if c not in plain}
        for column, values in header.values.items():
            allowed = {*values, "", "?", "<null>"}
            if strays := [w for w in columns[column].categories if tidy(w) not in allowed]:
                row = int(np.argmax(columns[column].isin(strays)))
                problem = (
                    f"{quoted(cells[row, column])} is not among the declared {listed(values)}."
                )
                raise sheet.error(row, column, problem)
        return Cells(
            np.column_stack([np.empty((len(rows), 0)), *plain.values()]), [*plain], columns
        )

    sheet = Sheet(source, header.names, read, named=True, is_nominal=header.is_nominal)
    sheet.line = lambda row: rows[row][0]
    sheet.no_target = _why_no_target(header)
    if len(header.outputs) == 1:
        sheet.target = header.outputs[0]
    if header.inputs:
        sheet.skipped = set(range(width)) - {*header.inputs, *(header.outputs or [width - 1])}
    return sheet


def _lines(data: bytes) -> _Lines:
    for number, line in enumerate(data.decode().split("\n"), 1):
        if "%" in line:
            code = _BEFORE_COMMENT.match(line)
            if code and line[code.end() :].startswith("%"):
                line = code[0]
        if line := line.strip():
            yield number, line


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
        header.values[column] = _items(kind[1:-1])
    elif not (_NUMERIC.fullmatch(kind) or re.match(r"(?i)(string|date)\b", kind)):
        raise ValueError(
            f"the type {quoted(kind)} is not numeric, real, integer, string, date or a {{list}}."
        )
    header.is_nominal[column] = not _NUMERIC.fullmatch(kind)


def _columns(header: _Header, text: str) -> list[int]:
    position = {folded(name): column for column, name in enumerate(header.names)}
    position |= {name: column for column, name in enumerate(header.names)}
    try:
        return [position[name if name in position else folded(name)] for name in _items(text)]
    except KeyError as error:
        raise ValueError(f"there is no attribute {error}.") from None


def _items(text: str) -> list[str]:
    return [_unquoted(item) for item in _ITEM.findall(text) if item]


def _unquoted(item: str) -> str:
    if re.fullmatch(_QUOTED, item):
        item = next(_split([item], 1, arff.DENSE_GEN))[0] if "\\" in item else item[1:-1]
    return tidy(item)


def _split(lines: list[str], width: int, layout: int) -> Iterator[Any]:
    """Yield each line's cells: a list, or for the sparse layout a dict by column."""
    header = ["@relation r", *(f"@attribute a{n} string" for n in range(width)), "@data"]
    rows = arff.load(header + lines, return_type=layout)["data"]
    for line in lines:
        # The library's patterns can take exponential time over a quote that is not closed.
        if not re.fullmatch(rf"""(?:[^'"]++|{_QUOTED})*+""", line):
            raise ValueError("a quotation mark is not closed.")
        try:
            yield next(rows)
        except (arff.ArffException, ValueError):
            if re.search(r",\s*\{[\d.\s]+\}$", line):
                raise ValueError("the row ends in a weight, which no learner here takes.") from None
            raise ValueError(f"{quoted(line)} is not a row of {width} values.") from None


def _cells(source: str, header: _Header, rows: list[tuple[int, str]]) -> NDArray[Any]:
    width = len(header.names)
    lines = [line for _, line in rows if _NEEDS_LIBRARY.search(line)]
    sparse = _split([line for line in lines if line[0] == "{"], width, arff.LOD_GEN)
    dense = _split([line for line in lines if line[0] != "{"], width, arff.DENSE_GEN)
    # What a sparse row leaves out is 0, which for a nominal attribute is its first value.
    zeros = [(header.values.get(column) or ["0"])[0] for column in range(width)]
    cells = np.empty((len(rows), width), dtype=object)
    for row, (number, line) in enumerate(rows):
        try:
            if line[0] == "{":
                cells[row] = zeros
                for column, value in next(sparse).items():
                    cells[row, column] = value
                continue
            values = next(dense) if _NEEDS_LIBRARY.search(line) else line.split(",")
        except ValueError as error:
            raise ValueError(f"{source}, line {number}: {error}") from None
        if len(values) == 1 < width:
            values = line.split()
        if len(values) != width:
            raise ValueError(
                f"{source}, line {number}, column {min(len(values), width) + 1}: expected {width} "
                f"values in the row, but found {len(values)}."
            )
        cells[row] = values
    return cells


def _plain_numbers(cells: NDArray[Any]) -> NDArray[np.float64] | None:
    """Convert a column at once, unless a cell needs the closer look that text gets."""
    words = [(cell or "?").strip() for cell in cells]
    words = ["nan" if word in MISSING_CATEGORY else word for word in words]
    if not re.fullmatch(r"[-+.0-9eEna]*", "".join(words)):
        return None
    try:
        numbers = np.array(words, dtype=object).astype(np.float64)
    except ValueError:
        return None
    return None if (np.abs(numbers) >= 2**53).any() else numbers


def _why_no_target(header: _Header) -> str | None:
    if len(header.outputs) > 1:
        return f"it declares {len(header.outputs)} outputs, {_MULTI_LABEL}"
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
