"""Differences, ratios and products of two columns: their values, and what a tree could gain.

The gain needs no sorting. A value's bin comes from the bits of its distance from a sample's
median, so bins are fine near the median and widen away from it.
"""

import numpy as np

from job cimport Worker, claim, join
from libc.math cimport NAN, fabs, fabsf
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

ctypedef fused real:
    float
    double

cdef enum:
    DIFFERENCE, RATIO, PRODUCT, FIRST
    SAMPLE = 15  # values whose median and quartiles place the bins
    SIDE = 24  # bins on each side of the median, two for each doubling, up to 8 quartile ranges
    GAP = 2 * SIDE
    N_BINS = GAP + 1


def combine(job, const real[:, :] values, const int64_t[:, ::1] pairs, float[:, ::1] out):
    """Write each (operation, column, column), or a gap if it is not finite. Items are rows."""
    cdef Worker worker = join(job)
    cdef Py_ssize_t start, stop, row, j
    cdef double a, b
    with nogil:
        while claim(&worker, &start, &stop):
            for row in range(start, stop):
                for j in range(pairs.shape[0]):
                    a, b = values[row, pairs[j, 1]], values[row, pairs[j, 2]]
                    a = a - b if pairs[j, 0] == DIFFERENCE else (
                        a / b if pairs[j, 0] == RATIO else a * b
                    )
                    out[row, j] = <float> a if fabs(a) < 1e38 else NAN


cdef void fill(
    int64_t operation, const float* a, const float* b, Py_ssize_t count, float* out
) noexcept nogil:
    cdef Py_ssize_t i
    if operation == DIFFERENCE:
        for i in range(count):
            out[i] = a[i] - b[i]
    elif operation == RATIO:
        for i in range(count):
            out[i] = a[i] / b[i]
    elif operation == PRODUCT:
        for i in range(count):
            out[i] = a[i] * b[i]
    else:
        memcpy(out, a, 4 * count)


cdef void find_bins(const float* values, Py_ssize_t count, int32_t* bins) noexcept nogil:
    cdef float[SAMPLE] ordered
    cdef Py_ssize_t i, place, n_known = 0
    cdef int32_t bits, level, finest
    cdef float centre = 0, spread = 0, distance
    for i in range(count):
        if fabsf(values[i]) < 1e38:
            place, n_known = n_known, n_known + 1
            while place and ordered[place - 1] > values[i]:
                ordered[place] = ordered[place - 1]
                place -= 1
            ordered[place] = values[i]
            if n_known == SAMPLE:
                break
    if n_known:
        centre = ordered[n_known // 2]
        spread = ordered[3 * n_known // 4] - ordered[n_known // 4]
        spread = spread or ordered[n_known - 1] - ordered[0] or fabsf(centre) or 1
    memcpy(&bits, &spread, 4)
    finest = (bits >> 22) + 7 - SIDE
    for i in range(count):
        distance = values[i] - centre
        memcpy(&bits, &distance, 4)
        level = min(max(((bits & 0x7FFFFFFF) >> 22) - finest, 0), <int32_t> SIDE - 1)
        bins[i] = GAP if bits & 0x7FFFFFFF >= 0x7F800000 else SIDE + (level ^ bits >> 31)


cdef float best_gain(const int32_t* bins, const float* moments, Py_ssize_t count) noexcept nogil:
    """Return the largest chi-square of a run of bins against the other rows."""
    cdef float[2][N_BINS][2] sums  # even and odd rows apart, so that additions overlap
    cdef float[N_BINS + 1] slopes, variances
    cdef float[N_BINS + 1] gains
    cdef Py_ssize_t i, j
    cdef float* cell
    cdef float slope, variance, gain, best = 0
    memset(sums, 0, sizeof(sums))
    memset(gains, 0, sizeof(gains))
    for i in range(count):
        cell, slope, variance = sums[i & 1][bins[i]], moments[2 * i], moments[2 * i + 1]
        cell[0] += slope
        cell[1] += variance
    slopes[0] = variances[0] = 0
    for i in range(N_BINS):
        slopes[i + 1] = slopes[i] + sums[0][i][0] + sums[1][i][0]
        variances[i + 1] = variances[i] + sums[0][i][1] + sums[1][i][1]
    cdef float total = variances[N_BINS] + 2, mean = slopes[N_BINS] / total
    for i in range(N_BINS):
        for j in range(i + 1, N_BINS + 1):
            variance = variances[j] - variances[i] + 1
            slope = slopes[j] - slopes[i] - mean * variance
            gain = slope * slope / (variance * (total - variance))
            gains[j] = gain if gain > gains[j] else gains[j]
    for j in range(N_BINS + 1):
        best = max(best, gains[j])
    return best * total


def find_gains(
    job, const float[:, ::1] columns, const float[:, :, ::1] moments, Py_ssize_t count,
    const int64_t[:, ::1] pairs, float[::1] out,
):
    """Write each pair's gain on the first `count` rows, for its best output. Items are pairs.

    `moments` holds each output's gradient and its variance, for each row.
    """
    cdef Worker worker = join(job)
    cdef Py_ssize_t start, stop, j, output
    cdef float[::1] values = np.empty(count, np.float32)
    cdef int32_t[::1] bins = np.empty(count, np.int32)
    with nogil:
        while claim(&worker, &start, &stop):
            for j in range(start, stop):
                fill(
                    pairs[j, 0], &columns[pairs[j, 1], 0], &columns[pairs[j, 2], 0], count,
                    &values[0],
                )
                find_bins(&values[0], count, &bins[0])
                out[j] = 0
                for output in range(moments.shape[0]):
                    out[j] = max(out[j], best_gain(&bins[0], &moments[output, 0, 0], count))
