"""What every model of the family promises."""

import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.datasets import AWKWARD, awkward
from tests.opf.support import blobs
from timedlearn import (
    KNNGraphOPFClassifier,
    OPFClassifier,
    OPFClustering,
    SemiSupervisedOPFClassifier,
    load,
    save,
)
from timedlearn._runtime.deadline import Cancelled, Timer

CLASSIFIERS = [
    KNNGraphOPFClassifier(),
    SemiSupervisedOPFClassifier(),
    SemiSupervisedOPFClassifier("max"),
]
MODELS = [*CLASSIFIERS, OPFClustering(12, min_cluster_size=20)]


@pytest.fixture(params=MODELS, ids=str)
def model(request):
    return clone(request.param)


def fitted(model, X, y):
    """Fit, with most labels hidden from a model that takes unlabelled rows."""
    is_hidden = hasattr(model, "unlabelled") & (np.arange(len(y)) % 5 > 0)
    return model.fit(X, np.where(is_hidden, -1, y))


def answers(model, queries):
    return getattr(model, "predict_proba", model.predict)(queries)


def exempt(estimator):
    # scikit-learn exempts its own semi-supervised models from this part of the check, by name.
    if getattr(estimator, "unlabelled", None) == -1:
        return {"check_classifiers_classes": "it uses -1 as a class"}
    return {}


@parametrize_with_checks(
    [
        KNNGraphOPFClassifier(),
        KNNGraphOPFClassifier(metric="precomputed"),
        SemiSupervisedOPFClassifier(),
        SemiSupervisedOPFClassifier("max", unlabelled=None, metric="precomputed"),
        OPFClustering(),
    ],
    expected_failed_checks=exempt,
)
@pytest.mark.filterwarnings("ignore:The only class in y is 1")
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_rows_give_probabilities_that_agree_with_the_labels(name):
    X, y, queries = awkward(name, n_train=200, n_test=50)
    for classifier in map(clone, CLASSIFIERS):
        shares = fitted(classifier, X, y).predict_proba(queries)
        assert_allclose(shares.sum(axis=1), 1)
        assert_array_equal(shares.argmax(axis=1), classifier.predict(queries))


def test_threads_and_algorithms_change_nothing(model):
    X, y, queries = awkward("mixed", n_train=3000)
    first = answers(fitted(model.set_params(n_jobs=1, algorithm="brute"), X, y), queries)
    second = answers(fitted(model.set_params(n_jobs=3, algorithm="tree"), X, y), queries)
    assert_array_equal(first, second)


def test_saving_and_pickling_keep_the_model(model, tmp_path):
    (X, y), queries = blobs(), blobs(seed=1)[0]
    save(fitted(model, X, y), tmp_path / "model.npz")
    for copy in load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(answers(copy, queries), answers(model, queries))
        for name in filter(lambda name: name.endswith("_"), vars(model)):
            assert_array_equal(getattr(copy, name), getattr(model, name))


@pytest.mark.parametrize("make", [KNNGraphOPFClassifier, OPFClustering])
@pytest.mark.parametrize(
    "damage",
    [
        {"k": 151},
        {"k": 0},
        {"values": np.ones(149)},
        {"scales": np.zeros(3)},
        {"scales": np.full(3, np.nan)},
        {"labels": np.full(150, 150)},
    ],
    ids=lambda damage: next(iter(damage)),
)
def test_damaged_state_is_refused(make, damage):
    model = make().fit(*blobs())
    with pytest.raises(ValueError, match=rf"\b{next(iter(damage))}\b"):
        model._restore(model._export() | damage)


def cancelled_runs(work, clock):
    """Run `work` with ever later deadlines until it ends; yield after each cancellation."""
    clock.tick = 1
    for readings in itertools.accumulate(1 + i // 8 for i in itertools.count()):
        try:
            with Timer(readings).enforced():
                return work()
        except Cancelled:
            yield


def test_a_cancelled_fit_leaves_the_model_whole(model, clock):
    X, y, queries = awkward("normal", n_train=2000, n_test=30)
    before = answers(fitted(model.set_params(n_jobs=2), X[:200], y[:200]), queries)
    runs = cancelled_runs(lambda: fitted(model, X, y), clock)
    is_whole = [np.array_equal(answers(model, queries), before) for _ in runs]
    assert len(is_whole) > 5
    assert all(is_whole)


def test_pruning_can_be_cancelled(clock):
    model, evaluation = OPFClassifier().fit(*blobs()), blobs(seed=1)
    assert len(list(cancelled_runs(lambda: model.prune(*evaluation), clock))) > 5
    assert len(model.path_costs_) == 150


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (OPFClustering(0), "max_neighbors"),
        (OPFClustering(min_cluster_size=2.5), "min_cluster_size"),
        (KNNGraphOPFClassifier((3, 0)), "n_neighbors"),
        (SemiSupervisedOPFClassifier("mean"), "path_cost"),
        (SemiSupervisedOPFClassifier(unlabelled=[0]), "unlabelled"),
    ],
)
def test_a_bad_parameter_is_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*blobs())
