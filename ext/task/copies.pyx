"""Hash rows, and link the repeated ones."""

from job cimport Worker, claim, join, pace, tl_prefetch
from kernels cimport rows_of, tl_row, tl_rows, tl_value
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcmp, memcpy, memset

ctypedef fused real:
    float
    double

cdef enum:
    BATCH = 64  # rows hashed ahead, so that their slots are in cache when they are probed


cdef inline uint64_t mix(uint64_t word, uint64_t position) noexcept nogil:
    word = (word ^ word >> 29 ^ position * 0x9E3779B97F4A7C15ULL) * 0xBF58476D1CE4E5B9ULL
    return word ^ word >> 31


cdef inline uint64_t digest(const char* row, size_t size) noexcept nogil:
    cdef uint64_t total = 0, word
    cdef uint32_t tail
    cdef size_t i
    for i in range(size // 8):
        memcpy(&word, row + 8 * i, 8)
        total += mix(word, i)
    if size % 8:
        memcpy(&tail, row + size - 4, 4)
        total += mix(tail, size)
    return mix(total, 0)


cdef inline bint is_zero(const tl_rows* rows, Py_ssize_t id) noexcept nogil:
    cdef Py_ssize_t feature
    for feature in range(rows.width):
        if tl_value(tl_row(rows, id), rows.is_double, feature):
            return False
    return True


cdef inline uint64_t hash_cell(double value, uint64_t column) noexcept nogil:
    """Zeros give 0, so that a sparse row has the hash of its dense self; all gaps are one."""
    cdef uint64_t bits = 1
    if value == value:
        memcpy(&bits, &value, 8)
    bits = (bits ^ bits >> 32) + (column + 1) * 0x9E3779B97F4A7C15ULL
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ULL  # SplitMix64's mixer
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBULL
    return (bits ^ bits >> 31) * (value != 0)


def hash_dense(job, const real[:, :] rows, uint64_t[::1] out):
    """Add each row's hash to `out`."""
    cdef Worker worker = join(job)
    cdef Py_ssize_t start, stop, i, j
    cdef uint64_t total
    with nogil:
        while claim(&worker, &start, &stop):
            for i in range(start, stop):
                total = 0
                for j in range(rows.shape[1]):
                    total += hash_cell(rows[i, j], j)
                out[i] += total


def hash_sparse(job, const double[::1] values, const int32_t[::1] columns,
                const int64_t[::1] starts, uint64_t[::1] out):
    """Add each CSR row's hash to `out`."""
    cdef Worker worker = join(job)
    cdef Py_ssize_t start, stop, i, k
    with nogil:
        while claim(&worker, &start, &stop):
            for i in range(start, stop):
                for k in range(starts[i], starts[i + 1]):
                    out[i] += hash_cell(values[k], columns[k])


def link(job, matrix, bint zeros_differ, int32_t[::1] first_copy, int32_t[::1] next_copy,
         int32_t[::1] distinct):
    """Give each row its first copy and its next one (or -1); list and count the first copies.

    By cosine distance two zero rows are 1 apart, so with `zeros_differ` they are no copies.
    """
    cdef Worker worker = join(job)
    cdef tl_rows rows = rows_of(matrix)
    cdef size_t size = rows.width * (8 if rows.is_double else 4), mask = 15, slot
    cdef Py_ssize_t batch, start, stop, i, count = 0
    cdef size_t slots[BATCH]
    while mask < 2 * <size_t> rows.count:
        mask = 2 * mask + 1
    cdef int32_t* latest = <int32_t*> malloc((mask + 1) * sizeof(int32_t))
    if latest == NULL:
        raise MemoryError
    try:
        with nogil:
            memset(latest, 0xff, (mask + 1) * sizeof(int32_t))
            for batch in range((rows.count + BATCH - 1) // BATCH):
                pace(&worker)
                start = batch * BATCH
                stop = min(start + BATCH, rows.count)
                for i in range(start, stop):
                    slots[i - start] = digest(<const char*> tl_row(&rows, i), size) & mask
                    tl_prefetch(latest + slots[i - start])
                for i in range(start, stop):
                    slot = slots[i - start]
                    while latest[slot] >= 0 and memcmp(
                        tl_row(&rows, i), tl_row(&rows, latest[slot]), size
                    ):
                        slot = (slot + 1) & mask
                    if latest[slot] < 0 or (zeros_differ and is_zero(&rows, i)):
                        first_copy[i] = distinct[count] = <int32_t> i
                        count += 1
                    else:
                        first_copy[i] = first_copy[latest[slot]]
                        next_copy[latest[slot]] = <int32_t> i
                    next_copy[i] = -1
                    latest[slot] = <int32_t> i
    finally:
        free(latest)
    return count
