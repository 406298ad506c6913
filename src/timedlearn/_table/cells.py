"""One view of an array, a sparse matrix, a frame of any library, or an application's records.

Invariant: a call costs in proportion to the rows it asks for, never to the table's length, so a
learner under a deadline can start on a sample. The table is neither copied nor changed. Frames
other than pandas' go through narwhals.
"""

import copy
import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import check_array

from timedlearn._checks import column_names
from timedlearn._runtime import checkpoint
from timedlearn._table.dates import Zone, zone_of
from timedlearn._table.messages import quoted, warn
from timedlearn._table.words import MISSING_CATEGORY, positions, spell, tidy

#: Row numbers from 0, in any order, or a slice.
Rows = NDArray[np.integer[Any]] | slice

ALL = slice(None)
#: The entry of a frame's `attrs` in which `Schema.frame` notes how the cells were written.
NOTE = "timedlearn"

_MANY_COLUMNS = 50  # from here on, taking a pandas frame's rows at once beats taking each column's
_PIECE_ROWS = 2**13  # of distinct words, which take a few milliseconds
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
    codes: NDArray[np.int32]

    @property
    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.codes + 1, minlength=len(self.words) + 1)[1:]

    def without_unused(self) -> "Words":
        counts = self.counts.tolist()
        return (
            self
            if all(counts)
            else self.respelled([w if n else None for w, n in zip(self.words, counts, strict=True)])
        )

    def respelled(self, spellings: Sequence[str | None]) -> "Words":
        """Replace each word by its entry, where some may now be equal. None is a gap."""
        words = sorted({word for word in spellings if word is not None})
        place: dict[str | None, int] = {word: n for n, word in enumerate(words)}
        codes = np.array([*(place.get(word, -1) for word in spellings), -1], np.int32)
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
        self.X, self.source = _as_table(X), source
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
            return _foreign_values(cells, rows, storage)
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
            return _factorized(self.values(column, rows))
        cells = self._column(column)
        if isinstance(cells, pd.Categorical):  # of which only the categories in use are touched
            codes, used = pd.factorize(cells.codes[rows])
            values = np.asarray(cells.categories.take(used[used >= 0]), object)
            return values, np.where(used < 0, -1, np.cumsum(used >= 0) - 1)[codes]
        if isinstance(self.X, pd.DataFrame):
            return _factorized(_taken(cells, rows))
        return _foreign_distinct(cells, rows, self.storage(column))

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
            every = Words([], np.arange(-1, len(listed))).respelled(
                [None if w in gaps else w for w in listed]
            )
            own = self._column(column).codes[rows] + np.intp(1)
            return Words(every.words, every.codes.take(own)).without_unused()
        codes = np.empty(self.count(rows), np.int32)
        found: dict[str | None, int] = {}
        step = _PIECE_ROWS * (16 if self.source else 1)  # a file is read under no deadline
        for place, piece in self.pieces(rows, step):
            values, own = self.distinct(column, piece)
            words = [None if w in gaps else w for w in map(tidy, map(spell, values))]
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
            return [_foreign_storage(dtype) for dtype in self._frame.schema.values()]
        if self._is_uniform:
            return [_STORAGE.get(self._dtypes[0].kind, "object")] * len(self._dtypes)
        kinds = (dtype.kind if dtype.kind != "O" else dtype.name for dtype in self._dtypes)
        kinds = ("M" if kind.startswith("period") else kind for kind in kinds)
        return [_STORAGE.get(kind, "object") for kind in kinds]

    @cached_property
    def _frame(self) -> Any:
        import narwhals.stable.v2 as nw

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
                elif isinstance(series.dtype, pd.ArrowDtype) and "string_view" in series.dtype.name:
                    cells = series.array.astype("large_string[pyarrow]")
            else:
                cells = _with_kernels(self._frame.get_column(label))
            self._columns[place] = cells
        return self._columns[place]


def records_of(X: Any) -> Sequence[Mapping[Any, Any]]:
    """Return the rows of a dict, or of a list of them; none for anything else."""
    if isinstance(X, Mapping) and not sparse.issparse(X):  # one sparse format is a dict
        are_columns = X and all(isinstance(v, list | np.ndarray | pd.Series) for v in X.values())
        return () if are_columns else [X]
    is_list = isinstance(X, list | tuple) and all(isinstance(row, Mapping) for row in X)
    return X if is_list else ()


def are_texts(X: Any) -> bool:
    """Tell whether X is one text, or a list, an array or a series of nothing else but gaps."""
    if isinstance(X, str):
        return True
    if not (isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1):
        return False
    some = np.fromiter(X[:100] if not isinstance(X, pd.Series) else X.iloc[:100], object)
    return bool(len(some)) and all(isinstance(cell, str) for cell in some[pd.notna(some)])


def _as_table(X: Any) -> Any:
    """Return a frame of any library, a 2-D array or a CSR matrix, with rows and columns."""
    if type(X) is np.ndarray and X.ndim == 2:
        pass
    elif sparse.issparse(X):
        X = X.tocsr() if X.ndim == 2 else X.toarray()
    elif records := records_of(X):
        X = pd.DataFrame([dict(record) for record in records], dtype=object)
    elif isinstance(X, Mapping):
        X = pd.DataFrame(X)
    elif hasattr(X, "collect_schema") and not hasattr(X, "shape"):
        raise ValueError("X is a lazy frame. Collect its rows first.")
    elif are_texts(X):
        X = X.to_frame() if isinstance(X, pd.Series) else np.array(X, object).reshape(-1, 1)
    elif (names := column_names(X)) is None:
        is_mixed = isinstance(X, list | tuple) and any(
            isinstance(c, str) for c in np.ravel(np.array(X[:1], object))
        )
        given, X = X, np.asarray(X, object if is_mixed else None)
        if X.dtype.kind in "SU" and isinstance(given, list | tuple):
            X = np.array(given, object)  # keep the numbers of a mixed row
    elif len(set(map(str, names))) < len(names):
        raise ValueError("X has several columns of one name.")
    is_complex = isinstance(X, np.ndarray) and X.dtype.kind == "c"
    if len(X.shape) != 2 or 0 in X.shape or is_complex:
        check_array(X, accept_sparse=True, dtype=None, ensure_all_finite=False, input_name="X")
        raise ValueError(f"X must be a table with rows and columns; its shape is {X.shape}.")
    return X


def _taken(cells: Any, rows: Rows) -> Any:
    """Take rows a chunk at a time, since pyarrow would first join all of a column's chunks."""
    is_pandas = isinstance(cells, pd.arrays.ArrowExtensionArray)
    whole = cells.__arrow_array__() if is_pandas else getattr(cells, "to_native", bool)()
    if isinstance(rows, slice) or getattr(whole, "num_chunks", 1) < 2 or not len(rows):
        return cells if rows is ALL else cells[rows]
    import narwhals.stable.v2 as nw
    import pyarrow as pa

    order, starts = np.argsort(rows), np.cumsum([0, *map(len, whole.chunks)])
    parts = np.split(rows[order], np.searchsorted(rows[order], starts[1:-1]))
    pieces = [whole.chunk(n).take(part - starts[n]) for n, part in enumerate(parts) if len(part)]
    taken = pa.chunked_array(pieces).take(np.argsort(order))
    return (
        pd.arrays.ArrowExtensionArray(taken)
        if is_pandas
        else nw.from_native(taken, series_only=True)
    )


def _factorized(cells: Any) -> tuple[Any, NDArray[Any]]:
    try:
        codes, distinct = pd.factorize(cells.astype(float) if cells.dtype == np.float32 else cells)
    except (TypeError, NotImplementedError):  # lists or dicts, which have no hash
        spelled = [None if gap else str(c) for c, gap in zip(cells, pd.isna(cells), strict=True)]
        codes, distinct = pd.factorize(np.array(spelled, object))
    is_plain = isinstance(distinct, np.ndarray) and distinct.dtype.kind not in "mM"
    return distinct if is_plain else np.asarray(pd.array(distinct), object), codes


def _foreign_storage(dtype: Any) -> str:
    if dtype.is_numeric() or dtype.is_boolean():
        return "number"
    storages = {"Datetime": "date", "Date": "date", "Duration": "duration"}
    storages |= {"Categorical": "category", "Enum": "category"}
    return storages.get(type(dtype).__name__, "object")


def _with_kernels(series: Any) -> Any:
    """Cast the types on which their own library can neither take rows nor make an array."""
    import narwhals.stable.v2 as nw

    native = series.to_native()
    if str(getattr(native, "type", "")) == "string_view":
        return nw.from_native(native.cast("large_string"), series_only=True)
    return series.cast(nw.Float64) if series.dtype in (nw.Int128, nw.UInt128) else series


def _foreign_values(series: Any, rows: Rows, storage: str) -> NDArray[Any]:
    series = series if rows is ALL else series[rows]
    if storage not in ("number", "date", "duration"):
        return np.fromiter(series.to_list(), object, len(series))
    values = series.to_numpy()
    return (
        np.where(pd.isna(values), np.nan, values).astype(float)
        if values.dtype == object
        else values
    )


def _foreign_distinct(series: Any, rows: Rows, storage: str) -> tuple[Any, NDArray[Any]]:
    import narwhals.stable.v2 as nw

    series = _taken(series, rows)
    if not len(series) or (storage != "category" and series.dtype != nw.String):
        return _factorized(np.fromiter(series.to_list(), object, len(series)))
    series = series.cast(nw.String).fill_null("")  # no Python string is made for each row
    distinct = series.unique(maintain_order=True).to_list()
    codes = series.replace_strict(distinct, list(range(len(distinct))), return_dtype=nw.Int32)
    return np.array(distinct, object), codes.to_numpy()
