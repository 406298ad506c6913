# How a kernel shares work and gets cancelled; the Python half is _runtime/threads.py.
#
#     def kernel(job, ...):
#         cdef Worker worker = join(job)
#         with nogil:
#             while claim(&worker, &start, &stop):
#                 ...                  # and pace(&worker) inside anything longer than 0.5 ms
#
# claim and pace raise when the job must end, so a kernel frees its memory in a `finally`.
# Beside a busy Python thread, the block keeps the GIL for its first few milliseconds (gil.h).

from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint64_t, uintptr_t


cdef extern from "portable.h" nogil:
    int64_t tl_fetch_add(int64_t* counter, int64_t n)
    int64_t tl_read_flag(int64_t* flag)
    int tl_lowest_bit(uint64_t bits)
    int tl_count_bits(uint64_t bits)
    void tl_prefetch(const void* address)
    double tl_seconds()


cdef extern from "gil.h" nogil:
    double TL_LONG_WAIT
    bint tl_keep_gil_if_contended(double* contended_until, double now)
    void tl_release_kept_gil()


cdef struct Worker:
    int64_t* shared  # the next unclaimed item, then the stop flag
    Py_ssize_t size
    Py_ssize_t grain
    PyObject* poll   # borrowed from the job; NULL on a helper thread
    double polled    # the time of the last poll
    double due       # and of the next
    int64_t* cancellations  # counted by Deadline.cancel
    int64_t seen            # their number at the last poll
    double keep_gil_until   # 0 unless the kernel starts with the GIL held


cdef inline Worker join(object job) except *:
    cdef Worker worker
    shared, size, grain, poll, first_poll, (cancellations, seen), contended_until = job
    worker.shared = <int64_t*> <uintptr_t> shared.buffer_info()[0]
    worker.size = size
    worker.grain = grain
    worker.poll = NULL if poll is None else <PyObject*> poll
    worker.polled = tl_seconds()
    worker.due = worker.polled + first_poll
    worker.cancellations = <int64_t*> <uintptr_t> cancellations.buffer_info()[0]
    worker.seen = seen
    worker.keep_gil_until = 0
    if poll is not None and tl_keep_gil_if_contended(
        <double*> <uintptr_t> contended_until.buffer_info()[0], worker.polled
    ):
        worker.keep_gil_until = worker.polled + TL_LONG_WAIT
    return worker


cdef inline int pace(Worker* worker) except -1 nogil:
    """Raise if the job must end. Costs about 30 ns, so call it every 10 to 500 microseconds.

    A busy Python thread makes each poll wait for the GIL. So there is one only when the time is
    up, when any deadline was cancelled, and now and then for Ctrl-C.
    """
    cdef double seconds
    if worker.poll == NULL:
        if tl_read_flag(worker.shared + 1):
            with gil:
                raise InterruptedError("the job was stopped")
        return 0
    cdef double now = tl_seconds()
    if 0 < worker.keep_gil_until < now:
        tl_release_kept_gil()
    cdef int64_t cancellations = tl_read_flag(worker.cancellations)
    if cancellations != worker.seen or not worker.polled <= now < worker.due:
        worker.seen = cancellations
        with gil:
            PyErr_CheckSignals()
            seconds = (<object> worker.poll)()
        worker.polled = tl_seconds()
        worker.due = worker.polled + seconds
    return 0


cdef inline int claim(Worker* worker, Py_ssize_t* start, Py_ssize_t* stop) except -1 nogil:
    """Take the next range of items; false when none is left."""
    start[0] = tl_fetch_add(worker.shared, worker.grain)
    if start[0] >= worker.size:
        return False
    stop[0] = min(start[0] + worker.grain, worker.size)
    pace(worker)
    return True
