"""The margin of the filter on 8-bit codes, in every variant of the kernels."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests import oracles
from timedlearn import Neighbors, runtime_info
from timedlearn._runtime import simd


@pytest.fixture(autouse=True, params=simd.variants())
def variant(request, monkeypatch):
    monkeypatch.setenv("TIMEDLEARN_SIMD", request.param)
    return request.param


def coded(X, metric="euclidean"):
    model = Neighbors(metric=metric, algorithm="brute").fit(X)
    assert model._index.route.coded
    return model


def test_a_variant_reports_its_instruction_set(variant):
    assert runtime_info()["simd"] in {"avx512", "avx2", "neon", "baseline"}
    assert variant.startswith(runtime_info()["simd"])


def with_outliers(X, rng):
    X[rng.integers(0, len(X), 30), rng.integers(0, X.shape[1], 30)] *= 10.0 ** rng.integers(
        1, 9, 30
    )
    return X


HARD = {
    "outliers": with_outliers,
    "near-ties": lambda X, rng: X[rng.integers(0, 5, len(X))] + 1e-6 * X,
    "ties on a sphere": lambda X, rng: np.sign(X) * (1 + 2e-7 * X),
    "uneven columns": lambda X, rng: X * 10.0 ** rng.uniform(-6, 6, X.shape[1]),
    "uneven rows": lambda X, rng: X * 10.0 ** rng.uniform(-6, 6, (len(X), 1)),
    "one large column": lambda X, rng: X * np.r_[250, np.ones(X.shape[1] - 1)],
}


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(("name", "width"), [*zip(HARD, [97, 258, 131, 64, 515, 36], strict=True)])
def test_hard_rows_equal_the_oracle(name, width, metric):
    rng = np.random.default_rng(0)
    X = HARD[name](rng.normal(size=(283, width)), rng).astype(np.float32)
    model, table = coded(X[:270], metric), oracles.sums(X[270:], X[:270], metric)
    for k in 1, 30:
        assert_array_equal(model.kneighbors(X[270:], k)[1], oracles.neighbours(table, k)[1])


@pytest.mark.parametrize("rounded", ["row", "query"])
def test_rounding_that_all_points_one_way_loses_no_row(rounded):
    # Beside this spike the other values round to 0, for either largest code. What is lost is then
    # parallel to the other vector, so Cauchy-Schwarz holds with equality.
    spike, rng = 90 * 127, np.random.default_rng(0)
    X = np.zeros((128, 256))
    for start in 5, 6:  # four values in each half of a run, which alone have exact codes
        X[:, start::16] = 44 * rng.choice([-1, 1], (128, 16))
    X[4::8], X[::8, 1], X[4::8, 1] = -X[::8], 2 * spike, -2 * spike  # they centre the leaf on 0
    nearest = np.flatnonzero(np.arange(128) % 4)
    queries = X[nearest]
    X[nearest, 0], queries[:, 0] = (spike, 0) if rounded == "row" else (0, spike)
    found = coded(X).radius_neighbors(queries, spike, return_distance=False)
    assert [rows.tolist() for rows in found] == nearest[:, None].tolist()


@pytest.mark.parametrize("width", [64, 65, 1025, 2**14])
def test_the_largest_products_fit_their_sums(width):
    # Equal magnitudes fill every run, and parallel rows make every product as large as can be.
    signs = np.random.default_rng(0).choice([-1, 1], width)
    X = np.outer(np.linspace(-1, 1, 140), signs).astype(np.float32)
    expected = oracles.neighbours(oracles.sums(X[::20], X), 3)[1]
    assert_array_equal(coded(X).kneighbors(X[::20], 3)[1], expected)
