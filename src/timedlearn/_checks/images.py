"""Checks on images and markers. Shapes and sizes are tested before any pixel is read."""

import math
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Shape = tuple[int, ...]

MAX_PIXELS = 2**27
MAX_VALUES = 2**29

_SURELY_CHANNELS = 4  # a last axis this short is grey, grey and alpha, RGB or RGBA
_SURELY_SLICES = 257  # and one this long belongs to a volume
_MOST_ASPECT = 1e12  # between a pixel's sides
_OTHER_SCALE = 8  # times the range; 12 bits are 16 times 8 bits


class Pixels(NamedTuple):
    """Finite values, C-ordered, in a dtype that the kernels read."""

    values: NDArray[Any]
    low: float
    high: float


def check_image_size(name: str, shape: Shape, channels: int = 1) -> None:
    """Refuse a grid of `shape` that is empty or past the stated limits."""
    pixels, size = math.prod(shape), " x ".join(map(str, shape))
    if not pixels * channels:
        raise ValueError(f"{name} is empty: it has {size} pixels and {channels} channels.")
    if pixels > MAX_PIXELS:
        raise ValueError(
            f"{name} is too large: {size} is {pixels:,} pixels, and the limit is {MAX_PIXELS:,}. "
            "Crop it or scale it down."
        )
    if pixels * channels > MAX_VALUES:
        raise ValueError(
            f"{name} is too large: {size} pixels of {channels} channels are {pixels * channels:,} "
            f"values, and the limit is {MAX_VALUES:,}. Crop it or use fewer channels."
        )


def arrange(image: Any, channel_axis: int | str | None) -> tuple[NDArray[Any], list[Shape]]:
    """Put any channels last. Return that view, and the shapes that its markers could have.

    There are two such shapes if the array may be either a volume or a stack of channels.
    """
    array = _numeric("image", image)
    if not 2 <= array.ndim <= 4:
        raise ValueError(
            "image must have 2 or 3 axes, and may have one more for channels; "
            f"got the shape {array.shape}."
        )
    if isinstance(channel_axis, str) and channel_axis == "auto":
        if array.ndim == 2:
            shapes = [array.shape]
        elif array.ndim == 4 or array.shape[2] <= _SURELY_CHANNELS:
            shapes = [array.shape[:-1]]
        elif array.shape[2] >= _SURELY_SLICES:
            shapes = [array.shape]
        elif array.size > MAX_PIXELS:
            shapes = [array.shape[:2]]
        else:
            shapes = [array.shape, array.shape[:2]]
    elif channel_axis is None:
        shapes = [array.shape]
    elif isinstance(channel_axis, Integral) and -array.ndim <= int(channel_axis) < array.ndim:
        array = np.moveaxis(array, int(channel_axis), -1)
        shapes = [array.shape[:-1]]
    else:
        raise ValueError(
            f"channel_axis must be 'auto', None or one of the image's {array.ndim} axes; "
            f"got {channel_axis!r}."
        )
    if len(shapes[0]) not in (2, 3):
        raise ValueError(
            f"With channel_axis={channel_axis!r} the image's pixels have the shape {shapes[0]}, "
            "but they must have 2 or 3 axes."
        )
    check_image_size("image", shapes[0], math.prod(array.shape[len(shapes[0]) :]))
    return array, shapes


def check_pixels(name: str, array: NDArray[Any], copy: bool = False) -> Pixels:
    """Require finite values. Without `copy`, the result may share memory with `array`."""
    if array.dtype in (np.uint8, np.uint16, np.float32, np.float64):
        dtype = array.dtype
    else:
        dtype = np.dtype(np.float32 if array.dtype.itemsize <= 2 else np.float64)
    values = np.require(array, dtype, ["C", "A", "E"])
    if copy and np.may_share_memory(values, array):
        values = values.copy()
    low, high = float(values.min()), float(values.max())
    if not (math.isfinite(low) and math.isfinite(high)):
        where = tuple(map(int, np.unravel_index(np.argmin(np.isfinite(values)), values.shape)))
        what = "NaN" if np.isnan(values[where]) else "infinity"
        raise ValueError(f"{name} contains {what}, first at {where}.")
    return Pixels(values, low, high)


def check_features(
    features: Any, shapes: list[Shape], copy: bool = False
) -> tuple[Pixels, list[Shape]]:
    """Require one value or vector a pixel. Return them, and those of `shapes` that they fit."""
    array = _numeric("features", features)
    fitting = [shape for shape in shapes if shape in (array.shape, array.shape[:-1])]
    if not fitting:
        raise ValueError(
            f"features must have the image's shape {shapes[0]}, and may have one more axis; "
            f"got {array.shape}."
        )
    check_image_size("features", fitting[0], math.prod(array.shape[len(fitting[0]) :]))
    return check_pixels("features", array, copy), fitting


def check_like(
    image: Any, channel_axis: int | str | None, known: Pixels, known_shape: Shape, copy: bool
) -> tuple[Pixels, Shape]:
    """Require an image of the `known` one's kind. Return it, and the shape of its pixels."""
    array, n_axes = _numeric("image", image), len(known_shape)
    channels = known.values.size // math.prod(known_shape)
    # Files are read with their channels last, wherever the marked image had them.
    axes: list[Any] = [axis for axis in (channel_axis, -1) if isinstance(axis, Integral)]
    for axis in axes if array.ndim == n_axes + 1 else [None] * (array.ndim == n_axes):
        if channels == (1 if axis is None else array.shape[axis]):
            array, (shape,) = arrange(array, axis)
            pixels = check_pixels("image", array, copy)
            _check_scale(pixels, known)
            return pixels, shape
    raise ValueError(
        f"The image must have {n_axes} axes and {channels} channel{'s' * (channels > 1)}, as the "
        f"marked one has; got the shape {np.shape(image)}."
    )


def check_features_like(
    features: Any, shape: Shape, known: Pixels | None, known_shape: Shape, copy: bool
) -> Pixels | None:
    """Require as many features a pixel as are `known`, which may be none."""
    described = None if features is None else check_features(features, [shape], copy)[0]
    given, wanted = (
        0 if each is None else each.values.size // math.prod(size)
        for each, size in ((described, shape), (known, known_shape))
    )
    if given != wanted:
        raise ValueError(f"features must have {wanted} values a pixel, as in marking; got {given}.")
    return described


def _check_scale(pixels: Pixels, known: Pixels) -> None:
    """A dark image is fine, but not one that is dark because it was stored in another way."""
    low, high = sorted(max(-each.low, each.high) for each in (pixels, known))
    if pixels.values.dtype != known.values.dtype and 0 < _OTHER_SCALE * low < high:
        raise ValueError(
            f"The image's values run from {pixels.low:g} to {pixels.high:g}, but the marked one's "
            f"from {known.low:g} to {known.high:g}. Bring them to one scale or bit depth."
        )


def check_markers(markers: Any, shapes: list[Shape], may_be_blank: bool = False) -> NDArray[Any]:
    """Return the markers as integers: one of `shapes`, none negative, and not all 0."""
    array = _numeric("markers", markers)
    if array.shape not in shapes:
        wanted = " or ".join(map(str, shapes))
        raise ValueError(f"markers must have the image's shape {wanted}; got {array.shape}.")
    if array.dtype.kind == "b":
        array = array.astype(np.uint8)
    elif array.dtype.kind == "f":
        with np.errstate(invalid="ignore"):
            whole = array.astype(np.int64)
        if (whole != array).any():
            raise ValueError(f"markers must be integers; got {array[whole != array][0]}.")
        array = whole
    if array.dtype.kind == "i" and array.min() < 0:
        raise ValueError(
            f"markers must be 0 where unmarked and positive elsewhere; got {array.min()}."
        )
    if not (may_be_blank or array.max()):
        raise ValueError("There are no markers: every pixel is 0. Mark at least one.")
    return array


def check_spacing(spacing: Any, shapes: list[Shape]) -> tuple[Any, list[Shape]]:
    """Require a length for all axes or for each. Return it, and those of `shapes` that it fits."""
    if spacing is None:
        return None, shapes
    sides = _numeric("spacing", spacing).astype(float)
    fitting = [shape for shape in shapes if sides.shape in ((), (len(shape),))]
    if not (fitting and np.isfinite(sides).all() and 0 < sides.max() < _MOST_ASPECT * sides.min()):
        raise ValueError(
            f"spacing must be a pixel's positive size along each of the image's {len(shapes[0])} "
            f"axes, or one size for all; got {spacing!r}."
        )
    return sides.tolist(), fitting


def check_rgb(rgb: Any, image: NDArray[Any], shape: Shape) -> bool:
    """Tell whether an image, with its channels last and pixels of `shape`, is in colour."""
    channels = image.size // math.prod(shape)
    if isinstance(rgb, str) and rgb == "auto":
        return channels in (3, 4) and image.dtype == np.uint8
    if not isinstance(rgb, bool | np.bool_):
        raise ValueError(f"rgb must be 'auto', True or False; got {rgb!r}.")
    if rgb and channels not in (3, 4):
        raise ValueError(f"rgb=True needs 3 or 4 channels, but the image has {channels}.")
    return bool(rgb)


def _numeric(name: str, value: Any) -> NDArray[Any]:
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        got = f"dtype {array.dtype}" if array.ndim else type(value).__name__
        raise ValueError(f"{name} must be an array of real numbers; got {got}.")
    return array
