"""The filter bank against SciPy, and the trees' vote against a plain walk."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

from timedlearn._runtime import simd
from timedlearn.segmentation import _bank, _classifier
from timedlearn.segmentation._channels import Scaling
from timedlearn.segmentation._grid import PIXEL
from timedlearn.trees import grow_on_bytes

UNIT = Scaling(False, None, np.zeros(1), np.ones(1))


def texture(shape):
    noise = np.random.default_rng(0).random(shape)
    return (ndimage.gaussian_filter(noise, 1.5) * 3 - 1 + noise / 20).astype(np.float32)


def described(plane, steps, rank, threads=1):
    bank = _bank.Bank(UNIT, steps, rank, False)
    features = _classifier.Features(bank, plane[..., None], np.zeros(1), PIXEL, threads, False)
    out = np.empty((bank.layout()[-1], *plane.shape), np.uint8)
    for number, tile in enumerate(features.tiles):
        planes, box = features.around(number)
        out[:, *tile] = planes[:, *_bank.within(tile, box)]
    return out


def oracle(plane, steps, rank):
    """Yield each feature's values, and whether its code is even."""
    plane, steps, axes = plane.astype(float), np.array(steps, float), range(3 - rank, 3)

    def gaussian(values, sigma, block=1):
        sigmas = sigma / steps / block
        radii = np.ceil(2.5 * sigmas).astype(int).tolist()
        return ndimage.gaussian_filter(
            values, sigmas * (sigmas >= 0.3), mode="nearest", radius=radii
        )

    def cell(side):
        return 2 ** np.maximum(0, np.round(np.log2(side / steps))).astype(int)

    def shrink(values, block):
        for axis, side in enumerate(block):
            starts = np.arange(0, values.shape[axis], side)
            sums = np.add.reduceat(values, starts, axis)
            values = sums / np.add.reduceat(np.ones_like(values), starts, axis)
        return values

    def enlarge(values, block):
        large = ndimage.zoom(values, block, order=1, mode="nearest", grid_mode=True)
        return large[tuple(map(slice, plane.shape))]

    def eigenvalues(entry):
        matrix = np.array([[entry(i, j) for j in axes] for i in axes])
        return np.moveaxis(np.linalg.eigvalsh(np.moveaxis(matrix, (0, 1), (-2, -1))), -1, 0)[::-1]

    def difference(values, axis, sigma, order=1):
        taps = [[-0.5, 0, 0.5], [1, -2, 1]][order - 1]
        return (
            ndimage.correlate1d(values, taps, axis, mode="nearest") * (sigma / steps[axis]) ** order
        )

    def fine(sigma, side):
        smooth, block = gaussian(plane, sigma), cell(side)
        slopes = {axis: difference(smooth, axis, sigma) for axis in axes}
        bends = eigenvalues(
            lambda i, j: (
                difference(smooth, i, sigma, 2) if i == j else difference(slopes[i], j, sigma)
            )
        )
        tensor = eigenvalues(
            lambda i, j: gaussian(shrink(slopes[i] * slopes[j], block), 2 * sigma, block)
        )
        above, norm = smooth - enlarge(mean, wide), np.linalg.norm(list(slopes.values()), axis=0)
        roots = [enlarge(np.sqrt(np.abs(each)), block) for each in tensor]
        return smooth, [
            above,
            above * enlarge(0.125 / contrast, wide),
            norm,
            sum(bends),
            *bends,
            *roots,
        ]

    wide = cell(_bank.CELL)
    mean, squares = (gaussian(shrink(plane**n, wide), _bank.LOCAL_SIGMA, wide) for n in (1, 2))
    contrast = np.sqrt(squares - mean**2 + _bank.LEAST_VARIANCE)
    for scale in _bank.SCALES:
        smooth, others = fine(*scale)
        yield smooth, True
        yield from ((each, False) for each in others)
    coarse = gaussian(shrink(plane, wide), _bank.COARSE_SIGMA, wide)
    yield enlarge(coarse, wide), True
    yield enlarge(coarse - mean, wide), False


def code_of(values, is_even):
    if is_even:
        return np.clip(200 * values + 28, 1, 255)
    fraction, exponent = np.frexp(1 + _bank.GAIN * np.abs(values))
    return 128 + np.sign(values) * np.minimum(127, 12 * (exponent + 2 * fraction - 2))


@pytest.mark.parametrize(
    ("shape", "steps"),
    [
        ((1, 45, 70), (1, 1, 1)),
        ((1, 31, 33), (1, 2.5, 1)),
        ((1, 2, 3), (1, 1, 1)),
        ((13, 18, 21), (1, 1, 1)),
        ((6, 22, 19), (12.5, 1, 1)),
    ],
)
def test_every_feature_is_scipys(shape, steps):
    plane, rank = texture(shape), 2 + (shape[0] > 1)
    for found, expected in zip(
        described(plane, steps, rank), oracle(plane, steps, rank), strict=True
    ):
        assert np.abs(found - code_of(*expected)).max() < 0.75


@pytest.mark.parametrize(("shape", "steps"), [((1, 190, 203), PIXEL), ((50, 110, 9), (3, 1, 1))])
def test_tiles_threads_and_instruction_sets_change_no_byte(shape, steps, monkeypatch):
    plane, rank = texture(shape), 2 + (shape[0] > 1)
    whole = described(plane, steps, rank)
    monkeypatch.setattr(_bank, "_TILE", 3000)
    monkeypatch.setattr("timedlearn.segmentation._grid.GRAIN", 2000)
    monkeypatch.setenv("TIMEDLEARN_SIMD", simd.levels()[-1])
    assert len(_bank.Bank(UNIT, steps, rank, False).tiles(shape)) > 6
    assert_array_equal(described(plane, steps, rank, threads=2), whole)


@pytest.mark.parametrize("level", simd.levels())
@pytest.mark.parametrize(("n_values", "leaf", "count"), [(255, 1, 1300), (3, 5, 512), (1, 1, 7)])
def test_the_vote_is_a_plain_walks(n_values, leaf, count, level, monkeypatch):
    monkeypatch.setenv("TIMEDLEARN_SIMD", level)
    rng = np.random.default_rng(0)
    rows = rng.integers(1, n_values + 1, (300, 5), np.uint8)
    trees = grow_on_bytes(rows, np.arange(300) % 3, 3, n_trees=5, seed=0, min_samples_leaf=leaf)
    planes = np.sort(rng.integers(1, n_values + 1, (5, count), np.uint8), axis=0)
    planes[0].sort()  # so that some batches go wholly one way
    expected = np.zeros((3, count), int)
    for pixel, row in enumerate(planes.T):
        for node in trees.roots:
            while node >= 0:
                node = trees.children[node, int(row[trees.features[node]] > trees.thresholds[node])]
            expected[trees.shares[~node].argmax(), pixel] += 1
    assert_array_equal(_classifier.count_votes(trees, planes, 2), expected)
