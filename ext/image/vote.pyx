"""Let random trees vote on planes of bytes.

A batch of neighbouring pixels goes down a tree together, as a mask of bits that each split parts
in two. Features and counts are bit-sliced (Biham, 1997), so one operation on a word serves 64
pixels. A subtree that no pixel of the batch enters is skipped. The cost is the pixels times the
splits that are reached, over the width of a vector in bits.
"""

from libc.stdint cimport int32_t, uint8_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from job cimport Worker, claim, join
from rows cimport TL_BATCH, TL_WORDS, allocate, rows_at, tl_mask, tl_rows

from timedlearn._runtime._native._simd import level

BATCH = TL_BATCH


cdef struct Pending:
    int32_t node
    tl_mask* mask


def vote(
    job, const uint8_t[:, ::1] planes, const int32_t[::1] roots, const int32_t[::1] features,
    const uint8_t[::1] thresholds, const int32_t[:, ::1] children, const int32_t[::1] winners,
    Py_ssize_t most_splits, uint8_t[:, ::1] out,
):
    """Count each class's votes from up to 255 trees. Item: a batch.

    The trees are `ByteTrees`, of at most `most_splits` each. Leaf k votes for ``winners[k]``.
    """
    cdef Worker worker = join(job)
    cdef const tl_rows* rows = rows_at(level())
    cdef Py_ssize_t n_features = planes.shape[0], n_classes = out.shape[0]
    cdef Py_ssize_t start, stop, batch, first, count, k, top, deepest = most_splits + 1
    cdef int32_t node
    cdef int sides
    cdef Py_ssize_t n_masks = 8 * n_features + 9 * n_classes + deepest + 1, label, i
    cdef Pending* stack = <Pending*> allocate(deepest * sizeof(Pending) + n_masks * sizeof(tl_mask))
    cdef tl_mask* bits = <tl_mask*> ((<size_t> (stack + deepest) + 63) // 64 * 64)
    cdef tl_mask* votes = bits + 8 * n_features
    cdef tl_mask* won = votes + 8 * n_classes  # in one tree
    cdef tl_mask* winner
    cdef tl_mask reached
    for k in range(deepest):
        stack[k].mask = won + n_classes + k
    memset(bits, 0, n_features * TL_BATCH)
    try:
        with nogil:
            while claim(&worker, &start, &stop):
                for batch in range(start, stop):
                    first = batch * TL_BATCH
                    count = min(<Py_ssize_t> TL_BATCH, planes.shape[1] - first)
                    for k in range(n_features):
                        memcpy(bits + 8 * k, &planes[k, first], count)
                        rows.transpose(bits + 8 * k)
                    memset(votes, 0, n_classes * TL_BATCH)
                    for k in range(roots.shape[0]):
                        top, stack[0].node = 0, roots[k]
                        memset(stack[0].mask, 255, sizeof(tl_mask))
                        memset(won, 0, n_classes * sizeof(tl_mask))
                        while top >= 0:
                            node = stack[top].node
                            if node < 0:
                                winner, reached = won + winners[~node], stack[top].mask[0]
                                for i in range(TL_WORDS):
                                    winner.words[i] |= reached.words[i]
                                top -= 1
                                continue
                            sides = rows.part(
                                stack[top].mask, stack[top + 1].mask, bits + 8 * features[node],
                                thresholds[node],
                            )
                            stack[top].node = children[node, 0]
                            stack[top + 1].node = children[node, 1]
                            if sides == 2:
                                stack[top], stack[top + 1] = stack[top + 1], stack[top]
                            top += sides == 3
                        for label in range(n_classes):
                            rows.count(votes + 8 * label, won + label)
                    for label in range(n_classes):
                        rows.transpose(votes + 8 * label)
                        memcpy(&out[label, first], votes + 8 * label, count)
    finally:
        free(stack)
