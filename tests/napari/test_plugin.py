import threading
from pathlib import Path

import numpy as np
import pytest
from npe2 import PluginManifest
from qtpy.QtCore import QPoint, Qt

import timedlearn
from tests.segmentation.support import ball, iou, picture
from timedlearn import Segmenter

INSIDE, MARKERS = ball((120, 160))
PATIENCE = 120_000  # milliseconds; only a hang takes this long


@pytest.fixture
def settle(panel, qtbot):
    def is_idle():
        return not panel._after_stroke.isActive() and panel.status.text() != "Working..."

    return lambda: qtbot.waitUntil(is_idle, timeout=PATIENCE)


def test_the_manifest_names_the_widget(panel):
    manifest = PluginManifest.from_file(Path(timedlearn.__file__).with_name("napari.yaml"))
    (command,), (widget,) = manifest.contributions.commands, manifest.contributions.widgets
    assert widget.command == command.id
    assert command.python_name == f"{type(panel).__module__}:{type(panel).__name__}"


def test_the_result_follows_the_mouse_and_undo(viewer, panel, qtbot, settle):
    assert panel.status.text() == "Open an image."
    viewer.add_image(picture(INSIDE), rgb=True, scale=(2, 2), translate=(30, 0))
    panel.new_strokes.click()
    strokes, canvas = viewer.layers["strokes"], viewer.window._qt_viewer.canvas.native
    qtbot.mouseClick(canvas, Qt.LeftButton, pos=QPoint(canvas.width() // 2, canvas.height() // 2))
    settle()
    assert INSIDE[strokes.data == 1].all()
    assert panel.status.text() == "Now paint with another label."

    strokes.paint((5, 5), 2)
    settle()
    result = viewer.layers["segmentation"]
    assert iou(result.data == 1, INSIDE) > 0.98
    assert (tuple(result.scale), tuple(result.translate)) == ((2, 2), (30, 0))
    assert (viewer.layers.selection.active, strokes.mode) == (strokes, "paint")
    assert panel.strokes.count() == panel.image.count() == 1

    strokes.paint((110, 150), 3)
    settle()
    assert result.data.max() == 3
    strokes.undo()
    settle()
    assert result.data.max() == 2


def test_a_volume_is_segmented_off_the_interfaces_thread(viewer, panel, settle, monkeypatch):
    threads, update = [], Segmenter.update
    monkeypatch.setattr(
        Segmenter, "update", lambda *both: threads.append(threading.get_ident()) or update(*both)
    )
    inside, markers = ball((20, 40, 44))
    viewer.add_image(picture(inside)[..., 0])
    viewer.add_labels(markers)
    settle()
    assert iou(viewer.layers["segmentation"].data == 3, inside) > 0.95
    viewer.dims.set_current_step(0, 3)  # another slice is no new stroke
    settle()
    assert len(threads) == 1
    assert threads != [threading.get_ident()]


def test_reach_uncertainty_and_new_values(viewer, panel, settle):
    twin = np.zeros_like(INSIDE)
    twin[95:115, 135:155] = True
    image = viewer.add_image(picture(INSIDE | twin), rgb=True)
    viewer.add_labels(MARKERS)
    settle()
    assert iou(viewer.layers["segmentation"].data == 3, INSIDE) > 0.98
    panel.reach.setCurrentText("similar")
    panel.uncertainty.setChecked(True)
    settle()
    assert iou(viewer.layers["segmentation"].data == 3, INSIDE | twin) > 0.98
    assert viewer.layers["uncertainty"].data.max() > 0
    panel.uncertainty.setChecked(False)
    image.data = picture(INSIDE)
    settle()
    assert "uncertainty" not in viewer.layers
    assert iou(viewer.layers["segmentation"].data == 3, INSIDE) > 0.98


def test_layers_that_do_not_fit_or_go_away(viewer, panel, settle):
    image = viewer.add_image(np.where(INSIDE, np.nan, 0), contrast_limits=(0, 1))
    viewer.add_labels(MARKERS[1:])
    assert "does not have the shape" in panel.status.text()
    panel.new_strokes.click()
    viewer.layers["strokes"].data = MARKERS
    settle()
    assert "NaN" in panel.status.text()
    viewer.layers.remove(image)
    assert panel.status.text() == "Open an image."
    viewer.add_image(np.zeros((2, 5, 6, 7)))
    assert "4 axes" in panel.status.text()


def test_objects_probabilities_and_the_strokes_of_another_image(viewer, panel, settle):
    viewer.add_image(picture(INSIDE), rgb=True)
    panel.new_strokes.click()
    viewer.layers["strokes"].data = MARKERS.astype(np.uint8)
    other = np.roll(INSIDE, 20, axis=1)
    viewer.add_image(picture(other), rgb=True, scale=(0.5, 0.5))
    panel.image.setCurrentIndex(1)
    panel.new_strokes.click()
    panel.others.setChecked(True)
    panel.probabilities.setChecked(True)
    panel.objects.setValue(3)
    settle()
    assert iou(viewer.layers["segmentation"].data == 3, other) > 0.98
    assert viewer.layers["probability of 3"].data[other].mean() > 0.9
    (area,) = viewer.layers["objects"].features["area"]
    assert area == pytest.approx(other.sum() / 4, rel=0.02)
    panel.probabilities.setChecked(False)
    panel.objects.setValue(0)
    settle()
    assert not {"objects", "probability of 3"} & {layer.name for layer in viewer.layers}
