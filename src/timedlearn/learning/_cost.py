"""What the next step will cost, learned from the steps so far, and how large it should be.

A fit on n rows is taken to cost ``overhead + b * n**p``. Estimates pass through the latest fit
and grow more cautious with the distance from it. Nothing here reads a clock.
"""

import math
from collections.abc import Callable
from statistics import fmean

_MARGIN = 1.05  # on every estimate, for timing noise
_DOUBT = 0.1  # on the exponent, for extrapolation
_EXPONENTS = (0.8, 3.0)
_NOISE = 0.05  # of a fit's time: growth below this can hide in the overhead
_LONGEST_LEAP = 4  # times the rows of the last fit

#: The share of a fresh fit's cost that `partial_fit` pays however few rows it adds. The rest
#: grows about as the root of their number, and a doubling costs as much as a fresh fit.
_INCREMENT_FLOOR = 0.15
#: A cancelled step loses all its rows, while time left over can still add some: so keep more back.
_INCREMENT_MARGIN = 1.2
_LONGEST_INCREMENTAL_LEAP = 5.5  # which that margin covers

_DISTINCT = 1.3  # sizes closer than this factor say nothing about the exponent
_LOOKAHEAD = 3  # steps; estimates further out are too rough to plan by


class FitCost:
    """Estimates the seconds that a fit takes, on the safe side."""

    def __init__(self, *, incremental: bool) -> None:
        self.incremental = incremental
        self._correction = 1.0  # to the cost of small increments
        self._fits: list[tuple[int, float]] = []  # (rows, seconds), by rising rows
        self._overhead = math.inf
        self._exponent = 2.0  # of the time above the overhead
        self._slope = 2.0  # the exponent of the whole time, a lower bound that needs no overhead
        self._surprise = 1.0  # how far recent fits have exceeded their estimates

    def observe(self, rows: int, added: int, seconds: float) -> None:
        """Learn from a fit on `rows` rows, `added` of them new."""
        fits = self._fits
        if self.incremental and fits and 4 * added < rows < 2 * fits[-1][0]:
            # A small increment says little about what a large one will cost.
            self._correction *= max(seconds, 1e-9) / self.expect(rows, added)
            return
        if fits[2:]:  # earlier estimates were guesses
            self._surprise = min(
                1.5, max(self._surprise, seconds / self.expect(rows, added)) ** 0.5
            )
        self._correction = 1.0
        seconds = max(seconds, 1e-9) / self._share(rows, added)
        if fits[1:] and fits[-1][0] < _DISTINCT * fits[-2][0]:
            fits.pop()
        while fits and fits[-1][0] >= rows:
            fits.pop()
        fits.append((rows, seconds))
        overhead = self._overhead = min(self._overhead, seconds)
        # Longer stretches are steadier, and shorter ones follow a bend sooner: average the two.
        below = [
            [fit for fit in fits if fit[0] * far <= rows][-1:] for far in (1.8, 3.5, _DISTINCT)
        ]
        earlier = below[0] + below[1] or below[2]
        if not earlier:
            return
        slopes = [math.log(seconds / then, rows / size) for size, then in earlier]
        exponents = [
            math.log((seconds - overhead) / (then - overhead), rows / size)
            for size, then in earlier
            if min(then, seconds) > (1 + 2 * _NOISE) * overhead
        ]
        self._slope = min(fmean(slopes), _EXPONENTS[1])
        # Near the overhead, differences are mostly noise: trust a steep rise only if the whole
        # time shows it too.
        ceiling = min(max(2.0, self._slope + 0.5), _EXPONENTS[1])
        self._exponent = max(_EXPONENTS[0], min(fmean(exponents or [2.0]), ceiling))

    def __call__(self, rows: float, added: float) -> float:
        margin = _INCREMENT_MARGIN if self.incremental else _MARGIN
        caution = margin * self._surprise * (rows / (rows - added)) ** _DOUBT
        return caution * self.expect(rows, added)

    def expect(self, rows: float, added: float) -> float:
        """Estimate with no margin."""
        known_rows, seconds = self._fits[-1]
        ratio = max(1.0, rows / known_rows)
        growing = max(seconds - self._overhead, _NOISE * seconds)
        seconds = max(seconds + growing * (ratio**self._exponent - 1), seconds * ratio**self._slope)
        return seconds * self._share(rows, added)

    def in_proportion(self, rows: float) -> float:
        """Estimate as if all but the overhead grew with the rows, and no faster."""
        known_rows, seconds = self._fits[-1]
        return seconds + max(seconds - self._overhead, _NOISE * seconds) * (rows / known_rows - 1)

    def is_mostly_overhead(self) -> bool:
        return self._fits[-1][1] < 2 * self._overhead

    def _share(self, rows: float, added: float) -> float:
        if not self.incremental:
            return 1.0
        share = _INCREMENT_FLOOR + (1 - _INCREMENT_FLOOR) * math.sqrt(min(1.0, 2 * added / rows))
        return share * self._correction if 4 * added < rows else share


class ScanCost:
    """Estimates the seconds that a call of `predict` takes."""

    def __init__(self) -> None:
        self.overhead = 0.0  # the quickest call so far
        self._per_row = 0.0
        self._model_rows = 1
        self._rows = 0

    def observe(self, model_rows: int, rows: int, seconds: float) -> None:
        self.overhead = min(self.overhead, seconds) if self._rows else seconds
        if 4 * rows >= self._rows:
            per_row = max(seconds - self.overhead, seconds / 2) / rows
        else:  # a short call may be mostly overhead, so it gives only an upper bound
            per_row, rows = min(seconds / rows, self.per_row(model_rows)), self._rows // 2
        self._per_row, self._model_rows, self._rows = per_row, model_rows, rows

    def per_row(self, model_rows: float, exponent: float = 1.0) -> float:
        """By default assume the worst usual case, a cost in proportion to the model's rows."""
        return self._per_row * max(1.0, model_rows / self._model_rows) ** exponent

    def rows_within(self, model_rows: int, seconds: float) -> int:
        """Size a call to take `seconds` at most, and to stay near the sizes that were measured."""
        rows = 0.8 * (seconds - self.overhead) / max(self.per_row(model_rows), 1e-12)
        return int(max(0, min(rows, 8 * max(self._rows, 32))))


def largest(low: int, high: int, affordable: Callable[[int], bool]) -> int:
    """Return about the largest affordable size above `low` and up to `high`, or else `low`."""
    if high <= low or affordable(high):
        return max(low, high)
    if not affordable(low + 1):
        return low
    low += 1
    while high - low > max(1, low // 200):
        middle = (low + high) // 2
        low, high = (middle, high) if affordable(middle) else (low, middle)
    return low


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
    if not cost.is_mostly_overhead():
        most, budget = min(most, affordable // 3), 0.2 * seconds
    cheap = largest(rows, most, lambda size: cost(size, size - rows) <= budget)
    return max(math.ceil(1.5 * rows), cheap)
