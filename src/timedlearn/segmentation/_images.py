"""An image with what has been worked out for it, and the strokes drawn on one."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from timedlearn._checks import Pixels, Shape
from timedlearn.segmentation import _bank, _channels, _classifier, _grid, _scene
from timedlearn.segmentation._classifier import MOST_LABELS, Features, PixelClassifier
from timedlearn.segmentation._grid import PIXEL

_LEARNING_SHARE = 0.2  # of the time limit, for the user's estimator


class Settings(NamedTuple):
    seconds: float
    threads: int
    estimator: Any
    reach: str
    spacing: Any  #: None, a length, or one for each axis
    is_colour: bool


class Prepared:
    """An image whose pixels have `shape`. If it is `like` another, it is described as that one is.

    What depends on no marker is worked out when first needed, and kept.
    """

    def __init__(
        self,
        settings: Settings,
        image: Pixels,
        features: Pixels | None,
        shape: Shape,
        like: "Prepared | None" = None,
    ) -> None:
        self.settings, self.shape, self.grid = settings, shape, (1, *shape)[-3:]
        self.image = image._replace(values=image.values.reshape(*self.grid, -1))
        self.features = features and features._replace(
            values=features.values.reshape(*self.grid, -1)
        )
        self.values = (self.features or self.image).values  #: what the classifier sees
        self.bank: _bank.Bank = self._fit_bank() if like is None else like.bank
        self._shifts = np.zeros(len(self.bank.scaling.gains), np.float32)
        if like is not None:
            self._shifts = _classifier.find_shifts(self.bank, self.values, like.values)
        self._described: dict[Shape, Features] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_described": {}}

    @cached_property
    def scene(self) -> _scene.Scene:
        seen, (seconds, threads, *_) = (self.values, self.bank.scaling), self.settings
        if self.features is None:
            return _scene.prepare(seen, None, seconds, threads)
        scaling = _channels.fit_scaling(self.image, self.settings.is_colour)
        return _scene.prepare((self.image.values, scaling), seen, seconds, threads)

    def features_on(self, block: Shape, keep: bool = True) -> Features:
        """Return the features on cells of `block`. Those of the last two blocks are kept."""
        features = self._described.get(block) or Features(
            self.bank, self.values, self._shifts, block, self.settings.threads, keep
        )
        if keep:
            others = [each for each in self._described.items() if each[0] != block]
            self._described = dict([*others[-1:], (block, features)])
        return features

    def _fit_bank(self) -> _bank.Bank:
        if self.features is None:
            scaling = _channels.fit_scaling(self.image, self.settings.is_colour)
        else:
            scaling = _channels.fit_scaling(self.features, False, most_channels=np.inf)
        spacing = self.settings.spacing
        spacing = spacing and tuple(np.broadcast_to(spacing, len(self.shape)).tolist())
        steps = _bank.find_steps(self.values, spacing, scaling)
        return _bank.Bank(scaling, steps, len(self.shape), self.features is not None)


class Strokes(NamedTuple):
    """The markers on one image."""

    image: Prepared
    positions: NDArray[np.intp]  #: of the marked pixels, in the flattened image
    values: NDArray[Any]  #: their labels
    classes: NDArray[Any]  #: the distinct labels, rising
    examples: dict[Shape, tuple[_bank.Bytes, NDArray[Any]]]  #: rows and labels so far, by block

    @classmethod
    def of(cls, image: Prepared, markers: NDArray[Any]) -> Self:
        positions = np.flatnonzero(markers != 0)
        values = markers.ravel()[positions]
        return cls(image, positions, values, np.unique(values), {})

    def dense(self) -> NDArray[Any]:
        return self.paint(np.zeros(self.image.shape, self.values.dtype))

    def paint(self, labels: NDArray[Any]) -> NDArray[Any]:
        """Give the marked pixels of `labels` their own label."""
        labels.ravel()[self.positions] = self.values
        return labels

    def matches(self, other: "Strokes") -> bool:
        return self.values.dtype == other.values.dtype and all(
            map(np.array_equal, self[1:3], other[1:3])
        )

    def examples_on(self, block: Shape, keep: bool) -> tuple[_bank.Bytes, NDArray[Any]]:
        if block not in self.examples:
            chosen = _classifier.choose_examples(np.searchsorted(self.classes, self.values))
            cells = _grid.cells_of(self.positions[chosen], self.image.grid, block)
            rows = self.image.features_on(block, keep).at(cells)
            self.examples[block] = rows, self.values[chosen]
        return self.examples[block]


def classes_of(strokes: Sequence[Strokes]) -> NDArray[Any]:
    """Return all the labels, in the first markers' dtype if that holds them."""
    classes = np.unique(np.concatenate([each.classes.astype(np.uint64) for each in strokes]))
    dtype = strokes[0].values.dtype
    return classes.astype(dtype if classes[-1] <= np.iinfo(dtype).max else np.uint64)


def learn(
    strokes: Sequence[Strokes], block: Shape = PIXEL, is_timed: bool = True
) -> PixelClassifier:
    """Train on the strokes of all images; the first is the Segmenter's own."""
    image, classes = strokes[0].image, classes_of(strokes)
    if len(classes) > MOST_LABELS:
        raise ValueError(
            f"{len(classes)} labels are too many to learn by their looks; the limit is "
            f"{MOST_LABELS}. Give things of a kind one label, and part them with `objects`."
        )
    found = [each.examples_on(block, each.image is image) for each in strokes if len(each.values)]
    rows = np.concatenate([rows for rows, _ in found])
    labels = np.concatenate([classes.searchsorted(v.astype(classes.dtype)) for _, v in found])
    seconds, _, estimator, *_ = image.settings
    seconds = _LEARNING_SHARE * seconds if is_timed else np.inf
    return _classifier.train(rows, labels, image.bank, estimator, seconds)
