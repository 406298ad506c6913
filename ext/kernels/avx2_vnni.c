/* AVX2 with AVX-VNNI's byte dot products. */
#include "variants.h"
#ifdef TL_AVX2_VNNI
#define DOT_PRODUCTS
#define NAME "avx2_vnni"
#define KERNELS tl_avx2_vnni
#define CODES_TARGET TL_TARGET("avxvnni,avx2,fma")
#define vs_add_products _mm256_dpbusd_avx_epi32
#define vs_total(sums) (sums)
#include "avx2.c"
#endif
