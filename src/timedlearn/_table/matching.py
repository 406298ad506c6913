"""Find a training table's columns in a later table or record: by name where both have names."""

from collections.abc import Collection, Sequence
from typing import Any

import pandas as pd

from timedlearn._table.cells import Cells
from timedlearn._table.inputs import are_texts, records_of
from timedlearn._table.messages import listed
from timedlearn._table.vocabulary import Vocabulary
from timedlearn._table.words import spell


def match(X: Any, width: int, labels: Sequence[Any] | None, ignored: Collection[int]) -> Cells:
    """Return the cells of X in the training table's columns, of which `ignored` may be absent.

    By name, order and letter case do not count, and other columns are passed over.
    """
    has_one_column = width - len(ignored) == 1
    is_column = are_texts(X)
    if isinstance(X, pd.Series):  # a row, unless the model has one column and X does not name it
        is_row = any(label in X.index for label in labels or ()) or (
            len(X) == width > 1 and not is_column
        )
        is_column = has_one_column and not is_row
        X = X.to_numpy()[:, None] if is_column else X.to_frame().T
    cells = Cells(X)
    n_own = cells.X.shape[1]
    if is_column and has_one_column:
        return cells.arranged([-1 if j in ignored else 0 for j in range(width)])
    records = records_of(X)
    if cells.labels is not None and (labels is not None or cells.named):
        wanted, own = list(map(spell, labels or range(width))), list(map(spell, cells.labels))
        places = Vocabulary(own).positions(wanted).tolist() if own != wanted else range(width)
        exact = set(wanted).intersection(own)  # these stand for no other column
        places = [
            -1 if j >= 0 and own[j] != name and own[j] in exact else j
            for name, j in zip(wanted, places, strict=True)
        ]
        lacking = [name for j, name in enumerate(wanted) if places[j] < 0 and j not in ignored]
        if not lacking:
            _check_records(
                records, [cells.labels[place] for j, place in enumerate(places) if j not in ignored]
            )
            return cells.arranged(places)
        is_numbered = not any(isinstance(label, str) for label in cells.labels)
        if records and labels is None and not is_numbered:
            raise ValueError("The training columns had no names, so give X as an array or a frame.")
        if records or (cells.named and (labels is not None or is_numbered)):
            raise ValueError(
                f"X lacks the column{'s' * (len(lacking) > 1)} {listed(lacking)}, which the "
                f"training data had. Its own are {listed(own)}."
            )
    if n_own != width:
        raise WidthError(
            f"X has {n_own} features, but the model is expecting {width} features as input."
        )
    return cells.arranged(range(width))


class WidthError(ValueError):
    """Its message has "the model" where scikit-learn's checks want the estimator's name."""


def _check_records(records: Sequence[Any], keys: list[Any]) -> None:
    needed = set(keys)
    for row, record in enumerate(records):
        if not needed <= record.keys():
            lacking = [spell(key) for key in keys if key not in record]
            raise ValueError(f"Row {row} lacks {listed(lacking)}. If there is no value, give None.")
