"""Filters on stacks of float32 planes, indexed (channel, z, y, x): block means, Lab, blur, edges.

Every kernel is linear in its input and works on whole rows, which the compiler vectorises. A result
does not depend on how the rows were shared out among threads.
"""

from libc.math cimport sqrtf
from libc.stdint cimport uint8_t, uint16_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from job cimport Worker, claim, join

ctypedef fused sample:
    uint8_t
    uint16_t
    float
    double


def average(
    job, const sample[:, :, :, ::1] image, block, double offset, double gain,
    float[:, :, :, ::1] out,
):
    """Average (image - offset) * gain, indexed (z, y, x, channel), over blocks. Item: a row out."""
    cdef Worker worker = join(job)
    cdef Py_ssize_t deep = block[0], tall = block[1], wide = block[2]
    cdef Py_ssize_t width = image.shape[2], channels = image.shape[3]
    cdef Py_ssize_t start, stop, row, z, y, x, k, j, i, channel, n_rows, span
    cdef const sample* source
    cdef float* target
    cdef float total
    cdef float* sums = <float*> malloc(width * channels * sizeof(float))
    if sums == NULL:
        raise MemoryError("no memory for a row of the image")
    try:
        with nogil:
            while claim(&worker, &start, &stop):
                for row in range(start, stop):
                    z, y = row // out.shape[2], row % out.shape[2]
                    memset(sums, 0, width * channels * sizeof(float))
                    n_rows = 0
                    for k in range(z * deep, min((z + 1) * deep, image.shape[0])):
                        for j in range(y * tall, min((y + 1) * tall, image.shape[1])):
                            source = &image[k, j, 0, 0]
                            for i in range(width * channels):
                                sums[i] += <float> (source[i] * gain - offset * gain)
                            n_rows += 1
                    for channel in range(channels):
                        target = &out[channel, z, y, 0]
                        if wide == 1:
                            for x in range(width):
                                target[x] = sums[x * channels + channel] / n_rows
                            continue
                        for x in range(out.shape[3]):
                            span = min(wide, width - x * wide)
                            total = 0
                            for i in range(x * wide, x * wide + span):
                                total += sums[i * channels + channel]
                            target[x] = total / (n_rows * span)
    finally:
        free(sums)


cdef inline float look_up(const float* table, float last, float value) noexcept nogil:
    """Interpolate a function on [0, 1] that is tabulated at `last` + 1 points, and one beyond."""
    cdef float position = value * last
    position = position if position > 0 else 0
    position = position if position < last else last
    cdef int below = <int> position
    return table[below] + (position - below) * (table[below + 1] - table[below])


def to_lab(job, float[:, ::1] planes, const float[:, ::1] curves, const float[:, ::1] mix):
    """Turn sRGB in [0, 1] into L*a*b* / 100, in place. Item: a pixel.

    `curves` tabulates sRGB's decoding and Lab's compression; `mix` takes linear RGB to XYZ / white.
    """
    cdef Worker worker = join(job)
    cdef Py_ssize_t start, stop, i, k
    cdef float last = curves.shape[1] - 2, r, g, b
    cdef float f[3]
    cdef const float* decode = &curves[0, 0]
    cdef const float* compress = &curves[1, 0]
    with nogil:
        while claim(&worker, &start, &stop):
            for i in range(start, stop):
                r = look_up(decode, last, planes[0, i])
                g = look_up(decode, last, planes[1, i])
                b = look_up(decode, last, planes[2, i])
                for k in range(3):
                    f[k] = look_up(compress, last, mix[k, 0] * r + mix[k, 1] * g + mix[k, 2] * b)
                planes[0, i] = <float> 1.16 * f[1] - <float> 0.16
                planes[1, i] = 5 * (f[0] - f[1])
                planes[2, i] = 2 * (f[1] - f[2])


cdef inline void add_scaled(
    float* target, const float* source, float weight, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        target[i] += weight * source[i]


def blur(job, const float[:, :, :, ::1] planes, const float[::1] taps, int axis,
         float[:, :, :, ::1] out):
    """Convolve along axis 1, 2 or 3, repeating the border. Item: a row."""
    cdef Worker worker = join(job)
    cdef Py_ssize_t depth = planes.shape[1], height = planes.shape[2], width = planes.shape[3]
    cdef Py_ssize_t start, stop, row, channel, z, y, x, tap, shift, first, end
    cdef const float* source
    cdef float* target
    with nogil:
        while claim(&worker, &start, &stop):
            for row in range(start, stop):
                channel, z, y = row // (depth * height), row // height % depth, row % height
                target = &out[channel, z, y, 0]
                memset(target, 0, width * sizeof(float))
                for tap in range(taps.shape[0]):
                    shift = tap - taps.shape[0] // 2
                    if axis == 1:
                        source = &planes[channel, max(0, min(z + shift, depth - 1)), y, 0]
                        add_scaled(target, source, taps[tap], width)
                    elif axis == 2:
                        source = &planes[channel, z, max(0, min(y + shift, height - 1)), 0]
                        add_scaled(target, source, taps[tap], width)
                    else:
                        source = &planes[channel, z, y, 0]
                        first = min(max(0, -shift), width)
                        end = max(first, min(width, width - shift))
                        for x in range(first):
                            target[x] += taps[tap] * source[0]
                        if first < end:
                            add_scaled(
                                target + first, &source[first + shift], taps[tap], end - first
                            )
                        for x in range(end, width):
                            target[x] += taps[tap] * source[width - 1]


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
