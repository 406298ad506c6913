"""The optimum-path forest, from the minimum spanning tree (Papa, Falcão and Suzuki 2009).

A path costs its longest arc, so optimum paths lie on the spanning tree. On a tree the competition
needs no queue: a row's best path comes either from below or from above, and one sweep in each
direction finds both. Linear time.
"""

import numpy as np

from filled cimport filled_floats, filled_ids
from job cimport Worker, join, pace
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

cdef enum:
    PACE_ROWS = 1 << 13


def rooted(job, const int32_t[:, ::1] ends, const double[::1] lengths):
    """Root a spanning tree at row 0, by plucking its leaves.

    Returns each row's parent (-1 for the root), the length of that edge, and the other rows with
    children before their parents. The result does not depend on the order of the edges.
    """
    cdef Worker worker = join(job)
    cdef Py_ssize_t n = ends.shape[0] + 1, i, count = 0
    arrays = filled_ids(n, -1), filled_floats(n, 0), np.empty(n - 1, np.int32)
    cdef int32_t[::1] parent = arrays[0], order = arrays[2]
    cdef double[::1] length = arrays[1]
    # Per row, its number of edges and their XOR: at a leaf, that is its one edge.
    cdef int32_t[:, ::1] incident = filled_ids(2 * n, 0).reshape(n, 2)
    cdef int32_t row, edge, side
    with nogil:
        for i in range(n - 1):
            for side in range(2):
                incident[ends[i, side], 0] += 1
                incident[ends[i, side], 1] ^= <int32_t> i
        for i in range(1, n):
            if i % PACE_ROWS == 0:
                pace(&worker)
            row = <int32_t> i
            while 0 < row <= i and incident[row, 0] == 1:
                edge = incident[row, 1]
                parent[row], length[row] = ends[edge, 0] ^ ends[edge, 1] ^ row, lengths[edge]
                order[count] = row
                count += 1
                incident[row, 0] = 0
                row = parent[row]
                incident[row, 0] -= 1
                incident[row, 1] ^= edge
    if count != n - 1:
        raise ValueError("The edges do not form a spanning tree.")
    return arrays


def compete(job, const int32_t[::1] parent, const double[::1] length, const int32_t[::1] order,
            const int32_t[::1] labels):
    """Return each row's path cost and predecessor; a prototype has cost 0 and predecessor -1."""
    cdef Worker worker = join(job)
    cdef Py_ssize_t n = parent.shape[0], i
    arrays = filled_floats(n, INFINITY), filled_ids(n, -1)
    cdef double[::1] cost = arrays[0]
    cdef int32_t[::1] predecessor = arrays[1]
    cdef int32_t row, above
    with nogil:
        for row in range(1, n):
            if labels[row] != labels[parent[row]]:
                cost[row] = cost[parent[row]] = 0
        pace(&worker)
        for i in range(n - 1):
            row, above = order[i], parent[order[i]]
            if max(cost[row], length[row]) < cost[above]:
                cost[above], predecessor[above] = max(cost[row], length[row]), row
        pace(&worker)
        for i in range(n - 2, -1, -1):
            row, above = order[i], parent[order[i]]
            if max(cost[above], length[row]) < cost[row]:
                cost[row], predecessor[row] = max(cost[above], length[row]), above
    return arrays


def describe(const double[::1] costs, const int32_t[::1] predecessors):
    """Return the predecessors, and the ascending prototypes, as NumPy's own kind of index."""
    arrays = np.empty((2, costs.shape[0]), np.intp)
    cdef Py_ssize_t[:, ::1] both = arrays
    cdef Py_ssize_t row, n_prototypes = 0
    for row in range(costs.shape[0]):
        both[0, row], both[1, n_prototypes] = predecessors[row], row
        n_prototypes += (predecessors[row] < 0) & (costs[row] == 0)
    return arrays[0], arrays[1, :n_prototypes]


cdef struct Costed:
    uint64_t bits
    int32_t id


cdef bint sort_by_byte(const Costed* rows, Py_ssize_t count, int shift, Costed* into) \
        noexcept nogil:
    """Sort stably by the byte at `shift`; false, with nothing written, if all rows share it."""
    cdef Py_ssize_t starts[257]
    cdef Py_ssize_t i
    for i in range(257):
        starts[i] = 0
    for i in range(count):
        starts[(rows[i].bits >> shift & 255) + 1] += 1
    for i in range(256):
        if starts[i + 1] == count:
            return False
        starts[i + 1] += starts[i]
    for i in range(count):
        into[starts[rows[i].bits >> shift & 255]] = rows[i]
        starts[rows[i].bits >> shift & 255] += 1
    return True


def rank(job, const double[::1] costs, const int32_t[::1] ids):
    """Rank the positive costs of the rows `ids` from 1; every other row gets 0.

    Positive floats rise with their bits, so they are sorted a byte at a time, the lowest first.
    """
    cdef Worker worker = join(job)
    array = filled_ids(costs.shape[0], 0)
    cdef int32_t[::1] ranks = array
    cdef Costed* memory = <Costed*> malloc(2 * ids.shape[0] * sizeof(Costed))
    cdef Costed* rows = memory
    cdef Costed* spare = memory + ids.shape[0]
    cdef Py_ssize_t i, count = 0
    cdef int32_t latest = 0
    cdef int shift
    if memory == NULL:
        raise MemoryError
    try:
        with nogil:
            for i in range(ids.shape[0]):
                memcpy(&rows[count].bits, &costs[ids[i]], 8)
                rows[count].id = ids[i]
                count += costs[ids[i]] > 0
            for shift in range(0, 64, 8):
                pace(&worker)
                if sort_by_byte(rows, count, shift, spare):
                    rows, spare = spare, rows
            for i in range(count):
                latest += i == 0 or rows[i].bits != rows[i - 1].bits
                ranks[rows[i].id] = latest
    finally:
        free(memory)
    return array
