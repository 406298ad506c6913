/* 64-bit Arm NEON: a tile of 2 points by a panel in 16 of the 32 registers. */
#include "portable.h"
#ifdef TL_ARM
#include <arm_neon.h>
#include <math.h>

#define LOOPS tl_gaussian_neon
#define TARGET
enum { FLOATS = 4, DOUBLES = 2, TILE_ROWS = 2 };

static const uint32_t LANE_BITS[4] = {1, 2, 4, 8};

typedef float32x4_t vf;
#define vf_set vdupq_n_f32
#define vf_load vld1q_f32
#define vf_store vst1q_f32
#define vf_add vaddq_f32
#define vf_sub vsubq_f32
#define vf_mul vmulq_f32
#define vf_div vdivq_f32
#define vf_min vminq_f32
#define vf_max vmaxq_f32
#define vf_fma(a, b, c) vfmaq_f32(c, a, b)
#define vf_least vminvq_f32
#define vf_at_most(a, b) vaddvq_u32(vandq_u32(vcleq_f32(a, b), vld1q_u32(LANE_BITS)))
#define vf_as_exponent(v) vreinterpretq_f32_u32(vshlq_n_u32(vreinterpretq_u32_f32(v), 23))

#define vd_set vdupq_n_f64
#define vd_load vld1q_f64
#define vd_load_floats(from) vcvt_f64_f32(vld1_f32(from))
#define vd_store vst1q_f64
#define vd_fma(a, b, c) vfmaq_f64(c, a, b)

#include "loops.h"
#endif
