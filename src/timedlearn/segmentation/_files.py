"""Reading images and writing masks. Pillow does pictures, and `_stacks` what is more than one."""

import colorsys
import os
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._checks import MAX_PIXELS, check_image_size
from timedlearn._output import StrPath, atomic_write
from timedlearn.segmentation import _stacks

try:
    from PIL import Image, ImageOps
except ImportError as error:
    raise ImportError("Image files need Pillow: pip install 'timedlearn[image]'") from error

Colour = tuple[int, ...]

_MASK_FORMATS = {".png": "PNG", ".tif": "TIFF", ".tiff": "TIFF"}
# Okabe and Ito's colours, which most colour-blind people can tell apart.
_FIRST_COLOURS = ((230, 159, 0), (0, 114, 178), (0, 158, 115), (204, 121, 167), (240, 228, 66))


def open_picture(path: StrPath) -> Image.Image:
    """Load a picture, upright. Its size is checked before it is decoded."""
    name = os.fspath(path)
    with open(path, "rb") as file, _stacks.decoding(name):
        picture = Image.open(file)
        if picture.width * picture.height <= MAX_PIXELS:
            # The later frames of a camera's MPO file are previews.
            frames = 1 if picture.format == "MPO" else getattr(picture, "n_frames", 1)
            upright = ImageOps.exif_transpose(picture)
    check_image_size(name, (picture.height, picture.width))
    if frames > 1:
        warnings.warn(f"{name} holds {frames} images; only the first is used.", stacklevel=2)
    return upright


def is_deep(picture: Image.Image) -> bool:
    """Tell whether a picture is grey with more than 8 bits, which Pillow's `convert` would clip."""
    return picture.mode[0] in "IF"


def read_image(path: StrPath) -> NDArray[Any]:
    """Read a picture, turned upright, or a TIFF stack as a volume.

    Parameters
    ----------
    path : str or path
        Any picture that Pillow reads, or a TIFF file of any depth and number of channels.

    Returns
    -------
    ndarray of shape ([depth,] height, width, channels)
        There is always an axis of channels, so give `Segmenter` ``channel_axis=-1``. A picture
        is grey, RGB, or RGBA if any of it is transparent.

    Raises
    ------
    ValueError
        If the file is no image, is damaged, or is too large.
    """
    if (stack := _stacks.read_stack(path)) is not None:
        return stack
    picture = open_picture(path)
    if is_deep(picture):
        return np.atleast_3d(np.asarray(picture))
    if picture.has_transparency_data:
        picture = picture.convert("RGBA")
        if np.asarray(picture.getchannel("A")).min() < 255:
            # Premultiplied, so that colours which nobody can see make no edges.
            return np.asarray(picture.convert("RGBa"))
    return np.atleast_3d(np.asarray(picture.convert("L" if picture.mode in ("1", "L") else "RGB")))


def as_seen(image: NDArray[Any]) -> NDArray[np.uint8]:
    """Return what `read_image` gave as 8-bit RGB: its first channels, or transparency on white."""
    if image.dtype == np.uint8 and image.shape[-1] == 4 and (image <= image[..., 3:]).all():
        return image[..., :3] + (255 - image[..., 3:])
    image = image[..., :3]
    if image.dtype != np.uint8:
        low, high = float(image.min()), float(image.max())
        with np.errstate(invalid="ignore"):  # NaN is the Segmenter's to refuse
            image = ((image.astype(np.float32) - low) * (255 / (high - low or 1))).astype(np.uint8)
    return image[..., {1: [0, 0, 0], 2: [0, 1, 0]}.get(image.shape[-1], slice(None))]


def colour_of(label: int, chosen: Mapping[int, Colour]) -> Colour:
    """Return a label's colour: the one `chosen`, or else a default."""
    if label in chosen:
        return chosen[label]
    if label <= len(_FIRST_COLOURS):
        return _FIRST_COLOURS[label - 1] if label else (0, 0, 0)
    hue = label * 0.618034 % 1  # the golden ratio keeps successive hues apart
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.8, 0.95))


def write_mask(
    path: StrPath, labels: NDArray[Any], colours: Mapping[int, Colour] | None = None
) -> None:
    """Write labels to a file that keeps them exactly. It appears whole or not at all.

    Parameters
    ----------
    path : str or path
        It ends in .png or .tif; for a volume, in .tif.
    labels : ndarray of shape ([depth,] height, width)
        A picture's become palette indices, or grey levels if any is over 255. A volume's become
        grey levels. Booleans become 0 and 255.
    colours : dict, optional
        The palette's (red, green, blue) for some of the labels.
    """
    kind, top = _MASK_FORMATS.get(os.path.splitext(path)[1].lower()), int(labels.max())
    if kind is None or (labels.ndim == 3 and kind != "TIFF"):
        endings = ".tif" if labels.ndim == 3 else ".png or .tif"
        raise ValueError(f"{os.fspath(path)} must end in {endings}, to keep these labels exact.")
    if labels.ndim == 3:
        levels = labels * np.uint8(255) if labels.dtype == bool else labels
        with atomic_write(path) as file:
            _stacks.write_stack(file, levels.astype(np.min_scalar_type(top), copy=False))
        return
    if labels.dtype == bool:
        picture = Image.fromarray(labels * np.uint8(255))
    elif top < 2**8:
        picture = Image.fromarray(labels.astype(np.uint8))
        picture.putpalette(
            [part for label in range(2**8) for part in colour_of(label, colours or {})]
        )
    elif top < 2**16 or kind == "TIFF":
        picture = Image.fromarray(labels.astype(np.uint16 if top < 2**16 else np.int32))
    else:
        raise ValueError(f"A PNG file cannot hold the label {top}; write a .tif file.")
    with atomic_write(path) as file:
        picture.save(file, kind)
