"""All things of a kind: micrographs, several images, spacing, and large images."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.segmentation.support import ball, iou, picture, slide, slide_strokes
from timedlearn import Segmenter, load, save
from timedlearn.learning import DeadlineWarning

pytestmark = pytest.mark.usefixtures("clock")

IMAGE, CELLS = slide(0)
MARKERS = slide_strokes(CELLS)


def micrograph(shared, name, number=1):
    with np.load(shared / "data" / "micrographs" / f"{name}.npz") as data:
        return data[f"image_{number}"], data[f"strokes_{number}"], data[f"truth_{number}"] == 2


@pytest.mark.parametrize(
    ("name", "floor"), [("em", 0.52), ("nuclei", 0.78), ("histology", 0.6), ("em3d", 0.42)]
)
def test_micrographs_by_default(shared, name, floor):
    image, strokes, truth = micrograph(shared, name)
    assert iou(Segmenter(image).update(strokes) == 2, truth) > floor


def test_the_preview_is_the_prediction_and_the_map():
    segmenter = Segmenter(IMAGE)
    labels, shares = segmenter.update(MARKERS), segmenter.predict_proba(IMAGE)
    assert_array_equal(labels, np.where(MARKERS, MARKERS, segmenter.predict(IMAGE)))
    assert_array_equal(segmenter.classes_[shares.argmax(axis=-1)], segmenter.predict(IMAGE))
    assert_allclose(segmenter.object_map_, shares, atol=1e-6)
    assert_allclose(shares.sum(axis=-1), 1, atol=1e-5)
    assert shares.min() >= 0


def test_three_labels_in_tiles_and_on_threads(monkeypatch):
    thirds = np.repeat([[0.1, 0.5, 0.9]], 60, axis=1).repeat(150, axis=0)
    image = thirds + np.random.default_rng(0).normal(0, 0.08, thirds.shape)
    markers = np.zeros(image.shape, np.uint8)
    markers[70:73, 20:40], markers[70:73, 80:100], markers[10:13, 140:160] = 9, 4, 6
    whole = Segmenter(image, reach="similar", n_jobs=1).update(markers)
    assert (whole == np.repeat([9, 4, 6], 60)).mean() > 0.98
    monkeypatch.setattr("timedlearn.segmentation._bank._TILE", 5000)
    monkeypatch.setattr("timedlearn.segmentation._classifier._CACHED_BYTES", 10**6)
    assert_array_equal(Segmenter(image, reach="similar", n_jobs=2).update(markers), whole)


def test_an_erased_stroke_leaves_no_trace(shared):
    image, strokes, _ = micrograph(shared, "em")
    segmenter, wrong = Segmenter(image), strokes.copy()
    wrong[100:104, 50:200] = 2
    spoiled = segmenter.update(wrong)
    assert_array_equal(segmenter.update(strokes), Segmenter(image).update(strokes))
    assert (spoiled != segmenter.labels_).mean() > 0.01


@pytest.mark.parametrize("reach", ["similar", "connected"])
def test_a_hot_pixel_changes_nothing(shared, reach):
    image, strokes, _ = micrograph(shared, "nuclei")
    image, hot = 4 * image, 4 * image
    hot[17, 200] = 65535
    clean, spoiled = (Segmenter(each, reach=reach).update(strokes) for each in (image, hot))
    assert (clean != spoiled).mean() < 0.001


def test_rare_bright_spots_keep_their_size():
    rng, (y, x) = np.random.default_rng(0), np.ogrid[:300, :300]
    distances = np.array([np.hypot(y - a, x - b) for a, b in rng.integers(20, 280, (6, 2))])
    spots, markers = distances.min(axis=0) < 4, (distances[:3].min(axis=0) < 2).astype(np.uint8)
    image, markers[5:8] = (rng.normal(100, 3, spots.shape) + 3000 * spots).astype(np.uint16), 2
    image[150, 2] = 65535
    assert iou(Segmenter(image).update(markers) == 1, spots) > 0.95


def test_deep_channels_are_no_colours(shared):
    image, strokes, truth = micrograph(shared, "nuclei")
    noise = np.random.default_rng(0).integers(60_000, size=image.shape, dtype=np.uint16)
    other = 200 * micrograph(shared, "em")[0][:256, :256].astype(np.uint16)
    assert iou(Segmenter(np.dstack([noise, image, other])).update(strokes) == 2, truth) > 0.77


def test_lighting_is_allowed_for_but_more_objects_are_not_lighting():
    rng, stripes = np.random.default_rng(0), np.arange(200) % 50 + np.zeros((120, 1))

    def striped(width, light=0):
        return 100 + light + 40 * (stripes < width) + rng.normal(0, 3, stripes.shape)

    markers = np.zeros(stripes.shape, np.uint8)
    markers[20:90, 53:56], markers[20:90, 78:81] = 1, 2
    segmenter = Segmenter(striped(9), reach="similar")
    segmenter.update(markers)
    for width, light in ((9, 35), (9, -35), (42, 0), (0, 0), (50, 0)):
        assert ((segmenter.predict(striped(width, light)) == 1) == (stripes < width)).mean() > 0.97


def test_strokes_on_another_image_count(tmp_path):
    inside, markers = ball((60, 80))
    other = picture(inside)
    other[40:, 60:] += (-0.1, 0.3, 0.3)
    taught = np.zeros(inside.shape, np.int64)
    taught[48:52, 64:76] = 300
    segmenter = Segmenter(picture(inside))
    labels = segmenter.update(markers.astype(np.uint8))
    assert segmenter.add(other, 0 * taught + (taught > 0)).classes_.tolist() == [1, 3, 7]
    assert segmenter.add(other, taught).classes_.tolist() == [3, 7, 300]
    save(segmenter, tmp_path / "both.npz")
    for each in (segmenter, load(tmp_path / "both.npz")):
        assert (each.predict(other)[44:, 64:] == 300).all()
        assert iou(each.update(markers) == 3, inside) > 0.97
    for _ in range(3):
        segmenter.undo()
    assert_array_equal(segmenter.labels_, labels)
    with pytest.raises(ValueError, match="markers must have the image's shape"):
        segmenter.add(other, taught[1:])


def test_another_images_strokes_alone_label_this_one(tmp_path):
    image, cells = slide(1)
    segmenter = Segmenter(image).add(IMAGE, MARKERS)
    assert iou(segmenter.labels_ == 1, cells > 0) > 0.9
    save(segmenter, tmp_path / "added.npz")
    assert_array_equal(load(tmp_path / "added.npz").predict(image), segmenter.labels_)


def test_slices_that_lie_far_apart_do_not_blur_each_other():
    cells = np.array([slide(seed, (90, 120))[1] for seed in range(5)])
    volume = (cells > 0) + np.random.default_rng(0).normal(0, 0.7, cells.shape)
    markers = np.zeros(cells.shape, np.uint8)
    markers[2, ::15] = 2 - (cells[2, ::15] > 0)
    scores = [
        iou(Segmenter(volume, spacing=spacing, reach="similar").update(markers) == 1, cells > 0)
        for spacing in ((2.5, 0.2, 0.2), None, 1)
    ]
    assert min(scores[:2]) > max(0.8, scores[2] + 0.1)


def test_a_large_image_is_whole_or_says_that_it_is_not(slow_machine):
    image, cells = np.tile(IMAGE, (3, 3, 1)), np.tile(CELLS, (3, 3)) > 0
    markers = np.pad(MARKERS, ((0, 400), (0, 520)))
    segmenter = Segmenter(image, time_limit=0.1)
    with pytest.warns(DeadlineWarning, match="blocks of 2 x 2"):
        labels = segmenter.update(markers)
    assert (segmenter.report_.resolution, segmenter.object_map_.shape) == ("coarse", (600, 780, 2))
    assert_array_equal(labels[markers > 0], markers[markers > 0])
    assert iou(segmenter.predict(image) == 1, cells) > 0.93 > iou(labels == 1, cells) > 0.75
    segmenter = Segmenter(image, time_limit=2)
    assert iou(segmenter.update(markers) == 1, cells) > 0.93
    assert segmenter.report_.resolution == "full"
