"""Full garbage collections wait for the end of a short time limit."""

import gc
import sys
from contextlib import ExitStack

import numpy as np
import pytest

from timedlearn import TimedLearner
from timedlearn._runtime.pauses import full_collections_deferred


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="the collector may work in increments")
@pytest.mark.parametrize(("limit", "deferred"), [(1, True), (60, False), (None, False)])
def test_a_short_fit_meets_only_young_collections(limit, deferred, clock):
    generations = set()

    def allocate(_):
        gc.callbacks.append(lambda _, info: generations.add(info["generation"]))
        kept = [[] for _ in range(max(10**6, len(gc.get_objects())))]
        gc.callbacks.pop()
        return bool(kept)

    before = gc.get_threshold()
    TimedLearner(time_limit=limit, callback=allocate).fit(np.eye(4), [0, 1, 0, 1])
    assert generations == ({0, 1} if deferred else {0, 1, 2})
    assert gc.get_threshold() == before


def test_the_threshold_returns_after_the_last_of_overlapping_blocks_and_after_an_error():
    before = gc.get_threshold()
    with pytest.raises(ZeroDivisionError), ExitStack() as first, ExitStack() as second:
        first.enter_context(full_collections_deferred(1))
        second.enter_context(full_collections_deferred(1))
        first.close()
        assert gc.get_threshold() != before
        raise ZeroDivisionError
    assert gc.get_threshold() == before
