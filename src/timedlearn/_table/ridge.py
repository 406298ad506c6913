"""What a row's tokens say of its class, in a few numbers that can join the other columns.

The tokens are a text's words, the one value of a many-valued category, or a sparse row's entries.
Ridge regression on their tf-idf weights gives a number for each class; for a category this is the
smoothed mean of the target (Micci-Barreca 2001). Invariant: no row's numbers depend on its own
label. A training row is scored by the folds without it, and a new row by the folds' mean.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from timedlearn._checks import check_stored
from timedlearn._runtime import checkpoint
from timedlearn._table._native._tokens import score_tokens

_MOST_OUTPUTS = 12  # more classes than this are projected at random
_MOST_WEIGHTS = 2**18  # for one fold; the rarest tokens beyond it are dropped


class TokenRidge:
    """A linear model on the `tokens` that were kept, out of `n_tokens`."""

    def __init__(
        self, n_tokens: int, tokens: NDArray[Any], rarity: NDArray[Any], weights: NDArray[Any]
    ) -> None:
        """`rarity` and `weights` have a last entry of zero, for all other tokens."""
        self.n_tokens, self.tokens, self.rarity, self.weights = n_tokens, tokens, rarity, weights
        self._slots = np.full(n_tokens, len(tokens), np.int32)
        self._slots[tokens] = np.arange(len(tokens))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.n_tokens, self.tokens, self.rarity, self.weights)

    @classmethod
    def fit(
        cls, counts: sparse.csr_array, labels: NDArray[Any], folds: NDArray[Any]
    ) -> tuple[Self, NDArray[np.float32]]:
        """Return the model and the rows' own scores. A row of fold -1 is never learned from."""
        targets = _targets(labels)
        n_rows, n_outputs = targets.shape
        frequency = np.bincount(counts.indices, minlength=counts.shape[1])
        is_category = np.diff(counts.indptr).max() <= 1
        tokens = np.flatnonzero(frequency >= (1 if is_category else 2))
        tokens = tokens[np.argsort(-frequency[tokens], kind="stable")[: _MOST_WEIGHTS // n_outputs]]
        rarity = np.append(np.log(2 + n_rows / frequency[tokens]), 0).astype(np.float32)
        model = cls(counts.shape[1], tokens, rarity, np.empty(0))
        checkpoint()
        rows = model._weighed(counts).copy()
        rows.eliminate_zeros()  # most pairs of words occur once, and are not kept
        checkpoint()

        learns = (folds[:, None] != np.arange(max(1, folds.max() + 1))) & (folds[:, None] >= 0)
        ridge, n_steps = (4.0, 1) if is_category else (1.0, 8)
        weights = _ridge(rows, targets, learns, ridge, n_steps)
        model.weights = np.ascontiguousarray(weights.mean(axis=1), np.float32)
        by_fold = (rows @ weights.reshape(len(weights), -1)).reshape(n_rows, -1, n_outputs)
        own = by_fold[np.arange(n_rows), folds]
        return model, np.where(folds[:, None] >= 0, own, rows @ model.weights)

    def scores(self, counts: sparse.csr_array) -> NDArray[np.float32]:
        """Score new rows."""
        return self._weighed(counts) @ self.weights

    def scores_of_tokens(self, tokens: NDArray[Any], bounds: NDArray[Any]) -> NDArray[np.float32]:
        """Score rows whose counts are all 1, given as `tokens_of` gives them."""
        scores = np.empty((len(bounds) - 1, self.weights.shape[1]), np.float32)
        score_tokens(tokens, bounds, self._slots, self.rarity, self.weights, scores)
        return scores

    def _weighed(self, counts: sparse.csr_array) -> sparse.csr_array:
        """Keep the known tokens, weigh them by rarity, and bring each row to length 1."""
        slots, sizes = self._slots.take(counts.indices), np.diff(counts.indptr)
        values = counts.data.astype(np.float32) * self.rarity.take(slots)
        lengths = np.sqrt(np.add.reduceat(np.append(values**2, np.float32(0)), counts.indptr[:-1]))
        values /= np.repeat(np.maximum(lengths, np.float32(1e-12)), sizes)
        return sparse.csr_array((values, slots, counts.indptr), (len(sizes), len(self.rarity)))

    def export(self) -> dict[str, Any]:
        return {"tokens": self.tokens, "rarity": self.rarity, "weights": self.weights}

    @classmethod
    def restore(cls, state: dict[str, Any], n_tokens: int) -> Self:
        tokens = check_stored(state, "tokens", "i", (None,), 0, n_tokens - 1)
        rarity = check_stored(state, "rarity", "f", (len(tokens) + 1,), 0, 100)
        weights = check_stored(state, "weights", "f", (len(tokens) + 1, None), -1e30, 1e30)
        return cls(
            n_tokens, tokens, *(np.ascontiguousarray(a, np.float32) for a in (rarity, weights))
        )


def _targets(labels: NDArray[Any]) -> NDArray[np.float32]:
    n_classes = int(labels.max()) + 1
    if n_classes > _MOST_OUTPUTS:
        codes = np.random.default_rng(0).normal(size=(n_classes, _MOST_OUTPUTS))
    else:
        codes = np.eye(n_classes)[:, int(n_classes == 2) :]
    targets = codes.astype(np.float32)[labels]
    return targets - targets.mean(axis=0, dtype=np.float64).astype(np.float32)


def _ridge(
    rows: sparse.csr_array, targets: NDArray[Any], learns: NDArray[Any], ridge: float, n_steps: int
) -> NDArray[np.float32]:
    """Solve for every fold and output at once, by conjugate gradients with Jacobi's scaling.

    One step is exact where no row has two tokens. The result is tokens x folds x outputs.
    """
    n_folds, n_outputs = learns.shape[1], targets.shape[1]
    mask = np.repeat(learns, n_outputs, axis=1).astype(np.float32)
    squares = sparse.csr_array((rows.data**2, rows.indices, rows.indptr), rows.shape)
    diagonal = np.repeat(squares.T @ learns.astype(np.float32), n_outputs, axis=1) + ridge
    residual = rows.T @ (np.tile(targets, n_folds) * mask)
    weights, direction = np.zeros_like(residual), residual / diagonal
    size = np.einsum("ij,ij->j", residual, direction)
    for _ in range(n_steps):
        checkpoint()
        image = rows.T @ ((rows @ direction) * mask) + ridge * direction
        step = size / np.maximum(np.einsum("ij,ij->j", direction, image), 1e-30)
        weights += step * direction
        residual -= step * image
        scaled = residual / diagonal
        size, earlier = np.einsum("ij,ij->j", residual, scaled), size
        direction = scaled + size / np.maximum(earlier, 1e-30) * direction
    return weights.reshape(-1, n_folds, n_outputs)
