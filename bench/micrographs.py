"""The micrographs, the baseline in ilastik's manner, and a user who corrects the largest error."""

import functools

import numpy as np
from scipy import ndimage

from bench.strokes import line
from tests.support import shared_folder

BACKGROUND, FOREGROUND = 1, 2
SETS = ("em", "nuclei", "histology", "em3d")
_CORRECTION_LENGTH = 24  # pixels, as the given strokes


@functools.cache
def micrographs(name):
    """Return (image, strokes, truth) for each image of a set. The even ones are for tuning."""
    with np.load(shared_folder() / "data" / "micrographs" / f"{name}.npz") as data:
        count = sum(key.startswith("image") for key in data)
        return [
            (data[f"image_{i}"], data[f"strokes_{i}"], data[f"truth_{i}"]) for i in range(count)
        ]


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
