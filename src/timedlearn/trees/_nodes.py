"""A model's splits in terms of the features and not their bins, for other runtimes to walk."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from timedlearn.trees._binning import BINS, Binning
from timedlearn.trees._storage import TreeArrays

Bundle = list[tuple[int, NDArray[np.float64], NDArray[np.int32]]]


class Nodes(NamedTuple):
    """The splits of all trees, parents first. A child below 0 is row ``~child`` of `values`.

    A number goes left if it is at most the `threshold`, and a gap if `gaps_left`. A category goes
    left if its code is among ``codes[code_starts[i]:code_starts[i + 1]]``, and else right.

    Each of the `bundles` is one more category feature, after the table's own. It lists
    ``(feature, edges, codes)``, and its code is the highest of their ``codes[edges below x]``,
    where a gap takes the last.

    A row's scores are `base` plus its leaves' values. They are votes, or else log odds: one, of
    the second class, if there are two classes.
    """

    roots: NDArray[np.int32]
    feature: NDArray[np.intp]
    threshold: NDArray[np.float64]
    gaps_left: NDArray[np.bool_]
    left: NDArray[np.int32]
    right: NDArray[np.int32]
    code_starts: NDArray[np.intp]
    codes: NDArray[np.intp]
    is_category: NDArray[np.bool_]
    bundles: list[Bundle]
    values: NDArray[np.float32]
    base: NDArray[np.float32]
    are_votes: bool


def nodes_of(
    binning: Binning, arrays: TreeArrays, base: NDArray[np.float32], n_classes: int, are_votes: bool
) -> Nodes:
    n_pure = n_classes * are_votes
    roots, splits = arrays.linked(n_pure)
    columns, tests = splits[:, 0], splits[:, 1]
    low, high = tests & 255, (tests & 255) + (tests >> 8)
    bundles, source, first_code = _sources(binning)
    is_category = np.concatenate([binning.is_category, np.ones(len(bundles), bool)])
    feature = source[columns]

    by_number = ~is_category[feature] & (high < BINS - 1) & (high > 0)
    threshold = np.where(high > 0, np.inf, np.nan)  # nothing is at most NaN, so only gaps pass
    starts, ends = (binning.starts[feature[by_number] + end] for end in (0, 1))
    threshold[by_number] = np.append(binning.edges, np.inf)[
        np.where(ends > starts, np.minimum(starts + high[by_number] - 1, ends - 1), -1)
    ]

    by_code = np.flatnonzero(is_category[feature])
    bins = np.arange(BINS, dtype=np.int32)
    passes = (low[by_code, None] <= bins) & (bins <= high[by_code, None])
    is_set = tests[by_code] < 0
    passes[is_set] = np.unpackbits(arrays.sets[~tests[by_code][is_set]], axis=1, bitorder="little")
    turned = by_code[passes[:, 0]]  # so that bin 0, which is all other values, goes right
    splits[turned, 2:] = splits[turned, :1:-1]
    listed, own_bins = np.nonzero(passes != passes[:, :1])
    codes, owners = first_code[columns[by_code[listed]]] + own_bins, by_code[listed]
    is_known = (
        codes < np.append(np.diff(binning.starts) - 1, [BINS] * len(bundles))[feature[owners]]
    )
    code_starts = np.searchsorted(owners[is_known], np.arange(len(splits) + 1))

    width = min(len(base), n_classes)  # without the padding
    return Nodes(
        roots=roots,
        feature=feature,
        threshold=threshold,
        gaps_left=(low == 0) & ~is_category[feature],
        left=splits[:, 2],
        right=splits[:, 3],
        code_starts=code_starts,
        codes=codes[is_known],
        is_category=is_category,
        bundles=bundles,
        values=arrays.leaves(n_pure)[:, :width],
        base=base[:width],
        are_votes=are_votes,
    )


def _sources(binning: Binning) -> tuple[list[Bundle], NDArray[np.intp], NDArray[np.intp]]:
    """Return the bundles, each column's feature, and what turns its bins into codes."""
    source, first_code = np.zeros((2, binning.n_columns), np.intp)
    bundles: dict[int, Any] = {}
    for feature in np.flatnonzero(np.diff(binning.starts)).tolist():
        own = slice(*binning.starts[feature : feature + 2])
        columns, bins = np.divmod(binning.slots[own], BINS)
        if binning.is_category[feature]:
            source[columns] = feature
            first_code[columns[:-1]] = np.arange(len(bins) - 1) - bins[:-1]
        elif bins[:-1].all():
            source[columns[0]] = feature
        else:
            bundles.setdefault(columns[0], []).append((feature, binning.edges[own][:-2], bins))
    source[list(bundles)] = len(binning.is_category) + np.arange(len(bundles))
    return list(bundles.values()), source, first_code
