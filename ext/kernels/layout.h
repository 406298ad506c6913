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

/* Allocate a block's scratch; nonzero if memory ran out. Close it in either case. */
static inline int tl_open_block(tl_block *block, tl_rows references, tl_rows queries,
                                int metric) {
    const size_t cells = (size_t)references.width * TL_STRIDE;
    block->references = references;
    block->queries = queries;
    block->metric = metric;
    block->shortlists = NULL;
    memset(block->listed, 0, sizeof block->listed);
    block->stretch = 1 + (double)(references.width + 8) * 2 * DBL_EPSILON;
    /* Below the slack, terms underflow and their rounding is no longer relative. */
    block->slack = metric == TL_CHI_SQUARED ? 1e-140 : 1e-300;
    for (int lane = 0; lane < TL_LANES; lane++)
        block->bound[lane] = block->skip_low[lane] = block->skip_high[lane] = -1;
    block->memory = malloc(cells * (sizeof(double) + sizeof(float)) + TL_CACHE_LINE);
    if (!block->memory) return -1;
    block->columns = tl_aligned(block->memory);
    block->centred = (float *)(block->columns + cells);
    return 0;
}

static inline void tl_close_block(tl_block *block) { free(block->memory); }

TL_INLINE void tl_transpose(tl_block *block, int count, const int is_double) {
    for (int first = 0; first < count; first += 8)
        for (ptrdiff_t f = 0; f < block->queries.width; f++)
            for (int lane = first; lane < first + 8; lane++)
                block->columns[f * TL_STRIDE + lane] = tl_value(block->query[lane], is_double, f);
}

/* Load the queries `ids` into the first `count` lanes, and return those lanes. */
static inline uint64_t tl_load(tl_block *block, const int32_t *ids, int count) {
    /* Vectors cover up to 8 lanes, so the last query fills the rest of its group. */
    for (int lane = 0; lane < (count + 7) / 8 * 8; lane++) {
        block->query[lane] = tl_row(&block->queries, ids[lane < count ? lane : count - 1]);
        tl_prefetch(block->query[lane]);
    }
    if (block->queries.is_double)
        tl_transpose(block, count, 1);
    else
        tl_transpose(block, count, 0);
    return ~(uint64_t)0 >> (TL_LANES - count);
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

#endif
