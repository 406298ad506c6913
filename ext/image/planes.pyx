"""Filters on stacks of float32 planes, indexed (channel, z, y, x): block means, Lab, blur, edges.

Every kernel is linear in its input and works on whole rows (rows.h). A result does not depend on
how the rows were shared out among threads.
"""

from libc.math cimport sqrtf
from libc.stdint cimport uint8_t, uint16_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from job cimport Worker, claim, join
from rows cimport (
    Cells, allocate, cells_of, clamp, enlarged_row, pad, room_to_enlarge, rows_at, tl_rows
)

from timedlearn._runtime._native._simd import level

cdef enum:
    FARTHEST = 32  # ranges from the offset, at which a value is cut, so that no filter overflows

ctypedef fused sample:
    uint8_t
    uint16_t
    float
    double


cdef inline void add_channel(
    float* sums, const sample* source, Py_ssize_t step, double offset, double gain, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t i
    cdef double value
    cdef float shift = <float> offset, factor = <float> gain
    if sample is float or sample is double:
        for i in range(n):
            value = source[i * step] * gain - offset * gain
            sums[i] += <float> min(max(value, -FARTHEST), FARTHEST)
    else:
        for i in range(n):
            sums[i] += (<float> source[i * step] - shift) * factor


def average(
    job, const sample[:, :, :, ::1] image, block, const double[::1] offsets,
    const double[::1] gains, float[:, :, :, ::1] out,
):
    """Average (image - offsets) * gains, channels last, over blocks. Item: a row out."""
    cdef Worker worker = join(job)
    cdef const tl_rows* rows = rows_at(level())
    cdef Py_ssize_t deep = block[0], tall = block[1], wide = block[2]
    cdef Py_ssize_t width = image.shape[2], channels = image.shape[3]
    cdef Py_ssize_t start, stop, row, z, y, k, j, c, n_rows
    cdef const sample* source
    cdef float* sums = <float*> allocate(width * sizeof(float))
    try:
        with nogil:
            while claim(&worker, &start, &stop):
                for row in range(start, stop):
                    z, y = row // out.shape[2], row % out.shape[2]
                    for c in range(channels):
                        memset(sums, 0, width * sizeof(float))
                        n_rows = 0
                        for k in range(z * deep, min((z + 1) * deep, image.shape[0])):
                            for j in range(y * tall, min((y + 1) * tall, image.shape[1])):
                                source = &image[k, j, 0, c]
                                if channels == 1:  # a constant step is vectorised
                                    add_channel(sums, source, 1, offsets[c], gains[c], width)
                                else:
                                    add_channel(sums, source, channels, offsets[c], gains[c], width)
                                n_rows += 1
                        rows.shrink(&out[c, z, y, 0], sums, wide, <float> 1 / n_rows, width)
    finally:
        free(sums)


def shrink(job, const float[:, :, :, ::1] planes, block, float[:, :, :, ::1] out):
    """Average each plane over blocks. Item: a row out."""
    cdef Worker worker = join(job)
    cdef const tl_rows* rows = rows_at(level())
    cdef Py_ssize_t deep = block[0], tall = block[1], wide = block[2], width = planes.shape[3]
    cdef Py_ssize_t depth = out.shape[1], height = out.shape[2]
    cdef Py_ssize_t start, stop, row, plane, z, y, k, j, n_rows
    cdef float* sums = <float*> allocate(width * sizeof(float))
    try:
        with nogil:
            while claim(&worker, &start, &stop):
                for row in range(start, stop):
                    plane, z, y = row // (depth * height), row // height % depth, row % height
                    memset(sums, 0, width * sizeof(float))
                    n_rows = 0
                    for k in range(z * deep, min((z + 1) * deep, planes.shape[1])):
                        for j in range(y * tall, min((y + 1) * tall, planes.shape[2])):
                            rows.mix(sums, sums, 1, &planes[plane, k, j, 0], 1, width)
                            n_rows += 1
                    rows.shrink(&out[plane, z, y, 0], sums, wide, <float> 1 / n_rows, width)
    finally:
        free(sums)


def enlarge(job, const float[:, :, :, ::1] planes, block, float[:, :, :, ::1] out):
    """Interpolate each plane linearly between the centres of its cells. Item: a row out."""
    cdef Worker worker = join(job)
    cdef const tl_rows* rows = rows_at(level())
    cdef Cells cells = cells_of(planes, block)
    cdef Py_ssize_t start, stop, row, plane, z, y, depth = out.shape[1], height = out.shape[2]
    cdef const float* line
    cdef float* room = <float*> allocate(room_to_enlarge(&cells) * sizeof(float))
    try:
        with nogil:
            while claim(&worker, &start, &stop):
                for row in range(start, stop):
                    plane, z, y = row // (depth * height), row // height % depth, row % height
                    line = enlarged_row(rows, &cells, plane, z, y, room)
                    memcpy(&out[plane, z, y, 0], line, out.shape[3] * sizeof(float))
    finally:
        free(room)


def to_lab(job, float[:, ::1] rgb):
    """Turn sRGB in [0, 1] into L*a*b* / 100, in place. Item: a pixel."""
    cdef Worker worker = join(job)
    cdef const tl_rows* rows = rows_at(level())
    cdef Py_ssize_t start, stop
    with nogil:
        while claim(&worker, &start, &stop):
            rows.to_lab(&rgb[0, start], &rgb[1, start], &rgb[2, start], stop - start)


def blur(
    job, const float[:, :, :, ::1] planes, const float[::1] taps, bint is_deep,
    const float[::1] row_taps, float[:, :, :, ::1] out,
):
    """Convolve along y (z if `is_deep`), then along x, repeating the border. Item: a row.

    Taps are given from the centre outwards.
    """
    cdef Worker worker = join(job)
    cdef const tl_rows* rows = rows_at(level())
    cdef Py_ssize_t depth = planes.shape[1], height = planes.shape[2], width = planes.shape[3]
    cdef Py_ssize_t radius = taps.shape[0] - 1, margin = row_taps.shape[0] - 1
    cdef Py_ssize_t start, stop, row, plane, z, y, k, n_lines = 2 * (radius + margin + 1)
    cdef void* room = allocate(n_lines * sizeof(float*) + (width + 2 * margin) * sizeof(float))
    cdef const float** lines = <const float**> room + radius
    cdef const float** shifts = lines + radius + 1 + margin
    cdef float* line = <float*> (shifts + margin + 1) + margin
    for k in range(-margin, margin + 1):
        shifts[k] = line + k
    try:
        with nogil:
            while claim(&worker, &start, &stop):
                for row in range(start, stop):
                    plane, z, y = row // (depth * height), row // height % depth, row % height
                    for k in range(-radius, radius + 1):
                        if is_deep:
                            lines[k] = &planes[plane, clamp(z + k, depth), y, 0]
                        else:
                            lines[k] = &planes[plane, z, clamp(y + k, height), 0]
                    rows.convolve(line, lines, &taps[0], radius, width)
                    pad(line, width, margin)
                    rows.convolve(&out[plane, z, y, 0], shifts, &row_taps[0], margin, width)
    finally:
        free(room)


cdef inline void add_squared_gaps(
    float* target, const float* a, const float* b, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        target[i] += (a[i] - b[i]) * (a[i] - b[i])


def gradient(job, const float[:, :, :, ::1] planes, float[:, :, ::1] out):
    """Take the norm of all channels' central differences, repeating the border. Item: a row."""
    cdef Worker worker = join(job)
    cdef Py_ssize_t depth = planes.shape[1], height = planes.shape[2], width = planes.shape[3]
    cdef Py_ssize_t start, stop, row, channel, z, y, x
    cdef const float* line
    cdef float* target
    with nogil:
        while claim(&worker, &start, &stop):
            for row in range(start, stop):
                z, y = row // height, row % height
                target = &out[z, y, 0]
                memset(target, 0, width * sizeof(float))
                for channel in range(planes.shape[0]):
                    line = &planes[channel, z, y, 0]
                    if width > 1:
                        add_squared_gaps(target, line, line + 1, 1)
                        add_squared_gaps(target + 1, line, line + 2, width - 2)
                        add_squared_gaps(target + width - 1, line + width - 2, line + width - 1, 1)
                    add_squared_gaps(
                        target,
                        &planes[channel, z, max(y - 1, 0), 0],
                        &planes[channel, z, min(y + 1, height - 1), 0],
                        width,
                    )
                    if depth > 1:
                        add_squared_gaps(
                            target,
                            &planes[channel, max(z - 1, 0), y, 0],
                            &planes[channel, min(z + 1, depth - 1), y, 0],
                            width,
                        )
                for x in range(width):
                    target[x] = sqrtf(target[x])
