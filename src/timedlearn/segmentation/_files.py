"""Reading images and writing masks. `_tiff` does TIFF files, and Pillow all others."""

import colorsys
import os
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._checks import MAX_PIXELS, check_image_size
from timedlearn._output import StrPath, atomic_write
from timedlearn.segmentation import _tiff
from timedlearn.segmentation._tiff import ImageFile

try:
    from PIL import Image, ImageOps
except ImportError as error:
    raise ImportError("Image files need Pillow: pip install 'timedlearn[image]'") from error

Colour = tuple[int, ...]

_MOST_DOTS = 1e8  # to the inch, that a PNG file can state
_MOST_MASK_LABELS = 32
# Okabe and Ito's colours, which most colour-blind people can tell apart.
_FIRST_COLOURS = ((230, 159, 0), (0, 114, 178), (0, 158, 115), (204, 121, 167), (240, 228, 66))


def open_picture(path: StrPath) -> Image.Image:
    """Load a picture, upright. Its size is checked before it is decoded."""
    name = os.fspath(path)
    with open(path, "rb") as file, _tiff.decoding(name):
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
    return read_image_file(path).values


def read_image_file(path: StrPath) -> ImageFile:
    """Read an image as `read_image` does, with what its file says of it.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    named tuple
        ``values`` is the image. ``rgb`` and ``spacing`` are for `Segmenter`; the second is None
        unless the file states a size for every axis, in its ``unit``.
    """
    image = _tiff.read_tiff(path) or _read_picture(path)
    values, palette = image.values, image.palette
    if palette is not None and (palette != palette[:, :1]).any() and values.ndim == 3:
        return image._replace(values=palette[values[..., 0]], rgb=True, palette=None)
    if image.rgb and values.dtype == np.uint8 and values.shape[-1] == 4:
        # Premultiplied, so that colours which nobody can see make no edges.
        seen = (values[..., :3].astype(np.uint16) * values[..., 3:] // 255).astype(np.uint8)
        values = (
            seen if values[..., 3].min() == 255 else np.concatenate([seen, values[..., 3:]], -1)
        )
    return image._replace(values=values)


def _read_picture(path: StrPath) -> ImageFile:
    picture = open_picture(path)
    sides = _tiff.size_from_dots(picture.info.get("dpi", (1, 1)), "inch")
    if not is_deep(picture):
        plain = "L" if picture.mode in ("1", "L") else "RGB"
        picture = picture.convert("RGBA" if picture.has_transparency_data else plain)
    values = np.atleast_3d(np.asarray(picture))
    return ImageFile(values, values.shape[2] > 1, sides, "inch" if sides else "")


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
    path: StrPath,
    labels: NDArray[Any],
    colours: Mapping[int, Colour] | None = None,
    like: ImageFile | None = None,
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
    like : optional
        What `read_image_file` gave for the image, whose pixel size the mask then has.
    """
    check_mask_name(path, is_volume=labels.ndim == 3)
    is_png, top, palette = os.fspath(path).lower().endswith(".png"), int(labels.max()), None
    if is_png and top >= 2**16:
        raise ValueError(f"A PNG file cannot hold the label {top}; write a .tif file.")
    if labels.dtype != bool and labels.ndim == 2 and top < 2**8:
        palette = np.array([colour_of(label, colours or {}) for label in range(2**8)], np.uint8)
    levels = labels * np.uint8(255) if labels.dtype == bool else labels
    levels = levels.astype(np.min_scalar_type(top), copy=False)
    with atomic_write(path) as file:
        if not is_png:
            _tiff.write_tiff(file, levels, "ZYX"[-labels.ndim :], like, palette)
            return
        picture, dots = Image.fromarray(levels), None
        if palette is not None:
            picture.putpalette(palette.tobytes())
        if like is not None and like.unit in _tiff.METRES:
            dots = [0.0254 / _tiff.METRES[like.unit] / side for side in like.sides[:-3:-1]]
        picture.save(file, "PNG", dpi=dots if dots and max(dots) < _MOST_DOTS else None)


def write_probabilities(path: StrPath, shares: NDArray[Any], like: ImageFile | None = None) -> None:
    """Write what `Segmenter.predict_proba` gave as a TIFF file, with a channel for each label.

    Parameters
    ----------
    path : str or path
    shares : ndarray of shape ([depth,] height, width, labels)
    like : optional
        As for `write_mask`.
    """
    with atomic_write(path) as file:
        _tiff.write_tiff(file, np.moveaxis(shares, -1, -3), "ZCYX"[-shares.ndim :], like)


def check_mask_name(path: StrPath, *, is_volume: bool) -> None:
    """Refuse a name whose format would not keep labels exact."""
    if os.path.splitext(path)[1].lower() not in (".png", ".tif", ".tiff")[is_volume:]:
        endings = ".tif" if is_volume else ".png or .tif"
        raise ValueError(f"{os.fspath(path)} must end in {endings}, to keep these labels exact.")


def is_mask_file(path: StrPath) -> bool:
    """Tell a mask from an image, which has many values, and from strokes, which leave a 0."""
    try:
        image = _tiff.read_tiff(path)
        values = np.atleast_3d(np.asarray(open_picture(path))) if image is None else image.values
    except ValueError:
        return False
    levels = set(np.unique(values).tolist()) if values.shape[-1] == 1 else {0, 1}
    return len(levels) <= _MOST_MASK_LABELS and (0 not in levels or levels <= {0, 255})
