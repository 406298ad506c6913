"""The three routes of a search, and how one is chosen. All give the same answers.

A *kd-tree of the rows* suits few features, one-hot columns and tight clusters. A *kd-tree of
sketches* (_forms.py) suits wide rows whose variance lies in a few directions, such as images. A
*scan of 8-bit codes* (ext/kernels/codes.h) prunes nothing, and suits the rest. On many wide rows,
a trial of a few queries among a sample chooses; a probe of the finished tree then sizes its leaves.

Costs are times, in the features that the float32 tile compares meanwhile: about 14 a cycle.
"""

from typing import NamedTuple

import numpy as np

from timedlearn._runtime import Ids, Matrix, gather, run, simd, solo, take
from timedlearn.neighbors._forms import Forms, Sketch, Spectrum
from timedlearn.neighbors._metrics import COSINE, EUCLIDEAN, PRUNED_KERNELS
from timedlearn.neighbors._native import _nearest, _tree

_STRIP = 64  # TL_STRIP
_SMALL_LEAF = 128
_MEDIUM_LEAF = 512
_LARGE_LEAF = 2048  # at most LOOSE_ROWS
_LEAF_VALUES = 2**20  # a leaf's scan cannot be cancelled, so it holds at most this many values
_MANY_LEAVES = 12  # a query that scans more small leaves than this is faster on medium ones

_CODED_WIDTHS = range(32, 2**14 + 1)  # fewer features gain nothing, and more lose precision
_NARROW = 128  # up to this many features a kd-tree is cheap enough to build and probe untried
_PROBES = 32
_TRIAL_ROWS = 1024
_TRIAL_LEAF = 32
_SKETCH_SIZES = (15, 31, 63, 127)  # with the remainder, each fills the panels of a projection
_SKETCHED_SHARE = 1 / 6  # rows that vary in more directions, by their width, get no sketch
_WALK_COST = 8e3  # of walking a tree at all


class Route(NamedTuple):
    """How to search `size` distinct rows."""

    size: int
    leaf_size: int
    prunes: bool = True
    coded: bool = False
    sketch: Sketch | None = None
    query_cost: float | None = None  # None until a tree has been probed


class _Work(NamedTuple):
    """What a query does, on average, to find its nearest other row."""

    rows: float
    leaves: float
    filter_cost: float
    estimates: float


def choose(forms: Forms, ids: Ids, kernel: int, algorithm: str, threads: int) -> Route:
    """Choose a route to the rows `ids`, before any tree of them all is built."""
    count, width = len(ids), forms.estimated.shape[1]
    can_code = _can_code(kernel, count, width)
    cost = _coded_cost(count, width) if can_code else (count + _STRIP) * (width + 8)
    scan = Route(count, _LARGE_LEAF, prunes=False, coded=can_code, query_cost=cost)
    if algorithm == "brute" or kernel not in PRUNED_KERNELS:
        return scan
    if algorithm == "tree":
        return Route(count, _SMALL_LEAF)
    if count <= _MEDIUM_LEAF:
        return scan
    if not can_code or count < 2 * _TRIAL_ROWS:
        return scan if can_code and width > _NARROW else Route(count, _SMALL_LEAF)
    if width <= _NARROW and _is_mostly_repeats(take(forms.estimated, ids[:: count // _PROBES])):
        return Route(count, _SMALL_LEAF)
    return _by_trial(forms.estimated, ids, scan, threads)


def build(
    forms: Forms, ids: Ids, kernel: int, route: Route, is_auto: bool, threads: int
) -> tuple[_tree.Tree, Route]:
    """Build the tree, which reorders `ids`; return it and the route with what probing found."""
    tree = _grown_tree(forms, ids, kernel, route, threads)
    if route.query_cost is not None:
        return tree, route
    count, width = len(ids), forms.estimated.shape[1]
    work = _probe(tree, forms, ids)
    cost = _WALK_COST + work.filter_cost + work.estimates * _estimate_cost(width)
    scanned = _coded_cost(min(count, 2 * work.rows), width)  # large leaves prune about half as well
    if is_auto and not route.sketch and _can_code(kernel, count, width) and scanned < cost:
        route, cost = route._replace(leaf_size=_LARGE_LEAF, coded=True), scanned
    elif is_auto and work.rows > count / 2:
        route = route._replace(leaf_size=_LARGE_LEAF)
    elif is_auto and work.leaves > _MANY_LEAVES:
        route = route._replace(leaf_size=_MEDIUM_LEAF)
    if route.leaf_size != _SMALL_LEAF:
        tree.cut(_leaf_size(route, forms, kernel))
        _pack(tree, route, threads)
    return tree, route._replace(query_cost=cost)


def _can_code(kernel: int, count: int, width: int) -> bool:
    return kernel in (EUCLIDEAN, COSINE) and count >= _SMALL_LEAF and width in _CODED_WIDTHS


def _is_mostly_repeats(rows: Matrix) -> bool:
    """Tell whether most cells equal the one above, as one-hot ones do. A kd-tree skips those."""
    return 2 * int(np.count_nonzero(rows[1:] == rows[:-1])) > rows.size


def _coded_cost(rows: float, width: int) -> float:
    return (rows + 2 * _STRIP) * (width + 24) / 3 + 16 * _estimate_cost(width)


def _estimate_cost(width: int) -> float:
    return 4 * width + 600


def _by_trial(rows: Matrix, ids: Ids, scan: Route, threads: int) -> Route:
    """Return the route that a sample predicts to be cheapest."""
    count, width = len(ids), rows.shape[1]
    step = max(4, count // _TRIAL_ROWS)
    best, least = scan, _coded_cost(count, width)
    if width > 2 * _NARROW and _looks_like_noise(rows, ids[::step]):
        return scan
    sample = take(rows, ids[::step])
    if (cost := _trial_cost(Forms(sample, sample, sample), None, count)) < least:
        best, least = Route(count, _SMALL_LEAF), cost

    # A sketch must repay projecting every row and query, and five passes over a sample.
    sizes = [size for size in _SKETCH_SIZES if 3 * size <= width]
    sizes = [size for size in sizes if 4 * (2 + 8 / step) * width * (size + 16) < least]
    if not sizes:
        return best
    spectrum = Spectrum(take(rows, ids[step // 2 :: step]))
    if not spectrum.is_in_range or (dimensions := spectrum.dimensions()) > width * _SKETCHED_SHARE:
        return best
    sizes = sizes[:1] + [size for size in sizes[1:] if size < 16 * dimensions]
    directions = spectrum.directions(sizes[-1], threads)
    if directions is None:
        return best
    for size in sizes:
        sketch = Sketch(spectrum.centre, directions[:, :size])
        sketches = sketch.of(sample, threads)
        if not np.isfinite(sketches[:, -1]).all():
            break
        cost = _trial_cost(Forms(sample, sample, sketches), sketch, count) + 2 * width * (size + 16)
        if cost < least:
            best, least = Route(count, _SMALL_LEAF, sketch=sketch), cost
        elif best.sketch:
            break
    return best


def _looks_like_noise(rows: Matrix, ids: Ids) -> bool:
    """Rule out both trees at a tenth of their trials' cost.

    A sketch needs few directions. And if a tree of some features prunes little, so will one of all.
    """
    few = Spectrum(take(rows, ids[:: len(ids) // _STRIP]))
    if not few.is_in_range or few.dimensions() <= rows.shape[1] * _SKETCHED_SHARE:
        return False
    sample = np.ascontiguousarray(rows[ids, :: rows.shape[1] // _STRIP])
    return _trial_work(Forms(sample, sample, sample), None).rows > 0.9 * len(ids)


def _trial_work(sample: Forms, sketch: Sketch | None) -> _Work:
    ids = gather.count_up(len(sample.estimated))
    route = Route(len(ids), _TRIAL_LEAF, sketch=sketch)
    return _probe(_grown_tree(sample, ids, EUCLIDEAN, route, 1), sample, ids)


def _trial_cost(sample: Forms, sketch: Sketch | None, count: int) -> float:
    """Predict a query's cost in a kd-tree of `count` rows, from one of a sample of them."""
    size, width = sample.estimated.shape
    work = _trial_work(sample, sketch)
    growth, share = count / size, work.rows / size
    # The less of the sample a query scans, the more slowly its work grows with the rows.
    filtering = work.filter_cost / 2 * growth ** (0.6 + 0.4 * share)
    return _WALK_COST + filtering + (work.estimates * _estimate_cost(width) * growth**0.9)


def _grown_tree(forms: Forms, ids: Ids, kernel: int, route: Route, threads: int) -> _tree.Tree:
    has_boxes = route.prunes or not route.coded
    slack_share = route.sketch.slack_share if route.sketch else 0
    tree = _tree.Tree(
        solo(), forms, ids, kernel, route.prunes, has_boxes, slack_share, simd.kernels()
    )
    leaf_size = _leaf_size(route, forms, kernel)
    if len(ids) > leaf_size:
        # One thread makes the first split. All share the rest, in subtrees of even sizes.
        scratch, count = np.empty(len(ids), np.int32), len(ids)
        tops = (count * 3 // 4, count // (4 * threads)) if threads > 1 else ()
        for size in (*tops, leaf_size):
            run(tree.grow, tree.n_leaves, 1, threads, max(size, leaf_size), scratch)
            tree.cut(max(size, leaf_size))
    _pack(tree, route, threads)
    return tree


def _leaf_size(route: Route, forms: Forms, kernel: int) -> int:
    # Without the dot-product filter a value takes about 16 times as long.
    values = _LEAF_VALUES // (1 if kernel in (EUCLIDEAN, COSINE) else 16) * (1 + route.coded)
    return min(route.leaf_size, max(values // forms.measured.shape[1] // _STRIP * _STRIP, 16))


def _pack(tree: _tree.Tree, route: Route, threads: int) -> None:
    run(tree.pack, tree.n_leaves, max(1, min(8, tree.n_leaves // 16)), threads, route.coded)


def _probe(tree: _tree.Tree, forms: Forms, ids: Ids) -> _Work:
    which = ids[:: -(-len(ids) // _PROBES)]
    size, k = len(which), min(2, len(ids))
    sample = Forms(*(take(form, which) for form in forms))
    found = np.empty((size, k)), np.empty((size, k), np.int32)
    totals = _nearest.nearest(solo(size, size), tree, sample, gather.count_up(size), None, *found)
    return _Work(*(total / size for total in totals))
