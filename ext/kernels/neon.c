/* 64-bit Arm NEON: a tile of 5 queries by 16 rows in 20 of the 32 registers. */
#include "../common/portable.h"
#ifdef TL_ARM
#include <arm_neon.h>
#include <math.h>

#ifndef DOT_PRODUCTS
#define NAME "neon"
#define KERNELS tl_neon
typedef int16x8x2_t vs; /* a sum for each byte */
#define vs_start(from) ((vs){{vdupq_n_s16(0), vdupq_n_s16(0)}})
#define vs_add_products(sums, rows, quad)                                 \
    ((vs){{vmlal_s8((sums).val[0], vget_low_s8(rows), vget_low_s8(quad)), \
           vmlal_high_s8((sums).val[1], rows, quad)}})
#define vs_total(sums) vpaddlq_s16(vpaddq_s16((sums).val[0], (sums).val[1]))
#endif
#define TARGET
enum { FLOATS = 4, DOUBLES = 2, TILE_ROWS = 5, TILE_PANELS = 1 };

static const uint32_t LANE_BITS[4] = {1, 2, 4, 8};
#define bits_of(mask) vaddvq_u32(vandq_u32(mask, vld1q_u32(LANE_BITS)))

typedef float32x4_t vf;
#define vf_set vdupq_n_f32
#define vf_load vld1q_f32
#define vf_store vst1q_f32
#define vf_min vminq_f32
#define vf_max vmaxq_f32
#define vf_add vaddq_f32
#define vf_mul vmulq_f32
#define vf_sub vsubq_f32
#define vf_fma(a, b, c) vfmaq_f32(c, a, b)
#define vf_least vminvq_f32
#define vf_at_most(a, b) bits_of(vcleq_f32(a, b))
#define vf_keep(v, bits) \
    vbslq_f32(vtstq_u32(vdupq_n_u32((uint32_t)(bits)), vld1q_u32(LANE_BITS)), v, vf_set(INFINITY))
#define keys_outside(keys, low, high)                               \
    bits_of(vorrq_u32(vcltq_s32(vld1q_s32(keys), vdupq_n_s32(low)), \
                      vcgtq_s32(vld1q_s32(keys), vdupq_n_s32(high))))

typedef float64x2_t vd;
#define vd_set vdupq_n_f64
#define vd_load vld1q_f64
#define vd_load_floats(from) vcvt_f64_f32(vld1_f32(from))
#define vd_store vst1q_f64
#define vd_store_floats(to, v) vst1_f32(to, vcvt_f32_f64(v))
#define vd_add vaddq_f64
#define vd_sub vsubq_f64
#define vd_mul vmulq_f64
#define vd_min vminnmq_f64
#define vd_max vmaxnmq_f64
#define vd_fma(a, b, c) vfmaq_f64(c, a, b)
#define vd_abs vabsq_f64
#define vd_sqrt vsqrtq_f64
#define vd_ratio(a, b) vbslq_f64(vceqzq_f64(a), a, vdivq_f64(a, b))

TL_INLINE int vd_at_most(vd a, vd b) {
    const uint64x2_t mask = vcleq_f64(a, b);
    return (int)((vgetq_lane_u64(mask, 0) & 1) | (vgetq_lane_u64(mask, 1) & 2));
}

TL_INLINE void vd_transpose(vd v[2]) {
    const vd firsts = vzip1q_f64(v[0], v[1]);
    v[1] = vzip2q_f64(v[0], v[1]), v[0] = firsts;
}

typedef int32x4_t vi;
#define vi_set vdupq_n_s32
#define vi_store vst1q_s32
#define vi_add vaddq_s32
#define vi_min vminq_s32
#define vi_max vmaxq_s32
#define vi_and vandq_s32
#define vi_high_halves(a, b) vuzp2q_s32(vreinterpretq_s32_f64(a), vreinterpretq_s32_f64(b))
#define vf_from_ints vcvtq_f32_s32

enum { CODE_LANES = 6, UNSIGNED_ROWS = 0 };
typedef int8x16_t vb;
#define vb_load(from) vld1q_s8((const int8_t *)(from))
#define vb_repeat(from) vreinterpretq_s8_s32(vld1q_dup_s32(from))

#include "body.h"
#endif
