/* Part of body.h: squared Euclidean distance over at most TL_NARROW features. A filter would cost
 * more to set up than it saves, so a leaf holds float64 columns and the definition runs in vectors.
 *
 * In its first leaf a query has no bound, and every row would be a hit. There each query takes one
 * lane of a vector, and the rows pass through a network of minima and maxima that keeps the nearest
 * few, with no branch. A row's sort key is the high bits of its distance, then its place.
 */

enum { RANKED_BATCH = 8 }; /* rows that stay in registers through all ranks */

INLINE vd narrow_sum(const int width, const vd *a, const vd *b) {
    vd sum = term(TL_SQUARED_EUCLIDEAN, a[0], b[0]);
    TL_UNROLL for (int f = 1; f < width; f++)
        sum = vd_add(sum, term(TL_SQUARED_EUCLIDEAN, a[f], b[f]));
    return sum;
}

/* A leaf's columns come a panel at a time. */
INLINE const double *narrow_row(const int width, const tl_leaf *leaf, ptrdiff_t place) {
    return leaf->columns + (place & -TL_PANEL) * (width - 1) + place;
}

INLINE double narrow_distance(const int width, const tl_block *block, int lane, const tl_leaf *leaf,
                              ptrdiff_t place) {
    const double *row = narrow_row(width, leaf, place);
    double sum = 0;
    TL_UNROLL for (int f = 0; f < width; f++) {
        const double difference = block->columns[f * TL_STRIDE + lane] - row[f * TL_PANEL];
        sum = f ? sum + difference * difference : difference * difference;
    }
    return sum;
}

/* Keep the `depth` least keys for the vector of lanes from `first`. */
INLINE void rank_rows(const int width, const tl_block *block, int first, const tl_leaf *leaf,
                      int32_t places, int depth, vi *ranked) {
    vd low[TL_NARROW], high[TL_NARROW], row[TL_NARROW];
    TL_UNROLL for (int f = 0; f < width; f++) {
        low[f] = vd_load(block->columns + f * TL_STRIDE + first);
        high[f] = vd_load(block->columns + f * TL_STRIDE + first + DOUBLES);
    }
    for (int rank = 0; rank < depth; rank++) ranked[rank] = vi_set(INT32_MAX);
    vi place = vi_set(0);
    for (ptrdiff_t start = 0; start < leaf->count; start += RANKED_BATCH) {
        const double *rows = narrow_row(width, leaf, start);
        vi keys[RANKED_BATCH];
        TL_UNROLL for (int i = 0; i < RANKED_BATCH; i++) {
            TL_UNROLL for (int f = 0; f < width; f++) row[f] = vd_set(rows[f * TL_PANEL + i]);
            const vi bits =
                vi_high_halves(narrow_sum(width, low, row), narrow_sum(width, high, row));
            keys[i] = vi_add(vi_and(bits, vi_set(~places)), place);
            place = vi_add(place, vi_set(1));
        }
        for (int rank = 0; rank < depth; rank++) {
            vi kept = ranked[rank];
            TL_UNROLL for (int i = 0; i < RANKED_BATCH; i++) {
                const vi lower = vi_min(kept, keys[i]);
                keys[i] = vi_max(kept, keys[i]), kept = lower;
            }
            ranked[rank] = kept;
        }
    }
}

/* Serve those `lanes` that have no bound, and return the ones that must still scan the leaf.
 * Only rows whose keys tie with the k-th can be as near. If the ties outlast the spare ranks, the
 * lane gets just a bound. */
INLINE uint64_t scan_ranked(const int width, tl_block *block, uint64_t lanes, const tl_leaf *leaf) {
    const int count = (int)leaf->count, k = block->wanted < count ? block->wanted : count;
    const int depth = k + 2 + k / 4 < count ? k + 1 + (k > 1) + k / 4 : count;
    const int32_t places = count <= 128 ? 127 : TL_NARROW_LEAF - 1;
    vi ranked[2 * TL_RANKED];
    int32_t keys[2 * TL_RANKED][FLOATS], ids[2 * TL_RANKED];
    double distances[2 * TL_RANKED];
    int first = -1;
    for (uint64_t left = lanes; left; left &= left - 1) {
        const int lane = tl_lowest_bit(left), at = lane % FLOATS;
        if (block->bound[lane] < INFINITY) continue;
        if (first != lane - at) {
            rank_rows(width, block, first = lane - at, leaf, places, depth, ranked);
            for (int rank = 0; rank < depth; rank++) vi_store(keys[rank], ranked[rank]);
        }
        const int32_t last = keys[k - 1][at] | places;
        int size = k;
        while (size < depth && keys[size][at] <= last) size++;
        if (k == block->wanted && last < tl_key_of(INFINITY))
            block->bound[lane] = distance_of(last + 1);
        if (size == depth && depth < count) continue;
        for (int rank = 0; rank < size; rank++) {
            ids[rank] = leaf->ids[keys[rank][at] & places];
            distances[rank] = narrow_distance(width, block, lane, leaf, keys[rank][at] & places);
        }
        offer_each(block, lane, ids, distances, size);
        lanes ^= (uint64_t)1 << lane;
    }
    return lanes;
}

/* Return the rows within a lane's bound, of the `count` from `start` on. */
INLINE uint64_t narrow_hits(const int width, const tl_block *block, int lane, const tl_leaf *leaf,
                            ptrdiff_t start, int count) {
    const vd bound = vd_set(block->bound[lane]);
    const double *rows = narrow_row(width, leaf, start);
    vd query[TL_NARROW], row[TL_NARROW];
    uint64_t hits = 0;
    TL_UNROLL for (int f = 0; f < width; f++)
        query[f] = vd_set(block->columns[f * TL_STRIDE + lane]);
    for (int column = 0; column < count; column += TL_PANEL, rows += width * TL_PANEL) {
        unsigned within = 0;
        TL_UNROLL for (int i = 0; i < TL_PANEL; i += DOUBLES) {
            TL_UNROLL for (int f = 0; f < width; f++) row[f] = vd_load(rows + f * TL_PANEL + i);
            within |= (unsigned)vd_at_most(narrow_sum(width, query, row), bound) << i;
        }
        hits |= (uint64_t)within << column;
    }
    return hits & ~(uint64_t)0 >> (TL_STRIP - count);
}

INLINE void scan_narrow_by(const int width, tl_block *block, uint64_t lanes, const tl_leaf *leaf,
                           const int32_t *keys) {
    if (block->wanted && block->wanted <= TL_RANKED && !keys)
        lanes = scan_ranked(width, block, lanes, leaf);
    for (ptrdiff_t start = 0; lanes && start < leaf->count; start += TL_STRIP) {
        const int count = leaf->count - start < TL_STRIP ? (int)(leaf->count - start) : TL_STRIP;
        uint64_t hits[TL_LANES], lanes_hit = 0; /* first, so that no branch waits for a sum */
        for (uint64_t left = lanes; left; left &= left - 1) {
            const int lane = tl_lowest_bit(left);
            hits[lane] = narrow_hits(width, block, lane, leaf, start, count);
            lanes_hit |= (uint64_t)(hits[lane] != 0) << lane;
        }
        for (; lanes_hit; lanes_hit &= lanes_hit - 1) {
            const int lane = tl_lowest_bit(lanes_hit);
            int32_t ids[TL_STRIP], size = 0;
            double distances[TL_STRIP];
            if (keys) hits[lane] &= keys_wanted(block, lane, keys + start);
            for (uint64_t left = hits[lane]; left; left &= left - 1, size++) {
                const ptrdiff_t place = start + tl_lowest_bit(left);
                ids[size] = leaf->ids[place];
                distances[size] = narrow_distance(width, block, lane, leaf, place);
            }
            if (block->wanted > TL_RANKED) list_measured(block, lane, ids, distances, size);
            else offer_each(block, lane, ids, distances, size);
        }
    }
}

TARGET static void scan_narrow(tl_block *block, uint64_t lanes, const tl_leaf *leaf,
                               const int32_t *keys) {
    switch (block->references.width) {
    case 1: scan_narrow_by(1, block, lanes, leaf, keys); break;
    case 2: scan_narrow_by(2, block, lanes, leaf, keys); break;
    case 3: scan_narrow_by(3, block, lanes, leaf, keys); break;
    default: scan_narrow_by(TL_NARROW, block, lanes, leaf, keys);
    }
}
