# One traversal for every search: 64 queries walk the tree together, and a collector (the block's
# `offer`) decides what is kept. Each query first scans the leaf that it falls in, which gives it
# a tight bound, and then whatever other leaves lie within its bound.

from job cimport Worker, join, pace, tl_count_bits
from kernels cimport (
    TL_LANES, rows_of, tl_block, tl_close_block, tl_kernels, tl_offer, tl_open_block, tl_rows,
)
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport calloc, free
from nodes cimport Node, Nodes, nodes_of


cdef struct Walk:
    tl_block block
    Worker worker
    const Nodes* nodes
    double* bases             # per depth, each lane's distance along the features fixed so far
    const int32_t* row_keys   # from Tree.spread, or NULL to skip nothing
    const int32_t* key_ranges
    int64_t rows_scanned, leaves_scanned
    int64_t work              # since the last look at the deadline


cdef inline int open_walk(Walk* walk, job, tree, queries, tl_offer offer, void* collector) \
        except -1:
    cdef tl_rows rows = rows_of(queries)
    walk.worker, walk.nodes = join(job), nodes_of(tree)
    if rows.width != walk.nodes.rows.width:
        raise ValueError("the queries and the tree differ in width")
    walk.row_keys = walk.key_ranges = NULL
    walk.rows_scanned = walk.leaves_scanned = walk.work = 0
    walk.block.offer, walk.block.collector = offer, collector
    walk.block.nearest_first = True
    walk.bases = <double*> calloc((walk.nodes.depth + 2) * TL_LANES, sizeof(double))
    if tl_open_block(&walk.block, walk.nodes.rows, rows, walk.nodes.metric) or walk.bases == NULL:
        close_walk(walk)
        raise MemoryError
    return 0


cdef inline void close_walk(Walk* walk) noexcept nogil:
    tl_close_block(&walk.block)
    free(walk.bases)


cdef inline int visit(Walk* walk, const Node* node, uint64_t lanes, uint64_t home,
                      const double* base, bint going_home) except -1 nogil:
    """Search below `node` for `lanes`, of which `home` fall inside it."""
    cdef const tl_kernels* kernels = walk.nodes.kernels
    cdef tl_block* block = &walk.block
    cdef const int32_t* keys
    cdef double* sums
    cdef uint64_t side[2]
    cdef int count, first, _
    if node.is_leaf and not going_home:
        lanes &= ~home
    if lanes and walk.key_ranges != NULL:
        keys = walk.key_ranges + 2 * node.number
        lanes = kernels.wanting(block, lanes, keys[0], keys[1])
    # One axis turns most lanes away, which pays where the box has many.
    if lanes & ~home and node.rows.n_axes + node.n_fixed > 8 and walk.nodes.prunes:
        if node.entry.low > -INFINITY:
            lanes = (lanes & home) | kernels.reach(block, lanes & ~home, &node.entry, 1, base, NULL)
    if lanes and node.n_fixed:
        sums = walk.bases + (node.depth + 1) * TL_LANES
        lanes = kernels.reach(
            block, lanes, node.rows.axes + node.rows.n_axes, node.n_fixed, base, sums
        )
        base = sums
    home &= lanes
    if lanes != home and walk.nodes.prunes:
        lanes = home | kernels.reach(
            block, lanes & ~home, node.rows.axes, node.rows.n_axes, base, NULL
        )
    if not lanes:
        return 0

    if node.is_leaf:
        keys = walk.row_keys
        if keys != NULL:
            keys += node.rows.ids - walk.nodes.ids
        kernels.scan(block, lanes, &node.rows, base, keys)
        count = tl_count_bits(lanes)
        walk.leaves_scanned += count
        walk.rows_scanned += count * node.rows.count
        walk.work += (count + 4) * (node.rows.count + 16) * (walk.nodes.rows.width + 8)
        if walk.work > 1 << 19:  # under a millisecond even if every row is measured exactly
            walk.work = 0
            pace(&walk.worker)
        return 0

    side[0] = kernels.at_most(block, lanes, node.feature, node.split)
    side[1] = lanes ^ side[0]
    first = not going_home and tl_count_bits(side[1]) > tl_count_bits(side[0])
    for _ in range(2):
        if not going_home:
            visit(walk, node.child[first], lanes, home & side[first], base, False)
        elif side[first]:
            visit(walk, node.child[first], side[first], side[first], base, True)
        first = not first
    return 0


cdef inline int search(Walk* walk, uint64_t lanes) except -1 nogil:
    """Offer the collector every row within the bounds of the loaded `lanes`."""
    visit(walk, walk.nodes.root, lanes, lanes, walk.bases, True)
    return visit(walk, walk.nodes.root, lanes, lanes, walk.bases, False)
