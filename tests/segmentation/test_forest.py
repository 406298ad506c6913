"""The IFT, full and differential, against Dijkstra's algorithm."""

import numpy as np
import pytest

from tests.oracles import minimax_costs
from timedlearn._runtime.deadline import Cancelled, Timer
from timedlearn.segmentation import _forest

SHAPES = [
    (1, 1, 1),
    (1, 1, 17),
    (1, 13, 1),
    (9, 1, 1),
    (1, 2, 2),
    (1, 14, 19),
    (5, 6, 7),
    (2, 9, 3),
]


def random_marks(rng, shape, share):
    marked = rng.random(shape) < share
    marked.flat[rng.integers(marked.size)] = True
    return marked


def assert_optimal(forest, marked):
    np.testing.assert_array_equal(forest.costs, minimax_costs(forest.weights, marked))
    assert marked.flat[forest.roots].all()
    np.testing.assert_array_equal(forest.roots[marked], np.flatnonzero(marked))
    for root in np.unique(forest.roots)[:6]:
        # Each tree earns its costs by paths that stay inside it.
        tree = forest.roots == root
        start = np.arange(tree.size).reshape(tree.shape) == root
        alone = minimax_costs(np.where(tree, forest.weights, np.inf), start)
        np.testing.assert_array_equal(alone[tree], forest.costs[tree])


@pytest.mark.parametrize("levels", [1, 3, 4096])
@pytest.mark.parametrize("shape", SHAPES)
def test_any_sequence_of_strokes_and_erasures_stays_optimal(shape, levels):
    rng = np.random.default_rng(levels)
    weights = rng.integers(levels, size=shape, dtype=np.uint16)
    marked = random_marks(rng, shape, 0.02)
    forest = _forest.grow(weights, marked)
    assert_optimal(forest, marked)
    for _ in range(6):
        kept = marked & (rng.random(shape) < rng.choice([0, 0.6, 1]))
        only_erase = kept.any() and rng.random() < 0.3
        was, marked = marked, kept if only_erase else kept | random_marks(rng, shape, 0.01)
        forest = _forest.mend(forest, was, marked)
        assert_optimal(forest, marked)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_forest_of_mostly_roots_is_optimal_and_can_be_mended(shape):
    rng = np.random.default_rng(0)
    weights = rng.integers(5, size=shape, dtype=np.uint16)
    many, few = random_marks(rng, shape, 0.7), random_marks(rng, shape, 0.05)
    forest = _forest.grow(weights, many)
    assert_optimal(forest, many)
    assert_optimal(_forest.mend(forest, many, few), few)


def test_long_sequence_on_a_larger_grid_equals_a_full_run():
    rng = np.random.default_rng(0)
    weights = rng.integers(12, size=(1, 90, 110), dtype=np.uint16)
    marked = random_marks(rng, weights.shape, 0.001)
    forest = _forest.grow(weights, marked)
    for _ in range(100):
        was, marked = marked, marked.copy()
        y, x = rng.integers(90), rng.integers(110)
        if rng.random() < 0.5:
            marked[0, y : y + 2, x : x + 9] = True
        else:
            marked[0, y : y + 40, x : x + 40] = False
            marked[0, 0, 0] = True
        forest = _forest.mend(forest, was, marked)
        np.testing.assert_array_equal(forest.costs, _forest.grow(weights, marked).costs)
        assert marked.flat[forest.roots].all()


def test_a_plateau_is_shared_first_in_first_out():
    markers = np.array([[[3, 0, 0, 0, 0, 0, 0, 7]]])
    forest = _forest.grow(np.full(markers.shape, 5, np.uint16), markers > 0)
    assert forest.labels(markers).ravel().tolist() == [3, 3, 3, 3, 7, 7, 7, 7]


def test_a_gap_is_split_along_its_ridge():
    weights = np.array([[[0, 0, 1, 9, 9, 1, 1, 1, 0]]], np.uint16)
    assert _forest.fill(weights, np.arange(2, 8)).tolist() == [1, 1, 8, 8, 8, 8]


def test_a_cancelled_repair_leaves_the_forest_whole(clock):
    weights = np.random.default_rng(0).integers(99, size=(1, 900, 900), dtype=np.uint16)
    was, marked = np.zeros((2, *weights.shape), bool)
    was[0, 0, 0] = marked[0, -1, -1] = True
    forest = _forest.grow(weights, was)
    before = [array.copy() for array in forest]
    deadline = Timer(1)
    clock.advance(2)
    with pytest.raises(Cancelled), deadline.enforced():
        _forest.mend(forest, was, marked)
    assert all(map(np.array_equal, forest, before))
