"""Turn a picture of strokes into markers, however it was painted and saved.

First find the *paper*: transparency, a plain colour, or the photograph itself. The rest is *ink*.
Crisp ink has one label for each value. Anti-aliasing and JPEG add a fringe of blended values; then
only the strokes' main colours count, and the fringe is left unmarked.
"""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from timedlearn._checks import check_markers
from timedlearn._output import StrPath
from timedlearn.segmentation._files import Colour, Image, as_seen, colour_of, is_deep, open_picture
from timedlearn.segmentation._tiff import ImageFile, read_tiff

# Differences of colour, on the scale 0 to 255.
_NOISE = 40  # what JPEG may do to paper
_SAME_INK, _OTHER_INK = 32, 64  # what lies between is left unmarked
_FRINGE = 7  # pixels across the window in which a blend lies beside its stroke
_MOST_COLOURS = 32
_SAMPLE = 50_000  # pixels that decide what the paper is

Mask = NDArray[np.bool_]
Strokes = tuple[NDArray[Any], dict[int, Colour]]


def read_strokes(path: StrPath, image: NDArray[Any]) -> Strokes:
    """Read a picture of strokes as markers, however it was painted and saved.

    Parameters
    ----------
    path : str or path
        Labels as palette indices or grey levels, or one colour for each label on a plain
        background, a transparent layer or a copy of the image. For a volume, a TIFF stack.
    image : ndarray
        What `read_image` gave for the image that the strokes belong to.

    Returns
    -------
    markers : ndarray of shape ([depth,] height, width)
        Flat if the file is, in which case it was matched with a volume's first slice.
    colours : dict
        Each label's (red, green, blue).

    Raises
    ------
    ValueError
        If the file has another size than the image, or holds no strokes.
    """
    name, stack = os.fspath(path), read_tiff(path)
    picture = open_picture(path) if stack is None else _as_picture(stack, name)
    shape = (picture.height, picture.width) if stack is None else stack.values.shape[:-1]
    if image.ndim == 4 and len(shape) == 2:
        image = image[0]
    if shape != image.shape[:-1]:
        ours, theirs = (" x ".join(map(str, each[::-1])) for each in (shape, image.shape[:-1]))
        turned = " Turn the strokes to match." if shape[::-1] == image.shape[:-1] else ""
        raise ValueError(
            f"{name} is {ours} pixels, but the image is {theirs} when upright.{turned}"
        )
    if is_deep(picture):
        markers, colours = _deep_ids(np.array(picture)), dict[int, Colour]()
    else:
        indices = np.asarray(picture) if picture.mode == "P" else None
        image = image.reshape(-1, *image.shape[-2:])
        markers, colours = _interpret(np.asarray(picture.convert("RGBA")), indices, image, name)
    if not markers.any():
        raise ValueError(f"{name} holds no strokes.")
    markers = check_markers(markers.reshape(shape), [shape])
    present = np.unique(markers[markers > 0]).tolist()
    return markers, {label: colour_of(label, colours) for label in present}


def _as_picture(stack: ImageFile, name: str) -> Image.Image:
    """Lay a stack's slices one below another."""
    tall = stack.values.reshape(-1, *stack.values.shape[-2:])
    if tall.shape[2] in (3, 4) or (tall.shape[2] == 2 and tall.dtype == np.uint8):
        return Image.fromarray(tall if tall.dtype == np.uint8 else as_seen(tall))
    if tall.shape[2] > 1:
        raise ValueError(f"{name} does not look like strokes: it has {tall.shape[2]} channels.")
    if tall.dtype not in (bool, np.uint8, np.uint16):
        tall = tall.astype(np.float32 if tall.dtype.kind == "f" else np.int32)
    picture = Image.fromarray(tall[..., 0])
    if stack.palette is not None and picture.mode == "L":
        picture.putpalette(stack.palette.tobytes())
    return picture


def _deep_ids(values: NDArray[Any]) -> NDArray[Any]:
    """Keep the values as ids; on white paper, number them from the lightest down instead."""
    ink = values != 2**16 - 1
    if ink.mean() >= 0.5:
        return values
    markers = np.zeros_like(values)
    markers[ink] = 1 + np.unique(-values[ink].astype(np.float64), return_inverse=True)[1]
    return markers


def _interpret(
    rgba: NDArray[np.uint8], ids: NDArray[np.uint8] | None, image: NDArray[Any], name: str
) -> Strokes:
    rgb, alpha = rgba[..., :3], rgba[..., 3]
    packed = rgba.view(">u4")[..., 0] >> 8
    step = max(1, round((alpha.size / _SAMPLE) ** 0.5))
    sample = np.s_[::step, ::step]
    paper = _commonest(packed[sample])
    photo = as_seen(image)

    if alpha.min() == 0 and (alpha[sample] == 0).mean() > _transparent_share(image) + 0.01:
        contrast, ink = alpha, alpha > alpha.max() // 4
    elif _is_copy(rgba[sample], photo[sample]):
        # Opaque strokes differ from the photograph by varying amounts, so all of them count.
        contrast = _difference(rgb, photo)
        ink = (contrast > _NOISE) & (alpha == 255)
        if np.median(contrast[sample]):  # JPEG, which leaves specks along the photograph's edges
            ink = ndimage.minimum_filter(ink, 3)
        return _main_colours(packed, ink, name)
    else:
        is_paper = paper in (0, 0xFFFFFF)
        if ids is None and (rgb[..., 1:] == rgb[..., :1]).all():
            ids, is_paper = rgb[..., 0], is_paper or max(_unpack(paper)) > _NOISE
        # In a picture of ids, 0 is unmarked unless the strokes are plainly on other paper.
        plain = is_paper and (packed[sample] == paper).mean() > 0.5
        if ids is not None and not (plain and ids[sample][packed[sample] == paper].all()):
            ink = ids != 0
        else:
            ink = packed != paper
        contrast = _difference(rgb, np.array(_unpack(paper), np.uint8))

    if ids is not None and ids[ink].all() and _is_crisp(ids, ink):
        found, first = np.unique(ids[ink], return_index=True)
        shown = map(_unpack, packed[ink][first])
        # Ids saved as grey levels are too dark to see, so they get the default colours.
        return ids * ink, {int(i): c for i, c in zip(found, shown, strict=True) if max(c) > _NOISE}
    if _is_crisp(packed, ink):
        return _number(
            [(int(value), ink & (packed == value)) for value in _few(packed[ink], name)], ink
        )
    if (ink & (contrast > _NOISE)).mean() > 0.5:
        raise ValueError(f"{name} does not look like strokes: no plain background shows.")
    core = contrast >= 0.85 * ndimage.maximum_filter(contrast, _FRINGE).astype(np.float32)
    return _main_colours(packed, ink & core & (contrast > _NOISE), name)


def _transparent_share(image: NDArray[Any]) -> float:
    return float((image[..., 3] == 0).mean()) if image.shape[2:] == (4,) else 0.0


def _is_copy(rgba: NDArray[np.uint8], photo: NDArray[np.uint8]) -> bool:
    """Tell whether the strokes lie on the photograph, and not on paper that merely resembles it."""
    rgb, seen = rgba[..., :3], rgba[..., 3] == 255
    usual = np.median(rgb[seen], axis=0).astype(np.uint8) if seen.any() else rgb[0, 0]
    matches = seen & (_difference(rgb, photo) <= _NOISE // 2)
    detail = seen & (_difference(photo, usual) > _NOISE)
    return bool(matches.sum() > seen.sum() / 2 and matches[detail].sum() > detail.sum() / 2)


def _is_crisp(values: NDArray[Any], ink: Mask) -> bool:
    """Tell whether the ink has no fringe: no crowd of values that mostly lie beside other ones."""
    beside = np.zeros(ink.shape, bool)
    for first, second in ((np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1])):
        change = (values[first] != values[second]) & ink[first] & ink[second]
        beside[first] |= change
        beside[second] |= change
    _, which, counts = np.unique(values[ink], return_inverse=True, return_counts=True)
    blends = np.count_nonzero(np.bincount(which, beside[ink]) > 0.75 * counts)
    return bool(blends < max(3, len(counts) / 2))


def _main_colours(packed: NDArray[Any], ink: Mask, name: str) -> Strokes:
    """Peel off the commonest colour and its like, again and again, passing over fringes."""
    left, near = np.flatnonzero(ink), np.zeros(ink.shape, bool)
    strokes: list[tuple[int, Mask]] = []
    while len(left):
        values = packed.ravel()[left]
        rough = values & 0xE0E0E0
        colour = _commonest(values[rough == _commonest(rough)])
        rgb = (values[:, None] >> np.array([16, 8, 0], np.uint8)).astype(np.uint8)
        gaps = _difference(rgb, np.array(_unpack(colour), np.uint8))
        pixels, left = left[gaps <= _SAME_INK], left[gaps > _OTHER_INK]
        if near.ravel()[pixels].mean() < 0.5:
            stroke = np.zeros(ink.shape, bool)
            stroke.ravel()[pixels] = True
            strokes.append((colour, stroke))
            _few(np.arange(len(strokes)), name)
            near |= ndimage.maximum_filter(stroke, _FRINGE)
    return _number(strokes, ink)


def _few(values: NDArray[Any], name: str) -> NDArray[Any]:
    distinct = np.unique(values)
    if len(distinct) > _MOST_COLOURS:
        raise ValueError(
            f"{name} does not look like strokes: it has more than {_MOST_COLOURS} colours. "
            "Save that many labels as a palette or grey image."
        )
    return distinct


def _number(strokes: list[tuple[int, Mask]], ink: Mask) -> Strokes:
    """Number the colours by falling red, green and blue; first roughly, so that noise is moot."""
    strokes.sort(key=lambda stroke: (stroke[0] & 0x808080, stroke[0]), reverse=True)
    markers = np.zeros(ink.shape, np.uint8)
    for label, (_, pixels) in enumerate(strokes, 1):
        markers[pixels] = label
    return markers, {label: _unpack(colour) for label, (colour, _) in enumerate(strokes, 1)}


def _difference(a: NDArray[np.uint8], b: NDArray[np.uint8]) -> NDArray[np.uint8]:
    gaps = np.maximum(a, b) - np.minimum(a, b)
    return np.maximum(np.maximum(gaps[..., 0], gaps[..., 1]), gaps[..., 2])


def _commonest(values: NDArray[Any]) -> int:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])


def _unpack(colour: int) -> Colour:
    return tuple(int(colour).to_bytes(3))
