"""How far labels go, on photographs and on pictures whose answer is plain."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

from tests.segmentation.support import coins, count_found, iou, slide, slide_strokes
from timedlearn import Segmenter

pytestmark = pytest.mark.usefixtures("clock")

GREEN, BROWN, BLUE = (70, 130, 60), (190, 120, 70), (90, 140, 220)
Y, X = np.mgrid[:200, :300]
BAR = (X >= 120) & (X < 180)


def paint(*layers):
    """Paint (mask, colour) layers on green, the first on top, and add noise."""
    image = np.select([mask[..., None] for mask, _ in layers], [c for _, c in layers], GREEN)
    return image + np.random.default_rng(0).normal(0, 8, image.shape)


def bar_strokes(bar=1, ground=2):
    markers = np.zeros(BAR.shape, np.uint8)
    markers[40:160, 148:152], markers[40:160, 30:34] = bar, ground
    return markers


@pytest.mark.parametrize("labels", [(1, 2), (2, 1)])
def test_a_background_goes_on_behind_the_object(labels):
    image, markers = paint((BAR, BROWN)), bar_strokes(*labels)
    assert iou(Segmenter(image).update(markers) == labels[0], BAR) > 0.99
    connected = Segmenter(image, reach="connected").update(markers)
    assert iou(connected == labels[0], X >= 120) > 0.99


@pytest.mark.parametrize("twin", [np.hypot(Y - 100, X - 240) < 25, (X >= 230) & (X < 260)])
def test_only_similar_takes_an_unmarked_twin(twin):
    image = paint((BAR | twin, BROWN))
    assert iou(Segmenter(image).update(bar_strokes()) == 1, BAR) > 0.99
    assert iou(Segmenter(image, reach="similar").update(bar_strokes()) == 1, BAR | twin) > 0.99


def test_the_background_shows_through_a_ring():
    radius = np.hypot(Y - 100, X - 150)
    ring, markers = abs(radius - 65) < 15, np.zeros(BAR.shape, np.uint8)
    markers[98:102, 205:225], markers[5:8, 5:60] = 1, 2
    assert iou(Segmenter(paint((ring, BROWN))).update(markers) == 1, ring) > 0.98


def test_sky_and_ground_both_go_on_behind_a_tower():
    markers = bar_strokes(1, 0)
    markers[20:23, 10:80], markers[170:173, 10:80] = 2, 3
    labels = Segmenter(paint((BAR, BROWN), (Y < 100, BLUE))).update(markers)
    assert (labels == np.select([BAR, Y < 100], [1, 2], 3)).mean() > 0.99


@pytest.mark.parametrize(
    "thing", [np.hypot(Y - 100, X - 150) < 3, abs(Y - 100 - (X - 150) / 4) < 2]
)
def test_a_speck_and_a_thread(thing):
    markers = np.zeros(BAR.shape, np.uint8)
    markers[100, 149:152], markers[5:8, 5:60] = 1, 2
    assert iou(Segmenter(paint((thing, BROWN))).update(markers) == 1, thing) > 0.7


def test_many_objects_with_a_label_each():
    image, cells = slide(3, (300, 300))
    markers = np.where(ndimage.binary_erosion(cells, iterations=5), cells + 1, 0)
    markers[slide_strokes(cells) == 2] = 1
    labels, marked = Segmenter(image).update(markers), np.isin(cells + 1, markers) & (cells > 0)
    assert (labels == cells + 1)[marked].mean() > 0.9
    assert (labels == 1)[cells == 0].mean() > 0.97


@pytest.mark.slow
def test_two_coins_find_the_rest():
    pytest.importorskip("skimage")
    image, metal = coins()
    markers = np.zeros(image.shape, np.uint8)
    markers[52:56, 145:165] = markers[194:198, 200:225] = 1
    markers[4:8, 10:370] = 2
    found, background = count_found(Segmenter(image, reach="similar").update(markers) == 1, metal)
    assert (metal.max(), found) == (24, 24)
    assert background < 0.03
    assert count_found(Segmenter(image).update(markers) == 1, metal)[0] == 24
    markers[194:198] = 0
    assert count_found(Segmenter(image).update(markers) == 1, metal)[0] == 1


def test_the_strokes_tell_one_object_from_all_of_a_kind():
    discs = [np.hypot(Y - y, X - x) < 28 for y in (50, 140) for x in (60, 150, 240)]
    segmenter, markers = Segmenter(paint((np.any(discs, 0), BROWN))), np.zeros(BAR.shape, "u1")
    markers[92:95, 10:200] = 2
    markers[35:38, 140:160] = markers[60:63, 140:160] = 1
    one = segmenter.update(markers)
    assert (segmenter.reach_, iou(one == 1, discs[1]) > 0.97) == ("object", True)
    more = markers.copy()
    more[138:141, 50:70] = 1
    assert iou(segmenter.update(more) == 1, np.any(discs, 0)) > 0.97
    assert segmenter.reach_ == "similar"
    assert_array_equal(segmenter.update(markers), one)


def test_sand_is_sand(shared):
    with np.load(shared / "data" / "scribbles" / "photographs.npz") as data:
        labels = Segmenter(data["boys/image"]).update(data["boys/markers"])
    assert (labels[150:, :140] == 2).all()
    assert (labels[150:, 400:] == 2).all()
    assert (labels[200:280, 175:215] == 1).all()


@pytest.mark.parametrize(("reach", "relearn"), [("auto", None), ("auto", False), ("similar", None)])
def test_a_correction_spreads_beyond_its_own_pixels(reach, relearn):
    patch, markers = np.hypot(Y - 100, X - 240) < 20, bar_strokes()
    segmenter = Segmenter(paint((BAR, BROWN), (patch, (40, 100, 40))), reach=reach)
    assert (segmenter.update(markers)[patch] == 2).all()
    markers[99:102, 232:248] = 1
    labels = segmenter.update(markers, relearn=relearn)
    assert_array_equal(labels[markers > 0], markers[markers > 0])
    assert iou(labels == 1, BAR | patch) > 0.93
    assert (labels[patch] == 1).mean() > 0.8


def test_uncertainty_points_at_the_part_that_could_go_either_way():
    between = tuple(np.average([GREEN, BROWN], axis=0, weights=[2, 3]).tolist())
    arm = (X >= 180) & (X < 240) & (abs(Y - 100) < 30)
    segmenter, markers = Segmenter(paint((BAR, BROWN), (arm, between)), rgb=True), bar_strokes()
    segmenter.update(markers)
    doubt = segmenter.uncertainty_
    assert (doubt.shape, doubt.dtype) == (BAR.shape, np.float32)
    assert 0 == doubt[markers > 0].max() == doubt.min() < doubt.max() <= 1
    assert ndimage.binary_dilation(arm, iterations=3).flat[doubt.argmax()]
    markers[99:102, 190:230] = 1
    segmenter.update(markers)
    assert segmenter.uncertainty_[arm].mean() < doubt[arm].mean() / 2
