"""Strokes as a hurried person draws them, generated from a photograph's true mask."""

import numpy as np
from scipy import ndimage

OBJECT, BACKGROUND = 1, 2
_STROKE_LENGTH, _CORNER_LENGTH = 30, 80  # pixels


def line(shape, start, angle, length):
    """Return the mask of a straight stroke, three pixels wide."""
    steps = np.arange(length)[:, None] * (np.sin(angle), np.cos(angle))
    stroke = np.zeros(shape, bool)
    for offset in np.ndindex(3, 3):
        points = np.rint(start + steps + offset).astype(int) - 1
        stroke[tuple(np.clip(points, 0, np.subtract(shape, 1)).T)] = True
    return stroke


def scatter(markers, region, label, count, rng):
    """Draw `count` short strokes from random points of `region`, and never outside it."""
    for start in rng.choice(np.argwhere(region), count):
        stroke = line(region.shape, start, rng.uniform(0, 2 * np.pi), _STROKE_LENGTH)
        markers[stroke & region] = label


def random_strokes(truth, seed):
    """Four short strokes on the object, and eight on the background."""
    rng, markers = np.random.default_rng(seed), np.zeros(truth.shape, np.uint8)
    scatter(markers, truth == 255, OBJECT, 4, rng)
    scatter(markers, truth == 0, BACKGROUND, 8, rng)
    return markers


def corner_strokes(truth, seed):
    """Four short strokes on the object, and one in a corner that shows background."""
    rng, markers = np.random.default_rng(seed), np.zeros(truth.shape, np.uint8)
    scatter(markers, truth == 255, OBJECT, 4, rng)
    stroke = line(truth.shape, rng.integers(8, 30, 2), rng.uniform(0, np.pi / 2), _CORNER_LENGTH)
    corners = [stroke[::down, ::across] for down in (1, -1) for across in (1, -1)]
    corner = min(rng.permutation(corners), key=lambda pixels: truth[pixels].any())
    markers[corner & (truth == 0)] = BACKGROUND
    return markers


def long_strokes(truth, seed):
    """One long stroke along the object, and one to four on the background, clear of the outline."""
    rng, markers = np.random.default_rng(seed), np.zeros(truth.shape, np.uint8)
    for label, value, tries in [(OBJECT, 255, 6)] + [(BACKGROUND, 0, 2)] * rng.choice([1, 3, 3, 4]):
        depth = ndimage.distance_transform_cdt(np.pad(truth == value, 1))[1:-1, 1:-1]
        inner = depth >= min(10, depth.max())
        strokes = [
            line(truth.shape, start, rng.uniform(0, 2 * np.pi), rng.integers(70, 170)) & inner
            for start in rng.choice(np.argwhere(inner), tries)
        ]
        markers[max(strokes, key=np.count_nonzero)] = label
    return markers


def drawing(seed):
    """Return a picture of one plain shape, with its truth. Some have an unmarked twin.

    Photographs alone would teach that objects are compact and keep off the frame.
    """
    rng, (y, x) = np.random.default_rng(seed), np.mgrid[:240, :320]
    radius, blobs = (
        np.hypot(y - 120, x - 160),
        ndimage.gaussian_filter(rng.normal(size=x.shape), 22),
    )
    shapes = [
        abs(x - rng.integers(110, 200)) < rng.integers(8, 50),
        x + rng.uniform(-0.5, 0.5) * y > rng.integers(100, 200),
        abs(y - 120 - 60 * np.sin(x / 30)) < rng.integers(8, 20),
        abs(radius - 80) < rng.integers(8, 25),
        (np.hypot(y - 100, x - 90) < rng.integers(10, 55)) | (np.hypot(y - 140, x - 220) < 40),
        radius < rng.integers(60, 115),
        blobs > np.quantile(blobs, 0.7),
        (abs(y - 150) < 12) & (abs(x - 160) < 135) | (abs(abs(x - 160) - 95) < 12) & (y > 40),
    ]
    shape = shapes[seed % len(shapes)]
    ground, step = rng.uniform(90, 165, 3), rng.normal(size=3)
    image = ground + shape[..., None] * step * rng.uniform(80, 160) / np.linalg.norm(step)
    image = ndimage.gaussian_filter(image, rng.integers(3), axes=(0, 1))
    image += rng.normal(0, rng.choice([0, 4, 8, 20]), image.shape)
    image += (x[..., None] - 160) * rng.choice([0, 0.08])
    parts = ndimage.label(shape)[0]
    wanted = parts == 1 + np.bincount(parts.ravel())[1:].argmax()
    markers = np.zeros(x.shape, np.uint8)
    scatter(markers, ndimage.binary_erosion(wanted, iterations=3), OBJECT, 1, rng)
    outside = ~ndimage.binary_dilation(shape, iterations=4) & (radius > 90)
    scatter(markers, outside, BACKGROUND, rng.choice([1, 3]), rng)
    return image.clip(0, 255).astype(np.uint8), markers, 255 * wanted
