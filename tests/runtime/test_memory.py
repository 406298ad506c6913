"""Memory that runs out, memory that must not leak, and sizes past 32 bits."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from timedlearn.neighbors import _index as index
from timedlearn.neighbors._index import Index

measures_the_heap = pytest.mark.skipif(
    sys.platform != "linux" or "asan" in os.environ.get("LD_PRELOAD", ""),
    reason="reads /proc, and needs the system's allocator",
)

PRELUDE = """
import resource
import numpy as np
from timedlearn import KNNClassifier, OPFClassifier

def used(field):
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[field]) * resource.getpagesize()

rng = np.random.default_rng(0)
"""

STARVED = """
X, y = rng.random((60_000, 4)), rng.integers(0, 3, 60_000)
model = OPFClassifier(n_jobs=2).fit(X[:9000], y[:9000])
expected = model.predict(X[:500])
unlimited = resource.getrlimit(resource.RLIMIT_AS)
for failures in range(1000):
    resource.setrlimit(resource.RLIMIT_AS, (used(0) + failures * 2**18, unlimited[1]))
    try:
        model.partial_fit(X[9000:], y[9000:])
        break
    except MemoryError:
        pass
    finally:
        resource.setrlimit(resource.RLIMIT_AS, unlimited)
    assert (model.predict(X[:500]) == expected).all()
assert (model.path_costs_ == OPFClassifier().fit(X, y).path_costs_).all()
print(failures)
"""

CYCLES = """
X, y = rng.random((200, 3)), rng.integers(0, 3, 200)
for cycle in range(10_000):
    if cycle == 500:
        start = used(1)
    model = (OPFClassifier if cycle % 2 else KNNClassifier)(algorithm="tree")
    model.fit(X[20:], y[20:]).partial_fit(X[:20], y[:20]).predict(X[:20])
print(used(1) - start)
"""


def printed_by(script, **environment):
    command = [sys.executable, "-c", PRELUDE + script]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return int(done.stdout)


@measures_the_heap
def test_failed_allocations_raise_memory_error_and_keep_the_model():
    # One arena that returns what is freed, so that the limit bites at every stage in turn.
    tight = {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_THRESHOLD_": "65536"}
    assert printed_by(STARVED, **tight) > 10


@measures_the_heap
def test_memory_is_flat_over_ten_thousand_cycles():
    assert printed_by(CYCLES) < 300_000  # one leaked malloc a cycle would be more


@measures_the_heap
def test_rows_past_two_billion_values_are_indexed():
    try:
        rows = np.zeros((2**19 + 3, 4096), np.float32)  # untouched pages take no memory
    except MemoryError:
        pytest.skip("no address space for 8 GiB")
    rows[-3:, -1] = [1, 2, 4]
    distances, indices = Index(rows, 0).nearest(rows[-3:], 2, 1)
    assert_array_equal(indices, [[2**19, 0], [2**19 + 1, 2**19], [2**19 + 2, 2**19 + 1]])
    assert_array_equal(distances, [[0, 1], [0, 1], [0, 4]])


def test_too_many_rows_are_refused():
    rows = np.broadcast_to(np.float32(0), (index.MAX_ROWS + 1, 1))
    with pytest.raises(ValueError, match="2,147,483,647 rows, over the limit"):
        Index(rows, 0)
