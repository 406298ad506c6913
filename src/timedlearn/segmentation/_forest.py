"""Optimum-path forests on a pixel grid; ext/image/ift.pyx holds the algorithm.

A forest records each pixel's root and not its label, so labels may be any integers, and painting
over a marker changes no path. Forests are never changed in place.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import solo
from timedlearn.segmentation._native import _ift

_NONE = np.empty(0, np.int32)


class Forest(NamedTuple):
    """The cheapest path from a marker to every pixel; all arrays have the grid's three axes."""

    weights: NDArray[np.uint16]
    costs: NDArray[np.uint16]
    roots: NDArray[np.int32]  #: flat position of the marker at which each path starts
    links: NDArray[np.uint8]

    def labels(self, markers: NDArray[Any]) -> NDArray[Any]:
        """Give each pixel the label of its root."""
        return markers.ravel().take(self.roots)


def to_levels(weights: NDArray[np.float32]) -> NDArray[np.uint16]:
    """Round to the queue's levels, overwriting `weights`. The root keeps faint edges apart."""
    np.sqrt(weights, out=weights)
    if (top := weights.max()) > 0:
        weights *= (_ift.WEIGHT_LEVELS - 1) / top
    return weights.astype(np.uint16)


def grow(weights: NDArray[np.uint16], marked: NDArray[np.bool_]) -> Forest:
    """Run the full IFT from the pixels `marked`."""
    forest = _bare(weights)
    if 2 * np.count_nonzero(marked) < marked.size:
        _ift.repair(solo(), *forest, True, _NONE, _positions(marked))
    else:  # it is cheaper to make every pixel a root, and erase the few that are not
        forest.roots.ravel()[:] = np.arange(marked.size, dtype=np.int32)
        _ift.repair(solo(), *forest, False, _positions(~marked), _NONE)
    return forest


def mend(forest: Forest, was_marked: NDArray[np.bool_], marked: NDArray[np.bool_]) -> Forest:
    """Run the differential IFT: the costs are those of ``grow(forest.weights, marked)``."""
    forest = Forest(forest.weights, forest.costs.copy(), forest.roots.copy(), forest.links.copy())
    erased, added = _positions(was_marked > marked), _positions(marked > was_marked)
    _ift.repair(solo(), *forest, False, erased, added)
    return forest


def fill(weights: NDArray[np.uint16], gap: NDArray[np.intp]) -> NDArray[np.int32]:
    """Let all other pixels compete for those at the flat positions `gap`; return the winners.

    Each starts from its own weight, so that one on a ridge does not take the far side.
    """
    forest = _bare(weights)._replace(costs=weights.copy())
    _ift.repair(solo(), *forest, False, gap.astype(np.int32), _NONE)
    return forest.roots.ravel()[gap]


def _bare(weights: NDArray[np.uint16]) -> Forest:
    shape = weights.shape
    costs, roots = np.zeros(shape, np.uint16), np.zeros(shape, np.int32)
    return Forest(weights, costs, roots, np.zeros(shape, np.uint8))


def _positions(mask: NDArray[np.bool_]) -> NDArray[np.int32]:
    return np.flatnonzero(mask).astype(np.int32)
