# Threads that share short phases of work; team.h explains each part.

from libc.stdint cimport int64_t


cdef extern from "team.h" nogil:
    enum:
        TL_STOPPED

    ctypedef struct tl_poll:
        int (*ask)(void*) except -1 nogil
        void* worker

    ctypedef struct tl_team:
        int64_t is_over
        int n_seats
        tl_poll poll

    ctypedef void (*tl_task)(void*, Py_ssize_t, int) noexcept nogil
    int tl_share(tl_team*, tl_task, void* context, Py_ssize_t count, bint may_stop) except -1
    void tl_help(tl_team*)
    void tl_ordered_set(int64_t*, int64_t)
