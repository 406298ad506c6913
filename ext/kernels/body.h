/* The kernels, written once. Each instruction set's file defines the vector operations (see
 * baseline.c for their meaning) and then includes this one. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "kernels.h"
#include "layout.h"

#define INLINE TARGET TL_INLINE

/* Loop over the vectors of doubles that hold any of `lanes`; `first` is a vector's first lane. */
#define EACH_VECTOR(first, lanes)                                            \
    for (uint64_t left_ = (lanes), first;                                    \
         left_ && (first = (uint64_t)(tl_lowest_bit(left_) & -DOUBLES), 1);  \
         left_ &= ~((((uint64_t)1 << DOUBLES) - 1) << first))

#include "boxes.h"
#include "metrics.h"
#include "definition.h"
#include "tile.h"
#include "narrow.h"
#include "projection.h"
#pragma push_macro("TARGET")
#ifdef CODES_TARGET
#undef TARGET
#define TARGET CODES_TARGET
#endif
#include "codes.h"
#pragma pop_macro("TARGET")
#include "ranks.h"

TARGET static void scan(tl_block *block, uint64_t lanes, const tl_leaf *leaf, const double *base,
                        const int32_t *keys) {
    if (leaf->codes)
        scan_codes(block, lanes, leaf, keys);
    else if (leaf->columns)
        scan_narrow(block, lanes, leaf, keys);
    else if (block->metric == TL_SQUARED_EUCLIDEAN)
        scan_filtered(block, lanes, leaf, base, keys);
    else
        scan_directly(block, lanes, leaf, keys);
}

TARGET static double burn(ptrdiff_t rounds) {
    enum { SUMS = 12 }; /* enough independent sums to hide the latency */
    volatile float opaque = 0.5f;
    const vf half = vf_set(opaque);
    vf sum[SUMS];
    TL_UNROLL for (int i = 0; i < SUMS; i++) sum[i] = vf_set(opaque);
    for (ptrdiff_t round = 0; round < rounds; round++)
        TL_UNROLL for (int i = 0; i < SUMS; i++) sum[i] = vf_fma(sum[i], half, half);
    TL_UNROLL for (int i = 0; i < SUMS; i++) opaque = vf_least(sum[i]);
    return 2.0 * FLOATS * SUMS * (double)rounds;
}

const tl_kernels KERNELS = {NAME, extend,  at_most,    wanting, reach,    scan, finish,
                            sift, confirm, pack_codes, project, scale_to, burn, rank_whole};
