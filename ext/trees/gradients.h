/* The passes of a boosting round over all rows, a block at a time: add the newest trees, measure
 * each row's error, and sample rows in proportion to it (Ibragimov and Gusev 2019).
 *
 * No gradient or Hessian of a row exceeds its error. That bounds every sum over the sample before it
 * is drawn, and so fixes a scale at which no whole number overflows. */

enum { CERTAIN = 1 << 16 }; /* a chance of 1 */

KERNEL void update_scores(const tl_round *round, tl_scored *rows, ptrdiff_t block, ptrdiff_t n_trees) {
    const tl_booster *booster = round->booster;
    const ptrdiff_t n_scores = booster->n_scores, done = TL_MAX(rows->n_added[block], 0);
    const int count = rows_in_block(&rows->table, block);
    float *scores = rows->scores + block * TL_BLOCK * n_scores;
    if (rows->n_added[block] < 0)
        for (int row = 0; row < count; row++)
            for (ptrdiff_t k = 0; k < n_scores; k++) scores[row * n_scores + k] = booster->base[k];
    if (done < n_trees)
        add_trees(booster->trees + done, n_trees - done,
                  rows->table.bins + block * rows->table.block_bytes, TL_BLOCK, count, scores, n_scores);
    rows->n_added[block] = (int32_t)TL_MAX(done, n_trees);
}

KERNEL void catch_up_block(void *context, ptrdiff_t block, int seat) {
    const tl_round *round = context;
    (void)seat;
    update_scores(round, round->scored, block, round->n_wanted);
}

/* Return the seat's odds for each class. */
INLINE float *odds_in_block(const tl_round *round, const tl_scored *rows, ptrdiff_t block,
                            const int32_t *chosen, int count, int seat, float *against) {
    const ptrdiff_t n_scores = round->booster->n_scores, first = block * TL_BLOCK;
    float *odds = round->odds + seat * 2 * TL_BLOCK * n_scores;
    find_odds(rows->scores + first * n_scores, rows->table.labels + first, chosen, count, n_scores,
              odds, against);
    return odds;
}

INLINE double weigh_and_sum(const tl_table *table, ptrdiff_t block, float *restrict values) {
    const int count = rows_in_block(table, block);
    if (table->weights)
        for (int i = 0; i < count; i++) values[i] *= table->weights[block * TL_BLOCK + i];
    return sum_of(values, count);
}

KERNEL void measure_loss(void *context, ptrdiff_t block, int seat) {
    const tl_round *round = context;
    tl_scored *held = &round->booster->held;
    const int count = rows_in_block(&held->table, block);
    float losses[TL_BLOCK];
    update_scores(round, held, block, round->booster->n_trees);
    odds_in_block(round, held, block, NULL, count, seat, losses);
    for (int i = 0; i < count; i++) losses[i] = logarithm(1 + losses[i]);
    round->held_losses[block] = weigh_and_sum(&held->table, block, losses);
}

KERNEL void measure_errors(void *context, ptrdiff_t block, int seat) {
    const tl_round *round = context;
    tl_scored *train = &round->booster->train;
    const int count = rows_in_block(&train->table, block);
    float *errors = round->errors + block * TL_BLOCK;
    update_scores(round, train, block, round->booster->n_trees);
    odds_in_block(round, train, block, NULL, count, seat, errors);
    for (int i = 0; i < count; i++) errors[i] /= 1 + errors[i];
    round->blocks[block].error = weigh_and_sum(&train->table, block, errors);
}

/* Give each block its room in the sample, and choose the scale. */
KERNEL void plan_sample(tl_round *round) {
    const tl_table *table = &round->booster->train.table;
    const ptrdiff_t n_blocks = tl_count_blocks(table->n_rows);
    const ptrdiff_t wanted = round->booster->settings.sample_size;
    double error = 1e-9;
    for (ptrdiff_t block = 0; block < n_blocks; block++) error += round->blocks[block].error;
    round->sure_error = wanted < table->n_rows ? error / (double)wanted : 0;
    round->capacity = 0;
    for (ptrdiff_t block = 0; block < n_blocks; block++) {
        block_sums *sums = round->blocks + block;
        const double most = round->sure_error ? sums->error / round->sure_error + 2 : TL_BLOCK;
        sums->start = round->capacity;
        sums->count = (ptrdiff_t)TL_MIN(most, rows_in_block(table, block));
        round->capacity += sums->count;
    }
    /* A lane that classes share can reach twice the bound, and rounding adds a little. */
    round->scale = (1 << 29) / (1 + error + (double)round->capacity * round->sure_error);
}

/* Systematic sampling: take a row whenever the running sum of chances passes a whole number. */
INLINE int choose_rows(const tl_round *round, ptrdiff_t block, int32_t *restrict chosen,
                       float *restrict weights) {
    const tl_table *table = &round->booster->train.table;
    const int n_rows = rows_in_block(table, block);
    int count = n_rows;
    if (round->sure_error) {
        const float *errors = round->errors + block * TL_BLOCK;
        const float to_chance = (float)(CERTAIN / round->sure_error);
        int32_t chances[TL_BLOCK];
        for (int i = 0; i < n_rows; i++) {
            const int32_t bits = bits_of_float(errors[i] * to_chance), most = bits_of_float(CERTAIN - 1);
            chances[i] = 1 + (int32_t)float_of_bits(TL_MIN(bits, most));
        }
        uint32_t sum = (uint32_t)(tl_stream(round->seed, block) % CERTAIN);
        for (int i = 0; i < n_rows; sum += chances[i++]) chosen[sum / CERTAIN] = i;
        count = (int)TL_MIN((ptrdiff_t)(sum / CERTAIN), round->blocks[block].count);
        for (int i = 0; i < count; i++) weights[i] = CERTAIN / (float)chances[chosen[i]];
    } else {
        for (int i = 0; i < count; i++) chosen[i] = i, weights[i] = 1;
    }
    if (table->weights)
        for (int i = 0; i < count; i++) weights[i] *= table->weights[block * TL_BLOCK + chosen[i]];
    return count;
}

/* `error` is the probability less the truth, and `size` the row's weight in whole numbers. */
INLINE pair quantise(float error, float size) {
    const float p = fabsf(error);
    const int32_t gradient = (int32_t)(error * size + copysignf(0.5f, error));
    return pair_of(-gradient, (int32_t)(p * (1 - p) * size + 0.5f));
}

/* Spread each row's number over all its scores. */
INLINE const float *spread(const float *numbers, int count, ptrdiff_t n_scores, float *room) {
    if (n_scores == 1) return numbers;
    for (ptrdiff_t i = 0; i < count; i++) fill_floats(room + i * n_scores, numbers[i], n_scores);
    return room;
}

/* `odds` is followed by as much room again. */
INLINE void quantise_rows(float *odds, float *against, const float *sizes, int count,
                          ptrdiff_t n_scores, pair *restrict pairs) {
    float *room = odds + TL_BLOCK * n_scores;
    for (ptrdiff_t i = 0; i < count; i++) against[i] = 1 / (1 + against[i]);
    const float *shares = spread(against, count, n_scores, room);
    for (ptrdiff_t k = 0; k < count * n_scores; k++) odds[k] *= shares[k];
    sizes = spread(sizes, count, n_scores, room);
    for (ptrdiff_t k = 0; k < count * n_scores; k++) pairs[k] = quantise(odds[k], sizes[k]);
}

INLINE void share_lanes(const tl_round *round, const pair *pairs, int count, pair *restrict cells) {
    memset(cells, 0, count * MOST_LANES * sizeof(pair));
    for (ptrdiff_t k = 0; k < round->booster->n_classes; k++) {
        const int32_t lane = round->lane_of[k] >> 1, sign = 1 - 2 * (round->lane_of[k] & 1);
        for (int i = 0; i < count; i++) {
            const pair own = pairs[i * round->booster->n_scores + k];
            cells[i * MOST_LANES + lane] += pair_of(sign * gradient_of(own), hessian_of(own));
        }
    }
}

INLINE void sum_cells(pair *restrict cells, int count, int n_lanes, block_sums *restrict sums) {
    pair total[MOST_LANES] = {0};
    int64_t squares = 0;
    /* No row has a Hessian of 0 in the first lane, so that shows whether a bin is empty. */
    for (int i = 0; i < count; i++) cells[i * n_lanes] += !hessian_of(cells[i * n_lanes]);
    for (ptrdiff_t i = 0; i < count; i++) add_cells(total, total, cells + i * n_lanes, n_lanes);
    for (int i = 0; i < count * n_lanes; i++)
        squares += (int64_t)gradient_of(cells[i]) * gradient_of(cells[i]);
    memcpy(sums->total, total, sizeof total);
    sums->squares = squares;
    sums->outlying = 0;
    sums->count = count;
}

INLINE void discount_outliers(const tl_round *round, ptrdiff_t block, const int32_t *chosen, int count,
                              const pair *cells) {
    const float *weights = round->booster->train.table.weights + block * TL_BLOCK;
    const float most = (float)round->booster->settings.outlying_weight;
    block_sums *sums = round->blocks + block;
    for (int i = 0; i < count; i++, cells += round->n_lanes)
        for (int k = 0; weights[chosen[i]] > most && k < round->n_lanes; k++) {
            sums->squares -= (int64_t)gradient_of(cells[k]) * gradient_of(cells[k]);
            sums->outlying += hessian_of(cells[k]);
        }
}

/* Merge and transpose whole blocks, which vectors do, so that a chosen row is one word to copy. */
INLINE void copy_bins(const tl_round *round, ptrdiff_t block, const int32_t *chosen, int count) {
    const tl_table *table = &round->booster->train.table;
    uint8_t by_column[GROUP][TL_BLOCK] = {{0}}, by_row[TL_BLOCK][GROUP];
    for (ptrdiff_t group = 0; group < round->n_groups; group++) {
        for (int j = 0; j < columns_in_group(round, group); j++) {
            const tree_column column = round->columns[group * round->group_size + j];
            const uint8_t *restrict bins = table->bins + block * table->block_bytes + (ptrdiff_t)column.number * TL_BLOCK;
            if (column.step == 1)
                memcpy(by_column[j], bins, TL_BLOCK);
            else
                for (ptrdiff_t i = 0; i < TL_BLOCK; i++) by_column[j][i] = merged_bin(&column, bins[i]);
        }
        for (ptrdiff_t i = 0; i < TL_BLOCK; i++)
            for (int j = 0; j < GROUP; j++) by_row[i][j] = by_column[j][i];
        uint8_t *restrict to = round->bins + (group * round->capacity + round->blocks[block].start) * GROUP;
        for (ptrdiff_t i = 0; i < count; i++) memcpy(to + i * GROUP, by_row[chosen[i]], GROUP);
    }
}

KERNEL void sample_block(void *context, ptrdiff_t block, int seat) {
    const tl_round *round = context;
    const tl_scored *train = &round->booster->train;
    const ptrdiff_t n_scores = round->booster->n_scores, start = round->blocks[block].start;
    const int32_t *labels = train->table.labels + block * TL_BLOCK;
    int32_t chosen[TL_BLOCK + 1];
    float against[TL_BLOCK], sizes[TL_BLOCK], *represented = round->represented + start;
    const int count = choose_rows(round, block, chosen, represented);
    for (int i = 0; i < count; i++) sizes[i] = represented[i] * (float)round->scale;

    float *odds = odds_in_block(round, train, block, chosen, count, seat, against);
    if (n_scores == 1)
        for (int i = 0; i < count; i++) odds[i] = against[i] * (float)(1 - 2 * labels[chosen[i]]);
    else
        for (int i = 0; i < count; i++) odds[i * n_scores + labels[chosen[i]]] = -against[i];

    pair *cells = round->cells + start * round->n_lanes;
    if (n_scores == 1) {
        quantise_rows(odds, against, sizes, count, 1, cells);
        sum_cells(cells, count, 1, round->blocks + block);
    } else if (n_scores == 4) {
        quantise_rows(odds, against, sizes, count, 4, cells);
        sum_cells(cells, count, 4, round->blocks + block);
    } else {
        if (n_scores == MOST_LANES) {
            quantise_rows(odds, against, sizes, count, MOST_LANES, cells);
        } else {
            quantise_rows(odds, against, sizes, count, n_scores, round->all_pairs + start * n_scores);
            share_lanes(round, round->all_pairs + start * n_scores, count, cells);
        }
        sum_cells(cells, count, MOST_LANES, round->blocks + block);
    }
    if (train->table.weights) discount_outliers(round, block, chosen, count, cells);
    copy_bins(round, block, chosen, count);
}
