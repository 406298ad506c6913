"""The public face of interactive segmentation: it checks the input, and keeps the states."""

import math
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from timedlearn._checks import check_choice, check_seconds, check_stored, images
from timedlearn._runtime import (
    Capabilities,
    DeadlineWarning,
    Timer,
    capabilities_of,
    drafting,
    thread_count,
)
from timedlearn.segmentation import _forest, _grid
from timedlearn.segmentation._classifier import PixelClassifier
from timedlearn.segmentation._cutout import CutOut
from timedlearn.segmentation._grid import ALWAYS_WHOLE, PIXEL
from timedlearn.segmentation._images import Prepared, Settings, Strokes, classes_of, learn
from timedlearn.segmentation._objects import find_objects
from timedlearn.segmentation._similar import Classified
from timedlearn.segmentation._state import State, next_state

if TYPE_CHECKING:
    import pandas as pd

REACHES = ("auto", "connected", "similar")

_UNDO_STEPS, _UNDO_BYTES = 16, 2**27  # one step is kept, however large
_UNCERTAINTY_SIGMA = 0.02  # of the image's side; about the reach of a stroke


class Report(NamedTuple):
    """How an update was answered; see `Segmenter`."""

    method: str
    resolution: str
    block: tuple[int, ...]
    used_map: bool
    elapsed: float


class Segmenter:
    """Label every pixel of an image from a few strokes, answering each within a time limit.

    Parameters
    ----------
    image : array-like
        Shape (height, width) or (depth, height, width), with an optional last axis of channels.
        Any real dtype and range. At most 2**27 pixels and 2**29 values.
    time_limit : float or None, default=1.0
        Seconds for each `update`. An image too large for it is segmented on a coarser grid.
    n_jobs : int, optional
        Threads; by default every usable core.
    features : array-like or callable, optional
        What the classifier sees of each pixel, in place of the filters: one value or vector a
        pixel, or a function that makes them from `image`. Each is scaled to the range 0 to 1.
    estimator : scikit-learn classifier, optional
        The pixel classifier, in place of the random trees. It is cloned.
    channel_axis : "auto", int or None, default="auto"
        The axis of channels; None if there is none. With "auto", the last of three axes holds
        channels if it is at most 4 long; from 5 to 256, the shape of the first markers decides.
    reach : {"auto", "connected", "similar"}, default="auto"
        How far a label goes. With "similar", whatever looks like it gets it. With "connected",
        each part of it touches one of its markers. "auto" is "similar" if a label's strokes lie
        on separate things; otherwise objects are connected, and the background goes on behind them.
    spacing : float or sequence of float, optional
        A pixel's size along each axis, in any unit. The filters follow it, and `objects` measures
        by it.
    rgb : "auto" or bool, default="auto"
        Whether three or four channels are RGB or RGBA. With "auto", they are if they have 8 bits.

    Attributes
    ----------
    labels_ : ndarray
        The last result.
    markers_ : ndarray
        The markers that gave it.
    classes_ : ndarray
        The labels that compete, in rising order.
    reach_ : {"object", "connected", "similar"}
        The reach that gave it; "auto" chooses the first or the last.
    object_map_ : ndarray of float32, the markers' shape + (n_classes,)
        Each pixel's membership of each of `classes_`, summing to 1.
    uncertainty_ : ndarray of float32, the markers' shape
        From 0 to 1; highest where the next stroke is likely to help most, and 0 on markers.
    weights_, costs_ : ndarray of uint16, the markers' shape
        The pixel weights, and the least over paths from a marker of the largest weight entered.
    report_ : named tuple
        ``method`` is "full", or "differential" if the map was kept. ``resolution`` is "full",
        "coarse-to-fine" or "coarse". ``block`` is the size of a coarse pixel. ``used_map`` is
        False if the image's gradient alone gave the weights. ``elapsed`` is in seconds.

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
        spacing: ArrayLike | None = None,
        rgb: bool | str = "auto",
    ) -> None:
        check_seconds("time_limit", time_limit)
        check_choice("reach", reach, REACHES)
        if estimator is not None and not all(hasattr(estimator, m) for m in ("fit", "predict")):
            raise ValueError(f"estimator must be a scikit-learn classifier; got {estimator!r}.")
        array, shapes = images.arrange(image, channel_axis)
        spacing, shapes = images.check_spacing(spacing, shapes)
        pixels, described = images.check_pixels("image", array, copy=True), None
        if features is not None:
            given = features(np.asarray(image)) if callable(features) else features
            described, shapes = images.check_features(given, shapes, copy=True)
        is_colour = images.check_rgb(rgb, array, shapes[-1])
        seconds = math.inf if time_limit is None else time_limit
        settings = Settings(seconds, thread_count(n_jobs), estimator, reach, spacing, is_colour)
        self._parameters = {"time_limit": time_limit, "n_jobs": n_jobs, "estimator": estimator}
        self._parameters |= {"reach": reach, "spacing": spacing, "rgb": is_colour}
        self._settings, self._axis = settings, channel_axis
        self._describe = features if callable(features) else None
        # An ambiguous array is prepared both ways, so that the first update keeps its limit too.
        self._images = {shape: Prepared(settings, pixels, described, shape) for shape in shapes}
        for each in self._images.values():
            if reach != "similar" and seconds < math.inf and math.prod(each.shape) > ALWAYS_WHOLE:
                _ = each.scene
        self._states: tuple[State, ...] = ()

    def update(self, markers: ArrayLike, *, relearn: bool | None = None) -> NDArray[Any]:
        """Segment the image from `markers`, reusing what the last call left valid.

        Parameters
        ----------
        markers : array-like of int, the shape of the image without its channels
            All the markers, old and new: 0 where unmarked, and a positive label elsewhere.
        relearn : bool, optional
            Whether to learn the object map afresh. By default it is, unless the new strokes agree
            with a cut-out's map. It always is when a label appears or disappears.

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
        markers = images.check_markers(markers, list(self._images))
        strokes = Strokes.of(self._images[markers.shape], markers), *self._added()
        self._advance(strokes, relearn, timer)
        return self.labels_

    def add(
        self, image: ArrayLike, markers: ArrayLike, *, features: ArrayLike | None = None
    ) -> Self:
        """Learn from the strokes on another image too, and bring `labels_` up to date.

        Parameters
        ----------
        image, features : array-like
            As for `predict`. If this image was added before, its new markers replace the old.
        markers : array-like of int
            As for `update`, with the same meaning for each label.

        Returns
        -------
        Segmenter
            Itself.
        """
        markers = images.check_markers(markers, [np.shape(markers)])
        known = next((s for s in self._images if len(s) == markers.ndim), next(iter(self._images)))
        other = self._like(self._images[known], image, features, copy=True)
        new = Strokes.of(other, images.check_markers(markers, [other.shape]))
        own = Strokes.of(self._images[known], np.zeros(known, markers.dtype))
        kept = [
            each for each in self._added() if not np.array_equal(each.image.values, other.values)
        ]
        own = self._states[-1].strokes[0] if self._states else own
        self._advance((own, *kept, new), True, Timer(self._settings.seconds))
        return self

    def undo(self) -> NDArray[Any]:
        """Go back to the result, and the `markers_`, before the last `update` or `add`.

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
        self._show(self._states[:-1], "differential", Timer(None))
        return self.labels_

    def predict(self, image: ArrayLike, *, features: ArrayLike | None = None) -> NDArray[Any]:
        """Label another image of the same kind, by what the markers taught about looks.

        Every look-alike is found, at full resolution, whatever `reach` and the time limit are.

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
        other, classifier = self._ready_for(image, features)
        numbers = classifier.classify(other.features_on(PIXEL, keep=False))
        return classes_of(self._last().strokes)[numbers].reshape(other.shape)

    def predict_proba(
        self, image: ArrayLike, *, features: ArrayLike | None = None
    ) -> NDArray[np.float32]:
        """Return the map from which `predict` takes its labels.

        Parameters
        ----------
        image, features : array-like
            As for `predict`.

        Returns
        -------
        ndarray of float32
            Each pixel's membership of each label, in rising order along a last axis. They sum to 1.
        """
        other, classifier = self._ready_for(image, features)
        planes = classifier.memberships(other.features_on(PIXEL, keep=False))
        return np.moveaxis(planes.reshape(-1, *other.shape), 0, -1)

    def objects(self, label: int) -> tuple[NDArray[np.int32], "pd.DataFrame"]:
        """Part the things that have one label, touching ones too, and measure each.

        Parameters
        ----------
        label : int
            One of `classes_`.

        Returns
        -------
        numbers : ndarray of int32, the markers' shape
            Each pixel's object, from 1; 0 where the label is another.
        table : DataFrame
            A row for each number. ``area`` is a volume in 3-D. ``centre_y``, ``min_y`` and
            ``max_y`` are the centroid and the box, whose far end is just past the object; likewise
            for x and z. All are in the units of `spacing`. ``mean_0``, ... are the channels' means.
        """
        image = self._learned().strokes[0].image
        if label not in (classes := self.classes_.tolist()):
            raise ValueError(f"label must be one of the strokes' labels {classes}; got {label!r}.")
        return find_objects(self.labels_ == label, image.image.values, self._settings.spacing)

    @property
    def classes_(self) -> NDArray[Any]:
        return self._last().result.classes.copy()

    @property
    def markers_(self) -> NDArray[Any]:
        return self._last().strokes[0].dense()

    @property
    def reach_(self) -> str:
        if isinstance(self._last().result, Classified):
            return "similar"
        return "object" if self._settings.reach == "auto" else "connected"

    @property
    def object_map_(self) -> NDArray[np.float32]:
        (own, *_), result, *_ = self._last()
        return np.moveaxis(self._enlarged(*result.memberships(own)), 0, -1)

    @property
    def uncertainty_(self) -> NDArray[np.float32]:
        (own, *_), result, *_ = self._last()
        if not self.report_.used_map or len(result.classes) == 1:
            return np.zeros(own.image.shape, np.float32)
        # Every border is a tie of two labels, but a thin one. Smoothing leaves the wide ones.
        planes, block = result.memberships(own)
        runner_up, best = np.partition(planes, -2, axis=0)[-2:]
        cell, threads = _grid.block_within(best.shape, 2**16), self._settings.threads
        ties = _grid.shrink((1 - best + runner_up)[None], cell, threads)
        ties = _grid.blur(ties, max(0.5, _UNCERTAINTY_SIGMA * max(ties.shape)), threads)
        (uncertainty,) = self._enlarged(ties, _grid.nest(block, cell))
        uncertainty.ravel()[own.positions] = 0
        return uncertainty

    @property
    def weights_(self) -> NDArray[np.uint16]:
        return self._repeated(self._weights().copy())

    @property
    def costs_(self) -> NDArray[np.uint16]:
        (own, *_), result, *_ = self._last()
        marked = _grid.block_max(own.paint(np.zeros(own.image.grid, bool)), result.block)
        return self._repeated(_forest.grow(self._weights(), marked).costs)

    def __repr__(self) -> str:
        shape = " or ".join(" x ".join(map(str, shape)) for shape in self._images)
        return f"Segmenter(<{shape} pixels>, reach={self._settings.reach!r})"

    def _capabilities(self) -> Capabilities:
        estimator = self._settings.estimator
        is_foreign = estimator is not None and not capabilities_of(estimator).always_cancellable
        return Capabilities(cancellable=True, has_foreign_parts=is_foreign)

    def _advance(self, strokes: tuple[Strokes, ...], relearn: bool | None, timer: Timer) -> None:
        state = next_state(self._states, strokes, relearn, timer)
        earlier = self._states[-_UNDO_STEPS:]
        while len(earlier) > 1 and sum(map(State.size, earlier)) > _UNDO_BYTES:
            earlier = earlier[1:]
        method = "full" if state.learned_from is strokes[0] else "differential"
        self._show((*earlier, state), method, timer)
        taken, limit = self.report_.elapsed, self._settings.seconds
        if taken > limit:
            message = f"update took {taken:.3g} s, over its limit of {limit:g} s."
            warnings.warn(message, DeadlineWarning, stacklevel=3)
        elif self.report_.resolution == "coarse":
            block = " x ".join(map(str, self.report_.block))
            message = f"To keep within {limit:g} s, the image was labelled in blocks of {block}. "
            message += "Give a longer limit for its fine detail."
            warnings.warn(message, DeadlineWarning, stacklevel=3)

    def _show(self, states: tuple[State, ...], method: str, timer: Timer) -> None:
        """Make the last of `states` the present one."""
        (own, *_), result, *_ = states[-1]
        shape, (labels, resolution) = own.image.shape, result.labels(own, timer)
        block = result.block[-len(shape) :]
        used_map = isinstance(result, Classified) or result.object_map is not None
        with drafting(self) as draft:
            draft._images, draft._states = {shape: own.image}, states
            draft.labels_ = labels.reshape(shape)
            draft.report_ = Report(method, resolution, block, used_map, timer.elapsed())

    def _last(self) -> State:
        if not self._states:
            raise AttributeError("This Segmenter has no result yet: call update(markers) first.")
        return self._states[-1]

    def _learned(self) -> State:
        if not self._states:
            raise ValueError("This Segmenter has learned nothing yet: call update(markers) first.")
        return self._states[-1]

    def _added(self) -> tuple[Strokes, ...]:
        return self._states[-1].strokes[1:] if self._states else ()

    def _like(self, known: Prepared, image: Any, features: Any, copy: bool = False) -> Prepared:
        pixels, shape = images.check_like(image, self._axis, known.image, known.shape, copy)
        if features is None and self._describe is not None:
            features = self._describe(np.asarray(image))
        described = images.check_features_like(features, shape, known.features, known.shape, copy)
        return Prepared(self._settings, pixels, described, shape, known)

    def _ready_for(self, image: Any, features: Any) -> tuple[Prepared, PixelClassifier]:
        strokes, result, *_ = self._learned()
        other = self._like(strokes[0].image, image, features)
        if isinstance(result, Classified) and result.block == PIXEL:
            return other, result.classifier
        return other, learn(strokes, is_timed=False)

    def _weights(self) -> NDArray[np.uint16]:
        (own, *_), result, *_ = self._last()
        if isinstance(result, CutOut):
            return result.forest.weights
        return _forest.to_levels(_grid.gradient(result.memberships(own)[0], self._settings.threads))

    def _repeated(self, cells: NDArray[Any]) -> NDArray[Any]:
        (own, *_), result, *_ = self._last()
        return _grid.repeat(cells, result.block, own.image.grid).reshape(own.image.shape)

    def _enlarged(self, cells: _grid.Planes, block: tuple[int, ...]) -> _grid.Planes:
        image = self._last().strokes[0].image
        planes = _grid.enlarge(cells, block, image.grid, self._settings.threads)
        return np.clip(planes, 0, 1, out=planes).reshape(-1, *image.shape)

    def _export(self) -> dict[str, Any]:
        """Trees, regions and forests hold indices that native code trusts, so none is stored."""
        strokes, _, learned_from, _ = self._learned()
        marked = []
        for each in strokes:
            shape, features = (*each.image.shape, -1), each.image.features
            marked.append(
                {
                    "image": each.image.image.values.reshape(shape),
                    "features": features and features.values.reshape(shape),
                    "markers": each.dense(),
                }
            )
        earlier = None if learned_from is strokes[0] else learned_from.dense()
        stored = {"parameters": self._parameters, "channel_axis": self._axis, "images": marked}
        return stored | {"learned_from": earlier, "labels": self.labels_}

    @classmethod
    def _from_state(cls, stored: dict[str, Any]) -> Self:
        """Draw the stored strokes again, which takes as long as set-up and an update or two."""
        (own, *others), earlier = stored["images"], stored["learned_from"]
        self = cls(own["image"], features=own["features"], channel_axis=-1, **stored["parameters"])
        (image,) = self._images.values()
        added = []
        for each in others:
            other = self._like(image, each["image"], each["features"])
            added.append(Strokes.of(other, images.check_markers(each["markers"], [other.shape])))
        states: tuple[State, ...] = ()
        for markers in [own["markers"]] if earlier is None else [earlier, own["markers"]]:
            first = Strokes.of(image, images.check_markers(markers, [image.shape], bool(added)))
            states = (next_state(states, (first, *added), False, Timer(self._settings.seconds)),)
        self._show(states, "full", Timer(None))
        self._axis = stored["channel_axis"]
        self.labels_ = check_stored(stored, "labels", "iu", image.shape, 1)
        return self
