/* NEON with the byte dot products of Armv8.2. */
#include "variants.h"
#ifdef TL_NEON_DOT
#define DOT_PRODUCTS
#define NAME "neon_dot"
#define KERNELS tl_neon_dot
#ifndef __ARM_FEATURE_DOTPROD
#define CODES_TARGET TL_TARGET("arch=armv8.2-a+dotprod")
#endif
#define vs int32x4_t
#define vs_start(from) vdupq_n_s32(0)
#define vs_add_products vdotq_s32
#define vs_total(sums) (sums)
#include "neon.c"
#endif
