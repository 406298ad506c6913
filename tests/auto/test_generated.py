"""Generated features, against plain Python."""

import pickle
from collections import defaultdict

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

from timedlearn import BoostedTreesClassifier, Deadline, DeadlineExceeded
from timedlearn._runtime import solo
from timedlearn.auto._generated import Crosses, Pairs
from timedlearn.auto._native import _pairs

N_CATEGORIES = np.array([30, 12, 0, 0, 3])


def categories(n_rows=1500, n_classes=2, seed=0):
    """The label is a random function of the first two columns, which have gaps."""
    rng = np.random.default_rng(seed)
    codes = rng.integers(0, [30, 12, 5, 1, 3], (n_rows, 5))
    labels = np.random.default_rng(9).integers(0, n_classes, (30, 12))[codes[:, 0], codes[:, 1]]
    values = codes + np.array([0, 0, -2, 0, 0.0])
    values[:, 3] = rng.normal(size=n_rows)
    values[rng.random(values.shape) < 0.03] = np.nan
    return values, labels, rng.integers(-1, 5, n_rows)


def numbers(rule, n_rows=3000, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.lognormal(0, 1, (n_rows, 8))
    return values, rule(values[:, 2], values[:, 5]).astype(int)


def fit_pairs(values, labels, **options):
    kinds = np.zeros(values.shape[1], int)
    return Pairs.fit(values, kinds, labels, 2, np.arange(len(values)), **options)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_crosses_are_smoothed_means_and_counts_of_the_other_folds(n_classes):
    values, labels, folds = categories(n_classes=n_classes)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(values))
    crosses, extra = Crosses.fit(values, N_CATEGORIES, labels, n_classes, folds, weights, 24, 2)
    assert (0, 1) in map(tuple, map(sorted, crosses.sources))
    assert extra.shape[1] == crosses.width <= 24
    learned, plain = np.flatnonzero(folds >= 0), crosses.transform(values.astype("f4"))
    weights = weights / weights[learned].mean()
    classes = np.argsort(-np.bincount(labels[learned]))[: 1 if n_classes == 2 else 3]
    targets, step = labels[:, None] == classes, len(classes) + 1
    means = np.average(targets[learned], 0, weights[learned])

    def features(rows):
        rows = rows if len(rows) > 1 else []
        total = weights[rows].sum()
        return [*(weights[rows] @ targets[rows] + 3 * means) / (total + 3), total]

    for first in range(0, crosses.width, step):
        keys = [str(row) for row in values[:, crosses.sources[first]].tolist()]
        cells = defaultdict(list)
        for row in learned:
            cells[keys[row]].append(row)
        for row in range(0, len(values), 23):
            others = [other for other in cells[keys[row]] if folds[other] != folds[row]]
            assert_allclose(extra[row, first : first + step], features(others), 1e-5, 1e-6)
            assert_allclose(plain[row, first : first + step], features(cells[keys[row]]), 1e-5)


def test_crosses_learn_what_trees_cannot_and_nothing_from_rows_held_out():
    values, labels, folds = categories(3000)
    is_held = folds < 0
    crosses, extra = Crosses.fit(values, N_CATEGORIES, labels, 2, folds)
    model = BoostedTreesClassifier(max_iter=20, random_state=0).fit(
        extra[~is_held], labels[~is_held]
    )
    assert model.score(extra[is_held], labels[is_held]) > 0.9
    assert_array_equal(Crosses.fit(values, N_CATEGORIES, labels ^ is_held, 2, folds)[1], extra)
    assert crosses.state["sums"][:, -1].min() >= 2


def test_crosses_for_one_outer_fold_know_none_of_its_labels():
    values, labels, folds = categories(3000)
    folds, held = np.abs(folds), np.flatnonzero(np.abs(folds) == 2)
    crosses, extra = Crosses.fit(values, N_CATEGORIES, labels, 2, folds)
    own, shuffled = crosses.without(held, values, labels, 2, folds), labels.copy()
    shuffled[held] = labels[held][::-1]
    assert_array_equal(crosses.without(held, values, shuffled, 2, folds), own)
    assert_allclose(own[held, ::2], extra[held, ::2], atol=0.02)  # but for the overall mean
    assert_allclose(crosses.without(held[:0], values, labels, 2, folds), extra, 1e-5, 1e-6)


def test_noise_gives_no_generated_features():
    values, _, folds = categories()
    noise = np.random.default_rng(1).integers(0, 2, len(values))
    assert Crosses.fit(values, N_CATEGORIES, noise, 2, folds) is None
    assert fit_pairs(numbers(np.less, len(noise))[0], noise) is None
    assert fit_pairs(*numbers(lambda a, _: a > 1)) is None  # one column says it all


def test_tables_with_nothing_to_combine_give_none():
    values, labels, folds = categories()
    assert Crosses.fit(values[:, [0, 3]], N_CATEGORIES[[0, 3]], labels, 2, folds) is None
    assert Crosses.fit(values, N_CATEGORIES, labels, 2, folds * 0 - 1) is None
    assert fit_pairs(np.c_[values[:, 3], labels, labels * np.nan], labels) is None


@pytest.mark.parametrize(
    ("operation", "rule"),
    [(0, lambda a, b: a - b > 0.7), (1, lambda a, b: a / b > 2), (2, lambda a, b: a * b > 1)],
)
def test_the_pair_behind_a_label_comes_first(operation, rule):
    first = fit_pairs(*numbers(rule), threads=2).pairs[0]
    assert (first[0], *sorted(first[1:])) == (operation, 2, 5)


def test_pairs_are_plain_arithmetic_with_gaps_for_what_is_not_finite():
    values = np.array([[6, 3], [1, 0], [0, 0], [np.nan, 1], [1e30, 1e30], [np.inf, 2]])
    nan, found = np.nan, Pairs([[0, 0, 1], [1, 0, 1], [2, 0, 1]], 2).transform(values)
    assert_array_equal(
        found, [[3, 2, 18], [1, nan, 0], [0, nan, 0], [nan] * 3, [0, 1, nan], [nan] * 3]
    )


def test_a_pairs_gain_is_the_best_chi_square_of_a_run_of_values():
    rng = np.random.default_rng(0)
    columns = np.array([rng.choice([-3, -1, 0, 1, 3, np.nan], 400), np.ones(400)], "f4")
    moments = np.stack([rng.normal(size=400) + (columns[0] == 1), rng.random(400)], 1).astype("f4")
    found = np.empty(1, "f4")
    _pairs.find_gains(solo(), columns, moments[None], 400, np.array([[2, 0, 1]]), found)
    ranks = np.unique(columns[0], return_inverse=True)[1]
    slope, total = moments.sum(axis=0) + np.array([0, 2])
    runs = [(ranks >= low) & (ranks <= high) for high in range(6) for low in range(high + 1)]
    slopes, variances = np.transpose([moments[run].sum(axis=0) + np.array([0, 1]) for run in runs])
    gains = (slopes - slope * variances / total) ** 2 / (variances * (1 - variances / total))
    assert found[0] == pytest.approx(gains.max(), rel=1e-4)


def generators():
    values, labels, folds = categories()
    yield (
        Crosses.fit(values, N_CATEGORIES, labels, 2, folds)[0],
        categories(600, seed=1)[0] * [1, 2, 3, 1, 1],
    )
    values, labels = numbers(np.less)
    yield fit_pairs(values, labels), values[:600]


def test_a_row_is_the_same_alone_in_a_batch_and_after_saving():
    for made, values in generators():
        batch = made.transform(values, threads=2)
        for copy in (
            pickle.loads(pickle.dumps(made)),
            type(made).restore(made.export(), values.shape[1]),
        ):
            assert_array_equal(
                np.vstack([copy.transform(row[None]) for row in values[::7]]), batch[::7]
            )


def test_damaged_state_is_refused():
    for made, values in generators():
        for name, array in made.export().items():
            changes = [array[None]] + ([array - 10**7] if name not in ("keys", "lows") else [])
            for changed in changes:
                with pytest.raises(ValueError, match="stored"):
                    type(made).restore(made.export() | {name: changed}, values.shape[1])


def test_fitting_can_be_cancelled():
    values, labels, folds = categories()
    with pytest.raises(DeadlineExceeded), Deadline(0):
        Crosses.fit(values, N_CATEGORIES, labels, 2, folds)
    with pytest.raises(DeadlineExceeded), Deadline(0):
        fit_pairs(values, labels)


def test_pairs_find_the_bankruptcies(shared):
    pd = pytest.importorskip("pandas")
    pytest.importorskip("pyarrow")
    table = pd.read_parquet(shared / "data/more/polish_companies_bankruptcy.parquet")
    table = table.sample(frac=1, random_state=0)
    is_test, labels = table.pop("test").to_numpy(), pd.factorize(table.pop("target"))[0]
    values = table.to_numpy()
    wider = np.c_[values, fit_pairs(values[~is_test], labels[~is_test]).transform(values)]
    model = BoostedTreesClassifier(random_state=0).fit(wider[~is_test], labels[~is_test])
    assert roc_auc_score(labels[is_test], model.predict_proba(wider[is_test])[:, 1]) > 0.99
