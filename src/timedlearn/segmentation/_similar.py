"""The reach "similar" under a time limit: label a small copy of the image, then what time allows.

Each copy shows what a pixel costs, and is the answer if the next one runs out of time. A
copy is classified afresh at its own scale, from the same strokes.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from timedlearn._checks import Shape
from timedlearn._runtime import Cost, Timer, attempt, checkpoint
from timedlearn.segmentation import _grid
from timedlearn.segmentation._classifier import PixelClassifier
from timedlearn.segmentation._grid import ALWAYS_WHOLE, PIXEL, Planes
from timedlearn.segmentation._images import Strokes, classes_of, learn

_FIRST_FOR_ESTIMATOR = 2**14  # pixels; the user's classifier may be slow
_CLOSING_SHARE = 0.05  # of the time limit, for the longest step that cannot be cancelled


class Classified(NamedTuple):
    classes: NDArray[Any]
    classifier: PixelClassifier
    block: Shape
    numbers: NDArray[np.uint8]  #: each cell's place in `classes`
    seconds: float  #: that it took

    def size(self) -> int:
        return self.numbers.nbytes

    def labels(self, strokes: Strokes, timer: Timer) -> tuple[NDArray[Any], str]:
        labels = _grid.repeat(self.classes[self.numbers], self.block, strokes.image.grid)
        return strokes.paint(labels), "full" if self.block == PIXEL else "coarse"

    def memberships(self, strokes: Strokes) -> tuple[Planes, Shape]:
        return self.classifier.memberships(strokes.image.features_on(self.block)), self.block


def classify(strokes: Sequence[Strokes], last: Classified | None, timer: Timer) -> Classified:
    """Label the image of the first `strokes`, from them all."""
    image, settings = strokes[0].image, strokes[0].image.settings

    def on(block: Shape, classifier: PixelClassifier | None = None) -> Classified:
        taken, classifier = Timer(None), classifier or learn(strokes, block)
        numbers = classifier.classify(image.features_on(block))
        return Classified(classes_of(strokes), classifier, block, numbers, taken.elapsed())

    first = ALWAYS_WHOLE if settings.estimator is None else _FIRST_FOR_ESTIMATOR
    block = _grid.block_within(image.grid, first)
    was_quick = last is not None and last.block == PIXEL and 3 * last.seconds < settings.seconds
    if block == PIXEL or timer.end == math.inf or was_quick:
        return on(PIXEL)
    # Writing the labels takes about as long as reading the markers did.
    closing = _CLOSING_SHARE * settings.seconds + 2 * timer.elapsed()
    cost, learning = Cost(fixed=True), Timer(None)
    classifier = learn(strokes, block)
    reserve = closing + (settings.estimator is not None) * learning.elapsed()
    image.features_on(block).cache.clear()  # so that the filters are timed too
    result = on(block, classifier)
    while True:
        cost.observe(result.numbers.size, result.seconds)
        affordable = cost.within(timer.remaining() - reserve, math.prod(image.grid))
        block = _grid.block_within(image.grid, max(affordable, result.numbers.size))
        if math.prod(block) >= math.prod(result.block):
            return result
        finer = attempt(timer.within(None, reserve=closing), on, block)
        checkpoint()  # a deadline around the caller is not ours to absorb
        if finer is None:
            return result
        result = finer
