"""Scores on rows that lack one of the model's classes."""

import numpy as np
import pytest
from sklearn import metrics
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegression

from timedlearn._task.scoring import score_model


@pytest.fixture(scope="module", params=[3, 4])
def case(request):
    """A model, and rows of all its classes but the second."""
    X, codes = make_blobs(80, centers=request.param, cluster_std=5, random_state=0)
    y = np.array(list("abcd"))[codes]
    return LogisticRegression().fit(X, y), X[y != "b"], y[y != "b"]


def test_a_loss_is_taken_over_all_classes(case):
    model, X, y = case
    of_true_class = model.predict_proba(X)[np.arange(len(y)), model.classes_.searchsorted(y)]
    own = metrics.make_scorer(
        metrics.log_loss,
        greater_is_better=False,
        response_method="predict_proba",
        labels=model.classes_,
    )
    for scoring in ("neg_log_loss", own):
        assert score_model(scoring, model, X, y) == pytest.approx(np.log(of_true_class).mean())


def test_an_area_is_taken_over_the_classes_that_have_rows(case):
    model, X, y = case
    shares = np.delete(model.predict_proba(X), 1, axis=1)
    shares /= shares.sum(axis=1, keepdims=True)
    areas = [metrics.roc_auc_score(y == c, shares[:, n]) for n, c in enumerate(np.unique(y))]
    assert score_model("roc_auc_ovr", model, X, y) == pytest.approx(np.mean(areas))


def test_other_scorers_get_the_model_itself(case):
    model, X, y = case
    assert score_model("f1_macro", model, X, y) == metrics.get_scorer("f1_macro")(model, X, y)
    assert score_model(lambda given, X, y: given is model, model, X, y) == 1


@pytest.mark.parametrize("scoring", ["roc_auc_ovo", "roc_auc_ovo_weighted"])
def test_a_class_may_weigh_too_little_to_be_drawn(scoring):
    X, y = make_blobs(80, centers=3, cluster_std=5, random_state=0)
    model = LogisticRegression().fit(X, y)
    assert 0.5 < score_model(scoring, model, X, y, np.where(y == 1, 1e-6, 1)) <= 1
    assert np.isnan(score_model(scoring, model, X[y == 0], y[y == 0]))
