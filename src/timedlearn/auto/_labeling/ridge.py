"""Kernel ridge regression of the classes, which takes new rows without starting again.

The kernel is exp(-distance), plus the tokens' product. With the Cholesky factor L of K + ridge I,
the model keeps W, the inverse of L. New rows only append rows to W, at n * n multiply-adds each,
and W gives every row's leave-one-out answer at no further cost (Rifkin and Lippert 2007).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular

from timedlearn.auto._labeling.points import Points

Singles = NDArray[np.float32]

#: Past this many rows W is too slow to pass over, and only the trees learn more.
MOST_ROWS = 3072
_RIDGE = 0.05  # half or twice as much did as well, on nine tables


def likeness(first: Singles, second: Singles) -> Singles:
    """Return exp(-distance) between dense rows."""
    values = (-2 * first) @ second.T
    values += np.einsum("ij,ij->i", first, first)[:, None]
    values += np.einsum("ij,ij->i", second, second)
    np.sqrt(np.abs(values, out=values), out=values)
    return np.exp(np.negative(values, out=values), out=values)


@dataclass(frozen=True, eq=False)
class Ridge:
    """A model of some `rows` of the `pool`.

    It never changes. Models that grow from it share its `factor`, and write only below its rows.
    """

    pool: Points
    rows: NDArray[np.intp]
    factor: Singles
    #: The solution, with a column for each class, and the diagonal of the kernel's inverse.
    duals: Singles
    diagonal: Singles

    @classmethod
    def empty(cls, pool: Points, n_classes: int) -> Self:
        none = np.zeros((0, n_classes), np.float32)
        return cls(pool, np.zeros(0, np.intp), none[:, :0], none, np.zeros(0, np.float32))

    def extended(self, rows: NDArray[np.intp], codes: NDArray[np.int32]) -> Self:
        """Add rows, given the class of every row of the pool."""
        n, size = len(self.rows), len(self.rows) + len(rows)
        factor = self.factor
        if size > len(factor):
            factor = np.zeros((min(max(2 * size, 256), MOST_ROWS),) * 2, np.float32)
            factor[:n, :n] = self.factor[:n, :n]
        grown = replace(self, rows=np.append(self.rows, rows), factor=factor)
        new = self.pool.take(rows)
        kernel = likeness(new.dense, grown._dense)
        if new.tokens.nnz:
            kernel += (new.tokens @ grown._tokens_by_column).toarray()
        known = kernel[:, :n] @ factor[:n, :n].T
        rest = kernel[:, n:].astype(np.float64) - known @ known.T + _RIDGE * np.eye(len(rows))
        inverse = solve_triangular(np.linalg.cholesky(rest), np.eye(len(rows)), lower=True)
        added = factor[n:size, :size]
        added[:, n:] = inverse
        added[:, :n] = -added[:, n:] @ known @ factor[:n, :n]
        duals = added.T @ (added @ grown._targets(codes))
        diagonal = np.einsum("ij,ij->j", added, added)
        duals[:n] += self.duals
        diagonal[:n] += self.diagonal
        return replace(grown, duals=duals, diagonal=diagonal)

    def relabelled(self, codes: NDArray[np.int32], n_classes: int) -> Self:
        """Take other classes, and forget the rows from the first that has lost its label."""
        n = int(np.append(codes[self.rows] < 0, True).argmax())
        factor = self.factor if n == len(self.rows) else self.factor[:n, :n].copy()
        own = factor[:n, :n]
        none = np.zeros((0, n_classes), np.float32)
        kept = replace(self, rows=self.rows[:n], factor=factor, duals=none)
        duals = own.T @ (own @ kept._targets(codes))
        return replace(kept, duals=duals, diagonal=np.einsum("ij,ij->j", own, own))

    def scores(self, points: Points) -> Singles:
        """Return rows x classes: near 1 for a row's class, and near 0 for the others."""
        scores = likeness(points.dense, self._dense) @ self.duals
        return scores + points.tokens @ self._token_weights if points.tokens.nnz else scores

    def left_out_scores(self, codes: NDArray[np.int32]) -> Singles:
        """Return each row's `scores` by the model of all the other rows."""
        return self._targets(codes) - self.duals / self.diagonal[:, None]

    def _targets(self, codes: NDArray[np.int32]) -> Singles:
        return (codes[self.rows, None] == np.arange(self.duals.shape[1])).astype(np.float32)

    @cached_property
    def _dense(self) -> Singles:
        return self.pool.dense[self.rows]

    @cached_property
    def _tokens_by_column(self) -> Any:
        return self.pool.tokens[self.rows].T

    @cached_property
    def _token_weights(self) -> Singles:
        return self._tokens_by_column @ self.duals
