"""Bring an image's values to a common scale, as planes whose usual range is 0 to 1.

The scale is fitted on a sample of one image and repeated on others of its kind, so that equal
values give equal planes. It goes by quantiles, which a hot pixel does not move. The cost is linear
in the pixels that are converted.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.extmath import randomized_svd

from timedlearn._checks import Pixels, Shape
from timedlearn._runtime import checkpoint
from timedlearn.segmentation import _grid
from timedlearn.segmentation._grid import Planes

MOST_CHANNELS = 8  # more are reduced to this many principal components
_SAMPLE = 4096  # pixels
_GOLDEN = np.arange(_SAMPLE) * (math.sqrt(5) - 1) / 2 % 1
_TAIL = 0.005  # of the pixels lie beyond each end of the usual range
_NOISY = 16  # differences between neighbours, that make a range of little but noise
_HOT = 2  # ranges above the low end, from which a lone pixel is a fault of the sensor


class Scaling(NamedTuple):
    is_colour: bool  #: whether the first three channels are RGB, which share one scale
    projection: NDArray[np.float64] | None  #: (channel + 1, component); the last row is a shift
    offsets: NDArray[np.float64]
    gains: NDArray[np.float64]

    def planes(self, values: NDArray[Any], block: Shape, threads: int) -> Planes:
        """Convert the block means of `values`, which have the axes (z, y, x, channel)."""
        if self.projection is not None:
            values = _project(values, self.projection)
        planes = _grid.average(np.ascontiguousarray(values), block, threads, *self[2:])
        if planes.max() > _HOT:
            _mend_hot_pixels(planes)
        return planes


def fit_scaling(pixels: Pixels, is_colour: bool, most_channels: float = MOST_CHANNELS) -> Scaling:
    rows, projection = sample(pixels.values)[0, 0].astype(np.float64), None
    low, high = pixels.low, pixels.high
    if rows.shape[1] > most_channels:
        projection = _fit_components(rows)
        rows, low, high = _project(rows, projection).astype(np.float64), 0, 1
    tail = int(_TAIL * len(rows))
    lows, highs = np.sort(rows.T)[:, [tail, -1 - tail]].T.copy()
    if projection is None and pixels.values.shape[2] > 1:
        # Where the usual range is little but noise, it must reach up to the rare bright things.
        beside = sample(pixels.values, 1)[0, 0]
        halves, noise = highs / 2 - lows / 2, np.median(np.abs(beside / 2 - rows / 2), axis=0)
        for k in np.flatnonzero((halves / _NOISY <= noise) & (high / 4 - highs / 4 > halves)):
            plane = pixels.values[..., k]  # one pixel alone is no thing
            highs[k] = max(highs[k], np.minimum(plane[..., 1:], plane[..., :-1]).max())
    if is_colour:
        lows[:3], highs[:3] = lows[:3].min(), highs[:3].max()
    # A flat channel has no range of its own. Nor do 8 bits of colour need one.
    whole = (lows == highs) | (is_colour and pixels.values.dtype == np.uint8)
    lows[whole], highs[whole] = low, high
    halves = highs / 2 - lows / 2  # which cannot overflow
    return Scaling(is_colour, projection, lows, 0.5 / np.where(halves > 1e-300, halves, 0.5))


def sample(values: NDArray[Any], shift: int = 0) -> NDArray[Any]:
    """Return some of an image's pixels as an image of one row; the same ones for one shape."""
    rows = values.reshape(-1, values.shape[3])
    # Steps of the golden ratio fall in with no width or pattern.
    places = (_GOLDEN * len(rows)).astype(np.intp) if len(rows) > _SAMPLE else np.arange(len(rows))
    return rows.take(places + shift, 0, mode="clip")[None, None]


def _mend_hot_pixels(planes: Planes) -> None:
    """Lower each pixel that outshines its four neighbours by far to the brightest of them."""
    *rest, y, x = np.nonzero(planes > _HOT)
    values, (height, width) = planes[*rest, y, x], planes.shape[2:]
    around = np.full(len(y), -np.inf, np.float32)
    for row, column in ((y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)):
        is_inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        np.maximum(around, planes[*rest, row % height, column % width], out=around, where=is_inside)
    is_hot = (values > 2 * np.maximum(around, 1)) & (height > 1)
    planes[*rest, y, x] = np.where(is_hot, around, values)


def _fit_components(rows: NDArray[np.float64]) -> NDArray[np.float64]:
    """Find the leading directions of many channels, each scaled to a range of 1."""
    lows, halves = rows.min(axis=0), np.ptp(rows / 2, axis=0)
    gains = 0.5 / np.where(halves > 1e-300, halves, 0.5)
    scaled = rows * gains - lows * gains
    centred = scaled - scaled.mean(axis=0)
    directions = randomized_svd(centred, MOST_CHANNELS, random_state=0)[2].T
    directions /= math.sqrt(rows.shape[1])
    return np.vstack([gains[:, None] * directions, -(lows * gains) @ directions])


def _project(values: NDArray[Any], projection: NDArray[np.float64]) -> NDArray[np.float32]:
    rows = values.reshape(-1, values.shape[-1])
    out = np.empty((len(rows), projection.shape[1]), np.float32)
    step = max(1, _grid.GRAIN // rows.shape[1])
    for start in range(0, len(rows), step):
        checkpoint()
        out[start : start + step] = rows[start : start + step] @ projection[:-1] + projection[-1]
    return out.reshape(*values.shape[:-1], -1)
