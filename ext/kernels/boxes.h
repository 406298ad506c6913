/* Part of body.h: bounding boxes, and the tests that a tree makes for all lanes at once. */

/* part / whole, or 0 where the whole is 0. */
INLINE vd share_of(vd part, vd whole) { return vd_ratio(vd_mul(part, vd_ratio(whole, whole)), whole); }

/* One term of a metric's sum. Except in LibOPF's forms, it never falls as b moves away from a. */
INLINE vd term(const int metric, vd a, vd b) {
    const vd difference = vd_sub(a, b);
    switch (metric) {
    case TL_SQUARED_EUCLIDEAN: return vd_mul(difference, difference);
    case TL_CHI_SQUARED: return vd_ratio(vd_mul(difference, difference), vd_add(a, b));
    case TL_CANBERRA: return vd_ratio(vd_abs(difference), vd_add(vd_abs(a), vd_abs(b)));
    case TL_LIBOPF_CANBERRA: return share_of(vd_abs(difference), vd_abs(vd_add(a, b)));
    case TL_LIBOPF_BRAY_CURTIS: return share_of(vd_abs(difference), vd_max(vd_add(a, b), vd_set(0)));
    default: return vd_abs(difference);
    }
}

INLINE vd gap(const int metric, const double *columns, const tl_axis *axis) {
    const vd query = vd_load(columns + axis->feature * TL_STRIDE);
    return term(metric, query, vd_min(vd_max(query, vd_set(axis->low)), vd_set(axis->high)));
}

INLINE uint64_t reach_by(const int metric, const tl_block *block, uint64_t lanes,
                         const tl_axis *axes, ptrdiff_t n_axes, const double *base, double *sums) {
    uint64_t near = 0;
    EACH_VECTOR(first, lanes) {
        const double *columns = block->columns + first;
        vd even = vd_load(base + first), odd = vd_set(0);
        ptrdiff_t a = 0;
        for (; a + 1 < n_axes; a += 2) {
            even = vd_add(even, gap(metric, columns, axes + a));
            odd = vd_add(odd, gap(metric, columns, axes + a + 1));
        }
        if (a < n_axes) even = vd_add(even, gap(metric, columns, axes + a));
        const vd sum = vd_add(even, odd);
        const vd limit =
            vd_fma(vd_load(block->bound + first), vd_set(block->stretch), vd_set(block->slack));
        if (sums) vd_store(sums + first, sum);
        near |= (uint64_t)vd_at_most(sum, limit) << first;
    }
    return lanes & near;
}

/* The same for a few axes, which then stay in registers. */
INLINE uint64_t reach_few(const int n_axes, const tl_block *block, uint64_t lanes,
                          const tl_axis *axes, const double *base) {
    const vd stretch = vd_set(block->stretch), slack = vd_set(block->slack);
    tl_axis held[3];
    uint64_t near = 0;
    TL_UNROLL for (int a = 0; a < n_axes; a++) held[a] = axes[a];
    TL_UNROLL for (int group = 0; group < TL_LANES; group += 16)
        if (lanes >> group & 0xffff)
            TL_UNROLL for (int first = group; first < group + 16; first += DOUBLES) {
                vd sum = vd_load(base + first);
                TL_UNROLL for (int a = 0; a < n_axes; a++)
                    sum = vd_add(sum, gap(TL_SQUARED_EUCLIDEAN, block->columns + first, held + a));
                const vd limit = vd_fma(vd_load(block->bound + first), stretch, slack);
                near |= (uint64_t)vd_at_most(sum, limit) << first;
            }
    return lanes & near;
}

TARGET static uint64_t reach(const tl_block *block, uint64_t lanes, const tl_axis *axes,
                             ptrdiff_t n_axes, const double *base, double *sums) {
    if (block->metric == TL_SQUARED_EUCLIDEAN && !sums) {
        if (n_axes == 2) return reach_few(2, block, lanes, axes, base);
        if (n_axes == 3) return reach_few(3, block, lanes, axes, base);
    }
#define REACH(metric) case metric: return reach_by(metric, block, lanes, axes, n_axes, base, sums)
    switch (block->metric) {
        REACH(TL_SQUARED_EUCLIDEAN);
        REACH(TL_MANHATTAN);
        REACH(TL_CHI_SQUARED);
        REACH(TL_CANBERRA);
    default: /* A box says nothing about the other metrics. */
        return reach_by(TL_MANHATTAN, block, lanes, axes, 0, base, sums);
    }
}

TARGET static uint64_t at_most(const tl_block *block, uint64_t lanes, ptrdiff_t feature,
                               double value) {
    const double *column = block->columns + feature * TL_STRIDE;
    uint64_t below = 0;
    TL_UNROLL for (int first = 0; first < TL_LANES; first += DOUBLES)
        below |= (uint64_t)vd_at_most(vd_load(column + first), vd_set(value)) << first;
    return lanes & below;
}

TARGET static uint64_t wanting(const tl_block *block, uint64_t lanes, double low, double high) {
    uint64_t skipping = 0;
    for (int first = 0; first < TL_LANES; first += DOUBLES)
        skipping |= (uint64_t)(vd_at_most(vd_load(block->skip_low + first), vd_set(low)) &
                               vd_at_most(vd_set(high), vd_load(block->skip_high + first)))
                    << first;
    return lanes & ~skipping;
}

/* Extend one vector's worth of features. Rows narrower than a vector are read past their end,
 * into the rows that follow, so the caller holds back the matrix's last few. */
#define EXTEND(name, scalar, v, lanes)                                                         \
    INLINE void name(const scalar *data, ptrdiff_t width, const int32_t *ids, ptrdiff_t count, \
                     double *low, double *high) {                                              \
        v least = v##_set(INFINITY), most = v##_set(-INFINITY);                                \
        scalar lows[lanes], highs[lanes];                                                      \
        for (ptrdiff_t i = 0; i < count; i++) {                                                \
            const v values = v##_load(data + ids[i] * width);                                  \
            least = v##_min(least, values);                                                    \
            most = v##_max(most, values);                                                      \
        }                                                                                      \
        v##_store(lows, least);                                                                \
        v##_store(highs, most);                                                                \
        for (ptrdiff_t f = 0; f < (width < lanes ? width : lanes); f++) {                      \
            low[f] = lows[f] < low[f] ? lows[f] : low[f];                                      \
            high[f] = highs[f] > high[f] ? highs[f] : high[f];                                 \
        }                                                                                      \
    }
EXTEND(extend_floats, float, vf, FLOATS)
EXTEND(extend_doubles, double, vd, DOUBLES)

TARGET static void extend(const tl_rows *rows, const int32_t *ids, ptrdiff_t count, double *low,
                          double *high) {
    const ptrdiff_t width = rows->width, lanes = rows->is_double ? DOUBLES : FLOATS;
    for (; count && (rows->count - ids[count - 1]) * width < lanes; count--)
        for (ptrdiff_t f = 0; f < width; f++) {
            const double value = tl_value(tl_row(rows, ids[count - 1]), rows->is_double, f);
            low[f] = value < low[f] ? value : low[f];
            high[f] = value > high[f] ? value : high[f];
        }
    for (ptrdiff_t next = 0; next < width; next += lanes) {
        const ptrdiff_t f = next && next + lanes > width ? width - lanes : next;
        if (rows->is_double)
            extend_doubles((const double *)rows->data + f, width, ids, count, low + f, high + f);
        else
            extend_floats((const float *)rows->data + f, width, ids, count, low + f, high + f);
    }
}
