"""TIFF files that are more than a picture: stacks, many channels, or colour of more than 8 bits."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from timedlearn._checks import MAX_PIXELS, check_image_size
from timedlearn._output import StrPath

try:
    import tifffile
    from PIL import Image, ImageSequence
except ImportError as error:
    raise ImportError(
        "Image files need Pillow and tifffile: pip install 'timedlearn[image]'"
    ) from error

_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_CHANNEL_AXES, _UNNAMED_AXES = "CS", "QI"
_MOST_UNNAMED_CHANNELS = 64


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


def read_stack(path: StrPath) -> NDArray[Any] | None:
    """Return a TIFF file as ([depth,] height, width, channels); None for any plain picture."""
    name = os.fspath(path)
    with open(path, "rb") as file:
        if file.read(4) not in _SIGNATURES:
            return None
        file.seek(0)
        with decoding(name):
            series = tifffile.TiffFile(file).series[0]
            if series.shape == series.keyframe.shape and _is_plain(series.keyframe):
                return None
        channel_axes = _channel_axes(series.axes, series.shape)
        pixel_axes = [axis for axis in range(series.ndim) if axis not in channel_axes]
        shape = tuple(series.shape[axis] for axis in pixel_axes)
        if len(shape) > 3:
            raise ValueError(
                f"{name} has the axes {series.axes}, of sizes {series.shape}. A volume has three "
                "besides its channels: save one time point."
            )
        check_image_size(name, shape, series.size // math.prod(shape))
        with decoding(name):
            values = _decode(series, file)
    return values.transpose(pixel_axes + channel_axes).reshape(*shape, -1)


def write_stack(file: BinaryIO, labels: NDArray[Any]) -> None:
    tifffile.imwrite(
        file, labels, photometric="minisblack", compression="zlib", metadata={"axes": "ZYX"}
    )


def _decode(series: Any, file: BinaryIO) -> NDArray[Any]:
    if series.keyframe.compression in tifffile.TIFF.DECOMPRESSORS:
        return series.asarray()
    # LZW and JPEG, for which tifffile needs a large optional package.
    pages = [np.array(page) for page in ImageSequence.Iterator(Image.open(file))]
    return np.reshape(pages, series.shape)


def _is_plain(page: Any) -> bool:
    """Tell whether Pillow reads the page whole. It knows palettes, CMYK and orientation too."""
    if page.samplesperpixel == 1:
        return page.dtype.name in ("bool", "uint8", "uint16", "int32", "float32")
    is_colour = page.photometric != tifffile.PHOTOMETRIC.MINISBLACK
    has_alpha = tifffile.EXTRASAMPLE.UNASSALPHA in page.extrasamples
    most = 4 if is_colour else 2 * has_alpha
    return bool(page.bitspersample == 8 and page.samplesperpixel <= most)


def _channel_axes(axes: str, shape: tuple[int, ...]) -> list[int]:
    """Find the axes of channels. A file that names none may have one, far shorter than the rest."""
    named = [axis for axis, letter in enumerate(axes) if letter in _CHANNEL_AXES]
    if named or axes[0] not in _UNNAMED_AXES:
        return named
    if shape[-1] <= min(_MOST_UNNAMED_CHANNELS, min(shape[-3:-1]) // 4):
        return [len(shape) - 1]
    return [int(np.argmin(shape))] if len(shape) == 4 else []
