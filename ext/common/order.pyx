"""The bookkeeping of learning/_pool.py, which keeps the GIL as NumPy would not."""

from libc.stdint cimport int32_t, int64_t, uint8_t


def admit(const int64_t[::1] block, uint8_t[::1] is_drawn, int32_t[::1] order, Py_ssize_t drawn):
    """Append the block's rows that are not yet drawn to the `drawn` rows; return the new count."""
    cdef Py_ssize_t i
    for i in range(block.shape[0]):
        if not is_drawn[block[i]]:
            is_drawn[block[i]] = True
            order[drawn] = <int32_t> block[i]
            drawn += 1
    return drawn


def mark(uint8_t[::1] is_taken, const int32_t[::1] rows):
    """Mark the rows as taken, and count those that were not."""
    cdef Py_ssize_t i, count = 0
    for i in range(rows.shape[0]):
        count += not is_taken[rows[i]]
        is_taken[rows[i]] = True
    return count


def collect(const int32_t[::1] rows, const uint8_t[::1] is_taken, int32_t[::1] found):
    """Fill `found` with the first rows not taken. Return how many were found, and how many read."""
    cdef Py_ssize_t read = 0, count = 0
    while read < rows.shape[0] and count < found.shape[0]:
        found[count] = rows[read]
        count += not is_taken[rows[read]]
        read += 1
    return count, read
