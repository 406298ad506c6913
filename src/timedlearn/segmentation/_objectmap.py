"""A cut-out's fuzzy object map, and the seeds and pixel weights that follow from it.

Saito et al. (2015, Fig. 1) take a pixel classifier's probabilities as the map. Colour alone cannot
tell an object from a look-alike across the image, so here the map comes from `_cues`. Cells that it
is sure of start paths of their own. The cost is linear in labels times cells.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from timedlearn.segmentation import _cues, _forest, _grid
from timedlearn.segmentation._grid import Planes
from timedlearn.segmentation._regions import Floats, Regions
from timedlearn.segmentation._scene import Scene

Mask = NDArray[np.bool_]

_REGION_SIGMA = 0.22  # of a region's side: how far a border may stray from the regions' own
# The membership from which a cell starts paths of its own. An object's limbs are thin, and have
# the background on both sides, so they would be lost if they had to be as sure as it is.
_SURE_OBJECT, _SURE_BACKGROUND = 0.45, 0.96
_INTERIOR = 0.9  # of a cell's surroundings must be as sure; the image's edges settle the rest
_EDGE_BOOST, _EDGE_ALONE = 4.0, 0.013  # in the weights
_STEEP = 0.3  # a slope of the map on which a border lies
_STALE_SHARE = 0.1
_SETTLED = 0.9  # the membership from which marking a cell tells nothing new


class ObjectMap(NamedTuple):
    """What was learned from one set of markers. Labels are numbered from 0, in order."""

    planes: Planes  #: (label, z, y, x): the memberships, which sum to 1 over the labels
    sure: NDArray[Any]  #: (z, y, x): 1 + the label for which a cell starts paths, or 0
    guesses: NDArray[Any]  #: each cell's label, going by its look alone


def marked_cells(scene: Scene, markers: NDArray[Any], classes: NDArray[Any]) -> Mask:
    """Tell, for each (class, cell), whether the working grid's `markers` mark it."""
    positions = np.flatnonzero(markers != 0)
    marked = np.zeros((len(classes), len(scene.regions.of_cell)), bool)
    for start in range(0, len(positions), _grid.GRAIN):  # so that the temporaries stay small
        part = positions[start : start + _grid.GRAIN]
        cells = _grid.cells_of(part, scene.edges.shape, scene.map_block)
        marked[np.searchsorted(classes, markers.ravel()[part]), cells] = True
    return marked


def learn(
    scene: Scene, marked: Mask, looks: Floats | None, framed: bool, threads: int
) -> ObjectMap:
    """Map the labels. `looks` are a classifier's (label, region) probabilities."""
    regions = scene.regions
    counts = regions.tally(marked)
    shares, guesses, backgrounds = _cues.share_regions(regions, counts, looks, framed)
    sigma = max(0.5, _REGION_SIGMA * regions.side)

    def spread(values: NDArray[Any]) -> Planes:
        cells = values.astype(np.float32).take(regions.of_cell, axis=1)
        return _grid.blur(cells.reshape(-1, *scene.cells), sigma, threads)

    planes, sure = spread(shares), np.zeros(scene.cells, np.uint8)
    if framed:
        enough = np.where(backgrounds, _SURE_BACKGROUND, _SURE_OBJECT)
        is_contested = np.count_nonzero(counts, axis=0) > 1
        sure = _above(spread((shares > enough[:, None]) & ~is_contested), _INTERIOR)
        sure *= _grid.gradient(planes, threads) < _STEEP
    return ObjectMap(planes, sure, guesses.take(regions.of_cell))


def drop_contradicted(sure: NDArray[Any], regions: Regions, marked: Mask) -> NDArray[Any]:
    """Let no cell be `sure` near the markers that it contradicts, so that those can spread."""
    labels = np.arange(1, len(marked) + 1, dtype=sure.dtype)[:, None]
    rivals = (sure.ravel() != labels) & (sure.ravel() != 0)
    if not (corrections := marked & rivals).any():
        return sure
    near = _cues.flood(regions, regions.tally(corrections) > 0).take(regions.of_cell, axis=1)
    return sure * ~(near & rivals).any(axis=0).reshape(sure.shape)


def is_stale(learned: ObjectMap, known: Mask, marked: Mask) -> bool:
    """Tell whether the marked cells differ enough from those `known` to change the map.

    An erased cell does, and so does a new one that the map had wrong or was unsure of. Otherwise
    count, for each label, the new cells with another label's look.
    """
    labels, cells = np.divmod(np.flatnonzero(marked != known), marked.shape[1])
    memberships = learned.planes.reshape(marked.shape)[labels, cells]
    if (known[labels, cells] | (memberships < _SETTLED)).any():
        return True
    news = np.bincount(labels[learned.guesses[cells] != labels], None, len(marked))
    return bool((news > _STALE_SHARE * np.count_nonzero(known, axis=1)).any())


def pixel_weights(scene: Scene, learned: ObjectMap | None, threads: int) -> NDArray[np.uint16]:
    """Blend the gradients of the map and of the image, on the working grid."""
    if learned is None:
        return _forest.to_levels(scene.edges.copy())
    slope = np.minimum(_grid.gradient(learned.planes, threads), _STEEP)
    (slope,) = _grid.enlarge(slope[None], scene.map_block, scene.edges.shape, threads)
    # The map is smooth, so the image's edges say where along its slope the border lies.
    weights = slope * _EDGE_BOOST
    weights += _EDGE_ALONE
    weights *= scene.edges
    weights += slope
    return _forest.to_levels(weights)


def _above(planes: Planes, least: float) -> NDArray[Any]:
    """Number each cell, from 1, by the plane that exceeds `least` there; 0 if none does."""
    numbers = np.zeros(planes.shape[1:], np.min_scalar_type(len(planes)))
    for number, plane in enumerate(planes, 1):
        numbers[plane > least] = number
    return numbers
