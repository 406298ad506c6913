"""Finished trees with their binning: what both learners give, and what predicts and is saved."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from timedlearn._checks import check_stored
from timedlearn._runtime import checkpoint
from timedlearn._runtime import threads as team
from timedlearn.trees._binning import Binning
from timedlearn.trees._native import _trees
from timedlearn.trees._nodes import Nodes, nodes_of
from timedlearn.trees._storage import TreeArrays
from timedlearn.trees._table import COPIED_VALUES, BinnedRows, is_readable, readable, values_per_row

_BRIEF_WORK = 20_000  # rows times trees and features: less than is worth a thread
_TASK_BYTES = 2**18
_PADDING_SCORE = -1e4
_EVERY_BIN = 255 << 8  # the test of a tree that found no split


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
    """Trees whose leaves add to `base`. The sums are log odds, or else votes. It is immutable.

    Saved trees have no gains, so each feature's total of those is in `saved_gains`.
    """

    def __init__(
        self,
        binning: Binning,
        trees: tuple[bytes, ...],
        base: NDArray[np.float32],
        n_classes: int,
        are_votes: bool,
        saved_gains: NDArray[np.float64] | None = None,
    ) -> None:
        self.binning, self.trees, self.base = binning, trees, base
        self.n_classes, self.are_votes, self.saved_gains = n_classes, are_votes, saved_gains
        self.native = _trees.Scorer(binning.native, trees, base, n_classes, are_votes)

    def __reduce__(self) -> tuple[Any, ...]:
        kind = (self.n_classes, self.are_votes)
        return TreeModel, (self.binning, self.trees, self.base, *kind, self.saved_gains)

    @classmethod
    def of_shares(cls, shares: NDArray[np.float64]) -> Self:
        """Make the model that answers the class shares, whatever it is asked."""
        return cls(Binning.empty(), (), shares.astype(np.float32), len(shares), True)

    @classmethod
    def merged(
        cls, models: Sequence["TreeModel"], weights: Sequence[float] | None = None
    ) -> "TreeModel":
        """Make one pruned model of several that share a binning.

        Forests pool their trees. Boosted models give the mean of their log odds, or the sum by
        `weights`, with leaves that are rounded to 8 significant bits as boosting's own are.
        """
        grown = [model for model in models if model.trees] or models
        first = grown[0]
        if any(model.binning is not first.binning and model.trees for model in grown):
            raise ValueError("Only models that share a binning can be merged.")
        base, trees = first.base, tuple(tree for model in grown for tree in model.trees)
        if not first.are_votes:
            factors = (
                np.full(len(models), 1 / len(models)) if weights is None else np.array(weights)
            )
            base = (factors @ [model.base for model in models]).astype(np.float32)
            base[first.n_classes :] = _PADDING_SCORE
            arrays = TreeArrays.of(trees, len(base))
            of_trees = np.repeat(factors, [len(model.trees) for model in models])
            arrays.values[:] *= np.repeat(of_trees, arrays.sizes[:, 2])[:, None]
            bits = arrays.values.view(np.uint32)
            bits[:] = bits + 0x8000 & 0xFFFF0000
            trees = arrays.trees(0)
        saved = [model.saved_gains for model in grown if model.saved_gains is not None]
        gains = np.sum(saved, axis=0) if saved else None
        return cls(first.binning, trees, base, first.n_classes, first.are_votes, gains).pruned()

    def pruned(self) -> "TreeModel":
        """Return a model with the same answers, which has no edges of features it never reads."""
        binning, numbers = self.binning.without(np.flatnonzero(~self.used_features()))
        if len(binning.edges) == len(self.binning.edges):
            return self
        arrays = self._arrays()
        arrays.splits[:, 0] = numbers[arrays.splits[:, 0]]
        kind = (self.n_classes, self.are_votes)
        return TreeModel(binning, arrays.trees(self._n_pure), self.base, *kind, self.saved_gains)

    def used_features(self) -> NDArray[np.bool_]:
        """Mark the features that an answer can depend on. A model of shares has none to mark."""
        splits = self._arrays().splits
        columns = splits[:, 0][splits[:, 1] != _EVERY_BIN]
        return self.binning.writers(np.bincount(columns, minlength=self.binning.n_columns) > 0)

    def nodes(self) -> Nodes:
        """Describe the trees in plain arrays."""
        return nodes_of(self.binning, self._arrays(), self.base, self.n_classes, self.are_votes)

    @property
    def nbytes(self) -> int:
        """The trees' size in memory. Saved, they take about a sixth of it."""
        return sum(map(len, self.trees))

    @property
    def _n_pure(self) -> int:
        return self.n_classes * self.are_votes

    def _arrays(self) -> TreeArrays:
        return TreeArrays.of(self.trees, len(self.base))

    def predict_proba(self, X: Any, threads: int = 1) -> NDArray[np.float64]:
        """Return the probabilities of rows that are encoded as the table's were."""
        return self._answer(X, np.empty((X.shape[0], self.n_classes)), False, threads)

    def scores(self, X: Any, threads: int = 1) -> NDArray[np.float32]:
        """Return the votes or the log odds; of two classes, only the second's log odds."""
        scores = np.empty((X.shape[0], len(self.base)), np.float32)
        return self._answer(X, scores, True, threads)[:, : self.n_classes]

    def _answer(self, X: Any, result: NDArray[Any], are_raw: bool, threads: int) -> NDArray[Any]:
        if is_readable(X):
            self._fill(X, result, are_raw, threads)
            return result
        step = max(1, 4 * COPIED_VALUES // values_per_row(X))
        for start in range(0, len(result), step):
            part = X if len(result) <= step and hasattr(X, "dtype") else X[start : start + step]
            self._fill(readable(part), result[start : start + step], are_raw, threads)
        return result

    def _fill(self, X: Any, result: NDArray[Any], are_raw: bool, threads: int) -> None:
        n_rows = len(result)
        if n_rows * (len(self.trees) + self.binning.n_columns) < _BRIEF_WORK:
            checkpoint()
            self.native.predict(None, X, result, are_raw)
        else:
            grain = min(self._rows_a_task(), -(-n_rows // (64 * threads)) * 64)
            team.run(self.native.predict, n_rows, grain, threads, X, result, are_raw)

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
        gains = (
            self._gains() if self.trees else np.zeros(n_features or len(self.binning.is_category))
        )
        return gains / (gains.sum() or 1)

    def _gains(self) -> NDArray[np.float64]:
        arrays = self._arrays()
        owners = self.binning.owners()[arrays.splits[:, 0], arrays.splits[:, 1] & 255]
        gains = np.bincount(owners, arrays.gains, len(self.binning.is_category)).astype(float)
        return gains if self.saved_gains is None else gains + self.saved_gains

    def export(self) -> dict[str, Any]:
        """Return the model as arrays and a flag."""
        own = {"are_votes": self.are_votes, "base": self.base, "gains": self._gains()}
        return own | self._arrays().compact(self._n_pure) | self.binning.export()

    @classmethod
    def restore(cls, state: dict[str, Any], n_features: int, n_classes: int) -> Self:
        """Rebuild what `export` gave, once sure that native code can walk it safely."""
        are_votes = state.get("are_votes") is True
        n_scores, n_pure = count_scores(n_classes, are_votes=are_votes), n_classes * are_votes
        least, most = (0, 1) if are_votes else (-1e20, 1e20)
        base = check_stored(state, "base", "f", (n_scores,), least, most).astype(np.float32)
        has_trees = len(check_stored(state, "n_splits", "i", (None,))) > 0
        binning = Binning.restore(state, n_features) if has_trees else Binning.empty()
        arrays = TreeArrays.expanded(state, n_scores, n_pure, binning.n_columns)
        values = check_stored(arrays._asdict(), "values", "f", (None, n_scores), least, most)
        if are_votes and not (values if has_trees else base[None]).any(axis=1).all():
            raise ValueError("The stored trees have a leaf without a vote.")
        gains = check_stored(state, "gains", "f", (n_features,), 0, 1e300) if has_trees else None
        return cls(binning, arrays.trees(n_pure), base, n_classes, are_votes, gains)
