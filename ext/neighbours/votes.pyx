"""Count the votes of k neighbours, in time that does not grow with the number of classes."""

from libc.stdint cimport int32_t
from libc.stdlib cimport calloc, free


def elect(const int32_t[:, ::1] neighbours, Py_ssize_t k, const int32_t[::1] labels,
          Py_ssize_t n_classes, const double[:, ::1] weights, int32_t[::1] winners,
          double[:, ::1] shares):
    """Let each row's first k neighbours vote; a tie goes to the lowest class.

    `weights` is None for equal votes. `shares`, unless None, must be zeros on entry.
    """
    cdef bint weighted = weights is not None, sharing = shares is not None
    cdef double* tally = <double*> calloc(n_classes, sizeof(double))
    cdef Py_ssize_t row, i
    cdef int32_t label, best
    cdef double weight, total, most
    if tally == NULL:
        raise MemoryError
    with nogil:
        for row in range(neighbours.shape[0]):
            total, most, best = 0, 0, 0
            for i in range(k):
                label = labels[neighbours[row, i]]
                weight = weights[row, i] if weighted else 1
                tally[label] += weight
                total += weight
                if (tally[label] > most) | ((tally[label] == most) & (label < best)):
                    most, best = tally[label], label
            winners[row] = best
            for i in range(k):
                label = labels[neighbours[row, i]]
                if sharing:
                    shares[row, label] += tally[label] / total
                tally[label] = 0
    free(tally)
