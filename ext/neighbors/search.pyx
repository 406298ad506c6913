"""The searches, each a collector on the traversal in walk.pxd.

Every search takes the queries `order` (row numbers of `queries`) and writes each answer to the
query's own row of the outputs. Of two rows at the same distance, the lower index wins.
"""

from job cimport pace
from kernels cimport TL_LANES, tl_block, tl_load
from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, int32_t, uint64_t
from libc.stdlib cimport free, malloc
from neighbours cimport Neighbour, closer, select, sink, sort
from walk cimport Walk, close_walk, next_block, open_walk, search

# The k nearest rows

cdef enum:
    SORTED_K = 48  # up to here a sorted list beats a pile
    PRESORTED_K = 128  # and up to here, if shortlists offer the rows nearly in order


cdef struct Lists:
    Neighbour* entries  # `room` for each lane
    Py_ssize_t k, room
    const int32_t* next_copy
    Py_ssize_t sizes[TL_LANES]
    Neighbour last[TL_LANES]  # a pile's k-th entry when it was last cut back


cdef void keep_sorted(tl_block* block, int lane, int32_t id, double distance) noexcept nogil:
    cdef Lists* lists = <Lists*> block.collector
    cdef Neighbour* entries = lists.entries + lane * lists.room
    cdef Neighbour entry = Neighbour(distance, id)
    while entry.id >= 0 and closer(entry, entries[lists.k - 1]):
        sink(entries, lists.sizes[lane], entry)
        lists.sizes[lane] += lists.sizes[lane] < lists.k - 1
        entry.id = -1 if lists.next_copy == NULL else lists.next_copy[entry.id]
    block.bound[lane] = min(block.bound[lane], entries[lists.k - 1].distance)


cdef void keep_piled(tl_block* block, int lane, int32_t id, double distance) noexcept nogil:
    """Append rows unsorted, and cut the pile back to the k nearest whenever it is full."""
    cdef Lists* lists = <Lists*> block.collector
    cdef Neighbour* entries = lists.entries + lane * lists.room
    cdef Neighbour entry = Neighbour(distance, id)
    while entry.id >= 0 and closer(entry, lists.last[lane]):
        entries[lists.sizes[lane]] = entry
        lists.sizes[lane] += 1
        if lists.sizes[lane] == lists.room:
            select(entries, lists.room, lists.k - 1)
            lists.sizes[lane], lists.last[lane] = lists.k, entries[lists.k - 1]
            block.bound[lane] = min(block.bound[lane], lists.last[lane].distance)
        entry.id = -1 if lists.next_copy == NULL else lists.next_copy[entry.id]


def nearest(job, tree, queries, const int32_t[::1] order, const int32_t[::1] next_copy,
            double[:, ::1] distances, int32_t[:, ::1] indices, Py_ssize_t first_query=-1):
    """Find the k nearest rows, with their copies unless `next_copy` is None.

    k is the outputs' width, and at most the number of rows. If the queries are the tree's own
    rows from `first_query` on, none is listed as its own neighbour. Returns this thread's work:
    the rows and the leaves that it scanned, their cost, and the distances that it estimated.
    """
    cdef Py_ssize_t k = indices.shape[1] + (first_query >= 0), start = 0, stop = 0, i, row, own
    cdef Neighbour* entries
    cdef Lists lists
    cdef Walk walk
    cdef int count = 0, lane
    lists.entries, lists.next_copy = NULL, NULL
    if next_copy is not None:
        lists.next_copy = &next_copy[0]
    open_walk(&walk, job, tree, queries, keep_sorted, &lists, k)
    cdef bint piles = k > (SORTED_K if walk.block.shortlists == NULL else PRESORTED_K)
    if piles:
        walk.block.offer, walk.block.nearest_first = keep_piled, False
    lists.k, lists.room = k, k + piles * (k // 2)
    try:
        lists.entries = <Neighbour*> malloc(
            min(TL_LANES, order.shape[0]) * lists.room * sizeof(Neighbour)
        )
        if lists.entries == NULL:
            raise MemoryError
        with nogil:
            while count := next_block(&walk, &start, &stop, count):
                for lane in range(count):
                    lists.entries[lane * lists.room + k - 1] = Neighbour(INFINITY, INT32_MAX)
                    lists.sizes[lane], lists.last[lane] = 0, Neighbour(INFINITY, INT32_MAX)
                    walk.block.bound[lane] = INFINITY
                search(&walk, tl_load(&walk.block, &order[start], count))
                for lane in range(count):
                    entries, row = lists.entries + lane * lists.room, order[start + lane]
                    if piles:
                        pace(&walk.worker)
                        select(entries, lists.sizes[lane], k - 1)
                        sort(entries, k - 1)
                    own = first_query + row if first_query >= 0 else -1
                    for i in range(indices.shape[1]):
                        entries += entries[i].id == own
                        distances[row, i], indices[row, i] = entries[i].distance, entries[i].id
    finally:
        free(lists.entries)
        close_walk(&walk)
    return walk.rows_scanned, walk.leaves_scanned, walk.filter_cost, walk.block.estimates


# The nearest row of another component, for Borůvka's algorithm

cdef void keep_one(tl_block* block, int lane, int32_t id, double distance) noexcept nogil:
    cdef Neighbour* best = <Neighbour*> block.collector + lane
    if closer(Neighbour(distance, id), best[0]):
        best[0] = Neighbour(distance, id)
        block.bound[lane] = distance


cdef struct Reaches:
    Neighbour best[TL_LANES]  # first, so that keep_one can fill it
    double own_core[TL_LANES]
    const double* cores


cdef void keep_reachable(tl_block* block, int lane, int32_t id, double distance) noexcept nogil:
    cdef Reaches* reaches = <Reaches*> block.collector
    keep_one(block, lane, id, max(distance, reaches.own_core[lane], reaches.cores[id]))


def nearest_foreign(job, tree, queries, const int32_t[::1] order, const int32_t[::1] row_keys,
                    const int32_t[:, ::1] key_ranges, const int32_t[::1] component,
                    const double[::1] cores, double[::1] caps, double[::1] distances,
                    int32_t[::1] indices):
    """Find the nearest row of another component, no farther than the component's cap.

    With `cores`, a distance is the mutual reachability: at least either row's core distance.
    A query that finds none gets index -1, and the cap as a lower bound on its distance. One that
    does lowers the cap. Threads race on the caps, harmlessly: each value ever stored is the length
    of an edge that leaves the component, so its shortest edge is always found.
    """
    cdef Py_ssize_t start = 0, stop = 0, row
    cdef Reaches reaches
    cdef Neighbour* best = reaches.best
    cdef Walk walk
    cdef int count = 0, lane
    reaches.cores = NULL
    if cores is not None:
        reaches.cores = &cores[0]
        open_walk(&walk, job, tree, queries, keep_reachable, &reaches, 0)
    else:
        open_walk(&walk, job, tree, queries, keep_one, &reaches, 1)
    walk.row_keys, walk.key_ranges = &row_keys[0], &key_ranges[0, 0]
    try:
        with nogil:
            while count := next_block(&walk, &start, &stop, count):
                for lane in range(count):
                    row = order[start + lane]
                    best[lane] = Neighbour(caps[component[row]], INT32_MAX)
                    reaches.own_core[lane] = 0 if reaches.cores == NULL else reaches.cores[row]
                    walk.block.bound[lane] = best[lane].distance
                    walk.block.skip_low[lane] = walk.block.skip_high[lane] = component[row]
                search(&walk, tl_load(&walk.block, &order[start], count))
                for lane in range(count):
                    row = order[start + lane]
                    distances[row] = max(distances[row], best[lane].distance)
                    indices[row] = -1 if best[lane].id == INT32_MAX else best[lane].id
                    if best[lane].distance < caps[component[row]]:
                        caps[component[row]] = best[lane].distance
    finally:
        close_walk(&walk)


# The nearest row of each other component, for adding a few rows to a spanning tree

cdef double HEIGHT_RATIO = 1.1  # one walk takes in heights up to this factor apart


cdef struct Links:
    double* distances[TL_LANES]  # one for each key
    int32_t* indices[TL_LANES]
    const int32_t* keys


cdef void keep_each(tl_block* block, int lane, int32_t id, double distance) noexcept nogil:
    cdef Links* links = <Links*> block.collector
    cdef double* kept_distance = links.distances[lane] + links.keys[id]
    cdef int32_t* kept = links.indices[lane] + links.keys[id]
    if kept[0] < 0 or closer(Neighbour(distance, id), Neighbour(kept_distance[0], kept[0])):
        kept_distance[0], kept[0] = distance, id


cdef inline double widen(int32_t* keys, const double* heights, Py_ssize_t n_keys) noexcept nogil:
    """Widen a range of keys over the lowest heights around it; return the greatest, or else -1."""
    cdef double passed = -1, limit = HEIGHT_RATIO * min(
        heights[keys[0]] if keys[0] else INFINITY,
        heights[keys[1] + 1] if keys[1] + 1 < n_keys else INFINITY,
    )
    while keys[0] and heights[keys[0]] <= limit:
        passed = max(passed, heights[keys[0]])
        keys[0] -= 1
    while keys[1] + 1 < n_keys and heights[keys[1] + 1] <= limit:
        keys[1] += 1
        passed = max(passed, heights[keys[1]])
    return passed


def nearest_of_each(job, tree, queries, const int32_t[::1] order, const int32_t[::1] row_keys,
                    const int32_t[:, ::1] key_ranges, const int32_t[::1] keys,
                    const double[::1] heights, double[:, ::1] distances, int32_t[:, ::1] indices):
    """Find the nearest row of each other key, if it is within the heights between the two keys.

    Keys and heights are those of Insertion.draft. A query walks the tree with ever wider bounds,
    each time skipping the keys that it is done with, so one long edge does not make it measure
    every row. Its answers go to its key's row of the outputs, with index -1 for none.
    """
    cdef Py_ssize_t start = 0, stop = 0
    cdef int32_t done[TL_LANES][2]
    cdef Links links
    cdef Walk walk
    cdef uint64_t lanes
    cdef int count = 0, lane
    cdef int32_t own
    links.keys = &keys[0]
    open_walk(&walk, job, tree, queries, keep_each, &links, 0)
    walk.block.nearest_first = False
    walk.row_keys, walk.key_ranges = &row_keys[0], &key_ranges[0, 0]
    try:
        with nogil:
            while count := next_block(&walk, &start, &stop, count):
                for lane in range(count):
                    own = done[lane][0] = done[lane][1] = keys[order[start + lane]]
                    links.distances[lane] = &distances[own, 0]
                    links.indices[lane] = &indices[own, 0]
                    indices[own, :] = -1
                lanes = tl_load(&walk.block, &order[start], count)
                while lanes:
                    for lane in range(count):
                        walk.block.skip_low[lane] = done[lane][0]
                        walk.block.skip_high[lane] = done[lane][1]
                        walk.block.bound[lane] = widen(done[lane], &heights[0], heights.shape[0])
                        if walk.block.bound[lane] < 0:
                            lanes &= ~(<uint64_t> 1 << lane)
                    search(&walk, lanes)
    finally:
        close_walk(&walk)


# The row that offers the cheapest path, for OPF

cdef struct Paths:
    Neighbour best[TL_LANES]  # first, so that keep_one can fill it; block.bound is its value
    const double* costs
    const int32_t* ranks


cdef void keep_cheapest(tl_block* block, int lane, int32_t id, double distance) noexcept nogil:
    cdef Paths* paths = <Paths*> block.collector
    cdef double value = max(paths.costs[id], distance)
    if value < block.bound[lane] or (
        value == block.bound[lane] and closer(Neighbour(distance, id), paths.best[lane])
    ):
        paths.best[lane] = Neighbour(distance, id)
        block.bound[lane] = value
        if value == paths.costs[id]:
            block.skip_low[lane] = paths.ranks[id] + 1


def cheapest(job, tree, queries, const int32_t[::1] order, const int32_t[::1] row_keys,
             const int32_t[:, ::1] key_ranges, const int32_t[::1] ranks, const double[::1] costs,
             double[::1] values, int32_t[::1] indices):
    """Find the row s with the least (max(cost of s, distance), distance, index), and that value.

    The nearest row wins unless its cost exceeds its distance. Only a row of strictly lower cost,
    within that cost, can then beat it; the keys are the `ranks` of the costs.
    """
    cdef Py_ssize_t start = 0, stop = 0
    cdef Paths paths
    cdef Walk walk
    cdef uint64_t open_lanes
    cdef int count = 0, lane
    cdef int32_t id
    paths.costs, paths.ranks = &costs[0], &ranks[0]
    open_walk(&walk, job, tree, queries, keep_one, &paths, 1)
    try:
        with nogil:
            while count := next_block(&walk, &start, &stop, count):
                for lane in range(count):
                    paths.best[lane] = Neighbour(INFINITY, INT32_MAX)
                    walk.block.bound[lane] = INFINITY
                walk.block.offer, walk.block.wanted = keep_one, 1
                walk.row_keys = walk.key_ranges = NULL
                search(&walk, tl_load(&walk.block, &order[start], count))

                open_lanes = 0
                for lane in range(count):
                    id = paths.best[lane].id
                    if costs[id] > paths.best[lane].distance:
                        open_lanes |= <uint64_t> 1 << lane
                        walk.block.bound[lane] = costs[id]
                        walk.block.skip_low[lane], walk.block.skip_high[lane] = ranks[id], INT32_MAX
                walk.block.offer, walk.block.wanted = keep_cheapest, 0
                walk.row_keys, walk.key_ranges = &row_keys[0], &key_ranges[0, 0]
                search(&walk, open_lanes)

                for lane in range(count):
                    values[order[start + lane]] = walk.block.bound[lane]
                    indices[order[start + lane]] = paths.best[lane].id
    finally:
        close_walk(&walk)
