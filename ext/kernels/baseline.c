/* Portable C, which also spells out what each vector operation means. */
#include <math.h>

#include "../common/portable.h"

#define NAME "baseline"
#define KERNELS tl_baseline
#define TARGET
enum { FLOATS = 4, DOUBLES = 2, TILE_ROWS = 2, TILE_PANELS = 1 };

#ifdef __GNUC__ /* lets the compiler keep a vector in one register */
typedef float vf __attribute__((vector_size(16)));
typedef double vd __attribute__((vector_size(16)));
typedef uint16_t vw __attribute__((vector_size(16)));
#define AT(v) (v)[i]
#else
typedef struct { float lane[FLOATS]; } vf;
typedef struct { double lane[DOUBLES]; } vd;
typedef struct { uint16_t lane[2 * FLOATS]; } vw;
#define AT(v) (v).lane[i]
#endif

#define EACH(lanes) for (int i = 0; i < lanes; i++)
#define MAP(type, lanes, value) { type r = {0}; EACH(lanes) AT(r) = (value); return r; }
#define BITS(lanes, test) { int bits = 0; EACH(lanes) bits |= (test) << i; return bits; }

TL_INLINE vf vf_set(float x) MAP(vf, FLOATS, x)
TL_INLINE vf vf_load(const float *from) MAP(vf, FLOATS, from[i])
TL_INLINE void vf_store(float *to, vf v) { EACH(FLOATS) to[i] = AT(v); }
TL_INLINE vf vf_min(vf a, vf b) MAP(vf, FLOATS, AT(a) < AT(b) ? AT(a) : AT(b))
TL_INLINE vf vf_max(vf a, vf b) MAP(vf, FLOATS, AT(a) > AT(b) ? AT(a) : AT(b))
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

/* Sums of 16 bits, which wrap around, and the two signed codes that each of them multiplies. */
enum { CODE_LANES = 3, CODE_OFFSET = 0, SUMS_IN_VECTOR = 2 * FLOATS };
typedef struct { vw first, second; } vb;

TL_INLINE vw every_other(const uint8_t *from) MAP(vw, SUMS_IN_VECTOR, (uint16_t)(int8_t)from[2 * i])
TL_INLINE vw vw_repeat(uint32_t word) MAP(vw, SUMS_IN_VECTOR, (uint16_t)word)
TL_INLINE vb vb_load(const uint8_t *from) { return (vb){every_other(from), every_other(from + 1)}; }
TL_INLINE vb vb_repeat(const uint32_t *from) {
    return (vb){vw_repeat((uint32_t)(int8_t)*from), vw_repeat((uint32_t)(int8_t)(*from >> 8))};
}
TL_INLINE vw vw_add_products(vw sum, vb a, vb b)
    MAP(vw, SUMS_IN_VECTOR, (uint16_t)(AT(sum) + (uint32_t)AT(a.first) * AT(b.first) +
                                       (uint32_t)AT(a.second) * AT(b.second)))
TL_INLINE void vw_add_shifted(int16_t *to, vw v, int bits) {
    EACH(SUMS_IN_VECTOR) to[i] = (int16_t)(to[i] + ((int16_t)AT(v) >> bits));
}
TL_INLINE vf vf_load_words(const int16_t *from) MAP(vf, FLOATS, from[i])

#include "body.h"
