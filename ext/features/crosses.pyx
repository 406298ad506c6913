"""Number the cells of crossed categories, and look rows up in them, by open addressing.

A cell's key is the sum of its columns' codes, each times a radix, so no two cells share one.
"""

import numpy as np

from job cimport Worker, claim, join, pace
from libc.stdint cimport int32_t, int64_t, uint64_t

ctypedef fused real:
    float
    double

cdef enum:
    BLOCK = 256  # rows that meet one cross after another, while its cells are in cache


cdef inline Py_ssize_t probe(
    const int32_t* slots, Py_ssize_t size, const int64_t* keys, int64_t key
) noexcept nogil:
    """Return the slot that names `key`, or else an empty one, which holds -1."""
    cdef Py_ssize_t slot = ((<uint64_t> key * 0x9E3779B97F4A7C15ULL >> 32) * size) >> 32
    while slots[slot] >= 0 and keys[slots[slot]] != key:
        slot = slot + 1 if slot + 1 < size else 0
    return slot


def number_cells(job, const int64_t[::1] keys):
    """Return each row's cell, counted in order of appearance, and each cell's key."""
    cdef Worker worker = join(job)
    cdef Py_ssize_t row, slot, n_cells = 0, n_rows = keys.shape[0]
    cell_array, key_array = np.empty(n_rows, np.intp), np.empty(n_rows + 1, np.int64)
    cdef Py_ssize_t[::1] cells = cell_array
    cdef int64_t[::1] distinct = key_array
    cdef int32_t[::1] slots = np.full(2 * n_rows + 1, -1, np.int32)
    with nogil:
        for row in range(n_rows):
            if row % 8192 == 0:
                pace(&worker)
            slot = probe(&slots[0], slots.shape[0], &distinct[0], keys[row])
            if slots[slot] < 0:
                slots[slot], distinct[n_cells] = n_cells, keys[row]
                n_cells += 1
            cells[row] = slots[slot]
    return cell_array, key_array[:n_cells]


cdef class Lookup:
    """The cells of all crosses, as `Crosses` has checked them.

    Each cross has three slots for each of its cells, and one more.
    """

    cdef const int64_t[::1] columns, sizes, starts, keys
    cdef const double[::1] lows
    cdef const int64_t[:, ::1] members, radices
    cdef const float[:, ::1] features
    cdef int32_t[::1] slots

    def __init__(self, columns, lows, sizes, members, radices, starts, keys, features):
        cdef Py_ssize_t cross, cell, size
        cdef int32_t* slots
        self.columns, self.lows, self.sizes = columns, lows, sizes
        self.members, self.radices = members, radices
        self.starts, self.keys, self.features = starts, keys, features
        self.slots = np.full(3 * len(keys) + len(members), -1, np.int32)
        for cross in range(self.members.shape[0]):
            slots = self.slots_of(cross, &size)
            for cell in range(self.starts[cross], self.starts[cross + 1]):
                slots[probe(slots, size, &self.keys[0], self.keys[cell])] = cell

    cdef inline int32_t* slots_of(self, Py_ssize_t cross, Py_ssize_t* size) noexcept nogil:
        size[0] = 3 * (self.starts[cross + 1] - self.starts[cross]) + 1
        return &self.slots[3 * self.starts[cross] + cross]

    def find(self, job, const real[:, :] values, float[:, ::1] out):
        """Write the features of each row's cells. Items are rows."""
        cdef Worker worker = join(job)
        cdef Py_ssize_t start, stop, count, row, j, cross, size, cell
        cdef Py_ssize_t width = self.features.shape[1], unseen = self.keys.shape[0]
        cdef int64_t[:, ::1] codes = np.empty(
            (min(<Py_ssize_t> BLOCK, out.shape[0]), self.columns.shape[0]), np.int64
        )
        cdef int64_t key
        cdef int32_t* slots
        cdef double code
        with nogil:
            while claim(&worker, &start, &stop):
                while start < stop:
                    count = min(<Py_ssize_t> BLOCK, stop - start)
                    for row in range(count):
                        for j in range(codes.shape[1]):
                            code = values[start + row, self.columns[j]] - self.lows[j]
                            size = self.sizes[j]
                            codes[row, j] = <int64_t> code if 0 <= code < size else size
                    for cross in range(self.members.shape[0]):
                        slots = self.slots_of(cross, &size)
                        for row in range(count):
                            key = 0
                            for j in range(self.members.shape[1]):
                                key += codes[row, self.members[cross, j]] * self.radices[cross, j]
                            cell = slots[probe(slots, size, &self.keys[0], key)]
                            cell = unseen if cell < 0 else cell
                            for j in range(width):
                                out[start + row, cross * width + j] = self.features[cell, j]
                    start += count
