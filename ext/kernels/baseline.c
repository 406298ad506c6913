/* Portable C, which also spells out what each vector operation means. */
#include <math.h>
#include <string.h>

#include "../common/portable.h"
#include "kernels.h"

#define NAME "baseline"
#define KERNELS tl_baseline
#define TARGET
enum { FLOATS = 4, DOUBLES = 2, TILE_ROWS = 2, TILE_PANELS = 1 };

#ifdef __GNUC__ /* lets the compiler keep a vector in one register */
typedef float vf __attribute__((vector_size(16)));
typedef double vd __attribute__((vector_size(16)));
typedef int32_t vi __attribute__((vector_size(16)));
#define LANE(v, i) (v)[i]
#else
typedef struct { float lane[FLOATS]; } vf;
typedef struct { double lane[DOUBLES]; } vd;
typedef struct { int32_t lane[FLOATS]; } vi;
#define LANE(v, i) (v).lane[i]
#endif

#define AT(v) LANE(v, i)
#define EACH(lanes) for (int i = 0; i < lanes; i++)
#define MAP(type, lanes, value) { type r = {0}; EACH(lanes) AT(r) = (value); return r; }
#define BITS(lanes, test) { int bits = 0; EACH(lanes) bits |= (test) << i; return bits; }

TL_INLINE vf vf_set(float x) MAP(vf, FLOATS, x)
TL_INLINE vf vf_load(const float *from) MAP(vf, FLOATS, from[i])
TL_INLINE void vf_store(float *to, vf v) { EACH(FLOATS) to[i] = AT(v); }
TL_INLINE vf vf_min(vf a, vf b) MAP(vf, FLOATS, AT(a) < AT(b) ? AT(a) : AT(b))
TL_INLINE vf vf_max(vf a, vf b) MAP(vf, FLOATS, AT(a) > AT(b) ? AT(a) : AT(b))
TL_INLINE vf vf_add(vf a, vf b) MAP(vf, FLOATS, AT(a) + AT(b))
TL_INLINE vf vf_mul(vf a, vf b) MAP(vf, FLOATS, AT(a) * AT(b))
TL_INLINE vf vf_sub(vf a, vf b) MAP(vf, FLOATS, AT(a) - AT(b))
TL_INLINE vf vf_fma(vf a, vf b, vf c) MAP(vf, FLOATS, AT(a) * AT(b) + AT(c))
TL_INLINE vf vf_keep(vf v, uint64_t bits) MAP(vf, FLOATS, bits >> i & 1 ? AT(v) : INFINITY)
TL_INLINE int vf_at_most(vf a, vf b) BITS(FLOATS, AT(a) <= AT(b))
TL_INLINE int keys_outside(const int32_t *keys, int32_t low, int32_t high)
    BITS(FLOATS, (keys[i] < low) | (keys[i] > high))

TL_INLINE float vf_least(vf v) {
    float least = INFINITY;
    EACH(FLOATS) least = AT(v) < least ? AT(v) : least;
    return least;
}

TL_INLINE vd vd_set(double x) MAP(vd, DOUBLES, x)
TL_INLINE vd vd_load(const double *from) MAP(vd, DOUBLES, from[i])
TL_INLINE vd vd_load_floats(const float *from) MAP(vd, DOUBLES, from[i])
TL_INLINE void vd_store(double *to, vd v) { EACH(DOUBLES) to[i] = AT(v); }
TL_INLINE void vd_store_floats(float *to, vd v) { EACH(DOUBLES) to[i] = (float)AT(v); }
TL_INLINE vd vd_add(vd a, vd b) MAP(vd, DOUBLES, AT(a) + AT(b))
TL_INLINE vd vd_sub(vd a, vd b) MAP(vd, DOUBLES, AT(a) - AT(b))
TL_INLINE vd vd_mul(vd a, vd b) MAP(vd, DOUBLES, AT(a) * AT(b))
TL_INLINE vd vd_min(vd a, vd b) MAP(vd, DOUBLES, AT(a) < AT(b) ? AT(a) : AT(b))
TL_INLINE vd vd_max(vd a, vd b) MAP(vd, DOUBLES, AT(a) > AT(b) ? AT(a) : AT(b))
TL_INLINE vd vd_fma(vd a, vd b, vd c) MAP(vd, DOUBLES, AT(a) * AT(b) + AT(c))
TL_INLINE vd vd_abs(vd v) MAP(vd, DOUBLES, fabs(AT(v)))
TL_INLINE vd vd_sqrt(vd v) MAP(vd, DOUBLES, sqrt(AT(v)))
TL_INLINE vd vd_ratio(vd a, vd b) MAP(vd, DOUBLES, AT(a) == 0 ? 0 : AT(a) / AT(b))
TL_INLINE int vd_at_most(vd a, vd b) BITS(DOUBLES, AT(a) <= AT(b))

TL_INLINE void vd_transpose(vd v[DOUBLES]) {
    const double corner = LANE(v[0], 1);
    LANE(v[0], 1) = LANE(v[1], 0), LANE(v[1], 0) = corner;
}

TL_INLINE vi vi_copy(const void *from) { vi v; memcpy(&v, from, sizeof v); return v; }
TL_INLINE vi vi_set(int32_t x) MAP(vi, FLOATS, x)
TL_INLINE void vi_store(int32_t *to, vi v) { EACH(FLOATS) to[i] = AT(v); }
TL_INLINE vi vi_add(vi a, vi b) MAP(vi, FLOATS, AT(a) + AT(b))
TL_INLINE vi vi_min(vi a, vi b) MAP(vi, FLOATS, AT(a) < AT(b) ? AT(a) : AT(b))
TL_INLINE vi vi_max(vi a, vi b) MAP(vi, FLOATS, AT(a) > AT(b) ? AT(a) : AT(b))
TL_INLINE vi vi_and(vi a, vi b) MAP(vi, FLOATS, AT(a) & AT(b))
TL_INLINE vi vi_high_halves(vd a, vd b)
    MAP(vi, FLOATS, tl_key_of(i < DOUBLES ? LANE(a, i % DOUBLES) : LANE(b, i % DOUBLES)))
TL_INLINE vf vf_from_ints(vi v) MAP(vf, FLOATS, (float)AT(v))

/* Four codes for each of FLOATS rows, and the sums of their products. They are unsigned in a row
 * and signed in a query, as for VNNI, so every machine tests the body that VNNI runs. */
#define DOT_PRODUCTS
enum { CODE_LANES = 3, UNSIGNED_ROWS = 1 };
typedef struct { vf codes[4]; } vb;
typedef vf vs; /* a run's sum is below 2^24, so float32 is exact */

TL_INLINE vf codes_at(vi quads, int place, int sign)
    MAP(vf, FLOATS, (float)(((AT(quads) >> 8 * place & 255) ^ sign) - sign))
TL_INLINE vb vb_of(vi v, int sign) {
    vb bytes;
    TL_UNROLL for (int i = 0; i < 4; i++) bytes.codes[i] = codes_at(v, i, sign);
    return bytes;
}
#define vb_load(from) vb_of(vi_copy(from), 0)
#define vb_repeat(from) vb_of(vi_set(*(from)), 128)
#define vs_start(from) vf_set((float)*(from))
TL_INLINE vi vs_total(vs v) MAP(vi, FLOATS, (int32_t)AT(v))
TL_INLINE vs vs_add_products(vs v, vb rows, vb quad) {
    TL_UNROLL for (int i = 0; i < 4; i++) v = vf_fma(rows.codes[i], quad.codes[i], v);
    return v;
}

#include "body.h"
