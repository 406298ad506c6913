"""Choose bin edges and bundles from a sample of the rows, in time linear in the sample.

The sample comes feature by feature, as in a CSC matrix: a feature's values lie between two
`starts`, and as many more as the sample has rows are zeros.
"""

import numpy as np

from cython cimport floating
from job cimport Worker, join, pace
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, fabs, frexp, isfinite, ldexp, rint
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport qsort

cdef enum:
    MOST_BINS = 255  # beside bin 0
    NEIGHBOURS = 16  # a gap as wide as so many beside it comes by chance once in 65,536 times
    GAP_EDGES = 16  # in a gap of a quarter of the range, so that a random cut often falls there
    BUNDLES_TRIED = 64
    TELLING_CLASHES = 4  # that chance would give; none in place of so many shows a real exclusion


cdef int compare(const void* first, const void* second) noexcept nogil:
    cdef double a = (<const double*> first)[0], b = (<const double*> second)[0]
    return (a > b) - (a < b) + (a != a) - (b != b)


def sort_runs(job, double[::1] values, const int64_t[::1] starts):
    """Sort each feature's values, with NaN last."""
    cdef Worker worker = join(job)
    cdef Py_ssize_t j
    with nogil:
        for j in range(starts.shape[0] - 1):
            if starts[j + 1] - starts[j] > 1:
                pace(&worker)
                qsort(&values[starts[j]], starts[j + 1] - starts[j], sizeof(double), compare)


cdef Py_ssize_t count_values(const floating* values, Py_ssize_t size, Py_ssize_t n_zeros,
                             double* distinct, int64_t* counts) noexcept:
    """List the distinct numbers among sorted values and some zeros, and return how many."""
    cdef Py_ssize_t i = 0, last = -1, count
    cdef double value
    while i < size or n_zeros:
        if n_zeros and (i == size or values[i] >= 0):
            value, count, n_zeros = 0, n_zeros, 0
        else:
            value, count, i = values[i], 1, i + 1
        if last < 0 or value != distinct[last]:
            last += 1
            distinct[last], counts[last] = value, 0
        counts[last] += count
    return last + 1


cdef double between(double low, double high) noexcept:
    """Return a number near the middle that is round, so that it gives neither value away."""
    if not isfinite(high - low):
        return DBL_MAX if high == INFINITY else low if low == -INFINITY else 0
    cdef int power
    frexp(high - low, &power)
    cdef double middle = ldexp(rint(ldexp(low / 2 + high / 2, 5 - power)), power - 5)
    return middle if low <= middle < high else low


cdef bint is_wide_gap(const double* distinct, Py_ssize_t size, Py_ssize_t i) noexcept:
    cdef double gap = distinct[i + 1] - distinct[i]
    if i >= NEIGHBOURS and gap > distinct[i] - distinct[i - NEIGHBOURS]:
        return True
    return i + NEIGHBOURS + 1 < size and gap > distinct[i + NEIGHBOURS + 1] - distinct[i + 1]


cdef Py_ssize_t cut(const double* distinct, const int64_t* counts, Py_ssize_t size,
                    Py_ssize_t bin_rows, Py_ssize_t most, double* edges) noexcept:
    """Cut after every `bin_rows` rows, around any value that has as many, and in wide gaps, beyond
    which may lie a rare class. Give up at `most` edges."""
    cdef Py_ssize_t i, part, n_parts, n_edges = 0, rows = 0, n_gaps = 0
    cdef double gap, spread = distinct[size - 1] - distinct[0]
    for i in range(size - 1):
        rows += counts[i]
        gap, n_parts = distinct[i + 1] - distinct[i], rows >= bin_rows or counts[i + 1] >= bin_rows
        if n_gaps < most // 4 and is_wide_gap(distinct, size, i):
            n_parts = GAP_EDGES if spread / 4 < gap < INFINITY else 1
            n_gaps += 1
        for part in range(n_parts):
            edges[n_edges] = between(
                distinct[i] + gap / n_parts * part if part else distinct[i],
                distinct[i] + gap / n_parts * (part + 1) if part + 1 < n_parts else distinct[i + 1],
            )
            n_edges, rows = n_edges + 1, 0
            if n_edges == most:
                return most
    return n_edges


cdef Py_ssize_t cut_all(const double* distinct, const int64_t* counts, Py_ssize_t size,
                        Py_ssize_t least_rows, bint is_whole, double* edges) noexcept:
    """Write up to 254 edges. A sample may have missed a tail, so that gets a bin on either side."""
    cdef double low = distinct[0], high = distinct[size - 1]
    cdef double reach = (high - low) / 4 if size > 1 else fabs(low) / 2**24 or 1e-30
    cdef bint has_tails = not is_whole and (size == 1 or (size > 2 and least_rows == 1))
    has_tails = has_tails and low - reach < low and high < high + reach < INFINITY
    cdef Py_ssize_t n_edges, most = MOST_BINS - 2 * has_tails
    cdef Py_ssize_t bin_rows = max(least_rows, (size + most - 1) // most)
    while True:
        n_edges = cut(distinct, counts, size, bin_rows, most, edges + has_tails)
        if n_edges < most:
            break
        bin_rows += 1 + bin_rows // 8
    if has_tails:
        edges[0], edges[n_edges + 1] = between(low - reach, low), between(high, high + reach)
    return n_edges + 2 * has_tails


def find_edges(job, const floating[::1] ordered, const int64_t[::1] starts, Py_ssize_t n_rows,
               const int64_t[::1] least_rows, bint is_whole):
    """Cut each feature's sorted values into bins of `least_rows` or more; 0 passes it over.

    Returns
    -------
    edges : of all features, one after another
    facts : for each feature, its number of edges and of distinct values, whether it has gaps, and
        the bins of its usual and of its commonest value
    usual : each feature's usual value, which is 0 if it has that, and else its lowest
    """
    cdef Worker worker = join(job)
    cdef Py_ssize_t n_features = len(least_rows)
    sizes = np.diff(starts)
    sizes = np.minimum(sizes + 2 + 4 * GAP_EDGES * (sizes >= NEIGHBOURS), MOST_BINS)
    all_edges, all_facts = np.empty(sizes.sum() + 1), np.zeros((5, n_features), np.int64)
    all_usual = np.zeros(n_features)
    cdef double[::1] edges = all_edges, usual = all_usual, distinct = np.zeros(n_rows + 1)
    cdef int64_t[::1] counts = np.zeros(n_rows + 1, np.int64)
    cdef int64_t[:, ::1] facts = all_facts
    cdef Py_ssize_t j, i, end, size, n_edges, commonest, first = 0
    for j in range(n_features):
        if not least_rows[j]:
            continue
        pace(&worker)
        end = starts[j + 1]
        while end > starts[j] and ordered[end - 1] != ordered[end - 1]:
            end -= 1
        size = count_values(
            &ordered[starts[j]] if end > starts[j] else NULL, end - starts[j],
            n_rows - (starts[j + 1] - starts[j]), &distinct[0], &counts[0],
        )
        if not size:  # all are gaps
            distinct[0] = 0
        n_edges = cut_all(
            &distinct[0], &counts[0], max(size, 1), least_rows[j], is_whole, &edges[first]
        )
        usual[j], commonest = distinct[0], 0
        for i in range(size):
            usual[j] = 0 if distinct[i] == 0 else usual[j]
            commonest = i if counts[i] > counts[commonest] else commonest
        facts[0, j], facts[1, j], facts[2, j] = n_edges, size, end < starts[j + 1]
        for i in range(first, first + n_edges):
            facts[3, j] += edges[i] < usual[j]
            facts[4, j] += edges[i] < distinct[commonest]
        first += n_edges
    return all_edges[:first], all_facts, all_usual


def find_bundles(job, const floating[::1] values, const int32_t[::1] rows,
                 const int64_t[::1] starts,
                 Py_ssize_t n_rows, const int64_t[::1] features, const double[::1] usual,
                 const int64_t[::1] n_bins, Py_ssize_t harmless):
    """Put `features`, which come commonest first, into bundles (Ke et al. 2017).

    A feature joins a bundle with which it never clashes where chance says that it should have, or
    one that is set in no more than `harmless` rows with it. Features that the sample never sets
    keep to themselves. `rows` numbers the values' rows, unless the sample is dense.

    Returns each one's bundle, and the first of its `n_bins` there.
    """
    cdef Worker worker = join(job)
    cdef Py_ssize_t size = len(features)
    result = np.zeros((2, size), np.int64)
    cdef int64_t[:, ::1] places = result
    cdef int64_t[::1] used_bins = np.zeros(size, np.int64), set_rows = np.zeros(size, np.int64)
    cdef int32_t[::1] own = np.empty(n_rows + 1, np.int32)
    cdef uint8_t[:, ::1] is_set = np.zeros((min(size, BUNDLES_TRIED), n_rows), np.uint8)
    cdef int64_t[::1] bundle_of = np.full(len(usual) + 2, -1)  # of each feature, from place 1
    cdef Py_ssize_t number, j, i, count, turn, bundle, oldest, n_bundles = 0
    for number in range(size):
        pace(&worker)
        j, count = features[number], 0
        for i in range(starts[j], starts[j + 1]):
            own[count] = i - starts[j] if rows is None else rows[i]
            count += values[i] != usual[j]
        oldest = max(0, n_bundles - BUNDLES_TRIED)
        for turn in range(2 + n_bundles - oldest):
            # One-hot features lie side by side, so the bundles of its neighbours come first.
            bundle = bundle_of[j + 2 * turn] if turn < 2 else oldest + turn - 2
            if bundle < oldest or used_bins[bundle] + n_bins[j] > MOST_BINS:
                continue
            if (count == 0) != (set_rows[bundle] == 0):
                continue
            if set_rows[bundle] + count <= harmless:
                break
            if count * set_rows[bundle] >= TELLING_CLASHES * n_rows:
                i = 0
                while i < count and not is_set[bundle % BUNDLES_TRIED, own[i]]:
                    i += 1
                if i == count:
                    break
        else:
            bundle, n_bundles = n_bundles, n_bundles + 1
            is_set[bundle % BUNDLES_TRIED, :] = 0
        for i in range(count):
            is_set[bundle % BUNDLES_TRIED, own[i]] = 1
        places[0, number], places[1, number] = bundle, 1 + used_bins[bundle]
        bundle_of[j + 1] = bundle
        used_bins[bundle] += n_bins[j]
        set_rows[bundle] += count
    return result
