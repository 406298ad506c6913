"""From a table to the finite numbers that a classifier of distances learns from."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from timedlearn._checks import MAX_DENSE_BYTES, check_choice, densify
from timedlearn._table.cells import Cells
from timedlearn._table.columns import Category
from timedlearn._table.frames import note_of
from timedlearn._table.messages import listed, quoted
from timedlearn._table.model import later_cells, training_cells
from timedlearn._table.schema import Schema
from timedlearn._table.vocabulary import Vocabulary
from timedlearn._table.words import spell

#: One-hot columns for one nominal feature. More are nearly always names or ids.
MAX_CATEGORIES = 1000

_SCALES = ("standard", "range", "none")


class TableEncoder(TransformerMixin, BaseEstimator):
    """Scale numeric columns, fill in their gaps, and one-hot encode nominal ones.

    It reads a table as `AutoClassifier` does, but free text is nominal, a date is its time in
    seconds, and a row counter is a number. A missing number becomes its column's mean. A missing or
    unseen category becomes all zeros. The numeric columns come first in the result.

    Parameters
    ----------
    scale : {"standard", "range", "none"}, default "standard"
        Give each numeric column mean 0 and variance 1, or the range 0 to 1, or leave it.
    ignore : column or list of columns, optional
        Columns to leave out, by name. A whole number that names none is a position from 0.
    day_first : bool, optional
        Whether 01/02/2024 is the first of February, where the dates do not show it.

    Attributes
    ----------
    categories_ : dict of str to list of str
        The values of each nominal column. If there are many, they are kept only as hashes, and
        are called "#0", "#1"...
    fill_, offset_, spread_ : ndarray
        For each numeric column, x or else `fill_` becomes ``(x - offset_) / spread_``.
    schema_ : object
        The training table's columns, as `Dataset.schema` gives them.
    """

    n_features_in_: int

    def __init__(
        self,
        scale: str = "standard",
        *,
        ignore: str | int | Sequence[str | int] | None = None,
        day_first: bool | None = None,
    ) -> None:
        self.scale = scale
        self.ignore = ignore
        self.day_first = day_first

    def fit(self, X: Any, y: Any = None, *, schema: Schema | None = None) -> Self:
        """Learn the columns' kinds, categories and scales.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
        y : ignored
        schema : optional
            The `schema` of the `Dataset` that X came from, so that later files are read alike.
            `Dataset.X` itself, and any rows of it, need none.

        Returns
        -------
        self
        """
        check_choice("scale", self.scale, _SCALES)
        cells = Cells(densify(X))
        if schema is not None:
            cells = cells if cells.named else Cells(pd.DataFrame(cells.X, columns=schema.names))
            cells.note = note_of(schema)
        kinds = dict.fromkeys(_ignored(cells, self.ignore), "ignored")
        found, table = self._inferred(cells, kinds).learn(cells)
        if wide := np.flatnonzero(found.n_categories > MAX_CATEGORIES).tolist():
            for j in (j for j in wide if not found[j].is_numeric):
                raise ValueError(
                    f"{cells.title(j)} has {found.n_categories[j]:,} different values, over the "
                    f"limit of {MAX_CATEGORIES:,}. If they are names or ids, {_advice(found, j)}."
                )
            numbered = {found.labels[j]: "number" for j in wide}
            found, table = self._inferred(cells, kinds | numbered).learn(cells)
        if len(found.ignored) == found.n_columns:
            raise ValueError("Every column of X is ignored, is empty or never repeats a word.")
        for j in found.ignored:
            if found.labels[j] not in kinds and not found[j].is_numeric:
                cells.tell(
                    j,
                    "id",
                    f"no value repeats, so it is left out. To confirm that, {_advice(found, j)}.",
                )
        statistics = _statistics(_numbers(found, table.values), self.scale)
        training_cells(self, cells)
        self.fill_, self.offset_, self.spread_ = statistics
        self.schema_ = found
        return self

    def transform(self, X: Any) -> NDArray[np.float64]:
        """Return the rows of X as finite numbers.

        Parameters
        ----------
        X : array-like, frame, dict or list of dicts
            Columns are found by name, in any order, and others are passed over.

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
        """
        check_is_fitted(self)
        schema = self.schema_.respelled(day_first=self.day_first)
        values = schema.read(later_cells(self, schema, densify(X))).values
        numbers, sizes = (
            _numbers(schema, values),
            {j: len(known) for j, known in _nominal(schema).items()},
        )
        n_rows, width = len(values), numbers.shape[1] + sum(sizes.values())
        if sizes and 8 * n_rows * width > max(MAX_DENSE_BYTES, 4 * numbers.nbytes):
            largest = schema.names[max(sizes, key=sizes.__getitem__)]
            raise ValueError(
                f"One-hot encoding would make {n_rows:,} rows by {width:,} columns, over the "
                f"limit of {MAX_DENSE_BYTES:,} bytes. The widest column is {quoted(largest)}."
            )
        result = np.zeros((n_rows, width))
        scaled, start = result[:, : numbers.shape[1]], numbers.shape[1]
        with np.errstate(over="ignore"):
            np.copyto(scaled, numbers)
            np.copyto(scaled, self.fill_, where=np.isnan(scaled))
            scaled -= self.offset_
            scaled /= self.spread_
        for j, size in sizes.items():
            known = np.flatnonzero(values[:, j] >= 0)
            result[known, start + values[known, j].astype(np.intp)] = 1
            start += size
        return result

    @property
    def categories_(self) -> dict[str, list[str]]:
        return {
            self.schema_.names[j]: known.words or [f"#{n}" for n in range(len(known))]
            for j, known in _nominal(self.schema_).items()
        }

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """Name the result's columns.

        Parameters
        ----------
        input_features : ignored

        Returns
        -------
        ndarray of str
            One-hot columns are called "column=value".
        """
        check_is_fitted(self)
        names = [self.schema_.names[j] for j in _numeric(self.schema_)]
        names += [f"{name}={v}" for name, values in self.categories_.items() for v in values]
        return np.array(names, dtype=object)

    def _inferred(self, cells: Cells, kinds: dict[Any, str]) -> Schema:
        return Schema.infer(cells, kinds, day_first=self.day_first, counters=True, texts=False)

    def _export(self) -> dict[str, Any]:
        statistics = {"fill": self.fill_, "offset": self.offset_, "spread": self.spread_}
        output = getattr(self, "_sklearn_output_config", {}).get("transform")
        return {"schema": self.schema_.export(), "output": output, **statistics}

    def _restore(self, state: dict[str, Any]) -> None:
        schema = Schema.restore(state["schema"], self.n_features_in_)
        check_choice("The stored output", state["output"], (None, "default", "pandas", "polars"))
        statistics, size = (state["fill"], state["offset"], state["spread"]), len(_numeric(schema))
        if not (all(_is_vector(each, size) for each in statistics) and (state["spread"] > 0).all()):
            raise ValueError("The stored columns, categories and scales do not match each other.")
        self.set_output(transform=state["output"])
        self.schema_ = schema
        self.fill_, self.offset_, self.spread_ = statistics


def _numeric(schema: Schema) -> list[int]:
    return [j for j, kind in enumerate(schema.kinds) if kind in ("number", "date")]


def _nominal(schema: Schema) -> dict[int, Vocabulary]:
    return {j: each.vocabulary for j, each in schema.special.items() if isinstance(each, Category)}


def _numbers(schema: Schema, values: NDArray[Any]) -> NDArray[np.float64]:
    return (values[:, _numeric(schema)] if schema.special else values).astype(
        np.float64, copy=False
    )


def _advice(schema: Schema, column: int) -> str:
    return f"pass `ignore=[{schema.labels[column]!r}]`"


def _ignored(cells: Cells, ignore: Any) -> list[Any]:
    """Return the labels of the columns that the parameter `ignore` names."""
    if ignore is None:
        return []
    names, labels, found = Vocabulary(cells.names), Schema.blank(cells).labels, []
    for entry in [ignore] if isinstance(ignore, str | Integral) else ignore:
        column = names.position(spell(entry)) if cells.named or isinstance(entry, str) else -1
        if column < 0 and isinstance(entry, Integral) and entry in range(len(labels)):
            column = int(entry)
        if column < 0:
            raise ValueError(f"X has no column {entry!r} to ignore; it has {listed(cells.names)}.")
        found.append(labels[column])
    return found


def _statistics(numbers: NDArray[np.float64], scale: str) -> tuple[NDArray[np.float64], ...]:
    """Return each column's mean, offset and spread, passing over NaN."""
    low, high = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    if np.isinf([low, high]).any():
        raise ValueError("X contains infinity.")
    varies = low < high
    # In units of the largest magnitude, squares neither overflow nor vanish.
    unit = np.where(varies, np.maximum(high, -low), 1)
    work = numbers / unit
    gaps = np.isnan(work)
    known = np.maximum(len(work) - gaps.sum(axis=0), 1)
    np.copyto(work, 0, where=gaps | ~varies)
    mean = work.sum(axis=0) / known
    fill = np.where(varies, mean * unit, np.nan_to_num(low))
    if scale == "none":
        return fill, np.zeros_like(fill), np.ones_like(fill)
    if scale == "range":
        return fill, np.nan_to_num(low), np.where(varies, high - low, 1)
    work -= mean
    np.copyto(work, 0, where=gaps)
    deviation = np.sqrt(np.einsum("ij,ij->j", work, work) / known) * unit
    return fill, fill, np.where(deviation > 0, deviation, 1)


def _is_vector(value: Any, size: int) -> bool:
    is_array = isinstance(value, np.ndarray) and value.dtype == np.float64
    return is_array and value.shape == (size,) and bool(np.isfinite(value).all())
