"""The window's two canvases, which zoom and pan together and report strokes in image pixels."""

import tkinter as tk
from collections.abc import Callable
from typing import Any

from PIL import Image, ImageTk

from timedlearn.segmentation._viewport import Point, Viewport

_SCREEN_SHARE = 0.45, 0.75  # of its width and height, for each canvas
_SMALLEST_SIDE = 400  # pixels on the longer side
_ZOOM_STEP, _PAN_STEP = 1.25, 60


class Views:
    """Calls `on_stroke` with each finished stroke, and `on_move` when another part must show.

    `pen` gives the width and the colour in which a stroke shows while it is drawn.
    """

    def __init__(
        self,
        root: tk.Tk,
        picture: tuple[int, int],
        pen: Callable[[], tuple[float, str]],
        on_stroke: Callable[[list[Point]], None],
        on_move: Callable[[], None],
    ) -> None:
        scale = min(
            max(1, _SMALLEST_SIDE / max(picture)),
            _SCREEN_SHARE[0] * root.winfo_screenwidth() / picture[0],
            _SCREEN_SHARE[1] * root.winfo_screenheight() / picture[1],
        )
        width, height = (max(1, round(scale * length)) for length in picture)
        self.viewport = Viewport(picture, (width, height))
        self._pen, self._on_stroke, self._on_move = pen, on_stroke, on_move
        self._stroke: list[Point] = []
        self._pointer = 0, 0
        self._redraw: str | None = None
        self._pictures: list[ImageTk.PhotoImage] = []  # Tk shows only what Python keeps alive
        self.canvases = [
            tk.Canvas(root, width=width, height=height, highlightthickness=0, cursor="crosshair")
            for _ in range(2)
        ]
        for canvas in self.canvases:
            canvas.pack(side="left", expand=True, fill="both", padx=2)
            self._bind_pointer(canvas)
        self.canvases[0].bind("<Configure>", self._resize)
        self.keys: dict[str, Callable[[], Any]] = {
            "<plus>": lambda: self._zoom(True),
            "<equal>": lambda: self._zoom(True),
            "<minus>": lambda: self._zoom(False),
            "0": lambda: self._move(Viewport(picture, self.viewport.screen)),
            "<Left>": lambda: self._move(self.viewport.panned(-_PAN_STEP, 0)),
            "<Right>": lambda: self._move(self.viewport.panned(_PAN_STEP, 0)),
            "<Up>": lambda: self._move(self.viewport.panned(0, -_PAN_STEP)),
            "<Down>": lambda: self._move(self.viewport.panned(0, _PAN_STEP)),
        }

    def show(self, *pictures: Image.Image) -> None:
        self._redraw = None
        self._pictures = [ImageTk.PhotoImage(each, master=self.canvases[0]) for each in pictures]
        for canvas, picture in zip(self.canvases, self._pictures, strict=True):
            canvas.delete("all")
            canvas.create_image(0, 0, anchor="nw", image=picture)

    def _bind_pointer(self, canvas: tk.Canvas) -> None:
        canvas.bind("<Button-1>", self._press)
        canvas.bind("<B1-Motion>", self._draw)
        canvas.bind("<ButtonRelease-1>", self._release)
        for button in (2, 3):
            canvas.bind(f"<Button-{button}>", self._grab)
            canvas.bind(f"<B{button}-Motion>", self._pan)
        canvas.bind("<MouseWheel>", lambda event: self._zoom(event.delta > 0, (event.x, event.y)))
        for button in (4, 5):  # the wheel, under X11
            canvas.bind(f"<Button-{button}>", lambda e: self._zoom(e.num == 4, (e.x, e.y)))

    def _grab(self, event: Any) -> None:
        self._pointer = event.x, event.y

    def _press(self, event: Any) -> None:
        self._grab(event)
        self._draw(event)

    def _draw(self, event: Any) -> None:
        width, colour = self._pen()
        ends = *self._pointer, event.x, event.y
        event.widget.create_line(*ends, width=width, capstyle="round", fill=colour)
        self._stroke.append(self.viewport.locate((event.x + 0.5, event.y + 0.5)))
        self._grab(event)

    def _release(self, _: Any) -> None:
        stroke, self._stroke = self._stroke, []
        if stroke:
            self._on_stroke(stroke)

    def _pan(self, event: Any) -> None:
        self._move(self.viewport.panned(self._pointer[0] - event.x, self._pointer[1] - event.y))
        self._grab(event)

    def _zoom(self, closer: bool, around: Point | None = None) -> None:
        width, height = self.viewport.size
        factor = _ZOOM_STEP if closer else 1 / _ZOOM_STEP
        self._move(self.viewport.zoomed(factor, around or (width / 2, height / 2)))

    def _resize(self, event: Any) -> None:
        self._move(self.viewport._replace(screen=(event.width, event.height)).panned(0, 0))

    def _move(self, viewport: Viewport) -> None:
        """Redraw once the events in hand are done: a wheel sends them faster than we can draw."""
        if viewport != self.viewport:
            self.viewport = viewport
            self._redraw = self._redraw or self.canvases[0].after_idle(self._on_move)
