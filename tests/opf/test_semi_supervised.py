import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import make_moons
from sklearn.utils.estimator_checks import check_classifiers_classes

from tests import oracles as sums
from tests.datasets import awkward
from tests.opf import oracles
from tests.opf.support import FEATURE_METRICS, blobs, each_reference, reference, tables
from timedlearn import OPFClassifier, SemiSupervisedOPFClassifier, TimedLearner

each_cost = pytest.mark.parametrize("path_cost", ["sum", "max"])


def partly(y, every=8):
    return np.where(np.arange(len(y)) % every == 0, y, -1)


@each_reference
def test_the_largest_arc_equals_libopf(shared, name):
    given = reference(shared, name)
    y = np.where(np.arange(len(given["y_train"])) < given["n_labelled"], given["y_train"], -1)
    model = SemiSupervisedOPFClassifier("max").fit(given["X_train"], y)
    assert_array_equal(model.transduction_, given["transduction"])
    assert_array_equal(model.predict(given["X_test"]), given["semi_predicted"])


def spread(path_cost, table, squares, y):
    if path_cost == "max":
        return oracles.spread_by_largest_arc(table, y)
    return oracles.spread_by_sum(table, squares, y)


@each_cost
@pytest.mark.parametrize("metric", FEATURE_METRICS)
def test_every_metric_equals_the_oracle(metric, path_cost):
    (X, y), queries = blobs(seed=len(metric)), blobs(50, seed=99)[0]
    X[-20:, 0] += 500  # an island,
    y = np.append(partly(y[:-20]), [-1] * 20)  # which no path of the graph reaches
    among, table = tables(X, queries, "euclidean" if metric == "log_euclidean" else metric)
    labels = spread(path_cost, among, among**2, y)
    for name, rows, new in (metric, X, queries), ("precomputed", among, table):
        model = SemiSupervisedOPFClassifier(path_cost, metric=name).fit(rows, y)
        assert_array_equal(model.transduction_, labels)
        assert_array_equal(model.predict(new), oracles.opf_labels(among, labels, table))


@each_cost
@pytest.mark.parametrize("name", ["grid", "duplicated", "binary", "all-equal", "identity"])
def test_ties_and_copies_follow_the_oracle(name, path_cost):
    X, y, queries = awkward(name, n_train=200)
    among = sums.sums(X, X)
    model = SemiSupervisedOPFClassifier(path_cost).fit(X, partly(y))
    assert_array_equal(model.transduction_, spread(path_cost, among, among, partly(y)))
    supervised = OPFClassifier().fit(X, model.transduction_)
    assert_array_equal(model.predict_proba(queries), supervised.predict_proba(queries))


def test_two_labels_are_enough_for_two_moons():
    X, y = make_moons(600, noise=0.05, random_state=0)
    given = np.full(len(y), -1)
    given[[y.argmin(), y.argmax()]] = 0, 1
    assert_array_equal(SemiSupervisedOPFClassifier().fit(X, given).transduction_, y)


LINE = [[0], [1], [10], [11]]


@pytest.mark.parametrize(
    ("y", "first", "second"),
    [
        ([3, -1, 7, None], 3, 7),
        (np.array([3, np.nan, 7, -1]), 3.0, 7.0),
        (["a", -1, "b", None], "a", "b"),
        (np.array(["a", -1, "b", -1]), "a", "b"),
        (pd.Series(["a", None, "b", None], dtype="string"), "a", "b"),
        (pd.Series([3, None, 7, -1], dtype="Int64"), 3, 7),
        (pd.Series([False, None, True, None], dtype="boolean"), False, True),
        (pd.Categorical(["a", None, "b", None]), "a", "b"),
        (pd.Categorical([3, None, 7, None]), 3, 7),
        (np.array([3, 3, 255, 255], np.uint8), 3, 255),
    ],
)
def test_unlabelled_rows_in_labels_of_any_type(y, first, second):
    model = SemiSupervisedOPFClassifier().fit(LINE, y)
    assert model.classes_.tolist() == [first, second]
    assert model.transduction_.tolist() == [first, first, second, second]
    assert type(model.predict(LINE).tolist()[0]) is type(first)


def test_minus_one_as_a_class_and_other_markers():
    with pytest.warns(UserWarning, match="pass unlabelled=None"):
        assert SemiSupervisedOPFClassifier().fit(LINE, [-1, -1, 1, 1]).predict([[0]]) == [1]
    for marker in None, 0, "?":
        model = SemiSupervisedOPFClassifier(unlabelled=marker).fit(LINE, [-1, marker, 1, marker])
        assert model.transduction_.tolist() == [-1, -1, 1, 1]


def test_scikit_learns_check_of_classes_as_it_runs_for_its_own_semi_supervised_models():
    check_classifiers_classes("LabelSpreading", SemiSupervisedOPFClassifier())


@each_cost
def test_no_label_one_class_and_few_rows(path_cost):
    model = SemiSupervisedOPFClassifier(path_cost)
    with pytest.raises(ValueError, match="no labelled row"):
        model.fit(LINE, [-1, None, -1, -1])
    assert model.fit(LINE, [-1, 4, -1, -1]).transduction_.tolist() == [4] * 4
    assert model.fit([[0]], [4]).predict([[9]]) == [4]
    assert model.fit(LINE[1:], [4, -1, 5]).transduction_.tolist() == [4, 5, 5]
    assert not hasattr(model, "partial_fit")


def test_a_timed_learner_takes_the_unlabelled_rows():
    X, y = blobs(300, spread=0.5)
    learner = TimedLearner(SemiSupervisedOPFClassifier(), time_limit=None, random_state=0)
    learner.fit(X, partly(y))
    assert learner.classes_.tolist() == [0, 1, 2]
    assert len(learner.support_) == len(X)
    assert learner.score(X, y) > 0.95
