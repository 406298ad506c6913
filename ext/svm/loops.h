/* The loops of gaussian.h, written once. Each instruction set's file defines the vector
 * operations (gaussian_baseline.c spells out their meaning) and then includes this one. */
#include "gaussian.h"

#define INLINE TARGET TL_INLINE
enum { VECTORS = TL_POINTS / FLOATS };

/* Return 2^x - 1 for x <= 0. With x = whole + rest, that is 2^whole (2^rest - 1) + 2^whole - 1. */
INLINE vf power_less_one(vf x) {
    /* Adding 1.5 * 2^23 rounds to a whole number; with the 127, its low bits are an exponent. */
    const vf shift = vf_set(12582912.0f + 127);
    static const float taylor[] = {1.52527338e-5f, 1.54035304e-4f, 1.33335581e-3f, 9.61812911e-3f,
                                   5.55041087e-2f, 2.40226507e-1f, 6.93147181e-1f}; /* ln(2)^k/k! */
    x = vf_max(x, vf_set(-40));
    const vf shifted = vf_add(x, shift), rest = vf_sub(x, vf_sub(shifted, shift));
    const vf power = vf_as_exponent(shifted);
    vf series = vf_set(taylor[0]);
    TL_UNROLL for (int k = 1; k < 7; k++) series = vf_fma(series, rest, vf_set(taylor[k]));
    return vf_fma(power, vf_mul(series, rest), vf_sub(power, vf_set(1)));
}

/* The register tile: squared distances from `n_rows` points to a panel. */
INLINE void tile(const float *const *rows, const int n_rows, const float *panel, ptrdiff_t width,
                 float *out) {
    vf sum[TILE_ROWS][VECTORS];
    TL_UNROLL for (int r = 0; r < n_rows; r++)
        TL_UNROLL for (int v = 0; v < VECTORS; v++) sum[r][v] = vf_set(0);
    for (ptrdiff_t feature = 0; feature < width; feature++, panel += TL_POINTS)
        TL_UNROLL for (int v = 0; v < VECTORS; v++) {
            const vf column = vf_load(panel + v * FLOATS);
            TL_UNROLL for (int r = 0; r < n_rows; r++) {
                const vf difference = vf_sub(vf_set(rows[r][feature]), column);
                sum[r][v] = vf_fma(difference, difference, sum[r][v]);
            }
        }
    TL_UNROLL for (int r = 0; r < n_rows; r++)
        TL_UNROLL for (int v = 0; v < VECTORS; v++)
            vf_store(out + r * TL_POINTS + v * FLOATS, sum[r][v]);
}

TARGET static void distances(const float *point, const float *panels, ptrdiff_t n_panels,
                             ptrdiff_t width, float *out) {
    for (ptrdiff_t p = 0; p < n_panels; p++)
        tile(&point, 1, panels + p * width * TL_POINTS, width, out + p * TL_POINTS);
}

TARGET static void exponentiate(float *values, ptrdiff_t count, double gamma) {
    const vf factor = vf_set((float)(-1.4426950408889634 * gamma));
    for (ptrdiff_t t = 0; t < count; t += FLOATS)
        vf_store(values + t, power_less_one(vf_mul(vf_load(values + t), factor)));
}

INLINE void add_panel(double *sums, const float *values, double weight) {
    TL_UNROLL for (int t = 0; t < TL_POINTS; t += DOUBLES)
        vd_store(sums + t, vd_fma(vd_load_floats(values + t), vd_set(weight), vd_load(sums + t)));
}

TARGET static void add_row(double *sums, const float *values, ptrdiff_t count, double weight) {
    for (ptrdiff_t t = 0; t < count; t += TL_POINTS) add_panel(sums + t, values + t, weight);
}

TARGET static void expand(const tl_terms *terms, ptrdiff_t first, ptrdiff_t stop,
                          const float *panel, double gamma, double *sums) {
    enum { BATCH = 8 * TILE_ROWS }; /* long enough for the three steps each to fill the pipeline */
    float values[BATCH * TL_POINTS];
    for (; first < stop; first += BATCH) {
        const ptrdiff_t count = stop - first < BATCH ? stop - first : BATCH;
        for (ptrdiff_t top = 0; top < count; top += TILE_ROWS) {
            const float *rows[TILE_ROWS];
            for (int r = 0; r < TILE_ROWS; r++) {
                const ptrdiff_t row = first + (top + r < count ? top + r : top);
                rows[r] = terms->points + (terms->ids ? terms->ids[row] : row) * terms->width;
            }
            tile(rows, TILE_ROWS, panel, terms->width, values + top * TL_POINTS);
        }
        exponentiate(values, count * TL_POINTS, gamma);
        for (ptrdiff_t r = 0; r < count; r++) {
            const float *row = values + r * TL_POINTS;
            if (!terms->starts) {
                add_panel(sums, row, terms->weights[first + r]);
                continue;
            }
            for (int64_t k = terms->starts[first + r]; k < terms->starts[first + r + 1]; k++)
                add_panel(sums + (ptrdiff_t)terms->sums[k] * TL_POINTS, row, terms->weights[k]);
        }
    }
}

/* Return the first place in the scratch array that holds the least lane of `least`. */
INLINE ptrdiff_t place_of(const tl_scan *scan, vf least) {
    const vf wanted = vf_set(vf_least(least));
    for (ptrdiff_t t = 0; t < scan->count; t += FLOATS) {
        const unsigned found = vf_at_most(vf_load(scan->scratch + t), wanted);
        if (found) return t + tl_lowest_bit(found);
    }
    return 0;
}

TARGET static ptrdiff_t move(const tl_scan *state, const float *rising, const float *falling,
                             float step) {
    const tl_scan scan = *state; /* a copy, which the stores below cannot change */
    vf least = vf_set(INFINITY);
    for (ptrdiff_t t = 0; t < scan.count; t += FLOATS) {
        const vf change = vf_sub(vf_load(rising + t), vf_load(falling + t));
        const vf gradient = vf_fma(change, vf_set(step), vf_load(scan.gradient + t));
        const vf barred = vf_add(gradient, vf_load(scan.rise_bar + t));
        vf_store(scan.gradient + t, gradient);
        vf_store(scan.scratch + t, barred);
        least = vf_min(least, barred);
    }
    return place_of(&scan, least);
}

TARGET static ptrdiff_t partner(const tl_scan *state, ptrdiff_t row, const float *values,
                                float *gap) {
    const tl_scan scan = *state;
    const vf own = vf_set(scan.gradient[row]), own_diagonal = vf_set(scan.diagonal[row]);
    vf steepest = vf_set(0), least = vf_set(0);
    for (ptrdiff_t t = 0; t < scan.count; t += FLOATS) {
        const vf barred = vf_sub(vf_load(scan.gradient + t), vf_load(scan.fall_bar + t));
        const vf slope = vf_min(vf_sub(own, barred), vf_set(0));
        const vf diagonals = vf_add(own_diagonal, vf_load(scan.diagonal + t));
        const vf bend = vf_sub(vf_add(vf_load(values + t), vf_load(values + t)), diagonals);
        /* The bend is minus the curvature, so this is twice the change in the objective. */
        const vf change = vf_div(vf_mul(slope, slope), vf_min(bend, vf_set(-TL_LEAST_CURVATURE)));
        vf_store(scan.scratch + t, change);
        steepest = vf_min(steepest, slope);
        least = vf_min(least, change);
    }
    *gap = -vf_least(steepest);
    return place_of(&scan, least);
}

const tl_gaussian LOOPS = {distances, exponentiate, expand, add_row, move, partner};
