# Dual coordinate descent for the squared hinge (Hsieh, Chang, Lin, Keerthi and Sundararajan 2008).
#
# A sweep costs what one step of conjugate gradients does, and on many features of like scale, such
# as words, a few dozen sweeps are all it takes. On other data it crawls, so it gives up early.

from job cimport Worker, pace, tl_prefetch
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, uint64_t
from table cimport Table, add_row, dot_row, first_of, value_at, values_in

cdef enum:
    MOST_SWEEPS = 100
    TRIAL_SWEEPS = 12  # after each such number, the worst violation must have fallen threefold
    AHEAD = 3          # rows that are fetched early


cdef struct Dual:
    const Table* table
    const double* label
    const double* cost  # of each row, without C
    double C
    double* alpha       # and w is the sum of alpha * label * x
    double* w
    double* norm        # of each row, squared, with its 1
    int32_t* order      # the rows that count, which are shuffled in place
    Py_ssize_t count


cdef inline double squared_norm(const Table* table, Py_ssize_t t) noexcept nogil:
    cdef Py_ssize_t k, first = first_of(table, t)
    cdef double total = 1
    for k in range(first, first + values_in(table, t)):
        total += value_at(table, k) * value_at(table, k)
    return total


cdef inline int descend(Dual* dual, double tolerance, Worker* worker) except -1 nogil:
    """Sweep until no row's gradient is off by `tolerance`; return whether it came to that."""
    cdef Py_ssize_t number, live = dual.count
    cdef uint64_t state = 0
    cdef double worst = INFINITY, earlier = INFINITY
    cdef bint is_whole
    for number in range(MOST_SWEEPS):
        is_whole = live == dual.count
        shuffle(dual.order, live, &state)
        worst = sweep(dual, &live, worst, worker)
        if worst < tolerance:
            if is_whole:
                return True
            live, worst = dual.count, INFINITY
        elif number % TRIAL_SWEEPS == 1:
            if 3 * worst > earlier:
                return False
            earlier = worst
    return False


cdef inline double sweep(Dual* dual, Py_ssize_t* live, double far, Worker* worker) except -1 nogil:
    """Return the worst violation. Rows outside the margin by `far` move behind the `live` ones."""
    cdef Py_ssize_t place = 0, work = 0, t
    cdef double worst = 0, ridge, gradient, change
    while place < live[0]:
        t = dual.order[place]
        if place + 2 * AHEAD < live[0]:
            fetch(dual, dual.order[place + AHEAD], dual.order[place + 2 * AHEAD])
        place += 1
        work += values_in(dual.table, t) + 8
        if work > 50_000:
            work = 0
            pace(worker)
        if dual.cost[t] == 0:
            change = -dual.alpha[t]
        else:
            ridge = 0.5 / (dual.C * dual.cost[t])
            gradient = dual.label[t] * dot_row(dual.table, t, dual.w) - 1 + ridge * dual.alpha[t]
            if dual.alpha[t] == 0 and gradient >= 0:
                if gradient > far:
                    live[0] -= 1
                    place -= 1
                    dual.order[place], dual.order[live[0]] = dual.order[live[0]], t
                continue
            worst = max(worst, fabs(gradient))
            change = max(-dual.alpha[t], -gradient / (dual.norm[t] + ridge))
        if change != 0:
            dual.alpha[t] += change
            add_row(dual.table, t, change * dual.label[t], dual.w)
    return worst


cdef inline void fetch(const Dual* dual, Py_ssize_t soon, Py_ssize_t later) noexcept nogil:
    cdef const Table* table = dual.table
    cdef Py_ssize_t k, first = first_of(table, soon)
    tl_prefetch(dual.alpha + later)
    tl_prefetch(dual.cost + later)
    tl_prefetch(dual.label + later)
    tl_prefetch(dual.norm + later)
    if table.starts != NULL:
        tl_prefetch(table.starts + later)
        for k in range(first, first + min(values_in(table, soon), 128), 8):
            tl_prefetch(<const double*> table.values + k)
            tl_prefetch(table.columns + k)


cdef inline void shuffle(int32_t* order, Py_ssize_t count, uint64_t* state) noexcept nogil:
    cdef Py_ssize_t k, other
    for k in range(1, count):
        state[0] = state[0] * 6364136223846793005ULL + 1442695040888963407ULL  # Knuth's
        other = ((state[0] >> 32) * <uint64_t> (k + 1)) >> 32
        order[k], order[other] = order[other], order[k]
