# The order of neighbours, and how search.pyx keeps the nearest of many.

from libc.stdint cimport int32_t

cdef enum:
    SHORT_RUN = 12  # is sorted by insertion


cdef struct Neighbour:
    double distance
    int32_t id


cdef inline bint closer(Neighbour a, Neighbour b) noexcept nogil:
    return (a.distance < b.distance) | ((a.distance == b.distance) & (a.id < b.id))


cdef inline void sink(Neighbour* entries, Py_ssize_t place, Neighbour entry) noexcept nogil:
    """Sort `entry` in among the first `place` entries, overwriting the one at `place`."""
    while place and entry.distance < entries[place - 1].distance:
        entries[place] = entries[place - 1]
        place -= 1
    while place and closer(entry, entries[place - 1]):
        entries[place] = entries[place - 1]
        place -= 1
    entries[place] = entry


cdef inline Py_ssize_t split(Neighbour* entries, Py_ssize_t count) noexcept nogil:
    """Move the entries closer than a middling one before it, and return its place."""
    cdef Py_ssize_t a = count // 4, b = count // 2, c = count - 1 - a, place = 0, i
    cdef bint rises = closer(entries[a], entries[b])
    if rises != closer(entries[b], entries[c]):
        b = c if rises == closer(entries[a], entries[c]) else a
    cdef Neighbour pivot = entries[b], entry
    entries[b] = entries[count - 1]
    for i in range(count - 1):  # always swaps, since a branch would mispredict
        entry = entries[i]
        entries[i], entries[place] = entries[place], entry
        place += closer(entry, pivot)
    entries[count - 1], entries[place] = entries[place], pivot
    return place


cdef inline void select(Neighbour* entries, Py_ssize_t count, Py_ssize_t rank) noexcept nogil:
    """Put the entry of `rank` in its place, after all closer ones (Hoare 1961)."""
    cdef Py_ssize_t place
    while count > 1:
        place = split(entries, count)
        if place < rank:
            entries, count, rank = entries + place + 1, count - place - 1, rank - place - 1
        else:
            count = place if place > rank else 0


cdef inline void sort(Neighbour* entries, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t place
    while count > SHORT_RUN:
        place = split(entries, count)
        if 2 * place < count:  # recursing into the shorter side bounds the depth
            sort(entries, place)
            entries, count = entries + place + 1, count - place - 1
        else:
            sort(entries + place + 1, count - place - 1)
            count = place
    for place in range(1, count):
        sink(entries, place, entries[place])
