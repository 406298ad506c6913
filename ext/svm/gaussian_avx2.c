/* AVX2 with FMA: a tile of 2 points by a panel in 8 of the 16 registers. */
#include "portable.h"
#ifdef TL_X86
#include <immintrin.h>
#include <math.h>

#define LOOPS tl_gaussian_avx2
#define TARGET TL_TARGET("avx2,fma")
enum { FLOATS = 8, DOUBLES = 4, TILE_ROWS = 2 };

typedef __m256 vf;
#define vf_set _mm256_set1_ps
#define vf_load _mm256_loadu_ps
#define vf_store _mm256_storeu_ps
#define vf_add _mm256_add_ps
#define vf_sub _mm256_sub_ps
#define vf_mul _mm256_mul_ps
#define vf_div _mm256_div_ps
#define vf_min _mm256_min_ps
#define vf_max _mm256_max_ps
#define vf_fma _mm256_fmadd_ps
#define vf_at_most(a, b) _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_LE_OQ))
#define vf_as_exponent(v) _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(v), 23))

TARGET TL_INLINE float vf_least(vf v) {
    __m128 half = _mm_min_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1));
    half = _mm_min_ps(half, _mm_movehl_ps(half, half));
    return _mm_cvtss_f32(_mm_min_ss(half, _mm_movehdup_ps(half)));
}

#define vd_set _mm256_set1_pd
#define vd_load _mm256_loadu_pd
#define vd_load_floats(from) _mm256_cvtps_pd(_mm_loadu_ps(from))
#define vd_store _mm256_storeu_pd
#define vd_fma _mm256_fmadd_pd

#include "loops.h"
#endif
