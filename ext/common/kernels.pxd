# The distance kernel as Cython sees it; kernels/kernels.h and kernels/layout.h explain each part.

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBUF_FORMAT, PyBuffer_Release, PyObject_GetBuffer
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t


cdef extern from "kernels/kernels.h" nogil:
    enum:
        TL_LANES
        TL_STRIP
        TL_STRIDE
        TL_PANEL
        TL_CHUNK
        TL_NARROW
        TL_NARROW_LEAF
        TL_RANKED
        TL_PROJECTED
        TL_SQUARED_EUCLIDEAN
        TL_COSINE

    ctypedef struct tl_rows:
        const void* data
        Py_ssize_t count, width
        bint is_double

    ctypedef struct tl_axis:
        double low, high
        Py_ssize_t feature

    ctypedef struct tl_leaf:
        const int32_t* ids
        Py_ssize_t count
        const tl_axis* axes
        Py_ssize_t n_axes
        const uint8_t* codes

    ctypedef struct tl_view:
        tl_rows references, queries

    ctypedef void (*tl_offer)(tl_block* block, int lane, int32_t id, double distance) noexcept

    ctypedef struct tl_block:
        double bound[TL_LANES]
        double skip_low[TL_LANES]
        double skip_high[TL_LANES]
        tl_offer offer
        void (*offer_many)(tl_block*, int, const int32_t*, const double*, int) noexcept nogil
        void* collector
        bint nearest_first
        int32_t* shortlists
        int wanted
        int listed[TL_LANES]
        tl_rows references, queries
        tl_view walked, estimated
        bint has_estimates, guessing
        double slack_share
        int64_t estimates
        Py_ssize_t n_columns

    ctypedef struct tl_kernels:
        const char* name
        void extend(const tl_rows*, const int32_t*, Py_ssize_t, double*, double*) noexcept nogil
        uint64_t at_most(const tl_block*, uint64_t, Py_ssize_t, double) noexcept nogil
        uint64_t wanting(const tl_block*, uint64_t, double, double) noexcept nogil
        uint64_t reach(
            const tl_block*, uint64_t, const tl_axis*, Py_ssize_t, const double*, double*
        ) noexcept nogil
        void scan(tl_block*, uint64_t, const tl_leaf*, const double*, const int32_t*) noexcept nogil
        void finish(tl_block*, int) noexcept nogil
        int sift(tl_block*, uint64_t) noexcept nogil
        int confirm(tl_block*, int) noexcept nogil
        void pack_codes(tl_leaf*, const tl_rows*, void*) noexcept nogil
        int project(
            const tl_rows*, Py_ssize_t, Py_ssize_t, const double*, const float*, Py_ssize_t, float*,
            float*, double*
        ) noexcept nogil
        void scale_to(const void*, bint, Py_ssize_t, const double*, double, float*) noexcept nogil
        double burn(Py_ssize_t) noexcept nogil
        void rank_whole(
            const float*, const int32_t*, Py_ssize_t, const float*, Py_ssize_t, Py_ssize_t, float*
        ) noexcept nogil

    Py_ssize_t tl_shortlist_room(int wanted)
    const void* tl_row(const tl_rows* rows, Py_ssize_t id)
    double tl_value(const void* row, bint is_double, Py_ssize_t feature)


cdef extern from "kernels/layout.h" nogil:
    int tl_open_block(tl_block* block, int metric)
    void tl_close_block(tl_block* block)
    void tl_start_guessing(tl_block* block, uint64_t lanes, Py_ssize_t n_lanes)
    uint64_t tl_load(tl_block* block, const int32_t* ids, int count)
    size_t tl_packed_size(const tl_leaf* leaf)
    size_t tl_coded_size(const tl_leaf* leaf, const tl_rows* rows)
    size_t tl_narrow_size(const tl_leaf* leaf, const tl_rows* rows)
    void tl_pack_narrow(tl_leaf* leaf, const tl_rows* rows, void* memory)
    void tl_pack(tl_leaf* leaf, const tl_rows* rows, void* memory)


cdef inline const tl_kernels* kernels_of(object capsule) except NULL:
    """Unwrap what _simd.kernels() returned."""
    return <const tl_kernels*> PyCapsule_GetPointer(capsule, "tl_kernels")


cdef inline tl_rows rows_of(object matrix) except *:
    """View a C-ordered float32 or float64 matrix, which the caller keeps alive."""
    cdef Py_buffer view
    cdef tl_rows rows
    PyObject_GetBuffer(matrix, &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT)
    try:
        if view.ndim != 2 or view.format[0] not in b"fd":
            raise TypeError("expected a matrix of native float32 or float64")
        rows.data = view.buf
        rows.count = view.shape[0]
        rows.width = view.shape[1]
        rows.is_double = view.itemsize == 8
    finally:
        PyBuffer_Release(&view)
    return rows
