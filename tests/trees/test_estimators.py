"""Both tree classifiers, as a user meets them."""

import multiprocessing
import pickle
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.datasets import load_wine
from sklearn.utils.estimator_checks import parametrize_with_checks

import timedlearn
from tests.trees.oracles import mixed_table
from timedlearn import BoostedTreesClassifier, RandomTreesClassifier
from timedlearn._table import EXPECTED_FAILED_CHECKS
from timedlearn.classifiers import preset
from timedlearn.trees import TreeModel

SMALL = [BoostedTreesClassifier(max_iter=30), RandomTreesClassifier(n_trees=10)]


@pytest.fixture(params=SMALL, ids=["boost", "trees"])
def model(request):
    return type(request.param)(**request.param.get_params() | {"random_state": 0, "n_jobs": 1})


def shops(n_rows=1200, n_shops=3, seed=0):
    rng = np.random.default_rng(seed)
    shop = rng.integers(0, n_shops, n_rows)
    columns = {"shop": pd.Categorical([f"s{code}" for code in shop]), "age": rng.random(n_rows)}
    return pd.DataFrame({**columns, "member": rng.random(n_rows) < 0.5}), shop * 7919 % 11 % 2


@parametrize_with_checks(SMALL, expected_failed_checks=lambda _: EXPECTED_FAILED_CHECKS)
@pytest.mark.filterwarnings("ignore:The model has no trees")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_categories_match_by_value_in_any_library(model):
    X, y = shops()
    expected = model.fit(X, y).predict_proba(X)
    assert model.score(X, y) == 1
    reordered = X.assign(shop=X["shop"].cat.reorder_categories(["s2", "s0", "s1"]))
    text = X.astype({"shop": str})
    for other in (reordered, text, pl.DataFrame(text.to_dict("list"))):
        np.testing.assert_array_equal(model.predict_proba(other), expected)
    some = (X["shop"] != "s0").to_numpy()
    fewer = X[some].assign(shop=lambda frame: frame["shop"].cat.remove_unused_categories())
    np.testing.assert_array_equal(model.predict_proba(fewer), expected[some])


def test_thousands_of_categories_are_all_learned(model):
    X, y = shops(30_000, 1500)
    if isinstance(model, RandomTreesClassifier):
        model.set_params(n_trees=30)
    assert model.fit(X[:25_000], y[:25_000]).score(X[25_000:], y[25_000:]) > 0.97


@pytest.mark.filterwarnings("ignore:Column 'kind'")
@pytest.mark.parametrize("commonest", [0, 1])
@pytest.mark.parametrize("n_rows", [100, 5000])
def test_what_training_never_saw_takes_the_larger_side(model, commonest, n_rows):
    y = np.where(np.arange(n_rows) % 5, commonest, 1 - commonest)
    assert model.fit(3.0 * y[:, None], y).predict([[np.nan]]) == commonest
    model.fit(pd.DataFrame({"kind": np.array(["a", "b"])[y]}), y)
    assert (model.predict(pd.DataFrame({"kind": ["new", None]})) == commonest).all()


def test_a_gap_learns_its_side(model):
    X = np.random.default_rng(0).normal(size=(2000, 1))
    y = X[:, 0] > 1
    X[np.flatnonzero(y)[::2]] = np.nan
    assert model.fit(X, y).predict([[np.nan], [0], [np.inf]]).tolist() == [True, False, True]


@pytest.mark.parametrize("copies", [1, 100])
def test_a_row_of_no_weight_is_as_if_absent(model, copies):
    x, y, weights = np.tile([[0, 1, 2, 10, 11, 12], [0, 0, 1, 1, 1, 1], [1, 1, 0, 1, 1, 1]], copies)
    X, kept, grid = x[:, None], weights > 0, np.arange(0, 12, 0.25)[:, None]
    weighted = model.fit(X, y, sample_weight=weights).predict_proba(grid)
    np.testing.assert_array_equal(weighted, model.fit(X[kept], y[kept]).predict_proba(grid))
    assert weighted[grid[:, 0] == 5, 0] > weighted[grid[:, 0] == 6, 0]


def test_weights_move_the_answers(model):
    rng = np.random.default_rng(0)
    y = rng.random(6000) < 0.1
    X = rng.normal(size=(6000, 2)) + y[:, None]
    plain = model.fit(X[:4000], y[:4000]).predict(X[4000:]).mean()
    weighted = (
        model.fit(X[:4000], y[:4000], np.where(y[:4000], 9e-6, 1e-6)).predict(X[4000:]).mean()
    )
    balanced = model.set_params(class_weight="balanced").fit(X[:4000], y[:4000]).predict(X[4000:])
    assert min(weighted, balanced.mean()) > 1.4 * plain


def test_columns_are_found_by_name_and_a_dict_is_a_row(model):
    X, y = shops()
    expected = model.fit(X, y).predict_proba(X)
    np.testing.assert_array_equal(model.predict_proba(X[["shop", "member", "age"]]), expected)
    np.testing.assert_array_equal(model.predict_proba(X.iloc[3].to_dict()), expected[3:4])
    assert model.explain(X[:5]).drop(columns="base").abs().sum().idxmax() == "shop"
    with pytest.raises(ValueError, match="shop"):
        model.predict(X[["member", "age"]])


def test_dates_and_amounts_are_read_as_from_a_file(model):
    days = pd.date_range("2020-01-01", periods=12).strftime("%d/%m/%Y")
    X = pd.DataFrame({"day": np.tile(days, 25), "paid": [f"${1000 + 7 * n:,}" for n in range(300)]})
    y = (np.arange(300) % 12 > 5) & (np.arange(300) > 99)
    X, y = X.sample(frac=1, random_state=0), pd.Series(y).sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match="day_first"):
        model.fit(X, y)
    model.set_params(day_first=True).fit(X, y)
    rows = [{"day": "2020-01-11", "paid": 2900}, {"day": "02/01/2020", "paid": "$2,900"}]
    assert model.predict(rows).tolist() == [True, False]


def test_a_class_of_one_row_is_known(model):
    X, y, _ = mixed_table(1000)
    y[5] = 9
    assert model.fit(X, y).classes_.tolist() == [0, 1, 2, 9]
    assert model.predict_proba(X[5:6])[0, 3] > 0


def test_a_rare_flag_that_the_sample_misses_is_found(model):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.random((200_000, 2), np.float32), np.zeros((200_000, 2), np.float32)])
    y, rare = (X[:, 0] > 0.5).astype(int), rng.choice(200_000, 60, replace=False)
    X[rare, 3], y[rare] = 1, 2
    model.set_params(**{"max_iter": 20} if "max_iter" in model.get_params() else {})
    queries = np.column_stack([rng.random((50, 2)), np.zeros(50), np.ones(50)])
    assert (model.fit(X, y).predict(queries) == 2).mean() > 0.9


@pytest.mark.parametrize("n_rare", [100, 25])
def test_a_rare_tail_is_kept_apart(model, n_rare):
    rng = np.random.default_rng(0)
    X, rare = rng.normal(size=(150_000, 2)), rng.choice(150_000, n_rare, replace=False)
    y = (X[:, 1] > 0).astype(int)
    X[rare, 0], y[rare] = X[rare, 0] + 500, 2
    queries = np.column_stack([np.tile([3, 4, 500], 20), rng.normal(size=60)])
    is_right = (model.fit(X, y).predict(queries) == 2) == (queries[:, 0] > 9)
    assert is_right.mean() >= (1 if isinstance(model, BoostedTreesClassifier) else 0.9)


@pytest.mark.parametrize("heavy", [1e4, 1e20])
def test_one_very_heavy_row_leaves_the_others_their_say(model, heavy):
    X, y, _ = mixed_table(3000, 5)
    model.set_params(**{"max_iter": 200} if "max_iter" in model.get_params() else {})
    plain = model.fit(X[:2000], y[:2000]).score(X[2000:], y[2000:])
    for row in (0, 1, 2):
        model.fit(X[:2000], y[:2000], np.where(np.arange(2000) == row, heavy, 1))
        assert model.score(X[2000:], y[2000:]) > plain - 0.05
        assert model.predict(X[row : row + 1]) == y[row]


def test_weights_that_would_overflow_are_refused(model):
    with pytest.raises(ValueError, match="overflow"):
        model.fit([[0], [1]], [0, 1], [1e306, 1e306])


def test_files_and_pickles_hold_no_cells(model, tmp_path):
    rng = np.random.default_rng(0)
    person = rng.integers(0, 150, 3000)
    X = pd.DataFrame({"mail": [f"planted{n}@mail.org" for n in person], "pay": rng.random(3000)})
    y = (person % 2 == 0) | (X["pay"] > 0.5)
    X = X.assign(idle="plantedword", level=987654.321)
    timedlearn.save(model.fit(X, y), tmp_path / "model.npz")
    with zipfile.ZipFile(tmp_path / "model.npz") as archive:
        saved = b"".join(map(archive.read, archive.namelist()))
    for content in (saved, pickle.dumps(model)):
        assert b"planted" not in content
        assert not any(
            np.float64(cell).tobytes() in content for cell in [*X["pay"][::5], 987654.321]
        )
    assert timedlearn.load(tmp_path / "model.npz").score(X, y) == model.score(X, y) > 0.95


def test_timestamps_a_second_apart_are_told_apart(model):
    seconds = np.arange(2000) % 8
    X, y = 1.7e9 + seconds[:, None], seconds % 2
    assert model.fit(X, y).score(X, y) == 1


def test_sparse_and_dense_rows_give_one_model(model):
    X, y, _ = mixed_table(1000)
    dense = model.fit(X, y).predict_proba(X)
    np.testing.assert_array_equal(model.fit(sparse.coo_array(X), y).predict_proba(X), dense)
    np.testing.assert_array_equal(model.predict_proba(sparse.csc_matrix(X)), dense)


def test_a_sparse_matrix_too_large_to_be_dense_is_learned(model):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 4000)
    words = np.column_stack(
        [rng.integers(0, 3000, (4000, 10)) * 50, 7 + y + 2 * rng.integers(0, 5, 4000)]
    )
    X = sparse.csr_matrix(
        (np.ones(words.size), words.ravel(), np.arange(4001) * 11), (4000, 200_000)
    )
    assert model.fit(X[:3000], y[:3000]).score(X[3000:], y[3000:]) > 0.9
    assert set(np.argsort(model.feature_importances_)[-5:]) <= set(range(7, 17))


def test_importances_name_the_deciding_features(model):
    X, _, _ = mixed_table()
    importances = model.fit(X, (X[:, 6] > 0) & (X[:, 0] > 0)).feature_importances_
    assert importances.sum() == pytest.approx(1)
    assert set(np.argsort(importances)[-2:]) == {0, 6}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork")
def test_a_forked_child_fits_again(model):
    X, y, _ = mixed_table(6000)
    child = multiprocessing.get_context("fork").Process(target=model.fit, args=(X, y))
    model.set_params(n_jobs=2).fit(X, y)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_saving_and_pickling_keep_the_answers(model, tmp_path):
    X, y = shops(n_shops=40)
    expected = model.set_params(warm_start=True).fit(X, y).predict_proba(X)
    timedlearn.save(model, tmp_path / "model.npz")
    for copy in (timedlearn.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict_proba(X), expected)
        np.testing.assert_array_equal(copy.feature_importances_, model.feature_importances_)
        assert (copy.n_iter_, copy.history_) == (model.n_iter_, model.history_)
    assert b".skops" not in (tmp_path / "model.npz").read_bytes()


@pytest.mark.parametrize(
    ("name", "place", "value"),
    [
        ("columns", 0, 200),
        ("is_set", 0, 2),
        ("children", (0, slice(2)), 1),
        ("children", (-1, 1), 0),
        ("children", (-1, 1), 200),
        ("n_splits", 0, 0),
        ("n_splits", 0, 10**6),
        ("values", (slice(4), 0), 255),
        ("gains", 0, -1),
        ("slots", 0, -1),
        ("slots", 0, 2**30),
        ("starts", 1, 1),
        ("starts", -1, 0),
        ("edges", -1, 0),
        ("base", 0, np.nan),
    ],
)
def test_a_stored_index_that_is_wrong_is_refused(model, name, place, value):
    X, y, _ = mixed_table(300)
    state = model.fit(X.round(), y).trees_.export()
    TreeModel.restore(state, 8, 3)
    state[name] = state[name].copy()
    state[name][place] = value
    with pytest.raises(ValueError, match="stored"):
        TreeModel.restore(state, 8, 3)


@pytest.mark.parametrize(
    "wrong",
    [
        BoostedTreesClassifier(max_leaves=257),
        BoostedTreesClassifier(learning_rate="fast"),
        BoostedTreesClassifier(max_iter=0),
        RandomTreesClassifier(n_trees=0),
        RandomTreesClassifier(max_features=1.5),
    ],
)
def test_a_wrong_parameter_is_named(wrong):
    with pytest.raises(ValueError, match=repr(wrong).split("(")[1].split("=")[0]):
        wrong.fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("name", ["boost", "trees"])
def test_presets_work_inside_the_wrappers(name):
    X, y = load_wine(return_X_y=True)
    for wrapper in (
        timedlearn.TimedLearner(preset(name), time_limit=None, max_iter=5, random_state=0),
        timedlearn.PairwiseClassifier(preset(name)),
        timedlearn.NearestMatrixClassifier(preset(name), random_state=0),
    ):
        assert wrapper.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.75
