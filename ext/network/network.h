/* A network's arrays, and the vector loops that run it and train it.
 *
 * Every matrix is float32 with a row for each table row, or for each input of a layer. A layer's
 * biases are its last row of weights, met by a 1 after the last input. A row of n values takes
 * tl_stride(n) floats, so the loops need no masks. Each sum is taken in one order, so a row's
 * scores do not depend on its batch, nor a step on the threads that share it.
 */
#ifndef TL_NETWORK_H
#define TL_NETWORK_H

#include <stddef.h>
#include <stdint.h>

enum {
    TL_LINE = 16,     /* floats in a cache line */
    TL_EMBEDDING = 8, /* floats that stand for a category's value */
    TL_MOST_LAYERS = 16
};

/* Leave room for the 1, in an odd number of lines, so that a column falls in all cache sets. */
static inline ptrdiff_t tl_stride(ptrdiff_t n) { return ((n / TL_LINE + 1) | 1) * TL_LINE; }

/* How a row of features becomes inputs: numbers, 0/1 slots, embeddings and sines, in that order. */
typedef struct {
    ptrdiff_t n_numbers, n_coded, n_embedded, n_sines;
    ptrdiff_t n_plain; /* numbers and 0/1 slots */
    const int32_t *numbers, *gap_slots; /* for each number: its column, and its flag or -1 */
    const double *centres, *spreads;
    /* For each coded column, and then for each embedded one: its least value, and where its codes
     * start in `slots`. Its last code is a gap. A slot is an input, a row of embeddings, or -1. */
    const int32_t *coded, *starts, *slots;
    const double *lows;
    const int32_t *sines; /* for each sine, its number */
} tl_inputs;

typedef struct {
    tl_inputs inputs;
    ptrdiff_t n_layers;
    ptrdiff_t sizes[TL_MOST_LAYERS + 1];  /* of the inputs, the hidden layers and the scores */
    ptrdiff_t starts[TL_MOST_LAYERS + 1]; /* of each layer in `weights`, and then their end */
    /* `weights` begins with each input's scale, each sine's frequency and each sine's phase. */
    ptrdiff_t embeddings_start;
    float *weights;
    int has_sine_units; /* in place of rectified ones */
} tl_network;

/* Some rows on their way through a network. */
typedef struct {
    const char *values;
    ptrdiff_t row_bytes;
    int is_double;
    const int64_t *rows;
    float *signals[TL_MOST_LAYERS + 1];
    /* The rest is NULL unless the network is learning. */
    float *errors[TL_MOST_LAYERS + 1];
    float *terms;             /* each row's gradient by the scales, frequencies and phases */
    int32_t *embedded;        /* each row's rows of embeddings */
    const float *masks;       /* a run of factors, 0 for a unit that is dropped out */
    const int32_t *mask_starts; /* each row's place in it, for each hidden layer */
    float kept_factor;
    const int32_t *labels;
    const float *row_weights; /* may be NULL */
    float *transposed[TL_MOST_LAYERS];
} tl_batch;

/* One step of Adam with decoupled decay, and of the weights' moving average. */
typedef struct {
    ptrdiff_t n_parts; /* of the batch, whose `gradients` follow each other */
    float *gradients, *means, *squares, *average; /* each laid out like the weights */
    float momentum, squares_momentum, rate, first_rate, shrinkage, newest_share;
} tl_adam;

/* out[i][j] = the sum over k of left(i, k) * right[k][j], for j up to a multiple of TL_LINE. */
typedef struct {
    ptrdiff_t height, width, depth;
    const float *left;
    ptrdiff_t left_row, left_step; /* floats from one i, and from one k, to the next */
    const float *right;
    ptrdiff_t right_stride;
    float *out;
    ptrdiff_t out_stride;
    int sign; /* 0 to assign; 1 or -1 to add to `out` or take from it */
} tl_product;

typedef struct {
    void (*multiply)(tl_product product);
    /* Fill in the batch's rows `first` to `stop` of the signals, up to those of layer `depth`. */
    void (*forward)(const tl_network *, const tl_batch *, ptrdiff_t first, ptrdiff_t stop,
                    ptrdiff_t depth);
    /* Then fill in their errors: the gradient of the log loss by each signal. */
    void (*backward)(const tl_network *, const tl_batch *, ptrdiff_t first, ptrdiff_t stop);
    /* Then write the gradient of their summed loss, laid out like the weights. */
    void (*differentiate)(const tl_network *, const tl_batch *, ptrdiff_t first, ptrdiff_t stop,
                          float *gradient);
    /* Take the step for one of `n_parts` parts of the weights. */
    void (*update)(const tl_network *, const tl_batch *, const tl_adam *, ptrdiff_t part);
} tl_network_loops;

/* The loops for an instruction set that _simd.level() named. */
const tl_network_loops *tl_network_loops_for(const char *level);

#endif
