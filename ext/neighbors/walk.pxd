# One traversal for every search: 64 queries walk the tree together, and a collector (the block's
# `offer`) decides what is kept. Each query first scans the leaf that it falls in, which gives it
# a tight bound, and then whatever other leaves lie within its bound.

from job cimport Worker, claim, join, pace, tl_count_bits, tl_lowest_bit
from kernels cimport (
    TL_LANES, TL_RANKED, TL_SQUARED_EUCLIDEAN, rows_of, tl_block, tl_close_block, tl_kernels,
    tl_offer, tl_open_block, tl_shortlist_room, tl_start_guessing,
)
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport calloc, free, malloc
from nodes cimport Node, Nodes, is_narrow, nodes_of

cdef enum:
    ALL = -1  # rows within a bound that never changes
    SHORTLISTED_K = 10  # from here it pays to put off measuring, even behind the sharpest filter
    LONGEST_SHORTLIST = 1 << 12  # measuring one cannot be cancelled
    MOST_GUESSED = 256  # a guess takes time in proportion to k
    LEAF_COST = 64  # a query's cost of reaching a leaf, in rows scanned


cdef struct Walk:
    tl_block block
    Worker worker
    const Nodes* nodes
    double* bases             # per depth, each lane's distance along the features fixed so far
    const int32_t* row_keys   # from Tree.spread, or NULL to skip nothing
    const int32_t* key_ranges
    int64_t rows_scanned, leaves_scanned, filter_cost
    bint may_guess            # until that has failed too often
    int64_t work              # since the last look at the deadline


cdef inline Py_ssize_t n_lanes(const Walk* walk) noexcept nogil:
    return max(1, min(TL_LANES, walk.worker.size))


cdef inline int open_walk(Walk* walk, job, tree, queries, tl_offer offer, void* collector,
                          Py_ssize_t wanted) except -1:
    """Ready a search for the `wanted` nearest rows, or for ALL; 0 if it may keep any row."""
    cdef const Nodes* nodes = nodes_of(tree)
    cdef tl_block* block = &walk.block
    block.references, block.queries = nodes.measured, rows_of(queries.measured)
    block.estimated.references = nodes.estimated
    block.estimated.queries = rows_of(queries.estimated)
    block.walked.references, block.walked.queries = nodes.rows, rows_of(queries.walked)
    if (
        block.queries.width != nodes.measured.width
        or block.walked.queries.width != nodes.rows.width
    ):
        raise ValueError("the queries and the tree differ in width")
    block.n_columns = nodes.rows.width if nodes.has_boxes else 1
    block.has_estimates, block.slack_share = nodes.has_estimates, nodes.slack_share
    block.offer, block.collector, block.nearest_first = offer, collector, True
    block.offer_many = NULL
    block.wanted = wanted if 0 < wanted <= LONGEST_SHORTLIST else 0
    walk.worker, walk.nodes = join(job), nodes
    walk.row_keys = walk.key_ranges = NULL
    # A sketch's bound is too far from the distance to guess by.
    walk.may_guess = nodes.has_estimates and not nodes.slack_share and wanted <= MOST_GUESSED
    walk.rows_scanned = walk.leaves_scanned = walk.filter_cost = walk.work = 0

    walk.bases = <double*> calloc((nodes.depth + 2) * TL_LANES, sizeof(double))
    cdef bint failed = tl_open_block(block, nodes.metric) or walk.bases == NULL
    cdef bint defers = block.wanted >= SHORTLISTED_K or wanted == ALL
    if is_narrow(nodes):
        defers = block.wanted > TL_RANKED
    if nodes.has_estimates or (nodes.metric == TL_SQUARED_EUCLIDEAN and defers):
        block.shortlists = <int32_t*> malloc(
            n_lanes(walk) * 3 * tl_shortlist_room(block.wanted) * sizeof(int32_t)
        )
        failed |= block.shortlists == NULL
    if failed:
        close_walk(walk)
        raise MemoryError
    return 0


cdef inline int next_block(Walk* walk, Py_ssize_t* start, Py_ssize_t* stop, int count) \
        except -1 nogil:
    """Step past the `count` queries just done, and return the size of the next block."""
    start[0] += count
    if start[0] >= stop[0] and not claim(&walk.worker, start, stop):
        return 0
    return <int> min(TL_LANES, stop[0] - start[0])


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
        walk.filter_cost += count * (node.rows.count + LEAF_COST) * (node.rows.n_axes + 8)
        walk.work += (count + 4) * (node.rows.count + 16) * (walk.nodes.measured.width + 8)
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


cdef inline int visit_all(Walk* walk, uint64_t lanes) except -1 nogil:
    visit(walk, walk.nodes.root, lanes, lanes, walk.bases, True)
    return visit(walk, walk.nodes.root, lanes, lanes, walk.bases, False)


cdef inline int search_by_guess(Walk* walk, uint64_t* lanes) except -1 nogil:
    """Search as kernels/guesses.h explains, and leave in `lanes` those that must search again."""
    cdef uint64_t left = lanes[0]
    cdef int lane, count = tl_count_bits(left)
    visit_all(walk, left)
    walk.block.guessing = False
    while walk.nodes.kernels.sift(&walk.block, left):
        pace(&walk.worker)
    while left:
        lane, left = tl_lowest_bit(left), left & (left - 1)
        pace(&walk.worker)
        if walk.nodes.kernels.confirm(&walk.block, lane):
            lanes[0] &= ~(<uint64_t> 1 << lane)
    walk.may_guess = 4 * tl_count_bits(lanes[0]) <= count
    return 0


cdef inline int search(Walk* walk, uint64_t lanes) except -1 nogil:
    """Offer the collector every row within the bounds of the loaded `lanes`."""
    if walk.may_guess and walk.block.wanted:
        tl_start_guessing(&walk.block, lanes, n_lanes(walk))
    if walk.block.guessing:
        search_by_guess(walk, &lanes)
    visit_all(walk, lanes)
    while lanes and walk.block.shortlists != NULL:
        if walk.block.listed[tl_lowest_bit(lanes)] >= SHORTLISTED_K:
            pace(&walk.worker)
        walk.nodes.kernels.finish(&walk.block, tl_lowest_bit(lanes))
        lanes &= lanes - 1
    return 0
