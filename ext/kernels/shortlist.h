/* Part of tile.h: put off measuring, when a collector wants the k nearest rows and k is not small.
 *
 * Most rows that pass the filter are later pushed out by nearer ones. The filter's value and its
 * margin give two bounds on a row's distance, and a lane's shortlist holds just those. If k rows
 * have upper bounds within some limit, no row with a lower bound beyond it is wanted. So little
 * more than k rows are left to measure, and the collector gets them nearly in order.
 *
 * A bound is kept as the high half of its double, rounded outwards: a key that compares as an int.
 */

enum {
    OCTAVE = 1 << 20,  /* between the keys of a distance and of its double */
    SPARE_ROWS = 3,    /* a limit that lets this many more than k through is good enough */
    MOST_RANKED = 160  /* ordering a shortlist takes quadratic time */
};

typedef struct {
    int32_t *lows, *highs, *ids;
} shortlist;

INLINE shortlist shortlist_of(const tl_block *block, int lane) {
    const ptrdiff_t room = tl_shortlist_room(block->wanted);
    int32_t *const first = block->shortlists + 3 * room * lane;
    return (shortlist){first, first + room, first + 2 * room};
}

INLINE int32_t key_of(double distance) {
    int64_t bits;
    memcpy(&bits, &distance, sizeof bits);
    return (int32_t)(bits >> 32); /* some negative number, for a negative distance */
}

INLINE double distance_of(int32_t key) {
    const int64_t bits = (int64_t)key << 32;
    double distance;
    memcpy(&distance, &bits, sizeof bits);
    return distance;
}

/* Count the keys up to `limit`. They are padded with INT32_MAX to a multiple of TL_PANEL. */
INLINE int count_within(const int32_t *keys, int size, int32_t limit) {
    int count = 0;
    for (int i = 0; i < ((size + TL_PANEL - 1) & -TL_PANEL); i++) count += keys[i] <= limit;
    return count;
}

INLINE void pad(int32_t *keys, int size) {
    for (int i = 0; i < TL_PANEL; i++) keys[size + i] = INT32_MAX;
}

/* Of more than k rows, find a low limit that k upper bounds are within, and drop the rows that are
 * surely beyond it. */
TARGET static void shorten(tl_block *block, int lane) {
    const shortlist list = shortlist_of(block, lane);
    const int size = block->listed[lane], k = block->wanted;
    int32_t limit = 0, too_low = -1;
    int within = size, kept = 0;
    for (int i = 0; i < size; i++) limit = list.highs[i] > limit ? list.highs[i] : limit;
    pad(list.highs, size);
    for (int64_t reach = OCTAVE / 2; within > k + SPARE_ROWS && limit - too_low > 1; reach *= 2) {
        const int32_t half = (limit - too_low) / 2;
        const int32_t trial = limit - (half < reach ? half : (int32_t)reach);
        const int count = count_within(list.highs, size, trial), is_enough = count >= k;
        limit = is_enough ? trial : limit;
        within = is_enough ? count : within;
        too_low = is_enough ? too_low : trial;
    }
    if (distance_of(limit) < block->bound[lane]) block->bound[lane] = distance_of(limit);
    limit = key_of(block->bound[lane]);
    for (int i = 0; i < size; i++) {
        const int32_t low = list.lows[i], high = list.highs[i], id = list.ids[i];
        list.lows[kept] = low, list.highs[kept] = high, list.ids[kept] = id;
        kept += low <= limit;
    }
    block->listed[lane] = kept;
}

/* The definition, for several rows: each sum is a chain, but the chains overlap. */
INLINE void measure_together(const tl_block *block, int lane, const void *const *rows,
                             const int is_double, double *sums) {
    const ptrdiff_t width = block->references.width;
    double sum[ROWS_AT_ONCE] = {0}, squares[DOUBLES];
    ptrdiff_t f = 0;
    for (; f + DOUBLES <= width; f += DOUBLES) {
        const vd query = load_values(block->query[lane], block->queries.is_double, f);
        TL_UNROLL for (int r = 0; r < ROWS_AT_ONCE; r++) {
            const vd values = load_values(rows[r], is_double, f);
            vd_store(squares, term(TL_SQUARED_EUCLIDEAN, query, values));
            TL_UNROLL for (int i = 0; i < DOUBLES; i++) sum[r] += squares[i];
        }
    }
    for (; f < width; f++) {
        const double query = tl_value(block->query[lane], block->queries.is_double, f);
        TL_UNROLL for (int r = 0; r < ROWS_AT_ONCE; r++) {
            const double difference = query - tl_value(rows[r], is_double, f);
            sum[r] += difference * difference;
        }
    }
    memcpy(sums, sum, sizeof sum);
}

/* The definition of cosine distance. The root of the product gives a row 0 from itself. */
INLINE void cosines_together(const tl_block *block, int lane, const void *const *rows,
                             const int is_double, double *distances) {
    double ab[ROWS_AT_ONCE] = {0}, bb[ROWS_AT_ONCE] = {0}, aa = 0;
    for (ptrdiff_t f = 0; f < block->references.width; f++) {
        const double a = tl_value(block->query[lane], block->queries.is_double, f);
        aa += a * a;
        TL_UNROLL for (int r = 0; r < ROWS_AT_ONCE; r++) {
            const double b = tl_value(rows[r], is_double, f);
            ab[r] += a * b, bb[r] += b * b;
        }
    }
    for (int r = 0; r < ROWS_AT_ONCE; r++) {
        const double distance = ab[r] ? 1 - ab[r] / sqrt(aa * bb[r]) : 1;
        distances[r] = distance < 0 ? 0 : distance > 2 ? 2 : distance;
    }
}

TARGET static void offer_measured(tl_block *block, int lane, const int32_t *ids, int size) {
    for (int start = 0; start < size; start += ROWS_AT_ONCE) {
        const void *rows[ROWS_AT_ONCE];
        double sums[ROWS_AT_ONCE];
        for (int r = 0; r < ROWS_AT_ONCE; r++)
            rows[r] = tl_row(&block->references, ids[start + r < size ? start + r : start]);
        if (block->is_cosine && block->references.is_double)
            cosines_together(block, lane, rows, 1, sums);
        else if (block->is_cosine) cosines_together(block, lane, rows, 0, sums);
        else if (block->references.is_double) measure_together(block, lane, rows, 1, sums);
        else measure_together(block, lane, rows, 0, sums);
        for (int r = 0; r < ROWS_AT_ONCE && start + r < size; r++)
            if (sums[r] <= block->bound[lane]) block->offer(block, lane, ids[start + r], sums[r]);
    }
}

/* Measure a lane's shortlist, offer it to the collector, and leave it empty. */
TARGET static void offer_shortlist(tl_block *block, int lane) {
    const shortlist list = shortlist_of(block, lane);
    const int size = block->listed[lane];
    for (int i = 0; i < size; i++) tl_prefetch(tl_row(&block->references, list.ids[i]));
    if (size <= MOST_RANKED) {
        /* The order only saves time, so a key may give up its low bits to become unique. */
        for (int i = 0; i < size; i++) list.highs[i] = (list.highs[i] & -256) | i;
        pad(list.highs, size);
        for (int i = 0; i < size; i++)
            list.lows[count_within(list.highs, size, list.highs[i]) - 1] = list.ids[i];
    }
    offer_measured(block, lane, size <= MOST_RANKED ? list.lows : list.ids, size);
    block->listed[lane] = 0;
}

/* List a strip's hits. A row's distance is at least `floor + slope * value`, and at most `doubt`
 * more; the keys' own rounding covers that of this arithmetic. */
INLINE void list_hits(tl_block *block, int lane, const float *values, uint64_t hits,
                      const int32_t *ids, double floor, double slope, double doubt) {
    const shortlist list = shortlist_of(block, lane);
    const int k = block->wanted;
    int size = block->listed[lane];
    for (; hits; hits &= hits - 1, size++) {
        const int i = tl_lowest_bit(hits);
        const double least = floor + slope * values[i];
        list.lows[size] = key_of(least > 0 ? least : 0) - 1;
        list.highs[size] = key_of(fabs(least + doubt)) + 2;
        list.ids[size] = ids[i];
    }
    block->listed[lane] = size;
    if (size < tl_shortlist_length(k)) return;
    shorten(block, lane);
    /* Ties, or a coarse filter, leave rows that only their exact distances can tell apart. */
    if (2 * block->listed[lane] > k + tl_shortlist_length(k)) offer_shortlist(block, lane);
}

TARGET static void finish(tl_block *block, int lane) {
    if (!block->has_estimates && block->listed[lane] > block->wanted + SPARE_ROWS)
        shorten(block, lane);
    if (block->listed[lane]) offer_shortlist(block, lane);
}
