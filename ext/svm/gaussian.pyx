"""The Gaussian kernel between two sets of points: all margins in one pass, or the distances.

Each kernel value is computed once and serves every pair of classes that its support vector is in.
A query's sums are taken in the order of the support vectors, whatever its batch or thread.
"""

from cpython.pycapsule cimport PyCapsule_New
from job cimport Worker, claim, join, pace
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset
from loops cimport (
    TL_POINTS, Buffer, loops_of, pack, reserve, rows_between_polls, tl_gaussian, tl_terms
)


cdef extern from "gaussian.h":
    const tl_gaussian* tl_gaussian_for(const char* level)


PANEL = TL_POINTS


def loops(str level):
    """Return the vector loops of an instruction set."""
    return PyCapsule_New(<void*> tl_gaussian_for(level.encode()), "tl_gaussian", NULL)


def margins(
    job,
    capsule,
    const float[:, ::1] queries,
    const float[:, ::1] support,
    double gamma,
    const int64_t[::1] starts,
    const int32_t[::1] columns,
    const double[::1] weights,
    const double[::1] intercepts,
    double[:, ::1] out,
):
    """Write kernel(queries, support) @ W + intercepts, for W in CSR form. Items are panels."""
    cdef const tl_gaussian* vector = loops_of(capsule)
    cdef Worker worker = join(job)
    cdef Py_ssize_t width = queries.shape[1], n_sums = out.shape[1], n_rows = support.shape[0]
    cdef Py_ssize_t step = rows_between_polls(width + weights.shape[0] // max(1, n_rows))
    cdef Py_ssize_t start, stop, item, top, count, first, lane, column
    cdef Buffer buffer = Buffer(NULL, NULL, 0)
    cdef double* sums = <double*> reserve(&buffer, TL_POINTS * (8 * n_sums + 4 * width))
    cdef float* panel = <float*> (sums + TL_POINTS * n_sums)
    cdef tl_terms terms
    if weights.shape[0]:
        terms = tl_terms(&support[0, 0], width, NULL, &starts[0], &columns[0], &weights[0])
    else:
        n_rows = 0
    try:
        with nogil:
            while claim(&worker, &start, &stop):
                for item in range(start, stop):
                    top = item * TL_POINTS
                    count = min(<Py_ssize_t> TL_POINTS, queries.shape[0] - top)
                    pack(&queries[top, 0], width, NULL, count, panel)
                    memset(sums, 0, 8 * TL_POINTS * n_sums)
                    first = 0
                    while first < n_rows:
                        vector.expand(&terms, first, min(first + step, n_rows), panel, gamma, sums)
                        pace(&worker)
                        first += step
                    for lane in range(count):
                        for column in range(n_sums):
                            out[top + lane, column] = (
                                sums[column * TL_POINTS + lane] + intercepts[column]
                            )
    finally:
        free(buffer.memory)


def distances(job, capsule, const float[:, ::1] points, float[:, ::1] out):
    """Write the squared distances among `points`. Items are panels of columns."""
    cdef const tl_gaussian* vector = loops_of(capsule)
    cdef Worker worker = join(job)
    cdef Py_ssize_t n = points.shape[0], width = points.shape[1]
    cdef Py_ssize_t start, stop, item, left, count, row, lane
    cdef float[TL_POINTS] values
    cdef Buffer buffer = Buffer(NULL, NULL, 0)
    cdef float* panel = <float*> reserve(&buffer, 4 * TL_POINTS * width)
    try:
        with nogil:
            while claim(&worker, &start, &stop):
                for item in range(start, stop):
                    left = item * TL_POINTS
                    count = min(<Py_ssize_t> TL_POINTS, n - left)
                    pack(&points[left, 0], width, NULL, count, panel)
                    for row in range(left, n):
                        vector.distances(&points[row, 0], panel, 1, width, values)
                        memcpy(&out[row, left], values, 4 * count)
                        for lane in range(count):
                            out[left + lane, row] = values[lane]
                        if row % 64 == 0:
                            pace(&worker)
    finally:
        free(buffer.memory)
