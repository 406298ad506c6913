"""Group the map's cells into some hundreds of small, even regions, and work on their graph.

In each round, regions join the neighbour that is most like them, all at once, as in Borůvka's
algorithm. The few that are most unlike all their neighbours wait, so a small or thin object keeps
regions of its own. Every region is connected. The cost is linear in the cells.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from timedlearn._runtime import solo
from timedlearn.segmentation._grid import Planes, Shape
from timedlearn.segmentation._native import _regions

Floats = NDArray[np.float32]

_REGIONS, _AT_CELLS = 800, 40_000  # more cells get more regions, as their square root
_FULL_ROUNDS = 2  # in which none waits, or the blurred cells along edges would stay alone
_MERGING_SHARE = 0.9  # of the regions, in each later round
_COMPACTNESS = 0.4  # the weight of position beside colour, in merging
_TEXTURE_WEIGHT = 0.4  # beside whitened colour
_LEAST_VARIANCE = 3e-4  # so that whitening does not blow up noise


class Regions(NamedTuple):
    """The graph of regions. Its arcs run both ways, sorted by source."""

    of_cell: NDArray[np.intp]
    side: float  #: of an average region, in cells
    areas: Floats  #: they average 1
    looks: Floats  #: (region, feature): whitened colour, and texture
    places: Floats  #: (region, axis): centres; the origin is the image's, and its side is about 1
    frame: Floats  #: each region's share of the image's outer edge
    starts: NDArray[np.int32]  #: region r's arcs are starts[r] to starts[r + 1]
    sources: NDArray[np.intp]
    targets: NDArray[np.int32]
    steps: Floats  #: the distance between an arc's two centres
    contacts: Floats  #: the length of its border, in sides of an average region
    contrasts: Floats  #: how much that looks like an object's outline; the geometric mean is 1

    def tally(self, marked: NDArray[np.bool_]) -> Floats:
        """Count each row's `marked` cells in each region."""
        n = len(self.areas)
        return np.array([np.bincount(self.of_cell[row], minlength=n) for row in marked], np.float32)

    def distances(self, lengths: NDArray[Any], origins: NDArray[np.bool_]) -> Floats:
        """Measure the shortest paths from each row of `origins`, along arcs of these `lengths`."""
        distances = np.where(origins, np.float32(0), np.float32(np.inf))
        rows = distances.reshape(-1, len(self.areas))
        lengths = lengths.astype(np.float32, copy=False)
        _regions.shorten(solo(len(rows)), self.starts, self.targets, lengths, rows)
        return distances

    def diffuse(
        self, values: Floats, fidelities: Floats, conductances: Floats, n_sweeps: int
    ) -> Floats:
        """Let each row of `values` flow along arcs, while each region is drawn to its own."""
        totals = np.add.reduceat(conductances, self.starts[:-1]) + fidelities
        shares, own = conductances / totals[self.sources], values * (fidelities / totals)
        result = values.copy()
        _regions.diffuse(solo(len(own)), self.starts, self.targets, shares, own, result, n_sweeps)
        return result


def find_regions(planes: Planes, texture: Planes) -> Regions:
    """Build the graph from two or more cells' colour `planes` and their `texture`."""
    shape = texture.shape
    n_axes = sum(length > 1 for length in shape)
    cells = np.column_stack([*planes.reshape(len(planes), -1), *_positions(shape, n_axes)])
    arcs = _grid_arcs(shape)
    wanted = _REGIONS * math.sqrt(max(1, len(cells) / _AT_CELLS))
    of_cell, means = _merge(cells.copy(), arcs.copy(), wanted)
    colours, places = means[:, : len(planes)], means[:, len(planes) :] / _COMPACTNESS
    sizes = np.bincount(of_cell)
    side = float(sizes.mean()) ** (1 / n_axes)
    areas = (sizes / sizes.mean()).astype(np.float32)

    borders = _borders(cells[:, : len(planes)], arcs, of_cell)
    sources, targets = np.repeat(np.arange(len(areas)), np.diff(borders.indptr)), borders.indices
    jumps = borders.data.real / borders.data.imag
    contacts = borders.data.imag / side ** (n_axes - 1)

    # A region's surroundings say more than it does itself about colour in a busy texture.
    own = np.column_stack([colours, np.bincount(of_cell, texture.ravel()) / sizes]).astype("f")
    shares = contacts / np.add.reduceat(contacts, borders.indptr[:-1])[sources]
    wide = (own + 2 * (sparse.csr_array((shares, targets, borders.indptr)) @ own)) / 3
    gaps, rough = wide[sources] - wide[targets], wide[:, -1]
    # An outline parts unlike surroundings by a sharp jump, which counts for less amid texture.
    contrasts = np.log(_norms(gaps[:, :-1]) + 0.02) + 1.15 * np.log(jumps + 0.01)
    contrasts += 1.5 * np.abs(gaps[:, -1]) - 0.4 * (rough[sources] + rough[targets])
    return Regions(
        of_cell,
        side,
        areas,
        np.column_stack([_whiten(colours), _TEXTURE_WEIGHT * (rough - rough.mean())]),
        places,
        _frame_shares(of_cell.reshape(shape), len(areas)),
        borders.indptr.astype(np.int32),
        sources,
        targets.astype(np.int32),
        _norms(places[sources] - places[targets]),
        contacts,
        np.exp(contrasts - contrasts.mean()),
    )


def _positions(shape: Shape, n_axes: int) -> list[Floats]:
    unit = np.float32(_COMPACTNESS / math.prod(shape) ** (1 / n_axes))
    return [
        np.broadcast_to((axis - np.float32(length / 2 - 0.5)) * unit, shape).ravel()
        for axis, length in zip(np.indices(shape, np.float32, sparse=True), shape, strict=True)
        if length > 1
    ]


def _grid_arcs(shape: Shape) -> NDArray[np.int32]:
    """List the pairs of cells that share a face."""
    ids = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
    lined_up = [(slice(None),) * axis for axis in (2, 1, 0)]
    ends = [
        np.concatenate([ids[*before, part].ravel() for before in lined_up])
        for part in (slice(-1), slice(1, None))
    ]
    return np.column_stack(ends)


def _merge(means: Floats, arcs: NDArray[np.int32], wanted: float) -> tuple[NDArray[Any], Floats]:
    """Merge cells, overwriting both arrays, until about `wanted` regions are left."""
    # On flat colour, equal sizes would tie every choice, and all cells would join in one chain.
    sizes: NDArray[Any] = 1 + np.random.default_rng(0).random(len(means), np.float32) / 16
    rounds: list[NDArray[np.int32]] = []
    while (n := len(means)) > 1.1 * wanted:
        costs, partners = np.full(n, np.inf, np.float32), np.zeros(n, np.int32)
        _regions.choose_partners(solo(), means, sizes, arcs, costs, partners)
        sample = np.sort(costs[:: n // 1000 | 1])
        # Two regions often choose each other, so it takes more than one choice to lose one region.
        share = min(0.999 if len(rounds) < _FULL_ROUNDS else _MERGING_SHARE, 1.3 * (1 - wanted / n))
        joining = np.flatnonzero(costs <= sample[int(share * len(sample))]).astype(np.int32)
        rounds.append(np.arange(n, dtype=np.int32))
        n, n_arcs = _regions.merge(solo(), means, sizes, arcs, joining, partners, rounds[-1])
        means, sizes, arcs = means[:n], sizes[:n], arcs[:n_arcs]
    of_cell = np.arange(len(means))
    for groups in reversed(rounds):
        of_cell = of_cell.take(groups)
    return of_cell, means


def _borders(colours: Floats, arcs: NDArray[np.int32], of_cell: NDArray[np.intp]) -> Any:
    """Sum the jumps of colour across each border (real part), and count them (imaginary part)."""
    ends = of_cell.astype(np.int32).take(arcs)
    crossing = np.flatnonzero(ends[:, 0] != ends[:, 1])
    first, second = arcs.take(crossing, axis=0).T
    jumps = _norms(colours.take(first, axis=0) - colours.take(second, axis=0)) + np.complex64(1j)
    n = int(of_cell.max()) + 1
    one_way = sparse.csr_array((jumps, tuple(ends.take(crossing, axis=0).T)), (n, n))
    return one_way + one_way.T


def _frame_shares(of_cell: NDArray[np.intp], n_regions: int) -> Floats:
    """The faces of a thin stack cut through its objects, so they are no part of the frame."""
    axes = [axis for axis, length in enumerate(of_cell.shape) if length > 1]
    if len(axes) == 3:
        axes = [axis for axis in axes if 4 * of_cell.shape[axis] > max(of_cell.shape)]
    outer = np.concatenate([of_cell.take([0, -1], axis).ravel() for axis in axes])
    return (np.bincount(outer, minlength=n_regions) / len(outer)).astype(np.float32)


def _whiten(colours: Floats) -> Floats:
    """Give every direction of colour the same spread, so that three have a variance of 1."""
    centred = colours - colours.mean(axis=0)
    variances, directions = np.linalg.eigh(centred.T @ centred / len(centred))
    return (centred @ (directions / np.sqrt(3 * (variances + _LEAST_VARIANCE)))).astype(np.float32)


def _norms(rows: Floats) -> Floats:
    return np.sqrt(np.einsum("ij,ij->i", rows, rows))
