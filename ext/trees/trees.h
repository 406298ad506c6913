/* What Cython sees of the trees' kernels. body.h has them, once, for every instruction set.
 *
 * Every set gives the same bits: sums over rows are of whole numbers or in a fixed order, and the
 * exponential and the logarithm are our own. */
#ifndef TL_TREES_H
#define TL_TREES_H

#include "format.h"
#include "team.h"

/* How one feature becomes a bin. A slot is column * TL_BINS + bin.
 * A number has a slot for each count of edges below it, then one for NaN; its edges end with two
 * infinities. A category has a slot for each code, then one for anything else. */
typedef struct {
    int32_t n_slots; /* 0 if the feature is not used */
    int32_t is_category;
    int32_t place;     /* among the features whose zero is not in bin 0, or else -1 */
    const int32_t *slots;
    const double *edges;
    const float *rounded; /* every sixteenth edge, then all; each part padded with infinity */
} tl_feature;

typedef struct {
    const tl_feature *features;
    const int32_t *placed; /* the features that have a `place` */
    ptrdiff_t n_features, n_placed, n_columns;
} tl_binning;

/* A matrix of 'f', 'd' or 'B' with any strides, or a CSR matrix of 'd' if there are `starts`. */
typedef struct {
    const char *data;
    char type;
    ptrdiff_t row_bytes, column_bytes;
    const int64_t *starts;
    const int32_t *indices;
} tl_matrix;

/* Rows with their running sums of leaf values. */
typedef struct {
    tl_table table;
    float *scores;
    int32_t *n_added; /* for each block, the trees in its scores; -1 if they are not yet set */
} tl_scored;

typedef struct {
    double learning_rate, largest_step;
    double l2;               /* added to the Hessians of a leaf */
    double noise_l2;         /* and this too, in units of the gain that chance gives a fixed split */
    double least_gain;       /* of a split, in those units */
    double category_penalty; /* in those units, for each category that a set was chosen from */
    double category_smoothing; /* in those units, of the mean gradients by which they are sorted */
    double split_noise;        /* the most that is added to the root of a column's gain, in them too */
    double path_smoothing;     /* the rows' worth by which a leaf leans to its parent */
    double least_leaf;         /* rows, as judged by their share of their parent's Hessian */
    double outlying_weight;    /* a heavier row says nothing of the gain that chance gives */
    double column_share, node_share; /* of the columns for a tree, and of those for a split */
    double clear_loss;     /* a summed held-out loss, below which trees grow bolder; 0 for never */
    double known_loss;     /* stands for that loss if no rows are held out */
    ptrdiff_t most_leaves; /* that they may then have */
    ptrdiff_t max_leaves, max_depth, sample_size, max_bins;
    ptrdiff_t max_cells; /* in one histogram, which leaves columns out of a tree if need be */
} tl_boost_settings;

typedef struct {
    const tl_column *columns;
    ptrdiff_t n_columns, n_classes, n_scores;
    const int8_t *monotonic; /* for each column, the sign that the score's slope must have, or NULL */
    const float *base;
    uint64_t seed;
    tl_boost_settings settings;
    tl_scored train, held;
    const tl_tree **trees; /* with room for more; the caller frees those that are added */
    ptrdiff_t n_trees;
    double *losses; /* the held rows' summed loss after each number of trees */
    ptrdiff_t best; /* the number with the least, and the held rows' scores then */
    float *best_scores;
    struct tl_round *round; /* working memory */
} tl_booster;

typedef struct {
    const tl_column *columns;
    ptrdiff_t n_columns, n_classes, least_leaf;
    ptrdiff_t n_tries, n_cuts; /* columns for a split, and random tests of each */
    float row_share;           /* of a tree */
    tl_table table;
} tl_forest;

typedef struct {
    /* Bin `count` rows, which are `rows` or else follow `first`, into columns `stride` apart.
     * A CSR matrix needs room for n_placed values in `spare`. */
    void (*bin)(const tl_binning *, const tl_matrix *, const int64_t *rows, ptrdiff_t first,
                ptrdiff_t count, uint8_t *bins, ptrdiff_t stride, double *spare);
    /* Add the leaves' values for up to a block of rows. `stride` is 1, for one row, or else a
     * multiple of 64 that is at least `count`. */
    void (*add_trees)(const tl_tree *const *, ptrdiff_t n_trees, const uint8_t *bins,
                      ptrdiff_t stride, ptrdiff_t count, float *scores, ptrdiff_t n_scores);
    /* Turn scores into probabilities: log odds by the softmax, or votes by their sum. */
    void (*normalise)(const float *scores, ptrdiff_t count, ptrdiff_t n_scores, ptrdiff_t n_classes,
                      int are_votes, double *probabilities);
    /* Add trees until there are `n_trees`, another would pass `seconds`, or `patience` trees have
     * followed both the best and the first `since`. */
    int (*boost)(tl_booster *, tl_team *, ptrdiff_t n_trees, double seconds, ptrdiff_t patience,
                 ptrdiff_t since);
    void (*free_round)(tl_booster *);
    int (*grow_random)(const tl_forest *, uint64_t seed, tl_poll, tl_tree **tree);
} tl_tree_kernels;

extern const tl_tree_kernels tl_trees_baseline;
#ifdef TL_X86
extern const tl_tree_kernels tl_trees_avx2;
#else
#define tl_trees_avx2 tl_trees_baseline
#endif

#endif
