# The network's structures as Cython sees them; network.h explains each part.

from libc.stdint cimport int32_t, int64_t


cdef extern from "network.h" nogil:
    enum:
        TL_LINE
        TL_EMBEDDING
        TL_MOST_LAYERS

    ctypedef struct tl_inputs:
        Py_ssize_t n_numbers, n_coded, n_embedded, n_sines, n_plain
        const int32_t* numbers
        const int32_t* gap_slots
        const double* centres
        const double* spreads
        const int32_t* coded
        const int32_t* starts
        const int32_t* slots
        const double* lows
        const int32_t* sines

    ctypedef struct tl_network:
        tl_inputs inputs
        Py_ssize_t n_layers, embeddings_start
        Py_ssize_t[TL_MOST_LAYERS + 1] sizes, starts
        float* weights
        bint has_sine_units

    ctypedef struct tl_batch:
        const char* values
        Py_ssize_t row_bytes
        bint is_double
        const int64_t* rows
        (float*)[TL_MOST_LAYERS + 1] signals, errors, transposed
        float* terms
        int32_t* embedded
        const float* masks
        const int32_t* mask_starts
        float kept_factor
        const int32_t* labels
        const float* row_weights

    ctypedef struct tl_adam:
        Py_ssize_t n_parts
        float* gradients
        float* means
        float* squares
        float* average
        float momentum, squares_momentum, rate, first_rate, shrinkage, newest_share

    ctypedef struct tl_product:
        Py_ssize_t height, width, depth
        const float* left
        Py_ssize_t left_row, left_step
        const float* right
        Py_ssize_t right_stride
        float* out
        Py_ssize_t out_stride
        int sign

    ctypedef struct tl_network_loops:
        void (*multiply)(tl_product) noexcept nogil
        void (*forward)(
            const tl_network*, const tl_batch*, Py_ssize_t, Py_ssize_t, Py_ssize_t
        ) noexcept nogil
        void (*backward)(const tl_network*, const tl_batch*, Py_ssize_t, Py_ssize_t) noexcept nogil
        void (*differentiate)(
            const tl_network*, const tl_batch*, Py_ssize_t, Py_ssize_t, float*
        ) noexcept nogil
        void (*update)(
            const tl_network*, const tl_batch*, const tl_adam*, Py_ssize_t
        ) noexcept nogil

    Py_ssize_t tl_stride(Py_ssize_t n)
    const tl_network_loops* tl_network_loops_for(const char* level)
