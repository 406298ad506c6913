"""Each row's density on the k-nearest-neighbour graph, for many k at once (Rocha et al. 2009).

The raw density sums exp(-4.5 w / W) over k arcs, and W changes with k, so trying every k up to K
would take K^2 / 2 exponentials a row. A polynomial, within 1e-13 of it, needs only the sums of the
powers of w / W, and one more neighbour updates those in constant time. Rows with the same arc
weights get the same bits, on every processor.
"""

import numpy as np

from job cimport Worker, claim, join, pace
from libc.stdint cimport int32_t

cdef enum:
    TERMS = 16
    LANES = 8  # rows taken together, for the compiler's vectors

# Of x, x^2, ... in the Chebyshev series of exp(-4.5 x) on [0, 1], cut off after degree 16.
cdef double[TERMS] COEFFICIENTS = [
    -4.499999999997075, 10.124999999716676, -15.187499989122172, 17.085937279846675,
    -15.377341041677251, 11.532985790882385, -7.413951601383935, 4.169906700667256,
    -2.083660659521673, 0.9348262587329215, -0.3778267321586012, 0.13609824131191103,
    -0.04213899688184942, 0.010395715200935783, -0.0017753898311335275, 0.00015342075318065422,
]


def sum_gaussians(job, const double[:, ::1] weights, const double[::1] largest,
                  const int32_t[::1] ks, double[:, ::1] raw):
    """Write each row's raw density with ks[i] neighbours to raw[i].

    `ks` rises. largest[j] is W for j + 1 neighbours: finite, and 0 only if all those arcs weigh 0.
    """
    cdef Worker worker = join(job)
    cdef Py_ssize_t most = ks[ks.shape[0] - 1], start, stop, count, done, j, term, lane
    cdef double[:, ::1] shrinking = np.empty((most, TERMS))  # (the last W / this W) ^ power
    cdef double sums[TERMS][LANES]
    cdef double share[LANES]
    cdef double power[LANES]
    cdef double total[LANES]
    cdef double shrink, coefficient
    with nogil:
        for j in range(most):
            shrink = largest[j - 1] / largest[j] if j and largest[j] else 0
            for term in range(TERMS):
                shrinking[j, term] = (shrinking[j, term - 1] if term else 1) * shrink
        while claim(&worker, &start, &stop):
            while start < stop:
                count, done = min(LANES, stop - start), 0
                for term in range(TERMS):
                    for lane in range(LANES):
                        sums[term][lane] = 0
                for j in range(most):
                    for lane in range(LANES):
                        share[lane] = weights[start + min(lane, count - 1), j] / (largest[j] or 1)
                        power[lane], total[lane] = 1, 0
                    for term in range(TERMS):
                        shrink, coefficient = shrinking[j, term], COEFFICIENTS[term]
                        for lane in range(LANES):
                            power[lane] *= share[lane]
                            sums[term][lane] = sums[term][lane] * shrink + power[lane]
                            total[lane] += coefficient * sums[term][lane]
                    if j + 1 == ks[done]:
                        for lane in range(count):
                            raw[done, start + lane] = (j + 1 + total[lane]) / (j + 2)
                        done += 1
                start += count


def stretch(job, double[:, ::1] raw, double[:, ::1] ranges):
    """Map each row of `raw` linearly onto 1 to 1,000, and note its lowest and highest value."""
    cdef Worker worker = join(job)
    cdef Py_ssize_t start, stop, trial, i
    cdef double low, high
    cdef double* values
    with nogil:
        while claim(&worker, &start, &stop):
            for trial in range(start, stop):
                values = &raw[trial, 0]
                low = high = values[0]
                for i in range(raw.shape[1]):
                    if not low <= values[i] <= high:
                        low, high = min(low, values[i]), max(high, values[i])
                pace(&worker)
                for i in range(raw.shape[1]):
                    values[i] = 1 + 999 * ((values[i] - low) / (high - low)) if low < high else 1000
                ranges[trial, 0], ranges[trial, 1] = low, high
