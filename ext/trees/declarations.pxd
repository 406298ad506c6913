# The trees' kernels as Cython sees them; trees.h and format.h explain each part.

from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint64_t
from team cimport tl_poll, tl_team


cdef extern from "trees.h" nogil:
    enum:
        TL_BLOCK
        TL_BINS
        TL_NUMBER
        TL_BUNDLE
        TL_CATEGORY
        TL_NO_MEMORY

    ctypedef struct tl_column:
        int32_t kind, n_bins
        uint8_t run_start[TL_BINS]

    ctypedef struct tl_table:
        const uint8_t* bins
        Py_ssize_t block_bytes, n_rows
        const int32_t* labels
        const float* weights

    ctypedef struct tl_tree:
        int32_t n_splits, n_sets, n_values, n_pure

    ctypedef struct tl_feature:
        int32_t n_slots, is_category, place
        const int32_t* slots
        const double* edges
        const float* rounded

    ctypedef struct tl_binning:
        const tl_feature* features
        const int32_t* placed
        Py_ssize_t n_features, n_placed, n_columns

    ctypedef struct tl_matrix:
        const char* data
        char type
        Py_ssize_t row_bytes, column_bytes
        const int64_t* starts
        const int32_t* indices

    ctypedef struct tl_scored:
        tl_table table
        float* scores
        int32_t* n_added

    ctypedef struct tl_boost_settings:
        double learning_rate, l2, noise_l2, largest_step, least_gain, category_penalty, column_share
        double category_smoothing, split_noise, path_smoothing, least_leaf, outlying_weight
        double node_share, clear_loss, known_loss
        Py_ssize_t most_leaves, max_leaves, max_depth, sample_size, max_bins, max_cells

    ctypedef struct tl_booster:
        const tl_column* columns
        Py_ssize_t n_columns, n_classes, n_scores
        const int8_t* monotonic
        const float* base
        uint64_t seed
        tl_boost_settings settings
        tl_scored train, held
        const tl_tree** trees
        Py_ssize_t n_trees, best
        double* losses
        float* best_scores

    ctypedef struct tl_forest:
        const tl_column* columns
        Py_ssize_t n_columns, n_classes, least_leaf, n_tries, n_cuts
        float row_share
        tl_table table

    ctypedef struct tl_tree_kernels:
        void bin(
            const tl_binning*, const tl_matrix*, const int64_t*, Py_ssize_t, Py_ssize_t, uint8_t*,
            Py_ssize_t, double*
        ) noexcept nogil
        void add_trees(
            const tl_tree**, Py_ssize_t, const uint8_t*, Py_ssize_t, Py_ssize_t, float*, Py_ssize_t
        ) noexcept nogil
        void normalise(
            const float*, Py_ssize_t, Py_ssize_t, Py_ssize_t, int, double*
        ) noexcept nogil
        int boost(
            tl_booster*, tl_team*, Py_ssize_t, double, Py_ssize_t, Py_ssize_t
        ) except -1 nogil
        void free_round(tl_booster*) noexcept nogil
        int grow_random(const tl_forest*, uint64_t, tl_poll, tl_tree**) except -1 nogil

    const tl_tree_kernels tl_trees_baseline, tl_trees_avx2

    size_t tl_tree_bytes(const tl_tree*, Py_ssize_t n_scores)
    Py_ssize_t tl_count_blocks(Py_ssize_t n_rows)
    uint64_t tl_stream(uint64_t seed, Py_ssize_t number)
