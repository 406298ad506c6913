/* 64-bit Arm NEON: a tile of 6 rows by 16 columns in 24 of the 32 registers. */
#include "portable.h"
#ifdef TL_ARM
#include <arm_neon.h>

#define LOOPS tl_network_neon
#define TARGET
#define FUSED fmaf
enum { FLOATS = 4, TILE_VECTORS = 4 };

typedef float32x4_t vf;
#define vf_set vdupq_n_f32
#define vf_load vld1q_f32
#define vf_store vst1q_f32
#define vf_fma(a, b, c) vfmaq_f32(c, a, b)

#include "body.h"
#endif
