/* Part of tile.h: find the k nearest rows behind a coarse filter with few estimates.
 *
 * Codes give a wide lower bound, but their rounding errors mostly cancel, so they also give a close
 * guess at the distance. While a block is `guessing`, a lane's bound is its k-th smallest guess, and
 * hits are only listed. `sift` then estimates those still within the bound. If k of them are
 * surely within it, `confirm` knows that nothing was missed. If not, or if ties fill the list,
 * nothing is offered and the lane must search again without guessing.
 */

enum { SIFTED_VALUES = 1 << 20 }; /* in one call, which takes about 0.2 ms */

/* Sort a guess in among the k smallest, which follow one of minus infinity. */
INLINE void rank_guess(float *ranked, int k, float guess) {
    for (int i = (k - 1) / FLOATS * FLOATS; i >= 0; i -= FLOATS)
        vf_store(ranked + i + 1,
                 vf_min(vf_load(ranked + i + 1), vf_max(vf_load(ranked + i), vf_set(guess))));
}

/* Drop the listed rows that are surely beyond the bound. */
INLINE int drop_far(tl_guesses *list, double bound) {
    const int32_t limit = tl_key_of(bound);
    int kept = 0;
    for (int i = 0; i < list->size; i++) {
        const int32_t low = list->lows[i], id = list->ids[i];
        list->lows[kept] = low, list->ids[kept] = id;
        kept += low <= limit;
    }
    return list->size = kept;
}

/* List a strip's hits. `coded` is NULL unless they come from codes. */
INLINE void guess_hits(const filter *f, tl_block *block, int lane, const float *values,
                       uint64_t hits, const int32_t *ids, const tl_coded_strip *coded) {
    tl_guesses *list = block->guesses + lane;
    const int k = block->wanted, room = tl_guess_room(k);
    const double stretch = block->estimated.stretch * block->estimated.stretch * (1 + 1e-5);
    int size = list->size;
    if (size < 0) return;
    for (; hits; hits &= hits - 1, size++) {
        const int i = tl_lowest_bit(hits);
        const double least = f->slope * values[i] - f->offset[lane];
        const float margin =
            coded ? f->per_norm[lane] * coded->norms[i] + f->per_error[lane] * coded->errors[i] : 0;
        const double doubt = coded ? f->likely * f->slope * margin : f->doubt[lane];
        const double guess = (least + doubt) * stretch;
        list->lows[size] = tl_key_of(least > 0 ? least : 0) - 1;
        list->ids[size] = ids[i];
        if (guess < list->ranked[k] && guess >= 0 && guess < FLT_MAX)
            rank_guess(list->ranked, k, (float)guess);
    }
    const double guess = list->ranked[k] + 4 * block->estimated.slack;
    block->bound[lane] = guess < list->given_bound ? guess : list->given_bound;
    list->size = size;
    if (size > room - TL_STRIP && drop_far(list, block->bound[lane]) > room / 2)
        list->size = -1, block->bound[lane] = -INFINITY;
}

INLINE int32_t next_hit(const tl_guesses *list) {
    return list->sifted < list->size ? list->ids[list->sifted] : INT32_MAX;
}

INLINE int32_t least_of(const int32_t *ids) {
    int32_t least = INT32_MAX;
    for (int lane = 0; lane < TL_LANES; lane++) least = ids[lane] < least ? ids[lane] : least;
    return least;
}

/* Merge the lanes' lists, which mostly rise, so that a row comes from memory once for all lanes. */
TARGET static int sift(tl_block *block, uint64_t lanes) {
    const tl_rows *rows = &block->estimated.references;
    int32_t heads[TL_LANES];
    for (int lane = 0; lane < TL_LANES; lane++) {
        tl_guesses *list = block->guesses + lane;
        const int is_used = lanes >> lane & 1 && list->size > 0 && !is_zero_query(block, lane);
        if (is_used && !list->sifted) drop_far(list, block->bound[lane]);
        heads[lane] = is_used ? next_hit(list) : INT32_MAX;
    }
    int32_t id = least_of(heads);
    for (ptrdiff_t work = 0; id < INT32_MAX && work < SIFTED_VALUES;) {
        uint64_t others = 0;
        TL_UNROLL for (int i = 0; i < TL_LANES; i += FLOATS)
            others |= (uint64_t)keys_outside(heads + i, id, id) << i;
        for (uint64_t left = ~others; left; left &= left - 1) {
            tl_guesses *list = block->guesses + tl_lowest_bit(left);
            list->sifted++, heads[tl_lowest_bit(left)] = next_hit(list);
        }
        const int32_t next = least_of(heads);
        int32_t ahead = next < INT32_MAX ? next : id;
        for (uint64_t left = ~others; left; left &= left - 1, work += rows->width + TL_LANES) {
            const int lane = tl_lowest_bit(left);
            const interval distance = estimate_of(block, lane, id, ahead);
            tl_guesses *list = block->guesses + lane;
            list->ids[list->kept] = id;
            list->kept += distance.low <= block->bound[lane];
            list->within += distance.high <= block->bound[lane];
            ahead += ahead + 1 < rows->count; /* where lanes share rows, few rows are skipped */
        }
        id = next;
    }
    return id < INT32_MAX;
}

TARGET static int confirm(tl_block *block, int lane) {
    const tl_guesses *list = block->guesses + lane;
    const double bound = block->bound[lane];
    block->bound[lane] = list->given_bound;
    if (list->size < 0 || is_zero_query(block, lane)) return 0;
    if (list->within < block->wanted && bound < list->given_bound) return 0;
    block->bound[lane] = bound;
    offer_measured(block, lane, list->ids, list->kept);
    return 1;
}
