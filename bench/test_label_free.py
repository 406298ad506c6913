"""`spanning_tree` against quitefastmst, and `radius_neighbors` against scikit-learn."""

import numpy as np
import pytest
from sklearn.neighbors import NearestNeighbors

from bench.support import FIVE_SETS, our_time, settled_time, standard_work
from timedlearn import Neighbors, spanning_tree


@pytest.mark.parametrize("min_samples", [1, 10])
@pytest.mark.parametrize("name", FIVE_SETS)
def test_spanning_tree(benchmark, record, name, min_samples):
    quitefastmst = pytest.importorskip("quitefastmst")
    X = standard_work(name)[0]
    ours, (_, weights) = our_time(benchmark, lambda: spanning_tree(X, min_samples=min_samples))
    # Its M counts a row's neighbours without the row itself.
    theirs, (lengths, *_) = settled_time(lambda: quitefastmst.mst_euclid(X, M=min_samples - 1))
    assert weights.sum() == pytest.approx(lengths.sum(dtype=float), rel=1e-4)
    record(
        "spanning_tree, ms (floor: 3x)",
        set=name,
        min_samples=min_samples,
        timedlearn=1e3 * ours,
        quitefastmst=1e3 * theirs,
        ratio=theirs / ours,
    )


@pytest.mark.parametrize("reach", [10, 200])
@pytest.mark.parametrize("name", FIVE_SETS)
def test_radius(benchmark, record, name, reach):
    X, _, queries = standard_work(name)
    queries = queries[:10_000]
    # A little more than the median query needs to reach this many rows.
    radius = 1.001 * np.median(Neighbors(reach).fit(X).kneighbors(queries[:500])[0][:, -1])

    def search(model):
        return lambda: model.fit(X).radius_neighbors(queries, radius)[1]

    ours, found = our_time(benchmark, search(Neighbors()))
    # Past a few dense features the trees take many times as long as brute force.
    trees = {"skin": ["kd_tree", "ball_tree"], "cod-rna": ["kd_tree"], "covertype": ["kd_tree"]}
    times = {}
    for algorithm in ["brute", *trees.get(name, [])]:
        peer = NearestNeighbors(algorithm=algorithm, n_jobs=-1)
        times[algorithm], theirs = settled_time(search(peer), 0.3)
        assert sum(map(len, theirs)) == pytest.approx(sum(map(len, found)), rel=1e-3)
    best = min(times, key=times.get)
    record(
        "radius_neighbors, ms (floor: 4x)",
        set=name,
        found=sum(map(len, found)) / len(queries),
        timedlearn=1e3 * ours,
        algorithm=best,
        **{"scikit-learn": 1e3 * times[best]},
        ratio=times[best] / ours,
    )
