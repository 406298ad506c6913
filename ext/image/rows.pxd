# The loops of rows.h, and what the kernels that call them share.

from libc.stdint cimport uint8_t, uint64_t
from libc.stdlib cimport malloc


cdef extern from "rows.h" nogil:
    enum:
        TL_BATCH
        TL_WORDS

    ctypedef struct tl_mask:
        uint64_t words[TL_WORDS]

    ctypedef struct tl_rows:
        void (*convolve)(float*, const float**, const float*, Py_ssize_t, Py_ssize_t) noexcept nogil
        void (*mix)(float*, const float*, float, const float*, float, Py_ssize_t) noexcept nogil
        void (*add_products)(float*, const float*, const float*, Py_ssize_t) noexcept nogil
        void (*shrink)(float*, const float*, Py_ssize_t, float, Py_ssize_t) noexcept nogil
        void (*stretch)(float*, const float*, Py_ssize_t, Py_ssize_t) noexcept nogil
        void (*bend)(
            float*, const float*, const float*, const float*, const float*, float, Py_ssize_t
        ) noexcept nogil
        void (*root)(float*, Py_ssize_t) noexcept nogil
        void (*eigenvalues)(float**, int, Py_ssize_t) noexcept nogil
        void (*encode_evenly)(uint8_t*, const float*, Py_ssize_t) noexcept nogil
        void (*encode)(uint8_t*, const float*, float, Py_ssize_t) noexcept nogil
        void (*to_lab)(float*, float*, float*, Py_ssize_t) noexcept nogil
        void (*transpose)(tl_mask*) noexcept nogil
        int (*part)(tl_mask*, tl_mask*, const tl_mask*, int) noexcept nogil
        void (*count)(tl_mask*, const tl_mask*) noexcept nogil

    const tl_rows* tl_rows_for(bint has_avx2)


cdef inline const tl_rows* rows_at(str level) except NULL:
    return tl_rows_for(level.startswith("avx"))


cdef inline void* allocate(Py_ssize_t size) except NULL:
    cdef void* memory = malloc(size)
    if memory == NULL:
        raise MemoryError("no memory for some rows of the image")
    return memory


cdef inline Py_ssize_t clamp(Py_ssize_t at, Py_ssize_t length) noexcept nogil:
    return max(0, min(at, length - 1))


cdef inline void pad(float* row, Py_ssize_t width, Py_ssize_t margin) noexcept nogil:
    """Repeat a row's first and last values beyond its ends."""
    cdef Py_ssize_t k
    for k in range(margin):
        row[-1 - k], row[width + k] = row[0], row[width - 1]


cdef struct Cells:  # a coarse plane, and the size in pixels of one of its cells
    const float* values
    Py_ssize_t shape[3]
    Py_ssize_t block[3]


cdef inline Cells cells_of(const float[:, :, :, ::1] planes, block) except *:
    cdef Cells cells
    cells.values = &planes[0, 0, 0, 0]
    cells.shape[:] = [planes.shape[1], planes.shape[2], planes.shape[3]]
    cells.block[:] = [block[0], block[1], block[2]]
    return cells


cdef inline Py_ssize_t room_to_enlarge(const Cells* cells) noexcept:
    return cells.shape[2] * (cells.block[2] + 1) + 2


cdef inline const float* enlarged_row(
    const tl_rows* rows, const Cells* cells, Py_ssize_t plane, Py_ssize_t z, Py_ssize_t y,
    float* room,
) noexcept nogil:
    """Interpolate a row of pixels between the centres of the cells around it."""
    cdef Py_ssize_t axis, side, width = cells.shape[2]
    cdef Py_ssize_t[2] at = [z, y], own, other
    cdef float[2] share
    for axis in range(2):
        side = cells.block[axis]
        share[axis] = (at[axis] % side + <float> 0.5) / side - <float> 0.5
        own[axis] = at[axis] // side
        other[axis] = clamp(own[axis] + (1 if share[axis] > 0 else -1), cells.shape[axis])
        share[axis] = max(share[axis], -share[axis])
    cdef Py_ssize_t area = cells.shape[1] * width
    cdef const float* near = cells.values + (plane * cells.shape[0] + own[0]) * area
    cdef const float* far = near + (other[0] - own[0]) * area
    cdef float* line = room + 1
    cdef float* out = line + width + 1
    own[1], other[1] = own[1] * width, other[1] * width
    rows.mix(line, near + own[1], 1 - share[1], near + other[1], share[1], width)
    if share[0]:
        rows.mix(out, far + own[1], 1 - share[1], far + other[1], share[1], width)
        rows.mix(line, line, 1 - share[0], out, share[0], width)
    pad(line, width, 1)
    rows.stretch(out, line, cells.block[2], width)
    return out
