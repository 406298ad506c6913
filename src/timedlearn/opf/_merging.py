"""Merge small clusters into their neighbours, in rounds as Borůvka's algorithm joins trees.

In each round every cluster that is too small joins the one across its highest pass: the arc whose
thinner end is densest, and of those the shortest. Large clusters never join each other. Each round
at least halves the small clusters that have a way out, and takes time linear in the arcs.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from timedlearn._runtime import Floats, Ids, checkpoint, joined, solo
from timedlearn.opf._native import _passes

_SLICE_ARCS = 2**17


class Passes(NamedTuple):
    """Arcs between clusters: their ends, of shape (n_arcs, 2), their heights and their weights."""

    ends: Ids
    heights: Floats
    weights: Floats


def passes_of(clusters: Ids, ids: Ids, weights: Floats, densities: Floats) -> Passes:
    """List the arcs from each row to its `ids` that leave its cluster."""
    parts, step = [], max(1, _SLICE_ARCS // ids.shape[1])
    for start in range(0, len(ids), step):
        checkpoint()
        part = slice(start, start + step)
        rows, places = np.nonzero(clusters.take(ids[part]) != clusters[part, None])
        rows += start
        others = ids[rows, places]
        heights = np.minimum(densities.take(rows), densities.take(others))
        ends = np.column_stack([rows.astype(np.int32), others])
        parts.append((ends, heights, weights[rows, places]))
    return Passes(*(joined(*arrays) for arrays in zip(*parts, strict=True)))


def merge_small(clusters: Ids, passes: Passes, least_size: int) -> Ids:
    """Return the clusters once none below `least_size` has a pass. They keep their order."""
    while True:
        is_small = np.bincount(clusters) < least_size
        chosen = _passes.best_passes(solo(), clusters, is_small.view(np.uint8), *passes)
        sides = clusters.take(passes.ends[chosen[chosen >= 0]])
        if not len(sides):
            return clusters
        links = coo_array((np.ones(len(sides), bool), tuple(sides.T)), (len(is_small),) * 2)
        clusters = connected_components(links, directed=False)[1].take(clusters)
