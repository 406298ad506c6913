import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from tests.segmentation.support import ball, picture
from timedlearn import Segmenter
from timedlearn.segmentation import find_objects


@pytest.mark.parametrize("zoom", [1, 4])
@pytest.mark.parametrize("spacing", [(1, 1), (0.5, 0.25), (2, 1, 1)])
def test_touching_balls_are_parted_and_long_ones_are_not(spacing, zoom):
    steps = np.divide(spacing, min(spacing)) / (zoom if len(spacing) == 2 else 1)
    *z, y, x = np.meshgrid(
        *map(np.arange, [0] * 3, (24, 60, 70)[-len(steps) :], steps), indexing="ij"
    )
    depth = (z[0] - 12) ** 2 if z else 0
    things = [
        depth + (y - 14) ** 2 + (x - 20) ** 2 < 100,
        depth + (y - 15) ** 2 + (x - 36) ** 2 < 81,
        depth + (y - 44 - (x - 35) / 5) ** 2 + ((x - 35) / 3) ** 2 < 64,
    ]
    pinhole = depth + (y - 14) ** 2 + (x - 18) ** 2 < 1.1
    numbers, table = find_objects(np.any(things, axis=0) & ~pinhole, x, spacing)
    assert len(table) == 3
    assert all(np.bincount(numbers[thing]).max() > 0.9 * thing.sum() for thing in things)


def test_measures_are_scipys_in_the_units_of_spacing():
    rng = np.random.default_rng(0)
    mask, image = (
        ndimage.gaussian_filter(rng.normal(size=(60, 70)), 2) > 0.05,
        rng.random((60, 70, 2)),
    )
    numbers, table = find_objects(mask, image, (2, 0.25))
    assert_array_equal(numbers > 0, mask)
    assert_array_equal(table.index, np.unique(numbers)[1:])
    assert_allclose(table["area"], ndimage.sum(mask, numbers, table.index) / 2)
    centres = np.multiply(ndimage.center_of_mass(mask, numbers, table.index), (2, 0.25))
    assert_allclose(table[["centre_y", "centre_x"]], centres)
    assert_allclose(table["mean_1"], ndimage.mean(image[..., 1], numbers, table.index))
    rows, columns = np.nonzero(numbers == 3)
    box = 2 * rows.min(), columns.min() / 4, 2 * (rows.max() + 1), (columns.max() + 1) / 4
    assert_allclose(table.loc[3, ["min_y", "min_x", "max_y", "max_x"]], box)


@pytest.mark.parametrize("count", [0, 1])
def test_no_pixel_and_every_pixel(count):
    numbers, table = find_objects(np.full((9, 9), bool(count)), np.ones((9, 9)))
    assert (numbers == count).all()
    assert table["area"].tolist() == [81] * count


def test_a_segmenters_objects():
    inside, markers = ball((60, 80))
    segmenter = Segmenter(picture(inside), spacing=0.5, time_limit=None)
    segmenter.update(markers)
    (row,) = segmenter.objects(3)[1].itertuples()
    expected = inside.sum() / 4, 15, 20, 0.75
    assert (row.area, row.centre_y, row.centre_x, row.mean_2) == pytest.approx(expected, rel=0.02)
    with pytest.raises(ValueError, match=r"labels \[3, 7\]; got 1"):
        segmenter.objects(1)
