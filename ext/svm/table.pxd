# Rows that are dense or sparse, float32 or float64, each with a 1 after its last feature.

from kernels cimport rows_of, tl_rows
from libc.stdint cimport int32_t, int64_t

ctypedef fused real:
    float
    double


cdef struct Table:
    Py_ssize_t count, width
    const void* values
    bint is_double
    const int64_t* starts   # of each row's values; NULL if dense
    const int32_t* columns


cdef inline Table table_of(object rows) except *:
    """View a C-ordered matrix, or CSR's (float64 values, columns, starts, width), kept alive."""
    cdef tl_rows dense
    cdef const double[::1] values
    cdef const int32_t[::1] columns
    cdef const int64_t[::1] starts
    if not isinstance(rows, tuple):
        dense = rows_of(rows)
        return Table(dense.count, dense.width, dense.data, dense.is_double, NULL, NULL)
    values, columns, starts, width = rows
    if values.shape[0] == 0:
        return Table(starts.shape[0] - 1, width, &starts[0], True, &starts[0], NULL)
    return Table(starts.shape[0] - 1, width, &values[0], True, &starts[0], &columns[0])


cdef inline Py_ssize_t values_in(const Table* table, Py_ssize_t t) noexcept nogil:
    return table.width if table.starts == NULL else table.starts[t + 1] - table.starts[t]


cdef inline Py_ssize_t first_of(const Table* table, Py_ssize_t t) noexcept nogil:
    return t * table.width if table.starts == NULL else table.starts[t]


cdef inline double value_at(const Table* table, Py_ssize_t place) noexcept nogil:
    if table.is_double:
        return (<const double*> table.values)[place]
    return (<const float*> table.values)[place]


cdef inline double dot(const real* a, const double* b, Py_ssize_t count) noexcept nogil:
    cdef double s0 = 0, s1 = 0, s2 = 0, s3 = 0  # four sums, so that none waits for the last
    cdef Py_ssize_t k
    for k in range(0, count - 3, 4):
        s0 += a[k] * b[k]
        s1 += a[k + 1] * b[k + 1]
        s2 += a[k + 2] * b[k + 2]
        s3 += a[k + 3] * b[k + 3]
    for k in range(count - count % 4, count):
        s0 += a[k] * b[k]
    return (s0 + s2) + (s1 + s3)


cdef inline double dot_row(const Table* table, Py_ssize_t t, const double* w) noexcept nogil:
    cdef Py_ssize_t k, first = first_of(table, t)
    cdef double total = w[table.width], other = 0  # two sums, each of every other value
    if table.starts != NULL:
        for k in range(first, table.starts[t + 1]):
            total, other = other, total + (<const double*> table.values)[k] * w[table.columns[k]]
        return total + other
    if table.is_double:
        return total + dot(<const double*> table.values + first, w, table.width)
    return total + dot(<const float*> table.values + first, w, table.width)


cdef inline void add_row(const Table* table, Py_ssize_t t, double a, double* out) noexcept nogil:
    cdef Py_ssize_t k, first = first_of(table, t)
    out[table.width] += a
    if table.starts != NULL:
        for k in range(first, table.starts[t + 1]):
            out[table.columns[k]] += a * (<const double*> table.values)[k]
    elif table.is_double:
        for k in range(table.width):
            out[k] += a * (<const double*> table.values)[first + k]
    else:
        for k in range(table.width):
            out[k] += a * (<const float*> table.values)[first + k]


cdef inline void add_squares(
    const Table* table, Py_ssize_t t, double a, double* out
) noexcept nogil:
    cdef Py_ssize_t k, first = first_of(table, t)
    cdef double value
    out[table.width] += a
    for k in range(values_in(table, t)):
        value = value_at(table, first + k)
        out[k if table.starts == NULL else table.columns[first + k]] += a * value * value
