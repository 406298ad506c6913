"""Decide which columns of a sheet are features and which is the target, and make the table.

With a schema the features are the training file's, in its order: found by name where both files
have names, by index between LIBSVM files, and otherwise by position.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from timedlearn._columns.messages import listed, quoted, warn
from timedlearn._columns.schema import Schema
from timedlearn._columns.words import all_folded, folded, positions
from timedlearn.io._cells import TextColumn
from timedlearn.io._table import LABEL_NAMES, Cells, Column, Options, Sheet, Table, check_size

_ABSENT = -1  # a column that a sparse file leaves out


class _Finder:
    """Looks up a sheet's columns by name: exactly, or else whatever the case and spacing."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet = sheet
        self.exact: dict[str, int] = {}
        self.loose: dict[str, list[int]] = {}
        for column, name in enumerate(sheet.names):
            if self.exact.setdefault(name, column) != column and column != sheet.target:
                raise ValueError(
                    f"{sheet.source}: columns {self.exact[name] + 1} and {column + 1} are both "
                    f"called {quoted(name)}. Rename one."
                )
            if sheet.named:
                self.loose.setdefault(folded(name), []).append(column)

    def get(self, name: str) -> int | None:
        alike = self.loose.get(folded(name), []) if name not in self.exact else [self.exact[name]]
        return alike[0] if len(alike) == 1 else None

    def require(self, column: Column) -> int:
        """Find a user's column: a name, an int from 0, or failing a name, digits counted from 1."""
        names = self.sheet.names
        if isinstance(column, int | np.integer) and -len(names) <= column < len(names):
            return int(column) % len(names)
        if isinstance(column, str):
            if (found := self.get(column)) is not None:
                return found
            if column.isdecimal() and len(column) < 9 and 1 <= int(column) <= len(names):
                return int(column) - 1
        has = f"the columns {listed(names, 20)}" if self.sheet.named else f"{len(names)}, unnamed"
        raise ValueError(f"{self.sheet.source} has no column {column!r}; it has {has}.")

    def require_all(self, columns: Iterable[Column]) -> set[int]:
        """Find several columns; an entry that is no name may be a list of them, with commas."""
        found: set[int] = set()
        for entry in columns:
            is_list = isinstance(entry, str) and self.get(entry) is None
            found.update(map(self.require, str(entry).split(",") if is_list else [entry]))
        return found


def make_table(sheet: Sheet, options: Options, like: Schema | None, labelled: bool) -> Table:
    """Read the sheet's cells, and give every column its role and type."""
    finder = _Finder(sheet)
    left_out = finder.require_all(options.ignore) | set(sheet.skipped)
    target = sheet.target if options.target is None else finder.require(options.target)
    present = [column for column in range(len(sheet.names)) if column not in left_out]
    if like is None:
        target = _default_target(sheet, present) if target is None else target
        features = [column for column in present if column != target]
        names = [sheet.names[column] for column in features]
        if not features:
            raise ValueError(
                f"{sheet.source} has no column of features beside the labels. If its cells are "
                "not told apart, pass `separator=CHAR`."
            )
    else:
        others = [column for column in present if column != target]
        if sheet.sparse:
            features, found = _by_index(finder, like, options), None
        elif sheet.named and like.named:
            features, found = _by_name(finder, others, like)
        else:
            features, found = _by_position(
                sheet, others, like, may_hold_labels=target is None, needs_labels=labelled
            )
        names, target = like.features, found if target is None else target
        if target is not None and target in features:
            raise ValueError(
                f"{sheet.source}: {sheet.column(target)} is a feature, not the labels."
            )
    if labelled and target is None:
        called = f" called {quoted(like.target)}" if like and like.named and like.target else ""
        raise ValueError(f"{sheet.source} has no column of labels{called}. Pass `target=COLUMN`.")

    is_nominal = sheet.is_nominal | dict.fromkeys(finder.require_all(options.nominal), True)
    if like and like.nominal is not None:
        nominal = set(like.nominal)
        is_nominal = {c: name in nominal for c, name in zip(features, names, strict=True)}
    wanted = [target] if labelled and target is not None else []
    cells = sheet.read({*wanted, *(c for c in features if is_nominal.get(c) and c != _ABSENT)})
    y = np.empty(0)
    for column in wanted:
        y = TextColumn(sheet, column, cells.text[column], options).labels(check=like is None)
    X, percent = _features(sheet, cells, features, names, is_nominal, options)
    if like and (bare := [n for n in like.percent if n not in percent and (abs(X[n]) > 1).any()]):
        warn(
            f"{sheet.source}: the training data gave {listed(bare)} with the sign %, and this file "
            "does not. So 1 is read as 100%."
        )
    kinds = {name: kind for name, kind in X.dtypes.items() if isinstance(kind, pd.CategoricalDtype)}
    schema = like or Schema(
        features=names,
        nominal=list(kinds),
        target=sheet.names[wanted[0]],
        layout=[name for column, name in enumerate(sheet.names) if column not in sheet.skipped],
        named=sheet.named,
        sparse=sheet.sparse,
        decimal_comma=sheet.decimal == ",",
        percent=percent,
        categories=all_folded(kind.categories for kind in kinds.values()),
    )
    return Table(sheet.source, X, y, schema)


def _default_target(sheet: Sheet, present: list[int]) -> int:
    """Take the one column that is named as labels are, or else the last."""
    if sheet.no_target:
        raise ValueError(
            f"{sheet.source}: {sheet.no_target}. To learn one column, pass `target=COLUMN`."
        )
    if not present:
        raise ValueError(f"{sheet.source}: every column is left out.")
    named = _named_as_labels(sheet, present)
    return present[-1] if named is None else named


def _named_as_labels(sheet: Sheet, columns: list[int]) -> int | None:
    named = [c for c in columns if sheet.named and folded(sheet.names[c]) in LABEL_NAMES]
    return named[0] if len(named) == 1 else None


def _by_index(finder: _Finder, like: Schema, options: Options) -> list[int]:
    """Return a sparse sheet's column for each of the schema's features."""
    indices = like.features
    if not like.sparse:
        indices = positions(len(indices), 0 if "0" in finder.exact else 1)
        if options.zero_based is None and "0" not in indices and indices[-1] not in finder.exact:
            warn(
                f"{finder.sheet.source}: its indices are taken to count from 1. If they count from "
                "0, pass `zero_based=True`."
            )
    return [finder.exact.get(index, _ABSENT) for index in indices]


def _by_name(finder: _Finder, others: list[int], like: Schema) -> tuple[list[int], int | None]:
    """Return the sheet's column for each of the schema's features, and that of its labels."""
    found = [finder.get(name) for name in like.features]
    if missing := [name for name, c in zip(like.features, found, strict=True) if c is None]:
        raise ValueError(
            f"{finder.sheet.source} lacks the column{'s' * (len(missing) > 1)} {listed(missing)}, "
            f"which the training data had. Its own are {listed(finder.sheet.names)}."
        )
    features = [column for column in found if column is not None]
    if like.target is not None:
        return features, finder.get(like.target)
    spare = sorted(set(others) - set(features))
    return features, spare[0] if len(spare) == 1 else _named_as_labels(finder.sheet, spare)


def _by_position(
    sheet: Sheet, others: list[int], like: Schema, *, may_hold_labels: bool, needs_labels: bool
) -> tuple[list[int], int | None]:
    """Find the arrangement of the training file's columns that has as many as `others`."""
    label = like.target or ""
    layout, wanted = like.layout or [*like.features, label], {*like.features, label}
    labelled = [layout, [name for name in layout if name in wanted]] * may_hold_labels
    bare = [like.features, [name for name in layout if name != label]]
    arrangements = labelled + bare if needs_labels else bare + labelled
    fitting = [names for names in arrangements if len(names) == len(others)]
    if not fitting:
        raise ValueError(
            f"{sheet.source} has {len(others)} {'columns' if may_hold_labels else 'features'}, but "
            f"the training data had {len(like.features)} features."
        )
    names = fitting[0]
    if label in names and (target := _named_as_labels(sheet, others)) is not None:
        names = [name for name in names if name != label]
        names.insert(others.index(target), label)
    elif not needs_labels and (rival := next((r for r in fitting if r != names), None)):
        warn(
            f"{sheet.source}: its columns are taken for the training data's {listed(names)}. If "
            f"they are {listed(rival)}, name the labels with `target=COLUMN`."
        )
    if like.named or sheet.named:
        which = "the training data" if sheet.named else "it"
        warn(f"{sheet.source}: columns are matched by position, as {which} has no header.")
    column = dict(zip(names, others, strict=True))
    return [column[name] for name in like.features], column.get(label)


def _features(
    sheet: Sheet,
    cells: Cells,
    features: list[int],
    names: list[str],
    is_nominal: dict[int, bool],
    options: Options,
) -> tuple[pd.DataFrame, list[str]]:
    """Return the features, and the names of those that were given in per cent."""
    index = pd.Index(names, dtype=object)
    if sheet.sparse:
        _warn_of_unknown(sheet, cells, features)
    place = {column: n for n, column in enumerate(cells.numeric)}
    plain = [n for n, column in enumerate(features) if column not in cells.text]
    check_size(sheet.source, len(cells.numbers), len(plain), options.max_bytes)
    matrix = _take(cells.numbers, [place.get(features[n], _ABSENT) for n in plain])
    X = pd.DataFrame(matrix, columns=index[plain], copy=False)
    if len(plain) == len(features):
        return X, []
    texts = {
        name: TextColumn(sheet, column, cells.text[column], options)
        for name, column in zip(names, features, strict=True)
        if column in cells.text
    }
    typed = {name: text.feature(is_nominal.get(text.column)) for name, text in texts.items()}
    percent = [name for name, text in texts.items() if text.unit == "%"]
    return pd.concat([X, pd.DataFrame(typed)], axis=1)[index], percent


def _take(numbers: NDArray[Any], places: Sequence[int]) -> NDArray[Any]:
    """Select columns, with zeros for absent ones, and without a copy where all are wanted."""
    if list(places) == list(range(numbers.shape[1])):
        return numbers
    wanted = np.array(places, dtype=np.intp)
    if not numbers.shape[1]:
        return np.zeros((len(numbers), len(wanted)))
    matrix = numbers.take(wanted, axis=1)
    matrix[:, wanted == _ABSENT] = 0
    return matrix


def _warn_of_unknown(sheet: Sheet, cells: Cells, features: list[int]) -> None:
    unknown = set(np.flatnonzero(cells.numbers.any(axis=0)).tolist()) - set(features)
    if unknown:
        indices = [sheet.names[column] for column in sorted(unknown)]
        warn(f"{sheet.source}: the indices {listed(indices)} are not features, and are left out.")
