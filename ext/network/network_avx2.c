/* AVX2 with FMA: a tile of 6 rows by 16 columns in 12 of the 16 registers. */
#include "portable.h"
#ifdef TL_X86
#include <immintrin.h>

#define LOOPS tl_network_avx2
#define TARGET TL_TARGET("avx2,fma")
#define FUSED fmaf
enum { FLOATS = 8, TILE_VECTORS = 2 };

typedef __m256 vf;
#define vf_set _mm256_set1_ps
#define vf_load _mm256_loadu_ps
#define vf_store _mm256_storeu_ps
#define vf_fma _mm256_fmadd_ps

#include "body.h"
#endif
