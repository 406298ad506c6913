# New arrays of one value. NumPy's zeros and full would release the GIL; see small_arrays.py.

from libc.stdint cimport int32_t


cdef inline object filled_ids(Py_ssize_t count, int32_t value):
    from numpy import empty
    array = empty(count, "i4")
    cdef int32_t[::1] values = array
    values[:] = value
    return array


cdef inline object filled_floats(Py_ssize_t count, double value):
    from numpy import empty
    array = empty(count)
    cdef double[::1] values = array
    values[:] = value
    return array
