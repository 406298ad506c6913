"""The leave-one-out margins of many chromosomes at once, for pairwise/_fitness.py.

A chromosome is a byte for each row, then one for each pair. Rows are sorted by class, and a block
of queries holds one class, so its own references are one range and all others are two. Values are
whole numbers (kernels/ranks.h), so results depend neither on the SIMD level nor on the threads.
A chromosome costs queries * rows kept * pairs kept; a thread stores only the rows kept.
"""

cimport cython
from job cimport Worker, claim, join, pace
from kernels cimport TL_LANES, kernels_of, tl_kernels
from libc.math cimport fabs
from libc.stdint cimport int32_t, uint8_t
from libc.stdlib cimport calloc, free, malloc

cdef enum:
    VALUES_A_STEP = 32768  # against a block, 20 to 300 microseconds between looks at the deadline
    ROWS_A_LOOK = 24

cdef float FAR = 1e30  # stands for a missing neighbour


cdef struct Scratch:
    Worker worker
    Py_ssize_t unpaced
    const uint8_t* genes
    int32_t* axes       # the pairs kept
    Py_ssize_t n_axes
    int32_t* ids        # the rows kept,
    Py_ssize_t* starts  # where each class starts among them,
    float* packed       # and their values, as rank_whole reads them
    Py_ssize_t capacity
    float* ranked       # own_rank + 1 arrays for the own class, then other_rank for the others


cdef inline int spend(Scratch* s, Py_ssize_t values) except -1 nogil:
    s.unpaced += values
    if s.unpaced >= VALUES_A_STEP:
        s.unpaced = 0
        pace(&s.worker)
    return 0


@cython.final
cdef class Margins:
    """Rows, and blocks of queries among them. Lanes that only fill a block have weight 0."""

    cdef const tl_kernels* kernels
    cdef const float[:, ::1] points
    cdef const int32_t[::1] class_starts
    cdef const float[:, :, ::1] blocks
    cdef const int32_t[::1] block_classes
    cdef const int32_t[:, ::1] queries
    cdef const double[:, ::1] weights
    cdef Py_ssize_t own_rank, other_rank
    cdef double softness, floor

    def __init__(self, kernels, points, class_starts, blocks, block_classes, queries, weights,
                 own_rank, other_rank, softness, floor):
        self.kernels = kernels_of(kernels)
        self.points, self.class_starts = points, class_starts
        self.blocks, self.block_classes = blocks, block_classes
        self.queries, self.weights = queries, weights
        self.own_rank, self.other_rank = own_rank, other_rank
        self.softness, self.floor = softness, floor

    def totals(self, job, const uint8_t[:, ::1] population, double[:, ::1] totals):
        """Add up the weighted margins, from -1 to 1, of each chromosome in each span of blocks.

        The job's items are the cells of `totals`. A cell is written only once it is complete.
        """
        cdef Py_ssize_t n_spans = totals.shape[1], n_blocks = self.blocks.shape[0]
        cdef Py_ssize_t start, stop, item, member, span, block
        cdef Scratch* s = self.open(job)
        cdef double total
        try:
            with nogil:
                while claim(&s.worker, &start, &stop):
                    for item in range(start, stop):
                        member, span, total = item // n_spans, item % n_spans, 0
                        if s.genes != &population[member, 0]:
                            self.select(s, &population[member, 0])
                        for block in range(
                            span * n_blocks // n_spans, (span + 1) * n_blocks // n_spans
                        ):
                            self.measure(s, block)
                            total += self.margins(s, block)
                        totals[member, span] = total
        finally:
            release(s)

    def neighbours(self, job, const uint8_t[::1] genes, float[:, :, ::1] distances,
                   int32_t[:, :, ::1] ids):
        """Give each query's distance in its own class (at [0]) and in the others (at [1]).

        Unless `ids` is None, write to it a row at each distance. The job's items are the blocks.
        """
        cdef Py_ssize_t start, stop, block, lane
        cdef Scratch* s = self.open(job)
        cdef bint identify = ids is not None
        try:
            with nogil:
                self.select(s, &genes[0])
                while claim(&s.worker, &start, &stop):
                    for block in range(start, stop):
                        self.measure(s, block)
                        for lane in range(TL_LANES):
                            distances[0, block, lane] = self.own(s)[lane]
                            distances[1, block, lane] = self.other(s)[lane]
                        if identify:
                            self.identify(s, block, &ids[0, block, 0], &ids[1, block, 0])
        finally:
            release(s)

    cdef Scratch* open(self, job) except NULL:
        cdef Worker worker = join(job)
        cdef Scratch* s = <Scratch*> calloc(1, sizeof(Scratch))
        if s == NULL:
            raise MemoryError
        s.worker = worker
        s.axes = <int32_t*> calloc(self.points.shape[1], sizeof(int32_t))
        s.ids = <int32_t*> calloc(self.points.shape[0] + 1, sizeof(int32_t))
        s.starts = <Py_ssize_t*> calloc(self.class_starts.shape[0], sizeof(Py_ssize_t))
        s.ranked = <float*> calloc(self.own_rank + 1 + self.other_rank, TL_LANES * sizeof(float))
        if s.axes == NULL or s.ids == NULL or s.starts == NULL or s.ranked == NULL:
            release(s)
            raise MemoryError
        return s

    cdef int select(self, Scratch* s, const uint8_t* genes) except -1 nogil:
        """Pack the rows and pairs that `genes` keeps."""
        cdef Py_ssize_t n_rows = self.points.shape[0], count = 0, code, row, a
        cdef const float* point
        cdef float* packed
        cdef float norm
        s.genes, s.n_axes = genes, 0
        for a in range(self.points.shape[1]):
            s.axes[s.n_axes] = <int32_t> a
            s.n_axes += genes[n_rows + a] != 0
        for code in range(1, self.class_starts.shape[0]):
            for row in range(self.class_starts[code - 1], self.class_starts[code]):
                s.ids[count] = <int32_t> row
                count += genes[row] != 0
            s.starts[code] = count
        if count * (s.n_axes + 1) > s.capacity:
            free(s.packed)
            s.capacity = count * (s.n_axes + 1)
            s.packed = <float*> malloc(s.capacity * sizeof(float))
            if s.packed == NULL:
                with gil:
                    raise MemoryError
        for row in range(count):
            point, packed, norm = &self.points[s.ids[row], 0], s.packed + row * (s.n_axes + 1), 0
            for a in range(s.n_axes):
                packed[a + 1] = -2 * point[s.axes[a]]
                norm += point[s.axes[a]] * point[s.axes[a]]
            packed[0] = norm
            spend(s, s.n_axes)
        return 0

    cdef inline float* own(self, Scratch* s) noexcept nogil:
        return s.ranked + (self.own_rank - 1) * TL_LANES

    cdef inline float* other(self, Scratch* s) noexcept nogil:
        return s.ranked + (self.own_rank + self.other_rank) * TL_LANES

    cdef int measure(self, Scratch* s, Py_ssize_t block) except -1 nogil:
        """Leave a block's two distances in `own` and `other`."""
        cdef Py_ssize_t code = self.block_classes[block], i
        cdef Py_ssize_t count = s.starts[self.class_starts.shape[0] - 1]
        cdef float* others = s.ranked + (self.own_rank + 1) * TL_LANES
        cdef float* own = self.own(s)
        cdef const int32_t* queries = &self.queries[block, 0]
        for i in range((self.own_rank + 1 + self.other_rank) * TL_LANES):
            s.ranked[i] = FAR
        self.rank(s, block, s.starts[code], s.starts[code + 1], self.own_rank + 1, s.ranked)
        self.rank(s, block, 0, s.starts[code], self.other_rank, others)
        self.rank(s, block, s.starts[code + 1], count, self.other_rank, others)
        # A query that is kept found itself first, at distance 0: leaving it out is one rank more.
        for i in range(TL_LANES):
            own[i] = own[i + TL_LANES * (s.genes[queries[i]] != 0)]
        return 0

    cdef int rank(self, Scratch* s, Py_ssize_t block, Py_ssize_t start, Py_ssize_t stop,
                  Py_ssize_t depth, float* ranked) except -1 nogil:
        cdef Py_ssize_t width = s.n_axes + 1, count
        while start < stop:
            count = stop - start
            if count * (width + depth) > VALUES_A_STEP:
                count = 1 + VALUES_A_STEP // (width + depth)
                count = min(count, stop - start)
            self.kernels.rank_whole(&self.blocks[block, 0, 0], s.axes, s.n_axes,
                                    s.packed + start * width, count, depth, ranked)
            start += count
            spend(s, count * (width + depth) + TL_LANES)
        return 0

    cdef double margins(self, Scratch* s, Py_ssize_t block) noexcept nogil:
        cdef const float* own = self.own(s)
        cdef const float* other = self.other(s)
        cdef const double* weights = &self.weights[block, 0]
        cdef double softness = self.softness, floor = self.floor, near, rival
        cdef double terms[TL_LANES]
        cdef int lane, half = TL_LANES // 2
        for lane in range(TL_LANES):
            near, rival = own[lane], other[lane]
            terms[lane] = weights[lane] * (rival - near) / (
                fabs(rival - near) + softness * (rival + near) + floor
            )
        while half:  # summed in halves, which a compiler may vectorise without reordering
            for lane in range(half):
                terms[lane] += terms[lane + half]
            half //= 2
        return terms[0]

    cdef int identify(self, Scratch* s, Py_ssize_t block, int32_t* own_ids,
                      int32_t* other_ids) except -1 nogil:
        """Find the first row at each distance that `measure` left; the query itself if none is."""
        cdef Py_ssize_t code = self.block_classes[block], lane
        cdef Py_ssize_t count = s.starts[self.class_starts.shape[0] - 1]
        for lane in range(TL_LANES):
            own_ids[lane] = other_ids[lane] = self.queries[block, lane]
        self.find(s, block, s.starts[code], s.starts[code + 1], self.own(s), own_ids)
        self.find(s, block, 0, s.starts[code], self.other(s), other_ids)
        self.find(s, block, s.starts[code + 1], count, self.other(s), other_ids)
        return 0

    cdef int find(self, Scratch* s, Py_ssize_t block, Py_ssize_t start, Py_ssize_t stop,
                  const float* wanted, int32_t* found) except -1 nogil:
        """Rank a few rows at a time, and measure them singly only where one may be `wanted`."""
        cdef float least[TL_LANES]
        cdef Py_ssize_t lane, row, end
        cdef int32_t query
        while start < stop:
            end = min(start + ROWS_A_LOOK, stop)
            for lane in range(TL_LANES):
                least[lane] = FAR
            self.rank(s, block, start, end, 1, least)
            for lane in range(TL_LANES):
                query = self.queries[block, lane]
                if least[lane] <= wanted[lane] < FAR and found[lane] == query:
                    for row in range(start, end):
                        if s.ids[row] != query and self.between(s, query, row) == wanted[lane]:
                            found[lane] = s.ids[row]
                            break
                    spend(s, s.n_axes)
            start = end
        return 0

    cdef inline float between(self, Scratch* s, int32_t query, Py_ssize_t row) noexcept nogil:
        cdef const float* first = &self.points[query, 0]
        cdef const float* second = &self.points[s.ids[row], 0]
        cdef int32_t difference, total = 0
        cdef Py_ssize_t a
        for a in range(s.n_axes):
            difference = <int32_t> (first[s.axes[a]] - second[s.axes[a]])
            total += difference * difference
        return <float> total


cdef void release(Scratch* s) noexcept nogil:
    free(s.axes)
    free(s.ids)
    free(s.starts)
    free(s.packed)
    free(s.ranked)
    free(s)
