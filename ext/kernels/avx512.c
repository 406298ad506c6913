/* AVX-512 F and BW: a tile of 6 queries by 64 rows in 24 of the 32 registers. */
#include "../common/portable.h"
#ifdef TL_X86
#include <immintrin.h>

#define NAME "avx512"
#define KERNELS tl_avx512
#define TARGET TL_TARGET("avx512f,avx2,fma")
/* Only codes need BW. With it, GCC keeps 64-bit sets in mask registers, which slows the walk. */
#define CODES_TARGET TL_TARGET("avx512f,avx512bw,avx2,fma")
enum { FLOATS = 16, DOUBLES = 8, TILE_ROWS = 6, TILE_PANELS = 4 };

typedef __m512 vf;
#define vf_set _mm512_set1_ps
#define vf_load _mm512_loadu_ps
#define vf_store _mm512_storeu_ps
#define vf_min _mm512_min_ps
#define vf_max _mm512_max_ps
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

enum { CODE_LANES = 6, CODE_OFFSET = 90 }; /* the product takes unsigned rows */
typedef __m512i vw, vb;
#define vb_load(from) _mm512_loadu_si512((const vb *)(from))
#define vw_repeat(word) _mm512_set1_epi32((int)(word))
#define vb_repeat(from) vw_repeat(*(from))
#define vw_add_products(sum, rows, pair) _mm512_add_epi16(sum, _mm512_maddubs_epi16(rows, pair))
#define vw_add_shifted(to, v, bits) \
    _mm512_storeu_si512((vw *)(to),  \
                        _mm512_add_epi16(vb_load(to), _mm512_sra_epi16(v, _mm_cvtsi32_si128(bits))))
#define vf_load_words(from) \
    _mm512_cvtepi32_ps(_mm512_cvtepi16_epi32(_mm256_loadu_si256((const __m256i *)(from))))

#include "body.h"
#endif
