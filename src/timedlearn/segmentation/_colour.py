"""Turn an image's values into planes in which distances between pixels are meaningful.

RGB becomes Lab, other channels get a range of 1 each, and many channels become a few principal
components. The conversion is fitted on one image and can be repeated on others of its kind, so
that equal values give equal planes. The cost is linear in the image.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.extmath import randomized_svd

from timedlearn._checks import Pixels
from timedlearn._runtime import checkpoint, run
from timedlearn.segmentation import _grid
from timedlearn.segmentation._grid import Planes, Shape
from timedlearn.segmentation._native import _planes

_MOST_CHANNELS = 8  # more are reduced to this many principal components
_COMPONENT_SAMPLE = 2048  # pixels from which those are found
_CHROMA_GAIN = 2.0  # shading changes lightness within an object, and hue far less

_RGB_TO_XYZ = np.array(  # sRGB's primaries, with the white point D65
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
_MIX = (_RGB_TO_XYZ / _RGB_TO_XYZ.sum(axis=1, keepdims=True)).astype(np.float32)


def _tabulate_curves(steps: int = 2048) -> NDArray[np.float32]:
    t = np.arange(steps + 2) / steps
    decode = np.where(t > 0.04045, ((t + 0.055) / 1.055) ** 2.4, t / 12.92)
    compress = np.where(t > (6 / 29) ** 3, np.cbrt(t), t * (29 / 6) ** 2 / 3 + 4 / 29)
    return np.array([decode, compress], np.float32)


_CURVES = _tabulate_curves()


class Conversion(NamedTuple):
    """How one image's values became planes."""

    offset: float
    gain: float
    components: tuple[NDArray[np.float64], NDArray[np.float64]] | None  #: centre and projection
    ranges: NDArray[np.float32] | None  #: (plane, 2): each plane's lowest and highest value


def to_planes(
    image: Pixels, grid: Shape, block: Shape, threads: int, like: Conversion | None = None
) -> tuple[Planes, Conversion]:
    """Convert the block means of `image`, either `like` an earlier one or to suit its own range."""
    values = image.values.reshape(*grid, -1)
    if like is None:
        gain = unit_gain(image)
        many = values.shape[3] > _MOST_CHANNELS
        like = Conversion(image.low, gain, _fit_components(values, gain) if many else None, None)
    if like.components is not None:
        return _grid.average(_project(values, like.gain, *like.components), block, threads), like

    planes = _grid.average(values, block, threads, like.offset, like.gain)
    coloured = 3 if len(planes) in (3, 4) else 0
    if len(planes) != 3:  # with RGB alone, the offset and the gain have done this
        ranges = _ranges(planes, coloured) if like.ranges is None else like.ranges
        for plane, (low, high) in zip(planes, ranges, strict=True):
            plane -= low
            plane /= high - low or 1
        like = like._replace(ranges=ranges)
    if coloured:
        to_lab(planes[:3], threads)
        planes[1:3] *= _CHROMA_GAIN
    return planes, like


def unit_gain(pixels: Pixels) -> float:
    """Return the factor that gives the values a range of 1."""
    half_range = pixels.high / 2 - pixels.low / 2
    return 0.5 / half_range if half_range > 1e-300 else 1.0


def to_lab(rgb: Planes, threads: int) -> None:
    """Turn three planes of sRGB in [0, 1] into CIE L*a*b* / 100, in place."""
    flat = rgb.reshape(3, -1)
    run(_planes.to_lab, flat.shape[1], _grid.GRAIN // 8, threads, flat, _CURVES, _MIX)


def _ranges(planes: Planes, coloured: int) -> NDArray[np.float32]:
    """Find each plane's range. The first `coloured` planes share one, which keeps their hues."""
    ranges = np.array([(plane.min(), plane.max()) for plane in planes])
    if coloured:
        ranges[:coloured] = ranges[:coloured].min(), ranges[:coloured].max()
    return ranges


def _fit_components(
    values: NDArray[Any], gain: float
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Find the leading directions of many channels, each scaled to a range of 1."""
    rows = values.reshape(-1, values.shape[3])
    chosen = np.random.default_rng(0).integers(len(rows), size=_COMPONENT_SAMPLE)
    sample = np.float64(gain) * rows[chosen].astype(np.float64)
    centre, ranges = sample.mean(axis=0), np.ptp(sample, axis=0)
    ranges[ranges < 1e-12] = 1
    directions = randomized_svd((sample - centre) / ranges, _MOST_CHANNELS, random_state=0)[2]
    return centre, (directions / ranges).T / math.sqrt(rows.shape[1])


def _project(
    values: NDArray[Any], gain: float, centre: NDArray[np.float64], projection: NDArray[np.float64]
) -> NDArray[np.float32]:
    rows = values.reshape(-1, values.shape[3])
    out = np.empty((len(rows), _MOST_CHANNELS), np.float32)
    step = max(1, _grid.GRAIN // rows.shape[1])
    for start in range(0, len(rows), step):
        checkpoint()
        scaled = gain * rows[start : start + step].astype(np.float64)
        out[start : start + step] = (scaled - centre) @ projection
    return out.reshape(*values.shape[:3], -1)
