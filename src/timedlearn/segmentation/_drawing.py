"""What the window edits and shows, with no toolkit: strokes, their undoing, and the views."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from timedlearn.segmentation import _grid
from timedlearn.segmentation._files import Colour, as_seen, colour_of
from timedlearn.segmentation._segmenter import Segmenter
from timedlearn.segmentation._viewport import Point, Viewport

_TINT = 0.25


class _Step(NamedTuple):
    """What a stroke replaced."""

    depth: int
    box: tuple[slice, slice]
    markers: NDArray[Any]


class Drawing:
    """The markers on one image, and the segmentation that follows from them.

    A volume is drawn on one slice at a time, the one at `depth`.
    """

    def __init__(
        self,
        image: NDArray[Any],
        segmenter: Segmenter,
        markers: NDArray[Any] | None,
        colours: Mapping[int, Colour],
    ) -> None:
        self.segmenter, self.colours = segmenter, colours
        self.markers = np.zeros(image.shape[:-1], np.uint8) if markers is None else markers.copy()
        self._slices = as_seen(image).reshape(-1, *image.shape[-3:-1], 3)
        self.n_slices, height, width = self._slices.shape[:3]
        self.size, self.depth = (width, height), self.n_slices // 2
        self._backdrop: tuple[Any, Image.Image] | None = None
        self._map: tuple[NDArray[Any], bool, NDArray[np.float32]] | None = None
        self._steps: list[_Step] = []
        self._segment()

    @property
    def labels(self) -> NDArray[Any] | None:
        """The segmentation; None while nothing is marked."""
        return self.segmenter.labels_ if self.markers.any() else None

    def stroke(self, points: Sequence[Point], radius: float, label: int) -> bool:
        """Paint through the (x, y) `points`; label 0 erases. Return whether anything changed."""
        path = np.floor(points)
        left, top = np.maximum(path.min(axis=0) - math.ceil(radius), 0).astype(int)
        right, bottom = np.minimum(path.max(axis=0) + radius + 2, self.size).astype(int)
        if left >= right or top >= bottom:
            return False
        brush = Image.new("1", (right - left, bottom - top))
        pen, path = ImageDraw.Draw(brush), path - (left, top)
        pen.line(path.ravel().tolist(), 1, max(1, round(2 * radius)))
        for x, y in path:
            pen.point((x, y), 1)
            if radius >= 1:
                pen.ellipse((x - radius, y - radius, x + radius, y + radius), 1)
        box, painted = np.s_[top:bottom, left:right], np.asarray(brush)
        before = self._slice(self.markers)[box].copy()
        if (before[painted] == label).all():
            return False
        self._steps.append(_Step(self.depth, box, before))
        wide_enough = np.promote_types(self.markers.dtype, np.min_scalar_type(label))
        self.markers = self.markers.astype(wide_enough, copy=False)
        self._slice(self.markers)[box][painted] = label
        self._segment()
        return True

    def undo(self) -> bool:
        """Take back the last stroke, and go to its slice. Return whether there was one."""
        if not self._steps:
            return False
        self.depth, box, before = self._steps.pop()
        self._slice(self.markers)[box] = before
        with suppress(ValueError):  # strokes are remembered further back than results
            self.segmenter.undo()
        if not np.array_equal(self.segmenter.markers_, self.markers):
            self._segment()
        return True

    def outline_view(self, view: Viewport) -> Image.Image:
        """Draw the photograph with its regions tinted and outlined, and the strokes on top."""
        if self._backdrop is None or self._backdrop[0] != (view, self.depth):
            photo = Image.fromarray(self._slices[self.depth])
            smoothing = Image.Resampling.NEAREST if view.scale > 3 else Image.Resampling.BILINEAR
            self._backdrop = (view, self.depth), photo.resize(view.size, smoothing, view.box)
        if (labels := self.labels) is None:
            return self._backdrop[1]
        labels = _sample(self._slice(labels), view)
        seen = np.array(Image.blend(self._backdrop[1], Image.fromarray(self._paint(labels)), _TINT))
        seen[_grid.borders(labels[None])[0]] = 255
        side = math.ceil(1 / view.scale)  # so that no thin stroke drops out
        thick = _grid.block_max(self._slice(self.markers)[None], (1, side, side))[0]
        markers = _sample(thick, view, side)
        seen[markers > 0] = self._paint(markers[markers > 0])
        return Image.fromarray(seen)

    def map_view(self, view: Viewport, uncertainty: bool = False) -> Image.Image:
        """Draw the object map, mixing the labels' colours by their memberships, or its ties."""
        if (labels := self.labels) is None:
            return Image.new("RGB", view.size, "grey")
        if not self.segmenter.report_.used_map:
            return Image.fromarray(self._paint(_sample(self._slice(labels), view)))
        if self._map is None or self._map[0] is not labels or self._map[1] != uncertainty:
            planes = self.segmenter.uncertainty_ if uncertainty else self.segmenter.object_map_
            self._map = labels, uncertainty, planes.reshape(self.n_slices, *labels.shape[-2:], -1)
        colours = np.full((1, 3), 255) if uncertainty else self._paint(self.segmenter.classes_)
        return Image.fromarray((_sample(self._map[2][self.depth], view) @ colours).astype(np.uint8))

    def _slice(self, values: NDArray[Any]) -> NDArray[Any]:
        return values if values.ndim == 2 else values[self.depth]

    def _segment(self) -> None:
        if self.markers.any():
            self.segmenter.update(self.markers)

    def _paint(self, labels: NDArray[Any]) -> NDArray[np.uint8]:
        present = np.unique(labels)
        table = np.array([colour_of(int(label), self.colours) for label in present], np.uint8)
        return table.reshape(-1, 3).take(np.searchsorted(present, labels), axis=0)


def _sample(values: NDArray[Any], view: Viewport, side: int = 1) -> NDArray[Any]:
    """Give each pixel of the screen the nearest value; one stands for `side` of the picture's."""
    left, top, right, bottom = view.box
    for axis, (start, stop) in enumerate([(top, bottom), (left, right)]):
        count = view.size[1 - axis]
        positions = start + (np.arange(count) + 0.5) * (stop - start) / count
        values = values[(slice(None),) * axis + (positions.astype(np.intp) // side,)]
    return values
