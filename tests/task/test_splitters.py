"""What every split must keep apart, however the table is sampled or repeated."""

import numpy as np
import pytest
from sklearn.model_selection import KFold, ShuffleSplit, TimeSeriesSplit

from timedlearn._task import choose_splitter, hold_out, read_target, shuffled
from timedlearn.comparison import split_rows

N = 3000
GROUPS = {"none": None, "few": np.arange(N) % 6, "many": np.arange(N) * 7 % 500}


def table(seed):
    rng = np.random.default_rng(seed)
    y = rng.choice(3, N, p=[0.85, 0.13, 0.02])
    return rng.normal(size=(N, 2)), read_target(y, N, rng.integers(4, size=N))


@pytest.mark.parametrize(("most", "use_folds"), [(N, True), (N, False), (600, False)])
@pytest.mark.parametrize(
    ("cv", "groups"),
    [
        *(("auto", name) for name in GROUPS),
        *((cv, "none") for cv in ("time", KFold(3), TimeSeriesSplit(3))),
        (ShuffleSplit(3, test_size=0.4, random_state=0), "none"),
    ],
    ids=str,
)
def test_no_fold_learns_from_what_judges_it(cv, groups, most, use_folds):
    (X, target), groups = table(0), GROUPS[groups]
    split = choose_splitter(cv, X, None, target, groups).split(most, 400, use_folds, 0)
    assert target.weights[split.rows].all()
    assert split.labels.tolist() == target.labels[split.rows].tolist()
    assert split.held_out.weights.sum() == pytest.approx(1)
    for folds in (split.folds(), split.folds(1)):
        assert sorted(np.concatenate([f.held for f in folds])) == list(range(split.n_held))
        for number, fold in enumerate(folds):
            train, held = split.rows[fold.train], split.rows[fold.held]
            assert len(train) == len(set(train) - set(held)) > 0
            if len(folds) == 1 or cv == "time":
                assert set(split.rows[split.encoding_folds >= 0]) <= set(train)
            if groups is not None:
                assert not set(groups[train]) & set(groups[held])
            if cv == "time":
                assert train.max() < held.min()
            if not isinstance(cv, str):
                given_train, given_test = list(cv.split(X))[number]
                assert set(train) <= set(given_train)
                assert set(held) <= set(given_test)


def test_a_sample_keeps_the_rare_classes_and_the_true_shares():
    X, target = table(1)
    split = choose_splitter("random", X, None, target).split(500, 400, False, 0)
    assert np.sum(split.labels == 2) == np.count_nonzero(target.weights[target.labels == 2])
    shares = np.bincount(target.labels, target.weights) / target.weights.sum()
    np.testing.assert_allclose(np.bincount(split.held_out.labels, split.held_out.weights), shares)


def test_tempering_takes_the_root_of_the_classes_weights_and_keeps_the_prior():
    target = read_target(np.arange(100) < 10, 100, class_weight="balanced")
    split = choose_splitter("random", np.eye(100), None, target).split(100, 100, True, 0).tempered()
    np.testing.assert_allclose([split.learned_shares(), split.prior], [[0.75, 0.25], [0.5, 0.5]])


def test_a_repeat_deals_the_rows_anew():
    X, target = table(2)
    split = choose_splitter("random", X, None, target).split(N, N, True, 0)
    first, second = (set(split.folds(repeat)[0].held) for repeat in (0, 1))
    assert len(first & second) < len(first) / 3


@pytest.mark.parametrize("most", [1000, 10**5])
def test_copies_stay_on_one_side_of_a_sampled_split(most):
    rng = np.random.default_rng(0)
    originals = np.append(np.arange(10_000), rng.integers(500, size=9000))
    X, target = rng.normal(size=(10_000, 2))[originals], read_target(originals < 500, 19_000)
    splitter = choose_splitter("auto", X, None, target)
    split = splitter.split(most, 400, False, 0)
    assert splitter.is_oversampled()
    assert len(set(originals[split.rows])) == len(split.rows)
    assert split.learned_shares()[1] == pytest.approx(0.5, abs=0.1)


def test_a_lazy_hold_out_parts_the_rows_and_keeps_rare_classes():
    labels = np.append(np.arange(996) % 2, [2] * 4)
    for seed in range(5):
        held, rest = hold_out(labels, shuffled(1000, seed), 500)
        assert sorted([*held, *rest[:]]) == list(range(1000))
        assert set(labels[held]) == {0, 1}


def test_split_rows_gives_up_a_share_of_each_class():
    y = np.array(["a"] * 10 + ["b"] * 5 + ["c"])
    learn, held = split_rows(y, 0.3, 0)
    assert (sorted([*learn, *held]), "".join(y[held])) == (list(range(16)), "aaab")
    assert set(y[split_rows(y, 1, 0)[0]]) == set("abc")
