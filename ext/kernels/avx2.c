/* AVX2 with FMA: a tile of 6 queries by 16 rows in 12 of the 16 registers. */
#include "../common/portable.h"
#ifdef TL_X86
#include <immintrin.h>
#include <math.h>

#ifndef DOT_PRODUCTS
#define NAME "avx2"
#define KERNELS tl_avx2
#define vs_add_products(sums, rows, quad) _mm256_add_epi16(sums, _mm256_maddubs_epi16(rows, quad))
#define vs_total(sums) _mm256_madd_epi16(sums, _mm256_set1_epi16(1))
#endif
#define TARGET TL_TARGET("avx2,fma")
enum { FLOATS = 8, DOUBLES = 4, TILE_ROWS = 6, TILE_PANELS = 1 };

typedef __m256 vf;
#define vf_set _mm256_set1_ps
#define vf_load _mm256_loadu_ps
#define vf_store _mm256_storeu_ps
#define vf_min _mm256_min_ps
#define vf_max _mm256_max_ps
#define vf_add _mm256_add_ps
#define vf_mul _mm256_mul_ps
#define vf_sub _mm256_sub_ps
#define vf_fma _mm256_fmadd_ps
#define vf_at_most(a, b) _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_LE_OQ))

TARGET TL_INLINE float vf_least(vf v) {
    v = vf_min(v, _mm256_permute2f128_ps(v, v, 1));
    v = vf_min(v, _mm256_permute_ps(v, 0x4e));
    return _mm256_cvtss_f32(vf_min(v, _mm256_permute_ps(v, 0xb1)));
}

TARGET TL_INLINE vf vf_keep(vf v, uint64_t bits) {
    const __m256i to_sign = _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24);
    const __m256i signs = _mm256_sllv_epi32(_mm256_set1_epi32((int)(bits & 0xff)), to_sign);
    return _mm256_blendv_ps(vf_set(INFINITY), v, _mm256_castsi256_ps(signs));
}

TARGET TL_INLINE int keys_outside(const int32_t *keys, int32_t low, int32_t high) {
    const __m256i key = _mm256_loadu_si256((const __m256i *)keys);
    return _mm256_movemask_ps(
        _mm256_castsi256_ps(_mm256_or_si256(_mm256_cmpgt_epi32(_mm256_set1_epi32(low), key),
                                            _mm256_cmpgt_epi32(key, _mm256_set1_epi32(high)))));
}

typedef __m256d vd;
#define vd_set _mm256_set1_pd
#define vd_load _mm256_loadu_pd
#define vd_load_floats(from) _mm256_cvtps_pd(_mm_loadu_ps(from))
#define vd_store _mm256_storeu_pd
#define vd_store_floats(to, v) _mm_storeu_ps(to, _mm256_cvtpd_ps(v))
#define vd_add _mm256_add_pd
#define vd_sub _mm256_sub_pd
#define vd_mul _mm256_mul_pd
#define vd_min _mm256_min_pd
#define vd_max _mm256_max_pd
#define vd_fma _mm256_fmadd_pd
#define vd_abs(v) _mm256_andnot_pd(vd_set(-0.0), v)
#define vd_sqrt _mm256_sqrt_pd
#define vd_ratio(a, b) _mm256_and_pd(_mm256_cmp_pd(a, vd_set(0), _CMP_NEQ_OQ), _mm256_div_pd(a, b))
#define vd_at_most(a, b) _mm256_movemask_pd(_mm256_cmp_pd(a, b, _CMP_LE_OQ))

TARGET TL_INLINE void vd_transpose(vd v[4]) {
    const vd a = _mm256_unpacklo_pd(v[0], v[1]), b = _mm256_unpackhi_pd(v[0], v[1]);
    const vd c = _mm256_unpacklo_pd(v[2], v[3]), d = _mm256_unpackhi_pd(v[2], v[3]);
    v[0] = _mm256_permute2f128_pd(a, c, 0x20), v[1] = _mm256_permute2f128_pd(b, d, 0x20);
    v[2] = _mm256_permute2f128_pd(a, c, 0x31), v[3] = _mm256_permute2f128_pd(b, d, 0x31);
}

typedef __m256i vi;
#define vi_set _mm256_set1_epi32
#define vi_store(to, v) _mm256_storeu_si256((vi *)(to), v)
#define vi_add _mm256_add_epi32
#define vi_min _mm256_min_epi32
#define vi_max _mm256_max_epi32
#define vi_and _mm256_and_si256
#define odd_floats(a, b) _mm256_shuffle_ps(_mm256_castpd_ps(a), _mm256_castpd_ps(b), 0xdd)
#define vi_high_halves(a, b) _mm256_permute4x64_epi64(_mm256_castps_si256(odd_floats(a, b)), 0xd8)
#define vf_from_ints _mm256_cvtepi32_ps

enum { CODE_LANES = 6, UNSIGNED_ROWS = 1 };
typedef __m256i vb, vs;
#define vb_load(from) _mm256_loadu_si256((const vb *)(from))
#define vb_repeat(from) _mm256_castps_si256(_mm256_broadcast_ss((const float *)(from)))
#define vs_start vb_repeat

#include "body.h"
#endif
