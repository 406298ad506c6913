"""The filters and the graph of regions, against NumPy and SciPy."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra

from timedlearn._runtime import solo
from timedlearn.segmentation import _grid, _regions
from timedlearn.segmentation._native import _planes

SHAPES = [(1, 1, 1), (1, 1, 9), (1, 7, 2), (1, 20, 31), (6, 5, 11), (4, 3, 1)]


def blockwise(values, block, reduce):
    out = np.empty(_grid.coarse_shape(values.shape, block))
    for cell in np.ndindex(out.shape):
        box = tuple(slice(i * side, (i + 1) * side) for i, side in zip(cell, block, strict=True))
        out[cell] = reduce(values[box])
    return out


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("block", "dtype"), [((1, 1, 1), "f8"), ((1, 2, 2), "u1"), ((1, 2, 2), "f4"), ((2, 3, 4), "u2")]
)
def test_blocks(shape, block, dtype):
    image = np.random.default_rng(0).integers(256, size=(*shape, 2)).astype(dtype)
    plane = image[..., 1]
    means = _grid.average(image, block, 1, np.array([0.0, 10]), np.array([1, 0.05]))[1]
    assert_allclose(means, (blockwise(plane, block, np.mean) - 10) / 20, atol=1e-4)
    shrunk = _grid.shrink(plane[None].astype(np.float32), block, 1)[0]
    assert_allclose(shrunk, blockwise(plane, block, np.mean), atol=1e-3)
    largest = _grid.block_max(plane, block)
    assert_array_equal(largest, blockwise(plane, block, np.max))
    cells = _grid.cells_of(np.arange(plane.size), shape, block)
    assert_array_equal(_grid.repeat(largest, block, shape).ravel(), largest.ravel()[cells])


@pytest.mark.parametrize("shape", SHAPES)
def test_blur_and_gradient(shape):
    planes = np.random.default_rng(0).random((2, *shape), np.float32)
    expected = ndimage.gaussian_filter(planes, 1.5, mode="nearest", radius=4, axes=(1, 2, 3))
    assert_allclose(_grid.blur(planes, 1.5, 1), expected, atol=1e-5)
    gaps = [ndimage.correlate1d(planes, [-1, 0, 1], axis, mode="nearest") for axis in (1, 2, 3)]
    assert_allclose(_grid.gradient(planes, 1), np.sqrt(np.square(gaps).sum((0, 1))), atol=1e-5)


def test_interpolation_restores_a_ramp():
    ramp = np.indices((6, 12, 12), np.float32).sum(axis=0)
    coarse = _grid.shrink(ramp[None], (2, 3, 4), 1)
    inner = np.s_[1:-1, 1:-1, 2:-2]
    assert_allclose(
        _grid.enlarge(coarse, (2, 3, 4), ramp.shape, 1)[0][inner], ramp[inner], atol=1e-4
    )


def test_a_thin_stack_keeps_its_slices():
    block = _grid.block_within((5, 2000, 2000), 10**6)
    assert block[0] == 1
    assert 0.5e6 < math.prod(_grid.coarse_shape((5, 2000, 2000), block)) <= 10**6


def test_lab_of_known_colours():
    known = {
        (0, 0, 0): (0, 0, 0),
        (255, 255, 255): (100, 0, 0),
        (255, 0, 0): (53.24, 80.09, 67.20),
        (0, 255, 0): (87.74, -86.18, 83.18),
        (0, 0, 255): (32.30, 79.19, -107.86),
        (119, 119, 119): (50.03, 0, 0),
    }
    planes = np.ascontiguousarray(np.array(list(known), np.float32).T / 255)
    _planes.to_lab(solo(len(known)), planes)
    assert_allclose(100 * planes.T, list(known.values()), atol=0.05)


def regions_of(planes):
    return _regions.find_regions(planes, np.zeros(planes.shape[1:], np.float32))


@pytest.mark.parametrize("shape", [(1, 1, 2), (1, 1, 3000), (1, 70, 90), (12, 20, 25)])
@pytest.mark.parametrize("noise", [0, 1])
def test_regions_are_connected_even_and_linked_as_their_cells_are(shape, noise):
    regions = regions_of(noise * np.random.default_rng(0).random((2, *shape), np.float32))
    ids, n = regions.of_cell.reshape(shape), len(regions.areas)
    assert min(ids.size, 500) <= n <= 880
    assert regions.areas.max() < n / 20 + 1
    boxes = ndimage.find_objects(ids + 1)
    assert all(ndimage.label(ids[box] == region)[1] == 1 for region, box in enumerate(boxes))
    touching = set()
    for axis in range(3):
        lined_up = ids.swapaxes(0, axis)
        pairs = zip(lined_up[1:].flat, lined_up[:-1].flat, strict=True)
        touching |= {ends for a, b in pairs if a != b for ends in ((a, b), (b, a))}
    assert sorted(zip(regions.sources, regions.targets, strict=True)) == sorted(touching)
    assert regions.frame.sum() == pytest.approx(1)


def test_a_small_spot_keeps_a_region_of_its_own():
    planes = np.random.default_rng(0).random((1, 1, 200, 200), np.float32) / 50
    planes[..., 90:93, 120:123] += 0.5
    ids = regions_of(planes).of_cell.reshape(200, 200)
    assert np.isin(ids, ids[90:93, 120:123]).sum() == 9


def test_shortest_paths_and_diffusion_on_the_regions():
    rng = np.random.default_rng(0)
    regions = regions_of(rng.random((1, 1, 12, 15), np.float32))
    n, arcs = len(regions.areas), (regions.sources, regions.targets)
    lengths = rng.integers(1, 4, len(regions.targets)).astype(np.float32)  # with many ties
    matrix, origins = sparse.csr_matrix((lengths, arcs)), rng.random((3, n)) < 0.03
    for found, row in zip(regions.distances(lengths, origins), origins, strict=True):
        assert_array_equal(found, dijkstra(matrix, indices=np.flatnonzero(row), min_only=True))
    values, holds = rng.random((2, n), np.float32), rng.random(n, np.float32)
    system = np.diag(matrix.toarray().sum(axis=1) + holds) - matrix.toarray()
    expected = np.linalg.solve(system, (values * holds).T).T
    assert_allclose(regions.diffuse(values, holds, lengths, 200), expected, atol=1e-4)
