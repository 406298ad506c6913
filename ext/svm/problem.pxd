# An SVM's dual problem over some rows, and what can be read off it.
#
#     minimise  b K b / 2 - y b   with  sum(b) = 0  and  low <= b <= high
#
# b is y times LIBSVM's alpha. A row whose b may rise and one whose b may fall violate optimality
# by the second's gradient less the first's; the gap is the worst such violation.

from job cimport Worker, pace
from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from loops cimport Buffer, padded, reserve


cdef struct Problem:
    Py_ssize_t count
    Py_ssize_t stride  # count, padded
    Worker* worker
    Problem* parent    # of whose rows these are some
    int32_t* places    # in the parent
    int32_t* ids       # in the kernel's points or matrix
    double* beta
    double* counted    # the beta that `gradient` reflects
    double* low
    double* high
    double* gradient
    double* spare      # for any one step's use, as is `chosen`
    int32_t* chosen
    float* diagonal
    float* panels      # the points; NULL until they are needed
    float* cache       # room for every kernel row, or NULL if the problem is too large
    int32_t* slots     # each row's place in the cache, or -1
    Py_ssize_t filled
    Buffer arrays
    Buffer packed


cdef struct Extremes:
    double rising   # the least gradient of a row that may rise
    double falling  # the greatest of one that may fall


cdef inline int reach(const Problem* p, Py_ssize_t t) except -1 nogil:
    """Look at the clock now and then in a pass, which over millions of rows is long."""
    return pace(p.worker) if t & 0xFFFF == 0xFFFF else 0


cdef inline int lay_out(Problem* p, Py_ssize_t count) except -1 nogil:
    """Make room for `count` rows, with no kernel value known."""
    cdef Py_ssize_t t, stride = padded(count)
    cdef double* doubles = <double*> reserve(&p.arrays, (6 * 8 + 5 * 4) * stride)
    cdef int32_t* words = <int32_t*> (doubles + 6 * stride)
    p.count, p.stride, p.panels, p.filled = count, stride, NULL, 0
    p.beta, p.counted, p.low = doubles, doubles + stride, doubles + 2 * stride
    p.high, p.gradient, p.spare = doubles + 3 * stride, doubles + 4 * stride, doubles + 5 * stride
    p.places, p.ids, p.chosen = words, words + stride, words + 2 * stride
    p.slots, p.diagonal = words + 3 * stride, <float*> (words + 4 * stride)
    for t in range(stride):
        reach(p, t)
        p.slots[t], p.gradient[t], p.diagonal[t] = -1, 0, 0
    return 0


cdef inline int take_chosen(Problem* part, Problem* p, Py_ssize_t count) except -1 nogil:
    """Make `part` the problem of the first `count` rows in p.chosen, the others being fixed."""
    cdef Py_ssize_t k, t
    part.worker = p.worker
    lay_out(part, count)
    part.parent = p
    for k in range(count):
        reach(p, k)
        t = part.places[k] = p.chosen[k]
        part.ids[k], part.diagonal[k], part.gradient[k] = p.ids[t], p.diagonal[t], p.gradient[t]
        part.beta[k] = part.counted[k] = p.beta[t]
        part.low[k], part.high[k] = p.low[t], p.high[t]
    return 0


cdef inline Extremes extremes(const Problem* p) noexcept nogil:
    cdef double rising = INFINITY, falling = -INFINITY
    cdef Py_ssize_t t
    for t in range(p.count):
        if (p.gradient[t] < rising) & (p.beta[t] < p.high[t]):
            rising = p.gradient[t]
        if (p.gradient[t] > falling) & (p.beta[t] > p.low[t]):
            falling = p.gradient[t]
    return Extremes(rising, falling)


cdef inline double intercept(const Problem* p) noexcept nogil:
    """Put the free rows on their margins or, if there is none, take the middle of the room."""
    cdef Extremes ends = extremes(p)
    cdef Py_ssize_t t, free_rows = 0
    cdef double total = 0
    for t in range(p.count):
        if p.low[t] < p.beta[t] < p.high[t]:
            total += p.gradient[t]
            free_rows += 1
    if free_rows:
        return -total / free_rows
    if ends.rising == INFINITY:
        return 0 if ends.falling == -INFINITY else -ends.falling
    return -ends.rising if ends.falling == -INFINITY else -(ends.rising + ends.falling) / 2


cdef inline Py_ssize_t choose_violators(Problem* p, Extremes ends) except -1 nogil:
    """Choose the rows that are in some violating pair, and count them."""
    cdef Py_ssize_t t, count = 0
    for t in range(p.count):
        reach(p, t)
        p.chosen[count] = <int32_t> t
        count += (
            (p.beta[t] < p.high[t]) & (p.gradient[t] <= ends.falling)
            | (p.beta[t] > p.low[t]) & (p.gradient[t] >= ends.rising)
        )
    return count


cdef inline Py_ssize_t choose_block(Problem* p, Py_ssize_t size, Py_ssize_t kept) except -1 nogil:
    """Choose up to `size` rows: free ones among the `kept` chosen last, then the worst violators.

    Without rows from the last block, two blocks would undo each other's work. Only a problem with
    no cache is cut into blocks, so its `slots` are there to mark the rows taken.
    """
    cdef Py_ssize_t k, t, count = 0
    for k in range(kept - 1, -1, -1):
        t = (p + 1).places[k]
        if count < size // 2 and p.low[t] < p.beta[t] < p.high[t]:
            p.chosen[count], p.slots[t] = <int32_t> t, 0
            count += 1
    for k in range(count // 2):  # oldest first again
        p.chosen[k], p.chosen[count - 1 - k] = p.chosen[count - 1 - k], p.chosen[k]
    count = add_steepest(p, count, (size - count) // 2, 1, p.high)
    count = add_steepest(p, count, size - count, -1, p.low)
    for k in range(count):
        p.slots[p.chosen[k]] = -1
    return count


cdef inline Py_ssize_t add_steepest(
    Problem* p, Py_ssize_t count, Py_ssize_t wanted, double sign, const double* bound
) except -1 nogil:
    """Choose the `wanted` rows off `bound` with the least sign * gradient, through a heap."""
    cdef int32_t* heap = p.chosen + count
    cdef double* keys = p.spare
    cdef Py_ssize_t t, at, child, size = 0
    cdef double key
    for t in range(wanted):
        keys[t], heap[t] = INFINITY, -1
    for t in range(p.count):
        reach(p, t)
        key = sign * p.gradient[t]
        if (key < keys[0]) & (p.beta[t] != bound[t]) & (p.slots[t] < 0):
            at, child = 0, 1
            while child < wanted:
                child += child + 1 < wanted and keys[child + 1] > keys[child]
                if keys[child] <= key:
                    break
                keys[at], heap[at] = keys[child], heap[child]
                at, child = child, 2 * child + 1
            keys[at], heap[at] = key, <int32_t> t
    for t in range(wanted):
        if heap[t] >= 0:
            p.slots[heap[t]] = 0
            heap[size] = heap[t]
            size += 1
    return count + size
