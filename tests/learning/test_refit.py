"""A second `fit`, sample weights, and what estimators declare."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.ensemble import BaggingClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from tests.learning.estimators import blobs
from timedlearn import (
    BoostedTreesClassifier,
    KNNClassifier,
    OPFClassifier,
    SemiSupervisedOPFClassifier,
    TimedLearner,
    load,
    save,
)
from timedlearn._runtime.capabilities import capabilities_of

pytestmark = pytest.mark.filterwarnings("error")

X, y = blobs(1500)
FRAME = pd.DataFrame(X, columns=list("abcd"))
WEIGHTS = np.random.default_rng(5).integers(3, size=len(y)).astype(float)


def untimed(estimator=None, **settings):
    return TimedLearner(estimator, **{"time_limit": None, "random_state": 0, **settings})


@pytest.mark.parametrize("selection", ["errors", "random", "auto"])
@pytest.mark.parametrize("estimator", [OPFClassifier(), GaussianNB()])
@pytest.mark.parametrize("data", [X, FRAME], ids=["array", "frame"])
def test_warm_start_goes_on_where_the_first_fit_stopped(data, estimator, selection):
    learner = untimed(estimator, selection=selection, max_iter=4, initial_size=12).fit(data, y)
    support, history = learner.support_, learner.history_
    learner.set_params(warm_start=True, max_iter=2).fit(data.copy(), y)
    assert_array_equal(learner.support_[: len(support)], support)
    assert len(set(learner.support_)) == len(learner.support_) > 2 * len(support)
    assert [step["rows"] for step in learner.history_[:4]] == [step["rows"] for step in history]
    assert (learner.n_iter_, len(history)) == (6, 4)
    fresh = clone(estimator).fit(X[learner.support_], y[learner.support_])
    assert_array_equal(learner.predict(data), fresh.predict(X))


def test_warm_start_survives_a_file_and_a_pickle(tmp_path):
    learner = untimed(max_iter=3, warm_start=True).fit(X, y)
    save(learner, tmp_path / "model.npz")
    for twin in load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(learner)):
        assert len(twin.fit(X, y).support_) == 96


def test_warm_start_refuses_other_rows_and_keeps_the_model():
    learner = untimed(max_iter=3, warm_start=True).fit(X, y)
    support, one_changed = learner.support_, X.copy()
    one_changed[777, 1] += 1
    for rows, labels in (X[:-1], y[:-1]), (X, y[::-1]), (one_changed, y):
        with pytest.raises(ValueError, match="same rows"):
            learner.fit(rows, labels)
    with pytest.raises(ValueError, match="the estimator is now"):
        learner.set_params(estimator=KNNClassifier()).fit(X, y)
    assert learner.support_ is support


def test_a_second_fit_is_not_seen_until_it_ends():
    learner = untimed().fit(X, y)
    finished, seen = learner.estimator_, []
    learner.set_params(max_iter=3, callback=lambda _: seen.append(learner.estimator_)).fit(X, y)
    assert seen == [finished] * 3
    assert len(learner.support_) == 12


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("selection", ["errors", "auto"])
def test_a_zero_weight_equals_a_removed_row(selection, strict):
    rows, labels, kept = X.copy(), y.copy(), np.flatnonzero(WEIGHTS)
    rows[WEIGHTS == 0], labels[WEIGHTS == 0] = np.nan, 7
    learner = untimed(GaussianNB(), selection=selection, strict=strict, initial_size=30, max_iter=5)
    weighted = clone(learner).fit(rows, labels, sample_weight=WEIGHTS)
    removed = clone(learner).fit(X[kept], y[kept], sample_weight=WEIGHTS[kept])
    assert_array_equal(weighted.support_, kept[removed.support_])
    assert_array_equal(weighted.predict_proba(X), removed.predict_proba(X))
    assert weighted.classes_.tolist() == [0, 1, 2]
    used = weighted.support_
    assert_allclose(
        weighted.estimator_.theta_, GaussianNB().fit(X[used], y[used], WEIGHTS[used]).theta_
    )


def test_weights_with_a_precomputed_kernel():
    rows, labels, weights = X[:300], y[:300], WEIGHTS[:300]
    plain = untimed(SVC(kernel="linear"), max_iter=5).fit(rows, labels, weights)
    kernel = untimed(SVC(kernel="precomputed"), max_iter=5).fit(rows @ rows.T, labels, weights)
    assert_array_equal(kernel.predict(X @ rows.T), plain.predict(X))


@pytest.mark.parametrize("routing", [False, True])
def test_weights_reach_the_end_of_a_pipeline(routing):
    with config_context(enable_metadata_routing=routing):
        scaler, last = StandardScaler(), GaussianNB()
        if routing:
            scaler.set_fit_request(sample_weight=False), last.set_fit_request(sample_weight=True)
        pipeline = make_pipeline(scaler, make_pipeline(last))
        learner = untimed(pipeline, selection="random").fit(X, y, WEIGHTS)
    assert_array_equal(learner.estimator_[-1][-1].class_count_, np.bincount(y, WEIGHTS))


def test_weights_are_refused_if_the_estimator_takes_none():
    with pytest.raises(ValueError, match=r"sample_weight.*OPFClassifier does not take"):
        untimed().fit(X, y, sample_weight=WEIGHTS)
    assert BaggingClassifier(untimed(), 2).fit(X, y).score(X, y) > 0.8  # which reads the signature


@pytest.mark.parametrize("weights", [-WEIGHTS, WEIGHTS[1:], 0 * WEIGHTS, WEIGHTS + np.nan, "heavy"])
def test_bad_weights_are_named(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        untimed(GaussianNB()).fit(X, y, weights)


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("selection", ["errors", "auto"])
def test_unlabelled_rows_are_no_class_and_come_last(selection, strict):
    labels = np.where(np.arange(len(y)) % 5 == 0, y, -1)
    learner = untimed(SemiSupervisedOPFClassifier(), selection=selection, strict=strict).fit(
        X, labels
    )
    assert learner.classes_.tolist() == learner.estimator_.classes_.tolist() == [0, 1, 2]
    assert sorted(learner.support_) == list(range(len(y)))
    assert (labels[learner.support_[:300]] >= 0).all()
    assert learner.score(X, y) > 0.7


@pytest.mark.parametrize("selection", ["random", "auto"])
def test_an_anytime_estimator_is_given_all_rows_at_once(selection, clock):
    learner = TimedLearner(BoostedTreesClassifier(max_iter=5), selection=selection).fit(X, y)
    assert [step["rows"] for step in learner.history_] == [3, len(y)]


def test_subclasses_and_pipelines_derive_their_capabilities():
    class Renamed(OPFClassifier):
        pass

    class OwnFit(OPFClassifier):
        def fit(self, X, y):
            return super().fit(X**2, y)

    assert capabilities_of(Renamed()) == capabilities_of(OPFClassifier())
    assert capabilities_of(make_pipeline(KNNClassifier())).always_cancellable
    for partly in OwnFit(), make_pipeline(StandardScaler(), OPFClassifier()):
        assert capabilities_of(partly).cancellable
        assert not capabilities_of(partly).incremental
    assert not capabilities_of(make_pipeline(StandardScaler(), SVC())).cancellable


@pytest.mark.parametrize("names", [[3, 5, 8, 9], range(4), [1.5, "b", (1, 2), 4], list("abcd")])
@pytest.mark.parametrize(
    "model", [KNNClassifier(), untimed(), untimed(GaussianNB(), initial_size=30)]
)
def test_swapped_columns_are_refused_whatever_their_names(model, names):
    frame = pd.DataFrame(X, columns=pd.Index(names, dtype=object))
    if isinstance(getattr(model, "estimator", None), GaussianNB) and "b" in names and 4 in names:
        frame = frame.rename(columns={"b": 2})  # scikit-learn refuses text among other names
    fitted = clone(model).fit(frame, y)
    assert fitted.score(frame, y) > 0.7
    with pytest.raises(ValueError, match="feature names should match"):
        fitted.predict(frame.iloc[:, [1, 0, 2, 3]])


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas], ids=["polars", "arrow"])
@pytest.mark.parametrize("model", [OPFClassifier(), untimed(), untimed(strict=True, max_iter=6)])
def test_polars_and_arrow_work_as_pandas_does(model, convert):
    expected = clone(model).fit(FRAME, y).predict(FRAME)
    fitted = clone(model).fit(convert(FRAME), convert(pd.DataFrame({"y": y}))["y"])
    assert fitted.feature_names_in_.tolist() == list("abcd")
    assert_array_equal(fitted.predict(convert(FRAME)), expected)
    with pytest.raises(ValueError, match="feature names should match"):
        fitted.predict(convert(FRAME[list("bacd")]))
    with pytest.raises(ValueError, match=r"NaN.* row 700, column 2"):
        clone(model).fit(convert(FRAME.assign(c=FRAME["c"].drop(700))), y)
