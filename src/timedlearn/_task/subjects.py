"""Find a column that names subjects, whose rows nearly always share a label.

A model would learn such a column by heart, and know nothing of a new subject. A category that
decides the label looks the same, but its values will come again. So unless its name says that it
is an identifier, a column counts only if each value has few rows.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from timedlearn._runtime import checkpoint
from timedlearn._task.inputs import Inputs
from timedlearn._task.repeats import first_equal
from timedlearn._task.stratified import Rows, shuffled

_SUBJECT_WORDS = frozenset(
    {"id", "uid", "uuid", "subject", "subj", "patient", "participant", "person", "respondent"}
    | {"user", "customer", "client", "student", "speaker", "household", "session", "animal"}
)

# A name must end in one of these. "customer_segment" says something of a customer, and names none.
_ENDINGS = _SUBJECT_WORDS | {"no", "nr", "num", "number", "code", "name", "key", "ref", "hash"}

_LEAST_PROBED, _PROBED_PER_ROOT = 1000, 12  # rows, which hold 70 pairs if each subject has two
_MOST_COLUMNS = 8
_LEAST_SUBJECTS = 8
_FEW_ROWS = 12
_SELDOM = 0.2  # as often as by chance, two rows of one subject differ in their labels
_GLANCE, _WIDEST = 512, 200  # rows and columns


def find_subjects(inputs: Inputs, labels: NDArray[np.int32], most: float) -> int | None:
    """Return the column, if there is one. At `most` so many rows are read."""
    named = [j for j in inputs.named(_SUBJECT_WORDS) if inputs.kinds[j] != "date"]
    named = [j for j in named if (words := inputs.words(j))[-1] in _ENDINGS or words[0] == "id"]
    others = [j for j in (inputs.schema.identifiers if inputs.schema else ()) if j not in named]
    others += [j for j in _whole_numbers(inputs, len(labels)) if j not in named]
    if not named + others:
        return None
    size = max(_LEAST_PROBED, min(_PROBED_PER_ROOT * math.sqrt(len(labels)), most))
    rows = np.random.default_rng(0).choice(len(labels), min(int(size), len(labels)), replace=False)
    for column in (named + others)[:_MOST_COLUMNS]:
        checkpoint()
        subjects, own = subjects_of(inputs, column, rows), labels.take(rows)
        pairs = _pairs(subjects)
        if len(rows) ** 2 / (2 * pairs + len(rows)) < _LEAST_SUBJECTS:
            continue
        has_few_rows = 1 + 2 * pairs / len(rows) ** 2 * len(labels) <= _FEW_ROWS
        if not ((column in named or has_few_rows) and _share_labels(subjects, own)):
            continue
        if column in named:
            return column
        if inputs.kinds[column] == "number" and _is_a_quantity(subjects, own):
            continue
        # Copies of a row share its label too, but are no visits of a subject.
        is_first = first_equal(inputs.hashes(rows)) == np.arange(len(rows))
        if _share_labels(subjects[is_first], own[is_first]):
            return column
    return None


def subjects_of(inputs: Inputs, column: int, rows: Rows) -> NDArray[np.intp]:
    """Number the subjects of some rows from 0. A row that names none is its own."""
    return np.unique(inputs.column(column, rows), return_inverse=True, equal_nan=False)[1]


def _whole_numbers(inputs: Inputs, n_rows: int) -> list[int]:
    """Return the columns of whole numbers that, at a glance, have few rows for each value."""
    if len(inputs.kinds) > _WIDEST or sparse.issparse(inputs.X):
        return []
    rows = shuffled(n_rows, 0)[: min(_GLANCE, 2 * math.isqrt(n_rows))]
    values = np.sort(inputs.numbers(rows).astype(np.float64), axis=0)
    most_ties = min(len(rows) ** 2 / 2 * _FEW_ROWS / n_rows + 3, len(rows) / 2)
    seldom_repeats = (values[1:] == values[:-1]).sum(axis=0) <= most_ties
    is_whole = (values == np.floor(values)).all(axis=0)
    return [
        j for j in np.flatnonzero(is_whole & seldom_repeats).tolist() if inputs.kinds[j] == "number"
    ]


def _is_a_quantity(subjects: NDArray[np.intp], labels: NDArray[np.int32]) -> bool:
    """Tell whether near numbers share their labels nearly as often as equal ones do."""
    firsts = np.unique(subjects, return_index=True)[1]
    near, _ = _disagreement(np.arange(len(firsts)) // 2, labels[firsts])
    return near < _disagreement(subjects, labels)[0] + 1.5 * _SELDOM


def _pairs(codes: NDArray[Any]) -> float:
    counts = np.unique(codes, return_counts=True)[1]
    return float((counts * (counts - 1.0)).sum() / 2)


def _share_labels(subjects: NDArray[np.intp], labels: NDArray[np.int32]) -> bool:
    ratio, by_chance = _disagreement(subjects, labels)
    return ratio <= _SELDOM and by_chance >= 6


def _disagreement(subjects: NDArray[np.intp], labels: NDArray[np.int32]) -> tuple[float, float]:
    """Return how often a subject's rows differ, against chance, and how many would by chance.

    Each row is compared with the next alone, so that no large subject decides.
    """
    order = np.argsort(subjects, kind="stable")
    is_pair = np.diff(subjects[order]) == 0
    first, second = labels[order[:-1][is_pair]], labels[order[1:][is_pair]]
    shares = np.bincount(np.append(first, second)) / max(1, 2 * len(first))
    by_chance = len(first) * float(1 - (shares**2).sum())
    return np.count_nonzero(first != second) / max(by_chance, 1), by_chance
