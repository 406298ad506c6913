"""Beyond one result: other images, undoing, and saving."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.ensemble import ExtraTreesClassifier

from tests.segmentation.support import ball, iou, picture, slide, slide_strokes
from timedlearn import BoostedTreesClassifier, Segmenter, load, save

pytestmark = pytest.mark.usefixtures("clock")

INSIDE, MARKERS = ball((60, 80))
IMAGE = picture(INSIDE)


def taught(image=IMAGE, markers=MARKERS, **options):
    segmenter = Segmenter(image, **options)
    segmenter.update(markers)
    return segmenter


def test_strokes_on_one_slide_label_the_next_nine():
    image, cells = slide(0)
    segmenter = taught(image, slide_strokes(cells))
    labels = segmenter.labels_.copy()
    for seed in range(1, 10):
        image, cells = slide(seed, (60 + 30 * seed, 180))
        assert iou(segmenter.predict(image) == 1, cells > 0) > 0.9
    assert_array_equal(segmenter.labels_, labels)


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 20])
def test_another_image_is_not_stretched_to_its_own_range(channels):
    image = picture(INSIDE, channels) if channels > 1 else IMAGE[..., 0]
    segmenter = taught(image)
    assert (segmenter.predict(image[:8]) == 7).all()
    assert (segmenter.predict(image[25:35, 35:45]) == 3).all()
    assert segmenter.predict(image[30:31, 40:41]).tolist() == [[3]]


def test_volumes_coarse_grids_and_channels_first(slow_machine):
    inside, markers = ball((20, 24, 28))
    volume = picture(inside)[..., 0]
    assert iou(taught(volume, markers).predict(volume[3:, :, 5:]) == 3, inside[3:, :, 5:]) > 0.9
    inside, markers = ball((600, 700))
    coarse = taught(inside, markers, time_limit=0.05)
    assert iou(coarse.predict(inside[101:400, 33:]) == 3, inside[101:400, 33:]) > 0.995
    first = taught(np.moveaxis(IMAGE, -1, 0), channel_axis=0)
    assert_array_equal(first.predict(np.moveaxis(IMAGE, -1, 0)), first.predict(IMAGE))


def test_own_features_for_another_image():
    noise = np.random.default_rng(1).random(INSIDE.shape)
    given = taught(noise, features=INSIDE)
    assert iou(given.predict(noise, features=~INSIDE) == 3, ~INSIDE) > 0.9
    with pytest.raises(ValueError, match="features must have 1 values"):
        given.predict(noise)
    made = taught(IMAGE, features=lambda image: image[..., 0])
    assert iou(made.predict(IMAGE[10:]) == 3, INSIDE[10:]) > 0.97


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (IMAGE[..., 0], "2 axes and 3 channels"),
        (picture(INSIDE, 4), "2 axes and 3 channels"),
        (IMAGE[None], "2 axes and 3 channels"),
        (IMAGE * np.nan, "NaN"),
        ((255 * IMAGE).astype(np.uint8), "one scale or bit depth"),
    ],
)
def test_an_image_of_another_kind_is_refused(image, message):
    with pytest.raises(ValueError, match=message):
        taught().predict(image)


def test_without_two_labels(tmp_path):
    for work in (lambda s: s.predict(IMAGE), lambda s: save(s, tmp_path / "s"), Segmenter.undo):
        with pytest.raises(ValueError, match="nothing"):
            work(Segmenter(IMAGE))
    lone = taught(markers=MARKERS * (MARKERS == 7))
    assert_array_equal(lone.predict(IMAGE[:5]), np.full((5, 80), 7))
    assert not lone.uncertainty_.any()


def facts(segmenter):
    names = ("labels_", "markers_", "classes_", "object_map_", "weights_", "costs_")
    return [getattr(segmenter, name).copy() for name in names]


def assert_same(first, second):
    for ours, theirs in zip(first, second, strict=True):
        assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize(("shape", "limit"), [((60, 80), 1), ((600, 700), 0.05)])
def test_undo_goes_back_step_by_step(shape, limit, slow_machine):
    inside, markers = ball(shape)
    segmenter, history = Segmenter(picture(inside, noise=0.2), time_limit=limit), []
    for row, label in ((-2, 7), (-6, 7), (-10, 5)):
        markers[row, :30] = label
        labels = segmenter.update(markers)
        history.append(facts(segmenter))
        labels[:] = 0  # the caller's to spoil
    for expected in history[-2::-1]:
        assert_array_equal(segmenter.undo(), expected[0])
        assert_same(facts(segmenter), expected)
    with pytest.raises(ValueError, match="nothing to undo"):
        segmenter.undo()
    assert_array_equal(segmenter.update(history[1][1]), history[1][0])


@pytest.mark.parametrize(("budget", "most_states"), [(2**27, 20), (1, 4)])
def test_undo_takes_bounded_memory(budget, most_states, monkeypatch):
    monkeypatch.setattr("timedlearn.segmentation._segmenter._UNDO_BYTES", budget)
    segmenter = taught()
    tracemalloc.start()
    try:
        for _ in range(60):
            segmenter.update(MARKERS)
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held < most_states * 20 * MARKERS.size
    assert iou(segmenter.undo() == 3, INSIDE) > 0.98


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"reach": "connected", "time_limit": None},
        {"reach": "similar"},
        {"estimator": BoostedTreesClassifier(max_iter=5)},
        {"estimator": ExtraTreesClassifier(3), "reach": "similar"},
    ],
)
def test_a_loaded_segmenter_goes_on_from_its_strokes(options, tmp_path):
    image, markers = picture(INSIDE, noise=0.15), MARKERS.copy()
    segmenter = taught(image, **options)
    markers[-1, :5] = 7
    segmenter.update(markers, relearn=False)
    save(segmenter, tmp_path / "saved.npz")
    loaded = load(tmp_path / "saved.npz")
    assert_same(facts(loaded), facts(segmenter))
    assert_array_equal(loaded.predict(image[::-1]), segmenter.predict(image[::-1]))
    markers = loaded.markers_
    markers[-4:, -9:] = 5
    assert_array_equal(loaded.update(markers), segmenter.update(markers))


def test_a_volume_with_own_features_is_saved(tmp_path):
    inside, markers = ball((12, 14, 16))
    segmenter = taught(inside, markers, features=lambda image: 2.0 * image)
    save(segmenter, tmp_path / "saved.npz")
    loaded = load(tmp_path / "saved.npz")
    assert_same(facts(loaded), facts(segmenter))
    assert_array_equal(loaded.predict(inside, features=2.0 * inside), segmenter.predict(inside))


@pytest.mark.parametrize(
    "change",
    [
        {"learned_from": MARKERS[1:]},
        {"labels": MARKERS[1:] + 1},
        {"images": []},
        {"images": [{"image": IMAGE, "features": None, "markers": MARKERS[1:]}]},
        {"images": [{"image": IMAGE, "features": None, "markers": 0 * MARKERS}]},
        {"images": [{"image": IMAGE * np.nan, "features": None, "markers": MARKERS}]},
        {"images": [{"image": IMAGE, "features": IMAGE[1:], "markers": MARKERS}]},
        {"parameters": {"reach": "far"}},
    ],
)
def test_a_stored_state_is_checked(change, tmp_path, monkeypatch):
    segmenter = taught()
    stored = segmenter._export() | change
    monkeypatch.setattr(segmenter, "_export", lambda: stored)
    save(segmenter, tmp_path / "saved.npz")
    with pytest.raises(ValueError, match="cannot be loaded"):
        load(tmp_path / "saved.npz")
