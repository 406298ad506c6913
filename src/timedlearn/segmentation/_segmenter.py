"""Interactive segmentation (Saito et al., PLoS ONE, 2015, Fig. 1): the public face of `_state`.

Markers give a fuzzy object map, the map sharpens the pixel weights, and the markers compete by
optimum paths. This module checks the input, and keeps the states that `undo` can go back to.
"""

import math
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from timedlearn._checks import check_choice, check_seconds, images
from timedlearn._runtime import (
    Capabilities,
    DeadlineWarning,
    Timer,
    capabilities_of,
    drafting,
    thread_count,
)
from timedlearn.segmentation import _forest, _grid, _objectmap, _state, _stored
from timedlearn.segmentation._scene import choose_grids, prepare
from timedlearn.segmentation._state import REACHES, Settings, Setup, State

_UNDO_STEPS, _UNDO_BYTES = 16, 2**27  # one step is kept, however large


class Report(NamedTuple):
    """How an update was answered; see `Segmenter`."""

    method: str
    resolution: str
    block: tuple[int, ...]
    used_map: bool
    elapsed: float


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
        What the classifier sees of each pixel, in place of its colour and texture: one value or
        vector a pixel, or a function that makes them from `image`. They are shifted and scaled
        together to the range 0 to 1.
    estimator : scikit-learn classifier, optional
        The pixel classifier, which tells labels apart by their looks. It is cloned.
    channel_axis : "auto", int or None, default="auto"
        The axis of channels; None if there is none. With "auto", the last of three axes holds
        channels if it is at most 4 long; from 5 to 256, the shape of the first markers decides.
    reach : {"auto", "connected", "similar"}, default="auto"
        How far a label goes. With "connected", each part of it touches one of its markers. With
        "similar", whatever looks like it gets it too. With "auto", objects are connected, but the
        background goes on behind them; which label that is follows from where the markers lie.

    Attributes
    ----------
    labels_ : ndarray
        What the last `update` or `undo` returned.
    markers_ : ndarray
        The markers that gave it.
    classes_ : ndarray
        The labels that compete, in rising order.
    object_map_ : ndarray of float32, the markers' shape + (n_classes,)
        Each pixel's membership of each of `classes_`, summing to 1.
    uncertainty_ : ndarray of float32, the markers' shape
        From 0 to 1; highest where the next stroke is likely to help most, and 0 on markers.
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
        reach: str = "auto",
    ) -> None:
        settings = self._configure(time_limit, n_jobs, estimator, channel_axis, reach)
        self._describe = features if callable(features) else None
        array, shapes = images.arrange(image, channel_axis)
        pixels, described = images.check_pixels("image", array, copy=True), None
        if features is not None:
            given = features(np.asarray(image)) if callable(features) else features
            described, shapes = images.check_features(given, shapes, copy=True)
        # An ambiguous array is prepared both ways, so that the first update keeps its limit too.
        self._setups = {
            shape: _state.set_up(
                settings, pixels, described, shape, choose_grids(shape, settings.seconds)
            )
            for shape in shapes
        }
        self._states: tuple[State, ...] = ()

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
        timer = Timer(self._settings.seconds)
        markers = images.check_markers(markers, list(self._setups))
        setup, last = self._setups[markers.shape], self._states[-1] if self._states else None
        state = _state.advance(setup, last, _state.reduce(setup.scene, markers), relearn)
        earlier = self._states[-_UNDO_STEPS:]
        while len(earlier) > 1 and sum(each.size() for each in earlier) > _UNDO_BYTES:
            earlier = earlier[1:]
        self._show(setup, (*earlier, state), timer)
        if (taken := self.report_.elapsed) > (limit := self._settings.seconds):
            message = f"update took {taken:.3g} s, over its limit of {limit:g} s."
            warnings.warn(message, DeadlineWarning, stacklevel=2)
        return self.labels_

    def undo(self) -> NDArray[Any]:
        """Go back to the result, and the `markers_`, before the last `update`.

        It may be called again, for up to 16 updates, or as many as fit in 128 MB.

        Returns
        -------
        ndarray
            The labels of that result.

        Raises
        ------
        ValueError
            If no earlier result is kept. The present one stays.
        """
        if len(self._states) < 2:
            raise ValueError("There is nothing to undo: no earlier result is kept.")
        self._show(self._last()[0], self._states[:-1], Timer(None))
        return self.labels_

    def predict(self, image: ArrayLike, *, features: ArrayLike | None = None) -> NDArray[Any]:
        """Label another image of the same kind, by what the markers taught about looks.

        Every look-alike is found, whatever `reach` is. The time limit does not apply.

        Parameters
        ----------
        image : array-like
            Of any size, but with the axes, channels, magnification and range of values of the
            image that was marked.
        features : array-like, optional
            This image's features, if the Segmenter was given some. A function that it was given
            is called again instead, but is not saved with it.

        Returns
        -------
        ndarray
            Each pixel's label, with the dtype of the markers.

        Raises
        ------
        ValueError
            If nothing is marked yet, or the image is not of that kind.
        """
        if not self._states:
            raise ValueError("This Segmenter has learned nothing yet: call update(markers) first.")
        setup, state = self._last()
        known = setup.scene
        pixels, shape = images.check_like(image, self._axis, known.image, known.shape)
        if features is None and self._describe is not None:
            features = self._describe(np.asarray(image))
        described = images.check_features_like(features, shape, known.features, known.shape)
        other = prepare(pixels, described, shape, known.recipe, setup.settings.threads)
        return _state.apply(setup, state, other)

    @property
    def classes_(self) -> NDArray[Any]:
        return self._last()[1].marks.classes.copy()

    @property
    def markers_(self) -> NDArray[Any]:
        setup, state = self._last()
        return state.marks.dense(setup.scene.shape)

    @property
    def object_map_(self) -> NDArray[np.float32]:
        if (planes := self._map_cells()) is None:
            state = self._last()[1]
            labels = self._full_size(state.forest.labels(state.seeds))
            return (labels[..., None] == state.marks.classes).astype(np.float32)
        return np.moveaxis(self._smoothly_enlarged(planes), 0, -1)

    @property
    def uncertainty_(self) -> NDArray[np.float32]:
        setup, state = self._last()
        if (planes := self._map_cells()) is None:
            return np.zeros(setup.scene.shape, np.float32)
        (doubt,) = self._smoothly_enlarged(_objectmap.doubt(planes, setup.settings.threads)[None])
        doubt.ravel()[state.marks.positions] = 0
        return doubt

    @property
    def weights_(self) -> NDArray[np.uint16]:
        return self._full_size(self._last()[1].forest.weights)

    @property
    def costs_(self) -> NDArray[np.uint16]:
        state = self._last()[1]
        forest, marked = state.forest, state.marks.working != 0
        if not np.array_equal(marked, state.seeds != 0):  # the forest has other roots too
            forest = _forest.grow(forest.weights, marked)
        return self._full_size(forest.costs)

    def __repr__(self) -> str:
        shape = " or ".join(" x ".join(map(str, shape)) for shape in self._setups)
        return f"Segmenter(<{shape} pixels>, reach={self._settings.reach!r})"

    def _configure(
        self, time_limit: Any, n_jobs: Any, estimator: Any, channel_axis: Any, reach: Any
    ) -> Settings:
        check_seconds("time_limit", time_limit)
        check_choice("reach", reach, REACHES)
        if estimator is not None and not all(hasattr(estimator, m) for m in ("fit", "predict")):
            raise ValueError(f"estimator must be a scikit-learn classifier; got {estimator!r}.")
        seconds = math.inf if time_limit is None else time_limit
        self._settings = Settings(seconds, thread_count(n_jobs), estimator, reach)
        self._axis = channel_axis
        self._parameters = [time_limit, n_jobs, estimator, channel_axis, reach]
        return self._settings

    def _capabilities(self) -> Capabilities:
        estimator = self._settings.estimator
        is_foreign = estimator is not None and not capabilities_of(estimator).always_cancellable
        return Capabilities(cancellable=True, has_foreign_parts=is_foreign)

    def _show(self, setup: Setup, states: tuple[State, ...], timer: Timer) -> None:
        """Make the last of `states` the present one."""
        scene, state = setup.scene, states[-1]
        labels, resolution = _state.labels_of(setup, state, timer)
        block, used_map = scene.recipe.block[-len(scene.shape) :], state.lesson is not None
        with drafting(self) as draft:
            draft._setups, draft._states, draft.labels_ = {scene.shape: setup}, states, labels
            draft.report_ = Report(state.method, resolution, block, used_map, timer.elapsed())

    def _last(self) -> tuple[Setup, State]:
        if not self._states:
            raise AttributeError("This Segmenter has no result yet: call update(markers) first.")
        (setup,) = self._setups.values()
        return setup, self._states[-1]

    def _map_cells(self) -> _grid.Planes | None:
        """Return the object map on its own small grid, which is all that a screen needs."""
        lesson = self._last()[1].lesson
        return None if lesson is None else lesson.object_map.planes

    def _full_size(self, values: NDArray[Any]) -> NDArray[Any]:
        scene = self._last()[0].scene
        return _grid.repeat(values.copy(), scene.recipe.block, scene.grid).reshape(scene.shape)

    def _smoothly_enlarged(self, cells: _grid.Planes) -> _grid.Planes:
        scene = self._last()[0].scene
        block = _grid.nest(scene.recipe.block, scene.recipe.map_block)
        planes = np.empty((len(cells), *scene.grid), np.float32)
        for plane, coarse in zip(planes, cells, strict=True):
            np.clip(_grid.interpolate(coarse, block, scene.grid), 0, 1, out=plane)
        return planes.reshape(-1, *scene.shape)

    def _export(self) -> dict[str, Any]:
        if not self._states:
            raise ValueError("This Segmenter has nothing to save yet: call update(markers) first.")
        stored = _stored.export(*self._last(), self.labels_)
        return stored | {"parameters": self._parameters}

    @classmethod
    def _from_state(cls, stored: dict[str, Any]) -> Self:
        segmenter = cls.__new__(cls)
        setup, state, labels = _stored.restore(segmenter._configure(*stored["parameters"]), stored)
        segmenter._describe = None
        segmenter._show(setup, (state,), Timer(None))
        segmenter.labels_ = labels  # tied pixels may have gone the other way
        return segmenter
