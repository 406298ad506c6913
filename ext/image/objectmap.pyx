"""The object map's two loops: quantising features, and geodesic distances by raster sweeps.

Both are linear in the cells of the map.
"""

from libc.stdint cimport int32_t

from job cimport Worker, claim, join, pace


def split_boxes(
    job, const float[:, ::1] rows, Py_ssize_t stride, int32_t[::1] codes, double[:, :, ::1] moments,
    int32_t[::1] axes, double[::1] cuts,
):
    """Halve each box of rows at the mean of its widest feature; box b becomes 2b and 2b + 1.

    Every `stride`-th row is measured. `moments` is zeroed scratch, (boxes, features + 1, 2),
    and `axes` and `cuts` are scratch with one entry a box.
    """
    cdef Worker worker = join(job)
    cdef Py_ssize_t n = rows.shape[0], width = rows.shape[1], i = 0, j, box
    cdef double value, count, spread, widest
    cdef double* sums
    with nogil:
        while i < n:
            sums = &moments[codes[i], 0, 0]
            for j in range(width):
                value = rows[i, j]
                sums[2 * j] += value
                sums[2 * j + 1] += value * value
            sums[2 * width] += 1
            if i & 4095 == 0:
                pace(&worker)
            i += stride
        for box in range(moments.shape[0]):
            count, widest = max(moments[box, width, 0], 1.0), -1
            axes[box], cuts[box] = 0, 0
            for j in range(width):
                value = moments[box, j, 0] / count
                spread = moments[box, j, 1] / count - value * value
                if spread > widest:
                    widest, axes[box], cuts[box] = spread, <int32_t> j, value
        for i in range(n):
            box = codes[i]
            codes[i] = <int32_t> (2 * box + (rows[i, axes[box]] > cuts[box]))
            if i & 32767 == 0:
                pace(&worker)


cdef inline void relax(
    float* row, const float* source, const float* tolls, float length, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t x
    cdef float offer
    for x in range(n):
        offer = source[x] + length * tolls[x]
        row[x] = offer if offer < row[x] else row[x]


cdef inline void relax_from_row(
    float* row, const float* source, const float* tolls, Py_ssize_t width
) noexcept nogil:
    cdef float diagonal = 1.41421356
    relax(row, source, tolls, 1, width)
    relax(row + 1, source, tolls + 1, diagonal, width - 1)
    relax(row, source + 1, tolls, diagonal, width - 1)


cdef inline void relax_along_row(float* row, const float* tolls, Py_ssize_t width) noexcept nogil:
    """Run both ways at once: the two chains of additions are independent, so they overlap."""
    cdef Py_ssize_t x, back
    cdef float right = row[0], left = row[width - 1]
    for x in range(1, width):
        back = width - 1 - x
        right += tolls[x]
        right = right if right < row[x] else row[x]
        row[x] = right
        left += tolls[back]
        left = left if left < row[back] else row[back]
        row[back] = left


def sweep(job, const float[:, :, :, ::1] tolls, float[:, :, :, ::1] distances, int n_sweeps):
    """Lower `distances` along paths that pay each cell's toll, down and up in turn. Item: a plane.

    The result is exact for paths that turn between down and up fewer than `n_sweeps` - 1 times,
    and an upper bound for the rest (Toivanen, 1996).
    """
    cdef Worker worker = join(job)
    cdef Py_ssize_t depth = tolls.shape[1], height = tolls.shape[2], width = tolls.shape[3]
    cdef Py_ssize_t start, stop, plane, turn, at, line, way, z, y
    cdef const float* toll
    cdef float* row
    with nogil:
        while claim(&worker, &start, &stop):
            for plane in range(start, stop):
                for turn in range(n_sweeps):
                    way = -1 if turn & 1 else 1
                    for at in range(depth * height):
                        line = at if way > 0 else depth * height - 1 - at
                        z, y = line // height, line % height
                        row, toll = &distances[plane, z, y, 0], &tolls[plane, z, y, 0]
                        if 0 <= z - way < depth:
                            relax_from_row(row, &distances[plane, z - way, y, 0], toll, width)
                        if 0 <= y - way < height:
                            relax_from_row(row, &distances[plane, z, y - way, 0], toll, width)
                        relax_along_row(row, toll, width)
                        if at & 63 == 0:
                            pace(&worker)
