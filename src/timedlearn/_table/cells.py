"""One view of an array, a sparse matrix, a frame of any library, or an application's records.

Invariant: a call costs in proportion to the rows it asks for, never to the table's length, so a
learner under a deadline can start on a sample. The table is neither copied nor changed. Frames
other than pandas' go through narwhals.
"""

import copy
import itertools
import json
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from timedlearn._checks import column_names
from timedlearn._runtime import checkpoint
from timedlearn._table.dates import Zone, zone_of
from timedlearn._table.inputs import as_table
from timedlearn._table.libraries import (
    ALL,
    Rows,
    factorized,
    foreign_storage,
    foreign_values,
    taken,
    with_kernels,
)
from timedlearn._table.messages import quoted, warn
from timedlearn._table.words import MISSING_CATEGORY, positions, spell, spelled, tidy

#: The entry of a frame's `attrs` in which `Schema.frame` notes how the cells were written.
NOTE = "timedlearn"

_MANY_COLUMNS = 50  # from here on, taking a pandas frame's rows at once beats taking each column's
_PIECE_ROWS = 2**12  # of distinct words, which take a few milliseconds
_FEW_CATEGORIES = 256
_STORAGE = {
    **dict.fromkeys("biuf", "number"),
    "m": "duration",
    "M": "date",
    "S": "bytes",
    "c": "complex",
    "category": "category",
}


class Words(NamedTuple):
    """Cells as their distinct spellings, sorted, and each cell's position there; -1 is a gap."""

    words: list[str]
    codes: NDArray[Any]

    @property
    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.codes + 1, minlength=len(self.words) + 1)[1:]

    def respelled(self, spellings: Sequence[str | None]) -> "Words":
        """Replace each word by its entry, where some may now be equal. None is a gap."""
        words: list[Any] = sorted(set(spellings) - {None})
        place: dict[str | None, int] = dict(zip([None, *words], itertools.count(-1), strict=False))
        codes = np.array([*map(place.__getitem__, spellings), -1], np.int32)
        return Words(words, codes.take(self.codes))


class Source(NamedTuple):
    """The file that cells came from."""

    #: Name a column, and a row's cell in a column, for a message.
    title: Callable[[int], str]
    place: Callable[[int, int], str]
    #: The decimal mark that the file shows; "" if just "1,234" is in doubt, None if "1.234" is too.
    decimal: str | None = ""
    gaps: Collection[str] = MISSING_CATEGORY


class Cells:
    """The cells of X, whose columns are addressed by position. It gives each warning once.

    Attributes
    ----------
    X : array, CSR matrix or frame
    labels : list or None
        A frame's own column names, of any type.
    named : bool
        Whether it has labels other than pandas' 0, 1, 2...
    """

    X: Any

    def __init__(self, X: Any, source: Source | None = None) -> None:
        if isinstance(X, Cells):
            vars(self).update(vars(X))
            return
        self.X, self.source = as_table(X), source
        self.shape: tuple[int, int] = self.X.shape
        self.is_sparse = sparse.issparse(self.X)
        self.is_matrix = self.is_sparse or isinstance(self.X, np.ndarray)
        self.labels = None if self.is_matrix else column_names(self.X)
        self.named = self.labels is not None and self.labels != list(range(self.shape[1]))
        #: Whether a model is being fitted on these cells, so that no value of theirs is news.
        self.is_training = True
        self._places: Sequence[int] = range(self.shape[1])
        self._told: set[tuple[int, str]] = set()
        self._columns: dict[int, Any] = {}
        self._listed: dict[int, list[str] | None] = {}

    def arranged(self, places: Sequence[int]) -> Self:
        """Return a view of later cells in the columns of a training table; -1 is an absent one."""
        view = copy.copy(self)
        view.is_training = False
        view._places, view.shape = places, (self.shape[0], len(places))
        return view

    @cached_property
    def names(self) -> list[str]:
        """The labels as text; where there are none, "1", "2", "3"..."""
        return list(map(spell, self.labels or ())) if self.named else positions(self.X.shape[1])

    @cached_property
    def note(self) -> dict[str, Any]:
        """What `Schema.frame` noted, if X came from there."""
        return json.loads(self.X.attrs.get(NOTE, "{}")) if isinstance(self.X, pd.DataFrame) else {}

    @property
    def is_numeric(self) -> bool:
        """Whether X is an array or a sparse matrix of numbers."""
        return self.is_matrix and self.X.dtype.kind in "biuf"

    @property
    def decimal(self) -> str | None:
        """The decimal mark of a column that proves none, as in `Source`."""
        return self.source.decimal if self.source else "."

    def count(self, rows: Rows) -> int:
        return len(range(self.shape[0])[rows] if isinstance(rows, slice) else rows)

    def pieces(self, rows: Rows = ALL, step: int = _PIECE_ROWS) -> Iterator[tuple[slice, Rows]]:
        """Yield each piece's positions among `rows`, and its rows, with a checkpoint before it."""
        every: Any = range(self.shape[0])[rows] if isinstance(rows, slice) else rows
        for start in range(0, len(every), step):
            checkpoint()
            piece = rows if len(every) <= step else every[start : start + step]
            if isinstance(piece, range):
                piece = slice(piece.start, piece.stop) if piece.step == 1 else np.array(piece)
            yield slice(start, start + step), piece

    def is_declared(self, column: int) -> bool:
        """Tell whether the user made it categorical. A reader does that just to save memory."""
        return self.storage(column) == "category" and not self.source

    def has(self, column: int) -> bool:
        return self._places[column] >= 0

    def storage(self, column: int) -> str:
        """Tell a column's type: "number", "duration", "date", "category", "bytes" or "object"."""
        if self.is_matrix:
            return _STORAGE.get(self.X.dtype.kind, "object")
        return self._storages[self._places[column]]

    def not_numbers(self) -> list[int]:
        """Return the columns that are stored as anything but numbers."""
        if self.is_matrix:
            return [] if self.is_numeric else list(range(self.shape[1]))
        storages = self._storages
        if storages.count("number") == len(storages):
            return []
        return [j for j, place in enumerate(self._places) if storages[place] != "number"]

    def zone(self, column: int) -> Zone | None:
        """Return the time zone that a column of dates declares."""
        if self.is_matrix:
            return None
        dtype = self._column(column).dtype
        dtype = getattr(dtype, "pyarrow_dtype", dtype)
        zone = getattr(dtype, "tz", None) or getattr(dtype, "time_zone", None)
        return zone and zone_of(pd.Timestamp("2001-01-01", tz=zone))

    def values(self, column: int, rows: Rows = ALL) -> NDArray[Any]:
        """Return cells in the NumPy type that is nearest their own; dates of a zone in UTC."""
        if self.is_matrix:
            return (
                self.matrix([column], rows)[:, 0]
                if self.is_sparse
                else self.X[rows, self._places[column]]
            )
        storage, cells = self.storage(column), self._column(column)
        if not isinstance(self.X, pd.DataFrame):
            return foreign_values(cells, rows, storage)
        if isinstance(cells, np.ndarray):
            return cells[rows]
        if storage == "number":
            return cells[rows].to_numpy(np.float64, na_value=np.nan)
        if storage == "date":
            return pd.to_datetime(cells[rows], utc=True).tz_localize(None).to_numpy()
        return np.asarray(cells[rows], "m8[ns]" if storage == "duration" else object)

    def matrix(self, columns: Sequence[int], rows: Rows = ALL) -> NDArray[Any]:
        """Return columns that are stored as numbers side by side, perhaps as a read-only view."""
        own = list(
            columns if isinstance(self._places, range) else map(self._places.__getitem__, columns)
        )
        is_all = own == list(range(self.X.shape[1]))
        if self.is_matrix:
            block = self.X[rows] if is_all else self.X[rows][:, own]
            return block.toarray() if self.is_sparse else block
        if isinstance(self.X, pd.DataFrame) and (is_all or len(own) > _MANY_COLUMNS):
            block = self.X.iloc[rows] if is_all else self.X.iloc[rows, own]
            if self._is_uniform:
                return block.to_numpy()
            if all(isinstance(self._dtypes[place], np.dtype) for place in own):
                return block.to_numpy(np.float64)
        result = np.empty((self.count(rows), len(columns)), order="F")
        for n, column in enumerate(columns):
            result[:, n] = self.values(column, rows)
        return result

    def distinct(self, column: int, rows: Rows = ALL) -> tuple[Any, NDArray[Any]]:
        """Return an array of the distinct cells, and each cell's position there; -1 for a null."""
        if self.is_matrix:
            return factorized(self.values(column, rows))
        cells = self._column(column)
        if isinstance(cells, pd.Categorical):  # of which only the categories in use are touched
            codes, used = pd.factorize(cells.codes[rows])
            values = np.asarray(cells.categories.take(used[used >= 0]), object)
            return values, np.where(used < 0, -1, np.cumsum(used >= 0) - 1)[codes]
        if isinstance(self.X, pd.DataFrame):
            return factorized(taken(cells, rows))
        return factorized(foreign_values(cells, rows, "object"))

    def categories(self, column: int) -> list[str] | None:
        """Return the words of a pandas categorical that has few, whether or not they occur."""
        if self.storage(column) != "category" or not isinstance(self.X, pd.DataFrame):
            return None
        if (place := self._places[column]) not in self._listed:
            values = self._dtypes[place].categories
            is_few = len(values) <= min(_FEW_CATEGORIES, 2 * self.shape[0] + 20)
            self._listed[place] = [tidy(spell(v)) for v in values.tolist()] if is_few else None
        return self._listed[place]

    def words(self, column: int, rows: Rows = ALL, missing: Collection[str] = ()) -> Words:
        """Return the cells of a column of any type as text. Null, NaN, "" and "?" are gaps."""
        gaps = {*(self.source.gaps if self.source else MISSING_CATEGORY), *missing}
        if (listed := self.categories(column)) is not None:
            own = self._column(column).codes[rows].astype(np.intp)
            is_used = np.zeros(len(listed) + 1, bool)
            is_used[own] = True
            pairs = zip(listed, is_used.tolist(), strict=False)
            return Words([], own).respelled(
                [w if used and w not in gaps else None for w, used in pairs]
            )
        codes = np.empty(self.count(rows), np.int32)
        found: dict[str | None, int] = {}
        step = _PIECE_ROWS * (32 if self.source else 1)  # a file is read under no deadline
        for place, piece in self.pieces(rows, step):
            values, own = self.distinct(column, piece)
            words = [None if word in gaps else word for word in spelled(values)]
            if len(own) == len(codes):
                return Words([], own).respelled(words)
            codes[place] = np.array([*(found.setdefault(w, len(found)) for w in words), -1])[own]
        return Words([], codes).respelled(list(found))

    def title(self, column: int, row: int | None = None) -> str:
        """Name a column, or one of its cells, for a message."""
        place = self._places[column]
        if self.source:
            return self.source.title(place) if row is None else self.source.place(row, place)
        name = quoted(self.names[place]) if self.named else place
        return f"Column {name}" if row is None else f"Column {name}, row {row}"

    def error(self, column: int, row: int, problem: str) -> ValueError:
        """Make the error for one cell."""
        return ValueError(f"{self.title(column, row)}: {problem}")

    def tell(self, column: int, cause: str, message: str, row: int | None = None) -> None:
        """Warn about a column, unless that was done already for this cause."""
        if (key := (self._places[column], cause)) not in self._told:
            self._told.add(key)
            warn(f"{self.title(column, row)}: {message}")

    def as_categories(self, column: int) -> str:
        """Say how the user has a column read as categories, each just as it is spelled."""
        if self.source:
            return f"pass `nominal=[{self.names[self._places[column]]!r}]`"
        return "give it a categorical dtype"

    @cached_property
    def _dtypes(self) -> list[Any]:
        return self.X.dtypes.tolist()

    @cached_property
    def _is_uniform(self) -> bool:
        first = self._dtypes[0]
        return isinstance(first, np.dtype) and all(dtype is first for dtype in self._dtypes)

    @cached_property
    def _storages(self) -> list[str]:
        if not isinstance(self.X, pd.DataFrame):
            return [foreign_storage(dtype) for dtype in self._frame.schema.values()]
        if self._is_uniform:
            return [_STORAGE.get(self._dtypes[0].kind, "object")] * len(self._dtypes)
        kinds = (dtype.kind if dtype.kind != "O" else dtype.name for dtype in self._dtypes)
        kinds = ("M" if kind.startswith("period") else kind for kind in kinds)
        return [_STORAGE.get(kind, "object") for kind in kinds]

    @cached_property
    def _frame(self) -> Any:
        return nw.from_native(self.X, eager_only=True)

    def _column(self, column: int) -> Any:
        """Return an array of NumPy's or pandas', or a narwhals series."""
        place = self._places[column]
        if place not in self._columns:
            label = (self.labels or [])[place]
            if isinstance(self.X, pd.DataFrame):
                series = self.X[label] if isinstance(label, str) else self.X.iloc[:, place]
                cells = series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array
                if isinstance(series.dtype, pd.PeriodDtype):
                    cells = series.dt.to_timestamp().to_numpy()
            else:
                cells = with_kernels(self._frame.get_column(label))
            self._columns[place] = cells
        return self._columns[place]
