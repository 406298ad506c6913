"""Run a network on rows, train it by Adam, and solve for the last layer of a kernel model."""

import numpy as np

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from job cimport Worker, claim, join, pace
from layers cimport (
    TL_EMBEDDING, TL_LINE, TL_MOST_LAYERS, tl_adam, tl_batch, tl_inputs, tl_network,
    tl_network_loops, tl_network_loops_for, tl_product, tl_stride,
)
from libc.math cimport pow, sqrt
from libc.stdint cimport int32_t, int64_t, uint64_t, uintptr_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset
from team cimport tl_help, tl_ordered_set, tl_poll, tl_share, tl_team

from timedlearn._runtime._native import _simd

EMBEDDING, MOST_LAYERS = TL_EMBEDDING, TL_MOST_LAYERS

cdef enum:
    SHARD = 32  # rows that go through the layers together, and stay in the nearest cache
    WARM_UP = 10  # steps over which the rate rises


def stride(Py_ssize_t size):
    """Return the floats that a row of so many values takes."""
    return tl_stride(size)


def zeros(Py_ssize_t height, Py_ssize_t width):
    """Return a float32 matrix that begins at a cache line."""
    spare = np.zeros(height * width + TL_LINE, np.float32)
    start = -(<uintptr_t> address(spare)) % (4 * TL_LINE) // 4
    return spare[start : start + height * width].reshape(height, width)


cdef void* address(object array) except? NULL:
    """Return where an array, which the caller keeps alive, begins; NULL for None."""
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    PyBuffer_Release(&view)
    return view.buf


cdef int point_at(tl_batch* batch, object values) except -1:
    batch.values, batch.is_double = <char*> address(values), values.itemsize == 8
    batch.row_bytes = values.shape[1] * values.itemsize
    return 0


cdef class Layers:
    """Networks of one shape, checked already, as the loops take them. Each is a row of weights."""

    cdef tl_network net
    cdef const tl_network_loops* loops
    cdef Py_ssize_t n_members
    cdef object kept

    def __init__(self, inputs, sizes, starts, weights, bint has_sine_units):
        cdef tl_inputs* plan = &self.net.inputs
        self.kept, self.n_members = (inputs, weights), len(weights)
        self.loops = tl_network_loops_for(_simd.level().encode())
        plan.n_numbers, plan.n_sines = len(inputs.numbers), len(inputs.sines)
        plan.n_plain, plan.n_embedded = inputs.n_plain, inputs.n_embedded
        plan.n_coded = len(inputs.coded) - inputs.n_embedded
        plan.numbers = <int32_t*> address(inputs.numbers)
        plan.gap_slots = <int32_t*> address(inputs.gap_slots)
        plan.centres = <double*> address(inputs.centres)
        plan.spreads = <double*> address(inputs.spreads)
        plan.coded, plan.lows = <int32_t*> address(inputs.coded), <double*> address(inputs.lows)
        plan.starts = <int32_t*> address(inputs.starts)
        plan.slots, plan.sines = <int32_t*> address(inputs.slots), <int32_t*> address(inputs.sines)
        self.net.n_layers, self.net.embeddings_start = len(sizes) - 1, starts[0]
        for layer, size in enumerate(sizes):
            self.net.sizes[layer], self.net.starts[layer] = size, starts[layer + 1]
        self.net.weights, self.net.has_sine_units = <float*> address(weights), has_sine_units

    def signals(self, job, values, const int64_t[::1] rows, Py_ssize_t depth, float[:, ::1] out):
        """Add the mean signals after `depth` layers to `out`, whose rows are the items."""
        cdef Worker worker = join(job)
        cdef Py_ssize_t height = min(<Py_ssize_t> SHARD, out.shape[0]), size = 0
        cdef Py_ssize_t start, stop, count, i, j, layer, member, width = self.net.sizes[depth]
        cdef float share = 1.0 / self.n_members
        cdef const float* found
        cdef tl_network net = self.net
        cdef int64_t[SHARD] shard
        cdef bint has_rows = rows is not None
        cdef tl_batch batch
        memset(&batch, 0, sizeof(batch))
        point_at(&batch, values)
        batch.rows = shard
        for layer in range(depth + 1):
            size += height * tl_stride(self.net.sizes[layer])
        cdef char* memory = <char*> malloc(4 * (size + TL_LINE))
        if memory == NULL:
            raise MemoryError("There is no memory for a network's signals.")
        batch.signals[0] = <float*> (memory + -(<uintptr_t> memory) % (4 * TL_LINE))
        for layer in range(depth):
            size = height * tl_stride(self.net.sizes[layer])
            batch.signals[layer + 1] = batch.signals[layer] + size
        try:
            with nogil:
                while claim(&worker, &start, &stop):
                    while start < stop:
                        count = min(height, stop - start)
                        for i in range(count):
                            shard[i] = rows[start + i] if has_rows else start + i
                        for member in range(self.n_members):
                            net.weights = self.net.weights + member * net.starts[net.n_layers]
                            self.loops.forward(&net, &batch, 0, count, depth)
                            for i in range(count):
                                found = batch.signals[depth] + i * tl_stride(width)
                                for j in range(width):
                                    out[start + i, j] += share * found[j]
                        start += count
        finally:
            free(memory)

    def add_products(self, job, const float[:, ::1] rows, Py_ssize_t width, float[:, ::1] sums):
        """Add the upper part of ``rows.T @ rows`` to `sums`. Items are its rows, in whole lines."""
        cdef Worker worker = join(job)
        cdef Py_ssize_t start, stop, step = rows.shape[1]
        with nogil:
            while claim(&worker, &start, &stop):
                self.loops.multiply(tl_product(
                    stop - start, width - start, rows.shape[0], &rows[0, start], 1, step,
                    &rows[0, start], step, &sums[start, start], step, 1,
                ))

    def solve(self, job, float[:, ::1] system, Py_ssize_t width, float least_pivot):
        """Turn [A B], given by its upper part, into [U A^-1 B], by Cholesky's A = U.T @ U.

        Return False, with the work half done, if a pivot is below the least.
        """
        cdef Worker worker = join(job)
        cdef Py_ssize_t size = system.shape[0], step = system.shape[1], i, j, top
        cdef float* matrix = &system[0, 0]
        cdef float* row
        cdef float factor
        with nogil:
            for i in range(size):
                top, row = i - i % TL_LINE, matrix + i * step
                if i == top:  # take the rows above from a band of rows at once
                    pace(&worker)
                    self.loops.multiply(tl_product(
                        min(<Py_ssize_t> TL_LINE, size - top), width - top, top, matrix + top, 1,
                        step, matrix + top, step, row + top, step, -1,
                    ))
                self.loops.multiply(tl_product(
                    1, width - top, i - top, matrix + top * step + i, 0, step,
                    matrix + top * step + top, step, row + top, step, -1,
                ))
                if not row[i] >= least_pivot:
                    with gil:
                        return False
                factor = 1 / sqrt(row[i])
                memset(row + top, 0, 4 * (i - top))
                for j in range(i, width):
                    row[j] *= factor
            for i in reversed(range(size)):
                row = matrix + i * step
                pace(&worker)
                self.loops.multiply(tl_product(
                    1, width - size, size - i - 1, row + i + 1, 0, 1, row + step + size, step,
                    row + size, step, -1,
                ))
                for j in range(size, width):
                    row[j] /= row[i]
        return True


cdef struct Step:
    const tl_network* net
    const tl_network_loops* loops
    tl_batch batch
    tl_adam adam
    Py_ssize_t count


cdef void propagate(void* context, Py_ssize_t part, int seat) noexcept nogil:
    cdef Step* step = <Step*> context
    cdef const tl_network* net = step.net
    cdef Py_ssize_t first = step.count * part // step.adam.n_parts, start = first
    cdef Py_ssize_t stop = step.count * (part + 1) // step.adam.n_parts
    while start < stop:
        step.loops.forward(net, &step.batch, start, min(start + SHARD, stop), net.n_layers)
        step.loops.backward(net, &step.batch, start, min(start + SHARD, stop))
        start += SHARD
    step.loops.differentiate(
        net, &step.batch, first, stop, step.adam.gradients + part * net.starts[net.n_layers]
    )


cdef void update(void* context, Py_ssize_t part, int seat) noexcept nogil:
    cdef Step* step = <Step*> context
    step.loops.update(step.net, &step.batch, &step.adam, part)


cdef int ask(void* worker) except -1 nogil:
    return pace(<Worker*> worker)


cdef inline uint64_t scrambled(uint64_t x) noexcept nogil:
    """The output function of SplitMix64 (Steele et al. 2014)."""
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9ULL
    x = (x ^ x >> 27) * 0x94D049BB133111EBULL
    return x ^ x >> 31


cdef class Descent:
    """Adam on mini-batches. Threads share a step's `n_parts`: first of rows, and then of weights.

    Only gradients and weights pass between cores; the rows' signals would cost more than they save.
    `matrices` are views of the layers' weights. `order` is shuffled in place as the steps go.
    """

    cdef Step step
    cdef tl_team team
    cdef int64_t[::1] order
    cdef int32_t[:, ::1] mask_starts
    cdef int64_t[::1] rows
    cdef Py_ssize_t n_mask_starts, n_drawn
    cdef uint64_t state
    cdef double rate, decay, averaged_share
    cdef bint is_drawn
    cdef list kept
    cdef readonly Py_ssize_t n_steps
    cdef readonly object gradients, average

    def __init__(
        self, Layers layers, matrices, values, labels, row_weights, order, Py_ssize_t count, masks,
        uint64_t seed, *, n_parts, n_steps, rate, first_rate, decay, momenta, averaged_share,
    ):
        cdef tl_batch* batch = &self.step.batch
        cdef tl_adam* adam = &self.step.adam
        cdef tl_network* net = &layers.net
        self.step.net, self.step.loops, self.step.count = net, layers.loops, count
        self.order, self.state, self.rate, self.decay = order, seed, rate, decay
        self.n_steps, self.averaged_share = n_steps, averaged_share
        self.rows = np.zeros(count, np.int64)
        self.mask_starts = np.zeros((count, TL_MOST_LAYERS), np.int32)
        embedded = np.zeros((count, net.inputs.n_embedded), np.int32)
        self.kept = [layers, values, labels, row_weights, masks, embedded]
        point_at(batch, values)
        batch.labels, batch.row_weights = <int32_t*> address(labels), <float*> address(row_weights)
        batch.rows, batch.mask_starts = &self.rows[0], &self.mask_starts[0, 0]
        batch.embedded, batch.masks = <int32_t*> address(embedded), <float*> address(masks)
        batch.kept_factor = 1 if masks is None else masks.max()
        batch.terms = self.matrix(count, net.embeddings_start)
        for layer in range(net.n_layers + 1):
            batch.signals[layer] = self.matrix(count, tl_stride(net.sizes[layer]))
            batch.errors[layer] = self.matrix(count, tl_stride(net.sizes[layer]))
        for layer, weights in enumerate(matrices):
            batch.transposed[layer] = self.matrix(weights.shape[1], tl_stride(net.sizes[layer]))
            self.kept[len(self.kept) - 1][:, : len(weights)] = weights.T
        if masks is not None:
            self.n_mask_starts = len(masks) - max([len(weights) for weights in matrices])
        size = net.starts[net.n_layers]
        adam.means, adam.squares = self.matrix(1, size), self.matrix(1, size)
        self.gradients, self.average = zeros(n_parts, size), zeros(1, size)[0]
        adam.gradients, adam.n_parts = <float*> address(self.gradients), n_parts
        adam.average = <float*> address(self.average)
        memcpy(adam.average, net.weights, 4 * size)
        adam.first_rate, (adam.momentum, adam.squares_momentum) = first_rate, momenta

    cdef float* matrix(self, Py_ssize_t height, Py_ssize_t width) except NULL:
        array = zeros(height, width)
        self.kept.append(array)
        return <float*> address(array)

    cdef inline Py_ssize_t below(self, Py_ssize_t count) noexcept nogil:
        self.state += 0x9E3779B97F4A7C15ULL
        return scrambled(self.state) % <uint64_t> count

    cdef void draw(self) noexcept nogil:
        """Go on with Fisher and Yates's shuffle, so that each epoch meets each row once."""
        cdef Py_ssize_t n_rows = self.order.shape[0], i, layer, place, other
        cdef tl_adam* adam = &self.step.adam
        cdef double number = self.n_steps + 1, rate = self.rate * min(1.0, number / WARM_UP)
        for i in range(self.step.count):
            place = self.n_drawn % n_rows
            other = place + self.below(n_rows - place)
            self.order[place], self.order[other] = self.order[other], self.order[place]
            self.rows[i] = self.order[place]
            self.n_drawn += 1
            for layer in range(1, self.step.net.n_layers if self.n_mask_starts else 0):
                self.mask_starts[i, layer] = self.below(self.n_mask_starts)
        adam.rate = rate * (1 - adam.momentum) / (1 - pow(adam.momentum, number)) * sqrt(
            (1 - pow(adam.squares_momentum, number)) / (1 - adam.squares_momentum)
        )
        adam.shrinkage = 1 - min(1.0, rate * self.decay)
        adam.newest_share = min(1.0, 1 / (self.averaged_share * number))

    def prepare(self, int threads):
        """Make ready for `run` on so many threads."""
        memset(&self.team, 0, sizeof(tl_team))
        self.team.n_seats = threads

    def dismiss(self):
        """Let the helpers go."""
        tl_ordered_set(&self.team.is_over, 1)

    def run(self, job, Py_ssize_t last):
        """Lead the steps up to `last` on the thread that made the job, and help on any other."""
        cdef Worker worker = join(job)
        if worker.poll == NULL:
            with nogil:
                tl_help(&self.team)
            return
        self.team.poll = tl_poll(ask, &worker)
        try:
            with nogil:
                while self.n_steps < last:
                    if not self.is_drawn:  # a step that was cancelled is taken again
                        self.draw()
                    self.is_drawn = True
                    tl_share(&self.team, propagate, &self.step, self.step.adam.n_parts, True)
                    tl_share(&self.team, update, &self.step, self.step.adam.n_parts, False)
                    self.n_steps, self.is_drawn = self.n_steps + 1, False
                tl_ordered_set(&self.team.is_over, 1)
        finally:
            self.dismiss()
