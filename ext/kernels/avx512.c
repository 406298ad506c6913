/* AVX-512 F and BW: a tile of 6 queries by 64 rows in 24 of the 32 registers. */
#include "../common/portable.h"
#ifdef TL_X86
#include <immintrin.h>

#ifndef DOT_PRODUCTS
#define NAME "avx512"
#define KERNELS tl_avx512
/* Only codes need BW. With it, GCC keeps 64-bit sets in mask registers, which slows the walk. */
#define CODES_TARGET TL_TARGET("avx512f,avx512bw,avx2,fma")
#define vs_add_products(sums, rows, quad) _mm512_add_epi16(sums, _mm512_maddubs_epi16(rows, quad))
#define vs_total(sums) _mm512_madd_epi16(sums, _mm512_set1_epi16(1))
#endif
#define TARGET TL_TARGET("avx512f,avx2,fma")
enum { FLOATS = 16, DOUBLES = 8, TILE_ROWS = 6, TILE_PANELS = 4 };

typedef __m512 vf;
#define vf_set _mm512_set1_ps
#define vf_load _mm512_loadu_ps
#define vf_store _mm512_storeu_ps
#define vf_min _mm512_min_ps
#define vf_max _mm512_max_ps
#define vf_add _mm512_add_ps
#define vf_mul _mm512_mul_ps
#define vf_sub _mm512_sub_ps
#define vf_fma _mm512_fmadd_ps
#define vf_least _mm512_reduce_min_ps
#define vf_at_most(a, b) _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ)
#define vf_keep(v, bits) _mm512_mask_mov_ps(vf_set(INFINITY), (__mmask16)(bits), v)
#define keys_outside(keys, low, high)                                            \
    (_mm512_cmplt_epi32_mask(_mm512_loadu_si512(keys), _mm512_set1_epi32(low)) | \
     _mm512_cmpgt_epi32_mask(_mm512_loadu_si512(keys), _mm512_set1_epi32(high)))

typedef __m512d vd;
#define vd_set _mm512_set1_pd
#define vd_load _mm512_loadu_pd
#define vd_load_floats(from) _mm512_cvtps_pd(_mm256_loadu_ps(from))
#define vd_store _mm512_storeu_pd
#define vd_store_floats(to, v) _mm256_storeu_ps(to, _mm512_cvtpd_ps(v))
#define vd_add _mm512_add_pd
#define vd_sub _mm512_sub_pd
#define vd_mul _mm512_mul_pd
#define vd_min _mm512_min_pd
#define vd_max _mm512_max_pd
#define vd_fma _mm512_fmadd_pd
#define vd_abs _mm512_abs_pd
#define vd_sqrt _mm512_sqrt_pd
#define vd_ratio(a, b) _mm512_maskz_div_pd(_mm512_cmp_pd_mask(a, vd_set(0), _CMP_NEQ_OQ), a, b)
#define vd_at_most(a, b) _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ)

/* Three rounds of parting the even values from the odd ones. */
TARGET TL_INLINE void vd_transpose(vd v[8]) {
    const __m512i even = _mm512_set_epi64(14, 12, 10, 8, 6, 4, 2, 0);
    const __m512i odd = _mm512_set_epi64(15, 13, 11, 9, 7, 5, 3, 1);
    TL_UNROLL for (int round = 0; round < 3; round++) {
        vd parted[8];
        TL_UNROLL for (int i = 0; i < 8; i++)
            parted[i] = _mm512_permutex2var_pd(v[i % 4 * 2], i < 4 ? even : odd, v[i % 4 * 2 + 1]);
        TL_UNROLL for (int i = 0; i < 8; i++) v[i] = parted[i];
    }
}

typedef __m512i vi;
#define vi_set _mm512_set1_epi32
#define vi_store _mm512_storeu_si512
#define vi_add _mm512_add_epi32
#define vi_min _mm512_min_epi32
#define vi_max _mm512_max_epi32
#define vi_and _mm512_and_si512
#define ODD_INTS _mm512_set_epi32(31, 29, 27, 25, 23, 21, 19, 17, 15, 13, 11, 9, 7, 5, 3, 1)
#define vi_high_halves(a, b) \
    _mm512_permutex2var_epi32(_mm512_castpd_si512(a), ODD_INTS, _mm512_castpd_si512(b))
#define vf_from_ints _mm512_cvtepi32_ps

enum { CODE_LANES = 6, UNSIGNED_ROWS = 1 };
typedef __m512i vb, vs;
#define vb_load _mm512_loadu_si512
#define vb_repeat(from) vi_set(*(from))
#define vs_start vb_repeat

#include "body.h"
#endif
