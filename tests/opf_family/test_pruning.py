import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from tests import oracles
from tests.datasets import awkward
from tests.opf_family.support import FEATURE_METRICS, blobs, tables
from timedlearn import OPFClassifier, SemiSupervisedOPFClassifier, load, save


def rounds(X, y, X_eval, y_eval, metric="log_euclidean"):
    """List each round's rows and hits, walking every path one step at a time."""
    kept, history = np.arange(len(y)), []
    while not history or len(kept) < len(history[-1][0]):
        among, table = oracles.sums(X[kept], X[kept], metric), oracles.sums(X_eval, X[kept], metric)
        conquerors = oracles.conquerors(table, oracles.forest(among, y[kept])[1])
        history.append((kept, np.sum(y[kept][conquerors] == y_eval)))
        predecessors, needed = (
            OPFClassifier(metric=metric).fit(X[kept], y[kept]).predecessors_,
            set(),
        )
        for row in conquerors:
            while row >= 0:
                needed.add(row)
                row = predecessors[row]
        kept = kept[sorted(needed)]
    return history


@pytest.mark.parametrize("metric", FEATURE_METRICS)
def test_every_metric_equals_the_oracle(metric):
    (X, y), (X_eval, y_eval) = blobs(seed=len(metric)), blobs(60, seed=99)
    kept = rounds(X, y, X_eval, y_eval, metric)[-1][0]
    expected = OPFClassifier(metric=metric).fit(X[kept], y[kept]).predict(X)
    small = OPFClassifier(metric=metric).fit(X, y).prune(X_eval, y_eval, max_loss=1)
    assert_array_equal(small.kept_indices_, kept)
    assert_array_equal(small.predict(X), expected)

    among, table = tables(X, X_eval, metric)
    small = OPFClassifier(metric="precomputed").fit(pd.DataFrame(among), y)
    small = small.prune(pd.DataFrame(table), y_eval, max_loss=1)
    assert_array_equal(small.kept_indices_, kept)
    assert_array_equal(small.predict(among[:, kept]), expected)


def test_the_rounds_end_before_the_first_that_loses_too_much():
    stopped_early = 0
    for seed in range(12):
        (X, y), (X_eval, y_eval) = blobs(80, seed, spread=2), blobs(80, seed + 50, spread=2)
        history, model = rounds(X, y, X_eval, y_eval), OPFClassifier().fit(X, y)
        for allowed in 0, 1:
            is_within = [hits >= history[0][1] - allowed for _, hits in history] + [False]
            small = model.prune(X_eval, y_eval, max_loss=allowed / 80)
            assert_array_equal(small.kept_indices_, history[is_within.index(False) - 1][0])
            stopped_early += not all(is_within[:-1])
    assert stopped_early


@pytest.mark.parametrize("name", ["grid", "duplicated", "all-equal", "one-feature"])
def test_ties_and_long_paths_follow_the_oracle(name):
    X, y, _ = awkward(name, n_train=300)
    small = OPFClassifier().fit(X[:250], y[:250]).prune(X[250:], y[250:], max_loss=1)
    assert_array_equal(small.kept_indices_, rounds(X[:250], y[:250], X[250:], y[250:])[-1][0])


def test_the_result_is_a_new_model_that_saves_and_grows(tmp_path):
    (X, y), (X_eval, y_eval) = blobs(), blobs(40, seed=1)
    model = OPFClassifier().fit(X, y)
    before, small = model.predict_proba(X_eval), model.prune(X_eval, y_eval)
    assert_array_equal(model.predict_proba(X_eval), before)
    assert not hasattr(model, "kept_indices_")
    save(small, tmp_path / "small.npz")
    loaded, kept = load(tmp_path / "small.npz"), small.kept_indices_
    assert_array_equal(loaded.kept_indices_, kept)
    fresh = OPFClassifier().fit(np.vstack([X[kept], X_eval]), np.append(y[kept], y_eval))
    for grown in loaded, small:
        assert_array_equal(grown.partial_fit(X_eval, y_eval).path_costs_, fresh.path_costs_)
        assert not hasattr(grown, "kept_indices_")


def test_a_class_that_no_row_needs_keeps_its_column():
    small = OPFClassifier().fit([[0], [5], [9]], list("abc")).prune([[1], [2]], ["a", "new"])
    assert small.predict_proba([[9]]).tolist() == [[1, 0, 0]]


def test_a_semi_supervised_model_is_pruned_on_the_labels_that_it_spread():
    X, y = blobs(spread=0.5)
    model = SemiSupervisedOPFClassifier().fit(X, np.where(np.arange(len(y)) < 20, y, -1))
    small = model.prune(*blobs(30, seed=1, spread=0.5))
    assert len(small.kept_indices_) < len(X)
    assert_array_equal(small.transduction_, model.transduction_[small.kept_indices_])


def test_bad_input_is_named():
    X, y = blobs()
    model = OPFClassifier().fit(X, y)
    with pytest.raises(ValueError, match="max_loss must be a finite number from 0 to 1"):
        model.prune(X, y, max_loss=5)
    with pytest.raises(ValueError, match=r"none of the model's classes.*'0'"):
        model.prune(X, y.astype(str))
    with pytest.raises(ValueError, match="not fitted"):
        OPFClassifier().prune(X, y)
