"""Hash the words of texts, and score rows of such tokens by a linear model.

A word is a run of letters, digits and bytes beyond ASCII; a character of the East Asian scripts,
which have no spaces, starts a new one. Its hash is made of its first and last eight bytes. Saved
models depend on the hash: never change it. Callers pass a piece that takes under a millisecond.
"""

from libc.math cimport sqrtf
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

cdef enum:
    BITS = 18

N_BUCKETS = 1 << BITS

cdef uint64_t FIRST = 0x9E3779B97F4A7C15ULL
cdef uint64_t LAST = 0xC2B2AE3D27D4EB4FULL
cdef uint64_t FINAL = 0x165667B19E3779F9ULL


cdef inline bint in_word(uint8_t byte) noexcept nogil:
    return byte > 127 or c"0" <= byte <= c"9" or c"a" <= (byte | 32) <= c"z"


cdef inline uint64_t packed(const uint8_t* start, Py_ssize_t size) noexcept nogil:
    cdef uint64_t value = 0
    cdef Py_ssize_t n
    for n in range(size):
        value |= <uint64_t>start[n] << (8 * n)
    return value


def hash_words(list texts, int32_t[::1] tokens, int64_t[::1] bounds):
    """Write the bucket of each word, and of its pair with the word before, as a CSR matrix's.

    `texts` are UTF-8. `tokens` has room for two entries for each of their bytes.
    """
    cdef bytes text
    cdef const uint8_t* content
    cdef Py_ssize_t row, length, start, stop, size, count = 0
    cdef uint64_t word, before
    if bounds.shape[0] != len(texts) + 1:
        raise ValueError("bounds needs one entry more than there are texts.")
    bounds[0] = 0
    for row in range(len(texts)):
        text = texts[row]
        content, length, before, stop = text, len(text), 1, 0
        if count + 2 * length > tokens.shape[0]:
            raise ValueError("tokens is too short.")
        while stop < length:
            start = stop
            stop += 1
            if not in_word(content[start]):
                continue
            while stop < length and in_word(content[stop]) and not 0xE3 <= content[stop] <= 0xED:
                stop += 1
            size = min(stop - start, 8)
            word = packed(content + start, size) * FIRST
            word += packed(content + stop - size, size) * LAST
            word ^= word >> 32
            tokens[count] = <int32_t>(word * FINAL >> (64 - BITS))
            tokens[count + 1] = <int32_t>((before * FIRST + word) * FINAL >> (64 - BITS))
            before = word
            count += 2
        bounds[row + 1] = count


def score_tokens(
    const int32_t[::1] tokens,
    const int64_t[::1] bounds,
    const int32_t[::1] slots,
    const float[::1] rarity,
    const float[:, ::1] weights,
    float[:, :] scores,
):
    """Add up the weights of each row's tokens, with their rarities scaled to a length of 1."""
    cdef Py_ssize_t row, n, output
    cdef int32_t slot
    cdef double square
    cdef float length
    for row in range(scores.shape[0]):
        square = 0
        for n in range(bounds[row], bounds[row + 1]):
            slot = slots[tokens[n]]
            square += rarity[slot] * rarity[slot]
        length = max(sqrtf(<float>square), <float>1e-12)
        for output in range(weights.shape[1]):
            scores[row, output] = 0
        for n in range(bounds[row], bounds[row + 1]):
            slot = slots[tokens[n]]
            for output in range(weights.shape[1]):
                scores[row, output] += rarity[slot] / length * weights[slot, output]
