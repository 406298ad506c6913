"""One view of an array, or of a pandas, Polars or pyarrow frame, read a few rows at a time.

Invariant: a call costs in proportion to the rows it asks for, never to the table's length, so a
learner under a deadline can start on a sample. The table is neither copied nor changed. Frames go
through narwhals.
"""

import datetime
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from timedlearn._checks import densify
from timedlearn._table.messages import quoted
from timedlearn._table.old.dates import read_dates
from timedlearn._table.vocabulary import Vocabulary
from timedlearn._table.words import MISSING_CATEGORY, positions, spell, tidy

#: "category" is a categorical dtype; "text" is strings, or objects of no other kind.
Kind = Literal["number", "date", "category", "text"]
#: Row numbers from 0, in any order, or a slice.
Rows = NDArray[np.integer[Any]] | slice

ALL = slice(None)

#: From here on, taking the rows of all a pandas frame at once beats taking each column's.
_MANY_COLUMNS = 50
_SPELLED = {"true": 1, "false": 0, **dict.fromkeys(MISSING_CATEGORY, np.nan)}
_NUMPY_KINDS: dict[str, Kind] = {**dict.fromkeys("biufm", "number"), "M": "date"}
_OBJECT_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("integer", "floating", "mixed-integer-float", "decimal"), "number"),
    **dict.fromkeys(("boolean", "timedelta", "timedelta64"), "number"),
    **dict.fromkeys(("date", "datetime", "datetime64"), "date"),
}


class Words(NamedTuple):
    """Cells as their distinct spellings, sorted, and each cell's position there; -1 is a gap."""

    words: list[str]
    codes: NDArray[np.int32]


class Columns:
    """The columns of X, which are addressed by position.

    Attributes
    ----------
    labels : list or None
        A frame's own column names, of any type; None for an array or a list of rows.
    names : list of str
        The labels as text. Where there are none, or just pandas' 0, 1, 2...: "1", "2", "3"...
    named : bool
        Whether `names` are the frame's own.
    n_rows, n_columns : int
    """

    def __init__(self, X: Any) -> None:
        X = densify(X)
        self.labels: list[Any] | None = None
        self._frame: Any = None
        if isinstance(X, np.ndarray) and X.ndim == 2:
            self._array = np.asarray(X)
            self.n_rows, self.n_columns = X.shape
        else:
            self._frame, is_own = _as_frame(X)
            self._keys = list(self._frame.columns)
            self.n_rows, self.n_columns = self._frame.shape
            if is_own or any(isinstance(key, str) for key in self._keys):
                self.labels = self._keys
        self.named = self.labels not in (None, list(range(self.n_columns)))

    @cached_property
    def names(self) -> list[str]:
        return list(map(spell, self._keys)) if self.named else positions(self.n_columns)

    def kinds(self, sample_size: int = 1000) -> list[Kind]:
        """Tell each column's kind by its dtype or, for objects, by `sample_size` spread-out rows.

        Booleans, decimals, durations and nullable numbers are numbers.
        """
        kinds = self._declared_kinds
        if all(kinds):
            return [kind for kind in kinds if kind]
        sample = np.linspace(0, self.n_rows - 1, min(sample_size, self.n_rows)).astype(np.intp)
        return [kind or _kind_of(self.values(j, sample)) for j, kind in enumerate(kinds)]

    def values(self, column: int, rows: Rows = ALL) -> NDArray[Any]:
        """Return cells in the NumPy type that is nearest their own."""
        if self._frame is None:
            return self._array[rows, column]
        if self._is_pandas and isinstance(self._dtypes[column], np.dtype):
            return self._frame.to_native()[self._keys[column]].to_numpy()[rows]
        return self._series(column, rows).to_numpy()

    def numbers(
        self, column: int, rows: Rows = ALL, day_first: bool | None = None
    ) -> NDArray[np.float64]:
        """Return cells as float64, perhaps as a read-only view. A gap is NaN.

        A date is its seconds since 1970 in UTC, and a duration its seconds. Text may spell
        numbers or dates; `day_first` is as in `read_dates`.
        """
        try:
            return _as_numbers(self.values(column, rows), day_first)
        except (ValueError, TypeError) as error:
            name = quoted(self.names[column])
            raise ValueError(f"Column {name} must hold numbers: {error}") from None

    def matrix(
        self, columns: Sequence[int], rows: Rows = ALL, day_first: bool | None = None
    ) -> NDArray[np.float64]:
        """Return the `numbers` of several columns side by side, in either memory order."""
        is_all = list(columns) == list(range(self.n_columns))
        if self._frame is None and self._array.dtype.kind in "biuf":
            block = self._array[rows] if is_all else self._array[rows][:, list(columns)]
            return block.astype(np.float64, copy=False)
        takes_blocks = self._is_pandas and (is_all or len(columns) > _MANY_COLUMNS)
        if takes_blocks and all(_is_plain(self._dtypes[j]) for j in columns):
            chosen = self._frame.to_native().iloc[rows]
            return (chosen if is_all else chosen.iloc[:, list(columns)]).to_numpy(np.float64)
        size = len(range(self.n_rows)[rows] if isinstance(rows, slice) else rows)
        result = np.empty((size, len(columns)), order="F")
        for n, column in enumerate(columns):
            result[:, n] = self.numbers(column, rows, day_first)
        return result

    def words(self, column: int, rows: Rows = ALL) -> Words:
        """Return the cells of a column of any kind as text. Null, NaN, "" and "?" are gaps."""
        codes, distinct = self._distinct(column, rows)
        spelled = [tidy(spell(value)) for value in distinct]
        words = sorted(set(spelled).difference(MISSING_CATEGORY))
        place = {word: n for n, word in enumerate(words)}
        renumbered = np.array([*(place.get(word, -1) for word in spelled), -1], dtype=np.int32)
        return Words(words, renumbered.take(codes))

    def codes(self, column: int, known: Vocabulary, rows: Rows = ALL) -> NDArray[np.int32]:
        """Return each cell's position among `known`, by value; -1 for a gap or an unknown value."""
        words, codes = self.words(column, rows)
        return np.append(known.positions(words), np.int32(-1)).take(codes)

    @cached_property
    def _is_pandas(self) -> bool:
        return self._frame is not None and self._frame.implementation.is_pandas()

    @cached_property
    def _dtypes(self) -> list[Any]:
        return self._frame.to_native().dtypes.tolist()

    @cached_property
    def _declared_kinds(self) -> list[Kind | None]:
        if self._frame is None:
            kind = None if self._array.dtype.kind == "O" else _kind_of(self._array[:0])
            return [kind] * self.n_columns
        if self._is_pandas:
            return list(map(self._pandas_kind, self._keys, self._dtypes))
        return list(map(_declared_kind, self._frame.schema.values()))

    def _pandas_kind(self, key: Any, dtype: Any) -> Kind | None:
        """Ask narwhals only about rare types: it is slower, and takes objects for strings."""
        if isinstance(dtype, np.dtype):
            return _NUMPY_KINDS.get(dtype.kind)
        if isinstance(dtype, pd.CategoricalDtype):
            return "category"
        return _declared_kind(self._frame.get_column(key).dtype)

    def _series(self, column: int, rows: Rows) -> Any:
        series = self._frame.get_column(self._keys[column])
        return series if rows is ALL else series[rows]

    def _distinct(self, column: int, rows: Rows) -> tuple[NDArray[Any], Any]:
        if self._frame is None:
            return _factorized(self._array[rows, column])
        if self._is_pandas:
            cells = self._frame.to_native()[self._keys[column]].array
            if not isinstance(cells, pd.Categorical):
                return _factorized(cells[rows])
            codes, values = cells.codes[rows], cells.categories
            if len(values) > len(codes):
                return _factorized(cells[rows])
            counts = np.bincount(np.add(codes, 1, dtype=np.intp), minlength=len(values) + 1)[1:]
            return codes, [v if n else "" for v, n in zip(values.tolist(), counts, strict=True)]
        series = self._series(column, rows)
        if series.dtype not in (nw.String, nw.Categorical, nw.Enum) or not len(series):
            return _factorized(series.to_numpy())
        series = series.cast(nw.String).fill_null("")  # no Python string is made for each row
        distinct = series.unique().to_list()
        codes = series.replace_strict(distinct, list(range(len(distinct))), return_dtype=nw.Int32)
        return codes.to_numpy(), distinct


def _as_frame(X: Any) -> tuple[Any, bool]:
    """Return X as a narwhals frame, and whether it was a frame already."""
    if isinstance(X, pd.DataFrame) and not X.columns.is_unique:
        raise ValueError("X has several columns of one name.")
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise ValueError("X is a lazy frame. Collect its rows first.")
    if isinstance(frame, nw.DataFrame):
        return frame, True
    return nw.from_native(pd.DataFrame(X)), False


def _declared_kind(dtype: Any) -> Kind | None:
    if dtype.is_numeric() or dtype in (nw.Boolean, nw.Duration):
        return "number"
    if dtype in (nw.Datetime, nw.Date):
        return "date"
    if dtype in (nw.Categorical, nw.Enum):
        return "category"
    return "text" if dtype == nw.String else None


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _factorized(cells: Any) -> tuple[NDArray[Any], Any]:
    if type(cells) is pd.arrays.NumpyExtensionArray:  # which pandas 2 warns of
        cells = np.asarray(cells)
    try:
        codes, distinct = pd.factorize(cells)
    except TypeError:  # lists or dicts, which have no hash
        gaps = pd.isna(cells)
        spelled = ["" if is_gap else str(cell) for cell, is_gap in zip(cells, gaps, strict=True)]
        codes, distinct = pd.factorize(np.array(spelled, dtype=object))
    return codes, distinct if isinstance(distinct, np.ndarray) else distinct.tolist()


def _kind_of(values: NDArray[Any]) -> Kind:
    if values.dtype.kind == "O":
        return _OBJECT_KINDS.get(pd.api.types.infer_dtype(values[pd.notna(values)]), "text")
    return _NUMPY_KINDS.get(values.dtype.kind, "text")


def _as_numbers(values: NDArray[Any], day_first: bool | None) -> NDArray[np.float64]:
    if values.dtype.kind == "M":
        values = values - np.datetime64("1970-01-01")
    if values.dtype.kind == "m":
        return values / np.timedelta64(1, "s")
    if values.dtype.kind in "biuf":
        return values.astype(np.float64, copy=False)
    codes, distinct = pd.factorize(values)
    try:
        numbers = np.array(list(map(_as_number, distinct.tolist())))
    except ValueError:
        numbers = _as_seconds([spell(value).strip() for value in distinct], day_first)
        if numbers is None:
            raise
    return np.append(numbers, np.nan)[codes]


def _as_number(value: Any) -> float:
    if isinstance(value, datetime.date | np.datetime64):
        return pd.Timestamp(value).timestamp()
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return pd.Timedelta(value).total_seconds()
    return float(_SPELLED.get(value.strip().lower(), value) if isinstance(value, str) else value)


def _as_seconds(words: list[str], day_first: bool | None) -> Any:
    """Read words as dates; None if none is one."""
    dates = read_dates(words, day_first)
    if np.isnan(dates.seconds).all():
        return None
    for n in np.flatnonzero(np.isnan(dates.seconds)):
        if words[n] not in MISSING_CATEGORY:
            raise ValueError(f"{quoted(words[n])} is not a date like the others")
    if dates.ambiguous:
        raise ValueError(
            f"{quoted(dates.ambiguous)} is ambiguous, since the day or the month may come first. "
            "Convert the column to dates first."
        )
    return dates.seconds
