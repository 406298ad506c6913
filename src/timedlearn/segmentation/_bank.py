"""The filter bank: each pixel's features, as bytes, a tile at a time.

At each fine scale a channel gives its smoothed value; that less the local mean, also over the local
contrast; the gradient's norm; the Laplacian; and the eigenvalues of the Hessian and of the
structure tensor (the filters of Berg et al., Nature Methods, 2019). Wide filters are computed on
cells of a few pixels, and interpolated. Colour is described by its brightness in this way, and by
the smoothed values of two differences of its channels.

Invariant: a pixel's features do not depend on the tile that it is computed in. Time is linear in
the pixels, and memory is a tile's. The scales were chosen on the even micrographs of the benchmark:
with few strokes, coarser derivatives make the trees learn places and not things.
"""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from timedlearn._checks import Shape
from timedlearn._runtime import run
from timedlearn.segmentation import _channels, _grid
from timedlearn.segmentation._grid import PIXEL, Planes, Steps
from timedlearn.segmentation._native import _bank

Box = tuple[slice, ...]
Bytes = NDArray[np.uint8]

# Lengths are in units of the shortest side of a pixel.
SCALES = ((0.7, 2), (1.4, 2), (2.8, 4))  #: sigma, and the side of the structure tensor's cells
COARSE_SIGMA, LOCAL_SIGMA, CELL = 5.6, 10, 4
GAIN = 128  #: of the logarithmic code, which is linear below 1 / GAIN of the image's range
LEAST_VARIANCE = 1e-5
_FINE_MARGIN, _WIDE_MARGIN = 28, 32  # how far the fine and the wide filters see
_TILE = 2**20  # pixels; twice that in a volume, where margins weigh more
_OPPONENTS = np.array([[1 / 3, 1 / 3, 1 / 3], [1, -1, 0], [-0.5, -0.5, 1]], np.float32)
_LAGS, _PROBE = (1, 2, 3, 4, 6, 8, 12, 16), (4, 64, 128)  # the second is half a box's sides


class Bank(NamedTuple):
    """How the pixels of one kind of image are described."""

    scaling: _channels.Scaling
    steps: Steps  #: the sides (z, y, x) of a pixel
    rank: int  #: 2, or 3 for a volume
    is_plain: bool  #: the planes are the user's features, and are not filtered

    def planes(self, values: NDArray[Any], block: Shape, threads: int) -> Planes:
        planes = self.scaling.planes(values, block, threads)
        if self.scaling.is_colour:
            planes[:3] = np.einsum("ij,j...->i...", _OPPONENTS, planes[:3])
            planes[1:3] += 0.5
        return planes

    def layout(self) -> NDArray[np.intp]:
        """Return where each plane's features start, and their end. Its value comes first."""
        counts = np.ones(len(self.scaling.gains), np.intp)
        if not self.is_plain:
            counts[:] = len(SCALES) * (5 + 2 * self.rank) + 2
            counts[1 : 1 + 2 * self.scaling.is_colour] = len(SCALES)
        return np.insert(counts.cumsum(), 0, 0)

    def coarser(self, block: Shape) -> "Bank":
        sides = np.multiply(self.steps, block)
        return self._replace(steps=tuple((sides / sides[-self.rank :].min()).tolist()))

    def tiles(self, grid: Shape) -> list[Box]:
        counts = [1, 1, 1]
        while math.prod(sides := np.divide(grid, counts)) > _TILE * (self.rank - 1):
            counts[np.argmax(np.where(sides > 2 * CELL, sides * self.steps, 0))] += 1
        cuts = [
            [slice(start, min(start + side, length)) for start in range(0, length, side)]
            for length, side in zip(grid, CELL * np.ceil(sides / CELL).astype(int), strict=True)
        ]
        return list(itertools.product(*cuts))

    def widen(self, box: Box, margin: float, grid: Shape) -> Box:
        """Add a margin of whole cells, so that cells lie alike in all tiles."""
        margins = (CELL * math.ceil(margin / step / CELL) for step in self.steps)
        return tuple(
            slice(max(0, part.start - extra), min(part.stop + extra, length))
            for part, extra, length in zip(box, margins, grid, strict=True)
        )

    def context(self, box: Box, grid: Shape) -> Box:
        """Return the box whose planes `describe` needs for `box`."""
        return box if self.is_plain else self.widen(box, _WIDE_MARGIN, grid)

    def describe(self, planes: Planes, box: Box, threads: int) -> Bytes:
        """Return the features of a `box` of `planes`, as (feature, z, y, x)."""
        starts = self.layout()
        out = np.empty((starts[-1], *(part.stop - part.start for part in box)), np.uint8)
        for plane, features in zip(planes[:, None], np.split(out, starts[1:-1]), strict=True):
            if self.is_plain:
                _encode(plane, PIXEL, 0, box, features, threads)
            elif len(features) == len(SCALES):
                for (sigma, _), feature in zip(SCALES, features[:, None], strict=True):
                    smooth = _grid.blur(plane, sigma, threads, self.steps)
                    _encode(smooth, PIXEL, 0, box, feature, threads)
            else:
                self._filter(plane, box, features, threads)
        return out

    def _filter(self, plane: Planes, box: Box, out: Bytes, threads: int) -> None:
        near, rank = self.widen(box, _FINE_MARGIN, plane.shape[1:]), self.rank
        cell, cell_steps = self._cells(CELL)
        moments = np.concatenate([_grid.shrink(each, cell, threads) for each in (plane, plane**2)])
        coarse = _grid.blur(moments[:1], COARSE_SIGMA, threads, cell_steps)
        local = _grid.blur(moments, LOCAL_SIGMA, threads, cell_steps)
        _encode(coarse, cell, 0, box, out[-2:-1], threads)
        _encode(coarse - local[:1], cell, GAIN, box, out[-1:], threads)
        # An eighth, since the code is made for differences that are a small part of the range.
        local[1] = 0.125 / np.sqrt(np.abs(local[1] - local[0] ** 2) + LEAST_VARIANCE)

        cells = (slice(p.start // n, -(-p.stop // n)) for p, n in zip(near, cell, strict=True))
        local, plane = map(np.ascontiguousarray, (local[:, *cells], plane[:, *near]))
        box, groups = within(box, near), out[:-2].reshape(len(SCALES), -1, *out.shape[1:])
        for (sigma, side), group in zip(SCALES, groups, strict=True):
            (smooth,) = _grid.blur(plane, sigma, threads, self.steps)
            gains = [sigma / step for step in self.steps]
            arguments = smooth, local, cell, rank, gains, GAIN, _corner(box), group[:-rank]
            _grid.by_rows(_bank.differentiate, out[0], group.size, threads, *arguments)

            block, steps = self._cells(side)
            tensor = np.empty((3 * rank - 3, *_grid.coarse_shape(smooth.shape, block)), np.float32)
            factors = smooth, block, rank, gains, tensor
            _grid.by_rows(_bank.multiply_slopes, tensor[0], rank * smooth.size, threads, *factors)
            tensor = _grid.blur(tensor, 2 * sigma, threads, steps)
            entries = tensor.reshape(len(tensor), -1)
            run(_bank.root_eigenvalues, entries.shape[1], _grid.GRAIN // 4, threads, entries, rank)
            _encode(tensor[:rank], block, GAIN, box, group[-rank:], threads)

    def _cells(self, side: int) -> tuple[Shape, Steps]:
        """Return the block of about that `side`, in powers of two, and its steps."""
        block = tuple(2 ** max(0, round(math.log2(side / step))) for step in self.steps)
        return block, tuple(a * b for a, b in zip(block, self.steps, strict=True))


def within(box: Box, outer: Box) -> Box:
    """Count a box's positions from the corner of one around it."""
    return tuple(
        slice(part.start - around.start, part.stop - around.start)
        for part, around in zip(box, outer, strict=True)
    )


def find_steps(values: NDArray[Any], spacing: Steps | None, scaling: _channels.Scaling) -> Steps:
    """Return the sides of a pixel, the shortest being 1.

    With no `spacing`, slices are as far apart as the pixels of a row that differ as much.
    """
    if spacing is not None:
        return (1.0, *(side / min(spacing) for side in spacing))[-3:]
    if len(values) == 1 or values.shape[2] <= _LAGS[-1]:
        return PIXEL
    middle = (
        slice(max(0, n // 2 - half), n // 2 + half)
        for n, half in zip(values.shape, _PROBE, strict=False)
    )
    planes = scaling.planes(values[*middle], (1, 4, 1), 1)  # rows are averaged, to lessen noise
    between = 0.9 * np.mean(np.diff(planes, axis=1) ** 2)
    along = {lag: np.mean((planes[..., lag:] - planes[..., :-lag]) ** 2) for lag in _LAGS}
    return next((lag for lag in _LAGS if along[lag] >= between), _LAGS[-1]), 1, 1


def _corner(box: Box) -> list[int]:
    return [part.start for part in box]


def _encode(planes: Planes, block: Shape, gain: float, box: Box, out: Bytes, threads: int) -> None:
    _grid.by_rows(_bank.encode, out[0], out.size, threads, planes, block, gain, _corner(box), out)
