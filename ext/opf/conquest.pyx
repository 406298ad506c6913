"""The conquest of a k-nearest-neighbour graph from its density peaks (Rocha et al. 2009).

Each row starts at its density minus 1, and rows are taken by (falling value, index). One that is
not yet conquered becomes a root, at its full density. It offers each neighbour min(its value, the
neighbour's density). Arcs between equal densities run both ways.

The first offer that a row accepts is its best, and every value is some row's density. So one sort
stands in for the heap, and the time is linear in the arcs. Rows are met in no order, so memory sets
the pace: what is read of a neighbour lies in small arrays of its own.
"""

import numpy as np

cimport cython
from job cimport Worker, claim, join, pace, tl_lowest_bit, tl_prefetch
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memset
from ranking cimport (
    Keyed, RankSet, add, density_of, discard, empty_set, falling, least, sort_stably, words_for,
)

cdef enum:
    PACE_ROWS = 1 << 9
    AHEAD = 12      # ranks between the row being taken and the one whose arcs are fetched
    SMALL_TREE = 4  # times k: on Cod-RNA about half of the trees, with a tenth of the rows


cdef struct Level:  # the ranks that share a density
    int32_t start, stop


cdef struct Tree:
    int32_t last_row, size
    int32_t n_waiting  # rows that are conquered but not yet taken; with none, the tree is whole


cdef struct Arc:
    int32_t row, place  # it leads to ids[row, place]
    int64_t next        # that leads to the same row, or -1


cdef inline double strength(double weight) noexcept nogil:
    """Return 1 / weight, short of overflow. An arc between copies does not count."""
    return 1 / max(weight, 1e-290) if weight else 0


@cython.final
cdef class Conquest:
    """One thread's room for conquering the graph `ids`, with any k up to its width."""

    cdef Worker worker
    cdef const int32_t[:, ::1] ids
    cdef const double* densities
    cdef const double* weights    # of the arcs, or NULL if no cut is wanted
    cdef const int32_t* classes   # NULL, or no row conquers one of another class
    cdef double* values           # NULL if they are not wanted
    cdef Py_ssize_t n, k, n_trees, n_arcs, arc_room, n_fetched
    cdef list memory
    cdef Keyed* by_density
    cdef Level* levels            # by rank
    cdef Tree* trees
    cdef int32_t* ranks
    cdef int32_t* tree_of
    cdef int32_t* earlier_in_tree
    cdef unsigned char* is_free
    cdef unsigned char* is_linked  # by a level's first rank
    cdef int64_t* first_back_arc   # of the arcs that reach a row from others of its density
    cdef Arc* back_arcs
    cdef uint64_t* set_words
    cdef RankSet waiting  # ranks of the conquered rows whose value is their own density
    cdef RankSet front    # the conquered rows of the greatest value, which are taken first
    cdef double value     # that value
    cdef int32_t below    # and the first rank of a lower density

    def __init__(self, job, const int32_t[:, ::1] ids):
        cdef Py_ssize_t n = ids.shape[0]
        self.worker, self.ids, self.n, self.memory = join(job), ids, n, []
        self.by_density = <Keyed*> self.empty(2 * n * sizeof(Keyed))
        self.levels = <Level*> self.empty(n * sizeof(Level))
        self.trees = <Tree*> self.empty(n * sizeof(Tree))
        self.ranks = <int32_t*> self.empty(3 * n * sizeof(int32_t))
        self.tree_of, self.earlier_in_tree = self.ranks + n, self.ranks + 2 * n
        self.is_free = <unsigned char*> self.empty(2 * n)
        self.is_linked = self.is_free + n
        self.first_back_arc = <int64_t*> self.empty(n * sizeof(int64_t))
        self.set_words = <uint64_t*> self.empty(2 * words_for(n) * sizeof(uint64_t))
        self.waiting = empty_set(self.set_words, n)
        self.front = empty_set(self.set_words + words_for(n), n)

    def __dealloc__(self):
        free(self.back_arcs)

    cdef void* empty(self, Py_ssize_t n_bytes) except NULL:
        cdef uint64_t[::1] words = np.empty(n_bytes // 8 + 1, np.uint64)
        self.memory.append(words)
        return &words[0]

    cdef int start(self, const double* densities, Py_ssize_t k) except -1 nogil:
        """Rank the rows, and set them all free."""
        cdef Py_ssize_t n = self.n, rank, first = 0, i
        self.densities, self.k = densities, k
        self.n_trees = self.n_arcs = self.n_fetched = 0
        memset(self.is_free, True, n)
        memset(self.is_linked, False, n)
        memset(self.tree_of, -1, n * sizeof(int32_t))
        memset(self.first_back_arc, -1, n * sizeof(int64_t))
        memset(self.set_words, 0, 2 * words_for(n) * sizeof(uint64_t))
        for i in range(n):
            self.by_density[i] = falling(densities[i], <int32_t> i)
        sort_stably(&self.worker, self.by_density, self.by_density + n, n)
        pace(&self.worker)
        for rank in range(n):
            self.ranks[self.by_density[rank].row] = <int32_t> rank
            first = first if self.by_density[rank].key == self.by_density[first].key else rank
            self.levels[rank].start = <int32_t> first
        first = n
        for rank in range(n - 1, -1, -1):
            self.levels[rank].stop = <int32_t> first
            first = rank if self.levels[rank].start == rank else first
        return 0

    cdef double grow_trees(self, double enough) except -1 nogil:
        """Conquer, and return the small trees' part of the cut; stop once that is over `enough`."""
        cdef Py_ssize_t peak = 0, taken
        cdef double cut = 0
        cdef int32_t row
        cdef Tree* tree
        for taken in range(self.n):
            if taken % PACE_ROWS == 0:
                pace(&self.worker)
            row = <int32_t> least(&self.front)
            if row >= 0:
                discard(&self.front, row)
            else:
                while peak < self.n and not self.is_free[self.by_density[peak].row]:
                    peak += 1
                row = self.next_value(peak)
            self.take(row)
            tree = self.trees + self.tree_of[row]
            tree.n_waiting -= 1
            if not tree.n_waiting and self.weights != NULL and tree.size <= SMALL_TREE * self.k:
                cut += self.outer_share(self.tree_of[row])
                if cut > enough:
                    break
        return cut

    cdef inline int32_t next_value(self, Py_ssize_t peak) noexcept nogil:
        """Return the best waiting row, or else the densest free one, of rank `peak`, as a root."""
        cdef Py_ssize_t rank = least(&self.waiting), twin
        if rank < 0 or peak < self.n and self.density_at(rank) < self.density_at(peak) - 1:
            rank = peak
            self.trees[self.n_trees] = Tree(-1, 0, 0)
            self.join_tree(self.by_density[rank].row, <int32_t> self.n_trees)
            self.n_trees += 1
        else:
            discard(&self.waiting, rank)
            while rank + 1 < self.levels[rank].stop and (
                0 <= (twin := least(&self.waiting)) < self.levels[rank].stop
            ):
                discard(&self.waiting, twin)
                add(&self.front, self.by_density[twin].row)
        self.value, self.below = self.density_at(rank), self.levels[rank].stop
        while self.n_fetched < min(rank + AHEAD, self.n):
            self.fetch(self.by_density[self.n_fetched].row)
            self.n_fetched += 1
        return self.by_density[rank].row

    cdef inline double density_at(self, Py_ssize_t rank) noexcept nogil:
        return density_of(self.by_density[rank])

    cdef inline void fetch(self, int32_t row) noexcept nogil:
        cdef Py_ssize_t j
        tl_prefetch(self.tree_of + row)
        tl_prefetch(self.ranks + row)
        for j in range(0, self.k + 15, 16):
            tl_prefetch(&self.ids[row, min(j, self.k - 1)])

    cdef inline int take(self, int32_t row) except -1 nogil:
        """Offer the row's value along all its arcs."""
        cdef Level level = self.levels[self.ranks[row]]
        cdef int64_t arc = -1
        cdef Py_ssize_t j
        if self.values != NULL:
            self.values[row] = self.value
        for j in range(0, self.k, 64):
            self.offer_each(row, &self.ids[row, j], min(self.k - j, 64))
        if level.stop - level.start > 1:
            if not self.is_linked[level.start]:
                self.link(level)
            arc = self.first_back_arc[row]
        while arc >= 0:
            self.offer_each(row, &self.back_arcs[arc].row, 1)
            arc = self.back_arcs[arc].next
        return 0

    cdef int link(self, Level level) except -1 nogil:
        """List the arcs among the rows of one density by the row that they reach."""
        cdef int32_t rank, row, other, place
        cdef uint32_t size = level.stop - level.start
        cdef Arc* arcs
        cdef int32_t few[4]  # most levels are a few copies, which spares reading every rank
        for place in range(4):
            few[place] = self.by_density[min(level.start + place, level.stop - 1)].row
        self.is_linked[level.start] = True
        for rank in range(level.start, level.stop):
            if rank % PACE_ROWS == 0:
                pace(&self.worker)
            if self.n_arcs + self.k > self.arc_room:
                arcs = <Arc*> realloc(self.back_arcs, 2 * (self.n_arcs + self.k) * sizeof(Arc))
                if arcs == NULL:
                    with gil:
                        raise MemoryError
                self.back_arcs, self.arc_room = arcs, 2 * (self.n_arcs + self.k)
            row = self.by_density[rank].row
            for place in range(self.k):
                other = self.ids[row, place]
                if (
                    (other == few[0]) | (other == few[1]) | (other == few[2]) | (other == few[3])
                    if size <= 4 else <uint32_t> (self.ranks[other] - level.start) < size
                ):
                    self.back_arcs[self.n_arcs] = Arc(row, place, self.first_back_arc[other])
                    self.first_back_arc[other] = self.n_arcs
                    self.n_arcs += 1
        return 0

    cdef inline void offer_each(self, int32_t row, const int32_t* others, Py_ssize_t count) \
            noexcept nogil:
        """Most are conquered already. A mask finds the rest with no branch to mispredict."""
        cdef uint64_t left = 0
        cdef Py_ssize_t j
        cdef int32_t other
        for j in range(count - 1, -1, -1):
            left = 2 * left + self.is_free[others[j]]
        while left:
            other, left = others[tl_lowest_bit(left)], left & (left - 1)
            if self.classes != NULL and self.classes[row] != self.classes[other]:
                continue
            if self.ranks[other] >= self.below:
                add(&self.waiting, self.ranks[other])
            elif self.value > self.densities[other] - 1:
                add(&self.front, other)
            else:
                continue
            self.join_tree(other, self.tree_of[row])

    cdef inline void join_tree(self, int32_t row, int32_t number) noexcept nogil:
        cdef Tree* tree = self.trees + number
        self.is_free[row], self.tree_of[row] = False, number
        self.earlier_in_tree[row], tree.last_row = tree.last_row, row
        tree.size += 1
        tree.n_waiting += 1

    cdef double cut(self, double enough) except -1 nogil:
        """Return the normalised cut, or any value above `enough` that it is sure to reach.

        Small trees have large terms and few arcs, so they come first.
        """
        cdef Py_ssize_t tree, size = SMALL_TREE * self.k
        cdef double total = self.grow_trees(enough)
        while size < self.n:
            for tree in range(self.n_trees):
                if total <= enough and size < self.trees[tree].size <= 2 * size:
                    total += self.outer_share(tree)
            size *= 2
        return total

    cdef double outer_share(self, Py_ssize_t tree) except -1 nogil:
        """Return the share of a whole tree's arcs that leave it, by their strength."""
        cdef Py_ssize_t width = self.ids.shape[1], j
        cdef int32_t row = self.trees[tree].last_row, following
        cdef double total = 0, outer = 0, arc_strength
        cdef int64_t at
        cdef Arc arc
        while row >= 0:
            if row % PACE_ROWS == 0:
                pace(&self.worker)
            following, at = self.earlier_in_tree[row], self.first_back_arc[row]
            if following >= 0:
                self.fetch(following)
                for j in range(0, self.k, 8):
                    tl_prefetch(self.weights + following * width + j)
            for j in range(self.k):
                arc_strength = strength(self.weights[row * width + j])
                total += arc_strength
                outer += arc_strength * (self.tree_of[self.ids[row, j]] != tree)
            while at >= 0:
                arc = self.back_arcs[at]
                arc_strength, at = strength(self.weights[arc.row * width + arc.place]), arc.next
                if arc_strength and not self.has_arc(row, arc.row):
                    total += arc_strength
                    outer += arc_strength * (self.tree_of[arc.row] != tree)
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
    conquest.tree_of, conquest.values = &trees[0], &values[0]
    if classes is not None:
        conquest.classes = &classes[0]
    with nogil:
        conquest.start(&densities[0], k)
        conquest.grow_trees(INFINITY)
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
    conquest.weights = &weights[0, 0]
    with nogil:
        while claim(&conquest.worker, &start, &stop):
            for i in range(cuts.shape[0] - 1 - start, cuts.shape[0] - 1 - stop, -1):
                conquest.start(&densities[i, 0], i + 1)
                cuts[i] = conquest.cut(least_cut)
                least_cut = min(least_cut, cuts[i])
