"""The filter bank's bytes: derivatives of a smoothed plane, and coarse planes enlarged.

Derivatives are central differences that repeat the border. `gains` holds, for each of the axes
(z, y, x), what a difference along it is multiplied by; a flat image has `rank` 2, and uses the last
two. Features are made for the box that starts at `corner` and has the shape of `out`. Each kernel
keeps a few rows in the cache, and is linear in the pixels.
"""

from libc.stdint cimport uint8_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from job cimport Worker, claim, join
from rows cimport (
    Cells, allocate, cells_of, clamp, enlarged_row, room_to_enlarge, rows_at, tl_rows
)

from timedlearn._runtime._native._simd import level


cdef struct Stencil:  # the rows around one row of a plane, each one value longer at both ends
    const float* plane
    Py_ssize_t shape[3]
    Py_ssize_t left, width
    int rank
    float gains[3]
    float* centre
    Py_ssize_t steps[3]  # from a value to the next along each axis, in the copy
    float* entries[6]    # rows for the entries of a symmetric matrix, in the order of rows.h
    float* slopes[3]
    void* memory


cdef Stencil stencil_of(
    const float[:, :, ::1] plane, int rank, gains, Py_ssize_t left, Py_ssize_t width
) except *:
    cdef Stencil s
    cdef Py_ssize_t k, stride = width + 2
    s.plane, s.rank, s.left, s.width = &plane[0, 0, 0], rank, left, width
    s.shape[:] = [plane.shape[0], plane.shape[1], plane.shape[2]]
    for k in range(rank):
        s.gains[k] = gains[3 - rank + k]
        s.steps[k] = (3 * stride, stride, 1)[3 - rank + k]
    s.memory = allocate(18 * stride * sizeof(float))
    s.centre = <float*> s.memory + 4 * stride + 1
    for k in range(6):
        s.entries[k] = <float*> s.memory + (9 + k) * stride
    for k in range(3):
        s.slopes[k] = <float*> s.memory + (15 + k) * stride
    return s


cdef void move_to(const tl_rows* rows, Stencil* s, Py_ssize_t z, Py_ssize_t y) noexcept nogil:
    """Copy the rows around (z, y), and take the slopes there."""
    cdef Py_ssize_t dz, dy, k
    cdef const float* source
    cdef float* copy
    for dz in range(2 - s.rank, s.rank - 1):
        for dy in range(-1, 2):
            k = clamp(z + dz, s.shape[0]) * s.shape[1] + clamp(y + dy, s.shape[1])
            source, copy = s.plane + k * s.shape[2], s.centre + (3 * dz + dy) * (s.width + 2)
            memcpy(copy, source + s.left, s.width * sizeof(float))
            (copy - 1)[0] = source[clamp(s.left - 1, s.shape[2])]
            copy[s.width] = source[clamp(s.left + s.width, s.shape[2])]
    for k in range(s.rank):
        rows.mix(
            s.slopes[k], s.centre + s.steps[k], s.gains[k] / 2, s.centre - s.steps[k],
            -s.gains[k] / 2, s.width,
        )


cdef void take_hessian(const tl_rows* rows, Stencil* s) noexcept nogil:
    cdef Py_ssize_t i, j, a, b
    cdef const float* c = s.centre
    for i in range(s.rank):
        a = s.steps[i]
        rows.bend(s.entries[i], c + a, c, c, c - a, s.gains[i] * s.gains[i], s.width)
        for j in range(i + 1, s.rank):
            b = s.steps[j]
            rows.bend(
                s.entries[s.rank + i + j - 1], c + a + b, c + a - b, c - a + b, c - a - b,
                s.gains[i] * s.gains[j] / 4, s.width,
            )


def differentiate(
    job, const float[:, :, ::1] smooth, const float[:, :, :, ::1] surroundings, block, int rank,
    gains, float gain, corner, uint8_t[:, :, :, ::1] out,
):
    """Describe a smoothed plane by 5 + `rank` features. Item: a row of the box.

    They are its value; that less the local mean; that over the local contrast; the gradient's norm;
    the Laplacian; and the Hessian's eigenvalues. `surroundings` holds the local mean and the
    reciprocal of the contrast, on cells of `block`. `gain` is the logarithmic code's.
    """
    cdef Worker worker = join(job)
    cdef const tl_rows* rows = rows_at(level())
    cdef Cells cells = cells_of(surroundings, block)
    cdef Py_ssize_t front = corner[0], top = corner[1], left = corner[2], width = out.shape[3]
    cdef Py_ssize_t start, stop, row, z, y, k
    cdef Stencil s = stencil_of(smooth, rank, gains, left, width)
    cdef const float* local
    cdef float* room = NULL
    cdef float* total = s.entries[0]
    cdef float* above = s.entries[1]
    try:
        room = <float*> allocate(room_to_enlarge(&cells) * sizeof(float))
        with nogil:
            while claim(&worker, &start, &stop):
                for row in range(start, stop):
                    z, y = row // out.shape[2], row % out.shape[2]
                    move_to(rows, &s, front + z, top + y)
                    rows.encode_evenly(&out[0, z, y, 0], s.centre, width)

                    local = enlarged_row(rows, &cells, 0, front + z, top + y, room) + left
                    rows.mix(above, s.centre, 1, local, -1, width)
                    rows.encode(&out[1, z, y, 0], above, gain, width)
                    local = enlarged_row(rows, &cells, 1, front + z, top + y, room) + left
                    memset(total, 0, width * sizeof(float))
                    rows.add_products(total, above, local, width)
                    rows.encode(&out[2, z, y, 0], total, gain, width)

                    memset(total, 0, width * sizeof(float))
                    for k in range(rank):
                        rows.add_products(total, s.slopes[k], s.slopes[k], width)
                    rows.root(total, width)
                    rows.encode(&out[3, z, y, 0], total, gain, width)

                    take_hessian(rows, &s)
                    rows.mix(s.slopes[0], s.entries[0], 1, s.entries[1], 1, width)
                    if rank == 3:
                        rows.mix(s.slopes[0], s.slopes[0], 1, s.entries[2], 1, width)
                    rows.encode(&out[4, z, y, 0], s.slopes[0], gain, width)
                    rows.eigenvalues(s.entries, rank, width)
                    for k in range(rank):
                        rows.encode(&out[5 + k, z, y, 0], s.entries[k], gain, width)
    finally:
        free(room)
        free(s.memory)


def multiply_slopes(
    job, const float[:, :, ::1] smooth, block, int rank, gains, float[:, :, :, ::1] out
):
    """Average the entries of the gradient's outer product over blocks. Item: a row of cells."""
    cdef Worker worker = join(job)
    cdef const tl_rows* rows = rows_at(level())
    cdef Py_ssize_t deep = block[0], tall = block[1], wide = block[2], width = smooth.shape[2]
    cdef Py_ssize_t start, stop, row, z, y, front, top, i, j, n_rows
    cdef Stencil s = stencil_of(smooth, rank, gains, 0, width)
    try:
        with nogil:
            while claim(&worker, &start, &stop):
                for row in range(start, stop):
                    z, y, n_rows = row // out.shape[2], row % out.shape[2], 0
                    memset(s.entries[0], 0, out.shape[0] * (width + 2) * sizeof(float))
                    for front in range(z * deep, min((z + 1) * deep, smooth.shape[0])):
                        for top in range(y * tall, min((y + 1) * tall, smooth.shape[1])):
                            move_to(rows, &s, front, top)
                            n_rows += 1
                            for i in range(rank):
                                for j in range(i, rank):
                                    rows.add_products(
                                        s.entries[i if i == j else rank + i + j - 1],
                                        s.slopes[i], s.slopes[j], width,
                                    )
                    for i in range(out.shape[0]):
                        rows.shrink(&out[i, z, y, 0], s.entries[i], wide, <float> 1 / n_rows, width)
    finally:
        free(s.memory)


def root_eigenvalues(job, float[:, ::1] entries, int rank):
    """Put the roots of symmetric matrices' eigenvalues in their first entries. Item: a matrix."""
    cdef Worker worker = join(job)
    cdef const tl_rows* rows = rows_at(level())
    cdef Py_ssize_t start, stop, k
    cdef float* matrix[6]
    with nogil:
        while claim(&worker, &start, &stop):
            for k in range(entries.shape[0]):
                matrix[k] = &entries[k, start]
            rows.eigenvalues(matrix, rank, stop - start)
            for k in range(rank):
                rows.root(matrix[k], stop - start)


def encode(
    job, const float[:, :, :, ::1] planes, block, float gain, corner, uint8_t[:, :, :, ::1] out
):
    """Enlarge planes and turn them into bytes; evenly if `gain` is 0. Item: a row of the box."""
    cdef Worker worker = join(job)
    cdef const tl_rows* rows = rows_at(level())
    cdef Cells cells = cells_of(planes, block)
    cdef Py_ssize_t front = corner[0], top = corner[1], left = corner[2], width = out.shape[3]
    cdef Py_ssize_t start, stop, row, plane, z, y
    cdef const float* line
    cdef float* room = <float*> allocate(room_to_enlarge(&cells) * sizeof(float))
    try:
        with nogil:
            while claim(&worker, &start, &stop):
                for row in range(start, stop):
                    z, y = row // out.shape[2], row % out.shape[2]
                    for plane in range(out.shape[0]):
                        line = enlarged_row(rows, &cells, plane, front + z, top + y, room) + left
                        if gain:
                            rows.encode(&out[plane, z, y, 0], line, gain, width)
                        else:
                            rows.encode_evenly(&out[plane, z, y, 0], line, width)
    finally:
        free(room)
