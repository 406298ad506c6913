"""Solve LIBLINEAR's squared-hinge problem, one class against the rest, along paths of warm starts.

    minimise  |w|^2 / 2 + C sum(weight * max(0, 1 - y w.x)^2),  x ending in a 1 for the intercept

The objective is quadratic while the same rows are inside the margin, so Newton's method with an
exact line search ends in a few steps (Keerthi and DeCoste 2005). With few features the Hessian is
kept, changed by the rows that cross the margin, and factored. With many, coordinate descent
(dual.pxd) is tried first; where it stalls, conjugate gradients find Newton's step. Memory is then
linear in the rows and features.
"""

from dual cimport Dual, descend, squared_norm
from job cimport Worker, claim, join, pace
from libc.math cimport copysign, fabs, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset
from table cimport Table, add_row, dot, dot_row, add_squares, table_of, values_in

cdef enum:
    MOST_STEPS = 200
    BLOCK = 4096  # rows between two looks at the clock
    BATCH = 4  # rows that enter the Hessian together, which saves loads and stores


cdef packed struct Stage:
    double C
    double gamma  # unused
    double tolerance
    int64_t fold  # the rows to hold out, or -1
    int64_t slot  # where the solution goes, or -1


cdef class Solver:
    """One thread's memory. Vectors over the features have the intercept last."""

    cdef Table table
    cdef Worker worker
    cdef Py_ssize_t n, size, work
    cdef bint factors
    cdef double C
    cdef double* memory
    cdef double* label    # for each row: 1 or -1,
    cdef double* cost     # its weight, or 0 if it is held out,
    cdef double* margin   # w.x,
    cdef double* slope    # step.x,
    cdef double* counted  # and its weight in `gram`
    cdef int32_t* inside  # the rows inside the margin
    cdef int32_t* crossed  # and those that `gram` counts wrongly
    cdef Py_ssize_t n_inside, n_crossed
    cdef Dual dual        # while it is in use; it borrows `slope`, `counted` and `inside`
    cdef double* w
    cdef double* gradient
    cdef double* step
    cdef double* scratch  # BATCH vectors
    cdef double* gram     # the lower triangle of the sum of counted * x x'
    cdef double* factor

    def __cinit__(self, rows, bint factors):
        self.table, self.factors = table_of(rows), factors
        self.n, self.size = self.table.count, self.table.width + 1
        cdef Py_ssize_t n = self.n, size = self.size, square = size * size if factors else 0
        self.memory = <double*> calloc(6 * n + (3 + BATCH) * size + 2 * square, 8)
        if self.memory == NULL:
            raise MemoryError()
        self.label, self.cost, self.margin = self.memory, self.memory + n, self.memory + 2 * n
        self.slope, self.counted = self.memory + 3 * n, self.memory + 4 * n
        self.inside = <int32_t*> (self.memory + 5 * n)
        self.crossed, self.w = self.inside + n, self.memory + 6 * n
        self.gradient, self.step = self.w + size, self.w + 2 * size
        self.scratch, self.gram = self.w + 3 * size, self.w + (3 + BATCH) * size
        self.factor = self.gram + square

    def __dealloc__(self):
        free(self.memory)

    cdef inline int spend(self, Py_ssize_t work) except -1 nogil:
        self.work += work + 8
        if self.work > 100_000:
            self.work = 0
            pace(&self.worker)
        return 0

    cdef inline double active(self, Py_ssize_t t) noexcept nogil:
        """Return a row's cost if it is inside the margin, else 0."""
        return self.cost[t] * below_zero(self.label[t] * self.margin[t] - 1)

    cdef int begin(self, const double* w, const int32_t[::1] members) except -1 nogil:
        """Begin a path, from `w` if the Hessian is factored, and else from 0."""
        cdef Py_ssize_t t
        memset(self.counted, 0, 8 * self.n)
        if self.factors:
            memset(self.gram, 0, 8 * self.size * self.size)
            memcpy(self.w, w, 8 * self.size)
            return self.find_margins()
        memset(self.w, 0, 8 * self.size)
        memcpy(self.inside, &members[0], 4 * members.shape[0])
        self.dual = Dual(
            &self.table, self.label, self.cost, 0, self.counted, self.w, self.slope, self.inside,
            members.shape[0],
        )
        for t in range(self.n):
            self.dual.norm[t] = squared_norm(&self.table, t)
            self.spend(values_in(&self.table, t))
        return 0

    cdef int find_margins(self) except -1 nogil:
        cdef Py_ssize_t t
        for t in range(self.n):
            self.margin[t], self.slope[t] = dot_row(&self.table, t, self.w), 0
            self.spend(values_in(&self.table, t))
        return 0

    cdef int solve(self, double tolerance) except -1 nogil:
        """Step until the margins move by less than `tolerance`; return whether they came to."""
        cdef Py_ssize_t _, k
        cdef double length
        cdef bint is_close
        if self.dual.count:
            self.dual.C = self.C
            # Its worst row is some thirty times as far off as the usual one.
            if descend(&self.dual, 30 * tolerance, &self.worker):
                return True
            self.dual.count = 0
            self.find_margins()
        self.move(0)
        for _ in range(MOST_STEPS):
            self.find_gradient()
            if self.factors:
                self.update_gram()
                self.factor_and_solve()
            else:
                self.conjugate_gradients()
            is_close = self.find_slopes() < tolerance
            length = self.line_search()
            for k in range(self.size):
                self.w[k] += length * self.step[k]
            self.move(length)
            if is_close or length == 0:
                return True
        return False

    cdef int move(self, double length) except -1 nogil:
        """Move the margins along their slopes, and list the rows, with no branch to guess."""
        cdef Py_ssize_t t, block, n_inside = 0, n_crossed = 0
        cdef double active
        for block in range(1 + self.n // BLOCK):
            for t in range(block * BLOCK, min((block + 1) * BLOCK, self.n)):
                self.margin[t] += length * self.slope[t]
                active = self.active(t)
                self.inside[n_inside] = self.crossed[n_crossed] = t
                n_inside += active > 0
                n_crossed += fabs(active - self.counted[t]) > 0
            self.spend(4 * min(BLOCK, self.n))
        self.n_inside, self.n_crossed = n_inside, n_crossed
        return 0

    cdef int find_gradient(self) except -1 nogil:
        cdef Py_ssize_t t
        cdef double pull
        memcpy(self.gradient, self.w, 8 * self.size)
        for t in self.inside[:self.n_inside]:
            pull = 2 * self.C * self.cost[t] * (self.margin[t] - self.label[t])
            add_row(&self.table, t, pull, self.gradient)
            self.spend(values_in(&self.table, t))
        return 0

    cdef double find_slopes(self) except -1 nogil:
        """Return the most that a whole step moves a margin, for its size."""
        cdef Py_ssize_t t
        cdef double moved = 0
        for t in range(self.n):
            self.slope[t] = dot_row(&self.table, t, self.step)
            if fabs(self.slope[t]) > moved * (1 + fabs(self.margin[t])):
                moved = fabs(self.slope[t]) / (1 + fabs(self.margin[t]))
            self.spend(values_in(&self.table, t))
        return moved

    cdef int update_gram(self) except -1 nogil:
        cdef Py_ssize_t batch, k, t, count = self.n_crossed, size = self.size
        cdef const int32_t* rows = self.crossed
        cdef double[BATCH] changes
        if count >= self.n_inside:  # afresh is cheaper, and forgets the rounding errors
            memset(self.gram, 0, 8 * size * size)
            memset(self.counted, 0, 8 * self.n)
            rows, count = self.inside, self.n_inside
        for batch in range((count + BATCH - 1) // BATCH):
            memset(self.scratch, 0, 8 * BATCH * size)
            memset(changes, 0, 8 * BATCH)
            for k in range(min(BATCH, count - batch * BATCH)):
                t = rows[batch * BATCH + k]
                changes[k], self.counted[t] = self.active(t) - self.counted[t], self.active(t)
                add_row(&self.table, t, 1, self.scratch + k * size)
            add_outer_products(self.gram, self.scratch, changes, size)
            self.spend(size * size)
        return 0

    cdef int factor_and_solve(self) except -1 nogil:
        """Solve (I + 2 C gram) step = -gradient by Cholesky's method."""
        cdef Py_ssize_t i, j, size = self.size
        cdef double* row
        cdef double diagonal
        for i in range(size):
            row = self.factor + i * size
            for j in range(i):
                row[j] = 2 * self.C * self.gram[i * size + j] - dot(row, self.factor + j * size, j)
                row[j] /= self.factor[j * size + j]
            diagonal = 1 + 2 * self.C * fabs(self.gram[i * size + i])
            # A pivot is at least 1, though rounding may hide that when columns are collinear.
            row[i] = sqrt(max(diagonal - dot(row, row, i), 1, 1e-12 * diagonal))
            self.step[i] = -(self.gradient[i] + dot(row, self.step, i)) / row[i]
            self.spend(i * i // 2)
        for i in range(size - 1, -1, -1):
            self.step[i] /= self.factor[i * size + i]
            for j in range(i):
                self.step[j] -= self.factor[i * size + j] * self.step[i]
        return 0

    cdef int conjugate_gradients(self) except -1 nogil:
        """Find the step roughly, scaled by a damped diagonal (Hsia, Chiang and Lin 2018)."""
        cdef Py_ssize_t number, t, k, size = self.size
        cdef double* residual = self.scratch
        cdef double* direction = self.scratch + size
        cdef double* product = self.scratch + 2 * size
        cdef double* diagonal = self.scratch + 3 * size
        cdef double length, along, before, norm = 0, gain = 0
        for k in range(size):
            diagonal[k] = 1
        for t in self.inside[:self.n_inside]:
            add_squares(&self.table, t, 0.02 * self.C * self.cost[t], diagonal)
            self.spend(values_in(&self.table, t))
        for k in range(size):
            self.step[k], residual[k] = 0, -self.gradient[k]
            direction[k] = residual[k] / diagonal[k]
            norm += residual[k] * direction[k]
        for number in range(1, 2 * size):
            if not norm > 0:
                break
            memcpy(product, direction, 8 * size)
            for t in self.inside[:self.n_inside]:
                along = 2 * self.C * self.cost[t] * dot_row(&self.table, t, direction)
                add_row(&self.table, t, along, product)
                self.spend(2 * values_in(&self.table, t))
            length, before, norm = norm / dot(direction, product, size), norm, 0
            for k in range(size):
                self.step[k] += length * direction[k]
                residual[k] -= length * product[k]
                norm += residual[k] * residual[k] / diagonal[k]
            gain += length * before
            if number * length * before < 0.1 * gain:  # Nash's rule: the gains have dwindled
                break
            for k in range(size):
                direction[k] = residual[k] / diagonal[k] + norm / before * direction[k]
            self.spend(4 * size)
        return 0

    cdef double line_search(self) except -1 nogil:
        """Find the least point along the step, by Newton's method within a bracket."""
        cdef double along = dot(self.w, self.step, self.size)
        cdef double squared = dot(self.step, self.step, self.size)
        cdef double length = 1, low = 0, high = 1e9, first, second, error, pull, better
        cdef Py_ssize_t _, t, block
        if not squared > 0:
            return 0
        for _ in range(50):
            first = second = 0
            for block in range(1 + self.n // BLOCK):
                for t in range(block * BLOCK, min((block + 1) * BLOCK, self.n)):
                    error = self.margin[t] + length * self.slope[t] - self.label[t]
                    pull = self.cost[t] * self.slope[t] * below_zero(error * self.label[t])
                    first += pull * error
                    second += pull * self.slope[t]
                self.spend(2 * min(BLOCK, self.n))
            first = along + length * squared + 2 * self.C * first
            better = length - first / (squared + 2 * self.C * second)
            if fabs(better - length) < 0.01 * length:
                return length
            low, high = (length, high) if first < 0 else (low, length)
            length = better if low < better < high else (low + high) / 2
        return low


cdef inline double below_zero(double value) noexcept nogil:
    """Return 1 or 0. Compilers turn a product with a comparison into a branch."""
    return 0.5 - copysign(0.5, value)


cdef inline void add_outer_products(
    double* gram, const double* rows, const double* weights, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef double a, b, c, d
    for i in range(size):
        a, b = weights[0] * rows[i], weights[1] * rows[size + i]
        c, d = weights[2] * rows[2 * size + i], weights[3] * rows[3 * size + i]
        if a != 0 or b != 0 or c != 0 or d != 0:
            for j in range(i + 1):
                gram[i * size + j] += (
                    (a * rows[j] + b * rows[size + j])
                    + (c * rows[2 * size + j] + d * rows[3 * size + j])
                )


def solve_classes(
    job,
    rows,
    bint factors,
    const int32_t[::1] members,
    const double[:, ::1] guesses,
    const int32_t[::1] codes,
    const double[::1] weights,
    const signed char[::1] folds,
    const int32_t[::1] targets,
    const double[:, ::1] side_weights,
    const Stage[::1] stages,
    const int64_t[::1] path_starts,
    double[:, :, ::1] solutions,
    unsigned char[::1] unfinished,
):
    """Take each of the classes `targets` through each path of stages; an item is one of each.

    `members` lists the rows that have a weight. Each target starts from its row of `guesses`.
    `side_weights` has, for each target, a factor for its own rows and one for the others.
    """
    cdef Solver solver = Solver(rows, factors)
    cdef Py_ssize_t start, stop, item, path, target, number, t
    cdef const Stage* stage
    cdef bint finished, is_other
    solver.worker = join(job)
    with nogil:
        while claim(&solver.worker, &start, &stop):
            for item in range(start, stop):
                path, target = item // targets.shape[0], item % targets.shape[0]
                solver.begin(&guesses[target, 0], members)
                for number in range(path_starts[path], path_starts[path + 1]):
                    stage = &stages[number]
                    solver.C = stage.C
                    for t in range(solver.n):
                        is_other = codes[t] != targets[target]
                        solver.label[t] = 1 - 2 * is_other
                        solver.cost[t] = weights[t] * side_weights[target, is_other]
                        solver.cost[t] *= (stage.fold < 0) | (folds[t] != stage.fold)
                        solver.spend(0)
                    finished = solver.solve(stage.tolerance)
                    memcpy(&solutions[stage.slot, target, 0], solver.w, 8 * solver.size)
                    if not finished:
                        unfinished[stage.slot] = True


def scores(job, rows, const double[:, ::1] solutions, double[:, ::1] out):
    """Write each row's w.x for each of `solutions`."""
    cdef Table table = table_of(rows)
    cdef Worker worker = join(job)
    cdef Py_ssize_t start, stop, t, k
    with nogil:
        while claim(&worker, &start, &stop):
            for t in range(start, stop):
                for k in range(solutions.shape[0]):
                    out[t, k] = dot_row(&table, t, &solutions[k, 0])
