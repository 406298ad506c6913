/* The variants with byte dot products that this compiler can build. */
#include "../common/portable.h"

#if defined(TL_X86) && defined(_MSC_VER)
#if _MSC_VER >= 1930 && !defined(__clang__)
#define TL_AVX512_VNNI
#define TL_AVX2_VNNI
#endif
#elif defined(TL_X86)
#if __has_include(<avx512vnniintrin.h>)
#define TL_AVX512_VNNI
#endif
#if __has_include(<avxvnniintrin.h>)
#define TL_AVX2_VNNI
#endif
#elif defined(TL_ARM)
/* Either every processor of the target has them, as Apple's do, or Linux says which has. */
#if defined(__ARM_FEATURE_DOTPROD) || (defined(__linux__) && __GNUC__ >= 9 && __ARM_ARCH == 8)
#define TL_NEON_DOT
#endif
#endif
