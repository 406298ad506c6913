"""Trees as plain arrays, and as the few bytes that are saved. ext/trees/format.h has their layout.

Saved splits come breadth first, so the k-th child that is no leaf is split k + 1, and no index is
stored. Native code trusts a tree, so `expanded` checks all that it reads, and that each walk ends.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from timedlearn._checks import check_stored
from timedlearn.trees._native import _trees

_SET_BYTES = 32
_SPLIT, _VALUES, _FIRST_CLASS = range(3)  # what a saved child is; a pure leaf adds its class


class TreeArrays(NamedTuple):
    """The parts of all trees, one tree after another. Each tree numbers its own from 0."""

    sizes: NDArray[np.int32]  # each tree's numbers of splits, sets and rows of values
    splits: NDArray[np.int32]  # column, test, and two children
    sets: NDArray[np.uint8]
    gains: NDArray[np.float32]
    values: NDArray[np.float32]

    @classmethod
    def of(cls, trees: Sequence[bytes], n_scores: int) -> "TreeArrays":
        return cls(*_trees.unpack(trees, n_scores))

    def trees(self, n_pure: int) -> tuple[bytes, ...]:
        """Undo `of`."""
        ends = np.cumsum(self.sizes, axis=0)
        heads = np.column_stack([self.sizes, np.full(len(ends), n_pure)]).astype(np.int32)
        bounds = zip(heads, (ends - self.sizes).tolist(), ends.tolist(), strict=True)
        splits, sets, gains, values = cast(Any, self[1:])  # arrays are buffers
        return tuple(
            b"".join((head, splits[a:x], sets[b:y], gains[a:x], values[c:z]))
            for head, (a, b, c), (x, y, z) in bounds
        )

    def linked(self, n_pure: int) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """Return the roots, and the splits with sets and children numbered across all trees."""
        firsts = np.cumsum(self.sizes, axis=0, dtype=np.int32) - self.sizes
        first_split, first_set, first_value = np.repeat(firsts.T, self.sizes[:, 0], axis=1)
        splits = self.splits.copy()
        splits[:, 1] -= first_set * (splits[:, 1] < 0)
        for children in splits.T[2:]:
            children += first_split * (children >= 0) - first_value * (children < -n_pure)
        return firsts[:, 0].copy(), splits

    def leaves(self, n_pure: int) -> NDArray[np.float32]:
        """Return the values that the linked splits' leaves number, the pure ones' first."""
        return np.concatenate([np.eye(n_pure, self.values.shape[1], dtype="f"), self.values])

    def compact(self, n_pure: int) -> dict[str, NDArray[Any]]:
        """Return what is saved. Like bytes lie side by side, where they compress best."""
        level, splits = self.linked(n_pure)
        levels = [level]
        while len(level):
            children = splits[level, 2:].ravel()
            levels.append(level := children[children >= 0])
        order = np.concatenate(levels)
        tree_of = np.repeat(np.arange(len(self.sizes)), self.sizes[:, 0])
        splits = splits[order[np.argsort(tree_of[order], kind="stable")]]
        tests, leaves = splits[:, 1], ~splits[:, 2:]
        kinds = np.select([leaves < 0, leaves >= n_pure], [_SPLIT, _VALUES], _FIRST_CLASS + leaves)
        values = self.values[leaves[kinds == _VALUES] - n_pure].astype("<f4")
        return {
            "n_splits": self.sizes[:, 0].copy(),
            "columns": _narrowed(splits[:, 0]),
            "is_set": (tests < 0).view("B"),
            "lows": (tests[tests >= 0] & 255).astype("B"),
            "spans": (tests[tests >= 0] >> 8).astype("B"),
            "sets": self.sets[~tests[tests < 0]].T.copy(),
            "children": _narrowed(kinds),
            "values": values.reshape(-1, 1).view("B").T.copy(),
        }

    @classmethod
    def expanded(
        cls, state: dict[str, Any], n_scores: int, n_pure: int, n_columns: int
    ) -> "TreeArrays":
        """Undo `compact`, but for the gains. The caller checks the values' range."""

        def stored(name: str, *shape: int, most: int = 255) -> NDArray[Any]:
            return check_stored(state, name, "u", shape, 0, most)

        counts = check_stored(state, "n_splits", "i", (None,), 1, 2**30).astype(np.int64)
        total = int(counts.sum())
        columns = stored("columns", total, most=n_columns - 1)
        is_set = stored("is_set", total, most=1) != 0
        kinds = stored("children", total, 2, most=_FIRST_CLASS + n_pure - 1).astype(np.int32)
        n_inner, inner = _numbered(kinds.ravel() == _SPLIT, 2 * counts)
        n_values, value = _numbered(kinds.ravel() == _VALUES, 2 * counts)
        n_sets, own_set = _numbered(is_set, counts)
        _, parent = _numbered(np.ones(total, bool), counts)
        inner, value = inner.reshape(-1, 2) + 1, value.reshape(-1, 2) + n_pure
        if (n_inner != counts - 1).any() or (inner <= parent[:, None])[kinds == _SPLIT].any():
            raise ValueError("The stored splits do not form trees.")

        splits = np.empty((total, 4), np.int32)
        lows, spans = (stored(name, total - n_sets.sum()).astype("i") for name in ("lows", "spans"))
        splits[:, 0], splits[:, 1] = columns, ~own_set
        splits[~is_set, 1] = lows | spans << 8
        leaves = np.where(kinds == _VALUES, value, kinds - _FIRST_CLASS)
        splits[:, 2:] = np.where(kinds == _SPLIT, inner, ~leaves)
        sets = stored("sets", _SET_BYTES, n_sets.sum()).T.astype("B", order="C")
        values = stored("values", 4, n_values.sum() * n_scores).T.astype("B", order="C").view("<f4")
        sizes = np.column_stack([counts, n_sets, n_values]).astype(np.int32)
        return cls(sizes, splits, sets, np.zeros(total, "f"), values.reshape(-1, n_scores))


def _narrowed(counts: NDArray[Any]) -> NDArray[Any]:
    return counts.astype(np.min_scalar_type(counts.max(initial=0)))


def _numbered(marks: NDArray[np.bool_], lengths: NDArray[np.int64]) -> tuple[NDArray[Any], ...]:
    """Count the marks in each run of these `lengths`, and those before each place in its run."""
    before = np.concatenate([[0], np.cumsum(marks)])
    at_starts = before[np.concatenate([[0], np.cumsum(lengths)])]
    return np.diff(at_starts), before[:-1] - np.repeat(at_starts[:-1], lengths)
