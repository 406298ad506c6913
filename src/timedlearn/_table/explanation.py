"""Shapley values of a probability, by the user's own columns.

A background row is turned into the explained row one column at a time, in a random order, and each
column is credited with the change that it brings (Štrumbelj and Kononenko 2014). Every second order
is the reverse of the one before (Mitchell et al. 2022).

Invariant: the changes of one order add up to the row's probability less the background row's, so
their means do too. All rows take the same orders. A row costs one answer for each order and column.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from timedlearn._runtime import checkpoint
from timedlearn._table.schema import Table

#: A larger background is sampled.
MOST_BACKGROUND = 100

_LEAST_ORDERS = 48  # bench/test_in_use.py shows how near that comes to the exact values
_PIECE_CELLS = 2**19


def shapley_values(
    proba: Callable[[Table], NDArray[Any]],
    table: Table,
    background: Table,
    targets: NDArray[np.intp],
    answers: NDArray[Any],
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return rows x columns of credit for the classes `targets`, and each row's base value.

    `answers` are the rows' own probabilities of those classes.
    """
    rows, others, texts = _side_by_side(table, background)
    width = rows.shape[1]
    uses = 1 if len(others) >= _LEAST_ORDERS else 2 * -(-_LEAST_ORDERS // (2 * len(others)))
    starts = np.repeat(proba(Table(others, texts)), uses, axis=0)
    others = np.repeat(others, uses, axis=0)
    orders, ranks = _orders(len(others), width)
    credit = np.empty(rows.shape)
    step = max(1, _PIECE_CELLS // (width + starts.shape[1]))
    at_once = max(1, step // ranks.size)
    for first in range(0, len(rows), at_once):
        some = slice(first, first + at_once)
        # A column that is the same in both rows changes nothing, and needs no answer.
        own, other = rows[some][:, orders], np.take_along_axis(others, orders, axis=1)
        differs = (own != other) & ((own == own) | (other == other))
        is_last = differs & (np.cumsum(differs[..., ::-1], axis=2)[..., ::-1] == 1)
        path = np.empty((len(own), len(orders), width + 1))
        path[..., 0] = starts[:, targets[some]].T
        path[..., 1:] = answers[some, None, None]
        needed = np.nonzero(differs & ~is_last)
        for start in range(0, len(needed[0]), step):
            checkpoint()
            row, order, place = (each[start : start + step] for each in needed)
            mixed = np.where(ranks[order] <= place[:, None], rows[some][row], others[order])
            path[row, order, place + 1] = proba(Table(mixed, texts))[
                np.arange(len(row)), targets[some][row]
            ]
        latest = np.maximum.accumulate(differs * np.arange(1, width + 1), axis=2)
        changes = np.diff(np.take_along_axis(path, latest, axis=2), axis=2, prepend=path[..., :1])
        credit[some] = np.take_along_axis(changes, ranks[None], axis=2).mean(axis=1)
    return credit, starts.mean(axis=0)[targets]


@lru_cache(maxsize=2)
def _orders(count: int, width: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return orders of the columns, and each column's place in each."""
    orders = np.random.default_rng(0).permuted(np.tile(np.arange(width), (count, 1)), axis=1)
    orders[1::2] = orders[:-1:2, ::-1]
    return orders, np.argsort(orders, axis=1)


def _side_by_side(table: Table, background: Table) -> tuple[Any, Any, dict[int, list[str]]]:
    """Return both as dense values that point into the same lists of texts."""
    rows, others = (
        np.array(
            each.values.toarray() if sparse.issparse(each.values) else each.values,
            np.float64,
            order="C",
        )
        for each in (table, background)
    )
    for j, own in table.texts.items():
        others[:, j] += len(own)
    return rows, others, {j: own + background.texts[j] for j, own in table.texts.items()}
