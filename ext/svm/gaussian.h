/* The vector loops of the Gaussian SVM: kernel values, sums of them, and the two scans of SMO.
 *
 * A kernel value is kept as exp(-gamma d^2) - 1. An SVM's coefficients add up to 0, so the shift
 * changes no margin, and it leaves float32 its full precision when gamma is small. Distances are
 * sums of squared differences, which nothing cancels in. Sums of kernel values are float64.
 *
 * No lane depends on another, so every instruction set with a fused multiply-add gives the same
 * bits.
 */
#ifndef TL_GAUSSIAN_H
#define TL_GAUSSIAN_H

#include <stddef.h>
#include <stdint.h>

/* A panel holds this many points, feature by feature. Arrays below are padded to a multiple. */
enum { TL_POINTS = 32 };

/* Stands in for the curvature between two equal points, as in LIBSVM. */
#define TL_LEAST_CURVATURE 1e-12f

/* Some rows of a matrix of points, each with the terms that it adds to the sums. */
typedef struct {
    const float *points;
    ptrdiff_t width;
    const int32_t *ids;      /* the rows, or NULL for all in order */
    const int64_t *starts;   /* where each row's terms begin; NULL if it has one, in sum 0 */
    const int32_t *sums;     /* for each term, its sum */
    const double *weights;   /* and its coefficient */
} tl_terms;

/* The state of SMO's inner loop. A bar is 0 where the move is allowed, else infinite. */
typedef struct {
    ptrdiff_t count; /* a multiple of 16 */
    float *gradient, *rise_bar, *fall_bar, *diagonal, *scratch;
} tl_scan;

typedef struct {
    /* Write the squared distances from `point` to the points of `n_panels` panels. */
    void (*distances)(const float *point, const float *panels, ptrdiff_t n_panels, ptrdiff_t width,
                      float *out);
    /* Turn squared distances into kernel values, in place. */
    void (*exponentiate)(float *values, ptrdiff_t count, double gamma);
    /* Add the terms of rows `first` to `stop` to `sums`, which holds TL_POINTS values a sum. */
    void (*expand)(const tl_terms *terms, ptrdiff_t first, ptrdiff_t stop, const float *panel,
                   double gamma, double *sums);
    /* sums += weight * values */
    void (*add_row)(double *sums, const float *values, ptrdiff_t count, double weight);
    /* Add step * (rising - falling) to the gradient; return the steepest row that may rise. */
    ptrdiff_t (*move)(const tl_scan *scan, const float *rising, const float *falling, float step);
    /* Return the row whose fall gains most with the rise of `row`; `gap` is the worst violation. */
    ptrdiff_t (*partner)(const tl_scan *scan, ptrdiff_t row, const float *values, float *gap);
} tl_gaussian;

/* The loops for an instruction set that _simd.level() named. */
const tl_gaussian *tl_gaussian_for(const char *level);

#endif
