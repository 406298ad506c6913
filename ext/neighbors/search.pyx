"""The searches that skip rows by key, each a collector on the traversal in walk.pxd.

Queries, outputs and ties are as in nearest.pyx.
"""

from kernels cimport TL_LANES, tl_block, tl_load
from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, int32_t, uint64_t
from neighbours cimport Neighbour, closer
from walk cimport Walk, close_walk, next_block, open_walk, search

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
