"""`Neighbors` gives the oracle's answers, and stands in for scikit-learn's classes."""

import pickle
import tracemalloc

import numpy as np
import pytest
from imblearn.over_sampling import SMOTE
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import DBSCAN
from sklearn.exceptions import NotFittedError
from sklearn.manifold import TSNE, Isomap
from sklearn.neighbors import KNeighborsTransformer, NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests import oracles
from tests.datasets import awkward
from timedlearn import Deadline, DeadlineExceeded, Neighbors, load, save
from timedlearn.neighbors import _base, _memory, _radius
from timedlearn.neighbors._metrics import METRICS


@parametrize_with_checks([Neighbors(), Neighbors(mode="connectivity", metric="cosine")])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def assert_within(found, table, radius):
    for distances, indices, row in zip(*found, table, strict=True):
        expected = np.argsort(row, kind="stable")[: (row <= radius).sum()]
        assert_array_equal(indices, expected)
        assert_array_equal(distances, row[expected])


@pytest.mark.parametrize(
    "metric", ["euclidean", "log_euclidean", "cosine", "squared_chord", "canberra", "precomputed"]
)
@pytest.mark.parametrize("name", ["normal", "grid", "duplicated"])
def test_answers_equal_the_oracle(name, metric, monkeypatch):
    monkeypatch.setattr(_base, "_CHUNK_VALUES", 1)
    X, _, queries = (abs(part) for part in awkward(name, n_train=200, n_test=130))
    among, table = (METRICS[metric].report(oracles.sums(rows, X, metric)) for rows in (X, queries))
    if metric == "precomputed":
        X, queries = among.copy(), table
    model = Neighbors(7, metric=metric, algorithm="tree", n_jobs=2).fit(X)
    np.fill_diagonal(among, np.nan)  # which sorts last, and is within no radius
    assert_array_equal(model.kneighbors(queries), oracles.neighbours(table, 7))
    assert_array_equal(model.kneighbors(), oracles.neighbours(among, 7))
    for radius in 0, np.sort(table, axis=None)[2000], np.inf:  # the second is on the boundary
        assert_within(model.radius_neighbors(queries, radius), table, radius)
        assert_within(model.radius_neighbors(radius=radius), among, radius)


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_graphs_equal_scikit_learn_s(mode, metric):
    X, _, queries = awkward("normal", n_train=200, n_test=30)
    ours = Neighbors(4, radius=0.9, mode=mode, metric=metric).fit(X)
    theirs = NearestNeighbors(n_neighbors=4, radius=0.9, metric=metric).fit(X)
    transformer = KNeighborsTransformer(n_neighbors=4, mode=mode, metric=metric).fit(X)
    pairs = [(ours.transform(rows), transformer.transform(rows)) for rows in (X, queries)]
    for rows in None, queries:
        for method in "kneighbors_graph", "radius_neighbors_graph":
            pairs.append([getattr(model, method)(rows, mode=mode) for model in (ours, theirs)])
    for graph, expected in pairs:
        assert type(graph) is type(expected)
        assert_array_equal(graph.indptr, expected.indptr)
        assert_allclose(graph.toarray(), expected.toarray(), atol=1e-7)


@pytest.mark.parametrize(
    ("step", "result"),
    [
        (DBSCAN(1.8, metric="precomputed"), "labels_"),
        (Isomap(n_neighbors=8, metric="precomputed", eigen_solver="dense"), "embedding_"),
        (TSNE(perplexity=3, metric="precomputed", init="random", max_iter=250), "embedding_"),
    ],
    ids=["DBSCAN", "Isomap", "TSNE"],
)
def test_it_replaces_the_transformer(step, result):
    X = awkward("normal", n_train=60)[0]
    if isinstance(step, TSNE):
        step.set_params(random_state=0, n_jobs=1)
    ours, theirs = (
        getattr(make_pipeline(first(n_neighbors=12), step).fit(X)[-1], result)
        for first in (Neighbors, KNeighborsTransformer)
    )
    assert len(np.unique(theirs)) > 1
    assert_allclose(ours, theirs, atol=1e-6)


def test_it_replaces_the_search_inside_smote():
    X, y, _ = awkward("normal", n_train=200, n_classes=4)
    ours, theirs = (
        SMOTE(k_neighbors=search(n_neighbors=6), random_state=0).fit_resample(X, y == 0)[0]
        for search in (Neighbors, NearestNeighbors)
    )
    assert len(ours) > len(X)
    assert_array_equal(ours, theirs)


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_the_limit_on_pairs_is_exact(metric, monkeypatch):
    X = awkward("normal", n_train=400)[0]
    X[:3] = 50  # a few queries whose counts differ from the rest
    X = np.sqrt(oracles.sums(X, X)) if metric == "precomputed" else X
    model = Neighbors(radius=2, metric=metric).fit(X)
    total = model.radius_neighbors_graph(X).nnz
    for limit in total, 8 * total:
        monkeypatch.setattr(_radius, "MAX_PAIRS", limit)
        assert model.radius_neighbors_graph(X).nnz == total
    monkeypatch.setattr(_radius, "MAX_PAIRS", total - 1)
    with pytest.raises(ValueError, match=f"too many pairs; the limit is {total - 1:,}"):
        model.radius_neighbors(X)


def test_more_pairs_than_there_was_room_for_are_all_found(monkeypatch):
    X = awkward("duplicated", n_train=200)[0]
    model = Neighbors(radius=2).fit(X)
    expected = model.radius_neighbors_graph(X, mode="distance")
    monkeypatch.setattr(_radius, "_UNSAMPLED_PAIRS", expected.nnz // 2)
    found = model.radius_neighbors_graph(X, mode="distance")
    assert_array_equal((found.data, found.indices), (expected.data, expected.indices))


def test_a_huge_radius_is_refused_before_the_memory_is_taken():
    model = Neighbors(radius=9).fit(np.random.default_rng(0).random((30_000, 2)))
    tracemalloc.start()
    with pytest.raises(ValueError, match=r"about 9e\+08 pairs; the limit is 250,000,000"):
        model.radius_neighbors()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


@pytest.mark.parametrize("metric", ["cosine", "squared_chord"])
def test_saving_and_pickling_keep_the_answers(metric, tmp_path):
    X, _, queries = awkward("grid")
    model = Neighbors(3, radius=0.1, metric=metric).fit(X)
    save(model, tmp_path / "model.npz")
    for loaded in load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)):
        assert loaded.n_samples_fit_ == len(X)
        assert_array_equal(loaded.kneighbors(queries), model.kneighbors(queries))


@pytest.mark.parametrize("method", ["fit", "kneighbors", "radius_neighbors", "transform"])
def test_a_deadline_ends_the_work_and_keeps_the_model(method, clock):
    X, _, queries = awkward("wide", n_train=5000)
    model = Neighbors().fit(X[:4000])
    expected = model.kneighbors(queries)
    clock.tick = 1
    with pytest.raises(DeadlineExceeded), Deadline(3):
        getattr(model, method)(X)
    assert_array_equal(model.kneighbors(queries), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.kneighbors(n_neighbors=4), "4, but there are only 3"),
        (lambda model: model.transform(np.eye(4)), "6, but there are only 4"),
        (lambda model: model.radius_neighbors(radius=-1), "radius must be"),
        (lambda model: model.radius_neighbors(radius=np.nan), "radius must be"),
        (lambda model: model.radius_neighbors([[1, 2]]), "2 features"),
        (lambda model: model.kneighbors_graph(mode="weight"), "mode must be"),
    ],
)
def test_a_bad_call_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call(Neighbors().fit(np.eye(4)))
    with pytest.raises(NotFittedError):
        Neighbors().radius_neighbors()


def test_arrays_that_are_made_in_pieces_change_no_answer(monkeypatch):
    X, _, queries = awkward("wide", n_train=400)
    expected = Neighbors(30).fit(X).kneighbors(queries)
    monkeypatch.setattr(_memory, "_PIECE_BYTES", 5000)
    monkeypatch.setattr(_memory, "_UNMAPPED_BYTES", 0)
    model = Neighbors(30, n_jobs=2).fit(X)
    X[:] = 0
    assert_array_equal(model.kneighbors(queries), expected)
