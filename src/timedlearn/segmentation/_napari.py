"""The napari plugin: paint in a labels layer, and a second one follows with the segmentation.

This is only the wiring between layers and a `Worker`, which does the work on its own thread.
Layers are touched on the interface's thread alone. Only napari imports this module.
"""

from contextlib import suppress
from typing import Any

import napari
import numpy as np
from napari.layers import Image, Labels
from qtpy.QtCore import QTimer, Signal
from qtpy.QtWidgets import QCheckBox, QComboBox, QFormLayout, QLabel, QPushButton, QSpinBox, QWidget

from timedlearn.segmentation._segmenter import REACHES
from timedlearn.segmentation._worker import Answer, Request, Worker

_PLACEMENT = ("scale", "translate", "rotate", "shear", "affine", "units")
# napari has no event for undoing a stroke, but it redraws the layer, which is "set_data".
_STROKE_EVENTS = ("paint", "data", "set_data")
_BRUSH_SHARE = 0.01  # of the image's side


class SegmentWidget(QWidget):
    """Choose an image and a layer of strokes; the layer "segmentation" follows each stroke."""

    _answered = Signal(object)

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        self._layers = napari_viewer.layers
        self.image, self.strokes, self.reach = QComboBox(), QComboBox(), QComboBox()
        self.reach.addItems(REACHES)
        self.reach.setToolTip("'similar' also finds look-alikes that no stroke touches.")
        self.new_strokes = QPushButton("New strokes layer")
        self.uncertainty = QCheckBox("Show where a stroke would help")
        self.probabilities = QCheckBox("Show each label's probability")
        self.others = QCheckBox("Learn from the other images' strokes too")
        self.objects = QSpinBox(maximum=2**16, specialValueText="None")
        self.objects.setToolTip("Part and measure this label's things, in the layer's features.")
        self.status = QLabel(wordWrap=True)
        form = QFormLayout(self)
        for title, box in (("Image", self.image), ("Strokes", self.strokes), ("Reach", self.reach)):
            form.addRow(title, box)
            box.currentIndexChanged.connect(self._follow_choices)
        form.addRow("Objects of label", self.objects)
        boxes = self.others, self.uncertainty, self.probabilities
        for widget in (self.new_strokes, *boxes, self.status):
            form.addRow(widget)

        self.worker = Worker(self._deliver)
        self._request: Request | None = None
        self._watched: list[tuple[Any, Any]] = []  # events, and the methods connected to them
        self._outputs: dict[str, Any] = {}
        self._drawn_on: dict[Any, Any] = {}  # the image of each strokes layer that was made here
        self._answered.connect(self._show)
        self._after_stroke = QTimer(self, singleShot=True, interval=0)
        self._after_stroke.timeout.connect(self._submit)
        self.new_strokes.clicked.connect(self._add_strokes_layer)
        for signal in (self.objects.valueChanged, *(each.toggled for each in boxes)):
            signal.connect(self._submit)
        # Not before napari has finished adding a layer: listing it may add another.
        self._layers.events.inserted.connect(self._list_layers, position="last")
        self._layers.events.removed.connect(self._list_layers, position="last")
        self._list_layers()

    def showEvent(self, event: Any) -> None:
        self._list_layers()

    def hideEvent(self, event: Any) -> None:
        """A closed panel stops following strokes."""
        self.worker.cancel()
        self._request = None

    def _list_layers(self, *_: Any) -> None:
        inputs = [layer for layer in self._layers if not layer.metadata.get("timedlearn")]
        for box, kind in ((self.image, Image), (self.strokes, Labels)):
            chosen, layers = box.currentData(), [each for each in inputs if isinstance(each, kind)]
            box.blockSignals(True)
            box.clear()
            for layer in layers:
                box.addItem(layer.name, layer)
                layer.events.name.connect(self._list_layers)
            box.setCurrentIndex(layers.index(chosen) if chosen in layers else len(layers) - 1)
            box.blockSignals(False)
        self._follow_choices()

    def _follow_choices(self, *_: Any) -> None:
        image, strokes = self.image.currentData(), self.strokes.currentData()
        for event, method in self._watched:
            event.disconnect(method)
        self._watched = [] if image is None else [(image.events.data, self._image_changed)]
        if image is not None:
            self._watched.append((image.events.scale, self._submit))
        if strokes is not None:
            self._watched += [(strokes.events[name], self._stroked) for name in _STROKE_EVENTS]
        for event, method in self._watched:
            event.connect(method)
        self.new_strokes.setEnabled(image is not None)
        self._submit()

    def _add_strokes_layer(self) -> None:
        image = self.image.currentData()
        layer = Labels(np.zeros(_shape(image), np.uint8), name="strokes", **_placement(image))
        layer.opacity, layer.brush_size = 1, max(1, round(_BRUSH_SHARE * max(_shape(image))))
        self._drawn_on[layer] = image
        self._layers.append(layer)
        self.strokes.setCurrentIndex(self.strokes.count() - 1)
        layer.mode = "paint"

    def _stroked(self, *_: Any) -> None:
        """napari may announce a stroke before it has written it, so look a moment later."""
        self._after_stroke.start()

    def _image_changed(self, *_: Any) -> None:
        self.worker.forget()
        self._request = None
        self._submit()

    def _submit(self, *_: Any) -> None:
        image, strokes = self.image.currentData(), self.strokes.currentData()
        if (problem := _problem(image, strokes)) or not self.isVisible():
            self.worker.cancel()
            self._request = None
            self.status.setText(problem)
            return
        others = [
            (_values(other), np.array(layer.data))
            for layer, other in self._drawn_on.items()
            if self.others.isChecked() and other is not image and layer is not strokes
            if layer in self._layers and layer.data.any()
        ]
        request = Request(
            _values(image),
            np.array(strokes.data),
            -1 if image.rgb else None,
            self.reach.currentText(),
            None if (image.scale == 1).all() else tuple(np.abs(image.scale).tolist()),
            tuple(others),
            self.uncertainty.isChecked(),
            self.probabilities.isChecked(),
            self.objects.value() or None,
        )
        if self._request is None or not request.repeats(self._request):
            self._request = request
            self.status.setText("Working...")
            self.worker.submit(request)

    def _deliver(self, answer: Answer) -> None:
        with suppress(RuntimeError):  # Qt has deleted the widget meanwhile
            self._answered.emit(answer)

    def _show(self, answer: Answer) -> None:
        if answer.request is not self._request:
            return
        self.status.setText(answer.message)
        if answer.labels is None:
            return
        self._put("segmentation", Labels, answer.labels, opacity=0.4)
        shown = dict.fromkeys(self._outputs.keys() - {"segmentation", "objects"}) | dict(
            answer.maps
        )
        glow = {"colormap": "inferno", "blending": "additive", "contrast_limits": (0, 1)}
        for name, values in shown.items():
            self._put(name, Image, values, rgb=False, **glow)
        numbers, table = answer.objects or (None, None)
        self._put("objects", Labels, numbers)
        if table is not None:
            self._outputs["objects"].features = table.reset_index(names="index")

    def _put(self, name: str, kind: Any, data: Any, **looks: Any) -> None:
        """Show `data` in our layer of that name, below the strokes; None removes the layer."""
        layer, strokes = self._outputs.get(name), self.strokes.currentData()
        placement = _placement(self.image.currentData())
        if (
            layer is not None
            and layer in self._layers
            and data is not None
            and layer.ndim == data.ndim
        ):
            layer.data = data
            for key, value in placement.items():
                setattr(layer, key, value)
            return
        selected = self._layers.selection.active
        if layer in self._layers:
            self._layers.remove(layer)
        if data is not None:
            layer = kind(data, name=name, metadata={"timedlearn": True}, **placement, **looks)
            self._outputs[name] = layer
            self._layers.insert(self._layers.index(strokes), layer)
        if selected in self._layers:
            self._layers.selection.active = selected  # so that the brush stays where it was


def _problem(image: Any, strokes: Any) -> str:
    if image is None:
        return "Open an image."
    if len(_shape(image)) > 3:
        return f"{image.name} has {len(_shape(image))} axes. Split it into images of 2 or 3."
    if strokes is None:
        return "Add a strokes layer, and paint in it."
    if strokes.multiscale or tuple(strokes.data.shape) != _shape(image):
        return f"{strokes.name} does not have the shape of {image.name}. Add a strokes layer."
    return ""


def _values(image: Any) -> Any:
    return image.data[0] if image.multiscale else image.data


def _shape(image: Any) -> tuple[int, ...]:
    return tuple(image.data.shape[: image.ndim])


def _placement(image: Any) -> dict[str, Any]:
    return {name: getattr(image, name) for name in _PLACEMENT}
