"""Single passes over the user's input: group equal labels, and find a value that is not finite.

Each is one native call, since this work comes before the first model and, beside a busy Python
thread, every call of NumPy on a large array waits a switch interval for the GIL.
"""

from cpython.exc cimport PyErr_Clear
from cpython.object cimport PyObject
from job cimport Worker, join, pace
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy, memset


cdef extern from "Python.h":
    bint is_text "PyUnicode_CheckExact" (PyObject* item)
    const char* utf8_of "PyUnicode_AsUTF8AndSize" (PyObject* item, Py_ssize_t* size)


cdef enum:
    SLOT_BITS = 14  # of the table of recent labels, which stays in the cache
    CHUNK = 16384   # values between two looks at the deadline
    LABELS = 1 << 19  # and labels

cdef uint64_t GOLDEN = 0x9E3779B97F4A7C15


cdef struct Slot:
    const void* item  # NULL if empty
    Py_ssize_t kind   # the length of a text, or -1 for another object
    uint64_t word
    int32_t code


cdef inline uint64_t word_of(const uint8_t* item, Py_ssize_t size) noexcept:
    """Return up to eight bytes as they are, or a hash of more."""
    cdef uint64_t word = 0, total = 0
    cdef uint32_t half
    cdef Py_ssize_t at = 0
    while at + 8 <= size:
        memcpy(&word, item + at, 8)
        total = (total ^ (total >> 32)) * GOLDEN + word
        at += 8
    if at + 4 <= size:
        memcpy(&half, item + at, 4)
        total = total * GOLDEN + half
        at += 4
    while at < size:
        total = (total << 8 | total >> 56) ^ item[at]
        at += 1
    return total


def group_bytes(const uint8_t[:, :] items, int32_t[::1] codes, checkpoint):
    """Number the rows of `items`, each contiguous, as they first appear; return those rows."""
    cdef Py_ssize_t i, n_items = items.shape[0], size = items.shape[1], stride = items.strides[0]
    cdef const uint8_t* item
    cdef uint64_t word
    cdef Slot* slot
    cdef int bits = 6 if items.shape[0] < 1024 else SLOT_BITS
    cdef dict numbers = {}
    cdef list firsts = []
    if not (size and n_items):  # every label is the empty string
        codes[:] = 0
        return [0][: items.shape[0]]
    cdef const uint8_t* first = &items[0, 0]
    cdef Slot* slots = <Slot*> calloc(1 << bits, sizeof(Slot))
    if slots == NULL:
        raise MemoryError
    try:
        for i in range(n_items):
            if i % LABELS == LABELS - 1:
                checkpoint()
            item = first + i * stride
            # With a constant size, `word_of` becomes one load.
            word = item[0] if size == 1 else word_of(item, 8) if size == 8 else word_of(item, size)
            slot = slots + (word * GOLDEN >> (64 - bits))
            if slot.item == NULL or slot.word != word or size > 8 and memcmp(slot.item, item, size):
                slot.item, slot.word = item, word
                slot.code = numbers.setdefault((<const char*> item)[:size], len(firsts))
                if slot.code == len(firsts):
                    firsts.append(i)
            codes[i] = slot.code
    finally:
        free(slots)
    return firsts


def group_objects(labels, int32_t[::1] codes, checkpoint):
    """Do the same for a 1-D array of objects. Text met lately is known without Python's hash."""
    cdef char* first = <char*> <uintptr_t> labels.__array_interface__["data"][0]
    cdef Py_ssize_t i, kind, size = 0, stride = labels.strides[0]
    cdef PyObject* item
    cdef const char* text
    cdef Slot slots[4096]
    cdef Slot* slot
    cdef dict numbers = {}
    cdef list firsts = []
    memset(slots, 0, sizeof(slots))
    for i in range(codes.shape[0]):
        if i % LABELS == LABELS - 1:
            checkpoint()
        memcpy(&item, first + i * stride, sizeof(item))
        text = utf8_of(item, &size) if is_text(item) else NULL
        kind = size
        if text == NULL:  # its address stands for it
            PyErr_Clear()
            text, size, kind = first + i * stride, sizeof(item), -1
        slot = slots + (word_of(<const uint8_t*> text, size) * GOLDEN >> 52)
        if slot.item == NULL or slot.kind != kind or memcmp(slot.item, text, size):
            slot.item, slot.kind = text, kind
            slot.code = numbers.setdefault(<object> item, len(firsts))
            if slot.code == len(firsts):
                firsts.append(i)
        codes[i] = slot.code
    return firsts


def renumber(int32_t[::1] codes, const int32_t[::1] numbers):
    """Replace each code by its entry in `numbers`."""
    cdef Py_ssize_t i
    for i in range(codes.shape[0]):
        codes[i] = numbers[codes[i]]


cdef inline bint is_finite(
    const char* values, Py_ssize_t count, Py_ssize_t stride, bint is_double
) noexcept nogil:
    """One more than an exponent of all ones carries into the next bit. The loops vectorise."""
    cdef uint64_t wide = 0
    cdef uint32_t narrow = 0
    cdef Py_ssize_t i
    if is_double:
        for i in range(count):
            wide |= ((<const uint64_t*> (values + i * stride))[0] >> 52 & 0x7FFu) + 1
        return not wide >> 11
    for i in range(count):
        narrow |= ((<const uint32_t*> (values + i * stride))[0] >> 23 & 0xFFu) + 1
    return not narrow >> 8


cdef Py_ssize_t scan(
    Worker* worker, const char* data, Py_ssize_t* shape, Py_ssize_t* strides, Py_ssize_t size
) except -2 nogil:
    cdef Py_ssize_t line, start, count, since = 0
    cdef const char* values
    cdef bint finite
    for line in range(shape[0]):
        start = 0
        while start < shape[1]:
            count = min(<Py_ssize_t> CHUNK, shape[1] - start)
            values = data + line * strides[0] + start * strides[1]
            if strides[1] != size:
                finite = is_finite(values, count, strides[1], size == 8)
            elif size == 8:
                finite = is_finite(values, count, 8, True)
            else:
                finite = is_finite(values, count, 4, False)
            if not finite:
                return line
            start += count
            since += count
            if worker != NULL and since >= CHUNK:
                since = 0
                pace(worker)
    return -1


def first_line_not_finite(job, X):
    """Return the first row of a float array with NaN or infinity, or -1. No job keeps the GIL."""
    cdef const char* data = <const char*> <uintptr_t> X.__array_interface__["data"][0]
    cdef Py_ssize_t shape[2]
    cdef Py_ssize_t strides[2]
    cdef Py_ssize_t line, size = X.itemsize
    cdef Worker worker
    shape[0], shape[1] = X.shape
    strides[0], strides[1] = X.strides
    if job is None:
        return scan(NULL, data, shape, strides, size)
    worker = join(job)
    with nogil:
        line = scan(&worker, data, shape, strides, size)
    return line
