/* The one matrix product, which serves the forward pass and both halves of the backward pass.
 *
 * A tile of up to 6 rows by TILE_VECTORS vectors stays in registers while k runs (Goto and van de
 * Geijn 2008). Nothing is packed: the matrices are small, and their strides suit the cache.
 */
enum { TILE_ROWS = 6, TILE_WIDTH = TILE_VECTORS * FLOATS, LINE_VECTORS = TL_LINE / FLOATS };

TARGET TL_INLINE void tile(const tl_product *p, ptrdiff_t top, ptrdiff_t column, const int height,
                           const int n_vectors) {
    const float *left = p->left + top * p->left_row, *right = p->right + column;
    const ptrdiff_t left_row = p->left_row, left_step = p->left_step, stride = p->right_stride;
    vf sums[TILE_ROWS][TILE_VECTORS], line[TILE_VECTORS];
    TL_UNROLL for (int i = 0; i < height; i++)
        TL_UNROLL for (int v = 0; v < n_vectors; v++) sums[i][v] = vf_set(0);
    for (ptrdiff_t k = p->depth; k > 0; k--, left += left_step, right += stride) {
        TL_UNROLL for (int v = 0; v < n_vectors; v++) line[v] = vf_load(right + v * FLOATS);
        TL_UNROLL for (int i = 0; i < height; i++) {
            const vf factor = vf_set(left[i * left_row]);
            TL_UNROLL for (int v = 0; v < n_vectors; v++)
                sums[i][v] = vf_fma(factor, line[v], sums[i][v]);
        }
    }
    const int sign = p->sign;
    const ptrdiff_t out_stride = p->out_stride;
    float *const corner = p->out + top * out_stride + column;
    TL_UNROLL for (int i = 0; i < height; i++)
        TL_UNROLL for (int v = 0; v < n_vectors; v++) {
            float *out = corner + i * out_stride + v * FLOATS;
            const vf sum = sums[i][v];
            vf_store(out, sign ? vf_fma(vf_set((float)sign), sum, vf_load(out)) : sum);
        }
}

/* A tile of 4 rows still fills the multipliers, so 8 rows go as 4 and 4. */
TARGET TL_INLINE void panel(const tl_product *p, ptrdiff_t column, const int n_vectors) {
    ptrdiff_t top = 0;
    for (; p->height - top >= TILE_ROWS && p->height - top != 8; top += TILE_ROWS)
        tile(p, top, column, TILE_ROWS, n_vectors);
    for (; p->height - top >= 4; top += 4) tile(p, top, column, 4, n_vectors);
    for (; top < p->height; top++) tile(p, top, column, 1, n_vectors);
}

TARGET static void multiply(tl_product product) {
    ptrdiff_t column = 0;
    for (; column + TILE_WIDTH - TL_LINE < product.width; column += TILE_WIDTH)
        panel(&product, column, TILE_VECTORS);
    if (TILE_WIDTH / TL_LINE > 1)
        for (; column < product.width; column += TL_LINE) panel(&product, column, LINE_VECTORS);
}
