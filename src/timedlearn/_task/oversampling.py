"""Tell the copies that oversampling made from the repeats that are natural to the data.

A copy on each side of a split flatters every score, so copies are merged into one row of their
summed weight. Natural repeats will come again in new rows, so they stay apart and count.

Oversampling repeats the rows of some classes far more often than those of the largest, and each
about as often as any other, whereas nature has a few very common rows and many single ones. Both
marks are read from the pairs and triples of equal rows, whose rates are the same in any sample. So
some multiple of the square root of the rows is enough to look at.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from timedlearn._task.inputs import Inputs
from timedlearn._task.repeats import Hashes, first_equal
from timedlearn._task.stratified import Rows

Weights = NDArray[np.float64] | None

_LEAST_PROBED, _PROBED_PER_ROOT = 1500, 24  # rows, which hold about 100 pairs if a half are copies
_TINY = 200  # rows, too few to tell how they repeat
_LEAST_COPIES = 0.2  # for each row of a class, in the mean; fewer hardly move a score
_TIMES_AS_OFTEN = 4
_EVEN = 1.4  # triples over what the pairs predict; draws with replacement give at most 1
_FINE = 0.2  # two rows agree in a fine column with at most this chance
_BY_CHANCE = 1e-3  # pairs of rows expected to agree in all fine columns


@dataclass(frozen=True, eq=False)
class CopyFinder:
    """Merges the copies among some rows of a table."""

    inputs: Inputs
    labels: NDArray[np.int32]

    def merge(
        self, rows: Rows, weights: Weights, sizes: NDArray[Any], seed: int
    ) -> tuple[Rows, Weights]:
        """Merge shuffled rows if they were oversampled. `sizes` counts the table's classes.

        The rows of a small table come back in an order that depends on their values alone, so a
        whole-number weight and as many copies give the same model.
        """
        probed = rows[: max(_LEAST_PROBED, int(_PROBED_PER_ROOT * math.sqrt(sizes.sum())))]
        hashes = self._hashes(probed)
        are_copies = self._are_copies(probed, first_equal(hashes), sizes)
        if len(probed) < len(rows):
            if not are_copies:
                return rows, weights
            hashes = self._hashes(rows)
        if are_copies:
            firsts = first_equal(hashes)
            totals, earliest = np.bincount(firsts, weights).astype(np.float64), rows.copy()
            np.minimum.at(earliest, firsts, rows)
            kept = np.flatnonzero(totals)
            rows, hashes, weights = earliest[kept], hashes[kept], totals[kept]
        order = np.random.default_rng(seed).permutation(np.argsort(hashes))
        return rows[order], None if weights is None else weights[order]

    def merge_into(self, rows: Rows, weights: Weights, n_kept: int) -> tuple[Rows, Weights]:
        """Merge the later rows into each other and into the first `n_kept`, which all stay."""
        firsts = first_equal(self._hashes(rows))
        firsts[:n_kept] = np.arange(n_kept)
        totals = np.bincount(firsts, weights).astype(np.float64)
        return rows[np.flatnonzero(totals)], totals[totals > 0]

    def _hashes(self, rows: Rows) -> Hashes:
        return self.inputs.hashes(rows) + self.labels.take(rows).astype(np.uint64)

    def _are_copies(self, rows: Rows, firsts: NDArray[np.int32], sizes: NDArray[Any]) -> bool:
        times = np.bincount(firsts, minlength=len(rows)).astype(np.float64)
        if times.max() == 1:
            return False
        if sizes.sum() <= _TINY:
            return self._are_beyond_chance(rows[times > 0])
        labels = self.labels.take(rows)
        seen, pairs, triples = (
            np.bincount(labels, each, len(sizes))
            for each in (times, times * (times - 1) / 2, times * (times - 1) * (times - 2) / 6)
        )
        per_copy = np.maximum(seen * (seen - 1), 1) / (2 * np.maximum(sizes - 1, 1))
        copies = pairs / per_copy  # that a row of each class has in the whole table
        expected = _EVEN * 2 / 3 * pairs**2 / np.maximum(seen, 1)
        is_even = triples <= expected + 2 * np.sqrt(expected)
        is_largest = sizes >= sizes.max() - 4 * math.sqrt(sizes.max())
        large = np.flatnonzero(sizes >= sizes.max() / 2)
        natural = ((pairs + 1) / per_copy)[large].min()
        stands_out = copies >= max(_LEAST_COPIES, _TIMES_AS_OFTEN * natural)
        is_oversampled = stands_out & (pairs >= 8) & (is_even | is_largest.all())
        if pairs[is_oversampled].sum() > pairs.sum() / 2:
            return True
        is_all_copied = copies[large].min() >= 0.7 and is_even[large].all()
        return bool(is_all_copied and self._are_beyond_chance(rows[times > 0][:_LEAST_PROBED]))

    def _are_beyond_chance(self, distinct: Rows) -> bool:
        """Rows that agree in several fine measurements are copies; in a few categories, not."""
        values = self.inputs.matrix(distinct)
        values = values[:, :_LEAST_PROBED].toarray() if sparse.issparse(values) else values
        ordered = np.sort(values, axis=0)
        is_tied = (ordered[1:] == ordered[:-1]) | (ordered[1:] != ordered[1:])  # gaps come last
        place = np.arange(1, len(values))[:, None]
        earlier_ties = place - np.maximum.accumulate(np.where(is_tied, 0, place), axis=0)
        agreement = (2 * earlier_ties.sum(axis=0) + len(values)) / len(values) ** 2
        return bool(len(values) ** 2 / 2 * np.prod(agreement[agreement <= _FINE]) <= _BY_CHANCE)
