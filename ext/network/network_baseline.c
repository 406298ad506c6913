/* Portable C, with four floats as a vector, and the choice among the instruction sets. */
#include <string.h>

#include "portable.h"

#define LOOPS tl_network_baseline
#define TARGET
#define FUSED(a, b, c) ((a) * (b) + (c))
enum { FLOATS = 4, TILE_VECTORS = 4 };

typedef struct {
    float lanes[FLOATS];
} vf;

TL_INLINE vf vf_set(float x) { return (vf){{x, x, x, x}}; }
TL_INLINE vf vf_load(const float *from) { return (vf){{from[0], from[1], from[2], from[3]}}; }
TL_INLINE void vf_store(float *to, vf v) { memcpy(to, v.lanes, sizeof v); }
TL_INLINE vf vf_fma(vf a, vf b, vf c) {
    for (int lane = 0; lane < FLOATS; lane++) c.lanes[lane] += a.lanes[lane] * b.lanes[lane];
    return c;
}

#include "body.h"

extern const tl_network_loops tl_network_avx512, tl_network_avx2, tl_network_neon;

const tl_network_loops *tl_network_loops_for(const char *level) {
#if defined(TL_X86)
    if (!strcmp(level, "avx512")) return &tl_network_avx512;
    if (!strcmp(level, "avx2")) return &tl_network_avx2;
#elif defined(TL_ARM)
    if (!strcmp(level, "neon")) return &tl_network_neon;
#endif
    return &tl_network_baseline;
}
