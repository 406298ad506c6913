/* Portable C, one value to a vector, and the choice among the instruction sets. */
#include <math.h>
#include <string.h>

#include "portable.h"

#define LOOPS tl_gaussian_baseline
#define TARGET
enum { FLOATS = 1, DOUBLES = 1, TILE_ROWS = 1 };

typedef float vf;
#define vf_set(x) ((float)(x))
#define vf_load(from) (*(from))
#define vf_store(to, v) (*(to) = (v))
#define vf_add(a, b) ((a) + (b))
#define vf_sub(a, b) ((a) - (b))
#define vf_mul(a, b) ((a) * (b))
#define vf_div(a, b) ((a) / (b))
#define vf_fma(a, b, c) ((a) * (b) + (c))
#define vf_least(v) (v)
#define vf_at_most(a, b) ((a) <= (b))
TL_INLINE vf vf_min(vf a, vf b) { return a < b ? a : b; }
TL_INLINE vf vf_max(vf a, vf b) { return a > b ? a : b; }

/* Move the lowest bits of v to where a float keeps its exponent. */
TL_INLINE vf vf_as_exponent(vf v) {
    uint32_t bits;
    memcpy(&bits, &v, sizeof bits);
    bits <<= 23;
    memcpy(&v, &bits, sizeof bits);
    return v;
}

#define vd_set(x) (x)
#define vd_load vf_load
#define vd_load_floats(from) ((double)*(from))
#define vd_store vf_store
#define vd_fma vf_fma

#include "loops.h"

extern const tl_gaussian tl_gaussian_avx512, tl_gaussian_avx2, tl_gaussian_neon;

const tl_gaussian *tl_gaussian_for(const char *level) {
#if defined(TL_X86)
    if (!strcmp(level, "avx512")) return &tl_gaussian_avx512;
    if (!strcmp(level, "avx2")) return &tl_gaussian_avx2;
#elif defined(TL_ARM)
    if (!strcmp(level, "neon")) return &tl_gaussian_neon;
#endif
    return &tl_gaussian_baseline;
}
