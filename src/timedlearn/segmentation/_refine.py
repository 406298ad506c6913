"""The fine half of coarse to fine: redraw the borders at the image's own resolution.

The working pixels on either side of a border form a band. The pixels around it compete for it by
the IFT, on the image's gradient. The image is taken a slab at a time, which bounds the memory and
the wait for a checkpoint. Beyond a few passes over each slab, the cost is linear in the band.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import checkpoint
from timedlearn.segmentation import _forest, _grid
from timedlearn.segmentation._forest import to_levels
from timedlearn.segmentation._scene import Scene

_SLAB_PIXELS = 2**20
_OVERLAP = 2  # working pixels that a slab sees of each neighbour
_VALUES_A_STEP = 2**16


def refine(
    scene: Scene, coarse: NDArray[Any], marked: NDArray[np.bool_], out: NDArray[Any]
) -> NDArray[Any]:
    """Improve `out`, the `coarse` labels enlarged. If cancelled, some slabs stay as they were."""
    checkpoint()
    values, block = scene.values, scene.block
    border = _grid.borders(coarse)
    # A part so thin that it lies wholly in the band would have nobody to compete for it.
    thin = border & ~_grid.borders(border)
    axis = int(np.argmax(values.shape[:2]))
    side, before = block[axis], (slice(None),) * axis
    for first, start, stop, last in _slabs(coarse.shape[axis], side * out.size // out.shape[axis]):
        checkpoint()
        cells, pixels = (*before, slice(first, last)), (*before, slice(side * first, side * last))
        labels = out[pixels]
        band = _grid.repeat(border[cells], block, labels.shape)
        inside, band = np.flatnonzero(band), band > marked[pixels]
        centres = band[tuple(slice(length // 2, None, length) for length in block)]
        centres &= ~thin[cells][tuple(map(slice, centres.shape))]
        gap = np.flatnonzero(band)
        if len(gap):
            weights = np.zeros(band.shape, np.uint16)
            edges = _gradient_at(values[pixels], scene.gains, inside)
            weights.ravel()[inside] = to_levels(edges)
            winners = _forest.fill(weights, gap)
            position = gap // math.prod(band.shape[axis + 1 :]) % band.shape[axis] // side + first
            own = (start <= position) & (position < stop)
            labels.flat[gap[own]] = labels.flat[winners[own]]
    return out


def _slabs(n_layers: int, pixels_a_layer: int) -> Iterator[tuple[int, int, int, int]]:
    """Cut layers into slabs; yield where each one's overlap and own part start, then stop."""
    step = max(4 * _OVERLAP, _SLAB_PIXELS // pixels_a_layer)
    for start in range(0, n_layers, step):
        yield max(0, start - _OVERLAP), start, start + step, start + step + _OVERLAP


def _gradient_at(slab: NDArray[Any], gains: Any, pixels: NDArray[np.intp]) -> _grid.Planes:
    grid, values = slab.shape[:3], slab.reshape(-1, slab.shape[3])
    squares = np.zeros(len(pixels), np.float32)
    step = max(1, _VALUES_A_STEP // values.shape[1])
    for start in range(0, len(pixels), step):
        checkpoint()
        part = pixels[start : start + step]
        for axis in np.flatnonzero(np.array(grid) > 1):
            stride = math.prod(grid[axis + 1 :])
            position = part // stride % grid[axis]
            ahead = values.take(part + stride * (position < grid[axis] - 1), axis=0)
            behind = values.take(part - stride * (position > 0), axis=0)
            gaps = gains * ahead - gains * behind
            squares[start : start + step] += np.einsum("ij,ij->i", gaps, gaps)
    return np.sqrt(squares, out=squares)
