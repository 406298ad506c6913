"""Around the SVMs' solvers: hashes of rows, votes of margins, and Platt's sigmoids."""

from job cimport Worker, claim, join, pace
from libc.math cimport exp, fabs
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy
from table cimport Table, first_of, table_of, value_at, values_in


def hash_rows(job, rows, uint64_t[::1] out):
    """Hash each row's nonzero values, so that its dtype and its being sparse do not count."""
    cdef Table table = table_of(rows)
    cdef Worker worker = join(job)
    cdef Py_ssize_t start, stop, t, k, first
    cdef uint64_t bits, column, total
    cdef double value
    with nogil:
        while claim(&worker, &start, &stop):
            for t in range(start, stop):
                first, total = first_of(&table, t), 0
                for k in range(values_in(&table, t)):
                    value = value_at(&table, first + k)
                    column = k if table.starts == NULL else table.columns[first + k]
                    memcpy(&bits, &value, 8)
                    bits = (bits ^ bits >> 32) + (column + 1) * 0x9E3779B97F4A7C15ULL
                    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ULL  # SplitMix64's mixer
                    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBULL
                    total += (bits ^ bits >> 31) * (value != 0)
                out[t] = total


def by_pair(
    job,
    const double[:, :, ::1] coefficients,
    const int32_t[::1] codes,
    int64_t[::1] starts,
    int32_t[::1] columns,
    double[::1] values,
):
    """Write solutions in LIBSVM's layout as CSR, with a column for each solution and pair."""
    cdef Worker worker = join(job)
    cdef Py_ssize_t t, solution, slot, first, second, count = 0, m = coefficients.shape[1] + 1
    with nogil:
        for t in range(codes.shape[0]):
            starts[t] = count
            for solution in range(coefficients.shape[0]):
                for slot in range(m - 1):
                    if coefficients[solution, slot, t] != 0:
                        first, second = min(slot, codes[t]), max(slot + 1, codes[t])
                        columns[count] = <int32_t> (
                            (solution * m * (m - 1) + first * (2 * m - first - 1)) // 2
                            + second - first - 1
                        )
                        values[count] = coefficients[solution, slot, t]
                        count += 1
            if t % 64 == 0:
                pace(&worker)
        starts[codes.shape[0]] = count


def tally(job, const double[:, ::1] margins, double[:, ::1] votes, double[:, ::1] sums):
    """Add up each class's wins and its margins. A pair's margin is positive for its first class."""
    cdef Worker worker = join(job)
    cdef Py_ssize_t start, stop, t, first, second, m = votes.shape[1]
    cdef const double* margin
    cdef double wins, total, won
    with nogil:
        while claim(&worker, &start, &stop):
            for t in range(start, stop):
                margin = &margins[t, 0]
                for first in range(m - 1):
                    wins = total = 0
                    for second in range(first + 1, m):
                        won = margin[0] > 0
                        wins, total = wins + won, total + margin[0]
                        votes[t, second] += 1 - won
                        sums[t, second] -= margin[0]
                        margin += 1
                    votes[t, first] += wins
                    sums[t, first] += total


def narrowest(job, const double[:, ::1] margins, double[:, ::1] least):
    """Lower each class's value to its margin in the pair where it does worst."""
    cdef Worker worker = join(job)
    cdef Py_ssize_t start, stop, t, first, second, m = least.shape[1]
    cdef const double* margin
    with nogil:
        while claim(&worker, &start, &stop):
            for t in range(start, stop):
                margin = &margins[t, 0]
                for first in range(m - 1):
                    for second in range(first + 1, m):
                        least[t, first] = min(least[t, first], margin[0])
                        least[t, second] = min(least[t, second], -margin[0])
                        margin += 1


cdef struct Side:
    const double* margins
    const double* weights  # 0 for a row that was never held out
    Py_ssize_t count
    double target


cdef struct Moments:
    double pull, pull_x, bend, bend_x, bend_xx


def fit_sigmoids(
    job,
    const double[:, ::1] margins,
    const double[::1] weights,
    const int64_t[::1] class_starts,
    const int64_t[:, ::1] pairs,
    double[:, ::1] out,
):
    """Fit P(first class) = logistic(slope * margin + offset) for each pair (Platt 1999).

    `margins` has LIBSVM's layout (smo.pyx). The slope stays positive.
    """
    cdef Worker worker = join(job)
    cdef Py_ssize_t start, stop, pair, side, own, other, top
    cdef Side[2] sides
    with nogil:
        while claim(&worker, &start, &stop):
            for pair in range(start, stop):
                for side in range(2):
                    own, top = pairs[pair, side], class_starts[pairs[pair, side]]
                    other = pairs[pair, 0] if side else pairs[pair, 1] - 1
                    sides[side].margins = &margins[other, top]
                    sides[side].weights = &weights[top]
                    sides[side].count = class_starts[own + 1] - top
                fit_sigmoid(&worker, sides, &out[pair, 0], &out[pair, 1])


cdef int fit_sigmoid(Worker* worker, Side* sides, double* slope, double* offset) except -1 nogil:
    """Take Newton's steps, each short enough to be trusted."""
    cdef Py_ssize_t _, side, t, rows
    cdef double[2] totals
    cdef double determinant, more_slope, more_offset, scale, total, size = 1e-300
    cdef Moments sums
    for side in range(2):
        totals[side], rows = 1e-300, 0
        for t in range(sides[side].count):
            if sides[side].weights[t]:
                totals[side] += sides[side].weights[t]
                size += sides[side].weights[t] * fabs(sides[side].margins[t])
                rows += 1
        # Platt's targets allow for one unseen row of the other class.
        sides[side].target = fabs(1 - side - 1 / (max(totals[side], rows) + 2))
    total = totals[0] + totals[1]
    size = max(size / total, 1e-12)  # the mean margin, the slope's natural unit
    slope[0], offset[0] = 1 / size, 0
    for _ in range(100):
        sums = Moments(0, 0, 1e-9, 0, 1e-9)
        for side in range(2):
            add_moments(worker, &sides[side], slope[0], offset[0], size, total, &sums)
        determinant = sums.bend * sums.bend_xx - sums.bend_x * sums.bend_x
        more_slope = (sums.bend * sums.pull_x - sums.bend_x * sums.pull) / determinant
        more_slope = max(more_slope, -0.75 * slope[0] * size, 0.01 - slope[0] * size)
        more_offset = (sums.pull - sums.bend_x * more_slope) / sums.bend
        scale = max(1, fabs(more_offset + more_slope * sums.bend_x / sums.bend))
        scale = max(scale, fabs(more_slope) / (1 + slope[0] * size))
        slope[0] += more_slope / scale / size
        offset[0] += more_offset / scale
        if fabs(more_slope) + fabs(more_offset) < 0.02:
            break
    return 0


cdef inline int add_moments(
    Worker* worker, const Side* side, double slope, double offset, double size, double total,
    Moments* sums,
) except -1 nogil:
    cdef Py_ssize_t t
    cdef double x, p, weight, pull, bend
    for t in range(side.count):
        if side.weights[t]:
            x, weight = side.margins[t] * (1 / size), side.weights[t] * (1 / total)
            p = 1 / (1 + exp(min(-slope * side.margins[t] - offset, 700)))
            pull, bend = weight * (side.target - p), weight * p * (1 - p)
            sums.pull, sums.pull_x = sums.pull + pull, sums.pull_x + pull * x
            sums.bend, sums.bend_x = sums.bend + bend, sums.bend_x + bend * x
            sums.bend_xx += bend * x * x
        if t % 8192 == 8191:
            pace(worker)
    return 0
