/* The few things that compilers spell differently. */
#ifndef TL_PORTABLE_H
#define TL_PORTABLE_H

#include <stdint.h>
#include <time.h>

#if defined(__x86_64__) || defined(_M_X64)
#define TL_X86
#elif defined(__aarch64__) || defined(_M_ARM64)
#define TL_ARM
#endif

#ifdef _MSC_VER
#include <intrin.h>
#define TL_INLINE static __forceinline
#define TL_TARGET(features)
#define TL_UNROLL
#define tl_fetch_add(counter, n) _InterlockedExchangeAdd64((volatile __int64 *)(counter), (n))
#define tl_prefetch(address) ((void)0)
#define tl_prefetch_far(address) ((void)0)
TL_INLINE int tl_lowest_bit(uint64_t bits) {
    unsigned long position;
    _BitScanForward64(&position, bits);
    return (int)position;
}
#else
#define TL_INLINE static inline __attribute__((always_inline))
#define TL_TARGET(features) __attribute__((target(features)))
#define TL_UNROLL _Pragma("GCC unroll 16")
#define tl_fetch_add(counter, n) __atomic_fetch_add((counter), (n), __ATOMIC_RELAXED)
#define tl_prefetch(address) __builtin_prefetch(address)
#define tl_prefetch_far(address) __builtin_prefetch(address, 0, 2)
#define tl_lowest_bit(bits) __builtin_ctzll(bits)
#endif

static inline int tl_count_bits(uint64_t bits) {
    bits -= bits >> 1 & 0x5555555555555555u;
    bits = (bits & 0x3333333333333333u) + (bits >> 2 & 0x3333333333333333u);
    return (int)(((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0fu) * 0x0101010101010101u >> 56);
}

/* Seconds from any origin. It only spaces out polls, so a jump of the wall clock is harmless. */
static inline double tl_seconds(void) {
    struct timespec now;
#ifdef _WIN32
    timespec_get(&now, TIME_UTC);
#else
    clock_gettime(CLOCK_MONOTONIC, &now); /* macOS has timespec_get only from 10.15 */
#endif
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

#define tl_read_flag(flag) (*(volatile int64_t *)(flag))

#endif
