"""The linear passes before and after Borůvka's rounds, which see only the first copy of a row."""

import numpy as np

from filled cimport filled_ids
from job cimport Worker, claim, join, pace
from libc.stdint cimport int32_t
from libc.stdlib cimport free, malloc
from neighbours cimport Neighbour, closer, sort_many


def among_first_copies(const int32_t[::1] parents, const double[::1] lengths,
                       const int32_t[::1] distinct, Py_ssize_t room):
    """List a rooted tree's edges among the rows `distinct`, in arrays for `room` edges."""
    arrays = np.empty((room, 2), np.int32), np.empty(room)
    cdef int32_t[:, ::1] ends = arrays[0]
    cdef double[::1] edge_lengths = arrays[1]
    cdef Py_ssize_t i
    cdef int32_t row
    for i in range(distinct.shape[0] - 1):
        row = distinct[i + 1]
        ends[i, 0], ends[i, 1] = min(row, parents[row]), max(row, parents[row])
        edge_lengths[i] = lengths[row]
    return arrays


def attach_copies(int32_t[:, ::1] ends, double[::1] lengths, const int32_t[::1] first_copy,
                  Py_ssize_t n_distinct, const double[::1] cores):
    """Fill the last edges: each later copy joins the lowest row at distance 0 from it.

    That is its first copy, unless a different row is so close that the distance rounds to 0.
    """
    cdef Py_ssize_t edge, row
    if n_distinct == first_copy.shape[0]:
        return
    cdef int32_t[::1] lowest = np.empty(first_copy.shape[0], np.int32)
    lowest[:] = first_copy
    for edge in range(n_distinct - 1):
        if lengths[edge] == 0:
            lowest[ends[edge, 1]] = min(lowest[ends[edge, 1]], ends[edge, 0])
    edge = n_distinct - 1
    for row in range(first_copy.shape[0]):
        if first_copy[row] != row:
            ends[edge, 0], ends[edge, 1] = lowest[first_copy[row]], <int32_t> row
            lengths[edge] = 0 if cores is None else cores[row]
            edge += 1


def core_distances(const int32_t[::1] rows, const double[:, ::1] distances,
                   const int32_t[:, ::1] listed, const int32_t[::1] first_copy,
                   Py_ssize_t min_samples):
    """Give each row the distance that reaches `min_samples` rows, with all copies and itself.

    Each of the first copies `rows` lists enough of the nearest others of them.
    """
    array = np.empty(first_copy.shape[0])
    cdef double[::1] cores = array
    cdef int32_t[::1] n_copies = filled_ids(first_copy.shape[0], 0)
    cdef Py_ssize_t i, place, reached
    for i in range(first_copy.shape[0]):
        n_copies[first_copy[i]] += 1
    for i in range(rows.shape[0]):
        place, reached = 0, n_copies[rows[i]]
        while reached < min_samples:
            place, reached = place + 1, reached + n_copies[listed[rows[i], place]]
        cores[rows[i]] = distances[rows[i], place - 1] if place else 0
    for i in range(first_copy.shape[0]):
        cores[i] = cores[first_copy[i]]
    return array


def order_by_reachability(job, const int32_t[::1] rows, double[:, ::1] distances,
                          int32_t[:, ::1] listed, const double[::1] cores):
    """Turn the lists of the rows nearest to the job's `rows` into lists of the most reachable ones.

    No unlisted row comes before a list's last entry. Entries that move past that place become the
    row itself, which leaves only their distance, as a lower bound.
    """
    cdef Worker worker = join(job)
    cdef Py_ssize_t k = listed.shape[1], start, stop, at, i, count
    cdef Neighbour* entries = new_neighbours(2 * k)
    cdef Neighbour last
    cdef int32_t row, other
    try:
        with nogil:
            while claim(&worker, &start, &stop):
                for at in range(start, stop):
                    row = rows[at]
                    last, count = Neighbour(distances[row, k - 1], listed[row, k - 1]), 0
                    for i in range(k):
                        other = listed[row, i]
                        entries[count].id = other
                        entries[count].distance = max(distances[row, i], cores[row], cores[other])
                        count += not closer(last, entries[count])
                    sort_many(entries, entries + k, count)
                    for i in range(k):
                        distances[row, i] = entries[i].distance if i < count else last.distance
                        listed[row, i] = entries[i].id if i < count else row
    finally:
        free(entries)


def in_rising_order(job, const int32_t[:, ::1] ends, const double[::1] weights):
    """Return the edges and their weights, ordered by (weight, lower end, higher end)."""
    cdef Worker worker = join(job)
    cdef Py_ssize_t count = ends.shape[0], side, i
    arrays = np.empty((count, 2), np.intp), np.empty(count)
    cdef Py_ssize_t[:, ::1] new_ends = arrays[0]
    cdef double[::1] new_weights = arrays[1]
    cdef int32_t[:, ::1] orders = np.empty((2, count), np.int32)
    cdef int32_t[::1] starts = np.empty(count + 2, np.int32)
    cdef Neighbour* entries = new_neighbours(2 * count + 1)
    cdef int32_t edge
    try:
        with nogil:
            for side in range(1, -1, -1):  # a counting sort by each end
                pace(&worker)
                starts[:] = 0
                for i in range(count):
                    starts[ends[i, side] + 1] += 1
                for i in range(count):
                    starts[i + 1] += starts[i]
                for i in range(count):
                    edge = <int32_t> i if side else orders[1, i]
                    orders[side, starts[ends[edge, side]]] = edge
                    starts[ends[edge, side]] += 1
            for i in range(count):
                entries[i] = Neighbour(weights[orders[0, i]], <int32_t> i)
            pace(&worker)
            sort_many(entries, entries + count, count)
            for i in range(count):
                edge, new_weights[i] = orders[0, entries[i].id], entries[i].distance
                new_ends[i, 0], new_ends[i, 1] = ends[edge, 0], ends[edge, 1]
    finally:
        free(entries)
    return arrays


cdef Neighbour* new_neighbours(Py_ssize_t count) except NULL:
    cdef Neighbour* entries = <Neighbour*> malloc(count * sizeof(Neighbour))
    if entries == NULL:
        raise MemoryError
    return entries
