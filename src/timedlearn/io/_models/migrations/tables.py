"""What models knew of their tables, as format version 1 stored it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from timedlearn._checks import check_stored
from timedlearn._table import (
    KINDS,
    MOST_SPELLED,
    N_BUCKETS,
    Calendar,
    Category,
    Codes,
    Column,
    Date,
    Encoding,
    HashedVocabulary,
    Number,
    Schema,
    TargetMeans,
    Text,
    TokenRidge,
    Vocabulary,
    WordScores,
    positions,
)
from timedlearn.io._models.stored import Stored


def old_features(state: dict[str, Any], fitted: dict[str, Any]) -> tuple[Schema, Encoding]:
    """Return the columns and encodings of an AutoClassifier, given its stored "features"."""
    width = fitted["n_features_in_"]
    check_stored(state, "kinds", "i", (width,), 0, len(KINDS) - 1)
    numbers = check_stored(state, "numbers", "i", (None,), 0, width - 1)
    # The columns of a wide sparse table count even if they are not among the numbers.
    unused = () if state["evidence"] else set(range(width)).difference(numbers.tolist())
    special: dict[int, Column] = dict.fromkeys(unused, Column())
    parts: dict[int, Any] = {}
    for j, kind, stored in state["encodings"]:
        if kind == "category":
            special[j], parts[j] = _category(stored["words"]), Codes()
            if stored["evidence"] is not None:
                ridge = TokenRidge.restore(stored["evidence"], len(stored["words"]) + 1)
                parts[j] = TargetMeans.of(ridge)
        elif kind == "text":
            special[j], parts[j] = Text(), WordScores(TokenRidge.restore(stored, N_BUCKETS))
        elif kind == "date":
            special[j], parts[j] = Date(day_first=stored["day_first"], zone=0), Calendar()
        else:
            special[j], parts[j] = Number(), Codes()
    schema = _checked(Schema(width, _labels(fitted), special))
    ridge = state["evidence"] and TokenRidge.restore(state["evidence"], width)
    exported = Encoding(schema, numbers, parts, ridge).export() | {"kinds": state["kinds"]}
    return schema, Encoding.restore(exported, schema)


def old_categories(categories: dict[int, list[str]], fitted: dict[str, Any]) -> Schema:
    """Return the columns of a tree model, given its stored "categories"."""
    special: dict[int, Column] = {j: _category(words) for j, words in categories.items()}
    return _checked(Schema(fitted["n_features_in_"], _labels(fitted), special))


def _encoder(stored: Stored) -> Any:
    if not stored.fitted:
        return stored.build()
    state = stored.state
    schema = _file_schema(state, state.get("inputs", state["features"]), new_share=0.0)
    kept = {name: state.get(name) for name in ("output", "fill", "offset", "spread")}
    return replace(stored, state=kept | {"schema": schema.export()}).build()


def _recorder(stored: Stored) -> Any:
    if not stored.fitted:
        return stored.build()
    schema = _file_schema(stored.state, stored.state["features"], new_share=1.0).hashed()
    return replace(stored, state={"schema": schema.export()}).build()


def _file_schema(state: dict[str, Any], names: list[str], new_share: float) -> Schema:
    """The earliest files lack the entries that have defaults here."""
    decimal, place = (
        "," if state.get("decimal_comma") else None,
        {n: j for j, n in enumerate(names)},
    )
    date = Date(day_first=state.get("day_first"), zone=0)
    columns: dict[str, Column] = dict.fromkeys(set(names) - set(state["features"]), Column())
    columns |= dict.fromkeys(
        state.get("percent", ()), Number(unit="%", decimal=decimal, reach=1.0, is_read=True)
    )
    columns |= dict.fromkeys(state.get("dates", ()), date)
    columns |= {name: _category(words, new_share) for name, words in state["categories"].items()}
    origin = {name: state[name] for name in ("target", "layout", "named", "sparse")}
    has_labels = state["named"] or state["layout"] or names != positions(len(names))
    return Schema(
        len(names),
        tuple(names) if has_labels else None,
        {place[name]: column for name, column in columns.items()},
        missing=tuple(state.get("missing", ())),
        decimal=decimal,
        origin=origin | {"decimal": decimal} if state["layout"] else {},
    )


def _category(words: list[str], new_share: float = 1.0) -> Category:
    known = Vocabulary.restore({"words": words})
    known = HashedVocabulary.of(words) if len(words) > MOST_SPELLED else known
    return Category(vocabulary=known, new_share=new_share)


def _labels(fitted: dict[str, Any]) -> tuple[Any, ...] | None:
    labels: Sequence[Any] | np.ndarray = fitted.get(
        "_column_names", fitted.get("feature_names_in_", ())
    )
    return None if list(labels) == list(range(len(labels))) else tuple(labels)


def _checked(schema: Schema) -> Schema:
    return Schema.restore(schema.export(), schema.n_columns)


STEPS: dict[str, Callable[[Stored], Any]] = {"TableEncoder": _encoder, "SchemaRecorder": _recorder}
