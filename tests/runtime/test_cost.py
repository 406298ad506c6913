"""The cost model learns from what it is shown, and errs on the safe side."""

import math

import pytest

from timedlearn._runtime import Cost


@pytest.mark.parametrize("power", [1, 2, 2.5])
@pytest.mark.parametrize("overhead", [0, 0.01, 0.3])
def test_it_learns_overhead_and_exponent(overhead, power):
    def truth(size):
        return overhead + (size / 1000) ** power

    cost = Cost(exponent=2)
    for size in (8 * 2**step for step in range(9)):
        cost.observe(size, truth(size))
    assert 1 < cost(4096) / truth(4096) < 1.4
    assert 0.9 * truth(512) < cost.expect(512) < truth(2048)
    assert 7 < truth(cost.within(10, math.inf)) <= 10


def test_one_piece_gives_a_rate(clock):
    cost = Cost()
    assert not cost.is_measured
    with cost.measuring(1000):
        clock.advance(0.01)
    assert cost.expect(100) == pytest.approx(0.001)
    assert cost.expect(5000) == pytest.approx(0.05)
    assert (cost.within(0, 99), cost.within(-1, 99), cost.within(math.inf, 99)) == (0, 0, 99)


def test_a_small_piece_does_not_unlearn_a_large_one_unless_it_is_slower():
    cost = Cost()
    cost.observe(10_000, 0.1)
    cost.observe(10, 0.01)
    assert cost.expect(10_000) == pytest.approx(0.1)
    cost.observe(100, 0.5)
    assert cost.expect(10_000) > 0.5
