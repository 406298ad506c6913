"""Small moves of array items that keep the GIL; _runtime/small_arrays.py says why."""

import numpy as np

from cpython.buffer cimport PyBUF_ND, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int32_t
from libc.string cimport memcpy


cdef char* start_of(array, int flags) except? NULL:
    """Point into a C-ordered array of any plain dtype, which the caller keeps alive."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_ND | flags)
    cdef char* start = <char*> view.buf
    PyBuffer_Release(&view)
    return start


def take(array, const int32_t[:] ids):
    """Return ``array[ids]``."""
    taken = np.empty((ids.shape[0], *array.shape[1:]), array.dtype)
    cdef const char* source = start_of(array, 0)
    cdef char* target = start_of(taken, PyBUF_WRITABLE)
    cdef Py_ssize_t count = len(array), size = array.nbytes // max(count, 1), i
    for i in range(ids.shape[0]):
        if not 0 <= ids[i] < count:
            raise IndexError(ids[i])
        if size == 4:  # a known size makes the copy one instruction
            memcpy(target + i * 4, source + ids[i] * size, 4)
        elif size == 8:
            memcpy(target + i * 8, source + ids[i] * size, 8)
        else:
            memcpy(target + i * size, source + ids[i] * size, size)
    return taken


def count_up(Py_ssize_t count):
    """Return the ids from 0 to before `count`."""
    array = np.empty(count, np.int32)
    cdef int32_t[::1] ids = array
    for i in range(count):
        ids[i] = <int32_t> i
    return array


def split(const int32_t[::1] ids, Py_ssize_t limit):
    """Return the ids below `limit` and the others, each in their order."""
    arrays = np.empty((2, ids.shape[0]), np.int32)
    cdef int32_t[:, ::1] parts = arrays
    cdef Py_ssize_t i, n_below = 0
    for i in range(ids.shape[0]):
        parts[0, n_below] = parts[1, i - n_below] = ids[i]
        n_below += ids[i] < limit
    return arrays[0, :n_below], arrays[1, : ids.shape[0] - n_below]
