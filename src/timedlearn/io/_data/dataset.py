"""From a sheet to a `Dataset`: `roles` says which column is what, and the Schema reads them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from timedlearn._table import Cells, Schema, SchemaRecorder, Source, listed, spell, warn
from timedlearn.io._data.labels import FEW_CODES, Labels, spelled_as
from timedlearn.io._data.roles import ABSENT, Roles, assign_roles
from timedlearn.io._data.sheet import Options, Sheet, check_size
from timedlearn.io._data.training import Training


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
    cells : DataFrame
        The features before they were read: as text or bytes, but for plain numbers.
    """

    source: str
    X: pd.DataFrame
    y: NDArray[Any]
    schema: Schema
    kept: pd.DataFrame
    cells: pd.DataFrame

    def recorder(self) -> Any:
        """Make a pipeline's first step that changes nothing but keeps `schema` with the model.

        It lets ``read_table(path, like=model)`` read later files as this one was read. A model
        that takes tables as they are, and a `TableEncoder`, need none.

        Returns
        -------
        transformer
            Already fitted.
        """
        return SchemaRecorder.of(self.schema)


def make_dataset(sheet: Sheet, options: Options, like: Training | None) -> Dataset:
    """Read the sheet's cells: its labels here, and its features by a new schema or by `like`'s."""
    roles = assign_roles(sheet, options, like)
    target = roles.target if options.labels else None
    kinds = like.schema.kinds if like and like.schema else map(roles.kinds.get, roles.features)
    # Parsing "1.10" or "007" as a number would lose its spelling.
    words = [
        c for c, kind in zip(roles.features, kinds, strict=True) if kind in ("category", "text")
    ]
    as_typed = {c for c in (target, *roles.kept, *words) if c is not None and c != ABSENT}
    cells = sheet.read(as_typed)
    _refuse_formulas(sheet, cells, {*as_typed, *roles.features})
    y: NDArray[Any] = np.empty(0)
    if target is not None:
        labels = Labels(sheet, target, cells[target], options)
        if roles.is_guess and not options.force_classes:
            labels.check_guess(_likely_targets(sheet, cells, roles))
        y, rows = labels.read(check=like is None)
        cells = cells if rows is None else cells.iloc[rows]
    features = _features(sheet, cells, roles, options)
    if like and like.schema:
        schema = like.schema
        is_other = sheet.decimal and like.decimal and sheet.decimal != like.decimal
        decimal = options.decimal or (sheet.decimal if is_other else None)
        later = schema.respelled(
            decimal=decimal, day_first=options.day_first, missing=options.missing
        )
        X = later.frame(schema.match(features))
    else:
        schema = _inferred(sheet, features, roles, options, like)
        X = schema.frame(features)
        if like and like.numeric and schema.nominal:  # true and false
            X = pd.DataFrame(schema.read(features).values, columns=X.columns)
    if like and len(like.classes) and len(y) and not pd.isna(y).any():
        y = spelled_as(np.asarray(like.classes), y)
    kept = {sheet.names[column]: _as_typed(cells[column]) for column in roles.kept}
    return Dataset(
        sheet.source, X, y, schema, pd.DataFrame(kept, X.index, dtype=object), features.X
    )


def _features(sheet: Sheet, cells: pd.DataFrame, roles: Roles, options: Options) -> Cells:
    """Take the features' cells, without a copy where they stand side by side."""
    columns = roles.features
    check_size(sheet.source, len(cells), len(columns), options.max_bytes)
    if sheet.sparse:
        others = cells.drop(columns=[*columns, roles.target], errors="ignore").any()
        if unknown := [sheet.names[column] for column in others.index[others]]:
            warn(
                f"{sheet.source}: the indices {listed(unknown)} are not features, and are left out."
            )
    if columns[0] != ABSENT and columns == list(range(columns[0], columns[-1] + 1)):
        frame = cells.iloc[:, columns[0] : columns[-1] + 1]
    else:
        frame = cells.reindex(columns=columns, fill_value=0.0 if sheet.sparse else np.nan)
    if sheet.line and not sheet.sparse and (frame.dtypes == np.float64).all():
        frame = pd.DataFrame(_row_by_row(frame), copy=False)  # text is parsed column by column
    frame.index, frame.columns = pd.RangeIndex(len(frame)), pd.Index(roles.names, dtype=object)
    source = Source(
        title=lambda j: f"{sheet.source}, {sheet.column(columns[j])}",
        place=lambda row, j: sheet.place(cells.index[row], columns[j]),
        decimal=sheet.decimal,
        gaps=sheet.gaps,
    )
    return Cells(frame, source=source)


def _row_by_row(frame: pd.DataFrame) -> NDArray[np.float64]:
    if len(frame) < frame.shape[1]:
        return np.array(frame.to_numpy(), order="C")
    columns, matrix = [cells.to_numpy() for _, cells in frame.items()], np.empty(frame.shape)
    for start in range(0, len(frame), 2000):  # blocks that stay in the cache
        matrix[start : start + 2000] = np.array([c[start : start + 2000] for c in columns]).T
    return matrix


def _inferred(
    sheet: Sheet, features: Cells, roles: Roles, options: Options, like: Training | None
) -> Schema:
    pairs = zip(roles.names, roles.features, strict=True)
    kinds = {name: roles.kinds[column] for name, column in pairs if column in roles.kinds}
    origin = {
        "target": None if roles.target is None else sheet.names[roles.target],
        "layout": [name for c, name in enumerate(sheet.names) if c not in sheet.skipped],
        "named": sheet.named,
        "sparse": sheet.sparse,
        "decimal": sheet.decimal or None,
    }
    return Schema.infer(
        features,
        dict.fromkeys(roles.names, "number") if like and like.numeric else kinds,
        day_first=sheet.day_first if options.day_first is None else options.day_first,
        decimal=options.decimal,
        missing=options.missing,
        ignore_case=options.ignore_case,
        origin=origin,
    )


def _refuse_formulas(sheet: Sheet, cells: pd.DataFrame, columns: set[int]) -> None:
    for column in sorted(column for column in sheet.formulas if column in columns):
        assert sheet.line is not None
        first, last = sheet.line(cells.index[0]), sheet.line(cells.index[-1])
        for line in (line for line in sheet.formulas[column] if first <= line <= last):
            raise ValueError(
                f"{sheet.source}, line {line}, {sheet.column(column)}: the workbook holds this "
                "cell's formula but not its value. Open it in a spreadsheet and save it, or pass "
                f"`ignore=[{sheet.names[column]!r}]`."
            )


def _likely_targets(sheet: Sheet, cells: pd.DataFrame, roles: Roles) -> Iterator[str]:
    """Name the features that could be classes: a few recurring words or codes, the last first."""
    for column in reversed(roles.features):
        values = pd.unique(cells[column].iloc[:10_000].dropna())
        are_codes = values.dtype.kind in "Oiub" or (
            values.dtype.kind == "f" and not any(values % 1)
        )
        if are_codes and 1 < len(values) <= min(FEW_CODES, len(cells) / 2):
            yield sheet.names[column]


def _as_typed(cells: pd.Series) -> NDArray[Any]:
    codes, distinct = pd.factorize(cells)
    return np.array([*map(spell, distinct), ""], dtype=object)[codes]
