"""This build against an earlier one, whose built checkout TIMEDLEARN_BASELINE names."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import timedlearn
from bench.support import FIVE_SETS, standard_work
from bench.wide_data import fashion

pytestmark = pytest.mark.skipif(
    "TIMEDLEARN_BASELINE" not in os.environ, reason="TIMEDLEARN_BASELINE is not set"
)

# Answers each line, which names a file and a piece of work, with that work's time and its result.
SERVER = """
import functools, json, sys, time, zlib
import numpy as np
from timedlearn import KNNClassifier, OPFClassifier

WORKS = {
    "k = 1": lambda X, y, queries: KNNClassifier(1).fit(X, y).kneighbors(queries)[0],
    "k = 5": lambda X, y, queries: KNNClassifier(5).fit(X, y).kneighbors(queries)[0],
    "OPF": lambda X, y, queries: OPFClassifier().fit(X, y).predict(queries),
    "OPF fit": lambda X, y: OPFClassifier().fit(X, y).path_costs_,
}
read = functools.lru_cache(1)(lambda file: list(np.load(file).values()))
for file, work in map(json.loads, sys.stdin):
    arrays = read(file)
    start = time.perf_counter()
    result = WORKS[work](*arrays)
    print(json.dumps([time.perf_counter() - start, zlib.crc32(result)]), flush=True)
"""


@pytest.fixture(scope="module")
def builds():
    """A process for this build, and one for the baseline."""
    sources = Path(timedlearn.__file__).parents[1], Path(os.environ["TIMEDLEARN_BASELINE"], "src")
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", SERVER],
            env=os.environ | {"PYTHONPATH": str(source)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for source in sources
    ]
    yield processes
    for process in processes:
        process.communicate()


def ask(process, file, work):
    print(json.dumps([str(file), work]), file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())


def in_turns(builds, file, work, seconds):
    """Return each build's least time in about `seconds`; their results must be the same bits."""
    rounds = []
    while np.sum(rounds) < seconds or len(rounds) < 2:
        (ours, result), (theirs, expected) = (ask(process, file, work) for process in builds)
        assert result == expected
        rounds.append((ours, theirs))
    return np.min(rounds, axis=0).tolist()


@pytest.mark.parametrize("name", FIVE_SETS)
def test_the_five_tables(benchmark, record, builds, tmp_path, name):
    np.savez(tmp_path / "work.npz", *standard_work(name))
    works = "k = 1", "k = 5", "OPF"
    times = benchmark.pedantic(
        lambda: [in_turns(builds, tmp_path / "work.npz", work, 1.2) for work in works]
    )
    ratios = {work: theirs / ours for work, (ours, theirs) in zip(works, times, strict=True)}
    record("Times faster than the baseline (floor: 1x)", set=name, **ratios)


def test_opf_on_fashion_mnist(benchmark, record, builds, tmp_path):
    np.savez(tmp_path / "work.npz", *(array[:10_000] for array in fashion()))
    ours, theirs = benchmark.pedantic(in_turns, (builds, tmp_path / "work.npz", "OPF fit", 3))
    record(
        "OPF fit on 10,000 rows of Fashion-MNIST, ms (floor: 3x release 0.1.0)",
        timedlearn=1e3 * ours,
        baseline=1e3 * theirs,
        ratio=theirs / ours,
    )
