"""Moving between fine and coarse grids, and filtering on them.

Every grid has the axes (z, y, x); a flat image is one slice deep. A coarse cell stands for a block
of fine pixels, cut short at the far borders. Stacks of planes are float32, channel first.
"""

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._checks import Shape
from timedlearn._runtime import run
from timedlearn.segmentation._native import _planes

Planes = NDArray[np.float32]

#: Values that are worth waking a thread for.
GRAIN = 2**17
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
    image: NDArray[Any], block: Shape, threads: int, offset: float = 0.0, gain: float = 1.0
) -> Planes:
    """Return the block means of ``(image - offset) * gain``, for an image with channels last."""
    out = np.empty((image.shape[3], *coarse_shape(image.shape[:3], block)), np.float32)
    rows = out.shape[1] * out.shape[2]
    run(_planes.average, rows, _grain(rows, image), threads, image, block, offset, gain, out)
    return out


def shrink(planes: Planes, block: Shape, threads: int) -> Planes:
    """Return each plane's block means."""
    return np.concatenate([average(plane[..., None], block, threads) for plane in planes])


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


def interpolate(plane: Planes, block: Shape, shape: Shape) -> Planes:
    """Give every pixel a value that is linear between the centres of the cells around it."""
    for axis in (2, 1, 0):
        if block[axis] > 1:
            last = plane.shape[axis] - 1
            position = np.clip((np.arange(shape[axis]) + 0.5) / block[axis] - 0.5, 0, last)
            below = position.astype(np.intp)
            share = (position - below).astype(np.float32).reshape(-1, *[1] * (2 - axis))
            low, plane = plane.take(below, axis), plane.take(np.minimum(below + 1, last), axis)
            plane -= low
            plane *= share
            plane += low
    return plane


def blur(planes: Planes, sigma: float, threads: int) -> Planes:
    """Smooth each plane with a Gaussian."""
    reach = math.ceil(2.5 * sigma)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1, dtype=np.float32) / sigma) ** 2)
    taps /= taps.sum()
    rows = math.prod(planes.shape[:3])
    for axis in (1, 2, 3):
        if planes.shape[axis] > 1:
            out = np.empty_like(planes)
            run(_planes.blur, rows, _grain(rows, planes), threads, planes, taps, axis, out)
            planes = out
    return planes


def gradient(planes: Planes, threads: int) -> Planes:
    """Return the norm of the central differences, over all axes and planes."""
    out = np.empty(planes.shape[1:], np.float32)
    rows = math.prod(planes.shape[1:3])
    run(_planes.gradient, rows, _grain(rows, planes), threads, planes, out)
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


def _grain(rows: int, values: NDArray[Any]) -> int:
    return max(1, rows * GRAIN // values.size)
