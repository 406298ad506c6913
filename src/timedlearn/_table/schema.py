"""The one reading of a table: `Schema.infer` decides what each column is, and `read` applies that.

Invariant: `read` is a function of each cell alone, so a row's answer never depends on the rows
beside it. A schema holds no cell but the values of categories that have few, and never changes.
Inference looks at a sample; reading goes a piece at a time, between checkpoints.
"""

import json
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from timedlearn._checks import check_choice, check_flag
from timedlearn._runtime import checkpoint
from timedlearn._table import matching, storage, summaries
from timedlearn._table.cells import ALL, NOTE, Cells, Rows, Words
from timedlearn._table.columns import (
    IGNORED,
    KINDS,
    NUMBER,
    TRUTH,
    Category,
    Column,
    Date,
    Number,
    Text,
    Unreadable,
)
from timedlearn._table.dates import DAY
from timedlearn._table.inference import FEW_VALUES, NAMES_AN_ID, Inference
from timedlearn._table.messages import listed, quoted
from timedlearn._table.numerals import parse_number
from timedlearn._table.vocabulary import HashedVocabulary, Vocabulary
from timedlearn._table.words import (
    RARE,
    pair_spellings,
    positions,
    same_spellings,
    spell,
    spellings_note,
)

#: A category of more values is many-valued: they are kept as hashes.
MOST_SPELLED = 100

_PIECE_CELLS, _PIECE_WORDS, _PIECE_TEXTS = 2**19, 2**13, 2**8
_SUMMARIZED_CELLS, _WIDEST_SUMMARY = 2**16, 2**12
_YEAR = 365 * DAY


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
    #: `summaries.SIZE` typical values of each column; None for a very wide table.
    summary: NDArray[np.float64] | None = None
    #: Further words, and numbers such as -999, that mean a gap.
    missing: tuple[str, ...] = ()
    #: The decimal mark of the training table, if it showed one.
    decimal: str | None = None
    #: What a reader noted of the training file, as plain JSON.
    origin: Mapping[str, Any] = field(default_factory=dict)
    #: Whether the training table came from `frame`, so that numbers and dates were read already.
    was_read: bool = False

    @classmethod
    def blank(cls, cells: Cells) -> Self:
        """Return a schema that reads nothing, for a model that has not looked at the cells."""
        labels = tuple(map(storage.plain_label, cells.labels or ())) if cells.named else None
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
    ) -> Self:
        """Decide what each column is and how it is spelled.

        `kinds` maps some columns' names to the user's own choice. With `counters`, whole numbers
        that never repeat stay numbers. Without `texts`, free text is taken for categories.
        """
        if day_first is not None:
            check_flag("day_first", day_first)
        blank, note = cls.blank(cells), cells.note
        noted = {
            j: storage.restore_column(note["columns"][name])
            for j, name in enumerate(cells.names if note else ())
            if name in note["columns"]
        }
        given = {j: "category" for j, column in noted.items() if column.kind == "category"}
        given |= blank._given(kinds)
        missing = tuple(sorted({*missing, *note.get("missing", ())}))
        order = None if day_first is None else bool(day_first)
        inference = Inference(
            cells, given, order, decimal, frozenset(missing), ignore_case, counters, texts
        )
        special = inference.columns()
        for j, column in noted.items():
            if special.get(j, NUMBER).kind == column.kind == cells.storage(j):
                special[j] = column
        schema = replace(
            blank,
            special={j: column for j, column in sorted(special.items()) if column is not NUMBER},
            missing=missing,
            decimal=decimal or (cells.source and cells.source.decimal) or note.get("decimal"),
            origin=blank.origin if origin is None else origin,
            was_read=bool(note),
        )
        return schema.respelled(day_first=order)._summarized(cells, inference.sample)

    def learn(
        self, cells: Cells, rows: Rows = ALL, most: tuple[int, int] | None = None
    ) -> tuple[Self, Table]:
        """Return a schema that knows the categories of these rows, and the rows as it reads them.

        Of a column with ``most[0]`` values or more, it keeps up to ``most[1]`` that repeat.
        """
        special, codes = dict(self.special), {}
        summary = None if self.summary is None else self.summary.copy()
        for j, column in self.special.items():
            if isinstance(column, Category):
                special[j], codes[j] = _learned(
                    column, self._all_words(cells, j, rows), cells, j, most
                )
                if summary is not None:
                    summary[:, j] = summaries.quantiles(codes[j][:: 1 + len(codes[j]) // 2000])
        schema = replace(self, special=special, summary=summary)
        return schema, schema._read(cells, rows, codes)

    def match(self, X: Any) -> Cells:
        """Return a later table's cells in this schema's columns."""
        return matching.match(X, self.n_columns, self.own_labels, self.ignored)

    def read(self, cells: Cells, rows: Rows = ALL) -> Table:
        """Read rows of the training cells, or of those that `match` gave."""
        if self.is_plain and cells.is_numeric:
            return Table(cells.X if rows is ALL else cells.X[rows])
        return self._read(cells, rows, {})

    def read_record(self, record: Mapping[Any, Any]) -> Table | None:
        """Read one dict quickly; None if anything in it is unusual, and so needs `read`."""
        row, texts = [math.nan] * self.n_columns, {}
        try:
            for j, label, value in self._readers:
                if value is not None:
                    row[j] = value(record[label])
                elif (
                    type(cell := record[label]) is str and cell.isascii() and len(cell.strip()) > 6
                ):
                    row[j], texts[j] = 0, [cell.strip()]
                else:
                    return None
            return Table(np.array([row], np.float64), texts)
        except (KeyError, Unreadable):
            return None

    def rows(self, cells: Cells) -> LazyRows:
        return LazyRows(self, cells)

    def column(self, cells: Cells, column: int, rows: Rows = ALL) -> NDArray[np.float64]:
        """Read one column that is not free text."""
        result = np.empty(cells.count(rows))
        reader, missing = self._reader(cells, column), frozenset(self.missing)
        step = _PIECE_WORDS * (1 if cells.storage(column) in ("object", "category") else 2)
        for place, piece in _pieces(cells, rows, step):
            result[place] = reader.read(cells, column, piece, missing)
        if self._gap_numbers and reader.kind == "number":
            result[np.isin(result, self._gap_numbers)] = np.nan
        return result

    def frame(self, cells: Cells) -> pd.DataFrame:
        """Return every column as numbers, dates or categories, with a note of how it was written.

        A schema that is inferred from this frame takes its spellings from that note.
        """
        strict = replace(self, was_read=False)
        plain = self._stored_numbers(cells)
        is_whole = len(plain) == self.n_columns and isinstance(cells.X, pd.DataFrame)
        numbers = self._without_gap_numbers(cells.matrix(plain))
        names = pd.Index(self.names, dtype=object)
        X = pd.DataFrame(numbers, columns=names[plain], copy=False)
        if not is_whole:
            others = {
                names[j]: strict._typed(cells, j)
                for j in sorted(set(range(len(names))) - set(plain))
            }
            X = pd.concat([X, pd.DataFrame(others, index=X.index)], axis=1)[names]
        X.attrs[NOTE] = json.dumps(self.note())  # as one string, since pandas copies attrs deeply
        return X

    def note(self) -> dict[str, Any]:
        """Return how the table was written, as plain JSON that holds no cell."""
        spelled = {
            self.names[j]: storage.export_column(
                Category() if isinstance(column, Category) else column
            )
            for j, column in self.special.items()
            if isinstance(column, Number | Date) or getattr(column, "ignore_case", None) is False
        }
        return {
            "columns": spelled,
            "missing": self.missing,
            "decimal": self.decimal,
            "origin": self.origin,
        }

    def hashed(self) -> Self:
        """Return a schema that reads alike, but holds neither words nor typical values."""
        special = {
            j: replace(c, vocabulary=HashedVocabulary.of(c.vocabulary.words))
            for j, c in self.special.items()
            if isinstance(c, Category) and c.vocabulary.words
        }
        return replace(self, special={**self.special, **special}, summary=None)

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
        special = {
            j: Column(c.kind, c.is_numeric or c.kind == "number") if is_unused[j] else c
            for j, c in self.special.items()
        }
        summary = None if self.summary is None else np.where(is_unused, np.nan, self.summary)
        return replace(self, special=special, summary=summary)

    def ignoring(self, columns: Iterable[int]) -> Self:
        """Make some columns "ignored", so that later tables may lack them."""
        gone = {
            j: Column(is_numeric=self[j].is_numeric or self[j].kind == "number") for j in columns
        }
        schema = replace(self, special=dict(sorted({**self.special, **gone}.items())))
        return schema.keeping(set(range(self.n_columns)) - schema.ignored) if gone else self

    def typical(self, n_rows: int = summaries.SIZE) -> Table:
        """Make up rows whose columns, each on its own, are like those of training."""
        if self.summary is None:  # a very wide table was sparse; of any other, nothing is known
            values = np.full(
                (n_rows, self.n_columns), 0 if self.n_columns > _WIDEST_SUMMARY else np.nan
            )
        else:
            ranks = ((np.arange(n_rows) + 0.5) / n_rows * summaries.SIZE).astype(np.intp)
            values = np.random.default_rng(0).permuted(self.summary[ranks], axis=0)
        return Table(values, {j: [] for j in self.positions("text")})

    def spread(self, column: int) -> NDArray[np.float64]:
        """Return a column's distinct typical values or codes, sorted."""
        values = np.zeros(0) if self.summary is None else self.summary[:, column]
        return np.unique(values[~np.isnan(values)])

    def knows(self, word: str) -> bool:
        """Tell whether a word is a value of some category."""
        categories = (c for c in self.special.values() if isinstance(c, Category))
        return any(column.vocabulary.position(word) >= 0 for column in categories)

    def positions(self, kind: str) -> list[int]:
        if kind == "number":
            return [j for j, own in enumerate(self.kinds) if own == kind]
        return [j for j, column in self.special.items() if column.kind == kind]

    def __getitem__(self, column: int) -> Column:
        return self.special.get(column, NUMBER)

    @property
    def columns(self) -> list[Column]:
        return [self[j] for j in range(self.n_columns)]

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
        return [self.names[j] for j, column in self.special.items() if _is_nominal(column)]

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
        state = {each.name: getattr(self, each.name) for each in fields(self)}
        columns = {j: storage.export_column(column) for j, column in self.special.items()}
        return state | {"special": columns, "origin": json.dumps(self.origin)}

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

    def _summarized(self, cells: Cells, sample: NDArray[Any]) -> Self:
        """Learn the sample's categories and typical values, and the ranges that those show."""
        if self.n_columns > _WIDEST_SUMMARY and cells.is_sparse:
            return self
        sample = sample[: min(500, max(summaries.SIZE, _SUMMARIZED_CELLS // self.n_columns))]
        # Texts are not read.
        unread = dict.fromkeys(self.positions("text"), IGNORED)
        schema, table = replace(self, special={**self.special, **unread}).learn(
            cells, np.sort(sample)
        )
        values = table.values.toarray() if cells.is_sparse else table.values
        summary, special = np.empty((summaries.SIZE, self.n_columns)), dict(schema.special)
        for start in range(0, self.n_columns, _WIDEST_SUMMARY // 2):
            checkpoint()
            part = slice(start, start + _WIDEST_SUMMARY // 2)
            summary[:, part] = summaries.typical_numbers(values[:, part])
        for j, column in schema.special.items():
            if j in unread:
                special[j] = self[j]
            elif isinstance(column, Category):
                summary[:, j] = summaries.quantiles(values[:, j])
            elif isinstance(column, Number):
                special[j] = replace(column, reach=_reach(summary[:, j]))
            elif isinstance(column, Date) and not np.isnan(values[:, j]).all():
                summary[:, j] = summaries.typical_dates(values[:, j])
                first, last = np.nanmin(values[:, j]) // _YEAR, np.nanmax(values[:, j]) // _YEAR
                if cells.storage(j) != "number":  # ten years either side is near
                    special[j] = replace(
                        column, earliest=float(first - 10) * _YEAR, latest=float(last + 11) * _YEAR
                    )
        return replace(schema, special=special, summary=summary)

    @cached_property
    def _gap_numbers(self) -> list[float]:
        return [numeral.value for word in self.missing if (numeral := parse_number(word))]

    @cached_property
    def _readers(self) -> list[tuple[int, Any, Callable[[Any], float] | None]]:
        """For each column that a record must have: its position, its key and its `value`."""
        missing, numbers = frozenset(self.missing), self._gap_numbers

        def reader(column: Column) -> Callable[[Any], float] | None:
            def value(cell: Any) -> float:
                if spell(cell).strip() in missing or not spell(cell).isascii():
                    raise Unreadable
                number = column.value(cell)
                return math.nan if column.kind == "number" and number in numbers else number

            return None if isinstance(column, Text) else value if missing else column.value

        plain = replace(NUMBER, decimal=self.decimal or ".")
        used = ((j, label) for j, label in enumerate(self.labels) if j not in self.ignored)
        return [(j, label, reader(self.special.get(j, plain))) for j, label in used]

    def _reader(self, cells: Cells, j: int) -> Column:
        """Complete a column with what is known of these cells as a whole."""
        column, stored = self[j], cells.storage(j)
        if (
            column.kind == stored
            and isinstance(column, Number | Date)
            and (self.was_read or cells.note)
        ):
            return NUMBER if isinstance(column, Number) else replace(column, zone=column.zone and 0)
        if not isinstance(column, Number) or stored == "number":
            return column
        if column is NUMBER:
            column = Number(decimal=self.decimal, reach=_reach(self.spread(j)))
        shown = cells.source.decimal if cells.source else "."
        return column if column.decimal else replace(column, decimal=shown)

    def _stored_numbers(self, cells: Cells) -> list[int]:
        return [
            j
            for j in range(self.n_columns)
            if j not in self.special and cells.storage(j) == "number"
        ]

    def _without_gap_numbers(self, numbers: NDArray[Any]) -> NDArray[Any]:
        if not self._gap_numbers:
            return numbers
        return np.where(np.isin(numbers, self._gap_numbers), np.nan, numbers)

    def _read(self, cells: Cells, rows: Rows, known: dict[int, NDArray[Any]]) -> Table:
        """Read rows, given the columns that are `known` already."""
        is_as_stored = cells.is_numeric and all(type(c) is Column for c in self.special.values())
        if is_as_stored and not self._gap_numbers and (cells.is_sparse or not self.special):
            return Table(cells.X[rows])
        plain = self._stored_numbers(cells)
        is_narrow = is_as_stored and np.can_cast(cells.X.dtype, np.float32)
        shape, step = (cells.count(rows), self.n_columns), max(1, _PIECE_CELLS // self.n_columns)
        values = np.empty(
            shape, np.float32 if is_narrow else np.float64, "C" if is_as_stored else "F"
        )
        block = list(range(self.n_columns)) if is_as_stored else plain
        for place, piece in _pieces(cells, rows, step) if block else ():
            numbers = self._without_gap_numbers(cells.matrix(block, piece))
            values[place, ALL if len(block) == self.n_columns else block] = numbers
        texts: dict[int, list[str]] = {}
        for j in sorted(set(range(self.n_columns)).difference(plain)):
            if j in known or type(self[j]) is Column:
                values[:, j] = known.get(j, np.nan)
            elif isinstance(self[j], Text):
                texts[j] = []
                for place, piece in _pieces(cells, rows, _PIECE_TEXTS):
                    words, codes = cells.words(j, piece, self.missing)
                    values[place, j] = np.where(codes < 0, np.nan, codes + len(texts[j]))
                    texts[j] += words
            else:
                values[:, j] = self.column(cells, j, rows)
        return Table(values, texts)

    def _all_words(self, cells: Cells, j: int, rows: Rows) -> Words:
        """Return `cells.words`, made a piece at a time."""
        codes = np.empty(cells.count(rows), np.int32)
        found: dict[str, int] = {}
        for place, piece in _pieces(cells, rows, _PIECE_WORDS):
            words, own = cells.words(j, piece, self.missing)
            if len(own) == len(codes):
                return Words(words, own)
            codes[place] = np.array([*(found.setdefault(w, len(found)) for w in words), -1])[own]
        return Words([], codes).respelled(list(found))

    def _typed(self, cells: Cells, j: int) -> Any:
        """Return one column of `frame`."""
        column = self[j]
        if not cells.has(j):
            return np.full(cells.shape[0], np.nan)
        if _is_nominal(column):
            words = self._all_words(cells, j, ALL)
            if isinstance(column, Category):
                words = words.respelled(
                    same_spellings(words.words, words.counts, column.ignore_case, cells.title(j))
                )
            return pd.Categorical.from_codes(words.codes, pd.Index(words.words, dtype=object))
        if not isinstance(column, Number | Date):
            if cells.storage(j) in ("number", "date"):
                return cells.values(j)
            stand_in = Date() if column.kind == "date" else Number(has_strays=True)
            return replace(self, special={j: stand_in})._typed(cells, j)
        values = self.column(cells, j)
        for row in np.flatnonzero(np.isinf(values))[:1]:
            raise cells.error(j, row, "the value is not a finite number.")
        if isinstance(column, Number):
            return values
        return np.datetime64("1970-01-01", "us") + np.round(values * 1e6) * np.timedelta64(1, "us")


def _is_nominal(column: Column) -> bool:
    if isinstance(column, Number):
        return column.unit == TRUTH
    return column.kind != "date" and not column.is_numeric


def _pieces(cells: Cells, rows: Rows, step: int) -> Iterator[tuple[slice, Rows]]:
    """Yield the positions among `rows` of each piece, and its rows."""
    every: Any = range(cells.shape[0])[rows] if isinstance(rows, slice) else rows
    for start in range(0, len(every), step):
        checkpoint()
        piece = rows if len(every) <= step else every[start : start + step]
        if isinstance(piece, range):
            piece = (
                slice(piece.start, piece.stop, piece.step) if piece.step > 0 else np.array(piece)
            )
        yield slice(start, start + step), piece


def _reach(typical: Sequence[float] | NDArray[Any]) -> float:
    largest = np.fmax.reduce(np.abs(typical), initial=np.nan)
    return 1.5 * float(largest) if largest >= 0 else math.inf


def _learned(
    column: Category, words: Words, cells: Cells, j: int, most: tuple[int, int] | None
) -> tuple[Category, NDArray[np.float64]]:
    """Return a category that knows these words, and their codes."""
    checkpoint()
    same, _ = pair_spellings(words.words, words.counts.tolist(), column.ignore_case)
    if same and column.ignore_case is None and not cells.source:  # for a file, `frame` says it
        advice = f"To keep them apart, {cells.as_categories(j)}."
        cells.tell(j, "spellings", f"{spellings_note(same, False)} {advice}")
    merged = words.respelled([same.get(word, word) for word in words.words]) if same else words
    known, counts = merged.words, merged.counts
    n_new = np.sum(counts == 1)  # Good (1953): values seen once tell how many are still unseen
    is_many = len(known) > MOST_SPELLED or (
        len(known) > FEW_VALUES and counts.sum() < RARE * len(known)
    )
    if most and len(known) >= most[0]:
        kept = np.argsort(-counts, kind="stable")[: most[1]]
        kept = kept[counts[kept] > 1]
        known, n_new = [known[n] for n in kept], counts.sum() - counts[kept].sum()
    checkpoint()
    vocabulary = Vocabulary(known)
    codes = np.arange(len(known)) if known is words.words else vocabulary.positions(words.words)
    column = replace(
        column,
        vocabulary=HashedVocabulary.of(known) if is_many else vocabulary,
        new_share=float(n_new + 0.5) / (len(words.codes) + 1),
    )
    return column, np.append(np.where(codes < 0, np.nan, codes), np.nan)[words.codes]
