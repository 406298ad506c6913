# How tree.pyx splits nodes: tight boxes, and the midpoint of the widest feature.
#
# A feature that is constant within a node is dropped from everything below it, so one-hot columns
# stop costing time once they have been split on. Splits only steer the search: any partition gives
# the same answers.

from job cimport Worker, pace
from kernels cimport TL_NARROW, tl_axis, tl_row, tl_rows, tl_value
from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset
from nodes cimport Node, Nodes

cdef enum:
    # Midpoint splits of skewed values peel off a few rows at a time, and so does any split of
    # one-hot columns. That pays, since a leaf without far rows prunes and filters well. But past
    # the first depth we split at a sample's median, and past the second in row order, as a bound.
    MIDPOINT_DEPTH = 256
    MEDIAN_DEPTH = 300
    MEDIAN_SAMPLE = 15
    BATCH = 128           # rows that stay in cache while all their features are read
    PACE_VALUES = 1 << 18
    # A child with more rows than this, and nearly all of its parent's, keeps the parent's box
    # but for the split feature. That halves the time to build on one-hot data. On
    # narrow rows a third of the parent is enough, since the next splits soon mend the box.
    LOOSE_ROWS = 2048


cdef struct Builder:
    Worker worker
    Nodes* nodes
    int32_t* scratch      # one slot per row, so threads at different nodes do not collide
    double* low
    double* high
    Py_ssize_t work


cdef inline void* allocate(size_t size) except NULL nogil:
    cdef void* memory = malloc(size)
    if memory == NULL:
        with gil:
            raise MemoryError
    return memory


cdef inline double value_at(const tl_rows* rows, Py_ssize_t id, Py_ssize_t feature) noexcept nogil:
    return tl_value(tl_row(rows, id), rows.is_double, feature)


cdef inline int spend(Builder* b, Py_ssize_t values) except -1 nogil:
    b.work += values
    if b.work > PACE_VALUES:
        b.work = 0
        pace(&b.worker)
    return 0


cdef inline Node* new_node(const tl_axis* axes, Py_ssize_t n_axes, const int32_t* ids,
                           Py_ssize_t count, int depth) except NULL nogil:
    """Make a node with its parent's box, `axes`; or with room for one, if that is NULL."""
    cdef Node* node = <Node*> allocate(sizeof(Node) + n_axes * sizeof(tl_axis))
    memset(node, 0, sizeof(Node))
    node.rows.ids, node.rows.count = ids, count
    node.rows.axes, node.rows.n_axes = axes_of(node), n_axes
    node.split, node.depth = INFINITY, depth
    if axes != NULL:
        memcpy(axes_of(node), axes, n_axes * sizeof(tl_axis))
    return node


cdef inline tl_axis* axes_of(Node* node) noexcept nogil:
    return <tl_axis*> (node + 1)


cdef inline void set_aside_fixed(Node* node) noexcept nogil:
    """Move the axes of no extent behind those that vary, which keep their order."""
    cdef tl_axis* axes = axes_of(node)
    cdef Py_ssize_t a, n_varying = 0
    for a in range(node.rows.n_axes):
        if axes[a].low < axes[a].high:
            axes[n_varying], axes[a] = axes[a], axes[n_varying]
            n_varying += 1
    node.n_fixed += node.rows.n_axes - n_varying
    node.rows.n_axes = n_varying


cdef inline int tighten(Builder* b, Node* node) except -1 nogil:
    """Shrink a node's box to its rows."""
    cdef Py_ssize_t width = b.nodes.rows.width, start = 0, a, f
    cdef tl_axis* axes = axes_of(node)
    for f in range(width):
        b.low[f], b.high[f] = INFINITY, -INFINITY
    while start < node.rows.count:
        b.nodes.kernels.extend(
            &b.nodes.rows, node.rows.ids + start, min(BATCH, node.rows.count - start), b.low, b.high
        )
        start += BATCH
        spend(b, BATCH * (width + 16))
    for a in range(node.rows.n_axes):
        axes[a].low, axes[a].high = b.low[axes[a].feature], b.high[axes[a].feature]
    set_aside_fixed(node)
    return 0


cdef inline void free_node(Node* node) noexcept nogil:
    if node != NULL:
        free_node(node.child[0])
        free_node(node.child[1])
        free(node.packed)
        free(node)


cdef inline double sample_median(const tl_rows* rows, const Node* node) noexcept nogil:
    cdef double sample[MEDIAN_SAMPLE]
    cdef Py_ssize_t i, j
    cdef double value
    for i in range(MEDIAN_SAMPLE):
        value = value_at(rows, node.rows.ids[i * node.rows.count // MEDIAN_SAMPLE], node.feature)
        j = i
        while j and sample[j - 1] > value:
            sample[j] = sample[j - 1]
            j -= 1
        sample[j] = value
    return sample[MEDIAN_SAMPLE // 2]


cdef inline Py_ssize_t choose_split(const tl_rows* rows, Node* node) noexcept nogil:
    """Set the node's split, strictly inside its widest axis, and return that axis."""
    cdef const tl_axis* axes = node.rows.axes
    cdef Py_ssize_t a, widest = 0
    for a in range(1, node.rows.n_axes):
        if axes[a].high - axes[a].low > axes[widest].high - axes[widest].low:
            widest = a
    cdef double low = axes[widest].low, high = axes[widest].high
    node.feature = axes[widest].feature
    node.split = INFINITY if node.depth < MIDPOINT_DEPTH else sample_median(rows, node)
    if not low <= node.split < high:
        node.split = low / 2 + high / 2
    if not low <= node.split < high:  # adjacent floats have no midpoint
        node.split = low
    return widest


cdef inline Py_ssize_t partition(Builder* b, Node* node, double* gap) except -1 nogil:
    """Move the rows up to the split first, in order. `gap` gets bounds on either side of it."""
    cdef tl_rows rows = b.nodes.rows
    cdef int32_t* ids = <int32_t*> node.rows.ids
    cdef int32_t* upper = b.scratch + (ids - b.nodes.ids)
    cdef double values[BATCH]
    cdef double split = node.split, below = -INFINITY, above = INFINITY
    cdef double[2] ignore_if = [0, INFINITY]  # selects without a branch, which would mispredict
    cdef Py_ssize_t start = 0, size, i, n_lower = 0
    cdef bint lower, finds_gap = rows.width > TL_NARROW  # it shows that a one-hot column is spent
    while start < node.rows.count:
        size = min(BATCH, node.rows.count - start)
        for i in range(size):  # a loop of its own lets the cache misses overlap
            values[i] = value_at(&rows, ids[start + i], node.feature)
        for i in range(size):
            ids[n_lower] = upper[start + i - n_lower] = ids[start + i]
            n_lower += values[i] <= split
        for i in range(size if finds_gap else 0):
            lower = values[i] <= split
            below = max(below, values[i] - ignore_if[not lower])
            above = min(above, values[i] + ignore_if[lower])
        start += size
        spend(b, 16 * size)
    memcpy(ids + n_lower, upper, (node.rows.count - n_lower) * sizeof(int32_t))
    gap[0], gap[1] = below if finds_gap else split, above if finds_gap else split
    return n_lower


cdef inline int grow(Builder* b, Node* node, Py_ssize_t leaf_size) except -1 nogil:
    cdef Py_ssize_t count = node.rows.count, n_lower = 0, axis = -1, side
    cdef Py_ssize_t least_loose = count // 3 if b.nodes.rows.width <= TL_NARROW else count * 3 // 4
    cdef double gap[2]
    cdef Node* child
    if count <= leaf_size:
        return 0
    if b.nodes.prunes and node.rows.n_axes and node.depth < MEDIAN_DEPTH:
        axis = choose_split(&b.nodes.rows, node)
        n_lower = partition(b, node, gap)
        if not 0 < n_lower < count:  # only a loose box can do this
            tighten(b, node)
            return grow(b, node, leaf_size)
    else:
        n_lower = (count + leaf_size - 1) // leaf_size // 2 * leaf_size
    for side in range(2):
        child = node.child[side] = new_node(
            node.rows.axes,
            node.rows.n_axes,
            node.rows.ids + side * n_lower,
            count - n_lower if side else n_lower,
            node.depth + 1,
        )
        child.entry = tl_axis(-INFINITY, INFINITY, 0)
        if axis >= 0:
            if side:
                axes_of(child)[axis].low = gap[1]
            else:
                axes_of(child)[axis].high = gap[0]
            child.entry = axes_of(child)[axis]
        if child.rows.count > max(LOOSE_ROWS, least_loose):
            set_aside_fixed(child)
        elif b.nodes.has_boxes:
            tighten(b, child)
    grow(b, node.child[0], leaf_size)
    return grow(b, node.child[1], leaf_size)
