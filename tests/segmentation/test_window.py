"""The real window, on a private Xvfb display."""

import atexit
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageGrab

from timedlearn import Segmenter
from timedlearn.segmentation._drawing import Drawing
from timedlearn.segmentation._files import colour_of, write_mask
from timedlearn.segmentation._strokes import read_strokes

pytest.importorskip("tkinter")

ROWS, COLUMNS = np.ogrid[:300, :400]
INSIDE = (ROWS - 150) ** 2 + (COLUMNS - 200) ** 2 < 80**2
PHOTO = np.where(INSIDE[..., None], (200, 180, 130), (70, 90, 80)).astype(np.uint8)
ON_OBJECT, ON_BACKGROUND = [(170, 150), (230, 140)], [(20, 20), (200, 30), (380, 20)]
COMMAND = [sys.executable, "-c", "import sys, timedlearn.cli as c; sys.exit(c.main())", "segment"]
PATIENCE = 120  # seconds; only a hang takes this long


@pytest.fixture(scope="module")
def display():
    if not shutil.which("Xvfb"):
        pytest.skip("needs Xvfb")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1280x800x24", "-nolisten", "tcp"]
    server = subprocess.Popen([*command, "-noreset"], stdout=subprocess.PIPE, text=True)
    # Tk keeps its connection until the process ends, and dies if the server goes first.
    atexit.register(lambda: (server.terminate(), server.communicate()))
    return f":{server.stdout.readline().strip()}"


@pytest.fixture
def window(request, display, tmp_path, monkeypatch, clock):
    from timedlearn.segmentation._window import Window

    monkeypatch.setenv("DISPLAY", display)
    monkeypatch.chdir(tmp_path)
    Image.fromarray(PHOTO).save("photo.png")
    image = getattr(request, "param", PHOTO)
    drawing = Drawing(image, Segmenter(image), None, {})
    window = Window(drawing, "photo.png", None, lambda path: write_mask(path, drawing.labels, {}))
    failures = []
    window.root.report_callback_exception = lambda *info: failures.append(info[1])
    window.root.update()
    window.root.focus_force()
    window.root.update()
    yield window
    if is_open(window):
        window.root.after_cancel(window._alarm)
        window.root.destroy()
    assert not failures


def is_open(window):
    import tkinter

    try:
        return bool(window.root.winfo_exists())
    except tkinter.TclError:
        return False


def drag(window, points):
    view = window.views.canvases[0]
    view.event_generate("<Button-1>", x=points[0][0], y=points[0][1])
    for x, y in points[1:]:
        view.event_generate("<B1-Motion>", x=x, y=y)
    view.event_generate("<ButtonRelease-1>", x=points[-1][0], y=points[-1][1])
    window.root.update()


def draw_both(window):
    drag(window, ON_OBJECT)
    window.brushes[2].invoke()
    drag(window, ON_BACKGROUND)


def on_screen(window, which):
    view = window.views.canvases[which]
    window.root.update()
    x, y = view.winfo_rootx(), view.winfo_rooty()
    box = x, y, x + window.views.viewport.size[0], y + window.views.viewport.size[1]
    return np.array(ImageGrab.grab(box, xdisplay=os.environ["DISPLAY"]), int)


def answer(monkeypatch, dialog, reply):
    asked = []
    monkeypatch.setattr(f"tkinter.{dialog}", lambda *text, **_: asked.append(text) or reply)
    return asked


def test_strokes_update_the_outline_and_the_map(window):
    assert_array_equal(on_screen(window, 0), PHOTO)
    draw_both(window)
    assert_array_equal(window.drawing.labels == 1, INSIDE)
    outline, memberships = on_screen(window, 0), on_screen(window, 1)
    assert (outline[150, 120] == 255).all()
    assert tuple(outline[150, 170]) == colour_of(1, {})
    assert np.abs(memberships[160, 200] - colour_of(1, {})).max() < 30
    assert np.abs(memberships[60, 60] - colour_of(2, {})).max() < 30
    assert window.status.get().startswith("2 labels")


def test_third_brush_eraser_and_undo(window):
    draw_both(window)
    before = on_screen(window, 0)
    window.buttons["+"].invoke()
    drag(window, [(350, 280)])
    third = window.drawing.labels == 3
    assert third.sum() > (window.drawing.markers == 3).sum() > 0
    window.root.event_generate("e")
    window.root.event_generate("<bracketright>")
    window.root.event_generate("<bracketright>")
    drag(window, [(340, 280), (900, 280)])  # and off the picture
    assert set(window.drawing.labels.flat) == {1, 2}
    window.buttons["Undo"].invoke()
    assert_array_equal(window.drawing.labels == 3, third)
    window.root.event_generate("<Control-z>")
    assert_array_equal(on_screen(window, 0), before)
    for _ in range(3):
        window.buttons["Undo"].invoke()
    assert_array_equal(on_screen(window, 0), PHOTO)


def test_strokes_land_in_place_after_resizing(window):
    window.root.geometry("1200x700")
    window.root.update()
    zoom = window.views.viewport.size[0] / 400
    assert zoom > 1.3
    drag(window, [(round(300 * zoom), round(100 * zoom))])
    assert np.abs(np.argwhere(window.drawing.markers).mean(axis=0) - (100, 300)).max() < 1.5


def test_zooming_and_panning(window):
    canvas = window.views.canvases[0]
    for _ in range(6):
        canvas.event_generate("<Button-4>", x=120, y=150)  # on the disc's left edge
    zoomed = on_screen(window, 0)
    assert tuple(zoomed[150, 110]) == tuple(PHOTO[0, 0])
    assert tuple(zoomed[150, 130]) == tuple(zoomed[150, 390]) == tuple(PHOTO[150, 200])
    canvas.event_generate("<Button-3>", x=200, y=200)
    canvas.event_generate("<B3-Motion>", x=260, y=180)
    assert_array_equal(on_screen(window, 0)[130, 100:300], zoomed[150, 40:240])
    drag(window, [(180, 130)])
    marked = np.argwhere(window.drawing.markers)
    assert np.abs(marked.mean(axis=0) - (150, 120)).max() < 1.5
    assert len(marked) < 10  # the brush keeps its size on the screen
    window.undo()
    window.root.event_generate("0")
    assert_array_equal(on_screen(window, 0), PHOTO)


def test_the_uncertainty_view_is_dark_where_the_map_is_sure(window):
    draw_both(window)
    window.root.event_generate("u")
    doubts = on_screen(window, 1)
    assert doubts[150, 200].max() < 10 < doubts[150, 120].min()


@pytest.mark.parametrize("window", [np.stack([0 * PHOTO, PHOTO, PHOTO])], indirect=True)
def test_a_volume_is_drawn_a_slice_at_a_time(window):
    assert_array_equal(on_screen(window, 0), PHOTO)
    draw_both(window)
    assert window.drawing.markers.any(axis=(1, 2)).tolist() == [False, True, False]
    assert ((window.drawing.labels[2] == 1) == INSIDE).mean() > 0.99
    window.root.event_generate("<Prior>")
    assert np.median(on_screen(window, 0)) < 60
    window.undo()
    assert window.drawing.depth == 1


def test_saving(window, monkeypatch):
    window.buttons["Save mask"].invoke()
    assert "nothing to save" in window.status.get()
    draw_both(window)
    errors = answer(monkeypatch, "messagebox.showerror", "ok")
    for path in ("", "absent/mask.png", "photo.png", "mask.jpg", "mask.png"):
        answer(monkeypatch, "filedialog.asksaveasfilename", path)
        window.buttons["Save mask"].invoke()
    assert len(errors) == 3
    assert_array_equal(Image.open("photo.png"), PHOTO)
    assert_array_equal(Image.open("mask.png"), window.drawing.labels)
    answer(monkeypatch, "filedialog.asksaveasfilename", "strokes.png")
    window.buttons["Save strokes"].invoke()
    assert_array_equal(read_strokes("strokes.png", PHOTO)[0], window.drawing.markers)


def test_closing_offers_to_save(window, monkeypatch):
    draw_both(window)
    answer(monkeypatch, "messagebox.askyesnocancel", None)
    window.close()
    assert is_open(window)
    answer(monkeypatch, "messagebox.askyesnocancel", True)
    answer(monkeypatch, "filedialog.asksaveasfilename", "mask.png")
    window.close()
    assert not is_open(window)
    assert_array_equal(np.array(Image.open("mask.png")) == 1, INSIDE)


def test_undo_reaches_past_the_results_that_are_kept(clock, monkeypatch):
    monkeypatch.setattr("timedlearn.segmentation._segmenter._UNDO_STEPS", 2)
    drawing = Drawing(PHOTO, Segmenter(PHOTO), None, {})
    drawing.stroke(ON_OBJECT, 3, 300)
    drawing.stroke(ON_BACKGROUND, 3, 2)
    markers = drawing.markers.copy()
    assert not drawing.stroke([(-50, -50)], 3, 2)
    for x in range(5):
        assert drawing.stroke([(30 * x, 280)], 0.5, 5)
    for _ in range(5):
        assert drawing.undo()
    assert_array_equal(drawing.markers, markers)
    assert_array_equal(drawing.labels, np.where(INSIDE, 300, 2))


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("xdotool"), reason="needs xdotool")
def test_the_command_with_a_real_pointer_and_keyboard(display, tmp_path):
    Image.fromarray(PHOTO).save(tmp_path / "disc.png")
    options = {"env": {**os.environ, "DISPLAY": display}, "cwd": tmp_path}

    def xdotool(words):
        command = ["xdotool", *words.split()]
        return subprocess.run(command, capture_output=True, timeout=PATIENCE, **options).stdout

    with subprocess.Popen([*COMMAND, "disc.png", "-o", "mask.png"], **options) as process:
        try:
            while not xdotool("sleep 0.2 search --onlyvisible --name disc.png"):
                assert process.poll() is None
            # With no window manager the window is at the corner, and keys go where the pointer is.
            xdotool("mousemove 180 190 sleep 0.3 mousedown 1 mousemove 220 190 mouseup 1 key 2")
            xdotool("mousemove 20 70 mousedown 1 mousemove 380 70 mouseup 1 key ctrl+s ctrl+q")
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()
    assert_array_equal(np.array(Image.open(tmp_path / "mask.png")) == 1, INSIDE)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_no_display_is_one_clear_line(tmp_path):
    Image.fromarray(PHOTO).save(tmp_path / "disc.png")
    env = {name: value for name, value in os.environ.items() if name != "DISPLAY"}
    done = subprocess.run([*COMMAND, "disc.png"], env=env, cwd=tmp_path, capture_output=True)
    (line,) = done.stderr.decode().splitlines()
    assert done.returncode == 1
    assert "give --markers and -o" in line
