"""The image foresting transform (IFT), full and differential, on a grid of up to three axes.

Falcão, Stolfi and Lotufo (2004); Falcão and Bergo (2004). A path starts at a marker, steps between
pixels that share a face, and costs the largest weight among the pixels it enters. Ties are first
in, first out. Invariant: every pixel has the least cost of any path, and its links lead by such a
path to its root. A full run repairs the empty forest, so both are one routine, linear in the pixels
it touches. Zeroed arrays are a forest too, in which every pixel is a root.
"""

from libc.stdint cimport int32_t, uint8_t, uint16_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memset

from job cimport Worker, join, pace, tl_lowest_bit, tl_prefetch

cdef enum:
    LEVELS = 4096      # weights lie below this
    UNREACHED = 65535
    CACHED_PIXELS = 1 << 18  # a larger grid is fetched ahead, by this many pixels:
    LOOKAHEAD = 6
    # A link byte holds 1 + the direction of the step that entered the pixel (0: none), then flags.
    STEP = 7
    QUEUED = 8         # the pixel still has to make its offer to its neighbours
    INNER = 16         # the pixel is known to have all its neighbours

WEIGHT_LEVELS = LEVELS


cdef struct Bucket:
    int32_t* pixels
    Py_ssize_t size
    Py_ssize_t capacity


cdef struct Forest:
    const uint16_t* weights
    uint16_t* costs
    int32_t* roots
    uint8_t* links
    Py_ssize_t depth, height, width
    Py_ssize_t offsets[6]
    Bucket* buckets    # one for each cost, and a last one for the pixels being freed
    Worker worker


cdef int widen(Bucket* bucket) except -1 nogil:
    cdef Py_ssize_t capacity = 2 * bucket.capacity + 64
    cdef int32_t* pixels = <int32_t*> realloc(bucket.pixels, capacity * sizeof(int32_t))
    if pixels == NULL:
        with gil:
            raise MemoryError("no memory for the queue of the image foresting transform")
    bucket.pixels, bucket.capacity = pixels, capacity
    return 0


cdef inline int push(Bucket* bucket, Py_ssize_t pixel) except -1 nogil:
    if bucket.size == bucket.capacity:
        widen(bucket)
    bucket.pixels[bucket.size] = <int32_t> pixel
    bucket.size += 1
    return 0


cdef inline int directions(Forest* f, Py_ssize_t pixel) noexcept nogil:
    """Return a bit for each step that stays on the grid."""
    if f.links[pixel] & INNER:
        return 63 if f.depth > 1 else 15
    cdef Py_ssize_t x = pixel % f.width, y = pixel // f.width % f.height
    cdef Py_ssize_t z = pixel // f.width // f.height
    return (
        (x > 0) | (x < f.width - 1) << 1
        | (y > 0) << 2 | (y < f.height - 1) << 3
        | (z > 0) << 4 | (z < f.depth - 1) << 5
    )


cdef int clear(Forest* f) except -1 nogil:
    cdef Py_ssize_t z, y, row
    cdef bint wall
    for z in range(f.depth):
        for y in range(f.height):
            row = (z * f.height + y) * f.width
            wall = y == 0 or y == f.height - 1 or (f.depth > 1 and (z == 0 or z == f.depth - 1))
            memset(f.costs + row, 255, f.width * sizeof(uint16_t))
            memset(f.links + row, 0 if wall else INNER, f.width)
            f.links[row] = f.links[row + f.width - 1] = 0
            if y & 63 == 0:
                pace(&f.worker)
    return 0


cdef int uproot(Forest* f, const int32_t[::1] roots) except -1 nogil:
    """Free the trees of `roots`, and queue the pixels of other trees that border on them."""
    cdef Bucket* freed = &f.buckets[LEVELS]
    cdef Py_ssize_t at, pixel, other
    cdef int step, allowed
    for at in range(roots.shape[0]):
        f.costs[roots[at]] = UNREACHED
        push(freed, roots[at])
        if at & 16383 == 16383:
            pace(&f.worker)
    at = 0
    while at < freed.size:
        pixel = freed.pixels[at]
        allowed = directions(f, pixel)
        for step in range(6):
            other = pixel + f.offsets[step]
            if allowed >> step & 1 and f.links[other] & STEP == step + 1:
                f.costs[other] = UNREACHED
                push(freed, other)
        f.links[pixel] &= INNER
        at += 1
        if at & 4095 == 0:
            pace(&f.worker)
    for at in range(freed.size):
        pixel = freed.pixels[at]
        allowed = directions(f, pixel)
        for step in range(6):
            other = pixel + f.offsets[step]
            if allowed >> step & 1 and f.costs[other] != UNREACHED and not f.links[other] & QUEUED:
                if f.links[other] & STEP == 0:
                    f.roots[other] = <int32_t> other
                f.links[other] |= QUEUED
                push(&f.buckets[f.costs[other]], other)
        if at & 4095 == 0:
            pace(&f.worker)
    return 0


cdef inline int yields(
    Forest* f, Py_ssize_t pixel, int step, int level, int32_t root, bint fresh
) noexcept nogil:
    """Tell whether a neighbour takes the path through `pixel`, which costs `level`."""
    cdef Py_ssize_t other = pixel + f.offsets[step]
    if fresh:  # offers only rise, so the first is the best
        return f.costs[other] == UNREACHED
    cdef int cheaper = max(level, min(<int> f.weights[other], LEVELS - 1)) < f.costs[other]
    # A child follows its parent to a new root, even though its cost stays the same.
    return cheaper | (f.links[other] & STEP == step + 1) & (f.roots[other] != root)


cdef inline void prefetch(Forest* f, Py_ssize_t pixel) noexcept nogil:
    """Fetch the rows around a pixel: a bucket's pixels lie all over the grid."""
    cdef Py_ssize_t other, size = f.depth * f.height * f.width
    cdef int step
    for step in range(1, 6 if f.depth > 1 else 4):
        other = max(0, min(pixel + f.offsets[step], size - 1))
        tl_prefetch(f.costs + other)
        tl_prefetch(f.weights + other)
        tl_prefetch(f.roots + other)
        tl_prefetch(f.links + other)


cdef int compete(Forest* f, bint fresh) except -1 nogil:
    cdef const uint16_t* weights = f.weights
    cdef uint16_t* costs = f.costs
    cdef int32_t* roots = f.roots
    cdef uint8_t* links = f.links
    cdef Bucket* bucket
    cdef Py_ssize_t at, pixel, other, done = 0
    cdef int level, step, allowed, yielding, offer
    cdef int32_t root
    cdef bint large = f.depth * f.height * f.width > CACHED_PIXELS
    for level in range(LEVELS):
        bucket = &f.buckets[level]
        at = 0
        while at < bucket.size:
            pixel = bucket.pixels[at]
            if large and at + LOOKAHEAD < bucket.size:
                prefetch(f, bucket.pixels[at + LOOKAHEAD])
            at += 1
            if not links[pixel] & QUEUED:  # it has since left by a cheaper bucket
                continue
            links[pixel] &= ~QUEUED
            root = roots[pixel]
            # Which neighbours yield is a coin toss, so gather them without branching.
            yielding = 0
            if links[pixel] & INNER:
                for step in range(4):
                    yielding |= yields(f, pixel, step, level, root, fresh) << step
                allowed = 48 if f.depth > 1 else 0
            else:
                allowed = directions(f, pixel)
            while allowed:
                step = tl_lowest_bit(allowed)
                allowed &= allowed - 1
                yielding |= yields(f, pixel, step, level, root, fresh) << step
            while yielding:
                step = tl_lowest_bit(yielding)
                yielding &= yielding - 1
                other = pixel + f.offsets[step]
                offer = max(level, min(<int> weights[other], LEVELS - 1))
                costs[other], roots[other] = offer, root
                links[other] = links[other] & INNER | QUEUED | step + 1
                push(&f.buckets[offer], other)
            done += 1
            if done & 2047 == 0:
                pace(&f.worker)
        free(bucket.pixels)
        bucket.pixels = NULL
    return 0


def repair(
    job,
    const uint16_t[:, :, ::1] weights,
    uint16_t[:, :, ::1] costs,
    int32_t[:, :, ::1] roots,
    uint8_t[:, :, ::1] links,
    bint fresh,
    const int32_t[::1] erased,
    const int32_t[::1] added,
):
    """Drop the roots `erased`, or all if `fresh`; root the pixels `added`; mend the forest."""
    cdef Forest f
    cdef Py_ssize_t at, pixel
    f.depth, f.height, f.width = weights.shape[0], weights.shape[1], weights.shape[2]
    if not 0 < f.depth * f.height * f.width < 2**31:
        raise ValueError("The grid must hold from 1 to 2^31 - 1 pixels.")
    f.weights, f.costs = &weights[0, 0, 0], &costs[0, 0, 0]
    f.roots, f.links = &roots[0, 0, 0], &links[0, 0, 0]
    f.offsets[:] = [-1, 1, -f.width, f.width, -f.width * f.height, f.width * f.height]
    f.worker = join(job)
    f.buckets = <Bucket*> calloc(LEVELS + 1, sizeof(Bucket))
    if f.buckets == NULL:
        raise MemoryError("no memory for the queue of the image foresting transform")
    try:
        with nogil:
            if fresh:
                clear(&f)
            uproot(&f, erased)
            for at in range(added.shape[0]):
                pixel = added[at]
                f.costs[pixel], f.roots[pixel] = 0, added[at]
                f.links[pixel] = f.links[pixel] & INNER | QUEUED
                push(&f.buckets[0], pixel)
                if at & 16383 == 16383:
                    pace(&f.worker)
            compete(&f, fresh)
    finally:
        for at in range(LEVELS + 1):
            free(f.buckets[at].pixels)
        free(f.buckets)
