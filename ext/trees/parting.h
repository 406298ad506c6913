/* Part a node's rows by a test, 64 at a time and keeping their order. */

/* Mark those of `count` bins, up to 64, that are in the range `test`, or in `set` if it is negative. */
INLINE uint64_t passing_bits(const uint8_t *bins, int count, int32_t test, const tl_set *set) {
    const uint64_t bits = test < 0 ? bits_in_set(bins, set) : bits_in_range(bins, test);
    return bits & ~(uint64_t)0 >> (64 - count);
}

/* Of `count` rows from place `top`, move those whose `bits` are set to the `n_passing` at the front,
 * and the others to the end of `failing`. Return the new n_passing. */
INLINE ptrdiff_t part_by_bits(int32_t *rows, ptrdiff_t top, int count, uint64_t bits,
                              ptrdiff_t n_passing, int32_t *failing) {
    const ptrdiff_t end = top + count;
    for (; top + 8 <= end; top += 8, bits >>= 8) {
        part_eight(rows + top, (uint8_t)bits, rows + n_passing, failing + top - n_passing);
        n_passing += count_bits(bits & 255);
    }
    for (; top < end; top++, bits >>= 1) {
        rows[n_passing] = failing[top - n_passing] = rows[top];
        n_passing += bits & 1;
    }
    return n_passing;
}
