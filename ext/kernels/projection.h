/* Part of body.h: multiply centred rows by a matrix, for ext/neighbors/sketch.pyx.
 *
 * Sums start afresh every TL_CHUNK features, which keeps their rounding error within
 * (TL_CHUNK + chunks + 4) 2^-24 of the product of the two norms.
 */

INLINE ptrdiff_t chunks_of(ptrdiff_t width) { return (width + TL_CHUNK - 1) / TL_CHUNK; }

/* Write (row - centre) * scale as floats, with zeros up to a whole chunk. */
INLINE void centre_row(const void *row, const int is_double, ptrdiff_t width, const double *centre,
                       double scale, float *values) {
    ptrdiff_t f = 0;
    for (; f + DOUBLES <= width; f += DOUBLES) {
        const vd centred = vd_sub(load_values(row, is_double, f), vd_load(centre + f));
        vd_store_floats(values + f, vd_mul(centred, vd_set(scale)));
    }
    for (; f < width; f++) values[f] = (float)((tl_value(row, is_double, f) - centre[f]) * scale);
    for (; f % TL_CHUNK; f++) values[f] = 0;
}

INLINE void project_panel(const float *values, ptrdiff_t padded, ptrdiff_t width,
                          const float *panel, float *products, ptrdiff_t stride) {
    for (ptrdiff_t start = 0; start < width; start += TL_CHUNK) {
        vf sum[TILE_ROWS][PANEL_VECTORS];
        TL_UNROLL for (int r = 0; r < TILE_ROWS; r++)
            TL_UNROLL for (int v = 0; v < PANEL_VECTORS; v++) sum[r][v] = vf_set(0);
        for (ptrdiff_t f = start; f < (start + TL_CHUNK < width ? start + TL_CHUNK : width); f++) {
            vf direction[PANEL_VECTORS];
            TL_UNROLL for (int v = 0; v < PANEL_VECTORS; v++)
                direction[v] = vf_load(panel + f * TL_PANEL + v * FLOATS);
            TL_UNROLL for (int r = 0; r < TILE_ROWS; r++) {
                const vf value = vf_set(values[r * padded + f]);
                TL_UNROLL for (int v = 0; v < PANEL_VECTORS; v++)
                    sum[r][v] = vf_fma(value, direction[v], sum[r][v]);
            }
        }
        TL_UNROLL for (int r = 0; r < TILE_ROWS; r++)
            TL_UNROLL for (int v = 0; v < PANEL_VECTORS; v++) {
                float *product = products + r * stride + v * FLOATS;
                vf_store(product, vf_add(sum[r][v], vf_load(product)));
            }
    }
}

TARGET static int project(const tl_rows *rows, ptrdiff_t first, ptrdiff_t stop,
                          const double *centre, const float *panels, ptrdiff_t n_panels,
                          float *scratch, float *products, double *norms2) {
    const ptrdiff_t width = rows->width, padded = chunks_of(width) * TL_CHUNK + TL_PANEL;
    const int count = stop - first < TILE_ROWS ? (int)(stop - first) : TILE_ROWS;
    for (int r = 0; r < TILE_ROWS; r++) {
        const void *row = tl_row(rows, first + (r < count ? r : 0));
        if (rows->is_double) {
            centre_row(row, 1, width, centre, 1, scratch + r * padded);
            norms2[r] = estimate_doubles(row, 1, centre, 1, width);
        } else {
            centre_row(row, 0, width, centre, 1, scratch + r * padded);
            norms2[r] = estimate_doubles(row, 0, centre, 1, width);
        }
    }
    memset(products, 0, (size_t)(TILE_ROWS * n_panels * TL_PANEL) * sizeof(float));
    for (ptrdiff_t p = 0; p < n_panels; p++)
        project_panel(scratch, padded, width, panels + p * width * TL_PANEL,
                      products + p * TL_PANEL, n_panels * TL_PANEL);
    return count;
}

TARGET static void scale_to(const void *row, int is_double, ptrdiff_t width, const double *zeros,
                            double length, float *scaled) {
    const double own = sqrt(is_double ? estimate_doubles(row, 1, zeros, 1, width)
                                      : estimate_doubles(row, 0, zeros, 1, width));
    const double scale = own ? length / own : 0;
    if (is_double)
        for (ptrdiff_t f = 0; f < width; f++) scaled[f] = (float)(((const double *)row)[f] * scale);
    else
        for (ptrdiff_t f = 0; f < width; f++) scaled[f] = (float)(((const float *)row)[f] * scale);
    scaled[width] = own ? 0 : (float)length;
}
