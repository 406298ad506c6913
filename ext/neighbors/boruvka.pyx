"""The bookkeeping of Borůvka's algorithm; neighbors/_spanning.py runs the rounds.

Each row holds a candidate: its nearest row in another component, or -1 with a lower bound on that
distance. A component's shortest edge is certain once no row of it without a candidate could
still beat it. Each method takes time linear in the rows.
"""

import numpy as np

cimport cython
from edges cimport Edge, edge_between, higher_end, keep_shorter, lower_end, new_edges, no_edge
from filled cimport filled_floats, filled_ids
from job cimport Worker, join, pace
from libc.stdint cimport int32_t, uint8_t
from libc.stdlib cimport free

cdef enum:
    PACE_ROWS = 1 << 13


@cython.final
cdef class Components:
    """The components among the rows `ids`, numbered from 0, and the edges that joined them.

    `listed` holds each row's nearest rows in order, from row `first_listed` on. `known` edges are
    further candidates; the array is compacted in place as they become internal.
    """

    cdef readonly Py_ssize_t count, n_edges
    cdef readonly object component_array, caps_array, distance_array, candidate_array
    cdef readonly object ends_array, lengths_array
    cdef const int32_t[::1] ids, first_copy
    cdef const int32_t[:, ::1] listed
    cdef const double[:, ::1] listed_distance
    cdef Py_ssize_t first_listed, n_known, largest
    cdef int32_t[:, ::1] known, ends
    cdef double[::1] known_length, lengths, distance, caps
    cdef int32_t[::1] component, candidate, cursor, size, leader, renumber
    cdef int32_t[::1] live  # the first `n_live` are the rows that may have a candidate
    cdef Py_ssize_t n_live
    cdef Edge* shortest
    cdef uint8_t[::1] doubtful, searching

    def __cinit__(self, first_copy, ids, listed_distance, listed, Py_ssize_t first_listed,
                  known, known_length):
        cdef Py_ssize_t n_rows = len(first_copy), i
        self.count = len(ids)
        self.first_copy, self.ids = first_copy, ids
        self.listed, self.listed_distance = listed, listed_distance
        self.first_listed, self.n_known = first_listed, len(known)
        self.known, self.known_length = known, known_length
        self.component = self.component_array = filled_ids(n_rows, 0)
        for i in range(self.count):
            self.component[self.ids[i]] = <int32_t> i
        self.candidate = self.candidate_array = filled_ids(n_rows, -1)
        self.distance = self.distance_array = filled_floats(n_rows, 0)
        self.live, self.n_live = np.empty(self.count, np.int32), self.count
        self.live[:] = self.ids
        self.cursor = filled_ids(n_rows, 0)
        self.ends = self.ends_array = np.empty((n_rows - 1, 2), np.int32)
        self.lengths = self.lengths_array = np.empty(n_rows - 1)
        self.caps = self.caps_array = np.empty(self.count)
        self.shortest = new_edges(self.count)
        self.size, self.leader, self.renumber = filled_ids(3 * self.count, 1).reshape(3, -1)
        self.doubtful = np.empty(self.count, np.uint8)
        self.searching = np.empty(n_rows, np.uint8)

    def __dealloc__(self):
        free(self.shortest)

    cdef inline void consider(self, int32_t row, int32_t other, double length) noexcept nogil:
        cdef Edge edge = edge_between(row, other, length)
        keep_shorter(&self.shortest[self.component[row]], edge)
        keep_shorter(&self.shortest[self.component[other]], edge)

    cdef int refresh(self, Worker* worker) except -1 nogil:
        """Replace each candidate that has joined its row's component with the next listed row."""
        cdef const int32_t* component = &self.component[0]
        cdef const int32_t* first_copy = &self.first_copy[0]
        cdef const int32_t* listed
        cdef int32_t* candidate = &self.candidate[0]
        cdef int32_t* live = &self.live[0]
        cdef Py_ssize_t width = self.listed.shape[1], n_live = 0, i, cursor
        cdef int32_t row, other, own
        for i in range(self.n_live):
            if i % PACE_ROWS == 0:
                pace(worker)
            row = live[i]
            other, own = candidate[row], component[row]
            if other < 0 or component[other] == own:
                other, cursor = -1, self.cursor[row] if row >= self.first_listed else width
                if cursor < width:
                    listed = &self.listed[row, 0]
                    while cursor < width and component[first_copy[listed[cursor]]] == own:
                        cursor += 1
                    self.distance[row] = self.listed_distance[row, min(cursor, width - 1)]
                    self.cursor[row] = <int32_t> cursor + 1
                    other = first_copy[listed[cursor]] if cursor < width else -1
                candidate[row] = other
            if other >= 0:
                self.consider(row, other, self.distance[row])
                live[n_live] = row
                n_live += 1
        self.n_live = n_live
        return 0

    def propose(self, job):
        """Find each component's shortest candidate edge, and mark the rows that might beat it.

        Returns the number of components left in doubt. The largest is one, and never searches:
        the others' edges alone halve the count.
        """
        cdef Worker worker = join(job)
        cdef Py_ssize_t i, kept = 0, n_doubtful = 0
        cdef int32_t row, other
        with nogil:
            for i in range(self.count):
                self.shortest[i] = no_edge()
                self.doubtful[i] = i == self.largest
            for i in range(self.n_known):
                row, other = self.known[i, 0], self.known[i, 1]
                if self.component[row] != self.component[other]:
                    self.consider(row, other, self.known_length[i])
                    self.known[kept, 0], self.known[kept, 1] = row, other
                    self.known_length[kept] = self.known_length[i]
                    kept += 1
            self.n_known = kept
            self.refresh(&worker)
            self.mark_searchers()
            for i in range(self.count):
                self.caps[i] = self.shortest[i].length
                n_doubtful += self.doubtful[i]
        return n_doubtful

    cdef void mark_searchers(self) noexcept nogil:
        cdef const int32_t* ids = &self.ids[0]
        cdef const int32_t* component = &self.component[0]
        cdef const int32_t* candidate = &self.candidate[0]
        cdef const double* distance = &self.distance[0]
        cdef const Edge* shortest = self.shortest
        cdef uint8_t* searching = &self.searching[0]
        cdef uint8_t* doubtful = &self.doubtful[0]
        cdef Py_ssize_t count = self.ids.shape[0], largest = self.largest, i
        cdef int32_t row, own
        cdef bint may_beat
        for i in range(count):
            row = ids[i]
            own = component[row]
            may_beat = distance[row] <= shortest[own].length
            searching[row] = (candidate[row] < 0) & (own != largest) & may_beat
            doubtful[own] |= searching[row]

    def searchers(self, const int32_t[::1] among):
        """Return those of the rows `among` that `propose` marked, in the same order."""
        array = np.empty(among.shape[0], np.int32)
        cdef int32_t[::1] marked = array
        cdef Py_ssize_t i, count = 0
        for i in range(among.shape[0]):
            marked[count] = among[i]
            count += self.searching[among[i]]
        return array[:count]

    def translate(self, const int32_t[::1] rows, const int32_t[::1] ids):
        """Turn the candidates of `rows` from positions in `ids` into rows."""
        cdef Py_ssize_t i
        for i in range(rows.shape[0]):
            if self.candidate[rows[i]] >= 0:
                self.candidate[rows[i]] = ids[self.candidate[rows[i]]]

    def resolve(self, const int32_t[::1] searchers):
        """Take in the candidates that the searchers found. Once all are in, no doubt is left."""
        cdef Py_ssize_t i
        cdef int32_t row
        for i in range(searchers.shape[0]):
            row = searchers[i]
            self.doubtful[self.component[row]] = False
            if self.candidate[row] >= 0:
                self.consider(row, self.candidate[row], self.distance[row])
                self.live[self.n_live] = row
                self.n_live += 1

    cdef inline int32_t find(self, int32_t component) noexcept nogil:
        while self.leader[component] != component:
            self.leader[component] = self.leader[self.leader[component]]
            component = self.leader[component]
        return component

    def merge(self, job):
        """Add every certain edge, and number the components afresh."""
        cdef Worker worker = join(job)
        cdef Py_ssize_t i, count = 0
        cdef int32_t row, other, a, b
        with nogil:
            for i in range(self.count):
                self.leader[i] = <int32_t> i
            for i in range(self.count):
                if i % PACE_ROWS == 0:
                    pace(&worker)
                if self.doubtful[i]:
                    continue
                row, other = lower_end(self.shortest[i]), higher_end(self.shortest[i])
                a, b = self.find(self.component[row]), self.find(self.component[other])
                if a != b:
                    self.leader[max(a, b)] = min(a, b)
                    self.size[min(a, b)] += self.size[max(a, b)]
                    self.ends[self.n_edges, 0], self.ends[self.n_edges, 1] = row, other
                    self.lengths[self.n_edges] = self.shortest[i].length
                    self.n_edges += 1
            self.largest = 0
            for i in range(self.count):  # a leader precedes its followers
                if self.leader[i] == i:
                    self.renumber[i], self.size[count] = <int32_t> count, self.size[i]
                    if self.size[count] > self.size[self.largest]:
                        self.largest = count
                    count += 1
                else:
                    self.renumber[i] = self.renumber[self.leader[i]]
            self.count = count
            for i in range(self.ids.shape[0]):
                self.component[self.ids[i]] = self.renumber[self.component[self.ids[i]]]
