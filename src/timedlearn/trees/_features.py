"""The trees' features: the columns as they were read, and then what each date says.

A date alone is one rising number, from which no split can tell a weekday or a season.
"""

from typing import Any, NamedTuple

import numpy as np

from timedlearn._table import Calendar, Cells, Encoding, Schema, Table


def calendar_of(schema: Schema, n_features: int | None = None) -> Encoding | None:
    """Return the encoding that adds the dates' features, unless `n_features` leaves no room."""
    dates = schema.positions("date")
    if not dates or (n_features is not None and n_features <= schema.n_columns):
        return None
    return Encoding(schema, np.arange(schema.n_columns), dict.fromkeys(dates, Calendar()))


def features_of(table: Table, calendar: Encoding | None) -> Any:
    return calendar.transform(table) if calendar else table.values


def lazy_features(cells: Cells, schema: Schema, calendar: Encoding | None) -> Any:
    """Return a matrix of the features, which reads only the rows that it is asked for."""
    if calendar:
        return _DatedRows(cells, schema, calendar)
    return cells.X if schema.is_plain and cells.is_numeric else schema.rows(cells)


def unused_features(calendar: Encoding | None, monotonic: Any) -> tuple[int, ...]:
    """Return each date's second copy, and all that would let a constrained date act both ways."""
    if not calendar:
        return ()
    sources, n_columns = calendar.sources, len(calendar.numbers)
    is_unused = np.zeros(len(sources), bool) if monotonic is None else monotonic[sources] != 0
    for feature, (earlier, later) in enumerate(calendar.intervals, -len(calendar.intervals)):
        is_unused[feature] = is_unused[earlier] | is_unused[later]
    is_unused[:n_columns] = False
    is_unused[n_columns + Calendar.width * np.arange(len(calendar.parts))] = True
    return tuple(np.flatnonzero(is_unused).tolist())


class _DatedRows(NamedTuple):
    cells: Cells
    schema: Schema
    calendar: Encoding

    @property
    def shape(self) -> tuple[int, int]:
        return self.cells.shape[0], len(self.calendar.sources)

    def __getitem__(self, rows: Any) -> Any:
        return self.calendar.transform(self.schema.read(self.cells, rows))
