"""The native network and the kernel model, against NumPy."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.network import oracles
from tests.network.oracles import mixed_table
from timedlearn import Deadline, DeadlineExceeded
from timedlearn._runtime import deadline
from timedlearn._table import Scaler
from timedlearn.network import (
    Inputs,
    KernelLearner,
    KernelSettings,
    Network,
    NetworkLearner,
    NetworkSettings,
)


def learner_of(n_rows=300, weights=None, seed=0, **settings):
    values, n_categories, labels = mixed_table(n_rows)
    inputs, rows = Inputs.fit(values, n_categories), np.arange(n_rows)
    chosen = NetworkSettings(**settings)
    return NetworkLearner(inputs, values, labels, 3, rows, weights, chosen, seed), values, labels


def trained(steps=20, **settings):
    learner, values, _ = learner_of(**settings)
    learner.train(steps)
    return learner.model(), values


@pytest.mark.usefixtures("level")
@pytest.mark.parametrize("hidden", [(), (1,), (70, 33), (16, 15, 17)])
def test_scores_match_the_oracle_in_any_batch(hidden):
    model, values = trained(hidden=hidden)
    values[:4, [0, 2, 4]] = [[np.inf, 9, -1], [-np.inf, 0, 50], [3e38, 2.5, 1e30], [np.nan] * 3]
    found = model.scores(values[:77])
    expected = oracles.scores(model.shape, oracles.parameters(model), values[:77])
    assert_allclose(found, expected, atol=2e-5, rtol=1e-5)
    assert_array_equal(found, np.vstack([model.scores(row[None]) for row in values[:77]]))
    assert_array_equal(found[::-3], model.scores(values.astype(float), np.arange(77)[::-3]))


@pytest.mark.usefixtures("level")
@pytest.mark.parametrize("hidden", [(), (50, 9), (300, 9)])
def test_gradients_match_the_oracles_differences(hidden):
    n_rows, rng = 131 if 300 in hidden else 41, np.random.default_rng(0)  # the larger, in two parts
    weights = rng.uniform(0.7, 1.3, n_rows)
    weights /= weights.mean()
    # Each batch is all the rows, and the average is the weights themselves for five steps.
    learner, values, labels = learner_of(n_rows, weights, hidden=hidden, batch=n_rows, rate=0.1)
    learner.train(5)
    model = learner.model()
    learner.train(1)
    gradient = Network(model.shape, learner._descent.gradients.sum(axis=0)[None], model.n_features)
    parts, plan = oracles.parameters(model), model.shape.inputs
    assert len(learner._descent.gradients) == 1 + (300 in hidden)
    for place, slopes in enumerate(oracles.parameters(gradient)):
        for _ in range(2):
            direction, losses = rng.normal(size=slopes.shape), []
            if place == 0:  # the scales of 0/1 slots are not learned
                direction[len(plan.numbers) : plan.n_plain] = 0
            for step in (1e-7, -1e-7):
                moved = [*parts[:place], parts[place] + step * direction, *parts[place + 1 :]]
                logits = oracles.scores(model.shape, moved, values)
                losses.append(oracles.summed_loss(logits, labels, weights))
            expected = (losses[0] - losses[1]) / 2e-7
            assert abs(expected) > 1e-4
            assert (slopes * direction).sum() == pytest.approx(expected, rel=1e-3, abs=2e-5)


@pytest.mark.usefixtures("level")
def test_steps_are_adams_and_the_model_is_their_average():
    learner, _, _ = learner_of(hidden=(100, 40), rate=0.01, decay=0, batch=400)
    weights = average = learner.model().weights[0].astype(float)
    assert len(learner._descent.gradients) == 3
    mean, squares, plan = 0, 0, learner.model().shape.inputs
    for step in range(1, 31):
        learner.train(1)
        gradient = learner._descent.gradients.sum(axis=0).astype(float)
        gradient[len(plan.numbers) : plan.n_plain] = 0  # the scales of 0/1 slots are not learned
        mean, squares = 0.9 * mean + 0.1 * gradient, 0.99 * squares + 0.01 * gradient**2
        spread = (np.sqrt(squares) + 1e-7) / np.sqrt(1 - 0.99**step)
        weights = weights - 0.01 * min(1, step / 10) * mean / (1 - 0.9**step) / spread
        average = average + (weights - average) * min(1, 5 / step)
    model = learner.model()
    expected = oracles.parameters(Network(model.shape, average[None], model.n_features))
    for found, part in zip(oracles.parameters(model), expected, strict=True):
        assert_allclose(found, part, atol=1e-5)


def test_the_bits_depend_on_neither_threads_nor_interruptions(monkeypatch):
    settings = {"hidden": (128, 64), "batch": 256, "dropout": 0.2}
    whole, shared, cut = (learner_of(**settings)[0] for _ in range(3))
    whole.train(30)
    shared.train(30, threads=3)
    ticks = iter(range(10**9))
    monkeypatch.setattr(deadline, "clock", lambda: next(ticks))
    with pytest.raises(DeadlineExceeded), Deadline(5):
        cut.train(30)
    assert cut.n_steps < 30
    cut.train(30 - cut.n_steps)
    assert_array_equal(whole.model().weights, shared.model().weights)
    assert_array_equal(whole.model().weights, cut.model().weights)


@pytest.mark.parametrize("dropout", [0, 0.3])
def test_it_learns_a_large_category_and_a_number(dropout):
    model, _ = trained(600, n_rows=2000, hidden=(32,), dropout=dropout)
    values, _, labels = mixed_table(seed=1)
    is_known = ~np.isnan(values[:, 4])
    assert (model.scores(values).argmax(axis=1) == labels)[is_known].mean() > 0.95


def test_only_the_given_rows_and_columns_are_read():
    values, n_categories, labels = mixed_table()
    inputs, found = Inputs.fit(values, n_categories, [0, 3, 4]), []
    for _ in range(2):
        learner = NetworkLearner(inputs, values, labels, 3, np.arange(100, 300))
        learner.train(10)
        found.append(learner.model().scores(values[100:]))
        values[64:100], values[:, [1, 2, 5]], labels[:100] = 7, 7, 0
    assert_array_equal(*found)


def test_plain_layers_answer_as_they_do_over_a_scaler():
    values, n_categories, _ = mixed_table(dtype=float)
    values[:, 0] += 1e9
    scaler, rng = Scaler.fit(values, n_categories), np.random.default_rng(0)
    first, last = rng.normal(size=(scaler.width + 1, 5)), rng.normal(size=(6, 3))
    model = Network.from_layers(scaler, n_categories, [(w[:-1], w[-1]) for w in (first, last)])
    expected = np.maximum(scaler.transform(values) @ first[:-1] + first[-1], 0) @ last[:-1]
    assert_allclose(model.scores(values), expected + last[-1], atol=1e-4)


def test_merged_networks_give_the_mean_score_and_survive_pickling():
    (one, values), (other, _) = trained(seed=1), trained(seed=2)
    merged = pickle.loads(pickle.dumps(Network.merged([one, other])))
    assert_allclose(merged.scores(values), (one.scores(values) + other.scores(values)) / 2, 0, 1e-6)


@pytest.mark.parametrize(
    "name", ["numbers", "gap_slots", "coded", "starts", "slots", "sines", "n_plain", "n_embedded"]
)
@pytest.mark.parametrize("change", [-1000, 1000])
def test_stored_inputs_out_of_range_are_refused(name, change):
    state = trained(1)[0].export()
    state["inputs"][name] = state["inputs"][name] + change
    with pytest.raises(ValueError, match="stored"):
        Network.restore(state, 6, 3)


@pytest.mark.parametrize("name", ["scales", "frequencies", "phases", "embeddings", "layers"])
def test_stored_weights_of_another_shape_are_refused(name):
    state = trained(1)[0].export()
    state[name] = state[name][:-1] if name == "layers" else state[name][:, :-1]
    with pytest.raises(ValueError, match="stored"):
        Network.restore(state, 6, 3)


@pytest.mark.usefixtures("level")
@pytest.mark.parametrize("n_features", [16, 100])
def test_the_kernel_model_solves_its_ridge_regression(n_features):
    values, n_categories, labels = mixed_table(700)
    weights, rows = np.random.default_rng(0).uniform(0.5, 2, 700), np.arange(100, 700)
    settings = KernelSettings(n_features, penalty=0.3)
    inputs = Inputs.fit(values, n_categories)
    learner = KernelLearner(inputs, values, labels, 3, rows, weights, settings)
    learner.train(1)
    assert not learner.is_exhausted
    learner.train(9, threads=2)
    assert learner.is_exhausted
    model = learner.model()
    parts = oracles.parameters(model)
    sines = np.c_[np.sin(oracles.scores(model.shape, parts[:-1], values)), np.ones(700)]
    size, weighted = sines.shape[1], sines[rows].T * weights[rows]
    system = weighted @ sines[rows] + 0.3 * size / 2 * np.eye(size)
    expected = sines @ np.linalg.solve(system, weighted @ (6 * np.eye(3)[labels[rows]]))
    assert_allclose(model.scores(values), expected, atol=2e-3)


def test_the_sines_stand_in_for_the_gaussian_kernel_and_folds_merge_into_one_model():
    values = np.random.default_rng(0).normal(size=(40, 4))
    inputs, labels = Inputs.fit(values, np.zeros(4, int)), np.arange(40) % 2
    models = []
    for rows in (np.arange(20), np.arange(20, 40)):
        learner = KernelLearner(inputs, values, labels, 2, rows, None, KernelSettings(1024, 1.5))
        learner.train(1)
        models.append(learner.model())
    merged = Network.merged(models)
    scaled, sines = merged.signals(values, None, 0), merged.signals(values, None, 1)
    distances = ((scaled[:, None] - scaled) ** 2).sum(axis=2)
    kernel = np.exp(-1.5 * distances / scaled.var(axis=0).sum())
    assert np.abs(sines @ sines.T / 512 - kernel).mean() < 0.04
    assert merged.nbytes == models[0].nbytes
    mean = np.mean([model.scores(values) for model in models], axis=0)
    assert_allclose(merged.scores(values), mean, atol=1e-4)


@pytest.mark.parametrize("rounding", [0, 1e-7])
def test_a_penalty_that_rounding_outweighs_is_raised(rounding, monkeypatch):
    monkeypatch.setattr("timedlearn.network._kernel._ROUNDING", rounding)
    values = np.random.default_rng(0).normal(size=(3000, 1))
    inputs, labels = Inputs.fit(values, np.zeros(1, int)), (values[:, 0] > 0).astype(int)
    settings = KernelSettings(256, 0.25, 1e-9)
    learner = KernelLearner(inputs, values, labels, 2, np.arange(3000), None, settings)
    learner.train(99)
    assert (learner.model().scores(values).argmax(axis=1) == labels).mean() > 0.98
