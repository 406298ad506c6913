"""From a sheet to a `Dataset`: `roles` says which column is what, and this module types them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from timedlearn._table import Kind, SchemaRecorder, all_folded, listed, warn
from timedlearn._table import OldSchema as Schema
from timedlearn.io._data import numerals
from timedlearn.io._data.features import as_moments, shown_order, typed_feature
from timedlearn.io._data.labels import check_guess, lacks_label, read_labels
from timedlearn.io._data.roles import ABSENT, Roles, assign_roles
from timedlearn.io._data.sheet import Cells, Options, Sheet, check_size
from timedlearn.io._data.text_column import FEW_CODES, TextColumn


@dataclass(frozen=True, eq=False)
class Dataset:
    """What `read_table` found in a file.

    Attributes
    ----------
    source : str
        The file's name, for messages.
    X : DataFrame
        The features: numbers, dates, and all other text as categories.
    y : ndarray
        The labels; empty if none were asked for.
    schema : object
        Its `features`, `nominal` and `dates` list columns by name, `target` names the labels, and
        `named` says whether the file gave these names. It also remembers how the file was written.
    kept : DataFrame
        The columns of `keep`, as the file spells them.
    """

    source: str
    X: pd.DataFrame
    y: NDArray[Any]
    schema: Schema
    kept: pd.DataFrame

    def recorder(self) -> Any:
        """Make a pipeline's first step that changes nothing but keeps `schema` with the model.

        A `TableEncoder` fitted with ``schema=`` does the same. Either lets ``read_table(path,
        like=model)`` read later files as this one was read.

        Returns
        -------
        transformer
            Already fitted.
        """
        return SchemaRecorder.of(self.schema)


def make_dataset(sheet: Sheet, options: Options, like: Schema | None) -> Dataset:
    """Read the sheet's cells, and give every column its role and type."""
    roles = assign_roles(sheet, options, like)
    # The training file's type overrules the sheet's own, so such a column is read afresh as text.
    as_text = {
        column
        for column, kind in roles.kinds.items()
        if column in roles.features
        and (kind == "category" or kind != sheet.kinds.get(column, "number"))
    }
    labels = [roles.target] if options.labels and roles.target is not None else []
    cells = sheet.read({*labels, *as_text, *roles.kept})
    y, rows = (
        _labels(sheet, cells, roles, labels[0], options, like) if labels else (np.empty(0), None)
    )
    if rows is not None:
        cells = cells.take(rows)
    X, percent = _features(sheet, cells, roles, rows, options, like)
    kept = {sheet.names[c]: cells.text[c].words[cells.text[c].codes] for c in roles.kept}
    schema = like or _schema(sheet, roles, X, percent, options)
    return Dataset(sheet.source, X, y, schema, pd.DataFrame(kept, index=X.index, dtype=object))


def _labels(
    sheet: Sheet, cells: Cells, roles: Roles, target: int, options: Options, like: Schema | None
) -> tuple[NDArray[Any], NDArray[np.intp] | None]:
    """Return the labels, and the rows to keep unless that is all of them."""
    column = TextColumn(sheet, target, cells.text[target], options)
    if roles.is_guess and not options.force_classes:
        check_guess(column, lambda: _likely_targets(sheet, cells, roles))
    is_gap = lacks_label(column)
    if not is_gap.any():
        return read_labels(column, check=like is None), None
    if is_gap.all() or options.unlabelled == "error":
        cure = (
            "All are, so name another column with `target=COLUMN`"
            if is_gap.all()
            else "Fill it in or remove the row"
        )
        raise column.error(is_gap, f"the label is missing. {cure}.")
    rows, blank = np.flatnonzero(~is_gap[column.codes]), np.flatnonzero(is_gap[column.codes])
    labelled = TextColumn(sheet, target, cells.text[target].take(rows), options, rows)
    y = read_labels(labelled, check=like is None)
    if options.unlabelled == "keep":
        every = np.full(len(column.codes), None, dtype=object)
        every[rows] = y
        return every, None
    places = ", ".join(map(sheet.row, blank[:3])) + f" and {len(blank) - 3:,} more" * (
        len(blank) > 3
    )
    warn(f"{column.title}: rows with no label are left out: {places}.")
    return y, rows


def _likely_targets(sheet: Sheet, cells: Cells, roles: Roles) -> list[str]:
    """Name the features that could be classes: a few recurring words or codes, the last first."""
    place, likely = {column: n for n, column in enumerate(cells.numeric)}, []
    for column in reversed(roles.features):
        if column in cells.text:
            values, _, digits = cells.text[column]
            are_codes = digits is None
        else:
            values = pd.unique(cells.numbers[:10_000, place[column]])
            are_codes = bool((values == np.round(values)).all())
        if are_codes and 1 < len(values) <= min(FEW_CODES, len(cells.numbers) / 2):
            likely.append(sheet.names[column])
    return likely


def _features(
    sheet: Sheet, cells: Cells, roles: Roles, rows: Any, options: Options, like: Schema | None
) -> tuple[pd.DataFrame, list[str]]:
    """Return the features, and the names of those that were given in per cent."""
    if sheet.sparse:
        _warn_of_unknown(sheet, cells, roles.features)
    column_of = dict(zip(roles.names, roles.features, strict=True))
    plain = {name: column for name, column in column_of.items() if column not in cells.text}
    check_size(sheet.source, len(cells.numbers), len(plain), options.max_bytes)
    matrix = _take(cells, list(plain.values()), 0 if sheet.sparse else np.nan)
    codes = [numerals.value(word) for word in options.missing if numerals.is_number(word)]
    if codes:
        matrix = np.where(np.isin(matrix, codes), np.nan, matrix)
    X = pd.DataFrame(matrix, columns=pd.Index(list(plain), dtype=object), copy=False)
    for name in (name for name, column in plain.items() if sheet.kinds.get(column) == "date"):
        X[name] = as_moments(X[name].to_numpy())

    texts = {
        name: TextColumn(sheet, column, cells.text[column], options, rows)
        for name, column in column_of.items()
        if name not in plain
    }
    kinds: dict[str, Kind | None] = {name: roles.kinds.get(column_of[name]) for name in texts}
    if sheet.day_first is None:  # one column's proof serves the others
        orders = {
            shown_order(text) for name, text in texts.items() if kinds[name] in (None, "date")
        }
        sheet.day_first = (orders - {None}).pop() if len(orders - {None}) == 1 else None
    day_first = like.day_first if like else None
    typed = {name: typed_feature(text, kinds[name], day_first) for name, text in texts.items()}
    if typed:
        others = pd.DataFrame({name: _without(codes, each.values) for name, each in typed.items()})
        X = pd.concat([X, others], axis=1)[pd.Index(roles.names, dtype=object)]
    percent = [name for name, feature in typed.items() if feature.unit == "%"]
    if like and (bare := [n for n in like.percent if n not in percent and (abs(X[n]) > 1).any()]):
        warn(
            f"{sheet.source}: the training data gave {listed(bare)} with the sign %, and this file "
            "does not. So 1 is read as 100%."
        )
    return X, percent


def _without(codes: list[float], values: Any) -> Any:
    """Make gaps of numbers such as -999, however they were spelled."""
    is_numeric = codes and values.dtype.kind == "f"
    return np.where(np.isin(values, codes), np.nan, values) if is_numeric else values


def _take(cells: Cells, columns: Sequence[int], fill: float) -> NDArray[Any]:
    """Select numeric columns, with `fill` for absent ones; without a copy where all are wanted."""
    if list(columns) == list(cells.numeric):
        return cells.numbers
    if not len(cells.numeric):
        return np.full((len(cells.numbers), len(columns)), fill, dtype=np.float64)
    place = {column: n for n, column in enumerate(cells.numeric)}
    wanted = np.array([place.get(column, ABSENT) for column in columns], dtype=np.intp)
    matrix = cells.numbers.take(wanted, axis=1)
    return np.where(wanted == ABSENT, fill, matrix) if ABSENT in wanted else matrix


def _warn_of_unknown(sheet: Sheet, cells: Cells, features: list[int]) -> None:
    unknown = set(np.flatnonzero(cells.numbers.any(axis=0)).tolist()) - set(features)
    if unknown:
        indices = [sheet.names[column] for column in sorted(unknown)]
        warn(f"{sheet.source}: the indices {listed(indices)} are not features, and are left out.")


def _schema(
    sheet: Sheet, roles: Roles, X: pd.DataFrame, percent: list[str], options: Options
) -> Schema:
    nominal = {name: kind for name, kind in X.dtypes.items() if kind.kind == "O"}
    return Schema(
        features=roles.names,
        nominal=list(nominal),
        target=None if roles.target is None else sheet.names[roles.target],
        layout=[name for column, name in enumerate(sheet.names) if column not in sheet.skipped],
        named=sheet.named,
        sparse=sheet.sparse,
        decimal_comma=sheet.decimal == ",",
        percent=percent,
        categories=all_folded(kind.categories for kind in nominal.values()),
        dates=[name for name, kind in X.dtypes.items() if kind.kind == "M"],
        day_first=sheet.day_first if options.day_first is None else options.day_first,
        missing=sorted(set(options.missing)),
    )
