"""Trees as plain arrays, and back. ext/trees/format.h gives the layout of a tree's bytes.

Native code trusts a tree, so `restore` checks every index, and that each walk ends.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from timedlearn._checks import check_stored
from timedlearn.trees._native import _trees

_SET_BYTES = 32
_LARGEST_RANGE = 2**16 - 1


class Parts(NamedTuple):
    splits: NDArray[np.int32]  # column, test, and two children
    sets: NDArray[np.uint8]
    gains: NDArray[np.float32]
    values: NDArray[np.float32]


def parts_of(tree: bytes, n_scores: int) -> Parts:
    """View the parts of a tree."""
    words = np.frombuffer(tree, np.int32)
    n_splits, n_sets = words[:2].tolist()
    sets = 4 + 4 * n_splits
    gains = sets + n_sets * _SET_BYTES // 4
    return Parts(
        words[4:sets].reshape(-1, 4),
        words[sets:gains].view(np.uint8).reshape(-1, _SET_BYTES),
        words[gains : gains + n_splits].view(np.float32),
        words[gains + n_splits :].view(np.float32).reshape(-1, n_scores),
    )


def linked(trees: Sequence[bytes], n_scores: int, n_pure: int) -> tuple[NDArray[np.int32], Parts]:
    """Join the trees, numbering their splits, sets and leaves across all; return the roots too.

    The values begin with a row for each pure leaf.
    """
    sizes, splits, sets, gains, values = _trees.unpack(trees, n_scores)
    firsts = np.cumsum(sizes, axis=0, dtype=np.int32) - sizes
    first_split, first_set, first_value = np.repeat(firsts.T, sizes[:, 0], axis=1)
    splits[:, 1] -= first_set * (splits[:, 1] < 0)
    for children in splits.T[2:]:
        children += first_split * (children >= 0) - first_value * (children < -n_pure)
    pure = np.eye(n_pure, n_scores, dtype=np.float32)
    return firsts[:, 0].copy(), Parts(splits, sets, gains, np.concatenate([pure, values]))


def export(trees: tuple[bytes, ...], n_scores: int) -> dict[str, NDArray[Any]]:
    """Join each part of all trees; "sizes" counts each tree's splits, sets and rows of values."""
    parts = [parts_of(tree, n_scores) for tree in (bytes(16), *trees)]
    sizes = [(len(part.splits), len(part.sets), len(part.values)) for part in parts]
    joined = map(np.concatenate, zip(*parts, strict=True))
    return {"sizes": np.array(sizes, np.int32)[1:], **dict(zip(Parts._fields, joined, strict=True))}


def restore(
    state: dict[str, Any], values: NDArray[Any], n_pure: int, n_columns: int
) -> tuple[bytes, ...]:
    """Rebuild what `export` gave, with `values` that the caller has checked."""
    sizes = check_stored(state, "sizes", "i", (None, 3), 0, 2**31 - 1 - n_pure).astype(np.int64)
    n_splits, n_sets, n_values = sizes.sum(axis=0).tolist()
    splits = check_stored(state, "splits", "i", (n_splits, 4), -(2**31), 2**31 - 1)
    sets = check_stored(state, "sets", "u", (n_sets, _SET_BYTES), 0, 255)
    gains = check_stored(state, "gains", "f", (n_splits,), 0, float(np.finfo(np.float32).max))
    if len(values) != n_values:
        raise ValueError(f"The stored trees need {n_values} rows of values, not {len(values)}.")
    trees = []
    ends = np.cumsum(sizes, axis=0)
    for number, (first, last) in enumerate(zip(ends - sizes, ends, strict=True)):
        parts = Parts(
            splits[first[0] : last[0]].astype(np.int32),
            sets[first[1] : last[1]].astype(np.uint8),
            gains[first[0] : last[0]].astype(np.float32),
            values[first[2] : last[2]].astype(np.float32),
        )
        if not _is_sound(parts, n_pure, n_columns):
            raise ValueError(f"The stored tree {number} has a node whose index is not valid.")
        head = np.array([*sizes[number], n_pure], np.int32)
        trees.append(b"".join(array.tobytes() for array in (head, *parts)))
    return tuple(trees)


def _is_sound(tree: Parts, n_pure: int, n_columns: int) -> bool:
    columns, tests, children = tree.splits[:, 0], tree.splits[:, 1], tree.splits[:, 2:]
    parents, sides = np.nonzero(children >= 0)
    inner = children[parents, sides]
    return bool(
        len(columns)
        and 0 <= columns.min() <= columns.max() < n_columns
        and -len(tree.sets) <= tests.min() <= tests.max() <= _LARGEST_RANGE
        and children.min() >= -(n_pure + len(tree.values))
        and (inner > parents).all()
        and np.array_equal(np.sort(inner), np.arange(1, len(columns)))  # one parent each
    )
