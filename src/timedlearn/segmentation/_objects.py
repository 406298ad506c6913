"""Split a mask into its touching things, and measure each.

Each connected piece is cut by the IFT from the peaks of its distance map, which is a watershed
(Lotufo and Falcão, 2000). Two basins are joined unless the neck between them is clearly narrower
than both, so the rule holds at any magnification. The cost is linear in the pieces' boxes.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from timedlearn._runtime import checkpoint
from timedlearn.segmentation import _forest, _grid

if TYPE_CHECKING:
    import pandas as pd

# Tuned on the even nuclei and histology images of the benchmark.
_NECK = 0.95  # the widest that parts two things, beside the narrower of them
_LEAST_DIP = 0.2  # pixels, for the same; an outline's staircase makes shallower ones
_PINHOLE = 0.02  # of a piece's area; a smaller hole in it makes no neck
_SIGMA = 1.0  # pixels, of the distance map's smoothing


def find_objects(
    mask: NDArray[np.bool_], image: NDArray[Any], spacing: ArrayLike | None = None
) -> tuple[NDArray[np.int32], "pd.DataFrame"]:
    """Number the things in a mask, parting those that touch, and measure them.

    Parameters
    ----------
    mask : ndarray of bool, of shape ([depth,] height, width)
    image : ndarray
        Of that shape, with an optional last axis of channels.
    spacing : float or sequence, optional
        A pixel's size along each axis; by default 1.

    Returns
    -------
    numbers : ndarray of int32
        Each pixel's object, from 1; 0 outside the mask.
    table : DataFrame
        As `Segmenter.objects` gives it.
    """
    import pandas as pd

    sides = np.broadcast_to(np.asarray(1 if spacing is None else spacing, float), mask.ndim)
    values = image.reshape(*mask.shape, -1)
    pieces, numbers, count = ndimage.label(mask)[0], np.zeros(mask.shape, np.int32), 0
    for piece, box in enumerate(ndimage.find_objects(pieces), 1):
        checkpoint()
        wider = tuple(slice(max(0, part.start - 1), part.stop + 1) for part in box)
        inside = pieces[wider] == piece
        parts = _split(inside, sides / sides.min())
        numbers[wider][inside] = count + 1 + parts
        count += 1 + int(parts.max())

    places = np.nonzero(numbers)
    owners = numbers[places] - 1
    sizes = np.bincount(owners, minlength=count)
    boxes, axes = ndimage.find_objects(numbers), list(enumerate("zyx"[-mask.ndim :]))
    table = {"area": sizes * sides.prod()}
    table |= {f"centre_{x}": np.bincount(owners, places[k]) / sizes * sides[k] for k, x in axes}
    table |= {f"min_{x}": np.multiply([box[k].start for box in boxes], sides[k]) for k, x in axes}
    table |= {f"max_{x}": np.multiply([box[k].stop for box in boxes], sides[k]) for k, x in axes}
    for k, channel in enumerate(np.moveaxis(values, -1, 0)):
        table[f"mean_{k}"] = np.bincount(owners, channel[places]) / sizes
    return numbers, pd.DataFrame(table, pd.RangeIndex(1, count + 1, name="object"))


def _split(inside: NDArray[np.bool_], steps: NDArray[np.float64]) -> NDArray[np.intp]:
    """Return the part, from 0, of each pixel of one connected piece."""
    whole = np.zeros(np.count_nonzero(inside), np.intp)
    gaps = ndimage.label(~inside)[0]
    solid = inside | (np.bincount(gaps.ravel()) < _PINHOLE * len(whole))[gaps]
    if len(whole) < 8 or solid.all():
        return whole
    depths = ndimage.distance_transform_edt(solid, steps).astype(np.float32)
    inside = inside.reshape((1, *inside.shape)[-3:])
    depths = _grid.blur(
        depths.reshape(1, *inside.shape), _SIGMA * steps[-2:].max(), 1, (1, *steps.tolist())[-3:]
    )[0]
    solid = solid.reshape(inside.shape)
    depths *= solid
    peaks = solid & (depths == ndimage.maximum_filter(depths, 3, mode="nearest"))
    if np.count_nonzero(peaks) < 2:
        return whole
    weights = np.where(solid, 4000 - 4000 / depths.max() * depths, 4095).astype(np.uint16)
    tops, basins = np.unique(_forest.grow(weights, peaks).roots, return_inverse=True)
    basins, heights = basins.reshape(inside.shape), depths.ravel()[tops].tolist()

    passes: list[tuple[Any, ...]] = []
    for axis in range(3):
        ids, levels = basins.swapaxes(0, axis), depths.swapaxes(0, axis)
        lower = np.minimum(levels[1:], levels[:-1])
        is_border = (ids[1:] != ids[:-1]) & (lower > 0)
        passes += zip(
            *(each[is_border].tolist() for each in (lower, ids[1:], ids[:-1])), strict=True
        )
    parents = list(range(len(tops)))

    def root_of(basin: int) -> int:
        while parents[basin] != basin:
            parents[basin] = parents[parents[basin]]
            basin = parents[basin]
        return basin

    for neck, *ends in sorted(passes, reverse=True):
        low, high = sorted(map(root_of, ends), key=heights.__getitem__)
        if neck > min(_NECK * heights[low], heights[low] - _LEAST_DIP * steps[-2:].max()):
            parents[low] = high
    roots = np.array([root_of(basin) for basin in range(len(tops))])
    return np.unique(roots[basins[inside]], return_inverse=True)[1]
