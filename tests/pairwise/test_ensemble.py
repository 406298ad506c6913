import copy
import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.cluster import KMeans
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import pairwise_distances
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_predict, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.estimator_checks import check_estimator

from tests.pairwise.support import blobs
from timedlearn import (
    BoostedTreesClassifier,
    Deadline,
    DeadlineExceeded,
    KNNClassifier,
    NearestMatrixClassifier,
    OPFClassifier,
    PairwiseClassifier,
    RandomTreesClassifier,
    SVMClassifier,
    load,
    save,
)
from timedlearn._runtime.capabilities import capabilities_of
from timedlearn._runtime.deadline import scope_end
from timedlearn.pairwise import _base, _pairs
from timedlearn.pairwise._aggregations import NAMES


def nearest(estimator=None, **params):
    return NearestMatrixClassifier(estimator, max_evaluations=200, random_state=0, **params)


EVERY = [PairwiseClassifier(aggregation=name) for name in NAMES]
EVERY += [nearest(prune=prune) for prune in ("both", "classifiers", "matrices", None)]
BOTH = [PairwiseClassifier, nearest]


class Votes(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.model_ = GaussianNB().fit(X, y)
        return self

    def predict(self, X):
        return self.model_.predict(X)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [PairwiseClassifier(), PairwiseClassifier(aggregation="dynamic"), nearest(n_neighbors=3)],
    ids=str,
)
def test_scikit_learn_contract(model):
    check_estimator(model)


@pytest.mark.parametrize(
    ("learner", "confidence"),
    [
        (GaussianNB(), lambda model, X: model.predict_proba(X)[:, 0]),
        (OPFClassifier(), lambda model, X: model.predict_proba(X)[:, 0]),
        (RidgeClassifier(), lambda model, X: expit(-model.decision_function(X))),
        (Votes(), lambda model, X: model.predict(X) == 1),
    ],
)
def test_confidences_come_from_the_best_method_there_is(learner, confidence):
    X, y = blobs(4, 300, spread=5)
    matrices = PairwiseClassifier(learner, n_jobs=2).fit(X, y).score_matrices(X)
    pair = (y == 1) | (y == 3)
    expected = confidence(copy.deepcopy(learner).fit(X[pair], y[pair]), X)
    np.testing.assert_allclose(matrices[:, 1, 3], expected, atol=1e-12)
    np.testing.assert_allclose(matrices + matrices.swapaxes(1, 2) + np.eye(4), 1)


def test_the_default_learner_is_a_standardised_svm_that_ignores_constant_features():
    X, y = blobs(2, spread=6)
    expected = make_pipeline(StandardScaler(), SVC(C=10)).fit(X, y).decision_function(X + 1)
    padded = np.column_stack([X * [1, 1e200, 1e-200, 1], np.full(len(X), 0.1)])
    queries = padded + np.array([1, 1e200, 1e-200, 1, 9])
    np.testing.assert_allclose(
        PairwiseClassifier().fit(padded, y).estimators_[0].decision_function(queries),
        expected,
        atol=5e-3,
    )


@pytest.mark.parametrize("model", EVERY, ids=str)
@pytest.mark.parametrize("sizes", [[9], [1, 1], [9, 9], [9, 1, 9]])
def test_one_class_two_classes_and_a_class_of_one_row(model, sizes):
    y = np.repeat(list("cab")[: len(sizes)], sizes)
    X = np.repeat(np.eye(3)[: len(sizes)] * 9, sizes, axis=0) + np.linspace(0, 1, len(y))[:, None]
    model = copy.copy(model).fit(X, y)
    assert model.predict(X).tolist() == y.tolist()
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_a_pair_with_fewer_rows_than_neighbours_uses_those_it_has():
    model = PairwiseClassifier(make_pipeline(KNeighborsClassifier(3)))
    model.fit([[0], [5], [9], [10], [11]], [0, 1, 2, 2, 2])
    assert [each[-1].n_neighbors for each in model.estimators_] == [2, 3, 3]
    assert model.predict([[10]]) == 2


@pytest.mark.parametrize("make", BOTH)
def test_labels_of_any_kind_frames_and_scorers(make):
    X, y = blobs(3, 90)
    expected = make().fit(X, y).predict(X)
    frame, names = pd.DataFrame(X, columns=list("abcd")), np.array(["x", "y", "z"])
    model = make().fit(frame, pd.Series(names[y]))
    assert model.predict(frame).tolist() == names[expected].tolist()
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[list("bacd")])
    assert cross_val_score(make(), X, y, cv=2, scoring="roc_auc_ovr").min() > 0.9


@pytest.mark.parametrize("model", EVERY, ids=str)
def test_a_model_survives_its_input_pieces_pickle_and_saving(model, tmp_path, monkeypatch):
    X, y = blobs(4, 80, spread=5)
    given, queries = X.copy(), X + 0.5
    model = copy.copy(model).fit(given, y)
    np.testing.assert_array_equal(given, X)
    expected = model.predict_proba(queries)
    given[:] = 0
    save(model, tmp_path / "model.npz")
    monkeypatch.setattr(_base, "_VALUES_AT_ONCE", 100)
    for twin in (model, pickle.loads(pickle.dumps(model)), load(tmp_path / "model.npz")):
        np.testing.assert_array_equal(twin.predict_proba(queries), expected)


@pytest.mark.parametrize("model", [*EVERY[6:10], PairwiseClassifier(GaussianNB()), None], ids=str)
def test_a_damaged_state_is_refused(model):
    X, y = blobs(4, 60)
    one_pair = PairwiseClassifier().fit(X, y).estimators_[0]
    model = one_pair if model is None else copy.copy(model).fit(X, y)
    state = model._export()
    for name, value in state.items():
        damaged = [None, value[:-1], [*value, value[0]]]
        if isinstance(value, np.ndarray):
            damaged.append(np.full_like(value, np.nan if value.dtype.kind == "f" else -1))
        else:
            damaged.append([GaussianNB().fit(X[:, :2], y > 0)] * len(value))
        for wrong in damaged:
            with pytest.raises(ValueError, match=r"stored|NaN"):
                copy.copy(model)._restore(state | {name: wrong})


@pytest.mark.parametrize(
    "learner", [KNNClassifier(3), LinearSVC(dual=True, random_state=0, tol=0.1)]
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_threads_do_not_change_the_ensemble(learner):
    X, y = blobs(6, 600)
    one, many = (PairwiseClassifier(learner, n_jobs=n).fit(X, y).score_matrices(X) for n in (1, 4))
    np.testing.assert_array_equal(one, many)


@pytest.mark.parametrize("make", BOTH)
def test_a_failed_fit_names_its_pair_and_leaves_the_earlier_model(make):
    X, y = blobs(3, 90)
    model = make(QuadraticDiscriminantAnalysis(), n_jobs=2).fit(X, y)
    expected = model.predict(X)
    with pytest.raises(ValueError, match=r"rows of classes \d and 7"):
        model.fit(X[:, :2], np.append(y[1:], 7))
    np.testing.assert_array_equal(model.predict(X), expected)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (PairwiseClassifier(aggregation="mean"), "aggregation must be one of"),
        (PairwiseClassifier("svm"), "estimator must be"),
        (PairwiseClassifier(SVC), "estimator must be"),
        (PairwiseClassifier(SVC(kernel="precomputed")), "must be a square"),
        (PairwiseClassifier(SVC(kernel="precomputed"), aggregation="dynamic"), "searches the"),
        (PairwiseClassifier("precomputed", aggregation="dynamic"), "searches the features"),
        (PairwiseClassifier("precomputed"), "3 classes make 3 pairs"),
        (PairwiseClassifier(n_jobs=0), "n_jobs"),
        (NearestMatrixClassifier(prune="all"), "prune must be one of"),
        (NearestMatrixClassifier(n_neighbors=0), "n_neighbors"),
        (NearestMatrixClassifier(time_limit=0), "time_limit"),
        (NearestMatrixClassifier(iteration_time_limit=-1), "iteration_time_limit"),
        (NearestMatrixClassifier(population_size=1), "population_size"),
        (NearestMatrixClassifier(matrix_reward=np.nan), "matrix_reward"),
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*blobs(3, 30))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_confidence_of_nan_is_an_error():
    with pytest.raises(ValueError, match="GaussianNB gave NaN"):
        nearest(GaussianNB()).fit(np.ones((4, 2)), [0, 0, 1, 1])


def test_an_aggregation_that_learns_needs_a_fit_of_its_own():
    X, y = blobs(3, 30)
    model = PairwiseClassifier().fit(X, y)
    assert model.set_params(aggregation="vote").score(X, y) > 0.9
    with pytest.raises(ValueError, match="fit again"):
        model.set_params(aggregation="templates").predict(X)


def test_class_weights_follow_the_user_s_labels():
    rows, labels = np.eye(3).repeat(4, axis=0), np.array(["ash", "elm", "oak"]).repeat(4)
    model = PairwiseClassifier(RidgeClassifier(class_weight={"elm": 9})).fit(rows, labels)
    weights = [each.class_weight for each in model.estimators_]
    assert weights == [{0: 1, 1: 9}, {0: 1, 1: 1}, {0: 9, 1: 1}]
    with pytest.raises(ValueError, match=r"class_weight has \[1\]"):
        PairwiseClassifier(RidgeClassifier(class_weight={1: 9})).fit(rows, labels)


@pytest.mark.parametrize("learner", [KMeans(2), StandardScaler()], ids=["clusterer", "scaler"])
def test_the_base_learner_must_classify(learner):
    with pytest.raises(ValueError, match="must be a classifier"):
        PairwiseClassifier(learner).fit(*blobs())


@pytest.mark.parametrize("make", BOTH)
@pytest.mark.parametrize("learner", [None, SVMClassifier(gamma=0.05, class_weight={2: 3})])
def test_a_joint_ensemble_is_its_members(make, learner):
    X, y = blobs(4, 160, spread=6)
    model = make(learner).fit(X, y)
    matrices = model.score_matrices(X + 1)
    for (first, second), member in zip(model.pairs_, model.estimators_, strict=True):
        margins = member.decision_function(X + 1)
        confidence = expit(-margins)
        if learner is not None:
            pair, weights = np.isin(y, (first, second)), np.where(y == 2, 3, 1)
            alone = SVC(gamma=0.05).fit(X[pair], y[pair], weights[pair])
            np.testing.assert_allclose(margins, alone.decision_function(X + 1), atol=5e-3)
            np.testing.assert_array_equal(member.support_vectors_, X[member.support_])
            confidence = member.predict_proba(X + 1)[:, 0]
        errors = abs(matrices[:, first, second] - confidence)
        assert np.quantile(errors, 0.8) < 1e-5  # predict_proba alone is made to agree with predict


def test_the_default_learner_gives_an_average_pair_a_variance_of_one():
    X, y = blobs(4, 200)
    scale = PairwiseClassifier().fit(X, y).estimators_[0].scale_
    variances = [(X[np.isin(y, pair)] * scale).var(axis=0) for pair in _pairs.all_pairs(4)]
    np.testing.assert_allclose(np.mean(variances, axis=0), 1 / 4)


@pytest.mark.parametrize("make", [*BOTH, lambda base: PairwiseClassifier(base, aggregation="dag")])
@pytest.mark.parametrize(
    ("learner", "setting", "table"),
    [
        (SVC(gamma=0.25), "kernel", rbf_kernel),
        (SVMClassifier(gamma=0.25), "kernel", rbf_kernel),
        (KNNClassifier(3), "metric", pairwise_distances),
        (KNeighborsClassifier(3), "metric", pairwise_distances),
    ],
)
def test_a_precomputed_kernel_or_distance_equals_the_features(
    make, learner, setting, table, tmp_path
):
    X, y = blobs(4, 120)
    model = make(copy.copy(learner).set_params(**{setting: "precomputed"}))
    predicted = cross_val_predict(model, table(X), y, cv=2)
    by_pair = make(make_pipeline(learner))  # which is never trained jointly
    assert np.mean(predicted == cross_val_predict(by_pair, X, y, cv=2)) > 0.95
    if isinstance(learner, SVMClassifier | KNNClassifier):
        save(model.fit(table(X), y), tmp_path / "model.npz")
        queries, state = table(X + 1, X), model._export()
        assert np.array_equal(load(tmp_path / "model.npz").predict(queries), model.predict(queries))
        with pytest.raises(ValueError, match="stored"):
            model._restore(state | {"columns": state["columns"] + 120})


@pytest.mark.parametrize("make", BOTH)
@pytest.mark.parametrize(
    "learner", [BoostedTreesClassifier(max_iter=10), RandomTreesClassifier(n_trees=10)]
)
def test_our_trees_are_base_learners(make, learner, tmp_path):
    X, y = blobs(3, 300)
    save(make(learner).fit(X[:200], y[:200]), tmp_path / "model.npz")
    assert load(tmp_path / "model.npz").score(X[200:], y[200:]) > 0.85


@pytest.mark.parametrize("make", BOTH)
def test_capabilities_follow_the_base_learner(make):
    assert capabilities_of(make()).always_cancellable
    assert capabilities_of(make(OPFClassifier())).always_cancellable
    assert not capabilities_of(make(GaussianNB())).cancellable
    mixed = capabilities_of(make(make_pipeline(StandardScaler(), OPFClassifier())))
    assert mixed.cancellable
    assert mixed.has_foreign_parts
    assert mixed.anytime == (make is nearest)


def test_a_deadline_reaches_the_threads_and_ends_the_fit():
    both_working, ends = threading.Barrier(2), []

    class Cancelling(GaussianNB):
        def fit(self, X, y):
            ends.append(scope_end())
            both_working.wait(30)
            deadline.cancel()
            both_working.wait(30)
            return super().fit(X, y)

    with pytest.raises(DeadlineExceeded), Deadline(1000) as deadline:
        PairwiseClassifier(Cancelling(), n_jobs=2).fit(*blobs())
    assert len(ends) == 2
    assert max(ends) < np.inf


@pytest.mark.parametrize("m", [1, 2, 5, 6])
def test_every_beginning_of_the_even_order_treats_the_classes_alike(m):
    pairs = _pairs.evenly(np.arange(m), m * (m - 1) // 2)
    assert sorted(pairs.tolist()) == _pairs.all_pairs(m).tolist()
    assert all(np.ptp(np.bincount(pairs[:k].ravel(), None, m)) <= 2 for k in range(len(pairs)))
