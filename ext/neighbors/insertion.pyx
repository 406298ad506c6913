"""The bookkeeping of adding a few rows to a spanning tree; _spanning.py runs the searches.

Treat the m new rows as one vertex. Inserting a vertex takes one sweep (Chin and Houck 1978), and
every edge that survives it is also in the real tree, since merging vertices only closes cycles.
That leaves m components with one new row each, which Prim's algorithm joins twice: first by the
edges at hand, to bound the search for the others, and then by all. Time is O(n + m^2).
"""

import numpy as np

cimport cython
from edges cimport (
    Edge, edge_between, higher_end, keep_shorter, lower_end, new_edges, no_edge, shorter,
)
from filled cimport filled_floats, filled_ids
from job cimport Worker, join, pace
from libc.stdint cimport int32_t, uint8_t
from libc.stdlib cimport free

cdef enum:
    PACE_ROWS = 1 << 13
    # An old row has two edges: to its parent, and to its nearest new row.
    UPWARD = 0
    OUTWARD = 1


@cython.final
cdef class Insertion:
    """The tree of the old rows, as forest.rooted gave it, and the ascending rows `new`.

    Only first copies take part; the edges of later ones are left for the caller to fill in.
    """

    cdef readonly object ends_array, lengths_array
    cdef const int32_t[::1] parent, order, first_copy, new, nearest
    cdef const double[::1] length, distance
    cdef int32_t[::1] component, turn
    cdef int32_t[:, ::1] ends
    cdef double[::1] lengths
    cdef uint8_t[:, ::1] dropped
    cdef Edge* between  # m x m: the shortest known edge between each two components
    cdef Edge* taken
    cdef Py_ssize_t n_edges

    def __cinit__(self, parent, length, order, first_copy, new):
        self.parent, self.length, self.order = parent, length, order
        self.first_copy, self.new = first_copy, new
        self.component = filled_ids(len(first_copy), -1)
        self.ends = self.ends_array = np.empty((len(first_copy) - 1, 2), np.int32)
        self.lengths = self.lengths_array = np.empty(len(first_copy) - 1)
        self.dropped = np.empty((len(parent), 2), np.uint8)
        self.dropped[:] = False
        self.turn = np.empty(len(new), np.int32)
        self.between = new_edges(len(new) * len(new))
        self.taken = new_edges(len(new))

    def __dealloc__(self):
        free(self.between)
        free(self.taken)

    cdef inline Edge edge(self, int32_t row, bint way) noexcept nogil:
        if way == UPWARD:
            return edge_between(row, self.parent[row], self.length[row])
        return edge_between(row, self.new[self.nearest[row]], self.distance[row])

    cdef inline void add(self, Edge edge) noexcept nogil:
        self.ends[self.n_edges, 0], self.ends[self.n_edges, 1] = lower_end(edge), higher_end(edge)
        self.lengths[self.n_edges] = edge.length
        self.n_edges += 1

    cdef inline void link(self, Py_ssize_t a, Py_ssize_t b, Edge edge) noexcept nogil:
        keep_shorter(self.between + a * self.new.shape[0] + b, edge)
        keep_shorter(self.between + b * self.new.shape[0] + a, edge)

    def insert(self, job, const double[::1] distance, const int32_t[::1] nearest):
        """Find the components, given each old row's `nearest` position in `new`."""
        cdef Worker worker = join(job)
        cdef Py_ssize_t[::1] worst = np.empty(self.parent.shape[0], np.intp)
        cdef int32_t row, own
        self.nearest, self.distance = nearest, distance
        with nogil:
            self.break_cycles(&worker, &worst[0])
            self.label()
            for row in range(self.parent.shape[0]):
                if row % PACE_ROWS == 0:
                    pace(&worker)
                if self.first_copy[row] != row:
                    continue
                own = self.component[row]
                if not self.dropped[row, OUTWARD]:
                    self.add(self.edge(row, OUTWARD))
                else:
                    self.link(own, nearest[row], self.edge(row, OUTWARD))
                if row and not self.dropped[row, UPWARD]:
                    self.add(self.edge(row, UPWARD))
                elif row:
                    self.link(own, self.component[self.parent[row]], self.edge(row, UPWARD))

    cdef int break_cycles(self, Worker* worker, Py_ssize_t* worst) except -1 nogil:
        """Each old edge closes one cycle through the new vertex; drop that cycle's longest edge.

        `worst` has room for each row's longest edge on its way to that vertex, as 2 * row + way.
        """
        cdef Py_ssize_t i, row, above, via_row, direct, longest
        for row in range(self.parent.shape[0]):
            worst[row] = 2 * row + OUTWARD
        for i in range(self.order.shape[0]):
            if i % PACE_ROWS == 0:
                pace(worker)
            row = self.order[i]
            if self.first_copy[row] == row:
                above = self.parent[row]
                via_row, direct = self.longer(worst[row], 2 * row + UPWARD), worst[above]
                longest = self.longer(via_row, direct)
                self.dropped[longest // 2, longest % 2] = True
                worst[above] = via_row + direct - longest  # the other of the two
        return 0

    cdef inline Py_ssize_t longer(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        return b if shorter(self.edge(a // 2, a % 2), self.edge(b // 2, b % 2)) else a

    cdef void label(self) noexcept nogil:
        """Spread each new row's number along the edges that were kept: up the tree, then down."""
        cdef Py_ssize_t i
        cdef int32_t row
        for i in range(self.new.shape[0]):
            self.component[self.new[i]] = <int32_t> i
        for row in range(self.parent.shape[0]):
            if self.first_copy[row] == row and not self.dropped[row, OUTWARD]:
                self.component[row] = self.nearest[row]
        for i in range(self.order.shape[0]):
            row = self.order[i]
            if self.component[row] >= 0 and not self.dropped[row, UPWARD]:
                self.component[self.parent[row]] = self.component[row]
        for i in range(self.order.shape[0] - 1, -1, -1):
            row = self.order[i]
            if self.component[row] < 0:
                self.component[row] = self.component[self.parent[row]]

    def draft(self, job, const double[:, ::1] distances, const int32_t[:, ::1] positions):
        """Join the components by the edges known so far, and those given among the new rows.

        Returns each row's key, its component's turn in Prim's algorithm, and the length of the
        edge taken at each turn. Two components are then connected within the greatest of the
        lengths from after the one's key up to the other's, and no longer edge can join them.
        """
        cdef Worker worker = join(job)
        cdef Py_ssize_t m = self.new.shape[0], a, b
        arrays = np.empty(self.component.shape[0], np.int32), filled_floats(m, 0)
        cdef int32_t[::1] keys = arrays[0]
        cdef double[::1] heights = arrays[1]
        with nogil:
            for a in range(m):
                for b in range(m):
                    self.link(a, positions[a, b], edge_between(
                        self.new[a], self.new[positions[a, b]], distances[a, b]
                    ))
            self.prim()
            for a in range(1, m):
                heights[self.turn[a]] = self.taken[a].length
            pace(&worker)
            for a in range(keys.shape[0]):
                keys[a] = self.turn[self.component[self.first_copy[a]]]
        return arrays

    def connect(self, const double[:, ::1] distances, const int32_t[:, ::1] found):
        """Join the components for good, given what search.nearest_of_each found."""
        cdef Py_ssize_t a, key
        cdef int32_t row
        for a in range(self.new.shape[0]):
            for key in range(self.new.shape[0]):
                if (row := found[self.turn[a], key]) >= 0:
                    self.link(a, self.component[row], edge_between(
                        self.new[a], row, distances[self.turn[a], key]
                    ))
        self.prim()
        for a in range(1, self.new.shape[0]):
            self.add(self.taken[a])

    cdef void prim(self) noexcept nogil:
        """Grow a tree from component 0: each other one gets its `turn` and the edge `taken`."""
        cdef Py_ssize_t m = self.new.shape[0], turn, other, latest = 0, nearest
        for other in range(m):
            self.turn[other], self.taken[other] = 0, no_edge()
        for turn in range(1, m):
            nearest = 0
            for other in range(1, m):
                if not self.turn[other]:
                    keep_shorter(&self.taken[other], self.between[latest * m + other])
                    if shorter(self.taken[other], self.taken[nearest]):
                        nearest = other
            self.turn[nearest], latest = <int32_t> turn, nearest
