"""Solve LIBSVM's problem (problem.pxd) for every pair of classes, along paths of warm starts.

SMO with second-order selection (Fan, Chen and Lin 2005) runs on problems small enough to cache
their kernel rows. A problem in which half the rows are settled hands the others to a smaller one;
a large problem hands over a block of its worst violators (Joachims 1999). Either way it then
brings its gradient up to date, in float64, from the net change. So the inner loop is short and
contiguous, its float32 errors never build up, and the cache is bounded however many rows there are.
"""

from job cimport Worker, claim, join, pace
from kernels cimport rows_of, tl_row, tl_rows, tl_value
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free
from libc.string cimport memset
from loops cimport (
    TL_LEAST_CURVATURE, TL_POINTS, Buffer, loops_of, pack, padded, reserve, rows_between_polls,
    tl_gaussian, tl_scan, tl_terms,
)
from problem cimport (
    Extremes, Problem, choose_block, choose_violators, extremes, intercept, lay_out, reach,
    take_chosen,
)

cdef enum:
    LEVELS = 40  # each problem has at most half the rows of its parent
    # These were tuned on Cod-RNA, IJCNN1, Adult and Letter; half or twice each is little slower.
    MOST_CACHED = 2048  # rows, whose kernel values take 16 MB
    BLOCK = 512  # of a larger problem's rows are solved at a time
    LEAST_DIVIDED = 128  # rows; fewer are scanned as fast as they are sorted out
    ROUND = 4  # steps for each row, between two updates of the float64 gradient

cpdef enum Source:
    POINTS
    DISTANCES
    KERNEL

cdef double PROGRESS = 0.2  # a smaller problem is solved to this share of its parent's gap


cdef packed struct Stage:
    double C
    double gamma
    double tolerance
    int64_t fold  # the rows to hold out, or -1
    int64_t slot  # where the solution goes, or -1


cdef class Solver:
    """One thread's memory, and the rows that all its problems draw on."""

    cdef const tl_gaussian* vector
    cdef tl_rows table
    cdef Source source
    cdef double gamma
    cdef object share
    cdef bint shares
    cdef Worker worker
    cdef Problem[LEVELS] levels
    cdef Buffer cache, scan
    cdef int64_t steps_left
    cdef Problem* updated  # with `changes`, the work that `share` spreads over threads
    cdef tl_terms changes
    cdef Py_ssize_t n_changes

    def __dealloc__(self):
        for level in range(LEVELS):
            free(self.levels[level].arrays.memory)
            free(self.levels[level].packed.memory)
        free(self.cache.memory)
        free(self.scan.memory)

    cdef int solve(self, Problem* p, double tolerance) except -1 nogil:
        cdef Problem* part = p + 1
        cdef Extremes ends = extremes(p)
        cdef Py_ssize_t count, k, kept = 0
        cdef double gap
        while (gap := ends.falling - ends.rising) >= tolerance and self.steps_left > 0:
            self.steps_left -= 1
            count = choose_violators(p, ends)
            if p.cache != NULL and (p.count <= LEAST_DIVIDED or 2 * count > p.count):
                self.descend(p, ends, tolerance)
            else:
                if 2 * count > p.count:
                    kept = count = choose_block(p, BLOCK, kept)
                else:
                    kept = 0
                take_chosen(part, p, count)
                self.give_cache(part)
                self.solve(part, max(tolerance, PROGRESS * gap))
                for k in range(count):
                    p.beta[part.places[k]] = part.beta[k]
            self.update_gradient(p)
            ends = extremes(p)
        return 0

    cdef int descend(self, Problem* p, Extremes ends, double tolerance) except -1 nogil:
        """Take a round of SMO's steps, on a float32 copy of the gradient."""
        cdef float* floats = <float*> self.scan.start
        cdef Py_ssize_t t, i, j, number, n = p.stride
        cdef Py_ssize_t scanned = (p.count + 15) // 16 * 16
        cdef tl_scan scan = tl_scan(
            scanned, floats, floats + n, floats + 2 * n, p.diagonal, floats + 3 * n
        )
        cdef const float* rising
        cdef double curvature, step, room_i, room_j
        cdef float gap
        for t in range(n):
            scan.gradient[t] = <float> (p.gradient[t] - (ends.rising + ends.falling) / 2)
            set_bars(&scan, p, t)
        i = self.vector.move(&scan, p.diagonal, p.diagonal, 0)
        for number in range(ROUND * scanned):
            if scan.rise_bar[i]:
                break
            rising = self.row(p, i)
            j = self.vector.partner(&scan, i, rising, &gap)
            if scan.fall_bar[j] or (number and gap < 0.99 * tolerance):
                break
            curvature = <double> p.diagonal[i] + p.diagonal[j] - 2.0 * rising[j]
            room_i, room_j = p.high[i] - p.beta[i], p.beta[j] - p.low[j]
            step = (scan.gradient[j] - scan.gradient[i]) / max(curvature, TL_LEAST_CURVATURE)
            step = min(max(step, 0), room_i, room_j)
            p.beta[i] = p.high[i] if step == room_i else min(p.beta[i] + step, p.high[i])
            p.beta[j] = p.low[j] if step == room_j else max(p.beta[j] - step, p.low[j])
            set_bars(&scan, p, i)
            set_bars(&scan, p, j)
            i = self.vector.move(&scan, rising, self.row(p, j), <float> step)
            self.steps_left -= 1
            if number % 128 == 0:
                pace(&self.worker)
        return 0

    cdef void give_cache(self, Problem* p) noexcept nogil:
        """The caches of a problem and its ancestors lie one after another."""
        if p.count > MOST_CACHED:
            p.cache = NULL
        elif p.parent == NULL or p.parent.cache == NULL:
            p.cache = <float*> self.cache.start
        else:
            p.cache = p.parent.cache + p.parent.count * p.parent.stride

    cdef inline const float* row(self, Problem* p, Py_ssize_t t) except NULL nogil:
        if p.slots[t] < 0:
            self.compute_row(p, t, p.cache + p.filled * p.stride)
            p.slots[t] = <int32_t> p.filled
            p.filled += 1
        return p.cache + p.slots[t] * p.stride

    cdef int compute_row(self, Problem* p, Py_ssize_t t, float* out) except -1 nogil:
        cdef const void* given = tl_row(&self.table, p.ids[t])
        cdef const float* whole
        cdef Py_ssize_t k
        memset(out + p.count, 0, 4 * (p.stride - p.count))
        if p.parent != NULL and p.parent.cache != NULL:
            whole = self.row(p.parent, p.places[t])
            for k in range(p.count):
                out[k] = whole[p.places[k]]
            return 0
        if self.source == POINTS:
            self.pack_panels(p)
            self.vector.distances(
                <const float*> given, p.panels, p.stride // TL_POINTS, self.table.width, out
            )
        else:
            for k in range(p.count):
                out[k] = <float> tl_value(given, self.table.is_double, p.ids[k])
        if self.source != KERNEL:
            self.vector.exponentiate(out, p.stride, self.gamma)
        return pace(&self.worker) if p.filled % 8 == 0 or self.table.width > 256 else 0

    cdef int pack_panels(self, Problem* p) except -1 nogil:
        cdef Py_ssize_t panel, top, width = self.table.width
        if p.panels == NULL:
            p.panels = <float*> reserve(&p.packed, 4 * p.stride * width)
            for panel in range(p.stride // TL_POINTS):
                top = panel * TL_POINTS
                pack(
                    <const float*> self.table.data, width, p.ids + top, p.count - top,
                    p.panels + top * width,
                )
                pace(&self.worker)
        return 0

    cdef int update_gradient(self, Problem* p) except -1 nogil:
        """Add the kernel rows of the betas that have changed."""
        cdef Py_ssize_t t, count = 0
        cdef double change
        for t in range(p.count):
            reach(p, t)
            change = p.beta[t] - p.counted[t]
            if change == 0:
                continue
            p.counted[t] = p.beta[t]
            if p.cache != NULL:
                self.vector.add_row(p.gradient, self.row(p, t), p.stride, change)
            elif self.source != POINTS:
                self.compute_row(p, t, <float*> p.spare)
                self.vector.add_row(p.gradient, <float*> p.spare, p.stride, change)
            else:
                p.chosen[count], p.spare[count] = p.ids[t], change
                count += 1
        if count == 0:
            return pace(&self.worker)
        self.pack_panels(p)
        self.updated, self.n_changes = p, count
        self.changes = tl_terms(
            <const float*> self.table.data, self.table.width, p.chosen, NULL, NULL, p.spare
        )
        if not self.shares:
            return self.expand(&self.worker, 0, p.stride // TL_POINTS)
        with gil:
            self.share(self.expand_some, p.stride // TL_POINTS, count * (self.table.width + 16))
        return 0

    def expand_some(self, job):
        cdef Worker worker = join(job)
        cdef Py_ssize_t start, stop
        with nogil:
            while claim(&worker, &start, &stop):
                self.expand(&worker, start, stop)

    cdef int expand(self, Worker* worker, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        cdef Py_ssize_t panel, first = 0, step = rows_between_polls(self.table.width)
        while first < self.n_changes:
            for panel in range(start, stop):
                self.vector.expand(
                    &self.changes, first, min(first + step, self.n_changes),
                    self.updated.panels + panel * TL_POINTS * self.table.width, self.gamma,
                    self.updated.gradient + panel * TL_POINTS,
                )
                pace(worker)
            first += step
        return 0


cdef inline void set_bars(tl_scan* scan, const Problem* p, Py_ssize_t t) noexcept nogil:
    scan.rise_bar[t] = 0 if t < p.count and p.beta[t] < p.high[t] else INFINITY
    scan.fall_bar[t] = 0 if t < p.count and p.beta[t] > p.low[t] else INFINITY


cdef int raise_C(Problem* p, Py_ssize_t n_first, double ratio) except -1 nogil:
    """Scale a solution that touches its bounds along with them (DeCoste and Wagstaff 2000)."""
    cdef Py_ssize_t t
    cdef bint touches = False
    cdef double label
    for t in range(p.count):
        reach(p, t)
        touches |= p.beta[t] != 0 and (p.beta[t] == p.low[t] or p.beta[t] == p.high[t])
    if touches:
        for t in range(p.count):
            reach(p, t)
            label = 1 if t < n_first else -1
            p.beta[t] = p.counted[t] = ratio * p.beta[t]
            p.gradient[t] = ratio * (p.gradient[t] + label) - label
    return 0


cdef int enter_bounds(Problem* p) except -1 nogil:
    """Clip the betas to new bounds, then shrink some of the heavier side until they balance."""
    cdef Py_ssize_t t
    cdef double bound, cut, excess = 0
    for t in range(p.count):
        reach(p, t)
        bound = p.low[t] + p.high[t]  # one of them is 0
        if fabs(p.beta[t]) > fabs(bound) * (1 - 1e-14):
            if bound == 0:
                excess -= p.beta[t]
            p.beta[t] = bound
    for t in range(p.count):
        reach(p, t)
        if p.beta[t] * excess > 0:
            cut = excess if fabs(excess) < fabs(p.beta[t]) else p.beta[t]
            p.beta[t] -= cut
            excess -= cut
    return 0


def solve_pairs(
    job,
    capsule,
    table,
    Source source,
    share,
    const int32_t[::1] ids,
    const double[::1] weights,
    const signed char[::1] folds,
    const int64_t[::1] class_starts,
    const int64_t[:, ::1] pairs,
    const Stage[::1] stages,
    const int64_t[::1] path_starts,
    double[:, :, ::1] coefficients,
    double[:, ::1] intercepts,
    double[:, ::1] held_margins,
    unsigned char[::1] unfinished,
):
    """Take each pair through each path of stages; an item is one pair on one path.

    The rows `ids` of `table` are sorted by class, and along a path C never falls. Results have
    LIBSVM's layout: a row of class i has its value for class j at j - (j > i). `held_margins`, if
    given, gets each row's margin from the stage that held it out or, for fold -1, from the last.
    ``share(kernel, size, work an item)``, if given, runs a kernel on several threads.
    """
    cdef Solver solver = Solver()
    cdef Problem* p = &solver.levels[0]
    cdef Py_ssize_t start, stop, item, pair, path, number, first, second, n_first, t, member, other
    cdef Py_ssize_t cached = padded(min(<Py_ssize_t> MOST_CACHED, ids.shape[0]))
    cdef const Stage* stage
    cdef double bound, offset
    cdef bint reports = held_margins is not None
    solver.vector, solver.table, solver.source = loops_of(capsule), rows_of(table), source
    solver.worker, solver.share, solver.shares = join(job), share, share is not None
    p.worker = &solver.worker
    reserve(&solver.cache, 4 * (cached * cached * 4 // 3 + 2 * TL_POINTS * cached))
    reserve(&solver.scan, 4 * 4 * cached)
    with nogil:
        while claim(&solver.worker, &start, &stop):
            for item in range(start, stop):
                path, pair = item // pairs.shape[0], item % pairs.shape[0]
                first, second = pairs[pair, 0], pairs[pair, 1]
                n_first = class_starts[first + 1] - class_starts[first]
                lay_out(p, n_first + class_starts[second + 1] - class_starts[second])
                solver.give_cache(p)
                for t in range(p.count):
                    reach(p, t)
                    member = t + (
                        class_starts[first] if t < n_first else class_starts[second] - n_first
                    )
                    p.places[t], p.ids[t] = <int32_t> member, ids[member]
                    p.beta[t], p.counted[t], p.gradient[t] = 0, 0, -1 if t < n_first else 1
                    if source == KERNEL:
                        p.diagonal[t] = <float> tl_value(
                            tl_row(&solver.table, p.ids[t]), solver.table.is_double, p.ids[t]
                        )
                for number in range(path_starts[path], path_starts[path + 1]):
                    stage = &stages[number]
                    solver.gamma = stage.gamma
                    solver.steps_left = max(10_000_000, 100 * p.count)
                    if number > path_starts[path] and stage.C > stages[number - 1].C:
                        raise_C(p, n_first, stage.C / stages[number - 1].C)
                    for t in range(p.count):
                        reach(p, t)
                        bound = stage.C * weights[p.places[t]]
                        if stage.fold >= 0 and folds[p.places[t]] == stage.fold:
                            bound = 0
                        p.low[t] = 0 if t < n_first else -bound
                        p.high[t] = bound if t < n_first else 0
                    enter_bounds(p)
                    solver.update_gradient(p)
                    solver.solve(p, stage.tolerance)
                    offset = intercept(p)
                    for t in range(p.count):
                        reach(p, t)
                        member, other = p.places[t], second - 1 if t < n_first else first
                        if stage.slot >= 0:
                            coefficients[stage.slot, other, member] = p.beta[t]
                        if reports and folds[member] == stage.fold:
                            held_margins[other, member] = (
                                p.gradient[t] + offset + (1 if t < n_first else -1)
                            )
                    if stage.slot >= 0:
                        intercepts[stage.slot, pair] = offset
                        if solver.steps_left <= 0:
                            unfinished[stage.slot] = True
