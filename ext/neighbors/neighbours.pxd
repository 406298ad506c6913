# The order of neighbours, and how nearest.pyx keeps the nearest of many.

from libc.stdint cimport int32_t
from libc.string cimport memset

cdef enum:
    SHORT_RUN = 12  # is sorted by insertion
    MOST_DIGIT_BITS = 11  # so that the counts stay in the first-level cache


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


cdef inline int32_t level_of(Neighbour entry, double scale) noexcept nogil:
    return <int32_t> (entry.distance * scale)


cdef inline void sort_many(Neighbour* entries, Neighbour* spare, Py_ssize_t count) noexcept nogil:
    """Radix sort by two digits of the distance, which leaves `sort` little but ties to order."""
    cdef int32_t starts[2][1 << MOST_DIGIT_BITS]
    cdef int32_t bits = 3, level, low = 0, high = 0
    cdef Py_ssize_t i, first, last
    cdef double farthest = 0, other = 0
    for i in range(count // 2):  # two chains overlap
        farthest = max(farthest, entries[i].distance)
        other = max(other, entries[count - 1 - i].distance)
    farthest = max(farthest, other, entries[count // 2].distance) if count else 0
    if count <= 2 * SHORT_RUN or not 1e-300 < farthest < 1e300:
        sort(entries, count)
        return
    while bits < MOST_DIGIT_BITS and 2 << bits < count:
        bits += 1
    cdef int32_t mask = (1 << bits) - 1
    cdef double scale = ((1 << 2 * bits) - 1) / farthest
    for i in range(2):
        memset(starts[i], 0, (mask + 1) * sizeof(int32_t))
    for i in range(count):
        level = level_of(entries[i], scale)
        starts[0][level & mask] += 1
        starts[1][level >> bits] += 1
    for i in range(mask + 1):
        starts[0][i], low = low, low + starts[0][i]
        starts[1][i], high = high, high + starts[1][i]
    for i in range(count):
        level = level_of(entries[i], scale) & mask
        spare[starts[0][level]] = entries[i]
        starts[0][level] += 1
    for i in range(count):
        level = level_of(spare[i], scale) >> bits
        entries[starts[1][level]] = spare[i]
        starts[1][level] += 1
    last = 1
    while last < count:
        if closer(entries[last], entries[last - 1]):
            first, level = last - 1, level_of(entries[last], scale)
            while first and level_of(entries[first - 1], scale) == level:
                first -= 1
            while last + 1 < count and level_of(entries[last + 1], scale) == level:
                last += 1
            sort(entries + first, last + 1 - first)
        last += 1
