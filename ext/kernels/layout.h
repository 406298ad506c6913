/* Lay queries and reference rows out as the kernel reads them. */
#ifndef TL_LAYOUT_H
#define TL_LAYOUT_H

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "../common/portable.h"
#include "kernels.h"

enum { TL_CACHE_LINE = 64, TL_CENTRE_SAMPLE = 8 };

static inline void *tl_aligned(void *memory) {
    return (char *)memory + (-(uintptr_t)memory & (TL_CACHE_LINE - 1));
}

/* The squared distance of two unit rows (sketch.pyx) is at most the cosine distance plus the slack,
 * and falls short of it by less than the stretch and the slack. */
#define TL_COSINE_STRETCH (1 + 1.0 / 2048)
#define TL_COSINE_SLACK(width) (1e-10 + (double)(width) * 1e-15)

/* Allocate the scratch of a block whose rows, views, `n_columns` and `slack_share` are set; nonzero
 * if memory ran out. Close it in either case. */
static inline int tl_open_block(tl_block *block, int metric) {
    const ptrdiff_t width = block->references.width;
    const size_t columns = (size_t)block->n_columns * TL_STRIDE;
    const size_t cells = (size_t)(block->walked.references.width + TL_CHUNK) * TL_STRIDE;
    block->is_cosine = metric == TL_COSINE;
    block->metric = block->is_cosine ? TL_SQUARED_EUCLIDEAN : metric;
    block->shortlists = NULL;
    block->guess_memory = NULL;
    block->estimates = block->guessing = 0;
    memset(block->listed, 0, sizeof block->listed);
    block->stretch = 1 + (double)(width + 8) * 2 * DBL_EPSILON;
    /* Below the slack, terms underflow and their rounding is no longer relative. */
    block->walked.slack = block->is_cosine        ? TL_COSINE_SLACK(width + 8)
                          : metric == TL_CHI_SQUARED ? 1e-140
                                                     : 1e-300;
    block->estimated.stretch = block->stretch, block->estimated.slack = block->walked.slack;
    if (!block->estimated.references.is_double && !block->estimated.queries.is_double) {
        const double units = (double)(width / 8 + 32) * FLT_EPSILON;
        block->estimated.stretch = (block->is_cosine ? TL_COSINE_STRETCH : 1) * exp(units);
        block->estimated.slack += (double)width * 4 * FLT_MIN;
    }
    for (int lane = 0; lane < TL_LANES; lane++)
        block->bound[lane] = block->skip_low[lane] = block->skip_high[lane] = -1;
    block->memory = malloc(columns * sizeof(double) + cells * sizeof(float) + TL_CACHE_LINE);
    if (!block->memory) return -1;
    block->columns = tl_aligned(block->memory);
    block->centred = (float *)(block->columns + columns);
    /* Narrow kernels compute unused lanes too, where stray subnormal numbers would slow them. */
    if (block->n_columns <= TL_NARROW) memset(block->columns, 0, columns * sizeof(double));
    return 0;
}

static inline void tl_close_block(tl_block *block) {
    free(block->memory);
    free(block->shortlists);
    free(block->guess_memory);
}

/* Start `lanes`, of the first `n_lanes`, guessing. Without the memory, it is only slower. */
static inline void tl_start_guessing(tl_block *block, uint64_t lanes, ptrdiff_t n_lanes) {
    const ptrdiff_t room = tl_guess_room(block->wanted), n_ranked = block->wanted + TL_PANEL;
    const ptrdiff_t each = 2 * room + n_ranked;
    if (!block->guess_memory) block->guess_memory = malloc((size_t)(n_lanes * each) * 4);
    block->guessing = block->guess_memory != NULL;
    for (; lanes && block->guessing; lanes &= lanes - 1) {
        const int lane = tl_lowest_bit(lanes);
        int32_t *lows = block->guess_memory + lane * each;
        float *ranked = (float *)(lows + 2 * room);
        for (ptrdiff_t i = 0; i < n_ranked; i++) ranked[i] = i ? INFINITY : -INFINITY;
        block->guesses[lane] =
            (tl_guesses){lows, lows + room, ranked, 0, block->bound[lane], 0, 0, 0};
    }
}

TL_INLINE void tl_transpose(tl_block *block, int count, const int is_double) {
    for (int first = 0; first < count; first += 8)
        for (ptrdiff_t f = 0; f < block->n_columns; f++)
            for (int lane = first; lane < first + 8; lane++)
                block->columns[f * TL_STRIDE + lane] =
                    tl_value(block->walked.query[lane], is_double, f);
}

/* The rounding in a sketch grows with the query's distance from the centre. */
static inline double tl_sketch_slack(const tl_block *block, int count) {
    double norms[TL_LANES] = {0}, largest = 0;
    for (ptrdiff_t f = 0; f < block->n_columns; f++) {
        const double *column = block->columns + f * TL_STRIDE;
        for (int lane = 0; lane < count; lane++) norms[lane] += column[lane] * column[lane];
    }
    for (int lane = 0; lane < count; lane++) largest = norms[lane] > largest ? norms[lane] : largest;
    return largest * block->slack_share + 1e-60;
}

/* Load the queries `ids` into the first `count` lanes, and return those lanes. */
static inline uint64_t tl_load(tl_block *block, const int32_t *ids, int count) {
    /* Vectors cover up to 8 lanes, so the last query fills the rest of its group. */
    for (int lane = 0; lane < (count + 7) / 8 * 8; lane++) {
        const int32_t id = ids[lane < count ? lane : count - 1];
        block->query[lane] = tl_row(&block->queries, id);
        block->estimated.query[lane] = tl_row(&block->estimated.queries, id);
        block->walked.query[lane] = tl_row(&block->walked.queries, id);
        tl_prefetch(block->walked.query[lane]);
    }
    if (block->walked.queries.is_double)
        tl_transpose(block, count, 1);
    else
        tl_transpose(block, count, 0);
    block->slack = block->walked.slack + (block->slack_share ? tl_sketch_slack(block, count) : 0);
    return ~(uint64_t)0 >> (TL_LANES - count);
}

/* Round a count of rows up to whole strips. */
static inline ptrdiff_t tl_strips(ptrdiff_t count) {
    return (count + TL_STRIP - 1) / TL_STRIP * TL_STRIP;
}

static inline size_t tl_coded_size(const tl_leaf *leaf, const tl_rows *rows) {
    const size_t width = (size_t)rows->width + 3; /* features come in fours */
    return (size_t)tl_strips(leaf->count) * (width + sizeof(tl_coded_strip) / TL_STRIP) +
           (width + TL_CHUNK) * (sizeof(double) + sizeof(float) + 1) + TL_CACHE_LINE;
}

static inline ptrdiff_t tl_padded(ptrdiff_t count) {
    return (count + TL_PANEL - 1) / TL_PANEL * TL_PANEL;
}

static inline size_t tl_packed_size(const tl_leaf *leaf) {
    return (size_t)tl_padded(leaf->count) * (size_t)(leaf->n_axes + 1) * sizeof(float) +
           (size_t)leaf->n_axes * sizeof(double) + TL_CACHE_LINE;
}

/* Write the panels and return the largest squared norm in them. */
TL_INLINE double tl_fill(const tl_leaf *leaf, const tl_rows *rows, float *panels,
                         const int is_double) {
    const ptrdiff_t n_axes = leaf->n_axes;
    double largest = 0;
    for (ptrdiff_t first = 0; first < leaf->count; first += TL_PANEL) {
        const void *row[TL_PANEL];
        double norm[TL_PANEL] = {0};
        float *panel = panels + first * (n_axes + 1);
        for (int i = 0; i < TL_PANEL; i++)
            row[i] = tl_row(rows, leaf->ids[first + i < leaf->count ? first + i : first]);
        for (ptrdiff_t a = 0; a < n_axes; a++) {
            const ptrdiff_t feature = leaf->axes[a].feature;
            const double centre = leaf->centre[a], scale = leaf->scale;
            for (int i = 0; i < TL_PANEL; i++) {
                const double value = (tl_value(row[i], is_double, feature) - centre) * scale;
                panel[(a + 1) * TL_PANEL + i] = (float)value;
                norm[i] += value * value;
            }
        }
        for (int i = 0; i < TL_PANEL; i++) {
            /* An infinite norm keeps the padding from ever being a hit. */
            panel[i] = first + i < leaf->count ? (float)(norm[i] / 2) : INFINITY;
            largest = norm[i] > largest ? norm[i] : largest;
        }
    }
    return largest;
}

/* Fill in the rest of a leaf that has its rows and axes, using tl_packed_size bytes of `memory`. */
static inline void tl_pack(tl_leaf *leaf, const tl_rows *rows, void *memory) {
    float *panels = tl_aligned(memory);
    double *centre = (double *)(panels + tl_padded(leaf->count) * (leaf->n_axes + 1));
    const ptrdiff_t sample = leaf->count < TL_CENTRE_SAMPLE ? leaf->count : TL_CENTRE_SAMPLE;

    double extent = 0;
    for (ptrdiff_t a = 0; a < leaf->n_axes; a++) {
        const double span = leaf->axes[a].high - leaf->axes[a].low;
        extent = span > extent ? span : extent;
        centre[a] = 0;
    }
    /* Where squares would overflow or vanish, a scale of 0 lets every row through the filter. */
    const int filtered = extent > 1e-140 && extent < 1e140 && leaf->n_axes < (1 << 22);
    /* The mean of a few rows sits among them; the middle of a box may be far from all. */
    for (ptrdiff_t i = 0; filtered && i < sample; i++) {
        const void *row = tl_row(rows, leaf->ids[i * leaf->count / sample]);
        for (ptrdiff_t a = 0; a < leaf->n_axes; a++)
            centre[a] += tl_value(row, rows->is_double, leaf->axes[a].feature);
    }
    for (ptrdiff_t a = 0; a < leaf->n_axes; a++) centre[a] /= (double)sample;

    leaf->centre = centre;
    leaf->panels = panels;
    leaf->scale = filtered ? 1 / extent : 0;
    const double norm =
        rows->is_double ? tl_fill(leaf, rows, panels, 1) : tl_fill(leaf, rows, panels, 0);
    leaf->radius = sqrt(norm) * (filtered ? extent : 0);
}

static inline size_t tl_narrow_size(const tl_leaf *leaf, const tl_rows *rows) {
    return (size_t)(tl_padded(leaf->count) * rows->width) * sizeof(double) + TL_CACHE_LINE;
}

/* Copy a leaf's rows into tl_narrow_size bytes of `memory`. The padding is infinitely far away. */
static inline void tl_pack_narrow(tl_leaf *leaf, const tl_rows *rows, void *memory) {
    double *column = tl_aligned(memory);
    leaf->columns = column;
    for (ptrdiff_t first = 0; first < leaf->count; first += TL_PANEL)
        for (ptrdiff_t f = 0; f < rows->width; f++, column += TL_PANEL) {
            const ptrdiff_t count = leaf->count - first < TL_PANEL ? leaf->count - first : TL_PANEL;
            for (ptrdiff_t i = 0; i < count; i++)
                column[i] = tl_value(tl_row(rows, leaf->ids[first + i]), rows->is_double, f);
            for (ptrdiff_t i = count; i < TL_PANEL; i++) column[i] = INFINITY;
        }
}

#endif
