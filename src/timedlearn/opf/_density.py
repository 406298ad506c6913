"""Densities on the k-nearest-neighbour graph, and their conquest (Rocha et al. 2009).

Clustering and the k-NN-graph classifier share this. One list of each row's nearest others serves
every k up to its length. Time and memory are linear in the rows, for a given k.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from timedlearn._checks import check_integer, check_number, check_stored
from timedlearn._runtime import Floats, Ids, map_on_threads, run, solo
from timedlearn.neighbors import METRICS, Index, PrecomputedIndex, mapped_empty
from timedlearn.opf._native import _conquest, _density

_SLICE_ARCS = 2**16  # about a millisecond's work
_DECAY = 4.5  # the longest arc lies three standard deviations out


class Conquest(NamedTuple):
    """What a conquest with k neighbours leaves behind, for conquering new rows."""

    k: int
    #: The largest arc weight, and the least and greatest raw density.
    scales: Floats
    #: For each row, the lowest density on its path from a peak.
    values: Floats

    def conquerors(self, weights: Floats, ids: Ids) -> Ids:
        """Given queries' nearest rows, return the nearest with the greatest min(value, density)."""
        weights, ids = weights[:, : self.k], ids[:, : self.k]
        largest, low, high = self.scales
        offers = self.values.take(ids)
        if low < high:  # else all values are equal
            with np.errstate(over="ignore"):
                raw = np.exp(weights / largest * -_DECAY).mean(axis=1, keepdims=True)
            np.minimum(offers, 1 + 999 * ((raw - low) / (high - low)), out=offers)
        return ids[np.arange(len(ids)), offers.argmax(axis=1)]

    @classmethod
    def restore(cls, state: dict[str, Any], n_rows: int) -> "Conquest":
        """Check and take the entries that `_asdict` gave a saved model."""
        k: Any = state.get("k")
        check_integer("k", k)
        check_number("k", k, most=n_rows)
        scales = check_stored(state, "scales", "f", (3,), 0, np.finfo(float).max)
        if not scales[0]:
            raise ValueError("The stored 'scales' begin with an arc weight of 0.")
        return cls(k, scales, check_stored(state, "values", "f", (n_rows,), 1, 1000))


class DensityGraph:
    """The densities of an index's rows for each of the rising `ks`, which are below their number.

    A lone row has k = 1 all the same, and an arc to itself.
    """

    def __init__(
        self, index: Index | PrecomputedIndex, metric: str, ks: Sequence[int], threads: int
    ) -> None:
        if len(index.rows) == 1:
            sums, ids = np.zeros((1, 1)), np.zeros((1, 1), np.int32)
        else:
            sums, ids = index.nearest_others(ks[-1], threads)
        self.weights, self.ids, self.ks = sums, ids, ks
        self.threads = threads if ids.size > _SLICE_ARCS // 4 else 1
        self._largest = self._weigh_arcs(metric)
        self.densities = mapped_empty((len(ks), len(ids)), float, self.threads)
        self._ranges = np.empty((len(ks), 2))
        given = self.weights, self._largest, np.array(ks, np.int32)
        grain = max(8, _SLICE_ARCS // 4 // ks[-1])
        run(_density.sum_gaussians, len(ids), grain, self.threads, *given, self.densities)
        run(_density.stretch, len(ks), 1, self.threads, self.densities, self._ranges)

    def _weigh_arcs(self, metric: str) -> Floats:
        """Turn the sums into weights, none infinite, and return the largest for each k."""
        step = max(1, _SLICE_ARCS // self.ids.shape[1])
        slices = [self.weights[start : start + step] for start in range(0, len(self.ids), step)]

        def weigh(part: Floats) -> Floats:
            part[:] = METRICS[metric].report(part)
            return part.max(axis=0)

        largest = np.max(map_on_threads(weigh, slices, self.threads), axis=0)
        if largest[-1] == np.inf:
            finite = max(part.max(initial=0, where=part < np.inf) for part in slices) or 1
            map_on_threads(lambda part: np.minimum(part, finite, out=part), slices, self.threads)
            largest = np.minimum(largest, finite)
        return largest

    def least_cut(self) -> int:
        """Return the first k with the least normalised cut. `ks` must be 1, 2, 3, ..."""
        cuts = np.empty(len(self.ks))
        given = self.ids, self.weights, self.densities
        run(_conquest.normalised_cuts, len(cuts), 1, self.threads, *given, cuts)
        return self.ks[int(cuts.argmin())]

    def conquer(self, k: int, classes: Ids | None = None) -> tuple[Ids, Conquest]:
        """Return each row's tree, numbered from the highest peak down; none spans two `classes`."""
        trial = self.ks.index(k)
        trees, values = _conquest.conquer(solo(), self.ids, k, self.densities[trial], classes)
        scales = np.array([self._largest[k - 1] or 1, *self._ranges[trial]])
        return trees, Conquest(k, scales, values)
