"""One level of quantising features to a palette; it is linear in the rows."""

from libc.stdint cimport int32_t

from job cimport Worker, join, pace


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
