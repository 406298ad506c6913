# The vector loops as Cython sees them; gaussian.h explains each.

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free, malloc


cdef extern from "gaussian.h" nogil:
    enum:
        TL_POINTS
    const float TL_LEAST_CURVATURE

    ctypedef struct tl_terms:
        const float* points
        Py_ssize_t width
        const int32_t* ids
        const int64_t* starts
        const int32_t* sums
        const double* weights

    ctypedef struct tl_scan:
        Py_ssize_t count
        float* gradient
        float* rise_bar
        float* fall_bar
        float* diagonal
        float* scratch

    ctypedef struct tl_gaussian:
        void distances(const float*, const float*, Py_ssize_t, Py_ssize_t, float*) noexcept nogil
        void exponentiate(float*, Py_ssize_t, double) noexcept nogil
        void expand(
            const tl_terms*, Py_ssize_t, Py_ssize_t, const float*, double, double*
        ) noexcept nogil
        void add_row(double*, const float*, Py_ssize_t, double) noexcept nogil
        Py_ssize_t move(const tl_scan*, const float*, const float*, float) noexcept nogil
        Py_ssize_t partner(const tl_scan*, Py_ssize_t, const float*, float*) noexcept nogil


cdef struct Buffer:
    void* memory
    char* start  # on a cache line
    size_t size


cdef inline const tl_gaussian* loops_of(object capsule) except NULL:
    """Unwrap what _gaussian.loops() returned."""
    return <const tl_gaussian*> PyCapsule_GetPointer(capsule, "tl_gaussian")


cdef inline Py_ssize_t padded(Py_ssize_t count) noexcept nogil:
    return (count + TL_POINTS - 1) // TL_POINTS * TL_POINTS


cdef inline char* reserve(Buffer* buffer, size_t size) except NULL nogil:
    """Return room for `size` bytes. What the buffer held is lost if it has to grow."""
    if buffer.memory == NULL or size > buffer.size:
        free(buffer.memory)
        buffer.memory, buffer.size = malloc(size + 64), size
        if buffer.memory == NULL:
            with gil:
                raise MemoryError()
        buffer.start = <char*> buffer.memory + (64 - <size_t> buffer.memory % 64)
    return buffer.start


cdef inline void pack(
    const float* points, Py_ssize_t width, const int32_t* ids, Py_ssize_t count, float* panel
) noexcept nogil:
    """Fill a panel with the first `count` of the rows `ids` (NULL for all), repeating the last."""
    cdef Py_ssize_t lane, row, feature
    for lane in range(TL_POINTS):
        row = min(lane, count - 1)
        if ids != NULL:
            row = ids[row]
        for feature in range(width):
            panel[feature * TL_POINTS + lane] = points[row * width + feature]


cdef inline Py_ssize_t rows_between_polls(Py_ssize_t width) noexcept nogil:
    """Count the rows that meet a panel in about 50 microseconds."""
    return 6 + 60_000 // (width + 16) // 6 * 6
