"""The conquest of a k-nearest-neighbour graph from its density peaks (Rocha et al. 2009).

Each row starts at its density minus 1, and rows are taken by (falling value, index). One that is
not yet conquered becomes a root, at its full density. It offers each neighbour min(its value, the
neighbour's density). Arcs between equal densities run both ways.

The first offer that a row accepts is its best, and every value is some row's density. So one sort
stands in for the heap, and the time is linear in the arcs.
"""

import numpy as np

cimport cython
from job cimport Worker, claim, join, pace, tl_lowest_bit, tl_prefetch
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memset
from ranking cimport Keyed, RankSet, add, discard, empty_set, falling, least, sort_stably, words_for

cdef enum:
    PACE_ROWS = 1 << 9
    AHEAD = 8  # ranks between the row being taken and the one whose arcs are fetched


cdef struct Row:  # together, since rows are met in no order and memory sets the pace
    double density, value
    int32_t rank, tree, next_in_tree
    bint is_tied  # another row has its density


cdef struct Arc:
    int32_t row, place  # it leads to ids[row, place]


cdef inline double strength(double weight) noexcept nogil:
    """Return 1 / weight, short of overflow. An arc between copies does not count."""
    return 1 / max(weight, 1e-290) if weight else 0


@cython.final
cdef class Conquest:
    """One thread's room for conquering the graph `ids`, with any k up to its width."""

    cdef Worker worker
    cdef const int32_t[:, ::1] ids
    cdef const int32_t* classes  # NULL, or no row conquers one of another class
    cdef Py_ssize_t n, k, n_trees
    cdef dict memory
    cdef Row* rows
    cdef unsigned char* is_free
    cdef Keyed* by_density
    cdef int32_t[::1] roots, sizes  # of each tree
    cdef Arc* back_arcs  # the arcs between equal densities, grouped by the row that they reach
    cdef int64_t[::1] back_starts
    cdef RankSet waiting  # ranks of the conquered rows whose value is their own density
    cdef RankSet level    # the conquered rows of the greatest value, which are taken first

    def __init__(self, job, const int32_t[:, ::1] ids):
        cdef Py_ssize_t n = ids.shape[0]
        self.worker, self.ids, self.n, self.memory = join(job), ids, n, {}
        self.rows = <Row*> self.zeros("rows", n * sizeof(Row))
        self.is_free = <unsigned char*> self.zeros("is_free", n)
        self.by_density = <Keyed*> self.zeros("by_density", 2 * n * sizeof(Keyed))
        self.roots, self.sizes = np.empty((2, n), np.int32)
        self.back_starts = np.empty(n + 1, np.int64)
        self.waiting = empty_set(<uint64_t*> self.zeros("waiting", 8 * words_for(n)), n)
        self.level = empty_set(<uint64_t*> self.zeros("level", 8 * words_for(n)), n)

    cdef void* zeros(self, str name, Py_ssize_t n_bytes) except NULL:
        """Return memory that lasts until `name` is used again."""
        cdef uint64_t[::1] words = np.zeros(n_bytes // 8 + 1, np.uint64)
        self.memory[name] = words
        return &words[0]

    cdef int run(self, const double* densities, Py_ssize_t k) except -1 nogil:
        cdef Py_ssize_t i
        cdef Row* row
        self.k = k
        memset(self.is_free, True, self.n)
        for i in range(self.n):
            self.by_density[i] = falling(densities[i], <int32_t> i)
            self.rows[i].density, self.rows[i].is_tied = densities[i], False
        sort_stably(&self.worker, self.by_density, self.by_density + self.n, self.n)
        for i in range(self.n):
            row = self.ranked(i)
            row.rank = <int32_t> i
            if i and self.by_density[i].key == self.by_density[i - 1].key:
                row.is_tied = self.ranked(i - 1).is_tied = True

        memset(&self.back_starts[0], 0, (self.n + 1) * sizeof(int64_t))
        self.visit_level_arcs(densities, False)
        for i in range(self.n):
            self.back_starts[i + 1] += self.back_starts[i]
        if self.back_starts[self.n]:
            with gil:
                self.back_arcs = <Arc*> self.zeros("arcs", self.back_starts[self.n] * sizeof(Arc))
            self.visit_level_arcs(densities, True)
        return self.grow_trees()

    cdef inline Row* ranked(self, Py_ssize_t rank) noexcept nogil:
        return self.rows + self.by_density[rank].row

    cdef int visit_level_arcs(self, const double* densities, bint filling) except -1 nogil:
        """Count the arcs between equal densities by their end, or fill them in."""
        cdef int32_t row, other, place
        for row in range(self.n):
            if row % PACE_ROWS == 0:
                pace(&self.worker)
            for place in range(self.k if self.rows[row].is_tied else 0):
                other = self.ids[row, place]
                if densities[other] == densities[row]:
                    self.back_starts[other] += -1 if filling else 1
                    if filling:
                        self.back_arcs[self.back_starts[other]] = Arc(row, place)
        return 0

    cdef int grow_trees(self) except -1 nogil:
        cdef Py_ssize_t peak = 0, taken, j
        cdef int32_t row
        self.n_trees = 0
        for taken in range(self.n):
            if taken % PACE_ROWS == 0:
                pace(&self.worker)
            row = <int32_t> least(&self.level)
            if row >= 0:
                discard(&self.level, row)
            else:
                while peak < self.n and not self.is_free[self.by_density[peak].row]:
                    peak += 1
                row = self.begin_level(peak)
            for j in range(0, self.k, 64):
                self.offer_each(row, &self.ids[row, j], min(self.k - j, 64))
            if self.rows[row].is_tied:
                for j in range(self.back_starts[row], self.back_starts[row + 1]):
                    self.offer_each(row, &self.back_arcs[j].row, 1)
        return 0

    cdef inline int32_t begin_level(self, Py_ssize_t peak) noexcept nogil:
        """Return the best waiting row, or else the densest free one, of rank `peak`, as a root."""
        cdef Py_ssize_t rank = least(&self.waiting), twin
        if rank < 0 or peak < self.n and self.ranked(rank).density < self.ranked(peak).density - 1:
            return self.plant(self.by_density[peak].row)
        discard(&self.waiting, rank)
        self.fetch(self.by_density[min(rank + AHEAD, self.n - 1)].row)
        if self.ranked(rank).is_tied:
            twin = least(&self.waiting)
            while twin >= 0 and self.by_density[twin].key == self.by_density[rank].key:
                discard(&self.waiting, twin)
                add(&self.level, self.by_density[twin].row)
                twin = least(&self.waiting)
        return self.by_density[rank].row

    cdef inline void fetch(self, int32_t row) noexcept nogil:
        cdef Py_ssize_t j
        tl_prefetch(self.rows + row)
        for j in range(0, self.k + 15, 16):
            tl_prefetch(&self.ids[row, min(j, self.k - 1)])

    cdef inline int32_t plant(self, int32_t row) noexcept nogil:
        cdef Row* root = self.rows + row
        root.value, root.tree, root.next_in_tree = root.density, <int32_t> self.n_trees, -1
        self.is_free[row], self.roots[root.tree], self.sizes[root.tree] = False, row, 1
        self.n_trees += 1
        return row

    cdef inline void offer_each(self, int32_t row, const int32_t* others, Py_ssize_t count) \
            noexcept nogil:
        """Most are conquered already. A mask finds the rest with no branch to mispredict."""
        cdef uint64_t free = 0
        cdef Py_ssize_t j
        for j in range(count - 1, -1, -1):
            free = 2 * free + self.is_free[others[j]]
        while free:
            j, free = tl_lowest_bit(free), free & (free - 1)
            if self.classes == NULL or self.classes[row] == self.classes[others[j]]:
                self.offer(self.rows + row, others[j])

    cdef inline void offer(self, Row* source, int32_t row) noexcept nogil:
        cdef Row* target = self.rows + row
        if source.value > target.density - 1:
            target.value, target.tree = min(source.value, target.density), source.tree
            target.next_in_tree, source.next_in_tree = source.next_in_tree, row
            self.is_free[row] = False
            self.sizes[source.tree] += 1
            if target.density < source.value:
                add(&self.waiting, target.rank)
            else:
                add(&self.level, row)
                self.fetch(row)

    cdef double cut(self, const double* weights, double enough) except -1 nogil:
        """Return the normalised cut, or any value above `enough` that it is sure to reach.

        Small trees have large terms and few arcs, so they come first.
        """
        cdef Py_ssize_t tree, smallest = 1
        cdef double total = 0
        while smallest <= self.n:
            for tree in range(self.n_trees):
                if smallest <= self.sizes[tree] < 4 * smallest:
                    total += self.outer_share(tree, weights)
                    if total > enough:
                        return total
            smallest *= 4
        return total

    cdef double outer_share(self, Py_ssize_t tree, const double* weights) except -1 nogil:
        """Return the share of a tree's arcs that leave it, by their strength."""
        cdef Py_ssize_t width = self.ids.shape[1], j
        cdef int32_t row = self.roots[tree], following
        cdef double total = 0, outer = 0, pull
        cdef Arc arc
        while row >= 0:
            if row % PACE_ROWS == 0:
                pace(&self.worker)
            following = self.rows[row].next_in_tree
            if following >= 0:
                self.fetch(following)
                for j in range(0, self.k, 8):
                    tl_prefetch(weights + following * width + j)
            for j in range(self.k):
                pull = strength(weights[row * width + j])
                total += pull
                outer += pull * (self.rows[self.ids[row, j]].tree != tree)
            for j in range(self.back_starts[row], self.back_starts[row + 1]):
                arc = self.back_arcs[j]
                pull = strength(weights[arc.row * width + arc.place])
                if pull and not self.has_arc(row, arc.row):
                    total += pull
                    outer += pull * (self.rows[arc.row].tree != tree)
            row = following
        return outer / total if outer else 0

    cdef inline bint has_arc(self, int32_t row, int32_t other) noexcept nogil:
        for j in range(self.k):
            if self.ids[row, j] == other:
                return True
        return False


def conquer(job, ids, Py_ssize_t k, const double[::1] densities, const int32_t[::1] classes):
    """Return each row's tree, numbered in the order in which the roots arose, and its value.

    Arcs go to the first k of each row's `ids`. Unless `classes` is None, none joins two classes.
    """
    cdef Conquest conquest = Conquest(job, ids)
    arrays = np.empty(conquest.n, np.int32), np.empty(conquest.n)
    cdef int32_t[::1] trees = arrays[0]
    cdef double[::1] values = arrays[1]
    cdef Py_ssize_t i
    if classes is not None:
        conquest.classes = &classes[0]
    with nogil:
        conquest.run(&densities[0], k)
        for i in range(conquest.n):
            trees[i], values[i] = conquest.rows[i].tree, conquest.rows[i].value
    return arrays


def normalised_cuts(job, ids, const double[:, ::1] weights, const double[:, ::1] densities,
                    double[::1] cuts):
    """Cluster with i + 1 neighbours and densities[i], and write the normalised cut to cuts[i].

    A cut that is not the least may be written as any value above the least. The largest k is
    tried first, since it is the likeliest to have it.
    """
    cdef Conquest conquest = Conquest(job, ids)
    cdef double least_cut = INFINITY
    cdef Py_ssize_t start, stop, i
    with nogil:
        while claim(&conquest.worker, &start, &stop):
            for i in range(cuts.shape[0] - 1 - start, cuts.shape[0] - 1 - stop, -1):
                conquest.run(&densities[i, 0], i + 1)
                cuts[i] = conquest.cut(&weights[0, 0], least_cut)
                least_cut = min(least_cut, cuts[i])
