# The tree that tree.pyx builds and search.pyx walks.

from cpython.pycapsule cimport PyCapsule_GetPointer
from kernels cimport TL_NARROW, TL_SQUARED_EUCLIDEAN, tl_axis, tl_kernels, tl_leaf, tl_rows
from libc.stdint cimport int32_t


cdef struct Node:
    tl_leaf rows           # its rows, and their extent along the features that vary among them
    Py_ssize_t n_fixed     # axes that follow those: they vary in the parent but not here
    tl_axis entry          # their extent along the feature that the parent was split on
    Py_ssize_t feature     # rows up to `split` on this feature are in child[0]
    double split
    Node* child[2]
    bint is_leaf
    int depth
    Py_ssize_t number      # in depth-first order
    void* packed           # the memory behind a leaf's panels


cdef struct Nodes:
    Node* root
    int depth
    const int32_t* ids     # the rows in leaf order
    tl_rows rows           # as they are walked; neighbors/_forms.py explains the three forms
    tl_rows estimated, measured
    bint has_estimates
    double slack_share
    int metric
    bint prunes            # false for brute force, which scans every leaf
    bint has_boxes         # a scan of codes needs none
    const tl_kernels* kernels


cdef inline const Nodes* nodes_of(object tree) except NULL:
    return <const Nodes*> PyCapsule_GetPointer(tree.capsule, "Nodes")


cdef inline bint is_narrow(const Nodes* nodes) noexcept nogil:
    """Tell whether small leaves are scanned by kernels/narrow.h, with no filter."""
    cdef bint is_euclidean = nodes.metric == TL_SQUARED_EUCLIDEAN and not nodes.has_estimates
    return is_euclidean and nodes.rows.width <= TL_NARROW
