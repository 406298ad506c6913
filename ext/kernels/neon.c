/* 64-bit Arm NEON: a tile of 5 queries by 16 rows in 20 of the 32 registers. */
#include "../common/portable.h"
#ifdef TL_ARM
#include <arm_neon.h>
#include <math.h>

#define NAME "neon"
#define KERNELS tl_neon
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

enum { CODE_LANES = 6, CODE_OFFSET = 0 };
typedef int16x8_t vw;
typedef int8x8x2_t vb; /* the first feature of each pair, and the second */
#define vb_load(from) vld2_s8((const int8_t *)(from))
#define vb_repeat(from) vld2_dup_s8((const int8_t *)(from))
#define vw_repeat(word) vreinterpretq_s16_u32(vdupq_n_u32(word))
#define vw_add_products(sum, rows, pair) \
    vmlal_s8(vmlal_s8(sum, (rows).val[0], (pair).val[0]), (rows).val[1], (pair).val[1])
#define vw_add_shifted(to, v, bits) \
    vst1q_s16(to, vaddq_s16(vld1q_s16(to), vshlq_s16(v, vdupq_n_s16((int16_t)-(bits)))))
#define vf_load_words(from) vcvtq_f32_s32(vmovl_s16(vld1_s16(from)))

#include "body.h"
#endif
