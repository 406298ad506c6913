"""Bin rows, grow boosted and random trees, and predict with them.

This file only hands arrays to the kernels, which trees.h describes. A tree is a `bytes` object.
Nothing is checked here: the package does that.
"""

import numpy as np

from timedlearn._runtime import simd as _simd

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_AsString, PyBytes_FromStringAndSize
from declarations cimport *
from job cimport Worker, claim, join, pace
from libc.math cimport INFINITY
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset
from team cimport tl_help, tl_ordered_set, tl_poll, tl_team

BLOCK = TL_BLOCK

cdef enum:
    WORK_BETWEEN_POLLS = 65536  # values that are binned, or rows times trees


cdef const tl_tree_kernels* chosen_kernels() except NULL:
    return &tl_trees_avx2 if _simd.level() in ("avx2", "avx512") else &tl_trees_baseline


cdef int ask(void* worker) except -1 nogil:
    return pace(<Worker*> worker)


cdef void* address(object array) except? NULL:
    """Return where an array, which the caller keeps alive, begins; NULL for None."""
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_RECORDS_RO)
    cdef void* start = view.buf
    PyBuffer_Release(&view)
    return start


cdef tl_matrix matrix_of(object X) except *:
    """View a 2-D array, or the (data, indices, indptr) of a CSR matrix."""
    if isinstance(X, tuple):
        data, indices, starts = X
        return tl_matrix(
            <char*> address(data), c"d", 0, 0, <int64_t*> address(starts),
            <int32_t*> address(indices),
        )
    cdef Py_ssize_t size = X.itemsize
    cdef char code = c"d" if size == 8 else c"f" if size == 4 else c"B"
    row_bytes, column_bytes = X.strides
    return tl_matrix(<char*> address(X), code, row_bytes, column_bytes, NULL, NULL)


cdef tl_table table_of(object rows, Py_ssize_t n_rows) except *:
    """View the first rows of a BinnedRows."""
    return tl_table(
        <uint8_t*> address(rows.bins), rows.bins.strides[0], n_rows,
        <int32_t*> address(rows.labels), <float*> address(rows.weights),
    )


cdef object list_trees(object trees, Py_ssize_t room):
    """Return an array of the trees' addresses."""
    listing = np.empty(room, np.uintp)
    cdef char** addresses = <char**> address(listing)
    cdef Py_ssize_t i
    for i, tree in enumerate(trees):
        addresses[i] = PyBytes_AsString(tree)
    return listing


cdef bytes take_tree(const tl_tree* tree, Py_ssize_t n_scores):
    try:
        return PyBytes_FromStringAndSize(<const char*> tree, tl_tree_bytes(tree, n_scores))
    finally:
        free(<void*> tree)


def unpack(trees, Py_ssize_t n_scores):
    """Return each tree's numbers of splits, sets and rows of values, then each part of them all."""
    listing = list_trees(trees, len(trees))
    cdef const tl_tree** heads = <const tl_tree**> address(listing)
    sizes = np.empty((len(trees), 3), np.int32)
    cdef int32_t[:, ::1] counts = sizes
    cdef Py_ssize_t i, part, size
    for i in range(counts.shape[0]):
        counts[i, 0], counts[i, 1] = heads[i].n_splits, heads[i].n_sets
        counts[i, 2] = heads[i].n_values
    n_splits, n_sets, n_values = sizes.sum(axis=0).tolist()
    parts = (
        np.empty((n_splits, 4), np.int32), np.empty((n_sets, TL_BINS // 8), np.uint8),
        np.empty(n_splits, np.float32), np.empty((n_values, n_scores), np.float32),
    )
    cdef char* ends[4]
    for part in range(4):
        ends[part] = <char*> address(parts[part])
    cdef Py_ssize_t[4] counted_by = [0, 1, 0, 2], item_bytes = [16, TL_BINS // 8, 4, 4 * n_scores]
    cdef const char* source
    for i in range(counts.shape[0]):
        source = <const char*> (heads[i] + 1)
        for part in range(4):
            size = counts[i, counted_by[part]] * item_bytes[part]
            memcpy(ends[part], source, size)
            ends[part] += size
            source += size
    return (sizes, *parts)


cdef class Binner:
    """The arrays of a Binning, with what the kernels derive from them."""

    cdef tl_binning binning
    cdef tl_column* columns
    cdef const tl_tree_kernels* kernels
    cdef list kept

    def __init__(self, const int64_t[::1] starts, const double[::1] edges, const int32_t[::1] slots,
                 const uint8_t[::1] is_category, Py_ssize_t n_columns):
        cdef Py_ssize_t j, n_features = len(is_category), n_rounded = 0
        for j in range(n_features):
            if starts[j + 1] > starts[j] and not is_category[j]:
                n_rounded += 32 + (starts[j + 1] - starts[j] - 2) // 16 * 16
        self.kept = [starts, edges, slots]
        self.kernels = chosen_kernels()
        self.columns = <tl_column*> self.allocate(n_columns * sizeof(tl_column))
        cdef tl_feature* features = <tl_feature*> self.allocate(n_features * sizeof(tl_feature))
        cdef int32_t* placed = <int32_t*> self.allocate(n_features * sizeof(int32_t))
        cdef float* rounded = <float*> self.allocate(n_rounded * sizeof(float))
        self.binning = tl_binning(features, placed, n_features, 0, n_columns)
        for j in range(n_columns):
            self.columns[j].n_bins = 2
        for j in range(n_features):
            features[j] = tl_feature(
                starts[j + 1] - starts[j], is_category[j], -1, NULL, NULL, NULL
            )
            if not features[j].n_slots:
                continue
            features[j].slots, features[j].edges = &slots[starts[j]], &edges[starts[j]]
            if not is_category[j]:
                rounded = round_edges(features + j, rounded)
            describe_columns(features + j, self.columns)
            if slot_of_zero(features + j) % TL_BINS:
                features[j].place = self.binning.n_placed
                placed[self.binning.n_placed] = j
                self.binning.n_placed += 1

    cdef void* allocate(self, size_t size) except NULL:
        self.kept.append(np.zeros(size // 8 + 1, np.int64))
        return address(self.kept[len(self.kept) - 1])

    cdef int fill(self, Worker* worker, const tl_matrix* X, const int64_t* rows, Py_ssize_t first,
                  Py_ssize_t count, uint8_t* bins, Py_ssize_t stride,
                  double* spare) except -1 nogil:
        """Bin up to a block of rows."""
        cdef Py_ssize_t top = 0
        cdef Py_ssize_t step = max(16, WORK_BETWEEN_POLLS // self.binning.n_features // 64 * 64)
        memset(bins, 0, self.binning.n_columns * stride)
        while top < count:
            if top:
                pace(worker)
            self.kernels.bin(
                &self.binning, X, rows, first + top, min(step, count - top), bins + top, stride,
                spare,
            )
            top += step
        return 0

    def bin(self, job, X, rows, Py_ssize_t n_rows, uint8_t[:, :, ::1] blocks):
        """Bin some `rows` of X, or else its first; the job's items are the blocks."""
        cdef Worker worker = join(job)
        cdef tl_matrix matrix = matrix_of(X)
        cdef const int64_t* numbers = <int64_t*> address(rows)
        cdef double[::1] spare = np.empty(self.binning.n_placed + 1)
        cdef Py_ssize_t start, stop, block, first
        with nogil:
            while claim(&worker, &start, &stop):
                for block in range(start, stop):
                    first = block * TL_BLOCK
                    self.fill(
                        &worker, &matrix, numbers, first, min(TL_BLOCK, n_rows - first),
                        &blocks[block, 0, 0], TL_BLOCK, &spare[0],
                    )


def gather(job, const uint8_t[:, :, ::1] source, const int64_t[::1] rows,
           uint8_t[:, :, ::1] blocks):
    """Copy some rows of a binned table into `blocks`; the job's items are the columns."""
    cdef Worker worker = join(job)
    cdef const int64_t[::1] offsets = (
        np.floor_divide(rows, TL_BLOCK) * (source.strides[0] - TL_BLOCK) + rows
    )
    cdef Py_ssize_t start, stop, column, block, i
    cdef const uint8_t* bins
    cdef const int64_t* own
    cdef uint8_t* copies
    with nogil:
        while claim(&worker, &start, &stop):
            for column in range(start, stop):
                bins = &source[0, column, 0]
                for block in range(blocks.shape[0]):
                    own, copies = &offsets[block * TL_BLOCK], &blocks[block, column, 0]
                    memset(copies, 0, TL_BLOCK)
                    for i in range(min(TL_BLOCK, rows.shape[0] - block * TL_BLOCK)):
                        copies[i] = bins[own[i]]


cdef float* round_edges(tl_feature* feature, float* rounded) noexcept:
    """Write a number's edges as float32, and return where the next feature's go."""
    cdef int i, n_edges = feature.n_slots - 2, size = n_edges // 16 * 16 + 16
    for i in range(size):
        rounded[16 + i] = <float> feature.edges[i] if i < n_edges else INFINITY
    for i in range(16):
        rounded[i] = rounded[16 + 16 * i + 15] if 16 * i < size else INFINITY
    feature.rounded = rounded
    return rounded + 16 + size


cdef int32_t slot_of_zero(const tl_feature* feature) noexcept:
    cdef int rank = 0
    while not feature.is_category and feature.edges[rank] < 0:
        rank += 1
    return feature.slots[rank]


cdef void describe_columns(const tl_feature* feature, tl_column* columns) noexcept:
    """Note in the columns that a feature writes to what their bins mean."""
    cdef int i, bin, last = feature.n_slots - 2
    cdef int run_start = feature.slots[0] % TL_BINS
    cdef tl_column* column
    for i in range(last + 1):
        column, bin = columns + feature.slots[i] // TL_BINS, feature.slots[i] % TL_BINS
        column.n_bins = max(column.n_bins, bin + 1)
        if feature.is_category:
            column.kind = TL_CATEGORY
        elif bin:
            column.run_start[bin] = run_start
        else:  # the usual value of a bundled feature; the run above it begins with the highest
            column.kind = TL_BUNDLE
            run_start = feature.slots[last] % TL_BINS


cdef class Scorer:
    """Trees that are ready to answer. Their scores start from `base`."""

    cdef Binner binner
    cdef const tl_tree** trees
    cdef const float* base
    cdef Py_ssize_t n_trees, n_scores, n_classes
    cdef bint are_votes
    cdef tuple kept

    def __init__(self, Binner binner, tuple trees, base, Py_ssize_t n_classes, bint are_votes):
        listing = list_trees(trees, len(trees))
        self.kept = (trees, listing, base)
        self.binner, self.n_classes, self.are_votes = binner, n_classes, are_votes
        self.trees, self.n_trees = <const tl_tree**> address(listing), len(trees)
        self.base, self.n_scores = <float*> address(base), len(base)

    cdef int add(self, Worker* worker, const uint8_t* bins, Py_ssize_t stride,
                 Py_ssize_t block_bytes, Py_ssize_t count, float* scores) except -1 nogil:
        """Add the trees' values to `count` rows, a few trees at a time for all their blocks."""
        cdef Py_ssize_t step = 1 + WORK_BETWEEN_POLLS // (count * (8 + self.n_scores // 8))
        cdef Py_ssize_t block, first = 0
        while first < self.n_trees:
            if first:
                pace(worker)
            for block in range(tl_count_blocks(count)):
                self.binner.kernels.add_trees(
                    self.trees + first, min(step, self.n_trees - first), bins + block * block_bytes,
                    stride, min(TL_BLOCK, count - block * TL_BLOCK),
                    scores + block * TL_BLOCK * self.n_scores, self.n_scores,
                )
            first += step
        return 0

    cdef int answer(self, Worker* worker, const tl_matrix* X, Py_ssize_t stride, uint8_t* bins,
                    float* scores, void* spare, void* answers, bint are_raw) except -1 nogil:
        cdef Py_ssize_t start, stop, row, block
        cdef Py_ssize_t block_bytes = self.binner.binning.n_columns * stride
        while claim(worker, &start, &stop):
            for row in range(stop - start):
                memcpy(scores + row * self.n_scores, self.base, self.n_scores * sizeof(float))
            for block in range(tl_count_blocks(stop - start) if self.n_trees else 0):
                row = start + block * TL_BLOCK
                self.binner.fill(
                    worker, X, NULL, row, min(TL_BLOCK, stop - row), bins + block * block_bytes,
                    stride, <double*> spare,
                )
            self.add(worker, bins, stride, block_bytes, stop - start, scores)
            if are_raw:
                row = self.n_scores * sizeof(float)
                memcpy(<char*> answers + start * row, scores, (stop - start) * row)
            else:
                self.binner.kernels.normalise(
                    scores, stop - start, self.n_scores, self.n_classes, self.are_votes,
                    <double*> answers + start * self.n_classes,
                )
        return 0

    def predict(self, job, X, result, bint are_raw):
        """Fill in the probabilities, or raw scores, of the rows of X, which are the job's items.

        Work that is too brief to share, to cancel or to give up the GIL for needs no job.
        """
        cdef int64_t[2] unshared = [0, 0]
        cdef Worker worker
        if job is None:
            memset(&worker, 0, sizeof(Worker))
            worker.shared, worker.size, worker.grain = unshared, len(result), TL_BLOCK
        else:
            worker = join(job)
        cdef tl_matrix matrix = matrix_of(X)
        cdef void* answers = address(result)
        cdef Py_ssize_t count = min(worker.size, worker.grain)
        cdef Py_ssize_t stride = 1 if count == 1 else min(TL_BLOCK, (count + 63) // 64 * 64)
        cdef Py_ssize_t spare_bytes = self.binner.binning.n_placed * sizeof(double)
        cdef Py_ssize_t score_bytes = count * self.n_scores * sizeof(float)
        cdef Py_ssize_t bin_bytes = tl_count_blocks(count) * self.binner.binning.n_columns * stride
        cdef uint8_t* spare = <uint8_t*> malloc(spare_bytes + score_bytes + bin_bytes + 1)
        if spare == NULL:
            raise MemoryError()
        cdef float* scores = <float*> (spare + spare_bytes)
        cdef uint8_t* bins = spare + spare_bytes + score_bytes
        try:
            if job is None:
                self.answer(&worker, &matrix, stride, bins, scores, spare, answers, are_raw)
            else:
                with nogil:
                    self.answer(&worker, &matrix, stride, bins, scores, spare, answers, are_raw)
        finally:
            free(spare)

    def add_to(self, job, const uint8_t[:, :, ::1] blocks, float[:, ::1] scores):
        """Add the trees' values to the scores of binned rows; the job's items are the blocks."""
        cdef Worker worker = join(job)
        cdef Py_ssize_t start, stop
        with nogil:
            while claim(&worker, &start, &stop):
                self.add(
                    &worker, &blocks[start, 0, 0], TL_BLOCK, blocks.strides[0],
                    min(stop * TL_BLOCK, scores.shape[0]) - start * TL_BLOCK,
                    &scores[start * TL_BLOCK, 0],
                )

    def normalise(self, scores):
        """Return the probabilities for such scores as these trees give."""
        probabilities = np.empty((len(scores), self.n_classes))
        self.binner.kernels.normalise(
            <float*> address(scores), len(scores), self.n_scores, self.n_classes, self.are_votes,
            <double*> address(probabilities),
        )
        return probabilities


cdef class Booster:
    """Boosting on two BinnedRows, of which `held` only measures the loss."""

    cdef tl_booster state
    cdef tl_team team
    cdef Binner binner
    cdef object train, kept
    cdef Py_ssize_t n_wanted, patience, since
    cdef double seconds
    cdef readonly list trees
    cdef readonly object losses, held_scores, best_scores

    def __init__(self, Binner binner, train, held, base, n_classes, seed, trees, monotonic):
        cdef tl_booster* state = &self.state
        self.binner, self.train, self.trees = binner, train, list(trees)
        state.columns, state.n_columns = binner.columns, binner.binning.n_columns
        state.base, state.n_scores = <float*> address(base), len(base)
        state.n_classes, state.seed, state.best = n_classes, seed, -1
        state.monotonic = <int8_t*> address(monotonic)
        self.kept = [held, base, monotonic]
        self.score(&state.train, train, 0)
        self.held_scores = self.score(&state.held, held, len(held))
        self.best_scores = np.empty_like(self.held_scores)
        state.best_scores = <float*> address(self.best_scores)
        self.losses = np.zeros(0)

    cdef object score(self, tl_scored* scored, rows, Py_ssize_t n_rows):
        scores = np.empty((len(rows), self.state.n_scores), np.float32)
        n_added = np.full(len(rows.bins), -1, np.int32)
        self.kept += [scores, n_added]
        scored[0] = tl_scored(
            table_of(rows, n_rows), <float*> address(scores), <int32_t*> address(n_added)
        )
        return scores

    def __dealloc__(self):
        tl_trees_baseline.free_round(&self.state)

    @property
    def best(self):
        """The number of trees with the least held-out loss; -1 before any was measured."""
        return self.state.best

    def prepare(self, settings, n_rows, n_trees, seconds, patience, since, threads):
        """Set what the next `run` does; see `boost` in trees.h."""
        self.state.settings, self.state.train.table.n_rows = settings, n_rows
        self.n_wanted, self.seconds, self.patience, self.since = n_trees, seconds, patience, since
        if len(self.losses) <= n_trees:
            self.losses = np.append(self.losses, np.zeros(n_trees + 1))
        self.state.losses = <double*> address(self.losses)
        memset(&self.team, 0, sizeof(tl_team))
        self.team.n_seats = threads

    def dismiss(self):
        """Let the helpers go."""
        tl_ordered_set(&self.team.is_over, 1)

    def run(self, job):
        """Lead the rounds on the thread that made the job, and help with them on any other."""
        cdef Worker worker = join(job)
        if worker.poll == NULL:
            with nogil:
                tl_help(&self.team)
            return
        cdef tl_booster* state = &self.state
        cdef int outcome
        listing = list_trees(self.trees, self.n_wanted + 1)
        state.trees, state.n_trees = <const tl_tree**> address(listing), len(self.trees)
        self.team.poll = tl_poll(ask, &worker)
        try:
            with nogil:
                outcome = self.binner.kernels.boost(
                    state, &self.team, self.n_wanted, self.seconds, self.patience, self.since
                )
                tl_ordered_set(&self.team.is_over, 1)
        finally:
            self.dismiss()
            for number in range(len(self.trees), state.n_trees):
                self.trees.append(take_tree(state.trees[number], state.n_scores))
        if outcome == TL_NO_MEMORY:
            raise MemoryError("There is no memory for another round of boosting.")


def grow_random(job, Binner binner, rows, Py_ssize_t n_rows, Py_ssize_t n_classes,
                Py_ssize_t least_leaf, Py_ssize_t n_tries, Py_ssize_t n_cuts, float row_share,
                uint64_t seed, Py_ssize_t first, list trees):
    """Fill in `trees`, the job's items, with the random trees that follow the `first`."""
    cdef Worker worker = join(job)
    cdef tl_forest forest = tl_forest(
        binner.columns, binner.binning.n_columns, n_classes, least_leaf, n_tries, n_cuts, row_share,
        table_of(rows, n_rows),
    )
    cdef Py_ssize_t number, stop
    cdef tl_tree** grown
    listing = np.zeros(len(trees), np.uintp)
    grown = <tl_tree**> address(listing)
    try:
        with nogil:
            while claim(&worker, &number, &stop):
                if binner.kernels.grow_random(
                    &forest, tl_stream(seed, first + number), tl_poll(ask, &worker), grown + number
                ):
                    with gil:
                        raise MemoryError("There is no memory for another random tree.")
    finally:
        for number in range(len(trees)):
            if grown[number]:
                trees[number] = take_tree(grown[number], n_classes)
