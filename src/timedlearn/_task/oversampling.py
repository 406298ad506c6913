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
TINY = 200  # rows, too few to tell how they repeat
# Copies for each row of a class. Fewer hardly move a score, or leave too rare a class to be meant.
_LEAST_COPIES, _LEAST_COPIES_IF_UNEVEN = 0.15, 2
_TIMES_AS_OFTEN = 4
_LEAST_ORIGINALS = 5  # a class of fewer is more likely a few defaults, such as all zeros
_LOOKUP_ROWS, _LOOKUP_TIMES = 100, 6  # fewer rows that each come more often are all that can occur
_EVEN = 1.4  # triples over what the pairs predict; draws with replacement give at most 1
_FINE = 0.2  # two rows agree in a fine column with at most this chance
_LEAST_SHARE = 0.06  # of the table; in Letter, whose I often repeats, it is 0.02


def _n_probed(n_rows: float) -> int:
    return max(_LEAST_PROBED, int(_PROBED_PER_ROOT * math.sqrt(n_rows)))


@dataclass(frozen=True, eq=False)
class CopyFinder:
    """Merges the copies among some rows of a table."""

    inputs: Inputs
    labels: NDArray[np.int32]
    #: A hash for each row, of anything else that its copies must share.
    sides: Hashes | None = None

    def finds_any(self, weights: Weights) -> bool:
        """Tell whether the table was oversampled, without a pass over it."""
        among = None if weights is None or weights.all() else np.flatnonzero(weights)
        n_rows = len(self.labels if among is None else among)
        rows = np.random.default_rng(0).choice(
            n_rows, min(n_rows, _n_probed(n_rows)), replace=False
        )
        rows = rows if among is None else among[rows]
        sizes = np.bincount(self.labels.take(rows)) * (n_rows / len(rows))
        return self._are_copies(rows, first_equal(self._hashes(rows)), sizes)

    def merge(
        self, rows: Rows, weights: Weights, sizes: NDArray[Any], seed: int
    ) -> tuple[Rows, Weights]:
        """Merge shuffled rows if they were oversampled. `sizes` counts the table's classes.

        The rows of a small table come back in an order that depends on their values alone, so a
        whole-number weight and as many copies give the same model.
        """
        probed = rows[: _n_probed(sizes.sum())]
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

    def _hashes(self, rows: Rows) -> Hashes:
        hashes = self.inputs.hashes(rows) + self.labels.take(rows).astype(np.uint64)
        return hashes if self.sides is None else hashes + self.sides.take(rows)

    def _are_copies(self, rows: Rows, firsts: NDArray[np.int32], sizes: NDArray[Any]) -> bool:
        times = np.bincount(firsts, minlength=len(rows)).astype(np.float64)
        distinct = rows[times > 0]
        if times.max() == 1 or len(distinct) < min(_LOOKUP_ROWS, len(rows) / _LOOKUP_TIMES):
            return False
        if sizes.sum() <= TINY:
            return self._chance_to_agree(distinct) * len(distinct) ** 2 / 2 <= 1e-3
        labels, twos = self.labels.take(rows), times * (times - 1) / 2
        seen, pairs, triples, n_distinct, n_repeated = (
            np.bincount(labels, each, len(sizes))
            for each in (times, twos, twos * (times - 2) / 3, times > 0, times > 1)
        )
        per_copy = np.maximum(seen * (seen - 1), 1) / (2 * np.maximum(sizes - 1, 1))
        copies = pairs / per_copy  # that a row of each class has in the whole table
        expected = _EVEN * 2 / 3 * pairs**2 / np.maximum(seen, 1)
        is_even = triples <= expected + 2 * np.sqrt(expected)
        is_large = sizes >= 0.8 * sizes.max()
        is_much = copies >= np.where(is_large, _LEAST_COPIES, _LEAST_COPIES_IF_UNEVEN)
        is_much &= n_repeated >= _LEAST_ORIGINALS

        natural = ((pairs + 1) / per_copy)[is_large].min()
        is_copied = is_much & is_even & (pairs >= 8) & (copies >= _TIMES_AS_OFTEN * natural)
        if (sizes * copies / (1 + copies))[is_copied].sum() >= _LEAST_SHARE * sizes.sum():
            return True
        # Classes of one size can also be compared in a way that a few common rows do not sway.
        natural = ((n_repeated + 1) / (n_distinct + 1))[is_large].min()
        is_copied = is_much & (n_repeated >= _TIMES_AS_OFTEN * natural * n_distinct)
        if is_copied[is_large].mean() >= 1 / 2:
            return True
        # The whole table may have been copied.
        is_all_copied = (is_even & (copies >= 0.7))[is_large].all()
        share = pairs.sum() / (len(rows) ** 2 / 2)
        return bool(is_all_copied and self._chance_to_agree(distinct) <= share / 10)

    def _chance_to_agree(self, distinct: Rows) -> float:
        """Estimate the chance that two rows agree in all their fine columns anyway."""
        values = self.inputs.matrix(distinct[:_LEAST_PROBED])
        values = values[:, :_LEAST_PROBED].toarray() if sparse.issparse(values) else values
        ordered = np.sort(values, axis=0)
        is_tied = (ordered[1:] == ordered[:-1]) | (ordered[1:] != ordered[1:])  # gaps come last
        place = np.arange(1, len(values))[:, None]
        earlier_ties = place - np.maximum.accumulate(np.where(is_tied, 0, place), axis=0)
        agreement = (2 * earlier_ties.sum(axis=0) + len(values)) / len(values) ** 2
        return float(np.prod(agreement[agreement <= _FINE]))
