"""The pixel classifier, and the palette that stands between it and the image.

Cells with like features share an entry of the palette, so a classifier is asked about a few
thousand rows however large the image is. Quantising is linear in the cells.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Timer, checkpoint, solo
from timedlearn._task import rank_within_group
from timedlearn.learning import TimedLearner
from timedlearn.opf import OPFClassifier
from timedlearn.segmentation import _grid
from timedlearn.segmentation._native import _palette
from timedlearn.segmentation._scene import Scene

_WIDE_SIGMA, _WIDE_GAIN, _TEXTURE_GAIN = 1.5, 0.5, 0.3  # of the smoothed features
_PALETTE_BITS = 11
_ROWS_A_BOX = 16  # that are measured to choose its cut
_EXAMPLES_A_LABEL = 1024
_FIRST_ROWS, _ITERATIONS = 256, 2
# The cost of the user's classifier is unknown, so it starts small and grows while there is time.
_FOREIGN_FIRST_ROWS, _FOREIGN_ITERATIONS = 64, 5


class Palette(NamedTuple):
    rows: NDArray[np.float32]  #: each cell's features
    codes: NDArray[np.intp]  #: each cell's entry
    entries: NDArray[np.float32]  #: the mean features of each entry's cells


def describe(scene: Scene, threads: int) -> Palette:
    """Give each cell its colour at two scales and its texture, or else the user's features."""
    planes = scene.planes
    if scene.features is None:
        wide = np.concatenate([_WIDE_GAIN * planes, _TEXTURE_GAIN * scene.texture[None]])
        planes = np.concatenate([planes, _grid.blur(wide, _WIDE_SIGMA, threads)])
    return quantise(np.ascontiguousarray(planes.reshape(len(planes), -1).T))


def quantise(rows: NDArray[np.float32]) -> Palette:
    """Group like rows by repeated halving."""
    boxes = np.zeros(len(rows), np.int32)
    for n_boxes in (2**level for level in range(_PALETTE_BITS)):
        # Odd, so that it seldom falls in step with the image's width.
        stride = len(rows) // (_ROWS_A_BOX * max(n_boxes, 256)) | 1
        moments = np.zeros((n_boxes, rows.shape[1] + 1, 2))
        axes, cuts = np.empty(n_boxes, np.int32), np.empty(n_boxes)
        _palette.split_boxes(solo(), rows, stride, boxes, moments, axes, cuts)
    counts = np.bincount(boxes)
    codes = (np.cumsum(counts > 0) - 1).take(boxes)
    sums = np.column_stack([np.bincount(codes, column) for column in rows.T])
    return Palette(rows, codes, (sums / counts[counts > 0, None]).astype(np.float32))


def train(
    palette: Palette,
    examples: NDArray[np.bool_],
    estimator: Any,
    seconds: float,
    threads: int,
) -> Any:
    """Learn a classifier from the (label, cell) `examples`, with a like number of each label."""
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(examples))
    labels, cells = np.divmod(chosen, len(palette.rows))
    kept = rank_within_group(labels) < _EXAMPLES_A_LABEL
    labels, cells = labels[kept], cells[kept]
    if estimator is None:
        learner = TimedLearner(OPFClassifier(n_jobs=threads), max_iter=_ITERATIONS)
        learner.initial_size = min(_FIRST_ROWS, len(cells))
    else:
        learner = TimedLearner(estimator, selection="random", max_iter=_FOREIGN_ITERATIONS)
        learner.initial_size = min(_FOREIGN_FIRST_ROWS, len(cells))
    # A scope limits it without a warning of its own: only the whole update's limit matters.
    learner.time_limit, learner.random_state = None, 0
    with Timer(seconds).enforced():
        learner.fit(palette.rows[cells], labels)
    checkpoint()
    return learner.estimator_


def probabilities(classifier: Any, palette: Palette, n_labels: int) -> NDArray[np.float32]:
    """Return the classifier's probability for each (label, cell)."""
    table = np.zeros((n_labels, len(palette.entries)), np.float32)
    if hasattr(classifier, "predict_proba"):
        table[classifier.classes_] = classifier.predict_proba(palette.entries).T
    else:
        table[classifier.predict(palette.entries), np.arange(table.shape[1])] = 1
    if not np.isfinite(table).all():
        name = type(classifier).__name__
        raise ValueError(f"{name} gave probabilities that are NaN or infinite.")
    return table.take(palette.codes, axis=1)
