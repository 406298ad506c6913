"""Made-up images whose right segmentation is known."""

import numpy as np
from scipy import ndimage


def iou(a, b):
    return (a & b).sum() / (a | b).sum()


def ball(shape):
    """Return a centred ball, and markers: 3 inside it, 7 in a corner."""
    axes = np.ogrid[tuple(map(slice, shape))]
    squares = sum((axis / n - 0.5) ** 2 for axis, n in zip(axes, shape, strict=True))
    markers = np.zeros(shape, np.int32)
    markers[squares < 0.1**2] = 3
    markers[tuple(slice(n // 8) for n in shape)] = 7
    return squares < 0.3**2, markers


def picture(inside, channels=3, noise=0.03):
    rng = np.random.default_rng(0)
    ramp = np.linspace(0.25, 0.75, channels)
    image = np.where(inside[..., None], ramp, 0.9 * ramp[::-1] - 0.1)
    return np.clip(image + rng.normal(0, noise, image.shape), 0, 1)


def slide(seed, shape=(200, 260), radii=(6, 14), noise=12):
    """Return stained cells on mottled tissue under uneven light, and each pixel's cell or 0."""
    rng, (y, x) = np.random.default_rng(seed), np.ogrid[: shape[0], : shape[1]]
    cells = np.zeros(shape, np.int32)
    for number in range(1, 1 + shape[0] * shape[1] // (12 * radii[1] ** 2)):
        row, column = rng.uniform(0, shape)
        cells[np.hypot(y - row, x - column) < rng.uniform(*radii)] = number
    stain = rng.uniform(0.75, 1.15, cells.max() + 1)[cells] * (cells > 0)
    stain = ndimage.gaussian_filter(stain, 0.8) + ndimage.gaussian_filter(rng.normal(size=shape), 4)
    image = (225, 190, 210) - stain[..., None] * (100, 110, 50)
    image *= rng.uniform(0.9, 1.05) + rng.uniform(-0.08, 0.08) * (x / shape[1])[..., None]
    return (image + rng.normal(0, noise, image.shape)).clip(0, 255).astype(np.uint8), cells


def slide_strokes(cells):
    """Mark the middle of the first two cells as 1, and a line of background as 2."""
    markers = np.zeros(cells.shape, np.uint8)
    for number in np.unique(cells)[1:3]:
        markers[ndimage.binary_erosion(cells == number, iterations=3)] = 1
    markers[30:33, 20:120] = 2 * ~ndimage.binary_dilation(cells, iterations=4)[30:33, 20:120]
    return markers


def coins():
    """Return scikit-image's photograph, and a map of its 24 coins."""
    from skimage import data, filters, segmentation

    image = data.coins()
    seeds = np.select([image < 30, image > 150], [1, 2])
    metal = ndimage.binary_fill_holes(segmentation.watershed(filters.sobel(image), seeds) == 2)
    return image, ndimage.label(ndimage.binary_opening(metal, iterations=4))[0]


def count_found(found, objects):
    """Count the objects that are mostly found; give the share of the background that is too."""
    shares = ndimage.mean(found, objects, np.unique(objects)[1:])
    return int((shares > 0.8).sum()), found[~ndimage.binary_dilation(objects, iterations=2)].mean()
