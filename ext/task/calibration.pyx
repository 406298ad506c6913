"""Fit ``softmax(slope * scores + lean * direction + offsets)`` by Newton's method.

The log loss is convex in the slope and the lean. It is least where the probabilities expect the
mean score and the mean direction that the labels have; the caller gives those as `aims`.
"""

from job cimport Worker, claim, join, pace
from libc.math cimport fabs, logf
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

cdef enum:
    BLOCK = 128  # rows at once, so that the loops over them become vector code
    MOST_STEPS = 12


cdef struct Problem:
    Py_ssize_t n_classes, n_rows
    const float* scores  # classes x rows, as `proba` is
    const double* weights  # which sum to 1
    const double* direction
    const double* offsets
    double[3] aims  # the labels' mean score, direction and offset
    double[2] ridge
    float* proba


cdef struct Point:
    double slope, lean, loss
    double[2] gradient
    double[3] hessian


cdef inline float exp_of_negative(float x) noexcept nogil:
    """Return exp(max(x, -30)) to 3e-7 of itself, for x <= 0. It has no branch and no call."""
    cdef int32_t bits
    cdef float power
    memcpy(&bits, &x, 4)  # compared as whole numbers, which compilers dare to vectorise
    bits = min(bits & 0x7FFFFFFF, 0x41F00000)
    memcpy(&x, &bits, 4)
    bits = <int32_t> (x * <float> 1.442695041 + <float> 0.5)
    x = <float> bits * <float> 0.693359375 - x - <float> bits * <float> 2.12194440e-4
    bits = (127 - bits) << 23
    memcpy(&power, &bits, 4)
    return power * (<float> 1.0 + x * (<float> 1.0 + x * (<float> 0.5 + x * (
        <float> (1.0 / 6) + x * (<float> (1.0 / 24) + x * (
            <float> (1.0 / 120) + x * <float> (1.0 / 720)))))))


cdef int evaluate(Worker* worker, const Problem* problem, Point* point) except -1 nogil:
    """Fill in the loss, its derivatives and the probabilities."""
    cdef float[BLOCK] top, total, mean, lean, square, both, lean_square
    cdef float slope = <float> point.slope, bias, toward, p, gap
    cdef double weight, log_total = 0, score = 0, direction = 0
    cdef double[3] bend = [problem.ridge[0] + 1e-6, 0, problem.ridge[1] + 1e-6]
    cdef Py_ssize_t block, first, size, k, i
    cdef const float* scores
    cdef float* proba
    for block in range((problem.n_rows + BLOCK - 1) // BLOCK):
        if block * problem.n_classes % 256 < problem.n_classes:
            pace(worker)
        first = block * BLOCK
        size = min(<Py_ssize_t> BLOCK, problem.n_rows - first)
        for i in range(size):
            top[i] = <float> -3e38
            total[i] = mean[i] = lean[i] = square[i] = both[i] = lean_square[i] = 0
        for k in range(problem.n_classes):
            scores = problem.scores + k * problem.n_rows + first
            proba = problem.proba + k * problem.n_rows + first
            bias = <float> (point.lean * problem.direction[k] + problem.offsets[k])
            for i in range(size):
                proba[i] = slope * scores[i] + bias
                top[i] = max(top[i], proba[i])
        for k in range(problem.n_classes):
            scores = problem.scores + k * problem.n_rows + first
            proba = problem.proba + k * problem.n_rows + first
            for i in range(size):
                proba[i] = p = exp_of_negative(proba[i] - top[i])
                total[i] += p
                mean[i] += p * scores[i]
        for i in range(size):
            mean[i] /= total[i]
        for k in range(problem.n_classes):
            scores = problem.scores + k * problem.n_rows + first
            proba = problem.proba + k * problem.n_rows + first
            toward = <float> problem.direction[k]
            for i in range(size):
                proba[i] = p = proba[i] / total[i]
                gap = scores[i] - mean[i]
                lean[i] += p * toward
                square[i] += p * gap * gap
                both[i] += p * gap * toward
                lean_square[i] += p * toward * toward
        for i in range(size):
            weight = problem.weights[first + i]
            log_total += weight * (<double> top[i] + logf(total[i]))
            score += weight * mean[i]
            direction += weight * lean[i]
            bend[0] += weight * square[i]
            bend[1] += weight * both[i]
            bend[2] += weight * max(lean_square[i] - <double> lean[i] * lean[i], 0.0)
    point.hessian = bend
    point.gradient[0] = score - problem.aims[0] + problem.ridge[0] * point.slope
    point.gradient[1] = direction - problem.aims[1] + problem.ridge[1] * point.lean
    point.loss = (
        log_total - problem.aims[2]
        + point.slope * (problem.ridge[0] * point.slope / 2 - problem.aims[0])
        + point.lean * (problem.ridge[1] * point.lean / 2 - problem.aims[1])
    )
    return 0


cdef int minimise(
    Worker* worker, const Problem* problem, Point* best, double negligible
) except -1 nogil:
    """Step until less than a `negligible` share of the loss is left to gain."""
    cdef Point trial
    cdef double slope, lean, ratio
    cdef int _, _tries
    evaluate(worker, problem, best)
    for _ in range(MOST_STEPS):
        ratio = best.hessian[1] / best.hessian[2]
        slope = (best.gradient[0] - ratio * best.gradient[1]) / max(
            best.hessian[0] - ratio * best.hessian[1], 1e-6
        )
        if slope > best.slope:  # it stays positive; go part of the way to zero
            slope = 0.8 * best.slope
        lean = best.gradient[1] / best.hessian[2] - ratio * slope
        if not best.gradient[0] * slope + best.gradient[1] * lean > 2 * negligible * best.loss:
            break
        for _tries in range(6):
            trial.slope, trial.lean = best.slope - slope, best.lean - lean
            evaluate(worker, problem, &trial)
            if trial.loss < best.loss:
                best[0] = trial
                break
            slope, lean = 0.3 * slope, 0.3 * lean
        else:
            return evaluate(worker, problem, best)  # for its probabilities
    return 0


def fit(job, const float[:, ::1] scores, const double[::1] weights, const double[::1] direction,
        const double[::1] offsets, aims, ridge, start, float[:, ::1] proba):
    """Return the slope and the lean, from those at the `start`, and fill `proba`."""
    cdef Worker worker = join(job)
    cdef Problem problem
    cdef Point point
    problem.n_classes, problem.n_rows = scores.shape[0], scores.shape[1]
    problem.scores, problem.weights, problem.proba = &scores[0, 0], &weights[0], &proba[0, 0]
    problem.direction, problem.offsets = &direction[0], &offsets[0]
    problem.aims, problem.ridge = aims, ridge
    point.slope, point.lean = start
    with nogil:
        minimise(&worker, &problem, &point, 2e-4)
    return point.slope, point.lean


def fit_pairs(job, const double[:, ::1] margins, const double[::1] weights,
              const int64_t[::1] class_starts, const int64_t[:, ::1] pairs, double[:, ::1] out):
    """Fit each pair as two classes, the first with the margins as its scores and the other with 0.

    `margins` has LIBSVM's layout (svm/smo.pyx). Rows of weight 0 are left out.
    """
    cdef Worker worker = join(job)
    cdef Py_ssize_t start, stop, pair, side, own, t, n, most = weights.shape[0] + 1
    cdef const double* given[2]
    cdef double[2] totals, counts, targets
    cdef double[2] direction = [1, 0], offsets = [0, 0]
    cdef double unit
    cdef Problem problem
    cdef Point point
    cdef double* shares = <double*> malloc(most * (sizeof(double) + 4 * sizeof(float)))
    if shares == NULL:
        raise MemoryError
    cdef float* scores = <float*> (shares + most)
    problem.n_classes, problem.scores, problem.proba = 2, scores, scores + 2 * most
    problem.weights, problem.direction, problem.offsets = shares, direction, offsets
    problem.ridge = [1e-9, 1e-9]
    try:
        with nogil:
            while claim(&worker, &start, &stop):
                for pair in range(start, stop):
                    given[0] = &margins[pairs[pair, 1] - 1, 0]
                    given[1] = &margins[pairs[pair, 0], 0]
                    unit = 0
                    for side in range(2):
                        own, totals[side], counts[side] = pairs[pair, side], 1e-300, 0
                        for t in range(class_starts[own], class_starts[own + 1]):
                            if weights[t]:
                                totals[side] += weights[t]
                                counts[side] += 1
                                unit += weights[t] * fabs(given[side][t])
                        # Platt's targets allow for one unseen row of the other class.
                        targets[side] = fabs(1 - side - 1 / (max(totals[side], counts[side]) + 2))
                    unit = max(unit / (totals[0] + totals[1]), 1e-12)  # the mean margin
                    problem.n_rows, n = <Py_ssize_t> (counts[0] + counts[1]), 0
                    problem.aims = [0, 0, 0]
                    for side in range(2):
                        own = pairs[pair, side]
                        for t in range(class_starts[own], class_starts[own + 1]):
                            if weights[t]:
                                shares[n] = weights[t] / (totals[0] + totals[1])
                                scores[n] = <float> max(min(given[side][t] / unit, 1e9), -1e9)
                                scores[problem.n_rows + n] = 0
                                problem.aims[0] += shares[n] * targets[side] * scores[n]
                                problem.aims[1] += shares[n] * targets[side]
                                n += 1
                    point.slope, point.lean = 1, 0
                    minimise(&worker, &problem, &point, 1e-9)
                    out[pair, 0], out[pair, 1] = max(point.slope, 0.01) / unit, point.lean
    finally:
        free(shares)
