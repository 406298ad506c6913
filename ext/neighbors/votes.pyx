"""Count the votes of k neighbours, in time that does not grow with the number of classes."""

from filled cimport filled_floats
from job cimport Worker, join, pace
from libc.stdint cimport int32_t

cdef enum:
    PACE_ROWS = 1 << 10


def elect(job, const int32_t[:, ::1] neighbours, Py_ssize_t k, const int32_t[::1] labels,
          Py_ssize_t n_classes, const double[:, ::1] weights, int32_t[::1] winners,
          double[:, ::1] shares):
    """Let each row's first k neighbours vote; a tie goes to the lowest class.

    `weights` is None for equal votes. `shares`, unless None, gets each class's share of them.
    """
    cdef Worker worker = join(job)
    cdef bint weighted = weights is not None, sharing = shares is not None
    cdef double[::1] tally = filled_floats(n_classes, 0)
    cdef Py_ssize_t row, i
    cdef int32_t label, best
    cdef double weight, total, most
    with nogil:
        for row in range(neighbours.shape[0]):
            if row % PACE_ROWS == PACE_ROWS - 1:
                pace(&worker)
            total, most, best = 0, 0, 0
            if sharing:
                shares[row, :] = 0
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
