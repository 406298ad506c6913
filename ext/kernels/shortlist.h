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
    limit = tl_key_of(block->bound[lane]);
    for (int i = 0; i < size; i++) {
        const int32_t low = list.lows[i], high = list.highs[i], id = list.ids[i];
        list.lows[kept] = low, list.highs[kept] = high, list.ids[kept] = id;
        kept += low <= limit;
    }
    block->listed[lane] = kept;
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

INLINE void lengthen(tl_block *block, int lane, int size) {
    const int k = block->wanted;
    block->listed[lane] = size;
    if (size < tl_shortlist_length(k)) return;
    shorten(block, lane);
    /* Ties, or a coarse filter, leave rows that only their exact distances can tell apart. */
    if (2 * block->listed[lane] > k + tl_shortlist_length(k)) offer_shortlist(block, lane);
}

/* List a strip's hits. A row's distance is at least `floor + slope * value`, and at most `doubt`
 * more; the keys' own rounding covers that of this arithmetic. */
INLINE void list_hits(tl_block *block, int lane, const float *values, uint64_t hits,
                      const int32_t *ids, double floor, double slope, double doubt) {
    const shortlist list = shortlist_of(block, lane);
    int size = block->listed[lane];
    for (; hits; hits &= hits - 1, size++) {
        const int i = tl_lowest_bit(hits);
        const double least = floor + slope * values[i];
        list.lows[size] = tl_key_of(least > 0 ? least : 0) - 1;
        list.highs[size] = tl_key_of(fabs(least + doubt)) + 2;
        list.ids[size] = ids[i];
    }
    lengthen(block, lane, size);
}

/* List up to a strip of rows whose distances are known. */
INLINE void list_measured(tl_block *block, int lane, const int32_t *ids, const double *distances,
                          int count) {
    const shortlist list = shortlist_of(block, lane);
    const int size = block->listed[lane];
    for (int i = 0; i < count; i++) {
        list.lows[size + i] = tl_key_of(distances[i]);
        list.highs[size + i] = tl_key_of(distances[i]) + (distances[i] < INFINITY);
        list.ids[size + i] = ids[i];
    }
    lengthen(block, lane, size + count);
}

/* Gather a strip's hits, for a collector whose bound is fixed, until they fill the vectors. */
INLINE void gather_hits(tl_block *block, int lane, uint64_t hits, const int32_t *ids) {
    int32_t *gathered = shortlist_of(block, lane).lows; /* and the two lists that follow */
    int size = block->listed[lane];
    for (; hits; hits &= hits - 1) gathered[size++] = ids[tl_lowest_bit(hits)];
    if (size >= TL_STRIP) {
        offer_measured(block, lane, gathered + size % MEASURED_ROWS, size & -MEASURED_ROWS);
        size %= MEASURED_ROWS;
    }
    block->listed[lane] = size;
}

TARGET static void finish(tl_block *block, int lane) {
    if (!block->has_estimates && !block->wanted) {
        offer_measured(block, lane, shortlist_of(block, lane).lows, block->listed[lane]);
        block->listed[lane] = 0;
    }
    if (!block->has_estimates && block->listed[lane] > block->wanted + SPARE_ROWS)
        shorten(block, lane);
    if (block->listed[lane]) offer_shortlist(block, lane);
}
