/* AVX-512 with VNNI's byte dot products. */
#include "variants.h"
#ifdef TL_AVX512_VNNI
#define DOT_PRODUCTS
#define NAME "avx512_vnni"
#define KERNELS tl_avx512_vnni
#define CODES_TARGET TL_TARGET("avx512vnni,avx512f,avx512bw,avx2,fma")
#define vs_add_products _mm512_dpbusd_epi32
#define vs_total(sums) (sums)
#include "avx512.c"
#endif
