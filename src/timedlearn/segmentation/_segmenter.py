"""Interactive segmentation (Saito et al., PLoS ONE, 2015, Fig. 1).

Markers train a pixel classifier, its object map sharpens the pixel weights, and the markers compete
by optimum paths. An update builds a whole new state and assigns it last, so an error or Ctrl-C
leaves the previous one. Work is sized from the time limit and not from the clock, so the labels
depend on the machine's load only when the limit is nearly missed.
"""

import math
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from timedlearn._engine.deadline import Cancelled, DeadlineWarning, Timer, checkpoint
from timedlearn._engine.threads import thread_count
from timedlearn._engine.validation import check_seconds, images
from timedlearn.segmentation import _forest, _grid, _objectmap
from timedlearn.segmentation._refine import compact, refine
from timedlearn.segmentation._scene import Scene, prepare

# Set by the timings of bench/test_segmentation.py.
_LEARNING_SHARE = 0.4  # of the time limit
_CLOSING_SHARE = 0.1  # kept back from refinement, for its longest step that cannot be cancelled
_MAP_VALUES_A_SECOND = 2**21  # labels times cells
_MOST_MAP_VALUES = 2**25
_ALWAYS_MAPPED = 8  # labels


class Report(NamedTuple):
    """How an update was answered; see `Segmenter`."""

    method: str
    resolution: str
    block: tuple[int, ...]
    used_map: bool
    elapsed: float


class _State(NamedTuple):
    scene: Scene
    markers: NDArray[Any]  # on the working grid
    classes: NDArray[Any]
    learned: _objectmap.ObjectMap | None
    forest: _forest.Forest


class Segmenter:
    """Cut an image into objects from markers, answering each stroke within a time limit.

    Parameters
    ----------
    image : array-like
        Shape (height, width) or (depth, height, width), with an optional last axis of channels.
        Any real dtype and range. Three channels are taken as RGB, and four as RGBA. At most 2**27
        pixels and 2**29 values.
    time_limit : float or None, default=1.0
        Seconds for each `update`. An image too large for it is segmented coarse to fine.
    n_jobs : int, optional
        Threads; by default every usable core.
    features : array-like or callable, optional
        What the classifier sees of each pixel, in place of Lab colour at two scales: one value or
        vector a pixel, or a function that makes them from `image`. They are shifted and scaled
        together to the range 0 to 1.
    estimator : scikit-learn classifier, optional
        The pixel classifier, in place of `OPFClassifier`. It is cloned.
    channel_axis : "auto", int or None, default="auto"
        The axis of channels; None if there is none. With "auto", the last of three axes holds
        channels if it is at most 4 long; from 5 to 256, the shape of the first markers decides.

    Attributes
    ----------
    labels_ : ndarray
        What the last `update` returned.
    classes_ : ndarray
        The labels that compete, in rising order.
    object_map_ : ndarray of float32, the markers' shape + (n_classes,)
        Each pixel's membership of each of `classes_`, summing to 1.
    weights_, costs_ : ndarray of uint16, the markers' shape
        The pixel weights, and the least over paths from a marker of the largest weight entered.
    report_ : named tuple
        ``method`` is "full" or "differential". ``resolution`` is "full", "coarse-to-fine", or
        "coarse" if time ran out before the borders were refined. ``block`` is the size of a coarse
        pixel. ``used_map`` is False if the image's gradient alone gave the weights. ``elapsed`` is
        in seconds.

    Examples
    --------
    >>> segmenter = Segmenter([[0, 0, 0, 9, 9, 9]])
    >>> segmenter.update([[3, 0, 0, 0, 0, 7]])
    array([[3, 3, 3, 7, 7, 7]])
    """

    labels_: NDArray[Any]
    report_: Report

    def __init__(
        self,
        image: ArrayLike,
        *,
        time_limit: float | None = 1.0,
        n_jobs: int | None = None,
        features: ArrayLike | Callable[[NDArray[Any]], ArrayLike] | None = None,
        estimator: Any = None,
        channel_axis: int | str | None = "auto",
    ) -> None:
        check_seconds("time_limit", time_limit)
        if estimator is not None and not all(hasattr(estimator, m) for m in ("fit", "predict")):
            raise ValueError(f"estimator must be a scikit-learn classifier; got {estimator!r}.")
        self._seconds = math.inf if time_limit is None else time_limit
        self._threads, self._estimator = thread_count(n_jobs), estimator
        array, shapes = images.arrange(image, channel_axis)
        pixels, described = images.check_pixels("image", array), None
        if features is not None:
            given = features(np.asarray(image)) if callable(features) else features
            described, shapes = images.check_features(given, shapes)
        # An ambiguous array is prepared both ways, so that the first update keeps its limit too.
        self._scenes = {
            shape: prepare(pixels, described, shape, self._seconds, self._threads)
            for shape in shapes
        }
        self._image = compact(pixels)
        self._state: _State | None = None

    def update(self, markers: ArrayLike, *, relearn: bool | None = None) -> NDArray[Any]:
        """Segment the image from `markers`, reusing what the last call left valid.

        Parameters
        ----------
        markers : array-like of int, the shape of the image without its channels
            All the markers, old and new: 0 where unmarked, and a positive label elsewhere.
        relearn : bool, optional
            Whether to learn the object map afresh. By default that happens when the markers have
            changed enough. It always happens when a label appears or disappears.

        Returns
        -------
        ndarray
            Each pixel's label, with the shape and integer dtype of `markers`.

        Raises
        ------
        ValueError
            If there are no markers, or they are malformed. The last state is kept.
        """
        deadline = Timer(self._seconds)
        markers = images.check_markers(markers, list(self._scenes))
        scene = self._scenes[markers.shape]
        markers = markers.reshape(scene.grid)
        state, method = self._compete(scene, _grid.block_max(markers, scene.block), relearn)
        labels, resolution = state.forest.labels(state.markers), "full"
        if labels.shape != scene.grid:
            labels, resolution = self._enlarge(scene, labels, markers, deadline)
        block, used_map = scene.block[-len(scene.shape) :], state.learned is not None
        report = Report(method, resolution, block, used_map, deadline.elapsed())

        self._scenes, self._state = {scene.shape: scene}, state
        self.labels_, self.report_ = labels.reshape(scene.shape), report
        if report.elapsed > self._seconds:
            message = f"update took {report.elapsed:.3g} s, over its limit of {self._seconds:g} s."
            warnings.warn(message, DeadlineWarning, stacklevel=2)
        return self.labels_

    @property
    def classes_(self) -> NDArray[Any]:
        return self._last().classes.copy()

    @property
    def object_map_(self) -> NDArray[np.float32]:
        state = self._last()
        scene = state.scene
        if state.learned is None:
            labels = self._full_size(state.forest.labels(state.markers))
            return (labels[..., None] == state.classes).astype(np.float32)
        planes = np.empty((len(state.classes), *scene.grid), np.float32)
        for plane, coarse in zip(planes, state.learned.planes, strict=True):
            fine = _grid.interpolate(coarse, _grid.nest(scene.block, scene.map_block), scene.grid)
            np.clip(fine, 0, 1, out=plane)
        return np.moveaxis(planes.reshape(-1, *scene.shape), 0, -1)

    @property
    def weights_(self) -> NDArray[np.uint16]:
        return self._full_size(self._last().forest.weights)

    @property
    def costs_(self) -> NDArray[np.uint16]:
        return self._full_size(self._last().forest.costs)

    def _compete(
        self, scene: Scene, markers: NDArray[Any], relearn: bool | None
    ) -> tuple[_State, str]:
        """Bring the map and the forest up to date with `markers` on the working grid."""
        marked = markers != 0
        positions = np.flatnonzero(marked)
        labels = markers.ravel()[positions]
        classes, last = np.unique(labels), self._state
        seeds = learned = None
        if self._can_map(scene, len(classes)):
            seeds = _objectmap.seed_cells(scene, positions, labels, classes)

        if last is None or relearn:
            stale = True
        elif seeds is None or last.learned is None:
            stale = not (seeds is None and last.learned is None)
        elif not np.array_equal(classes, last.classes):
            stale = True
        else:
            stale = relearn is None and _objectmap.is_stale(scene, last.learned, seeds)
        if last is not None and not stale:
            forest = _forest.mend(last.forest, last.markers != 0, marked)
            return _State(scene, markers, classes, last.learned, forest), "differential"

        if seeds is not None:
            seconds = _LEARNING_SHARE * self._seconds if self._seconds < math.inf else None
            table = _objectmap.classify(scene, seeds, self._estimator, seconds, self._threads)
            learned = _objectmap.spread(scene, seeds, table, self._threads)
        forest = _forest.grow(_objectmap.pixel_weights(scene, learned, self._threads), marked)
        return _State(scene, markers, classes, learned, forest), "full"

    def _can_map(self, scene: Scene, n_labels: int) -> bool:
        values = min(_MAP_VALUES_A_SECOND * self._seconds, _MOST_MAP_VALUES)
        return 2 <= n_labels <= max(_ALWAYS_MAPPED, values / len(scene.rows))

    def _enlarge(
        self, scene: Scene, coarse: NDArray[Any], markers: NDArray[Any], deadline: Timer
    ) -> tuple[NDArray[Any], str]:
        labels, marked = _grid.repeat(coarse, scene.block, scene.grid), markers != 0
        np.copyto(labels, markers, where=marked)
        try:
            with deadline.within(None, reserve=_CLOSING_SHARE * self._seconds).enforced():
                checkpoint()
                refine(scene, self._image, coarse, marked, labels)
        except Cancelled:
            checkpoint()  # a deadline around `update` is not ours to absorb
            return labels, "coarse"
        return labels, "coarse-to-fine"

    def _last(self) -> _State:
        if self._state is None:
            raise AttributeError("This Segmenter has no result yet: call update(markers) first.")
        return self._state

    def _map_cells(self) -> _grid.Planes | None:
        """Return the object map on its own small grid, which is all that a screen needs."""
        learned = self._last().learned
        return None if learned is None else learned.planes

    def _full_size(self, values: NDArray[Any]) -> NDArray[Any]:
        scene = self._last().scene
        return _grid.repeat(values.copy(), scene.block, scene.grid).reshape(scene.shape)
