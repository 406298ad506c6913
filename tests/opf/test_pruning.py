import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from tests import oracles
from tests.datasets import awkward
from tests.opf.support import FEATURE_METRICS, blobs, tables
from timedlearn import OPFClassifier, SemiSupervisedOPFClassifier, load, save


def slowly_pruned(X, y, X_eval, y_eval, max_loss, metric="log_euclidean"):
    """Return the rows that are kept, from full tables, walking each path a step at a time."""
    among, table = oracles.sums(X, X, metric), oracles.sums(X_eval, X, metric)

    def conquerors(kept):
        costs = oracles.forest(among[np.ix_(kept, kept)], y[kept])[1]
        return oracles.conquerors(table[:, kept], costs)

    def guided(kept, guides):
        # Optimum paths are not unique, so they are the model's own.
        predecessors = OPFClassifier(metric=metric).fit(X[kept], y[kept]).predecessors_
        needed = set()
        for row, label in zip(conquerors(kept)[guides], y_eval[guides], strict=True):
            is_right = y[kept][row] == label
            while is_right and row >= 0:
                needed.add(row)
                row = predecessors[row]
        fewer = kept[sorted(needed)] if needed else kept
        return fewer if len(fewer) > 0.98 * len(kept) else guided(fewer, guides)

    best = everything = np.arange(len(y))
    was_right = y[conquerors(everything)] == y_eval
    guides = np.random.default_rng(0).permutation(len(y_eval))
    while was_right[guides].any():
        kept = guided(everything, guides[was_right[guides]])
        losses = was_right.astype(int) - (y[kept][conquerors(kept)] == y_eval)
        if any(
            len(part) and part.mean() > max_loss for part in (losses, np.delete(losses, guides))
        ):
            break
        best, guides = min(best, kept, key=len), guides[: int(0.7 * len(guides))]
    return best


@pytest.mark.parametrize("metric", FEATURE_METRICS)
def test_every_metric_equals_the_oracle(metric):
    (X, y), (X_eval, y_eval) = blobs(100, seed=len(metric)), blobs(60, seed=99)
    kept = slowly_pruned(X, y, X_eval, y_eval, 0.01, metric)
    expected = OPFClassifier(metric=metric).fit(X[kept], y[kept]).predict(X)
    small = OPFClassifier(metric=metric).fit(X, y).prune(X_eval, y_eval)
    assert_array_equal(small.kept_indices_, kept)
    assert_array_equal(small.predict(X), expected)

    among, table = tables(X, X_eval, metric)
    small = OPFClassifier(metric="precomputed").fit(pd.DataFrame(among), y)
    small = small.prune(pd.DataFrame(table), y_eval)
    assert_array_equal(small.kept_indices_, kept)
    assert_array_equal(small.predict(among[:, kept]), expected)


@pytest.mark.parametrize("seed", range(5))
def test_no_more_is_lost_than_allowed_and_a_larger_loss_keeps_fewer_rows(seed):
    model, evaluation = OPFClassifier().fit(*blobs(300, seed, 2)), blobs(200, seed + 50, 2)
    sizes = [300]
    for max_loss in 0, 0.02, 0.1, 1:
        small = model.prune(*evaluation, max_loss=max_loss)
        assert small.score(*evaluation) >= model.score(*evaluation) - max_loss - 1e-12
        sizes.append(len(small.kept_indices_))
    assert sizes == sorted(sizes, reverse=True)
    assert sizes[-1] < sizes[1] < 300


@pytest.mark.parametrize("name", ["grid", "duplicated", "all-equal", "one-feature"])
def test_ties_and_long_paths_follow_the_oracle(name):
    X, y, _ = awkward(name, n_train=200)
    parts = X[:150], y[:150], X[150:], y[150:]
    small = OPFClassifier().fit(*parts[:2]).prune(*parts[2:])
    assert_array_equal(small.kept_indices_, slowly_pruned(*parts, 0.01))


def test_nothing_is_dropped_if_no_row_is_classified_rightly():
    model = OPFClassifier().fit([[0], [1], [9]], [0, 0, 1])
    small = model.prune([[0]], [1])
    assert small is not model
    assert small.kept_indices_.tolist() == [0, 1, 2]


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
