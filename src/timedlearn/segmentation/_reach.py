"""Find from the strokes whether the user means one object, or all things of a kind.

Hide a stroke. If it lies on the same object as the others of its label, a path of look-alikes leads
to it from them (its fuzzy connectedness; Udupa and Samarasekera, 1996), and look-alikes are denser
between the strokes than elsewhere. The *cohesion* is the sum of the two, less a little for each
stroke. It is measured on a few thousand cells around the strokes, whatever the image's size.

The thresholds come from the even photographs and micrographs of the benchmark, with drawn and
generated strokes. Between them both kinds occur, and `is_convincing` settles it.
"""

import math

import numpy as np
from scipy import ndimage

from timedlearn.segmentation import _cues, _forest, _grid
from timedlearn.segmentation._cutout import CutOut
from timedlearn.segmentation._grid import Planes
from timedlearn.segmentation._images import Strokes
from timedlearn.segmentation._objectmap import Mask

SURELY_SIMILAR, SURELY_OBJECT = 0.22, 0.85
_A_STROKE, _MANY = 0.04, 10
_OUTLINE = 2.25  # times the image's mean gradient
_TOGETHER = 0.85  # of an object's marked pixels
_CELLS, _EXAMPLES, _MOST_HIDDEN, _MOST_LABELS = 4096, 48, 5, 32
_LOOK_WIDTH = 0.05  # a squared distance, in standard deviations, that counts as none
_INTERLEAVED = 0.5  # of a label's cells hold another label too
_TOUCHING = np.ones((3, 3, 3))
_WAY = np.linspace(0.15, 0.85, 12).reshape(-1, 1, 1)  # from one stroke to another


def cohesion(strokes: Strokes) -> float:
    """Return the least over the labels but the commonest; infinity if each has one stroke."""
    if not 2 <= len(strokes.classes) <= _MOST_LABELS:
        return math.inf
    planes, marked = _around(strokes)
    rows = planes.reshape(len(planes), -1).T / (planes.std(axis=(1, 2, 3)) + np.float32(1e-6))
    rows -= rows.mean(axis=0)
    looks = np.empty(marked.shape, np.float32)
    for look, cells in zip(looks, marked, strict=True):
        examples = rows[cells.ravel()]
        examples = examples[:: -(-len(examples) // _EXAMPLES)]
        look.flat = _cues.likeness(examples, rows, _LOOK_WIDTH).mean(axis=0)
    looks /= looks.sum(axis=0)
    shared = marked.sum(axis=0) > 1
    return min(
        0 if shared[marked[k]].sum() > max(_EXAMPLES, _INTERLEAVED * marked[k].sum())
        else _cohesion_of(looks[k], marked[k])
        for k in np.argsort(looks.sum(axis=(1, 2, 3)))[:-1]
    )  # fmt: skip


def is_convincing(strokes: Strokes, cut: CutOut) -> bool:
    """Tell whether a cut-out follows an outline, and keeps each object's strokes in one piece."""
    labels = cut.forest.labels(cut.seeds)
    outline = strokes.image.scene.edges[_grid.borders(labels)]
    if outline.sum() < _OUTLINE * len(outline):
        return False
    cells = _grid.cells_of(strokes.positions, strokes.image.grid, cut.block)
    for label in sorted(cut.classes, key=lambda each: np.count_nonzero(labels == each))[:-1]:
        pieces = ndimage.label(labels == label)[0].ravel()[cells[strokes.values == label]]
        if np.bincount(pieces).max() < _TOGETHER * len(pieces):
            return False
    return True


def _around(strokes: Strokes) -> tuple[Planes, Mask]:
    """Return the planes and each label's marked cells, in twice the box around the strokes."""
    image = strokes.image
    places = np.array(np.unravel_index(strokes.positions, image.grid))
    low, high = places.min(axis=1), places.max(axis=1) + 1
    low = np.maximum(low - (margin := (high - low).max() // 2), 0)
    values = image.values[tuple(map(slice, low, high + margin))]
    block = _grid.block_within(values.shape[:3], _CELLS)
    # A large image is sampled, a few pixels to a cell's side.
    skips = [max(1, side // 4) for side in block]
    block = tuple(side // skip for side, skip in zip(block, skips, strict=True))
    planes = image.bank.planes(values[:: skips[0], :: skips[1], :: skips[2]], block, 1)
    marked = np.zeros((len(strokes.classes), *planes.shape[1:]), bool)
    cells = (places.T - low) // np.multiply(block, skips)
    marked[strokes.classes.searchsorted(strokes.values), *cells.T] = True
    return planes, marked


def _cohesion_of(look: Planes, marked: Mask) -> float:
    numbers, count = ndimage.label(marked, _TOUCHING)
    if count < 2:
        return math.inf
    weights = (4000 * (1 - _grid.blur(look[None], 1, 1)[0]).clip(0, 1)).astype(np.uint16)
    links, centres = [], []
    for number in range(1, count + 1, -(-count // _MOST_HIDDEN)):
        hidden = numbers == number
        links.append(1 - _forest.grow(weights, marked & ~hidden).costs[hidden].min() / 4000)
        cells = np.flatnonzero(hidden)
        centres.append(cells[len(cells) // 2])
    ends = np.array(np.unravel_index(centres, look.shape))
    first, second = np.nonzero(np.tri(len(centres), k=-1))
    between = np.rint(_WAY * ends[:, first] + (1 - _WAY) * ends[:, second]).astype(np.intp)
    denser = look[*between.swapaxes(0, 1)].mean() - look.mean()
    return float((np.mean(links) + min(links)) / 2 + denser - _A_STROKE * min(count, _MANY))
