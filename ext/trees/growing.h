/* Grow one tree on a round's sample, best leaves first.
 *
 * Several leaves are split at a time, so that threads have work to share. Which ones does not
 * depend on the threads. */

enum { WEIGHED_ROWS = 32 };

/* Estimate the weight of all the training rows that a leaf's sampled rows stand for. */
INLINE float weight_of(const tl_round *round, const leaf *node) {
    const ptrdiff_t step = node->count / WEIGHED_ROWS + 1;
    float sum = 0, taken = 0;
    for (ptrdiff_t i = 0; i < node->count; i += step, taken++)
        sum += round->represented[round->order[node->start + i]];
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
        const int high = best->high * column->step - column->shift;
        cut->split->test = tl_range(best->has_gaps ? best->low : !most_pass, TL_MIN(high, TL_BINS - 1));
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

KERNEL void divide(void *context, ptrdiff_t number, int seat) {
    const tl_round *round = context;
    const division *cut = round->divisions + number;
    leaf *own = cut->own, *other = cut->other;
    const proposal *best = &own->best;
    const int32_t test = cut->set ? -1 : tl_range(best->low, best->high);
    (void)seat;
    const uint8_t *bins = round->bins + best->column / round->group_size * round->capacity * GROUP +
                          best->column % round->group_size;
    int32_t *rows = round->order + own->start, *failing = round->spare + own->start;
    const ptrdiff_t count = own->count;
    ptrdiff_t n_passing = 0;
    uint8_t gathered[64] = {0};
    for (ptrdiff_t top = 0; top < count; top += 64) {
        const int size = (int)TL_MIN(64, count - top);
        TL_UNROLL for (ptrdiff_t i = 0; i < size; i++) gathered[i] = bins[(ptrdiff_t)rows[top + i] * GROUP];
        n_passing = part_by_bits(rows, top, size, passing_bits(gathered, size, test, &best->set), n_passing, failing);
    }
    memcpy(rows + n_passing, failing, (count - n_passing) * sizeof(int32_t));

    other->start = own->start + n_passing;
    other->count = count - n_passing;
    own->count = n_passing;
    for (int k = 0; k < round->n_lanes; k++) {
        other->total[k] = own->total[k] - best->passing[k];
        own->total[k] = best->passing[k];
    }
    other->depth = ++own->depth;
    other->lowest = own->lowest, other->highest = own->highest;
    memcpy(other->step, own->step, sizeof own->step);
    find_step(round, own), find_step(round, other);
    const int slope = round->columns[best->column].slope;
    if (slope) separate(slope > 0 ? own : other, slope > 0 ? other : own);
    if (own->count <= other->count) { /* the larger child takes the parent's histogram */
        pair *parents = own->histogram;
        own->histogram = other->histogram;
        other->histogram = parents;
    }
    write_test(round, cut);
}

/* Find the best split of each side of each division, and add those that have one to `open`, which
 * rises by gain. */
KERNEL int open_leaves(tl_round *round, leaf **open, int *n_open) {
    if (tl_share(round->team, examine, round, round->n_divisions * round->n_groups, 1)) return TL_STOPPED;
    for (int i = 0; i < 2 * round->n_divisions; i++) {
        leaf *node = i % 2 ? round->divisions[i / 2].other : round->divisions[i / 2].own;
        if (!node) continue;
        const proposal *proposals = round->proposals + i * round->n_groups, *best = proposals;
        for (ptrdiff_t group = 1; group < round->n_groups; group++)
            if (proposals[group].merit > best->merit) best = proposals + group;
        if (!best->gain) {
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
INLINE division plan_division(tl_round *round, leaf *own) {
    const int number = round->n_leaves - 1;
    division cut = {own, round->leaves + round->n_leaves++, round->splits + number, NULL};
    if (round->columns[own->best.column].source->kind == TL_CATEGORY) {
        cut.split->test = ~round->n_sets;
        cut.set = round->sets + round->n_sets++;
    }
    round->gains[number] = own->best.gain / (float)round->scale;
    if (own->link) *own->link = number;
    own->link = cut.split->child;
    cut.other->link = cut.split->child + 1;
    cut.other->histogram = round->unused_histograms[--round->n_unused];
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
        for (ptrdiff_t i = node->start; i < node->start + node->count; i++)
            for (ptrdiff_t k = 0; k < n_scores; k += 8)
                add_cells(all + k, all + k, round->all_pairs + round->order[i] * n_scores + k, 8);
        for (ptrdiff_t k = 0; k < n_scores; k++)
            values[k] = (float)gradient_of(all[k]) / ((float)hessian_of(all[k]) + round->l2);
    }
    const float largest = (float)settings->largest_step, rate = (float)settings->learning_rate;
    for (ptrdiff_t k = 0; k < n_scores; k++) values[k] = shortened(clamp(rate * values[k], -largest, largest));
}

/* Grow the round's tree from leaves[0], which holds the sample. */
KERNEL int grow_tree(tl_round *round) {
    const int max_leaves = (int)round->booster->settings.max_leaves;
    leaf *open[TL_MOST_SWEPT_LEAVES];
    int n_open = 0;
    round->n_leaves = round->n_divisions = 1;
    round->n_sets = 0;
    round->divisions[0] = (division){round->leaves, NULL, NULL, NULL};
    round->splits[0] = (tl_split){0, tl_range(0, TL_BINS - 1), {~0, ~0}}; /* if no split gains */
    round->gains[0] = 0;
    while (round->n_leaves < max_leaves) {
        if (open_leaves(round, open, &n_open)) return TL_STOPPED;
        if (!n_open) break;
        const int room = max_leaves - round->n_leaves, batch = TL_MIN((round->n_leaves + 1) / 2, (room + 1) / 2);
        for (round->n_divisions = 0; n_open && round->n_divisions < batch; round->n_divisions++)
            round->divisions[round->n_divisions] = plan_division(round, open[--n_open]);
        if (tl_share(round->team, divide, round, round->n_divisions, 1)) return TL_STOPPED;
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
