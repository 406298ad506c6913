"""The optimum-path forest, from the minimum spanning tree (Papa, Falcão and Suzuki 2009).

A path costs its longest arc, so optimum paths lie on the spanning tree. On a tree the competition
needs no queue: a row's best path comes either from below or from above, and one sweep in each
direction finds both. Linear time.
"""

import numpy as np

from job cimport Worker, join, pace
from libc.math cimport INFINITY
from libc.stdint cimport int32_t

cdef enum:
    PACE_ROWS = 1 << 13


def hang(job, const int32_t[:, ::1] ends, const double[::1] lengths):
    """Root a spanning tree at row 0, by plucking its leaves.

    Returns each row's parent (-1 for the root), the length of that edge, and the other rows with
    children before their parents. The result does not depend on the order of the edges.
    """
    cdef Worker worker = join(job)
    cdef Py_ssize_t n = ends.shape[0] + 1, i, count = 0
    arrays = np.full(n, -1, np.int32), np.zeros(n), np.empty(n - 1, np.int32)
    cdef int32_t[::1] parent = arrays[0], order = arrays[2]
    cdef double[::1] length = arrays[1]
    # Per row, its number of edges and their XOR: at a leaf, that is its one edge.
    cdef int32_t[:, ::1] incident = np.zeros((n, 2), np.int32)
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


def compete(const int32_t[::1] parent, const double[::1] length, const int32_t[::1] order,
            const int32_t[::1] labels):
    """Return each row's path cost and predecessor; a prototype has cost 0 and predecessor -1."""
    cdef Py_ssize_t n = parent.shape[0], i
    arrays = np.full(n, INFINITY), np.full(n, -1, np.int32)
    cdef double[::1] cost = arrays[0]
    cdef int32_t[::1] predecessor = arrays[1]
    cdef int32_t row, above
    with nogil:
        for row in range(1, n):
            if labels[row] != labels[parent[row]]:
                cost[row] = cost[parent[row]] = 0
        for i in range(n - 1):
            row, above = order[i], parent[order[i]]
            if max(cost[row], length[row]) < cost[above]:
                cost[above], predecessor[above] = max(cost[row], length[row]), row
        for i in range(n - 2, -1, -1):
            row, above = order[i], parent[order[i]]
            if max(cost[above], length[row]) < cost[row]:
                cost[row], predecessor[row] = max(cost[above], length[row]), above
    return arrays


def rank(const double[::1] costs, const int32_t[::1] ids, const Py_ssize_t[::1] order):
    """Rank the costs of the rows `ids` from 1, given the `order` that sorts them; the rest 0."""
    array = np.zeros(costs.shape[0], np.int32)
    cdef int32_t[::1] ranks = array
    cdef int32_t count = 0
    cdef Py_ssize_t i
    with nogil:
        for i in range(order.shape[0]):
            count += i == 0 or costs[ids[order[i]]] != costs[ids[order[i - 1]]]
            ranks[ids[order[i]]] = count
    return array
