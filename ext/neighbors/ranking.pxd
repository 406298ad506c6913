# A priority queue for keys that are known beforehand: sort them once, then keep a set of ranks.

from job cimport Worker, pace, tl_lowest_bit
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy, memset

cdef enum:
    DIGIT_BITS = 11
    DIGITS = 1 << DIGIT_BITS
    KEY_BITS = 52 + 4  # doubles from 1 to 1,024 differ in their fraction and 4 bits of exponent
    SHORT_RUN = 24     # sorted by insertion
    MOST_LEVELS = 6    # 64^6 ranks


cdef struct Keyed:
    uint64_t key
    int32_t row


cdef inline Keyed falling(double density, int32_t row) noexcept nogil:
    """Give a density from 1 to 1,000 a key of KEY_BITS bits that rises as it falls."""
    cdef double top = 1000
    cdef uint64_t bits, top_bits
    memcpy(&bits, &density, 8)
    memcpy(&top_bits, &top, 8)
    return Keyed(top_bits - bits, row)


cdef inline double density_of(Keyed item) noexcept nogil:
    cdef uint64_t bits = falling(0, 0).key - item.key
    cdef double density
    memcpy(&density, &bits, 8)
    return density


cdef inline int sort_stably(Worker* worker, Keyed* items, Keyed* spare, Py_ssize_t count) \
        except -1 nogil:
    """Deal the items into buckets by the top bits of their keys' range, and sort each bucket."""
    cdef int32_t ends[DIGITS]
    cdef uint64_t low = items[0].key, high = low
    cdef Py_ssize_t n_buckets = min(2 * count, DIGITS), i, j, start = 0
    cdef int shift = 0
    cdef Keyed item
    if count > SHORT_RUN:
        if count > DIGITS:
            pace(worker)
        for i in range(count):
            low, high = min(low, items[i].key), max(high, items[i].key)
        if low == high:
            return 0
        while (high - low) >> shift >= <uint64_t> n_buckets:
            shift += 1
        memset(ends, 0, n_buckets * sizeof(int32_t))
        for i in range(count):
            ends[(items[i].key - low) >> shift] += 1
        for j in range(n_buckets):
            ends[j], start = <int32_t> start, start + ends[j]
        memcpy(spare, items, count * sizeof(Keyed))
        for i in range(count):
            j = (spare[i].key - low) >> shift
            items[ends[j]] = spare[i]
            ends[j] += 1
        start = 0
        for j in range(n_buckets):
            if ends[j] - start > SHORT_RUN:
                sort_stably(worker, items + start, spare, ends[j] - start)
            start = ends[j]
    for i in range(1, count):  # no item is more than SHORT_RUN from its place
        item, j = items[i], i
        while j and items[j - 1].key > item.key:
            items[j] = items[j - 1]
            j -= 1
        items[j] = item
    return 0


cdef struct RankSet:
    # Level 0 has a bit for each rank, and each level above a bit for each word that is not 0.
    uint64_t* levels[MOST_LEVELS]
    int depth


cdef inline Py_ssize_t words_for(Py_ssize_t n_ranks) noexcept nogil:
    return n_ranks // 63 + 2 * MOST_LEVELS


cdef inline RankSet empty_set(uint64_t* zeros, Py_ssize_t n_ranks) noexcept nogil:
    cdef RankSet ranks
    ranks.depth = 0
    while n_ranks > 1 or not ranks.depth:
        n_ranks = (n_ranks + 63) // 64
        ranks.levels[ranks.depth] = zeros
        ranks.depth += 1
        zeros += n_ranks
    return ranks


cdef inline void add(RankSet* ranks, Py_ssize_t rank) noexcept nogil:
    for level in range(ranks.depth):
        ranks.levels[level][rank >> 6] |= <uint64_t> 1 << (rank & 63)
        rank >>= 6


cdef inline void discard(RankSet* ranks, Py_ssize_t rank) noexcept nogil:
    cdef uint64_t is_gone = 1
    for level in range(ranks.depth):
        ranks.levels[level][rank >> 6] &= ~(is_gone << (rank & 63))
        rank >>= 6
        is_gone = ranks.levels[level][rank] == 0


cdef inline Py_ssize_t least(const RankSet* ranks) noexcept nogil:
    """Return the least rank, or -1 if there is none."""
    cdef Py_ssize_t rank = 0
    cdef int level
    if not ranks.levels[ranks.depth - 1][0]:
        return -1
    for level in range(ranks.depth - 1, -1, -1):
        rank = rank << 6 | tl_lowest_bit(ranks.levels[level][rank])
    return rank
