"""From a table to the matrix that a classifier learns from; saved with the model."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from timedlearn._checks import MAX_DENSE_BYTES, check_choice
from timedlearn._table.messages import listed, quoted, warn
from timedlearn._table.old.frame import Columns
from timedlearn._table.old.matching import Layout
from timedlearn._table.old.schema import Schema, are_names
from timedlearn._table.vocabulary import Vocabulary
from timedlearn._table.words import all_folded, spell

#: One-hot columns for one nominal feature. More are nearly always names or ids.
MAX_CATEGORIES = 1000

_SCALES = ("standard", "range", "none")


class TableEncoder(TransformerMixin, BaseEstimator):
    """Scale numeric columns, fill in their gaps, and one-hot encode nominal ones.

    It takes an array, or a pandas, Polars or pyarrow frame. Booleans, decimals and durations are
    numbers, and a date is its time in seconds. A missing number becomes its column's mean. A
    missing or unseen category becomes all zeros. The numeric columns come first in the result.

    A frame's columns are matched by name, whatever their order and letter case, and others are
    passed over. Categories are matched by value.

    Parameters
    ----------
    scale : {"standard", "range", "none"}, default "standard"
        Give each numeric column mean 0 and variance 1, or the range 0 to 1, or leave it.
    ignore : column or list of columns, optional
        Columns to leave out, by name. A whole number that names none is a position from 0.

    Attributes
    ----------
    categories_ : dict of str to list of str
        The values of each nominal column.
    fill_, offset_, spread_ : ndarray
        For each numeric column, x or else `fill_` becomes ``(x - offset_) / spread_``.
    schema_ : object
        The training table's columns, as `Dataset.schema` gives them.
    """

    def __init__(
        self, scale: str = "standard", *, ignore: str | int | Sequence[str | int] | None = None
    ) -> None:
        self.scale = scale
        self.ignore = ignore

    def fit(self, X: Any, y: Any = None, *, schema: Schema | None = None) -> Self:
        """Learn the columns' kinds, categories and scales.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            Columns that are neither numbers nor dates are nominal.
        y : ignored
        schema : optional
            The `schema` of the `Dataset` that X came from, so that later files are read alike.

        Returns
        -------
        self
        """
        check_choice("scale", self.scale, _SCALES)
        table = Columns(X)
        if not (table.n_rows and table.n_columns):
            shape = (table.n_rows, table.n_columns)
            raise ValueError(f"X has no rows or no columns: its shape is {shape}.")
        layout = Layout.of(table)
        if schema:
            layout = Layout(schema.features, schema.named)
        kinds, ignored = table.kinds(table.n_rows), _ignored(table, self.ignore)
        kept = {name: j for j, name in enumerate(layout.names) if j not in ignored}
        if not kept:
            raise ValueError("Every column of X is ignored.")
        nominal = {name: j for name, j in kept.items() if kinds[j] in ("category", "text")}
        categories = {name: _categories(name, table, j) for name, j in nominal.items()}
        numbers = table.matrix([j for name, j in kept.items() if name not in nominal])

        self.fill_, self.offset_, self.spread_ = _statistics(numbers, self.scale)
        self.categories_ = categories
        self._layout = layout
        self.schema_ = replace(
            schema or Schema([], named=layout.named),
            features=list(kept),
            nominal=list(nominal),
            dates=[name for name, j in kept.items() if kinds[j] == "date"],
            percent=[name for name in schema.percent if name in kept] if schema else [],
            categories=all_folded(categories.values()),
        )
        self.n_features_in_ = table.n_columns
        self.__dict__.pop("feature_names_in_", None)
        if layout.named and table.labels == layout.names:
            self.feature_names_in_ = np.array(layout.names, dtype=object)
        return self

    def transform(self, X: Any) -> NDArray[np.float64]:
        """Return the rows of X as finite numbers.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
        """
        check_is_fitted(self)
        table, features = Columns(X), self.schema_.features
        place = dict(zip(features, self._layout.find(table, features), strict=True))
        numeric = [j for name, j in place.items() if name not in self.categories_]
        numbers = table.matrix(numeric, day_first=self.schema_.day_first)
        width = numbers.shape[1] + sum(map(len, self.categories_.values()))
        if self.categories_ and 8 * table.n_rows * width > max(MAX_DENSE_BYTES, 4 * numbers.nbytes):
            largest = max(self.categories_, key=lambda name: len(self.categories_[name]))
            raise ValueError(
                f"One-hot encoding would make {table.n_rows:,} rows by {width:,} columns, over the "
                f"limit of {MAX_DENSE_BYTES:,} bytes. The widest column is {quoted(largest)}."
            )
        result = np.zeros((table.n_rows, width))
        scaled, start = result[:, : numbers.shape[1]], numbers.shape[1]
        with np.errstate(over="ignore"):
            np.copyto(scaled, numbers)
            np.copyto(scaled, self.fill_, where=np.isnan(scaled))
            scaled -= self.offset_
            scaled /= self.spread_
        for name, categories in self.categories_.items():
            codes = _codes(name, table, place[name], categories)
            known = np.flatnonzero(codes >= 0)
            result[known, start + codes[known]] = 1
            start += len(categories)
        return result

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
        names = [name for name in self.schema_.features if name not in self.categories_]
        names += [f"{name}={v}" for name, values in self.categories_.items() for v in values]
        return np.array(names, dtype=object)

    def _export(self) -> dict[str, Any]:
        statistics = {"fill": self.fill_, "offset": self.offset_, "spread": self.spread_}
        output = getattr(self, "_sklearn_output_config", {}).get("transform")
        inputs = {"inputs": self._layout.names, "numbered": self._layout.numbered}
        own = {"categories": self.categories_, "output": output, **inputs, **statistics}
        return self.schema_.exported() | own

    def _restore(self, state: dict[str, Any]) -> None:
        schema, categories = Schema.restored(state), state["categories"]
        # Earlier files lack the entries that have defaults here.
        inputs, output = state.get("inputs", schema.features), state.get("output")
        check_choice("The stored output", output, (None, "default", "pandas", "polars"))
        statistics = state["fill"], state["offset"], state["spread"]
        if not (
            are_names(inputs)
            and len(inputs) == self.n_features_in_
            and set(schema.features) <= set(inputs)
            and all(_is_vector(each, len(schema.features) - len(categories)) for each in statistics)
            and (state["spread"] > 0).all()
        ):
            raise ValueError("The stored columns, categories and scales do not match each other.")
        self._layout = Layout(inputs, schema.named, bool(state.get("numbered")))
        self.set_output(transform=output)
        self.schema_, self.categories_ = schema, categories
        self.fill_, self.offset_, self.spread_ = statistics


def _ignored(table: Columns, ignore: Any) -> set[int]:
    """Return the positions of the columns that the parameter `ignore` names."""
    if ignore is None:
        return set()
    names, found = Vocabulary(table.names), set()
    for entry in [ignore] if isinstance(ignore, str | Integral) else ignore:
        is_name = table.named or isinstance(entry, str)
        column = int(names.positions([spell(entry)])[0]) if is_name else -1
        if column < 0 and isinstance(entry, Integral) and entry in range(table.n_columns):
            column = int(entry)
        if column < 0:
            raise ValueError(f"X has no column {entry!r} to ignore; it has {listed(table.names)}.")
        found.add(column)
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


def _categories(name: str, table: Columns, column: int) -> list[str]:
    words = table.words(column).words
    values = f"Column {quoted(name)} has {len(words):,} different values"
    advice = f"If they are names or ids, leave it out with `ignore=[{name!r}]`."
    if len(words) > MAX_CATEGORIES:
        raise ValueError(f"{values}, over the limit of {MAX_CATEGORIES:,}. {advice}")
    if len(words) > max(20, table.n_rows / 2):
        warn(f"{values} in {table.n_rows:,} rows, each read as a category. {advice}")
    return words


def _codes(name: str, table: Columns, column: int, categories: list[str]) -> NDArray[np.int32]:
    """Return each cell's position among `categories`, or -1."""
    words, codes = table.words(column)
    position = Vocabulary(categories).positions(words)
    if unseen := [word for word, n in zip(words, position, strict=True) if n < 0]:
        warn(f"Column {quoted(name)}: {listed(unseen)} did not occur in training; read as missing.")
    return np.append(position, np.int32(-1))[codes]


def _is_vector(value: Any, size: int) -> bool:
    is_array = isinstance(value, np.ndarray) and value.dtype == np.float64
    return is_array and value.shape == (size,) and bool(np.isfinite(value).all())
