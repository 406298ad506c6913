import numpy as np
import pytest

from tests import oracles
from timedlearn._runtime._native import _simd
from timedlearn._runtime.deadline import Timer
from timedlearn.pairwise._fitness import SOFTNESS, Fitness
from timedlearn.pairwise._sample import Sample

KINDS = {
    "distinct": lambda rng: rng.random((230, 10)),
    "one-pair": lambda rng: rng.random((150, 1)),
    "votes": lambda rng: rng.integers(0, 2, (300, 3)) * 1.0,
    "thirds": lambda rng: rng.integers(0, 4, (200, 3)) / 3,
    "all-equal": lambda rng: np.full((70, 6), 0.5),
    "wide-and-extreme": lambda rng: rng.integers(0, 2, (130, 1225)) * 1.0,
}


def problem(kind, k=1, threads=1, window=None):
    rng = np.random.default_rng(k)
    vectors = KINDS[kind](rng)
    codes = rng.choice(3, len(vectors), p=[0.6, 0.3, 0.1]).astype(np.int32)
    codes[5] = 3  # a class of one row
    fitness = Fitness(Sample(vectors, codes, k), k, 0.02, 0.1, threads, window)
    population = np.zeros((6, fitness.n_points + fitness.n_pairs), bool)
    candidates = fitness.sample.candidates
    population[:, candidates] = rng.random((6, len(candidates))) < np.c_[[0, 0.03, 0.1, 0.5, 1, 1]]
    population[:, fitness.n_points :] = rng.random((6, fitness.n_pairs)) < 0.5
    population[-1] = True
    return vectors, codes, fitness, population


def rounded(vectors):
    low, high = vectors.min(axis=0), vectors.max(axis=0)
    steps = min(512, int((2**22 / vectors.shape[1]) ** 0.5))
    return np.rint((vectors - (low + high) / 2) * (2 * steps / max((high - low).max(), 1e-12)))


@pytest.mark.parametrize("k", [1, 2, 5])
@pytest.mark.parametrize("kind", KINDS)
def test_fitness_matches_the_oracle_on_all_rows(kind, k):
    vectors, codes, fitness, population = problem(kind, k, threads=2)
    points, expected = rounded(vectors), []
    floor = 0.3 * max(points.var(axis=0).mean(), 1)
    for genes in population:
        chosen, pairs = np.split(genes, [fitness.n_points])
        kept = np.isin(np.arange(len(codes)), fitness.sample.rows[chosen]) | chosen.all()
        accuracy = oracles.soft_accuracy(points[:, pairs], codes, kept, k, SOFTNESS, floor)
        expected.append(accuracy + 0.02 * (1 - kept.mean()) + 0.1 * (1 - pairs.mean() ** 3))
    np.testing.assert_allclose(fitness(population), expected, rtol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_fitness_is_the_same_at_every_simd_level_and_thread_count(kind, monkeypatch):
    results = set()
    for level in _simd.levels():
        monkeypatch.setenv("TIMEDLEARN_SIMD", level)
        for threads in (1, 3):
            *_, fitness, population = problem(kind, 3, threads)
            results.add(fitness(population.repeat(8, axis=0)).tobytes())
    assert len(results) == 1


@pytest.mark.parametrize("k", [1, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_neighbours_are_the_first_at_the_deciding_distance(kind, k):
    *_, fitness, population = problem(kind, k)
    genes, sample, queries = population[3], fitness.sample, fitness.queries.ravel()
    chosen, pairs = np.split(genes, [fitness.n_points])
    table = oracles.sums(sample.points[:, pairs], sample.points[:, pairs])
    table[:, ~chosen] = np.inf
    np.fill_diagonal(table, np.inf)
    same = sample.codes[:, None] == sample.codes
    for allowed, distances, ids in zip((same, ~same), *fitness.neighbours(genes), strict=True):
        among = np.where(allowed, table, np.inf)[queries]
        deciding = np.sort(among)[:, k // 2]
        exists, first = np.isfinite(deciding), (among == deciding[:, None]).argmax(axis=1)
        np.testing.assert_array_equal(distances[exists], deciding[exists])
        np.testing.assert_array_equal(ids, np.where(exists, first, queries))


def test_many_spans_add_up_and_a_window_estimates_them():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 3, 3000).astype(np.int32)
    vectors = (rng.normal(0.2, 0.2, (3000, 3)) + np.eye(3)[codes] / 2).clip(0, 1)
    vectors[:600] = vectors[:600].round()
    sample = Sample(vectors, codes, 1)
    whole, part = Fitness(sample, 1, 0, 0, 2), Fitness(sample, 1, 0, 0, 2, window=600)
    genes = np.ones((1, whole.n_points + 3), bool)
    expected = oracles.soft_accuracy(rounded(vectors), codes, codes >= 0, 1, SOFTNESS, whole.floor)
    assert whole(genes) == pytest.approx(expected, rel=1e-12)
    assert part.queries.size < 800
    assert part.weights.sum() == pytest.approx(1)
    assert part(genes) == pytest.approx(expected, abs=0.03)


def test_a_cancelled_generation_reports_only_whole_results(clock):
    rng = np.random.default_rng(0)  # enough queries that a chromosome is summed in several spans
    sample = Sample(rng.random((2500, 3)), rng.integers(0, 3, 2500, np.int32), 1)
    fitness = Fitness(sample, 1, 0, 0, 1)
    population = np.ones((1, fitness.n_points + 3), bool)
    expected = fitness(population)
    clock.tick = 1  # so the time ends after some of the kernel's looks at the clock
    with Timer(40).enforced():
        values = fitness(population.repeat(500, axis=0))
    assert set(values) == {expected[0], -np.inf}


def test_the_guard_penalises_only_a_real_loss_of_accuracy():
    *_, fitness, population = problem("distinct")
    plain = fitness(population)
    fitness.guard(plain[-1] + 0.025 * 0.12 + 3 / 230 - 1e-9)
    assert fitness(population)[-1] == plain[-1]
    fitness.guard(plain[-1] + 0.025 * 0.12 + 3 / 230 + 0.001)
    assert fitness(population)[-1] == pytest.approx(plain[-1] - 0.1)
