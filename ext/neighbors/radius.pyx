"""The search for all rows within a distance: a collector on the traversal in walk.pxd.

The answers' size is not known beforehand, so each thread keeps its own, and `gather` then copies
them into place. Time and memory are linear in the pairs found, on top of the walk.
"""

from job cimport Worker, claim, join, pace, tl_fetch_add
from kernels cimport TL_LANES, tl_block, tl_load
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memset
from neighbours cimport Neighbour, sink, sort
from walk cimport Walk, close_walk, next_block, open_walk, search

cdef enum:
    BUCKETS = 1024  # at most, in sorting one query's rows
    CROWDED = 16    # rows in a bucket, from which insertion is too slow


cdef struct Pile:
    Neighbour* entries
    Py_ssize_t size, room


cdef struct Piles:
    Pile lanes[TL_LANES]
    int32_t own[TL_LANES]  # the row that a lane leaves out, or -1
    const int32_t* next_copy
    bint only_counts, ran_out


cdef inline bint make_room(Pile* pile, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t room = size + size // 2 + 64
    cdef Neighbour* entries = <Neighbour*> realloc(pile.entries, room * sizeof(Neighbour))
    if entries != NULL:
        pile.entries, pile.room = entries, room
    return entries != NULL


cdef void keep_all(tl_block* block, int lane, int32_t id, double distance) noexcept nogil:
    cdef Piles* piles = <Piles*> block.collector
    cdef Pile* pile = piles.lanes + lane
    while id >= 0:
        if not piles.only_counts:
            if pile.size == pile.room and not make_room(pile, pile.size):
                piles.ran_out, block.bound[lane] = True, -1
                return
            pile.entries[pile.size] = Neighbour(distance, id)
        pile.size += id != piles.own[lane]
        id = -1 if piles.next_copy == NULL else piles.next_copy[id]


cdef void sort_into(const Pile* pile, Neighbour* into) noexcept nogil:
    """Deal the rows into buckets by distance, which leaves little for a sort to do."""
    cdef Py_ssize_t starts[BUCKETS + 2]
    cdef Py_ssize_t n_buckets = min(pile.size, BUCKETS), i, bucket, start = 0
    cdef double farthest = 0
    for i in range(pile.size):
        farthest = max(farthest, pile.entries[i].distance)
    cdef double scale = n_buckets / farthest if 1e-300 < farthest < 1e300 else 0
    memset(starts, 0, (n_buckets + 2) * sizeof(Py_ssize_t))
    for i in range(pile.size):
        starts[bucket_of(pile.entries[i], scale) + 1] += 1
    for bucket in range(n_buckets):
        starts[bucket + 1] += starts[bucket]
    for i in range(pile.size):
        bucket = bucket_of(pile.entries[i], scale)
        into[starts[bucket]] = pile.entries[i]
        starts[bucket] += 1
    for bucket in range(n_buckets + 1):
        if starts[bucket] - start > CROWDED:
            sort(into + start, starts[bucket] - start)
        start = starts[bucket]
    for i in range(1, pile.size):
        sink(into, i, into[i])


cdef inline Py_ssize_t bucket_of(Neighbour entry, double scale) noexcept nogil:
    return <Py_ssize_t> (entry.distance * scale) if scale else 0


cdef class Found:
    """What a search within a radius has found: each query's count and, unless only counting, rows.

    Once there are more than `limit` pairs, the search gives up.
    """

    cdef Neighbour** rows_of_query  # each points into a chunk
    cdef Neighbour** chunks  # at the first query of each block, the memory of the block's rows
    cdef int64_t[::1] counts
    cdef Py_ssize_t n_queries
    cdef int64_t limit
    cdef bint only_counts
    cdef readonly int64_t total

    def __cinit__(self, int64_t[::1] counts, int64_t limit, bint only_counts):
        self.counts, self.limit, self.only_counts = counts, limit, only_counts
        self.chunks = <Neighbour**> calloc(2 * counts.shape[0], sizeof(Neighbour*))
        if self.chunks == NULL:
            raise MemoryError
        self.rows_of_query, self.n_queries = self.chunks + counts.shape[0], counts.shape[0]

    def __dealloc__(self):
        for i in range(self.n_queries):
            free(self.chunks[i])
        free(self.chunks)

    def search(self, job, tree, queries, const int32_t[::1] order, const int32_t[::1] next_copy,
               double bound, bint are_own_rows):
        """Find the rows within `bound` of the queries `order`, nearest first."""
        cdef Py_ssize_t start = 0, stop = 0
        cdef Piles piles
        cdef Walk walk
        cdef int count = 0, lane
        memset(&piles, 0, sizeof(Piles))
        piles.only_counts = self.only_counts
        if next_copy is not None:
            piles.next_copy = &next_copy[0]
        open_walk(&walk, job, tree, queries, keep_all, &piles, 0)
        walk.block.nearest_first = False
        try:
            with nogil:
                while count := next_block(&walk, &start, &stop, count):
                    for lane in range(count):
                        piles.lanes[lane].size, walk.block.bound[lane] = 0, bound
                        piles.own[lane] = order[start + lane] if are_own_rows else -1
                    search(&walk, tl_load(&walk.block, &order[start], count))
                    if not self.keep(&walk.worker, &piles, &order[start], count):
                        break
        finally:
            for lane in range(TL_LANES):
                free(piles.lanes[lane].entries)
            close_walk(&walk)

    cdef int keep(self, Worker* worker, const Piles* piles, const int32_t* queries, int count) \
            except -1 nogil:
        """Store a block's answers; false if there are too many."""
        cdef int64_t size = 0
        cdef int lane
        for lane in range(count):
            self.counts[queries[lane]] = piles.lanes[lane].size
            size += piles.lanes[lane].size
        if tl_fetch_add(&self.total, size) + size > self.limit:
            return False
        if self.only_counts:
            return True
        cdef Neighbour* rows = <Neighbour*> realloc(NULL, (size + 1) * sizeof(Neighbour))
        self.chunks[queries[0]] = rows
        if rows == NULL or piles.ran_out:
            with gil:
                raise MemoryError
        for lane in range(count):
            if size > 1 << 13:
                pace(worker)
            self.rows_of_query[queries[lane]] = rows
            sort_into(piles.lanes + lane, rows)
            rows += piles.lanes[lane].size
        return True

    def gather(self, job, const int64_t[::1] starts, double[::1] distances,
               Py_ssize_t[::1] indices):
        """Copy each of the job's queries' rows to its place from `starts` on."""
        cdef Worker worker = join(job)
        cdef Py_ssize_t start, stop, query, i
        cdef const Neighbour* rows
        with nogil:
            while claim(&worker, &start, &stop):
                for query in range(start, stop):
                    rows = self.rows_of_query[query]
                    for i in range(self.counts[query]):
                        distances[starts[query] + i] = rows[i].distance
                        indices[starts[query] + i] = rows[i].id
