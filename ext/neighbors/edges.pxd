# Edges are ordered by (length, lower end, higher end), which makes the spanning tree unique.

from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, INT64_MAX, int32_t, int64_t
from libc.stdlib cimport malloc


cdef struct Edge:
    double length
    int64_t ends  # the lower one in the high half


cdef inline Edge edge_between(int32_t a, int32_t b, double length) noexcept nogil:
    return Edge(length, <int64_t> min(a, b) << 32 | max(a, b))


cdef inline Edge no_edge() noexcept nogil:
    """Return a value that comes after every edge, even one whose length has overflowed."""
    return Edge(INFINITY, INT64_MAX)


cdef inline Edge* new_edges(Py_ssize_t count) except NULL:
    cdef Edge* edges = <Edge*> malloc(count * sizeof(Edge))
    if edges == NULL:
        raise MemoryError
    for i in range(count):
        edges[i] = no_edge()
    return edges


cdef inline bint shorter(Edge a, Edge b) noexcept nogil:
    return (a.length < b.length) | ((a.length == b.length) & (a.ends < b.ends))


cdef inline void keep_shorter(Edge* kept, Edge other) noexcept nogil:
    if other.length <= kept.length and shorter(other, kept[0]):
        kept.length, kept.ends = other.length, other.ends


cdef inline int32_t lower_end(Edge edge) noexcept nogil:
    return <int32_t> (edge.ends >> 32)


cdef inline int32_t higher_end(Edge edge) noexcept nogil:
    return <int32_t> (edge.ends & INT32_MAX)
