"""Loops on a graph of image regions: merging neighbours, shortest paths and diffusion.

Merging takes the arcs as a list of pairs. The other two take them by rows, as in a CSR matrix:
region r's neighbours are ``targets[starts[r]:starts[r + 1]]``. A call is linear in the arcs, times
a logarithm for shortest paths and the number of sweeps for diffusion.
"""

from libc.stdint cimport int32_t
from libc.stdlib cimport free, malloc

from job cimport Worker, claim, join, pace


def choose_partners(
    job, const float[:, ::1] means, const float[::1] sizes, const int32_t[:, ::1] arcs,
    float[::1] costs, int32_t[::1] partners,
):
    """Find the neighbour that each region joins with the least rise in squared error (Ward, 1963).

    `costs` must start at infinity. Of equal neighbours, the first in `arcs` is taken.
    """
    cdef Worker worker = join(job)
    cdef Py_ssize_t arc, j, width = means.shape[1]
    cdef int32_t a, b
    cdef float cost, gap
    with nogil:
        for arc in range(arcs.shape[0]):
            a, b, cost = arcs[arc, 0], arcs[arc, 1], 0
            for j in range(width):
                gap = means[a, j] - means[b, j]
                cost += gap * gap
            cost *= sizes[a] * sizes[b] / (sizes[a] + sizes[b])
            # Which neighbour is best is a coin toss, so choose without branching.
            partners[a] += (b - partners[a]) & -<int32_t> (cost < costs[a])
            partners[b] += (a - partners[b]) & -<int32_t> (cost < costs[b])
            costs[a], costs[b] = min(cost, costs[a]), min(cost, costs[b])
            if arc & 16383 == 0:
                pace(&worker)


cdef inline int32_t root_of(int32_t* parents, int32_t region) noexcept nogil:
    while parents[region] != region:
        parents[region] = parents[parents[region]]
        region = parents[region]
    return region


def merge(
    job, float[:, ::1] means, float[::1] sizes, int32_t[:, ::1] arcs, const int32_t[::1] joining,
    const int32_t[::1] partners, int32_t[::1] groups,
):
    """Join the regions `joining` to their partners, in place; return the regions and arcs left.

    `groups` must start as 0, 1, 2, ..., and ends as each old region's new number.
    """
    cdef Worker worker = join(job)
    cdef Py_ssize_t at, j, n_arcs = 0, width = means.shape[1]
    cdef int32_t a, b, n_groups = 0
    cdef float share
    with nogil:
        for at in range(joining.shape[0]):
            a, b = root_of(&groups[0], joining[at]), root_of(&groups[0], partners[joining[at]])
            groups[max(a, b)] = min(a, b)
        pace(&worker)
        # A parent comes before its children, so it already has its new number and its new row.
        for at in range(groups.shape[0]):
            if groups[at] == at:
                a, share = n_groups, 1
                sizes[a] = sizes[at]
                n_groups += 1
            else:
                a = groups[groups[at]]
                sizes[a] += sizes[at]
                share = sizes[at] / sizes[a]
            groups[at] = a
            for j in range(width):
                means[a, j] = (1 - share) * means[a, j] + share * means[at, j]
        pace(&worker)
        for at in range(arcs.shape[0]):
            a, b = groups[arcs[at, 0]], groups[arcs[at, 1]]
            arcs[n_arcs, 0], arcs[n_arcs, 1] = a, b
            n_arcs += a != b
    return n_groups, n_arcs


cdef struct Offer:
    float distance
    int32_t region


cdef inline void push(Offer* heap, Py_ssize_t size, float distance, int32_t region) noexcept nogil:
    while size and heap[(size - 1) // 2].distance > distance:
        heap[size] = heap[(size - 1) // 2]
        size = (size - 1) // 2
    heap[size].distance, heap[size].region = distance, region


cdef inline Offer pop(Offer* heap, Py_ssize_t size_after) noexcept nogil:
    cdef Offer least = heap[0], last = heap[size_after]
    cdef Py_ssize_t at = 0, child = 1
    while child < size_after:
        child += heap[child + 1].distance < heap[child].distance
        if heap[child].distance >= last.distance:
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = last
    return least


def shorten(
    job, const int32_t[::1] starts, const int32_t[::1] targets, const float[::1] lengths,
    float[:, ::1] distances,
):
    """Lower `distances` along arcs of positive `lengths` (Dijkstra, 1959). Item: a row."""
    cdef Worker worker = join(job)
    cdef Py_ssize_t start, stop, row, size, arc
    cdef int32_t region
    cdef float distance
    cdef Offer offer
    cdef Offer* heap = <Offer*> malloc((starts.shape[0] + targets.shape[0]) * sizeof(Offer))
    if heap == NULL:
        raise MemoryError("no memory for the queue of shortest paths")
    try:
        with nogil:
            while claim(&worker, &start, &stop):
                for row in range(start, stop):
                    size = 0
                    for region in range(distances.shape[1]):
                        if distances[row, region] < 1e30:
                            push(heap, size, distances[row, region], region)
                            size += 1
                    while size:
                        size -= 1
                        offer = pop(heap, size)
                        if offer.distance > distances[row, offer.region]:
                            continue
                        for arc in range(starts[offer.region], starts[offer.region + 1]):
                            distance, region = offer.distance + lengths[arc], targets[arc]
                            if distance < distances[row, region]:
                                distances[row, region] = distance
                                push(heap, size, distance, region)
                                size += 1
    finally:
        free(heap)


def diffuse(
    job, const int32_t[::1] starts, const int32_t[::1] targets, const float[::1] shares,
    const float[:, ::1] sources, float[:, ::1] values, int n_sweeps,
):
    """Approach ``values = sources + shares @ values`` by Gauss-Seidel sweeps. Item: a row."""
    cdef Worker worker = join(job)
    cdef Py_ssize_t start, stop, row, turn, at, region, arc, n = values.shape[1]
    cdef float total
    with nogil:
        while claim(&worker, &start, &stop):
            for row in range(start, stop):
                for turn in range(n_sweeps):
                    for at in range(n):
                        region = n - 1 - at if turn & 1 else at
                        total = sources[row, region]
                        for arc in range(starts[region], starts[region + 1]):
                            total += shares[arc] * values[row, targets[arc]]
                        values[row, region] = total
                    pace(&worker)
