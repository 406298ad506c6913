"""Forms of the rows that a search can filter on; neighbors/_forms.py explains each."""

import numpy as np

from filled cimport filled_floats
from job cimport Worker, claim, join, pace
from kernels cimport (
    TL_PANEL, TL_PROJECTED, TL_STRIDE, kernels_of, rows_of, tl_kernels, tl_row, tl_rows,
)
from libc.math cimport INFINITY, sqrt

cdef double LARGEST_NORM2 = 1e60  # up to here, no float32 sum overflows
cdef double DEPENDENT = 1e-10  # of its squared norm: less is left of a column in the others' span


def scale_rows(job, kernels, matrix, double length, float[:, ::1] scaled):
    """Scale each row to `length`. The last column is 0, or that length for a zero row."""
    cdef Worker worker = join(job)
    cdef const tl_kernels* chosen = kernels_of(kernels)
    cdef tl_rows rows = rows_of(matrix)
    cdef double[::1] zeros = filled_floats(rows.width, 0)
    cdef Py_ssize_t start, stop, i
    with nogil:
        while claim(&worker, &start, &stop):
            for i in range(start, stop):
                chosen.scale_to(
                    tl_row(&rows, i), rows.is_double, rows.width, &zeros[0], length, &scaled[i, 0]
                )


def project(job, kernels, matrix, const double[::1] centre, const float[:, :, ::1] panels,
            double scale, double widening, float[:, ::1] out):
    """Write `scale` times the products of each centred row with the panels' columns.

    If `widening` is not 0, the last column of `out` gets the norm of the remainder instead: the
    root of `widening` times the row's squared norm, less the products' squares. A row too large for
    float32 then becomes zeros and an infinite remainder.
    """
    cdef Worker worker = join(job)
    cdef const tl_kernels* chosen = kernels_of(kernels)
    cdef tl_rows rows = rows_of(matrix)
    cdef Py_ssize_t n_panels = panels.shape[0], size = out.shape[1] - (widening != 0)
    cdef float[::1] scratch = np.empty(TL_PROJECTED * (rows.width + TL_STRIDE), np.float32)
    cdef float[:, ::1] products = np.empty((TL_PROJECTED, n_panels * TL_PANEL), np.float32)
    cdef double norms2[TL_PROJECTED]
    cdef double remainder
    cdef Py_ssize_t start, stop, i, j, count
    with nogil:
        while claim(&worker, &start, &stop):
            while start < stop:
                count = chosen.project(
                    &rows, start, stop, &centre[0], &panels[0, 0, 0], n_panels, &scratch[0],
                    &products[0, 0], norms2,
                )
                for i in range(count):
                    remainder = widening * norms2[i]
                    for j in range(size):
                        out[start + i, j] = <float> (scale * products[i, j])
                        remainder -= <double> products[i, j] * products[i, j]
                    if widening and norms2[i] < LARGEST_NORM2:
                        out[start + i, size] = <float> (scale * sqrt(max(remainder, 0)))
                    elif widening:
                        out[start + i, :] = 0
                        out[start + i, size] = INFINITY
                start += count


def orthonormalise(job, double[:, ::1] columns):
    """Run modified Gram-Schmidt in place. A column that adds no direction becomes zeros."""
    cdef Worker worker = join(job)
    cdef Py_ssize_t height = columns.shape[0], count = columns.shape[1], column, row
    cdef double[::1] norms2 = filled_floats(count, 0), products = filled_floats(count, 0)
    cdef double value, inverse
    with nogil:
        for row in range(height):
            for column in range(count):
                norms2[column] += columns[row, column] * columns[row, column]
        for column in range(count):
            pace(&worker)
            products[:] = 0
            for row in range(height):
                add_multiple(&products[0], &columns[row, 0], columns[row, column], column, count)
            inverse = 1 / products[column] if products[column] > DEPENDENT * norms2[column] else 0
            for row in range(height):
                value = columns[row, column]
                add_multiple(&columns[row, 0], &products[0], -value * inverse, column + 1, count)
                columns[row, column] = value * sqrt(inverse)


cdef inline void add_multiple(double* to, const double* values, double factor, Py_ssize_t start,
                              Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(start, stop):
        to[i] += factor * values[i]
