"""From cells to columns: what each is, how it is spelled, and its encodings."""

from timedlearn._table.cells import ALL, Cells, Rows, Source
from timedlearn._table.columns import KINDS, MOST_SPELLED, Category, Column, Date, Number, Text
from timedlearn._table.dates import is_date
from timedlearn._table.encoder import TableEncoder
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
from timedlearn._table.recorder import SchemaRecorder
from timedlearn._table.ridge import TokenRidge
from timedlearn._table.scaled import Scaler
from timedlearn._table.schema import Schema, Table
from timedlearn._table.tokens import N_BUCKETS, count_words
from timedlearn._table.vocabulary import HashedVocabulary, Vocabulary
from timedlearn._table.words import (
    MISSING,
    MISSING_CATEGORY,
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
    "KINDS",
    "LEAST_SPARSE_COLUMNS",
    "MISSING",
    "MISSING_CATEGORY",
    "MOST_SPELLED",
    "N_BUCKETS",
    "Calendar",
    "Category",
    "Cells",
    "Codes",
    "Column",
    "DataWarning",
    "Date",
    "Encoding",
    "HashedVocabulary",
    "Number",
    "Predictor",
    "Rows",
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
    "are_amounts",
    "count_words",
    "find_giveaways",
    "folded",
    "is_date",
    "listed",
    "parse_number",
    "positions",
    "proven_marks",
    "quoted",
    "same_spellings",
    "shapes",
    "spell",
    "tidy",
    "training_cells",
    "warn",
]
