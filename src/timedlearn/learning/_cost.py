"""How large the loop's next step should be, given what its fits have cost. No clock is read."""

import math
from collections.abc import Callable

from timedlearn._runtime import Cost, largest

_LONGEST_LEAP = 4  # times the rows of the last fit

#: The share of a fresh fit's cost that `partial_fit` pays however few rows it adds. The rest
#: grows about as the root of their number, and a doubling costs as much as a fresh fit.
_INCREMENT_FLOOR = 0.15
#: A cancelled step loses all its rows, while time left over can still add some: so keep more back.
_INCREMENT_MARGIN = 1.15
_LONGEST_INCREMENTAL_LEAP = 5.5  # which that margin covers

_LOOKAHEAD = 3  # steps; estimates further out are too rough to plan by


class FitCost:
    """Prices a fit on some rows, of which some are new, as a share of a `fresh` fit's cost."""

    def __init__(self, *, incremental: bool) -> None:
        self.incremental, self.fresh = incremental, Cost(exponent=2)
        self._correction = 1.0  # to the cost of small increments
        self._fresh_rows = 0

    def observe(self, rows: int, added: int, seconds: float) -> None:
        if self.incremental and 4 * added < rows < 2 * self._fresh_rows:
            # A small increment says little about what a large one will cost.
            self._correction *= max(seconds, 1e-9) / self.expect(rows, added)
            return
        self._correction, self._fresh_rows = 1.0, rows
        self.fresh.observe(rows, seconds / self._share(rows, added))

    def __call__(self, rows: float, added: float) -> float:
        """Estimate on the safe side."""
        margin = _INCREMENT_MARGIN if self.incremental else 1.0
        return margin * self.fresh(rows) * self._share(rows, added)

    def expect(self, rows: float, added: float) -> float:
        return self.fresh.expect(rows) * self._share(rows, added)

    def _share(self, rows: float, added: float) -> float:
        if not self.incremental:
            return 1.0
        share = _INCREMENT_FLOOR + (1 - _INCREMENT_FLOOR) * math.sqrt(min(1.0, 2 * added / rows))
        return share * self._correction if 4 * added < rows else share


def pace(rows: int, reach: int, seconds: float, cost: Callable[[int, int], float]) -> int:
    """Choose a size up to twice `rows`, such that the last step ends when the time does.

    Doubling for as long as possible can leave a third of the time over, too little for another
    fit. A smaller step now makes room for one more, and so for a larger final model.
    ``cost(old, new)`` prices a step, and no model can exceed `reach` rows.
    """

    def total(first: int, steps: int) -> float:
        sizes = [rows, *(min(reach, first * 2**step) for step in range(steps))]
        return sum(map(cost, sizes, sizes[1:]))

    for steps in range(2, _LOOKAHEAD + 1):
        if rows * 2 ** (steps - 1) >= reach:
            break
        if total(2 * rows, steps) > seconds:
            first = largest(rows, 2 * rows, lambda first: total(first, steps) <= seconds)  # noqa: B023
            if first > rows:  # err on the large side: a later step can shrink, but not stretch
                return min(2 * rows, math.ceil(1.1 * first))
            break
    return 2 * rows


def leap(rows: int, affordable: int, seconds: float, cost: FitCost) -> int:
    """Choose the next random sample, on the way to the largest one that is `affordable`.

    Every sample before that one is thrown away, and only teaches the cost model. So go there as
    soon as it is near enough to estimate, and until then spend little. While overhead dominates,
    a small step would cost as much as a large one, and teach less.
    """
    if affordable <= (_LONGEST_INCREMENTAL_LEAP if cost.incremental else _LONGEST_LEAP) * rows:
        return affordable
    most, budget = _LONGEST_LEAP * rows, 0.5 * seconds
    if not cost.fresh.is_mostly_overhead():
        most, budget = min(most, affordable // 3), 0.2 * seconds
    cheap = largest(rows, most, lambda size: cost(size, size - rows) <= budget)
    return max(math.ceil(1.5 * rows), cheap)
