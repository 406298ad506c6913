"""The Labeler through its public names, and its kernel model against the closed form."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_digits, make_blobs, make_classification
from sklearn.exceptions import NotFittedError

from timedlearn import Deadline, DeadlineExceeded, Labeler, load, save
from timedlearn.auto._labeling import model as model_module
from timedlearn.auto._labeling.points import Points
from timedlearn.auto._labeling.ridge import _RIDGE, Ridge

X, y = make_blobs(400, centers=[[0, 0], [9, 0], [0, 9], [9, 9]], cluster_std=1.6, random_state=0)


def untimed(table=X, **settings):
    return Labeler(table, time_limit=None, random_state=0, **settings)


def first(count, labels=y):
    return [*labels[:count], *[None] * (len(labels) - count)]


def tables():
    rng = np.random.default_rng(0)
    words = np.array([["red", "green"], ["cat", "dog"], ["one", "two"], ["up", "down"]])
    texts = [
        f"note {n} says {rng.choice(words[c])} and {rng.choice(words[c])}" for n, c in enumerate(y)
    ]
    frame = pd.DataFrame({"price": [f"${value:,.2f}" for value in 900 * X[:, 0] + 9000]})
    frame["when"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.round(9 * X[:, 1]), "D")
    frame["shop"] = [f"s{k}" for k in rng.integers(120, size=len(y))]
    frame.loc[::9, "price"] = None
    wide = sparse.csr_array(
        (np.ones(len(y)), (range(len(y)), 900 * y + rng.integers(2, size=len(y))))
    )
    return {"array": X, "frame": frame, "texts": texts, "sparse": wide}


def test_the_kernel_model_is_the_closed_form_however_its_rows_came_and_went():
    rng = np.random.default_rng(0)
    dense = rng.integers(3, size=(300, 4)).astype(np.float32) / 4  # many copies
    pool = Points(dense, sparse.csr_array(rng.random((300, 9)) < 0.2, dtype=np.float32) / 2)
    codes = rng.integers(3, size=300).astype(np.int32)
    ridge = Ridge.empty(pool, 3).extended(np.arange(1), codes).extended(np.arange(1, 280), codes)
    ridge.extended(np.arange(290, 300), codes)  # an update that was lost
    ridge = ridge.extended(np.arange(280, 285), codes)
    codes[[5, 270]] = 3, -1
    ridge = ridge.relabelled(codes, 4).extended(np.arange(271, 290), codes)

    rows = np.delete(np.arange(290), 270)
    kernel = np.exp(-cdist(dense, dense)) + (pool.tokens @ pool.tokens.T).toarray()

    def expected(queries, rows):
        system = kernel[np.ix_(rows, rows)] + _RIDGE * np.eye(len(rows))
        return kernel[queries][..., rows] @ np.linalg.solve(system, np.eye(4)[codes[rows]])

    np.testing.assert_allclose(ridge.scores(pool), expected(slice(None), rows), atol=2e-3)
    left_out = [expected(row, rows[rows != row]) for row in rows[::40]]
    np.testing.assert_allclose(ridge.left_out_scores(codes)[::40], left_out, atol=2e-3)


@pytest.mark.parametrize("kind", tables())
def test_any_table_is_learned_and_resumes_from_a_file(kind, tmp_path):
    table, names = tables()[kind], np.array(list("abcd"), object)[y]
    labeler, labels = untimed(table), np.full(len(y), None)
    for _ in range(6):
        rows = labeler.suggest(8)
        assert len(set(rows)) == 8
        assert pd.isna(labels[rows]).all()
        labels[rows] = names[rows]
        labeler.update(labels)
    assert np.mean(labeler.predict() == names) > 0.85
    np.testing.assert_allclose(
        labeler.predict_proba(table[:7]), labeler.predict_proba()[:7], 0, 0.02
    )
    save(labeler, tmp_path / "work.npz")
    for twin in load(tmp_path / "work.npz"), pickle.loads(pickle.dumps(labeler)):
        assert np.array_equal(twin.predict_proba(table), labeler.predict_proba(table))
        assert np.array_equal(twin.suggest(5), labeler.suggest(5))
        assert (twin.labels_.tolist(), twin.scores_) == (labels.tolist(), labeler.scores_)
        assert np.mean(twin.update(names).predict() == names) > 0.9


def test_the_first_suggestions_are_typical_of_different_clusters():
    points, clusters, centres = make_blobs(900, 3, centers=5, random_state=1, return_centers=True)
    rows = untimed(points).suggest(5)
    assert len(set(clusters[rows])) == 5
    assert cdist(points[rows], centres).min(axis=1).max() < 1


def test_suggestions_are_uncertain_and_no_copies_of_each_other():
    labeler = untimed(np.tile(X, (8, 1))).update(first(60, np.tile(y, 8)))
    rows = labeler.suggest(9)
    sureness = labeler.predict_proba().max(axis=1)
    assert sureness[rows].max() < np.quantile(sureness, 0.2)
    assert pdist(X[rows % len(X)]).min() > 0.3


def test_labels_may_be_added_corrected_and_removed_from_the_very_first():
    labeler, labels = untimed(), np.full(len(y), np.nan)
    with pytest.raises(NotFittedError, match="no labels yet"):
        labeler.update(labels).predict()
    labels[0] = 7
    assert set(labeler.update(labels).predict()) == {7}
    assert 0 not in labeler.suggest(399)
    labels[np.argmax(y != y[0])] = 8
    assert labeler.update(labels).predict()[np.flatnonzero(labels > 0)].tolist() == [7, 8]
    labels[:80] = y[:80]
    assert np.mean(labeler.update(labels).predict() == y) > 0.95
    labels[:80] = (y[:80] + 1) % 4
    assert np.mean(labeler.update(labels).predict() == (y + 1) % 4) > 0.95
    labels[labels == 2] = np.nan
    assert labeler.update(pd.Series(labels).astype("Int64")).classes_.tolist() == [0, 1, 3]
    assert labeler.predict_proba().shape == (400, 3)
    assert len(labeler.update([None] * 400).classes_) == len(labeler.suspects(3)) == 0
    assert len(labeler.update(y).suggest(3)) == 0


@pytest.mark.parametrize("n_rows", [1, 2, 5])
def test_tiny_tables_and_equal_rows(n_rows):
    labeler = untimed(np.ones((n_rows, 2)))
    assert sorted(labeler.suggest(9)) == list(range(n_rows))
    assert labeler.update(list("abbbb")[:n_rows]).predict()[0] == "ab"[n_rows > 2]


def test_a_failed_or_cancelled_update_changes_nothing(clock):
    labeler = untimed().update(first(40))
    before = labeler.predict_proba()
    with pytest.raises(ValueError, match="one entry for each of the 400 rows"):
        labeler.update(y[:9])
    with pytest.raises(ValueError, match="mixes labels"):
        labeler.update(["a", *y[1:]])
    clock.tick = 1
    for ticks in (1, 8, 15):
        with pytest.raises(DeadlineExceeded), Deadline(ticks):
            labeler.update(y[::-1])
        assert np.array_equal(labeler.predict_proba(), before)
    expected = untimed().update(first(40)).update(first(50)).predict_proba()
    assert np.array_equal(labeler.update(first(50)).predict_proba(), expected)


def test_short_updates_add_up(clock, monkeypatch):
    extended = Ridge.extended

    def slowly(self, rows, codes):
        clock.advance(2e-4 * len(rows))
        return extended(self, rows, codes)

    monkeypatch.setattr(Ridge, "extended", slowly)
    labeler, learned = Labeler(X, random_state=0), []
    for _ in range(8):
        start = clock.time
        learned.append(len(labeler.update(y)._state.model.ridge.rows))
        assert clock.time - start < 0.03
        assert sorted(labeler.suspects(400)) == list(range(400))
    assert learned[0] < learned[1] < learned[-1] == 400


def test_past_the_kernel_models_rows_the_trees_learn_on(monkeypatch):
    monkeypatch.setattr(model_module, "MOST_ROWS", 3)
    assert np.mean(untimed().update(y).predict() == y) > 0.7


def test_wrong_labels_are_suspected():
    digits, truth = (part[:600] for part in load_digits(return_X_y=True))
    labels, wrong = truth.copy(), np.arange(7, 600, 20)
    labels[wrong] = (truth[wrong] + 1 + wrong // 20 % 9) % 10
    assert np.isin(wrong, untimed(digits).update(labels).suspects(30)).mean() >= 0.9


def test_the_score_rests_on_random_rows_alone():
    table, truth = make_classification(1500, 6, flip_y=0.05, class_sep=1.5, random_state=0)
    assert untimed(table).update(first(300, truth)).scores_ == {"n_labels": 300, "n_checked": 0}
    labeler, labels, hits = untimed(table), np.full(len(truth), None), []
    for _ in range(8):
        rows = labeler.suggest(30)
        hits += [*(labeler.predict(table[rows]) == truth[rows])] if len(labeler.classes_) else []
        labels[rows] = truth[rows]
        labeler.update(labels)
    low, high = labeler.scores_["interval"]
    true = np.mean((labeler.predict() == truth)[pd.isna(labels)])
    assert low <= true <= high
    assert np.mean(hits) < true - 0.1  # which the chosen rows would have stated


def test_a_damaged_state_is_refused():
    state = untimed().update(first(30))._export()
    model = state["model"]
    for wrong in (
        {"dense": state["dense"][:, :1]},
        {"typical": np.array([400])},
        {"model": model | {"rows": model["rows"] + 30}},
        {"model": model | {"codes": model["codes"] + 4}},
        {"model": model | {"duals": model["duals"] * np.nan}},
    ):
        with pytest.raises(ValueError, match="stored"):
            Labeler._from_state(state | wrong)


@pytest.mark.parametrize("form", ["empty text", "masked", "polars"])
def test_other_ways_to_say_that_a_row_has_no_label(form):
    y, is_known = np.arange(40) % 2, np.arange(40) < 10
    labels = np.ma.array(y, mask=~is_known)
    if form == "empty text":
        y = np.array(["a", "b"])[y]
        labels = np.where(is_known, y, "")
    elif form == "polars":
        labels = pytest.importorskip("polars").Series(labels.tolist())
    labeler = Labeler(np.arange(80.0).reshape(40, 2) ** 0.5, time_limit=None).update(labels)
    assert labeler.labels_.tolist() == [*y[:10].tolist(), *[None] * 30]
    assert labeler.classes_.dtype.kind == y.dtype.kind
