"""From the SVMs' margins for pairs of classes to what each class scores."""

from job cimport Worker, claim, join, pace
from libc.stdint cimport int32_t, int64_t


def by_pair(
    job,
    const double[:, :, ::1] coefficients,
    const int32_t[::1] codes,
    int64_t[::1] starts,
    int32_t[::1] columns,
    double[::1] values,
):
    """Write solutions in LIBSVM's layout as CSR, with a column for each solution and pair."""
    cdef Worker worker = join(job)
    cdef Py_ssize_t t, solution, slot, first, second, count = 0, m = coefficients.shape[1] + 1
    with nogil:
        for t in range(codes.shape[0]):
            starts[t] = count
            for solution in range(coefficients.shape[0]):
                for slot in range(m - 1):
                    if coefficients[solution, slot, t] != 0:
                        first, second = min(slot, codes[t]), max(slot + 1, codes[t])
                        columns[count] = <int32_t> (
                            (solution * m * (m - 1) + first * (2 * m - first - 1)) // 2
                            + second - first - 1
                        )
                        values[count] = coefficients[solution, slot, t]
                        count += 1
            if t % 64 == 0:
                pace(&worker)
        starts[codes.shape[0]] = count


def tally(job, const double[:, ::1] margins, double[:, ::1] votes, double[:, ::1] sums):
    """Add up each class's wins and its margins. A pair's margin is positive for its first class."""
    cdef Worker worker = join(job)
    cdef Py_ssize_t start, stop, t, first, second, m = votes.shape[1]
    cdef const double* margin
    cdef double wins, total, won
    with nogil:
        while claim(&worker, &start, &stop):
            for t in range(start, stop):
                margin = &margins[t, 0]
                for first in range(m - 1):
                    wins = total = 0
                    for second in range(first + 1, m):
                        won = margin[0] > 0
                        wins, total = wins + won, total + margin[0]
                        votes[t, second] += 1 - won
                        sums[t, second] -= margin[0]
                        margin += 1
                    votes[t, first] += wins
                    sums[t, first] += total


def narrowest(job, const double[:, ::1] margins, double[:, ::1] least):
    """Lower each class's value to its margin in the pair where it does worst."""
    cdef Worker worker = join(job)
    cdef Py_ssize_t start, stop, t, first, second, m = least.shape[1]
    cdef const double* margin
    with nogil:
        while claim(&worker, &start, &stop):
            for t in range(start, stop):
                margin = &margins[t, 0]
                for first in range(m - 1):
                    for second in range(first + 1, m):
                        least[t, first] = min(least[t, first], margin[0])
                        least[t, second] = min(least[t, second], -margin[0])
                        margin += 1
