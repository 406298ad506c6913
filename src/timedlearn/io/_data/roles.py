"""Decide which columns of a sheet are features and which is the target.

With `like` the features are the training file's, in its order: found by name where both files
have names, by index between LIBSVM files, and otherwise by position.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from timedlearn._table import folded, listed, positions, quoted, warn
from timedlearn.io._data.sheet import LABEL_NAMES, MADE_UP, Column, Options, Sheet
from timedlearn.io._data.training import Training

#: In place of a column that a sparse file leaves out, or that the model does not use.
ABSENT = -1


class Roles(NamedTuple):
    """Positions in a sheet. The `features` are called `names`; `kinds` holds the declared kinds."""

    features: list[int]
    names: list[str]
    kinds: dict[int, str]
    kept: list[int]
    target: int | None
    #: Whether the target was chosen only because it is the last column.
    is_guess: bool


class _Finder:
    """Looks up a sheet's columns by name: exactly, or else whatever the case and spacing."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet = sheet
        self.exact = {name: column for column, name in enumerate(sheet.names)}
        self.loose: dict[str, list[int]] = {}
        for column, name in enumerate(sheet.names if sheet.named else ()):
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

    def require_all(self, columns: Iterable[Column]) -> list[int]:
        """Find several columns; an entry that is no name may be a list of them, with commas."""
        found: list[int] = []
        for entry in columns:
            is_list = isinstance(entry, str) and self.get(entry) is None
            found.extend(map(self.require, str(entry).split(",") if is_list else [entry]))
        return found


def assign_roles(sheet: Sheet, options: Options, like: Training | None) -> Roles:
    sheet.names = _distinct(sheet.names)
    finder = _Finder(sheet)
    left_out = {*finder.require_all(options.ignore), *sheet.skipped}
    target = sheet.target if options.target is None else finder.require(options.target)
    others = [c for c in range(len(sheet.names)) if c not in left_out and c != target]
    kinds = sheet.kinds | dict.fromkeys(finder.require_all(options.nominal), "category")
    kinds |= {finder.require(column): kind for column, kind in options.columns.items()}
    kept = finder.require_all(options.keep)
    if like is None:
        if target is None and options.labels and sheet.no_target:
            raise ValueError(
                f"{sheet.source}: {sheet.no_target}. To learn one column, pass `target=COLUMN`."
            )
        target = _named_as_labels(sheet, others) if target is None else target
        if is_guess := target is None and options.labels and bool(others):
            target = others[-1]
        features = [column for column in others if column != target]
        if not features:
            raise ValueError(
                f"{sheet.source} has no column of features beside the labels. If its cells are "
                "not told apart, pass `separator=CHAR`."
            )
        return Roles(features, [sheet.names[c] for c in features], kinds, kept, target, is_guess)

    if sheet.sparse:
        features, found = _by_index(finder, like, options), None
    elif sheet.named and like.named:
        features, found = _by_name(finder, others, like)
    else:
        features, found = _by_position(
            sheet, others, like, may_hold_labels=target is None, needs_labels=options.labels
        )
    target = found if target is None else target
    if target is not None and target in features:
        raise ValueError(f"{sheet.source}: {sheet.column(target)} is a feature, not the labels.")
    if options.labels and target is None:
        called = f" called {quoted(like.target)}" if like.named and like.target else ""
        raise ValueError(f"{sheet.source} has no column of labels{called}. Pass `target=COLUMN`.")
    pairs = zip(like.features, features, strict=True)
    features = [ABSENT if name in like.unused else column for name, column in pairs]
    return Roles(features, like.features, kinds, kept, target, False)


def _distinct(names: list[str]) -> list[str]:
    """Call the second "score" "score.1", as pandas does."""
    taken, counts, distinct = set(names), Counter[str](), []
    for name in names:
        new = name
        while counts[name] and new in taken:
            new = f"{name}.{counts[name]}"
            counts[name] += new in taken
        counts[name] += 1
        taken.add(new)
        distinct.append(new)
    return distinct


def _named_as_labels(sheet: Sheet, columns: list[int]) -> int | None:
    named = [c for c in columns if sheet.named and folded(sheet.names[c]) in LABEL_NAMES]
    return named[0] if len(named) == 1 else None


def _by_index(finder: _Finder, like: Training, options: Options) -> list[int]:
    """Return a sparse sheet's column for each of the training features."""
    indices = like.features
    if not like.sparse:
        indices = positions(len(indices), 0 if "0" in finder.exact else 1)
        if options.zero_based is None and "0" not in indices and indices[-1] not in finder.exact:
            warn(
                f"{finder.sheet.source}: its indices are taken to count from 1. If they count from "
                "0, pass `zero_based=True`."
            )
    return [finder.exact.get(index, ABSENT) for index in indices]


def _by_name(finder: _Finder, others: list[int], like: Training) -> tuple[list[int], int | None]:
    """Return the sheet's column for each of the training features, and that of its labels."""
    found = [ABSENT if name in like.unused else finder.get(name) for name in like.features]
    # The name made up for a column moves with it, so such columns are matched from the right.
    unnamed = [c for c in others if MADE_UP.fullmatch(finder.sheet.names[c])]
    for n in reversed([n for n, name in enumerate(like.features) if MADE_UP.fullmatch(name)]):
        column = unnamed.pop() if unnamed else None
        found[n] = ABSENT if found[n] == ABSENT else column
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
    sheet: Sheet, others: list[int], like: Training, *, may_hold_labels: bool, needs_labels: bool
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
