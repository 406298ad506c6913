/* The trees' kernels with AVX2; trees_baseline.c says what each operation means. Processors with
 * AVX-512 run these too: the time goes to scattered adds, which wider vectors do not speed up. */
#include "trees.h"
#ifdef TL_X86
#include <immintrin.h>

#define KERNELS tl_trees_avx2
#define TARGET TL_TARGET("avx2,popcnt")

#define count_bits(bits) ((int)_mm_popcnt_u64(bits))
#define load(from) _mm256_loadu_si256((const __m256i *)(from))
#define store(to, v) _mm256_storeu_si256((__m256i *)(to), v)
#define bytes(value) _mm256_set1_epi8((char)(value))
#define one_bit_each() _mm256_set1_epi64x((int64_t)0x8040201008040201u)

typedef __m256i quad;
#define quad_load load
#define quad_store store
#define quad_add _mm256_add_epi64

TARGET TL_INLINE void add_floats(float *to, const float *from, ptrdiff_t count) {
    if (count == 4) _mm_storeu_ps(to, _mm_add_ps(_mm_loadu_ps(to), _mm_loadu_ps(from)));
    for (ptrdiff_t i = 0; i + 8 <= count; i += 8)
        _mm256_storeu_ps(to + i, _mm256_add_ps(_mm256_loadu_ps(to + i), _mm256_loadu_ps(from + i)));
}

TARGET TL_INLINE void fill_floats(float *to, float value, ptrdiff_t count) {
    if (count == 4) _mm_storeu_ps(to, _mm_set1_ps(value));
    for (ptrdiff_t i = 0; i + 8 <= count; i += 8) _mm256_storeu_ps(to + i, _mm256_set1_ps(value));
}

TARGET TL_INLINE int count_below(const float *values, float x) {
    const __m256 limit = _mm256_set1_ps(x);
    const __m256 first = _mm256_cmp_ps(_mm256_loadu_ps(values), limit, _CMP_LT_OQ);
    const __m256 second = _mm256_cmp_ps(_mm256_loadu_ps(values + 8), limit, _CMP_LT_OQ);
    const __m256i both = _mm256_packs_epi32(_mm256_castps_si256(first), _mm256_castps_si256(second));
    return count_bits((uint32_t)_mm256_movemask_epi8(both)) >> 1;
}

TARGET TL_INLINE __m256i outside_set(__m256i bins, const tl_set *set) {
    const __m256i low = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)set->bits));
    const __m256i high =
        _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)(set->bits + 16)));
    const __m256i place = _mm256_and_si256(_mm256_srli_epi16(bins, 3), bytes(15));
    const __m256i byte =
        _mm256_blendv_epi8(_mm256_shuffle_epi8(low, place), _mm256_shuffle_epi8(high, place), bins);
    const __m256i bit = _mm256_shuffle_epi8(one_bit_each(), _mm256_and_si256(bins, bytes(7)));
    return _mm256_cmpeq_epi8(_mm256_and_si256(byte, bit), bytes(0));
}

/* Shifted so that the range begins at -128, one signed comparison tests both of its ends. */
TARGET TL_INLINE __m256i outside_range(__m256i bins, int32_t test) {
    return _mm256_cmpgt_epi8(_mm256_add_epi8(bins, bytes(128 - test)), bytes(test >> 8 ^ 128));
}

TARGET TL_INLINE void move(uint8_t *places, __m256i failing, uint8_t at, uint8_t later) {
    const __m256i old = load(places), moving = _mm256_and_si256(failing, _mm256_cmpeq_epi8(old, bytes(at)));
    store(places, _mm256_blendv_epi8(old, bytes(later), moving));
}

TARGET TL_INLINE void move_from_range(uint8_t *places, const uint8_t *bins, int32_t test, uint8_t at,
                                      uint8_t later) {
    move(places, outside_range(load(bins), test), at, later);
    move(places + 32, outside_range(load(bins + 32), test), at, later);
}

TARGET TL_INLINE void move_from_set(uint8_t *places, const uint8_t *bins, const tl_set *set, uint8_t at,
                                    uint8_t later) {
    move(places, outside_set(load(bins), set), at, later);
    move(places + 32, outside_set(load(bins + 32), set), at, later);
}

TARGET TL_INLINE uint64_t bits_of(__m256i first, __m256i second) {
    return (uint32_t)_mm256_movemask_epi8(first) |
           (uint64_t)(uint32_t)_mm256_movemask_epi8(second) << 32;
}

TARGET TL_INLINE uint64_t bits_in_range(const uint8_t *bins, int32_t test) {
    return ~bits_of(outside_range(load(bins), test), outside_range(load(bins + 32), test));
}

TARGET TL_INLINE uint64_t bits_in_set(const uint8_t *bins, const tl_set *set) {
    return ~bits_of(outside_set(load(bins), set), outside_set(load(bins + 32), set));
}

/* For each byte, the places of its set bits, a byte each. */
#define THEN(bits, place, later) ((bits) >> (place) & 1 ? (later) << 8 | (place) : (later))
#define FOUR(bits, at, later) THEN(bits, at, THEN(bits, at + 1, THEN(bits, at + 2, THEN(bits, at + 3, later))))
#define ONES(bits) (((bits) & 1) + ((bits) >> 1 & 1) + ((bits) >> 2 & 1) + ((bits) >> 3 & 1))
#define PLACES(bits) (FOUR(bits, 4, (uint64_t)0) << 8 * ONES(bits) | FOUR(bits, 0, (uint64_t)0))
#define PLACES_4(n) PLACES(n), PLACES(n + 1), PLACES(n + 2), PLACES(n + 3)
#define PLACES_16(n) PLACES_4(n), PLACES_4(n + 4), PLACES_4(n + 8), PLACES_4(n + 12)
#define PLACES_64(n) PLACES_16(n), PLACES_16(n + 16), PLACES_16(n + 32), PLACES_16(n + 48)
static const uint64_t PLACES_OF[256] = {PLACES_64(0), PLACES_64(64), PLACES_64(128), PLACES_64(192)};

TARGET TL_INLINE __m256i compress(__m256i rows, uint8_t bits) {
    const __m128i places = _mm_loadl_epi64((const __m128i *)(PLACES_OF + bits));
    return _mm256_permutevar8x32_epi32(rows, _mm256_cvtepu8_epi32(places));
}

TARGET TL_INLINE void part_eight(const int32_t *rows, uint8_t bits, int32_t *passing, int32_t *failing) {
    const __m256i eight = load(rows);
    store(passing, compress(eight, bits));
    store(failing, compress(eight, (uint8_t)~bits));
}

typedef struct {
    __m256i left_out[2];
} choice;

TARGET TL_INLINE choice choice_of(uint64_t bits) {
    const int64_t each = 0x0101010101010101;
    const __m256i byte_of_row = _mm256_setr_epi64x(0, each, 2 * each, 3 * each);
    choice rows;
    for (int i = 0; i < 2; i++) {
        const __m256i half = _mm256_set1_epi32((int)(uint32_t)(bits >> 32 * i));
        const __m256i bit = _mm256_and_si256(_mm256_shuffle_epi8(half, byte_of_row), one_bit_each());
        rows.left_out[i] = _mm256_cmpeq_epi8(bit, bytes(0));
    }
    return rows;
}

TARGET TL_INLINE int least_byte(const choice *rows, __m256i first, __m256i second) {
    const __m256i both = _mm256_min_epu8(_mm256_or_si256(first, rows->left_out[0]),
                                         _mm256_or_si256(second, rows->left_out[1]));
    const __m128i half = _mm_min_epu8(_mm256_castsi256_si128(both), _mm256_extracti128_si256(both, 1));
    return _mm_cvtsi128_si32(_mm_minpos_epu16(_mm_min_epu8(half, _mm_srli_epi16(half, 8)))) & 255;
}

TARGET TL_INLINE void find_extremes(const uint8_t *bins, const choice *rows, int *lowest,
                                    int *highest) {
    const __m256i first = load(bins), second = load(bins + 32), all = bytes(255);
    *lowest = least_byte(rows, first, second);
    *highest = 255 - least_byte(rows, _mm256_xor_si256(first, all), _mm256_xor_si256(second, all));
}

#include "body.h"
#endif
