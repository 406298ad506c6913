"""All pairs within a radius, refused before the memory is taken if there would be too many.

Counting every pair first would double the time. So a sample of the queries estimates their number,
and they are counted only if the estimate comes near the limit or proves far too low.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Floats, Matrix
from timedlearn.neighbors._index import Index
from timedlearn.neighbors._metrics import Metric
from timedlearn.neighbors._precomputed import PrecomputedIndex

#: Each takes 16 bytes in the answer, and as many again on the way.
MAX_PAIRS = 250_000_000

_SAMPLE = 256
_STANDARD_ERRORS = 6  # by which an estimate must pass the limit to be refused uncounted


class Pairs(NamedTuple):
    """Query i has the entries from ``starts[i]`` to ``starts[i + 1]``, nearest first."""

    starts: NDArray[np.int64]
    distances: Floats
    indices: NDArray[np.intp]


def pairs_within(
    index: Index | PrecomputedIndex,
    metric: Metric,
    radius: float,
    queries: NDArray[Any] | None,
    chunks_of: Callable[[NDArray[Any]], Iterable[Matrix]],
    threads: int,
) -> Pairs:
    """Find the rows within `radius` of each query; without queries, of each row but itself."""
    bound, rows = _largest_sum(metric, radius), index.rows if queries is None else queries

    def search(limit: int, only_counts: bool = False) -> list[Any] | None:
        parts = []
        for chunk in [rows] if queries is None else chunks_of(queries):
            part = index.within(chunk, bound, threads, limit, queries is None, only_counts)
            if part is None:
                return None
            parts.append(part)
            limit -= int(part[0].sum())
        return parts

    expected = len(rows) * len(index.rows)
    if expected > MAX_PAIRS:
        sample = rows[np.random.default_rng(0).integers(len(rows), size=_SAMPLE)]
        sample = sample if queries is None else metric.encode(sample)
        found = index.within(sample, bound, threads, _SAMPLE * len(index.rows), False, True)
        totals = found[0] * float(len(rows)) if found else np.zeros(1)
        if totals.mean() - _STANDARD_ERRORS * totals.std() / math.sqrt(_SAMPLE) > 2 * MAX_PAIRS:
            raise _too_many(radius, f"about {totals.mean():.2g}")
        expected = int(4 * totals.mean()) + MAX_PAIRS // 16
    parts = search(expected) if expected <= MAX_PAIRS else None
    if parts is None and search(MAX_PAIRS, only_counts=True):
        parts = search(MAX_PAIRS)
    if parts is None:
        raise _too_many(radius, "too many")
    counts, sums, indices = (
        parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    )
    return Pairs(np.concatenate([[0], counts.cumsum()]), metric.report(sums), indices)


def _largest_sum(metric: Metric, radius: float) -> float:
    """Find the largest of the kernel's sums that is reported as at most `radius`.

    Floats rise with their bits, so bisecting those finds it to the last place.
    """

    def as_sum(bits: int) -> Floats:
        return np.array([bits], np.int64).view(np.float64)

    every = range(int(np.array(np.inf).view(np.int64)) + 1)
    beyond = bisect_right(every, radius, key=lambda bits: metric.report(as_sum(bits))[0])
    return float(as_sum(beyond - 1)[0])


def _too_many(radius: float, amount: str) -> ValueError:
    return ValueError(
        f"A radius of {radius:g} would return {amount} pairs; the limit is {MAX_PAIRS:,}. "
        "Use a smaller radius, or pass the queries a part at a time."
    )
