"""Which part of a picture the window shows. The picture never leaves a gap that it could fill."""

from typing import NamedTuple

Point = tuple[float, float]

_LARGEST_SCALE = 32  # screen pixels for one of the picture's


class Viewport(NamedTuple):
    """Sizes are (width, height), and points (x, y)."""

    picture: tuple[int, int]
    screen: tuple[int, int]
    zoom: float = 1.0  #: 1 shows the whole picture
    corner: Point = (0.0, 0.0)  #: the picture's point at the screen's top left

    @property
    def scale(self) -> float:
        return self.zoom * min(self.screen[0] / self.picture[0], self.screen[1] / self.picture[1])

    @property
    def size(self) -> tuple[int, int]:
        """The part of the screen that the picture covers."""
        width, height = (
            max(1, min(room, round(length * self.scale)))
            for room, length in zip(self.screen, self.picture, strict=True)
        )
        return width, height

    @property
    def box(self) -> tuple[float, float, float, float]:
        """The left, top, right and bottom of the part of the picture that shows."""
        right, bottom = self.locate(self.size)
        return *self.corner, min(right, self.picture[0]), min(bottom, self.picture[1])

    def locate(self, point: Point) -> Point:
        """Turn a point of the screen into one of the picture."""
        return self.corner[0] + point[0] / self.scale, self.corner[1] + point[1] / self.scale

    def panned(self, right: float, down: float) -> "Viewport":
        """Look this many screen pixels further right and down."""
        x, y = (
            max(0.0, min(start, length - room / self.scale))
            for start, length, room in zip(
                self.locate((right, down)), self.picture, self.screen, strict=True
            )
        )
        return self._replace(corner=(x, y))

    def zoomed(self, factor: float, around: Point) -> "Viewport":
        """Zoom, keeping the picture's point under the screen's point `around`."""
        zoom = max(1.0, self.zoom * min(factor, _LARGEST_SCALE / self.scale))
        return self._replace(zoom=zoom, corner=self.locate(around)).panned(-around[0], -around[1])
