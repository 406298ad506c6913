"""The drawing window, in Tk: the photograph and its object map side by side, under a toolbar.

A stroke shows as a line while the button is down, and is segmented when it is released.
"""

import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn.segmentation._drawing import Drawing
from timedlearn.segmentation._files import Colour, colour_of, write_mask
from timedlearn.segmentation._segmenter import Segmenter
from timedlearn.segmentation._viewport import Point

try:
    import tkinter as tk
    from tkinter import filedialog, messagebox, ttk

    from timedlearn.segmentation._views import Views
except ImportError as error:
    raise ImportError(
        "The window needs Python's tkinter (on Debian and Ubuntu, the package python3-tk). "
        "To run without a window, give --markers and -o."
    ) from error

_ERASER = 0
_MOST_BUTTONS = 9  # one for each digit key
_HINT = "Draw inside the object with brush 1, and outside it with brush 2."


def open_window(
    segmenter: Segmenter,
    image: NDArray[Any],
    markers: NDArray[Any] | None = None,
    colours: Mapping[int, Colour] | None = None,
    *,
    source: str = "image",
    output: str | None = None,
    save: Callable[[str], None] | None = None,
) -> None:
    """Let a person draw strokes, each of which updates `segmenter`, until they close the window.

    Parameters
    ----------
    segmenter : Segmenter
    image : ndarray of shape ([depth,] height, width, channels)
        The segmenter's image, as `read_image` gives it.
    markers, colours : optional
        The strokes to start from, as `read_strokes` gives them.
    source : str
        The image's path, after which the window and new files are named.
    output : str, optional
        Where the mask is saved; by default the window asks.
    save : callable, optional
        Given the path, it saves the result, in place of `write_mask`.
    """
    drawing = Drawing(image, segmenter, markers, colours or {})
    save = save or (lambda path: write_mask(path, segmenter.labels_, colours))
    Window(drawing, source, output, save).root.mainloop()


class Window:
    """Edits `drawing`, the image at `source`. The mask goes to `output`, or else where asked."""

    def __init__(
        self, drawing: Drawing, source: str, output: str | None, save: Callable[[str], None]
    ) -> None:
        try:
            self.root = tk.Tk(className="timedlearn")
        except tk.TclError as error:
            raise OSError(
                f"No window can be opened: {error}. To run without one, give --markers and -o."
            ) from None
        self.drawing, self.source, self.output, self._save = drawing, source, output, save
        self.root.title(f"{os.path.basename(source)} - timedlearn")
        self.root.protocol("WM_DELETE_WINDOW", self.close)
        self.label = tk.IntVar(self.root, 1)
        self.diameter = tk.DoubleVar(self.root, 7)  # on the screen
        self.depth = tk.IntVar(self.root)
        self.uncertainty = tk.BooleanVar(self.root)
        self.status = tk.StringVar(self.root)
        self.brushes: dict[int, tk.Radiobutton] = {}
        self.buttons: dict[str, ttk.Button] = {}
        self._unsaved = False

        self._build_toolbar()
        ttk.Label(self.root, textvariable=self.status, padding=4).pack(side="bottom", fill="x")
        if drawing.n_slices > 1:
            slider = tk.Scale(self.root, to=drawing.n_slices - 1, variable=self.depth)
            slider.configure(command=lambda text: self._go_to(float(text)))
            slider.pack(side="left", fill="y")
        self.views = Views(self.root, drawing.size, self._pen, self._stroke, self._show)
        self._bind_keys()
        self._stay_awake()
        self._show()

    def undo(self) -> None:
        if self.drawing.undo():
            self._unsaved = True
            self._show()

    def add_brush(self) -> None:
        if len(self.brushes) < _MOST_BUTTONS:
            label = max(*self.brushes, int(self.drawing.markers.max())) + 1
            self._add_brush(label)
            self.label.set(label)
        else:
            self.status.set(f"The window has room for {_MOST_BUTTONS} brushes.")

    def save_mask(self) -> bool:
        """Write the mask; return whether that was done."""
        path = self._write("mask", self.output, self._save)
        if path:
            self.output, self._unsaved = path, False
        return bool(path)

    def save_strokes(self) -> None:
        drawing = self.drawing
        self._write(
            "strokes", None, lambda path: write_mask(path, drawing.markers, drawing.colours)
        )

    def close(self) -> None:
        if self._unsaved and self.drawing.labels is not None:
            answer = messagebox.askyesnocancel("timedlearn", "Save the mask?", parent=self.root)
            if answer is None or (answer and not self.save_mask()):
                return
        self.root.after_cancel(self._alarm)
        self.root.destroy()

    def _stay_awake(self) -> None:
        """Return to Python now and then; Ctrl-C in the terminal is noticed only there."""
        self._alarm = self.root.after(100, self._stay_awake)

    def _build_toolbar(self) -> None:
        bar = ttk.Frame(self.root, padding=4)
        bar.pack(fill="x")
        self._rack = ttk.Frame(bar)
        self._rack.pack(side="left")
        labels = np.unique(self.drawing.markers[self.drawing.markers > 0]).tolist()
        labels += [spare for spare in (1, 2) if spare not in labels][: max(0, 2 - len(labels))]
        for label in sorted(labels)[:_MOST_BUTTONS]:
            self._add_brush(label)
        self.label.set(min(labels))
        self._add_button(bar, "+", self.add_brush, "left")
        self.eraser = self._tool(bar, "Eraser", _ERASER)
        ttk.Label(bar, text="Size", padding=(8, 0, 2, 0)).pack(side="left")
        ttk.Scale(bar, from_=1, to=60, variable=self.diameter, length=90).pack(side="left")
        self._uncertainty_box = ttk.Checkbutton(bar, text="Uncertainty", variable=self.uncertainty)
        self._uncertainty_box.configure(command=self._show)
        self._uncertainty_box.pack(side="left", padx=8)
        self._add_button(bar, "Save mask", self.save_mask, "right")
        self._add_button(bar, "Save strokes", self.save_strokes, "right")
        self._add_button(bar, "Undo", self.undo, "right")

    def _add_button(self, bar: ttk.Frame, text: str, command: Callable[[], Any], side: Any) -> None:
        self.buttons[text] = ttk.Button(bar, text=text, command=command, width=len(text) + 1)
        self.buttons[text].pack(side=side, padx=2)

    def _tool(self, parent: ttk.Frame, text: str, label: int) -> tk.Radiobutton:
        tool = tk.Radiobutton(parent, text=text, variable=self.label, value=label)
        tool.configure(indicatoron=False, padx=8, pady=3, borderwidth=2)
        tool.pack(side="left", padx=2)
        return tool

    def _add_brush(self, label: int) -> None:
        brush = self.brushes[label] = self._tool(self._rack, str(label), label)
        colour = self._colour(label)
        ink = "black" if sum(colour_of(label, self.drawing.colours)) > 330 else "white"
        brush.configure(bg=colour, selectcolor=colour, activebackground=colour, fg=ink)
        self.root.bind(str(len(self.brushes)), lambda _: self.label.set(label))

    def _bind_keys(self) -> None:
        command = "Command" if self.root.tk.call("tk", "windowingsystem") == "aqua" else "Control"
        keys: dict[str, Callable[[], Any]] = {
            "e": partial(self.label.set, _ERASER),
            "n": self.add_brush,
            "u": self._uncertainty_box.invoke,
            "<Prior>": lambda: self._go_to(self.drawing.depth - 1),
            "<Next>": lambda: self._go_to(self.drawing.depth + 1),
            "<bracketleft>": lambda: self.diameter.set(max(1, self.diameter.get() / 1.3)),
            "<bracketright>": lambda: self.diameter.set(min(60, self.diameter.get() * 1.3)),
            f"<{command}-z>": self.undo,
            f"<{command}-s>": self.save_mask,
            f"<{command}-q>": self.close,
        }
        for key, action in (keys | self.views.keys).items():
            self.root.bind(key, partial(lambda action, _: action(), action))

    def _pen(self) -> tuple[float, str]:
        label = self.label.get()
        return self.diameter.get(), "white" if label == _ERASER else self._colour(label)

    def _stroke(self, path: list[Point]) -> None:
        radius = self.diameter.get() / 2 / self.views.viewport.scale
        self._unsaved |= self.drawing.stroke(path, radius, self.label.get())
        self._show()

    def _go_to(self, depth: float) -> None:
        self.drawing.depth = max(0, min(round(depth), self.drawing.n_slices - 1))
        self._show()

    def _show(self) -> None:
        drawing, viewport = self.drawing, self.views.viewport
        self.depth.set(drawing.depth)
        self.views.show(
            drawing.outline_view(viewport), drawing.map_view(viewport, self.uncertainty.get())
        )
        segmenter = self.drawing.segmenter
        if self.drawing.labels is None or len(segmenter.classes_) < 2:
            self.status.set(_HINT)
        else:
            report = segmenter.report_
            self.status.set(
                f"{len(segmenter.classes_)} labels in {1000 * report.elapsed:.0f} ms "
                f"(reach: {segmenter.reach_}; {report.resolution} resolution)"
            )

    def _write(self, what: str, path: str | None, write: Callable[[str], None]) -> str | None:
        """Save to `path`, or else to one that the user picks; return it if all went well."""
        if self.drawing.labels is None:
            self.status.set(f"There is nothing to save yet. {_HINT}")
            return None
        folder, name = os.path.split(os.path.abspath(self.source))
        suffix = ".tif" if self.drawing.markers.ndim == 3 else ".png"
        chosen = path or filedialog.asksaveasfilename(
            parent=self.root,
            title=f"Save the {what}",
            initialdir=folder,
            initialfile=f"{os.path.splitext(name)[0]}-{what}{suffix}",
            defaultextension=suffix,
        )
        if not chosen:
            return None
        path = chosen
        try:
            if os.path.exists(path) and os.path.samefile(path, self.source):
                raise ValueError(f"{path} is the image itself; choose another name.")
            write(path)
        except (OSError, ValueError) as error:
            messagebox.showerror("timedlearn", f"Nothing was saved. {error}", parent=self.root)
            self.output = None if path == self.output else self.output  # so that we ask next time
            return None
        self.status.set(f"Saved {path}")
        return path

    def _colour(self, label: int) -> str:
        return "#" + bytes(colour_of(label, self.drawing.colours)).hex()
