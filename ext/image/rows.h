/* The loops over one row of pixels, from which the filters and the vote are made.
 *
 * They are plain C that the compiler vectorises: once for any processor, and once for AVX2. No lane
 * depends on another and no multiply-add is fused, so both give the same bits. */
#ifndef TL_IMAGE_ROWS_H
#define TL_IMAGE_ROWS_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "portable.h"

#ifdef _MSC_VER
#define restrict __restrict
#define TL_ROLLED
#else
#define TL_ROLLED _Pragma("GCC unroll 2") /* unrolled whole, a loop is not vectorised */
#endif

/* A bit for each of the pixels that go down a tree together. Eight masks hold a byte of each. */
enum { TL_BATCH = 1024, TL_WORDS = TL_BATCH / 64 };
typedef struct {
    uint64_t words[TL_WORDS];
} tl_mask;

typedef struct {
    /* out = the sum over k from -radius to radius of taps[|k|] * lines[k] */
    void (*convolve)(float *out, const float *const *lines, const float *taps, ptrdiff_t radius,
                     ptrdiff_t n);
    /* out = a * u + b * v; out may be a */
    void (*mix)(float *out, const float *a, float u, const float *b, float v, ptrdiff_t n);
    /* sums += a * b */
    void (*add_products)(float *sums, const float *a, const float *b, ptrdiff_t n);
    /* Average each run of `side` values, and multiply by `gain`. The last run may be short. */
    void (*shrink)(float *out, const float *row, ptrdiff_t side, float gain, ptrdiff_t n);
    /* Make `side` values of each of n cells, linear between centres. It reads cells[-1] to [n]. */
    void (*stretch)(float *out, const float *cells, ptrdiff_t side, ptrdiff_t n);
    /* out = gain * (a - b - c + d), which is any second difference */
    void (*bend)(float *out, const float *a, const float *b, const float *c, const float *d,
                 float gain, ptrdiff_t n);
    void (*root)(float *values, ptrdiff_t n);
    /* Replace the first `rank` of a symmetric matrix's rows (diagonal first, then 01, 02, 12) by
     * its eigenvalues, falling. */
    void (*eigenvalues)(float *const *matrix, int rank, ptrdiff_t n);
    /* Turn values into bytes from 1 to 255: evenly, or by their logarithm on either side of 128. */
    void (*encode_evenly)(uint8_t *out, const float *values, ptrdiff_t n);
    void (*encode)(uint8_t *out, const float *values, float gain, ptrdiff_t n);
    /* Turn sRGB in [0, 1] into L*a*b* / 100, in place. */
    void (*to_lab)(float *r, float *g, float *b, ptrdiff_t n);
    /* Turn a batch's bytes into a mask for each bit, in an order of pixels of its own; or back. */
    void (*transpose)(tl_mask *planes);
    /* Move the pixels whose byte is over `threshold` from `low` to `high`. Return 1 if any stay,
     * plus 2 if any move. */
    int (*part)(tl_mask *low, tl_mask *high, const tl_mask *bits, int threshold);
    /* Add 1 to the bytes of the pixels in `mask`. */
    void (*count)(tl_mask *bits, const tl_mask *mask);
} tl_rows;

#define LOOP(name) name##_baseline
#define TARGET
#include "rows_body.h"
#undef LOOP
#undef TARGET

#ifdef TL_X86
#define LOOP(name) name##_avx2
#define TARGET TL_TARGET("avx2")
#include "rows_body.h"
#define tl_rows_for(has_avx2) ((has_avx2) ? &tl_rows_avx2 : &tl_rows_baseline)
#else
#define tl_rows_for(has_avx2) (&tl_rows_baseline)
#endif

#endif
