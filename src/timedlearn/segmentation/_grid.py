"""Moving between fine and coarse grids, and filtering on them.

Every grid has the axes (z, y, x); a flat image is one slice deep. A coarse cell stands for a block
of fine pixels, cut short at the far borders. Stacks of planes are float32, channel first.
"""

import itertools
import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._checks import Shape
from timedlearn._runtime import run
from timedlearn.segmentation._native import _planes

Planes = NDArray[np.float32]
Steps = tuple[float, ...]
PIXEL = (1, 1, 1)  #: the block of the image's own grid

#: Values that are worth waking a thread for.
GRAIN = 2**18
#: An image of this many pixels is worked at full resolution, whatever the time limit.
ALWAYS_WHOLE = 2**18
_SHORTEST_AXIS = 16  # cells; a thin stack keeps its slices while the other axes shrink


def coarse_shape(shape: Shape, block: Shape) -> Shape:
    return tuple(-(-length // side) for length, side in zip(shape, block, strict=True))


def block_within(shape: Shape, cells: float, least: int = 1) -> Shape:
    """Return the smallest block, of side `least` or more, that leaves at most `cells` cells."""
    longest = [max(1, length // _SHORTEST_AXIS) for length in shape]
    for side in itertools.count(least):
        block = tuple(min(side, most) for most in longest)
        if math.prod(coarse_shape(shape, block)) <= cells or side >= max(longest):
            break
    return block


def nest(inner: Shape, outer: Shape) -> Shape:
    """Return the size in pixels of a block of blocks."""
    return tuple(a * b for a, b in zip(inner, outer, strict=True))


def cells_of(pixels: NDArray[np.intp], shape: Shape, block: Shape) -> NDArray[np.intp]:
    """Turn flat positions of pixels into those of their cells."""
    _, height, width = coarse_shape(shape, block)
    rows = pixels // shape[2]
    slices = rows // shape[1]
    x, y = pixels - rows * shape[2], rows - slices * shape[1]
    return (slices // block[0] * height + y // block[1]) * width + x // block[2]


def average(
    image: NDArray[Any], block: Shape, threads: int, offsets: NDArray[Any], gains: NDArray[Any]
) -> Planes:
    """Return the block means of ``(image - offsets) * gains``, for an image with channels last."""
    out = np.empty((image.shape[3], *coarse_shape(image.shape[:3], block)), np.float32)
    by_rows(_planes.average, out[0], image.size, threads, image, block, offsets, gains, out)
    return out


def shrink(planes: Planes, block: Shape, threads: int) -> Planes:
    """Return each plane's block means."""
    out = np.empty((len(planes), *coarse_shape(planes.shape[1:], block)), np.float32)
    by_rows(_planes.shrink, out, planes.size, threads, planes, block, out)
    return out


def block_max(values: NDArray[Any], block: Shape) -> NDArray[Any]:
    """Return each block's largest value, in a new array."""
    if math.prod(block) == 1:
        return values.copy()
    for axis, side in enumerate(block):
        if side > 1:
            fine = values.swapaxes(0, axis)
            coarse = fine[::side].copy(order="K")
            for start in range(1, side):
                part = fine[start::side]
                np.maximum(coarse[: len(part)], part, out=coarse[: len(part)])
            values = coarse.swapaxes(0, axis)
    return np.ascontiguousarray(values)


def repeat(values: NDArray[Any], block: Shape, shape: Shape) -> NDArray[Any]:
    """Give every pixel its cell's value."""
    for axis in (2, 1, 0):
        if block[axis] > 1:
            values = values.take(np.arange(shape[axis]) // block[axis], axis)
    return values


def enlarge(planes: Planes, block: Shape, shape: Shape, threads: int) -> Planes:
    """Give every pixel a value that is linear between the centres of the cells around it."""
    out = np.empty((len(planes), *shape), np.float32)
    by_rows(_planes.enlarge, out, out.size, threads, planes, block, out)
    return out


def blur(planes: Planes, sigma: float, threads: int, steps: Steps = (1, 1, 1)) -> Planes:
    """Smooth each plane with a Gaussian. `steps` are the pixels' sides, in the unit of `sigma`."""
    deep, tall, wide = (_taps(sigma / step) for step in steps)
    passes = [(deep, True, _taps(0))] * (planes.shape[1] > 1 and len(deep) > 1)
    for taps in [*passes, (tall, False, wide)]:
        out = np.empty(planes.shape, np.float32)
        by_rows(_planes.blur, out, out.size, threads, planes, *taps, out)
        planes = out
    return planes


def gradient(planes: Planes, threads: int) -> Planes:
    """Return the norm of the central differences, over all axes and planes."""
    out = np.empty(planes.shape[1:], np.float32)
    by_rows(_planes.gradient, out, planes.size, threads, planes, out)
    return out


def borders(values: NDArray[Any]) -> NDArray[np.bool_]:
    """Find the pixels that differ from a neighbour."""
    differs = np.zeros(values.shape, bool)
    for axis in range(3):
        lined_up, flags = values.swapaxes(0, axis), differs.swapaxes(0, axis)
        change = lined_up[1:] != lined_up[:-1]
        flags[1:] |= change
        flags[:-1] |= change
    return differs


def by_rows(kernel: Any, rows: NDArray[Any], work: int, threads: int, *arguments: Any) -> None:
    """Run a kernel whose items are the rows of `rows`, and which handles `work` values in all."""
    count = rows.size // rows.shape[-1]
    run(kernel, count, max(1, count * GRAIN // work), threads, *arguments)


@lru_cache(64)
def _taps(sigma: float) -> NDArray[np.float32]:
    """Return a Gaussian's weights from its centre outwards. One that is too narrow is a point."""
    if sigma < 0.3:
        return np.ones(1, np.float32)
    taps = np.exp(-0.5 * (np.arange(math.ceil(2.5 * sigma) + 1) / sigma) ** 2)
    return (taps / (2 * taps.sum() - 1)).astype(np.float32)
