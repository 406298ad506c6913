/* Part of body.h: metrics that have no dot-product form. Each lane computes the definition
 * itself, in float64 and in feature order, so there is nothing to check afterwards. */

enum { ROWS_AT_ONCE = 4 }; /* independent sums, to hide the latency of each */

/* LibOPF's chi-squared compares each value's share of its row's total. */
INLINE vd profile_term(vd a, vd a_total, vd b, vd b_total) {
    const vd difference = vd_sub(vd_ratio(a, a_total), vd_ratio(b, b_total));
    return vd_ratio(vd_mul(difference, difference), vd_add(vd_add(a, b), vd_set(1e-9)));
}

INLINE void scan_by(const int metric, const int is_double, tl_block *block, uint64_t lanes,
                    const tl_leaf *leaf, const int32_t *keys) {
    EACH_VECTOR(first, lanes)
    for (ptrdiff_t start = 0; start < leaf->count; start += ROWS_AT_ONCE) {
        const void *row[ROWS_AT_ONCE];
        vd sum[ROWS_AT_ONCE], total[ROWS_AT_ONCE];
        TL_UNROLL for (int r = 0; r < ROWS_AT_ONCE; r++) {
            row[r] = tl_row(&block->references, leaf->ids[start + r < leaf->count ? start + r : 0]);
            sum[r] = total[r] = vd_set(0);
        }
        vd own_total = vd_set(0);
        for (ptrdiff_t f = 0; metric == TL_LIBOPF_CHI_SQUARED && f < block->references.width; f++) {
            own_total = vd_add(own_total, vd_load(block->columns + f * TL_STRIDE + first));
            TL_UNROLL for (int r = 0; r < ROWS_AT_ONCE; r++)
                total[r] = vd_add(total[r], vd_set(tl_value(row[r], is_double, f)));
        }
        for (ptrdiff_t f = 0; f < block->references.width; f++) {
            const vd query = vd_load(block->columns + f * TL_STRIDE + first);
            TL_UNROLL for (int r = 0; r < ROWS_AT_ONCE; r++) {
                const vd value = vd_set(tl_value(row[r], is_double, f));
                sum[r] = vd_add(sum[r], metric == TL_LIBOPF_CHI_SQUARED
                                            ? profile_term(query, own_total, value, total[r])
                                            : term(metric, query, value));
                if (metric == TL_BRAY_CURTIS)
                    total[r] = vd_add(total[r], vd_abs(vd_add(query, value)));
            }
        }
        TL_UNROLL for (int r = 0; r < ROWS_AT_ONCE; r++) {
            if (start + r >= leaf->count) break;
            double distances[DOUBLES];
            const vd distance = metric == TL_BRAY_CURTIS ? vd_ratio(sum[r], total[r]) : sum[r];
            uint64_t hits = lanes >> first & vd_at_most(distance, vd_load(block->bound + first));
            for (vd_store(distances, distance); hits; hits &= hits - 1) {
                const int i = tl_lowest_bit(hits), lane = (int)first + i;
                if (!keys || keys[start + r] < block->skip_low[lane] ||
                    keys[start + r] > block->skip_high[lane])
                    block->offer(block, lane, leaf->ids[start + r], distances[i]);
            }
        }
    }
}

TARGET static void scan_directly(tl_block *block, uint64_t lanes, const tl_leaf *leaf,
                                 const int32_t *keys) {
#define SCAN(metric)                                      \
    case metric:                                          \
        if (block->references.is_double)                  \
            scan_by(metric, 1, block, lanes, leaf, keys); \
        else                                              \
            scan_by(metric, 0, block, lanes, leaf, keys); \
        break
    switch (block->metric) {
        SCAN(TL_MANHATTAN);
        SCAN(TL_CHI_SQUARED);
        SCAN(TL_CANBERRA);
        SCAN(TL_BRAY_CURTIS);
        SCAN(TL_LIBOPF_CANBERRA);
        SCAN(TL_LIBOPF_BRAY_CURTIS);
        SCAN(TL_LIBOPF_CHI_SQUARED);
    }
}
