"""Spread labels along optimum paths from seeds, by Dijkstra's algorithm (1959).

Every arc runs both ways. Rows are taken by (cost, index), and a row changes hands only for a
strictly cheaper path. The time is that of the arcs, plus a heap's for the rows.
"""

import numpy as np

from job cimport Worker, join, pace
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

cdef enum:
    PACE_ROWS = 1 << 9


cdef struct Heap:
    int32_t* rows
    int32_t* places  # of each row in `rows`; -1 before it enters
    const double* costs
    Py_ssize_t size


cdef inline bint before(const Heap* heap, int32_t a, int32_t b) noexcept nogil:
    return (heap.costs[a] < heap.costs[b]) | ((heap.costs[a] == heap.costs[b]) & (a < b))


cdef inline void put(Heap* heap, Py_ssize_t place, int32_t row) noexcept nogil:
    heap.rows[place], heap.places[row] = row, <int32_t> place


cdef inline void rise(Heap* heap, Py_ssize_t place, int32_t row) noexcept nogil:
    while place and before(heap, row, heap.rows[(place - 1) // 2]):
        put(heap, place, heap.rows[(place - 1) // 2])
        place = (place - 1) // 2
    put(heap, place, row)


cdef inline void update(Heap* heap, int32_t row) noexcept nogil:
    """Enter a row, or move it up after its cost has fallen."""
    if heap.places[row] < 0:
        heap.places[row] = <int32_t> heap.size
        heap.size += 1
    rise(heap, heap.places[row], row)


cdef inline int32_t pop(Heap* heap) noexcept nogil:
    """Take the first row. The gap sinks to the bottom, and the last row rises from there."""
    cdef int32_t first = heap.rows[0]
    cdef Py_ssize_t gap = 0, child
    heap.size -= 1
    while 2 * gap + 1 < heap.size:
        child = 2 * gap + 1
        child += before(heap, heap.rows[child + 1], heap.rows[child])
        put(heap, gap, heap.rows[child])
        gap = child
    if gap < heap.size:
        rise(heap, gap, heap.rows[heap.size])
    return first


cdef inline void offer(Heap* heap, double* costs, int32_t* labels, int32_t row, int32_t other,
                       double length, bint summed) noexcept nogil:
    cdef double cost = costs[row] + length if summed else max(costs[row], length)
    if cost < costs[other] or labels[other] < 0:
        costs[other], labels[other] = cost, labels[row]
        update(heap, other)


def spread(job, const int32_t[:, ::1] ids, const double[:, ::1] lengths, int32_t[::1] labels,
           bint summed):
    """Give each row whose label is -1 that of the seed with the cheapest path, if there is a path.

    Row i has arcs to ids[i], where -1 is no arc. A path costs the sum of its `lengths` if
    `summed`, and else the largest.
    """
    cdef Worker worker = join(job)
    cdef Py_ssize_t n = ids.shape[0], k = ids.shape[1], j, arc, taken = 0
    cdef int64_t[::1] starts = np.zeros(n + 2, np.int64)  # of the arcs into each row
    cdef int32_t[::1] sources = np.empty(n * k, np.int32)
    cdef double[::1] back_lengths = np.empty(n * k), costs = np.empty(n)
    cdef int32_t[:, ::1] room = np.full((2, n), -1, np.int32)
    cdef Heap heap = Heap(&room[0, 0], &room[1, 0], &costs[0], 0)
    cdef int32_t row
    with nogil:
        for row in range(n):
            if row % PACE_ROWS == 0:
                pace(&worker)
            for j in range(k):
                starts[ids[row, j] + 2] += ids[row, j] >= 0
        for row in range(n):
            starts[row + 2] += starts[row + 1]
        for row in range(n):
            if row % PACE_ROWS == 0:
                pace(&worker)
            for j in range(k):
                if ids[row, j] >= 0:
                    arc = starts[ids[row, j] + 1]
                    starts[ids[row, j] + 1] += 1
                    sources[arc], back_lengths[arc] = row, lengths[row, j]
            costs[row] = 0 if labels[row] >= 0 else INFINITY
            if labels[row] >= 0:
                update(&heap, row)

        while heap.size:
            taken += 1
            if taken % PACE_ROWS == 0:
                pace(&worker)
            row = pop(&heap)
            for j in range(k):
                if ids[row, j] >= 0:
                    offer(&heap, &costs[0], &labels[0], row, ids[row, j], lengths[row, j], summed)
            for arc in range(starts[row], starts[row + 1]):
                offer(&heap, &costs[0], &labels[0], row, sources[arc], back_lengths[arc], summed)
