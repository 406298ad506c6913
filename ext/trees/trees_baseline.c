/* The trees' kernels in plain C, which the compiler turns into SSE2 or NEON where it can. This file
 * also says what each operation means. */
#include "trees.h"

#define KERNELS tl_trees_baseline
#define TARGET

#define count_bits tl_count_bits

/* Four sums of a histogram cell. */
typedef struct {
    uint64_t lane[4];
} quad;

TL_INLINE quad quad_load(const uint64_t *from) {
    quad q;
    memcpy(&q, from, sizeof q);
    return q;
}

TL_INLINE void quad_store(uint64_t *to, quad q) { memcpy(to, &q, sizeof q); }

TL_INLINE quad quad_add(quad a, quad b) {
    for (int i = 0; i < 4; i++) a.lane[i] += b.lane[i];
    return a;
}

/* These two take 4 floats, or a multiple of 8. */
TL_INLINE void add_floats(float *restrict to, const float *restrict from, ptrdiff_t count) {
    for (ptrdiff_t i = 0; i < count; i++) to[i] += from[i];
}

TL_INLINE void fill_floats(float *to, float value, ptrdiff_t count) {
    for (ptrdiff_t i = 0; i < count; i++) to[i] = value;
}

/* Count those of 16 ascending values that are below x. It halves the range because GCC 12 for Arm
 * gives the plain sum of 16 comparisons the wrong sign. */
TL_INLINE int count_below(const float *values, float x) {
    int count = 0;
    for (int half = 8; half; half /= 2) count += values[count + half - 1] < x ? half : 0;
    return count + (values[count] < x);
}

/* Of 64 rows, give a later place to those that are `at` one and whose bin fails a test. */
TL_INLINE void move_from_range(uint8_t *restrict places, const uint8_t *bins, int32_t test,
                               uint8_t at, uint8_t later) {
    const uint8_t low = (uint8_t)test, span = (uint8_t)(test >> 8);
    for (ptrdiff_t i = 0; i < 64; i++) {
        const uint8_t fails = (uint8_t)(bins[i] - low) > span ? 255 : 0;
        const uint8_t is_there = places[i] == at ? 255 : 0;
        places[i] ^= fails & is_there & (at ^ later);
    }
}

TL_INLINE void move_from_set(uint8_t *restrict places, const uint8_t *bins, const tl_set *set,
                             uint8_t at, uint8_t later) {
    for (ptrdiff_t i = 0; i < 64; i++)
        if (places[i] == at) places[i] = tl_in_set(set, bins[i]) ? at : later;
}

/* Pack 64 bytes that are 0 or 1 into bits. */
TL_INLINE uint64_t bits_of(const uint8_t *flags) {
    uint64_t bits = 0, eight;
    for (int i = 0; i < 64; i += 8) {
        memcpy(&eight, flags + i, 8);
        bits |= (eight * 0x0102040810204080u >> 56) << i;
    }
    return bits;
}

/* Mark those of 64 bins that are in a range, or in a set. */
TL_INLINE uint64_t bits_in_range(const uint8_t *bins, int32_t test) {
    uint8_t flags[64];
    for (int i = 0; i < 64; i++) flags[i] = (uint8_t)tl_in_range(test, bins[i]);
    return bits_of(flags);
}

TL_INLINE uint64_t bits_in_set(const uint8_t *bins, const tl_set *set) {
    uint8_t flags[64];
    for (int i = 0; i < 64; i++) flags[i] = (uint8_t)tl_in_set(set, bins[i]);
    return bits_of(flags);
}

/* List those of 8 rows whose bit is set, and the others. Each list may be written to its eighth
 * place, and `passing` may overlap `rows` from below. */
TL_INLINE void part_eight(const int32_t *rows, uint8_t bits, int32_t *passing, int32_t *failing) {
    for (int i = 0, n_passing = 0; i < 8; n_passing += bits >> i++ & 1)
        passing[n_passing] = failing[i - n_passing] = rows[i];
}

/* A choice among 64 rows, in the form that `find_extremes` takes. */
typedef struct {
    uint8_t chosen[64];
} choice;

TL_INLINE choice choice_of(uint64_t bits) {
    choice rows;
    for (int i = 0; i < 64; i += 8) {
        const uint64_t spread = (bits >> i & 255) * 0x0101010101010101u & 0x8040201008040201u;
        const uint64_t bytes = ((spread + 0x7f7f7f7f7f7f7f7fu) >> 7 & 0x0101010101010101u) * 255;
        memcpy(rows.chosen + i, &bytes, 8);
    }
    return rows;
}

TL_INLINE void find_extremes(const uint8_t *bins, const choice *rows, int *lowest, int *highest) {
    uint8_t low = 255, high = 0;
    for (int i = 0; i < 64; i++) {
        const uint8_t raised = bins[i] | (uint8_t)~rows->chosen[i];
        const uint8_t lowered = bins[i] & rows->chosen[i];
        low = TL_MIN(low, raised);
        high = TL_MAX(high, lowered);
    }
    *lowest = low;
    *highest = high;
}

#include "body.h"
