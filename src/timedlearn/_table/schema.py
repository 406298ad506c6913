"""The one reading of a table: `Schema.infer` decides what each column is, and `read` applies that.

Invariant: `read` is a function of each cell alone, so a row's answer never depends on the rows
beside it. A schema holds no cell but the values of categories that have few, and never changes.
Inference looks at a sample; reading goes a piece at a time, between checkpoints.
"""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from timedlearn._checks import check_choice, check_flag
from timedlearn._table import frames, matching, storage, summaries
from timedlearn._table.cells import ALL, Cells, Rows
from timedlearn._table.columns import (
    FEW_VALUES,
    IGNORED,
    KINDS,
    NUMBER,
    Category,
    Column,
    Date,
    Number,
    Quantity,
    Text,
    Unreadable,
    reach_of,
)
from timedlearn._table.identifiers import NAMES_AN_ID
from timedlearn._table.inference import Inference
from timedlearn._table.messages import listed, quoted
from timedlearn._table.numerals import parse_number
from timedlearn._table.tokens import LONGEST_TEXT
from timedlearn._table.vocabulary import HashedVocabulary
from timedlearn._table.words import MISSING_CATEGORY, positions, spell, tidy

_PIECE_CELLS, _PIECE_ROWS, _PIECE_TEXTS = 2**19, 2**14, 2**8
_WIDEST_SUMMARY = 2**12  # of a sparse table


@dataclass(frozen=True)
class Table:
    """Rows as a schema reads them.

    `values` has a column for each of the schema's: a number, a date's seconds since 1970, a
    category's code, or a text's position in its list in `texts`. NaN is a gap or a new value.
    """

    values: Any
    texts: Mapping[int, list[str]] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.values.shape[0]

    def take(self, rows: Rows) -> "Table":
        return Table(self.values[rows], self.texts)


class LazyRows(NamedTuple):
    """A matrix that reads the rows it is asked for."""

    schema: "Schema"
    cells: Cells

    @property
    def shape(self) -> tuple[int, int]:
        return self.cells.shape

    def __getitem__(self, rows: Any) -> Any:
        return self.schema.read(self.cells, rows).values


@dataclass(frozen=True, eq=False)
class Schema:
    """The columns of a training table, by which it and all later ones are read."""

    n_columns: int
    #: The table's own column names, if it had any but 0, 1, 2...
    own_labels: tuple[Any, ...] | None = None
    #: Every column that is not plainly numbers, by position.
    special: Mapping[int, Column] = field(default_factory=dict)
    #: A few typical values of each column; None for a very wide, sparse table.
    summary: NDArray[np.float64] | None = None
    #: Further words, and numbers such as -999, that mean a gap.
    missing: tuple[str, ...] = ()
    #: The decimal mark of the training table, if it showed one.
    decimal: str | None = None
    #: What a reader noted of the training file, as plain JSON.
    origin: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def blank(cls, cells: Cells) -> Self:
        """Return a schema that reads nothing, for a model that has not looked at the cells."""
        labels = storage.plain_labels(cells.labels or []) if cells.named else None
        unread = {} if cells.is_numeric else dict.fromkeys(range(cells.shape[1]), IGNORED)
        return cls(cells.shape[1], labels, unread, origin=cells.note.get("origin", {}))

    @classmethod
    def infer(
        cls,
        cells: Cells,
        kinds: Any = None,
        *,
        day_first: bool | None = None,
        decimal: str | None = None,
        missing: Collection[str] = (),
        ignore_case: bool | None = None,
        origin: Mapping[str, Any] | None = None,
        counters: bool = False,
        texts: bool = True,
        learn: bool = True,
    ) -> Self:
        """Decide what each column is and how it is spelled.

        `kinds` maps some columns' names to the user's own choice. With `counters`, whole numbers
        that never repeat stay numbers. Without `texts`, free text is taken for categories.
        Without `learn`, it knows no category and no typical value until `learn` is called.
        """
        if day_first is not None:
            check_flag("day_first", day_first)
            day_first = bool(day_first)
        blank, note = cls.blank(cells), cells.note
        noted = frames.noted_columns(cells)
        given = {j: "category" for j in noted if noted[j].kind == "category"} | blank._given(kinds)
        gaps = frozenset([*missing, *note.get("missing", ())])
        inference = Inference(cells, given, day_first, decimal, gaps, ignore_case, counters, texts)
        special = inference.columns()
        for j, column in noted.items():
            if isinstance(column, Quantity) and column.kind == special.get(j, NUMBER).kind:
                special[j] = column
        schema = replace(
            blank,
            special=dict(sorted(special.items())),
            missing=tuple(sorted(gaps)),
            decimal=decimal or (cells.source and cells.source.decimal) or note.get("decimal"),
            origin=blank.origin if origin is None else origin,
        )
        schema = schema.respelled(day_first=day_first)
        if not learn:
            return schema
        unread = {j: schema[j] for j in schema.positions("text")}  # which may be long
        schema = replace(schema, special={**schema.special, **dict.fromkeys(unread, IGNORED)})
        rows = np.sort(inference.sample[: summaries.n_rows_for(schema.n_columns)])
        schema = schema.learn(cells, rows)[0]
        return replace(schema, special={**schema.special, **unread})

    def learn(
        self, cells: Cells, rows: Rows = ALL, most: tuple[int, int] | None = None
    ) -> tuple[Self, Table]:
        """Return a schema that knows the categories of these rows, and the rows as it reads them.

        Of a column with ``most[0]`` values or more, it keeps up to ``most[1]`` that repeat.
        """
        special, codes = dict(self.special), {}
        summary = None if self.summary is None else self.summary.copy()
        for j, column in self._categories.items():
            special[j], codes[j] = column.learn(cells, j, rows, self.missing, most)
            if summary is not None:
                summary[:, j] = summaries.quantiles(
                    codes[j][:: 1 + len(codes[j]) // 2000], len(summary)
                )
        schema = replace(self, special=special, summary=summary)
        table = schema._read(cells, rows, codes)
        if summary is None and not (cells.is_sparse and self.n_columns > _WIDEST_SUMMARY):
            size = min(len(table), summaries.n_rows_for(self.n_columns))
            some = table.values[np.random.default_rng(0).choice(len(table), size, replace=False)]
            summary, special = summaries.summarize(
                some.toarray() if cells.is_sparse else some, special
            )
            schema = replace(schema, special=special, summary=summary)
        return schema, table

    def match(self, X: Any) -> Cells:
        """Return a later table's cells in this schema's columns."""
        return matching.match(X, self.n_columns, self.own_labels, self.ignored)

    def read(self, cells: Cells, rows: Rows = ALL) -> Table:
        """Read rows of the training cells, or of those that `match` gave."""
        if self.is_plain and cells.is_numeric:
            return Table(cells.X if rows is ALL else cells.X[rows])
        return self._read(cells, rows, {})

    def read_records(self, records: Iterable[Mapping[Any, Any]]) -> Table | None:
        """Read a few dicts quickly; None if anything in them is unusual, and so needs `read`."""
        if self.missing:
            return None
        rows = []
        texts: dict[int, list[str]] = {}
        try:
            for record in records:
                rows.append(row := [math.nan] * self.n_columns)
                for j, key, column in self._record_columns:
                    if type(column) is not Text:
                        row[j] = column.value(record[key])
                    elif type(cell := record[key]) is not str:
                        return None
                    elif (text := tidy(cell)) not in MISSING_CATEGORY:
                        row[j] = len(texts.setdefault(j, []))
                        texts[j].append(text)
        except (KeyError, Unreadable):
            return None
        return Table(np.array(rows, np.float64), texts)

    def rows(self, cells: Cells) -> LazyRows:
        return LazyRows(self, cells)

    def column(self, cells: Cells, column: int, rows: Rows = ALL) -> NDArray[np.float64]:
        """Read one column that is not free text."""
        reader = self._completed(column, cells.decimal)
        if isinstance(reader, Quantity) and (cells.note or cells.source):
            reader = replace(reader, is_read=bool(cells.note))
        result, missing = np.empty(cells.count(rows)), frozenset(self.missing)
        for place, piece in cells.pieces(rows, _PIECE_ROWS * (4 if cells.source else 1)):
            result[place] = reader.read(cells, column, piece, missing)
        return self._without_gap_numbers(result) if reader.kind == "number" else result

    def stored_numbers(self, cells: Cells) -> list[int]:
        """Return the columns that are plainly numbers, and are stored so."""
        return np.delete(np.arange(self.n_columns), [*self.special, *cells.not_numbers()]).tolist()

    def numbers(self, cells: Cells, columns: list[int], rows: Rows = ALL) -> NDArray[Any]:
        """Read such columns side by side, perhaps as a read-only view."""
        return self._without_gap_numbers(cells.matrix(columns, rows))

    def frame(self, cells: Cells) -> pd.DataFrame:
        """Return every column as numbers, dates or categories, with a note of its spelling."""
        return frames.typed_frame(self, cells)

    def hashed(self) -> Self:
        """Return a schema that reads alike, but holds neither words nor typical values."""
        hashed = {
            j: replace(column, vocabulary=HashedVocabulary.of(column.vocabulary.words))
            for j, column in self._categories.items()
            if column.vocabulary.words
        }
        return replace(self, special={**self.special, **hashed}, summary=None)

    def respelled(
        self,
        *,
        decimal: str | None = None,
        day_first: bool | None = None,
        missing: Collection[str] = (),
    ) -> Self:
        """Return a schema for later cells that the user says are written another way."""
        changed: dict[int, Column] = {}
        for j, column in self.special.items():
            if isinstance(column, Date) and day_first not in (None, column.day_first):
                changed[j] = replace(column, day_first=day_first)
            elif isinstance(column, Number) and decimal:
                changed[j] = replace(column, decimal=decimal)
        if not (changed or decimal or missing):
            return self
        gaps = tuple(sorted({*self.missing, *missing}))
        return replace(
            self, special={**self.special, **changed}, missing=gaps, decimal=decimal or self.decimal
        )

    def keeping(self, used: Iterable[int]) -> Self:
        """Forget all that is known of the cells of the other columns. They keep their kinds."""
        is_unused = np.ones(self.n_columns, bool)
        is_unused[list(used)] = False
        special = {j: c.unread() if is_unused[j] else c for j, c in self.special.items()}
        summary = None if self.summary is None else np.where(is_unused, np.nan, self.summary)
        return replace(self, special=special, summary=summary)

    def ignoring(self, columns: Iterable[int]) -> Self:
        """Make some columns "ignored", so that later tables may lack them."""
        gone = {j: self[j].unread("ignored") for j in columns}
        schema = replace(self, special=dict(sorted({**self.special, **gone}.items())))
        return schema.keeping(set(range(self.n_columns)) - schema.ignored) if gone else self

    def typical(self, n_rows: int = summaries.SIZE) -> Table:
        """Make up rows whose columns, each on its own, are like those of training."""
        if self.summary is None:  # a very wide table was sparse; of any other, nothing is known
            values = np.full(
                (n_rows, self.n_columns), 0 if self.n_columns > _WIDEST_SUMMARY else np.nan
            )
        else:
            ranks = ((np.arange(n_rows) + 0.5) / n_rows * len(self.summary)).astype(np.intp)
            values = np.random.default_rng(0).permuted(self.summary[ranks], axis=0)
        return Table(values, {j: [] for j in self.positions("text")})

    @cached_property
    def background(self) -> Table:
        """The `typical` rows that explanations compare with."""
        return self.typical()

    def spread(self, column: int) -> NDArray[np.float64]:
        """Return a column's distinct typical values or codes, sorted."""
        values = np.zeros(0) if self.summary is None else self.summary[:, column]
        return np.unique(values[~np.isnan(values)])

    def knows(self, word: str) -> bool:
        """Tell whether a word is a value of some category."""
        return any(each.vocabulary.position(word) >= 0 for each in self._categories.values())

    def positions(self, kind: str) -> list[int]:
        if kind == "number":
            return [j for j, own in enumerate(self.kinds) if own == kind]
        return [j for j, column in self.special.items() if column.kind == kind]

    def __getitem__(self, column: int) -> Column:
        return self.special.get(column, NUMBER)

    @property
    def kinds(self) -> list[str]:
        kinds = ["number"] * self.n_columns
        for j, column in self.special.items():
            kinds[j] = column.kind
        return kinds

    @property
    def labels(self) -> list[Any]:
        """The columns' own names, or else their positions from 0."""
        return list(self.own_labels or range(self.n_columns))

    @cached_property
    def names(self) -> list[str]:
        """The columns' names as text, or else "1", "2", "3"..."""
        return list(map(spell, self.own_labels)) if self.own_labels else positions(self.n_columns)

    @property
    def n_categories(self) -> NDArray[np.int64]:
        counts = np.zeros(self.n_columns, np.int64)
        for j, column in self.special.items():
            if column.kind == "category":
                counts[j] = max(1, len(getattr(column, "vocabulary", ())))
        return counts

    @cached_property
    def ignored(self) -> frozenset[int]:
        return frozenset(self.positions("ignored"))

    @property
    def identifiers(self) -> list[int]:
        """The columns that may name a subject: categories of many values, or named as ids are."""
        return [
            j
            for j, column in self.special.items()
            if column.kind in ("category", "ignored")
            and (
                len(getattr(column, "vocabulary", ())) > FEW_VALUES
                or NAMES_AN_ID.search(self.names[j])
            )
        ]

    @property
    def is_plain(self) -> bool:
        """Whether an array of numbers is read just as it is."""
        return not (self.special or self.missing)

    # These five are what users see of `Dataset.schema`.

    @property
    def features(self) -> list[str]:
        return self.names

    @property
    def nominal(self) -> list[str]:
        return [self.names[j] for j, column in self.special.items() if column.is_nominal]

    @property
    def dates(self) -> list[str]:
        return [self.names[j] for j in self.positions("date")]

    @property
    def target(self) -> str | None:
        return self.origin.get("target")

    @property
    def named(self) -> bool:
        return bool(self.origin.get("named", self.own_labels))

    def export(self) -> dict[str, Any]:
        return storage.exported(self.__getstate__())

    @classmethod
    def restore(cls, state: dict[str, Any], n_columns: int) -> Self:
        return cls(**storage.checked(state, n_columns))

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def _given(self, kinds: Any) -> dict[int, str]:
        """Check the user's mapping from name to kind, and key it by position."""
        if kinds is None:
            return {}
        if not isinstance(kinds, Mapping):
            raise ValueError(f"columns must be None or a dict from name to kind; got {kinds!r}.")
        place = {label: j for j, label in enumerate(self.labels)}
        for name, kind in kinds.items():
            if name not in place:
                raise ValueError(
                    f"There is no column {quoted(str(name))} among {listed(list(map(str, place)))}."
                )
            check_choice(f"The kind of column {quoted(str(name))}", kind, KINDS)
        return {place[name]: kind for name, kind in kinds.items()}

    @cached_property
    def _categories(self) -> dict[int, Category]:
        return {j: column for j, column in self.special.items() if isinstance(column, Category)}

    @cached_property
    def _record_columns(self) -> list[tuple[int, Any, Column]]:
        used = ((j, label) for j, label in enumerate(self.labels) if j not in self.ignored)
        return [(j, label, self._completed(j, ".")) for j, label in used]

    def _completed(self, j: int, decimal: str | None) -> Column:
        """Give a column of numbers what it needs to read text, with `decimal` if it knows none."""
        column = self[j]
        if column is NUMBER:
            return Number(decimal=self.decimal or decimal, reach=reach_of(self.spread(j)))
        is_open = isinstance(column, Number) and not column.decimal
        return replace(column, decimal=decimal) if is_open else column  # type: ignore[call-arg]

    def _without_gap_numbers(self, numbers: NDArray[Any]) -> NDArray[Any]:
        gaps = [numeral.value for word in self.missing if (numeral := parse_number(word))]
        return np.where(np.isin(numbers, gaps), np.nan, numbers) if gaps else numbers

    def _read(self, cells: Cells, rows: Rows, known: dict[int, NDArray[Any]]) -> Table:
        """Read rows, given the columns that are `known` already."""
        is_as_stored = cells.is_numeric and all(type(c) is Column for c in self.special.values())
        if is_as_stored and not self.missing and (cells.is_sparse or not self.special):
            return Table(cells.X[rows])
        shape, plain = (cells.count(rows), self.n_columns), self.stored_numbers(cells)
        values, block = np.empty(shape, order="F"), plain
        if is_as_stored:  # it is copied whole, in its own precision, and the unread columns blanked
            values = np.empty(shape, np.result_type(cells.X.dtype, np.float32))
            block = list(range(self.n_columns))
        into = ALL if len(block) == self.n_columns else block
        for place, piece in cells.pieces(rows, max(1, _PIECE_CELLS // max(1, len(block)))):
            values[place, into] = self.numbers(cells, block, piece)
        texts: dict[int, list[str]] = {j: [] for j in self.positions("text")}
        for j in sorted({*self.special, *cells.not_numbers()}):
            if j in known or type(self[j]) is Column:
                values[:, j] = known.get(j, np.nan)
            elif j in texts:
                for place, piece in cells.pieces(rows, _PIECE_TEXTS):
                    words, codes = cells.words(j, piece, self.missing)
                    values[place, j] = np.where(codes < 0, np.nan, codes + len(texts[j]))
                    texts[j] += [word[:LONGEST_TEXT] for word in words]
            else:
                values[:, j] = self.column(cells, j, rows)
        return Table(values, texts)
