/* Part of body.h: squared Euclidean distance, filtered by a register tile of dot products.
 *
 * With q and p taken from the leaf's centre, a distance is base + |q|^2 + 2t, where
 * t = |p|^2 / 2 - q.p. The tile computes t in float32. Over n axes its rounding error, with that
 * of converting q, p and the threshold, is below g (R^2 / 2 + |q| R), where R is the leaf's radius
 * and g = (n + 8) u / (1 - (n + 8) u) for u = 2^-24 (the usual bound for an inner product: Higham,
 * Accuracy and Stability of Numerical Algorithms, section 3.1). Each lane's threshold is raised by
 * that much, so a row within the bound is always a hit.
 */

enum { PANEL_VECTORS = TL_PANEL / FLOATS, TILE_VECTORS = TILE_PANELS * PANEL_VECTORS };

enum { FEW_HITS = 2 }; /* which are measured sooner than they are ordered */

/* What one leaf's scan knows about each lane. */
typedef struct {
    double offset[TL_LANES]; /* threshold = (bound * stretch + offset) * half_scale2 */
    float threshold[TL_LANES];
    double doubt[TL_LANES]; /* between the least and the most that a value's distance can be */
    double half_scale2, slope; /* slope = 1 / half_scale2 */
    /* For codes, whose margin is each row's own: the factors of its norm and of its error, and the
     * share of the margin that a guess adds back. */
    float per_norm[TL_LANES], per_error[TL_LANES];
    double likely;
} filter;

#include "shortlist.h"
#include "estimates.h"
#include "guesses.h"

/* Centre the lanes on the leaf and set their thresholds. vd_min(x, limit) gives the limit when x
 * is NaN, so whatever overflows on the way ends as a threshold that lets everything through. */
INLINE void prepare(filter *f, tl_block *block, uint64_t lanes, const tl_leaf *leaf,
                    const double *base) {
    const double u = (double)(leaf->n_axes + 8) * (FLT_EPSILON / 2), g = u / (1 - u);
    const vd radius = vd_set(leaf->radius), scale = vd_set(leaf->scale);
    /* A query is clamped at 1e30 leaf widths, to keep t finite. That far out the float64 margin,
     * a share of |q|^2, exceeds any t, so the threshold's sign alone decides. */
    const vd far = vd_set(1e30), minus_far = vd_set(-1e30);
    f->half_scale2 = leaf->scale * leaf->scale / 2;
    f->slope = block->shortlists ? 1 / f->half_scale2 : 0;
    EACH_VECTOR(first, lanes) {
        vd norm = vd_set(0);
        for (ptrdiff_t a = 0; a < leaf->n_axes; a++) {
            const vd query = vd_load(block->columns + leaf->axes[a].feature * TL_STRIDE + first);
            const vd minus_q = vd_sub(vd_set(leaf->centre[a]), query);
            norm = vd_add(norm, vd_mul(minus_q, minus_q));
            vd_store_floats(block->centred + a * TL_STRIDE + first,
                            vd_max(vd_min(vd_mul(minus_q, scale), far), minus_far));
        }
        const vd margin = vd_mul(vd_set(g * leaf->radius), vd_fma(vd_set(2), vd_sqrt(norm), radius));
        const vd offset = vd_fma(vd_add(vd_load(base + first), norm), vd_set(block->stretch - 2),
                                 vd_add(margin, vd_set(block->slack)));
        const vd room = vd_fma(vd_load(block->bound + first), vd_set(block->stretch), offset);
        vd_store(f->offset + first, offset);
        const vd centre = vd_mul(vd_add(vd_load(base + first), norm), vd_set(block->stretch));
        if (block->shortlists) vd_store(f->doubt + first, vd_mul(vd_set(2), vd_add(offset, centre)));
        vd_store_floats(f->threshold + first,
                        vd_max(vd_min(vd_mul(room, vd_set(f->half_scale2)), vd_set(FLT_MAX)),
                               vd_set(-FLT_MAX)));
    }
}

INLINE float threshold_of(const filter *f, const tl_block *block, int lane) {
    const double value = (block->bound[lane] * block->stretch + f->offset[lane]) * f->half_scale2;
    return value < FLT_MAX ? (value > -FLT_MAX ? (float)value : -FLT_MAX) : FLT_MAX;
}

/* Compute t for `n_rows` lanes by `n_panels` panels, which start at `column` of the strip. The
 * values leave the registers only if one is a hit; returns whether they did. */
INLINE int tile(const int n_rows, const int n_panels, const float *centred, const uint8_t *lane,
                const float *threshold, const float *panels, ptrdiff_t n_axes,
                const float *ahead, float values[][TL_STRIP], int column) {
    const int n_vectors = n_panels * PANEL_VECTORS;
    const float *query[TILE_ROWS], *rows[TILE_VECTORS];
    vf t[TILE_ROWS][TILE_VECTORS];
    TL_UNROLL for (int r = 0; r < n_rows; r++) query[r] = centred + lane[r];
    TL_UNROLL for (int v = 0; v < n_vectors; v++) {
        rows[v] = panels + v / PANEL_VECTORS * (n_axes + 1) * TL_PANEL + v % PANEL_VECTORS * FLOATS;
        TL_UNROLL for (int r = 0; r < n_rows; r++) t[r][v] = vf_load(rows[v]);
    }
    for (ptrdiff_t a = 0; a < n_axes; a++) {
        vf p[TILE_VECTORS];
        if (n_rows == TILE_ROWS) tl_prefetch_far(ahead + a * TL_PANEL);
        TL_UNROLL for (int v = 0; v < n_vectors; v++) p[v] = vf_load(rows[v] + (a + 1) * TL_PANEL);
        TL_UNROLL for (int r = 0; r < n_rows; r++) {
            const vf q = vf_set(query[r][a * TL_STRIDE]);
            TL_UNROLL for (int v = 0; v < n_vectors; v++) t[r][v] = vf_fma(q, p[v], t[r][v]);
        }
    }
    int hit = 0;
    TL_UNROLL for (int r = 0; r < n_rows; r++) {
        vf least = t[r][0];
        TL_UNROLL for (int v = 1; v < n_vectors; v++) least = vf_min(least, t[r][v]);
        hit |= (vf_at_most(least, vf_set(threshold[lane[r]])) != 0) << r;
    }
    if (hit)
        TL_UNROLL for (int r = 0; r < n_rows; r++)
            TL_UNROLL for (int v = 0; v < n_vectors; v++)
                vf_store(values[r] + column + v * FLOATS, t[r][v]);
    return hit;
}

INLINE uint64_t hits_in(const float *values, float threshold) {
    uint64_t hits = 0;
    TL_UNROLL for (int i = 0; i < TL_STRIP; i += FLOATS)
        hits |= (uint64_t)vf_at_most(vf_load(values + i), vf_set(threshold)) << i;
    return hits;
}

/* The rows of a strip whose keys the lane does not skip. */
INLINE uint64_t keys_wanted(const tl_block *block, int lane, const int32_t *keys) {
    const int32_t low = (int32_t)block->skip_low[lane], high = (int32_t)block->skip_high[lane];
    uint64_t wanted = 0;
    TL_UNROLL for (int i = 0; i < TL_STRIP; i += FLOATS)
        wanted |= (uint64_t)keys_outside(keys + i, low, high) << i;
    return wanted;
}

/* Measure a lane's hits in one strip. Taking the nearest first lowers the bound soonest, which
 * spares most of the others. */
TARGET static void settle(filter *f, tl_block *block, int lane, const float *values, uint64_t hits,
                          const int32_t *ids, const int32_t *keys, const tl_coded_strip *coded) {
    if (keys) hits &= keys_wanted(block, lane, keys);
    if (block->guessing) {
        guess_hits(f, block, lane, values, hits & hits_in(values, f->threshold[lane]), ids, coded);
        f->threshold[lane] = threshold_of(f, block, lane);
        return;
    }
    if (block->shortlists && !block->has_estimates && !block->wanted) {
        gather_hits(block, lane, hits & hits_in(values, f->threshold[lane]), ids);
        return;
    }
    if (block->shortlists && !block->has_estimates && f->half_scale2 && f->doubt[lane] < 1e280) {
        hits &= hits_in(values, f->threshold[lane]);
        list_hits(block, lane, values, hits, ids, -f->offset[lane], f->slope, f->doubt[lane]);
        f->threshold[lane] = threshold_of(f, block, lane);
        return;
    }
    if (!block->nearest_first && !block->has_estimates) {
        int32_t listed[TL_STRIP], count = 0;
        for (hits &= hits_in(values, f->threshold[lane]); hits; hits &= hits - 1)
            listed[count++] = ids[tl_lowest_bit(hits)];
        offer_measured(block, lane, listed, count);
        f->threshold[lane] = threshold_of(f, block, lane);
        return;
    }
    while ((hits &= hits_in(values, f->threshold[lane]))) {
        uint64_t nearest = hits;
        if (block->nearest_first && tl_count_bits(hits) > FEW_HITS) {
            vf least = vf_keep(vf_load(values), hits);
            TL_UNROLL for (int i = FLOATS; i < TL_STRIP; i += FLOATS)
                least = vf_min(least, vf_keep(vf_load(values + i), hits >> i));
            nearest &= hits_in(values, vf_least(least));
        }
        for (hits ^= nearest; nearest; nearest &= nearest - 1) {
            const int32_t id = ids[tl_lowest_bit(nearest)];
            if (block->has_estimates) {
                estimate(block, lane, id);
                continue;
            }
            const double distance = exact_distance(block, lane, id);
            if (distance <= block->bound[lane]) block->offer(block, lane, id, distance);
        }
        f->threshold[lane] = threshold_of(f, block, lane);
        if (!hits) break;
    }
}

/* Scan the strip that starts at row `start` for `n_rows` lanes, and meanwhile fetch the panel that
 * starts at row `next`: wide rows come from main memory. */
INLINE void strip(const int n_rows, filter *f, tl_block *block, const uint8_t *lane,
                  const tl_leaf *leaf, ptrdiff_t start, ptrdiff_t next, const int32_t *keys) {
    const ptrdiff_t n_axes = leaf->n_axes, left = leaf->count - start;
    const int width = left < TL_STRIP ? (int)left : TL_STRIP;
    const float *ahead = leaf->panels + (next < leaf->count ? next : start) * (n_axes + 1);
    float values[TILE_ROWS][TL_STRIP];
    uint64_t stored = 0;
    int hit = 0;
    for (int column = 0; column < width; column += TILE_PANELS * TL_PANEL) {
        const float *panels = leaf->panels + (start + column) * (n_axes + 1);
        int n_panels = (width - column + TL_PANEL - 1) / TL_PANEL, found;
        n_panels = n_panels < TILE_PANELS ? n_panels : TILE_PANELS;
#define TILE(n) \
    tile(n_rows, n, block->centred, lane, f->threshold, panels, n_axes, ahead, values, column)
        if (n_panels == TILE_PANELS) found = TILE(TILE_PANELS);
        else if (n_panels == 3) found = TILE(TILE_PANELS < 3 ? 1 : 3);
        else if (n_panels == 2) found = TILE(TILE_PANELS < 2 ? 1 : 2);
        else found = TILE(1);
        if (found) stored |= ~(uint64_t)0 >> (64 - n_panels * TL_PANEL) << column;
        hit |= found;
    }
    for (; hit; hit &= hit - 1) {
        const int r = tl_lowest_bit((uint64_t)hit);
        settle(f, block, lane[r], values[r], stored, leaf->ids + start, keys ? keys + start : NULL,
               NULL);
    }
}

TARGET static void scan_filtered(tl_block *block, uint64_t lanes, const tl_leaf *leaf,
                                 const double *base, const int32_t *keys) {
    filter f;
    uint8_t lane[TL_LANES];
    int count = 0;
    prepare(&f, block, lanes, leaf, base);
    for (; lanes; lanes &= lanes - 1) lane[count++] = (uint8_t)tl_lowest_bit(lanes);
    for (ptrdiff_t start = 0; start < leaf->count; start += TL_STRIP) {
        int i = 0;
        for (; i + TILE_ROWS <= count; i += TILE_ROWS) {
            const ptrdiff_t next = start + TL_STRIP + i / TILE_ROWS / 2 % 4 * TL_PANEL;
            strip(TILE_ROWS, &f, block, lane + i, leaf, start, next, keys);
        }
        for (; i + 2 <= count; i += 2) strip(2, &f, block, lane + i, leaf, start, start, keys);
        if (i < count) strip(1, &f, block, lane + i, leaf, start, start, keys);
    }
}
