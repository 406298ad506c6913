"""Finished trees with their binning: what both learners give, and what predicts and is saved."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from timedlearn._checks import check_stored
from timedlearn._runtime import threads as team
from timedlearn.trees import _storage as storage
from timedlearn.trees._binning import Binning
from timedlearn.trees._native import _trees
from timedlearn.trees._table import COPIED_VALUES, BinnedRows, is_readable, readable, values_per_row

_BRIEF_WORK = 20_000  # rows times trees and features: less than is worth a thread
_TASK_BYTES = 2**18
_PADDING_SCORE = -1e4


def count_scores(n_classes: int, *, are_votes: bool) -> int:
    """Count a leaf's values; ext/trees/softmax.h says why log odds are padded."""
    if are_votes:
        return n_classes
    return 1 if n_classes <= 2 else 4 if n_classes <= 4 else -(-n_classes // 8) * 8


def log_odds(shares: NDArray[np.float64]) -> NDArray[np.float32]:
    """Return the scores whose softmax is `shares`."""
    scores = np.full(count_scores(len(shares), are_votes=False), _PADDING_SCORE, np.float32)
    logs = np.log(shares)
    scores[: len(shares)] = logs[1] - logs[0] if len(shares) == 2 else logs
    return scores


class TreeModel:
    """Trees whose leaves add to `base`. The sums are log odds, or else votes. It is immutable."""

    def __init__(
        self,
        binning: Binning,
        trees: tuple[bytes, ...],
        base: NDArray[np.float32],
        n_classes: int,
        are_votes: bool,
    ) -> None:
        self.binning, self.trees, self.base = binning, trees, base
        self.n_classes, self.are_votes = n_classes, are_votes
        self.native = _trees.Scorer(binning.native, trees, base, n_classes, are_votes)

    def __reduce__(self) -> tuple[Any, ...]:
        return TreeModel, (self.binning, self.trees, self.base, self.n_classes, self.are_votes)

    @classmethod
    def of_shares(cls, shares: NDArray[np.float64]) -> Self:
        """Make the model that answers the class shares, whatever it is asked."""
        return cls(Binning.empty(), (), shares.astype(np.float32), len(shares), True)

    def predict_proba(self, X: Any, threads: int = 1) -> NDArray[np.float64]:
        """Return the probabilities of rows that are encoded as the table's were."""
        n_rows = X.shape[0]
        probabilities = np.empty((n_rows, self.n_classes))
        if is_readable(X):
            self._predict(X, probabilities, threads)
            return probabilities
        step = max(1, 4 * COPIED_VALUES // values_per_row(X))
        for start in range(0, n_rows, step):
            part = X if n_rows <= step and hasattr(X, "dtype") else X[start : start + step]
            self._predict(readable(part), probabilities[start : start + step], threads)
        return probabilities

    def _predict(self, X: Any, probabilities: NDArray[np.float64], threads: int) -> None:
        n_rows = len(probabilities)
        if n_rows * (len(self.trees) + self.binning.n_columns) < _BRIEF_WORK:
            self.native.predict(team.solo(n_rows, _trees.BLOCK), X, probabilities, True)
        else:
            grain = min(self._rows_a_task(), -(-n_rows // (64 * threads)) * 64)
            team.run(self.native.predict, n_rows, grain, threads, X, probabilities, False)

    def _rows_a_task(self) -> int:
        """Random trees are large, so each should meet many rows while it is in the cache."""
        row_bytes = self.binning.n_columns + 4 * len(self.base)
        n_blocks = _TASK_BYTES // (_trees.BLOCK * row_bytes) if self.are_votes else 1
        return _trees.BLOCK * min(max(1, n_blocks), 10)

    def add_scores(self, rows: BinnedRows, scores: NDArray[np.float32], threads: int) -> None:
        """Add the leaves' values to the scores of rows that are all binned."""
        grain = min(self._rows_a_task() // _trees.BLOCK, max(1, -(-len(rows.bins) // threads)))
        team.run(self.native.add_to, len(rows.bins), grain, threads, rows.bins, scores)

    def importances(self, n_features: int | None = None) -> NDArray[np.float64]:
        """Return each feature's share of the gain of all splits."""
        gains = np.zeros(n_features or len(self.binning.is_category))
        owners = self.binning.owners()
        for tree in self.trees:
            parts = storage.parts_of(tree, len(self.base))
            columns, tests = parts.splits[:, 0], parts.splits[:, 1]
            gains += np.bincount(owners[columns, tests & 255], parts.gains, len(gains))
        return gains / (gains.sum() or 1)

    def export(self) -> dict[str, Any]:
        """Return the model as arrays and a flag."""
        trees = storage.export(self.trees, len(self.base))
        return {"are_votes": self.are_votes, "base": self.base, **trees, **self.binning.export()}

    @classmethod
    def restore(cls, state: dict[str, Any], n_features: int, n_classes: int) -> Self:
        """Rebuild what `export` gave, once sure that native code can walk it safely."""
        are_votes = state.get("are_votes") is True
        n_scores = count_scores(n_classes, are_votes=are_votes)
        least, most = (0, 1) if are_votes else (-1e20, 1e20)
        base = check_stored(state, "base", "f", (n_scores,), least, most).astype(np.float32)
        values = check_stored(state, "values", "f", (None, n_scores), least, most)
        has_trees = len(check_stored(state, "sizes", "i", (None, 3))) > 0
        if are_votes and not (values if has_trees else base[None]).any(axis=1).all():
            raise ValueError("The stored trees have a leaf without a vote.")
        binning = Binning.restore(state, n_features) if has_trees else Binning.empty()
        trees = storage.restore(state, values, n_classes if are_votes else 0, binning.n_columns)
        return cls(binning, trees, base, n_classes, are_votes)
