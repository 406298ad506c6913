/* Find out, at run time, which instruction sets this processor and its system support. */
#include "kernels.h"
#include "variants.h"

extern const tl_kernels tl_avx512_vnni, tl_avx512, tl_avx2_vnni, tl_avx2, tl_neon_dot, tl_neon,
    tl_baseline;

#ifdef TL_X86
enum { EAX, EBX, ECX, EDX };

#ifdef _MSC_VER
#define cpuid(leaf, subleaf, to) __cpuidex(to, leaf, subleaf)
#else
#include <cpuid.h>
#define cpuid(leaf, subleaf, to) __cpuid_count(leaf, subleaf, to[EAX], to[EBX], to[ECX], to[EDX])
#endif

/* A bit of CPUID's leaf 7, whose subleaf 0 gives the number of the last. */
static int has(int subleaf, int word, int bit) {
    int words[4];
    cpuid(0, 0, words);
    if (words[EAX] < 7) return 0;
    cpuid(7, 0, words);
    if (words[EAX] < subleaf) return 0;
    cpuid(7, subleaf, words);
    return words[word] >> bit & 1;
}

#ifdef _MSC_VER
static int has_fma_and_saves(unsigned registers) {
    const int fma_and_xsave = 1 << 12 | 1 << 27;
    int words[4];
    cpuid(1, 0, words);
    return (words[ECX] & fma_and_xsave) == fma_and_xsave && (_xgetbv(0) & registers) == registers;
}
#define HAS_AVX2 (has_fma_and_saves(0x06) && has(0, EBX, 5))
#define HAS_AVX512 (has_fma_and_saves(0xe6) && has(0, EBX, 16) && has(0, EBX, 30))
#else
#define HAS_AVX2 (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#define HAS_AVX512 (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw"))
#endif

#elif defined(__ARM_FEATURE_DOTPROD)
#define HAS_DOT 1
#elif defined(TL_NEON_DOT)
#include <sys/auxv.h>
#define HAS_DOT (getauxval(AT_HWCAP) & HWCAP_ASIMDDP)
#endif

const tl_kernels *tl_supported(int rank) {
#ifdef TL_AVX512_VNNI
    if (HAS_AVX2 && HAS_AVX512 && has(0, ECX, 11) && rank-- == 0) return &tl_avx512_vnni;
#endif
#ifdef TL_X86
    if (HAS_AVX2 && HAS_AVX512 && rank-- == 0) return &tl_avx512;
#ifdef TL_AVX2_VNNI
    if (HAS_AVX2 && has(1, EAX, 4) && rank-- == 0) return &tl_avx2_vnni;
#endif
    if (HAS_AVX2 && rank-- == 0) return &tl_avx2;
#endif
#ifdef TL_NEON_DOT
    if (HAS_DOT && rank-- == 0) return &tl_neon_dot;
#endif
#ifdef TL_ARM
    if (rank-- == 0) return &tl_neon;
#endif
    return rank == 0 ? &tl_baseline : NULL;
}
