"""A real napari viewer. It needs a display: ``xvfb-run pytest tests/napari``."""

import napari
import pytest

from timedlearn.segmentation._napari import SegmentWidget


@pytest.fixture
def viewer(qtbot):
    viewer = napari.Viewer()
    yield viewer
    viewer.close()


@pytest.fixture
def panel(viewer, qtbot):
    """The plugin's widget, docked as napari docks it."""
    panel = SegmentWidget(viewer)
    viewer.window.add_dock_widget(panel, name="Segment from strokes")
    qtbot.waitUntil(panel.isVisible, timeout=120_000)
    yield panel
    panel.worker.cancel()
    panel.worker.wait()
