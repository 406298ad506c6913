"""From cells to columns: what each is, how it is spelled, and its encodings."""

from timedlearn._table.cells import ALL, Cells, Rows, Source, Words
from timedlearn._table.columns import KINDS, MOST_SPELLED, Category, Column, Date, Number, Text
from timedlearn._table.dates import is_date
from timedlearn._table.encodings import Calendar, Codes, TargetMeans, WordScores
from timedlearn._table.features import LEAST_SPARSE_COLUMNS, Encoding
from timedlearn._table.giveaways import find_giveaways
from timedlearn._table.messages import DataWarning, listed, quoted, warn
from timedlearn._table.model import (
    EXPECTED_FAILED_CHECKS,
    Predictor,
    TableModelMixin,
    training_cells,
)
from timedlearn._table.numerals import are_amounts, parse_number, proven_marks
from timedlearn._table.old.dates import read_dates
from timedlearn._table.old.encodings import Sample
from timedlearn._table.old.features import MOST_SPARSE_COLUMNS, Features
from timedlearn._table.old.frame import Columns, Kind
from timedlearn._table.old.kinds import IGNORED, NUMBER, Reading, given_kinds, read_kinds
from timedlearn._table.old.schema import Schema as OldSchema
from timedlearn._table.one_hot import TableEncoder
from timedlearn._table.recorder import SchemaRecorder
from timedlearn._table.ridge import TokenRidge
from timedlearn._table.scaled import Scaler
from timedlearn._table.schema import Schema, Table
from timedlearn._table.tokens import N_BUCKETS, count_words
from timedlearn._table.vocabulary import HashedVocabulary, Vocabulary
from timedlearn._table.words import (
    MISSING,
    MISSING_CATEGORY,
    RARE,
    all_folded,
    folded,
    positions,
    same_spellings,
    shapes,
    spell,
    tidy,
)

__all__ = [
    "ALL",
    "EXPECTED_FAILED_CHECKS",
    "IGNORED",
    "KINDS",
    "LEAST_SPARSE_COLUMNS",
    "MISSING",
    "MISSING_CATEGORY",
    "MOST_SPARSE_COLUMNS",
    "MOST_SPELLED",
    "NUMBER",
    "N_BUCKETS",
    "RARE",
    "Calendar",
    "Category",
    "Cells",
    "Codes",
    "Column",
    "Columns",
    "DataWarning",
    "Date",
    "Encoding",
    "Features",
    "HashedVocabulary",
    "Kind",
    "Number",
    "OldSchema",
    "Predictor",
    "Reading",
    "Rows",
    "Sample",
    "Scaler",
    "Schema",
    "SchemaRecorder",
    "Source",
    "Table",
    "TableEncoder",
    "TableModelMixin",
    "TargetMeans",
    "Text",
    "TokenRidge",
    "Vocabulary",
    "WordScores",
    "Words",
    "all_folded",
    "are_amounts",
    "count_words",
    "find_giveaways",
    "folded",
    "given_kinds",
    "is_date",
    "listed",
    "parse_number",
    "positions",
    "proven_marks",
    "quoted",
    "read_dates",
    "read_kinds",
    "same_spellings",
    "shapes",
    "spell",
    "tidy",
    "training_cells",
    "warn",
]
