"""The micrographs, the baseline in ilastik's manner, and a user who corrects the largest error."""

import functools

import numpy as np
from scipy import ndimage

from bench.strokes import line, scatter
from tests.support import shared_folder

BACKGROUND, FOREGROUND = 1, 2
SETS = ("em", "nuclei", "histology", "em3d")
_CORRECTION_LENGTH = 24  # pixels, as the given strokes


@functools.cache
def micrographs(name):
    """Return (image, strokes, truth) for each image of a set. The even ones are for tuning."""
    if name == "vessels":
        return [vessels(seed) for seed in range(10, 14)]
    with np.load(shared_folder() / "data" / "micrographs" / f"{name}.npz") as data:
        count = sum(key.startswith("image") for key in data)
        return [
            (data[f"image_{i}"], data[f"strokes_{i}"], data[f"truth_{i}"]) for i in range(count)
        ]


def vessels(seed, side=320):
    """Draw faint threads, 1 to 5 pixels wide, on a mottled ground, and some strokes on both."""
    rng, (shade, truth) = np.random.default_rng(seed), np.zeros((2, side, side))
    strokes = np.zeros(truth.shape, np.uint8)
    for number in range(16):
        turns = rng.uniform(0, 7) + ndimage.gaussian_filter1d(rng.normal(0, 0.15, 240), 4).cumsum()
        path = rng.uniform(0, side, 2) + np.c_[np.sin(turns), np.cos(turns)].cumsum(axis=0)
        path = path[((path >= 0) & (path < side)).all(axis=1)].astype(int)
        away = np.ones((2, side, side), bool)
        away[0, *path.T] = away[1, *path[:22].T] = False
        thread = ndimage.distance_transform_edt(away[0]) <= rng.choice([0.6, 0.8, 1, 1.5, 2.5])
        shade = np.maximum(
            shade, ndimage.gaussian_filter(1.0 * thread, 0.8) * rng.uniform(0.1, 0.25)
        )
        truth[thread] = 1
        if number < 7:
            strokes[thread & ndimage.maximum_filter(~away[1], 3)] = FOREGROUND
    scatter(strokes, truth == 0, BACKGROUND, 6, rng)
    ground = 130 + rng.uniform(-25, 25)
    for sigma, spread in ((40, 16), (4, 3), (1.2, 2.5)):
        mottle = ndimage.gaussian_filter(rng.normal(size=truth.shape), sigma)
        ground += spread * mottle / mottle.std()
    image = (1 - shade) * ground + rng.normal(0, 3, truth.shape)
    return image.clip(0, 255).astype(np.uint8), strokes, (1 + truth).astype(np.uint8)


def iou(labels, truth):
    found, wanted = labels == FOREGROUND, truth == FOREGROUND
    return (found & wanted).sum() / (found | wanted).sum()


def correct(markers, labels, truth):
    """Add the longest of some straight strokes through the deepest point of the largest error."""
    errors = [ndimage.label((labels != truth) & (truth == value))[0] for value in (1, 2)]
    sizes = [np.bincount(each.ravel(), minlength=2)[1:] for each in errors]
    which = int(sizes[1].max() > sizes[0].max())
    error = (errors[which] == 1 + sizes[which].argmax()).reshape(-1, *truth.shape[-2:])
    depth = error.sum(axis=(1, 2)).argmax()
    inside = ndimage.distance_transform_edt(np.pad(error[depth], 1))[1:-1, 1:-1]
    centre = np.array(np.unravel_index(inside.argmax(), inside.shape))
    strokes = []
    for angle in np.arange(8) * np.pi / 8:
        start = centre - _CORRECTION_LENGTH / 2 * np.array([np.sin(angle), np.cos(angle)])
        strokes.append(line(inside.shape, start, angle, _CORRECTION_LENGTH) & error[depth])
    markers = markers.copy()
    markers.reshape(error.shape)[depth][max(strokes, key=np.count_nonzero)] = 1 + which
    return markers


class Baseline:
    """scikit-image's filter bank and scikit-learn's forest, at their defaults, as a Segmenter."""

    def __init__(self, image):
        self.features = self.describe(image)

    @staticmethod
    def describe(image):
        from skimage.feature import multiscale_basic_features

        return multiscale_basic_features(image, channel_axis=-1 if image.shape[-1] == 3 else None)

    def update(self, markers):
        from sklearn.ensemble import RandomForestClassifier

        marked = markers > 0
        self.forest = RandomForestClassifier(random_state=0)
        self.forest.fit(self.features[marked], markers[marked])
        return np.where(marked, markers, self._label(self.features))

    def predict(self, image):
        return self._label(self.describe(image))

    def _label(self, features):
        rows = features.reshape(-1, features.shape[-1])
        return self.forest.predict(rows).reshape(features.shape[:-1])


def instances(name):
    with np.load(shared_folder() / "data" / "micrographs" / f"{name}.npz") as data:
        return [data[f"instances_{i}"] for i in range(len(micrographs(name)))]


def f1_of_objects(found, wanted):
    """Match objects that overlap by an IoU over 0.5, which no two can with a third."""
    found, wanted = (np.unique(each, return_inverse=True)[1].ravel() for each in (found, wanted))
    both = np.zeros((found.max() + 1, wanted.max() + 1))
    np.add.at(both, (found, wanted), 1)
    overlaps = both / (both.sum(axis=0) + both.sum(axis=1, keepdims=True) - both)
    return 2 * (overlaps[1:, 1:] > 0.5).sum() / (found.max() + wanted.max())
