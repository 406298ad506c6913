"""One update, as a function from the last state and the markers to a new state.

States are never changed, so an error or a cancellation leaves the last one whole, and undoing is
going back to an earlier one. Work is sized from the time limit and not from the clock, so labels
depend on the machine's load only when the limit is nearly missed.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from timedlearn._checks import Pixels
from timedlearn._runtime import Timer, attempt, checkpoint
from timedlearn.segmentation import _forest, _grid, _objectmap, _palette
from timedlearn.segmentation._objectmap import Mask, ObjectMap
from timedlearn.segmentation._refine import refine
from timedlearn.segmentation._regions import Regions, find_regions
from timedlearn.segmentation._scene import Recipe, Scene, prepare

REACHES = ("auto", "connected", "similar")

_LEARNING_SHARE = 0.4  # of the time limit
_CLOSING_SHARE = 0.1  # kept back from refinement, for its longest step that cannot be cancelled
_MAP_VALUES_A_SECOND = 2**21  # labels times cells
_MOST_MAP_VALUES = 2**25
_ALWAYS_MAPPED = 8  # labels


class Settings(NamedTuple):
    seconds: float
    threads: int
    estimator: Any
    reach: str

    @property
    def uses_classifier(self) -> bool:
        return self.estimator is not None or self.reach == "similar"


class Setup(NamedTuple):
    """All that does not depend on the markers."""

    settings: Settings
    scene: Scene
    regions: Regions | None  #: None if the image is one cell
    palette: _palette.Palette | None  #: None unless updates use the classifier


class Lesson(NamedTuple):
    """What was learned from one set of markers."""

    marked: Mask  #: (class, cell)
    classifier: Any  #: None unless updates use one
    object_map: ObjectMap


class Marks(NamedTuple):
    """The markers, in the forms that an update needs."""

    positions: NDArray[np.intp]  #: of the marked pixels, in the flattened image
    values: NDArray[Any]  #: their labels
    working: NDArray[Any]  #: the markers on the working grid
    classes: NDArray[Any]  #: the labels among those

    def dense(self, shape: tuple[int, ...]) -> NDArray[Any]:
        markers = np.zeros(shape, self.values.dtype)
        markers.ravel()[self.positions] = self.values
        return markers


class State(NamedTuple):
    marks: Marks
    lesson: Lesson | None  #: None if there is no map
    seeds: NDArray[Any]  #: on the working grid: the label of each pixel that starts paths, or 0
    forest: _forest.Forest
    method: str

    def size(self) -> int:
        """Count its bytes, as if it shared nothing with other states."""
        learned = () if self.lesson is None else (self.lesson.marked, *self.lesson.object_map)
        arrays = (*self.marks, self.seeds, *self.forest, *learned)
        return sum(array.nbytes for array in arrays)


def set_up(
    settings: Settings,
    image: Pixels,
    features: Pixels | None,
    shape: tuple[int, ...],
    recipe: Recipe,
) -> Setup:
    scene = prepare(image, features, shape, recipe, settings.threads)
    regions = find_regions(scene.planes, scene.texture) if scene.texture.size > 1 else None
    palette = _palette.describe(scene, settings.threads) if settings.uses_classifier else None
    return Setup(settings, scene, regions, palette)


def reduce(scene: Scene, markers: NDArray[Any]) -> Marks:
    positions = np.flatnonzero(markers != 0)
    working = _grid.block_max(markers.reshape(scene.grid), scene.recipe.block)
    return Marks(positions, markers.ravel()[positions], working, np.unique(working[working != 0]))


def advance(setup: Setup, last: State | None, marks: Marks, relearn: bool | None) -> State:
    """Bring the map and the forest up to date with `marks`."""
    marked = None
    if can_map(setup, len(marks.classes)):
        marked = _objectmap.marked_cells(setup.scene, marks.working, marks.classes)
    if last is None or relearn or _is_stale(last, marks.classes, marked, relearn):
        return compete(setup, marks, None if marked is None else learn(setup, marked), marked)

    seeds = _seeds(setup, marks, last.lesson, marked)
    forest = _forest.mend(last.forest, last.seeds != 0, seeds != 0)
    return State(marks, last.lesson, seeds, forest, "differential")


def can_map(setup: Setup, n_labels: int) -> bool:
    values = min(_MAP_VALUES_A_SECOND * setup.settings.seconds, _MOST_MAP_VALUES)
    return 2 <= n_labels <= max(_ALWAYS_MAPPED, values / setup.scene.texture.size)


def learn(setup: Setup, marked: Mask, classifier: Any = None) -> Lesson:
    """Make the object map from the `marked` cells, training a classifier if one is lacking."""
    settings, scene, regions, palette = setup
    assert regions is not None  # two labels take two cells
    looks = None
    if palette is not None:
        if classifier is None:
            seconds = _LEARNING_SHARE * settings.seconds
            classifier = _palette.train(
                palette, marked, settings.estimator, seconds, settings.threads
            )
        looks = _palette.probabilities(classifier, palette, len(marked))
    if looks is not None and settings.reach == "similar":
        object_map = _objectmap.by_looks(scene, looks, settings.threads)
    else:
        framed = settings.reach == "auto"
        object_map = _objectmap.by_paths(scene, regions, marked, looks, framed, settings.threads)
    return Lesson(marked, classifier, object_map)


def compete(setup: Setup, marks: Marks, lesson: Lesson | None, marked: Mask | None) -> State:
    """Run the full IFT on the weights that `lesson` gives; `marked` are the cells of `marks`."""
    object_map = None if lesson is None else lesson.object_map
    weights = _objectmap.pixel_weights(setup.scene, object_map, setup.settings.threads)
    seeds = _seeds(setup, marks, lesson, marked)
    return State(marks, lesson, seeds, _forest.grow(weights, seeds != 0), "full")


def labels_of(setup: Setup, state: State, timer: Timer) -> tuple[NDArray[Any], str]:
    """Return the labels of the image's own pixels, and the resolution that they reached."""
    reserve = _CLOSING_SHARE * setup.settings.seconds if timer.end < math.inf else 0
    coarse, timer = state.forest.labels(state.seeds), timer.within(None, reserve=reserve)
    return _enlarge(setup.scene, coarse, state.marks.positions, state.marks.values, timer)


def apply(setup: Setup, state: State, other: Scene) -> NDArray[Any]:
    """Label an image that has no markers: the cells that the classifier is sure of compete."""
    classes, threads = state.marks.classes, setup.settings.threads
    if len(classes) == 1:
        return np.full(other.shape, classes[0])
    if state.lesson is None:
        raise ValueError(f"{len(classes)} labels are too many to learn at this time limit.")
    classifier = state.lesson.classifier
    if classifier is None:
        marked = _objectmap.marked_cells(setup.scene, state.marks.working, classes)
        known = _palette.describe(setup.scene, threads)
        classifier = _palette.train(known, marked, None, math.inf, threads)
    palette = _palette.describe(other, threads)
    looks = _palette.probabilities(classifier, palette, len(classes))
    object_map = _objectmap.by_looks(other, looks, threads)
    sure = object_map.sure if object_map.sure.any() else 1 + object_map.planes.argmax(axis=0)
    seeds = _add_seeds(other, np.zeros(other.edges.shape, classes.dtype), sure, classes)
    forest = _forest.grow(_objectmap.pixel_weights(other, object_map, threads), seeds != 0)
    unmarked = state.marks.positions[:0], state.marks.values[:0]
    return _enlarge(other, forest.labels(seeds), *unmarked, Timer(None))[0]


def _is_stale(
    last: State, classes: NDArray[Any], marked: Mask | None, relearn: bool | None
) -> bool:
    if marked is None or last.lesson is None:
        return not (marked is None and last.lesson is None)
    if not np.array_equal(classes, last.marks.classes):
        return True
    known, _, object_map = last.lesson
    return relearn is None and _objectmap.is_stale(object_map, known, marked)


def _seeds(setup: Setup, marks: Marks, lesson: Lesson | None, marked: Mask | None) -> NDArray[Any]:
    if lesson is None or marked is None or setup.regions is None:
        return marks.working
    sure = _objectmap.give_way(lesson.object_map.sure, setup.regions, marked)
    return _add_seeds(setup.scene, marks.working, sure, marks.classes)


def _add_seeds(
    scene: Scene, working: NDArray[Any], sure: NDArray[Any], classes: NDArray[Any]
) -> NDArray[Any]:
    """Let the `sure` cells start paths too, wherever the `working` grid has no marker."""
    labels = np.insert(classes, 0, 0).take(sure)
    seeds = _grid.repeat(labels, scene.recipe.map_block, working.shape)
    np.copyto(seeds, working, where=working != 0)
    return seeds


def _enlarge(
    scene: Scene,
    coarse: NDArray[Any],
    positions: NDArray[np.intp],
    values: NDArray[Any],
    timer: Timer,
) -> tuple[NDArray[Any], str]:
    if coarse.shape == scene.grid:
        return coarse.reshape(scene.shape), "full"
    labels, marked = (
        _grid.repeat(coarse, scene.recipe.block, scene.grid),
        np.zeros(scene.grid, bool),
    )
    labels.ravel()[positions], marked.ravel()[positions] = values, True
    refined = attempt(timer, refine, scene, coarse, marked, labels)
    checkpoint()  # a deadline around the caller is not ours to absorb
    return labels.reshape(scene.shape), "coarse" if refined is None else "coarse-to-fine"
