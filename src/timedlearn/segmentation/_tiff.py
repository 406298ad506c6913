"""TIFF files, by tifffile: pictures, stacks and channels of any depth, with their pixel size."""

import math
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from timedlearn._checks import MAX_PIXELS, check_image_size
from timedlearn._output import StrPath

try:
    import tifffile
    from PIL import Image
except ImportError as error:
    raise ImportError(
        "Image files need Pillow and tifffile: pip install 'timedlearn[image]'"
    ) from error

_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_CHANNEL_AXES, _UNNAMED_AXES = "CS", "QI"
_MOST_UNNAMED_CHANNELS = 64
_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}  # by the tag ResolutionUnit
_SCREEN_DOTS = (1, 72, 96)  # to the inch; programs write them when they know no size
METRES = {"inch": 0.0254, "m": 1, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "micron": 1e-6, "nm": 1e-9}
_KINDS = tifffile.PHOTOMETRIC


class ImageFile(NamedTuple):
    """An image, and what its file says of it."""

    values: NDArray[Any]  #: ([depth,] height, width, channels), upright
    rgb: bool
    sides: tuple[float, ...] = ()  #: of a pixel, along the last axes, as far as they are known
    unit: str = ""
    palette: NDArray[np.uint8] | None = None  #: the colours, if the values are indices

    @property
    def spacing(self) -> tuple[float, ...] | None:
        return self.sides if len(self.sides) == self.values.ndim - 1 else None


@contextmanager
def decoding(name: str) -> Iterator[None]:
    """Name the file in whatever a decoder raises; they raise many kinds."""
    try:
        yield
    except Image.UnidentifiedImageError:
        raise ValueError(
            f"{name} is not an image that can be read. Save it as PNG, JPEG or TIFF."
        ) from None
    except Image.DecompressionBombError:
        raise ValueError(f"{name} is too large: the limit is {MAX_PIXELS:,} pixels.") from None
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError(f"{name} is damaged or cut short: {error}") from error


def read_tiff(path: StrPath) -> ImageFile | None:
    """Return None if the file is no TIFF."""
    name = os.fspath(path)
    with open(path, "rb") as file:
        if file.read(4) not in _SIGNATURES:
            return None
        file.seek(0)
        with decoding(name):
            tiff = tifffile.TiffFile(file)
            first, page = tiff.series[0], tiff.series[0].keyframe
            parts = [each for each in tiff.series if not each.keyframe.is_reduced] or [first]
        axes, shape = first.axes, first.shape
        # A stack that was written page by page is as many series.
        is_alike = {(each.shape, each.dtype) for each in parts} == {(page.shape, page.dtype)}
        if len(parts) > 1 and is_alike and not tiff.is_ome:
            axes, shape = "Z" + axes, (len(parts), *shape)
        elif len(parts) > 1:
            warnings.warn(f"{name} holds {len(parts)} images; the first is used.", stacklevel=3)
            parts = [first]
        channel_axes = _channel_axes(axes, shape)
        pixel_axes = [k for k, n in enumerate(shape) if n > 1 or axes[k] in "YX"]
        pixel_axes = [k for k in pixel_axes if k not in channel_axes]
        grid = tuple(shape[k] for k in pixel_axes)
        if len(grid) > 3:
            raise ValueError(
                f"{name} has the axes {axes}, of sizes {shape}. A volume has three besides its "
                "channels: save one time point."
            )
        check_image_size(name, grid, math.prod(shape) // math.prod(grid))
        with decoding(name):
            values = np.stack([each.asarray() for each in parts]).reshape(shape)
            values = np.moveaxis(values, pixel_axes, range(len(grid))).reshape(*grid, -1)
            sides, unit = _pixel_size(tiff, page, len(grid))
            return _upright(_interpret(values, page)._replace(sides=sides, unit=unit), page)


def write_tiff(
    file: BinaryIO, values: NDArray[Any], axes: str, like: ImageFile | None, palette: Any = None
) -> None:
    """Write in ImageJ's manner where it has the dtype, with the pixel size of `like`."""
    notes: dict[str, Any] = {"axes": axes}
    options: dict[str, Any] = {"photometric": "minisblack", "compression": "zlib"}
    if palette is not None:
        options |= {"photometric": "palette", "colormap": 257 * palette.T.astype(np.uint16)}
    if like is not None and like.sides:
        *deep, tall, wide = like.sides
        code = next((code for code, unit in _UNITS.items() if unit == like.unit and code < 4), 1)
        options |= {"resolution": (1 / wide, 1 / tall), "resolutionunit": code}
        notes |= {"unit": like.unit or "pixel"} | ({"spacing": deep[0]} if deep else {})
    is_imagej = values.dtype.char in "BHf" and (palette is None or "unit" in notes)
    tifffile.imwrite(file, values, imagej=is_imagej, metadata=notes, **options)


def size_from_dots(dots: Any, unit: str) -> tuple[float, ...]:
    """Turn (x, y) pixels to the unit into a pixel's (height, width); empty if they say nothing."""
    is_default = unit in ("", "inch") and all(round(each, 1) in _SCREEN_DOTS for each in dots)
    return () if is_default or not min(dots) > 0 else (1 / float(dots[1]), 1 / float(dots[0]))


def _pixel_size(tiff: Any, page: Any, rank: int) -> tuple[tuple[float, ...], str]:
    if tiff.is_ome:
        image = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]
        told = (image[0] if isinstance(image, list) else image)["Pixels"]
        if "PhysicalSizeX" in told and "PhysicalSizeY" in told:
            named = [f"PhysicalSize{x}" for x in "ZYX"[-rank:] if f"PhysicalSize{x}" in told]
            units = [told.get(f"{key}Unit", "um").replace("\xb5", "u") for key in named]
            ratios = [
                METRES[unit] / METRES[units[-1]] if unit != units[-1] else 1 for unit in units
            ]
            return tuple(told[k] * r for k, r in zip(named, ratios, strict=True)), units[-1]
    notes = tiff.imagej_metadata or (tiff.shaped_metadata or [{}])[0]
    unit = str(notes.get("unit", _UNITS.get(page.tags.valueof("ResolutionUnit", 2), "")))
    unit = unit.replace("\\u00B5", "u").replace("\xb5", "u").removeprefix("pixel")
    sides = size_from_dots(page.get_resolution(), unit)
    if rank == 3 and notes.get("spacing"):
        sides = (abs(float(notes["spacing"])), *(sides or (1.0, 1.0)))
    return sides, unit if sides else ""


def _interpret(values: NDArray[Any], page: Any) -> ImageFile:
    """Return grey levels that rise with the light, RGB, indices with their palette, or channels."""
    if page.photometric == _KINDS.PALETTE and page.colormap is not None:
        palette = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
        return ImageFile(values, False, palette=palette.astype(np.uint8))
    if page.photometric == _KINDS.MINISWHITE and values.dtype.kind in "bu":
        values = ~values if values.dtype == bool else (2**page.bitspersample - 1) - values
    is_colour = page.photometric in (_KINDS.RGB, _KINDS.YCBCR)
    if page.photometric == _KINDS.SEPARATED and values.dtype.kind == "u" and values.shape[-1] > 3:
        light = ~values[..., :3] * (~values[..., 3:4] / np.float32(np.iinfo(values.dtype).max))
        values, is_colour = light.round().astype(values.dtype), True
    return ImageFile(values, is_colour and values.shape[-1] in (3, 4))


def _upright(image: ImageFile, page: Any) -> ImageFile:
    turn, values, sides = page.tags.valueof("Orientation", 1), image.values, image.sides
    if turn > 4:
        values, sides = values.swapaxes(-3, -2), (*sides[:-2], *sides[:-3:-1])
    flips = (-2,) * (turn in (2, 3, 6, 7)) + (-3,) * (turn in (3, 4, 7, 8))
    return image._replace(values=np.ascontiguousarray(np.flip(values, flips)), sides=sides)


def _channel_axes(axes: str, shape: tuple[int, ...]) -> list[int]:
    """Find the axes of channels. A file that names none may have one, far shorter than the rest."""
    named = [axis for axis, letter in enumerate(axes) if letter in _CHANNEL_AXES]
    if named or axes[0] not in _UNNAMED_AXES:
        return named
    if shape[-1] <= min(_MOST_UNNAMED_CHANNELS, min(shape[-3:-1]) // 4):
        return [len(shape) - 1]
    return [int(np.argmin(shape))] if len(shape) == 4 else []
