"""`TimedLearner` as a scikit-learn estimator: conventions, kinds of input, and bad input."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.naive_bayes import CategoricalNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, NuSVC
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from tests.learning.estimators import Faulty, blobs
from timedlearn import KNNClassifier, OPFClassifier, TimedLearner
from timedlearn._checks import check_labels

X, y = blobs(600)


@pytest.fixture(autouse=True)
def _time_stands_still(clock):
    pass


def fitted(X, y, estimator=None, **settings):
    return TimedLearner(estimator, random_state=0, **settings).fit(X, y)


@parametrize_with_checks(
    [
        TimedLearner(),
        TimedLearner(selection="auto"),
        TimedLearner(LogisticRegression(), selection="random"),
    ]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_column_names():
    check_dataframe_column_names_consistency("TimedLearner", TimedLearner())
    learner = fitted(pd.DataFrame(X, columns=list("abcd")), y)
    assert not hasattr(learner.fit(X, y), "feature_names_in_")


def test_pipeline_grid_search_and_pickle():
    pipeline = make_pipeline(StandardScaler(), TimedLearner(KNNClassifier(), random_state=0))
    grid = {"timedlearner__estimator__n_neighbors": [1, 9], "timedlearner__selection": ["random"]}
    search = GridSearchCV(pipeline, grid, cv=2).fit(X, y)
    assert search.best_estimator_[-1].estimator_.n_neighbors == 9
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))
    assert cross_val_score(TimedLearner(random_state=0), X, y == 0, scoring="roc_auc").min() > 0.7


def test_methods_follow_the_estimator():
    assert hasattr(TimedLearner(), "predict_proba")
    assert not hasattr(TimedLearner(), "decision_function")
    learner = fitted(X, y, SVC(), max_iter=5)
    assert not hasattr(learner, "predict_proba")
    assert_array_equal(learner.decision_function(X), learner.estimator_.decision_function(X))


@pytest.mark.parametrize("size", [600, 3000])
@pytest.mark.parametrize(
    "wrap",
    [
        list,
        np.array,
        pd.Series,
        lambda labels: np.array(labels, object),
        lambda labels: pd.Series(labels, dtype="category", index=range(len(labels), 0, -1)),
    ],
)
@pytest.mark.parametrize("names", [(1, 2), (-1, 1), ("no", "sí"), (False, True)])
def test_labels_come_back_as_given(names, wrap, size):
    X, y = blobs(size, classes=2)
    learner = fitted(X, wrap([names[label] for label in y]), max_iter=6)
    expected = fitted(X, y, max_iter=6).predict(X)
    assert learner.predict(X).tolist() == [names[label] for label in expected]
    assert learner.classes_.tolist() == list(names)


@pytest.mark.parametrize(
    "names", [np.int8([-128, -127]), np.arange(-128, 128).astype(np.int8), 2**40 + np.arange(3)]
)
def test_many_consecutive_integer_labels(names):
    codes = np.arange(5000) % len(names)
    classes, found = check_labels(names[codes], len(codes))
    assert_array_equal(classes, names, strict=True)
    assert_array_equal(found, codes)


@pytest.mark.parametrize("n_classes", [3, 5000])
def test_hashed_text_labels_equal_sorted_ones(n_classes):
    labels = np.random.default_rng(0).integers(n_classes, size=40_000).astype(str)[::2]
    for found, expected in zip(
        check_labels(labels, len(labels)), np.unique(labels, return_inverse=True), strict=True
    ):
        assert_array_equal(found, expected)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "wrap",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        sparse.coo_matrix,
        sparse.csc_array,
        lambda X: X.astype(object),
        lambda X: X.astype(np.int16),
        lambda X: pd.DataFrame(X, columns=list("abcd"), index=range(len(X), 0, -1)),
        lambda X: pd.DataFrame(X, columns=list("abcd")).astype({"a": int, "b": np.float32}),
        lambda X: pd.DataFrame(X, columns=list("abcd")).astype({"a": "Int64"}),
    ],
)
def test_any_container_gives_the_same_model(wrap):
    whole = (X * 10).round()
    learner, expected = fitted(wrap(whole), y), fitted(whole, y)
    assert_array_equal(learner.support_, expected.support_)
    assert_array_equal(learner.predict(wrap(whole)), expected.predict(whole))


@pytest.mark.parametrize("wrap", [np.asarray, np.asfortranarray, pd.DataFrame])
def test_x_is_never_copied_whole(wrap):
    big = wrap(np.random.default_rng(0).random((40_000, 100)))
    labels = np.arange(40_000) % 2
    tracemalloc.start()
    fitted(big, labels, max_iter=4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4_000_000  # X has 32 MB


def test_input_and_model_are_independent():
    data = X.copy()
    learner = fitted(data, y, selection="random")
    assert_array_equal(data, X)
    labels = learner.predict(X)
    data[:] = 0
    assert_array_equal(learner.predict(X), labels)


def test_one_class():
    assert set(fitted(X, ["only"] * len(X)).predict(X)) == {"only"}


def test_a_pipeline_gets_its_frame_with_text_and_gaps():
    frame = pd.DataFrame({"size": np.where(y == 0, np.nan, 1.0), "kind": np.array(list("aab"))[y]})
    columns = make_column_transformer(
        (SimpleImputer(add_indicator=True), ["size"]), (OneHotEncoder(), ["kind"])
    )
    assert fitted(frame, y, make_pipeline(columns, OPFClassifier())).score(frame, y) == 1


def test_a_pipeline_gets_its_documents():
    documents = [("red rose", "blue sky", "green leaf")[label] for label in y]
    learner = fitted(documents, y, make_pipeline(CountVectorizer(), MultinomialNB()))
    assert learner.predict(["a leaf"]) == [2]


@pytest.mark.parametrize(
    "estimator", [QuadraticDiscriminantAnalysis(), GridSearchCV(SVC(), {"C": [1]}, cv=3)]
)
def test_estimators_that_need_several_rows_a_class(estimator):
    assert fitted(X, y, estimator, selection="random").score(X, y) > 0.8


@pytest.mark.parametrize(
    ("plain", "precomputed", "pairs"),
    [
        (KNNClassifier(1), KNNClassifier(1, metric="precomputed"), cdist),
        (SVC(kernel="linear"), SVC(kernel="precomputed"), lambda a, b: a @ b.T),
    ],
)
def test_precomputed_matrices_are_cut_to_the_support(plain, precomputed, pairs):
    queries = blobs(50, seed=1)[0]
    learner = fitted(pairs(X, X), y, precomputed, max_iter=6)
    expected = fitted(X, y, plain, max_iter=6).predict(queries)
    assert_array_equal(learner.predict(pairs(queries, X)), expected)
    frame = pd.DataFrame(pairs(X, X)).add_prefix("row ")
    assert_array_equal(
        fitted(frame, y, precomputed, max_iter=6).predict(frame), learner.predict(pairs(X, X))
    )
    with pytest.raises(ValueError, match="expecting 600 features"):
        learner.predict(pairs(queries, X[:599]))
    with pytest.raises(ValueError, match="square"):
        fitted(X, y, precomputed)


@pytest.mark.parametrize(
    "estimator", [None, SVC(), make_pipeline(StandardScaler(), OPFClassifier())]
)
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize(
    "wrap", [np.asarray, pd.DataFrame, lambda X: pd.DataFrame(X).astype({0: int})]
)
def test_one_bad_value_is_found_though_its_row_is_never_needed(wrap, value, name, estimator):
    data = X.copy()
    data[577, 2] = value
    with pytest.raises(ValueError, match=f"{name} at row 577, column 2"):
        fitted(wrap(data), y, estimator, max_iter=1)


def test_nan_in_a_sparse_matrix_and_for_an_estimator_that_takes_it():
    data = X.copy()
    data[577, 2] = np.nan
    with pytest.raises(ValueError, match="NaN at row 577, column 2"):
        fitted(sparse.csr_array(data), y, max_iter=1)
    booster = HistGradientBoostingClassifier(max_iter=1)
    assert 577 in fitted(data, y, booster, initial_size=1.0).support_


def test_the_search_for_nan_yields_to_the_deadline(clock):
    data, labels = np.zeros((3000, 1000), np.float32), np.arange(3000) % 2
    data[-1, -1] = np.nan
    clock.tick = 0.6
    with pytest.warns(UserWarning, match="time limit"):
        assert fitted(data, labels).n_iter_ == 1


@pytest.mark.parametrize(
    ("data", "labels", "message"),
    [
        (X[:0], y[:0], "0 sample"),
        (X[:, :0], y, "0 feature"),
        (X[:, 0], y, "Expected 2D"),
        (X, y[1:], "inconsistent numbers"),
        (X, None, "requires y"),
        (X, X[:, 0], "continuous"),
        (X, np.where(y == 0, np.nan, y), "NaN"),
        (np.tile(X, (5, 1)), pd.Series(["a", "b", None] * 1000), "missing"),
        (np.tile(X, (5, 1)), ["a", "b", np.nan] * 1000, "missing"),
        (np.tile(X, (5, 1)), ["a", "b", 1] * 1000, "mixes"),
        (pd.DataFrame(X).assign(name="x").rename(columns=str), y, "string"),
    ],
)
def test_bad_data_is_named_and_leaves_the_earlier_fit(data, labels, message):
    learner = fitted(X[:, :3], y)
    before = learner.predict(X[:, :3])
    with pytest.raises(ValueError, match=message):
        learner.fit(data, labels)
    assert learner.n_features_in_ == 3
    assert_array_equal(learner.predict(X[:, :3]), before)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("estimator", ["opf", OPFClassifier, LinearRegression(), StandardScaler()]),
        ("time_limit", [0, -1, np.nan, "1", True]),
        ("iteration_time_limit", [0, np.nan]),
        ("max_iter", [0, 1.5]),
        ("selection", ["best", None]),
        ("growth", ["triple", 0, 1.5, np.nan, None]),
        ("initial_size", [0, -1, 2.5, "double", np.nan]),
        ("strict", ["yes"]),
        ("scoring", ["f2", 3]),
        ("callback", [1]),
        ("verbose", [-1, "loud"]),
        ("random_state", [-1, "seed"]),
    ],
)
def test_bad_parameters_are_named(name, values):
    for value in values:
        with pytest.raises(ValueError, match=f"^{name} must"):
            TimedLearner(**{name: value}).fit(X, y)


def test_the_estimators_own_bad_parameter_is_raised():
    learner = TimedLearner(OPFClassifier(metric="taxicab"))
    with pytest.raises(ValueError, match="metric"):
        learner.fit(X, y)
    with pytest.raises(NotFittedError):
        learner.predict(X)


@pytest.mark.parametrize(
    "damage",
    [
        {},
        {"estimator": None},
        {"estimator": OPFClassifier},
        {"support": np.array([-1])},
        {"support": np.array([0.5])},
        {"support": np.array([], int)},
        {"history": [1]},
        {"stop_reason": "bored"},
        {"elapsed": "long"},
    ],
)
def test_export_and_restore(damage):
    learner = fitted(X, y)
    twin = clone(learner)
    twin.classes_, twin.n_features_in_ = learner.classes_, learner.n_features_in_
    if damage:
        with pytest.raises(ValueError, match="stored"):
            twin._restore(learner._export() | damage)
    else:
        twin._restore(learner._export())
        assert_array_equal(twin.predict(X), learner.predict(X))
        assert vars(twin).keys() == vars(learner).keys()


def test_an_encoder_that_meets_a_new_category_gets_an_explanation():
    kinds = np.arange(len(y))[:, None] // 2
    with pytest.raises(ValueError, match="unknown categories") as caught:
        fitted(np.maximum(kinds, 280), y, make_pipeline(OneHotEncoder(), OPFClassifier()))
    assert "trains on samples" in caught.value.__notes__[0]


@pytest.mark.parametrize("estimator", [NuSVC(), CategoricalNB()], ids=["fit", "predict"])
def test_random_rows_follow_a_sample_that_is_refused(estimator):
    digits = load_digits(return_X_y=True)
    with pytest.warns(UserWarning, match="refused a sample and raised (Value|Index)Error"):
        learner = TimedLearner(estimator, time_limit=None, random_state=0).fit(*digits)
    assert learner.score(*digits) > 0.9
    assert len(set(learner.support_)) == len(learner.support_)


def test_an_estimator_that_refuses_every_larger_sample_raises():
    learner = TimedLearner(Faulty(ValueError, rows=20), time_limit=None, random_state=0)
    with pytest.raises(ValueError, match="out of cheese"):
        learner.fit(X, y)
    assert (learner.stop_reason_, len(learner.support_) < 20) == ("error", True)


@pytest.mark.parametrize(
    "convert",
    [list, lambda rows: np.array(rows, object), lambda rows: pd.DataFrame(rows, dtype="Int64")],
)
def test_a_gap_is_named_by_its_row_in_the_whole_table(convert):
    rows = np.rint(X * 100).astype(int).tolist()
    rows[500][1] = None
    with pytest.raises(ValueError, match=r"NaN.* row 500, column 1"):
        TimedLearner(time_limit=None, random_state=0).fit(convert(rows), y)


def test_a_value_outside_the_metric_is_named_by_its_row_in_the_whole_table():
    rows = abs(X)
    rows[500, 1] = -1
    with pytest.raises(ValueError, match="row 500, column 1"):
        TimedLearner(OPFClassifier(metric="chi_squared"), time_limit=None).fit(rows, y)


@pytest.mark.parametrize(("answer", "iterations"), [(np.True_, 1), (["model.pkl"], 3), (12, 3)])
def test_only_true_stops_a_run(answer, iterations):
    learner = TimedLearner(time_limit=None, max_iter=3, callback=lambda _: answer)
    assert learner.fit(X, y).n_iter_ == iterations
