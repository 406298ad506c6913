"""Full garbage collections wait for the end of a short time limit."""

import gc
import sys
from contextlib import ExitStack

import numpy as np
import pytest

from timedlearn import TimedLearner
from timedlearn._runtime.pauses import pauses_shortened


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
        first.enter_context(pauses_shortened(1))
        second.enter_context(pauses_shortened(1))
        first.close()
        assert gc.get_threshold() != before
        raise ZeroDivisionError
    assert gc.get_threshold() == before


@pytest.mark.parametrize("limit", [1, 60, None])
@pytest.mark.parametrize("usual", [0.005, 0.0029, 1.0])
def test_the_switch_interval_is_short_during_a_timed_fit_only(limit, usual, clock):
    first, seen = sys.getswitchinterval(), []
    sys.setswitchinterval(usual)
    before = sys.getswitchinterval()
    try:
        learner = TimedLearner(
            time_limit=limit, callback=lambda _: seen.append(sys.getswitchinterval())
        )
        learner.fit(np.eye(4), [0, 1, 0, 1])
        assert sys.getswitchinterval() == before
        assert seen[0] == (before if limit is None else pytest.approx(2e-5))
    finally:
        sys.setswitchinterval(first)


def test_a_setting_that_the_program_changed_meanwhile_is_kept():
    before = sys.getswitchinterval()
    with pauses_shortened(1):
        sys.setswitchinterval(0.25)
    after = sys.getswitchinterval()
    sys.setswitchinterval(before)
    assert after == 0.25
