"""The search for the k nearest rows: a collector on the traversal in walk.pxd.

It takes the queries `order` (row numbers of `queries`) and writes each answer to the query's own
row of the outputs. Of two rows at the same distance, the lower index wins.
"""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from job cimport pace, tl_prefetch
from kernels cimport TL_LANES, tl_block, tl_load, tl_row, tl_rows
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport INT32_MAX, int32_t, uint8_t, uint32_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcmp, memset
from neighbours cimport Neighbour, closer, select, sink, sort
from nodes cimport is_narrow
from walk cimport Walk, close_walk, next_block, open_walk, search

cdef enum:
    SORTED_K = 48  # up to here a sorted list beats a pile
    PRESORTED_K = 128  # and up to here, if the kernel offers the rows nearly in order
    BATCH = 4 * TL_LANES


cdef struct Lists:
    Neighbour* entries  # `room` for each lane
    Py_ssize_t k, room
    const int32_t* next_copy
    Py_ssize_t sizes[TL_LANES]
    Neighbour last[TL_LANES]  # a pile's k-th entry when it was last cut back


cdef void keep_all_sorted(tl_block* block, int lane, const int32_t* ids, const double* distances,
                          int count) noexcept nogil:
    cdef Lists* lists = <Lists*> block.collector
    cdef Neighbour* entries = lists.entries + lane * lists.room
    cdef const int32_t* next_copy = lists.next_copy
    cdef Py_ssize_t size = lists.sizes[lane], last = lists.k - 1, i
    cdef Neighbour entry
    cdef Py_ssize_t first = 0
    if not size and next_copy == NULL:  # a first leaf's rows mostly come in order
        while first < min(count, last) and (not first or distances[first - 1] < distances[first]):
            entries[first].distance, entries[first].id = distances[first], ids[first]
            first += 1
        size = first
    for i in range(first, count):
        entry = Neighbour(distances[i], ids[i])
        while entry.id >= 0 and (size < last or closer(entry, entries[last])):
            sink(entries, size, entry)
            size += size < last
            entry.id = -1 if next_copy == NULL else next_copy[entry.id]
    lists.sizes[lane] = size
    block.bound[lane] = min(block.bound[lane], entries[last].distance)


cdef void keep_sorted(tl_block* block, int lane, int32_t id, double distance) noexcept nogil:
    keep_all_sorted(block, lane, &id, &distance, 1)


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


cdef struct Answers:
    double* distances
    char* indices
    Py_ssize_t width, index_size
    bint rooted


cdef inline void fetch_answer(const Answers* to, Py_ssize_t row) noexcept nogil:
    """Answers lie all over memory, so their places are fetched while a block works."""
    cdef Py_ssize_t first = row * to.width, last = first + to.width - 1
    tl_prefetch(to.distances + first)
    tl_prefetch(to.distances + last)
    tl_prefetch(to.indices + first * to.index_size)
    tl_prefetch(to.indices + last * to.index_size)


cdef inline void write_answer(Answers to, Py_ssize_t row, const Neighbour* entries,
                              Py_ssize_t own) noexcept nogil:
    cdef Py_ssize_t at
    for at in range(row * to.width, (row + 1) * to.width):
        if own >= 0 and entries.id == own:
            entries += 1
        to.distances[at] = sqrt(entries.distance) if to.rooted else entries.distance
        if to.index_size == 4:
            (<int32_t*> to.indices)[at] = entries.id
        else:
            (<Py_ssize_t*> to.indices)[at] = entries.id
        entries += 1


cdef struct Batch:
    # Queries that share a block. Equal ones may share a lane.
    int32_t ids[TL_LANES]
    uint8_t lane_of[BATCH]
    int n_lanes


cdef inline int fill_batch(Batch* batch, const tl_rows* queries, const int32_t* order,
                           Py_ssize_t count, bint merges) noexcept nogil:
    """Take up to `count` queries, and return how many. Equal ones come near each other in order."""
    cdef size_t size = queries.width * (8 if queries.is_double else 4)
    cdef uint8_t lane_at[256]
    cdef uint8_t slot = 0, lane = 0
    cdef int taken = 0
    batch.n_lanes = 0
    memset(lane_at, TL_LANES, sizeof(lane_at) if merges else 0)
    while taken < min(count, BATCH) and batch.n_lanes < TL_LANES:
        if merges:
            slot = short_hash(<const uint32_t*> tl_row(queries, order[taken]), size // 4)
            lane = lane_at[slot]
        if not merges or lane == TL_LANES or memcmp(
            tl_row(queries, order[taken]), tl_row(queries, batch.ids[lane]), size
        ):
            lane = lane_at[slot] = <uint8_t> batch.n_lanes
            batch.ids[lane] = order[taken]
            batch.n_lanes += 1
        batch.lane_of[taken] = lane
        taken += 1
    return taken


cdef inline uint8_t short_hash(const uint32_t* words, size_t count) noexcept nogil:
    cdef uint32_t total = 0
    for i in range(count):
        total = (total + words[i]) * 0x9E3779B1U
    return <uint8_t> (total >> 24)


def nearest(job, tree, queries, const int32_t[::1] order, const int32_t[::1] next_copy,
            double[:, ::1] distances, indices, Py_ssize_t first_query=-1, bint rooted=False):
    """Find the k nearest rows, with their copies unless `next_copy` is None.

    k is the outputs' width, and at most the number of rows. If the queries are the tree's own
    rows from `first_query` on, none is listed as its own neighbour. `indices` holds int32 or intp,
    and `rooted` asks for the roots of the sums. Returns this thread's work: the rows and the
    leaves that it scanned, their cost, and the distances that it estimated.
    """
    cdef Py_ssize_t k = distances.shape[1] + (first_query >= 0), start = 0, stop = 0, i, row, own
    cdef Answers answers = Answers(
        &distances[0, 0], start_of(indices), distances.shape[1], indices.itemsize, rooted
    )
    cdef Neighbour* entries
    cdef Lists lists
    cdef Batch batch
    cdef Walk walk
    cdef int count = 0, lane
    lists.entries, lists.next_copy = NULL, NULL
    if next_copy is not None:
        lists.next_copy = &next_copy[0]
    open_walk(&walk, job, tree, queries, keep_sorted, &lists, k)
    # Where the rows repeat, so will the queries.
    cdef bint merges = next_copy is not None and is_narrow(walk.nodes)
    cdef bint is_presorted = walk.block.shortlists != NULL or is_narrow(walk.nodes)
    cdef bint piles = k > (PRESORTED_K if is_presorted else SORTED_K)
    if piles:
        walk.block.offer, walk.block.nearest_first = keep_piled, False
    else:
        walk.block.offer_many = keep_all_sorted
    lists.k, lists.room = k, k + piles * (k // 2)
    try:
        lists.entries = <Neighbour*> malloc(
            min(TL_LANES, order.shape[0]) * lists.room * sizeof(Neighbour)
        )
        if lists.entries == NULL:
            raise MemoryError
        with nogil:
            while next_block(&walk, &start, &stop, count):
                count = fill_batch(&batch, &walk.block.queries, &order[start], stop - start, merges)
                for lane in range(batch.n_lanes):
                    lists.entries[lane * lists.room + k - 1] = Neighbour(INFINITY, INT32_MAX)
                    lists.sizes[lane], lists.last[lane] = 0, Neighbour(INFINITY, INT32_MAX)
                    walk.block.bound[lane] = INFINITY
                for i in range(start, start + count):
                    fetch_answer(&answers, order[i])
                    row = order[min(i + count, order.shape[0] - 1)]
                    tl_prefetch(tl_row(&walk.block.walked.queries, row))
                search(&walk, tl_load(&walk.block, batch.ids, batch.n_lanes))
                for lane in range(batch.n_lanes if piles else 0):
                    pace(&walk.worker)
                    select(lists.entries + lane * lists.room, lists.sizes[lane], k - 1)
                    sort(lists.entries + lane * lists.room, k - 1)
                for i in range(count):
                    entries, row = lists.entries + batch.lane_of[i] * lists.room, order[start + i]
                    own = first_query + row if first_query >= 0 else -1
                    write_answer(answers, row, entries, own)
    finally:
        free(lists.entries)
        close_walk(&walk)
    return walk.rows_scanned, walk.leaves_scanned, walk.filter_cost, walk.block.estimates


cdef char* start_of(array) except? NULL:
    """Point into a C-ordered array of any type, which the caller keeps alive."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE)
    cdef char* start = <char*> view.buf
    PyBuffer_Release(&view)
    return start
