/* Part of tile.h: the step between a coarse filter and the definition.
 *
 * A filter on codes, sketches or unit rows lets several times too many rows through, and the
 * definition is one long chain of additions. So each hit's distance is first summed in any order,
 * in the rows' own precision. That bounds it closely from both sides, and the lane's shortlist
 * keeps the bounds (shortlist.h).
 */

enum { CHAINS = 4 };

INLINE float vf_sum(vf v) {
    float lanes[FLOATS];
    vf_store(lanes, v);
    TL_UNROLL for (int half = FLOATS / 2; half; half /= 2)
        TL_UNROLL for (int i = 0; i < half; i++) lanes[i] += lanes[i + half];
    return lanes[0];
}

INLINE double estimate_floats(const float *a, const float *b, const float *next, ptrdiff_t width) {
    vf sums[CHAINS];
    ptrdiff_t f = 0;
    TL_UNROLL for (int i = 0; i < CHAINS; i++) sums[i] = vf_set(0);
    for (; f + CHAINS * FLOATS <= width; f += CHAINS * FLOATS)
        TL_UNROLL for (int i = 0; i < CHAINS; i++) {
            if (i * FLOATS % 16 == 0) tl_prefetch_far(next + f + i * FLOATS);
            const vf gap = vf_sub(vf_load(a + f + i * FLOATS), vf_load(b + f + i * FLOATS));
            sums[i] = vf_fma(gap, gap, sums[i]);
        }
    TL_UNROLL for (int i = 0; i < CHAINS - 1; i++)
        if (f + FLOATS <= width) {
            const vf gap = vf_sub(vf_load(a + f), vf_load(b + f));
            sums[i] = vf_fma(gap, gap, sums[i]);
            f += FLOATS;
        }
    TL_UNROLL for (int i = 1; i < CHAINS; i++) sums[0] = vf_add(sums[i], sums[0]);
    float rest = 0;
    for (; f < width; f++) rest += (a[f] - b[f]) * (a[f] - b[f]);
    return vf_sum(sums[0]) + rest;
}

INLINE double estimate_doubles(const void *a, const int a_double, const void *b,
                               const int b_double, ptrdiff_t width) {
    vd sums[CHAINS];
    double lanes[DOUBLES], sum = 0;
    ptrdiff_t f = 0;
    TL_UNROLL for (int i = 0; i < CHAINS; i++) sums[i] = vd_set(0);
    for (; f + CHAINS * DOUBLES <= width; f += CHAINS * DOUBLES)
        TL_UNROLL for (int i = 0; i < CHAINS; i++) {
            const vd gap = vd_sub(load_values(a, a_double, f + i * DOUBLES),
                                  load_values(b, b_double, f + i * DOUBLES));
            sums[i] = vd_fma(gap, gap, sums[i]);
        }
    for (; f < width; f++) {
        const double gap = tl_value(a, a_double, f) - tl_value(b, b_double, f);
        sum += gap * gap;
    }
    vd_store(lanes, vd_add(vd_add(sums[0], sums[1]), vd_add(sums[2], sums[3])));
    TL_UNROLL for (int i = 0; i < DOUBLES; i++) sum += lanes[i];
    return sum;
}

/* Keep a shortlist in the order of its upper bounds, so that the k-th is the lane's bound. */
INLINE void list_estimate(tl_block *block, int lane, int32_t id, int32_t low, int32_t high) {
    const shortlist list = shortlist_of(block, lane);
    const int k = block->wanted;
    int size = block->listed[lane], place = size++;
    for (; place && list.highs[place - 1] > high; place--) {
        list.lows[place] = list.lows[place - 1];
        list.highs[place] = list.highs[place - 1];
        list.ids[place] = list.ids[place - 1];
    }
    list.lows[place] = low, list.highs[place] = high, list.ids[place] = id;
    if (k && size >= k && distance_of(list.highs[k - 1]) < block->bound[lane])
        block->bound[lane] = distance_of(list.highs[k - 1]);
    while (size && list.lows[size - 1] > tl_key_of(block->bound[lane])) size--;
    block->listed[lane] = size;
    if (size >= tl_shortlist_length(k)) offer_shortlist(block, lane);
}

typedef struct {
    double low, high;
} interval;

/* By cosine distance a zero row is 1 from every row, but its unit row is 0 from its like. */
INLINE int is_zero_query(const tl_block *block, int lane) {
    const tl_view *view = &block->estimated;
    return block->is_cosine && ((const float *)view->query[lane])[view->queries.width - 1];
}

/* Bound the distance to the row `id`, and meanwhile fetch the row `next`. */
TARGET static interval estimate_of(tl_block *block, int lane, int32_t id, int32_t next) {
    const tl_view *view = &block->estimated;
    const void *a = view->query[lane], *b = tl_row(&view->references, id);
    const ptrdiff_t width = view->references.width;
    double sum;
    switch (2 * view->queries.is_double + view->references.is_double) {
    case 0: sum = estimate_floats(a, b, tl_row(&view->references, next), width); break;
    case 1: sum = estimate_doubles(a, 0, b, 1, width); break;
    case 2: sum = estimate_doubles(a, 1, b, 0, width); break;
    default: sum = estimate_doubles(a, 1, b, 1, width);
    }
    block->estimates++;
    /* A sum that overflows says only that the distance is large. */
    const double low = (sum < 1e300 ? sum : 1e38) * (2 - view->stretch) - view->slack;
    return (interval){low > 0 ? low : 0, sum * view->stretch + view->slack};
}

INLINE void estimate(tl_block *block, int lane, int32_t id) {
    if (is_zero_query(block, lane)) {
        if (1 <= block->bound[lane]) block->offer(block, lane, id, 1);
        return;
    }
    const interval distance = estimate_of(block, lane, id, id);
    const int32_t high = distance.high < 1e300 ? tl_key_of(distance.high) + 2 : tl_key_of(INFINITY);
    if (distance.low <= block->bound[lane])
        list_estimate(block, lane, id, tl_key_of(distance.low) - 1, high);
}
