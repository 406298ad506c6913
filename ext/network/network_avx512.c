/* AVX-512F: a tile of 6 rows by 64 columns in 24 of the 32 registers. */
#include "portable.h"
#ifdef TL_X86
#include <immintrin.h>

#define LOOPS tl_network_avx512
#define TARGET TL_TARGET("avx512f,avx2,fma")
#define FUSED fmaf
enum { FLOATS = 16, TILE_VECTORS = 4 };

typedef __m512 vf;
#define vf_set _mm512_set1_ps
#define vf_load _mm512_loadu_ps
#define vf_store _mm512_storeu_ps
#define vf_fma _mm512_fmadd_ps

#include "body.h"
#endif
