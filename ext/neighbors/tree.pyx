"""The search tree: a kd-tree whose leaves are the kernel's packed panels.

Building takes O(n d depth) time and O(n d) memory. splitting.pxd splits the nodes, and walk.pxd
searches them.
"""

import numpy as np

from cpython.pycapsule cimport PyCapsule_New
from cython cimport floating
from filled cimport filled_ids
from job cimport Worker, claim, join, pace
from kernels cimport (
    TL_COSINE, TL_NARROW_LEAF, TL_SQUARED_EUCLIDEAN, TL_STRIP, kernels_of, rows_of, tl_coded_size,
    tl_narrow_size, tl_pack, tl_pack_narrow, tl_packed_size, tl_rows,
)
from libc.stdint cimport INT32_MAX, int32_t
from libc.stdlib cimport calloc, free
from nodes cimport Node, Nodes, is_narrow
from splitting cimport (
    LOOSE_ROWS, Builder, allocate, axes_of, free_node, grow, new_node, tighten,
)

cdef enum:
    DESCENTS = 16


cdef int spread(Worker* worker, const Node* node, const Nodes* nodes, const int32_t* keys,
                int32_t* row_keys, int32_t* ranges) except -1 nogil:
    cdef int32_t low = INT32_MAX, high = 0
    cdef Py_ssize_t first = node.rows.ids - nodes.ids, i
    if node.number % 256 == 255:
        pace(worker)
    if node.is_leaf:
        for i in range(first, first + node.rows.count):
            row_keys[i] = keys[nodes.ids[i]]
            low, high = min(low, row_keys[i]), max(high, row_keys[i])
    else:
        for i in range(2):
            spread(worker, node.child[i], nodes, keys, row_keys, ranges)
            low = min(low, ranges[2 * node.child[i].number])
            high = max(high, ranges[2 * node.child[i].number + 1])
    ranges[2 * node.number], ranges[2 * node.number + 1] = low, high
    return 0


cdef int pack(Node* leaf, const Nodes* nodes, bint coded) except -1 nogil:
    # Codes span every feature, and float32 panels only those that vary in the leaf.
    cdef bint is_dense = leaf.rows.count >= TL_STRIP and 3 * leaf.rows.n_axes > nodes.rows.width
    if coded and (is_dense or not nodes.has_boxes):
        leaf.packed = allocate(tl_coded_size(&leaf.rows, &nodes.rows))
        nodes.kernels.pack_codes(&leaf.rows, &nodes.rows, leaf.packed)
    elif is_narrow(nodes) and leaf.rows.count <= TL_NARROW_LEAF:
        leaf.packed = allocate(tl_narrow_size(&leaf.rows, &nodes.rows))
        tl_pack_narrow(&leaf.rows, &nodes.rows, leaf.packed)
    elif leaf.rows.count <= LOOSE_ROWS:
        leaf.packed = allocate(tl_packed_size(&leaf.rows))
        tl_pack(&leaf.rows, &nodes.rows, leaf.packed)
    else:
        raise ValueError("a leaf this large may lack the tight box that it needs")
    return 0


cdef struct Fork:  # what a descent needs of a node, in little cache; a leaf leads to itself
    double split
    int32_t feature
    int32_t child[2]


cdef void descend(const Fork* forks, const floating* rows, Py_ssize_t width, Py_ssize_t start,
                  Py_ssize_t stop, int32_t* homes) noexcept nogil:
    """Take the rows down in groups, a level at a time, to hide each other's latency."""
    cdef const Fork* fork
    cdef Py_ssize_t end, i
    cdef int32_t moved, node
    while start < stop:
        end, moved = min(start + DESCENTS, stop), True
        for i in range(start, end):
            homes[i] = 0
        while moved:
            moved = False
            for i in range(start, end):
                fork = forks + homes[i]
                node = fork.child[rows[i * width + fork.feature] > fork.split]
                moved |= node ^ homes[i]
                homes[i] = node
        start = end


cdef class Tree:
    """A tree over the rows `ids` of some `forms`; it reorders `ids`, which must start ascending.

    It starts as one leaf. `grow` splits the leaves, `cut` decides which nodes count as leaves,
    and `pack` readies those for searching. After that it is only read.
    """

    cdef Nodes nodes
    cdef Node** leaves
    cdef Fork* forks
    cdef int32_t[::1] ids
    cdef object forms
    cdef readonly object capsule
    cdef readonly Py_ssize_t n_nodes, n_leaves

    def __cinit__(self, job, forms, int32_t[::1] ids, int metric, bint prunes, bint has_boxes,
                  double slack_share, kernels):
        self.forms, self.ids = forms, ids
        self.nodes.rows = rows_of(forms.walked)
        self.nodes.estimated = rows_of(forms.estimated)
        self.nodes.measured = rows_of(forms.measured)
        self.nodes.has_estimates = forms.walked is not forms.measured
        self.nodes.has_boxes, self.nodes.slack_share = has_boxes, slack_share
        self.nodes.ids = &ids[0]
        self.nodes.metric, self.nodes.prunes = metric, prunes
        self.nodes.kernels = kernels_of(kernels)
        self.capsule = PyCapsule_New(&self.nodes, "Nodes", NULL)
        cdef Builder b = self.builder(job)
        cdef Py_ssize_t n_axes = self.nodes.rows.width if has_boxes else 0, f
        try:
            with nogil:
                self.nodes.root = new_node(NULL, n_axes, &ids[0], ids.shape[0], 0)
                for f in range(n_axes):
                    axes_of(self.nodes.root)[f].feature = f
                if has_boxes:
                    tighten(&b, self.nodes.root)
        finally:
            free(b.low)
        self.cut(ids.shape[0])

    def __dealloc__(self):
        free_node(self.nodes.root)
        free(self.leaves)
        free(self.forks)

    cdef Builder builder(self, job) except *:
        cdef Builder b
        b.worker, b.nodes, b.scratch, b.work = join(job), &self.nodes, NULL, 0
        b.low = <double*> allocate(2 * self.nodes.rows.width * sizeof(double))
        b.high = b.low + self.nodes.rows.width
        return b

    def grow(self, job, Py_ssize_t leaf_size, int32_t[::1] scratch):
        """Split the job's leaves until none has more than `leaf_size` rows."""
        cdef Builder b = self.builder(job)
        cdef Py_ssize_t start, stop, i
        b.scratch = &scratch[0]
        try:
            with nogil:
                while claim(&b.worker, &start, &stop):
                    for i in range(start, stop):
                        grow(&b, self.leaves[i], leaf_size)
        finally:
            free(b.low)

    def cut(self, Py_ssize_t leaf_size):
        """Make leaves of the highest nodes that have at most `leaf_size` rows."""
        free(self.leaves)
        free(self.forks)
        self.leaves, self.forks = NULL, NULL
        self.number(leaf_size)
        self.leaves = <Node**> calloc(self.n_leaves, sizeof(Node*))
        self.forks = <Fork*> calloc(self.n_nodes, sizeof(Fork))
        if self.leaves == NULL or self.forks == NULL:
            raise MemoryError
        self.number(leaf_size)

    cdef void number(self, Py_ssize_t leaf_size) noexcept:
        self.n_nodes = self.n_leaves = self.nodes.depth = 0
        self.number_from(self.nodes.root, leaf_size)

    cdef void number_from(self, Node* node, Py_ssize_t leaf_size) noexcept:
        cdef Fork* fork
        cdef int side
        node.number = self.n_nodes
        self.n_nodes += 1
        node.is_leaf = node.rows.count <= leaf_size or node.child[0] == NULL
        if node.is_leaf:
            free_node(node.child[0])
            free_node(node.child[1])
            node.child[0] = node.child[1] = NULL
            if self.leaves != NULL:
                self.leaves[self.n_leaves] = node
            self.n_leaves += 1
            self.nodes.depth = max(self.nodes.depth, node.depth)
        else:
            self.number_from(node.child[0], leaf_size)
            self.number_from(node.child[1], leaf_size)
        if self.forks != NULL:
            fork = self.forks + node.number
            fork.split, fork.feature = node.split, <int32_t> node.feature
            for side in range(2):
                fork.child[side] = <int32_t> (node if node.is_leaf else node.child[side]).number

    def pack(self, job, bint coded):
        """Write the panels of the job's leaves: if `coded`, as 8-bit codes wherever those pay."""
        cdef Worker worker = join(job)
        cdef Py_ssize_t start, stop, i
        cdef bint is_filtered = self.nodes.metric in (TL_SQUARED_EUCLIDEAN, TL_COSINE)
        self.nodes.has_estimates |= coded
        with nogil:
            while is_filtered and claim(&worker, &start, &stop):
                for i in range(start, stop):
                    if self.leaves[i].packed == NULL:
                        pack(self.leaves[i], &self.nodes, coded)

    def spread(self, job, const int32_t[::1] keys):
        """Put one non-negative key per row into leaf order, and find each node's range of them."""
        cdef Worker worker = join(job)
        arrays = filled_ids(self.ids.shape[0] + TL_STRIP, 0), np.empty((self.n_nodes, 2), np.int32)
        cdef int32_t[::1] row_keys = arrays[0]
        cdef int32_t[:, ::1] ranges = arrays[1]
        with nogil:
            spread(&worker, self.nodes.root, &self.nodes, &keys[0], &row_keys[0], &ranges[0, 0])
        return arrays

    def locate(self, job, queries, int32_t[::1] homes):
        """Number the leaf that each of the queries falls in."""
        cdef Worker worker = join(job)
        cdef tl_rows rows = rows_of(queries)
        cdef int32_t* found = &homes[0]
        cdef Py_ssize_t start, stop
        with nogil:
            while claim(&worker, &start, &stop):
                if rows.is_double:
                    descend(self.forks, <const double*> rows.data, rows.width, start, stop, found)
                else:
                    descend(self.forks, <const float*> rows.data, rows.width, start, stop, found)

    def group(self, const int32_t[::1] homes):
        """Order the queries by their homes, so that a block's queries are neighbours."""
        array = np.empty(homes.shape[0], np.int32)
        cdef int32_t[::1] order = array, starts = filled_ids(self.n_nodes + 1, 0)
        cdef Py_ssize_t i
        for i in range(homes.shape[0]):
            starts[homes[i] + 1] += 1
        for i in range(self.n_nodes):
            starts[i + 1] += starts[i]
        for i in range(homes.shape[0]):
            order[starts[homes[i]]] = <int32_t> i
            starts[homes[i]] += 1
        return array
