/* AVX-512F: a tile of 6 points by a panel in 12 of the 32 registers. */
#include "portable.h"
#ifdef TL_X86
#include <immintrin.h>
#include <math.h>

#define LOOPS tl_gaussian_avx512
#define TARGET TL_TARGET("avx512f,avx2,fma")
enum { FLOATS = 16, DOUBLES = 8, TILE_ROWS = 6 };

typedef __m512 vf;
#define vf_set _mm512_set1_ps
#define vf_load _mm512_loadu_ps
#define vf_store _mm512_storeu_ps
#define vf_add _mm512_add_ps
#define vf_sub _mm512_sub_ps
#define vf_mul _mm512_mul_ps
#define vf_div _mm512_div_ps
#define vf_min _mm512_min_ps
#define vf_max _mm512_max_ps
#define vf_fma _mm512_fmadd_ps
#define vf_least _mm512_reduce_min_ps
#define vf_at_most(a, b) _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ)
#define vf_as_exponent(v) _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_castps_si512(v), 23))

#define vd_set _mm512_set1_pd
#define vd_load _mm512_loadu_pd
#define vd_load_floats(from) _mm512_cvtps_pd(_mm256_loadu_ps(from))
#define vd_store _mm512_storeu_pd
#define vd_fma _mm512_fmadd_pd

#include "loops.h"
#endif
