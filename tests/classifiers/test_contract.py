"""What both classifiers promise: scikit-learn's conventions, any input, and clear errors."""

import copy
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests import oracles
from tests.datasets import awkward
from timedlearn import KNNClassifier, OPFClassifier


@pytest.fixture(params=[OPFClassifier, KNNClassifier])
def make(request):
    return request.param


@parametrize_with_checks(
    [
        OPFClassifier(),
        OPFClassifier(metric="chi_squared"),
        OPFClassifier(metric="precomputed"),
        KNNClassifier(),
        KNNClassifier((1, 3, 5), weights="distance", metric="manhattan"),
        KNNClassifier(metric="precomputed"),
    ]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_pipeline_grid_search_and_roc_auc(make):
    X, y, _ = awkward("normal", n_classes=2)
    pipeline = make_pipeline(StandardScaler(), make())
    grid = {f"{pipeline.steps[1][0]}__metric": ["euclidean", "manhattan"]}
    assert GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(X, y).best_score_ > 0.8
    assert cross_val_score(make(), X, y, scoring="roc_auc", error_score="raise").min() > 0.8


@pytest.mark.parametrize("protocol", [pickle.DEFAULT_PROTOCOL, 5])
def test_pickle_keeps_the_answers_and_partial_fit(make, protocol):
    X, y, queries = awkward("grid")
    model = make().fit(X[:550], y[:550])
    expected = model.predict_proba(queries)
    loaded = pickle.loads(pickle.dumps(model, protocol))
    assert_array_equal(loaded.predict_proba(queries), expected)
    loaded.partial_fit(X[550:], y[550:])
    assert_array_equal(loaded.predict_proba(queries), make().fit(X, y).predict_proba(queries))


@pytest.mark.parametrize(
    "names", [[0, 1], [1, 2], [-1, 1], ["no", "sí"], [False, True], [2.0, 5.0], [-(2**62), 2**62]]
)
@pytest.mark.parametrize("container", [list, np.array, pd.Series, pd.Categorical])
def test_labels_come_back_as_given(make, names, container):
    X, y, queries = awkward("normal", n_train=80, n_classes=2)
    predicted = make().fit(X, container([names[code] for code in y])).predict(queries)
    assert predicted.tolist() == [names[code] for code in make().fit(X, y).predict(queries)]
    assert type(predicted.tolist()[0]) is type(names[0])


def _memmap(X, folder):
    np.save(folder / f"{len(X)}.npy", X.astype(np.float32))
    return np.load(folder / f"{len(X)}.npy", mmap_mode="r")


def _unaligned(X, _):
    return np.frombuffer(b"x" + X.astype(float).tobytes(), offset=1).reshape(X.shape)


FORMS = {
    "list": lambda X, _: X.tolist(),
    "frame": lambda X, _: pd.DataFrame(X, columns=list("abcd")),
    "nullable frame": lambda X, _: pd.DataFrame(X).astype("Int64"),
    "fortran": lambda X, _: np.asfortranarray(X, float),
    "strided": lambda X, _: np.repeat(X.astype(float), 2, axis=1)[:, ::2],
    "sparse": lambda X, _: sparse.csr_array(X),
    "memmap": _memmap,
    "unaligned": _unaligned,
} | {
    dtype: lambda X, _, dtype=dtype: X.astype(dtype)
    for dtype in ["uint8", "int16", "uint64", "float16", ">f4", ">f8", "longdouble", "object"]
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_the_same_numbers_gives_the_same_answers(make, form, tmp_path):
    X, y, queries = awkward("grid")
    X, queries = X * 50, queries * 50  # differences of uint8 would wrap around
    expected = make().fit(X.astype(float), y).predict_proba(queries.astype(float))
    model = make().fit(FORMS[form](X, tmp_path), y)
    assert_array_equal(model.predict_proba(FORMS[form](queries, tmp_path)), expected)


def test_the_model_and_the_input_do_not_touch(make):
    X, y, queries = awkward("normal")
    before = X.copy(), y.copy()
    model = make().fit(X, y)
    expected = model.predict(queries)
    assert_array_equal(X, before[0])
    assert_array_equal(y, before[1])
    X[:], y[:] = 0, 0
    assert_array_equal(model.predict(queries), expected)


def test_one_class_and_one_row(make):
    X, _, queries = awkward("normal")
    for n in 1, 100:
        model = make().fit(X[:n], ["only"] * n)
        assert set(model.predict(queries)) == {"only"}
        assert_array_equal(model.predict_proba(queries), np.ones((len(queries), 1)))


def test_scale_does_not_change_labels(make):
    X, y, queries = awkward("normal")
    expected = make().fit(X, y).predict(queries)
    assert_array_equal(make().fit(X * 1e-5, y).predict(queries * 1e-5), expected)


def test_a_million_uint8_queries_are_converted_in_chunks(make):
    rng = np.random.default_rng(0)
    queries = rng.integers(0, 256, (1_000_000, 32), np.uint8)
    model = make().fit(queries[:8], np.arange(8, dtype=np.uint8) % 2)
    tracemalloc.start()
    predicted = model.predict(queries)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < queries.nbytes
    assert_array_equal(predicted[::997], model.predict(queries[::997]))


@pytest.mark.parametrize("name", ["normal", "grid", "duplicated", "mixed"])
@pytest.mark.parametrize(
    "model",
    [OPFClassifier(), OPFClassifier(metric="canberra"), KNNClassifier(), KNNClassifier((1, 3, 5))],
    ids=str,
)
def test_partial_fit_equals_a_fresh_fit(model, name):
    X, y, queries = awkward(name)
    y[:300] = np.maximum(y[:300], 1)  # the first class arrives late
    grown, start = copy.copy(model), 0
    for stop in 1, 2, 7, 300, 301, 320, 380, 600:
        grown.partial_fit(X[start:stop], y[start:stop])
        fresh, start = copy.copy(model).fit(X[:stop], y[:stop]), stop
        for attribute in vars(fresh):
            if attribute.endswith("_"):
                assert_array_equal(getattr(grown, attribute), getattr(fresh, attribute))
        assert_array_equal(grown.predict_proba(queries), fresh.predict_proba(queries))


def test_partial_fit_with_announced_classes(make):
    model = make().partial_fit([[0], [1]], ["a", "c"], classes=["a", "b", "c"])
    assert model.classes_.tolist() == ["a", "b", "c"]
    assert model.predict_proba([[0.2]])[0, 1] == 0
    with pytest.raises(ValueError, match=r"not in classes: \['d'\]"):
        model.partial_fit([[2]], ["d"], classes=["a", "b", "c"])
    with pytest.raises(ValueError, match="mixes labels"):
        model.partial_fit([[2]], [3])


def test_a_shallow_copy_is_a_snapshot(make):
    X, y, queries = awkward("normal")
    model = make().fit(X[:500], y[:500])
    expected = model.predict_proba(queries)
    copy.copy(model).partial_fit(X[500:], y[500:])
    assert_array_equal(model.predict_proba(queries), expected)


def test_precomputed_distances_give_the_same_model(make):
    X, y, queries = awkward("grid", n_train=200)
    among, table = oracles.sums(X, X, "manhattan"), oracles.sums(queries, X, "manhattan")
    expected = make(metric="manhattan").fit(X, y).predict_proba(queries)
    assert_array_equal(make(metric="precomputed").fit(among, y).predict_proba(table), expected)


@pytest.mark.parametrize(
    ("parameters", "X", "y", "message"),
    [
        ({}, [[0, 1], [2, np.nan]], [0, 1], "NaN, first at row 1, column 1"),
        ({}, [[-np.inf, 1], [2, 3]], [0, 1], "infinity, first at row 0, column 0"),
        ({}, np.empty((0, 2)), [], "0 sample"),
        ({}, np.empty((2, 0)), [0, 1], "0 feature"),
        ({}, [1, 2], [0, 1], "2D array"),
        ({}, [["a"], ["b"]], [0, 1], "string"),
        ({}, [[1], [2]], [0], "2 rows and 1 labels"),
        ({}, [[1], [2]], [0.5, 1], "continuous"),
        ({}, [[1], [2]], [np.nan, 1], "NaN"),
        ({}, [[1], [2]], ["a", None], "missing label"),
        ({}, [[1], [2]], ["a", 1], "int and str"),
        ({}, sparse.identity(100_000), np.arange(100_000) % 2, "74.5 GiB"),
        ({"metric": "hamming"}, [[1]], [0], "metric must be one of"),
        ({"algorithm": ["tree"]}, [[1]], [0], "algorithm must be one of"),
        ({"n_jobs": 0}, [[1]], [0], "n_jobs"),
        ({"metric": "chi_squared"}, [[1], [-2]], [0, 1], "Negative values.*row 1, column 0"),
        ({"metric": "canberra"}, [[1], [1e308]], [0, 1], "overflow metric 'canberra'"),
        ({"metric": "precomputed"}, [[0, 1, 2], [1, 0, 2]], [0, 1], "square"),
    ],
)
def test_a_bad_fit_names_its_cause_and_keeps_the_model(make, parameters, X, y, message):
    rows, labels, queries = awkward("normal", n_train=30)
    model = make().fit(rows, labels)
    expected, earlier = model.predict(queries), model.get_params()
    with pytest.raises(ValueError, match=message):
        model.set_params(**parameters).fit(X, y)
    assert_array_equal(model.set_params(**earlier).predict(queries), expected)


def test_bad_queries(make):
    with pytest.raises(NotFittedError):
        make().predict([[1]])
    model = make().fit(np.eye(4), [0, 0, 1, 1])
    with pytest.raises(ValueError, match=r"1 features, but \w+ is expecting 4"):
        model.predict(np.ones((3, 1)))
    with pytest.raises(ValueError, match="NaN"):
        model.predict_proba(np.full((1, 4), np.nan))
    with pytest.raises(ValueError, match="Call fit to change it"):
        model.set_params(metric="manhattan").partial_fit(np.eye(4), [0, 0, 1, 1])
