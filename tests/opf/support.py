import numpy as np
import pytest

from tests.opf import oracles
from timedlearn.neighbors._metrics import METRICS

FEATURE_METRICS = [name for name in METRICS if name != "precomputed"]
#: Runs a test on each set of answers that LibOPF 3.1 gave.
each_reference = pytest.mark.parametrize("name", ["wine", "moons", "blobs", "ijcnn1"])


def reference(shared, name):
    with np.load(shared / "reference" / "family" / f"{name}.npz") as file:
        return dict(file)


def blobs(n=150, seed=0, spread=1.0):
    """Return positive rows without ties, in three overlapping classes."""
    rng = np.random.default_rng(seed)
    y = rng.integers(0, 3, n)
    return 10 + 3 * np.eye(3)[y] + spread * rng.normal(size=(n, 3)), y


def tables(X, queries, metric="log_euclidean"):
    """Return the arc weights among X, and from the queries to X."""
    return oracles.arc_weights(X, X, metric), oracles.arc_weights(queries, X, metric)
