/* Rounds of gradient boosting (Friedman 2001) on the log loss.
 *
 * A round depends only on the seed, its number, the settings and the trees before it. Each block of
 * rows counts the trees in its scores, so a round may be stopped anywhere and begun again, and rows
 * may be added between rounds. */

enum { MOST_CLARITY = 4 };
enum { MOST_SHARDED = 1 << 23 }; /* bins in a sample; a shard of more could not be stopped in time */

/* Add all but the last tree to rows that lack them, in steps short enough to be stopped. */
KERNEL int catch_up(tl_round *round, tl_scored *rows) {
    const ptrdiff_t n_blocks = tl_count_blocks(rows->table.n_rows), wanted = round->booster->n_trees - 1;
    round->scored = rows;
    round->n_wanted = wanted;
    for (ptrdiff_t block = 0; block < n_blocks; block++)
        round->n_wanted = TL_MIN(round->n_wanted, TL_MAX(rows->n_added[block], 0));
    while (round->n_wanted < wanted) {
        round->n_wanted = TL_MIN(wanted, round->n_wanted + 1 + 512 / (8 + round->booster->n_scores));
        if (tl_share(round->team, catch_up_block, round, n_blocks, 1)) return TL_STOPPED;
    }
    return TL_DONE;
}

/* This is not stopped, so that the held rows' scores are always those of all trees. */
KERNEL void record_loss(tl_round *round) {
    tl_booster *booster = round->booster;
    const ptrdiff_t n_rows = booster->held.table.n_rows, n_blocks = tl_count_blocks(n_rows);
    double loss = 0;
    share_blocks(round, measure_loss, &booster->held.table, 0);
    for (ptrdiff_t block = 0; block < n_blocks; block++) loss += round->held_losses[block];
    booster->losses[booster->n_trees] = loss;
    if (booster->best < 0 || !n_rows || loss < booster->losses[booster->best] - 1e-6 * (double)n_rows) {
        booster->best = booster->n_trees;
        if (n_rows) memcpy(booster->best_scores, booster->held.scores, n_rows * booster->n_scores * sizeof(float));
    }
}

INLINE int merging_step(const tl_column *column, ptrdiff_t max_bins) {
    return column->kind == TL_NUMBER ? (int)((column->n_bins - 2) / max_bins + 1) : 1;
}

INLINE void merge_bins(tree_column *column, ptrdiff_t max_bins, uint64_t *random) {
    column->step = merging_step(column->source, max_bins);
    column->shift = tl_below(tl_random(random), column->step);
    column->reciprocal = (uint16_t)(65536 / column->step + 1);
    const uint8_t last = (uint8_t)(column->source->n_bins - 1);
    column->n_outer = (uint8_t)TL_MIN(max_bins / 16, 4);
    column->n_inner = (uint8_t)(last - 2 * column->n_outer);
    column->n_bins = 1 + (column->step == 1 ? last : merged_bin(column, last));
}

/* Draw the tree's columns, in their own order. */
KERNEL void choose_columns(tl_round *round, uint64_t *random) {
    const tl_booster *booster = round->booster;
    const tl_boost_settings *settings = &booster->settings;
    double all_cells = 0;
    for (ptrdiff_t j = 0; j < booster->n_columns; j++)
        all_cells += booster->columns[j].n_bins / merging_step(booster->columns + j, settings->max_bins);
    const double share = TL_MIN(settings->column_share, (double)settings->max_cells / all_cells);
    const ptrdiff_t wanted = (ptrdiff_t)ceil(share * (double)booster->n_columns);
    round->n_columns = round->n_cells = 0;
    for (ptrdiff_t j = 0; j < booster->n_columns; j++) {
        if (tl_below(tl_random(random), booster->n_columns - j) >= wanted - round->n_columns) continue;
        tree_column *column = round->columns + round->n_columns++;
        column->source = booster->columns + j;
        column->number = (int32_t)j;
        column->slope = booster->monotonic ? booster->monotonic[j] : 0;
        column->first_cell = (int32_t)round->n_cells;
        merge_bins(column, settings->max_bins, random);
        round->n_cells += column->n_bins;
    }
}

/* Choose between shards of rows and groups of columns. Two shards begin to win where three bins are
 * summed for each that passes between cores, as measured on ten tables. */
INLINE void plan_sharing(tl_round *round) {
    const ptrdiff_t n_seats = round->team->n_seats, n_columns = round->n_columns;
    const double summed = (double)round->capacity * (double)n_columns;
    const double passed = (double)round->max_leaves * (double)round->n_cells * sqrt(round->n_lanes);
    const ptrdiff_t most = TL_MIN(TL_MIN(n_seats, MOST_SHARDS), tl_count_blocks(round->booster->train.table.n_rows));
    round->n_shards = (int)TL_MAX(1, TL_MIN((double)most, summed / (1.5 * passed)));
    if (summed > MOST_SHARDED) round->n_shards = 1;
    const ptrdiff_t n_searchers = TL_MIN(n_seats, 4);
    const ptrdiff_t n_searches = ((n_columns - 1) / (GROUP * n_searchers) + 1) * n_searchers;
    const ptrdiff_t n_groups = round->n_shards > 1 ? (n_columns - 1) / GROUP + 1 : n_searches;
    round->search_size = (n_columns - 1) / n_searches + 1;
    round->n_searches = (n_columns - 1) / round->search_size + 1;
    round->group_size = (n_columns - 1) / n_groups + 1;
    round->n_groups = (n_columns - 1) / round->group_size + 1;
}

/* Deal the classes evenly into the lanes, at random. */
KERNEL void choose_lanes(tl_round *round, uint64_t *random) {
    for (ptrdiff_t k = 0; k < round->booster->n_classes; k++) {
        const uint64_t bits = tl_random(random);
        const int32_t other = tl_below(bits, k + 1);
        if (other < k) round->lane_of[k] = round->lane_of[other];
        round->lane_of[other] = (int32_t)(k % MOST_LANES * 2 + (ptrdiff_t)(bits >> 63));
    }
}

KERNEL int reserve_tree(tl_round *round) {
    const ptrdiff_t n_scores = round->booster->n_scores, max_leaves = round->max_leaves;
    const size_t capacity = (size_t)round->capacity, size = ((size_t)round->n_cells * round->n_lanes + 7) / 8 * 8;
    pair *histograms = reserve_aligned(round->buffers + HISTOGRAMS, max_leaves * size * sizeof(pair));
    if (!histograms) return 0;
    for (round->n_unused = 0; round->n_unused < max_leaves; round->n_unused++)
        round->unused_histograms[round->n_unused] = histograms + (max_leaves - 1 - round->n_unused) * size;
    round->histogram_size = (ptrdiff_t)size;
    round->most_divisions = max_leaves / 4 + 1;
    const size_t n_partials = round->n_shards > 1 ? (size_t)round->n_shards * round->most_divisions : 0;
    return RESERVE(round, partials, PARTIALS, n_partials * size) &&
           RESERVE(round, cells, CELLS, capacity * round->n_lanes) &&
           RESERVE(round, all_pairs, ALL_PAIRS, n_scores > MOST_LANES ? capacity * n_scores : 0) &&
           RESERVE(round, represented, REPRESENTED, capacity) &&
           RESERVE(round, bins, BINS, capacity * round->n_groups * GROUP) &&
           RESERVE(round, order, ORDER, capacity + AHEAD) && RESERVE(round, spare, SPARE, capacity) &&
           RESERVE(round, proposals, PROPOSALS, 2 * round->most_divisions * round->n_searches);
}

/* Put the sample in the first leaf, and measure how much of a gain is chance. */
KERNEL void plant_root(tl_round *round) {
    const tl_booster *booster = round->booster;
    leaf *root = round->leaves;
    double squares = 0, outlying = 0, hessian = 1;
    memset(root, 0, sizeof *root);
    root->histogram = round->unused_histograms[--round->n_unused];
    for (ptrdiff_t block = 0; block < tl_count_blocks(booster->train.table.n_rows); block++) {
        const block_sums sums = round->blocks[block];
        for (int k = 0; k < round->n_lanes; k++) root->total[k] += sums.total[k];
        root->count += sums.count;
        squares += (double)sums.squares;
        outlying += (double)sums.outlying;
    }
    for (int k = 0; k < round->n_lanes; k++) hessian += hessian_of(root->total[k]);
    hessian -= outlying;
    const double n_free = (double)TL_MIN(TL_MAX(booster->n_classes - 1, 1), MOST_LANES);
    round->noise = (float)(squares / hessian);
    round->l2 = (float)(1 + round->caution * (booster->settings.l2 * round->scale + booster->settings.noise_l2 * round->noise));
    round->least_gain = (float)(1e-6 * hessian / (double)(root->count + 1) +
                                booster->settings.least_gain * round->caution * sqrt(n_free) * round->noise);
    /* Where a few heavy rows decide a parent's step, its children should not lean to it. */
    const double rows = outlying > hessian / 4 ? 0 : round->caution * booster->settings.path_smoothing;
    for (int k = 0; k < round->n_lanes; k++)
        round->smoothing[k] = (float)(rows * hessian_of(root->total[k]) / (double)booster->train.table.n_rows);
    root->lowest = -INFINITY, root->highest = INFINITY;
    find_step(round, root);
}

/* The less of the held-out loss is left, the less of the labels is noise: so trees may be larger,
 * and need less caution. */
INLINE void adapt(tl_round *round) {
    const tl_booster *booster = round->booster;
    const double clear = booster->settings.clear_loss;
    const double loss = booster->held.table.n_rows ? booster->losses[booster->n_trees] : booster->settings.known_loss;
    const double clarity = clear > loss ? clear / TL_MAX(loss, clear / MOST_CLARITY) : 1;
    const double leaves = (double)booster->settings.max_leaves * sqrt(clarity);
    round->max_leaves = (ptrdiff_t)TL_MIN(leaves, (double)booster->settings.most_leaves);
    round->caution = 1 / (clarity * clarity);
}

KERNEL int add_round(tl_round *round) {
    tl_booster *booster = round->booster;
    uint64_t random = tl_stream(booster->seed, booster->n_trees);
    round->seed = tl_random(&random);
    if (share_blocks(round, measure_errors, &booster->train.table, 1)) return TL_STOPPED;
    plan_sample(round);
    choose_columns(round, &random);
    choose_lanes(round, &random);
    adapt(round);
    plan_sharing(round);
    if (!reserve_tree(round)) return TL_NO_MEMORY;
    if (share_blocks(round, sample_block, &booster->train.table, 1)) return TL_STOPPED;
    plant_root(round);
    const int outcome = grow_tree(round);
    if (outcome) return outcome;
    booster->trees[booster->n_trees++] = round->tree;
    record_loss(round);
    return TL_DONE;
}

KERNEL int boost(tl_booster *booster, tl_team *team, ptrdiff_t n_trees, double seconds,
                 ptrdiff_t patience, ptrdiff_t since) {
    const double start = tl_seconds();
    if (!booster->round && !(booster->round = calloc(1, sizeof(tl_round)))) return TL_NO_MEMORY;
    tl_round *round = booster->round;
    const ptrdiff_t n_rows = booster->train.table.n_rows;
    round->booster = booster;
    round->team = team;
    round->n_lanes = (int)TL_MIN(booster->n_scores, MOST_LANES);
    if (!(RESERVE(round, errors, ERRORS, n_rows) && RESERVE(round, blocks, BLOCKS, tl_count_blocks(n_rows)) &&
          RESERVE(round, held_losses, HELD_LOSSES, tl_count_blocks(booster->held.table.n_rows)) &&
          RESERVE(round, odds, ODDS, team->n_seats * 2 * TL_BLOCK * booster->n_scores) &&
          RESERVE(round, scans, SCANS, team->n_seats) && RESERVE(round, columns, COLUMNS, booster->n_columns) &&
          RESERVE(round, lane_of, LANES, booster->n_classes)))
        return TL_NO_MEMORY;
    if (catch_up(round, &booster->held)) return TL_STOPPED;
    if (booster->best < 0) record_loss(round);
    if (catch_up(round, &booster->train)) return TL_STOPPED;

    double before = tl_seconds();
    while (booster->n_trees < n_trees && booster->n_trees - TL_MAX(booster->best, since) < patience) {
        const int outcome = add_round(round);
        if (outcome) return outcome;
        const double now = tl_seconds();
        if (now - start + 1.25 * (now - before) > seconds) break;
        before = now;
    }
    return TL_DONE;
}
