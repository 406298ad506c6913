"""From a graph's inputs to features: what `Schema`, `Encoding`, `Crosses` and `Pairs` compute.

Trees compare these with thresholds, so each is made by the very operations that NumPy applies.
"""

from functools import partial
from typing import Any

import numpy as np

from timedlearn._table import (
    Calendar,
    Cells,
    Encoding,
    Schema,
    TargetMeans,
    parse_number,
    quoted,
    spell,
    tidy,
    warn,
)
from timedlearn.auto import Crosses, Pairs
from timedlearn.io._onnx.graph import Column, Graph, columns_of

INPUT_TYPES = {"number": np.float64, "date": np.float64, "category": object}


def table_columns(graph: Graph, schema: Schema, cells: Cells | None) -> list[Column]:
    """Return the columns as `schema` reads them. `cells` may show further spellings."""
    gaps = [numeral.value for word in schema.missing if (numeral := parse_number(word))]
    kinds = schema.kinds

    def read(j: int) -> str:
        name = schema.names[j]
        if kinds[j] == "text":
            raise ValueError(
                f"Column {quoted(name)} is free text, which ONNX cannot read as the model does. "
                "Fit the model without that column."
            )
        if kinds[j] == "ignored":
            return graph.repeated([np.nan])
        values = graph("Unsqueeze", name, [1])
        if kinds[j] == "category":
            if not (known := _spellings(schema, j, cells)):
                return graph.repeated([np.nan])
            words, codes = list(known), list(map(float, known.values()))
            found = graph(
                "LabelEncoder",
                values,
                keys_strings=words,
                values_floats=codes,
                default_float=np.nan,
            )
            return graph.cast(found, np.float64)
        for gap in gaps if kinds[j] == "number" else ():
            values = graph("Where", graph("Equal", values, float(gap)), np.nan, values)
        return values

    return [columns_of(partial(read, j))[0] for j in range(schema.n_columns)]


def _spellings(schema: Schema, j: int, cells: Cells | None) -> dict[str, int]:
    vocabulary, title = getattr(schema[j], "vocabulary", None), quoted(schema.names[j])
    if not vocabulary:
        return {}
    if vocabulary.words is None and cells is None:
        raise ValueError(
            f"The model keeps the values of column {title} as hashes, and ONNX needs their "
            "spellings. Pass the training table as X."
        )
    # ONNX cannot strip a cell, so the graph lists X's own spellings and the usual paddings.
    words = [form.format(word) for form in ("{}", " {}", "{} ") for word in vocabulary.words or ()]
    if cells is not None:
        values = cells.distinct(j)[0].tolist()
        words += [*cells.words(j).words, *map(spell, values), *map(str, values)]
    known = {word: code for word in words if (code := vocabulary.position(tidy(word))) >= 0}
    if n_missing := len(vocabulary) - len(set(known.values())):
        warn(
            f"X lacks {n_missing:,} of the {len(vocabulary):,} values that the model knows in "
            f"column {title}, so the ONNX model reads them as missing. Pass all of the training "
            "table."
        )
    return known


def encoded_columns(graph: Graph, table: list[Column], encoding: Encoding) -> list[Column]:
    def means(column: Column, part: TargetMeans) -> str:
        slots = graph.codes(graph.stack([column]), 0.0, len(part.table) - 1)
        rows = np.roll(part.table, -1, axis=0)  # so that the gap's row comes last
        return graph.cast(graph("Gather", rows, graph("Squeeze", slots, [1])), np.float64)

    def interval(earlier: int, later: int) -> str:
        return graph("Sub", graph.stack([features[later]]), graph.stack([features[earlier]]))

    def refuse() -> str:
        raise ValueError(
            "The model sums all the columns of a wide sparse matrix, which cannot be ONNX inputs."
        )

    features = [table[j] for j in encoding.numbers]
    for j, part in encoding.parts.items():
        if isinstance(part, Calendar):
            features += columns_of(partial(_calendar, graph, table[j]), part.width)
        elif isinstance(part, TargetMeans):
            features += columns_of(partial(means, table[j], part), part.width)
        else:  # a category's codes, or free text, which is refused when it is read
            features += [table[j]] * part.width
    for pair in encoding.intervals:
        features += columns_of(partial(interval, *pair))
    return features + columns_of(refuse, len(encoding.sources) - len(features))


def _calendar(graph: Graph, column: Column) -> str:
    """Find the month and its day by counting from March, so that a leap day ends its year."""

    def divided(value: str, by: float) -> str:
        return graph("Floor", graph("Div", value, float(by)))

    def remainder(value: str, by: float) -> str:
        return graph("Sub", value, graph("Mul", divided(value, by), float(by)))

    def quarters(days: str) -> str:
        return graph("Add", graph("Mul", days, 4.0), 3.0)

    seconds = graph.stack([column])
    seconds = graph("Where", graph("Less", graph("Abs", seconds), 1e15), seconds, np.nan)
    time = graph("Div", seconds, 86_400.0)
    days = graph("Floor", time)
    # Neri and Schneider 2023. 1970 began 719,468 days after 1 March of the year 0, on a Thursday.
    of_century = divided(remainder(quarters(graph("Add", days, 719_468.0)), 146_097), 4)
    of_year = divided(remainder(quarters(of_century), 1461), 4)
    fifths = graph("Add", graph("Mul", of_year, 5.0), 2.0)
    month = remainder(graph("Add", divided(fifths, 153), 2.0), 12)
    weekday = remainder(graph("Add", days, 3.0), 7)
    hour = graph("Mul", graph("Sub", time, days), 24.0)
    return graph("Concat", time, month, divided(remainder(fifths, 153), 5), weekday, hour, axis=1)


def crossed_columns(graph: Graph, table: list[Column], crosses: Crosses) -> list[Column]:
    state = crosses.state

    def looked_up(cross: int) -> str:
        is_member, (start, stop) = state["members"][cross] >= 0, state["starts"][cross : cross + 2]
        members = state["members"][cross][is_member]
        values = graph.stack([table[j] for j in state["columns"][members]])
        codes = graph.codes(values, state["lows"][members], state["sizes"][members])
        # One addition at a time: a runtime may sum int64 in floating point.
        terms = graph("Mul", codes, crosses.radices[cross][is_member])
        keys = graph.take(terms, 0)
        for place in range(1, len(members)):
            keys = graph("Add", keys, graph.take(terms, place))
        known = [*state["keys"][start:stop].tolist(), -1]
        cells = graph(
            "LabelEncoder",
            keys,
            keys_int64s=known,
            values_int64s=range(len(known)),
            default_int64=-1,
        )
        rows = crosses.features[[*range(start, stop), -1]]
        return graph.cast(graph("Gather", rows, cells), np.float64)

    blocks = [partial(looked_up, cross) for cross in range(len(state["members"]))]
    return [each for block in blocks for each in columns_of(block, crosses.features.shape[1])]


def paired_columns(graph: Graph, features: list[Column], pairs: Pairs) -> list[Column]:
    def combined(operation: int, *both: Any) -> str:
        operands = [graph.stack([features[j]]) for j in both]
        value = graph(("Sub", "Div", "Mul")[operation], *operands)
        value = graph("Where", graph("Less", graph("Abs", value), 1e38), value, np.nan)
        return graph.cast(graph.cast(value, np.float32), np.float64)

    return [columns_of(partial(combined, *pair))[0] for pair in pairs.pairs.tolist()]
