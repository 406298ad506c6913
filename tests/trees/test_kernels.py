"""The trees' kernels against the oracles, on every instruction set."""

import numpy as np
import pytest
from scipy import sparse

from tests.datasets import AWKWARD, awkward
from tests.trees import oracles
from timedlearn._runtime._native import _simd
from timedlearn.trees import (
    Boosting,
    RandomTrees,
    TreeArrays,
    TreeModel,
    TreeTable,
    grow_on_bytes,
)

EXACT = {"sample_size": 10**6, "max_bins": 255, "column_share": 1.0, "largest_step": 100.0}
EXACT |= {"path_smoothing": 0.0}
EXACT |= {"l2": 0.5, "noise_l2": 0.0, "least_gain": 0.0, "learning_rate": 0.3}


@pytest.fixture(params=_simd.levels())
def level(request, monkeypatch):
    monkeypatch.setenv("TIMEDLEARN_SIMD", request.param)


def grown(kind, X, y, n_categories=None, weights=None, n_held=0, **settings):
    table = TreeTable(X, y, y.max() + 1, n_categories=n_categories, weights=weights)
    rows = np.arange(len(y))
    learner = kind(table.rows(rows[n_held:]), table.rows(rows[:n_held]), seed=1, **settings)
    learner.work(np.inf)
    return learner


def binned(table):
    rows = table.rows(np.arange(table.X.shape[0]))
    rows.ensure(len(rows), 1)
    return np.hstack(rows.bins).T[: len(rows), : table.binning.n_columns]


@pytest.mark.usefixtures("level")
@pytest.mark.parametrize("name", AWKWARD)
def test_bins_are_exact_for_dense_and_sparse_rows(name):
    X, y, queries = awkward(name)
    binning = TreeTable(X, y, 3).binning
    on_edges = np.resize(binning.edges, (50, X.shape[1]))
    odd = np.repeat([[np.nan], [np.inf], [-np.inf], [0]], X.shape[1], axis=1)
    for rows in (X, np.asfortranarray(queries)[::-1], on_edges, odd):
        expected, labels = oracles.bins_of(binning, rows), np.zeros(len(rows), int)
        for form in (rows, sparse.csr_matrix(rows)):
            np.testing.assert_array_equal(
                binned(TreeTable(form, labels, 1, binning=binning)), expected
            )


def test_a_subset_has_the_bins_of_its_rows():
    X, y, n_categories = oracles.mixed_table(1700)
    table, rng = TreeTable(X, y, 3, n_categories=n_categories), np.random.default_rng(0)
    order, places = rng.permutation(1700), rng.integers(0, 1025, 1100)
    copied, binned = table.rows(order).subset(places), table.rows(order[places])
    for rows in (copied, binned):
        rows.ensure(600, 1), rows.ensure(1100, 2)
    width = table.binning.n_columns
    np.testing.assert_array_equal(copied.bins[:, :width], binned.bins[:, :width])
    np.testing.assert_array_equal(copied.labels, binned.labels)


@pytest.mark.parametrize("max_bins", [4, 16, 64])
def test_a_split_of_merged_bins_parts_the_rows_that_it_counted(max_bins):
    rng = np.random.default_rng(0)
    X = rng.integers(0, [250, 70, 6], (3000, 3))
    y = (rng.random(3000) < 0.3 + 0.6 * np.isin(X[:, 0], [0, 1, 2, 5, 120, 244, 248])) * 1
    settings = EXACT | {"max_bins": max_bins, "max_leaves": 30, "max_iter": 1}
    model = grown(Boosting, X, y, **settings).model()
    parts = TreeArrays.of(model.trees, 1)
    leaves, p = oracles.leaves_of(parts, oracles.bins_of(model.binning, X)), y.mean()
    steps = np.bincount(leaves, y - p) / (np.bincount(leaves) * p * (1 - p) + 0.5)
    np.testing.assert_allclose(parts.values[:, 0], 0.3 * steps, rtol=2**-8, atol=2e-4)


def test_one_hot_groups_take_a_column_each_and_lose_nothing():
    codes = np.random.default_rng(0).integers(0, 9, (4000, 3))
    X = np.eye(9)[codes].reshape(4000, -1)
    for form in (X, sparse.csr_matrix(X), (X - 0.2) / 0.3):
        bins = binned(TreeTable(form, codes[:, 0], 9))
        assert bins.shape[1] == 3
        assert len(np.unique(bins, axis=0)) == len(np.unique(codes, axis=0))


@pytest.mark.usefixtures("level")
@pytest.mark.parametrize("n_classes", [2, 3, 7])
def test_every_split_is_the_best_of_its_node(n_classes):
    X, y, _ = oracles.mixed_table(400, n_classes)
    X = np.round(X, 1)  # so that each value has a bin
    weights = np.random.default_rng(0).uniform(0.5, 1.5, len(y))
    model = grown(Boosting, X, y, weights=weights, max_iter=2, max_leaves=6, **EXACT).model()
    before = type(model)(model.binning, model.trees[:1], model.base, n_classes, False)
    sums = oracles.derivatives(oracles.scores_of(before, X), y, n_classes)
    gradients, hessians = (part * weights[:, None] / weights.mean() for part in sums)

    parts, bins = (
        TreeArrays.of(model.trees[1:2], len(model.base)),
        oracles.bins_of(model.binning, X),
    )
    rows_of = {0: np.arange(len(y))}
    assert len(parts.splits) == 5
    for number, (_, _, first, second) in enumerate(parts.splits):
        rows = rows_of[number]
        side, node = (
            oracles.passes(parts, number, bins[rows]),
            (gradients[rows], hessians[rows], 0.5),
        )
        best = oracles.best_gain(X[rows], *node)
        np.testing.assert_allclose(
            [oracles.gain(side, *node), parts.gains[number]], best, rtol=1e-3
        )
        rows_of[first], rows_of[second] = rows[side], rows[~side]


@pytest.mark.usefixtures("level")
@pytest.mark.parametrize("n_classes", [2, 4, 8, 19])
def test_leaves_take_newtons_step_by_finite_differences(n_classes):
    X, y, n_categories = oracles.mixed_table(1500, n_classes)
    model = grown(Boosting, X, y, n_categories, max_iter=4, max_leaves=10, **EXACT).model()
    before = type(model)(model.binning, model.trees[:3], model.base, n_classes, False)
    gradients, hessians = oracles.derivatives(oracles.scores_of(before, X), y, n_classes)
    parts = TreeArrays.of(model.trees[3:4], len(model.base))
    leaves = oracles.leaves_of(parts, oracles.bins_of(model.binning, X))
    for leaf, values in enumerate(parts.values):
        step = gradients[leaves == leaf].sum(axis=0) / (hessians[leaves == leaf].sum(axis=0) + 0.5)
        np.testing.assert_allclose(values[: len(step)], 0.3 * step, rtol=2**-8, atol=2e-4)


def test_a_sample_by_gradient_is_unbiased():
    X, y, _ = oracles.mixed_table(8000, 2)
    X, y = np.sign(X[:, [6]]), y * (X[:, 0] > 0)
    whole, sampled = (
        grown(Boosting, X, y, max_iter=1, **EXACT | {"sample_size": size}).model().predict_proba(X)
        for size in (10**6, 3000)
    )
    assert 0 < np.abs(whole - sampled).max() < 0.15 * np.ptp(whole[:, 0])


@pytest.mark.usefixtures("level")
@pytest.mark.parametrize("n_classes", [2, 3, 7, 19])
@pytest.mark.parametrize("kind", [Boosting, RandomTrees])
def test_answers_are_those_of_walking_the_trees(kind, n_classes):
    X, y, n_categories = oracles.mixed_table(2600, n_classes)
    size = {"max_iter": 5, "max_leaves": 256} if kind is Boosting else {"n_trees": 2}
    learner = grown(kind, X, y, n_categories, n_held=600, **size)
    model, answers = learner.model(), learner.held_out_proba()
    np.testing.assert_allclose(answers, oracles.probabilities_of(model, X[:600]), atol=2e-5)
    for count in (1, 7, 65, 600):
        np.testing.assert_array_equal(model.predict_proba(X[:count], 2), answers[:count])
    if kind is Boosting:
        loss = -np.log(answers[np.arange(600), y[:600]]).mean()
        assert learner.held_out_loss() == pytest.approx(loss, rel=1e-4)


@pytest.mark.usefixtures("level")
@pytest.mark.parametrize("least", [1, 5])
def test_random_leaves_hold_the_class_shares_of_their_rows(least):
    X, y, n_categories = oracles.mixed_table(2000)
    X = np.round(X)  # some equal rows then differ in class
    model = grown(RandomTrees, X, y, n_categories, n_trees=1, min_samples_leaf=least).model()
    shares, parts = model.predict_proba(X), TreeArrays.of(model.trees, 3)
    leaves = oracles.leaves_of(parts, oracles.bins_of(model.binning, X))
    assert len(parts.values) > 10
    for leaf in np.unique(leaves):
        rows = leaves == leaf
        np.testing.assert_allclose(shares[rows][0], np.eye(3)[y[rows]].mean(axis=0), atol=1e-6)
        if least == 1 and leaf >= 3:
            assert len(np.unique(np.nan_to_num(X[rows], nan=99), axis=0)) == 1


@pytest.mark.parametrize("n_classes", [2, 3, 7, 19])
@pytest.mark.parametrize("kind", [Boosting, RandomTrees])
def test_threads_and_instruction_sets_give_the_same_bits(kind, n_classes, monkeypatch):
    X, y, n_categories = oracles.mixed_table(15_000, n_classes)
    weights = np.random.default_rng(0).uniform(0.1, 2, len(y))
    size = {"max_iter": 5, "split_noise": 1.0, "node_share": 0.8, "path_smoothing": 5.0}
    size = size if kind is Boosting else {"n_trees": 2, "n_cuts": 2, "row_share": 0.8}
    results = set()
    for level, threads in [(_simd.levels()[0], 3), *((level, 1) for level in _simd.levels())]:
        monkeypatch.setenv("TIMEDLEARN_SIMD", level)
        model = grown(kind, X, y, n_categories, weights, 500, threads=threads, **size).model()
        results.add((model.trees, model.predict_proba(X[:700], threads).tobytes()))
    assert len(results) == 1


def test_trees_on_bytes_give_each_row_the_shares_of_its_equals():
    rng = np.random.default_rng(0)
    rows = rng.choice(np.array([1, 2, 90, 254, 255], np.uint8), (700, 4))
    labels = rng.integers(0, 3, 700)
    trees = grow_on_bytes(rows, labels, 3, n_trees=3, seed=0, threads=2)
    for row in rows[::9]:
        for node in trees.roots:
            while node >= 0:
                node = trees.children[node, int(row[trees.features[node]] > trees.thresholds[node])]
            expected = np.eye(3)[labels[(rows == row).all(axis=1)]].mean(axis=0)
            np.testing.assert_allclose(trees.shares[~node], expected, atol=1e-6)


def rows_in_leaves(model, X):
    parts, bins = TreeArrays.of(model.trees[:1], len(model.base)), oracles.bins_of(model.binning, X)
    return np.bincount(oracles.leaves_of(parts, bins))


@pytest.mark.parametrize("n_classes", [2, 7])
def test_settings_bound_a_trees_depth_and_leaves(n_classes):
    X, y, _ = oracles.mixed_table(1000, n_classes)

    def first(**settings):
        return grown(Boosting, X, y, max_iter=1, max_leaves=64, **EXACT | settings).model()

    assert rows_in_leaves(first(), X).min() < 10
    assert rows_in_leaves(first(least_leaf=30), X).min() >= 29
    assert len(rows_in_leaves(first(max_depth=3), X)) == 8
    plain, smooth = (first(max_depth=3, path_smoothing=rows).scores(X) for rows in (0, 500))
    assert 0 < smooth.std(axis=0).max() < 0.8 * plain.std(axis=0).max()
    assert first().trees not in (first(split_noise=9).trees, first(node_share=0.3).trees)


def awkward_table(n_classes):
    """Add a category of several columns, flags that clash in their bundle, and an idle feature."""
    X, y, n_categories = oracles.mixed_table(2000, n_classes)
    rng = np.random.default_rng(1)
    codes, flags = y * 100 + rng.integers(0, 300, len(y)), rng.random((len(y), 2)) < 0.008
    y[flags[:, 0]] = 0
    X = np.column_stack([0 * y + 7, X, codes, flags])
    queries = np.where(rng.random((150, 12)) < 0.1, np.nan, X[:150])
    queries[:20, -2:], queries[20:25, 1:5], queries[25:30, 1:5] = 1, np.inf, -np.inf
    return X, y, [0, *n_categories, codes.max() + 1, 0, 0], queries


@pytest.mark.parametrize("n_classes", [2, 3, 10])
@pytest.mark.parametrize("kind", [Boosting, RandomTrees])
def test_nodes_and_saved_trees_give_the_same_scores(kind, n_classes):
    X, y, n_categories, queries = awkward_table(n_classes)
    size = {"max_iter": 6, "least_gain": 0.0} if kind is Boosting else {"n_trees": 2}
    model = grown(kind, X, y, n_categories, **size).model()
    expected = model.scores(queries)
    for same in (model, model.pruned(), TreeModel.restore(model.pruned().export(), 12, n_classes)):
        np.testing.assert_array_equal(same.scores(queries), expected)
        np.testing.assert_array_equal(same.importances(), model.importances())
        by_nodes = oracles.scores_by_nodes(same.nodes(), queries)
        np.testing.assert_allclose(by_nodes, expected, atol=1e-5)


def test_a_pruned_model_knows_only_the_features_that_it_reads():
    X, _, n_categories, _ = awkward_table(2)
    model = grown(Boosting, X, (X[:, 3] > 0) * 1, n_categories, max_iter=1, **EXACT).model()
    assert model.used_features().tolist() == [j == 3 for j in range(12)]
    assert np.diff(model.pruned().binning.starts).nonzero()[0].tolist() == [3]


@pytest.mark.parametrize("kind", [Boosting, RandomTrees])
def test_merged_models_answer_as_their_mean(kind):
    X, y, n_categories = oracles.mixed_table(600)
    table = TreeTable(X, y, 3, n_categories=n_categories)
    folds = [kind(table.rows(np.arange(k, 600, 3)), table.rows(y[:0]), seed=k) for k in range(3)]
    for fold in folds:
        fold.work(np.inf, 5)
    models = [fold.model() for fold in folds]
    expected = np.sum([model.scores(X) for model in models], axis=0) / (
        3 if kind is Boosting else 1
    )
    np.testing.assert_allclose(TreeModel.merged(models).scores(X), expected, atol=5e-3)
