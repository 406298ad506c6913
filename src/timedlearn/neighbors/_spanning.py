"""The minimum spanning tree of an index's rows, by Borůvka's algorithm (1926).

In each round every component takes the shortest edge that leaves it. A short list of each row's
nearest rows supplies most of these edges, and a row searches again only when its list has run out
and it could still beat its component's best. Edges are ordered by (length, lower end, higher end),
so the tree is unique. Memory is linear; time is that of one to three neighbour searches. A few
rows are added to a known tree by insertion instead.
"""

from bisect import bisect_left

import numpy as np

from timedlearn._runtime import Floats, Ids, gather, run, solo, take
from timedlearn.neighbors._forms import Forms
from timedlearn.neighbors._index import Index, empty_lists
from timedlearn.neighbors._native import _nearest, _search, _tree_edges
from timedlearn.neighbors._native._boruvka import Components
from timedlearn.neighbors._native._insertion import Insertion

#: The ends of each edge, lower first, and its length.
Edges = tuple[Ids, Floats]
#: A tree as `_forest.rooted` gives it: parents, lengths, and an order with children first.
Rooted = tuple[Ids, Floats, Ids]
#: Each row's nearest rows: their distances and indices.
Lists = tuple[Floats, Ids]

_NO_EDGES: Edges = np.empty((0, 2), np.int32), np.empty(0)

_LISTED = 4  # nearest rows kept for each row, itself included
_BEYOND_CORE = 1  # or with core distances, this many beyond those that set them
_GRAIN = 2**13  # listed rows that are ordered in about 0.1 ms
_DOUBT = 0.5  # search only when more than this share of the components is in doubt
_FEW = 64  # up to this many new rows are inserted, which at worst measures each against all
_NEW_SHARE = 0.25  # with more new rows than this, an earlier tree no longer saves time


def spanning_edges(
    index: Index, threads: int, earlier: Rooted | None = None, listed: Lists | None = None
) -> Edges:
    """Return the tree's edges. `earlier` is the tree of the first rows, if it is known.

    The new tree lies within the earlier one and the edges that touch a new row, so an old row
    needs to search only among the new ones. Without an earlier tree, `listed` may bring the
    result of `Index.nearest_others`, which spares the first search.
    """
    n_old = 0 if earlier is None else len(earlier[0])
    new = index.distinct[bisect_left(index.distinct, n_old) :]
    if earlier is None or len(new) > max(_FEW, _NEW_SHARE * len(index.ids)):
        edges = _boruvka(index, threads, listed or _short_lists(index, index.ids, threads))
    elif not len(new):  # nothing came but copies of old rows
        edges = _tree_edges.among_first_copies(*earlier[:2], index.distinct, len(index.rows) - 1)
    elif len(new) <= _FEW:
        edges = _insert(index, threads, _NewRows(index, new, earlier, threads))
    else:
        added = _NewRows(index, new, earlier, threads)
        edges = _boruvka(index, threads, _short_lists(index, added.in_leaf_order, threads), added)
    _tree_edges.attach_copies(*edges, index.first_copy, len(index.ids), None)
    return edges


def reachability_tree(index: Index, threads: int, min_samples: int) -> Edges:
    """Return the edges of the tree by mutual reachability (Campello, Moulavi and Sander 2013).

    A row's core distance reaches `min_samples` rows, itself included, and an edge is at least as
    long as the core distance of either end.
    """
    k = min(min_samples - 1 + _BEYOND_CORE, len(index.ids) - 1)
    listed = empty_lists(len(index.rows), k, threads)
    if k:
        index.search(_nearest.nearest, index.forms, index.ids, threads, None, *listed, 0)
    cores = _tree_edges.core_distances(index.distinct, *listed, index.first_copy, min_samples)
    if k:
        given = index.distinct, *listed, cores
        run(_tree_edges.order_by_reachability, len(index.ids), 1 + _GRAIN // k, threads, *given)
    edges = _boruvka(index, threads, listed, cores=cores)
    _tree_edges.attach_copies(*edges, index.first_copy, len(index.ids), cores)
    return edges


class _NewRows:
    """A small index of the ascending rows `ids`, which came after those of the `earlier` tree."""

    def __init__(self, index: Index, ids: Ids, earlier: Rooted, threads: int) -> None:
        self.ids, self.earlier, self.threads = ids, earlier, threads
        self.index = index.subset(ids, threads)
        self.rows = self.index.forms_of(index.rows, threads)
        self.n_old = len(earlier[0])
        self.old, self.in_leaf_order = gather.split(index.ids, self.n_old)

    def find_nearest(self, distances: Floats, positions: Ids) -> None:
        """Give each old row its nearest new one, as a position in `ids`."""
        found = distances[:, None], positions[:, None]
        self.index.search(_nearest.nearest, self.rows, self.old, self.threads, None, *found)

    def find_candidates(self, components: Components) -> None:
        """Give the old rows that must search their nearest new row of another component."""
        which, keys = components.searchers(self.old), take(components.component_array, self.ids)
        _search_foreign(self.index, keys, self.rows, which, components, self.threads)
        components.translate(which, self.ids)
        components.resolve(which)


def _insert(index: Index, threads: int, new: _NewRows) -> Edges:
    """Add a few rows without Borůvka's rounds; ext/neighbors/insertion.pyx gives the method."""
    m, nearest = len(new.ids), (np.empty(new.n_old), np.empty(new.n_old, np.int32))
    new.find_nearest(*nearest)
    insertion = Insertion(*new.earlier, index.first_copy, new.ids)
    insertion.insert(solo(), *nearest)
    keys, heights = insertion.draft(solo(), *new.index.nearest(new.index.rows, m, threads))
    found = np.empty((m, m)), np.empty((m, m), np.int32)
    state = *index.spread(keys), keys, heights
    index.search(_search.nearest_of_each, index.forms, new.in_leaf_order, threads, *state, *found)
    insertion.connect(*found)
    return insertion.ends_array, insertion.lengths_array


def _short_lists(index: Index, which: Ids, threads: int) -> Lists:
    """List the few distinct rows nearest to each of the rows `which`."""
    listed = empty_lists(len(index.rows), min(_LISTED, len(index.ids)), threads)
    index.search(_nearest.nearest, index.forms, which, threads, None, *listed)
    return listed


def _boruvka(
    index: Index,
    threads: int,
    listed: Lists,
    new: _NewRows | None = None,
    cores: Floats | None = None,
) -> Edges:
    """Join the first copies. The edges have room for the later copies after them."""
    known, n_old, among_all = _NO_EDGES, 0, index.ids
    if new:
        old = index.distinct[: len(new.old)]
        known = _tree_edges.among_first_copies(*new.earlier[:2], old, len(old) - 1)
        n_old, among_all = new.n_old, new.in_leaf_order
    components = Components(index.first_copy, index.distinct, *listed, n_old, *known)
    if new:
        new.find_nearest(components.distance_array, components.candidate_array)
        components.translate(new.old, new.ids)

    while components.count > 1:
        if components.propose(solo()) > _DOUBT * components.count:
            if new:
                new.find_candidates(components)
            which, keys = components.searchers(among_all), components.component_array
            _search_foreign(index, keys, index.forms, which, components, threads, cores)
            components.resolve(which)
        components.merge(solo())
    return components.ends_array, components.lengths_array


def _search_foreign(
    index: Index,
    keys: Ids,
    rows: Forms,
    which: Ids,
    components: Components,
    threads: int,
    cores: Floats | None = None,
) -> None:
    """Give the rows `which` new candidates from `index`, whose rows have the components `keys`."""
    if len(which):
        state = components.component_array, cores, components.caps_array
        found = components.distance_array, components.candidate_array
        index.search(
            _search.nearest_foreign, rows, which, threads, *index.spread(keys), *state, *found
        )
