/* The binned table and the tree, which boosting and random trees share.
 *
 * A table holds one byte for each row and column, in blocks of TL_BLOCK rows; within a block each
 * column is contiguous. Any leading blocks are thus a table too, which lets a fit start on a sample.
 * A tree is one run of 32-bit words, with no pointer in it. */
#ifndef TL_TREES_FORMAT_H
#define TL_TREES_FORMAT_H

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "portable.h"

#ifdef _MSC_VER
#define restrict __restrict
#endif

enum { TL_BLOCK = 512, TL_BINS = 256, TL_MOST_SWEPT_LEAVES = 256 };

/* What a column's bins mean.
 * TL_NUMBER: bin 0 is a gap, and the others rise with the value.
 * TL_BUNDLE: several features that are seldom set together. Bin 0 says that none is set. Each has a
 *            run of bins on either side of its usual value, which begins with the farthest.
 * TL_CATEGORY: bin 0 is a gap or another column's category, and the others have no order. */
enum { TL_NUMBER, TL_BUNDLE, TL_CATEGORY };

typedef struct {
    int32_t kind, n_bins;
    uint8_t run_start[TL_BINS]; /* of a bundle: the first bin of each bin's run */
} tl_column;

typedef struct {
    const uint8_t *bins;
    ptrdiff_t block_bytes, n_rows;
    const int32_t *labels;
    const float *weights; /* or NULL */
} tl_table;

/* A row goes to child[0] if its bin passes the test. A test that is not negative holds the lowest
 * bin of a range in its low byte, and the range's length less one in the next; otherwise ~test
 * numbers a set of bins. A child is a later split, or else ~child is a leaf. */
typedef struct {
    int32_t column, test, child[2];
} tl_split;

typedef struct {
    uint8_t bits[TL_BINS / 8];
} tl_set;

/* The head of a tree, which its splits (at least one), sets, gains and values follow. A leaf below
 * n_pure is one vote for the class of that number; the others number the rows of values. */
typedef struct {
    int32_t n_splits, n_sets, n_values, n_pure;
} tl_tree;

#define tl_splits_of(tree) ((tl_split *)((tree) + 1))
#define tl_sets_of(tree) ((tl_set *)(tl_splits_of(tree) + (tree)->n_splits))
#define tl_gains_of(tree) ((float *)(tl_sets_of(tree) + (tree)->n_sets))
#define tl_values_of(tree) (tl_gains_of(tree) + (tree)->n_splits)

#define TL_MIN(a, b) ((a) < (b) ? (a) : (b))
#define TL_MAX(a, b) ((a) > (b) ? (a) : (b))

static inline size_t tl_tree_bytes(const tl_tree *head, ptrdiff_t n_scores) {
    return sizeof(tl_tree) + (size_t)head->n_splits * (sizeof(tl_split) + sizeof(float)) +
           (size_t)head->n_sets * sizeof(tl_set) + (size_t)head->n_values * n_scores * sizeof(float);
}

/* Allocate a tree and copy all but its values into it; NULL if there is no memory. */
static inline tl_tree *tl_new_tree(tl_tree head, ptrdiff_t n_scores, const tl_split *splits,
                                   const tl_set *sets, const float *gains) {
    tl_tree *tree = (tl_tree *)malloc(tl_tree_bytes(&head, n_scores));
    if (!tree) return NULL;
    *tree = head;
    memcpy(tl_splits_of(tree), splits, head.n_splits * sizeof(tl_split));
    memcpy(tl_gains_of(tree), gains, head.n_splits * sizeof(float));
    if (head.n_sets) memcpy(tl_sets_of(tree), sets, head.n_sets * sizeof(tl_set));
    return tree;
}

static inline int32_t tl_range(int low, int high) { return low | (high - low) << 8; }
static inline int tl_in_range(int32_t test, uint8_t bin) {
    return (uint8_t)(bin - test) <= (uint8_t)(test >> 8);
}
static inline int tl_in_set(const tl_set *set, uint8_t bin) {
    return set->bits[bin >> 3] >> (bin & 7) & 1;
}
static inline void tl_add_to_set(tl_set *set, int bin, int is_member) {
    set->bits[bin >> 3] |= (uint8_t)(is_member << (bin & 7));
}

/* Send the bins that a node has not `seen` to the side that most of its rows take. */
static inline void tl_place_unseen(tl_set *set, const tl_set *seen, int most_pass) {
    for (int i = 0; i < TL_BINS / 8; i++)
        set->bits[i] = (uint8_t)(most_pass ? set->bits[i] | ~seen->bits[i]
                                           : set->bits[i] & seen->bits[i]);
}

static inline ptrdiff_t tl_count_blocks(ptrdiff_t n_rows) {
    return (n_rows + TL_BLOCK - 1) / TL_BLOCK;
}

/* Memory that is kept from one use to the next. */
typedef struct {
    void *data;
    size_t size;
} tl_buffer;

/* Return room for `size` bytes that begins with the old contents; NULL if there is no memory. */
static inline void *tl_reserve(tl_buffer *buffer, size_t size) {
    if (size > buffer->size || !buffer->data) {
        size += size / 2 + 64;
        void *larger = realloc(buffer->data, size);
        if (!larger) return NULL;
        buffer->data = larger;
        buffer->size = size;
    }
    return buffer->data;
}

/* SplitMix64 (Steele, Lea and Flood 2014), which spreads the seeds that Python gives. */
static inline uint64_t tl_random(uint64_t *state) {
    uint64_t bits = *state += 0x9e3779b97f4a7c15u;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebu;
    return bits ^ bits >> 31;
}

/* Scale the low 32 of some random bits to a number below `count`. */
static inline int32_t tl_below(uint64_t bits, ptrdiff_t count) {
    return (int32_t)((bits & 0xffffffffu) * (uint64_t)count >> 32);
}

/* A stream of its own for the item `number` of whatever `seed` stands for. */
static inline uint64_t tl_stream(uint64_t seed, ptrdiff_t number) {
    uint64_t state = tl_random(&seed) + (uint64_t)number;
    return tl_random(&state);
}

#endif
