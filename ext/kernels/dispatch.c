/* Find out, at run time, which instruction sets this processor and its system support. */
#include "../common/portable.h"
#include "kernels.h"

extern const tl_kernels tl_avx512, tl_avx2, tl_neon, tl_baseline;

#if defined(TL_X86) && defined(_MSC_VER)
static int has(int leaf7_bit, unsigned saved_registers) {
    const int fma_and_xsave = 1 << 12 | 1 << 27;
    int basic[4], extended[4];
    __cpuid(basic, 1);
    if ((basic[2] & fma_and_xsave) != fma_and_xsave) return 0;
    __cpuidex(extended, 7, 0);
    return (extended[1] >> leaf7_bit & 1) && (_xgetbv(0) & saved_registers) == saved_registers;
}
#define HAS_AVX2 has(5, 0x06)
#define HAS_AVX512 (has(16, 0xe6) && has(30, 0xe6))
#else
#define HAS_AVX2 (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#define HAS_AVX512 (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw"))
#endif

const tl_kernels *tl_supported(int rank) {
#if defined(TL_X86)
    if (HAS_AVX2 && HAS_AVX512 && rank-- == 0) return &tl_avx512;
    if (HAS_AVX2 && rank-- == 0) return &tl_avx2;
#elif defined(TL_ARM)
    if (rank-- == 0) return &tl_neon;
#endif
    return rank == 0 ? &tl_baseline : NULL;
}
