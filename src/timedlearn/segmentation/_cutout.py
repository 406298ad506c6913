"""Cut objects out: the markers compete by optimum paths, on weights that an object map sharpens.

This is Fig. 1 of Saito et al. (PLoS ONE, 2015). Each pixel takes the label of the seed with the
cheapest path to it. While new strokes agree with the map, the weights stay, and the differential
IFT redoes only the paths that change: its costs equal a full run's, though tied pixels may take
another label. A `CutOut` is never changed, so an error leaves the last one whole.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from timedlearn._checks import Shape
from timedlearn._runtime import Timer, attempt, checkpoint
from timedlearn.segmentation import _forest, _grid, _objectmap
from timedlearn.segmentation._classifier import MOST_LABELS
from timedlearn.segmentation._grid import PIXEL, Planes
from timedlearn.segmentation._images import Strokes, learn
from timedlearn.segmentation._objectmap import Mask, ObjectMap
from timedlearn.segmentation._refine import refine
from timedlearn.segmentation._regions import Floats

_CLOSING_SHARE = 0.1  # kept back from refinement, for its longest step that cannot be cancelled
_MAP_VALUES, _UNTIMED_MAP_VALUES = 2**21, 2**25  # labels times cells
_CELLS_ASKED = 4  # in each region, of the user's estimator


class CutOut(NamedTuple):
    classes: NDArray[Any]  #: the labels that have a working pixel
    block: Shape
    object_map: ObjectMap | None  #: None with one label, or with too many
    learned_from: Mask | None  #: the (class, cell) that were marked then
    seeds: NDArray[Any]  #: on the working grid: the label of each pixel that starts paths, or 0
    forest: _forest.Forest

    def size(self) -> int:
        """Count its bytes, as if it shared nothing with others."""
        return sum(each.nbytes for each in (self.seeds, *self.forest, *(self.object_map or ())))

    def labels(self, strokes: Strokes, timer: Timer) -> tuple[NDArray[Any], str]:
        """Return the labels of the image's own pixels, and the resolution that they reached."""
        image, coarse = strokes.image, self.forest.labels(self.seeds)
        if self.block == PIXEL:
            return coarse, "full"
        labels = strokes.paint(_grid.repeat(coarse, self.block, image.grid))
        marked = strokes.paint(np.zeros(image.grid, bool))
        reserve = _CLOSING_SHARE * image.settings.seconds if timer.end < math.inf else 0
        timer = timer.within(None, reserve=reserve)
        refined = attempt(timer, refine, image.scene, coarse, marked, labels)
        checkpoint()  # a deadline around the caller is not ours to absorb
        return labels, "coarse" if refined is None else "coarse-to-fine"

    def memberships(self, strokes: Strokes) -> tuple[Planes, Shape]:
        if self.object_map is None:
            is_member = self.forest.labels(self.seeds) == self.classes.reshape(-1, 1, 1, 1)
            return is_member.astype(np.float32), self.block
        return self.object_map.planes, _grid.nest(self.block, strokes.image.scene.map_block)


def cut_out(strokes: Strokes, last: CutOut | None, relearn: bool | None) -> CutOut:
    """Bring the map and the forest up to date with `strokes`."""
    scene, settings = strokes.image.scene, strokes.image.settings
    working = _grid.block_max(strokes.dense().reshape(strokes.image.grid), scene.block)
    classes = strokes.classes if scene.block == PIXEL else np.unique(working[working != 0])
    values = _UNTIMED_MAP_VALUES if settings.seconds == math.inf else _MAP_VALUES
    marked = None
    if 2 <= len(classes) <= values / math.prod(scene.cells):
        marked = _objectmap.marked_cells(scene, working, classes)
    if last is not None and (relearn or _is_stale(last, classes, marked, relearn)):
        last = None

    object_map, known = (None, marked) if last is None else (last.object_map, last.learned_from)
    seeds = working
    if marked is not None:
        if object_map is None:
            looks = _ask_estimator(strokes, classes)
            framed = settings.reach == "auto"
            object_map = _objectmap.learn(scene, marked, looks, framed, settings.threads)
        sure = _objectmap.drop_contradicted(object_map.sure, scene.regions, marked)
        seeds = _grid.repeat(np.insert(classes, 0, 0).take(sure), scene.map_block, working.shape)
        np.copyto(seeds, working, where=working != 0)
    if last is None:
        weights = _objectmap.pixel_weights(scene, object_map, settings.threads)
        forest = _forest.grow(weights, seeds != 0)
    else:
        forest = _forest.mend(last.forest, last.seeds != 0, seeds != 0)
    return CutOut(classes, scene.block, object_map, known, seeds, forest)


def _is_stale(last: CutOut, classes: Any, marked: Mask | None, relearn: bool | None) -> bool:
    if marked is None or last.object_map is None or last.learned_from is None:
        return not (marked is None and last.object_map is None)
    if not np.array_equal(classes, last.classes):
        return True
    return relearn is None and _objectmap.is_stale(last.object_map, last.learned_from, marked)


def _ask_estimator(strokes: Strokes, classes: NDArray[Any]) -> Floats | None:
    """Return the (label, region) probabilities of the user's classifier, if there is one."""
    image, scene = strokes.image, strokes.image.scene
    if image.settings.estimator is None or len(strokes.classes) > MOST_LABELS:
        return None
    of_cell, rng = scene.regions.of_cell, np.random.default_rng(0)
    asked = np.empty((_CELLS_ASKED, len(scene.regions.areas)), np.intp)
    for cells in asked:
        shuffled = rng.permutation(len(of_cell))
        cells[of_cell[shuffled]] = shuffled
    block = _grid.nest(scene.block, scene.map_block)
    rows = image.features_on(block).at(asked.ravel())
    votes = learn([strokes], block).votes(rows.T, 1).reshape(-1, *asked.shape).sum(axis=1)
    return (votes / votes.sum(axis=0))[strokes.classes.searchsorted(classes)]
