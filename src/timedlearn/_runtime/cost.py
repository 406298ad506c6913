"""The one cost model: what some work will take, learned from the pieces of it done so far.

Work of size n is taken to cost ``overhead + b * n**p``. Estimates pass through the latest piece and
grow more cautious with the distance from it. No machine's speed is written anywhere: a caller does
a small piece first, and sizes the rest by it. The constants were tuned on bench/test_deadline.py.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import fmean

from timedlearn._runtime.deadline import now

_MARGIN = 1.05  # on every safe estimate, for timing noise
_DOUBT = 0.1  # on the exponent, for extrapolation
_EXPONENTS = (0.8, 3.0)
_NOISE = 0.05  # of a piece's time: growth below this can hide in the overhead
_DISTINCT = 1.3  # sizes closer than this factor say nothing about the exponent
_SMALL = 8  # a piece this many times smaller than the last says something of the overhead only


class Cost:
    """Estimates seconds from a size in any unit. It needs one observation first.

    `exponent` is p until two sizes have been measured, or for good if it is `fixed`.
    """

    def __init__(self, exponent: float = 1.0, *, fixed: bool = False) -> None:
        self.overhead = math.inf  # the quickest piece so far
        self._is_fixed = fixed
        self._pieces: list[tuple[float, float]] = []  # (size, seconds), by rising size
        self._exponent = self._first_exponent = exponent  # of the time above the overhead
        self._slope = exponent  # of the whole time: a lower bound that needs no overhead
        self._surprise = 1.0  # how far recent pieces have exceeded their estimates

    @property
    def is_measured(self) -> bool:
        return bool(self._pieces)

    @contextmanager
    def measuring(self, size: float) -> Iterator[None]:
        """Observe the block, unless it raises."""
        start = now()
        yield
        self.observe(size, now() - start)

    def observe(self, size: float, seconds: float) -> None:
        pieces, seconds = self._pieces, max(seconds, 1e-9)
        if size <= 0:
            return
        if pieces and _SMALL * size < pieces[-1][0] and seconds < pieces[-1][1]:
            self.overhead = min(self.overhead, seconds)
            return
        if pieces[2:]:  # earlier estimates were guesses
            self._surprise = min(1.5, max(self._surprise, seconds / self.expect(size)) ** 0.5)
        if pieces[1:] and pieces[-1][0] < _DISTINCT * pieces[-2][0]:
            pieces.pop()
        while pieces and pieces[-1][0] >= size:
            pieces.pop()
        pieces.append((size, seconds))
        self.overhead = min(self.overhead, seconds)
        if not self._is_fixed:
            self._learn_exponents(size, seconds)

    def _learn_exponents(self, size: float, seconds: float) -> None:
        # Longer stretches are steadier, and shorter ones follow a bend sooner: average the two.
        below = [
            [piece for piece in self._pieces if piece[0] * far <= size][-1:]
            for far in (1.8, 3.5, _DISTINCT)
        ]
        earlier, overhead = below[0] + below[1] or below[2], self.overhead
        if not earlier:
            return
        slopes = [math.log(seconds / then, size / less) for less, then in earlier]
        exponents = [
            math.log((seconds - overhead) / (then - overhead), size / less)
            for less, then in earlier
            if min(then, seconds) > (1 + 2 * _NOISE) * overhead
        ]
        self._slope = min(fmean(slopes), _EXPONENTS[1])
        # Near the overhead, differences are mostly noise: trust a steep rise only if the whole
        # time shows it too.
        ceiling = min(max(self._first_exponent, self._slope + 0.5), _EXPONENTS[1])
        measured = fmean(exponents or [self._first_exponent])
        self._exponent = max(_EXPONENTS[0], min(measured, ceiling))

    def expect(self, size: float) -> float:
        """Estimate with no margin."""
        known, seconds = self._pieces[-1]
        ratio = size / known
        if ratio < 1:
            # With one size seen, the overhead is unknown: all that is sure is that less costs less.
            floor = self.overhead if self.overhead < seconds else 0.0
            return floor + (seconds - floor) * ratio ** min(1.0, self._exponent)
        return max(self._grown(ratio**self._exponent), seconds * ratio**self._slope)

    def __call__(self, size: float) -> float:
        """Estimate on the safe side."""
        leap = max(1.0, size / self._pieces[-1][0])
        return _MARGIN * self._surprise * leap**_DOUBT * self.expect(size)

    def within(self, seconds: float, most: float) -> int:
        """Return about the largest whole size up to `most` that is safely done in `seconds`."""
        return largest(0, int(min(most, 2**62)), lambda size: self(size) <= seconds)

    def in_proportion(self, size: float) -> float:
        """Estimate as if all but the overhead grew with the size, and no faster."""
        return self._grown(size / self._pieces[-1][0])

    def is_mostly_overhead(self) -> bool:
        return self._pieces[-1][1] < 2 * self.overhead

    def _grown(self, factor: float) -> float:
        seconds = self._pieces[-1][1]
        return seconds + max(seconds - self.overhead, _NOISE * seconds) * (factor - 1)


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
