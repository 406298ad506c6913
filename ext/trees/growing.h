/* Grow one tree on a round's sample, best leaves first.
 *
 * The better half of the leaves are split at a time, so that threads have work to share, and the
 * last quarter of the splits all at once. Which ones does not depend on the threads. */

enum { WEIGHED_ROWS = 32 };

/* Estimate the weight of all the training rows that a leaf's sampled rows stand for. */
INLINE float weight_of(const tl_round *round, const leaf *node) {
    float sum = 0, taken = 0;
    for (int shard = 0; shard < round->n_shards && taken < WEIGHED_ROWS; shard++) {
        const span rows = span_of(round, shard, node);
        for (int32_t i = 0; i < rows.count && taken < WEIGHED_ROWS; i++, taken++)
            sum += round->represented[round->order[rows.start + i]];
    }
    return taken ? sum / taken * (float)node->count : 0;
}

/* Write a division's test on the table's own bins. */
INLINE void write_test(const tl_round *round, const division *cut) {
    const proposal *best = &cut->own->best;
    const tree_column *column = round->columns + best->column;
    const int most_pass = weight_of(round, cut->own) > weight_of(round, cut->other);
    cut->split->column = column->number;
    if (cut->set) {
        *cut->set = best->set;
        tl_place_unseen(cut->set, &best->seen, most_pass);
    } else if (column->source->kind == TL_BUNDLE) {
        cut->split->test = tl_range(best->low, best->high);
    } else {
        cut->split->test = tl_range(best->has_gaps ? best->low : !most_pass, unmerged_bin(column, best->high));
    }
}

/* Replace the step of a leaf's parent by its own, which leans to that one. */
INLINE void find_step(const tl_round *round, leaf *node) {
    for (int k = 0; k < round->n_lanes; k++)
        node->step[k] = ((float)gradient_of(node->total[k]) + round->smoothing[k] * node->step[k]) /
                        ((float)hessian_of(node->total[k]) + round->l2 + round->smoothing[k]);
    node->step[0] = clamp(node->step[0], node->lowest, node->highest);
}

/* Keep all that grows from one side below all that grows from the other. */
INLINE void separate(leaf *lower, leaf *upper) {
    const float middle = lower->highest = upper->lowest = (lower->step[0] + upper->step[0]) / 2;
    lower->step[0] = TL_MIN(lower->step[0], middle);
    upper->step[0] = TL_MAX(upper->step[0], middle);
}

/* List a shard's rows in the root. */
INLINE void list_rows(tl_round *round, ptrdiff_t shard) {
    const ptrdiff_t n_blocks = tl_count_blocks(round->booster->train.table.n_rows);
    const block_sums *block = round->blocks + shard * n_blocks / round->n_shards;
    span rows = {(int32_t)block->start, 0};
    for (; block < round->blocks + (shard + 1) * n_blocks / round->n_shards; block++) {
        int32_t *restrict listed = round->order + rows.start + rows.count;
        const int32_t first = (int32_t)block->start, count = (int32_t)block->count;
        for (int32_t i = 0; i < count; i++) listed[i] = first + i;
        rows.count += count;
    }
    round->spans[shard][0] = rows;
}

/* Mark those of up to 64 rows that pass a division's test. */
INLINE uint64_t passing_rows(const tl_round *round, const division *cut, const int32_t *rows, int count,
                             uint8_t *restrict gathered) {
    const proposal *best = &cut->own->best;
    const uint8_t *bins = round->bins + best->column / round->group_size * round->capacity * GROUP +
                          best->column % round->group_size;
    TL_UNROLL for (ptrdiff_t i = 0; i < count; i++) gathered[i] = bins[(ptrdiff_t)rows[i] * GROUP];
    return passing_bits(gathered, count, cut->set ? -1 : tl_range(best->low, best->high), &best->set);
}

INLINE void part_span(tl_round *round, ptrdiff_t shard, const division *cut) {
    const span whole = span_of(round, shard, cut->own);
    int32_t *rows = round->order + whole.start, *failing = round->spare + whole.start, n_passing = 0;
    uint8_t gathered[64] = {0};
    for (ptrdiff_t top = 0; top < whole.count; top += 64) {
        const int size = (int)TL_MIN(64, whole.count - top);
        const uint64_t bits = passing_rows(round, cut, rows + top, size, gathered);
        n_passing = (int32_t)part_by_bits(rows, top, size, bits, n_passing, failing);
    }
    memcpy(rows + n_passing, failing, (whole.count - n_passing) * sizeof(int32_t));
    round->spans[shard][cut->own - round->leaves].count = n_passing;
    round->spans[shard][cut->other - round->leaves] = (span){whole.start + n_passing, whole.count - n_passing};
}

/* Part the rows that one division has in one shard. One of several shards also sums them. */
KERNEL void divide(void *context, ptrdiff_t task, int seat) {
    tl_round *round = context;
    const ptrdiff_t shard = task / round->n_divisions, number = task % round->n_divisions;
    const division *cut = round->divisions + number;
    (void)seat;
    if (number + 1 < round->n_divisions) prefetch(&cut[1].own->best, offsetof(proposal, seen));
    if (cut->other)
        part_span(round, shard, cut);
    else
        list_rows(round, shard);
    for (ptrdiff_t group = 0; round->n_shards > 1 && cut->smaller && group < round->n_groups; group++)
        fill(round, span_of(round, shard, cut->smaller), partial_of(round, shard, number), group);
}

/* Shards sum a side before all are counted, so the first rows must tell which is the smaller. */
INLINE leaf *guess_smaller(const tl_round *round, const division *cut) {
    const span rows = span_of(round, 0, cut->own);
    const int count = TL_MIN(rows.count, 64);
    uint8_t gathered[64] = {0};
    const uint64_t bits = count ? passing_rows(round, cut, round->order + rows.start, count, gathered) : 0;
    return 2 * count_bits(bits) <= count ? cut->own : cut->other;
}

/* Describe both sides of a division whose rows are parted. */
INLINE void settle(tl_round *round, division *cut) {
    leaf *own = cut->own, *other = cut->other;
    other->count = 0;
    for (int shard = 0; shard < round->n_shards; shard++) other->count += span_of(round, shard, other).count;
    own->count -= other->count;
    for (int k = 0; k < round->n_lanes; k++) {
        other->total[k] = own->total[k] - own->best.passing[k];
        own->total[k] = own->best.passing[k];
    }
    other->depth = ++own->depth;
    other->lowest = own->lowest, other->highest = own->highest;
    memcpy(other->step, own->step, sizeof own->step);
    find_step(round, own), find_step(round, other);
    const int slope = round->columns[own->best.column].slope;
    if (slope) separate(slope > 0 ? own : other, slope > 0 ? other : own);
    if (cut->smaller && round->n_shards == 1) cut->smaller = own->count <= other->count ? own : other;
    if (cut->smaller == own) { /* the larger child takes the parent's histogram */
        pair *parents = own->histogram;
        own->histogram = other->histogram;
        other->histogram = parents;
    }
    write_test(round, cut);
}

/* A thread that has a shard takes all of its tasks at once. */
INLINE int share_divisions(tl_round *round, tl_task task, ptrdiff_t n_each) {
    const ptrdiff_t count = n_each * round->n_divisions;
    return share_runs(round, task, count, round->n_shards > 1 ? count : 1, 1);
}

/* Find the best split of each side of each division, and add those that have one to `open`, which
 * rises by gain. */
KERNEL int open_leaves(tl_round *round, leaf **open, int *n_open) {
    if (share_divisions(round, examine, round->n_searches)) return TL_STOPPED;
    for (ptrdiff_t search = 0; round->team->n_seats > 1 && search < round->n_searches; search++)
        prefetch(proposal_of(round, search, 0, 0), 2 * round->n_divisions * sizeof(proposal));
    for (int i = 0; i < 2 * round->n_divisions; i++) {
        leaf *node = i % 2 ? round->divisions[i / 2].other : round->divisions[i / 2].own;
        if (!node) continue;
        const proposal *best = proposal_of(round, 0, i / 2, i % 2);
        for (ptrdiff_t search = 1; search < round->n_searches; search++) {
            const proposal *next = proposal_of(round, search, i / 2, i % 2);
            best = next->merit > best->merit ? next : best;
        }
        if (!best->merit) {
            round->unused_histograms[round->n_unused++] = node->histogram;
            continue;
        }
        node->best = *best;
        int place = (*n_open)++;
        for (; place && open[place - 1]->best.gain >= best->gain; place--) open[place] = open[place - 1];
        open[place] = node;
    }
    return TL_DONE;
}

/* Enter the split of a leaf in the tree, with a new leaf for its second child. */
INLINE division plan_division(tl_round *round, leaf *own, int is_last) {
    const int number = round->n_leaves - 1;
    division cut = {own, round->leaves + round->n_leaves++, NULL, round->splits + number, NULL};
    if (round->columns[own->best.column].source->kind == TL_CATEGORY) {
        cut.split->test = ~round->n_sets;
        cut.set = round->sets + round->n_sets++;
    }
    round->gains[number] = own->best.gain / (float)round->scale;
    if (own->link) *own->link = number;
    own->link = cut.split->child;
    cut.other->link = cut.split->child + 1;
    cut.other->histogram = round->unused_histograms[--round->n_unused];
    if (!is_last && own->depth + 1 < round->booster->settings.max_depth)
        cut.smaller = round->n_shards > 1 ? guess_smaller(round, &cut) : own;
    return cut;
}

/* Round to 8 significant bits, which costs no accuracy and halves a saved leaf. */
INLINE float shortened(float x) {
    return float_of_bits((int32_t)(((uint32_t)bits_of_float(x) + 0x8000u) & 0xffff0000u));
}

/* Take Newton's step for each class. Classes that share lanes have none yet, and no smoothing. */
KERNEL void write_values(void *context, ptrdiff_t number, int seat) {
    const tl_round *round = context;
    const tl_boost_settings *settings = &round->booster->settings;
    const ptrdiff_t n_scores = round->booster->n_scores;
    const leaf *node = round->leaves + number;
    float *values = tl_values_of(round->tree) + number * n_scores;
    if (n_scores <= MOST_LANES) {
        memcpy(values, node->step, n_scores * sizeof(float));
    } else {
        pair *all = (pair *)(round->odds + seat * 2 * TL_BLOCK * n_scores);
        memset(all, 0, n_scores * sizeof(pair));
        for (int shard = 0; shard < round->n_shards; shard++) {
            const span rows = span_of(round, shard, node);
            for (ptrdiff_t i = rows.start; i < rows.start + rows.count; i++)
                for (ptrdiff_t k = 0; k < n_scores; k += 8)
                    add_cells(all + k, all + k, round->all_pairs + round->order[i] * n_scores + k, 8);
        }
        for (ptrdiff_t k = 0; k < n_scores; k++)
            values[k] = (float)gradient_of(all[k]) / ((float)hessian_of(all[k]) + round->l2);
    }
    const float largest = (float)settings->largest_step, rate = (float)settings->learning_rate;
    for (ptrdiff_t k = 0; k < n_scores; k++) values[k] = shortened(clamp(rate * values[k], -largest, largest));
}

/* Grow the round's tree from leaves[0], which holds the sample. */
KERNEL int grow_tree(tl_round *round) {
    const int max_leaves = (int)round->max_leaves;
    leaf *open[TL_MOST_SWEPT_LEAVES];
    int n_open = 0;
    round->n_leaves = round->n_divisions = 1;
    round->n_sets = 0;
    round->divisions[0] = (division){round->leaves, NULL, round->leaves, NULL, NULL};
    round->splits[0] = (tl_split){0, tl_range(0, TL_BINS - 1), {~0, ~0}}; /* if no split gains */
    round->gains[0] = 0;
    if (share_divisions(round, divide, round->n_shards)) return TL_STOPPED;
    while (round->n_leaves < max_leaves) {
        if (open_leaves(round, open, &n_open)) return TL_STOPPED;
        if (!n_open) break;
        const int room = max_leaves - round->n_leaves;
        const int most = 4 * room <= max_leaves ? room : (TL_MIN(round->n_leaves, room) + 1) / 2;
        round->n_divisions = TL_MIN(most, n_open);
        for (int i = 0; i < round->n_divisions; i++)
            round->divisions[i] = plan_division(round, open[--n_open], round->n_divisions == room);
        if (share_divisions(round, divide, round->n_shards)) return TL_STOPPED;
        for (int i = 0; i < round->n_divisions; i++) settle(round, round->divisions + i);
    }
    for (int i = 0; i < round->n_leaves; i++)
        if (round->leaves[i].link) *round->leaves[i].link = ~i;

    const tl_tree head = {TL_MAX(round->n_leaves - 1, 1), round->n_sets, round->n_leaves, 0};
    round->tree = tl_new_tree(head, round->booster->n_scores, round->splits, round->sets, round->gains);
    if (!round->tree) return TL_NO_MEMORY;
    if (round->booster->n_scores <= MOST_LANES) {
        for (int i = 0; i < round->n_leaves; i++) write_values(round, i, 0);
    } else if (tl_share(round->team, write_values, round, round->n_leaves, 1)) {
        free(round->tree);
        return TL_STOPPED;
    }
    return TL_DONE;
}
