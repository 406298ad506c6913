"""One round's choice of passes, for opf/_merging.py. It takes time linear in the passes."""

import numpy as np

from job cimport Worker, join, pace
from libc.stdint cimport int32_t, uint8_t

cdef enum:
    PACE_PASSES = 1 << 14


def best_passes(job, const int32_t[::1] clusters, const uint8_t[::1] is_small,
                const int32_t[:, ::1] ends, const double[::1] heights, const double[::1] weights):
    """Give each small cluster its highest, then lightest, then first pass; -1 if it has none."""
    cdef Worker worker = join(job)
    array = np.full(is_small.shape[0], -1, np.intp)
    cdef Py_ssize_t[::1] best = array
    cdef Py_ssize_t i, side, rival
    cdef int32_t cluster
    with nogil:
        for i in range(ends.shape[0]):
            if i % PACE_PASSES == 0:
                pace(&worker)
            for side in range(2 * (clusters[ends[i, 0]] != clusters[ends[i, 1]])):
                cluster = clusters[ends[i, side]]
                rival = best[cluster]
                if is_small[cluster] and (
                    rival < 0
                    or heights[i] > heights[rival]
                    or (heights[i] == heights[rival] and weights[i] < weights[rival])
                ):
                    best[cluster] = i
    return array
