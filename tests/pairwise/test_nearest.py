import io
import pickle
import signal
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.datasets import make_blobs
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from tests import oracles
from tests.pairwise.support import Counting, Slow, blobs
from timedlearn import Deadline, NearestMatrixClassifier, PairwiseClassifier
from timedlearn._runtime.deadline import Cancelled, DeadlineWarning, checkpoint
from timedlearn.pairwise import _training
from timedlearn.pairwise._fitness import Fitness
from timedlearn.pairwise._genetic import Breeder
from timedlearn.pairwise._sample import Sample

TREE = DecisionTreeClassifier(max_depth=3, random_state=0)  # gives many identical matrices
X, y = blobs()


def nearest(estimator=TREE, **params):
    return NearestMatrixClassifier(
        estimator, **{"max_evaluations": 600, "random_state": 0} | params
    )


def on_generation(monkeypatch, action):
    """Call `action(number)` before each generation is scored."""
    score, calls = Fitness.__call__, []

    def hooked(self, population):
        calls.append(None)
        action(len(calls))
        return score(self, population)

    monkeypatch.setattr(Fitness, "__call__", hooked)


@pytest.mark.parametrize("k", [1, 3])
@pytest.mark.parametrize("learner", [TREE, GaussianNB()], ids=["tree", "bayes"])
@pytest.mark.parametrize("prune", ["both", "classifiers", "matrices", None])
def test_predictions_are_the_nearest_stored_matrices(prune, learner, k):
    model = nearest(learner, prune=prune, n_neighbors=k).fit(X, y)
    whole, (first, second) = PairwiseClassifier(learner).fit(X, y), model.pairs_.T
    stored = whole.score_matrices(X)[model.reference_indices_][:, first, second]
    np.testing.assert_allclose(model.references_, stored, atol=1e-12)
    np.testing.assert_array_equal(model.reference_labels_, y[model.reference_indices_])
    assert (len(first) < 10) == (prune in ("both", "classifiers"))
    assert len(model.estimators_) == len(first)
    if prune in ("both", "matrices"):
        assert len(stored) < len(y) / 2
        assert np.bincount(model.reference_labels_).min() > k // 2
    else:
        np.testing.assert_array_equal(model.reference_indices_, np.arange(len(y)))

    queries = X + np.random.default_rng(0).normal(size=X.shape)
    table = oracles.sums(whole.score_matrices(queries)[:, first, second], model.references_)
    shares = np.eye(5)[model.reference_labels_[oracles.neighbours(table, k)[1]]].mean(axis=1)
    np.testing.assert_allclose(model.predict_proba(queries), shares)
    np.testing.assert_array_equal(model.predict(queries), shares.argmax(axis=1))


def test_dropped_classifiers_are_not_called_stored_or_pickled():
    model, unpruned = (nearest(Counting(), prune=prune).fit(X, y) for prune in ("both", None))
    Counting.calls.clear()
    matrices = model.score_matrices(X)
    model.predict(X)
    assert len(Counting.calls) == 2 * len(model.pairs_) <= 12
    assert np.isnan(matrices[0]).sum() == 2 * (10 - len(model.pairs_))
    assert _instances(model, Counting) == len(model.pairs_)
    assert _instances(unpruned, Counting) == 10


def test_many_small_classes_are_classified_as_well_as_by_voting():
    X, y = make_blobs(1800, 16, centers=30, cluster_std=6, random_state=0)
    voting = PairwiseClassifier().fit(X[:600], y[:600])
    model = nearest(None, max_evaluations=40).fit(X[:600], y[:600])
    assert len(model.pairs_) < 0.55 * len(voting.pairs_)
    assert model.score(X[600:], y[600:]) > voting.score(X[600:], y[600:]) - 0.015
    # Each matrix lies on the line from its row's to the mean of its class.
    first, second = model.pairs_.T
    true = model.score_matrices(X[:600])[:, first, second]
    means = np.array([true[y[:600] == label].mean(axis=0) for label in model.reference_labels_])
    own = true[model.reference_indices_]
    assert any(np.allclose(model.references_, own + share * (means - own)) for share in (0.4, 0.8))


def _instances(model, kind):
    """Count the fitted objects of `kind` that pickling reaches."""
    found = set()

    class Spy(pickle.Pickler):
        def persistent_id(self, item):
            if isinstance(item, kind) and hasattr(item, "classes_"):
                found.add(id(item))

    Spy(io.BytesIO()).dump(model)
    return len(found)


def test_the_history_rises_from_the_unpruned_model_to_the_one_returned():
    model = nearest(GaussianNB()).fit(X, y)
    first, last = model.history_[0], model.history_[-1]
    assert (first["n_pairs"], first["n_references"]) == (10, 200)
    assert (last["n_pairs"], last["n_references"]) == model.references_.shape[::-1]
    assert (last["evaluations"], model.stop_reason_) == (600, "max_evaluations")
    assert {row["stage"] for row in model.history_} == {"unpruned", "seed", "chc", "local"}
    assert np.diff([row["fitness"] for row in model.history_]).min() >= 0

    vectors = PairwiseClassifier(GaussianNB()).fit(X, y)._vectors(X)
    fitness = Fitness(Sample(vectors, y.astype(np.int32), 1), 1, 0.015, 0.1, 1)
    pairs = [
        list(pair) in model.pairs_.tolist() for pair in zip(*np.triu_indices(5, 1), strict=True)
    ]
    genes = np.append(np.isin(fitness.sample.rows, model.reference_indices_), pairs)
    values = fitness(np.array([np.ones_like(genes), genes]))
    assert values == pytest.approx([first["fitness"], last["fitness"]])


def test_the_search_finds_the_best_of_all_chromosomes_of_a_small_problem():
    vectors, codes = np.random.default_rng(0).random((12, 3)), np.arange(12, dtype=np.int32) % 3
    fitness = Fitness(Sample(vectors, codes, 1), 1, 0.015, 0.1, 1)
    everything = (np.arange(2**15)[:, None] >> np.arange(15) & 1).astype(bool)
    best = fitness(everything[fitness.census(everything).all(axis=1)]).max()
    model = nearest("precomputed", max_evaluations=None).fit(vectors, codes)
    assert model.history_[-1]["fitness"] == pytest.approx(best)


def test_the_seed_goes_on_doubling_through_losses():
    vectors = PairwiseClassifier(GaussianNB()).fit(X, y)._vectors(X)
    fitness = Fitness(Sample(vectors, y.astype(np.int32), 1), 1, 0.015, 0.1, 1)
    breeder = Breeder(fitness, "both", 50, np.random.default_rng(0))
    seed = breeder.seed(np.ones(fitness.n_points + 10, bool), np.ones(320), len(y))
    proposals = [next(seed), *(seed.send(np.array([value])) for value in (0.9, 0.8, 0.7))]
    assert [each[0, : fitness.n_points].sum() for each in proposals] == [5, 10, 20, 30]


def test_a_search_that_finds_nothing_better_keeps_everything():
    vectors = np.linspace(0, 1, 4).repeat(50)[:, None]  # the one chromosome has only two of them
    model = nearest("precomputed", max_evaluations=1).fit(vectors, np.arange(200) // 50 % 2)
    assert len(model.references_) == 200
    assert model.history_[-1]["fitness"] == model.history_[0]["fitness"]


@pytest.mark.parametrize("size", [2, 7])
def test_small_and_odd_populations_work(size):
    assert nearest(population_size=size, max_evaluations=150).fit(X, y).score(X, y) > 0.8


def test_a_seed_repeats_the_fit_on_any_threads_even_with_an_unseeded_learner():
    learner = ExtraTreesClassifier(2, max_depth=3)
    one, two, other = (
        nearest(learner, n_jobs=jobs, random_state=seed).fit(X, y).references_.tobytes()
        for jobs, seed in ((1, 5), (3, 5), (1, 6))
    )
    assert one == two != other
    assert learner.random_state is None


def test_score_matrices_of_ones_own_are_pruned_alike():
    whole = PairwiseClassifier(TREE).fit(X, y).score_matrices(X)
    direct, own = nearest().fit(X, y), nearest("precomputed").fit(whole, y)
    np.testing.assert_array_equal(own.references_, direct.references_)
    sparse, upper = direct.score_matrices(X), np.triu_indices(5, 1)
    for given in (whole, sparse, sparse[:, *upper], whole[:, *own.pairs_.T]):
        np.testing.assert_array_equal(own.predict(given), direct.predict(X))
    for wrong, message in [
        (whole[:, :4], "square"),
        (whole[:, *upper][:, :9], "each of the 10 pairs"),
        (whole * 3, "from 0 to 1"),
        (whole * np.nan, "holds nan"),
        (whole[:0], "no score-matrix"),
    ]:
        with pytest.raises(ValueError, match=message):
            own.predict(wrong)


@pytest.mark.parametrize(("prune", "scored"), [("both", 300), ("classifiers", 1000)])
def test_large_data_is_searched_through_a_sample_of_every_class(prune, scored, monkeypatch):
    monkeypatch.setattr(_training, "_MOST_ROWS", 300)
    X, y = blobs(3, 1000)
    y[-1] = 3
    Counting.calls.clear()
    model = nearest(Counting(var_smoothing=0.01), prune=prune).fit(X, y)
    assert len(set(Counting.calls)) == 1
    assert scored <= Counting.calls[0] <= scored + 4
    assert set(model.reference_labels_) == {0, 1, 2, 3}
    assert (len(model.references_) == 1000) == (prune == "classifiers")
    assert model.score(X, y) > 0.9


def test_the_time_limit_counts_from_entry_and_ends_the_search(clock, monkeypatch):
    on_generation(monkeypatch, lambda _: clock.advance(0.01))
    model = nearest(Slow(fit_seconds=0.05), time_limit=1, max_evaluations=10**9).fit(X, y)
    assert model.stop_reason_ == "time_limit"
    assert model.history_[0]["elapsed"] == pytest.approx(0.5)
    assert 0.98 < clock.time < 1.01
    assert len(model.pairs_) < 10


def test_base_classifiers_too_slow_for_every_pair_train_only_some(clock):
    with pytest.warns(DeadlineWarning, match="4 of 10 pairs and 200 score-matrices"):
        model = nearest(Slow(fit_seconds=0.2), time_limit=1, prune=None, n_jobs=1).fit(X, y)
    assert clock.time < 1
    assert model.score(X, y) > 0.9


@pytest.mark.parametrize("limit", ["time_limit", "iteration_time_limit"])
@pytest.mark.parametrize("cost", [{"square_seconds": 2e-7}, {"row_seconds": 5e-4}])
def test_a_short_limit_trains_on_fewer_rows_and_is_kept(clock, limit, cost):
    X, y = blobs(3, 6000)
    model = nearest(Slow(**cost), n_jobs=1, max_evaluations=50, **{limit: 2}).fit(X, y)
    assert (model.overrun_, model.history_[0]["n_pairs"]) == (0, 3)
    assert 300 < model.history_[0]["n_references"] < 5000
    assert model.score(X, y) > 0.9


def test_a_sample_too_small_for_the_base_learner_is_passed_over(clock):
    class Greedy(GaussianNB):
        def fit(self, X, y):
            if len(y) < 500:
                raise ValueError("too few rows")
            return super().fit(X, y)

    model = nearest(Greedy(), time_limit=1, max_evaluations=20).fit(*blobs(3, 1500))
    assert model.history_[0]["n_references"] == 1500


def test_many_classes_are_pruned_from_ten_pairs_a_class():
    model = nearest(None, max_evaluations=3).fit(*blobs(110, 330, spread=0.1))
    assert model.history_[0]["n_pairs"] == 1100
    assert model.score(*blobs(110, 330, spread=0.1)) > 0.95


def test_no_generation_outlasts_the_iteration_limit(clock, monkeypatch):
    def slowly(self, population):
        values = np.full(len(population), -np.inf)
        with suppress(Cancelled):
            for member in range(len(population)):
                clock.advance(1e-3)
                checkpoint()
                values[member] = score(self, population[member, None])[0]
        return values

    score = Fitness.__call__
    monkeypatch.setattr(Fitness, "__call__", slowly)
    model = nearest(iteration_time_limit=0.02, max_evaluations=300).fit(X, y)
    assert 0.015 < np.diff([row["elapsed"] for row in model.history_]).max() <= 0.02
    assert (model.stop_reason_, model.history_[-1]["evaluations"]) == ("max_evaluations", 300)


def test_an_iteration_limit_too_short_for_anything_is_warned_of(clock):
    clock.tick = 1e-3
    with pytest.warns(DeadlineWarning) as caught:
        model = nearest(iteration_time_limit=1e-6).fit(X, y)
    assert "too short to score one chromosome" in str(caught[-1].message)
    assert len(model.references_) == 200


def test_a_limit_that_falls_anywhere_leaves_a_model_no_worse_than_the_unpruned(clock):
    clock.tick, pruned = 1e-3, set()
    vectors = PairwiseClassifier(TREE).fit(X, y).score_matrices(X)
    for limit in np.arange(0.001, 0.4, 0.013):
        with warnings.catch_warnings(action="ignore", category=DeadlineWarning):
            model = nearest("precomputed", time_limit=limit).fit(vectors, y)
        values = [row["fitness"] for row in model.history_]
        assert values == sorted(values)
        assert model.score(vectors, y) > (0.8 if values else 0.4)
        pruned.add(len(set(values)) > 1)
    assert pruned == {False, True}


def test_an_enclosing_deadline_or_its_cancel_leaves_the_best_so_far(clock, monkeypatch):
    on_generation(monkeypatch, lambda _: clock.advance(0.2))
    with Deadline(1):
        model = nearest().fit(X, y)
    assert (model.stop_reason_, len(model.pairs_) < 10) == ("time_limit", True)
    on_generation(monkeypatch, lambda number: number == 3 and deadline.cancel())
    with Deadline() as deadline:
        model = nearest().fit(X, y)
    assert (model.stop_reason_, len(model.pairs_) < 10) == ("cancelled", True)


def test_ctrl_c_leaves_the_best_so_far(monkeypatch):
    on_generation(monkeypatch, lambda number: number == 12 and signal.raise_signal(signal.SIGINT))
    model = nearest()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert model.stop_reason_ == "interrupted"
    assert len(model.pairs_) == model.history_[-1]["n_pairs"] < 10


def test_progress_goes_to_standard_error_only_when_asked_for(capsys):
    nearest().fit(X, y)
    assert capsys.readouterr() == ("", "")
    nearest(verbose=1).fit(X, y)
    out, err = capsys.readouterr()
    assert not out
    assert "Pruning: 100%" in err
    assert "matrices=" in err


def test_the_pictures_show_the_history_and_the_pairs():
    model = nearest().fit(X, np.array(["$a", "b$", "$\\c$", "d", "e"])[y])
    figure = model.plot_convergence()
    assert list(figure.axes[0].lines[0].get_ydata()) == [row["fitness"] for row in model.history_]
    figure = model.plot_pairs()
    figure.savefig(io.BytesIO())
    cells = figure.axes[0].collections[0].get_array().reshape(5, 5)
    np.testing.assert_array_equal(np.argwhere(cells.filled(0)), model.pairs_)
    with pytest.raises(ValueError, match="no history"):
        nearest(prune=None).fit(X, y).plot_convergence()


@pytest.mark.slow
def test_real_data_loses_half_its_classifiers_and_keeps_its_accuracy(shared):
    with np.load(shared / "data" / "keel" / "segment.npz") as file:
        X, y = file["X"], file["y"]
    train = np.arange(len(y)) % 2 == 0
    model = NearestMatrixClassifier(random_state=0).fit(X[train], y[train])
    voting = PairwiseClassifier().fit(X[train], y[train])
    assert len(model.pairs_) <= 10
    assert len(model.references_) < 0.2 * train.sum()
    assert model.score(X[~train], y[~train]) > voting.score(X[~train], y[~train]) - 0.005


def test_a_pruned_model_still_checks_the_names_of_precomputed_columns():
    vectors = pd.DataFrame(PairwiseClassifier(TREE).fit(X, y)._vectors(X)).add_prefix("pair ")
    model = nearest("precomputed").fit(vectors, y)
    assert len(model.pairs_) < vectors.shape[1]
    np.testing.assert_array_equal(model.predict(csr_array(vectors)), model.predict(vectors))
    with pytest.raises(ValueError, match="feature names"):
        model.predict(vectors.iloc[:, ::-1])


def test_a_late_fit_without_pruning_is_warned_of(clock):
    class Dear(GaussianNB):
        def fit(self, X, y):
            clock.advance(1)
            return super().fit(X, y)

    with pytest.warns(DeadlineWarning) as caught:
        nearest(Dear(), prune=None, time_limit=0.5).fit(X, y)
    assert "over the time limit of 0.5 s" in str(caught[0].message)
    assert "1 of 10 pairs" in str(caught[1].message)


@pytest.mark.slow
def test_pruning_letter_costs_less_than_a_point(shared):
    with np.load(shared / "data" / "tables" / "letter.npz") as file:
        X, y = file["X"][:7000], file["y"][:7000]
    whole, pruned = (
        nearest(None, prune=prune, max_evaluations=30).fit(X[:4000], y[:4000])
        for prune in (None, "both")
    )
    assert len(pruned.pairs_) < 170
    assert pruned.score(X[4000:], y[4000:]) > whole.score(X[4000:], y[4000:]) - 0.01
