"""Keep a segmentation up to date with markers that change, off the thread that changes them.

Only the newest request matters: it cancels the one under way through its `Deadline`, and replaces
any that waits. A thread runs only while there is work. Nothing here knows of napari or Qt.
"""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from timedlearn._checks import check_image_size
from timedlearn._runtime import Deadline, DeadlineExceeded, checkpoint
from timedlearn.segmentation._segmenter import Segmenter


class Request(NamedTuple):
    image: Any  #: an array, possibly a lazy one; the Segmenter is kept while it is the same object
    markers: NDArray[Any]  #: which nobody changes afterwards
    channel_axis: int | None  #: that of RGB
    reach: str
    spacing: tuple[float, ...] | None = None
    others: tuple[tuple[Any, NDArray[Any]], ...] = ()  #: images and markers to learn from too
    wants_uncertainty: bool = False
    wants_probabilities: bool = False
    objects_of: int | None = None  #: a label

    def shares_set_up(self, other: "Request") -> bool:
        return (
            self.image is other.image
            and self[2:5] == other[2:5]
            and [id(image) for image, _ in self.others] == [id(image) for image, _ in other.others]
            and all(
                np.array_equal(a[1], b[1]) for a, b in zip(self.others, other.others, strict=True)
            )
        )

    def repeats(self, other: "Request") -> bool:
        is_same_job = self.shares_set_up(other) and self[6:] == other[6:]
        return is_same_job and np.array_equal(self.markers, other.markers)


class Answer(NamedTuple):
    request: Request
    labels: NDArray[Any] | None  #: None if it failed
    message: str
    maps: tuple[tuple[str, NDArray[np.float32]], ...] = ()  #: with their names
    objects: tuple[NDArray[np.int32], Any] | None = None


class Worker:
    """Calls `deliver`, on its own thread, with the answer to each request that was not replaced."""

    def __init__(self, deliver: Callable[[Answer], None]) -> None:
        self.segmenter: Segmenter | None = None
        self._deliver = deliver
        self._lock = threading.Lock()
        self._waiting: tuple[Request, Deadline] | None = None
        self._deadline = Deadline()
        self._thread: threading.Thread | None = None
        self._prepared: Request | None = None  # the one that `segmenter` was made for

    def submit(self, request: Request) -> None:
        with self._lock:
            self._deadline.cancel()
            self._deadline = Deadline()
            self._waiting = request, self._deadline
            if self._thread is None:
                self._thread = threading.Thread(target=self._work, name="timedlearn", daemon=True)
                self._thread.start()

    def cancel(self) -> None:
        with self._lock:
            self._deadline.cancel()
            self._waiting = None

    def forget(self) -> None:
        """Set up afresh for the next request, since the image's values have changed."""
        self.cancel()
        self.wait()
        self._prepared = None

    def wait(self) -> None:
        """Return when no work is left."""
        if (thread := self._thread) is not None:
            thread.join()

    def _work(self) -> None:
        while (job := self._take()) is not None:
            request, deadline = job
            try:
                with deadline:
                    answer = self._answer(request)
                    checkpoint()
            except DeadlineExceeded:
                continue
            except Exception as error:  # there is no caller to raise it to
                answer = Answer(request, None, str(error) or type(error).__name__)
            self._deliver(answer)

    def _take(self) -> tuple[Request, Deadline] | None:
        with self._lock:
            job, self._waiting = self._waiting, None
            if job is None:
                self._thread = None
            return job

    def _answer(self, request: Request) -> Answer:
        if not (request.markers.any() or request.others):
            return Answer(request, request.markers.copy(), "Paint the object and the background.")
        segmenter = self._segmenter_for(request)
        if request.markers.any():
            segmenter.update(request.markers)
        labels, classes, report = segmenter.labels_, segmenter.classes_, segmenter.report_
        if len(classes) == 1:
            return Answer(request, np.zeros_like(labels), "Now paint with another label.")
        message = f"{len(classes)} labels in {1000 * report.elapsed:.0f} ms ({segmenter.reach_})"
        message += ", at a coarse resolution" * (report.resolution == "coarse")
        maps = [("uncertainty", segmenter.uncertainty_)] if request.wants_uncertainty else []
        if request.wants_probabilities:
            names = [f"probability of {label}" for label in classes]
            maps += zip(names, np.moveaxis(segmenter.object_map_, -1, 0), strict=True)
        label = request.objects_of
        objects = segmenter.objects(label) if label and label in classes else None
        return Answer(request, labels, message, tuple(maps), objects)

    def _segmenter_for(self, request: Request) -> Segmenter:
        known = self._prepared
        # Only a new Segmenter forgets the last of its own strokes.
        is_kept = known is not None and request.shares_set_up(known) and request.markers.any()
        if self.segmenter is None or not is_kept:
            check_image_size("image", request.markers.shape)  # before a lazy array is loaded
            image, _, axis, reach, spacing, others, *_ = request
            segmenter = Segmenter(
                image, channel_axis=axis, reach=reach, spacing=spacing, rgb=axis is not None
            )
            for other in others:
                segmenter.add(*other)
            self.segmenter, self._prepared = segmenter, request
        return self.segmenter
