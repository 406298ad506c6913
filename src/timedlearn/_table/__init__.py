"""From cells to columns: what each is, how it is spelled, and its encodings."""

from timedlearn._table.dates import is_date, read_dates
from timedlearn._table.encoder import TableEncoder
from timedlearn._table.encodings import Sample
from timedlearn._table.features import MOST_SPARSE_COLUMNS, Features
from timedlearn._table.frame import ALL, Columns, Kind, Rows
from timedlearn._table.giveaways import find_giveaways
from timedlearn._table.kinds import IGNORED, KINDS, NUMBER, Reading, given_kinds, read_kinds
from timedlearn._table.messages import DataWarning, listed, quoted, warn
from timedlearn._table.recorder import SchemaRecorder
from timedlearn._table.scaled import Scaler
from timedlearn._table.schema import Schema
from timedlearn._table.words import (
    MISSING_CATEGORY,
    Vocabulary,
    all_folded,
    folded,
    positions,
    shapes,
    spell,
    tidy,
)

__all__ = [
    "ALL",
    "IGNORED",
    "KINDS",
    "MISSING_CATEGORY",
    "MOST_SPARSE_COLUMNS",
    "NUMBER",
    "Columns",
    "DataWarning",
    "Features",
    "Kind",
    "Reading",
    "Rows",
    "Sample",
    "Scaler",
    "Schema",
    "SchemaRecorder",
    "TableEncoder",
    "Vocabulary",
    "all_folded",
    "find_giveaways",
    "folded",
    "given_kinds",
    "is_date",
    "listed",
    "positions",
    "quoted",
    "read_dates",
    "read_kinds",
    "shapes",
    "spell",
    "tidy",
    "warn",
]
