/* Sum a leaf's cells by bin, and find its best split, for a few columns at a time.
 *
 * A split's gain is Newton's, G^2 / (H + l2) for both sides less the leaf's own, summed over lanes.
 * The sums on the passing side of every candidate are listed first, so that one flat loop of vector
 * arithmetic scores them all. */

INLINE void fill_columns(const tl_round *round, span rows, pair *histogram, ptrdiff_t group,
                         int n_lanes, int n_columns) {
    const uint8_t *bins = round->bins + group * round->capacity * GROUP;
    const pair *cells = round->cells;
    pair *sums[GROUP];
    for (int j = 0; j < n_columns; j++)
        sums[j] = histogram + round->columns[group * round->group_size + j].first_cell * n_lanes;
    for (const int32_t *row = round->order + rows.start, *end = row + rows.count; row < end; row++) {
        uint64_t own;
        memcpy(&own, bins + (ptrdiff_t)*row * GROUP, GROUP);
        const pair *cell = cells + (ptrdiff_t)*row * n_lanes;
        tl_prefetch(bins + (ptrdiff_t)row[AHEAD] * GROUP);
        tl_prefetch(cells + (ptrdiff_t)row[AHEAD] * n_lanes);
        if (n_lanes == 1) {
            const pair only = *cell;
            TL_UNROLL for (int j = 0; j < n_columns; j++) sums[j][own >> 8 * j & 255] += only;
            continue;
        }
        const quad first = quad_load(cell), second = quad_load(cell + n_lanes - 4);
        TL_UNROLL for (int j = 0; j < n_columns; j++) {
            pair *sum = sums[j] + (own >> 8 * j & 255) * n_lanes;
            quad_store(sum, quad_add(quad_load(sum), first));
            if (n_lanes == 8) quad_store(sum + 4, quad_add(quad_load(sum + 4), second));
        }
    }
}

INLINE void fill_lanes(const tl_round *round, span rows, pair *histogram, ptrdiff_t group, int n_lanes) {
    switch (columns_in_group(round, group)) {
    case 1: fill_columns(round, rows, histogram, group, n_lanes, 1); break;
    case 2: fill_columns(round, rows, histogram, group, n_lanes, 2); break;
    case 3: fill_columns(round, rows, histogram, group, n_lanes, 3); break;
    case 4: fill_columns(round, rows, histogram, group, n_lanes, 4); break;
    case 5: fill_columns(round, rows, histogram, group, n_lanes, 5); break;
    case 6: fill_columns(round, rows, histogram, group, n_lanes, 6); break;
    case 7: fill_columns(round, rows, histogram, group, n_lanes, 7); break;
    default: fill_columns(round, rows, histogram, group, n_lanes, GROUP);
    }
}

/* Where the cells of a column begin, which for the one after the last is where they all end. */
INLINE ptrdiff_t place_of(const tl_round *round, ptrdiff_t column) {
    return (column < round->n_columns ? round->columns[column].first_cell : round->n_cells) * round->n_lanes;
}

/* Sum some rows into one group's part of a histogram. */
KERNEL void fill(const tl_round *round, span rows, pair *histogram, ptrdiff_t group) {
    const ptrdiff_t start = place_of(round, group * round->group_size);
    memset(histogram + start, 0, (place_of(round, (group + 1) * round->group_size) - start) * sizeof(pair));
    if (round->n_lanes == 1)
        fill_lanes(round, rows, histogram, group, 1);
    else if (round->n_lanes == 4)
        fill_lanes(round, rows, histogram, group, 4);
    else
        fill_lanes(round, rows, histogram, group, 8);
}

INLINE pair *partial_of(const tl_round *round, ptrdiff_t shard, ptrdiff_t number) {
    return round->partials + (shard * round->most_divisions + number) * round->histogram_size;
}

/* List the running sums of `count` cells, which begin with `first`. */
INLINE void accumulate(pair *restrict sums, const pair *restrict cells, int count, const pair *first,
                       int n_lanes) {
    if (n_lanes == 1) {
        pair sum = *first;
        for (int i = 0; i < count; i++) sums[i] = sum += cells[i];
    }
    for (int k = 0; k + 4 <= n_lanes; k += 4) {
        quad sum = quad_load(first + k);
        for (int i = k; i < count * n_lanes; i += n_lanes)
            quad_store(sums + i, sum = quad_add(sum, quad_load(cells + i)));
    }
}

/* Sort categories into buckets by their smoothed mean gradient, in the lane where they differ most.
 * Return how many categories have rows enough to count. */
INLINE float sort_categories(const tl_round *round, const pair *cells, int n_bins, const pair *total,
                             int n_lanes, uint8_t *restrict bucket_of) {
    const float smoothing = round->l2 + (float)round->booster->settings.category_smoothing * round->noise;
    float keys[TL_BINS], terms[TL_BINS], means[MOST_LANES], widest = -1;
    int lane = 0;
    for (int k = 0; k < n_lanes; k++)
        means[k] = (float)gradient_of(total[k]) / ((float)hessian_of(total[k]) + round->l2);
    for (int k = 0; n_lanes > 1 && k < n_lanes; k++) {
        for (int bin = 0; bin < n_bins; bin++) {
            const float hessian = (float)hessian_of(cells[bin * n_lanes + k]);
            const float excess = (float)gradient_of(cells[bin * n_lanes + k]) - means[k] * hessian;
            terms[bin] = excess * excess / (hessian + smoothing);
        }
        const float spread = (float)sum_of(terms, n_bins);
        if (spread > widest) widest = spread, lane = k;
    }
    float low = 0, high = 0;
    for (int bin = 0; bin < n_bins; bin++) {
        const float hessian = (float)hessian_of(cells[bin * n_lanes + lane]);
        const float excess = (float)gradient_of(cells[bin * n_lanes + lane]) - means[lane] * hessian;
        keys[bin] = excess / (hessian + smoothing);
        terms[bin] = hessian / (hessian + smoothing);
    }
    for (int bin = 0; bin < n_bins; bin++) low = TL_MIN(low, keys[bin]), high = TL_MAX(high, keys[bin]);
    const float to_bucket = (BUCKETS - 0.5f) / (high - low + 1e-20f);
    for (int bin = 0; bin < n_bins; bin++) bucket_of[bin] = (uint8_t)(int)((keys[bin] - low) * to_bucket);
    return (float)sum_of(terms, n_bins);
}

/* What the candidates of one column are, beside their sums. */
typedef struct {
    int first, count;
    float penalty; /* of those that are sets of several categories */
    uint8_t bucket_of[TL_BINS];
} candidates;

/* A number has the ranges from bin 1, and then, if there are gaps, those from bin 0. A bundle has
 * the ranges from the start of each run. A category has each bin alone, and then sets of buckets. */
INLINE void list_candidates(const tl_round *round, const tree_column *column, const leaf *node,
                            int n_lanes, pair *restrict sums, candidates *listed) {
    static const pair nothing[MOST_LANES] = {0};
    const pair *cells = node->histogram + column->first_cell * n_lanes;
    const int n_bins = column->n_bins;
    listed->count = n_bins - 1;
    listed->penalty = 0;
    if (column->source->kind == TL_NUMBER) {
        accumulate(sums, cells + n_lanes, n_bins - 1, nothing, n_lanes);
        if (!hessian_of(cells[0])) return;
        accumulate(sums + (n_bins - 1) * n_lanes, cells + n_lanes, n_bins - 1, cells, n_lanes);
        listed->count *= 2;
    } else if (column->source->kind == TL_BUNDLE) {
        for (int bin = 1; bin < n_bins; bin++) {
            const pair *before = column->source->run_start[bin] == bin ? nothing : sums + (bin - 2) * n_lanes;
            add_cells(sums + (bin - 1) * n_lanes, before, cells + bin * n_lanes, n_lanes);
        }
    } else {
        memcpy(sums, cells, n_bins * n_lanes * sizeof(pair));
        listed->count = n_bins;
        if (n_bins - !hessian_of(cells[0]) <= 3) return; /* one against the rest is every split */
        pair buckets[BUCKETS * MOST_LANES];
        const float n_categories = sort_categories(round, cells, n_bins, node->total, n_lanes, listed->bucket_of);
        memset(buckets, 0, BUCKETS * n_lanes * sizeof(pair));
        for (int bin = 0; bin < n_bins; bin++) {
            pair *bucket = buckets + listed->bucket_of[bin] * n_lanes;
            add_cells(bucket, bucket, cells + bin * n_lanes, n_lanes);
        }
        accumulate(sums + n_bins * n_lanes, buckets, BUCKETS - 1, nothing, n_lanes);
        listed->count += BUCKETS - 1;
        listed->penalty = (float)round->booster->settings.category_penalty * round->noise * n_categories;
    }
}

INLINE float both_sides(pair passing, int32_t gradient, int32_t hessian, float l2) {
    const float g = (float)gradient_of(passing), h = (float)hessian_of(passing) + l2;
    const float other_g = (float)(gradient - gradient_of(passing));
    const float other_h = (float)(hessian - hessian_of(passing)) + l2;
    return (g * g * other_h + other_g * other_g * h) / (h * other_h);
}

/* A candidate with an empty side gains exactly 0. */
INLINE void score_candidates(scan_space *space, int count, const pair *total, float l2, int n_lanes) {
    int32_t gradients[8], hessians[8];
    float unsplit[8], *restrict terms = n_lanes == 1 ? space->gains : space->terms;
    for (int k = 0; k < 8; k++) {
        gradients[k] = gradient_of(total[k % n_lanes]);
        hessians[k] = hessian_of(total[k % n_lanes]);
        unsplit[k] = both_sides(0, gradients[k], hessians[k], l2);
    }
    memset(space->passing + count * n_lanes, 0, 8 * sizeof(pair));
    for (ptrdiff_t i = 0; i < count * n_lanes; i += 8)
        for (int k = 0; k < 8; k++)
            terms[i + k] = both_sides(space->passing[i + k], gradients[k], hessians[k], l2) - unsplit[k];
    if (n_lanes > 1) sum_runs(terms, count, n_lanes, space->gains);
}

INLINE float clamp(float x, float lowest, float highest) { return TL_MAX(lowest, TL_MIN(x, highest)); }

/* Twice the fall in loss when rows with these sums take the best `step` within a leaf's bounds. */
INLINE float bounded_gain(const leaf *node, pair sums, float l2, float *step) {
    const float g = (float)gradient_of(sums), h = (float)hessian_of(sums) + l2;
    *step = clamp(g / h, node->lowest, node->highest);
    return *step * (2 * g - *step * h);
}

/* Score a column's candidates again, for one lane, under monotonic constraints. */
INLINE void constrain(const leaf *node, int slope, const pair *passing, int count, float l2, float *gains) {
    float below, above;
    const float unsplit = bounded_gain(node, node->total[0], l2, &below);
    for (int i = 0; i < count; i++) {
        const float gain = bounded_gain(node, passing[i], l2, &below) +
                           bounded_gain(node, node->total[0] - passing[i], l2, &above) - unsplit;
        gains[i] = gains[i] && (float)slope * (above - below) >= 0 ? gain : 0;
    }
}

/* Rule out the candidates that leave either side less than a `share` of the Hessian. */
INLINE void forbid_small_sides(scan_space *space, int count, const pair *total, float share, int n_lanes) {
    float whole = 0;
    for (int k = 0; k < n_lanes; k++) whole += (float)hessian_of(total[k]);
    for (int i = 0; i < count; i++) {
        float side = 0;
        for (int k = 0; k < n_lanes; k++) side += (float)hessian_of(space->passing[i * n_lanes + k]);
        space->gains[i] *= (float)(TL_MIN(side, whole - side) >= share * whole);
    }
}

/* A column that is not drawn for a leaf only splits it if no other can. */
INLINE float merit_of(const tl_round *round, const leaf *node, const tree_column *column, float gain) {
    const tl_boost_settings *settings = &round->booster->settings;
    if (!settings->split_noise && settings->node_share >= 1) return gain;
    const uint64_t of_leaf = tl_stream(round->seed + (uint64_t)node->depth + 1, node - round->leaves);
    const uint64_t bits = tl_stream(of_leaf, column->number);
    const double drawn = (double)(bits >> 32) / 4294967296., jitter = (double)(uint32_t)bits / 4294967296.;
    const double root = sqrt(gain) + settings->split_noise * sqrt(round->noise) * jitter;
    return (float)(root * root * (drawn < settings->node_share ? 1 : 1e-9));
}

/* Turn the column's candidate `number` into a test on its merged bins. */
INLINE void describe(const tree_column *column, const pair *cells, const candidates *listed,
                     int number, int n_lanes, proposal *best) {
    const int n_bins = column->n_bins;
    if (column->source->kind == TL_CATEGORY) {
        memset(&best->set, 0, sizeof(tl_set));
        memset(&best->seen, 0, sizeof(tl_set));
        for (int bin = 0; bin < n_bins; bin++) {
            tl_add_to_set(&best->seen, bin, hessian_of(cells[bin * n_lanes]) != 0);
            tl_add_to_set(&best->set, bin, number < n_bins ? bin == number : listed->bucket_of[bin] <= number - n_bins);
        }
    } else if (column->source->kind == TL_BUNDLE) {
        best->high = number + 1;
        best->low = column->source->run_start[number + 1];
    } else {
        const int last = 1 + number % (n_bins - 1);
        int next = last + 1;
        while (next < n_bins && !hessian_of(cells[next * n_lanes])) next++;
        best->low = number < n_bins - 1;
        best->high = next < n_bins ? (last + next - 1) / 2 : n_bins - 1; /* midway over empty bins */
        best->has_gaps = hessian_of(cells[0]) != 0;
    }
}

/* Of equal gains the first wins, so the result does not depend on how columns are grouped. */
INLINE void propose(const tl_round *round, const leaf *node, ptrdiff_t search, int n_lanes,
                    scan_space *space, proposal *best) {
    const tree_column *columns = round->columns + search * round->search_size;
    const int n_columns = (int)TL_MIN(round->search_size, round->n_columns - search * round->search_size);
    candidates listed[GROUP];
    int count = 0;
    const float least_share = (float)round->booster->settings.least_leaf / (float)(node->count + !node->count);
    if (node->count < 2 || least_share > 0.5f) return;
    for (int j = 0; j < n_columns; count += listed[j++].count) {
        listed[j].first = count;
        list_candidates(round, columns + j, node, n_lanes, space->passing + count * n_lanes, listed + j);
    }
    score_candidates(space, count, node->total, round->l2, n_lanes);
    if (least_share) forbid_small_sides(space, count, node->total, least_share, n_lanes);

    int winner = -1;
    for (int j = 0; j < n_columns; j++) {
        float *gains = space->gains + listed[j].first;
        if (n_lanes == 1 && (columns[j].slope || node->lowest > -INFINITY || node->highest < INFINITY))
            constrain(node, columns[j].slope, space->passing + listed[j].first, listed[j].count, round->l2, gains);
        if (listed[j].penalty)
            for (int i = columns[j].n_bins; i < listed[j].count; i++) gains[i] -= listed[j].penalty;
        int32_t most = 0; /* positive floats are ordered as their bits */
        for (int i = 0; i < listed[j].count; i++) most = TL_MAX(most, bits_of_float(gains[i]));
        const float gain = float_of_bits(most);
        const float merit = gain > round->least_gain ? merit_of(round, node, columns + j, gain) : 0;
        if (merit > best->merit) best->merit = merit, best->gain = gain, winner = j;
    }
    if (winner < 0) return;
    int number = listed[winner].first;
    while (space->gains[number] != best->gain) number++;
    best->column = (int32_t)(search * round->search_size + winner);
    memcpy(best->passing, space->passing + number * n_lanes, n_lanes * sizeof(pair));
    describe(columns + winner, node->histogram + columns[winner].first_cell * n_lanes,
             listed + winner, number - listed[winner].first, n_lanes, best);
}

INLINE proposal *proposal_of(const tl_round *round, ptrdiff_t search, ptrdiff_t number, int side) {
    return round->proposals + (search * round->most_divisions + number) * 2 + side;
}

/* The smaller child sums its rows. The larger holds its parent's histogram, and subtracts. */
KERNEL void examine(void *context, ptrdiff_t task, int seat) {
    const tl_round *round = context;
    const ptrdiff_t search = task / round->n_divisions, number = task % round->n_divisions;
    const division cut = round->divisions[number];
    for (int side = 0; side < 2; side++) proposal_of(round, search, number, side)->merit = 0;
    if (!cut.smaller) return;

    const ptrdiff_t start = place_of(round, search * round->search_size);
    const ptrdiff_t end = place_of(round, (search + 1) * round->search_size);
    pair *restrict part = cut.smaller->histogram;
    for (int side = 0; side < (cut.other ? 2 : 1); side++) prefetch(side ? cut.other : cut.own, offsetof(leaf, best));
    for (int shard = 0; round->n_shards > 1 && shard < round->n_shards; shard++)
        prefetch(partial_of(round, shard, number) + start, TL_MIN(end - start, 256) * sizeof(pair));
    if (round->n_shards == 1) {
        fill(round, span_of(round, 0, cut.smaller), part, search);
    } else {
        memcpy(part + start, partial_of(round, 0, number) + start, (end - start) * sizeof(pair));
        for (int shard = 1; shard < round->n_shards; shard++) {
            const pair *restrict partial = partial_of(round, shard, number);
            for (ptrdiff_t i = start; i < end; i++) part[i] += partial[i];
        }
    }
    if (cut.other) {
        pair *restrict rest = (cut.smaller == cut.own ? cut.other : cut.own)->histogram;
        for (ptrdiff_t i = start; i < end; i++) rest[i] -= part[i];
    }
    for (int side = 0; side < (cut.other ? 2 : 1); side++) {
        const leaf *node = side ? cut.other : cut.own;
        proposal *best = proposal_of(round, search, number, side);
        if (round->n_lanes == 1)
            propose(round, node, search, 1, round->scans + seat, best);
        else if (round->n_lanes == 4)
            propose(round, node, search, 4, round->scans + seat, best);
        else
            propose(round, node, search, 8, round->scans + seat, best);
    }
}
