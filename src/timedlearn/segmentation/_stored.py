"""A Segmenter's saved form: its settings, image and markers, and what the map was learned from.

Regions, maps and forests are full of indices that native code trusts, so they are never stored.
Loading works them out again, which takes as long as set-up and one update.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._checks import check_stored, images
from timedlearn.segmentation import _objectmap, _state
from timedlearn.segmentation._scene import Recipe
from timedlearn.segmentation._state import Settings, Setup, State


def export(setup: Setup, state: State, labels: NDArray[Any]) -> dict[str, Any]:
    scene, lesson = setup.scene, state.lesson
    features = scene.features and scene.features.values.reshape(*scene.shape, -1)
    return {
        "image": scene.image.values.reshape(*scene.shape, -1),
        "features": features,
        "blocks": np.array([scene.recipe.block, scene.recipe.map_block]),
        "markers": state.marks.dense(scene.shape),
        "labels": labels,
        "learned_from": lesson and np.flatnonzero(lesson.marked),
        "classifier": lesson and lesson.classifier,
    }


def restore(settings: Settings, stored: dict[str, Any]) -> tuple[Setup, State, NDArray[Any]]:
    """Check what `export` gave; return the set-up, the state and the labels."""
    image, shapes = images.arrange(stored["image"], -1)
    features, shape = stored["features"], shapes[0]
    features = None if features is None else images.check_features(features, shapes)[0]
    blocks = check_stored(stored, "blocks", "i", (2, 3), 1, max(shape)).tolist()
    markers = images.check_markers(stored["markers"], shapes)
    labels = check_stored(stored, "labels", "iu", shape, 1)

    recipe = Recipe(tuple(blocks[0]), tuple(blocks[1]))
    setup = _state.set_up(settings, images.check_pixels("image", image), features, shape, recipe)
    marks, lesson, marked = _state.reduce(setup.scene, markers), None, None
    if stored["learned_from"] is not None:
        lesson = _restore_lesson(setup, len(marks.classes), stored)
        marked = _objectmap.marked_cells(setup.scene, marks.working, marks.classes)
    return setup, _state.compete(setup, marks, lesson, marked), labels


def _restore_lesson(setup: Setup, n_classes: int, stored: dict[str, Any]) -> _state.Lesson:
    if not _state.can_map(setup, n_classes):
        raise ValueError("Its object map does not suit its markers.")
    shape = n_classes, setup.scene.texture.size
    marked = np.zeros(shape, bool)
    marked.flat[check_stored(stored, "learned_from", "i", (None,), 0, math.prod(shape) - 1)] = True
    classifier = stored["classifier"]
    if not marked.any(axis=1).all() or (classifier is not None) != setup.settings.uses_classifier:
        raise ValueError("Its object map does not suit its markers.")
    return _state.learn(setup, marked, classifier)
