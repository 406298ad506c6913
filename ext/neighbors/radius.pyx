"""The search for all rows within a distance: a collector on the traversal in walk.pxd.

Each block of queries claims the next free part of the outputs, so the answers are written once, and
lie in no particular order of queries. Time is linear in the pairs found, on top of the walk.
"""

import numpy as np

cimport cython
from job cimport Worker, claim, join, pace, tl_fetch_add
from kernels cimport TL_LANES, tl_block, tl_load
from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy, memset
from neighbours cimport Neighbour, sort, sort_many
from walk cimport ALL, Walk, close_walk, next_block, open_walk, search

cdef enum:
    MOST_MERGED = 8  # rows at one distance whose copies are merged; those of more are sorted


cdef struct Pile:
    Neighbour* entries
    Py_ssize_t size, room


cdef struct Piles:
    Pile lanes[TL_LANES]  # of first copies
    Pile spare            # for sorting
    bint ran_out


cdef inline bint make_room(Pile* pile, Py_ssize_t size) noexcept nogil:
    if size <= pile.room:
        return True
    cdef Py_ssize_t room = size + size // 2 + 64
    cdef Neighbour* entries = <Neighbour*> realloc(pile.entries, room * sizeof(Neighbour))
    if entries != NULL:
        pile.entries, pile.room = entries, room
    return entries != NULL


cdef void keep_many(tl_block* block, int lane, const int32_t* ids, const double* distances,
                    int count) noexcept nogil:
    cdef Piles* piles = <Piles*> block.collector
    cdef Pile* pile = piles.lanes + lane
    if not make_room(pile, pile.size + count):
        piles.ran_out, block.bound[lane] = True, -1
        return
    cdef Neighbour* entries = pile.entries
    cdef Py_ssize_t size = pile.size, i
    cdef double bound = block.bound[lane]
    for i in range(count):
        entries[size].distance, entries[size].id = distances[i], ids[i]
        size += distances[i] <= bound
    pile.size = size


cdef void keep(tl_block* block, int lane, int32_t id, double distance) noexcept nogil:
    keep_many(block, lane, &id, &distance, 1)


def group_copies(const int32_t[::1] distinct, const int32_t[::1] next_copy):
    """List the copies of each row together, and give each first copy its range of that list."""
    arrays = np.empty(next_copy.shape[0], np.int32), np.empty((next_copy.shape[0], 2), np.int32)
    cdef int32_t[::1] copies = arrays[0]
    cdef int32_t[:, ::1] ranges = arrays[1]
    cdef int32_t size = 0, row
    cdef Py_ssize_t i
    for i in range(distinct.shape[0]):
        row, ranges[distinct[i], 0] = distinct[i], size
        while row >= 0:
            copies[size], row, size = row, next_copy[row], size + 1
        ranges[distinct[i], 1] = size
    return arrays


@cython.final
cdef class Found:
    """Each query's count of the rows within a radius, and where they start in the outputs.

    Pairs that do not fit in the outputs are only counted. Past `limit` pairs, the search gives up.
    `groups` is from `group_copies`, if any row has copies. `first_copy` is given only if the
    queries are the rows themselves, and none is to find itself.
    """

    cdef int64_t[::1] starts, counts
    cdef double[::1] distances
    cdef Py_ssize_t[::1] indices
    cdef const int32_t[::1] copies, first_copy
    cdef const int32_t[:, ::1] ranges
    cdef int64_t limit
    cdef bint rooted
    cdef readonly int64_t total

    def __cinit__(self, into, bint rooted, groups, first_copy):
        self.starts, self.counts, self.distances, self.indices, self.total, self.limit = into
        self.copies, self.ranges = groups or (None, None)
        self.rooted, self.first_copy = rooted, first_copy

    def search(self, job, tree, queries, const int32_t[::1] order, double bound):
        """Find the rows within `bound` of the queries `order`, nearest first."""
        cdef Py_ssize_t start = 0, stop = 0
        cdef Piles piles
        cdef Walk walk
        cdef int count = 0, lane
        memset(&piles, 0, sizeof(Piles))
        open_walk(&walk, job, tree, queries, keep, &piles, ALL)
        walk.block.offer_many, walk.block.nearest_first = keep_many, False
        try:
            with nogil:
                while count := next_block(&walk, &start, &stop, count):
                    for lane in range(count):
                        piles.lanes[lane].size, walk.block.bound[lane] = 0, bound
                    search(&walk, tl_load(&walk.block, &order[start], count))
                    if self.store(&walk.worker, &piles, &order[start], count) > self.limit:
                        break
        finally:
            for lane in range(TL_LANES):
                free(piles.lanes[lane].entries)
            free(piles.spare.entries)
            close_walk(&walk)

    cdef int64_t store(self, Worker* worker, Piles* piles, const int32_t* queries, int count) \
            except -1 nogil:
        """Write a block's answers, and return the number of pairs so far."""
        cdef int64_t size = 0, most = 0
        cdef int32_t query
        cdef Pile* pile
        cdef int lane
        for lane in range(count):
            query = queries[lane]
            self.counts[query] = self.count_rows(piles.lanes + lane, query)
            size, most = size + self.counts[query], max(most, self.counts[query])
        cdef int64_t at = tl_fetch_add(&self.total, size), end = at + size
        if piles.ran_out or not make_room(&piles.spare, most + 1):
            with gil:
                raise MemoryError
        for lane in range(count if end <= self.indices.shape[0] else 0):
            pile, query = piles.lanes + lane, queries[lane]
            self.starts[query] = at
            if size > 1 << 13:
                pace(worker)
            if self.counts[query]:
                sort_many(pile.entries, piles.spare.entries, pile.size)
                self.write(pile, at, -1 if self.first_copy is None else query, piles.spare.entries)
            at += self.counts[query]
        return end

    cdef int64_t count_rows(self, const Pile* pile, int32_t query) noexcept nogil:
        cdef int64_t count = pile.size
        cdef Py_ssize_t i
        for i in range(0 if self.copies is None else pile.size):
            count += self.ranges[pile.entries[i].id, 1] - self.ranges[pile.entries[i].id, 0] - 1
        for i in range(0 if self.first_copy is None else pile.size):
            count -= pile.entries[i].id == self.first_copy[query]
        return count

    cdef void write(self, const Pile* pile, int64_t at, int32_t own, Neighbour* spare) \
            noexcept nogil:
        """Write the sorted rows from `at` on, with their copies but without the row `own`."""
        cdef const Neighbour* entry = pile.entries
        cdef const Neighbour* end = entry + pile.size
        cdef double* distances = &self.distances[at]
        cdef Py_ssize_t* indices = &self.indices[at]
        cdef bint rooted = self.rooted, has_copies = self.copies is not None
        cdef Py_ssize_t size = 0, n_tied, count, i
        cdef double distance
        while entry < end:
            distance, n_tied, count = sqrt(entry.distance) if rooted else entry.distance, 1, 0
            if has_copies:
                while entry + n_tied < end and entry[n_tied].distance == entry.distance:
                    n_tied += 1
                count = self.list_copies(entry, n_tied, own, indices + size, spare)
                for i in range(size, size + count):
                    distances[i] = distance
            elif entry.id != own:
                distances[size], indices[size], count = distance, entry.id, 1
            entry, size = entry + n_tied, size + count

    cdef inline Py_ssize_t list_copies(self, const Neighbour* tied, Py_ssize_t n_tied, int32_t own,
                                       Py_ssize_t* rows, Neighbour* spare) noexcept nogil:
        """List the copies of some rows in rising order, but for `own`, and return their count."""
        cdef const int32_t* copies = &self.copies[0]
        cdef Py_ssize_t size = 0, earlier, to, i, j, first, stop
        for i in range(n_tied):
            first, stop = self.ranges[tied[i].id, 0], self.ranges[tied[i].id, 1]
            earlier = size if n_tied <= MOST_MERGED else 0
            size = to = size + stop - first - (own >= 0 and self.first_copy[own] == tied[i].id)
            for j in range(stop - 1, first - 1, -1):  # merge from the back
                if copies[j] != own:
                    while earlier and rows[earlier - 1] > copies[j]:
                        earlier, to = earlier - 1, to - 1
                        rows[to] = rows[earlier]
                    to -= 1
                    rows[to] = copies[j]
        if n_tied > MOST_MERGED:
            for i in range(size):
                spare[i] = Neighbour(0, <int32_t> rows[i])
            sort(spare, size)
            for i in range(size):
                rows[i] = spare[i].id
        return size


def gather(job, const int64_t[::1] starts, const int64_t[::1] new_starts,
           const signed char[:, ::1] values, signed char[:, ::1] gathered):
    """Copy each of the job's queries' values to its place from `new_starts` on."""
    cdef Worker worker = join(job)
    cdef Py_ssize_t start, stop, query, size
    with nogil:
        while claim(&worker, &start, &stop):
            for query in range(start, stop):
                size = (new_starts[query + 1] - new_starts[query]) * values.shape[1]
                if size:
                    memcpy(&gathered[new_starts[query], 0], &values[starts[query], 0], size)
