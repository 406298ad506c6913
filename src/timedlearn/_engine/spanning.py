"""The minimum spanning tree of an index's rows, by Borůvka's algorithm (1926).

In each round every component takes the shortest edge that leaves it. A short list of each row's
nearest rows supplies most of these edges, and a row searches again only when its list has run out
and it could still beat its component's best. Edges are ordered by (length, lower end, higher end),
so the tree is unique. Memory is linear; time is that of one to three neighbour searches. A few
rows are added to a known tree by insertion instead.
"""

import numpy as np

from timedlearn._engine import _search
from timedlearn._engine._boruvka import Components
from timedlearn._engine._insertion import Insertion
from timedlearn._engine.index import Index
from timedlearn._engine.metrics import Floats, Ids, Matrix
from timedlearn._engine.threads import solo

#: The ends of each edge, lower first, and its length.
Edges = tuple[Ids, Floats]
#: A tree as `_forest.hang` gives it: parents, lengths, and an order with children first.
Rooted = tuple[Ids, Floats, Ids]

_NO_EDGES: Edges = np.empty((0, 2), np.int32), np.empty(0)

# Set by bench/test_opf.py.
_LISTED = 4  # nearest rows kept for each row, itself included
_DOUBT = 0.5  # search only when more than this share of the components is in doubt
_FEW = 64  # up to this many new rows are inserted, which at worst measures each against all
_NEW_SHARE = 0.25  # with more new rows than this, an earlier tree no longer saves time


def spanning_tree(index: Index, threads: int, earlier: Rooted | None = None) -> Edges:
    """Return the tree's edges. `earlier` is the tree of the first rows, if it is known.

    The new tree lies within the earlier one and the edges that touch a new row, so an old row
    needs to search only among the new ones.
    """
    n_old = 0 if earlier is None else len(earlier[0])
    new = index.distinct[index.distinct.searchsorted(n_old) :]
    if earlier is None or len(new) > max(_FEW, _NEW_SHARE * len(index.ids)):
        edges = _boruvka(index, threads)
    elif not len(new):  # nothing came but copies of old rows
        ends, lengths = _edges_between_firsts(index, earlier)
        room = 0, len(index.rows) - len(index.ids)
        edges = np.pad(ends, (room, (0, 0))), np.pad(lengths, room)
    elif len(new) <= _FEW:
        edges = _insert(index, threads, _NewRows(index, new, earlier, threads))
    else:
        edges = _boruvka(index, threads, _NewRows(index, new, earlier, threads))
    return _attach_copies(index, *edges)


class _NewRows:
    """A small index of the ascending rows `ids`, which came after those of the `earlier` tree."""

    def __init__(self, index: Index, ids: Ids, earlier: Rooted, threads: int) -> None:
        self.rows, self.ids, self.earlier, self.threads = index.rows, ids, earlier, threads
        self.index = index.subset(ids, threads)
        self.n_old = len(earlier[0])
        is_new = index.ids >= self.n_old
        self.in_leaf_order, self.old = index.ids[is_new], index.ids[~is_new]

    def find_nearest(self, distances: Floats, positions: Ids) -> None:
        """Give each old row its nearest new one, as a position in `ids`."""
        found = distances[:, None], positions[:, None]
        self.index.search(_search.nearest, self.rows, self.old, self.threads, None, *found)

    def find_candidates(self, which: Ids, components: Components) -> None:
        """Give the old rows `which` their nearest new row of another component."""
        keys = components.component_array[self.ids]
        _search_foreign(self.index, keys, self.rows, which, components, self.threads)
        self.renumber(which, components.candidate_array)

    def renumber(self, which: Ids, positions: Ids) -> None:
        which = which[positions[which] >= 0]
        positions[which] = self.ids[positions[which]]


def _insert(index: Index, threads: int, new: _NewRows) -> Edges:
    """Add a few rows without Borůvka's rounds; ext/neighbours/insertion.pyx gives the method."""
    m, nearest = len(new.ids), (np.empty(new.n_old), np.empty(new.n_old, np.int32))
    new.find_nearest(*nearest)
    insertion = Insertion(*new.earlier, index.first_copy, new.ids)
    insertion.insert(solo(), *nearest)
    keys, heights = insertion.draft(*new.index.nearest(new.index.rows, m, threads))
    found = np.empty((m, m)), np.full((m, m), -1, np.int32)
    state = *index.spread(keys), keys, heights
    index.search(_search.nearest_of_each, index.rows, new.in_leaf_order, threads, *state, *found)
    insertion.connect(*found)
    return insertion.ends_array, insertion.lengths_array


def _boruvka(index: Index, threads: int, new: _NewRows | None = None) -> Edges:
    rows, ids, n_old = index.rows, index.ids, new.n_old if new else 0
    known = _edges_between_firsts(index, new.earlier) if new else _NO_EDGES
    k = min(_LISTED, len(ids))
    listed = np.empty((len(rows), k)), np.empty((len(rows), k), np.int32)
    index.search(_search.nearest, rows, new.in_leaf_order if new else ids, threads, None, *listed)
    components = Components(len(rows), index.distinct, *listed, n_old, *known)
    if new:
        new.find_nearest(components.distance_array, components.candidate_array)
        new.renumber(new.old, components.candidate_array)

    while components.count > 1:
        if components.propose(solo()) > _DOUBT * components.count:
            searchers = among_all = ids[components.searching_array.take(ids)]
            if new:
                new.find_candidates(searchers[searchers < n_old], components)
                among_all = searchers[searchers >= n_old]
            _search_foreign(index, components.component_array, rows, among_all, components, threads)
            components.resolve(searchers)
        components.merge(solo())
    return components.ends_array, components.lengths_array


def _search_foreign(
    index: Index, keys: Ids, rows: Matrix, which: Ids, components: Components, threads: int
) -> None:
    """Give the rows `which` new candidates from `index`, whose rows have the components `keys`."""
    if len(which):
        state = components.component_array, components.caps_array
        found = components.distance_array, components.candidate_array
        index.search(
            _search.nearest_foreign, rows, which, threads, *index.spread(keys), *state, *found
        )


def _edges_between_firsts(index: Index, tree: Rooted) -> Edges:
    """List a tree's edges without those of later copies, which are all leaves."""
    parents, lengths, _ = tree
    children = index.distinct[1 : index.distinct.searchsorted(len(parents))]
    ends = np.minimum(parents[children], children), np.maximum(parents[children], children)
    return np.column_stack(ends), lengths[children]


def _attach_copies(index: Index, ends: Ids, lengths: Floats) -> Edges:
    """Fill the last edges: each later copy hangs from the lowest row at distance 0 from it.

    That is its first copy, unless a different row is so close that the distance underflows.
    """
    n_joined = len(index.ids) - 1
    if n_joined < len(lengths):
        lowest = np.arange(len(index.rows), dtype=np.int32)
        copies = np.flatnonzero(index.first_copy != lowest)
        touching = ends[np.flatnonzero(lengths[:n_joined] == 0)]
        np.minimum.at(lowest, touching[:, 1], touching[:, 0])
        ends[n_joined:, 0], ends[n_joined:, 1] = lowest[index.first_copy[copies]], copies
    return ends, lengths
