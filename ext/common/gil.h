/* Lets a short kernel keep the GIL while a busy Python thread competes for it.
 *
 * Such a thread gives the GIL back only after a switch interval, 5 ms, which many kernels never
 * need. Whoever waits that long marks the next 0.1 s as contended. In that time a job's first
 * `with nogil` block starts with the GIL held, and `pace` releases it if the work proves long. At
 * other times nothing changes, so threads that mostly run kernels still run side by side.
 *
 * Cython writes `with nogil` as the two calls that are redefined at the end.
 */
#ifndef TL_GIL_H
#define TL_GIL_H

#include <Python.h>

#include "portable.h"

#define TL_LONG_WAIT 0.004
#define TL_CONTENDED_FOR 0.1

#ifdef _MSC_VER
#define TL_THREAD_LOCAL __declspec(thread)
#else
#define TL_THREAD_LOCAL _Thread_local
#endif

static TL_THREAD_LOCAL struct {
    double *contended_until; /* shared by all threads and modules; used only with the GIL held */
    int armed, holding;
    PyThreadState *released; /* by a block that started with the GIL held */
} tl_gil;

/* Begin a job's part on this thread. Returns whether its next block will keep the GIL. */
static inline int tl_keep_gil_if_contended(double *contended_until, double now) {
    tl_gil.contended_until = contended_until;
    return tl_gil.armed = now < *contended_until && !tl_gil.holding && !tl_gil.released;
}

static inline void tl_release_kept_gil(void) {
    if (tl_gil.holding) tl_gil.released = PyEval_SaveThread();
    tl_gil.holding = 0;
}

static inline PyThreadState *tl_enter_nogil(void) {
    tl_gil.holding = tl_gil.armed;
    tl_gil.armed = 0;
    return tl_gil.holding ? (PyThreadState *)&tl_gil : PyEval_SaveThread();
}

static inline void tl_leave_nogil(PyThreadState *state) {
    if (state == (PyThreadState *)&tl_gil) {
        state = tl_gil.released;
        tl_gil.released = NULL;
        tl_gil.holding = 0;
        if (!state) return;
    }
    const double asked = tl_seconds();
    PyEval_RestoreThread(state);
    /* A wait within a contended time may be for one of our own kernels, so it proves nothing. */
    double *until = tl_gil.contended_until;
    if (until && asked > *until && tl_seconds() > asked + TL_LONG_WAIT)
        *until = asked + TL_CONTENDED_FOR;
}

#define PyEval_SaveThread tl_enter_nogil
#define PyEval_RestoreThread tl_leave_nogil

#endif
