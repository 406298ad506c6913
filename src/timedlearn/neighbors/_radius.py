"""All pairs within a radius, refused before the memory is taken if there would be too many.

Counting every pair first would double the time. So a sample of the queries estimates their number,
and the search is run again only if that estimate comes near the limit or proves too low.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Floats, Matrix, run
from timedlearn.neighbors._index import Index, Within
from timedlearn.neighbors._metrics import Metric
from timedlearn.neighbors._native import _radius
from timedlearn.neighbors._precomputed import PrecomputedIndex

#: Each takes 16 bytes in the answer.
MAX_PAIRS = 250_000_000

_SAMPLE = 256
_STANDARD_ERRORS = 6  # by which an estimate is taken to be off, at most
_UNSAMPLED_PAIRS = 2**22  # room that costs nothing until it is written
_GATHER_PAIRS = 2**16


def pairs_within(
    index: Index | PrecomputedIndex,
    metric: Metric,
    radius: float,
    queries: NDArray[Any] | None,
    parts_of: Callable[[NDArray[Any] | None], Iterable[tuple[slice, Matrix | None]]],
    threads: int,
) -> Within:
    """Find the rows within `radius` of each query; without queries, of each row but itself."""
    bound, rows = _largest_sum(metric, radius), index.rows if queries is None else queries

    def search(
        parts: Iterable[tuple[slice, Matrix | None]], count: int, room: int, limit: int
    ) -> Within:
        starts, counts = np.zeros((2, count), np.int64)
        pairs, total = (np.empty(room), np.empty(room, np.intp)), 0
        for part, chunk in parts:
            into = Within(starts[part], counts[part], *pairs, total, limit)
            total = index.write_within(chunk, bound, metric.is_root, threads, into)
            if total > limit:
                raise _too_many(radius, "too many")
        return Within(starts, counts, *pairs, total, limit)

    most = len(rows) * len(index.rows)
    room = _UNSAMPLED_PAIRS
    if most > room and len(rows) > _SAMPLE:
        sample = rows[np.random.default_rng(0).integers(len(rows), size=_SAMPLE)]
        sample = sample if queries is None else metric.encode(sample)
        totals = search([(slice(None), sample)], _SAMPLE, 0, most).counts * float(len(rows))
        error = _STANDARD_ERRORS * totals.std() / math.sqrt(_SAMPLE)
        if totals.mean() - error > 2 * MAX_PAIRS:
            raise _too_many(radius, f"about {totals.mean():.2g}")
        room += int(totals.mean() + error)
    room = min(room, most)
    found = search(parts_of(queries), len(rows), room if room <= MAX_PAIRS else 0, MAX_PAIRS)
    if found.total > len(found.indices):
        room = found.total
        del found
        found = search(parts_of(queries), len(rows), room, MAX_PAIRS)
    for array in found.distances, found.indices:
        array.resize(found.total, refcheck=False)  # nothing else has seen it
    return found._replace(distances=metric.finish(found.distances))


def in_query_order(
    values: NDArray[Any], found: Within, starts: NDArray[np.int64], threads: int
) -> NDArray[Any]:
    """Move the distances or the indices that were `found` to the queries' new `starts`."""
    gathered = np.empty_like(values)
    as_bytes = (array[:, None].view(np.int8) for array in (values, gathered))
    grain = 1 + _GATHER_PAIRS * len(found.starts) // (found.total + 1)
    run(_radius.gather, len(found.starts), grain, threads, found.starts, starts, *as_bytes)
    return gathered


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
