"""Merge equal rows, and sort them by class and hash, in time linear in the rows.

Each class has as many buckets as rows, and a hash's leading bits choose one. A bucket is a short
sorted chain of the first rows of its distinct hashes.
"""

from job cimport Worker, join, pace, tl_prefetch
from libc.stdint cimport int32_t, int64_t, uint64_t

cdef enum:
    AHEAD = 16


def merge(
    job,
    const uint64_t[::1] hashes,
    const int32_t[::1] labels,
    const double[::1] weights,
    int32_t[:, ::1] scratch,
    int32_t[::1] member_of,
    int32_t[::1] ids,
    double[::1] totals,
    int64_t[::1] starts,
):
    """Fill the fields of `Merged`; `ids` and `totals` as far as ``starts[-1]``.

    `weights` may be None. `scratch` has two rows, and it, `totals` and `starts` come as zeros.
    """
    cdef Worker worker = join(job)
    cdef Py_ssize_t n = hashes.shape[0], t, row, label, bucket, stop, count = 0
    cdef bint is_weighted = weights is not None
    cdef int32_t* heads = &scratch[0, 0]  # links hold a row plus one, and 0 ends a chain
    cdef int32_t* nexts = &scratch[1, 0]
    cdef int32_t* link
    with nogil:
        for t in range(n):
            starts[labels[t] + 1] += 1
            pace_now_and_then(&worker, t)
        for label in range(1, starts.shape[0]):
            starts[label] += starts[label - 1]
        for t in range(n):
            pace_now_and_then(&worker, t)
            if t + AHEAD < n:
                tl_prefetch(heads + bucket_of(hashes[t + AHEAD], &starts[labels[t + AHEAD]]))
            member_of[t] = -1
            if is_weighted and weights[t] == 0:
                continue
            link = heads + bucket_of(hashes[t], &starts[labels[t]])
            while link[0] and hashes[link[0] - 1] < hashes[t]:
                link = nexts + link[0] - 1
            if not link[0] or hashes[link[0] - 1] != hashes[t]:
                nexts[t], link[0] = link[0], t + 1
            member_of[t] = link[0] - 1  # for now, its first copy
        bucket = 0
        for label in range(1, starts.shape[0]):
            stop = starts[label]
            while bucket < stop:
                pace_now_and_then(&worker, bucket)
                row = heads[bucket] - 1
                while row >= 0:
                    ids[count], t = row, nexts[row] - 1
                    nexts[row], row = count, t  # the link is spent, and keeps the member's number
                    count += 1
                bucket += 1
            starts[label] = count
        for t in range(n):
            pace_now_and_then(&worker, t)
            if member_of[t] >= 0:
                member_of[t] = nexts[member_of[t]]
                totals[member_of[t]] += weights[t] if is_weighted else 1


cdef inline Py_ssize_t bucket_of(uint64_t hash, const int64_t* bounds) noexcept nogil:
    return bounds[0] + <Py_ssize_t> ((hash >> 32) * <uint64_t> (bounds[1] - bounds[0]) >> 32)


cdef inline int pace_now_and_then(Worker* worker, Py_ssize_t step) except -1 nogil:
    return pace(worker) if step & 4095 == 0 else 0
